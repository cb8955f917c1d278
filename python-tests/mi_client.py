"""A GDB/MI client that waits for the records that it asks for. pygdbmi parses them."""

import os
import select
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pygdbmi.gdbmiparser import parse_response

from harness import TIMEOUT_S, Word, environment

Record = dict[str, Any]


class Channel:
    """One conversation. `records` has all that the debugger has sent, and `lines` the same as text."""

    def __init__(self, to_debugger: int, from_debugger: int) -> None:
        self.to_debugger, self.from_debugger = to_debugger, from_debugger
        self.records: list[Record] = []
        self.lines: list[str] = []
        self.unread = b""
        self.token = 0
        self.stops_taken = 0

    def send(self, line: str | bytes) -> None:
        data = (line.encode() if isinstance(line, str) else line) + b"\n"
        while data:
            data = data[os.write(self.to_debugger, data) :]

    def read(self) -> Record:
        while b"\n" not in self.unread:
            is_ready = select.select([self.from_debugger], [], [], TIMEOUT_S)[0]
            more = os.read(self.from_debugger, 1 << 16) if is_ready else b""
            assert more, "no more records after:\n" + "\n".join(self.lines[-30:])
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        self.lines.append(line.decode(errors="replace").rstrip("\r"))
        self.records.append(parse_response(self.lines[-1]))
        return self.records[-1]

    def result(self) -> Record:
        """Waits for the next result record."""
        while (record := self.read())["type"] != "result":
            pass
        return record

    def ask(self, request: str) -> Record:
        self.token += 1
        self.send(f"{self.token}{request}")
        record = self.result()
        assert record["token"] == self.token, record
        return record

    def __call__(self, request: str) -> Record:
        """The fields of a request's result, which must not be an error."""
        record = self.ask(request)
        assert record["message"] != "error", (request, record)
        return record["payload"] or {}

    def error(self, request: str) -> str:
        record = self.ask(request)
        assert record["message"] == "error", (request, record)
        return str(record["payload"]["msg"])

    def notices(self, name: str) -> list[Record]:
        return [
            each["payload"] or {}
            for each in self.records
            if (each["type"], each["message"]) == ("notify", name)
        ]

    def notice(self, name: str, index: int = 0) -> Record:
        """Waits for the notice with this index among those of its name."""
        while len(self.notices(name)) <= index:
            self.read()
        return self.notices(name)[index]

    def stop(self, request: str | None = None) -> Record:
        """Waits for the next stop, after sending any request that leads to it."""
        if request:
            self(request)
        self.stops_taken += 1
        return self.notice("stopped", self.stops_taken - 1)

    def text(self, stream: str) -> str:
        """All that came on the `console`, `log` or `target` stream."""
        return "".join(each["payload"] for each in self.records if each["type"] == stream)


class Debugger(Channel):
    """A debugger that speaks MI on its standard streams."""

    def __init__(
        self, debugger: Word, directory: Path, words: Sequence[Word], interpreter: str = "mi"
    ) -> None:
        self.process = subprocess.Popen(
            [debugger, "-q", "-nx", f"--interpreter={interpreter}", *words],
            cwd=directory,
            env=environment(directory),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert self.process.stdin
        assert self.process.stdout
        self.pipes = [self.process.stdin, self.process.stdout]
        super().__init__(self.process.stdin.fileno(), self.process.stdout.fileno())

    def close(self) -> None:
        """Goes away without a word, and expects the debugger to do the same."""
        for pipe in self.pipes:
            pipe.close()
        try:
            self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()
