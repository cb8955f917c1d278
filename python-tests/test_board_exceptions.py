"""Backtraces, stepping and faults across a Cortex-M's exceptions and RISC-V's traps."""

import pytest

from boards import M3, RV32, RV64, place

LEVELS = pytest.mark.parametrize("level", ["-O0", "-O2"])
ON_MAIN, ON_PROCESS, MISALIGNED, NESTED, FLOATS, DIVIDE, BUS, UNDEFINED, NULL_CALL, OVERFLOW, TICKS = range(
    11
)
ECALL, LOAD, ILLEGAL, TIMER, BY_HAND, TRAP_IN_TRAP, REENABLED = range(7)
EXCEPTION = r"#\d+ +<signal handler called>\n"
REQUEST = r"#\d+ .*request \(number=41\).*\n#\d+ .* task \(.*\n#\d+ .* main \("


def again(scene):
    """Starts the program over, in another scene."""
    return ["load", "monitor system_reset", "tbreak main", "continue", f"set var scene = {scene}", "continue"]


def restart(scene):
    """The same on RISC-V, where a reset does not lead to the program."""
    return ["monitor system_reset", "load", "tbreak main", "continue", f"set var scene = {scene}", "continue"]


@LEVELS
def test_exception_frames_on_the_main_stack(level, build, scry):
    scry(
        M3.firmware(build, "exceptions.c", level),
        *(
            *M3.start(M3.address(), ON_MAIN),
            "break in_handler",
            "continue",
            "backtrace",
            "finish",
            "return",
            "finish",
            "finish",
        ),
        *(*again(MISALIGNED), "backtrace", "frame 3", "print (int)$sp % 8"),
        *(*again(NESTED), "backtrace", *again(ON_PROCESS), "backtrace", "info fault", "kill"),
    ).expect(
        f"supervisor_call .*\n{EXCEPTION}{REQUEST}",
        "^Only the processor can return from an exception",
        r"^(0x\w+ in )?request \(number=41\)",
        r"Value returned is \$1 = 44",
        rf"{EXCEPTION}#3 .* off_balance .*\n#4 .* main \(",
        r"^\$2 = 4$",
        f"pended_call .*\n{EXCEPTION}#3 .*supervisor_call .*\n{EXCEPTION}{REQUEST}",
        f"{EXCEPTION}Backtrace stopped: .* process stack, and the stub does not give psp",
        "not in a fault handler",
    ).reject("Fault:")


@LEVELS
def test_faults_are_explained(level, build, scry):
    scry(
        M3.firmware(build, "exceptions.c", level),
        *(
            *M3.start(M3.address(), DIVIDE),
            "break hard_fault",
            "continue",
            "echo stepping\\n",
            "next",
            "echo stepped\\n",
        ),
        *(*again(BUS), "info fault", *again(UNDEFINED), *again(NULL_CALL), "backtrace"),
        *(*again(OVERFLOW), "backtrace", "kill"),
    ).expect(
        rf"^HardFault: division by zero \(DIVBYZERO\), in frame 2: .*{place('exceptions.c', 'divide')}$",
        "stepping\n.*finished.*\nstepped",
        r"^HardFault: a data access failed on the bus \(PRECISERR\) at address 0x70000000, in .*peek",
        "^CFSR +0x00008200\nHFSR +0x40000000\nBFAR +0x70000000$",
        r"^HardFault: undefined instruction \(UNDEFINSTR\), in frame 2: .*main",
        r"^HardFault: a jump to an address without the Thumb bit \(INVSTATE\)",
        rf"#2  0x00000000 .*\n#3 .* main \(\) at \S*{place('exceptions.c', 'null call')}",
        r"saving registers for an exception failed on the bus \(STKERR\)$",
        f"{EXCEPTION}Backtrace stopped: .*stack overflow",
    )


@LEVELS
@pytest.mark.parametrize("board", [RV32, RV64], ids=str)
def test_riscv_traps(board, level, build, scry):
    scry(
        board.firmware(build, "traps.c", level),
        *(
            *board.start(board.address(), ECALL),
            "break in_handler",
            "continue",
            "backtrace",
            "finish",
            "finish",
            "finish",
        ),
        *(*restart(LOAD), "info fault", "finish", "finish", *restart(ILLEGAL)),
        *(*restart(BY_HAND), "backtrace", "frame 3", "print $a0"),
        *(
            *restart(TRAP_IN_TRAP),
            "backtrace",
            *restart(REENABLED),
            "backtrace",
            *restart(TIMER),
            "backtrace",
            "kill",
        ),
    ).expect(
        f"trap .*\n{EXCEPTION}{REQUEST}",
        r"Value returned is \$1 = 42",
        r"^Exception: a load failed \(mcause 5\) at address 0x1f00000, in frame 3: .*peek",
        "^mcause +0x00000005\nmtval +0x01f00000\nmepc ",
        r"^(0x\w+ in )?(peek|main) \(",
        r"^Exception: illegal instruction \(mcause 2\), in frame 3: .*main",
        rf"by_hand \(\)\n{EXCEPTION}#3 .*request .*\n#4 .* task ",
        r"\$\d = (<not saved>|41)$",
        rf"{EXCEPTION}#3 .*trap .*\nBacktrace stopped: .*a later trap has overwritten mepc",
        "Backtrace stopped: .*has let interrupts in",
        rf"// in handler\n#0 .*\n#1 .*\n{EXCEPTION}#3 .*main \(",
    )


@pytest.mark.parametrize(
    ("board", "source", "call"), [(M3, "exceptions.c", "svc"), (RV32, "traps.c", "ecall")], ids=str
)
def test_next_steps_over_a_call_to_the_system(board, source, call, build, scry):
    scry(
        board.firmware(build, source),
        *(
            *board.start(board.address()),
            f"tbreak {place(source, call)}",
            "continue",
            "next",
            "print sink",
            "kill",
        ),
    ).expect(rf"// {call}\n\d+\s+return number \+ sink;\n\$1 = [13]$")


@LEVELS
def test_next_lets_in_the_interrupts_that_a_loop_waits_for(level, build, scry):
    scry(
        M3.firmware(build, "exceptions.c", level),
        *(*M3.start(M3.behind_probe(slots=2), TICKS), f"advance {place('exceptions.c', 'wait')}", "next"),
        *("print ticks >= 3", "kill"),
    ).expect(r"// wait\n.*(after wait|work\(\);)\n\$1 = 1$")


@LEVELS
def test_stepping_and_passing_a_breakpoint_while_interrupts_fire(level, build, scry):
    shown = scry(
        M3.firmware(build, "exceptions.c", level),
        *(*M3.start(M3.address(), TICKS), "maintenance packet Qqemu.sstep=1", "break work", "break finished"),
        *("continue", "next", "step", "next", "print sink", "continue", "step", "continue", "continue"),
        *("info breakpoints 2", "kill"),
    ).expect(r"// work\n.*sink \+= 1;\n.*sink \+= 2;\n.*sink \+= 3;\n\$1 = 13$", "already hit 3 times")
    shown.reject(r"\btick \(")


def test_an_interrupt_that_comes_during_a_step_is_not_stepped_into(build, scry):
    scry(
        RV32.firmware(build, "traps.c"),
        *(*RV32.start(RV32.address(), TIMER), "maintenance packet Qqemu.sstep=1"),
        *(f"advance {place('traps.c', 'let in')}", "step", "stepi", "print ticks", "kill"),
    ).expect(r"// let in\n.*// wait\n.*// wait\n\$1 = 1$")
