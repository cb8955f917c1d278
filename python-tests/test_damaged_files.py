"""Files that are truncated, corrupt, of another build, or overwritten while they are in use."""

import lzma
import os
import shutil
import struct
import zlib

import pytest

from harness import PROGRAMS, execute, require

SOURCE = PROGRAMS / "console/shapes.c"


@pytest.fixture
def shell(tmp_path):
    """Runs a script beside a copy of shapes.c and another version of it, other.c."""
    shutil.copy(SOURCE, tmp_path)
    other = "int added(int x) { return 7 * x; }\n" + SOURCE.read_text().replace("{10, 20", "{11, 21")
    (tmp_path / "other.c").write_text(other)

    def run(script):
        done = execute(["sh", "-ec", script], tmp_path)
        assert done.status == 0, done.text

    return run


def section_header(data, name):
    """Where a section's header is, and then the section's own offset and size."""
    (table,), (count, names) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<2H", data, 60)
    (strings,) = struct.unpack_from("<Q", data, table + 64 * names + 24)
    for at in range(table, table + 64 * count, 64):
        if data.startswith(name.encode() + b"\0", strings + struct.unpack_from("<I", data, at)[0]):
            return at, *struct.unpack_from("<2Q", data, at + 24)
    raise KeyError(name)


def with_section(data, name, contents, flags=0):
    """The file with new contents for one section."""
    changed = bytearray(data + contents)
    struct.pack_into("<4Q", changed, section_header(data, name)[0] + 8, flags, 0, len(data), len(contents))
    return changed


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_truncated_program_keeps_its_exported_symbols(shell, scry, tmp_path, style):
    shell(f"gcc -g -rdynamic -Wl,--hash-style={style} shapes.c -o prog")
    size = (tmp_path / "prog").stat().st_size
    os.truncate(tmp_path / "prog", size - 3000)
    commands = ["break area", "break main", "run", "bt", "print (int[2]) numbers"]
    scry("prog", *commands).reject("Build it with -g").expect(
        f"warning: .*prog: the file is truncated: it has {size - 3000} of {size} bytes",
        r"^#0 .* in main \(\)$",
        r"= \{10, 20\}$",
    )


def test_a_damaged_section_is_named_and_the_rest_is_used(shapes, capped, tmp_path):
    data = shapes.read_bytes()
    beyond, lines = bytearray(data), bytearray(data)
    struct.pack_into("<Q", beyond, section_header(data, ".debug_info")[0] + 32, 1 << 40)
    _, offset, size = section_header(data, ".debug_line")
    lines[offset + size - 40 : offset + size] = b"\xff" * 40
    for name, contents in {"beyond": beyond, "lines": lines, "short": data[:200]}.items():
        (tmp_path / name).write_bytes(contents)
    commands = ["file beyond", "break area", "delete", "file lines", "info line area", "print numbers[1]"]
    capped(None, *commands, "file short").expect(
        r"warning: .*beyond: its section \.debug_info lies beyond the end of the file",
        r"^Breakpoint 1 at 0x\w+$",
        "warning: .*lines: the line table at 0x0 is corrupt",
        "= 20$",
        "short: the file is truncated or corrupt within its program headers",
    )


def test_decompression_bombs_are_refused(shapes, shell, capped, tmp_path):
    header = struct.pack("<IIQQ", 1, 0, 32 << 30, 1)
    compressed = with_section(shapes.read_bytes(), ".debug_info", header + zlib.compress(b"\0"), flags=0x800)
    (tmp_path / "claims").write_bytes(compressed)
    (tmp_path / "zeros.xz").write_bytes(lzma.compress(bytes(70 << 20), preset=0))
    shell(f"objcopy --strip-all --add-section .gnu_debugdata=zeros.xz {shapes} grows")
    capped(None, "file claims", "print (int) numbers", "file grows", "info address main").expect(
        f"cannot inflate .debug_info: it claims to hold {32 << 30} bytes, over the limit",
        "cannot read .gnu_debugdata: it inflates to over the limit",
    ).expect("= 10$")


def test_a_core_of_another_build_is_reported_without_build_ids(shell, scry):
    shell(
        "for name in shapes other; do gcc -g -Wl,--build-id=none $name.c -o $name; done; strip shapes -o bare"
    )
    scry("bare", "set breakpoint pending on", "break printf", "run", "gcore core")
    scry("shapes", flags=["-c", "core"]).expect("^#0 .*printf").reject("not the program")
    scry("core").expect("core: this is a core file")
    scry("other", flags=["-c", "core"]).expect("other is not the program that this process runs")


def test_a_source_is_judged_by_its_checksum(shell, scry, tmp_path):
    shell(f"{require('clang-19')} -g shapes.c -o prog")
    (tmp_path / "shapes.c").write_bytes(b"\xef\xbb\xbf" + SOURCE.read_bytes().replace(b"\n", b"\r\n"))
    scry("prog", "list area").expect("static int area").reject("warning")
    shell("cp other.c shapes.c; touch -d 2001-01-01 shapes.c")
    scry("prog", "list area").expect(r"warning: Source file .*shapes\.c is not the one that was compiled")


def test_an_overwritten_file_gives_no_wrong_answer(shell, scry):
    shell(
        """echo 'char padding[1 << 20] = {1};' > padding.c
        for name in shapes other; do gcc -g $name.c padding.c -o $name; done
        cp shapes prog; cp shapes same; cp shapes prog.debug
        objcopy --strip-all --add-gnu-debuglink=prog.debug shapes bare"""
    )
    out = scry(
        "prog",
        "break area",
        "shell cp same prog",
        "print numbers[0]",
        "shell cp other prog",
        "print numbers[0]",
        "run",
    )
    out.expect(
        "= 10$",
        "prog has been overwritten, so the program has been read again",
        "= 11$",
        "area .* at other.c",
    )
    assert out.text.count("has been overwritten") == 1
    scry("bare", "break area", "run", "shell cp other prog.debug", "bt", "continue").expect(
        r"prog\.debug has been overwritten, so what had not yet been read from it is lost", "^Breakpoint 1, "
    ).reject(r"other\.c")


def test_a_core_that_is_overwritten_is_no_longer_read(shell, scry):
    shell("gcc -g shapes.c -o prog")
    scry("prog", "break area", "run", "gcore core", "next", "gcore later")
    scry("prog", "shell touch core", "x/x $sp - 0x8000", flags=["-c", "core"]).expect(r":\t0x").reject("gone")
    out = scry("prog", "shell cp later core", "x/x $sp - 0x8000", flags=["-c", "core"])
    out.expect("The core file is gone: it has been overwritten").reject(r":\t0x")
