"""Starts the servers that Scry's client is tested with. None listens beyond this machine."""

import contextlib
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import SCRY_SERVER, TIMEOUT_S, Word, environment, require

SERVERS = ["scry-server", "gdbserver", "lldb-server"]


def piped(server: str, *command: Word) -> str:
    """The address of a server on a pipe, which holds `command`, or else waits to be told what to run."""
    words = shlex.join(map(str, command))
    if server == "lldb-server":
        return f"| exec {require('lldb-server-19')} gdbserver --fd=3 -- {words} 3<&0 </dev/null >&2"
    program = shlex.quote(require(SCRY_SERVER if server == "scry-server" else server))
    return f"| exec {program} --once {'' if command else '--multi'} - {words}"


@dataclass(frozen=True)
class Listening:
    process: subprocess.Popen[str]
    where: str
    """The port, or the socket's name."""

    def children(self) -> list[str]:
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        found: list[str] = []
        for task in tasks:
            with contextlib.suppress(OSError):
                found += task.read_text().split()
        return found


@contextlib.contextmanager
def listening(arguments: Sequence[Word], directory: Path) -> Iterator[Listening]:
    """Runs scry-server for the length of a `with`, from the moment that it listens."""
    with subprocess.Popen(
        [require(SCRY_SERVER), *arguments],
        cwd=directory,
        env=environment(directory),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            announcements = (re.match(r"Listening on (?:port )?(.*)", line) for line in process.stderr or ())
            yield Listening(process, next(filter(None, announcements))[1])
        finally:
            process.terminate()
            process.wait(TIMEOUT_S)


@contextlib.contextmanager
def waiting(program: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Runs greeter.c outside any debugger, from the moment that it waits to be released."""
    with subprocess.Popen([program, "wait"], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            yield process
        finally:
            process.kill()
