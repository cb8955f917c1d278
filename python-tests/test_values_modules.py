"""Values whose types or storage are in another module."""

import pytest

from answers import check, run_to
from harness import PROGRAMS, compile_program

CLIENT, NEIGHBOUR, LIBRARY = "values/client.cpp", "values/neighbour.cpp", "values/library.cpp"


@pytest.fixture(scope="module", params=["g++", "g++ -fdebug-types-section", "clang++-19"])
def program(request, tmp_path_factory):
    compiler, *options = request.param.split()
    directory = tmp_path_factory.mktemp("modules")
    library, client = directory / "liblibrary.so", directory / "client"
    compile_program(PROGRAMS / LIBRARY, library, ["-shared", "-fPIC"], compiler)
    flags = [PROGRAMS / NEIGHBOUR, "-std=c++17", "-fno-pie", "-no-pie", library]
    compile_program(PROGRAMS / CLIENT, client, flags + options, compiler)
    return client


def test_types_that_the_program_only_declares(scry, program):
    table = {
        "*secret": "{code = 4242}",
        "secret->code + sizeof *secret": "4246",
        "*widget": "(Gadget) {<Widget> = {…, size = 3}, teeth = 12}",
        "widget->teeth": "12",
        "mine->down + theirs->ratio": "4.5",
        "button": "{<Widget> = {…, size = 3}, clicks = 9}",
        "button.size + button.weight()": "33",
        "row": "{{…, size = 3}, {…, size = 3}}",
        "row[1].size + (&row[0] + 1)->size": "6",
        "ptype secret": "struct Secret {\n    int code;\n} *",
        "left + right + limits[1]": "10",
        "twin": "101",
        "(int) RED * 100 + BUSY": "1012",
        "object.unit() + scaled(1L)": "101",
        "'library.cpp'::twin": "201",
    }
    check(scry, program, run_to(CLIENT), table)


def test_a_library_sees_the_live_copy_of_its_variables(scry, program):
    table = {"copied": "77", "in_library": "6", "twin": "200", "'client.cpp'::twin": "100"}
    table |= {"in_both": "100", "guarded": "300", "per_thread::count": "450"}
    check(scry, program, ["set breakpoint pending on", *run_to(LIBRARY)], table)


def test_a_unit_sees_its_own_private_names(scry, program):
    table = {"(int) RED": "21", "(int) Colour::BLUE": "20", "BUSY": "9", "sizeof(Private)": "16"}
    table |= {"object.unit()": "2", "scaled(1)": "200"}
    check(scry, program, run_to(NEIGHBOUR), table)


def test_the_programs_function_hides_what_is_private_to_libc(scry, program):
    check(scry, program, [*run_to(NEIGHBOUR), "break malloc", "continue"], {"whatis one": "int (void)"})


def test_an_inline_function_has_one_static_for_all_modules(scry, program):
    check(
        scry, program, ["set breakpoint pending on", *run_to(LIBRARY, "// tallied")], {"tally::count": "42"}
    )


def test_a_watch_on_a_static_outlasts_the_call(scry, program):
    out = scry(program, "tbreak tally", "run", "watch count", "continue", "continue")
    out.expect("New value = 41", "New value = 42").reject("deleted")


def test_a_nested_lambda_sees_a_captured_copy_of_its_object(scry, program):
    check(scry, program, run_to(CLIENT, "// nested"), {"reading + extra + step": "71", "this->reading": "50"})


def test_a_display_keeps_to_the_static_that_it_was_given(scry, program):
    out = scry(program, "set breakpoint pending on", *run_to(LIBRARY), "display twin", "finish")
    out.expect(r"^1: twin = 200$", r"^1: twin = 201$")


@pytest.fixture
def rivals(tmp_path):
    """A program whose two libraries both export `count`, and are found by their bare names."""
    for name, count in ("first", 5), ("second", 7):
        (tmp_path / f"{name}.c").write_text(f"int count = {count};\nint {name}(void) {{ return count; }}\n")
        compile_program(tmp_path / f"{name}.c", tmp_path / f"lib{name}.so", ["-shared", "-fPIC"], None)
    (tmp_path / "main.c").write_text(
        "int first(void), second(void);\nint main() { return first() + second(); }\n"
    )
    compile_program(tmp_path / "main.c", tmp_path / "main", ["-L.", "-lfirst", "-lsecond"], None)
    return tmp_path / "main"


@pytest.mark.parametrize("path", [".", ":/nowhere"])
def test_a_variable_is_the_one_that_the_loader_chose(scry, rivals, path):
    commands = [f"set environment LD_LIBRARY_PATH={path}", "break main", "run", "break second", "continue"]
    scry(rivals, *commands, "print count", "finish").expect(r"second \(\) at", "= 5$", "returned is .* = 5$")
