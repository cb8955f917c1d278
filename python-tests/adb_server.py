"""A scripted adb server, whose devices are this machine: it runs their shell commands here.

Three small scripts stand in for Android's `getprop`, `id` and `run-as`.
"""

import contextlib
import os
import signal
import socket
import socketserver
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable
from io import BufferedIOBase
from pathlib import Path

from harness import SCRY_SERVER

TOOLS = {
    "getprop": 'echo "$ABI"',
    "id": 'echo "$SHELL_USER"',
    "run-as": """
        [ -d "$APPS/$1" ] || { echo "run-as: package not debuggable: $1" >&2; exit 1; }
        cd "$APPS/$1" && shift && exec "$@"
    """,
}


def pour(read: Callable[[int], bytes], write: Callable[[bytes], object]) -> None:
    with contextlib.suppress(OSError):
        while data := read(1 << 16):
            write(data)


class Conversation(socketserver.StreamRequestHandler):
    def __init__(self, link: socket.socket, adb: "AdbServer", server: socketserver.BaseServer) -> None:
        self.adb = adb
        self.sending = threading.Lock()
        super().__init__(link, "", server)

    def text(self, status: bytes, text: str) -> None:
        self.wfile.write(b"%s%04x%s" % (status, len(text.encode()), text.encode()))

    def handle(self) -> None:
        while length := self.rfile.read(4):
            request = self.rfile.read(int(length, 16)).decode()
            self.adb.requests.append(request)
            kind, _, rest = request.partition(":")
            if (canned := self.adb.canned.get(kind)) is not None:
                self.wfile.write(canned)
            elif request == "host:devices":
                self.text(b"OKAY", "".join(f"{name}\t{state}\n" for name, state in self.adb.devices.items()))
            elif self.adb.devices.get(request.removeprefix("host:transport:")) == "device":
                self.wfile.write(b"OKAY")
                continue
            elif kind == "shell,v2,raw":
                self.shell(rest)
            elif kind == "sync":
                self.receive_file()
            elif kind in ("tcp", "localabstract"):
                self.forward(("127.0.0.1", int(rest)) if kind == "tcp" else "\0" + rest)
            else:
                self.text(b"FAIL", "closed")
            return

    def packet(self, kind: int, data: bytes) -> None:
        with self.sending:
            self.wfile.write(struct.pack("<BI", kind, len(data)) + data)

    def shell(self, command: str) -> None:
        """As adbd does, it gives the command a socket, and a SIGHUP once the stream has closed."""
        self.wfile.write(b"OKAY")
        ours, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                ["/bin/sh", "-c", command],
                cwd=self.adb.root,
                env=self.adb.device_environment,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        self.adb.commands.append(process)

        def pass_input() -> None:
            with contextlib.suppress(OSError, ValueError):
                while header := self.rfile.read(5):
                    ours.sendall(self.rfile.read(struct.unpack("<BI", header)[1]))
                process.send_signal(signal.SIGHUP)

        errors = process.stderr
        assert isinstance(errors, BufferedIOBase)
        complaining = threading.Thread(target=pour, args=(errors.read1, lambda data: self.packet(2, data)))
        complaining.start()
        threading.Thread(target=pass_input, daemon=True).start()
        with ours, process, contextlib.suppress(OSError):
            pour(ours.recv, lambda data: self.packet(1, data))
            complaining.join()
            self.packet(3, bytes([process.wait() % 256]))
            self.connection.shutdown(socket.SHUT_RDWR)

    def receive_file(self) -> None:
        self.wfile.write(b"OKAY")
        frames: list[bytes] = []
        while (header := struct.unpack("<4sI", self.rfile.read(8)))[0] != b"DONE":
            assert header[0] == (b"DATA" if frames else b"SEND")
            assert header[1] <= 1 << 16
            frames.append(self.rfile.read(header[1]))
        name, _, mode = frames[0].decode().rpartition(",")
        Path(name).write_bytes(b"".join(frames[1:]))
        Path(name).chmod(int(mode) & 0o777)
        self.wfile.write(b"OKAY\0\0\0\0")
        assert self.rfile.read(8) == b"QUIT\0\0\0\0"

    def forward(self, address: str | tuple[str, int]) -> None:
        with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as service:
            if service.connect_ex(address):
                self.text(b"FAIL", "closed")
                return
            self.wfile.write(b"OKAY")
            answering = threading.Thread(target=pour, args=(service.recv, self.wfile.write))
            answering.start()
            pour(self.connection.recv, service.sendall)
            with contextlib.suppress(OSError):
                service.shutdown(socket.SHUT_RDWR)
            answering.join()


class AdbServer(contextlib.ExitStack):
    """Listens on a socket that only this user can reach, or on a port of loopback."""

    def __init__(self, root: Path, *, over_tcp: bool = False) -> None:
        super().__init__()
        self.root = root
        self.devices = {"R58M": "device"}
        #: What the requests of a kind are answered with, in place of being served.
        self.canned: dict[str, bytes] = {"shell,v2,raw": b"", "sync": b""} if over_tcp else {}
        self.requests: list[str] = []
        self.commands: list[subprocess.Popen[bytes]] = []
        #: The folder for Scry's files, whose name a shell would misread.
        self.directory = root / "local tmp; touch $PWD'é"
        #: It has a folder for each debuggable app.
        self.apps = root / "apps"
        (root / "bin").mkdir(parents=True)
        for name, script in TOOLS.items():
            (root / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (root / "bin" / name).chmod(0o755)
        self.device_environment = {
            "PATH": f"{root}/bin:/usr/bin:/bin",
            "ABI": "x86_64",
            "SHELL_USER": str(os.getuid()),
            "APPS": str(self.apps),
        }

        def converse(link: socket.socket, _: object, server: socketserver.BaseServer) -> Conversation:
            return Conversation(link, self, server)

        #: What leads Scry to this server, and to no other.
        self.environment = dict.fromkeys(["ANDROID_SERIAL", "ANDROID_ADB_SERVER_ADDRESS"], "")
        server: socketserver.ThreadingTCPServer | socketserver.ThreadingUnixStreamServer
        if over_tcp:
            server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), converse)
            port = server.socket.getsockname()[1]
            self.environment |= {"ADB_SERVER_SOCKET": "", "ANDROID_ADB_SERVER_PORT": str(port)}
        else:
            path = self.enter_context(tempfile.TemporaryDirectory()) + "/adb"
            server = socketserver.ThreadingUnixStreamServer(path, converse)
            self.environment["ADB_SERVER_SOCKET"] = f"localfilesystem:{path}"
        server.daemon_threads = True
        self.enter_context(server)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.callback(server.shutdown)
        self.callback(self.end_commands)

    @property
    def settings(self) -> list[str]:
        """The commands that keep Scry's files in the test's folder."""
        return [f"set android directory {self.directory}", f"set android server {SCRY_SERVER.parent}"]

    def end_commands(self) -> None:
        for command in self.commands:
            command.kill()
