"""Mach-O files without a process: symbols, dSYM bundles, debug maps and universal files."""

import os
import random
import shutil

import pytest

from harness import ROOT, TIMEOUT_S, execute, line_of, require
from macho import ARCHES, SOURCES, build_ledger, compile_object, link, tool

FAULT = line_of("darwin/ledger.c", "/* fault */")
VISIT = line_of("darwin/tally.c", "/* visit */")
QUESTIONS = [
    "break crash",
    f"break tally.c:{VISIT}",
    "print first",
    "print *first.next",
    "print chosen",
    "print foreign",
    "print &visits",
    "print settle::settled",
    "ptype struct entry",
    "info address errors",
    "info functions ^[a-z_]*$",
    "info scope tally",
    "info line settle",
    "disassemble /s main",
    "break never_called",
    "break unused_first",
]


@pytest.mark.parametrize(("arch", "flags"), [("arm64", "-O0"), ("arm64", "-O2 -gdwarf-5"), ("x86_64", "-O2")])
def test_the_debug_map_and_the_dsym_give_the_same_answers(scry, tmp_path, arch, flags):
    program = build_ledger(tmp_path / "my build é", arch, *flags.split())
    mapped = scry(program, *QUESTIONS).reject("warning")
    mapped.expect(
        rf"Breakpoint 1 at 0x1000\w+: file \S*ledger\.c, line {FAULT}\.",
        rf"Breakpoint 2 at 0x1000\w+: file \S*tally\.c, line {VISIT}\.",
        r'\$1 = \{label = 0x1000\w+ "salary", amount = 2500, next = 0x1000\w+ <last>\}',
        r'\$2 = \{label = 0x1000\w+ "rent", amount = -700, next = 0x0\}',
        r"\$3 = .* 0x1000\w+ <tally>",
        r"\$4 = .* 0x0$",
        r"\$5 = \(long \*\) 0x1000\w+ <visits>",
        r"\$6 = 5",
        r'"errors" is a thread-local variable at offset 0x4 ',
        r"<dlopen@plt>",
        r'Function "never_called" not defined',
        r'Function "unused_first" not defined',
    )
    tool(program.parent, "dsymutil-19", program)
    (program.parent / "ledger.o").unlink()
    (program.parent / "libtally.a").unlink()
    assert scry(program, *QUESTIONS).text == mapped.text

    tool(program.parent, "llvm-strip-19", program)
    scry(program, "break crash", "print last.amount").expect(f"line {FAULT}", r"= -700$")
    scry(f"{program}.dSYM", "info line crash").expect(r"Line \d+ of .*ledger\.c")


def test_a_dsym_of_another_build_is_named_and_ignored(scry, tmp_path):
    tool(tmp_path, "dsymutil-19", build_ledger(tmp_path, "arm64", "-O2"))
    theirs = tool(tmp_path, "llvm-dwarfdump-19", "--uuid", "ledger").split()[1]
    program = build_ledger(tmp_path, "arm64", "-O0")
    ours = tool(tmp_path, "llvm-dwarfdump-19", "--uuid", "ledger").split()[1]
    result = scry(program, "break crash")
    result.expect(rf"ledger\.dSYM/\S+ \(UUID {theirs}\) does not match \S+ \(UUID {ours}\)").expect(
        f"line {FAULT}"
    )


@pytest.mark.parametrize("dated", [True, False])
def test_a_changed_or_missing_object_is_reported_and_a_moved_one_is_found(scry, tmp_path, dated):
    built = build_ledger(tmp_path / "built", "x86_64", dated=dated).parent.rename(tmp_path / "moved")
    program = built / "ledger"
    scry(program, "break crash", "break tally").expect(f"line {FAULT}", r"tally\.c").reject("warning")

    compile_object(built, "x86_64", "ledger.c", "-g", "-O1")
    later = program.stat().st_mtime + 60
    os.utime(built / "ledger.o", (later, later))
    result = scry(program, "break crash", "break tally", "print first.amount")
    result.expect(r"ledger\.o has changed since the link").expect(r"Breakpoint 1 at \w+$", r"tally\.c")
    assert not result.values

    (built / "libtally.a").unlink()
    scry(program, "break tally").expect(r"libtally\.a\(tally\.o\) is missing")


def test_a_universal_file_has_a_slice_for_each_architecture(scry, tmp_path):
    slices = [build_ledger(tmp_path / arch, arch) for arch in ARCHES]
    tool(tmp_path, "llvm-lipo-19", "-create", *slices, "-output", "ledger")
    commands = [f"set architecture {arch}" for arch in ("i386:x86-64", "aarch64")]
    commands = [
        each
        for choice in commands
        for each in (choice, "x/i crash", "print first.next->label", "info line tally")
    ]
    expected = [r"push\s+%rbp", '"rent"', r"tally\.c", r"sub\s+sp", '"rent"', r"tally\.c"]
    scry("ledger", *commands).expect(*expected).reject("warning")

    (tmp_path / "lipo").symlink_to(require("llvm-lipo-19"))
    tool(tmp_path, "dsymutil-19", "ledger", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    for arch in ARCHES:
        shutil.rmtree(tmp_path / arch)
    scry("ledger", *commands).expect(*expected).reject("warning")


def test_stripped_code_never_takes_a_neighbours_name(scry, tmp_path):
    program = link(
        tmp_path,
        "arm64",
        "ledger",
        *(compile_object(tmp_path, "arm64", it, "-fcommon") for it in ("ledger.c", "tally.c")),
    )
    address = scry(program, "print (long)&crash").values[0]
    scry(program, f"info symbol {address} + 4").expect(r"^crash \+ 4 in section \.text")
    tool(tmp_path, "llvm-strip-19", "-x", program)
    scry(program, f"info symbol {address} + 4", "info symbol main").expect(
        "No symbol matches", r"^main in section"
    )


def test_cpp_has_one_copy_of_what_is_inline_and_its_vtables_are_bound(scry, tmp_path):
    objects = [
        compile_object(tmp_path, "arm64", it, "-g", "-std=c++17", "-fno-rtti")
        for it in ("shapes.cpp", "measure.cpp")
    ]
    result = scry(
        link(tmp_path, "arm64", "shapes", *objects),
        "break geometry::Square::corners",
        "break twice<int>",
        "print *favourite",
        "print geometry::made",
        "print 'measure.cpp'::own",
        "print unit",
        "print (int)geometry::Unit::metre",
    )
    result.expect(rf"shapes\.h, line {line_of('darwin/shapes.h', '// corners')}\.", r"shapes\.h, line \d+\.")
    result.expect("side = 7").reject("locations")
    assert result.values[1:] == ["11", "2", "geometry::Unit::metre", "39"]


def test_rust_is_read_from_its_objects_and_the_standard_librarys_archives(scry, tmp_path):
    for library in ("System", "c", "m", "iconv"):
        stub = "--- !tapi-tbd\ntbd-version: 4\ntargets: [ arm64-macos ]\n"
        stub += "install-name: /usr/lib/libSystem.B.dylib\n...\n"
        (tmp_path / f"lib{library}.tbd").write_text(stub)
    options = ["split-debuginfo=unpacked", f"linker={require('ld64.lld-19')}", "linker-flavor=ld64.lld"]
    options += ["link-args=-undefined dynamic_lookup -fixup_chains"]
    rustc = [
        "rustc",
        "--target=aarch64-apple-darwin",
        "-g",
        "-L.",
        *(f"-C{it}" for it in options),
        SOURCES / "stock.rs",
    ]
    cache = {"XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", "")}
    built = execute([ROOT / "scripts/cross-rust.sh", *rustc], tmp_path, env=cache, timeout=10 * TIMEOUT_S)
    assert built.status == 0, built.text
    scry("stock", "break describe", "print stock::SHELF", "break std::env::args", "list stock::main").expect(
        rf"stock\.rs, line {line_of('darwin/stock.rs', '// describe')}\.",
        r'Crate ?\{ ?count: 12 ?\}, \S*Loose\("bolts"\)',
        r"env\.rs, line \d+",
        r"println!",
    )


def test_damaged_files_give_errors_and_never_a_crash(scry, tmp_path):
    program = build_ledger(tmp_path, "arm64", "-O2")
    whole, rng = program.read_bytes(), random.Random(8)
    (tmp_path / "short").write_bytes(whole[:200])
    (tmp_path / "narrow").write_bytes(b"\xce" + whole[1:])
    scry(None, "file short", "file narrow", "file ledger.o").expect(
        "headers are damaged", "only 64-bit", "object file"
    )
    places = [at for at, byte in enumerate(whole) if byte]
    commands = []
    for index in range(150):
        damaged = bytearray(whole)
        for at in rng.sample(places, 6):
            damaged[at] = rng.choice([0, 0xFF, rng.randrange(256)])
        (tmp_path / f"damaged{index}").write_bytes(damaged)
        commands += [
            f"file damaged{index}",
            "print first",
            "info line tally",
            "x/30i main",
            "info address depth",
        ]
    scry(None, *commands).expect("amount = 2500")
