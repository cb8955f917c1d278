"""Calls, results, thread-locals, the JIT and patched conditions on other machines."""

import functools
import re

import pytest

from conventions import SOURCE, check_shapes, check_the_rest, shapes
from guest import PATIENT
from harness import PROGRAMS
from machines import AARCH64, ARM, I386, RISCV32, RISCV64, THUMB, WITHOUT_LIBC

VECTORS = "floats2 ints4 vector vectors"


@pytest.mark.parametrize(
    ("machine", "flags", "refused"),
    [
        (AARCH64, "-O2", "spaced"),
        (THUMB, "-O2 -mfpu=neon", ""),
        (ARM, "-O0 -mfloat-abi=soft", f"aligned {VECTORS}"),
        (RISCV64, "-O0", ""),
        (RISCV32, "-O2 -mno-relax", ""),
        (I386, "-O2", "single real x87 floats2 ints4 vector"),
    ],
    ids=["aarch64", "thumb", "soft-float", "riscv64", "riscv32", "i386"],
)
def test_every_shape_is_passed_and_returned(machine, flags, refused, scry, build):
    options = (*WITHOUT_LIBC, *flags.split(), "-w", "-fno-optimize-sibling-calls")
    debug = functools.partial(machine.debug, scry, machine.compile(build, f"../{SOURCE}", *options))
    names = shapes(without="quad" if machine in (AARCH64, RISCV64) else "quad int128")
    check_shapes(debug, names, refused=refused)
    check_the_rest(debug, forced="schar word llong" + " single real one_float" * (machine != I386))


@pytest.mark.parametrize("machine", [AARCH64, THUMB, RISCV64, I386], ids=str)
def test_each_thread_has_its_own_thread_locals(machine, scry, build):
    linked, loaded = (
        machine.compile(
            build,
            "../calls/locals_library.c",
            "-shared",
            "-fPIC",
            f"-DNAME={name}",
            f"-DADDRESS={name}_address",
        )
        for name in ("linked", "loaded")
    )
    program = machine.compile(build, "../calls/locals.c", linked, f'-DLOADED="{loaded}"', "-lm")
    look = (
        "continue",
        "up",
        *(f"print {it}" for it in ("small + 0", "aligned", "linked", "loaded", "inner")),
    )
    out = machine.debug(scry, program, "break ready", *look, *look, 'print strlen("four")', "continue")
    assert out.values == [
        *("2", "101", "{201, 6}", "{301, 6}", "401"),
        *("3", "102", "{202, 6}", "{302, 6}", "402"),
        "4",
    ], out.text
    out.expect("exited normally")


@pytest.mark.parametrize("machine", [AARCH64, THUMB, RISCV64], ids=str)
def test_return_gives_the_caller_its_floating_point_registers_back(machine, scry, build):
    program = machine.compile(build, "frames.c", *WITHOUT_LIBC, "-O2")
    look = f"info registers {' '.join(machine.preserved[-2:])}"
    out = machine.debug(
        scry,
        program,
        *("tbreak many_saved", "continue", "tbreak leaf", "continue", look),
        *("frame function table", look, "frame function many_saved", "return", look),
    )
    inner, outer, returned = re.findall(r"^[df]\w+ +(.*\n.*)\n", out.text, re.MULTILINE)
    assert inner != outer == returned, out.text


def test_a_structure_is_right_before_an_optimised_function_has_stored_it(scry, build):
    program = build("calls/unstored.c", "-O2", compiler="aarch64-linux-gnu-gcc")
    out = AARCH64.debug(
        scry, program, "break pick if row.cells[1] == 9", "continue", "print row", "print sink"
    )
    assert out.values == ["{cells = {8, 9, 10}}", "8"], out.text


def test_the_jit_runs_on_aarch64(scry, build):
    program = AARCH64.compile(build, "../calls/locals.c", "-Wl,--unresolved-symbols=ignore-all", "-lm")
    out = AARCH64.debug(
        scry,
        program,
        *("break main", "continue", "set executor jit"),
        "expression long sum = 0; for (long i = 0; i < 3000000; i++) sum += i * argc; sum",
        'expression double sum = 0; for (int i = 0; i < 4; i++) sum += strlen("four") / 8.0; sum',
        "expression int $order(int *a, int *b) { return *a - *b; } "
        "int cells[3] = {3, 1, 2}; qsort(cells, 3, sizeof(int), $order); cells[0] * 10 + cells[2]",
    )
    assert out.values == ["4499998500000", "2", "13"], out.text


@pytest.mark.xdist_group("guest")
def test_conditions_are_patched_in_on_aarch64(guest, build, tmp_path):
    source = "calls/patched_aarch64.c"
    program = build(source, "-O1", "-mbranch-protection=bti", compiler="aarch64-linux-gnu-gcc")
    sites = re.findall(r"^ +SITE\((\w+)\)", (PROGRAMS / source).read_text(), re.MULTILINE)
    address = guest.serve(guest.push(program))
    out = guest.batch(tmp_path)(
        program,
        *(PATIENT, f"set sysroot {guest.root}", f"target remote {address}"),
        *(f"break *at_{site} if never" for site in sites),
        *("break check if i == 15000", "continue", "print counter", "delete $bpnum", "continue"),
    )
    out.expect(r"check \(i=15000\)", r"^\$1 = 15000$", "exited normally")
    guest.log(address).expect(f"patched={len(sites)} of {len(sites)}", "wrong=0 strays=0")
