"""Builds Windows programs, and runs them under Wine: freely, or held by `winedbg --gdb`.

winedbg listens on every interface, so Wine gets a network namespace of its own, which its clients enter.
It also gets its own process ids, so that all that it started ends with the rig.

A test takes the `wine` fixture and the mark `ON_WINE`, which keeps all such tests on one worker.
"""

import contextlib
import fcntl
import functools
import itertools
import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pytest

from harness import PROGRAMS, SCRY, TIMEOUT_S, Batch, Transcript, Word, environment, execute, missing, require

ON_WINE = pytest.mark.xdist_group("wine")
SETTINGS = {"WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=;winemenubuilder.exe=d", "DISPLAY": ""}
ISOLATE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
BOOT_TIMEOUT_S = 300
# Now and then Wine fails to create a process, before any client has connected.
START_ATTEMPTS = 3


def compile_windows(source: Word, output: Path, *flags: Word, dwarf: bool = False) -> Path:
    """Builds an x64 program or DLL on mingw-w64, with a PDB beside it or with DWARF inside."""
    is_cpp = Path(source).suffix == ".cpp"
    compiler = [require("clang++-19"), "-static"] if is_cpp else [require("clang-19")]
    # -S drops the DWARF of mingw's start files.
    codeview = ["-gcodeview", f"-Wl,--pdb={output.with_suffix('.pdb')}", "-Wl,-S"]
    options = ["--target=x86_64-w64-mingw32", "-fuse-ld=lld", "-g", *([] if dwarf else codeview)]
    built = execute([*compiler, *options, PROGRAMS / source, *flags, "-o", output], output.parent)
    assert built.status == 0, built.text
    return output


def cached_prefix() -> Path:
    """A Windows installation that is made once for each version of Wine, since it takes 700 MB and 20 s."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "scry-tests"
    cache.mkdir(parents=True, exist_ok=True)
    version = execute([require("wine"), "--version"], cache, env=SETTINGS).text.split()[0]
    prefix, made = cache / version, cache / version / "made"
    with (cache / "wine.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not made.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            prefix.mkdir()
            env = {**SETTINGS, "WINEPREFIX": str(prefix), "TMPDIR": str(prefix)}
            boot = [*ISOLATE, "sh", "-ec", "ip link set lo up; wineboot -i; wineserver -w"]
            booted = execute(boot, prefix, env=env, timeout=BOOT_TIMEOUT_S)
            assert booted.status == 0, booted.text
            made.touch()
    return prefix


@dataclass(frozen=True)
class Stub:
    """A winedbg that holds a program at its start. Only a client in the rig's network can reach it."""

    address: str
    process: subprocess.Popen[str]


class Wine:
    """A running Wine. `scry` is a script that runs Scry in its network, for front ends' tests."""

    def __init__(self, directory: Path, holder: int, env: dict[str, str]) -> None:
        self.directory = directory
        self.env = env
        self.ports = itertools.count(2000)
        self.sockets = Path(f"/proc/{holder}/net/tcp")
        spaces = f"/proc/{holder}/ns"
        self.in_network = [
            "nsenter",
            f"--user={spaces}/user",
            f"--net={spaces}/net",
            "--preserve-credentials",
        ]
        self.inside = [*self.in_network, f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]
        self.scry = directory / "scry"
        self.scry.write_text(f'#!/bin/sh\nexec {shlex.join([*self.in_network, str(SCRY)])} "$@"\n')
        self.scry.chmod(0o755)

    @functools.cache  # noqa: B019 (the rig lasts as long as the tests)
    def build(self, source: Word, *flags: Word, dwarf: bool = False) -> Path:
        """Compiles a source of programs/, once for each set of flags."""
        folder = self.directory / f"build-{next(self.ports)}"
        folder.mkdir()
        return compile_windows(source, folder / f"{Path(source).stem}.exe", *flags, dwarf=dwarf)

    @functools.cache  # noqa: B019
    def ledger(self, level: str) -> Path:
        """Builds windows/ledger.c, with the DLL that it imports and the one that it loads."""
        folder = self.directory / f"ledger{level}"
        folder.mkdir()
        plugin, _ = (
            compile_windows("windows/plugin.c", folder / name, level, "-shared")
            for name in ("plugin.dll", "late.dll")
        )
        return compile_windows("windows/ledger.c", folder / "ledger.exe", level, plugin, "-ldbghelp")

    def run(self, program: Path, *args: Word, cwd: Path | None = None) -> Transcript:
        """Runs a program to its end with no debugger, by default in its own folder."""
        cwd = cwd or program.parent
        return execute([*self.inside, f"--wd={cwd}", "wine", program, *args], cwd, env=self.env)

    @contextlib.contextmanager
    def stub(self, program: Path, *args: Word, attempts: int = START_ATTEMPTS) -> Iterator[Stub]:
        """Starts a program under winedbg."""
        port = next(self.ports)
        winedbg = ["wine", "winedbg", "--gdb", "--no-start", "--port", str(port), program, *args]
        with subprocess.Popen(
            [*self.inside, f"--wd={program.parent}", "timeout", "--foreground", str(3 * TIMEOUT_S), *winedbg],
            env=environment(self.directory, self.env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        ) as process:
            try:
                # It holds back what it prints, and takes the first connection for its only one.
                while f":{port:04X} 00000000:0000 0A" not in self.sockets.read_text():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        said = process.communicate(timeout=0.02)[0]
                        break
                else:
                    yield Stub(f"127.0.0.1:{port}", process)
                    return
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if attempts == 1:
            pytest.fail(f"winedbg gave up:\n{said}")
        with self.stub(program, *args, attempts=attempts - 1) as stub:
            yield stub

    def debug(self, program: Path, *commands: str, args: Sequence[Word] = ()) -> Transcript:
        """Runs `commands` in a Scry that is connected to the program, which is stopped before `main`."""
        with self.stub(program, *args) as stub:
            return Batch(self.directory, self.scry)(program, f"target remote {stub.address}", *commands)


@contextlib.contextmanager
def start_wine(directory: Path) -> Iterator[Wine]:
    """Starts Wine's server and services, so that each program after them starts at once."""
    if execute([*ISOLATE, "true"], directory).status != 0:
        missing("namespaces are not allowed")
    # A folder of links to the cached prefix has a server and a registry of its own.
    cached, prefix = cached_prefix(), directory / "prefix"
    prefix.mkdir()
    (prefix / "drive_c").symlink_to(cached / "drive_c")
    shutil.copytree(cached / "dosdevices", prefix / "dosdevices", symlinks=True)
    for name in ("system.reg", "user.reg", "userdef.reg", ".update-timestamp"):
        shutil.copy(cached / name, prefix)
    env = {**SETTINGS, "WINEPREFIX": str(prefix), "TMPDIR": str(directory)}
    # The shell is the namespace's first process, and the rest are killed when its input ends.
    script = "ip link set lo up; wineserver -p; wine cmd /c exit </dev/null; echo ready; cat; exit"
    with subprocess.Popen(
        [*ISOLATE, "sh", "-c", script],
        cwd=directory,
        env=environment(directory, env),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as holder:
        assert holder.stdout
        assert holder.stdout.readline() == "ready\n"
        yield Wine(directory, holder.pid, env)
