#!/usr/bin/env python3
"""Times a loop over 50 million integers, as compiled by Scry's JIT and by `gcc -O1`.

Usage: benchmarks/jit_loop.py SCRY

Both run in one process under Scry and are timed by that process's clock, read by separate commands. So the
JIT's time includes parsing, compiling and injecting the loop. It fails if the JIT takes over 3 times as long.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

COUNT = 50_000_000
ROUNDS = 9
LIMIT = 3.0
LOOP = "long s = 0; for (long i = 0; i < count; i++) s += cells[i];"
PROGRAM = f"""
#include <stdlib.h>
#include <time.h>
int *cells;
long count = {COUNT};
long native(void) {{ {LOOP} return s; }}
double now(void) {{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}}
__attribute__((noipa)) void ready(void) {{}}
int main(void) {{
    cells = malloc(count * sizeof *cells);
    for (long i = 0; i < count; i++) cells[i] = i % 1000;
    ready();
}}
"""
CONTENDERS = {"gcc -O1": "print native()", "JIT": f"expression {LOOP} s"}


def measure(scry: Path, directory: Path) -> dict[str, float]:
    """The median seconds of each contender. They take turns, so that both meet the same noise."""
    (directory / "loop.c").write_text(PROGRAM)
    subprocess.run(["gcc", "-g", "-O1", "loop.c", "-o", "loop"], cwd=directory, check=True)
    timed = [line for loop in CONTENDERS.values() for line in ("set $t = now()", loop, "print now() - $t")]
    script = [word for line in ["break ready", "run", *timed * ROUNDS] for word in ("-ex", line)]
    argv = [str(scry), "-nx", "-batch", *script, "loop"]
    output = subprocess.run(
        argv, cwd=directory, check=True, capture_output=True, text=True, timeout=300
    ).stdout
    values = re.findall(r"^\$\d+ = (.*)$", output, re.MULTILINE)
    sums, seconds = values[::2], [float(value) for value in values[1::2]]
    if sums != [str(COUNT // 1000 * sum(range(1000)))] * ROUNDS * len(CONTENDERS):
        sys.exit(f"A loop gave the wrong sum:\n{output}")
    return {name: statistics.median(seconds[turn :: len(CONTENDERS)]) for turn, name in enumerate(CONTENDERS)}


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as directory:
        medians = measure(Path(sys.argv[1]).absolute(), Path(directory))
    for name, seconds in medians.items():
        print(f"{name:8} {seconds * 1000:6.1f} ms")
    ratio = medians["JIT"] / medians["gcc -O1"]
    print(f"The JIT takes {ratio:.2f} times as long. The limit is {LIMIT:g}.")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
