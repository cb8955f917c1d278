"""Runs Windows code that needs no DLL under QEMU, which has more machines than Wine and steps faster."""

import contextlib
import os
import struct
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import PROGRAMS, ROOT, TIMEOUT_S, Word, execute, require
from served import child

BASE = 0x400000
# For each machine in clang's spelling: QEMU's, and its number in ELF.
MACHINES = {"x86_64": ("x86_64", 62), "aarch64": ("aarch64", 183), "i686": ("i386", 3)}
LINK_OPTIONS = [
    *("/nodefaultlib", "/entry:start", "/subsystem:console"),
    *("/filealign:4096", "/stack:2000000,2000000", f"/base:{BASE}"),
]


def build_rust(source: str, folder: Path, link: Sequence[Word], *flags: str) -> Path:
    """Builds a Rust program for x64 Windows, with a PDB. `link` goes to lld-link."""
    options = ["panic=abort", f"linker={require('lld-link-19')}", *(f"link-arg={word}" for word in link)]
    rustc = ["rustc", "--edition=2021", "--target=x86_64-pc-windows-msvc", "-g", *flags]
    command: list[Word] = [ROOT / "scripts/cross-rust.sh", *rustc, *(f"-C{it}" for it in options)]
    cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", "")}
    built = execute([*command, PROGRAMS / source], folder, env=cache, timeout=10 * TIMEOUT_S)
    assert built.status == 0, built.text
    return folder / f"{Path(source).stem}.exe"


def build_bare(source: str, folder: Path, machine: str, *flags: str, dwarf: bool = True) -> Path:
    """Builds an image in Microsoft's ABI that starts at `start`, and whose file is laid out as its memory."""
    object_file, image = folder / "bare.obj", folder / f"{Path(source).stem}.exe"
    clang = [
        require("clang-19"),
        f"--target={machine}-pc-windows-msvc",
        "-g",
        "-gdwarf" if dwarf else "-gcodeview",
        "-mno-stack-arg-probe",
    ]
    link = [require("lld-link-19"), "/debug:dwarf" if dwarf else "/debug", *LINK_OPTIONS]
    steps: list[Sequence[Word]] = [
        [*clang, *flags, "-c", PROGRAMS / source, "-o", object_file],
        [*link, object_file, f"/out:{image}"],
    ]
    for step in steps:
        built = execute(step, folder)
        assert built.status == 0, built.text
    return image


def header_field(image: Path, offset: int) -> int:
    """The 32 bits at `offset` from an image's PE signature."""
    data = image.read_bytes()
    return int(struct.unpack_from("<I", data, struct.unpack_from("<I", data, 0x3C)[0] + offset)[0])


def wrap_in_elf(image: Path, machine: str) -> Path:
    """A Linux program that is nothing but the image, at its base."""
    data, entry, number = image.read_bytes(), BASE + header_field(image, 40), MACHINES[machine][1]
    if machine == "i686":
        header = struct.pack("<16sHHIIIIIHHH6x", b"\x7fELF\1\1\1", 2, number, 1, entry, 52, 0, 0, 52, 32, 1)
        header += struct.pack("<8I", 1, 4096, BASE, BASE, len(data), len(data), 7, 4096)
    else:
        header = struct.pack("<16sHHIQQQIHHH6x", b"\x7fELF\2\1\1", 2, number, 1, entry, 64, 0, 0, 64, 56, 1)
        header += struct.pack("<II6Q", 1, 7, 4096, BASE, BASE, len(data), len(data), 4096)
    wrapper = image.with_suffix(".elf")
    wrapper.write_bytes(header.ljust(4096, b"\0") + data)
    wrapper.chmod(0o755)
    return wrapper


@contextlib.contextmanager
def emulated(image: Path, machine: str) -> Iterator[Path]:
    """The socket of a QEMU that holds the image at its entry."""
    socket, qemu = image.with_suffix(".sock"), require(f"qemu-{MACHINES[machine][0]}")
    with child(qemu, "-g", socket.name, wrap_in_elf(image, machine), cwd=image.parent) as process:
        while not socket.exists():
            with contextlib.suppress(subprocess.TimeoutExpired):
                raise AssertionError(process.communicate(timeout=0.02))
        yield socket
