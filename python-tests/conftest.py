"""Fixtures shared by all the tests."""

import functools
import shlex
import signal
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import pytest

from guest import Guest, booted
from harness import PROGRAMS, SCRY, Batch, Repl, Word, compile_program, require
from served import Rig
from wine import Wine, start_wine


def pytest_sessionstart() -> None:
    if not SCRY.exists():
        raise pytest.UsageError(f"{SCRY} does not exist: run `cargo build`, or set SCRY")
    # Under nohup or `&` these are ignored, and every program that a test starts would inherit that.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session")
def build(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """Compiles a source of programs/, once for each set of flags. Tests must not change the result."""

    @functools.cache
    def compiled(source: Word, *flags: Word, compiler: str | None = None) -> Path:
        output = tmp_path_factory.mktemp("build") / Path(source).stem
        compile_program(PROGRAMS / source, output, flags, compiler)
        return output

    return compiled


@pytest.fixture
def shapes(build: Callable[..., Path]) -> Path:
    """The small C program that most tests of the console debug."""
    return build("console/shapes.c")


@pytest.fixture
def scry(tmp_path: Path) -> Batch:
    """Scry in batch mode, in the test's own directory."""
    return Batch(tmp_path)


@pytest.fixture
def capped(tmp_path: Path) -> Batch:
    """Scry in batch mode, which the kernel ends if it takes 1 GiB of data or 20 s of processor time."""
    wrapper = tmp_path / "capped"
    wrapper.write_text(f'#!/bin/sh\nulimit -d 1048576; ulimit -t 20\nexec {shlex.quote(str(SCRY))} "$@"\n')
    wrapper.chmod(0o755)
    return Batch(tmp_path, wrapper)


@pytest.fixture
def gdb(tmp_path: Path) -> Batch:
    """GDB in batch mode, for comparison."""
    return Batch(tmp_path, require("gdb"))


@pytest.fixture
def rig(tmp_path: Path) -> Iterator[Rig]:
    """Starts servers and programs that end with the test."""
    with Rig(tmp_path) as started:
        yield started


@pytest.fixture(scope="session")
def wine(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Wine]:
    """Wine, for the tests that are marked ON_WINE."""
    with start_wine(tmp_path_factory.mktemp("wine")) as started:
        yield started


@pytest.fixture(scope="session")
def guest(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Guest]:
    """The arm64 guest. Its tests are marked `xdist_group("guest")`, so that it boots once."""
    with booted(tmp_path_factory.mktemp("guest")) as running:
        yield running


@pytest.fixture
def repl(tmp_path: Path) -> Iterator[Callable[..., Repl]]:
    """Starts Scry on a terminal with the given arguments, and waits for its first prompt."""
    started: list[Repl] = []

    def start(*words: Word, env: Mapping[str, str] | None = None) -> Repl:
        started.append(Repl(tmp_path, ["-q", *words], env))
        started[-1].prompt()
        return started[-1]

    yield start
    for each in started:
        each.close()
