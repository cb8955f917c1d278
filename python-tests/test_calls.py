"""Calls from expressions, and the results that `finish` and `return` deal in."""

import re
import shutil
from pathlib import Path

import pytest

from answers import check, reported, run_to
from harness import PROGRAMS, compile_program, execute, line_of
from stubs import SERVERS, piped

C_BUILDS = [(compiler, level) for compiler in ("gcc", "clang-19") for level in ("-O0", "-O2")]
CPP_BUILDS = ["g++ -O0", "g++ -O2", "clang++-19 -stdlib=libc++", "clang++-19 -O2"]
C_SHAPES = re.findall(r"^SHAPE\((\w+)", (PROGRAMS / "calls/shapes.c").read_text(), re.MULTILINE)
RUST_SHAPES = re.findall(r"^    (\w+): .* = .*;$", (PROGRAMS / "calls/shapes.rs").read_text(), re.MULTILINE)
ABANDONED = "It was abandoned, and the thread is back where it was."


def crowd(shape, last):
    """A call in which the value comes twice, and `last` chooses which is handed back."""
    value, zero = f"{shape}_value", f"{shape}_zero"
    first, second = (value, zero) if last < 0 else (zero, value)
    if shape == "int128":  # Compilers disagree on this one.
        return value
    return f"{shape}_crowd(1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 6, 7, {first}, -6, 8, {second}, {last})"


def by_shape(shapes, values):
    assert len(values) % len(shapes) == 0, values
    width = len(values) // len(shapes)
    return {shape: values[index * width :][:width] for index, shape in enumerate(shapes)}


def disagreements(shapes, values):
    return {shape: group for shape, group in by_shape(shapes, values).items() if len(set(group)) > 1}


@pytest.fixture
def state(build):
    return build("calls/state.c", "-w", "-lm")


@pytest.mark.parametrize(("compiler", "level"), C_BUILDS)
def test_every_c_shape_is_passed_and_returned(scry, build, compiler, level):
    calls = [
        f"print {expression}"
        for shape in C_SHAPES
        for expression in (
            f"{shape}_value",
            f"{shape}_echo({shape}_value)",
            crowd(shape, -1),
            crowd(shape, 1),
        )
    ]
    out = scry(build("calls/shapes.c", level, compiler=compiler), "break main", "run", *calls)
    assert len(out.values) == len(calls), out.text
    assert not disagreements(C_SHAPES, out.values)


def test_compiled_code_passes_every_c_shape_that_it_accepts(scry, build):
    shapes = [shape for shape in C_SHAPES if shape not in ("x87", "cx87", "extended", "aligned")]
    calls = [
        f"expression {expression}"
        for shape in shapes
        for expression in (
            f"{shape}_value",
            f"{shape}_echo({shape}_value)",
            crowd(shape, -1),
            crowd(shape, 1),
        )
    ]
    out = scry(
        build("calls/shapes.c", "-O2", compiler="clang-19"), "break main", "run", "set executor jit", *calls
    )
    assert len(out.values) == len(calls), out.text
    assert not disagreements(shapes, out.values)


@pytest.mark.parametrize(("compiler", "level"), C_BUILDS)
def test_finish_shows_every_c_shape(scry, build, compiler, level):
    breaks = [f"break {shape}_get" for shape in C_SHAPES]
    steps = [step for shape in C_SHAPES for step in (f"print {shape}_value", "finish", "continue")]
    program = build("calls/shapes.c", level, "-fno-optimize-sibling-calls", compiler=compiler)
    out = scry(program, *breaks, "run", *steps)
    values = re.findall(r"\$\d+ = (.*)", out.text)
    assert len(values) == 2 * len(C_SHAPES), out.text
    assert not disagreements(C_SHAPES, values)


def test_a_call_that_compilers_disagree_on_is_refused(scry, build):
    call = "print int128_crowd(1, 2, 3, 4, 5, 1, 2, 3, 4, 5, 6, 7, 9, -6, 8, 9, 1)"
    scry(build("calls/shapes.c", "-O0", compiler="gcc"), "break main", "run", call).expect(
        "Compilers disagree"
    )


def test_return_gives_the_caller_a_value_of_each_class(scry, build):
    forced = {
        "schar": ("-3", "-3 '\\375'"),
        "int128": ("-1", "-1"),
        "real": ("4", "4"),
        "x87": ("2.5", "2.5"),
        "cx87": ("cdouble_value", "-1.5 + 3i"),
        "char_double": ("(struct char_double){'y', 7}", "{a = 121 'y', b = 7}"),
    }
    breaks = [f"break {shape}_get" for shape in [*forced, "large"]]
    returns = [step for value, _ in forced.values() for step in (f"return {value}", "continue")]
    prints = [f"print {shape}_copy" for shape in forced]
    out = scry(
        build("calls/shapes.c", "-O0", compiler="gcc"), *breaks, "run", *returns, "return large_zero", *prints
    )
    out.expect("Cannot set the result: it goes in memory")
    assert out.values == [shown for _, shown in forced.values()]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_a_changed_convention_gives_no_wrong_value(scry, build, compiler):
    functions = ["unused_result", "through_pointer", "honest", "in_memory"]
    out = scry(
        build("calls/rewritten.c", "-O2", compiler=compiler),
        *(f"break {function}" for function in functions),
        "run",
        "print through_pointer(&six, &seven)",
        "print honest(3)",
        *["finish", "continue"] * len(functions),
    )
    assert out.values in (["10"], ["43", "10"]), out.text
    shown = re.findall(
        r"^Value returned (?:is \$\d+ = (.*)|cannot be determined: .*)$", out.text, re.MULTILINE
    )
    assert shown[2] == "26", out.text
    for value, truth in zip(shown, ["5001", "31", "26", "{a = {5, 6, 7, 5}}"], strict=True):
        assert value in ("", truth), out.text


@pytest.mark.parametrize("command", CPP_BUILDS)
def test_classes_are_passed_and_returned(scry, build, command):
    compiler, *flags = command.split()
    out = scry(
        build("calls/classes.cpp", *flags, "-std=c++17", compiler=compiler),
        "break ready",
        "run",
        "print take(empty, 1000, derived, defaulted)",
        "print consume(counted)",
        "print alive",
        "print consume(make(5))",
        "print hold(9).inner.a",
        "print couple(5).second",
        "print greet(greet(name))",
        "print own(owned)",
        "break hold",
        "break couple",
        "break greet",
        *["continue", "finish"] * 3,
        "continue",
    )
    assert out.values == ["1432", "107", "1", "5", "9", "2.5", '"hi hi Ada"'], out.text
    out.expect(
        "its copy constructor is not in the program",
        r"= \{inner = \{a = 3\}\}",
        r"= \{first = 3, second = 1.5\}",
    )
    out.expect('= "hi Ada"', "sum=12 free=1 clean=1 id=7 owned=5")


@pytest.mark.parametrize("command", ["g++ -O0", "clang++-19 -stdlib=libc++"])
def test_objects_are_made_by_their_constructors(scry, build, command):
    compiler, *flags = command.split()
    out = scry(
        build("calls/classes.cpp", *flags, "-std=c++17", compiler=compiler),
        "break ready",
        "run",
        "print consume(Counted(3))",
        "print Counted(1, 2)",
        'print greet("Bob")',
        "print grow(name)",
        "expression std::string copy = name; copy[0] = 'O'; copy",
        "expression auto &same = name; same[2] = 'e'; name",
    )
    assert out.expect("no code for such a constructor").values == ["3", '"hi Bob"', "103", '"Oda"', '"Ade"']


@pytest.mark.parametrize("command", [*CPP_BUILDS, "g++ -static"])
def test_an_exception_is_unwound_and_caught(scry, build, command):
    compiler, *flags = command.split()
    out = scry(
        build("calls/classes.cpp", *flags, "-std=c++17", compiler=compiler),
        "break ready",
        "run",
        "print throws(1)",
        "print rethrows()",
        "expression for (int i = 0; i < 5; i++) throws(i)",
        "print catches()",
        "print alive",
        "continue",
    )
    out.expect(*["threw an exception of type std::out_of_range", ABANDONED] * 3, "sum=12 free=1 clean=1")
    assert out.reject("the program caught it", "terminat").values == ["42", "1"]


def test_every_rust_shape_is_passed_and_returned(scry, build):
    calls = [
        command
        for shape in RUST_SHAPES
        for call in [f"shapes::{shape}::echo(1, shapes::{shape}::VALUE, 2.0)"]
        for command in (f"print shapes::{shape}::VALUE", f"print {call}", f"expression {call}")
    ]
    out = scry(build("calls/shapes.rs"), "break shapes::main", "run", "set executor jit", *calls)
    assert len(out.values) == len(calls), out.text
    assert not disagreements(RUST_SHAPES, out.values)


@pytest.mark.parametrize("flags", [(), ("-O",)], ids=["debug", "optimised"])
def test_finish_shows_every_rust_shape_or_says_why_not(scry, build, flags):
    breaks = [f"break shapes::{shape}::get" for shape in RUST_SHAPES]
    steps = [
        step for shape in RUST_SHAPES for step in (f"print shapes::{shape}::VALUE", "finish", "continue")
    ]
    out = scry(build("calls/shapes.rs", *flags), *breaks, "run", *steps)
    values = re.findall(r"\$\d+ = (.*)|Value returned cannot be determined", out.text)
    wrong = disagreements(RUST_SHAPES, values)
    unknown = {shape for shape, (_, shown) in wrong.items() if not shown}
    assert set(wrong) == unknown, wrong
    assert unknown <= ({"floats", "words", "some_wide", "spread", "timed"} if flags else set())


def test_the_source_says_which_rust_functions_follow_c(scry, tmp_path):
    source, program = Path(shutil.copy(PROGRAMS / "calls/foreign.rs", tmp_path)), tmp_path / "foreign"
    compile_program(source, program, [], None)
    commands = ["break seconds", "break mangled", "run", "finish", "continue"]
    scry(program, *commands, "print mangled(2)", "finish").expect(r"count: 4\.5", "x: 2, y: 3", "x: 7, y: 8")
    source.unlink()
    out = scry(program, *commands, "finish")
    out.expect(r"cannot be determined: only the source.*repr\(C\)", 'cannot be determined: .*extern "C"')


@pytest.mark.parametrize("command", ["g++", "clang++-19 -stdlib=libc++"])
def test_cpp_chooses_the_function_that_the_program_would(scry, build, command):
    compiler, *flags = command.split()
    program, setup = (
        build("calls/choices.cpp", "-std=c++17", *flags, compiler=compiler),
        run_to("calls/choices.cpp"),
    )
    table = dict(reported(execute([program], program.parent)))
    assert len(table) > 15
    at_end = ["*list_end", "*tricky_end", "*empty_end", "*map_end", "*set_end", "*tricky.end()"]
    table |= dict.fromkeys(at_end, "…The iterator is at the end.…")
    table |= {"first[1]": "cannot subscript…", "*(first + 1)": "…not a number…"}
    table |= {"faces[0]->whole": "1", "faces[1]->part": "2.5", "faces[2]->count": "3"}
    table |= {"plains[0]->own + plains[1]->own": "11", "unused.next()": "…never instantiated."}
    table |= {"dynamic_cast<void *>(plains[3])": "The dynamic type of this `Plain' is not known."}
    check(scry, program, setup, table)


def test_rust_calls_neither_move_values_nor_leave_a_panic_behind(scry, build):
    out = scry(
        build("calls/shapes.rs"),
        f"break shapes.rs:{line_of('calls/shapes.rs', '// ready')}",
        "run",
        "print shapes::panics(3)",
        "print shapes::eats(owned)",
        "print foreign(shapes::point::VALUE).x",
        "continue",
    )
    out.expect("code 3", "panicked.", ABANDONED, "would move a `alloc::string::String'", r"= 2\.5")
    out.expect("free=true panicking=false length=4")


def test_libc_is_called_without_casts(scry, state):
    out = scry(
        state,
        "break ready",
        "run",
        'print strchr("a,b", 44)',
        'print printf("%s %d %.1f %Lg\\n", "text", 7, 1.5f, 2.5L)',
        "print floor(pow(2, 10.5))",
        'print getenv("CHOSEN")',
        "print sum(10, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0)",
        "print old_style(1.25)",
        "print (long) sysconf(30)",
        "print getpid() > 0",
        env={"CHOSEN": "yes"},
    )
    out.expect(
        '",b"', "^text 7 1.5 2.5$", "= 15$", "= 1448$", '"yes"', "= 55$", r"= 2\.5$", "= 4096$", "= 1$"
    )


@pytest.mark.parametrize("server", [None, *SERVERS])
def test_registers_red_zone_and_errno_survive(scry, state, server):
    """gdbserver has no packet that allocates memory."""
    start = f"target remote {piped(server, state, 'registers')}" if server else "starti registers"
    out = scry(
        state,
        start,
        "break *delicate",
        "continue",
        "print tramples()",
        'print atoi("12")',
        "expression long s = 0; for (int i = 0; i < 3; i++) s += tramples(); s",
        "expression for (int i = 0; i < 3; i++) *nowhere = i",
        "continue",
    )
    assert out.expect("Cannot access memory", "intact=1 errno=1").values == ["5", "12", "15"]


def test_an_interrupted_system_call_goes_on(scry, state):
    out = scry(state, "break ready", "run read", "thread 1", "print twice(4)", "print feeds()", "continue")
    assert out.expect("^read=1$", "exited normally").values == ["8", "1"]


def test_a_call_is_refused_on_the_way_into_a_system_call(scry, state):
    out = scry(state, "catch syscall write", "run", "print twice(4)", "delete", "continue")
    out.expect("while the thread is entering a system call", "^done 2$")


def test_a_pending_signal_outlasts_a_call(scry, state):
    out = scry(state, "run signal", "print twice(4)", "print crashes()", "continue")
    out.expect("received signal SIGUSR1", "= 8", "^caught=99$")


def test_a_call_that_goes_wrong_is_abandoned(scry, state):
    calls = [
        f"print {call}" for call in ("crashes()", "recurses(0)", "jumps()", "abort()", "((int (*)())16)()")
    ]
    out = scry(state, "break ready", "run", *calls, "bt", "continue")
    out.expect(
        "The call to crashes received signal SIGSEGV, Segmentation fault, in crashes, on access to 0x8"
    )
    out.expect("recurses received signal SIGSEGV", "left by longjmp", "SIGABRT", "the function at 0x10")
    out.expect(r"^#0 +ready", r"^#1 .*main", "^done 2$", "exited normally").reject("the program jumped")


def test_a_call_may_end_the_program(scry, state):
    out = scry(state, "break ready", "run", "print exit(3)", "print $_exitcode", "run", 'print atoi("5")')
    assert out.expect("ended, or ran another program, during the call").values == ["3", "5"]


def test_a_call_may_fork_or_exec(scry, state):
    calls = ['print system("echo from a shell")', "print (int) waitpid(fork(), 0L, 0) > 0"]
    out = scry(
        state, "break ready", "run", *calls, 'print (int) execl("/bin/echo", "echo", "new", 0L)', "continue"
    )
    out.expect("^from a shell$", "ran another program", "^new$", "exited normally").reject("^done")
    assert out.values == ["0", "1"]


def test_breakpoints_do_not_see_a_call(scry, state):
    out = scry(
        state,
        "break ready",
        "break twice if twice(n) == 2",
        "run",
        "print twice(1)",
        "continue",
        "info breakpoints",
    )
    out.expect(r"^\$1 = 2$", r"^Breakpoint 2, twice \(n=1\)", "twice", "already hit 1 time")


def test_a_call_gets_a_lock_that_another_thread_holds(scry, state):
    out = scry(state, "break ready", "run lock", "print locks()", "continue")
    assert out.expect("waiting for another thread", "exited normally").values == ["7"]


def test_a_call_that_can_never_get_a_lock_is_abandoned(scry, state):
    locking = "set scheduler-locking"
    out = scry(
        state, "break ready", "run lock", f"{locking} on", "print locks()", f"{locking} off", "continue"
    )
    out.expect("waiting for a lock that no running thread can free", "exited normally")


@pytest.mark.parametrize("command", ["print spins()", 'expression puts("spinning"); for (;;) ;'])
def test_ctrl_c_abandons_a_call(repl, state, command):
    console = repl(state)
    console.run("break ready")
    console.run("run")
    console.send(command)
    console.until("spinning\r\n")
    console.child.sendintr()
    console.prompt().expect("was interrupted")
    console.run("continue").expect("done 2", "exited normally")
