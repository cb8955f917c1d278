"""Real GDB on scry-server."""

import pytest

from acceptance import CASES
from harness import SCRY_SERVER, Batch, Transcript, require

EXITED = r"exited with code 07"


@pytest.fixture
def program(build):
    return build("served.c", "-no-pie")


@pytest.fixture
def gdb(tmp_path):
    """Leaves out the C library's debug information, which takes GDB longer than all the rest."""
    batch = Batch(tmp_path, require("gdb-multiarch"))
    setup = ["-iex", "set sysroot /", "-iex", "set debug-file-directory"]
    return lambda program, *commands, flags=(): batch(program, *commands, flags=[*setup, *flags])


@pytest.fixture
def debug(rig, gdb, program):
    """Runs the program in extended mode, and returns GDB's transcript."""

    def run(task, *commands, before=(), program=program):
        server = rig.server("--once", "--multi", ":0")
        connect = [f"target extended-remote {server.address}", f"set remote exec-file {program}"]
        return gdb(program, *before, *connect, f"set args {task}", *commands).reject(
            "warning: [^F]", "Remote (connection|failure)"
        )

    return run


def test_launch_settings(rig, gdb, program):
    server = rig.server("--once", "--multi", ":0")
    connect = [f"target extended-remote {server.address}", f"set remote exec-file {program}"]
    gdb(program, *connect, "set cwd /usr", "set env GREETING é=#", "run print 'a b' ''").expect(EXITED)
    assert "[a b][] in /usr with é=#\n" in server.finish()


def test_calls_registers_and_memory(debug):
    out = debug(
        "print",
        *("break checkpoint", "run", "print scale(3, 1.5)"),
        *(
            "set $xmm3.v2_double[1] = 2.5",
            "set $st2 = 1.25",
            "stepi",
            "print $xmm3.v2_double[1]",
            "print $st2",
        ),
        *("print $eflags", "find /b haystack, +sizeof haystack, 'n', 'e'", "print $_ - (char *)haystack"),
        *("compare-sections .text", "continue"),
    )
    assert out.values[:3] == ["4.5", "2.5", "1.25"]
    out.expect(r"^\$4 = \[.* IF .*\]", r"^\$5 = 2$", r"\.text.*matched", EXITED)


def test_threads_thread_locals_and_watchpoints(debug):
    out = debug(
        "threads",
        *("break checkpoint", "run", "info threads", "thread apply 1 2 3 print own"),
        *("delete", "watch total", "continue", "continue"),
    )
    assert sorted(out.values) == ["1", "100", "101"]
    out.expect('"w0"').expect('"w<&;"1"', r"New value = 42", EXITED)


def test_thread_locals_of_a_plugin_appear_when_first_used(debug, build):
    plugin = build("served_plugin.c", "-shared", "-fPIC")
    out = debug(f"plugin {plugin}", "break checkpoint", "run", "print lazy", "continue", "print lazy")
    assert out.values == ["31"]
    out.expect("Cannot find thread-local storage")


def test_thread_locals_of_a_static_program(debug, build):
    static = build("served.c", "-static")
    out = debug("threads", "break checkpoint", "run", "thread apply all print own", program=static)
    assert sorted(out.values) == ["1", "100", "101"]


@pytest.mark.parametrize("kind", ["fork", "vfork"])
def test_following_the_parent(debug, kind):
    out = debug(kind, "break in_child", "break checkpoint", "run", "print total", "continue")
    out.expect(f"Detaching after {kind}", r"^\$1 = 5$", EXITED)


@pytest.mark.parametrize("kind", ["fork", "vfork"])
def test_following_the_child(debug, kind):
    out = debug(kind, "set follow-fork-mode child", "break in_child", "run", "continue")
    out.expect(r"Breakpoint 1[.\d]*, in_child", "exited with code 05")


def test_keeping_both_sides_of_a_fork(debug):
    setup = ["set detach-on-fork off", "set schedule-multiple on", "break in_child", "break checkpoint"]
    out = debug("fork", *setup, "run", "continue", "inferior 1", "continue", "print total")
    out.expect(r"Thread 2\.1 .* in_child", "exited with code 05", r"^\$1 = 5$")


def test_exec_and_system_calls(debug):
    out = debug("exec", "catch exec", "run", "catch syscall getcwd", "continue", "continue", "continue")
    out.expect("exec'd", "call to syscall getcwd", "returned from syscall getcwd", EXITED)


def test_signals_keep_their_names_and_arrive(debug):
    out = debug("signals", "run", "print $_siginfo.si_signo", "continue", "continue")
    out.expect("signal SIGUSR1", r"^\$1 = 10$", "signal SIG36", "exited with code 056")


def test_stepping_over_a_breakpoint_on_clone(debug):
    out = debug("clone", "break *&clone_call", "ignore 1 9", "break checkpoint", "run", "print turns")
    assert out.values == ["3"]


@pytest.mark.parametrize("mode", ["off", "on"])
def test_false_conditions_cost_no_round_trip(debug, mode):
    condition = "factor % 100 == -7 && total < -40000 || factor * factor == 250 * 250 && factor > 0"
    out = debug(
        "loop",
        *("break main", "run", f"break scale if {condition}", "set debug remote 1", *["continue"] * 3),
        before=[f"set non-stop {mode}"],
    )
    out.expect("factor=-7,", "factor=250,", EXITED)
    assert out.text.count("swbreak") == 2


def test_non_stop(debug):
    out = debug(
        "spin",
        *("break checkpoint", "run", "info threads", "set var released = 1", "continue", "continue"),
        before=["set non-stop on"],
    )
    out.expect(r"^\* 1 .* checkpoint", r"^  2 .*\(running\)", "Breakpoint 1, checkpoint", EXITED)


@pytest.mark.parametrize("mode", ["off", "on"])
def test_attach_and_detach(rig, gdb, program, mode):
    process, server = rig.spinner(program), rig.server("--once", "--multi", ":0")
    out = gdb(
        program,
        *(f"set non-stop {mode}", f"target extended-remote {server.address}", "info os processes"),
        *(f"attach {process.pid}", "info threads", "set var released = 1", "detach"),
    )
    out.expect(rf"^{process.pid} .*served spin", r"^  2 +Thread", "detached")
    assert process.wait() == 7


def test_interrupt(rig, program):
    server = rig.server(":0", program, "spin")
    connect = ["-iex", "set sysroot /", "-ex", f"target remote {server.address}"]
    console = rig.console(require("gdb-multiarch"), "-q", "-nx", *connect, "-ex", "continue", program)
    server.until("spinning")
    console.sendintr()
    console.expect("received signal SIGINT")
    console.send("set var released = 1\ncontinue\n")
    console.expect(EXITED)
    assert "Child exited with status 7" in server.finish()


def test_a_launched_program_waits_for_the_next_client(rig, gdb, program):
    server = rig.server(":0", program, "print")
    connect = f"target remote {server.address}"
    gdb(program, connect, "break checkpoint", "continue", "disconnect").expect("Breakpoint 1, ")
    gdb(None, connect, "frame", "continue").expect(r"#0 +checkpoint", EXITED)
    server.finish()


def test_stdio_wrapper_and_monitor(gdb, program):
    server = f"{SCRY_SERVER} --wrapper env GREETING=wrapped -- - {program} print"
    out = gdb(
        program, f"target extended-remote | {server}", "monitor help", "continue", "run", "monitor exit"
    )
    out.expect("monitor commands", "with wrapped", "with wrapped")


@pytest.mark.parametrize("packets", ["threads", "T,qfThreadInfo"])
def test_acting_as_an_old_stub(rig, gdb, program, packets):
    server = rig.server(f"--disable-packet={packets}", ":0", program, "print")
    off = [f"set remote {name}-packet off" for name in ("threads", "multiprocess-feature", "Z", "P", "X")]
    out = gdb(
        program, *off, f"target remote {server.address}", "break checkpoint", "continue", "next", "continue"
    )
    out.expect("Breakpoint 1, checkpoint", "return 7", EXITED)


STRENUOUS = [
    "fork-vfork-system",
    "main-thread-exits-first",
    "threads-64-exact-hits",
]


@pytest.mark.parametrize("case", [case for case in CASES if case.folder.name in STRENUOUS], ids=str)
def test_acceptance_case(case, rig, gdb, tmp_path):
    case.prepare(tmp_path)
    server = rig.server("--once", "--multi", ":0")
    connect = [f"target extended-remote {server.address}", "set remote exec-file ./prog"]
    debugged = gdb(None, *connect, *case.commands, flags=case.args)
    case.check(Transcript(debugged.text + server.finish()))
