"""Breakpoints, stepping, registers and disassembly on other machines, through QEMU's stubs."""

import re
import shlex

import pytest

from harness import PROGRAMS, execute, line_of, require
from machines import AARCH64, ARM, I386, MACHINES, RISCV32, RISCV64, THUMB, WITHOUT_LIBC

HOSTED, ODDITIES, WATCHED = "machines/hosted.cpp", "machines/oddities.c", "machines/watched.c"


def shown(source, marker):
    return rf"^(0x\w+\t)?{line_of(source, marker)}\t"


def frame(function, source, marker):
    return rf"^#\d+ .*\b{function} \(.*\) at .*:{line_of(source, marker)}$"


def oddities(machine, build, *flags):
    far = "-Wl,--section-start=.far=0x30000000"
    inline_atomics = ("-mno-outline-atomics",) if machine == AARCH64 else ()
    return machine.compile(build, "oddities.c", *WITHOUT_LIBC, far, *inline_atomics, *flags)


@pytest.mark.parametrize("machine", [machine for machine in MACHINES if machine.has_libc], ids=str)
def test_signals_jumps_exceptions_and_threads(machine, scry, build):
    out = machine.debug(
        scry,
        machine.compile(build, "hosted.cpp"),
        *("handle SIGUSR1 SIGSEGV nostop noprint", "break on_signal", "break on_fault"),
        *("continue", "backtrace", "next", "next", "continue", "backtrace", "frame 2", "print kept"),
        *(f"tbreak {line_of(HOSTED, '// jumps')}", "continue", "next"),
        *(f"advance {line_of(HOSTED, '// throws')}", "next", "tcatch catch long", "continue", "backtrace"),
        *("tbreak length_of", "continue", "step"),
        *("break worker", "continue", "backtrace", "continue"),
    )
    out.expect(
        frame("on_signal", HOSTED, "in handler with information"),
        r"^#1 +<signal handler called>\n(#2 .*ld-linux.*\n)?#. .* in kill \(\)",
        frame("main", HOSTED, "// sends"),
        frame("on_fault", HOSTED, "in plain handler"),
        r"^#1 +<signal handler called>$",
        frame("faulty", HOSTED, "// faults"),
        frame("main", HOSTED, "calls faulty"),
        r"^\$1 = 2\.5$",
        shown(HOSTED, "// jumps"),
        shown(HOSTED, "sets the jump"),
        shown(HOSTED, "// throws"),
        shown(HOSTED, "// catches first"),
        frame("main", HOSTED, "catches again"),
        shown(HOSTED, "// measures"),
        r"^main \(\) at ",
        frame("worker", HOSTED, "in worker"),
        r"^#2 .*libc\.so",
        r"exited with code 05",
    )
    out.reject("Backtrace stopped", "^#9", "^warning")


@pytest.mark.parametrize(
    ("machine", "lacking"),
    [*((machine, "") for machine in MACHINES), (THUMB, "step"), (RISCV64, "step")],
    ids=str,
)
def test_steps_through_atomic_loops_veneers_and_pointers(machine, lacking, scry, build):
    out = machine.debug(
        scry,
        oddities(machine, build),
        *("print pointer", "info symbol pointer", "break *pointer", "x/i pointer"),
        *(
            f"break oddities.c:{line_of(ODDITIES, '// adds')}",
            "continue",
            "next",
            "next",
            "next",
            "print counter",
        ),
        *(
            f"break oddities.c:{line_of(ODDITIES, 'calls distant')}",
            "continue",
            "step",
            "backtrace",
            "finish",
        ),
        *("continue", "print $pc", "backtrace"),
        lacking=lacking,
    )
    out.expect(
        r"^\$1 = \(int \(\* volatile\)\(int\)\) 0x\w+ <twice>$",
        r"^twice in section \.text",
        r"^ +0x\w*[02468ace] <twice>:",
        *(shown(ODDITIES, marker) for marker in ("// adds", "// swaps", "// fails", "// counted")),
        r"^\$2 = 5$",
        frame("distant", ODDITIES, "in distant"),
        frame("main", ODDITIES, "calls distant"),
        r"^Value returned is \$3 = 6$",
        r"^\$4 = .* 0x\w*[02468ace] <twice>$",
        frame("main", ODDITIES, "calls through the pointer"),
    )


@pytest.mark.parametrize("machine", [AARCH64, ARM, THUMB, RISCV32], ids=str)
def test_an_atomic_sequence_is_one_step(machine, scry, build):
    (scry.directory / "steps").write_text("while counter != 5\nx/i $pc\nstepi\nend\n")
    out = machine.debug(scry, oddities(machine, build, "-O2"), "break count", "continue", "source steps")
    out.expect(r":\t(ldxr|ldrex|lr\.w) ").reject(r":\t(stxr|strex|sc\.w) ")


@pytest.mark.parametrize(
    ("machine", "views"),
    [
        (AARCH64, {"$s0": "1.5", "$s1": "2.5", "$d2": "0.25", "$lr == $x30": "1", "sizeof $w0": "4"}),
        (THUMB, {"$s0": "1.5", "$s1": "2.5", "$d1": "0.25", "$q0.v4_float[1]": "2.5", "$r13 == $sp": "1"}),
        (RISCV64, {"$fa2": "0.25", "$f12": "0.25", "$x2 == $sp": "1", "$s0 == $fp": "1"}),
        (I386, {"$al == (char) $eax": "1", "sizeof $esp": "4"}),
    ],
    ids=lambda value: "" if isinstance(value, dict) else str(value),
)
def test_registers_and_the_variables_in_them(machine, views, scry, build):
    out = machine.debug(
        scry,
        oddities(machine, build, "-O2"),
        *("break *blend", "continue", *(f"print {view}" for view in views), "print b", "info all-registers"),
        *("set var b = 10.5", "continue", "print sink"),
    )
    assert out.values[: len(views) + 1] == [*views.values(), "2.5"], out.text
    out.expect(r"^(pc|eip) +0x\w+ +0x\w+ <blend>$", r"^\$\d+ = 16$").reject("<error")


def test_a_tagged_pointer_leads_where_it_does_for_the_processor(scry, build):
    out = AARCH64.debug(
        scry,
        oddities(AARCH64, build),
        *("break reads", "continue", "print tagged", "print *tagged", "set var tagged->first = 30"),
        *("print pair", "watch -l tagged->second", "continue"),
    )
    out.expect(r"= \(struct pair \*\) 0xb4000000\w{8} <pair>$", "Old value = 4$", "New value = 40$")
    assert out.values[1:] == ["{first = 3, second = 4}", "{first = 30, second = 4}"]


def test_conditional_thumb_code_is_shown_and_stepped_as_it_runs(scry, build):
    program = THUMB.compile(build, "blocks.S", *WITHOUT_LIBC)
    (scry.directory / "steps").write_text(
        "while ((int) $pc | 1) != (int) &done\nx/i $pc\nstepi\nend\nstepi\nx/i $pc\nprint $r1\n"
    )
    listing = THUMB.debug(scry, program, "x/25i _start", "source steps")
    listing.expect(r"\titete +eq$", r"\tmoveq +r1", r"\tmovwne +r1", r"\taddweq +r1", r"\tmovne +r1")
    listing.expect(
        r"\t\.short +0x0201$", r"\tblx +0x\w+ <in_arm>$", r"@ 0x\w+ <constant>$", r"\t\.word +0x12345678$"
    )
    by_traps = THUMB.debug(scry, program, "source steps", lacking="step")
    assert by_traps.values == listing.values == ["310"]
    assert re.findall("^=> .*", by_traps.text, re.M) == re.findall("^=> .*", listing.text, re.M)[1:]


@pytest.mark.parametrize("machine", [AARCH64, ARM, THUMB, RISCV64, I386], ids=str)
def test_a_stub_with_no_breakpoints_and_no_description(machine, scry, build):
    # QEMU writes only to memory that the program may write to, and has not yet run.
    program = machine.compile(build, "frames.c", *WITHOUT_LIBC, "-Wl,-N")
    commands = ("x/4xb leaf", "break *leaf", "continue", "backtrace", "x/4xb leaf")
    out = machine.debug(scry, program, *commands, lacking="Z0 description")
    out.expect(r"^Breakpoint 1, leaf ", r"^#1 .* early_return ", r"^#3 .* main ")
    before, after = re.findall(r"<leaf>:(.*)", out.text)
    assert before == after


@pytest.mark.parametrize(
    ("target", "layout", "emulator"),
    [
        ("thumbv7m-none-eabi", "CODE=0,DATA=0x20000000", "qemu-system-arm -M mps2-an385"),
        (
            "riscv32-none-elf",
            "CODE=0x80000000,DATA=0x80010000",
            "qemu-system-riscv32 -M virt -bios none",
        ),
    ],
    ids=["cortex-m", "riscv32"],
)
def test_a_watchpoint_that_fires_before_the_access_is_reported_after_it(
    target, layout, emulator, scry, build
):
    require(emulator.split()[0])
    places = [
        *(f"-Wl,--defsym={place}" for place in layout.split(",")),
        "-T",
        PROGRAMS / "machines/watched.ld",
    ]
    flags = (
        f"--target={target}",
        *WITHOUT_LIBC,
        "-fuse-ld=lld",
        "-Wl,--entry=work",
        "-Wno-unused-command-line-argument",
        *places,
    )
    program = build(WATCHED, *flags, compiler="clang-19")
    quiet = "-display none -monitor none -serial none -nic none"
    out = scry(
        program,
        f"target remote | exec {emulator} {quiet} -kernel {shlex.quote(str(program))} -S -gdb stdio",
        *("watch watched", "continue", "next", "next", "delete", "rwatch watched", "continue"),
        *("watch counter", "continue", "print counter", "kill"),
    )
    out.expect(
        "^Hardware watchpoint 1: watched$",
        "^Old value = 0\nNew value = 1$",
        shown(WATCHED, "after the first write"),
        shown(WATCHED, "// second write"),
        "^Old value = 1\nNew value = 2$",
        "^Value = 2$",
        "^Old value = 0\nNew value = 5$",
        r"^\$1 = 5$",
    )


@pytest.mark.parametrize("machine", [AARCH64, RISCV64], ids=str)
def test_disassembly_agrees_with_llvm_on_lengths_and_branches(machine, scry):
    library = require(f"{machine.sysroot}/lib/libc.so.6")
    listing = execute(
        [
            require("llvm-objdump-19"),
            "--no-show-raw-insn",
            "--disassemble-symbols=getopt_long,glob_pattern_p,inet_pton,qsort_r",
            library,
        ],
        scry.directory,
    )
    theirs = re.findall(r"^ +(\w+): +\t(?:(?:b|cb|tb|j)\S*\t.*?(0x\w+) <)?", listing.text, re.MULTILINE)
    assert len(theirs) > 300
    out = scry(library, *(f"x/i 0x{address}" for address, _ in theirs))
    ours = re.findall(r"^ +0x(\w+).*?:\t(?:.* (0x\w+)(?: <.*)?$)?", out.text, re.MULTILINE)
    assert [pair for pair in ours if pair in theirs and pair[1]] == [pair for pair in theirs if pair[1]]
    out.reject(r"\(bad\)", r"\.ins[nt]")
