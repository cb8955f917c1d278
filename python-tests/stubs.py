"""Starts the servers that Scry's client is tested with. None listens beyond this machine."""

import contextlib
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import SCRY_SERVER, TIMEOUT_S, Word, require

SERVERS = ["scry-server", "gdbserver", "lldb-server"]


def piped(server: str, *command: Word) -> str:
    """The address of a server on a pipe, which holds `command`, or else waits to be told what to run."""
    words = shlex.join(map(str, command))
    if server == "lldb-server":
        return f"| exec {require('lldb-server-19')} gdbserver --fd=3 unused:0 -- {words} 3<&0 </dev/null >&2"
    program = shlex.quote(require(SCRY_SERVER if server == "scry-server" else server))
    return f"| exec {program} --once {'' if command else '--multi'} - {words}"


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


def wait_until(condition: Callable[[], object]) -> None:
    """For what no descriptor announces."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        os.sched_yield()
