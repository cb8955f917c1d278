"""step, next, finish, until, advance, stepi, nexti, return and jump."""

import re

import pytest

from harness import line_of, require

STEPS = "control/steps.c"
FIBERS = "control/fibers.c"
THROWS = "control/throws.cpp"
C_COMPILERS = pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
LEVELS = pytest.mark.parametrize("level", ["-O0", "-O2"])


def walk(scry, program, start, *commands, setup=()):
    """Runs from the marked line, and returns (function, the line's marker) after each command."""
    source = next(s for s in (STEPS, THROWS, "control/steps.rs") if s.endswith(start[0]))
    script = [word for command in commands for word in (command, "echo @\\n", "frame")]
    out = scry(program, *setup, f"tbreak {start[0]}:{line_of(source, start[1])}", "run", *script)
    stops = re.findall(r"^@\n#0 +(?:0x\w+ in )?(\S+) \(.*\n(.*)", out.text, re.MULTILINE)
    assert len(stops) == len(commands), out.text
    return [(function, line.partition("// ")[2]) for function, line in stops]


def in_c(marker):
    return ("steps.c", f"// {marker}")


@C_COMPILERS
@LEVELS
def test_next_visits_each_line_of_main(scry, build, compiler, level):
    program = build(STEPS, level, compiler=compiler)
    stops = walk(scry, program, in_c("main factorial"), *["next"] * 7, setup=["handle SIGUSR1 nostop"])
    assert {function for function, _ in stops} == {"main"}
    markers = [marker.removeprefix("main ") for _, marker in stops]
    assert markers == ["outer", "loop", "jumper", "tail", "library", "raise", "print"]


@C_COMPILERS
def test_step_enters_past_the_prologue_and_comes_back(scry, build, compiler):
    stops = walk(scry, build(STEPS, compiler=compiler), in_c("loop body"), "step", "step")
    assert stops == [("leaf", "leaf first"), ("leaf", "leaf return")]


@C_COMPILERS
def test_step_enters_each_call_of_a_one_line_recursion(scry, build, compiler):
    program = build(STEPS, compiler=compiler)
    out = scry(program, "tbreak factorial", "run", "step", "print n", "step", "print n", "next", "bt")
    assert out.values == ["4", "3"]
    out.expect(r"^#0 +main ")


@C_COMPILERS
@LEVELS
def test_an_inlined_call_is_stepped_like_a_real_one(scry, build, compiler, level):
    program = build(STEPS, level, compiler=compiler)
    assert walk(scry, program, in_c("outer first"), "next", "next") == [
        ("outer", "outer call"),
        ("outer", "outer after"),
    ]
    stops = walk(scry, program, in_c("outer first"), "step", "step", "step", "finish")
    assert stops[:3] == [("outer", "outer call"), ("inner", "inner first"), ("inner", "inner call")]
    assert stops[3][0] == "outer"


@C_COMPILERS
def test_step_follows_a_tail_call_and_next_does_not(scry, build, compiler):
    program = build(STEPS, "-O2", compiler=compiler)
    assert walk(scry, program, in_c("tail call"), "step")[0][0] == "leaf"
    assert walk(scry, program, in_c("tail call"), "next")[0][0] == "main"


@pytest.mark.parametrize("binding", ["-Wl,-z,lazy", "-Wl,-z,now", "-fno-plt", "-static"])
def test_step_passes_over_the_c_library(scry, build, binding):
    assert walk(scry, build(STEPS, binding), in_c("main library"), "step") == [("main", "main raise")]


@C_COMPILERS
def test_until_leaves_a_loop_and_advance_stops_in_any_frame(scry, build, compiler):
    program = build(STEPS, compiler=compiler)
    assert ("loop", "loop after") in walk(scry, program, in_c("loop body"), "until", "until", "until")
    assert walk(scry, program, in_c("loop first"), "advance leaf") == [("leaf", "leaf first")]
    assert walk(scry, program, in_c("loop first"), "until leaf") == [("main", "main loop")]


@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-D_FORTIFY_SOURCE=2"], ["-static"]], ids=" ".join)
def test_longjmp_ends_a_step_where_it_lands(scry, build, flags):
    program = build(STEPS, *flags)
    assert walk(scry, program, in_c("jumper call"), "next", "next")[1] == ("jumper", "jumper after")
    assert walk(scry, program, in_c("leave jump"), "next", "next")[1] == ("jumper", "jumper after")
    assert walk(scry, program, in_c("leave jump"), "finish")[0][0] == "jumper"


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("g++", ["-O0"]), ("g++", ["-O2"]), ("g++", ["-static"]), ("clang++-19", ["-stdlib=libc++"])],
)
def test_an_exception_ends_a_step_at_its_handler(scry, build, compiler, flags):
    program = build(THROWS, *flags, compiler=compiler)
    catch = line_of(THROWS, "main catch")
    for start, command in [("main call", "next"), ("middle call", "next"), ("middle call", "finish")]:
        out = scry(program, f"tbreak {line_of(THROWS, start)}", "run", command, "bt", "print destroyed")
        out.expect(rf"^#0 .*\bmain .*:({catch}|{catch + 1})$", r"^\$1 = 2$").reject("Value returned")


def test_step_goes_through_a_thunk(scry, build):
    assert walk(scry, build(THROWS), ("throws.cpp", "main thunk"), "step") == [("Both::side", "side")]


def test_rust_steps_into_a_method_and_finishes_with_its_value(scry, build):
    program = build("control/steps.rs")
    stops = walk(scry, program, ("steps.rs", "main add"), "step", "finish")
    assert [function for function, _ in stops] == ["steps::ledger::Book::add", "steps::main"]
    scry(program, "break Book::add", "run", "finish").expect(r"^Value returned is \$1 = 42$")


def test_nexti_runs_a_call_and_stepi_enters_it(scry, build):
    start = [f"tbreak {line_of(STEPS, '// main jumper')}", "run"]
    scry(build(STEPS), *start, "nexti", "bt", "print sink").expect(r"^#0 .*\bmain ", r"^\$1 = 77$")
    scry(build(STEPS), *start, "stepi", "bt").expect(r"^#0 +jumper ", r"^#1 .*\bmain ")


def test_a_signal_is_stepped_into_or_over(scry, build):
    scry(build(STEPS), "run", "stepi", "bt").expect(r"^#0 +on_signal ", "<signal handler called>")
    out = scry(build(STEPS), "run", "nexti", "bt", "print sink")
    out.reject("on_signal").expect(r"^\$1 = 10$")


def test_steps_keep_their_place_under_a_fast_timer(scry, build):
    program = build("control/threads.c")
    start = [f"tbreak {line_of('control/threads.c', 'timer body')}", "run"]
    out = scry(program, *start, "next 200", "print i", "print alarms > 0", args=["timer"])
    assert out.values == ["100", "1"]


def test_a_step_does_not_end_in_a_handler_that_calls_the_same_function(scry, build):
    start = [f"tbreak {line_of(FIBERS, '// notes')}", "run"]
    out = scry(build(FIBERS), *start, *["step"] * 90, "print alarms > 0", args=["timer"])
    out.expect(r"note \(is_handler=0\)", r"^\$1 = 1").reject("is_handler=14", "on_alarm")


def test_next_and_finish_stay_with_their_fiber(scry, build):
    # By then the other fiber, whose stack is higher, is waiting at the same place.
    start = [f"tbreak {line_of(FIBERS, '// is back')}", "run", f"advance {line_of(FIBERS, '// yields')}"]
    out = scry(build(FIBERS), *start, "next", "print me", *start[2:], "step", "finish", "print me")
    assert out.values == ["0", "0"]


def test_return_pops_frames_and_gives_a_value(scry, build):
    out = scry(
        build(STEPS),
        "break factorial if n == 2",
        "run",
        "up",
        "return 1000",
        "bt",
        "delete",
        "up 2",
        f"tbreak {line_of(STEPS, '// main outer')}",
        "continue",
        "print total",
    )
    out.expect(r"^#0 .*factorial \(n=4\)", r"^\$1 = 20000$")


def test_jump_skips_code_and_meets_the_breakpoint_there(scry, build):
    after = line_of(STEPS, "loop after")
    out = scry(
        build(STEPS),
        f"break {line_of(STEPS, 'loop head')}",
        f"break {after}",
        "run",
        f"jump {after}",
        "print sum",
    )
    out.expect(r"^Breakpoint 2, loop", r"^\$1 = 0$")


def test_commands_that_cannot_apply_say_why(scry, build):
    out = scry(build(STEPS), "next", "break main", "run", "finish", "until nowhere", "next", "bt")
    out.expect(
        "not being run", "not meaningful in the outermost frame", '"nowhere" not defined', r"^#0 +main "
    )


def test_a_call_that_left_no_code_does_not_lend_its_lines_to_the_caller(scry):
    python = require("/usr/bin/python3.11d")
    out = scry(
        python, "tbreak builtin_chr_impl", "run", *["step", "bt 1"] * 150, args=["-S", "-c", "chr(9731)"]
    )
    places = set(re.findall(r"^#0 +(\w+) \(.* at (\S+):\d+$", out.text, re.MULTILINE))
    assert len(places) > 10
    assert len(dict(places)) == len(places), sorted(places)
