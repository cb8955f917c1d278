"""Minidumps: those that Wine writes, those that LLDB writes on Linux, and those of other machines."""

import contextlib
import functools
import random
import re
import shutil
import struct

import pytest

from dap_client import Client
from harness import PROGRAMS, SCRY, execute, line_of, require
from mi_client import Debugger
from pe_images import BASE, build_bare, emulated, header_field
from wine import ON_WINE

CRASH = rf"settle \(.*nowhere=0x10\) at .*ledger.c:{line_of('windows/ledger.c', '// crashes')}$"
EXCEPTION = r"Exception 0xc0000005 \(EXCEPTION_ACCESS_VIOLATION\) at 0x\w+, writing 0x10"


def streams_of(data):
    """Where each kind of stream starts."""
    return {kind: at for kind, _, at in struct.iter_unpack("<3I", data[32 : 32 + 12 * data[8]])}


@pytest.fixture(scope="module")
def crashed(wine):
    """The program and a dump of its crash."""

    @functools.cache
    def make(level="-O0", kind="normal", mode="crash"):
        program = wine.ledger(level)
        assert wine.run(program, mode, kind).status == 0
        return program, (program.parent / "crash.dmp").rename(program.parent / f"{mode}-{kind}.dmp")

    return make


def from_elsewhere(dump, folder):
    """A copy of a dump as if from a real Windows: no path in it leads anywhere, and ntdll.dll is another."""
    data = dump.read_bytes().replace("Z:\\".encode("utf-16le"), "D:\\".encode("utf-16le"))
    copy = folder / "crash.dmp"
    copy.write_bytes(data.replace("ntdll.dll".encode("utf-16le"), "NTDLX.DLL".encode("utf-16le")))
    return copy


@ON_WINE
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_small_dump_gives_the_frames_that_lldb_does(crashed, scry, tmp_path, level):
    program, dump = crashed(level)
    commands = ["bt", "print *entry", "print balance", "print own_number", "thread 2", "bt", "continue"]
    seen = scry(None, f"file {program}", f"core-file {dump}", *commands).expect(
        r"^This minidump holds \d+ KiB of the process's memory. The rest is absent",
        rf"^Program terminated with signal SIGSEGV, Segmentation fault.\n{EXCEPTION}\.$",
        rf"^#0 .*{CRASH}",
        # The string is in the image, and not in the dump.
        r'^\$1 = \{id = 12, amount = 2.5, note = 0x\w+ "rent"\}$',
        r"^Cannot access memory at address 0x\w+\nThe dump does not hold thread-local variables.$",
        r"^#0 .* in NtDelayExecution \(\) from C:\\windows\\system32\\ntdll.dll$",
        r" in park \(.*\n.* in clerk \(.*\n.* in BaseThreadInitThunk ",
        r" in RtlUserThreadStart .*\nThe program is not",
    )
    lldb = execute([require("lldb-19"), "-b", "-x", program, "-c", dump, "-o", "bt"], tmp_path).text
    theirs = re.findall(r"frame #\d: 0x0*(\w+) ledger.exe`(settle|main)\(.* at ledger.c:(\d+)", lldb)
    ours = re.findall(r"^#\d +(?:0x0*(\w+) in )?(settle|main) \(.*ledger.c:(\d+)$", seen.text, re.MULTILINE)
    assert [frame[1:] for frame in ours[-2:]] == [frame[1:] for frame in theirs[-2:]]
    assert ours[-1] == theirs[-1]


@ON_WINE
def test_read_only_data_from_a_file_is_relocated_and_imports_are_absent(crashed, scry):
    program, dump = crashed()
    listed = scry(program, f"core-file {dump}", "info sharedlibrary late")
    text = int(re.search(r"^(0x\w+) .*late.dll$", listed.text, re.MULTILINE)[1], 16)
    linked = int(re.search(r"0x\w+", scry(program.parent / "late.dll", "print &plugin_labels").text)[0], 16)
    assert text != 0x180001000
    moved = linked - 0x180001000 + text
    imports = 0x140000000 + header_field(program, 24 + 112 + 8 * 12)
    scry(program, f"core-file {dump}", f"print *(char *(*)[2]) {moved}", f"x/gx {imports}").expect(
        r'^\$1 = \{0x\w+ "first", 0x\w+ "second"\}$', rf"Cannot access memory at address {imports:#x}"
    )


@ON_WINE
def test_a_full_dump_has_the_heap_thread_locals_and_the_dlls_themselves(crashed, scry, tmp_path):
    program, dump = crashed(kind="full")
    dump = from_elsewhere(dump, tmp_path)
    commands = ["print *on_heap", "print balance", "print own_number", "thread 2", "print own_number", "bt"]
    script = [word for command in commands for word in ("-ex", command)]
    seen = scry.invoke("-nx", "-batch", *script, program, dump)
    assert seen.values == ["99", "153", "7", "21"]
    seen.expect(" in clerk ", r" in RtlUserThreadStart \(\) from .*NTDLX.DLL$")
    seen.reject("absent", "No symbols", "Backtrace stopped")
    dump.unlink()


@ON_WINE
def test_files_are_found_in_a_store_and_other_builds_are_refused(crashed, wine, scry, tmp_path):
    program, dump = crashed()
    dump, other = from_elsewhere(dump, tmp_path), wine.ledger("-O2")
    entry = tmp_path / "store/ledger.exe" / f"{header_field(program, 8):08X}{header_field(program, 80):x}"
    entry.mkdir(parents=True)
    for file in (program, program.with_suffix(".pdb")):
        shutil.copy(file, entry)
    scry(
        other,
        *[f"core-file {dump}", "bt", "info sharedlibrary plugin\\|NTDLX", "thread 2", "bt"],
        *["thread 1", f"set solib-search-path {tmp_path}/store", "bt"],
    ).expect(
        r"warning: .*ledger-O2/ledger.exe is not the build of D:\\.*ledger.exe that the process ran",
        r"warning: No symbols for D:\\.*plugin.dll: .*ledger-O2/plugin.dll is another build of it",
        r"warning: No symbols for these system libraries.*: NTDLX.DLL\.$",
        r"^#0  0x\w+ in \?\? \(\) from D:\\.*ledger.exe$",
        r"^Backtrace stopped: the unwind tables of D:\\.*ledger.exe are needed, and its file is missing ",
        r"No +C:\\windows\\system32\\NTDLX.DLL \(its file was not found\)$",
        r"No +D:\\.*plugin.dll \(.* is another build of it\)$",
        # A leaf's caller is proved by the call instruction before its return address.
        r"^#0 .* from .*NTDLX.DLL\n#1 .* in Sleep ",
        rf"^#0 .*{CRASH}\n#1 .* in main ",
    )


@ON_WINE
def test_a_raised_exception_is_traced_back_through_the_system_s_dlls(crashed, scry):
    _, dump = crashed(mode="raise")
    scry.invoke("-nx", "-batch", "-ex", "bt", dump).expect(
        r"^Program terminated with signal SIGABRT, Aborted.\nException 0xe0001234 at 0x\w+\.$",
        r"^#0 .* in RaiseException .*\n#1 .* in main \(argc=3, ",
    )


@ON_WINE
def test_the_stack_is_searched_only_on_request(crashed, scry, tmp_path):
    program, dump = crashed(mode="raise")
    names = [name.encode("utf-16le") for name in ("kernelbase.dll", "elsewhere1.dll")]
    data = bytearray(dump.read_bytes().replace(*names))
    # The dump has the code around the pc, which may be enough to prove the caller. Move that away.
    streams = streams_of(data)
    [pc], [count] = (
        struct.unpack_from("<Q", data, streams[6] + 24),
        struct.unpack_from("<I", data, streams[5]),
    )
    for at in range(streams[5] + 4, streams[5] + 4 + 16 * count, 16):
        start, size = struct.unpack_from("<QI", data, at)
        if start <= pc < start + size:
            struct.pack_into("<Q", data, at, 0x1000)
    (tmp_path / "crash.dmp").write_bytes(data)
    scry(
        program, "core-file crash.dmp", "bt", "set backtrace scan on", "bt", "up", "info registers rbx"
    ).expect(
        r"^#0 .* from .*elsewhere1.dll\nBacktrace stopped: the unwind tables of",
        rf"^#1 .* in main .*ledger.c:{line_of('windows/ledger.c', '0xe0001234')}$",
        r"^rbx +<not saved>",
    )


@ON_WINE
def test_mi_and_dap_open_dumps(crashed, tmp_path):
    program, dump = crashed()
    with contextlib.closing(Debugger(SCRY, tmp_path, [program])) as mi:
        assert mi.ask(f"-target-select core {dump}")["payload"]["frame"]["func"] == "settle"
        assert len(mi("-thread-info")["threads"]) == 2
    with contextlib.closing(Client(tmp_path)) as editor:
        editor.request("initialize", adapterID="scry")
        editor.request("attach", program=str(program), coreFile=str(from_elsewhere(dump, tmp_path)))
        editor.request("configurationDone")
        stop = editor.event("stopped")
        exception = editor.request("exceptionInfo", threadId=stop["threadId"])
        assert (stop["reason"], exception["exceptionId"]) == ("exception", "EXCEPTION_ACCESS_VIOLATION")
        assert re.fullmatch(rf"Bad write of \*nowhere(?s:.*)\n{EXCEPTION}", exception["description"])
        modules = {module["name"]: module for module in editor.request("modules")["modules"]}
        assert modules["NTDLX.DLL"]["symbolStatus"] == "No symbols: its file was not found"
        assert modules["plugin.dll"]["path"] == str(program.parent / "plugin.dll")


@ON_WINE
def test_a_thread_that_was_given_the_registers_of_the_crash_is_left_out(crashed, scry, tmp_path):
    """Wine does that to a thread that writes the dump of another's crash."""
    program, dump = crashed()
    data = bytearray(dump.read_bytes())
    streams = streams_of(data)
    for thread in range(2):
        struct.pack_into("8s", data, streams[3] + 44 + 48 * thread, data[streams[6] + 160 :][:8])
    (tmp_path / "twice.dmp").write_bytes(data)
    seen = scry(program, "core-file twice.dmp", "info threads").expect("no registers for 1 of its 2 threads")
    assert len(re.findall(r"^[* ] \d+ .*settle", seen.text, re.MULTILINE)) == 1


@ON_WINE
def test_damaged_dumps_give_what_is_left(crashed, scry, tmp_path):
    program, dump = crashed()
    data, chance = dump.read_bytes(), random.Random(8)
    directory = [struct.unpack_from("<3I", data, 32 + 12 * index) for index in range(data[8])]
    exception = next(offset for kind, _, offset in directory if kind == 6)
    (tmp_path / "late.dmp").write_bytes(data[:exception])
    (tmp_path / "early.dmp").write_bytes(data[:100])
    scry(program, "core-file late.dmp", "thread 2", "bt", "core-file early.dmp").expect(
        "warning: The minidump is truncated or damaged",
        r" in park \(number=21\)",
        r'Cannot read the minidump "early.dmp": it is truncated or damaged, and no thread is left',
    )
    commands = []
    for index in range(25):
        damaged = bytearray(data)
        for _ in range(30):
            _, size, offset = chance.choice([(0, 128, 4), *directory[:-1]])
            damaged[offset + chance.randrange(min(size, 600))] = chance.choice(
                [0, 0xFF, chance.randrange(256)]
            )
        (tmp_path / f"{index}.dmp").write_bytes(damaged)
        commands += [f"core-file {index}.dmp", "thread apply all bt 2", "info registers"]
    scry(program, *commands, "print 1").expect(r"^\$1 = 1$")


@pytest.mark.parametrize(
    ("machine", "processor", "fields"),
    [
        ("aarch64", 12, {"pc": "Pc", "sp": "Sp", "x29": "Fp", "x30": "Lr", "x1": "X1", "cpsr": "Cpsr"}),
        ("i686", 0, {"eip": "Eip", "esp": "Esp", "ebp": "Ebp", "eax": "Eax", "ecx": "Ecx", "cs": "SegCs"}),
    ],
)
def test_dumps_of_other_machines(scry, tmp_path, machine, processor, fields):
    image = build_bare("windows/frames.c", tmp_path, machine)
    look = ["bt 3", f"info registers {' '.join(fields)}"]
    with emulated(image, machine) as socket:
        live = scry(image, f"target remote {socket}", "continue", *look, "x/160ub $sp")
    values = dict(re.findall(r"^(\w+) +(0x\w+) ", live.text, re.MULTILINE))
    pc, sp, *_ = values.values()
    facts = {
        "PROCESSOR": processor,
        "FAULT": pc,
        "REGISTERS": ", ".join(f".{fields[name]} = {value}" for name, value in values.items()),
        "STACK_START": sp,
        "STACK_SIZE": 160,
        "STACK": ", ".join(re.findall(r"^0x\w+.*:\t(.*)", live.text, re.MULTILINE)).replace("\t", ", "),
        "IMAGE_BASE": BASE,
        "IMAGE_SIZE": header_field(image, 80),
        "IMAGE_STAMP": header_field(image, 8),
    }
    (tmp_path / "facts.h").write_text("".join(f"#define {name} {value}\n" for name, value in facts.items()))
    clang = [require("clang-19"), f"--target={machine}-w64-mingw32", "-I.", "-I/usr/share/mingw-w64/include"]
    for step in (
        [*clang, "-c", PROGRAMS / "windows/minidump.c", "-o", "dump.obj"],
        [require("llvm-objcopy-19"), "--dump-section=.dump=crash.dmp", "dump.obj"],
    ):
        built = execute(step, tmp_path)
        assert built.status == 0, built.text

    dead = scry(None, "core-file crash.dmp", *look, "info threads").expect(
        EXCEPTION, r"^#0 .*crash \(nowhere=0x10, value=42\)", r"^#2 .* in start \(\)", '"größte"'
    )
    shown = r"^(?:#[12] .*|[a-z0-9]+ +0x\w+ .*)$"
    assert re.findall(shown, dead.text, re.MULTILINE) == re.findall(shown, live.text, re.MULTILINE)


def dump_with_lldb(program, style, folder):
    save = f"process save-core --plugin-name=minidump --style={style} crash.dmp"
    execute(
        [require("lldb-19"), "-b", "-x", "-o", "run", "-k", save, "-k", "kill", "-k", "quit", program], folder
    )


def test_a_container_is_not_called_corrupt_for_what_the_dump_lacks(build, scry, tmp_path):
    dump_with_lldb(build("windows/heap.cpp"), "stack", tmp_path)
    scry(None, "core-file crash.dmp", "print numbers").expect("std::vector is not all in the dump")


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_linux_dump(build, scry, tmp_path, level):
    dump_with_lldb(build("windows/linux_crash.c", level), "modified-memory", tmp_path)
    scry(None, "core-file crash.dmp", "bt", "print changed", "thread 2", "bt", "info proc mappings").expect(
        r"^Program terminated with signal SIGSEGV, Segmentation fault.\n#0 .*store \(.*value=42\)",
        r"^#1 .* in main ",
        r"^\$1 = 6$",
        r" in idle \(",
        r"\[heap\]",
    ).reject("warning")

    # The same file name, and another build id.
    other = shutil.copy(build("windows/linux_crash.c", level, "-O1"), tmp_path)
    scry(other, "core-file crash.dmp", "bt").expect("is not the build of", r"^#0 .*store \(.*value=42\)")
