"""A program comes to no harm from being stopped, called or attached to at a bad moment."""

import os
import shutil
import signal
import subprocess

import pytest

from harness import TIMEOUT_S, compile_program, line_of
from stubs import piped, waiting

SOURCE = "control/awkward.c"
GREETER = "remote/greeter.c"
RELEASE = [f"break greeter.c:{line_of(GREETER, '// ending')}", "print released = 1", "continue"]
either_way = pytest.mark.parametrize("is_remote", [False, True])


@pytest.mark.parametrize("then", [[], ["thread 1", "print shared(1) + 1"]])
def test_a_breakpoint_made_during_a_vfork_spares_the_child(scry, build, then):
    commands = ["run", "break shared", "break printf", "set var released = 1", *then, "continue", "continue"]
    out = scry(build(SOURCE), *commands, "continue", args=["vfork"])
    out.expect("Breakpoint 2, ", "^child status 0x700$")
    assert out.values == ["3"] * len(then[1:])


@either_way
def test_only_a_call_that_returns_changes_the_signal_mask(scry, build, is_remote):
    program = build(SOURCE)
    start = f"target remote {piped('scry-server', program, 'call')}" if is_remote else "starti"
    ready = ["handle SIGUSR1 nostop", f"break awkward.c:{line_of(SOURCE, '// ready')}", "continue"]
    calls = [f"call block({signal.SIGUSR2:d})", "call crash_in_handler()"]
    scry(program, start, *ready, *calls, "continue", args=["call"]).expect("SIGSEGV", "^blocked: 0 1$")


def test_a_thread_that_runs_alone_outlasts_the_vfork_of_another(scry, build):
    commands = ["run", "set scheduler-locking on", "thread 1", "break *shared", "set var released = 1"]
    scry(build(SOURCE), *commands, "jump *shared", args=["vfork"]).expect("Breakpoint 1, .*shared")


def test_a_thread_in_vfork_makes_no_call(scry, build):
    commands = ["run", "thread 2", "print shared(1)", "set var released = 1", "continue"]
    scry(build(SOURCE), *commands, args=["vfork"]).expect("in the middle of a fork", "^child status 0x700$")


def test_a_call_is_not_abandoned_inside_vfork(scry, build):
    out = scry(build(SOURCE), "start", "print interrupted_in_vfork()", "continue", args=["call"])
    out.expect("abandoned", "^blocked: 0 0$", "exited normally")


def test_a_call_that_faults_spares_a_blocked_handler(scry, build):
    ready = ["handle SIGUSR1 nostop", f"break awkward.c:{line_of(SOURCE, '// ready')}", "run"]
    out = scry(
        build(SOURCE), *ready, "print shared(1)", "call crash_in_handler()", "continue", args=["blocked"]
    )
    out.expect("SIGSEGV", "^faults are handled and blocked$")


def test_libraries_are_known_in_a_process_that_is_stuck_in_dlopen(scry, build, tmp_path):
    slow, plugin, source = tmp_path / "libslow.so", tmp_path / "libplugin.so", tmp_path / "empty.c"
    source.write_text("int unused;\n")
    compile_program(source, slow, ["-shared"], None)
    compile_program(source, plugin, ["-shared", "-Wl,--no-as-needed", slow], None)
    slow.unlink()
    os.mkfifo(slow)
    # Opening a FIFO waits for its reader, which is the loader.
    with subprocess.Popen([build(SOURCE), "dlopen", plugin]) as process, slow.open("w"):
        out = scry(None, f"attach {process.pid}", "info sharedlibrary", "backtrace")
    out.expect(r"libc\.so", r"dlopen", r" main \(")


@either_way
def test_a_process_is_not_debugged_with_a_later_build(scry, build, tmp_path, is_remote):
    program = shutil.copy(build(GREETER), tmp_path)
    connect = [f"target extended-remote {piped('scry-server')}"] if is_remote else []
    with waiting(program) as process:
        os.unlink(program)
        shutil.copy(build(GREETER, "-O2"), program)
        out = scry(program, *connect, f"attach {process.pid}", *RELEASE)
        out.expect("is not the program that this process runs", "^Breakpoint 1, ")
        assert process.wait(TIMEOUT_S) == 4


def test_a_build_that_only_adds_debug_information_is_kept(scry, build):
    with waiting(build(GREETER, "-g0")) as process:
        scry(build(GREETER), f"attach {process.pid}", *RELEASE).expect("^Breakpoint 1, ")
        assert process.wait(TIMEOUT_S) == 4
