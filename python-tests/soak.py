"""Checks that are too long for every change: `.venv/bin/python python-tests/soak.py [CHECK...]`.

SCRY and SCRY_SERVER choose the binaries, as for the tests.
"""

import argparse
import contextlib
import itertools
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from acceptance import CASES
from harness import PROGRAMS, ROOT, SCRY, Batch, Repl, Word, compile_program, environment, require
from served import LOOPBACK, Peer, Rig, child, hexed
from stubs import piped, wait_until

RACY_CASES = re.compile(r"thread|signal|sigalt|fork")
# What the allocator may add without a leak. A leak of 300 bytes a round is more, over 1,000 rounds.
MEMORY_SLACK_KIB = 256


def cases(folder: Path, scale: float) -> None:
    """Runs the cases with threads, signals or children 200 times natively and remotely, under load."""
    remote = [f"target extended-remote {piped('scry-server')}", "set remote exec-file ./prog"]
    failures = 0
    with contextlib.ExitStack() as load:
        for _ in range(len(os.sched_getaffinity(0)) - int(os.getloadavg()[0])):
            load.enter_context(child("sh", "-c", "while :; do :; done", cwd=folder))
        for case in CASES:
            if not RACY_CASES.search(case.folder.name) or "run" not in case.commands:
                continue
            case.prepare(folder / case.folder.name)
            scry = Batch(folder / case.folder.name)
            for way, setup in ("natively", []), ("remotely", remote):
                for _ in range(int(200 * scale)):
                    try:
                        case.check(scry(None, *setup, *case.commands, flags=case.args))
                    except AssertionError as error:
                        failures += 1
                        print(f"{case.folder.name} failed {way}: {error}", flush=True)
                print(f"{case.folder.name}: {int(200 * scale)} runs {way}", flush=True)
    assert failures == 0, f"{failures} runs failed"


@dataclass(frozen=True)
class Holdings:
    """What a process would leak."""

    descriptors: int
    threads: int
    children: int

    @classmethod
    def of(cls, pid: int) -> "Holdings":
        threads = list(Path(f"/proc/{pid}/task").iterdir())
        children = subprocess.run(
            ["ps", "-o", "pid=", "--ppid", str(pid)], capture_output=True
        ).stdout.split()
        return cls(len(os.listdir(f"/proc/{pid}/fd")), len(threads), len(children))


def memory_kib(pid: int) -> int:
    return int(re.findall(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def check_for_leaks(name: str, pid: int, rounds: int, one_round: Callable[[int], None]) -> None:
    # The C library keeps the stacks and arenas of threads, up to the most that ever ran at once.
    for number in range(rounds):
        one_round(number)
    before, memory_before = Holdings.of(pid), memory_kib(pid)
    for number in range(rounds):
        one_round(number)

    def is_settled() -> bool:
        now = Holdings.of(pid)
        return now.descriptors <= before.descriptors and now.threads <= before.threads and not now.children

    with contextlib.suppress(AssertionError):
        wait_until(is_settled)
    memory = memory_kib(pid)
    print(f"{name}: {rounds} rounds, {memory_before} then {memory} KiB, {before} then {Holdings.of(pid)}")
    assert is_settled()
    assert memory <= memory_before + MEMORY_SLACK_KIB


def launches(folder: Path, scale: float) -> None:
    """Launches, inspects and kills a program with threads 1,000 times in one Scry."""
    compile_program(PROGRAMS / "served.c", folder / "served", [], None)
    with contextlib.closing(
        Repl(folder, ["-q", "-ex", "set confirm off", "--args", "served", "spin"])
    ) as scry:
        scry.prompt()
        scry.run("break checkpoint")

        def one_round(_: int) -> None:
            scry.run("run").expect("Breakpoint 1, checkpoint")
            scry.run("thread apply all bt").expect("spin ", "main ")
            scry.run("output scale(2, 1.5)").expect("3")
            scry.run("kill").expect("killed")

        check_for_leaks("scry", scry.child.pid or 0, int(1000 * scale), one_round)


def connections(folder: Path, scale: float) -> None:
    """Connects 1,000 times to each kind of daemon. Every other client vanishes without tidying up."""
    program = folder / "served"
    compile_program(PROGRAMS / "served.c", program, [], None)
    with Rig(folder) as rig:
        server = rig.server("--multi", f"{LOOPBACK}:0")
        platform = rig.server("platform", "--server", "--listen", f"{LOOPBACK}:0")

        def debug(number: int) -> None:
            peer = server.connect().as_gdb("multiprocess+")
            assert peer("!") == "OK"
            assert peer(f"vFile:open:{hexed(program)},0,0") != "F-1"
            if left := re.search(r"thread:p(\w+)", peer("?")):
                assert peer(f"vKill;{left[1]}") == "OK"
            [pid] = re.findall(r"thread:p(\w+)", peer(f"vRun;{hexed(program)};{hexed('spin')}"))
            server.until("created")
            if number % 2:
                assert peer(f"vKill;{pid}") == "OK"
            peer.link.close()

        def serve(number: int) -> None:
            peer = platform.connect().as_lldb()
            assert peer(f"vFile:open:{hexed(program)},0,0") != "F-1"
            [port] = re.findall(r"port:(\d+)", peer(f"qLaunchGDBServer;host:{LOOPBACK};"))
            if number % 2:
                with socket.create_connection((LOOPBACK, int(port))) as link:
                    path = hexed(program)
                    assert Peer(link).as_lldb()(f"A{len(path)},0,{path}") == "OK"
                platform.until("created")
            peer.link.close()

        check_for_leaks("scry-server --multi", server.process.pid, int(1000 * scale), debug)
        check_for_leaks("scry-server platform", platform.process.pid, int(1000 * scale), serve)


def stepped(folder: Path, start: str, count: int, command: list[Word]) -> Iterator[str]:
    """What Scry shows before each of `count` instructions, or as many as the program has."""
    step = "x/2i $pc\nbt\necho @\\n\nstepi"
    (folder / "walk").write_text(f"set $left = {count}\nwhile $left--\n{step}\nend\n")
    settings = ["set print frame-arguments none", "set backtrace past-main on", f"tbreak *{start}", "run"]
    flags = [word for line in [*settings, "echo @\\n", "source walk"] for word in ("-ex", line)]
    argv: list[Word] = ["timeout", "3000", SCRY, "-nx", "-batch", *flags, "--args", *command]
    with subprocess.Popen(
        argv, cwd=folder, env=environment(folder), stdout=subprocess.PIPE, text=True
    ) as scry:
        assert scry.stdout
        lines = scry.stdout
        shown = iter(lambda: "".join(iter(lambda: lines.readline().removesuffix("@\n"), "")), "")
        next(shown)
        yield from (text for text in shown if "=>" in text)


def return_addresses(backtrace: str, pc: str) -> list[int]:
    frames = re.findall(r"^#(?:0 |\d+ +(0x\w+) in)(.*)", backtrace, re.MULTILINE)
    places = [(int(address or pc, 16), bool(re.search(r" at \S+$", rest))) for address, rest in frames]
    # A function that has no line for the code inlined into it shows that code's address again.
    pairs = itertools.pairwise(places)
    return [outer for inner, (outer, has_line) in pairs if has_line or inner != (outer, True)]


def check_steps(folder: Path, start: str, count: int, *command: Word) -> int:
    """Compares each backtrace with the calls seen so far, until `start` returns."""
    # The return addresses, outermost first, each with those that a tail call could add to its callee.
    calls: list[tuple[int, set[int]]] = []
    outer: list[int] = []
    checked = wrong = 0
    for step in stepped(folder, start, count, list(command)):
        (pc, instruction), (following, _) = re.findall(r"^(?:=>)? +(0x\w+).*?:\t(.*)$", step, re.MULTILINE)[
            -2:
        ]
        shown = return_addresses(step, pc)
        if not calls:
            if checked:
                break
            calls, outer = [(shown[0], set())], shown[1:]
        truth = [*(address for address, _ in reversed(calls)), *outer]
        jumps = set().union(*(jumps for _, jumps in calls)) - set(truth)
        checked += 1
        if [address for address in shown if address not in jumps] != truth or "Backtrace stopped" in step:
            wrong += 1
            print(f"wanted {[hex(address) for address in truth]}:\n{step}" if wrong < 4 else "", end="")
        if re.match(r"(\w+ )*call", instruction):
            calls.append((int(following, 16), set()))
        elif re.match(r"(\w+ )*ret", instruction):
            calls.pop()
        elif re.match(r"(\w+ )*j", instruction):
            calls[-1][1].add(int(following, 16))
    print(f"{Path(command[0]).name}: {checked} instructions, {wrong} wrong backtraces", flush=True)
    assert wrong == 0
    return checked


def steps(folder: Path, scale: float) -> None:
    """Checks the backtrace at 100,000 instructions each of Python and of optimised Rust."""
    count = int(100_000 * scale)
    script = "print(sorted(f'{n / 7:.3f}' for n in range(9)), open('/dev/null').read(), 7 ** 99)"
    assert (
        check_steps(folder, "PyRun_SimpleStringFlags", count, require("python3.11d"), "-c", script) == count
    )
    released = require(ROOT / "target/release/scry")
    assert (
        check_steps(folder, "main", count, released, "-nx", "-batch", "-ex", "ptype 1 + 2.5", released)
        == count
    )
    # This one is shorter, but has debug information, and so inlined frames.
    compile_program(PROGRAMS / "views/collections.rs", folder / "collections", ["-O"], None)
    assert check_steps(folder, "main", count, "./collections") > count // 10


CHECKS = {check.__name__: check for check in (cases, launches, connections, steps)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every count")
    options = parser.parse_args()
    for name in options.checks or CHECKS:
        with tempfile.TemporaryDirectory() as folder:
            CHECKS[name](Path(folder), options.scale)


if __name__ == "__main__":
    main()
