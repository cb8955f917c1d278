#!/usr/bin/env python3
"""Races the debuggers named by $GDB, $LLDB and $SCRY; a run counts only if its output is right.

Servers are $GDB_SERVER, $LLDB_SERVER (default: beside the debugger) and $SCRY_SERVER.
Large inputs come from fetch.sh. Each debugger's last output is kept in CACHE/logs.
"""

import argparse
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("RACE_CACHE", Path.home() / ".cache/scry-race")).resolve()
BIN = CACHE / "bin"
RTT_S = 0.010
FALSE_HITS = 20000  # At most 20000, the length of the loop in loop.c.
PEER_FLAGS = {  # No index cache, no debuginfod, and no distribution scripts unless asked for.
    "gdb": ["-iex", "set index-cache enabled off", "-iex", "set auto-load python-scripts off"],
    "lldb": [
        "-O",
        "settings set symbols.enable-lldb-index-cache false",
        "-O",
        "settings set target.max-children-count 200",
    ],
}
LIBSTDCXX_PRINTERS = (
    "python import sys; sys.path.insert(0, '/usr/share/gcc/python'); "
    "import libstdcxx.v6; libstdcxx.v6.register_libstdcxx_printers(None)"
)


@dataclass(frozen=True)
class Workload:
    name: str
    argv: list[str]  # Empty where the commands load the program.
    gdb: list[str]  # Scry runs these too.
    lldb: list[str]
    expect: dict[str, int]  # Regex -> fewest matches. None may match echoed commands or source.
    inputs: list[Path] = field(default_factory=list)
    gdb_only: list[str] = field(default_factory=list)
    remote: bool = False


def frame(function: str) -> str:
    return rf"#\d+\b.*\b{function}\b"


def value(number: int) -> str:
    return rf"(?:= |\) ){number}$"


def big_cxx(name: str, root: str) -> Workload:
    osd, debug = CACHE / "ceph/usr/bin/ceph-osd", CACHE / root / "usr/lib/debug"
    return Workload(
        name,
        [],
        [
            f"set debug-file-directory {debug}",
            f"file {osd}",
            "break OSD::handle_osd_map",
            "ptype struct OSDSuperblock",
        ],  # Without `struct`, GDB expands 23 more units.
        [
            f"settings set target.debug-file-search-paths {debug}",
            f"target create --no-dependents {osd}",
            "b OSD::handle_osd_map",
            "type lookup OSDSuperblock",
        ],
        {r"Breakpoint 1\b.*OSD\.cc(?:, line |:)\d+": 1, r"epoch_t newest_map;": 1},
        [osd, debug],
    )


def workloads() -> list[Workload]:
    loop, python, wasm = f"{BIN}/loop", Path("/usr/bin/python3.11d"), CACHE / "rust/bin/wasm-tools"
    calls = [f"print mix({n}, total + 7) + 1" for n in range(1, 201)]
    walk = ["continue", *["next"] * 50, "bt", "print total"]
    shown = ["numbers", "numbers[999999]", "table"]

    def stop(
        name: str, argv: list[str], at: str, then: list[str], expect: dict[str, int], **more: Any
    ) -> Workload:
        return Workload(name, argv, [f"break {at}", "run", *then], [f"b {at}", "run", *then], expect, **more)

    return [
        stop("tiny", [f"{BIN}/tiny"], "main", ["bt"], {frame("main") + r".*argc=1.*tiny\.c:3": 1}),
        stop(
            "python",
            [str(python), "-I", "-S", "-c", "chr(9731)"],
            "builtin_chr_impl",
            ["bt", "print i"],
            {frame("_PyEval_EvalFrameDefault"): 1, frame("Py_BytesMain"): 1, value(9731): 1},
            inputs=[python],
        ),
        big_cxx("big-cxx", "ceph"),
        big_cxx("big-cxx-raw", "ceph-raw"),
        stop(
            "big-rust",
            [str(wasm), "validate", f"{HERE}/programs/empty.wat"],
            "wat::Parser::parse_bytes",
            ["bt 5"],  # GDB 18.1 aborts on the sixth frame's argument.
            {frame("_parse_file") + r".*lib\.rs:237": 1, frame("Opts::run") + r".*validate\.rs:98": 1},
            inputs=[wasm],
        ),
        Workload(
            "cond",
            [loop],
            [f"break visit if i == {FALSE_HITS}", "run", "print total"],
            [f"breakpoint set -n visit -c 'i == {FALSE_HITS}'", "run", "print total"],
            {value(sum(range(FALSE_HITS))): 1},
        ),
        stop(
            "step",
            [loop, "walk"],
            "loop.c:11",
            ["next"] * 2000 + ["print total"],
            {value(sum(range(1000))): 1},
        ),
        stop(
            "deep",
            [f"{BIN}/deep"],
            "bottom",
            ["bt"],
            {frame("descend") + r".*depth=\d+.*deep\.c:5": 50000, r"#50001\b.*\bmain\b": 1},
        ),
        Workload(
            "threads",
            [f"{BIN}/threads"],
            ["break ready", "run", "thread apply all bt"],
            ["b ready", "run", "bt all"],
            {frame("worker") + r".*threads\.c:\d+": 1000},
        ),
        Workload(
            "solibs",
            [f"{BIN}/solibs", str(BIN)],
            ["set breakpoint pending on", "break plugin_300", "run", "bt", "print loaded"],
            ["b plugin_300", "run", "bt", "print loaded"],
            {frame("main") + r".*solibs\.c": 1, value(299): 1},
        ),
        stop("expr", [loop], "main", calls, {value(n * 1000003 + 8): 1 for n in range(1, 201)}),
        Workload(
            "container",
            [f"{BIN}/container"],
            ["break ready", "run", *(f"print {x}" for x in shown)],
            ["b ready", "run", *(f"frame variable {x}" for x in shown)],
            {
                r"(?:length |size=)1000000\b": 1,
                r"\b1394\b": 1,
                value(6999994): 1,
                r"(?:with |size=)100000\b": 1,
                r"(?:\[99\]|second) = 1094\b": 1,
            },
            gdb_only=[LIBSTDCXX_PRINTERS],
        ),
        Workload(
            "remote",
            [loop, "walk"],  # Every debugger reads the program's files locally.
            ["set sysroot /", "target remote {address}", "break loop.c:11", *walk],
            ["gdb-remote {address}", "b loop.c:11", *walk],
            {frame("main") + r".*loop\.c:17": 1, value(sum(range(25))): 1},
            remote=True,
        ),
    ]


def build() -> None:
    """Compiles whatever in programs/ is newer than its binary."""
    BIN.mkdir(parents=True, exist_ok=True)
    jobs = [
        (source, source.stem, ["-pthread"])
        for source in HERE.glob("programs/*.c*")
        if source.stem != "plugin"
    ]
    jobs += [
        (HERE / "programs/plugin.c", f"libplugin{n}.so", ["-shared", "-fPIC", f"-DENTRY=plugin_{n}"])
        for n in range(1, 301)
    ]
    for source, name, flags in jobs:
        if not (BIN / name).exists() or (BIN / name).stat().st_mtime < source.stat().st_mtime:
            compiler = "g++" if source.suffix == ".cpp" else "gcc"
            subprocess.run([compiler, "-g", "-O0", *flags, str(source), "-o", str(BIN / name)], check=True)


class DelayProxy:
    """Relays one loopback connection, adding RTT_S / 2 each way.

    Round trips are the longest request-reply chain, so pipelined requests count once.
    """

    def __init__(self, server: socket.socket) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.depth = {"client": 0, "server": 0}  # Of the last message delivered to each side.
        threading.Thread(target=self._accept, args=(server,), daemon=True).start()

    def _accept(self, server: socket.socket) -> None:
        with suppress(OSError), self.listener.accept()[0] as client:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(
                target=self._relay, args=(server, client, "server", "client"), daemon=True
            ).start()
            self._relay(client, server, "client", "server")

    def _relay(self, source: socket.socket, sink: socket.socket, sender: str, receiver: str) -> None:
        in_flight: queue.SimpleQueue[tuple[float, int, bytes] | None] = queue.SimpleQueue()

        def deliver() -> None:
            with suppress(OSError):
                for due, depth, data in iter(in_flight.get, None):
                    time.sleep(max(0.0, due - time.monotonic()))
                    self.depth[receiver] = depth
                    sink.sendall(data)
                sink.shutdown(socket.SHUT_WR)

        threading.Thread(target=deliver, daemon=True).start()
        with suppress(OSError):
            while data := source.recv(1 << 20):
                in_flight.put((time.monotonic() + RTT_S / 2, self.depth[sender] + (sender == "client"), data))
        in_flight.put(None)


@contextmanager
def spawned(argv: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Runs argv in a process group of its own, which is ended on the way out."""
    with subprocess.Popen(argv, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, 9)


def serve(stack: ExitStack, kind: str, server: str, argv: list[str], env: dict[str, str]) -> DelayProxy:
    quiet: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL) | {"env": env}
    if kind == "gdb":  # gdbserver ignores HOST and listens on every interface, so give it a socket pair.
        link, theirs = socket.socketpair()
        with theirs:
            stack.enter_context(
                spawned([server, "stdio", *argv], **quiet | {"stdin": theirs, "stdout": theirs})
            )
    else:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        words = ["gdbserver", f"127.0.0.1:{port}", "--"] if kind == "lldb" else [f"127.0.0.1:{port}"]
        process = stack.enter_context(spawned([server, *words, *argv], **quiet))
        deadline = time.monotonic() + 20
        while (link := socket.socket()).connect_ex(("127.0.0.1", port)):
            link.close()
            if process.poll() is not None or time.monotonic() > deadline:
                raise ConnectionError("the server did not listen")
            time.sleep(0.01)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    proxy = DelayProxy(stack.enter_context(link))
    stack.enter_context(proxy.listener)
    return proxy


def command_line(kind: str, path: str, work: Workload, address: str) -> list[str]:
    if kind == "lldb":
        flags, each, commands, program = ["--no-lldbinit", "--batch"], "-o", work.lldb, "--"
    else:
        flags, each, program = ["-q", "-nx", "-batch"], "-ex", "--args"
        commands = (work.gdb_only if kind == "gdb" else []) + work.gdb
    script = [word for command in commands for word in (each, command.replace("{address}", address))]
    return [path, *flags, *PEER_FLAGS.get(kind, []), *script, *([program, *work.argv] if work.argv else [])]


def run_once(
    kind: str, path: str, server: str | None, work: Workload, timeout: float
) -> dict[str, float] | str:
    """Returns one run's measurements, or why it does not count."""
    log = CACHE / "logs" / f"{work.name}.{kind}.txt"
    log.parent.mkdir(exist_ok=True)
    try:
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE))
            env = os.environ | {
                "HOME": scratch,
                "XDG_CACHE_HOME": scratch,
                "DEBUGINFOD_URLS": "",
                "SHELL": "/bin/sh",
            }
            proxy = serve(stack, kind, server, work.argv, env) if work.remote and server else None
            argv = command_line(kind, path, work, proxy.address if proxy else "")
            with (
                log.open("w") as out,
                spawned(
                    [f"{BIN}/measure", "usage", *argv],
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=out,
                    env=env,
                    cwd=scratch,
                ) as debugger,
            ):
                status = debugger.wait(timeout)
            wall, cpu, kib = map(float, Path(scratch, "usage").read_text().split())
    except subprocess.TimeoutExpired:
        return f"over {timeout:g} s"
    except OSError as error:
        return str(error)
    if status:
        return f"exit status {status}, see {log}"
    output = log.read_text(errors="replace")
    for pattern, wanted in work.expect.items():
        if (found := len(re.findall(pattern, output, re.MULTILINE))) < wanted:
            return f"{found} of {wanted} matches for /{pattern}/, see {log}"
    trips = {"round_trips": proxy.depth["server"]} if proxy else {}
    return {"wall_s": wall, "cpu_s": cpu, "rss_mib": kib / 1024, **trips}


def find_server(kind: str, path: str) -> str | None:
    beside = {"gdb": "gdbserver", "lldb": "lldb-server"}.get(kind)
    found = shutil.which(
        os.environ.get(f"{kind.upper()}_SERVER") or (Path(path).with_name(beside) if beside else "")
    )
    return found and os.path.abspath(found)


def race(work: Workload, debuggers: dict[str, str], runs: int, timeout: float) -> dict[str, dict[str, Any]]:
    """Interleaves the debuggers, rotating who goes first. One bad run disqualifies."""
    servers = {kind: find_server(kind, path) for kind, path in debuggers.items()}
    kinds = [kind for kind in debuggers if servers[kind] or not work.remote]
    samples: dict[str, list[dict[str, float]]] = {kind: [] for kind in kinds}
    results: dict[str, dict[str, Any]] = {kind: {} for kind in kinds}
    for _ in range(runs):
        for kind in (kind for kind in kinds if not results[kind]):
            sample = run_once(kind, debuggers[kind], servers[kind], work, timeout)
            if isinstance(sample, str):
                results[kind] = {"error": sample}
            else:
                samples[kind].append(sample)
        kinds = kinds[1:] + kinds[:1]
    good = {kind: taken for kind, taken in samples.items() if not results[kind]}
    for kind, taken in good.items():
        results[kind] = {key: median(sample[key] for sample in taken) for key in taken[0]}
        results[kind]["walls_s"] = [sample["wall_s"] for sample in taken]
    if peers := [results[kind]["wall_s"] for kind in good if kind != "scry"]:
        for kind in good:
            results[kind]["speedup"] = min(peers) / results[kind]["wall_s"]
    return results


def describe(result: dict[str, Any]) -> str:
    if "error" in result:
        return f"FAILED: {result['error']}"
    spread = f"({min(result['walls_s']):.3f}-{max(result['walls_s']):.3f})"
    return (
        f"{result['wall_s']:8.3f} {spread:>17} {result['cpu_s']:8.3f} {result['rss_mib']:8.0f}"
        + (f" {result['speedup']:8.2f}x" if "speedup" in result else "")
        + (f"  {result['round_trips']:.0f} round trips" if "round_trips" in result else "")
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=[w.name for w in workloads()], help="may be repeated"
    )
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--timeout", type=float, default=120, help="seconds per run")
    parser.add_argument("--json", action="store_true", help="JSON on stdout; the table goes to stderr")
    args = parser.parse_args()
    debuggers = {
        kind: os.path.abspath(path)
        for kind in ("gdb", "lldb", "scry")
        if (path := shutil.which(os.environ.get(kind.upper(), "")))
    }
    if not debuggers or args.runs < 1:
        parser.error("needs at least one run, and one of GDB, LLDB and SCRY set to a debugger")
    build()
    table, report = sys.stderr if args.json else sys.stdout, {}
    print(
        f"{'':17} {'wall s':>8} {'(min-max)':>17} {'cpu s':>8} {'RSS MiB':>8}  best peer / this", file=table
    )
    for work in (w for w in workloads() if not args.only or w.name in args.only):
        if missing := [path for path in work.inputs if not path.exists()]:
            print(f"{work.name:12} skipped: no {missing[0]}", file=table)
            continue
        report[work.name] = race(work, debuggers, args.runs, args.timeout)
        for kind, result in report[work.name].items():
            print(f"{work.name:12} {kind:4} {describe(result)}", file=table, flush=True)
    if args.json:
        print(
            json.dumps(
                {"debuggers": debuggers, "load_average": os.getloadavg(), "workloads": report}, indent=2
            )
        )
    return any("error" in result for results in report.values() for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
