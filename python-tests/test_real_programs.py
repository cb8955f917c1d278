"""Whole debugging runs on large programs that were not written for the tests."""

from harness import SCRY, execute, missing, require


def test_python(scry):
    commands = ["break builtin_chr_impl", "run", "bt", "print i", "next", "finish"]
    commands += ["print $->ob_type->tp_name", "continue"]
    scry(require("/usr/bin/python3.11d"), *commands, args=["-c", "chr(9731)"]).expect(
        r"^#0 +builtin_chr_impl \(.*i=9731\)",
        r"^#\d+ .* in _PyEval_EvalFrameDefault ",
        r"^#\d+ .* in main ",
        r"^\$1 = 9731$",
        r"^Value returned is \$2 = \(PyObject \*\) 0x",
        r'^\$3 = 0x\w+ "str"$',
        "exited normally",
    )


def test_scry_debugs_scry_while_that_debugs_a_program(scry, build, tmp_path):
    if ".debug_line" not in execute([require("readelf"), "-SW", SCRY], tmp_path).text:
        missing("this build of Scry has no debug information")
    inner = ["-nx", "-batch", "-ex", "break steps.c:14", "-ex", "run", build("control/steps.c")]
    commands = ["tbreak LocationSpec::parse", "run", "bt", "print text", "print text.len()", "continue"]
    scry(SCRY, *commands, args=inner).expect(
        r"^#0 .*LocationSpec::parse .*spec\.rs:",
        r"^#\d+ .*scry::main ",
        r'^\$1 = "steps.c:14"$',
        r"^\$2 = 10$",
        r"^Breakpoint 1, leaf \(n=2\)",
        "exited normally",
    )
