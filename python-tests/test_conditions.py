"""Conditions that run inside the program: the same stops as on the host, and no harm done."""

import random
import re
import subprocess

import pytest

from harness import PROGRAMS, SCRY, SCRY_SERVER, TIMEOUT_S, execute, line_of, require

HOT = "control/hot.c"
INSIDE = "condition tested inside the program"
BUILDS = pytest.mark.parametrize(
    ("compiler", "flags"), [("gcc", ["-O0"]), ("gcc", ["-O2", "-no-pie", "-fno-pie"]), ("clang-19", ["-O2"])]
)
OPERANDS = [
    "i",
    "u",
    "s->small",
    "s->half",
    "s->wide",
    "s->flag",
    "s->whole",
    "sample.cells[i&3]",
    "3",
    "-7",
    "(char)u",
    "(long)i",
]
OPERATORS = ["+", "-", "*", "&", "|", "^", "<", "<=", ">", ">=", "==", "!=", "&&", "||"]


def random_term(rng, depth):
    if depth == 0:
        return rng.choice(OPERANDS)
    a, b, c = (random_term(rng, depth - 1) for _ in range(3))
    forms = [f"{a} {rng.choice(OPERATORS)} {b}"] * 5
    forms += [
        f"{a} ? {b} : {c}",
        f"{a} / ({b} | 1)",
        f"{a} % ({b} | 1)",
        f"{a} >> ({b} & 15)",
        f"~{a}",
        f"!{a}",
    ]
    return f"({rng.choice(forms)})"


@BUILDS
def test_the_tiers_count_the_same_hits(scry, build, compiler, flags):
    rng = random.Random(len(compiler) + len(flags))
    commands = ["break visit"]
    for _ in range(12):
        condition = f"condition 1 i > -90 && ({random_term(rng, 2)} & 5) == 1"
        commands += [condition, "ignore 1 999", "run", "info breakpoints"]
    program = build(HOT, *flags, compiler=compiler)
    patched, host = (
        scry(program, f"set breakpoint condition-evaluation {tier}", *commands) for tier in ("auto", "host")
    )
    assert patched.text.count(INSIDE) == host.text.count("condition tested by Scry") == 12
    left = [re.findall(r"ignore next (\d+)", out.text) for out in (patched, host)]
    assert left[0] == left[1]
    assert len(set(left[0])) > 3


@BUILDS
def test_a_true_hit_after_millions_of_false_ones_is_an_ordinary_stop(scry, build, compiler, flags):
    program = build(HOT, *flags, compiler=compiler)
    code = "x/8xb $pc"
    commands = ["break add if i == 49999998", "run", code, "bt", "print i", "next", "delete", "continue"]
    out = scry(program, *commands, args=["long"])
    out.expect(
        r"^#0 +add \(", r"^#1 .*work ", r"^\$1 = 49999998$", execute([program, "long"], program.parent).text
    )
    [original] = re.findall(
        r"^0x.*<add.*", scry(program, "break add", "run", code, args=["long"]).text, re.MULTILINE
    )
    assert original in out.text


@pytest.mark.parametrize(
    ("condition", "complaint"),
    [
        ("s->next->small == 999", "Cannot access memory"),
        ("*(i < 50 ? &s->small : (signed char *)0x20000) == 999", "address 0x20000"),
        ("i / (i - 50) == 999", "by zero"),
    ],
)
def test_a_fault_in_a_patched_condition_is_not_the_program_s(scry, build, condition, complaint):
    out = scry(
        build(HOT), f"break visit if {condition}", "info breakpoints", "run", "print i", "delete", "continue"
    )
    out.expect(INSIDE, complaint, r"^\$1 = 50$", "exited normally").reject("SIG")


def test_a_null_pointer_in_a_condition_spares_the_handler_of_a_blocked_sigsegv(scry, build):
    commands = ["break visit if s->next->small == 999", "run", "delete", "continue"]
    scry(build(HOT), *commands, args=["blocked later"]).expect("Cannot access memory", "^handler intact$")


@pytest.mark.parametrize("is_remote", [False, True])
@BUILDS
def test_a_wild_pointer_is_not_followed_where_a_fault_would_cost_a_handler(
    scry, build, compiler, flags, is_remote
):
    program = build(HOT, *flags, compiler=compiler)
    start = [f"target remote | {SCRY_SERVER} - {program} blocked"] if is_remote else ["starti"]
    wild = "break visit if *(char *)((long)s + (long)(i == 50) * 0x1000000000) == 999"
    commands = [wild, "continue", "print i", "condition 1 i == 60", "info breakpoints", "delete", "continue"]
    out = scry(program, *start, *commands, args=["blocked"])
    out.expect("Cannot access memory", r"^\$1 = 50$", INSIDE, "^handler intact$")


@BUILDS
def test_threads_and_signals_never_see_a_patch(scry, build, compiler, flags):
    program = build(HOT, *flags, compiler=compiler)
    alone = execute([program, "signals"], program.parent).text
    commands = [
        "break add if i % 100000 == 7",
        "ignore 1 999",
        "break choose if i < 0",
        "run",
        "info breakpoints",
    ]
    scry(program, *commands, args=["signals"]).expect(alone, "already hit 60 times")


@pytest.mark.parametrize("followed", ["parent", "child"])
def test_children_are_born_without_patches(scry, build, followed):
    out = scry(
        build(HOT),
        f"set follow-fork-mode {followed}",
        "break add if i == 999",
        "run",
        "continue",
        args=["fork"],
    )
    if followed == "parent":
        out.expect("^child status 0, shell status 0").reject("Breakpoint 1,")
    else:
        out.expect(r"Breakpoint 1, add .*i=999", "exited normally")


def test_next_passes_over_a_hot_patched_function(scry, build):
    commands = ["break add if i < 0", f"tbreak {line_of(HOT, '50000000L')}", "run", "next", "bt"]
    scry(build(HOT), *commands, args=["long"]).expect(rf"^#0 +main .*:{line_of(HOT, 'state = 1;')}$")


def test_detaching_from_a_running_program_takes_its_patches_out(repl, build):
    program = build(HOT, "-O2")
    console = repl("--args", program, "long")
    console.run('dprintf add,"patched by now\\n"')
    console.run("condition 1 i == 1000")
    console.run("run &")
    console.child.send("detach\r")
    console.until(execute([program, "long"], program.parent).text.strip())


def test_what_cannot_be_compiled_stays_with_scry(scry, build):
    conditions = ["choose(i) == 1", "i * 0.5 > 3", "$limit < i", "sink++"]
    out = scry(
        build(HOT), "set $limit = 1", *(f"break add if {text}" for text in conditions), "info breakpoints"
    )
    assert out.text.count("condition tested by Scry") == len(conditions)


def statement_lines(program, file):
    table = subprocess.run(
        [require("readelf"), "-wL", program], capture_output=True, text=True, check=True
    ).stdout
    return sorted({int(line) for line in re.findall(rf"^{re.escape(file)} +(\d+) .*x$", table, re.MULTILINE)})


@pytest.mark.parametrize(
    ("source", "compiler"),
    [(HOT, "gcc"), ("control/throws.cpp", "g++"), ("control/throws.cpp", "clang++-19")],
)
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_false_condition_on_every_line_changes_nothing(scry, build, source, compiler, level):
    program, name = build(source, level, compiler=compiler), (PROGRAMS / source).name
    commands = [f"break {name}:{line} if 0" for line in statement_lines(program, name)]
    scry(program, *commands, "run").expect(
        re.escape(execute([program], program.parent).text) + r"\[Inferior .* normally"
    )


WORKLOAD = """
import hashlib, json, re, signal, threading
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
results = [None] * 3
def work(slot):
    table = {str(n * slot): [n, n / 7, f"{n:x}"] for n in range(1500)}
    text = json.dumps(sorted(table.items(), key=lambda item: item[0][::-1]))
    results[slot] = hashlib.sha256(re.sub(r"[1-5]+", "#", text).encode()).hexdigest()
threads = [threading.Thread(target=work, args=(slot,)) for slot in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
signal.setitimer(signal.ITIMER_REAL, 0)
print("results", *results)
"""


def test_python_gives_the_same_results_with_thousands_of_false_conditions(tmp_path):
    python = require("/usr/bin/python3.11d")
    places = [
        f"{file}:{line}"
        for file in ("ceval.c", "dictobject.c")
        for line in statement_lines(python, file)[::2]
    ]
    assert len(places) > 2000
    script = tmp_path / "conditions"

    def debug(command):
        flags = ["-nx", "-batch", "-x", script, "-ex", command, "--args", python, "-S", "-c", WORKLOAD]
        return execute([SCRY, *flags], tmp_path, timeout=5 * TIMEOUT_S)

    # Code that cannot be patched would make the test slow, and prove nothing about patches.
    script.write_text("".join(f"break {place} if Py_VerboseFlag == 99\n" for place in places))
    rows = re.split(r"^(?=\d+ +breakpoint)", debug("info breakpoints").text, flags=re.MULTILINE)[1:]
    patched = [place for place, row in zip(places, rows, strict=True) if INSIDE + "\n" in row]
    assert len(patched) > 1000
    script.write_text("".join(f"break {place} if Py_VerboseFlag == 99\n" for place in patched))
    alone = execute([python, "-S", "-c", WORKLOAD], tmp_path).text
    debug("run").expect(f"^{alone}", "exited normally")
