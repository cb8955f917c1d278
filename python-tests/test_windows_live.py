"""Windows programs with PDBs, live under Wine through `winedbg --gdb`."""

import contextlib

import pytest

from harness import line_of
from mi_client import Debugger
from wine import ON_WINE

pytestmark = ON_WINE


def at(marker, source="ledger.c"):
    return f"{source}:{line_of(f'windows/{source}', f'// {marker}')}"


def test_stepping_through_dlls_threads_and_the_exit(wine):
    wine.debug(
        wine.ledger("-O0"),
        *["break post", "continue", "bt", "print *entry", "finish", "next", "print post(&rent, 2)"],
        *["step", "bt", "print plugin_calls", "finish"],
        *["catch load late", "continue", "break plugin_label", "break plugin_triple", "continue", "bt"],
        *["continue", "continue", "info sharedlibrary late", "delete", "break park", "continue"],
        *["info sharedlibrary late\\|ntdll", "print own_number", "bt", "thread 1", "print own_number"],
        *["frame function main", "print rent.note", "print &total", "continue"],
    ).expect(
        rf"^#1 .* in main \(argc=1, .*{at('calls post')}$",
        r'^\$1 = \{id = 12, amount = 2.5, note = 0x\w+ "rent"\}$',
        r"^Value returned is \$2 = 36$",
        r"^\$3 = 24$",
        # Through the import thunk.
        r"^#0  plugin_triple \(value=36\) at .*plugin.c:5$",
        r"^\$4 = 40$",
        r"^Value returned is \$5 = 108$",
        r"Inferior loaded .*late.dll",
        r"^#0  plugin_triple \(value=1\)",
        r"^#1 .* in use_late_plugin \(value=1\)",
        # It is unloaded, and loaded again.
        r"Inferior loaded .*late.dll",
        r"plugin_triple \(value=2\)",
        r"Yes +/.*late.dll$",
        r'^Thread 2 "clerk" hit Breakpoint \d+, park \(number=21\)',
        r"Object Library\n.*Yes +/.*ntdll.dll\n.*No +/.*ntdll.so \(it is not a Windows image\)\n\$6 = 21$",
        r"^#1 .* in clerk \(argument=0x15\).*\n#2 .* in BaseThreadInitThunk .*\n#3 .* in RtlUserThreadStart ",
        r"^\$7 = 7$",
        r'^\$8 = 0x\w+ "rent"$',
        r"exited with code 07\]$",
    ).reject("warning: No symbols", "Backtrace stopped", r"\?\?")


def test_optimised_code_and_a_crash(wine):
    wine.debug(
        wine.ledger("-O2"),
        *[
            "break post",
            "continue",
            "print entry->id",
            "finish",
            "tbreak park",
            "continue",
            "print own_number",
        ],
        *["continue", "bt", "up", "print argc", "continue", "continue"],
        args=["crash"],
    ).expect(
        r"^\$1 = 12$",
        r"^Value returned is \$2 = 36$",
        r"^\$3 = 21$",
        r"received signal SIGSEGV",
        rf"^#0 .*settle \(.*nowhere=0x10\) at .*{at('crashes')}$",
        rf"^#1 .* in main .*{at('calls settle')}$",
        r"^\$4 = 2$",
        # The second chance.
        r"received signal SIGSEGV",
        r"exited with code 0xc0000005 \(EXCEPTION_ACCESS_VIOLATION\)\]$",
    )


def test_a_watchpoint_that_has_been_hit_hides_no_later_stop(wine):
    wine.debug(
        wine.ledger("-O0"),
        *[
            "break main",
            "continue",
            "watch balance",
            "continue",
            f"break {at('after the import')}",
            "continue",
        ],
        *["hbreak park", "continue", "delete 4", "continue", "continue", "bt", "kill"],
        args=["raise"],
    ).expect(
        r"^Old value = 0\nNew value = 36\npost ",
        r"^Breakpoint 3, main ",
        r"hit Breakpoint 4, park ",
        r"^Old value = 36\nNew value = 153\nmain ",
        r"received signal SIGABRT, Aborted.\nException 0xe0001234 at 0x",
        r"^#0 .* in RaiseException .*\n#1 .* in main ",
    )


def test_every_thread_s_hit_counts_and_a_new_thread_is_watched(wine):
    wine.debug(
        wine.build("windows/crowd.c"),
        *[
            "break tick",
            "ignore 1 1000",
            f"break {at('all done', 'crowd.c')}",
            "continue",
            "info breakpoints",
        ],
        *["watch last", "continue", "awatch -l *(long long (*)[2]) $sp", "delete", "continue"],
    ).expect(
        r"already hit 40 times",
        r"^Old value = 0\nNew value = 5\nfinish ",
        r"too few debug registers",
        r"exited with code 050\]",
    )


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_only_an_exception_that_nothing_catches_stops(wine, level):
    start = [f"tbreak {at('calls refuse', 'throws.cpp')}", "continue", "next"]
    wine.debug(
        wine.build("windows/throws.cpp", level),
        *[*start, "catch throw", "continue", "up", "delete", "continue", "print cleaned", "bt", "kill"],
        args=["once more"],
    ).expect(
        r"18\s+\} catch \(int code\)",
        r"exception thrown",
        r"in refuse \(",
        r"received signal SIGABRT, Aborted.\n.*raise \(",
        r"^\$1 = 3$",
        r"in refuse \(.*\n.* in main ",
    ).reject("SIGSEGV")


def test_longjmp_and_a_callback(wine):
    leaps = at("leaps", "library_calls.c")
    wine.debug(
        wine.build("windows/library_calls.c"),
        *[f"break {leaps}", "continue", "next", "next", "break compare", "continue", "bt", "kill"],
    ).expect(
        r"setjmp\(back\)",
        r"// sorts",
        # Wine's runtime is built by gcc, whose locations here outlast a call that overwrites them.
        r" in qsort \(base=<optimized out>, nmemb=<optimized out>, ",
        r" in main ",
    ).reject("received signal")


def test_microsoft_s_throw_stops_at_its_second_chance(wine):
    wine.debug(wine.ledger("-O0"), "continue", "up", "continue", args=["throw"]).expect(
        r"received signal SIGABRT, Aborted.\nException 0xe06d7363 \(C\+\+ exception\)",
        r"as Microsoft's compiler throws\n(.*exited.*\n)*.*exited with code 0xe06d7363",
    )


def test_an_interrupt_through_mi(wine, tmp_path):
    program = wine.ledger("-O0")
    with (
        wine.stub(program, "spin") as stub,
        contextlib.closing(Debugger(wine.scry, tmp_path, [program])) as mi,
    ):
        mi("-gdb-set mi-async on")
        mi.ask(f"-target-select remote {stub.address}")
        mi(f"-break-insert -t {at('all parked')}")
        mi.stop()
        assert mi.stop("-exec-continue")["frame"]["func"] == "main"
        mi.ask("-exec-continue")
        assert mi.stop("-exec-interrupt")["signal-name"] == "SIGINT"
        assert mi("-stack-list-frames --thread 1")["stack"][-1]["func"] == "main"
        mi("-data-evaluate-expression --thread 1 --frame 0 spinning=0")
        mi("-target-detach")
