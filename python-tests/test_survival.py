"""An attached program outlives its debugger, and a launched one does not stay behind."""

import os
import random
import select
import signal
import subprocess
from pathlib import Path

import pytest

from harness import SCRY, TIMEOUT_S, environment, line_of
from served import LOOPBACK

SOURCE = "control/survivor.c"
ROUNDS = int(os.environ.get("SCRY_SURVIVAL_ROUNDS", "2"))
CALL_LINE = f"survivor.c:{line_of(SOURCE, '// a call')}"


class Survivor:
    def __init__(self, rig, program, way, *args):
        self.rig, self.program, self.way = rig, program, way
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = rig.enter_context(subprocess.Popen([program, *args], **pipes))
        rig.callback(self.process.kill)
        assert self.says() == "ready\n"

    def says(self):
        assert select.select([self.process.stdout], [], [], TIMEOUT_S)[0], "the program is stuck"
        return self.process.stdout.readline() or f"it ended with status {self.process.wait()}"

    def outlives(self, *commands, weapon=signal.SIGKILL):
        """Runs commands in a debugger that gets `weapon` meanwhile, and returns the program's verdict."""
        log = self.rig.directory / "log"
        with log.open("w") as output:
            debugger = subprocess.Popen(
                [SCRY, "-q", "-nx", self.program],
                env=environment(self.rig.directory),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
            )
        self.rig.callback(debugger.kill)
        self.process.stdin.write(f"{debugger.pid} {weapon}\n")
        assert self.says() == "armed\n"
        reach = f"attach {self.process.pid}"
        if self.way == "remote":
            server = self.rig.server("--once", "--attach", f"{LOOPBACK}:0", str(self.process.pid))
            reach = f"target remote {server.address}"
            commands = [line.replace("SERVER", str(server.process.pid)) for line in commands]
        debugger.stdin.write("".join(f"{line}\n" for line in (reach, *commands)).encode())
        debugger.stdin.flush()
        status = debugger.wait(TIMEOUT_S)
        debugger.stdin.close()
        assert status in (-weapon, 128 + weapon), log.read_text()
        verdict = self.says()
        assert verdict.startswith("unharmed"), log.read_text()
        return verdict


@pytest.fixture(params=["local", "remote"])
def way(request):
    return request.param


@pytest.mark.parametrize("weapon", [signal.SIGKILL, signal.SIGHUP, signal.SIGABRT])
def test_traps_and_watchpoints_go_with_the_debugger(rig, build, way, weapon):
    Survivor(rig, build(SOURCE), way).outlives(
        *("break visit", "hbreak mix", "watch watched", "continue", "set var fuse = -1"),
        f"shell kill -{int(weapon)} $PPID",
        weapon=weapon,
    )


@pytest.mark.parametrize(
    "function", ["locked_call", "endless_call", "crashing_call", "vforking_call", "late_vforking_call"]
)
def test_a_call_in_progress_is_finished_or_abandoned(rig, build, way, function):
    Survivor(rig, build(SOURCE), way).outlives(
        "break visit", "continue", "set var fuse = -1", f"call {function}()"
    )


@pytest.mark.parametrize("function", ["locked_call", "endless_call"])
def test_a_signal_that_a_call_put_aside_is_delivered(rig, build, way, function):
    verdict = Survivor(rig, build(SOURCE), way, "signals").outlives(
        "handle SIG34 stop", "set var fuse = 1L << 60", "continue", "set var fuse = -1", f"call {function}()"
    )
    assert verdict == "unharmed after 1 signals\n"


def test_an_interrupt_that_is_to_be_passed_is_delivered(rig, build, way):
    verdict = Survivor(rig, build(SOURCE), way, "interrupts").outlives(
        "handle SIGINT pass",
        "set var fuse = 1L << 60",
        "continue",
        "set var fuse = -1",
        "shell kill -9 $PPID",
    )
    assert verdict == "unharmed after 1 signals\n"


def test_a_server_that_is_told_to_quit_takes_its_traps_out(rig, build):
    Survivor(rig, build(SOURCE), "remote").outlives(
        *("break visit", "continue", "set var fuse = -1"),
        "shell kill -QUIT SERVER; kill -9 $PPID",
    )


@pytest.mark.parametrize(
    ("commands", "args", "longest"),
    [
        pytest.param(["break visit if *sometimes_wild"], [], 300_000, id="patch-that-faults"),
        pytest.param([f"break {CALL_LINE} if i < 0"], ["signals"], 30_000, id="patch"),
        pytest.param(
            [f"break {CALL_LINE}", "break mix", "ignore 1 99999", "ignore 2 99999"],
            ["signals"],
            60,
            id="traps",
        ),
        pytest.param(["break visit if mix(i, 0) < 0"], ["signals"], 20, id="calls"),
    ],
)
def test_the_debugger_may_die_at_any_moment(rig, build, way, commands, args, longest):
    survivors = [Survivor(rig, build(SOURCE, level), way, *args) for level in ("-O0", "-O2")]
    chance = random.Random(1)
    for survivor in survivors * ROUNDS:
        fuse = f"set var fuse = {chance.randint(longest // 4, longest)}"
        survivor.outlives("handle SIG34 nostop noprint", *commands, fuse, "continue", "continue")


def test_a_launched_program_ends_with_the_debugger(repl, shapes):
    console = repl(shapes)
    console.run("start")
    [pid] = console.run("info inferiors").expect(r"process \d+").text.partition("process ")[2].split()[:1]
    ended = os.pidfd_open(int(pid))
    console.child.kill(signal.SIGKILL)
    assert select.select([ended], [], [], TIMEOUT_S)[0]
    os.close(ended)


def test_the_loss_of_the_tracer_is_reported(rig, build, repl):
    survivor = Survivor(rig, build(SOURCE), "local")
    console = repl("-p", str(survivor.process.pid))
    status = Path(f"/proc/{survivor.process.pid}/status").read_text()
    tracer = int(status.partition("TracerPid:")[2].split()[0])
    assert "scry" not in Path(f"/proc/{tracer}/comm").read_text()
    os.kill(tracer, signal.SIGKILL)
    console.run("continue").expect("the process that traces the program for Scry has ended")
    console.run(f"attach {survivor.process.pid}").reject("Cannot")
    assert console.run("print zero").values == ["0"]
