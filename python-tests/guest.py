"""A real arm64 Linux kernel under QEMU, for what needs ptrace.

QEMU runs in a network namespace of its own. The guest's ports are forwarded to that namespace's loopback,
so a client reaches them only through `Guest.inside` or `Guest.batch`.
"""

import contextlib
import itertools
import shlex
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from guest_image import assemble
from harness import SCRY, Batch, Transcript, Word, execute, missing, require
from served import LOOPBACK, child

GUEST_ADDRESS = "10.0.2.15"
COMMAND_PORT = 23
ADB_PORT = 5555
SERVER_PORTS = range(2300, 2400)
# Everything in the guest is emulated.
PATIENCE_S = 300
PATIENT = f"set remotetimeout {PATIENCE_S}"

# It also runs 32-bit programs. The standard cipher for signing pointers is slow to emulate.
PROCESSOR = "max,pauth-impdef=on,sme=off,sve-max-vq=2"
# As on hardened Android kernels, /proc/PID/mem cannot write to code.
KERNEL_OPTIONS = (
    "console=ttyAMA0 quiet panic=-1 mitigations=off cryptomgr.notests proc_mem.force_override=never"
)
# A socket stays in the namespace where it was made, whoever holds it.
MAKE_SOCKET = "from socket import *; s = socket(); send_fds(socket(fileno=0), [b'.'], [s.fileno()])"


class Guest:
    """The running guest. `root` is the host's copy of its files, for use as a sysroot."""

    def __init__(self, qemu: subprocess.Popen[str], root: Path) -> None:
        self.root = root
        self.server_binary = root / "bin/scry-server"
        # Put before a command, these words run it where the guest's ports are on loopback.
        self.inside = ["nsenter", f"--target={qemu.pid}", "--user", "--net", "--preserve-credentials"]
        self.ports = itertools.cycle(SERVER_PORTS)

    def connect(self, port: int) -> socket.socket:
        """A connection to a port of the guest."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            subprocess.run(
                [*self.inside, sys.executable, "-Sc", MAKE_SOCKET], stdin=theirs.fileno(), check=True
            )
            [descriptor] = socket.recv_fds(ours, 1, 1)[1]
        link = socket.socket(fileno=descriptor)
        link.settimeout(PATIENCE_S)
        link.connect((LOOPBACK, port))
        return link

    def start(self, command: str) -> socket.socket:
        """Starts a shell command in /tmp. The connection is its input and all its output."""
        link = self.connect(COMMAND_PORT)
        link.sendall(command.replace("\\", "\\\\").replace("\n", "\\n").encode() + b"\n")
        return link

    def exchange(self, command: str, stdin: bytes = b"") -> tuple[bytes, int]:
        with self.start(command) as link, link.makefile("rb") as received:
            link.sendall(stdin)
            link.shutdown(socket.SHUT_WR)
            output, _, status = received.read().rpartition(b"\n")
        return output, int(status)

    def run(self, command: str, stdin: bytes = b"") -> Transcript:
        """Runs a shell command to its end. What it leaves in the background must redirect its streams."""
        output, status = self.exchange(command, stdin)
        return Transcript(output.decode(errors="replace"), status)

    def push(self, file: Path, place: str | None = None) -> str:
        """Copies a file into the guest and returns its path there, by default the one that it has here."""
        path = Path(place or file)
        folder, name = shlex.quote(str(path.parent)), shlex.quote(str(path))
        done = self.run(
            f"mkdir -p {folder} && rm -f {name} && cat >{name} && chmod +x {name}", file.read_bytes()
        )
        assert done.status == 0, done.text
        return str(path)

    def pull(self, place: str, file: Path) -> Path:
        """Copies a file out of the guest."""
        content, status = self.exchange(f"cat {shlex.quote(place)}")
        assert status == 0, content
        file.write_bytes(content)
        return file

    def serve(self, *words: Word, before: str = "--once") -> str:
        """Starts `scry-server BEFORE ADDRESS WORDS...`, and returns the address for a client inside."""
        port = next(self.ports)
        arguments = shlex.join(map(str, words))
        log = f"/tmp/server-{port}.log"
        started = self.run(
            f"rm -f {log}; scry-server {before} {GUEST_ADDRESS}:{port} {arguments} </dev/null >{log} 2>&1 &\n"
            f"until grep -qs Listening {log}; do kill -0 $! || exec cat {log}; usleep 20000; done; cat {log}"
        )
        started.expect("Listening")
        return f"{LOOPBACK}:{port}"

    def log(self, address: str) -> Transcript:
        """What the server at `address` and its programs have printed."""
        return self.run(f"cat /tmp/server-{address.rpartition(':')[2]}.log")

    def batch(self, directory: Path, debugger: Word = SCRY) -> Batch:
        """A debugger in batch mode that can reach the guest."""
        wrapper = directory / f"inside-{Path(debugger).name}"
        wrapper.write_text(f'#!/bin/sh\nexec {shlex.join([*self.inside, str(debugger)])} "$@"\n')
        wrapper.chmod(0o755)
        return Batch(directory, wrapper)


@contextlib.contextmanager
def booted(directory: Path) -> Iterator[Guest]:
    """Boots a guest, and ends it afterwards."""
    emulator = require("qemu-system-aarch64")
    if execute(["unshare", "-rn", "true"], directory).status != 0:
        missing("this user cannot create a network namespace")
    kernel, archive = assemble(directory / "root")
    forwards = (f"hostfwd=tcp:{LOOPBACK}:{port}-:{port}" for port in (COMMAND_PORT, ADB_PORT, *SERVER_PORTS))
    argv: list[Word] = [
        *("unshare", "-rn", "sh", "-ec", 'ip link set lo up; exec setpriv --pdeathsig KILL "$@"', "sh"),
        *(emulator, "-machine", "virt", "-cpu", PROCESSOR, "-m", "1024", "-no-reboot", "-nodefaults"),
        *("-display", "none", "-serial", "stdio", "-kernel", kernel, "-initrd", archive),
        *("-append", KERNEL_OPTIONS, "-device", "virtio-net-device,netdev=net"),
        *("-netdev", ",".join(["user,id=net,restrict=on", *forwards])),
    ]
    with child(*argv, cwd=directory) as qemu:
        assert qemu.stdout
        deadline = threading.Timer(PATIENCE_S, qemu.kill)
        deadline.start()
        console = list(itertools.takewhile(lambda line: "The guest is ready." not in line, qemu.stdout))
        deadline.cancel()
        guest = Guest(qemu, directory / "root")
        assert qemu.poll() is None, "the guest did not boot:\n" + "".join(console)
        yield guest
