"""Launching, attaching, threads, forks and signals."""

import os
import re
import shutil
import subprocess

import pytest

from harness import PROGRAMS, SCRY, TIMEOUT_S, compile_program, execute, line_of

FAMILY = "control/family.c"
SIGNALS = "control/signals.c"
THREADS = "control/threads.c"


@pytest.mark.parametrize("linking", ["-pie", "-no-pie", "-static", "-static-pie"])
def test_each_kind_of_executable_runs_twice_at_the_same_addresses(scry, build, linking):
    program = build("control/steps.c", linking)
    out = scry(program, "break leaf", "run", "print &n", "bt", "run", "print &n", "kill", "info threads")
    assert len(out.values) == 2
    assert out.values[0] == out.values[1]
    out.expect(r"^#0 +leaf \(n=2\)", r"^#3 .* in main ", "No threads")


def test_a_rebuilt_program_is_read_again_and_keeps_its_breakpoints(scry, tmp_path):
    source = tmp_path / "steps.c"
    shutil.copy(PROGRAMS / "control/steps.c", source)
    compile_program(source, tmp_path / "steps", [], None)
    rebuild = "shell sed -i '1i int added = 99;' steps.c && gcc -g steps.c -o steps"
    out = scry("./steps", "break leaf", "run", "kill", rebuild, "run", "print added")
    line = line_of("control/steps.c", "leaf first")
    out.expect(rf"^Breakpoint 1, leaf .*:{line}$", rf"^Breakpoint 1, leaf .*:{line + 1}$", r"^\$1 = 99$")


def test_the_vdso_has_symbols(scry, build):
    out = scry(
        build(SIGNALS),
        "handle SIG40 nostop noprint",
        "break main",
        "run",
        "break __vdso_time",
        "continue",
        "bt",
    )
    out.expect(r"^#0 .*time \(", r"^#1 .* in main ")


def test_a_thousand_threads_are_listed_by_name(scry, build):
    out = scry(build(THREADS), "break ready", "run", "info threads", "continue", args=["1000"])
    assert len(set(re.findall(r'"worker-\d+"', out.text))) == 1000
    out.expect("^calls=1000$")


@pytest.mark.parametrize("mode", ["off", "on"])
@pytest.mark.parametrize(("work", "hits"), [("churn", 400), ("timer", 500)])
def test_hit_counts_are_exact(scry, build, mode, work, hits):
    out = scry(
        build(THREADS),
        f"set non-stop {mode}",
        "break touch",
        "ignore 1 9999",
        "run",
        "info breakpoints",
        args=[work],
    )
    out.expect(f"^calls={hits}$", f"already hit {hits} times")


def test_every_thread_s_hit_is_reported_once(scry, build):
    out = scry(build(THREADS), "break touch", "run", *["continue"] * 16, args=["16"])
    assert sorted(map(int, re.findall(r"touch \(id=(\d+)\)", out.text))) == list(range(16))
    out.expect("^calls=16$")


def test_a_breakpoint_on_a_blocking_system_call_does_not_hold_the_other_threads(scry, build):
    out = scry(
        build(THREADS), "break *&blocking_read", "run", "set var calls = 1", "continue", args=["block"]
    )
    out.expect("^read 1$", "exited normally")


def test_scheduler_locking_holds_the_other_threads(scry, build):
    out = scry(
        build(THREADS),
        "tbreak touch",
        "run",
        "set scheduler-locking on",
        "set $before = calls",
        "continue",
        "print calls - $before",
        args=["4"],
    )
    out.expect("has ended", r"^\$1 = 1$")


@pytest.mark.parametrize(("call", "child"), [("fork", "child"), ("vfork", "replaced")])
def test_either_side_of_a_fork_is_followed_and_the_other_is_unharmed(scry, build, tmp_path, call, child):
    out = scry(build(FAMILY), "break report", "run", "continue", args=[call])
    out.expect(f"^I am {child}$", r'report \(who=\w+ "parent"\)', "^child status 0x300$")

    outcome = tmp_path / "outcome"
    os.mkfifo(outcome)
    with subprocess.Popen(["timeout", str(TIMEOUT_S), "cat", outcome], stdout=subprocess.PIPE) as reader:
        out = scry(
            build(FAMILY),
            "set follow-fork-mode child",
            "break report",
            "run",
            "continue",
            args=[call, outcome],
        )
        out.expect(rf'report \(who=\w+ "{child}"\)', "exited with code 03")
        assert reader.communicate()[0] == b"child status 0x300\n"


def test_a_step_carries_on_in_the_followed_child(scry, build):
    start = ["set follow-fork-mode child", f"break {line_of(FAMILY, '// fork')}", "run"]
    scry(build(FAMILY), *start, "next", "print child", args=["fork"]).expect("// after fork", r"^\$1 = 0$")


@pytest.mark.parametrize("call", ["fork", "vfork", "exec"])
def test_forks_and_execs_are_caught(scry, build, call):
    out = scry(build(FAMILY), f"catch {call}", "break report", "run", "continue", args=[call])
    out.expect(rf"^Catchpoint 1 \({call}", r"Breakpoint 2, report ")


def test_real_time_signals_keep_their_order_and_payload_across_stops_and_calls(scry, build):
    out = scry(build(SIGNALS), "run", "stepi", "continue", "print answer()", "continue")
    assert re.findall(r"^got (.*)$", out.text, re.MULTILINE) == ["40:1", "40:2", "40:3"]
    out.expect("received signal SIG40", r"^\$1 = 42$", "exited normally")


def test_a_signal_can_be_dropped_or_replaced(scry, build):
    out = scry(build(SIGNALS), "run", "signal 0", "signal SIGUSR2", "handle SIG40 nopass", "continue")
    assert re.findall(r"^got (\d+)", out.text, re.MULTILINE) == ["12"]


def test_detach_hands_over_the_pending_signal(scry, build, tmp_path):
    os.mkfifo(tmp_path / "out")
    with subprocess.Popen(
        ["timeout", str(TIMEOUT_S), "cat", tmp_path / "out"], stdout=subprocess.PIPE
    ) as reader:
        scry(build(SIGNALS), "break note", "run > out", "detach")
        assert reader.communicate()[0] == b"got 40:1\ngot 40:2\ngot 40:3\ntime passes\n"


@pytest.mark.parametrize("ending", [["detach"], []], ids=["detach", "quit"])
def test_an_attached_program_runs_on_without_its_breakpoints(scry, build, ending):
    with subprocess.Popen([build(SIGNALS), "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        assert program.stdout.readline() == b"waiting\n"
        commands = ["bt", "break took_line", "watch lines", "set var lines = 40", *ending]
        scry(None, *commands, flags=["-p", str(program.pid)]).expect(
            r" in main .*signals\.c", "^Breakpoint 1 at"
        )
        assert program.communicate(b"a\nb\n", TIMEOUT_S)[0] == b"lines=42\n"
    assert program.returncode == 0


@pytest.mark.parametrize("fork", ["fork", "vfork"])
def test_a_parent_that_is_left_behind_gets_the_signals_that_it_is_owed(repl, build, fork):
    scry = repl(build("control/forks_owing.c", f"-DFORK={fork}"))
    scry.run("run").expect("received signal SIGUSR1")
    for command in (
        "set follow-fork-mode child",
        "thread 1",
        "set scheduler-locking on",
        "set var released = 1",
    ):
        scry.run(command)
    scry.send("continue")
    scry.until("handled=10")


def test_a_program_stays_immune_to_a_hang_up_under_nohup(tmp_path):
    commands = ["-batch", "-nx", "-ex", "run", "--args", "grep", "SigIgn", "/proc/self/status"]
    execute(["nohup", SCRY, *commands], tmp_path).expect(r"^SigIgn:\s+0+1$")
