"""C expressions give what the compiler's own code gives, and mistakes get a clear error."""

import random

import pytest

from answers import ask, check, reported, run_to
from harness import execute


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_expressions_agree_with_the_program(scry, build, tmp_path, compiler):
    source = "values/arithmetic.c"
    program = build(source, "-w", compiler=compiler)
    truth = reported(execute([program], tmp_path))
    assert len(truth) > 70
    questions = [expression for expression, _ in truth]
    assert list(zip(questions, ask(scry, program, run_to(source), questions), strict=True)) == truth


def test_strings_compare_by_their_characters(scry, build):
    table = {
        'exact == "abc"': "1",
        'buffer != "hi"': "1",
        'text < "d"': "1",
        'strcmp(exact, "abd") < 0': "1",
        'strncmp(text, "cafeteria", 3)': "0",
        "strlen(buffer) + $_strlen(exact)": "6",
        '$_streq(exact, "ab")': "0",
        '$_regex(exact, "a.c") && !$_regex(exact, "bc")': "1",
        '$_caller_is("main") && $_any_caller_matches("in", 3) && !$_caller_is("main", 0)': "1",
        "$_as_string(color)": '"BLUE"',
        'wild_text == "x"': "Cannot access memory at address 0xdead0000",
    }
    check(scry, build("values/kinds.c"), run_to("values/kinds.c"), table)


def test_mistakes_are_explained(scry, build):
    table = {
        "colums": 'No symbol "colums" in current context. Did you mean "columns"?',
        "origin.xx": 'There is no member named xx. Did you mean "x"?',
        "(struct pont *) 0": 'No struct type named pont. Did you mean "point"…',
        "1 +": "A syntax error in expression, near `'.",
        "primes[1 2]": "A syntax error in expression, near `2]'.",
        '"open': "Unterminated string in expression.",
        "1 # 2": "Invalid character '#' in expression.",
        "09": 'Invalid number "09".',
        "1" + "0" * 40: "Numeric constant too large.",
        "rows / 0": "Division by zero",
        "origin + 1": "Argument to arithmetic operation not a number or boolean…",
        "real % 2": "Integer-only operation %.",
        "*real": "Attempt to take contents of a non-pointer value.",
        "&(rows + 1)": "Attempt to take address of value not located in memory.",
        "rows.x": "Attempt to extract a component of a value that is not a structure…",
        "3 = 4": "Left operand of assignment is not an lvalue.",
        'exact = "too long"': "Too many array elements",
        "opaque + 1": "Cannot perform pointer math on incomplete type…",
        "{1, 2.5}": "array elements must all be the same size and kind",
        "primes[0]@0": "Non-positive repeat count.",
        "point_t": "Attempt to use a type name as an expression",
    }
    check(scry, build("values/kinds.c"), run_to("values/kinds.c"), table)


def test_extreme_expressions_are_answered_or_refused(scry, build):
    too_deep = "The expression is nested more than 200 levels deep."
    table = {
        "(" * 90 + "1" + ")" * 90: "1",
        "+".join(["1"] * 150): "150",
        "(" * 5000 + "1" + ")" * 5000: too_deep,
        "-~" * 5000 + "1": too_deep,
        "+".join(["1"] * 5000): too_deep,
        "first" + ".next" * 5000: too_deep,
        "(-2147483647 - 1) / -1": "-2147483648",
        "1 << 33": "The shift count is out of range for `int'.",
        "sizeof(typeof(" * 22 + "1" + ") +)" * 22: "The expression is too complex.",
        "*(int *) 0@1000000000000": "Cannot access memory at address 0x0",
    }
    check(scry, build("values/kinds.c"), run_to("values/kinds.c"), table)


WORDS = {
    "kinds.c": "origin somewhere primes packed wide lanes wave huge real flexible opaque table point_t x",
    "classes.cpp": "alias right diamond both Base Box<int> field method counter unit geometry id own adder",
    "kinds.rs": "reference object slice text some circle tuple packet huge Point Some None x u8 as .. ..=",
}
MARKS = """( ) [ ] { } . -> :: , * & - + ! ~ @ < > == << / % ? : sizeof int $ $v $xmm0 0 1  1e999 'c' "é" """


@pytest.mark.parametrize("source", WORDS)
def test_random_text_never_breaks_the_evaluator(scry, build, tmp_path, source):
    names, marks = WORDS[source].split(), MARKS.split()
    generator = random.Random(1)

    def expression(depth):
        if depth == 0:
            return generator.choice(generator.choice([names, names, marks]))
        shape = generator.choice(
            ["(A M B)", "M A", "A[B]", "A.N", "A->N", "(N *) A", "(N) A", "A M", "{A, B}", "A"]
        )
        parts = {"A": lambda: expression(depth - 1), "M": lambda: generator.choice(marks)}
        parts |= {"B": parts["A"], "N": lambda: generator.choice(names)}
        return "".join(parts[letter]() if letter in parts else letter for letter in shape)

    questions = [
        f"print/{generator.choice('sssxcfa')} {expression(generator.randint(1, 2))}" for _ in range(300)
    ]
    path = f"values/{source}"
    setup = [f"set debug-file-directory {tmp_path}", f"file {build(path)}", *run_to(path)]
    answers = ask(scry, None, setup, questions)
    assert all(answers)


def test_a_name_out_of_scope_is_not_taken_for_a_system_library_s(scry, build):
    # With libc6-dbg, glibc has private variables of these names.
    table = {
        "lock": 'No symbol "lock" in current context.…',
        "state": 'No symbol "state" in current context.…',
    }
    check(scry, build("values/kinds.c"), run_to("values/kinds.c"), table)
