"""QEMU's boards, and firmware for them. Each talks to Scry through a pipe, so nothing listens anywhere."""

import re
import shlex
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, ROOT, TIMEOUT_S, line_of, require


def piped(*command: str) -> str:
    return f"| exec {shlex.join(command)} 2>>board.log"


@dataclass(frozen=True)
class Board:
    name: str
    compiler_flags: str
    emulator: str
    machine: str
    flash: int = 0
    ram: int = 0x20000000
    device: int = 0x40020000

    def __str__(self) -> str:
        return self.name

    def firmware(self, build: Callable[..., Path], source: str, *flags: str, offset: int = 0) -> Path:
        """Builds a program of programs/board, to lie `offset` bytes into the flash."""
        require("ld.lld-19")
        layout = (
            f"-Wl,--defsym=FLASH={self.flash + offset},--defsym=RAM={self.ram},-T,{PROGRAMS}/board/board.ld"
        )
        bare = ["-ffreestanding", "-nostdlib", "-fuse-ld=lld", "-w", layout]
        return build(f"board/{source}", *self.compiler_flags.split(), *bare, *flags, compiler="clang-19")

    def command(self, emulator: Sequence[str] = ()) -> list[str]:
        quiet = "-display none -monitor none -serial none -nic none -semihosting-config enable=on,target=gdb"
        return [*(emulator or [require(self.emulator)]), *f"-M {self.machine} {quiet} -S -gdb stdio".split()]

    def address(self, emulator: Sequence[str] = ()) -> str:
        """Of the board, empty and stopped."""
        return piped("timeout", str(TIMEOUT_S), *self.command(emulator))

    def behind_probe(self, **options: object) -> str:
        """The same, through probe.py with these options."""
        given = {"flash": self.flash, "ram": self.ram, "device": self.device, **options}
        flags = (f"--{name}={value}" for name, value in given.items())
        return piped(sys.executable, str(ROOT / "python-tests/probe.py"), *flags, "--", *self.command())

    def behind_openocd(self) -> str:
        require("openocd")
        return piped(sys.executable, str(ROOT / "python-tests/jtag.py"), *self.command())

    def start(self, address: str, scene: int = 0) -> list[str]:
        """The commands that load a program, run it to `main` and choose what it does there."""
        reset = ["monitor system_reset"] if self.emulator == "qemu-system-arm" else []
        return [
            f"target remote {address}",
            "load",
            *reset,
            "tbreak main",
            "continue",
            f"set var scene = {scene}",
        ]


def cortex(name: str, flags: str, machine: str, flash: int = 0, ram: int = 0x20000000) -> Board:
    return Board(
        name, f"--target=arm-none-eabi -mcpu=cortex-{name} {flags}", "qemu-system-arm", machine, flash, ram
    )


def riscv(bits: int) -> Board:
    flags = f"--target=riscv{bits}-unknown-elf -march=rv{bits}imac -mcmodel=medany"
    return Board(
        f"rv{bits}", flags, f"qemu-system-riscv{bits}", "virt -bios none", 0x80000000, 0x80100000, 0x10020000
    )


M3 = cortex("m3", "", "mps2-an385")
M4 = cortex("m4", "-mfloat-abi=hard", "mps2-an386")
M33 = cortex("m33", "-mfloat-abi=hard", "mps2-an505", 0x10000000, 0x38000000)
STM32 = cortex("m3", "", "netduino2", 0x08000000)
RV32, RV64 = riscv(32), riscv(64)


def place(source: str, marker: str) -> str:
    """`FILE:LINE` of the line that ends in this comment."""
    return f"{source}:{line_of(f'board/{source}', f'// {marker}')}"


def requests(directory: Path, pattern: str) -> list[str]:
    """The requests that probe.py has logged and that start with `pattern`."""
    lines = (directory / "probe.log").read_bytes().decode("latin-1").split("\n")
    return [line for line in lines if re.match(pattern, line)]
