"""Records what real stubs say, for the fuzzer's stub to replay."""

import contextlib
import re
import socket
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from harness import SCRY, TIMEOUT_S
from stubs import SERVERS, piped

HERE = Path(__file__).parent


def recorded(address: str, subjects: Path) -> bytes:
    """What a real stub answers to the client's script, in the form that the fuzzer's stub replays."""
    heard = [bytearray(), bytearray()]

    def pass_on(source: socket.socket, sink: socket.socket, copy: bytearray) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                copy += data
                sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)

    ours, theirs = socket.socketpair()
    (subjects / "stub").unlink(missing_ok=True)
    script = [word for line in (HERE / "seeds/client.txt").read_text().splitlines() for word in ("-ex", line)]
    with socket.create_server(str(subjects / "stub"), family=socket.AF_UNIX) as listener:
        quiet, end = subprocess.DEVNULL, theirs.fileno()
        stub = subprocess.Popen(address[1:], shell=True, cwd=subjects, stdin=end, stdout=end, stderr=quiet)
        theirs.close()
        argv = [str(SCRY), "-nx", "-batch", "-ex", "target remote ./stub", *script, "bare"]
        debugger = subprocess.Popen(argv, cwd=subjects, stdout=quiet, stderr=quiet)
        link, _ = listener.accept()
    for ends in (link, ours, heard[0]), (ours, link, heard[1]):
        threading.Thread(target=pass_on, args=ends, daemon=True).start()
    debugger.wait(TIMEOUT_S)
    stub.kill()
    requests, replies = (re.findall(rb"\$([^#]*)#..", each.replace(b"\x1e", b"}>")) for each in heard)
    replies = [reply for reply in replies if not re.fullmatch(rb"O([0-9a-f]{2})+", reply)]
    return b"".join(b">%s\x1e$%s\x1e" % pair for pair in zip(requests, replies, strict=False))


def client(subjects: Path) -> Iterator[bytes]:
    quiet = "-display none -monitor none -serial none -nic user,restrict=on"
    board = f"| exec timeout 2 qemu-system-arm -M mps2-an385 {quiet} -S -gdb stdio"
    return (recorded(address, subjects) for address in [*(piped(name, "./bare") for name in SERVERS), board])
