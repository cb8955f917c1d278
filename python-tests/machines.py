"""Builds programs for other machines, and debugs them under qemu-user, through a Unix socket."""

import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT, Batch, Transcript, require
from stubs import wait_until

WITHOUT_LIBC = ("-ffreestanding", "-nostdlib", "-static")


@dataclass(frozen=True)
class Machine:
    name: str
    qemu: str
    triple: str
    preserved: tuple[str, ...]
    """Some of the registers that calls preserve."""
    flags: tuple[str, ...] = ()
    has_libc: bool = True

    def __str__(self) -> str:
        return self.name

    @property
    def sysroot(self) -> str:
        return f"/usr/{self.triple}"

    def compile(self, build: Callable[..., Path], source: str, *flags: str) -> Path:
        """Builds a source of programs/machines with clang."""
        if "-nostdlib" not in flags:
            require(f"{self.sysroot}/lib/libc.so")
        compiler = "clang++-19" if source.endswith(".cpp") else "clang-19"
        common = (f"--target={self.triple}", "-fuse-ld=lld", "-Wno-unused-command-line-argument")
        return build(f"machines/{source}", *common, *self.flags, *flags, compiler=compiler)

    def debug(
        self, scry: Batch, program: Path, *commands: str, lacking: str = "", lazy: bool = True
    ) -> Transcript:
        """Runs `commands` from the program's first instruction. `lacking` is for feeble_stub.py."""
        socket = scry.directory / "stub"
        socket.unlink(missing_ok=True)
        # Signing with the algorithm that the architecture suggests is very slow.
        cpu = ["-cpu", "max,pauth-impdef=on"] if self.qemu == "aarch64" else []
        emulator = [require(f"qemu-{self.qemu}"), *cpu, "-L", self.sysroot, "-g", socket.name, str(program)]
        proxy = [sys.executable, str(ROOT / "python-tests/feeble_stub.py"), socket.name, *lacking.split()]
        address = f"| exec {shlex.join(proxy)}" if lacking else socket.name
        # Its own loader's cache would lead an i386 program to this machine's libraries.
        settings = {"QEMU_SET_ENV": f"LD_LIBRARY_PATH={self.sysroot}/lib,LD_BIND_NOW={'' if lazy else 1}"}
        with subprocess.Popen(emulator, cwd=scry.directory, env=settings) as qemu:
            try:
                wait_until(lambda: is_listening(qemu.pid) or qemu.poll() is not None)
                return scry(program, f"set sysroot {self.sysroot}", f"target remote {address}", *commands)
            finally:
                qemu.kill()


def is_listening(pid: int) -> bool:
    """Whether a process has a Unix socket that accepts connections."""
    rows = (line.split() for line in Path("/proc/net/unix").read_text().splitlines())
    listening = {f"socket:[{row[6]}]" for row in rows if row[3] == "00010000"}
    try:
        return any(str(file.readlink()) in listening for file in Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return False


ARM_PRESERVED = ("r4", "r5", "r6", "r7", "r8", "r11", "d8", "d9")
RISCV_PRESERVED = ("fp", "s1", "s2", "s3", "s4", "fs0", "fs1")
AARCH64 = Machine("aarch64", "aarch64", "aarch64-linux-gnu", ("x19", "x20", "x21", "x29", "d8", "d9"))
ARM = Machine("arm", "arm", "arm-linux-gnueabihf", ARM_PRESERVED, ("-marm",))
THUMB = Machine("thumb", "arm", "arm-linux-gnueabihf", ARM_PRESERVED, ("-mthumb",))
RISCV64 = Machine("riscv64", "riscv64", "riscv64-linux-gnu", RISCV_PRESERVED)
RISCV32 = Machine("riscv32", "riscv32", "riscv32-linux-gnu", RISCV_PRESERVED, has_libc=False)
I386 = Machine("i386", "i386", "i686-linux-gnu", ("ebx", "ebp", "esi", "edi"))
MACHINES = [AARCH64, ARM, THUMB, RISCV64, RISCV32, I386]
