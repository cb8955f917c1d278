"""Where LLVM's CodeView says less than its DWARF, or something false. The programs run under QEMU."""

import re

import pytest

from harness import line_of
from pe_images import LINK_OPTIONS, build_bare, build_rust, emulated

GONE = "<optimized out>"


def debug(scry, image, machine, *commands):
    with emulated(image, machine) as socket:
        return scry(image, f"target remote {socket}", "set print frame-arguments all", *commands, "kill")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_a_breakpoint_is_where_the_arguments_on_the_stack_are_known(scry, tmp_path, machine):
    image = build_bare("codeview/arguments.c", tmp_path, machine, "-O2", dwarf=False)
    debug(scry, image, machine, "break crowded", "continue").expect(
        r"^Breakpoint 1, crowded \(a=1, .*last=\{a = 1,"
    )


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_no_value_is_wrong_in_an_epilogue_and_no_call_misses_its_parameters(scry, tmp_path, machine):
    image = build_bare("codeview/arguments.c", tmp_path, machine, "-O2", dwarf=False)
    last_line = line_of("codeview/arguments.c", "return ninth")
    loop = ["up", "set $back = $pc", "down", "while $pc != $back", "info args", "info locals", "stepi", "end"]
    (tmp_path / "steps").write_text("\n".join(loop))
    calls = ["set var sink = 0", "print shifted(1, 5)", "print intact(1, 5)"]
    out = debug(scry, image, machine, f"break {last_line}", "continue", f"source {tmp_path}/steps", *calls)
    for name, value in {"ninth": "9", "last": "{a = 1, b = 2, c = 3}", "copy": "41"}.items():
        assert set(re.findall(rf"^{name} = (.*)", out.text, re.M)) - {GONE} == {value}
    if machine == "x86_64":
        out.expect(r"optimiser.*\n\$1 = 15$")


def test_an_address_in_a_register_does_not_make_a_function_optimised(scry, tmp_path):
    image = build_bare("codeview/arguments.c", tmp_path, "x86_64", dwarf=False)
    first_line = line_of("codeview/arguments.c", "first of built")
    debug(scry, image, "x86_64", "break built", "continue").expect(rf"built \(count=1\) at .*:{first_line}$")


def test_rusts_large_arguments_and_its_inlined_calls_on_one_line(scry, tmp_path):
    source = "codeview/arguments.rs"
    image = build_rust(source, tmp_path, [*LINK_OPTIONS, "/force:unresolved"], "-Copt-level=2")
    inner, outer, caller = (line_of(source, f"// {it}") for it in ("in inner", "in outer", "two calls"))
    crowded = rf"#2 .*crowded \(.*large=\[5, 6, 7\]\) at .*:{caller}$"
    debug(scry, image, "x86_64", "break note", *["continue", "bt 3"] * 2).expect(
        rf"^#1 .*arguments::inner \(seed=.*\) at .*:{inner}\n{crowded}",
        rf"^#1 .* \?\? \(.*\) at .*:{outer}\n{crowded}",
    )
