"""Watchpoints: what they follow, and when they end."""

import re

import pytest

from harness import line_of

WATCHED = "control/watched.c"


@pytest.fixture(params=["gcc", "clang-19"])
def program(request, build):
    return build(WATCHED, compiler=request.param)


def new_values(transcript):
    return re.findall(r"^(?:New value|Value) = (.*)$", transcript.text, re.MULTILINE)


def watch(scry, program, *commands, at="main first", resumes=8):
    out = scry(program, f"tbreak {line_of(WATCHED, at)}", "run", *commands, *["continue"] * resumes)
    return out.expect("^done$")


def test_only_changes_stop_a_write_watchpoint(scry, program):
    assert new_values(watch(scry, program, "watch counter")) == ["10", "20", "30", "40", "50"]
    assert new_values(watch(scry, program, "watch counter if counter > 30")) == ["40", "50"]


def test_read_and_access_watchpoints(scry, program):
    assert new_values(watch(scry, program, "tbreak 31", "continue", "rwatch counter")) == ["50"]
    assert new_values(watch(scry, program, "awatch counter")) == ["0", "10", "20", "30", "40", "50", "50"]


def test_an_expression_follows_its_pointer_and_a_location_does_not(scry, program):
    assert new_values(watch(scry, program, "watch current->weight")) == ["1", "5", "2", "7"]
    assert new_values(
        watch(scry, program, "watch first", "continue", "delete", "watch -l current->weight")
    ) == ["{weight = 5}", "6"]


def test_a_bit_field_ignores_its_neighbour(scry, program):
    assert new_values(watch(scry, program, "watch bits.low")) == ["9"]


def test_a_value_too_large_for_hardware_is_watched_by_stepping(scry, program):
    out = scry(
        program, f"tbreak {line_of(WATCHED, 'main bits')}", "run", "watch wide", "continue", "print wide[11]"
    )
    out.expect(r"^Watchpoint 2: wide", r"^\$1 = 4$")


def test_a_local_belongs_to_one_call_of_a_recursive_function(scry, program):
    out = watch(scry, program, "watch local", at="recurse test")
    assert new_values(out) == ["12"]
    out.expect("Watchpoint 2 deleted because the program has left the block", r"main \(\)")


def test_a_local_that_longjmp_abandons_shows_no_stranger_s_value(scry, program):
    assert new_values(watch(scry, program, "watch doomed", at="abandon jump")) == []


def test_a_global_is_watched_from_before_the_run_and_in_the_next(scry, program):
    out = scry(program, "watch seen", "run", "run")
    assert new_values(out) == ["50", "50"]


def test_the_user_s_own_change_is_not_a_hit(scry, program):
    assert new_values(watch(scry, program, "watch seen", "set var seen = 50")) == []


def test_a_constant_cannot_be_watched(scry, program):
    scry(program, "watch 1 + 2").expect("Cannot watch constant value")


def test_an_old_value_is_shown_as_it_was_before_its_memory_was_freed(scry, build):
    start = [f"break {line_of('control/owners.cpp', '// reserve')}", "run"]
    scry(build("control/owners.cpp"), *start, "watch numbers", "continue").expect(
        r"^Old value = .*\{7, 2, 3\}$"
    )


def test_a_thread_local_stays_with_the_thread_that_it_was_watched_in(scry, build):
    out = scry(build("control/owners.cpp"), "start", "watch mine", "break other", "continue", "continue")
    assert new_values(out) == ["9"]
