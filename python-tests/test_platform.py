"""`scry-server platform`, with LLDB and with Scry as its client."""

import os
import socket

import pytest

from harness import TIMEOUT_S, execute, line_of, require
from served import Rig, frame
from stubs import wait_until, waiting

SOURCE = "remote/greeter.c"


@pytest.fixture
def board(tmp_path):
    """The daemon's working directory."""
    directory = tmp_path / "the board"
    directory.mkdir()
    return directory


@pytest.fixture
def daemon(board):
    with Rig(board) as rig:
        daemon = rig.server("platform", "--listen", ":0", "--server")
        yield daemon
        # Neither a debug server nor a zombie is left.
        wait_until(lambda: not execute(["pgrep", "-P", str(daemon.process.pid)], board).text)


def lldb(directory, url, *commands):
    script = ["platform select remote-linux", f"platform connect {url}", *commands]
    words = [word for command in script for word in ("-o", command)]
    return execute(
        [require("lldb-19"), "--no-lldbinit", "-b", *words], directory, env={"HOME": str(directory)}
    )


def test_lldb_uploads_launches_and_debugs(daemon, board, build, tmp_path):
    lldb(
        tmp_path,
        f"connect://127.0.0.1:{daemon.place}",
        f"target create {build(SOURCE)}",
        "b twice",
        "run one 'and two'",
        "bt",
        "p n + 1",
        "breakpoint delete 1",
        "continue",
    ).expect(
        r"Connected: yes", r"frame #1.*greet", r"\(int\) 22", r"\[one\]\[and two\]", "exited with status = 4"
    )
    assert (board / "greeter").read_bytes() == build(SOURCE).read_bytes()


def test_lldb_uses_files_the_shell_and_the_process_list(daemon, board, build, tmp_path):
    (tmp_path / "sent").write_text("$#}* text\n")
    with waiting(build(SOURCE)) as process:
        lldb(
            tmp_path,
            f"connect://127.0.0.1:{daemon.place}",
            "platform mkdir sub",
            "platform put-file sent sub/file",
            "platform get-size sub/file",
            "platform shell cat sub/file; pwd",
            "platform get-file sub/file fetched",
            f"platform process list -p {process.pid}",
            f"process attach -p {process.pid}",
            "expression released = 1",
            "detach",
        ).expect(r"\(remote\): 10", r"^\$#}\* text", f"^{board}", rf"^{process.pid} .*greeter", "detached")
        assert process.wait(TIMEOUT_S) == 4
    assert (tmp_path / "fetched").read_text() == "$#}* text\n"
    assert (board / "sub").stat().st_mode & 0o700 == 0o700


def test_http_is_dropped_and_the_daemon_stays(daemon, board):
    command = b"qPlatform_shell:" + b"touch attacked".hex().encode() + b",5"
    with socket.create_connection(("127.0.0.1", int(daemon.place)), TIMEOUT_S) as browser:
        browser.sendall(b"POST / HTTP/1.1\r\n\r\n+" + frame(command))
        assert browser.recv(100) == b""
    assert not (board / "attacked").exists()
    with socket.create_connection(("127.0.0.1", int(daemon.place)), TIMEOUT_S) as client:
        client.sendall(b"$qHostInfo#00")
        assert client.recv(100) == b"-"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_a_unix_socket_turns_another_user_away(board):
    name = f"scry-test-user-{os.getpid()}"
    with Rig(board) as rig:
        daemon = rig.server("platform", "--listen", f"@{name}")
        for user, answer in ((65534, b""), (0, b"+")):
            with socket.socket(socket.AF_UNIX) as client:
                os.seteuid(user)
                try:
                    client.connect("\0" + name)
                finally:
                    os.seteuid(0)
                if answer:
                    client.sendall(frame("qHostInfo"))
                assert client.recv(1) == answer
        daemon.until("refused a connection from user 65534")


@pytest.mark.parametrize(
    "address", [":0", "./socket", f"@scry-test-{os.getpid()}"], ids=["tcp", "unix", "abstract"]
)
def test_scry_runs_a_program_twice(address, board, build, scry):
    with Rig(board) as rig:
        daemon = rig.server("platform", "--listen", address)
        scry(
            build(SOURCE),
            f"platform connect {board / 'socket' if address == './socket' else daemon.place}",
            f"break {line_of(SOURCE, '// ending')}",
            "run",
            "print counter",
            "run",
            "continue",
            "platform shell ls",
            "platform disconnect",
        ).expect(
            r"WorkingDir: .*the board", r"^\$1 = 42", "^Breakpoint 1, main", "exited with code 04", "^greeter"
        )
        assert daemon.process.wait(TIMEOUT_S) == 0


def test_scry_uses_files_the_shell_and_the_process_list(daemon, board, build, scry, tmp_path):
    (tmp_path / "my file").write_text("text\n")
    with waiting(build(SOURCE)) as process:
        scry(
            None,
            f"platform connect connect://127.0.0.1:{daemon.place}",
            "platform mkdir sub",
            "platform settings -w sub",
            "platform put-file 'my file'",
            "platform shell cat *; printf '\\033[2J\\n'; exit 3",
            "platform get-file 'my file' fetched",
            f"platform process list -n greeter -P {os.getpid()}",
            f"attach {process.pid}",
            "print released = 1",
        ).expect(
            "^text", "exited with code 3", rf"^{process.pid} +{os.getpid()} .* greeter +wait", r"\$1 = 1"
        ).reject("\x1b")
        assert process.wait(TIMEOUT_S) == 4
    assert (tmp_path / "fetched").read_text() == (board / "sub/my file").read_text() == "text\n"


@pytest.mark.parametrize("non_stop", ["off", "on"])
def test_scry_gets_the_programs_output(non_stop, daemon, board, build, scry):
    commands = [f"set non-stop {non_stop}", f"platform connect :{daemon.place}", "run x y", "run z >out"]
    scry(build(SOURCE), *commands).expect(r"^\[x\]\[y\]<unset>$", "exited with code 04").reject(r"\[z\]")
    assert (board / "out").read_text() == "[z]<unset>\n"
