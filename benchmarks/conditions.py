#!/usr/bin/env python3
"""Measures conditions that run inside the program: the lines that can take one, and a false hit's cost."""

import argparse
import random
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SAMPLE = 2000
HITS = 50_000_000  # The length of the loop in hot.c.


def run(*argv: str | Path) -> str:
    return subprocess.run(argv, capture_output=True, text=True, check=True, timeout=600).stdout


def coverage(scry: Path, program: Path, folder: Path) -> str:
    """Puts a condition on each of a seeded sample of the program's lines, one at a time."""
    rows = re.findall(r"^(\S+) +(\d+) +0x.*x$", run("readelf", "-wL", "--wide", program), re.MULTILINE)
    lines = sorted({f"{file}:{line}" for file, line in rows})
    sample = random.Random(1).sample(lines, min(SAMPLE, len(lines)))
    script = folder / "conditions"
    script.write_text("".join(f"break {line} if 0\ninfo breakpoints\ndelete\n" for line in sample))
    notes = re.findall(r"condition tested (.*)", run(scry, "-nx", "-batch", "-x", script, program))
    return f"{notes.count('inside the program') / len(sample):.0%} of {len(sample)} lines"


def false_hit(scry: Path, program: Path) -> str:
    def seconds(*commands: str) -> float:
        start = time.perf_counter()
        run(scry, "-nx", "-batch", *commands, "-ex", "run", "--args", program, "long")
        return time.perf_counter() - start

    extra = min(seconds("-ex", "break add if i < 0") for _ in range(3)) - min(seconds() for _ in range(3))
    return f"{extra / HITS * 1e9:.0f} ns"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scry", type=Path)
    scry = parser.parse_args().scry
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run("gcc", "-g", "-pthread", ROOT / "python-tests/programs/control/hot.c", "-o", folder / "hot")
        run("g++", "-g", "-O0", ROOT / "benchmarks/race/programs/container.cpp", "-o", folder / "container")
        print("A false hit:", false_hit(scry, folder / "hot"))
        print("Patchable in python3.11d:", coverage(scry, Path("/usr/bin/python3.11d"), folder))
        print("Patchable in C++ at -O0:", coverage(scry, folder / "container", folder))


if __name__ == "__main__":
    main()
