"""Starts scry-server, and talks to it as a raw client or through another debugger's console."""

import contextlib
import re
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import pexpect

from harness import SCRY_SERVER, TIMEOUT_S, Word, environment

LOOPBACK = "127.0.0.1"


def frame(payload: str | bytes) -> bytes:
    data = payload.encode() if isinstance(payload, str) else payload
    return b"$%s#%02x" % (data, sum(data) % 256)


def hexed(text: Word) -> str:
    return str(text).encode().hex()


class Peer:
    """A client that sends exactly the bytes that it is given."""

    def __init__(self, link: socket.socket) -> None:
        link.settimeout(TIMEOUT_S)
        self.link = link
        self.received = b""
        self.output = b""

    def take(self, pattern: bytes) -> re.Match[bytes]:
        while not (found := re.match(pattern, self.received, re.DOTALL)):
            more = self.link.recv(1 << 16)
            assert more, f"the server hung up after {self.received!r}"
            self.received += more
        self.received = self.received[found.end() :]
        return found

    def receive(self) -> str:
        """The next reply, or notification with its `%`. The program's output goes to `output`."""
        while True:
            kind, payload = self.take(rb"\+*([$%])([^#]*)#..").groups()
            if not re.fullmatch(rb"O([0-9a-f]{2})+", payload):
                plain = re.sub(
                    rb"}(.)", lambda escape: bytes([escape[1][0] ^ 0x20]), payload, flags=re.DOTALL
                )
                return (kind.strip(b"$") + plain).decode("latin-1")
            self.output += bytes.fromhex(payload[1:].decode())

    def send(self, payload: str | bytes) -> None:
        self.link.sendall(frame(payload))

    def __call__(self, payload: str | bytes) -> str:
        self.send(payload)
        return self.receive()

    def as_lldb(self) -> Self:
        assert self("QStartNoAckMode") == "OK"
        return self

    def as_gdb(self, *features: str) -> Self:
        assert "PacketSize" in self(";".join(["qSupported:swbreak+", *features]))
        return self


class Server:
    """A running scry-server. `log` has what it and its programs have printed, as far as it was read."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.log = ""
        self.place = self.until(r"Listening on (?:port )?(.+)")[1]
        self.address = f"{LOOPBACK}:{self.place}"

    def until(self, pattern: str) -> re.Match[str]:
        assert self.process.stdout
        for line in self.process.stdout:
            self.log += line
            if found := re.search(pattern, line):
                return found
        raise AssertionError(f"the server never said /{pattern}/:\n{self.log}")

    def connect(self) -> Peer:
        return Peer(socket.create_connection((LOOPBACK, int(self.place))))

    def finish(self) -> str:
        """Waits for it to end well by itself, and returns its whole log."""
        assert self.process.wait(TIMEOUT_S) == 0
        assert self.process.stdout
        return self.log + self.process.stdout.read()


@contextlib.contextmanager
def child(*argv: Word, cwd: Path) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        argv,
        cwd=cwd,
        env=environment(cwd),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


class Rig(contextlib.ExitStack):
    """Starts processes for one test, and ends them with it."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self.directory = directory

    def server(self, *words: Word) -> Server:
        return Server(self.enter_context(child(SCRY_SERVER, *words, cwd=self.directory)))

    def spinner(self, program: Path) -> subprocess.Popen[str]:
        """The program, running outside any debugger until `released` is set."""
        process = self.enter_context(child(program, "spin", cwd=self.directory))
        assert process.stdout
        assert process.stdout.readline() == "spinning\n"
        return process

    def console(self, *argv: Word) -> "pexpect.spawn[str]":
        """Another debugger on a terminal. LLDB starts scry-server by itself."""
        settings = {"TERM": "dumb", "LLDB_DEBUGSERVER_PATH": str(SCRY_SERVER)}
        words = [str(word) for word in argv]
        env = environment(self.directory, settings)
        console = pexpect.spawn(words[0], words[1:], env=env, encoding="utf-8", timeout=TIMEOUT_S)
        self.callback(console.close, force=True)
        return console
