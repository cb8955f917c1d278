"""A small Debug Adapter Protocol client, which also checks the order and framing of what it reads."""

import json
import os
import queue
import re
import socket
import subprocess
import threading
from pathlib import Path
from typing import IO, Any

from harness import SCRY, TIMEOUT_S, environment

Json = dict[str, Any]


class RefusedError(Exception):
    """The adapter answered with a failure."""


class Client:
    """One adapter process. Messages that nobody has waited for yet are kept in `backlog`."""

    def __init__(self, directory: Path, *, over_tcp: bool = False) -> None:
        self.process = subprocess.Popen(
            [SCRY, "-nx", "--interpreter=dap", *(["--port=0"] if over_tcp else [])],
            cwd=directory,
            env=environment(directory),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.process.stdin
        assert self.process.stdout
        self.to_adapter: IO[bytes] = self.process.stdin
        from_adapter: IO[bytes] = self.process.stdout
        if over_tcp:
            port = int(from_adapter.readline().removeprefix(b"Listening on 127.0.0.1:"))
            with socket.create_connection(("127.0.0.1", port)) as link:
                self.to_adapter = os.fdopen(os.dup(link.fileno()), "wb")
                from_adapter = os.fdopen(os.dup(link.fileno()), "rb")
        self.sent = 0
        self.received = 0
        self.backlog: list[Json] = []
        self.incoming: queue.Queue[Json | bytes] = queue.Queue()
        threading.Thread(target=self.read, args=[from_adapter], daemon=True).start()

    def read(self, stream: IO[bytes]) -> None:
        with stream:
            while header := re.fullmatch(
                rb"Content-Length: (\d+)\r\n\r\n", raw := stream.readline() + stream.readline()
            ):
                self.incoming.put(json.loads(stream.read(int(header[1]))))
        self.incoming.put(raw)

    def write(self, raw: bytes) -> None:
        self.to_adapter.write(raw)
        self.to_adapter.flush()

    def post(self, message: Json) -> int:
        self.sent += 1
        body = json.dumps({"seq": self.sent, **message}).encode()
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        return self.sent

    def send(self, command: str, /, **arguments: object) -> int:
        """Sends a request without waiting, and returns its number."""
        return self.post({"type": "request", "command": command, "arguments": arguments})

    def take(self, **fields: object) -> Json:
        """The first message with these fields, waiting for it if need be."""
        while not (matches := [message for message in self.backlog if fields.items() <= message.items()]):
            try:
                message = self.incoming.get(timeout=TIMEOUT_S)
            except queue.Empty:
                raise AssertionError(f"no {fields} came, only {self.backlog}") from None
            assert isinstance(message, dict), f"{message!r} came in place of {fields}, after {self.backlog}"
            self.received += 1
            assert message["seq"] == self.received
            assert "Internal error in Scry" not in str(message), message
            self.backlog.append(message)
        self.backlog.remove(matches[0])
        return matches[0]

    def response(self, seq: int) -> Json:
        response = self.take(type="response", request_seq=seq)
        if not response["success"]:
            raise RefusedError(response["message"])
        return dict(response.get("body", {}))

    def request(self, command: str, /, **arguments: object) -> Json:
        return self.response(self.send(command, **arguments))

    def event(self, name: str) -> Json:
        return dict(self.take(type="event", event=name).get("body", {}))

    def output(self, category: str) -> str:
        """The text of a category that has come so far."""
        bodies = [message["body"] for message in self.backlog if message.get("event") == "output"]
        return "".join(body["output"] for body in bodies if body["category"] == category)

    def close(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(TIMEOUT_S)
        finally:
            self.process.kill()
