"""Mach-O programs that really ran, seen through their core files and through a scripted debugserver."""

import functools
import random
import re
import struct

import pytest

from debugserver import debugserver
from harness import Transcript, execute, line_of, require
from mach_process import STACK, THREAD_IDS, Crash, Layout, build_system, running
from macho import ARCHES, Image, Segment, build_ledger, tool

pytestmark = pytest.mark.xdist_group("darwin")

FAST = ("-O2", "-fomit-frame-pointer")
LINES = {
    name: line_of("darwin/ledger.c", f"/* {name} */")
    for name in ("fault", "audit", "apply", "settle", "plugin")
}
CRASHED = [
    rf"^#0 .*crash \(code=22992\) at \S*ledger\.c:{LINES['fault']}$",
    rf"^#1 .*audit \(balance=22992\) at \S*ledger\.c:{LINES['audit']}$",
    r"^#2 .* in apply \(\) from /usr/lib/libSystem\.B\.dylib$",
    rf"^#3 .*main \(.*\) at \S*ledger\.c:{LINES['apply']}$",
]


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    system = functools.cache(lambda arch: build_system(tmp_path_factory.mktemp("system"), arch))

    @functools.cache
    def laid_out(arch, *flags):
        return Layout(arch, build_ledger(tmp_path_factory.mktemp("ledger"), arch, *flags), system(arch))

    return laid_out


@pytest.fixture(scope="module")
def crash(layout):
    @functools.cache
    def crashed(arch, *flags):
        with running(layout(arch, *flags)) as process:
            return process.crash()

    return crashed


def pcs(transcript: Transcript, pattern: str) -> list[int]:
    return [int(pc, 16) for pc in re.findall(pattern, transcript.text, re.MULTILINE)]


@pytest.mark.parametrize("arch", ARCHES)
@pytest.mark.parametrize("flags", [(), FAST], ids=["O0", "O2"])
def test_a_kernels_core_leads_through_dyld_to_the_frames_that_lldb_finds(scry, tmp_path, crash, arch, flags):
    crashed = crash(arch, *flags)
    (tmp_path / "core").write_bytes(crashed.as_kernel_writes())
    program = crashed.layout.program.file
    commands = ["bt", "frame 3", "print marker", "print first.next->label", "print factor", "print visits"]
    result = scry(None, "core-file core", *commands, "info sharedlibrary", "thread 1")
    result.expect(
        "core of a process, whose dyld is at 0x180000000", "SIGSEGV", *CRASHED, r"libplugin\.dylib", r" idle "
    )
    assert [value.split()[-1] for value in result.values] == ["4242", '"rent"', "3", "4"]
    result.reject("warning")

    lldb = execute(
        [require("lldb-19"), "-b", "-x", program, "-c", "core", "-o", "thread backtrace 2"], tmp_path
    )
    assert pcs(result, r"^#[123] +(0x\w+) in")[:3] == pcs(lldb, r"frame #[123]: (0x\w+)") != []


@pytest.mark.parametrize("arch", ARCHES)
def test_lldbs_core_lists_its_images_and_its_threads(scry, tmp_path, crash, arch):
    crashed = crash(arch)
    (tmp_path / "core").write_bytes(crashed.as_lldb_writes())
    other = crash(*[each for each in ARCHES if each != arch]).layout.program.file
    tool(tmp_path, "llvm-lipo-19", "-create", other, crashed.layout.program.file, "-output", "universal")
    result = scry("universal", "core-file core", "bt", "print first.label", "print factor", "info threads")
    result.expect(
        "whose images it lists", "No symbols for these system libraries.*libSystem", *CRASHED[:2], CRASHED[3]
    )
    result.expect('"salary"', "= 3$", *(f"{thread}|{thread:#x}" for thread in THREAD_IDS)).reject(
        "is not the build"
    )

    mismatched = crash(arch, *FAST).layout.program.file
    scry(mismatched, "core-file core", "bt").expect("is not the build of", *CRASHED[:2])


def test_a_core_with_no_dyld_is_a_kernels_or_says_that_it_is_nobodys(scry, tmp_path, crash):
    crashed = crash("arm64")
    program = crashed.layout.program
    stack = [segment for segment in crashed.memory if segment.address == STACK]
    kernel = Image(program.file, program.base)
    # A kernel is an executable that no dyld links.
    struct.pack_into("<I", kernel.segments[0].data, 24, 1)
    for name, memory in [("kernel", [*kernel.segments, *stack]), ("nobody", stack)]:
        (tmp_path / name).write_bytes(crashed.core(memory, [], crashed.thread_commands()))
    scry(program.file, "core-file kernel", "bt").expect(
        f"core of a kernel.* at {program.base:#x}", *CRASHED[:2]
    )
    scry(program.file, "core-file nobody", "bt").expect("neither dyld nor a kernel", r"^#0 .*\?\?")


def test_dyld_is_found_inside_the_shared_cache_and_damage_is_survived(scry, tmp_path, crash):
    crashed = crash("arm64")
    text = crashed.layout.cached_dyld.segments[0]
    cache = Segment("", text.address - 0x8000, text.protection, bytearray(0x8000) + text.data)
    memory = [cache if each.address == text.address else each for each in crashed.memory]
    whole = Crash(crashed.layout, memory, crashed.threads).as_kernel_writes()
    (tmp_path / "core").write_bytes(whole)
    (tmp_path / "short").write_bytes(whole[: len(whole) // 2])
    scry(None, "core-file core", "bt", "core-file short").expect(*CRASHED, "truncated")
    scry(None, f"core-file {crashed.layout.program.file}").expect("is not a core dump: it is a program")

    rng, commands = random.Random(8), []
    for index in range(80):
        damaged = bytearray(whole if index % 2 else crashed.as_lldb_writes())
        for at in rng.sample([found.start() for found in re.finditer(rb"[^\0]", damaged)], 12):
            damaged[at] = rng.choice([0, 0xFF, rng.randrange(256)])
        (tmp_path / f"damaged{index}").write_bytes(damaged)
        commands += [f"core-file damaged{index}", "thread apply all bt"]
    scry(None, *commands).expect(CRASHED[0])


@pytest.mark.parametrize(
    ("arch", "old"), [("arm64", False), ("arm64", True), ("x86_64", False), ("x86_64", True)]
)
def test_a_program_is_followed_from_dylds_first_instruction_through_debugserver(scry, layout, arch, old):
    with debugserver(layout(arch), old) as (address, server):
        result = scry(
            layout(arch).program.file,
            "set breakpoint pending on",
            "break settle",
            "break scale",
            f"target remote {address}",
            "continue",
            "print depth + errors * 100",
            "info threads",
            "finish",
            "print tally(&last)",
            "continue",
            "info sharedlibrary",
            "delete",
            f"tbreak ledger.c:{LINES['apply']}",
            "continue",
            "print balance",
            "continue",
            "bt",
        )
    result.expect(
        r"Breakpoint 1, settle \(rounds=2\)", r'"pool; idle".* idle ', r"Breakpoint 2, scale \(amount=4242\)"
    )
    result.expect(r"0x0*180000\w+ .*/usr/lib/dyld", "SIGSEGV", *CRASHED).reject(
        "warning", r"0x0*103000\w+ .* Yes .*/usr/lib/dyld"
    )
    assert re.findall(r"\$\d+ = (.*)", result.text) == ["142", "10266", "-700", "22992"]
    assert any(request.startswith("qRegisterInfo") for request in server.requests) == old


def test_debugserver_launches_with_its_own_packets_and_numbers_signals_as_darwin_does(scry, layout):
    with debugserver(layout("x86_64"), launched=False) as (address, server):
        server.raises_signal = True
        commands = [
            f"target extended-remote {address}",
            "set remote exec-file /a b",
            "run x",
            "break main",
            "continue",
        ]
        commands += ["watch visits", "continue", "print $xmm0.v2_int64[0] = 77", "info proc mappings"]
        result = scry(layout("x86_64").program.file, *commands)
    result.expect(
        "received signal SIGUSR1", r"Breakpoint 1, main \(count=1", "Old value = 0", "New value = 1", "= 77$"
    )
    result.expect(r"0x0*102340000 .* r-x")
    assert any(re.match(r"P15=4d0{14}\w{48}", request) for request in server.requests)
    assert f"A8,0,{b'/a b'.hex()},2,1,78" in server.requests
    assert any(request.startswith("vCont;C1e:") for request in server.requests)


@pytest.mark.parametrize(
    ("arch", "flags"), [("arm64", ("-O2",)), ("arm64", FAST), ("x86_64", ("-O2",)), ("x86_64", FAST)]
)
def test_every_instruction_unwinds_to_the_registers_that_main_had(scry, tmp_path, layout, arch, flags):
    """Compact unwind holds only in the bodies of functions, and this passes prologues and epilogues."""
    kept = {"arm64": "sp x19 x20 x21 x22 x23 x24 x29", "x86_64": "rsp rbx rbp r12 r13 r14 r15"}[arch].split()
    show = f'printf "kept {" %lx" * len(kept)}\\n", {", ".join(f"${name}" for name in kept)}'
    (tmp_path / "steps").write_text(f"while $pc != $back\nframe function main\n{show}\nframe 0\nstepi\nend\n")
    with debugserver(layout(arch, *flags)) as (address, _):
        start = [f"target remote {address}", "tbreak *settle", "continue", "up", "set $back = $pc", "down"]
        result = scry(layout(arch, *flags).program.file, *start, "source steps")
    states = re.findall(r"^kept .*", result.text, re.MULTILINE)
    assert len(states) > 100
    assert len(set(states)) == 1, result.text[-3000:]
