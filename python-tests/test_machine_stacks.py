"""Backtraces on other machines, checked at every instruction against the calls that were really made."""

import re

import pytest

from machines import AARCH64, ARM, I386, RISCV32, RISCV64, THUMB, WITHOUT_LIBC

NO_TABLES = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
ONLY_EXIDX = ("-g0", "-funwind-tables", "-Wl,--unresolved-symbols=ignore-all")
CALL = re.compile(r"(call|blr?|blx|blraa|jalr?) ++(?!t1,)")


def walk(machine, scry, program, lacking=""):
    """Steps through `workload`, and returns the address of each instruction that ran."""
    script = scry.directory / "walk"
    script.write_text(
        "up\nset $end = $pc\ndown\nprint/x $end\nwhile $pc != $end\necho @step\\n\nx/2i $pc\nbt\n"
        f"frame function main\ninfo registers {' '.join(machine.preserved)}\nframe 0\n"
        "stepi\necho @done\\n\nend\n"
    )
    out = machine.debug(
        scry, program, "tbreak *workload", "continue", f"source {script}", lacking=lacking, lazy=False
    )
    steps = out.text.split("@step\n")[1:]
    assert len(steps) > 20, out.text
    assert out.text.count("@done") == len(steps), steps[-1]
    truth, registers, visited, call_returns_to = [int(out.values[0], 16)], {}, [], None
    for step in steps:
        (pc, text), (following, _) = re.findall(r"^(?:=>)? +(0x\w+).*?:\s+(.*)$", step, re.MULTILINE)[:2]
        visited.append(int(pc, 16))
        # i386 code calls the next instruction to learn its own address.
        if call_returns_to not in (None, visited[-1]):
            truth.insert(0, call_returns_to)
        elif visited[-1] == truth[0]:
            truth.pop(0)
        call_returns_to = int(following, 16) if CALL.match(text) else None
        callers = re.findall(r"^#[1-9]\d* +(0x\w+) in (\S+)", step.split("\n#0 ")[1], re.MULTILINE)
        callers = callers[: [name for _, name in callers].index("main") + 1] if " main " in step else []
        # Debug information adds frames for tail calls.
        shown = [
            int(address, 16)
            for address, name in callers
            if name not in ("table", "jumps_on") or int(address, 16) in truth
        ]
        assert shown == truth, step
        found = re.findall(rf"^({'|'.join(machine.preserved)}) +(\S+)", step, re.MULTILINE)
        for name, value in found:
            assert registers.setdefault(name, value) == value, f"main's {name} changed:\n{step}"
    assert len(truth) == 1
    assert set(registers) == set(machine.preserved)
    assert "<not" not in registers.values()
    return visited


def named(value):
    return "".join(value) if isinstance(value, tuple) else str(value)


@pytest.mark.parametrize(
    ("machine", "flags"),
    [
        *((machine, ("-O2", *NO_TABLES)) for machine in (AARCH64, THUMB, RISCV32, I386)),
        (AARCH64, ("-O2", "-march=armv8.3-a", "-mbranch-protection=standard")),
        (ARM, ("-O2", *ONLY_EXIDX)),
        (THUMB, ("-O0",)),
        (RISCV64, ("-O0",)),
    ],
    ids=named,
)
def test_the_stack_is_right_at_every_instruction(machine, flags, scry, build):
    walk(machine, scry, machine.compile(build, "frames.c", *WITHOUT_LIBC, *flags))


@pytest.mark.parametrize("machine", [AARCH64, THUMB, RISCV64, I386], ids=str)
def test_the_stack_is_right_in_stubs_and_the_stripped_c_library(machine, scry, build):
    walk(machine, scry, machine.compile(build, "frames.c", "-O2"))


@pytest.mark.parametrize("machine", [ARM, THUMB, RISCV64], ids=str)
def test_steps_made_with_traps_go_where_the_processor_goes(machine, scry, build):
    program = machine.compile(build, "frames.c", *WITHOUT_LIBC, "-O2")
    by_traps = walk(machine, scry, program, lacking="step")
    (scry.directory / "walk").write_text("print/x $pc\nstepi\n" * len(by_traps))
    by_processor = machine.debug(scry, program, "tbreak *workload", "continue", "source walk")
    assert by_traps == [int(pc, 16) for pc in by_processor.values]
