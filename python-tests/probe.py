"""Makes QEMU's stub look like a debug probe's, to a client on standard input and output.

It adds what QEMU lacks: a memory map, flash that must be erased by blocks, few hardware breakpoints,
a checksum, a device whose registers can be written, and File-I/O requests of any kind. Each packet from the
client is added to probe.log.
"""

import argparse
import os
import re
import select
import subprocess
from collections.abc import Iterator

FLASH_SIZE = 0x10000
BLOCK = 0x400
DEVICE_SIZE = 0x100


def framed(payload: bytes) -> bytes:
    return b"$%s#%02x" % (payload, sum(payload) % 256)


def unescaped(data: bytes) -> bytes:
    return re.sub(rb"\}(.)", lambda found: bytes([found[1][0] ^ 0x20]), data, flags=re.DOTALL)


def checksum(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)) & 0xFFFFFFFF
    return crc


class Stream:
    """The packets and interrupts that come from a descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor, self.pending = descriptor, b""

    def read(self) -> Iterator[bytes]:
        if not (data := os.read(self.descriptor, 65536)):
            raise SystemExit
        self.pending += data
        while found := re.match(rb"\$([^#]*)#..|(\x03)|[^$]", self.pending, re.DOTALL):
            self.pending = self.pending[found.end() :]
            if found.lastindex:
                yield found[found.lastindex]


class Probe:
    def __init__(self, options: argparse.Namespace, qemu: subprocess.Popen[bytes]) -> None:
        assert qemu.stdin
        assert qemu.stdout
        self.options, self.to_qemu, self.qemu = options, qemu.stdin.fileno(), Stream(qemu.stdout.fileno())
        self.flash = range(options.flash, options.flash + FLASH_SIZE)
        self.device = range(options.device, options.device + DEVICE_SIZE)
        self.registers = bytearray(DEVICE_SIZE)
        self.erased: dict[int, bytearray] = {}
        self.written_up_to = 0
        self.slots: set[int] = set()
        self.calls: list[bytes] = options.calls.encode().split()

    def ask(self, request: bytes) -> bytes:
        os.write(self.to_qemu, framed(request))
        while not (replies := list(self.qemu.read())):
            pass
        os.write(self.to_qemu, b"+")
        return replies[0]

    def memory_map(self) -> str:
        flash, ram = self.flash, self.options.ram
        # OpenOCD calls everything but flash RAM.
        others = [(0, flash.start), (flash.stop, (1 << 32) - flash.stop)]
        rams = others if self.options.map == "padded" else [(ram, 0x10000)]
        return (
            f'<memory-map><memory type="flash" start="{flash.start:#x}" length="{FLASH_SIZE:#x}">'
            f'<property name="blocksize">{BLOCK:#x}</property></memory>'
            + "".join(f'<memory type="ram" start="{start:#x}" length="{size:#x}"/>' for start, size in rams)
            + "</memory-map>"
        )

    def answer(self, request: bytes) -> bytes | None:
        """The reply to a request that QEMU is not to see."""
        if request.startswith(b"qSupported"):
            return self.ask(request) + (b"" if self.options.map == "none" else b";qXfer:memory-map:read+")
        if request.startswith(b"qXfer:memory-map:read::0,"):
            return b"l" + self.memory_map().encode()
        if self.options.calls and request.startswith((b"vCont;c", b"F")):
            return b"F" + self.calls.pop(0) if self.calls else b"T05"
        if request.startswith(b"vFlash"):
            return b"OK" if self.program(request) else b"E01"
        if found := re.match(rb"([Zz])([01]),(\w+),", request):
            return self.breakpoint(found[1] == b"Z", found[2] == b"1", int(found[3], 16))
        if found := re.fullmatch(rb"(m|M|qCRC:)(\w+),(\w+):?(.*)", request):
            return self.access(found[1], int(found[2], 16), int(found[3], 16), found[4])
        return b"" if request.startswith(b"X") else None

    def program(self, request: bytes) -> bool:
        if found := re.fullmatch(rb"vFlashErase:(\w+),(\w+)", request):
            start, length = int(found[1], 16), int(found[2], 16)
            blocks = range(start, start + length, BLOCK)
            self.erased |= {block: bytearray(b"\xff" * BLOCK) for block in blocks}
            return start % BLOCK == length % BLOCK == 0 and all(block in self.flash for block in blocks)
        if found := re.fullmatch(rb"vFlashWrite:(\w+):(.*)", request, re.DOTALL):
            for address, byte in enumerate(unescaped(found[2]), int(found[1], 16)):
                block = self.erased.get(address - address % BLOCK)
                if block is None or address < self.written_up_to or address == self.options.worn:
                    return False
                block[address % BLOCK], self.written_up_to = byte, address + 1
            return True
        erased, self.erased, self.written_up_to = self.erased, {}, 0
        writes = (b"M%x,%x:%s" % (start, BLOCK, block.hex().encode()) for start, block in erased.items())
        return all(self.ask(write) == b"OK" for write in writes)

    def breakpoint(self, inserts: bool, in_hardware: bool, address: int) -> bytes | None:
        if not in_hardware:
            return b"E01" if address in self.flash else None
        if inserts and len(self.slots) >= self.options.slots:
            return b"E0E"
        self.slots = self.slots | {address} if inserts else self.slots - {address}
        return None

    def access(self, kind: bytes, address: int, length: int, digits: bytes) -> bytes | None:
        if kind == b"qCRC:":
            parts = (
                self.ask(b"m%x,%x" % (address + at, min(BLOCK, length - at)))
                for at in range(0, length, BLOCK)
            )
            return b"C%08x" % checksum(bytes.fromhex(b"".join(parts).decode()))
        if address not in self.device:
            return b"E01" if kind == b"M" and address in self.flash else None
        part = slice(address - self.device.start, address - self.device.start + length)
        if kind == b"m":
            return self.registers[part].hex().encode()
        self.registers[part] = bytes.fromhex(digits.decode())
        return b"OK"

    def serve(self) -> None:
        client = Stream(0)
        with open("probe.log", "ab", buffering=0) as log:
            while True:
                if select.select([0, self.qemu.descriptor], [], [])[0][0] != 0:
                    for packet in self.qemu.read():
                        os.write(self.to_qemu, b"+")
                        os.write(1, framed(packet))
                    continue
                for request in client.read():
                    if request == b"\x03":
                        os.write(self.to_qemu, request)
                        continue
                    log.write(request[:40].replace(b"\n", b".") + b"\n")
                    os.write(1, b"+")
                    if (reply := self.answer(request)) is None:
                        os.write(self.to_qemu, framed(request))
                    else:
                        os.write(1, framed(reply))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", choices=["exact", "padded", "none"], default="exact")
    for name, default in {"flash": 0, "ram": 0, "device": 0, "slots": 6, "worn": -1}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--calls", default="", help="made in place of running, with spaces between them")
    parser.add_argument("qemu", nargs="+")
    options = parser.parse_args()
    with subprocess.Popen(options.qemu, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu:
        try:
            Probe(options, qemu).serve()
        finally:
            qemu.kill()


if __name__ == "__main__":
    main()
