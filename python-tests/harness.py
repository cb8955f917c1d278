"""Builds programs and drives the binaries as a user would: in batch mode, or on a terminal."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Self

import pexpect
import pytest

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "python-tests/programs"
SCRY = Path(os.environ.get("SCRY", ROOT / "target/debug/scry")).absolute()
SCRY_SERVER = Path(os.environ.get("SCRY_SERVER", ROOT / "target/debug/scry-server")).absolute()
TIMEOUT_S = 60
PROMPT = "(scry) "

Word = str | Path


def missing(reason: str) -> NoReturn:
    """Skips a test whose rig is absent. CI has every rig, so there the test fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require(tool: Word) -> str:
    """The path of a program on PATH, or of a file that must exist."""
    found = str(tool) if Path(tool).is_absolute() and Path(tool).exists() else shutil.which(tool)
    return found or missing(f"{tool} is not installed: run scripts/test.sh")


def require_kernel_cores() -> None:
    """The kernel must write a crashing program's core into its directory."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if pattern not in ("core", "core.%p"):
        missing(f"kernel.core_pattern is {pattern!r}, not 'core'")


def line_of(source: Word, marker: str) -> int:
    """The number of the only line of a source that contains `marker`."""
    lines = (PROGRAMS / source).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, start=1) if marker in line]
    return number


def environment(directory: Path, more: Mapping[str, str] | None = None) -> dict[str, str]:
    """Keeps a test away from the user's init file, history, caches and symbol servers."""
    private = {f"XDG_{kind}_HOME": str(directory / kind.lower()) for kind in ("CACHE", "CONFIG", "STATE")}
    return {**os.environ, **private, "DEBUGINFOD_URLS": "", "SHELL": "/bin/sh", **(more or {})}


@dataclass(frozen=True)
class Transcript:
    """All that a command wrote, standard output and error interleaved, and its exit status."""

    text: str
    status: int = 0

    def expect(self, *patterns: str) -> Self:
        """Asserts that the regular expressions match one after another. ^ and $ match at each line."""
        __tracebackhide__ = True
        position = 0
        for pattern in patterns:
            found = re.compile(pattern, re.MULTILINE).search(self.text, position)
            assert found, f"no match for /{pattern}/ after offset {position} in:\n{self.text[-8000:]}"
            position = found.end()
        return self

    def reject(self, *patterns: str) -> Self:
        """Asserts that none of the regular expressions matches."""
        __tracebackhide__ = True
        for pattern in patterns:
            found = re.search(pattern, self.text, re.MULTILINE)
            assert not found, f"/{pattern}/ matched {found.group()!r} in:\n{self.text[-8000:]}"
        return self

    @property
    def values(self) -> list[str]:
        """What follows each `$N = `."""
        return re.findall(r"^\$\d+ = (.*)$", self.text, re.MULTILINE)


def execute(
    argv: Sequence[Word],
    cwd: Path,
    *,
    stdin: str | bytes = "",
    env: Mapping[str, str] | None = None,
    timeout: float = TIMEOUT_S,
) -> Transcript:
    """Runs a command to its end. A hang fails the test."""
    # Files, not pipes: a program that a debugger leaves running must not be able to block the read.
    with tempfile.TemporaryFile("a+b") as log, tempfile.TemporaryFile() as given:
        given.write(stdin.encode() if isinstance(stdin, str) else stdin)
        given.seek(0)
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=environment(cwd, env),
            stdin=given,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
        finally:
            if hung := process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(0)
        text = log.read().decode(errors="replace")
    assert not hung, f"{argv[0]} did not end within {timeout} s:\n{text[-8000:]}"
    return Transcript(text, process.returncode)


def compile_program(source: Path, output: Path, flags: Sequence[Word], compiler: str | None) -> None:
    """Compiles with debug information, and without optimisation unless `flags` ask for it."""
    compiler = compiler or {".cpp": "g++", ".rs": "rustc"}.get(source.suffix, "gcc")
    language = ["--edition=2021"] if compiler == "rustc" else ["-pthread"]
    built = execute([require(compiler), "-g", *language, source, *flags, "-o", output], output.parent)
    assert built.status == 0, built.text


class Batch:
    """Runs a debugger in batch mode."""

    def __init__(self, directory: Path, debugger: Word = SCRY) -> None:
        self.directory = directory
        self.debugger = debugger

    def __call__(
        self,
        program: Word | None,
        *commands: str,
        args: Sequence[Word] = (),
        flags: Sequence[Word] = (),
        env: Mapping[str, str] | None = None,
        stdin: str | bytes = "",
    ) -> Transcript:
        """Runs `commands` on a program, which is given `args`. `flags` are the debugger's."""
        script = [word for command in commands for word in ("-ex", command)]
        target = [] if program is None else ["--args", program, *args] if args else [program]
        return self.invoke("-q", "-nx", "-batch", *flags, *script, *target, env=env, stdin=stdin)

    def invoke(
        self, *words: Word, env: Mapping[str, str] | None = None, stdin: str | bytes = ""
    ) -> Transcript:
        """Runs the debugger with exactly these arguments. A crash or a panic fails the test."""
        __tracebackhide__ = True
        transcript = execute([self.debugger, *words], self.directory, env=env, stdin=stdin)
        assert transcript.status >= 0, f"killed by signal {-transcript.status}:\n{transcript.text[-8000:]}"
        return transcript.reject(r"^Internal error in Scry")


class Repl:
    """Scry on a pseudo-terminal. `child` is the pexpect process."""

    def __init__(self, directory: Path, words: Sequence[Word], env: Mapping[str, str] | None = None) -> None:
        self.child = pexpect.spawn(
            str(SCRY),
            [str(word) for word in words],
            cwd=str(directory),
            env=environment(directory, {"TERM": "xterm", "NO_COLOR": "1", **(env or {})}),
            encoding="utf-8",
            codec_errors="replace",
            dimensions=(50, 200),
            timeout=TIMEOUT_S,
        )
        self.child.delaybeforesend = None

    def until(self, text: str) -> Transcript:
        """Waits for `text`, and returns what came before it, without the terminal's control codes."""
        self.child.expect_exact(text)
        return Transcript(re.sub(r"\x1b\[[0-9;?]*[A-Za-z]|[\r\a]", "", self.child.before or ""))

    def prompt(self) -> Transcript:
        """Waits for the next prompt."""
        return self.until(PROMPT)

    def send(self, line: str) -> None:
        """Types a line at the prompt, and waits until it has been taken."""
        self.child.send(line + "\r")
        self.until("\n")

    def run(self, line: str) -> Transcript:
        """Types a command and returns its output."""
        self.send(line)
        return self.prompt()

    def close(self) -> None:
        self.child.close(force=True)
