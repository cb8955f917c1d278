"""Builds the programs that the fuzzers debug, and the files that they start from."""

import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import PROGRAMS, SCRY, line_of

HERE = Path(__file__).parent
BARE = f"-fno-rtti -fno-stack-protector -fno-threadsafe-statics -w {HERE}/subjects/bare.cpp"
LINK = "-nostdlib -static -Wl,-e,main,-N,--unresolved-symbols=ignore-all"
RUST = f"rustc --edition=2024 -g -Cpanic=abort -Crelocation-model=static {HERE}/subjects/bare.rs"
# Each expression target's program, where it stops, and the tests that have expressions for it.
EVALUATED = [
    ("values/classes.cpp", "// here", "test_expressions_cpp.py"),
    ("views/containers.cpp", "// ready", "test_views.py"),
    ("values/kinds.rs", "// here", "test_expressions_rust.py"),
    ("views/collections.rs", "// ready", "test_views.py"),
    ("calls/data.c", None, "test_jit.py test_expressions_c.py"),
]


def shell(script: str, folder: Path) -> str:
    done = subprocess.run(["sh", "-ec", script], cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def build_subjects(folder: Path) -> None:
    shell(f"g++ -g -fno-exceptions {BARE} {LINK} -o bare", folder)
    shell(f"gcc -g -no-pie {PROGRAMS}/console/shapes.c -o shapes", folder)
    for source, marker, _ in EVALUATED:
        path = PROGRAMS / source
        compiler = {".c": "gcc", ".cpp": "g++ -std=c++20", ".rs": "rustc --edition=2021"}[path.suffix]
        shell(f"{compiler} -g {path} -o {path.stem}", folder)
        if marker:
            stop = f"-ex 'break {path.name}:{line_of(source, marker)}' -ex run"
            shell(f"{SCRY} -nx -batch {stop} -ex 'gcore {path.stem}.core' {path.stem}", folder)


def built(folder: Path, recipes: Iterable[str]) -> Iterator[bytes]:
    """The file `out` that each recipe leaves."""
    for recipe in recipes:
        shell(recipe, folder)
        yield (folder / "out").read_bytes()


def program(folder: Path) -> Iterator[bytes]:
    compilers = ["g++", "g++ -O2", "g++ -O1 -gdwarf-3", "clang++-19 -gpubnames", "clang++-19 -O2 -gdwarf-4"]
    rust = f"{RUST} -Clink-args='{LINK}' -o out"
    return built(folder, [*(f"{each} -g -fno-exceptions {BARE} {LINK} -o out" for each in compilers), rust])


def windows(machine: str, flags: str) -> str:
    return (
        f"clang++-19 --target={machine}-pc-windows-msvc {flags} -c {BARE} -o out.obj\n"
        "lld-link-19 /debug /nodefaultlib /force:unresolved /entry:main out.obj /out:bare.exe\n"
    )


def macos(machine: str, flags: str) -> str:
    return (
        f"clang++-19 --target={machine}-apple-macos13 {flags} -c {BARE} -o out.o\n"
        f"ld64.lld-19 -arch {machine} -platform_version macos 13.0 13.0 "
        "-undefined dynamic_lookup out.o -o out\n"
    )


def dwarf(folder: Path) -> Iterator[bytes]:
    yield from program(folder)
    flags = ["-fdebug-types-section", "-gdwarf-4 -fdebug-types-section", "-O2 -flto", "-gz", "-m32 -O2"]
    yield from built(folder, [f"g++ -g -fno-exceptions {each} {BARE} {LINK} -o out" for each in flags])
    yield from built(
        folder, [macos("arm64", "-g -O1") + "dsymutil-19 --flat out -o out.dwarf; mv out.dwarf out"]
    )


def codeview(folder: Path) -> Iterator[bytes]:
    kinds = [("x86_64", "-g"), ("x86_64", "-g -O2"), ("i686", "-g -O1"), ("aarch64", "-g -O2")]
    return built(folder, [windows(*kind) + "cat bare.exe bare.pdb >out" for kind in kinds])


def unwind(folder: Path) -> Iterator[bytes]:
    machines = ["x86_64-linux-gnu", "i386-linux-gnu", "aarch64-linux-gnu", "armv7-linux-gnueabihf", "riscv64"]
    elf = [f"clang++-19 --target={each} -O1 -fuse-ld=lld {BARE} {LINK} -s -o out" for each in machines]
    gnu = f"g++ -O2 -mstackrealign -mincoming-stack-boundary=3 {BARE} {LINK} -o out"
    debug_frame = f"g++ -g1 -fno-exceptions -fno-asynchronous-unwind-tables {BARE} {LINK} -o out"
    pe = [windows(machine, "-O1") + "mv bare.exe out" for machine in ("x86_64", "aarch64")]
    return built(folder, [*elf, gnu, debug_frame, *pe, macos("arm64", "-O1"), macos("x86_64", "-O1")])


def dump(folder: Path) -> Iterator[bytes]:
    minidump = "process save-core --plugin-name=minidump --style=stack out"
    stop = "-o 'b weigh' -o run"
    return built(
        folder, [f"{SCRY} -nx -batch {stop} -o 'gcore out' bare", f"lldb-19 -b {stop} -o '{minidump}' bare"]
    )
