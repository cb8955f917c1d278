"""Endless, deep and hostile input: types, expressions, commands and names."""

import re

from crafted_dwarf import AT_DATA, Entry, Expression, build_crafted
from harness import execute, require

BACK_TO_ITSELF = Expression(".byte 0x2f; .short -3")


def test_circular_types_and_endless_locations(capped, tmp_path):
    def members(ty, *names):
        return [Entry("member", type=ty, offset=0, **({"name": name} if name else {})) for name in names]

    types = [
        Entry("typedef", "alias", name="Alias", type="alias"),
        Entry("pointer", "pointer", type="pointer", size=8),
        Entry("array", "array", [Entry("range", count=2)], type="array"),
        Entry("struct", "nest", members("nest", "a", "b", "c", "d"), name="Nest", size=8),
        Entry("struct", "bare", members("bare", "", "", ""), size=8),
        Entry("struct", "heir", [Entry("base", type="heir", offset=0)] * 3, name="Heir", size=8),
    ]
    variables = [Entry("variable", name=ty.label, type=ty.label, location=AT_DATA) for ty in types]
    endless = Entry("variable", name="endless", type="int", location=BACK_TO_ITSELF)
    program = build_crafted(tmp_path / "prog", [*types, *variables, endless])
    commands = [f"{verb} {ty.label}" for ty in types for verb in ("print", "ptype/o")]
    capped(
        program,
        "set print max-depth 3",
        *commands,
        "print bare.no",
        "print heir.no",
        "print endless",
        "print 7",
    ).expect(
        "the type is circular",
        r"= \{a = \{a = \{a = \{\.\.\.\}",
        "^There is no member named no",
        "^There is no member named no",
        "exceeded maximum expression iterations",
        "= 7$",
    )


def test_a_name_that_demangles_to_terabytes_stays_mangled(capped, tmp_path):
    name = "_Z1f1A1BIS_S_E" + "".join(f"S0_IS{it}_S{it}_E" for it in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")
    program = build_crafted(tmp_path / "prog", [])
    execute([require("objcopy"), f"--redefine-sym=data={name}", program], tmp_path)
    capped(program, "info variables ^_Z1f").expect(f" {name}$")


def test_deep_and_long_commands_are_refused(shapes, capped, tmp_path):
    files = {
        "print " + "(" * 5000: "nested more than 200 levels",
        "print " + "a::" * 5000 + "b": "more than 200 parts",
        "if 1\n" * 70_000: "Blocks are nested more than 100 levels",
        "define twice\ntwice $arg0$arg0$arg0$arg0\nend\ntwice a": "longer than the limit of 256 KiB",
        "define again\nagain\nend\nagain": "call depth exceeded",
        "\x7fELF\0": "not a file of commands",
    }
    for index, text in enumerate(files):
        (tmp_path / str(index)).write_text(text)
    commands = [f"source {index}" for index in range(len(files))]
    capped(shapes, *commands, "source /dev/zero", "x/99999999999s 0x7000000", "print 7").expect(
        *files.values(), "larger than the limit of 64 MiB", "Cannot access memory .*\n.* = 7$"
    )


def test_names_cannot_drive_the_terminal(repl, tmp_path):
    names = ["evil\\033]0;title\\007", "evil\\302\\23331m", "evil\\342\\200\\256drawkcab", "evil_not"]
    entries = [Entry("variable", name=name, type="int", location=AT_DATA) for name in names]
    session = repl(build_crafted(tmp_path / "prog\x1b]0;path\x07", entries))
    session.child.logfile_read = shown = (tmp_path / "shown").open("w")
    session.run("info variables ^evil").expect(r"evil\\033]0;title\\007").expect(r"evil\\u202edrawkcab")
    session.run("info inferiors").expect(r"prog\\033]0;path")
    session.run("whatis evi\t").expect("type = int")
    shown.close()
    assert not re.search("\x1b]|[\x9b\u202e]", (tmp_path / "shown").read_text())
