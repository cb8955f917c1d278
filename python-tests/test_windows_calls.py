"""Calls and results in Windows programs, through winedbg."""

import functools

import pytest

from conventions import SOURCE, check_shapes, check_the_rest, shapes
from harness import PROGRAMS, execute, require
from wine import ON_WINE

pytestmark = ON_WINE


@pytest.mark.parametrize(("level", "dwarf"), [("-O0", False), ("-O2", True)])
def test_every_shape_is_passed_and_returned(wine, level, dwarf):
    debug = functools.partial(
        wine.debug, wine.build(SOURCE, level, "-w", "-fno-optimize-sibling-calls", dwarf=dwarf)
    )
    # CodeView describes a vector as an array.
    check_shapes(
        debug, shapes(without="quad" if dwarf else "quad floats2 ints4"), refused="floats2" if dwarf else ""
    )
    check_the_rest(debug)


def test_the_c_library_is_called_and_error_codes_survive(wine):
    calls = ["fails()", 'strlen("four")', 'atof("2.5")', r'printf("%.1f %s %d %.1f\n", 1.5, "a", 7, 2.5)']
    loop = "expression int sum = 0; for (int i = 0; i < 3; i++) sum += fails(); sum"
    out = wine.debug(
        wine.build("calls/last_error.c"),
        "break ready",
        "continue",
        *(f"print {it}" for it in calls),
        loop,
        "continue",
    )
    assert out.expect("exited with code (23|027)").values == ["9", "4", "2.5", "12", "27"]


def test_classes_follow_microsoft_s_rules(wine, tmp_path):
    program = tmp_path / "microsoft.exe"
    flags = [
        "--target=x86_64-pc-windows-msvc",
        "-g",
        "-gcodeview",
        "-fno-rtti",
        "-fno-exceptions",
        "-nostdlib",
        "-w",
    ]
    linking = ["-fuse-ld=lld", "-Wl,/entry:main,/subsystem:console"]
    built = execute(
        [require("clang++-19"), *flags, *linking, PROGRAMS / "calls/microsoft.cpp", "-o", program], tmp_path
    )
    assert built.status == 0, built.text
    calls = {
        "maker.member(5, 6)": "{a = 15, b = 6}",
        "Maker::alone(5)": "{a = 5, b = 9}",
        "plain(5)": "{a = 5, b = -5}",
        "constructed(5)": "{a = 5, b = 10}",
        "hidden(secret)": "{a = 1, b = 2}",
        "consume(counted)": "107",
        "alive": "1",
        "small(destructs, made)": "11",
        "(int)(sizeof(long) == model[0] && sizeof(long double) == model[1])": "1",
    }
    out = wine.debug(
        program,
        *("break ready", "continue", "up", *(f"print {call}" for call in calls)),
        *("break Maker::member", "break constructed", "break plain", *["continue", "finish"] * 3),
    )
    assert out.values == list(calls.values()), out.text
    out.expect(r"= \{a = 11, b = 2\}", r"= \{a = 3, b = 6\}", r"= \{a = 4, b = -4\}")
