"""Scry as the client of scry-server, gdbserver, lldb-server and QEMU."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from harness import SCRY_SERVER, TIMEOUT_S, execute, line_of, require
from served import Rig
from stubs import SERVERS, piped, wait_until, waiting

SOURCE = "remote/greeter.c"
GREETING = f"break greeter.c:{line_of(SOURCE, '// greeting')}"
each_server = pytest.mark.parametrize("server", SERVERS)


@each_server
def test_a_session_with_no_local_program(server, build, scry):
    scry(
        None,
        f"target remote {piped(server, build(SOURCE))}",
        GREETING,
        "continue",
        "info threads",
        "print twice(5)",
        "watch counter",
        "continue",
        "delete",
        "step",
        "bt",
        "info sharedlibrary",
        "continue",
    ).expect(
        r"Breakpoint 1, greet",
        r'^\* 2 .*"greeter"',
        r"^\$1 = 10$",
        r"^New value = 42$",
        r"^#1 .*start_thread",
        r"libc\.so\.6",
        "exited with code 04",
    )


@each_server
def test_a_launch_has_its_arguments_and_environment(server, build, scry):
    scry(
        build(SOURCE),
        f"target extended-remote {piped(server)}",
        f"set remote exec-file {build(SOURCE)}",
        "set environment GREETING=$x #é",
        "run 'a b' '' '$HOME;*'",
    ).expect(re.escape("[a b][][$HOME;*]<$x #é>"), "exited with code 04")


def test_scry_server_takes_any_redirection_for_one_run(build, scry, tmp_path):
    setup = [f"target extended-remote {piped('scry-server')}", f"set remote exec-file {build(SOURCE)}"]
    runs = ["run one 3>out >&3", "unset environment", "run two >>out 2>&1", "run three"]
    scry(build(SOURCE), *setup, *runs, env={"GREETING": "hi"}).expect(r"\[three\]")
    assert (tmp_path / "out").read_text() == "[one]<hi>\n[two]<unset>\n"


@each_server
def test_an_attached_program_runs_on_unharmed(server, build, scry):
    with waiting(build(SOURCE)) as process:
        ending = f"break greeter.c:{line_of(SOURCE, '// ending')}"
        commands = [f"attach {process.pid}", ending, "print released = 1", "watch -l counter"]
        scry(None, f"target extended-remote {piped(server)}", *commands).expect(r"^\$1 = 1")
        assert process.wait(TIMEOUT_S) == 4


@each_server
def test_ctrl_c_stops_the_program(server, build, repl):
    session = repl(build(SOURCE))
    session.run(f"target remote {piped(server, build(SOURCE), 'wait')}")
    session.send("continue")
    session.until("[wait]")
    session.child.sendintr()
    session.prompt()
    session.run("print released = 1")
    session.run("continue").expect("exited with code 04")


@each_server
def test_a_child_is_followed_through_its_exec(server, build, scry):
    program = build("remote/family.c")
    commands = ["set follow-fork-mode child", "break reborn", "continue", "continue", "continue"]
    scry(program, f"target remote {piped(server, program)}", *commands).expect(
        "executing new program", "Breakpoint 1, reborn", "received signal SIGUSR1", "exited with code 07"
    )


@each_server
def test_a_detached_program_gets_the_signal_that_it_stopped_with(server, build, scry, tmp_path):
    program = build("remote/family.c")
    scry(program, f"target remote {piped(server, program, 'again')}", "continue", "detach").expect("SIGUSR1")
    wait_until((tmp_path / "verdict").exists)
    assert (tmp_path / "verdict").read_text() == f"handled {int(signal.SIGUSR1)}"


@pytest.mark.parametrize("server", ["scry-server", "gdbserver"])
def test_system_calls_are_caught(server, build, scry):
    program = build("remote/family.c")
    commands = ["handle SIGUSR1 nostop", "catch syscall getppid", "continue", "continue", "continue"]
    scry(program, f"target remote {piped(server, program, 'again')}", *commands).expect(
        "call to syscall getppid", "returned from syscall getppid", "exited with code 07"
    )


@pytest.mark.parametrize("server", ["scry-server", "gdbserver"])
def test_in_non_stop_mode_the_other_threads_run_on(server, build, scry):
    commands = [
        GREETING,
        "continue",
        "info threads",
        "thread 2",
        "next",
        "print counter",
        "delete",
        "continue",
    ]
    scry(build(SOURCE), "set non-stop on", f"target remote {piped(server, build(SOURCE))}", *commands).expect(
        "Breakpoint 1, greet", r"^[ *] 1 .*\(running\)", r"^\$1 = 42$"
    )


def test_files_monitor_and_packets(build, scry, tmp_path):
    (tmp_path / "my file").write_bytes(bytes(range(256)) * 1000)
    scry(
        build(SOURCE),
        "monitor help",
        f"target remote {piped('gdbserver', build(SOURCE))}",
        "remote put 'my file' there",
        "remote get there back",
        "remote delete there",
        "remote get there back",
        "monitor help",
        "set debug remote on",
        "maint packet qC",
        "set debug remote off",
        "gcore core",
    ).expect(
        "takes a remote target",
        "there: No such file",
        "monitor commands are supported",
        r"^\[remote\] sent: qC$",
        r'^received: "QCp',
        "Saved corefile",
    )
    assert (tmp_path / "back").read_bytes() == (tmp_path / "my file").read_bytes()


def test_a_library_that_is_not_here_is_downloaded_once(build, scry, tmp_path):
    """The loader names it by a path relative to a directory that only the server is in."""
    (tmp_path / "board").mkdir()
    shutil.copy(build(SOURCE, "-shared", "-fPIC", "-Wl,--build-id"), tmp_path / "board/libgreeter.so")
    address = "| cd board && " + piped("scry-server", "/usr/bin/true")[2:].replace(
        "--once", "--once --wrapper env LD_PRELOAD=./libgreeter.so --"
    )
    commands = [
        f"target remote {address}",
        "set stop-on-solib-events 1",
        "continue",
        "continue",
        "info line twice",
    ]
    scry("/usr/bin/true", *commands).expect(r'^Line \d+ of ".*greeter\.c"')
    [copy] = (tmp_path / "cache").rglob("*.so*")
    downloaded = copy.stat().st_ino
    scry("/usr/bin/true", *commands).expect(r'^Line \d+ of ".*greeter\.c"')
    assert (copy.name, copy.stat().st_ino) == ("libgreeter.so", downloaded)


def test_disconnect_leaves_the_program_for_the_next_client(build, scry, tmp_path):
    with Rig(tmp_path) as rig:
        server = rig.server(":0", build(SOURCE))
        connect = f"target remote :{server.place}"
        scry(build(SOURCE), connect, GREETING, "continue", "disconnect").expect("Breakpoint 1, greet")
        scry(build(SOURCE), connect, "thread 2", "bt 1", "continue").expect(
            "^#0 +greet", "exited with code 04"
        )


@pytest.mark.parametrize(
    ("blow", "complaint"), [(signal.SIGKILL, "hung up|reset|pipe"), (signal.SIGSTOP, "no answer")]
)
def test_a_lost_server_is_reported_and_scry_stays_usable(blow, complaint, build, scry, tmp_path):
    with Rig(tmp_path) as rig:
        server = rig.server(":0", build(SOURCE))
        try:
            transcript = scry(
                build(SOURCE),
                f"target remote :{server.place}",
                f"shell kill -{int(blow)} {server.process.pid}",
                "set remotetimeout 1",
                "print counter",
                "run",
            )
        finally:
            server.process.send_signal(signal.SIGCONT)
    transcript.expect(f"The remote target is gone: .*(?:{complaint})", "exited with code 04")


@pytest.mark.parametrize("steps", [[], ["next"]], ids=["on a breakpoint", "elsewhere"])
def test_a_server_that_stalls_before_a_resume_is_reported(steps, build, scry, tmp_path):
    program = build("remote/lines.c")
    with Rig(tmp_path) as rig:
        server = rig.server(":0", program)
        commands = [f"target remote :{server.place}", "break main", "continue", *steps]
        stall = [f"shell kill -STOP {server.process.pid}", "set remotetimeout 1"]
        try:
            transcript = scry(program, *commands, *stall, "next", "print 1+1")
        finally:
            server.process.send_signal(signal.SIGCONT)
    transcript.expect("Remote connection closed: .*no answer", r"^\$1 = 2")


def test_a_program_may_run_for_longer_than_the_timeout(build, scry):
    connect = f"target remote {piped('scry-server', require('sleep'), '1.5')}"
    scry(None, connect, "set remotetimeout 1", "continue").expect("exited normally")


@pytest.mark.parametrize("server", ["scry-server", "gdbserver"])
@pytest.mark.parametrize(("ending", "outcome"), [("kill", "killed"), ("detach", "detached")])
def test_a_stub_that_names_no_thread_in_its_stops(server, ending, outcome, build, scry):
    address = piped(server, build(SOURCE)).replace("--once", "--once --disable-packet=threads")
    transcript = scry(build(SOURCE), f"target remote {address}", GREETING, "continue", "info threads", ending)
    transcript.expect("Breakpoint 1, greet", r"^  1 +Thread (\d+)\.\1 ", r"^\* 2 .* greet ", outcome)
    transcript.reject(r"^[ *] 3 ").reject("refused")


def test_a_command_that_outstays_its_link_is_ended_with_its_children(scry, tmp_path):
    scry(None, "set remotetimeout 1", "target remote | sleep 100 2>&- & echo $! >pid; wait").expect(
        "no answer"
    )
    pid = (tmp_path / "pid").read_text().strip()
    wait_until(lambda: execute(["ps", "-o", "state=", "-p", pid], tmp_path).text.strip() in ("", "Z"))


def test_gdbs_link_settings_do_not_end_a_script(scry, tmp_path):
    settings = ["remote hardware-watchpoint-limit 2", "remote Z-packet off", "tcp connect-timeout 3"]
    settings += ["remotelogfile log", "remote exec-file app", "remotetimeout 7"]
    (tmp_path / "script").write_text("".join(f"set {setting}\n" for setting in settings))
    scry(None, "source script", "show remote exec-file", "show remotetimeout").expect("app", "is 7")


def test_scry_server_attaches_by_name(build, scry, tmp_path):
    name = f"named-{os.getpid()}"
    command = [require(SCRY_SERVER), "gdbserver", "--attach", name, ":0"]
    assert execute(command, tmp_path).expect(f"No process is named {name}").status == 1
    with waiting(shutil.copy(build(SOURCE), tmp_path / name)) as process, Rig(tmp_path) as rig:
        server = rig.server(*command[1:])
        scry(build(SOURCE), f"target remote :{server.place}", "print released = 1").expect(r"^\$1 = 1")
        assert process.wait(TIMEOUT_S) == 4


def test_bad_addresses_name_their_fault(scry):
    addresses = ["board:port", "./absent", "| exit 1", "/dev/null", "-"]
    scry(None, *(f"target remote {address}" for address in addresses)).expect(
        "is not an address", "absent: No such file", "Remote connection closed", "/dev/null: ", "own streams"
    )


def test_a_serial_line(build, scry, tmp_path):
    (near, near_device), (far, far_device) = os.openpty(), os.openpty()
    relays = [
        subprocess.Popen(["cat"], stdin=source, stdout=sink) for source, sink in ((near, far), (far, near))
    ]
    with subprocess.Popen(
        [require(SCRY_SERVER), os.ttyname(far_device), build(SOURCE)], stderr=subprocess.PIPE
    ) as server:
        try:
            next(line for line in server.stderr if b"Remote debugging using" in line)
            commands = [
                "set serial baud 115200",
                f"target remote {os.ttyname(near_device)}",
                GREETING,
                "continue",
            ]
            scry(build(SOURCE), *commands).expect("Breakpoint 1, greet")
        finally:
            for process in (*relays, server):
                process.kill()
                process.wait()
            for descriptor in (near, near_device, far, far_device):
                os.close(descriptor)


def test_qemus_stub(build, scry, tmp_path):
    with subprocess.Popen([require("qemu-x86_64"), "-g", "socket", build(SOURCE)], cwd=tmp_path) as qemu:
        try:
            wait_until((tmp_path / "socket").exists)
            commands = [
                "target remote socket",
                "break twice",
                "continue",
                "bt 2",
                "finish",
                "delete",
                "continue",
            ]
            scry(build(SOURCE), *commands).expect(
                r"twice \(n=21\)", r"^#1 .*greet", r"= 42$", "exited with code 04"
            )
        finally:
            qemu.kill()


def test_a_next_costs_one_round_trip_on_scry_server(build, scry):
    """The log shows a wait wherever a reply follows a request."""
    program = build("remote/lines.c")
    connect = f"target remote {piped('scry-server', program)}"
    log = scry(
        program,
        connect,
        "tbreak main",
        "continue",
        "next",
        "set debug remote on",
        *["next"] * 4,
        "set debug remote off",
    )
    assert len(re.findall(r"sent: .*\n\[remote\] received", log.text)) == 4, log.text
