"""Runs Mach-O code for real, without macOS.

The images are mapped and bound here, and wrapped in an ELF file that qemu-user runs. Stand-ins for dyld and
libSystem do the rest. The result is shown to Scry as a Mach-O core file, or through debugserver.py.
"""

import contextlib
import json
import socket
import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness import TIMEOUT_S, require
from macho import CPU_TYPES, LC_SEGMENT_64, MH_CORE, MH_DYLINKER, Image, Segment, build_library, load_commands
from stubs import wait_until

# These two are in dyld.h too.
BOOT, SPECIFIC_DATA = 0x2000_0000, 0x2001_0000
STACK, STACK_SIZE = 0x3000_0000, 0x1_0000
THREAD_IDS = [0x51A01, 0x51A02]
# In the order of Apple's thread state, each with qemu's number.
GENERAL = {
    "arm64": {
        name: n for n, name in enumerate([*(f"x{n}" for n in range(29)), "fp", "lr", "sp", "pc", "cpsr"])
    },
    "x86_64": {"rax": 0, "rbx": 1, "rcx": 2, "rdx": 3, "rdi": 5, "rsi": 4, "rbp": 6, "rsp": 7}
    | {f"r{n}": n for n in range(8, 16)}
    | {"rip": 16, "rflags": 17, "cs": 18, "fs": 22, "gs": 23},
}
PC, SP = {"arm64": "pc", "x86_64": "rip"}, {"arm64": "sp", "x86_64": "rsp"}


def words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


class Packets:
    """One end of a gdb-remote connection."""

    def __init__(self, link: socket.socket) -> None:
        link.settimeout(TIMEOUT_S)
        self.link, self.pending, self.acks = link, b"", True

    def send(self, text: str) -> None:
        payload = b"".join(bytes([0x7D, it ^ 0x20] if it in b"}#$*" else [it]) for it in text.encode())
        self.link.sendall(b"$%s#%02x" % (payload, sum(payload) % 256))

    def receive(self) -> str:
        while b"#" not in self.pending[:-2]:
            if not (more := self.link.recv(1 << 16)):
                raise EOFError
            self.pending += more
        frame, _, rest = self.pending.partition(b"#")
        self.pending = rest[2:]
        if self.acks:
            self.link.sendall(b"+")
        return frame.partition(b"$")[2].replace(b"}]", b"}").decode("latin-1")

    def ask(self, text: str) -> str:
        self.send(text)
        return self.receive()


def as_dyld(image: Image) -> Image:
    """No linker here writes MH_DYLINKER, which differs from a library in its kind and in its name command."""
    header = image.segments[0].data
    header[12] = MH_DYLINKER
    for kind, at in load_commands(header):
        if kind == 0xD:
            header[at] = 0xF
    return image


class Layout:
    """The address space of a program that the kernel has just loaded."""

    def __init__(self, arch: str, program: Path, libraries: Path) -> None:
        """`libraries` is a folder that `build_system` has filled."""
        self.arch = arch
        self.program = Image(program, 0x1_0234_0000)
        self.plugin = Image(libraries / "libplugin.dylib", 0x1_0500_0000)
        self.system = Image(libraries / "system", 0x1_9000_0000, "/usr/lib/libSystem.B.dylib")
        self.dyld, self.cached_dyld = (
            as_dyld(Image(libraries / "loader", base, "/usr/lib/dyld"))
            for base in (0x1_0300_0000, 0x1_8000_0000)
        )
        self.listed = [self.program, self.system, self.plugin]
        self.images = [*self.listed, self.dyld, self.cached_dyld]
        # At its first instruction, dyld has not yet fixed up even itself.
        for image in [*self.listed, self.cached_dyld]:
            image.bind(self.listed)
        infos = [each.symbols["_dyld_all_image_infos"] for each in (self.dyld, self.cached_dyld)]
        boot = words(*infos, self.cached_dyld.symbols["_start"], self.program.symbols["_main"])
        boot += b"".join(words(each.base, BOOT + 0x400 * n, 0) for n, each in enumerate(self.listed, start=1))
        boot = b"".join(
            part.ljust(0x400, b"\0") for part in [boot, *(each.path.encode() for each in self.listed)]
        )
        self.segments = [segment for image in self.images for segment in image.segments] + [
            Segment("", BOOT, 3, bytearray(boot)),
            Segment("", SPECIFIC_DATA, 3, self.thread_locals()),
            Segment(
                "", STACK, 3, bytearray(words(self.program.base).ljust(0x100, b"\0").rjust(STACK_SIZE, b"\0"))
            ),
        ]
        self.segments.sort(key=lambda segment: segment.address)

    def thread_locals(self) -> bytearray:
        """The thread's specific data, in which key 5 leads to a copy of the program's template."""
        for descriptor in self.program.sections["__thread_vars"][::24]:
            self.program.view(descriptor)[8] = 5
        template = self.program.sections["__thread_data"]
        keys = words(0, 0, 0, 0, 0, SPECIFIC_DATA + 0x800).ljust(0x800, b"\0")
        return bytearray(keys + bytes(self.program.view(template.start)[: len(template)]).ljust(0x800, b"\0"))

    def elf(self) -> bytes:
        machine, entry = {"arm64": 183, "x86_64": 62}[self.arch], self.dyld.symbols["_start"]
        identity = b"\x7fELF\2\1\1"
        headers = struct.pack(
            "<16sHHIQQQI6H", identity, 2, machine, 1, entry, 64, 0, 0, 64, 56, len(self.segments), 0, 0, 0
        )
        contents = b""
        for each in self.segments:
            flags, size = int(f"{each.protection:03b}"[::-1], 2), len(each.data)
            headers += struct.pack(
                "<II6Q", 1, flags, 0x1000 + len(contents), each.address, 0, size, size, 0x1000
            )
            contents += each.data
        return headers.ljust(0x1000, b"\0") + contents


def build_system(directory: Path, arch: str) -> Path:
    build_library(directory, arch, "dyld.c", "loader")
    build_library(directory, arch, "system.c", "system")
    build_library(directory, arch, "plugin.c", "libplugin.dylib", "-g", "-O0")
    return directory


class Process:
    """A `Layout` in qemu. It has a second thread, which exists only as registers and never runs."""

    def __init__(self, layout: Layout, qemu: Packets) -> None:
        self.layout, self.arch, self.qemu = layout, layout.arch, qemu
        # qemu takes `p` and `P` only from a client that reads its description.
        qemu.ask("qXfer:features:read:target.xml:0,100")
        self.set_register(GENERAL[self.arch][SP[self.arch]], words(STACK + STACK_SIZE - 0x100).hex())

    def register(self, number: int) -> bytes:
        return bytes.fromhex(self.qemu.ask(f"p{number:x}"))

    def set_register(self, number: int, digits: str) -> str:
        return self.qemu.ask(f"P{number:x}={digits}")

    def general(self, thread: int) -> dict[str, bytes]:
        if thread != THREAD_IDS[0]:
            idle = {PC[self.arch]: self.layout.system.symbols["_idle"], SP[self.arch]: STACK + 0x100}
            return {name: words(idle.get(name, 0)) for name in GENERAL[self.arch]}
        return {name: self.register(number).ljust(8, b"\0") for name, number in GENERAL[self.arch].items()}

    def read(self, address: int, size: int) -> bytes:
        """Up to the first part that cannot be read."""
        data = b""
        while len(data) < size:
            at = address + len(data)
            reply = self.qemu.ask(f"m{at:x},{min(size - len(data), 0x800 - at % 0x800):x}")
            if reply.startswith("E"):
                break
            data += bytes.fromhex(reply)
        return data

    def dyld_info(self) -> int:
        return int.from_bytes(self.read(BOOT, 8), "little")

    def loaded(self) -> list[Image]:
        """As dyld has them now."""
        layout, infos = self.layout, self.dyld_info()
        dyld = layout.dyld if infos == layout.dyld.symbols["_dyld_all_image_infos"] else layout.cached_dyld
        return [*layout.listed[: self.read(infos + 4, 1)[0]], dyld]

    def crash(self) -> "Crash":
        assert self.qemu.ask("c").startswith("T0b")
        memory = [
            Segment(
                it.name,
                it.address,
                it.protection,
                bytearray(self.read(it.address, len(it.data))) if it.protection & 2 else it.data,
            )
            for it in self.layout.segments
            if all(it is not gone for gone in self.layout.dyld.segments)
        ]
        return Crash(self.layout, memory, [b"".join(self.general(thread).values()) for thread in THREAD_IDS])


@contextlib.contextmanager
def running(layout: Layout) -> Iterator[Process]:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as link:
        program, path = Path(folder, "wrapped"), f"{folder}/gdb"
        program.write_bytes(layout.elf())
        program.chmod(0o700)
        command = (
            [require("qemu-aarch64"), "-cpu", "max,sve=off"]
            if layout.arch == "arm64"
            else [require("qemu-x86_64")]
        )
        with subprocess.Popen([*command, "-g", path, program], cwd=folder, stderr=subprocess.DEVNULL) as qemu:
            try:
                wait_until(lambda: link.connect_ex(path) == 0)
                yield Process(layout, Packets(link))
            finally:
                qemu.kill()


class Crash:
    """A process that has read from address 0."""

    def __init__(self, layout: Layout, memory: list[Segment], threads: list[bytes]) -> None:
        self.layout, self.memory, self.threads = layout, memory, threads

    def as_kernel_writes(self) -> bytes:
        """All memory and no notes, with the thread that crashed last."""
        return self.core(self.memory, [], self.thread_commands(wrapped=True)[::-1])

    def as_lldb_writes(self) -> bytes:
        """Only memory that can have changed, and notes that list the images and the threads."""
        threads = json.dumps({"threads": [{"thread_id": each} for each in THREAD_IDS]}).encode() + b"\0"
        writable = [segment for segment in self.memory if segment.protection & 2]
        return self.core(
            writable, [("all image infos", None), ("process metadata", threads)], self.thread_commands()
        )

    def thread_commands(self, wrapped: bool = False) -> list[bytes]:
        def state(flavor: int, data: bytes) -> bytes:
            plain = struct.pack("<II", flavor, len(data) // 4) + data
            # x86's kernel puts each in the flavor that stands for either size of process.
            return (
                struct.pack("<II", flavor + 3, len(plain) // 4) + plain if wrapped and not is_arm else plain
            )

        is_arm = self.layout.arch == "arm64"
        general, exception = (6, 7) if is_arm else (4, 6)
        # A data abort and a system call, or a page fault and an interrupt.
        causes = (
            [words(0, 0x92000006), words(0, 0x56000080)]
            if is_arm
            else [words(14 | 4 << 32, 0), words(222, 0)]
        )
        states = [
            state(general, it) + state(exception, cause)
            for it, cause in zip(self.threads, causes, strict=True)
        ]
        return [struct.pack("<II", 4, 8 + len(each)) + each for each in states]

    def image_list(self, offset: int) -> bytes:
        images = [*self.layout.listed, self.layout.cached_dyld]
        entries, tail, after = b"", b"", offset + 24 + 48 * len(images)
        for image in images:
            places = b"".join(struct.pack("<16sQQ", it.name.encode(), it.address, 0) for it in image.segments)
            path = after + len(tail) + len(places)
            entries += struct.pack(
                "<Q16sQQII", path, image.uuid, image.base, after + len(tail), len(image.segments), 1
            )
            tail += places + image.path.encode() + b"\0"
        return struct.pack("<IIQII", 1, len(images), offset + 24, 48, 0) + entries + tail

    def core(
        self, memory: Sequence[Segment], notes: Sequence[tuple[str, bytes | None]], threads: list[bytes]
    ) -> bytes:
        """A note with no contents is the list of images, which must know where in the file it is."""
        commands, contents, start = list(threads), b"", 0x4000
        for each in memory:
            place = (each.address, len(each.data), start + len(contents), len(each.data))
            commands.append(
                struct.pack("<II16s4Q4I", LC_SEGMENT_64, 72, b"", *place, 7, each.protection, 0, 0)
            )
            contents += each.data
        for owner, note in notes:
            data = note or self.image_list(start + len(contents))
            commands.append(
                struct.pack("<II16sQQ", 0x31, 40, owner.encode(), start + len(contents), len(data))
            )
            contents += data
        table = b"".join(commands)
        header = struct.pack(
            "<8I", 0xFEEDFACF, *CPU_TYPES[self.layout.arch], MH_CORE, len(commands), len(table), 0, 0
        )
        return (header + table).ljust(start, b"\0") + contents
