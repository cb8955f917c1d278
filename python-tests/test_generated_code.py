"""GDB's JIT interface: with LLVM's two JIT compilers, and with a miniature that can act as ART."""

import lzma
import random
import subprocess

import pytest

from harness import TIMEOUT_S, execute, line_of, require
from stubs import piped

SUMS, HOST, UNIT = "generated/sums.c", "generated/host.c", "generated/unit.c"
PENDING = "set breakpoint pending on"
ENGINES = {"mcjit": ["--jit-kind=mcjit"], "orc": ["--jit-kind=orc", "--jit-linker=jitlink"]}


@pytest.fixture
def bitcode(build):
    return lambda *flags: build(SUMS, "-c", "-emit-llvm", "-fPIC", *flags, compiler="clang-19")


@pytest.fixture
def units(build):
    """Two objects for host.c: `twice` from gcc, and `thrice`, optimised, from clang."""
    return [
        build(UNIT, "-c", "-DNAME=twice", "-DFACTOR=2"),
        build(UNIT, "-c", "-O2", "-DNAME=thrice", "-DFACTOR=3", compiler="clang-19"),
    ]


@pytest.mark.parametrize("engine", ENGINES)
def test_llvms_code_has_breakpoints_backtraces_lines_and_variables(scry, bitcode, engine):
    scry(
        require("lli-19"),
        PENDING,
        f"tbreak sums.c:{line_of(SUMS, '// comparing')}",
        f"break sums.c:{line_of(SUMS, '// adding')} if index == 2",
        "run",
        "backtrace",
        "print *a",
        "continue",
        "print points[index]",
        "print total",
        "finish",
        "next",
        "continue",
        args=[*ENGINES[engine], "-O0", bitcode()],
    ).expect(
        r"breakpoint 1, by_column \(left=",
        rf"^{line_of(SUMS, '// comparing')}\s+return a->x - b->x;",
        r"qsort",
        rf"in main \(count=\d, .*sums.c:{line_of(SUMS, '// sorting')}$",
        r"^\$1 = {x = \d, y = \d0}$",
        r"Breakpoint 2, accumulate \(",
        r"^\$2 = {x = 3, y = 30}$",
        r"^\$3 = 130$",
        r"Value returned is \$4 = 160$",
        r"return 0;",
        "exited normally",
    ).reject("warning")


def test_code_that_was_registered_before_an_attach_is_known(scry, bitcode):
    command = [require("lli-19"), *ENGINES["mcjit"], bitcode("-O2"), "wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "waiting\n"
            session = [
                "maintenance info jit",
                "break sums.c:accumulate",
                "set var released = 1",
                "continue",
                "bt 2",
            ]
            scry(None, f"attach {process.pid}", *session).expect(
                r"Yes +\[jit 0x",
                r"Breakpoint 1, accumulate \(",
                rf"#1 .* in main .*sums.c:{line_of(SUMS, '// calling')}$",
            )
            assert (process.stdout.read(), process.wait(TIMEOUT_S)) == ("total 160\n", 0)
        finally:
            process.kill()


@pytest.mark.parametrize("remote", [False, True])
def test_unregistered_code_takes_its_breakpoints_with_it(scry, build, units, remote):
    start = [f"target remote {piped('scry-server', build(HOST), *units)}"] if remote else []
    scry(
        build(HOST),
        *start,
        PENDING,
        "break twice",
        "break between",
        "continue" if remote else "run",
        "next",
        "print scaled",
        "continue",
        "maintenance info jit",
        "info breakpoints 1",
        "delete 2",
        "break callback",
        "continue",
        "backtrace",
        "continue",
        args=units,
    ).expect(
        r"Breakpoint 1, twice \(callback=0x\w+ <callback>, n=20\)",
        r"^\$1 = 40$",
        "^result 81$",
        "has registered no generated code",
        r"<PENDING> +twice",
        rf"#1 .* in thrice .*unit.c:{line_of(UNIT, '// calling back')}\n#2 .* in main ",
        "^result 121$",
        "exited normally",
    )


@pytest.mark.xdist_group("guest")
@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm-linux-gnueabihf", "i686-linux-gnu"])
def test_other_machines_lay_out_the_list_and_relocate_in_their_own_ways(scry, guest, build, tmp_path, triple):
    host = build(HOST, f"--target={triple}", "-fuse-ld=lld", "-static", "-DANDROID", compiler="clang-19")
    unit = build(
        UNIT, f"--target={triple}", "-c", "-fno-pic", "-DNAME=twice", "-DFACTOR=2", compiler="clang-19"
    )
    start = ["run"]
    if not triple.startswith("i686"):
        address = guest.serve(guest.push(host), guest.push(unit))
        scry, start = guest.batch(tmp_path), [f"target remote {address}", "continue"]
    session = ["break callback", *start, "backtrace", "finish", "print scaled", "continue"]
    scry(host, *session, args=[unit]).expect(
        rf"#1 .* in twice \(callback=0x\w+ <callback>, n=20\) .*unit.c:{line_of(UNIT, '// calling back')}$",
        "#2 .* in main ",
        r"^\$2 = 40$",
        "exited normally",
    ).reject("warning")


def test_a_step_enters_generated_code_in_each_run(scry, build, units):
    session = ["run", "step"]
    scry(build(HOST), f"break host.c:{line_of(HOST, '// running')}", *session * 2, args=units[:1]).expect(
        r"^twice \(callback=", r"^twice \(callback="
    )


def test_a_large_symbol_table_is_searched_once_something_is_amiss(scry, build, units, tmp_path):
    (tmp_path / "ballast.c").write_text("".join(f"int n{index}_{'x' * 1000};\n" for index in range(300)))
    host = build(HOST, tmp_path / "ballast.c")
    scry(host, PENDING, "break twice", "run", args=units).expect("Breakpoint 1, twice ")
    scry(host, "break callback", "run", "backtrace", args=units).expect(r"#1 .* in twice .*\n#2 .* in main ")


def test_arts_list_is_read_at_stops_and_followed_only_for_a_breakpoint(scry, build, units):
    host = build(HOST, "-DANDROID")
    symbols = execute(["nm", host], host.parent).text.splitlines()
    [hook] = [line[13:16] for line in symbols if line.endswith(" __jit_debug_register_code")]
    shown = scry(
        host,
        "set debug remote on",
        f"target remote {piped('scry-server', host, *units, *units)}",
        "break callback",
        "continue",
        "backtrace",
        "continue",
        "backtrace",
        "echo now a breakpoint\\n",
        "up",
        "break *$pc",
        "delete 1",
        "continue",
        "delete",
        "continue",
    )
    shown.expect("#1 .* in twice ", "#1 .* in thrice ", "now a breakpoint", rf"Z0,\w+{hook},")
    # Its trap would otherwise be left in the midst of the next function.
    shown.expect("Breakpoint 2, .*thrice", "^result 121$", "^result 81$", "^result 121$", "exited normally")
    assert f"{hook}," not in "".join(
        line for line in shown.text.partition("now a breakpoint")[0].splitlines() if "Z0," in line
    )


def test_arts_packed_objects_give_names_and_frames(scry, build, tmp_path):
    """They have symbols and `.debug_frame` alone, compressed into an object that is otherwise empty."""
    flags = ["-c", "-O2", "-fno-asynchronous-unwind-tables", "-DNAME=method", "-DFACTOR=2"]
    unit = build(UNIT, *flags)
    (tmp_path / "empty.s").touch()
    for command in [
        ["ld", "-Ttext=0x10000000", "-e0", unit, "-o", "linked"],
        ["objcopy", "--only-keep-debug", "-R", ".debug_[!f]*", "linked", "inner"],
        ["as", "empty.s", "-o", "empty.o"],
    ]:
        assert execute(command, tmp_path).status == 0
    (tmp_path / "inner.xz").write_bytes(lzma.compress((tmp_path / "inner").read_bytes()))
    strip = ["-R", ".text", "-R", ".data", "-R", ".bss"]
    execute(["objcopy", *strip, "--add-section", ".gnu_debugdata=inner.xz", "empty.o", "outer"], tmp_path)
    scry(
        build(HOST, "-DANDROID"),
        "break callback",
        "run",
        "backtrace",
        args=[unit],
        env={"DESCRIPTION": "outer"},
    ).expect(r"#1 +0x0+100000\w\w in method \(\).*\n#2 .* in main ")


def test_a_damaged_object_or_list_is_a_warning(scry, build, units, tmp_path):
    (tmp_path / "bad").write_text("not an object")
    scry(build(HOST), "run", args=units[:1], env={"DESCRIPTION": "bad"}).expect(
        r"warning: No symbols for generated code: \[jit 0x", "^result 81$", "exited normally"
    )
    scry(
        build(HOST),
        "break callback",
        "run",
        "set $entry = __jit_debug_descriptor.first",
        "set $entry->size = -1",
        "call announce(1, $entry)",
        "set $entry->next = $entry",
        "call announce(0, $entry)",
        "continue",
        args=units[:1],
    ).expect(r"has over \d+ bytes", "list of generated code is damaged: it loops at 0x", "exited normally")

    chance, intact = random.Random(7), units[0].read_bytes()
    session = ["break callback"]
    for number in range(25):
        damaged = bytearray(intact)
        for _ in range(12):
            damaged[chance.randrange(16, len(damaged))] = chance.randrange(256)
        (tmp_path / str(number)).write_bytes(damaged)
        session += [f"set environment DESCRIPTION={number}", "run", "backtrace", "continue"]
    assert scry(build(HOST), *session, args=units[:1]).text.count("result 81\n") == 25
