"""Builds a program whose DWARF is spelled out entry by entry, for shapes that no compiler writes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import execute, require

TAGS = {
    "array": 0x01,
    "member": 0x0D,
    "pointer": 0x0F,
    "unit": 0x11,
    "struct": 0x13,
    "typedef": 0x16,
    "base": 0x1C,
    "range": 0x21,
    "scalar": 0x24,
    "variable": 0x34,
}
ATTRIBUTES = {
    "location": 0x02,
    "name": 0x03,
    "size": 0x0B,
    "low_pc": 0x11,
    "high_pc": 0x12,
    "language": 0x13,
    "count": 0x37,
    "offset": 0x38,
    "encoding": 0x3E,
    "type": 0x49,
}
CPP = 0x04
# `data` is a page whose every word points to the page.
PROGRAM = """
.globl main
main: ret
main_end:
.data
data: .rept 512; .quad data; .endr
.section .note.GNU-stack
"""


@dataclass(frozen=True)
class Expression:
    """A DWARF expression, as assembler directives."""

    text: str


AT_DATA = Expression(".byte 3; .quad data")
Attribute = int | str | Expression


class Entry:
    """An attribute that refers to another entry, or to code, gives its label."""

    def __init__(self, tag: str, label: str = "", children: Sequence["Entry"] = (), **attributes: Attribute):
        self.tag, self.label, self.children, self.attributes = tag, label, children, attributes

    def assembled(self, codes: Iterator[int]) -> Iterator[str]:
        code = next(codes)
        forms = {name: encoded(name, value) for name, value in self.attributes.items()}
        pairs = "".join(f"{ATTRIBUTES[name]}, {form}, " for name, (form, _) in forms.items())
        yield f".section .debug_abbrev; .uleb128 {code}, {TAGS[self.tag]}, {int(bool(self.children))}"
        yield f".uleb128 {pairs}0, 0"
        yield f".section .debug_info; .L{self.label or code}: .uleb128 {code}"
        yield from (text for _, text in forms.values())
        for child in self.children:
            yield from child.assembled(codes)
        if self.children:
            yield ".byte 0"


def encoded(name: str, value: Attribute) -> tuple[int, str]:
    """An attribute's form, and its value's directives."""
    if isinstance(value, Expression):
        return 0x18, f".uleb128 2f - 1f; 1: {value.text}; 2:"
    if isinstance(value, int):
        return 0x0F, f".uleb128 {value}"
    if name == "type":
        return 0x13, f".long .L{value} - .Lstart"
    return (0x01, f".quad {value}") if name.endswith("_pc") else (0x08, f'.asciz "{value}"')


def build_crafted(output: Path, entries: Sequence[Entry]) -> Path:
    """Links the program with one unit, which holds `entries` and the type `int`."""
    integer = Entry("scalar", "int", name="int", size=4, encoding=5)
    unit = Entry(
        "unit",
        "unit",
        [integer, *entries],
        name="crafted",
        language=CPP,
        low_pc="main",
        high_pc="main_end",
    )
    lines = [
        PROGRAM,
        ".section .debug_info; .Lstart: .long .Lend - .Lstart - 4; .short 4; .long 0; .byte 8",
        *unit.assembled(itertools.count(1)),
        ".Lend: .section .debug_abbrev; .byte 0\n",
    ]
    command = [require("gcc"), "-no-pie", "-x", "assembler", "-", "-o", str(output)]
    built = execute(command, output.parent, stdin="\n".join(lines))
    assert built.status == 0, built.text
    return output
