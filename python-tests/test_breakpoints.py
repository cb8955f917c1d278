"""Breakpoints and catchpoints: what they bind to, and when they stop."""

import re

import pytest

from harness import line_of

STEPS = "control/steps.c"
THROWS = "control/throws.cpp"
THREADS = "control/threads.c"


@pytest.fixture
def plugin(build):
    return build("control/plugin.c", "-shared", "-fPIC")


def stopped_in(transcript):
    return re.findall(r"reakpoint [\d.]+, (?:0x\w+ in )?(.*?) \(", transcript.text)


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_a_name_means_every_overload_and_instance(scry, build, compiler):
    program = build(THROWS, compiler=compiler)
    out = scry(program, "break Account::take", "break twice", "run", *["continue"] * 4)
    assert sorted(stopped_in(out)) == [
        *["bank::Account::take"] * 2,
        "bank::twice<double>",
        "bank::twice<int>",
    ]
    out = scry(program, "break take(char const*)", "break bank::twice<int>", "run", "continue", "continue")
    out.expect('what=0x[0-9a-f]+ "text"', r"twice<int> \(value=1\)", "exited normally")


def test_rust_names_match_by_suffix_and_cover_instances(scry, build):
    out = scry(build("control/steps.rs"), "break ledger::same", "run", "continue", "continue")
    assert stopped_in(out) == ["steps::ledger::same<u8>", "steps::ledger::same<u64>"]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_inlined_function_stops_in_its_own_frame(scry, build, compiler, level):
    program = build(STEPS, level, compiler=compiler)
    scry(program, "break inner if n == 1", "run", "bt").expect(r"^#0 +inner \(n=1\)", r"^#1 +outer ")


def test_an_address_survives_relocation_and_a_second_run(scry, build):
    out = scry(build(STEPS), "break *leaf", "run", "print $pc == leaf", "run", "print $pc == leaf")
    assert out.values == ["1", "1"]


def test_a_regex_covers_each_match(scry, build):
    out = scry(build(STEPS), "rbreak ^\\(outer\\|jumper\\)$", "run", "continue")
    assert stopped_in(out) == ["outer", "jumper"]


def test_a_failed_location_says_why_and_suggests(scry, build):
    out = scry(
        build(STEPS),
        "break factorail",
        "break stpes.c:3",
        "break steps.c:9999",
        "break leaf if nn",
        "info breakpoints",
    )
    out.expect(
        'Function "factorail" not defined',
        "Did you mean factorial",
        "No source file named stpes.c",
        r"Did you mean .*steps\.c",
        "No line 9999",
        'No symbol "nn"',
        "No breakpoints",
    )


def test_a_program_without_debug_information_says_so(scry, build):
    out = scry(build(STEPS, "-g0"), "break steps.c:14", "break leaf", "run", "bt")
    out.expect("has no debug information", r"^#0 .* in leaf \(\)", r"^#1 .* in outer \(\)")


def test_conditions_ignore_counts_and_hit_counts_combine(scry, build):
    out = scry(
        build(THREADS),
        "break touch if id % 2",
        "ignore 1 100",
        "run",
        "print id",
        "info breakpoints",
        args=["timer"],
    )
    out.expect(r"^\$1 = 201$", "already hit 101 times")


def test_a_condition_that_fails_stops_and_says_why(scry, build):
    out = scry(build(STEPS), "break leaf if *(int *)0", "run")
    out.expect("Error in testing condition for breakpoint 1", "address 0x0", "^Breakpoint 1, leaf")


def test_a_condition_may_call_the_function_that_it_is_on(scry, build):
    out = scry(build(STEPS), "break factorial if factorial(n) == 6", "run", "print n", "info breakpoints")
    out.expect(r"^\$1 = 3$", "already hit 1 time$")


def test_dprintf_prints_in_order_and_never_stops(scry, build):
    out = scry(build(STEPS), 'dprintf factorial,"n is %d\\n", n', "handle SIGUSR1 nostop", "run")
    out.expect("^n is 5\nn is 4\nn is 3\nn is 2\nn is 1$", "^total=", "exited normally")


def test_a_hardware_breakpoint_stops_each_time(scry, build):
    out = scry(
        build(STEPS), "break main", "run", "hbreak factorial", "continue", "continue", "print n", "next"
    )
    out.expect(r"factorial \(n=5\)", r"^\$1 = 4$", r"factorial \(n=3\)")


def test_too_many_hardware_breakpoints_change_nothing(scry, build):
    sets = [f"hbreak {name}" for name in ("leaf", "outer", "loop", "tail", "factorial")]
    out = scry(build(STEPS), "break main", "run", *sets, "continue")
    out.expect("Cannot insert breakpoint 6", "^Breakpoint 3, outer")


def test_a_breakpoint_for_one_thread_ignores_the_others(scry, build):
    out = scry(
        build(THREADS),
        "break ready",
        "run",
        "break touch thread 4",
        "continue",
        "print id",
        "continue",
        args=["8"],
    )
    out.expect(r"^\$1 = 2$", "^calls=8$")


def test_one_location_of_several_can_be_disabled(scry, build):
    out = scry(build(THROWS), "break twice", "disable 1.1", "run", "continue", "run", "continue")
    first, second = stopped_in(out)
    assert first == second


def test_a_library_function_can_be_named_before_the_run(scry, build):
    scry(build(STEPS), "break raise", "run", "bt").expect(r"^#0 .*raise \(", r"^#1 .* in main ").reject(
        "@plt"
    )


def test_an_ifunc_means_the_function_that_it_chooses(scry, build, plugin):
    out = scry(
        build("control/host.c"),
        "set breakpoint pending on",
        "break scale",
        "run",
        "continue",
        "continue",
        args=[plugin],
    )
    assert stopped_in(out) == ["triple", "triple"]
    line = line_of(STEPS, "main library")
    for early in (["break strlen"], []):
        late = [] if early else ["break strlen"]
        out = scry(build(STEPS), *early, f"tbreak {line}", "run", *late, "continue", "bt")
        out.expect(rf"^#1 .* in main .*steps\.c:{line}$")


def test_catch_load_and_unload_follow_dlopen(scry, build, plugin):
    commands = [
        "catch load plugin",
        "catch unload",
        "run",
        "info sharedlibrary",
        "continue",
        "echo @\\n",
        "info sharedlibrary",
    ]
    before, after = (
        scry(build("control/host.c"), *commands, args=[plugin])
        .expect("Inferior loaded", "Inferior unloaded")
        .text.split("@")
    )
    assert re.search(rf"^0x.*{plugin}$", before, re.MULTILINE)
    assert str(plugin) not in after


@pytest.mark.parametrize(
    ("compiler", "flags"), [("g++", []), ("g++", ["-static"]), ("clang++-19", ["-stdlib=libc++"])]
)
@pytest.mark.parametrize(
    ("catch", "marker"),
    [
        ("throw", "take int"),
        ("throw runtime_error", "take text"),
        ("catch Overdrawn", "main catch"),
        ("rethrow", "main rethrow"),
    ],
)
def test_exceptions_are_caught_by_kind_and_type(scry, build, compiler, flags, catch, marker):
    line = line_of(THROWS, marker)
    out = scry(build(THROWS, *flags, compiler=compiler), f"catch {catch}", "run", "bt")
    out.expect(r"^Catchpoint 1 \(exception", rf"^#1 .*throws\.cpp:({line}|{line - 1})$")


def test_catch_syscall_stops_on_entry_and_return(scry, build):
    out = scry(
        build(STEPS),
        "handle SIGUSR1 nostop",
        "catch syscall write",
        "catch syscall wirte",
        "run",
        "continue",
        "continue",
    )
    out.expect(
        "Unknown syscall name 'wirte'",
        "call to syscall write",
        "^total=",
        "returned from syscall write",
        "exited normally",
    )


def test_catch_signal_stops_for_one_that_is_otherwise_silent(scry, build):
    out = scry(build(STEPS), "handle SIGUSR1 nostop noprint", "catch signal SIGUSR1", "run", "continue")
    out.expect(r"Catchpoint 1 \(signal SIGUSR1\)", "sink=10$")


def test_a_closing_brace_in_rust_is_not_taken_for_its_cleanup_after_a_panic(scry, build):
    source, marks = "control/drops.rs", ["block", "loop", "function", "main"]
    traces = [f'dprintf drops.rs:{line_of(source, f"// {mark}")},"at {mark}\\n"' for mark in marks]
    out = scry(build(source), *traces, "run")
    assert re.findall(r"^at (\w+)$", out.text, re.MULTILINE) == ["block", "loop", "loop", "function", "main"]
