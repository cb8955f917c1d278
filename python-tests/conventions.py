"""Checks of calls and results that hold on every machine, for programs/calls/conventions.c."""

import re
from collections.abc import Callable

from harness import PROGRAMS, Transcript

SOURCE = "calls/conventions.c"
Debug = Callable[..., Transcript]

MODEL = [
    *("sizeof(long)", "sizeof(long double)", "sizeof(L'a')", "sizeof(sizeof 1)"),
    *("sizeof((char *)2 - (char *)1)", "(char)-1 < 0", "(__typeof__(L'a'))-1 < 0", "_Alignof(long long)"),
    *("_Alignof(struct char_double)", "_Alignof(long double)", "sizeof(4294967296)"),
]


def shapes(*, without: str = "") -> list[str]:
    """The names of the shapes, in the order in which the program gets each."""
    text = "".join((PROGRAMS / source).read_text() for source in ("calls/shapes.c", SOURCE))
    return [name for name in re.findall(r"^SHAPE\((\w+)", text, re.MULTILINE) if name not in without.split()]


def answers(debug: Debug, before: list[str], groups: dict[str, list[str]]) -> dict[str, list[str]]:
    """The values that each group of commands shows, or else all that it says."""
    commands = [each for name, group in groups.items() for each in (f"echo @{name}\\n", *group)]
    parts = re.split(r"^@(.*)\n", debug(*before, *commands).text, flags=re.MULTILINE)
    assert parts[1::2] == list(groups), parts[0] + parts[-1]
    shown = re.compile(
        r"\$\d+ = (.*)|^(.*(?:Cannot|cannot be|disagree|depends|abandoned|x87 stack).*)", re.MULTILINE
    )
    return {
        name: ["".join(it) for it in shown.findall(text)]
        for name, text in zip(groups, parts[2::2], strict=True)
    }


def check_agreement(found: dict[str, list[str]], count: int) -> None:
    """Each group shows one value `count` times."""
    wrong = {name: values for name, values in found.items() if values != values[:1] * count or not values}
    assert not wrong, wrong


def calls_of(shape: str, verb: str = "print") -> list[str]:
    value = f"{shape}_value"
    early = f"{shape}_early(-1, 2, {value}, 3, 4, -5)"
    late = f"{shape}_late(1, 2, 3, 4, 5, 6, 0xfffffff0, 1, 2, 3, 4, 5, 6, 7, {value}, -8, 9, -10)"
    return [f"print {value}", f"{verb} {early}", f"{verb} {late}"]


def check_shapes(debug: Debug, names: list[str], *, refused: str = "") -> None:
    """Each shape is passed, returned and shown by `finish`. One that is `refused` is never wrong."""
    groups = {name: [f"tbreak {name}_get", "continue", *calls_of(name), "finish"] for name in names}
    found = answers(debug, [], groups)
    is_refusal = re.compile("disagree|depends|x87 stack|does not show where").search
    for name in refused.split():
        assert any(map(is_refusal, found[name])), (name, found[name])
        found[name] = [found[name][0] if is_refusal(value) else value for value in found[name]]
    check_agreement(found, 4)


def check_the_rest(debug: Debug, *, forced: str = "schar word llong single real one_float") -> None:
    """`return`, the sizes of C's types, variadic calls, pointers to functions and string literals."""
    returns = {
        name: [
            *(f"tbreak {name}_get", "continue", f"print {name}_value", f"set $kept = {name}_value"),
            *(f"set var {name}_value = {name}_zero", "return $kept", "finish", f"print {name}_copy"),
        ]
        for name in shapes()
        if name in forced.split()
    }
    model = {each: [f"print model[{index}]", f"print (int)({each})"] for index, each in enumerate(MODEL)}
    expected = {
        "listed(1, -2LL, 3, 4.0, floats_value, large_value, longs_value, 65)": "65",
        "apply(twice, 4)": "108",
        "chosen(5)": "10",
        "(int)(chosen == twice)": "1",
        'last_of("abc") + last_of("d")': "199",
    }
    rest = {each: [f"print {each}", f"print {value}"] for each, value in expected.items()}
    found = answers(
        debug, [], {**returns, "main": ["tbreak main", "continue", "print 1", "print 1"], **model, **rest}
    )
    check_agreement(found, 2)
