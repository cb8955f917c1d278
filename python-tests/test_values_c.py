"""Every kind of C value is shown and assigned to, from both compilers."""

import pytest

from answers import ask, check, run_to
from harness import compile_program

SOURCE = "values/kinds.c"
compilers = pytest.mark.parametrize("compiler", ["gcc", "clang-19"])

STATIC_VALUES = {
    "letter": "65 'A'",
    "byte": r"200 '\310'",
    "truth": "true",
    "single": "1.10000002",
    "extended": "0.125",
    "huge": "-1267650600228229401496703205376",
    "wave": "1.5 + 2i",
    "lanes * 2 + lanes": "{3, 6, 9, 12}",
    "color": "BLUE",
    "stray": "9",
    "mode": "(READ | EXECUTE)",
    "odd_mode": "(WRITE | unknown: 0x10)",
    "buffer": r""""hi\n", '\000' <repeats 28 times>""",
    "exact": '"abc"',
    "no_text": "0x0",
    "wild_text": "0xdead0000 <error: Cannot access memory at address 0xdead0000>",
    "utf16": 'u"a😀"',
    "zeros": "{1, 0 <repeats 999 times>}",
    "grid": "{{1, 2, 3}, {4, 5, 6}}",
    "corners": "{{x = 1, y = 2}, {x = 3, y = 4}}",
    "packed": "{tag = 112 'p', low = -3, wide = 1147797409030816545, high = -200}",
    "tagged": "{tag = 1, {whole = 131073, {low = 1, high = 2}}}",
    "tagged.high": "2",
    "&primes[1]": "(int *) ADDR <primes+4>",
    "&primes": "(int (*)[5]) ADDR <primes>",
    "primes[1]@3": "{3, 5, 7}",
    "twice": "{int (int)} ADDR <twice>",
    "inner::calls": "40",
}


@compilers
def test_values_of_a_running_program(scry, build, compiler):
    table = {
        "text": r'ADDR "café \033[0m\377"',
        "wide": 'ADDR L"snow ☃"',
        "counting": "{0, 1, 2, …, 198, 199...}",
        "somewhere": "(point_t *) ADDR <origin>",
        "first": "{weight = 1, next = ADDR <last>}",
        "*first.next->next": "Cannot access memory at address 0x0",
        "*flexible": "{count = 0, cells = ADDR}",
        "flexible->cells[2]": "99",
        "*opaque": "<incomplete type>",
        "operation": "(int (*)(int)) ADDR <twice>",
        "per_thread": "77",
        "errno": "33",
        "optind": "6",
        "table": "{{0, 1, 2}, {10, 11, 12}}",
        "sizeof table": "24",
        "*primes@columns": "{2, 3, 5}",
        "main::outer_local": "123",
        "'kinds.c'::origin.y": "-4",
        "{short} &tagged.whole": "1",
        "(char[3]) exact": '"abc"',
        "$pc": "(void (*)()) ADDR <inner+…>",
        "$sp == $rsp && $eax == (int) $rax": "1",
        "$eflags": "[ …IF ]",
        "$xmm0.v2_int64": "{…, …}",
        "$_siginfo.si_signo": "5",
    }
    if compiler == "gcc":
        table |= {"stretched": "{cells = {7, 7, 7}, after = 8}", "sizeof stretched": "12"}
    table = STATIC_VALUES | table | {"inner::calls": "41"}
    check(scry, build(SOURCE, compiler=compiler), run_to(SOURCE), table)


def test_globals_are_read_from_the_file_before_the_program_runs(scry, build):
    check(scry, build(SOURCE), [], STATIC_VALUES | {"$pc": "No registers.", "per_thread": "Cannot find …"})


def test_format_letters(scry, build):
    table = {
        "print/x origin": "{x = 0x3, y = 0xfffffffc}",
        "print/x exact": "{0x61, 0x62, 0x63}",
        "print/o 8": "010",
        "print/t 10": "1010",
        "print/z 3": "0x00000003",
        "print/d byte": "-56",
        "print/u origin.y": "4294967292",
        "print/c 66": "66 'B'",
        "print/d color": "6",
        "print/x real": "0x4004000000000000",
        "print/a twice": "…ADDR <twice>",
        "print/x somewhere": "ADDR",
        r'printf "%5d|%-4s|%#x|%.2f|%c|%lu|%%|%V\n", -3, exact, 255, real, 65, -1, origin': (
            "   -3|abc |0xff|2.50|A|18446744073709551615|%|{x = 3, y = -4}"
        ),
        r'printf "%d %d\n", 1': "Wrong number of arguments for specified format-string",
    }
    check(scry, build(SOURCE), run_to(SOURCE), table)


def test_print_settings(scry, build):
    program = build(SOURCE)
    short = ["set print elements 4", "set print repeats unlimited", "set print null-stop on"]
    check(scry, program, short, {"zeros": "{1, 0, 0, 0...}", "buffer": r'"hi\n"', '"abcdefg"': '"abcd"...'})
    check(scry, program, ["set print max-depth 1"], {"corners": "{{...}, {...}}"})
    check(scry, program, ["set print pretty on"], {"origin": "{\n  x = 3,\n  y = -4\n}"})


@compilers
def test_types(scry, build, compiler):
    table = {
        "whatis somewhere": "point_t *",
        "whatis point_t": "struct point",
        "whatis grid[0]": "int [3]",
        "whatis &inner": "int (*)(int, int, int (*)[…])",
        "whatis byte + 1ul": "unsigned long",
        "whatis (char const *const *) 0": "const char * const *",
        "ptype somewhere": "struct point {\n    int x;\n    int y;\n} *",
        "ptype enum color": "enum color {RED, GREEN = 5, BLUE}",
        "ptype struct tagged": "struct tagged {\n    int tag;\n    union {\n        int whole;…    };\n}",
        "ptype/o struct holes": "…a;\n/* XXX  7-byte hole      */\n…/*     16: 0   |       4 */…  24 */\n…}",
    }
    check(scry, build(SOURCE, compiler=compiler), [], table)


@compilers
def test_the_program_sees_assignments(scry, build, compiler):
    changes = [
        "origin = {7, 8}",
        "somewhere->y *= 2",
        "packed.wide = 0xabc",
        "packed.low++",
        'buffer = "new"',
        "real = 1",
        "color = GREEN",
        "primes = {9, 8}",
        "first.next = 0",
    ]
    out = scry(
        build(SOURCE, compiler=compiler), *run_to(SOURCE), *(f"set var {c}" for c in changes), "continue"
    )
    out.expect(r"^origin=7,16 packed=-2,abc,-200 buffer=new real=1 color=5 primes=9,0 first=1$")


def test_history_and_convenience_variables(scry, build):
    questions = ["origin", "origin.x = 50", "$1", "$.y + $$", "$1.x = 0", "$v", "$v = origin", "$v.x = 1"]
    questions += ["$v.x + origin.x", "$i = 0, primes[$i++] + primes[$i++]", "$i", "$i += 0.5", "$99"]
    assert ask(scry, build(SOURCE), run_to(SOURCE), questions)[2:] == [
        "{x = 3, y = -4}",
        "46",
        "Left operand of assignment is not an lvalue.",
        "void",
        "{x = 50, y = -4}",
        "1",
        "51",
        "5",
        "2",
        "2.5",
        "History has not yet reached $99.",
    ]


@compilers
def test_optimised_variables_are_right_or_said_to_be_gone(scry, build, compiler):
    source = "values/optimized.c"
    program = build(source, "-O2", compiler=compiler)
    truth = {"passed": "11", "pair.count": "314", "pair.ratio": "2.5", "scale": "0.25"}
    check(scry, program, ["break *middle", "run"], truth)

    # clang gives the spilled floats a location that is not valid DWARF.
    truth = {"passed": "11", "pair.count": "314", "folded": "4096", "kept": "33"}
    answers = ask(scry, program, [*run_to(source, "// leaf"), "up 2"], list(truth))
    assert all(
        answer in (wanted, "<optimized out>") for answer, wanted in zip(answers, truth.values(), strict=True)
    )
    assert answers[-1] == "33"

    # The callee has overwritten the argument's register, but the call site says what was passed.
    setup = ["break forgets", "run", "break leaf", "continue", "up"]
    check(scry, program, setup, {"forgotten": "700", "forgotten@entry": "700"})


def test_a_pointer_that_was_optimised_away_can_be_followed(scry, build):
    source = "values/optimized.c"
    table = {"pointer": "(const long *) <synthetic pointer>", "*pointer": "33", "pointer[0] + 1": "34"}
    check(scry, build(source, "-O2"), [*run_to(source, "// leaf"), "up"], table)


def test_the_c_library_is_usable_without_its_debug_information(scry, build, tmp_path):
    setup = [f"set debug-file-directory {tmp_path}", f"file {build(SOURCE)}", *run_to(SOURCE)]
    table = {"errno": "33", "optind": "6", "opterr": "'opterr' has unknown type; …", "(int) opterr": "1"}
    check(scry, None, setup, table)


def test_thread_locals_in_split_debug_information(scry, build):
    check(scry, build(SOURCE, "-gsplit-dwarf"), run_to(SOURCE), {"per_thread": "77"})


def test_a_function_that_was_only_inlined_says_so(scry, build):
    table = {"through(0, 0)": 'The function "through" was inlined or specialised…'}
    check(scry, build("values/optimized.c", "-O2"), ["break middle", "run"], table)


def test_reversed_byte_order_is_refused_and_a_radix_is_for_integers_alone(scry, tmp_path):
    (tmp_path / "wire.c").write_text(
        'struct __attribute__((scalar_storage_order("big-endian"))) {\n'
        "    unsigned short port; unsigned char kind, high : 4, low : 4;\n"
        "} header = {80, 7, 1, 2};\n"
        'struct { char name[4]; float ratio; int count; } record = {"one", 1.5, 17};\n'
        "int main() {}\n"
    )
    compile_program(tmp_path / "wire.c", tmp_path / "wire", [], None)
    table = dict.fromkeys(
        ["header.port", "header.port + 1", "header.port = 81", "header.high"], "…reversed byte order…"
    )
    table |= {"header.kind": "0x7", "record": '{name = "one", ratio = 1.5, count = 0x11}'}
    check(scry, tmp_path / "wire", ["set output-radix 16", "start"], table)
