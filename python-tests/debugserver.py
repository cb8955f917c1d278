"""Apple's debugserver as its source describes it, in front of a mach_process.Process."""

import contextlib
import json
import socket
import tempfile
import threading
import uuid
from collections.abc import Iterator

from harness import TIMEOUT_S
from mach_process import GENERAL, PC, SPECIFIC_DATA, THREAD_IDS, Layout, Packets, Process, running, words
from macho import CPU_TYPES

PID = 0x1F40
NAMES = dict(zip(THREAD_IDS, ["main", "pool; idle"], strict=True))
DARWIN_SIGUSR1 = 30


class Debugserver:
    """An `old` one describes registers only by `qRegisterInfo`, and does not list the images."""

    def __init__(self, process: Process, old: bool, launched: bool) -> None:
        self.process, self.arch, self.old, self.launched = process, process.arch, old, launched
        self.requests: list[str] = []
        self.thread = THREAD_IDS[0]
        # The signal, the kind of exception and its codes.
        self.stop = (0x11, 5, [0x10003, 0x11])
        self.raises_signal = False
        is_arm = self.arch == "arm64"
        # Each register's name, size and qemu's number. The last is not debugserver's, but scry-server has it.
        self.registers = [(name, 4 if name == "cpsr" else 8, n) for name, n in GENERAL[self.arch].items()]
        self.registers += [(f"v{n}", 16, 34 + n) if is_arm else (f"ymm{n}", 32, 49 + n) for n in range(16)]
        self.registers.append(("tpidr" if is_arm else "gs_base", 8, -1))

    def value(self, thread: int, index: int) -> str:
        name, size, number = self.registers[index]
        if number < 0:
            return words(SPECIFIC_DATA if thread == THREAD_IDS[0] else 0).hex()
        value = (
            self.process.register(number)
            if thread == THREAD_IDS[0]
            else self.process.general(thread).get(name, b"")
        )
        return value.ljust(size, b"\0")[:size].hex()

    def register_facts(self) -> list[dict[str, object]]:
        facts: list[dict[str, object]] = []
        for index, (name, size, _) in enumerate(self.registers):
            offset = sum(earlier[1] for earlier in self.registers[:index])
            facts.append(
                {
                    "name": name,
                    "bitsize": 8 * size,
                    "offset": offset,
                    "encoding": "vector" if size > 8 else "uint",
                }
            )
        return [
            *facts,
            {"name": "w0" if self.arch == "arm64" else "eax", "bitsize": 32, "offset": 0, "part": 0},
        ]

    def description(self) -> str:
        attributes = (
            " ".join(f'{key.replace("part", "value_regnums")}="{value}"' for key, value in facts.items())
            for facts in self.register_facts()
        )
        registers = "".join(f'<reg regnum="{number}" {each}/>' for number, each in enumerate(attributes))
        feature = f'<feature name="com.apple.debugserver.{self.arch}">{registers}</feature>'
        return f'<target version="1.0">{feature}</target>'

    def stop_reply(self, thread: int) -> str:
        signal, kind, codes = self.stop if thread == THREAD_IDS[0] else (0, 0, [])
        reply = f"T{signal:02x}thread:{thread:x};threads:{','.join(f'{each:x}' for each in THREAD_IDS)};"
        reasons = json.dumps([{"tid": THREAD_IDS[0], "metype": self.stop[1]}], separators=(",", ":"))
        reply += f"jstopinfo:{reasons.encode().hex()};"
        reply += "".join(f"{n:02x}:{self.value(thread, n)};" for n in range(len(GENERAL[self.arch])))
        return reply + (
            f"metype:{kind:x};mecount:2;" + "".join(f"medata:{it:x};" for it in codes) if kind else ""
        )

    def resume(self, steps: bool) -> str:
        if self.raises_signal:
            self.raises_signal, self.stop = False, (DARWIN_SIGUSR1, 5, [0x10003, DARWIN_SIGUSR1])
        elif (reply := self.process.qemu.ask("s" if steps else "c")).startswith("T0b"):
            self.stop = (0x91, 1, [1, 0])
        elif "watch:" in reply:
            self.stop = (
                5,
                6,
                [0x102 if self.arch == "arm64" else 1, int(reply.split("watch:")[1].split(";")[0], 16)],
            )
        else:
            pc = int.from_bytes(self.process.register(GENERAL[self.arch][PC[self.arch]]), "little")
            self.stop = (5, 6, [1, 0] if steps else [1, pc] if self.arch == "arm64" else [2, 0])
        self.thread = THREAD_IDS[0]
        return self.stop_reply(self.thread)

    def images(self) -> str:
        described = [
            {
                "load_address": image.base,
                "pathname": image.path,
                "uuid": str(uuid.UUID(bytes=image.uuid)).upper(),
                "mach_header": {"magic": 0xFEEDFACF, "filetype": image.segments[0].data[12]},
            }
            for image in self.process.loaded()
        ]
        return json.dumps({"images": described})

    def region(self, address: int) -> str:
        """A gap is a region without permissions."""
        for segment in self.process.layout.segments:
            if address < segment.address:
                return f"start:{address:x};size:{segment.address - address:x};"
            if address < segment.address + len(segment.data):
                letters = "".join(letter for bit, letter in enumerate("rwx") if segment.protection >> bit & 1)
                return f"start:{segment.address:x};size:{len(segment.data):x};permissions:{letters};"
        return f"start:{address:x};size:{~address % (1 << 64):x};"

    def answer(self, request: str) -> str:
        cpu, subtype = CPU_TYPES[self.arch]
        system = "ostype:macosx;vendor:apple;endian:little;ptrsize:8;"
        name, _, argument = request.partition(":")
        match request[0], name:
            case _, "qSupported":
                return "PacketSize=20000;qEcho+" + (
                    "" if self.old else ";qXfer:features:read+;native-signals+;"
                )
            case _, "qHostInfo":
                return f"cputype:{cpu};cpusubtype:{subtype};{system}os_version:14.5.0;"
            case (
                _,
                "QStartNoAckMode"
                | "QListThreadsInStopReply"
                | "QSetDisableASLR"
                | "QSetIgnoredExceptions"
                | "D",
            ):
                return "OK"
            case _, "vCont?":
                return "vCont;c;C;s;S"
            case "A", _:
                self.launched = True
                return "OK"
            case _, "?" | "qLaunchSuccess" | "qProcessInfo" if not self.launched:
                return "E02"
            case _, "qLaunchSuccess":
                return "OK"
            case _, "?":
                return self.stop_reply(THREAD_IDS[0])
            case _, "qProcessInfo":
                return f"pid:{PID:x};parent-pid:1;cputype:{cpu:x};cpusubtype:{subtype:x};{system}"
            case _, "qXfer" if not self.old and argument.startswith("features:read:target.xml:0,"):
                return "l" + self.description()
            case _ if name.startswith("qRegisterInfo"):
                facts = self.register_facts()[int(name[13:], 16) :]
                return (
                    "".join(f"{k.replace('part', 'container-regs')}:{v};" for k, v in facts[0].items())
                    if facts
                    else "E45"
                )
            case _ if name.startswith("qThreadStopInfo"):
                return self.stop_reply(int(name[15:], 16))
            case _, "jThreadsInfo":
                return json.dumps([{"tid": thread, "name": NAMES[thread]} for thread in THREAD_IDS])
            case _, "qMemoryRegionInfo":
                return self.region(int(argument, 16))
            case _, "qShlibInfoAddr":
                return f"{self.process.dyld_info():x}"
            case _, "jGetLoadedDynamicLibrariesInfos" if (
                not self.old and json.loads(argument)["fetch_all_solibs"]
            ):
                return self.images()
            case "H", _:
                self.thread = int(request[2:], 16)
                return "OK"
            case "p", _:
                return self.value(self.thread, int(request[1:], 16))
            case "P", _:
                index, digits = request[1:].split("=")
                return self.process.set_register(self.registers[int(index, 16)][2], digits)
            case _, "QSaveRegisterState":
                self.saved = self.process.qemu.ask("g")
                return "1"
            case _, "QRestoreRegisterState":
                return self.process.qemu.ask("G" + self.saved)
            case "m", _:
                address, size = (int(field, 16) for field in request[1:].split(","))
                return self.process.read(address, size).hex() or "E08"
            case "M" | "Z" | "z", _:
                return self.process.qemu.ask(request)
            case "v", _ if request.startswith("vCont;"):
                return self.resume(steps=request[6] in "sS")
            case "k", _:
                return "X09"
        return ""

    def serve(self, listener: socket.socket) -> None:
        with listener.accept()[0] as link, contextlib.suppress(EOFError, ConnectionError):
            client = Packets(link)
            while True:
                self.requests.append(request := client.receive())
                client.send(self.answer(request))
                client.acks &= request != "QStartNoAckMode"


@contextlib.contextmanager
def debugserver(
    layout: Layout, old: bool = False, launched: bool = True
) -> Iterator[tuple[str, Debugserver]]:
    """Serves one client, on the Unix socket whose path it gives."""
    with (
        running(layout) as process,
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.settimeout(TIMEOUT_S)
        listener.bind(f"{folder}/debugserver")
        listener.listen()
        server = Debugserver(process, old, launched)
        thread = threading.Thread(target=server.serve, args=[listener])
        thread.start()
        try:
            yield f"{folder}/debugserver", server
        finally:
            thread.join()
