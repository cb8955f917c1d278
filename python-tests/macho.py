"""Builds Mach-O programs with LLVM's tools, which need no SDK, and reads what the tests must know of them."""

import re
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import PROGRAMS, Word, execute, require

ARCHES = ["arm64", "x86_64"]
CPU_TYPES = {"arm64": (0x100000C, 0), "x86_64": (0x1000007, 3)}
SOURCES = PROGRAMS / "darwin"
LC_SEGMENT_64, LC_UUID = 0x19, 0x1B
MH_EXECUTE, MH_CORE, MH_DYLINKER = 2, 4, 7


def tool(directory: Path, name: str, *words: Word, env: dict[str, str] | None = None) -> str:
    result = execute([require(name), *words], directory, env=env)
    assert result.status == 0, result.text
    return result.text


def compile_object(directory: Path, arch: str, source: str, *flags: str) -> str:
    output = Path(source).stem + ".o"
    tool(
        directory, "clang-19", f"--target={arch}-apple-macos13", *flags, "-c", SOURCES / source, "-o", output
    )
    return output


def link(directory: Path, arch: str, output: str, *words: Word, dated: bool = False) -> Path:
    """With `dated`, the debug map has each file's time, as Apple's linker writes it."""
    target = ["-arch", arch, "-platform_version", "macos", "13.0", "13.0", "-fixup_chains"]
    env = {"ZERO_AR_DATE": "0" if dated else "1"}
    tool(directory, "ld64.lld-19", *target, "-undefined", "dynamic_lookup", *words, "-o", output, env=env)
    return directory / output


def build_ledger(directory: Path, arch: str, *flags: str, dated: bool = False) -> Path:
    """ledger.c with tally.c from an archive, with dead code stripped and the rest out of order."""
    directory.mkdir(exist_ok=True)
    own, member = (
        compile_object(directory, arch, name, "-g", "-fcommon", "-fno-stack-protector", *flags)
        for name in ("ledger.c", "tally.c")
    )
    tool(directory, "llvm-ar-19", "rcsU", "--format=darwin", "libtally.a", member)
    (directory / member).unlink()
    (directory / "order").write_text("_crash\n_tally\n_main\n")
    return link(
        directory, arch, "ledger", own, "libtally.a", "-dead_strip", "-order_file", "order", dated=dated
    )


def build_library(directory: Path, arch: str, source: str, name: str, *flags: str) -> Path:
    compiled = compile_object(directory, arch, source, "-O1", "-fno-stack-protector", *flags)
    return link(directory, arch, name, "-dylib", compiled)


@dataclass
class Segment:
    name: str
    address: int
    protection: int
    data: bytearray


def load_commands(data: bytes | bytearray) -> Iterator[tuple[int, int]]:
    """The kind and the offset of each."""
    offset = 32
    for _ in range(struct.unpack_from("<I", data, 16)[0]):
        kind, size = struct.unpack_from("<II", data, offset)
        yield kind, offset
        offset += size


class Image:
    """A file as dyld would map it at `base`. Addresses are those in memory."""

    def __init__(self, file: Path, base: int, path: str | None = None) -> None:
        self.file, self.base, self.path = file, base, path or str(file)
        self.segments: list[Segment] = []
        self.sections: dict[str, range] = {}
        data = file.read_bytes()
        self.slide = base - (1 << 32 if data[12] == MH_EXECUTE else 0)
        for kind, at in load_commands(data):
            if kind == LC_UUID:
                self.uuid = data[at + 8 : at + 24]
            elif kind == LC_SEGMENT_64 and (fields := struct.unpack_from("<16s4Q4I", data, at + 8))[6]:
                name, address, size, offset, stored, _, protection, count, _ = fields
                contents = bytearray(data[offset : offset + stored].ljust(-(-size // 0x4000) * 0x4000, b"\0"))
                contents = contents[: -(-size // 0x1000) * 0x1000]
                self.segments.append(
                    Segment(name.rstrip(b"\0").decode(), address + self.slide, protection, contents)
                )
                for section in range(at + 72, at + 72 + 80 * count, 80):
                    name, _, address, size = struct.unpack_from("<16s16sQQ", data, section)
                    start = address + self.slide
                    self.sections[name.rstrip(b"\0").decode()] = range(start, start + size)
        listed = re.findall(r"^(\w+) \w (\S+)$", tool(file.parent, "llvm-nm-19", "-U", file), re.MULTILINE)
        self.symbols = {name: int(address, 16) + self.slide for address, name in listed}

    def view(self, address: int) -> memoryview:
        [segment] = [each for each in self.segments if 0 <= address - each.address < len(each.data)]
        return memoryview(segment.data)[address - segment.address :]

    def bind(self, libraries: Sequence["Image"]) -> None:
        """Applies its fixups, as LLVM decodes them."""
        for line in tool(
            self.file.parent, "llvm-objdump-19", "--macho", "--dyld-info", self.file
        ).splitlines():
            match line.split():
                case [_, _, place, _, "rebase", target]:
                    value = int(target, 16) + self.slide
                case [_, _, place, _, "bind", addend, _, name]:
                    value = int(addend, 16) + next(it.symbols[name] for it in libraries if name in it.symbols)
                case _:
                    continue
            struct.pack_into("<Q", self.view(int(place, 16) + self.slide), 0, value)
