"""Unwinding by the tables of PE images, at every instruction of functions with frames of many shapes."""

import re

import pexpect
import pytest

from harness import PROGRAMS, SCRY, TIMEOUT_S, Transcript, environment, execute, require
from pe_images import build_bare, emulated
from wine import ON_WINE

X64_SAVED = ["rbx", "rsi", "rdi", "r12", "r13", "r14", "r15", *(f"xmm{n}.v2_int64[1]" for n in (6, 7, 8, 10))]
ARM64_SAVED = [*(f"x{n}" for n in range(19, 29)), *(f"d{n}" for n in (8, 9, 10, 12))]
FUNCTIONS = {
    "tour", "leaf", "small", "many_integers", "many_floats", "large", "huge", "dynamic", "aligned",
    "variadic", "two_exits", "indirect_tail",
}  # fmt: skip


def tour(scry, image, address, saved, *setup):
    """Gives the registers that calls preserve known values, and looks for them from every instruction."""
    shown = ", ".join(f"(long long) ${name}" for name in ["pc", "sp", *saved])
    look = ["frame function start", f'printf "caller:{" %llx" * (2 + len(saved))}\\n", {shown}', "frame 0"]
    marks = [f"set var ${name} = {0x1100 + index}" for index, name in enumerate(saved)]
    start = [
        f"target remote {address}",
        *setup,
        "break *tour",
        "continue",
        "delete",
        *marks,
        "up",
        "set $back = $pc",
    ]
    loop = ["down", "while $pc != $back", "info frame", "bt", *look, "stepi", "end", *look]
    (image.parent / "tour.txt").write_text(
        "\n".join(["set pagination off", "set confirm off", *start, *loop])
    )
    # Only on a terminal does `info frame` say how a frame was unwound.
    words = ["-q", "-nx", "-x", "tour.txt", "-ex", "kill", "-ex", "quit", str(image)]
    env = environment(image.parent, {"TERM": "xterm", "NO_COLOR": "1"})
    options = {"cwd": image.parent, "env": env, "encoding": "utf-8", "dimensions": (50, 400)}
    with pexpect.spawn(str(scry), words, timeout=3 * TIMEOUT_S, **options) as console:
        transcript = Transcript(console.read().replace("\r", ""))

    transcript.reject(r"^#[01] .*\?\?", "Backtrace stopped", "not saved", "received signal").expect(
        "^caller: "
    )
    *seen, truth = re.findall(r"^caller: (.*)$", transcript.text, re.MULTILINE)
    assert truth.split()[2:] == [f"{0x1100 + index:x}" for index in range(len(saved))]
    assert len(seen) > 250
    assert set(seen) == {truth}
    sources = re.findall(r"^ Unwound by (.*)\.\n#0 +(?:0x\w+ in )?(\w+)", transcript.text, re.MULTILINE)
    assert {function for _, function in sources} >= FUNCTIONS
    # The instructions would give the same frames, and so could hide a fault in reading the tables.
    assert {pair for pair in sources if pair[0] != ".pdata" and pair[1] != "leaf"} == set()
    return transcript


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_x64_frames_of_clang(tmp_path, level):
    image = build_bare("windows/frames.c", tmp_path, "x86_64", level)
    with emulated(image, "x86_64") as socket:
        # Windows would have called the entry point, and so pushed a word.
        seen = tour(SCRY, image, socket, X64_SAVED, "set $sp -= 8")
    seen.expect(r"^#1 .* in chained \(\)")


@ON_WINE
def test_x64_frames_of_gcc(wine, tmp_path):
    gcc = [require("x86_64-w64-mingw32-gcc"), "-g", "-O2", "-fno-ipa-ra", "-mno-stack-arg-probe", "-nostdlib"]
    image = tmp_path / "frames.exe"
    assert execute([*gcc, "-estart", PROGRAMS / "windows/frames.c", "-o", image], tmp_path).status == 0
    with wine.stub(image) as stub:
        tour(wine.scry, image, stub.address, X64_SAVED)


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-O2 -fno-omit-frame-pointer -mbranch-protection=pac-ret"])
def test_arm64_frames(tmp_path, flags):
    image = build_bare("windows/frames.c", tmp_path, "aarch64", *flags.split())
    with emulated(image, "aarch64") as socket:
        tour(SCRY, image, socket, ARM64_SAVED)
