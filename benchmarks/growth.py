#!/usr/bin/env python3
"""Runs each kind of job at its usual size and at ten times that, to show what grows faster than the job."""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "race/programs"

Job = Callable[[Path, int], tuple[list[str], list[str]]]
"""Builds a program of some size in a folder, and gives Scry's commands and the program's arguments."""


def build(folder: Path, source: str, *flags: str, compiler: str = "gcc", output: str = "prog") -> None:
    argv = [compiler, "-g", "-pthread", "-x", "c++" if compiler == "g++" else "c", "-", *flags, "-o", output]
    subprocess.run(argv, input=source, text=True, cwd=folder, check=True)


def resized(name: str, usual: int, size: int) -> str:
    return (PROGRAMS / name).read_text().replace(str(usual), str(size))


def frames(folder: Path, size: int) -> tuple[list[str], list[str]]:
    build(folder, resized("deep.c", 50000, size))
    return ["break bottom", "run", "bt"], []


def threads(folder: Path, size: int) -> tuple[list[str], list[str]]:
    build(folder, resized("threads.c", 1000, size))
    return ["break ready", "run", "thread apply all bt"], []


def libraries(folder: Path, size: int) -> tuple[list[str], list[str]]:
    plugin = (PROGRAMS / "plugin.c").read_text()
    build(folder, plugin, "-shared", "-fPIC", "-DENTRY=plugin_entry", output="libplugin1.so")
    for number in range(2, size + 1):
        shutil.copy(folder / "libplugin1.so", folder / f"libplugin{number}.so")
    build(folder, resized("solibs.c", 300, size).replace('"plugin_%d", n', '"plugin_entry"'))
    return ["set breakpoint pending on", "break nowhere", "break _exit", "run", "bt"], [str(folder)]


def breakpoints(folder: Path, size: int) -> tuple[list[str], list[str]]:
    functions = "".join(f"void f{n}(void) {{ total += {n}; }}\n" for n in range(size))
    build(folder, "long total;\n" + functions + f"int main(void) {{ f{size - 1}(); }}")
    return [*(f"break f{n} if total >= 0" for n in range(size)), "run", "info breakpoints"], []


def elements(folder: Path, size: int) -> tuple[list[str], list[str]]:
    fill = f"for (int i = 0; i < {size}; i++) table[i] = i;"
    build(
        folder,
        f'#include <cstdio>\n#include <map>\nstd::map<int, int> table;\nint main() {{ {fill} puts(""); }}',
        "-O2",
        "-fno-builtin",
        compiler="g++",
    )
    return ["break puts", "run", "set print elements unlimited", "print table"], []


def dwarf(folder: Path, size: int) -> tuple[list[str], list[str]]:
    types = "".join(f"struct s{n} {{ int a, b, c; }};\n" for n in range(1000))
    build(
        folder, types + "static void f(void) {}", "-c", "-fno-eliminate-unused-debug-types", output="unit.o"
    )
    build(folder, "int main(void) {}", "-x", "none", *["unit.o"] * size)
    return ["break f", "ptype struct s999"], []


JOBS: list[tuple[Job, int]] = [
    (frames, 20_000),
    (threads, 1000),
    (libraries, 300),
    (breakpoints, 1000),
    (elements, 10_000),
    (dwarf, 200),
]


def measure(scry: Path, job: Job, size: int) -> tuple[float, float]:
    """The best of three runs, in seconds and MiB."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        commands, arguments = job(folder, size)
        (folder / "script").write_text("\n".join(commands))
        build(folder, (PROGRAMS / "measure.c").read_text(), output="measure")
        argv = [
            "./measure",
            "usage",
            str(scry),
            "-nx",
            "-batch",
            "-x",
            "script",
            "--args",
            "prog",
            *arguments,
        ]
        runs = []
        for _ in range(3):
            subprocess.run(argv, cwd=folder, stdout=subprocess.DEVNULL, check=True, timeout=300)
            wall, _cpu, kib = map(float, (folder / "usage").read_text().split())
            runs.append((wall, kib / 1024))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scry", type=Path)
    parser.add_argument("--only", action="append", choices=[job.__name__ for job, _ in JOBS])
    options = parser.parse_args()
    print("| Job | Size | Seconds | MiB | Seconds at 10 times | MiB at 10 times |\n|---|--:|--:|--:|--:|--:|")
    for job, size in JOBS:
        if job.__name__ in (options.only or [job.__name__]):
            usual, large = (measure(options.scry.absolute(), job, size * times) for times in (1, 10))
            cells = f"{usual[0]:.3f} | {usual[1]:.0f} | {large[0]:.3f} | {large[1]:.0f}"
            print(f"| {job.__name__} | {size:,} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
