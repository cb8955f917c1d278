"""Runs the real OpenOCD on standard input and output, with a simulated board at the end of its JTAG cable.

The processor is QEMU's, whose command line is this script's arguments. Around it are just enough of ARM's
debug port and of an STM32F1's flash controller.
"""

import os
import select
import socket
import subprocess
import sys

from probe import Stream, framed

CONFIGURATION = """
gdb_port pipe; tcl_port disabled; telnet_port disabled; log_output openocd.log
adapter driver remote_bitbang; remote_bitbang port 0; remote_bitbang host jtag.socket; transport select jtag
jtag newtap chip cpu -irlen 4 -expected-id 0x3ba00477; dap create chip.dap -chain-position chip.cpu
target create chip.cpu cortex_m -dap chip.dap; cortex_m reset_config sysresetreq
flash bank chip.flash stm32f1x 0x08000000 0 0 0 chip.cpu
"""
DHCSR, DCRSR, DCRDR, DFSR, AIRCR = 0xE000EDF0, 0xE000EDF4, 0xE000EDF8, 0xE000ED30, 0xE000ED0C
FP_CTRL, COMPARATORS = 0xE0002000, (0xE0002008, 0xE000200C)
FLASH_CONTROL, FLASH_ADDRESS, PAGE = 0x40022010, 0x40022014, 0x400
# DEMCR and DWT_CTRL, the chip's id and flash size, and the flash controller.
REGISTERS = {0xE000EDFC: 0, 0xE0001000: 0, 0xE0042000: 0x410, 0x1FFFF7E0: 64}
REGISTERS |= dict.fromkeys([DHCSR, DCRDR, DFSR, *COMPARATORS, *range(0x40022000, 0x40022024, 4)], 0)
# Each state of the TAP, and where it goes when TMS is low and high.
STATES = {"reset": ("idle", "reset"), "idle": ("idle", "select-dr")}
for kind, after_select in (("dr", "select-ir"), ("ir", "reset")):
    STATES[f"select-{kind}"] = (f"capture-{kind}", after_select)
    STATES[f"capture-{kind}"] = STATES[f"shift-{kind}"] = (f"shift-{kind}", f"exit1-{kind}")
    STATES[f"exit1-{kind}"] = (f"pause-{kind}", f"update-{kind}")
    STATES[f"pause-{kind}"] = (f"pause-{kind}", f"exit2-{kind}")
    STATES[f"exit2-{kind}"] = (f"shift-{kind}", f"update-{kind}")
    STATES[f"update-{kind}"] = STATES["idle"]
DPACC, APACC, IDCODE = 0xA, 0xB, 0xE


class Chip:
    """The memory that the debug port sees."""

    def __init__(self, to_qemu: int, from_qemu: int) -> None:
        self.to_qemu, self.qemu = to_qemu, Stream(from_qemu)
        self.registers, self.running, self.was_reset = dict(REGISTERS), False, False
        self.traps: list[int] = []
        # QEMU gives single registers only to a client that has asked what they are.
        self.ask(b"qXfer:features:read:target.xml:0,1")

    def reply(self) -> bytes:
        while not (replies := list(self.qemu.read())):
            pass
        os.write(self.to_qemu, b"+")
        return replies[0]

    def ask(self, request: bytes) -> bytes:
        os.write(self.to_qemu, framed(request))
        return self.reply()

    def halted(self, reason: int) -> None:
        self.running, self.registers[DFSR] = False, reason
        self.registers[DHCSR] |= 2
        while self.traps:
            self.ask(b"z1,%x,2" % self.traps.pop())

    def control(self, value: int) -> None:
        # An empty chip would lock up, so it waits until it has been halted and resumed.
        was_held, self.registers[DHCSR] = self.registers[DHCSR] & 2, value & 0xF
        if value & 2 and self.running:
            os.write(self.to_qemu, b"\x03")
            self.reply()
            self.halted(1)
        elif value & 6 == 4:
            self.ask(b"s")
            self.halted(1)
        elif was_held and not value & 2:
            matches = (self.registers[address] for address in COMPARATORS)
            self.traps = [match & 0x1FFFFFFC | match >> 31 << 1 for match in matches if match & 1]
            for address in self.traps:
                self.ask(b"Z1,%x,2" % address)
            os.write(self.to_qemu, framed(b"c"))
            self.running = True

    def read(self, address: int, size: int) -> int:
        if address == DHCSR:
            is_readable = select.select([self.qemu.descriptor], [], [], 0)[0]
            if self.running and is_readable and any(self.qemu.read()):
                os.write(self.to_qemu, b"+")
                self.halted(2)
            reset, self.was_reset = self.was_reset, False
            return self.registers[DHCSR] | 1 << 16 | (not self.running) << 17 | reset << 25
        if address == FP_CTRL:
            return len(COMPARATORS) << 4 | 1
        if address in self.registers or self.running:
            return self.registers.get(address, 0)
        digits = self.ask(b"m%x,%x" % (address, size)).decode()
        return int.from_bytes(bytes.fromhex(digits), "little") if len(digits) == 2 * size else 0

    def write(self, address: int, size: int, value: int) -> None:
        if address == DHCSR:
            self.control(value)
        elif address == DCRSR:
            self.move_register(value & 0x7F, bool(value >> 16))
        elif address == AIRCR:
            self.ask(b"qRcmd," + b"system_reset".hex().encode())
            self.was_reset = True
            self.halted(8)
        elif address == FLASH_CONTROL and value & 0x42 == 0x42:
            self.ask(b"M%x,%x:%s" % (self.registers[FLASH_ADDRESS], PAGE, b"ff" * PAGE))
        elif address in self.registers:
            self.registers[address] = 0 if address == DFSR else value
        elif not self.running:
            self.ask(b"M%x,%x:%s" % (address, size, value.to_bytes(size, "little").hex().encode()))

    def move_register(self, selector: int, writes: bool) -> None:
        number = {16: 25, 17: 13}.get(selector, selector)
        if writes and selector <= 16:
            self.ask(b"P%x=%s" % (number, self.registers[DCRDR].to_bytes(4, "little").hex().encode()))
        elif not writes:
            digits = self.ask(b"p%x" % number).decode() if selector <= 17 else ""
            self.registers[DCRDR] = int.from_bytes(bytes.fromhex(digits), "little")


class Port:
    """A JTAG debug port, with one memory access port behind it."""

    def __init__(self, chip: Chip) -> None:
        self.chip, self.state, self.instruction, self.clock = chip, "reset", IDCODE, 0
        self.shifted, self.length, self.result = 0, 1, 0
        self.debug = {0: 0x1BA01477, 4: 0, 8: 0, 12: 0}
        self.access = {0: 0, 4: 0, 0xF8: 0xE00FF003, 0xFC: 0x24770011}

    def run(self, commands: bytes) -> bytes:
        sampled = bytearray()
        for command in commands:
            if 0x30 <= command <= 0x37:
                if command & 4 > self.clock:
                    self.tick(command >> 1 & 1, command & 1)
                self.clock = command & 4
            elif command == ord("R"):
                sampled.append(0x30 | self.shifted & 1)
        return bytes(sampled)

    def tick(self, mode: int, bit: int) -> None:
        if self.state.startswith("shift"):
            self.shifted = self.shifted >> 1 | bit << self.length - 1
        self.state = STATES[self.state][mode]
        if self.state == "reset":
            self.instruction = IDCODE
        elif self.state == "capture-ir":
            self.shifted, self.length = 1, 4
        elif self.state == "update-ir":
            self.instruction = self.shifted
        elif self.state == "capture-dr":
            self.shifted, self.length = (
                (0x3BA00477, 32) if self.instruction == IDCODE else (self.result << 3 | 2, 35)
            )
        elif self.state == "update-dr" and self.instruction in (DPACC, APACC):
            transfer = self.debug_register if self.instruction == DPACC else self.access_register
            self.result = transfer(self.shifted << 1 & 12, None if self.shifted & 1 else self.shifted >> 3)

    def debug_register(self, address: int, value: int | None) -> int:
        if value is not None:
            # A request for power is granted at once.
            self.debug[address] = (value & 0x50000000) * 3 if address == 4 else value
        return self.debug[address]

    def access_register(self, address: int, value: int | None) -> int:
        address |= self.debug[8] & 0xF0
        if self.debug[8] >> 24:
            return 0
        if not 0xC <= address <= 0x1C:
            if value is not None:
                self.access[address] = value & ~0x20 if address == 0 else value
            return self.access.get(address, 0)
        size, where = 1 << (self.access[0] & 3), self.access[4]
        if address != 0xC:
            where = where & ~15 | address & 12
        elif self.access[0] & 0x10:
            self.access[4] += size
        lane = where % 4 * 8
        if value is None:
            return self.chip.read(where, size) << lane
        self.chip.write(where, size, value >> lane & (1 << 8 * size) - 1)
        return 0


def main(emulator: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("jtag.socket")
        listener.listen()
        with (
            subprocess.Popen(emulator, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as qemu,
            subprocess.Popen(["openocd", "-c", CONFIGURATION]) as openocd,
        ):
            assert qemu.stdin
            assert qemu.stdout
            try:
                port, (cable, _) = Port(Chip(qemu.stdin.fileno(), qemu.stdout.fileno())), listener.accept()
                while commands := cable.recv(65536):
                    cable.sendall(port.run(commands))
            finally:
                qemu.kill()
                openocd.kill()


if __name__ == "__main__":
    main(sys.argv[1:])
