"""Backtraces, the registers of outer frames, and disassembly."""

import re

import pytest

from harness import execute, line_of, require, require_kernel_cores

CRASHES = "unwind/crashes.c"
NO_TABLES = ("-g0", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
STRIPPED = ("-s", "-rdynamic")
C_BUILDS = [(compiler, level) for compiler in ("gcc", "clang-19") for level in ("-O0", "-O2")]
PRESERVED = ("rbx", "rbp", "r12", "r13", "r14", "r15")


def functions(text):
    """The function of each frame of a backtrace."""
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(<signal handler called>|[^\s(]+)", text, re.MULTILINE)


def frame(function, source, marker):
    return rf"^#\d+ .*\b{function} ?\(.*\) at .*:{line_of(source, marker)}\b"


def check_every_instruction(scry, program, *, exact):
    """Steps through `workload`, comparing each backtrace with the calls and returns seen so far.

    Unless `exact`, there is debug information, and so there may be frames for tail calls too.
    """
    script = scry.directory / "walk"
    script.write_text(
        f"set $top = $sp\nwhile $sp <= $top\necho @step\\n\nx/2i $pc\nbt\nframe function main\n"
        f"info registers {' '.join(PRESERVED)}\nframe 0\nstepi\necho @done\\n\nend\n"
    )
    # Without libc's debug file there are no inlined or tail-call frames in it either.
    flags = ["-iex", "set debug-file-directory /nonexistent"]
    out = scry(program, "break *workload", "run", "x/gx $sp", f"source {script}", flags=flags)
    steps = out.text.split("@step\n")
    assert len(steps) > 20, out.text
    assert out.text.count("@done") == len(steps) - 1, steps[-1]
    truth = [int(re.findall(r":\s+(0x\w+)$", steps[0], re.MULTILINE)[-1], 16)]
    registers = {}
    for step in steps[1:]:
        (_, instruction), (following, _) = re.findall(r"^(?:=>)? +(0x\w+).*?:\s+(.*)$", step, re.MULTILINE)[
            :2
        ]
        levels = dict(re.findall(r"^#([1-9]\d*) +(0x\w+) in", step, re.MULTILINE))
        returns = [int(address, 16) for address in levels.values()]
        assert [address for address in returns if exact or address in truth] == truth, step
        assert "Backtrace stopped" not in step, step
        for name, value in re.findall(r"^(r\w+) +(0x\w+)", step, re.MULTILINE):
            assert registers.setdefault(name, value) == value, f"main's {name} changed:\n{step}"
        if re.match(r"(\w+ )?call", instruction):
            truth.insert(0, int(following, 16))
        elif re.match(r"(\w+ )?ret", instruction):
            truth.pop(0)
    assert truth == []
    assert set(registers) == set(PRESERVED)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ("-O2",)),
        ("gcc", ("-O2", "-static", "-g0")),
        ("gcc", ("-O2", "-fno-asynchronous-unwind-tables", "-Wl,-z,now")),
        ("gcc", ("-O0", *NO_TABLES, "-Wl,-z,now")),
        ("gcc", ("-O2", *NO_TABLES, "-Wl,-z,now")),
        ("gcc", ("-O2", *NO_TABLES, *STRIPPED, "-Wl,-z,now")),
        ("clang-19", ("-O2", "-g0", "-fuse-ld=lld")),
        ("clang-19", ("-O2", *NO_TABLES, "-Wl,-z,now")),
        ("clang-19", ("-O2", "-g0", "-fno-asynchronous-unwind-tables", "-funwind-tables", "-Wl,-z,now")),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_the_stack_is_right_at_every_instruction(scry, build, compiler, flags):
    check_every_instruction(scry, build("unwind/shapes.c", *flags, compiler=compiler), exact="-g0" in flags)


def test_the_stack_is_right_at_every_instruction_of_rust(scry, build):
    check_every_instruction(scry, build("unwind/shapes.rs", "-O"), exact=False)


def test_instructions_overrule_wrong_tables(scry, build):
    check_every_instruction(scry, build("unwind/handwritten.s", "-g0"), exact=True)


@pytest.mark.parametrize(("compiler", "level"), C_BUILDS)
@pytest.mark.parametrize("pointer", ["null", "wild", "data", "heap"])
def test_a_call_through_a_bad_pointer_shows_its_caller(scry, build, compiler, level, pointer):
    out = scry(build(CRASHES, level, compiler=compiler), "run", "bt", args=[pointer])
    out.expect(frame("call_it", CRASHES, "// calls"), frame("main", CRASHES, "// starts"))
    assert functions(out.text)[1:] == ["call_it", "main"]


@pytest.mark.parametrize(("compiler", "level"), C_BUILDS)
def test_a_call_that_never_returns_belongs_to_its_own_function(scry, build, compiler, level):
    out = scry(build(CRASHES, level, compiler=compiler), "run", "bt", args=["abort"])
    out.expect(r"^#\d .*abort", frame("give_up", CRASHES, "// aborts"), frame("main", CRASHES, "// gives up"))


@pytest.mark.parametrize(
    "flags", [("-O0",), ("-O2",), ("-O2", "-static"), ("-O2", "-static-pie")], ids="".join
)
def test_nested_signals_on_two_stacks(scry, build, flags):
    commands = ["handle SIGUSR1 SIGSEGV nostop noprint pass", "break stop_here", "run", "bt"]
    scry(build(CRASHES, *flags), *commands, args=["signals"]).expect(
        frame("on_fault", CRASHES, "// handles"),
        r"^#2 +<signal handler called>",
        r"^#3 +0x0+ in \?\?",
        frame("call_it", CRASHES, "// calls"),
        frame("on_user_signal", CRASHES, "// nests"),
        r"^#6 +<signal handler called>",
        frame("main", CRASHES, "// raises"),
    ).reject("Backtrace stopped")


def test_an_interrupted_frame_has_its_flags_and_vector_registers(scry, build):
    commands = [
        "break stop_here",
        "run",
        "info registers eflags",
        "continue",
        "frame 3",
        "info registers eflags",
    ]
    out = scry(build(CRASHES, "-O2"), *commands, args=["float"]).expect(r"^#3 .* scale \(factor=2.5, ")
    live, saved = re.findall(r"^eflags +(0x\w+)", out.text, re.MULTILINE)
    assert saved == live


@pytest.mark.parametrize(
    ("how", "callers"), [("coroutine", ["coroutine", "__start_context"]), ("generated", ["??", "main"])]
)
def test_stacks_and_code_that_the_program_makes(scry, build, how, callers):
    out = scry(build(CRASHES, "-O2", "-static"), "break stop_here", "run", "bt", args=[how])
    assert functions(out.reject("Backtrace stopped").text)[1:] == callers


def test_a_crash_in_the_vdso(scry, build):
    out = scry(build(CRASHES, "-O2"), "run", "bt", args=["vdso"])
    out.expect(r"^#0 .*time", frame("in_vdso", CRASHES, "// asks the kernel"), r"^#\d .*main")


@pytest.mark.parametrize("how", ["vdso", "abort", "null"])
def test_a_core_has_the_stack_of_the_live_program(scry, build, tmp_path, how):
    require_kernel_cores()
    program = build(CRASHES, "-O2")
    execute(["sh", "-c", f'ulimit -c unlimited; "$0" {how}', program], tmp_path)
    [core] = tmp_path.glob("core*")
    dumped = scry(program, "echo @\\n", "bt", flags=["-c", core]).text.split("@\n")[1]
    assert functions(dumped) == functions(scry(program, "run", "bt", args=[how]).text)
    assert functions(dumped)[-1] == "main"


@pytest.mark.parametrize(
    ("how", "last", "reason"),
    [
        ("smash", "??", "no code at the return address 0x4141414141414141"),
        ("loop", "main", "identical to this frame"),
        ("inner", "main", "inner to this frame"),
        ("unmapped", "main", "Cannot access memory at address 0x1008"),
    ],
)
def test_a_corrupt_stack_ends_with_its_reason(scry, build, how, last, reason):
    out = scry(build(CRASHES), "set backtrace past-main on", "break stop_here", "run", "bt", args=[how])
    out.expect(f"^Backtrace stopped: .*{reason}")
    assert functions(out.text)[2:] == [last]


def test_a_stripped_function_does_not_borrow_a_name(scry, build):
    out = scry(build("unwind/shapes.c", "-O0", *STRIPPED), "break abort", "run", "bt", args=["more"])
    assert functions(out.text)[1:] == ["??", "workload", "main"]


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_only_certain_tail_calls_are_shown(scry, build, compiler):
    program = build("unwind/tail_calls.c", "-O2", compiler=compiler)
    direct, forked = scry(program, "break bottom", "run", "bt", "continue", "bt").text.split("Breakpoint 1,")[
        1:
    ]
    assert functions(direct) == ["bottom", "joined", "main"]
    assert functions(forked) == ["bottom", "joined", "first", "main"]


def test_a_backtrace_goes_past_main_only_when_asked(scry, build):
    commands = ["break call_it", "run", "bt", "echo @\\n", "set backtrace past-main on", "bt"]
    usual, whole = scry(build(CRASHES), *commands).reject("Backtrace stopped").text.split("@\n")
    assert functions(usual) == ["call_it", "main"]
    assert functions(whole)[-1] == "_start"


@pytest.mark.parametrize("flags", [(), ("-O",)], ids=["debug", "release"])
def test_a_rust_backtrace_ends_at_the_users_main(scry, build, flags):
    source = "unwind/shapes.rs"
    out = scry(build(source, *flags), "break triple", "run", "bt")
    out.expect(frame("apply", source, "// applies"), frame("main", source, "// starts"))
    assert functions(out.text)[-1] == "shapes::main"


def test_registers_have_views(scry, build):
    commands = ["run", "info registers rax eax ax ah al eflags pc", "set $ah = 0", "info registers rax"]
    scry(build("unwind/registers.c"), *commands).expect(
        r"^rax +0x1122334455667788 +1234605616436508552$",
        r"^eax +0x55667788 +1432778632$",
        r"^ax +0x7788 +30600$",
        r"^ah +0x77 +119$",
        r"^al +0x88 +-120$",
        r"^eflags +0x246 +\[ PF ZF IF \]$",
        r"^pc +0x\w+ +0x\w+ <main\+\d+>$",
        r"^rax +0x1122334455660088 ",
    )


def test_an_outer_frame_has_only_the_registers_that_were_saved(scry, build):
    commands = [
        "run",
        "continue",
        "info frame",
        "up",
        "info registers rbx rcx",
        "set $rbx = 9",
        "set $rcx = 1",
    ]
    scry(build("unwind/registers.c"), *commands, "down", "info registers rbx", "continue").expect(
        r"rbx at 0x\w+, rbp at 0x\w+, rip at 0x\w+",
        r"^rbx +0x29 +41$",
        r"^rcx +<not saved>",
        r"not saved|not an lvalue",
        r"^rbx +0x1 +1$",
        r"exited with code 0*(9|11)\b",
    )


def test_disassembly_names_addresses_in_both_flavors(scry, build):
    program = build(CRASHES, "-no-pie", "-fcf-protection=none")
    scry(program, "disassemble give_up", "set disassembly-flavor intel", "x/2i give_up").expect(
        r"<\+0>:\s+push +%rbp$",
        r"<\+1>:\s+mov +%rsp,%rbp$",
        r"\(%rip\) +# 0x\w+ <sink>$",
        r"call +0x\w+ <abort@plt>$",
        r"<give_up\+1>:\s+mov +rbp,rsp$",
    )


def test_instructions_can_be_listed_backwards(scry, build):
    out = scry(build(CRASHES, "-O2"), "x/-30i on_fault")
    before = re.findall(r"^ +(0x\w+)", out.text, re.MULTILINE)
    forwards = scry(build(CRASHES, "-O2"), f"x/31i {before[0]}").expect(r"<on_fault>:[^\n]*\n\Z")
    assert re.findall(r"^ +(0x\w+)", forwards.text, re.MULTILINE)[:30] == before


def test_a_real_program_has_the_stack_that_gdb_finds(scry, gdb):
    python = require("/usr/bin/python3.11d")
    commands = ["break builtin_chr_impl", "run", "bt"]
    args = ["-S", "-c", "sorted([1, 2], key=lambda n: eval('chr(n)'))"]

    def places(debugger):
        text = debugger(python, *commands, args=args, flags=["-iex", "set print frame-arguments none"]).text
        return list(
            zip(functions(text), re.findall(r"^#.* at .*?([^/]+:\d+)", text, re.MULTILINE), strict=True)
        )

    assert len(places(scry)) > 20
    assert places(scry) == places(gdb)
