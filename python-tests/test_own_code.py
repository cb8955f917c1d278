"""Stepping, backtraces and thread lists put the user's own code first."""

import re

import pytest

from harness import SCRY_SERVER, line_of

CALLBACKS = "own_code/callbacks.cpp"
ADAPTORS = "own_code/adaptors.rs"
TOOLCHAINS = [("g++",), ("clang++-19", "-stdlib=libc++")]


def places(scry, program, source, start, *commands):
    """The file and line of the innermost frame after each command."""
    script = [part for command in commands for part in (command, "bt 1")]
    out = scry(program, f"tbreak {source.split('/')[1]}:{line_of(source, start)}", "run", *script)
    return re.findall(r"^#0 .* at (?:\S*/)?(\S+):(\d+)$", out.text, re.MULTILINE)


def marked(source, *markers):
    return [(source.split("/")[1], str(line_of(source, "// " + marker))) for marker in markers]


@pytest.fixture(params=TOOLCHAINS, ids=lambda toolchain: toolchain[0])
def toolchain(request):
    return request.param


@pytest.fixture
def callbacks(build):
    return build(CALLBACKS, compiler="g++")


def test_step_passes_the_library_and_stops_in_callbacks(scry, build, toolchain):
    program = build(CALLBACKS, *toolchain[1:], compiler=toolchain[0])
    assert places(scry, program, CALLBACKS, "// long sort", *["step"] * 3) == marked(
        CALLBACKS, "map", "function call", "function body"
    )
    for start, callback in [
        ("short sort", "lambda compares"),
        ("qsort", "C compares"),
        ("reset", "destructor"),
        ("call_once", "only once"),
    ]:
        assert places(scry, program, CALLBACKS, "// " + start, "step") == marked(CALLBACKS, callback)


@pytest.mark.parametrize("command", ["step", "next"])
@pytest.mark.parametrize(("start", "callback"), [("short sort", "lambda compares"), ("qsort", "C compares")])
def test_leaving_a_callback_leads_to_its_next_call_and_then_home(scry, callbacks, command, start, callback):
    stops = places(scry, callbacks, CALLBACKS, "// " + start, "step", *[command] * 11)
    home = stops.index(("callbacks.cpp", str(line_of(CALLBACKS, "// " + start) + 1)))
    body = line_of(CALLBACKS, callback)
    assert {int(line) for _, line in stops[:home]} == {body, body + 1}
    assert stops[:home].count(("callbacks.cpp", str(body))) >= 2


def test_optimised_steps_never_stop_in_the_library(scry, build, toolchain):
    program = build(CALLBACKS, "-O2", *toolchain[1:], compiler=toolchain[0])
    stops = places(scry, program, CALLBACKS, "// long sort", *["step"] * 50)
    stops = stops[: stops.index(*marked(CALLBACKS, "outer body"))]
    assert {file for file, _ in stops} == {"callbacks.cpp"}
    assert set(marked(CALLBACKS, "function body", "lambda compares", "C compares")) <= set(stops)


def test_next_runs_an_inlined_loop_at_full_speed(scry, build, toolchain):
    # Single steps through the inlined part of the sort would outlast the test's timeout.
    program = build(CALLBACKS, "-O2", *toolchain[1:], compiler=toolchain[0])
    assert marked(CALLBACKS, "function call")[0] in places(
        scry, program, CALLBACKS, "// long sort", *["next"] * 6
    )


def test_a_throw_from_the_library_ends_the_step_at_the_handler(scry, callbacks):
    assert places(scry, callbacks, CALLBACKS, "// throws", "step") == marked(CALLBACKS, "catches")


def test_the_library_can_be_entered_by_name_or_by_setting(scry, callbacks):
    [(file, _)] = places(scry, callbacks, CALLBACKS, "// nested", "step size")
    assert file == "stl_vector.h"
    stops = places(scry, callbacks, CALLBACKS, "// function call", "set step-into-system-code on", "step")
    assert stops[1][0] == "std_function.h"


def test_step_enters_the_named_call_only(scry, callbacks):
    assert places(scry, callbacks, CALLBACKS, "// nested", "step outer") == marked(CALLBACKS, "outer body")
    # `inner` runs during the line, but the line does not call it.
    assert places(scry, callbacks, CALLBACKS, "// nested", "step inner") == marked(CALLBACKS, "throws")
    scry(callbacks, "break outer", "run", "step outr", "step a").expect(
        '"outr" not defined', "outer", r"^\d+\t"
    )


@pytest.mark.parametrize(
    "rule", ["helper", "function helper", "-rfunction ^help", "-fu helper -gfile own*/*.cpp"]
)
def test_a_skipped_function_is_passed_with_all_that_it_calls(scry, callbacks, rule):
    stops = places(scry, callbacks, CALLBACKS, "// nested", f"skip {rule}", "step")
    assert stops[1:] == marked(CALLBACKS, "outer body")


def test_skips_are_listed_disabled_and_deleted(scry, callbacks):
    commands = [
        "skip helper",
        "skip file other.c",
        "skip disable 1",
        "info skip",
        "skip delete 2",
        "skip delete 2",
    ]
    out = scry(callbacks, *commands, f"tbreak {line_of(CALLBACKS, '// nested')}", "run", "step")
    out.expect(r"^1 +n +n +<none> +n +helper", r"^2 +y +n +other\.c", "No skiplist entries", "// helper body")


def test_rust_steps_pass_the_library_and_stop_in_closures(scry, build):
    program = build(ADAPTORS)
    stops = places(scry, program, ADAPTORS, "// insert", *["step"] * 3)
    assert stops == marked(ADAPTORS, "print", "sum", "closure body")
    assert places(scry, program, ADAPTORS, "// dropping", "step") == marked(ADAPTORS, "drop body")


def test_steps_pass_the_library_through_a_server(scry, callbacks):
    start = f"tbreak {line_of(CALLBACKS, '// short sort')}"
    out = scry(callbacks, f"target remote | {SCRY_SERVER} - {callbacks}", start, "continue", "step")
    out.expect("// short sort", "// lambda compares")


def test_a_terminal_folds_backtraces_and_batch_mode_does_not(repl, scry, callbacks):
    stop = f"break {line_of(CALLBACKS, '// lambda compares')}"
    terminal = repl(callbacks)
    terminal.run(stop)
    terminal.run("run")
    folded, raw = terminal.run("bt"), terminal.run("bt -raw")
    folded.expect("^#0 ", r"^#1-#\d+ \d+ library frames", r"std::sort<…> \(", r" in main \(", "-raw")
    whole = scry(callbacks, stop, "run", "bt").reject("…", "library frames")
    assert re.findall(r"^#\d+ ", raw.reject("…").text, re.MULTILINE) == re.findall(
        r"^#\d+ ", whole.text, re.MULTILINE
    )
    terminal.run("delete 1")
    terminal.run("set confirm off")
    terminal.run("run descend")
    terminal.run("bt").expect(
        r"descend \(n=0\)", r"^#\d+-#\d+ the same call 498 more times", r"descend \(n=500\)"
    )


def test_threads_are_shown_by_their_own_frames_and_in_groups(scry, callbacks):
    # A catchpoint on the wait shows when each thread is in it.
    wait = ["catch syscall futex", 'condition 2 $_any_caller_is("wait_for", 9)', "ignore 2 3"]
    out = scry(
        callbacks, "tbreak crowd", "run", *wait, "continue", "info threads", "bt unique", args=["crowd"]
    )
    out.expect(rf"under #\d .*wait_for \(held=.*callbacks\.cpp:{line_of(CALLBACKS, '// waiting')}$")
    out.expect("^1 thread: 1$", "crowd", "^4 threads: 2-5$", r"wait_for \(\.\.\.\)")
