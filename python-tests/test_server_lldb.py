"""Real LLDB, which starts scry-server in place of lldb-server. LLDB in the environment names another."""

import os

import pytest

from harness import SCRY_SERVER, execute, require

EXITED = "exited with status = 7"
# The C library's debug information takes LLDB longer than all the rest.
FLAGS = ["--no-lldbinit", "-O", "settings set symbols.enable-external-lookup false"]


@pytest.fixture
def program(build):
    return build("served.c")


@pytest.fixture
def client():
    return require(os.environ.get("LLDB", "lldb-19"))


@pytest.fixture
def lldb(client, program, tmp_path):
    def run(*commands):
        script = [word for command in commands for word in ("-o", command)]
        env = {"LLDB_DEBUGSERVER_PATH": str(SCRY_SERVER)}
        return execute([client, *FLAGS, "--batch", *script, program], tmp_path, env=env).reject("^error: ")

    return run


def test_launch_call_and_step(lldb):
    out = lldb(
        *("env GREETING=hello#", "b checkpoint", "process launch -w /usr -- print 'a b'"),
        *("process plugin packet send qGDBServerVersion", "p scale(3, 1.5)", "register write r11 0x1234"),
        *("register read r11d xmm0 rflags", "finish", "next", "continue"),
    )
    out.expect("name:scry-server", r"\(double\) 4\.5", "r11d = 0x00001234", "step out", "step over", EXITED)
    out.expect(r"\[a b\] in /usr with hello#")


def test_threads_and_watchpoints(lldb):
    out = lldb(
        *("b checkpoint", "run threads", "thread list", "p own", "breakpoint delete 1"),
        *("watchpoint set variable total", "continue", "continue"),
    )
    out.expect("name = 'w0'", "name = 'w<&;\"1'", r"\(int\) 10[01]", "new value: 42", EXITED)


@pytest.mark.parametrize("kind", ["fork", "vfork"])
def test_following_the_parent(lldb, kind):
    lldb("b in_child", "b checkpoint", f"run {kind}", "p total", "continue").expect(r"long\) 5", EXITED)


def test_following_the_child(lldb):
    out = lldb("settings set target.process.follow-fork-mode child", "b in_child", "run fork", "continue")
    out.expect("stop reason = breakpoint", "exited with status = 5")


def test_exec(lldb):
    lldb("b checkpoint", "run exec", "continue", "continue").expect("= exec", "= breakpoint", EXITED)


def test_signals(lldb):
    lldb("process handle -s false SIGUSR1", "run signals").expect("exited with status = 46")


def test_attach_call_in_a_blocked_thread_and_detach(rig, lldb, program):
    process = rig.spinner(program)
    out = lldb(f"process attach -p {process.pid}", "p scale(2, 4)", "p released = 1", "detach")
    out.expect("SIGSTOP", r"\(double\) 8", "detached")
    assert process.wait() == 7


def test_connecting_to_a_server_started_for_gdb(rig, lldb, program):
    server = rig.server(":0", program, "print")
    lldb(f"gdb-remote {server.address}", "b checkpoint", "continue", "p scale(2, 4)", "continue").expect(
        r"\(double\) 8", EXITED
    )


def test_interrupt(rig, client, program):
    console = rig.console(client, *FLAGS, program)
    console.sendline("run spin")
    console.expect("spinning")
    console.sendintr()
    console.expect("stop reason = signal SIGSTOP")
    console.sendline("p released = 1")
    console.expect(r"long\) 1")
    console.sendline("continue")
    console.expect(EXITED)
