"""Statements, which the interpreter and the JIT must run alike."""

import pytest

from harness import line_of

EXECUTORS = ["interpreter", "jit"]


@pytest.fixture
def run(scry, build):
    """Runs statements at a stop in data.c, and then lets the program finish."""

    def statements(executor, *lines):
        commands = [f"expression {line}" for line in lines]
        program = build("calls/data.c")
        return scry(program, f"set executor {executor}", "break ready", "run", *commands, "continue")

    return statements


@pytest.mark.parametrize("executor", EXECUTORS)
def test_control_flow(run, executor):
    out = run(
        executor,
        "int s = 0; for (int i = 0; ; i++) { if (i % 2) continue; if (i > 8) break; s += i; } s",
        "int n = 27, steps = 0; while (n != 1) { n = n & 1 ? 3 * n + 1 : n / 2; steps++; } steps",
        "int k = 9; do k++; while (k < 5); k",
        "int x = 1; { int x = 2; x++; } x",
        "int a[40] = {3}; for (int i = 1; i < 40; i++) a[i] = a[i - 1] + 1; a[39]",
        "long n = 0; for (struct node *p = &first; p && *p->name; p = p->next) n += strlen(p->name); n",
        "struct node *p = &first; while (p->next) p = p->next; *p",
        "struct node copy = zero ? first : middle; copy.next = 0; middle.next == &last",
    )
    assert out.values[:6] == ["20", "111", "10", "1", "42", "11"], out.text
    out.expect(r'"three", next = 0x0\}', "= 1$")


@pytest.mark.parametrize("executor", EXECUTORS)
def test_what_c_leaves_undefined_is_the_same_in_both(run, executor):
    out = run(
        executor,
        "int least = -2147483647 - 1, by = -1; least / by + least % by",
        "int n = 40; (1 << n) + (-8 >> n) + (8u >> -n)",
        "double big = 1e30; (int) big",
        "double low = -3; (unsigned char) low + (short) (low * 1e9) + (int) (low * 0 / 0)",
    )
    assert out.values == ["-2147483648", "4294967295", "2147483647", "-32768"], out.text


@pytest.mark.parametrize("executor", EXECUTORS)
def test_the_program_sees_stores(run, executor):
    out = run(
        executor,
        "for (int i = 0; i < 3; i++) { flags.low--; flags.wide <<= 20; unsorted[0] *= 2; } flags.low",
    )
    out.expect("= -4$", f"^low=-4 wide={(5 << 60) % (1 << 62)} high=100 first=32$")


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_variables_in_registers_are_read_and_written(scry, build, executor, compiler):
    out = scry(
        build("calls/data.c", "-O2", compiler=compiler),
        f"set executor {executor}",
        "break *accumulate",
        "run",
        "print &total",
        "expression for (int i = 0; i < 4; i++) { total += abs(-i); scale += 0.25; } total",
        "continue",
    )
    out.expect("register", "= 16$", "^total=48$")


@pytest.mark.parametrize("executor", EXECUTORS)
def test_the_program_can_write_to_locals(run, executor):
    out = run(
        executor,
        'int n; double d; sscanf("12 2.5", "%d %lf", &n, &d); n * d',
        'char s[32]; for (int i = 0; i < 3; i++) sprintf(s + strlen(s), "%d:%.1f ", i, i / 2.0); &s[6]',
    )
    out.expect("= 30$", '"1:0.5 2:1.0 "')


@pytest.mark.parametrize("executor", EXECUTORS)
def test_dollar_variables_and_functions_persist(run, executor):
    out = run(
        executor,
        "long $total = 1; int $squares[4];",
        "for (int i = 0; i < 4; i++) { $total *= 3; $squares[i] = i * i; }",
        "$total + $squares[3]",
        "long $fib(int n) { if (n < 2) return n; return $fib(n - 1) + $fib(n - 2); }",
        "struct node $after(struct node n) { $total++; return *n.next; } $after(first).next == &last",
        "void $bump(int *p) { if (!p) return; *p += $fib(10); }",
        "int n = 1; $bump(&n); $bump(0); n + $total",
        "long $fib(int n) { return 0; }",
        "int n = 1; $bump(&n); n",
    )
    assert out.values == ["90", "1", "138", "1"], out.text


def test_a_function_outlives_the_process_and_serves_conditions(scry, build):
    out = scry(
        build("calls/data.c"),
        "expression int $count(struct node *n) { int k = 0; for (; n; n = n->next) k++; return k; }",
        "print $count(&middle)",
        "break ready if $count(&first) == 3",
        "run",
        "print $count",
    )
    out.expect(r"^\$1 = 2$", "^Breakpoint 1, ready", r"int \$count\(struct node \*n\)")


def test_the_program_can_call_a_function_and_fill_a_variable(run):
    out = run(
        "auto",
        "int $order(int *a, int *b) { return *a - *b; } qsort(unsorted, 5, sizeof(int), $order); unsorted",
        'char $text[4]; strcpy($text, "abc");',
        "$text",
    )
    out.expect(r"= \{1, 2, 3, 4, 5\}", '= "abc"$', "first=1")


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("for (int i = 3; ; i--) unsorted[0] = 6 / i", "Division by zero"),
        (
            "for (struct node *p = &first; ; p = p->next) unsorted[0] = 6",
            "Cannot access memory at address 0x8",
        ),
        ("int a[2]; unsorted[0] = 6; for (int i = 0; ; i++) a[i] = i", "no such vector element"),
        ("int $f(int n) { if (n) return n; } unsorted[0] = 6; $f(0)", "without returning a value"),
        ("int $f(int n) { return $f(n + 1) + 1; } unsorted[0] = 6; $f(0)", "too deeply|Cannot access memory"),
    ],
)
def test_a_failure_keeps_earlier_stores_and_the_program(run, executor, statements, message):
    assert run(executor, statements).expect(message, "first=6$", "exited normally").values == []


def test_a_fault_in_compiled_code_is_never_passed_to_the_program(scry, build):
    out = scry(
        build("calls/data.c"),
        "handle SIGSEGV SIGILL nostop noprint pass",
        "set executor jit",
        "break ready",
        "run",
        "expression *last.next",
        "expression 1 / zero",
        "continue",
    )
    out.expect("Cannot access memory at address 0x0", "Division by zero", "exited normally")


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("int f(void) { return 1; }", r"must begin with \$"),
        ("int $f(void) { return; }", "must return a value"),
        ("return 1", "not inside a function"),
        ("int n = 1; int $f(void) { return n; }", 'No symbol "n"'),
        ("int $f(int n) { return n; } $f()", "Too few arguments"),
    ],
)
def test_a_bad_definition_is_explained(run, statements, message):
    run("auto", statements).expect(message)


def test_what_cannot_be_compiled_is_interpreted_unless_the_jit_is_forced(run):
    statements = "long double s = 0; for (int i = 0; i < 300; i++) s += i; s"
    assert run("auto", statements).values == ["44850"]
    run("jit", statements).expect("Compiled code cannot compute with `long double'")


def test_short_work_adds_nothing_to_the_program(scry, build):
    loop = "expression long s = 0; for (long i = 0; i < {}; i++) s += i; s"
    maps = "info proc mappings"
    out = scry(
        build("calls/data.c"), "break ready", "run", maps, loop.format(10), maps, loop.format(10**8), maps
    )
    before, short, long = (part.count("0x") for part in out.text.split("Start Addr")[1:])
    assert out.values == ["45", "4999999950000000"]
    assert before == short < long


@pytest.mark.parametrize(
    "flags", [("g++",), ("clang++-19", "-stdlib=libc++", "-fstandalone-debug")], ids=lambda f: f[0]
)
def test_contiguous_cpp_containers_are_compiled(scry, build, flags):
    out = scry(
        build("calls/data.cpp", *flags[1:], compiler=flags[0]),
        f"break data.cpp:{line_of('calls/data.cpp', '// ready')}",
        "run",
        "expression int s = 0; for (int i = 0; i < 300; i++) s += squares[i % 3]; s",
        "set executor jit",
        "expression long s = 0; for (size_t i = 0; i < numbers.size(); i++) s += numbers[i]++; s",
        "expression for (int i = 0; i < text.size(); i++) text[i] += i % 2; halves[0] = halves.back() * 2",
        "expression for (int i = 0; ; i++) numbers[i] += 0",
        "continue",
    )
    assert out.values == ["500", "4999950000", "5"], out.text
    out.expect("Index 100000 is out of bounds: the length is 100000", "^100000 b 5 3$")


def test_rust_vectors_and_slices_are_compiled(scry, build):
    out = scry(
        build("calls/data.rs"),
        f"break data.rs:{line_of('calls/data.rs', '// ready')}",
        "run",
        "set executor jit",
        "expression long s = 0; for (int i = 0; i < numbers.len(); i++) s += numbers[i]++; s",
        "expression long s = 0; for (int i = 0; i < part.len(); i++) s += part[i]; s",
        "continue",
    )
    assert out.expect("^100000 1000$").values == ["4999950000", "510500"]


def test_a_huge_convenience_variable_is_refused(run):
    run("jit", "for (int k = 0; k < 2; k++) $huge = *(char (*)[1L << 47])&zero", "6 * 7").expect(
        "would take more than the limit", "= 42$"
    )
