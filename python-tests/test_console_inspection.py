"""Looking at a stopped program. Where the text is meant to be GDB's, it is compared with GDB's."""

import os
import re
import shutil

import pytest

from harness import PROGRAMS, execute, line_of, require

SOURCE = "console/shapes.c"
IN_AREA = line_of(SOURCE, "// in area")
AREA_RETURNS = line_of(SOURCE, "// area returns")
STOP = [f"break {AREA_RETURNS}", "run"]

LIKE_GDB = {
    "frames": [
        "bt",
        "bt 2",
        "bt -1",
        "up",
        "info args",
        "info locals",
        "down",
        "down",
        "frame 2",
        "up",
        "frame 9",
    ],
    "full": ["bt full", "frame function measure", "frame apply all -q print 1", "faas print scale"],
    "x": [
        "x/10dw numbers",
        "x",
        "x/3xb numbers",
        "x/2xg numbers",
        "x/3s words",
        "x/4c words",
        "x/-2dw numbers+4",
    ],
    "x-errors": ["x/x 0", "print/2x 1"],
    "print": [
        "print/x numbers",
        "output shape->corner",
        "print",
        "print $$2",
        "call scale",
        "whatis shape",
        "ptype point_t",
    ],
    "find": [
        "find numbers, +sizeof(numbers), 30, 40",
        "print $numfound",
        "find /b words, +13, 't'",
        "find numbers, +8, 99",
    ],
    "list": [
        "list",
        "list",
        "list -",
        "list 1,3",
        "list ,2",
        "list 30,",
        "list 999",
        "list 5",
        "search numbers",
        "rev point",
    ],
    "lines": [
        f"info line {IN_AREA}",
        "info line measure",
        "info symbol main",
        "info symbol &numbers[1]",
        "info address numbers",
    ],
    "disassemble": ["disassemble", "x/3i $pc", "disassemble /r main, +4"],
    # Left alone, the parity flag would follow the address of the stack.
    "registers": ["set $eflags = 0x246", "info registers rip eflags"],
    "breakpoints": [
        "tbreak main",
        "b measure if scale == 2",
        "ignore 1 5",
        "disable 2",
        "watch total",
        "info b",
        "delete 9",
    ],
    "signals": ["handle SIGUSR1 nostop nopass", "info signals SIGUSR1", "handle SIGUSR1 sometimes"],
    "moving": [
        "delete",
        "finish",
        "next 3",
        "step",
        "stepi",
        "until",
        "advance 37",
        "continue",
        "bt",
    ],
}


def comparable(transcript):
    """The text after the set-up, without what differs from run to run or between the two on purpose."""
    text = re.sub(r"\tcondition tested .*\n", "", transcript.text.split("---\n", 1)[1])
    return re.sub(r"0x7ff[0-9a-f]{9}|process \d+", "_", text).splitlines()


@pytest.mark.parametrize("commands", LIKE_GDB.values(), ids=LIKE_GDB)
def test_like_gdb(scry, gdb, shapes, commands):
    script = [*STOP, "echo ---\\n", *commands]
    assert comparable(scry(shapes, *script)) == comparable(gdb(shapes, *script))


def test_displays(scry, shapes):
    commands = ["display scale", "display/x numbers[0]", "display/2dw numbers", "finish", "undisplay 2 3"]
    scry(shapes, *STOP, *commands, "info display", "continue").expect(
        r"^1: scale = 1\n2: /x numbers\[0\] = 0xa\n3: x/2dw numbers\n0x\w+ <numbers>:\t10\t20$",
        r"// calls area\n2: ",
        r"^1:   y  scale \(cannot be evaluated in the current context\)$",
        r"// area returns\n1: scale = 1\n\Z",
    )


def test_a_display_of_a_register_follows_into_other_functions(scry, shapes):
    scry(shapes, *STOP, "display/i $pc", "finish").expect(r"^=> .*<area\+", r"^1: x/i \$pc\n=> .*<measure\+")


def test_edit_passes_the_file_as_one_word(scry, build, tmp_path):
    source = shutil.copy(PROGRAMS / SOURCE, tmp_path / "a b;$(c).c")
    assert scry(build(source), "edit area", env={"EDITOR": "printf [%s]"}).text == f"[+19][{source}]"


def test_strings_backwards(scry, shapes):
    scry(shapes, "x/-2s words + sizeof words").expect(r'\A.*<words\+4>:\t"two"\n.*"three"\n\Z')


def test_rbreak_sets_one_breakpoint_for_each_function(scry, shapes):
    out = scry(shapes, r"rbreak shapes.c:^\(area\|me\)", "delete 2", "run")
    out.expect(r"^Breakpoint 1 at .*\nstatic int area", "^Breakpoint 2 at", "^Breakpoint 1, area").reject(
        "Breakpoint 3"
    )


def test_symbol_listings(scry, shapes):
    commands = [
        r"info functions ^\(area\|measure\|_start\)$",
        r"info variables -t int ^\(tot\|num\)",
        "info types point",
    ]
    scry(shapes, *commands, "info scope area", "info address area", "info sources shapes").expect(
        r"^File .*shapes\.c:\n19:\tstatic int area\(struct shape \*, int\);\n25:\tstatic int measure",
        r"^Non-debugging symbols:\n0x[0-9a-f]{16}  _start$",
        r"^14:\tint numbers\[8\];\n16:\tstatic int total;$",
        r"^4:\tstruct point;\n6:\ttypedef struct point point_t;$",
        r"^Symbol scale is a variable at offset -\d+ from the frame base, length 4\.$",
        r'^Symbol "area" is a function at address 0x',
        r"^/.*/shapes\.c$",
    )


def test_status(scry, shapes):
    commands = [
        "info program",
        "info source",
        "info frame",
        "info sharedlibrary",
        "info proc",
        "info proc map",
    ]
    scry(shapes, *STOP, *commands, "info auxv", "info files", "info inferiors", "show convenience").expect(
        r"^It stopped at breakpoint 1\.$",
        r"^Contains 39 lines\.\nSource language is c\.\nProducer is GNU C",
        r"^Stack level 0, frame at 0x\w+:\n rip = 0x\w+ in area ",
        r"^0x\w+  0x\w+  Yes.*libc\.so\.6$",
        rf"^exe = '{shapes}'$",
        r"r-x +\S+/shapes$",
        r"AT_PAGESZ .* 4096$",
        r" is \.text$",
        r"^\* 1 +process \d+ +1 \(native\)",
        r"^\$bpnum = 1$",
    )


def test_listing_before_the_program_runs(scry, shapes):
    scry(shapes, "list", "list area", "list shapes.c:2,2", "list numbers", "list nothing").expect(
        r"^32\tint main",
        r"^19\tstatic int area",
        r"^2\t#include <stdlib",
        r"^14\tint numbers",
        '"nothing" not defined',
    )


def test_disassembly_with_source(scry, shapes):
    out = scry(shapes, "disassemble /s area", "set disassembly-flavor intel", "x/i area")
    out.expect(
        r"^19\tstatic int area", r"<\+0>:\tpush +%rbp", rf"^{IN_AREA}\t", "^End of", r"<area>:\tpush +rbp"
    )


def test_memory_to_and_from_files(scry, shapes, tmp_path):
    commands = ["dump memory bytes numbers numbers+2", "append value bytes numbers[7]"]
    out = scry(shapes, *STOP, *commands, "restore bytes binary numbers+4", "print numbers")
    assert (tmp_path / "bytes").read_bytes() == b"".join(n.to_bytes(4, "little") for n in (10, 20, 80))
    assert out.values == ["{10, 20, 30, 40, 10, 20, 80, 80}"]


def test_saved_breakpoints_come_back(scry, shapes):
    commands = [
        "break area if scale > 1",
        "commands",
        "if 1",
        "bt",
        "end",
        "end",
        "ignore 1 2",
        "tbreak shapes.c:28",
    ]
    commands += ["disable 2", 'dprintf measure,"%d\\n", scale', "catch syscall write", "watch total"]
    first = scry(shapes, *commands, "save breakpoints saved", "info breakpoints")
    second = scry(shapes, "source saved", "info breakpoints")
    first.expect(
        "stop only if scale > 1",
        "ignore next 2 hits",
        "^          bt$",
        r"^2 +breakpoint +del +n",
        "^5 +hw watch",
    )
    assert first.text.split("Num ")[1] == second.text.split("Num ")[1]


def test_threads(scry, build):
    commands = [
        "info threads",
        "thread 2",
        "thread name mine",
        "thread find mine",
        "thread apply all -q print $_thread",
    ]
    commands += ["thread", "tfaas print name", "thread 9", "thread apply 1 bt"]
    out = scry(build("console/workers.c"), "break ready", "run", *commands).reject("\x1b")
    out.expect(
        r'^Thread 1 "workers" hit Breakpoint 1, ready',
        r'^\* 1 +Thread \S+ "workers" +ready \(\)',
        r'^  3 +Thread \S+ "esc\\033\[2J"',
        r"^\[Switching to thread 2 ",
        r"^Thread 2 has target name 'mine'$",
        r"^\$1 = 3\n\$2 = 2\n\$3 = 1\n\[Current thread is 2 ",
        r"^Unknown thread 9\.$",
        r"^Thread 1 \(.*\):\n#0  ready",
    )


def test_the_programs_text_cannot_drive_the_terminal(scry, shapes):
    out = scry(
        shapes, *STOP, "print hostile", 'printf "%s\\n", hostile', "x/s hostile", 'printf "\\e[1m%d\\n", 1'
    )
    assert out.text.count(r"\033]0;owned") == 3
    assert out.text.endswith("\n\x1b[1m1\n")


@pytest.fixture
def moved(build, tmp_path):
    """A program whose source has since moved from old/ to new/."""
    (tmp_path / "old").mkdir()
    program = build(shutil.copy2(PROGRAMS / SOURCE, tmp_path / "old"))
    (tmp_path / "old").rename(tmp_path / "new")
    return program


@pytest.mark.parametrize("remedy", ["directory new", "set substitute-path {0}/old {0}/new", "cd new"])
def test_moved_sources(scry, moved, tmp_path, remedy):
    out = scry(moved, "tbreak area", "run", remedy.format(tmp_path), "frame")
    out.expect(rf"^{IN_AREA}\t.*shapes\.c: No such file or directory\.$", "// in area$").reject("more recent")


def test_an_edited_source_is_pointed_out_once(scry, moved, tmp_path):
    source = tmp_path / "new/shapes.c"
    source.write_bytes(
        b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n").replace(b"in area", b"\x1b[2J\xff")
    )
    os.utime(source, (0, moved.stat().st_mtime + 60))
    out = scry(moved, "directory new", "list 1,1", f"list {IN_AREA},{IN_AREA}")
    out.expect(
        r"\Awarning: Source file is more recent than executable\.$",
        r"^1\t#include <stdio\.h>\n.*// \\033\[2J.\n\Z",
    )


def test_rusts_library_source_comes_from_the_matching_toolchain(scry, build, tmp_path):
    (tmp_path / "push.rs").write_text("fn main() { Vec::new().push(1); }\n")
    program = build(tmp_path / "push.rs")
    version = execute([require("rustc"), "-vV"], tmp_path).text
    for name, reported in (("a", "commit-hash: 0000"), ("b", version), ("c", "commit-hash: 1111")):
        toolchain = tmp_path / "rustup/toolchains" / name
        source = toolchain / "lib/rustlib/src/rust/library/alloc/src/vec/mod.rs"
        source.parent.mkdir(parents=True)
        source.write_text(f"// of toolchain {name}\n")
        (toolchain / "bin").mkdir()
        (toolchain / "bin/rustc").write_text(f"#!/bin/sh\necho '{reported}'\n")
        (toolchain / "bin/rustc").chmod(0o755)
    out = scry(program, "list alloc/src/vec/mod.rs:1,1", env={"RUSTUP_HOME": str(tmp_path / "rustup")})
    assert out.text == "1\t// of toolchain b\n"


def test_saved_breakpoints_keep_every_option(scry, shapes):
    commands = ["breakpoint set -r ^measure$ -o true -x 1", "break area", "enable once 3"]
    first = scry(
        shapes, "start", *commands, "condition -force 3 absent", "save breakpoints saved", "info break"
    )
    second = scry(shapes, "start", "source saved", "info break")
    first.expect(r"^2 +breakpoint +del ", "only in thread 1", r"^3 +breakpoint +dis ", "only if absent")
    assert first.text.split("Num ")[1] == second.text.split("Num ")[1]


def test_registers_have_their_names_before_the_program_runs(scry, build):
    scry(build("console/shapes.c", "-O2", "-fno-inline"), "info scope main").expect("argc", r"in \$rdi$")


def test_examining_backwards_shows_nothing_from_the_address_on(scry, shapes):
    out = scry(shapes, "x/-1000i _init + 4", "echo @", "x/-3i _init")
    out.expect(r"<_init>:.*\n@No instruction is known before")


def test_restore_reads_no_further_than_its_end(capped, shapes):
    out = capped(shapes, "start", "restore /dev/zero binary numbers 4 12", "print numbers")
    assert out.values == ["{10, 0, 0, 40, 50, 60, 70, 80}"]


def test_options_are_read_whole_or_refused(scry, shapes):
    commands = ["print -elements -1 -pretty -- 6", "thread backtrace -c 1 all", "frame variable -la"]
    out = scry(shapes, "break area", "run", *commands)
    out.expect("= 6$", "^#0 ", 'Option "-la" takes no value').reject("^#1 ")


@pytest.mark.parametrize(
    ("redirection", "complaint"),
    [("2>&-", "cannot be closed"), ("2>&log", "followed by a descriptor"), ("1>&4", "Bad file")],
)
def test_a_redirection_that_cannot_be_made_is_refused(scry, shapes, redirection, complaint):
    scry(shapes, f"run {redirection}").expect(complaint).reject("exited")


def test_arguments_expand_in_the_programs_environment(scry, build):
    out = scry(build("console/surroundings.c"), "unset environment", "run a$COLOUR", env={"COLOUR": "red"})
    out.expect(r"^arg\[a\]$")
