"""Stops that the user never sees must not disturb the program's other threads."""

import re

import pytest

from harness import execute

BYSTANDER = "control/bystander.c"
QUIET = ["handle SIGUSR1 SIGFPE nostop print pass", "set breakpoint condition-evaluation host"]


def on_every_instruction(scry, program):
    offsets = re.findall(r"<\+(\d+)>:", scry(program, "disassemble work").text)
    assert len(offsets) > 20
    return [f"break *((char *)work + {offset}) if never" for offset in offsets]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_timed_wait_outlasts_loads_forks_signals_and_false_conditions(
    scry, build, tmp_path, compiler, level
):
    program = build(BYSTANDER, level, compiler=compiler)
    alone = execute([program], tmp_path).expect("fault in place: 1", "interruptions 0")
    counted = ["break twice", "ignore 1 1000", "break *&division if never"]
    out = scry(program, *QUIET, *counted, *on_every_instruction(scry, program), "run", "info breakpoints 1")
    out.expect("SIGUSR1", *alone.text.splitlines(), "exited normally", "already hit 12 times")


def test_a_program_may_exit_while_its_threads_are_at_false_conditions(scry, build):
    program = build(BYSTANDER, "-O0", compiler="gcc")
    out = scry(program, *QUIET, *on_every_instruction(scry, program), *["run"] * 8, args=["forever"])
    assert len(re.findall(r"exited with code 0?7", out.text)) == 8, out.text
    out.reject("(?i)error|warning|cannot")
