"""Stands between a client, on standard input and output, and a stub, and takes abilities from the stub.

Usage: feeble_stub.py SOCKET [step] [Z0] [description]
"""

import contextlib
import os
import re
import select
import socket
import sys


def framed(payload: bytes) -> bytes:
    return b"$%s#%02x" % (payload, sum(payload) % 256)


def answer(request: bytes, lacking: list[str]) -> bytes | None:
    """The reply to a request that the stub is not to see."""
    if "step" in lacking and request == b"vCont?":
        return b"vCont;c;C"
    if "description" in lacking and request.startswith(b"qSupported"):
        return b"PacketSize=1000;qXfer:auxv:read+"
    refused = {"step": rb"[sS]|vCont.*;[sSr]", "Z0": rb"[Zz][01],", "description": rb"qXfer:features:"}
    return b"" if any(re.match(refused[ability], request) for ability in lacking) else None


def main(path: str, lacking: list[str]) -> None:
    stub, pending = socket.socket(socket.AF_UNIX), b""
    stub.connect(path)
    owed_acks = 0
    while True:
        source = select.select([0, stub.fileno()], [], [])[0][0]
        if not (data := os.read(source, 65536)):
            return
        if source != 0:
            os.write(1, data)
            continue
        pending += data
        while found := re.match(rb"\$([^#]*)#..|[^$]", pending, re.DOTALL):
            pending = pending[found.end() :]
            if found[0] == b"+" and owed_acks:
                owed_acks -= 1
            elif found[1] and (reply := answer(found[1], lacking)) is not None:
                os.write(1, b"+" + framed(reply))
                owed_acks += 1
            else:
                stub.sendall(found[0])


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main(sys.argv[1], sys.argv[2:])
