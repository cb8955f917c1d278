"""`explain`, and the line that a fatal stop prints unasked."""

import re

import pytest

from harness import SCRY_SERVER, Transcript, line_of
from machines import I386

CRASHES = "explain/crashes.c"
THROWS = "explain/throws.cpp"
HANGS = "explain/hangs.cpp"
PANICS = "explain/panics.rs"
LIBRARIES = [("g++",), ("clang++-19", "-stdlib=libc++")]
ADDRESS = "0x[0-9a-f]+"


def at(source, marker):
    return rf"at \S*{source.split('/')[1]}:{line_of(source, '// ' + marker)}"


# What is said at -O0, and what optimised code may be left with.
CAUSES = {
    "chain": (
        r"Bad read of head->next->next->id: head->next->next is null\.",
        "Bad read: nothing is mapped at 0x0",
    ),
    "wild": (
        r"Bad read of head->next->next->id: head->next->next is 0xdeadbeefdeadbeef; nothing can be",
        "Bad read: nothing can be mapped at 0xdeadbeefdeadbeef",
    ),
    "store": (
        r"Bad (read|write) of head->next->next->flag: head->next->next is null\.",
        r"Bad \w+: nothing is mapped",
    ),
    "either": (r"Bad read of right->id: right is null\.", None),
    "spread": (
        r"Bad read of head->next->next->id: head->next->next is null\.",
        "Bad read: nothing is mapped at 0x0",
    ),
    "macro": (r"Bad read: item is null\.", None),
    "element": (rf"Bad read of table\[index\]: table is {ADDRESS}; nothing is mapped at {ADDRESS}\.", None),
    "constant": (rf"Bad write of \*place: place is {ADDRESS}; {ADDRESS}, in limits\+4, is read-only\.", None),
    "guard": (r"Bad write of \*place: .* is protected from all access\.", None),
    "call": (
        r"Bad call: head->handler is null in dispatch at .* execute a null pointer\.",
        "Bad jump, call or return",
    ),
    "library": (
        rf"Bad read: name is null in measure {at(CRASHES, 'measuring')}, which called \w*strlen",
        "Bad read: nothing is mapped at 0x0",
    ),
    "divide": (r"Division by zero: parts is 0\.", None),
    "quotient": (r"A division overflowed: parts is -1\.", None),
    "recursion": (r"Stack overflow in the recursion (ping -> pong -> ping|pong -> ping -> pong)\.", None),
    "huge": (r"Stack overflow\. .* the largest is huge's, with 671\d+ bytes\.", None),
    "assert": (rf"Aborted in check {at(CRASHES, 'asserting')}: .*Assertion `balance >= 0' failed\.", None),
    "free": (rf"Aborted in release {at(CRASHES, 'freeing again')}: free\(\): double free detected", None),
    "abort": (r"The program called abort in main\b", None),
    "raise": (r"The program sent itself SIGSEGV\. This instruction did not fault\.", None),
    "guarded": (r"Bad read of right->id: right is null\.", None),
    "copy": (r"Bad read of \*from: from is null\.", None),
    "append": (r"Bad write of \*end: end (is|was) null\.", None),
    "parse": (r"Bad read: nothing is mapped at 0x0\.", None),
    "beyond": (rf"Bad read of limits\[index\]: the index is {1 << 50} and limits has 4 elements;", None),
    "scale": (r"Division by zero: \(parts - 1\) is 0\.", r"Division by zero\."),
    "smash": (r"Bad return in smash at \S+: the return address has become 0x4141414141414141\.", None),
    "trap": (r"The program ran ud2, a trap", None),
}


def runs(scry, program, ways, *after):
    """Runs a program once in each way, and gives what was printed each time."""
    commands = [command for way in ways for command in ("echo @@\\n", f"run {way}", *after)]
    return dict(zip(ways, map(Transcript, scry(program, *commands).text.split("@@")[1:]), strict=True))


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_crash_names_its_cause_unasked(scry, build, compiler, level):
    for way, out in runs(scry, build(CRASHES, level, compiler=compiler), CAUSES).items():
        full, withheld = CAUSES[way]
        out.expect(f"^({full}|{withheld})" if withheld and level == "-O2" else f"^{full}")


def test_explain_adds_the_details_and_the_frame(scry, build):
    out = runs(scry, build(CRASHES), ["recursion", "library"], "echo asked\\n", "explain")
    out["recursion"].expect(
        "asked", "Stack overflow", "ping goes on at", r"The stack has \d{5,} frames in \d+ KiB"
    )
    out["library"].expect("asked", "name is null", "The read was at 0x0", r"^#1 .* measure ", "// measuring")


def test_a_signal_handler_does_not_mislead(scry, build):
    out = runs(scry, build(CRASHES), ["reraised", "handled", "rescued"], "echo again\\n", "continue")
    out["reraised"].expect("again", r"^Bad read of head->next->next->id").reject("did not fault")
    out["handled"].expect("again", "called abort in on_signal .* handling a signal that came in chain at")
    out["rescued"].expect("Assertion", "again", "^The program called abort in main")


@pytest.mark.parametrize("way", ["chain", "constant", "assert", "recursion"])
def test_a_crash_is_explained_through_a_server_and_from_a_core(scry, build, way):
    program, (cause, _) = build(CRASHES), CAUSES[way]
    scry(program, f"target remote | {SCRY_SERVER} - {program} {way}", "continue").expect(cause)
    scry(program, f"run {way}", "gcore core")
    scry(program, "core-file core", "explain").expect(cause, cause)


def test_without_source_only_what_is_certain_is_said(scry, build):
    out = scry(build(CRASHES, "-fdebug-prefix-map=/=/nowhere/"), "run either", "explain")
    out.expect(
        r"^Bad read: nothing is mapped at 0x0\.", r"cannot tell whether this is the cause, but right is null"
    )


def test_a_sanitizer_stops_the_program_at_its_report(scry, build):
    report = (
        rf"A sanitizer has found an error in overrun {at(CRASHES, 'overrunning')}: .*heap-buffer-overflow"
    )
    options = "set environment ASAN_OPTIONS abort_on_error=1"
    out = scry(
        build(CRASHES, "-fsanitize=address"),
        options,
        "run overrun",
        "print block[7] * 0",
        "continue",
        "explain",
    )
    out.expect(report, r"^\$1 = 0", "SIGABRT", report, report, "^  WRITE of size 1", "8-byte region")


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library[0])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_an_exception_has_its_type_message_and_line(scry, build, library, level):
    program = build(THROWS, level, *library[1:], compiler=library[0])
    out = runs(
        scry, program, ["late", "own", "code", "range", "kept", "noexcept", "handling", "unjoined"], "explain"
    )
    out["noexcept"].expect("type Late could not leave a noexcept function")
    out["handling"].expect("type Late was being handled when std::terminate was called in main")
    # The optimiser merges the two calls of `terminate`.
    out["unjoined"].expect(
        "^A std::thread was destroyed" + ("|when std::terminate" if level == "-O2" else "")
    )
    out["late"].expect(
        rf'type Late that nothing catches was thrown in fail {at(THROWS, "late")}: .*"the train\\nis late"'
    )
    # Only when asked is the program's own code run.
    out["own"].expect("An exception of type Own (?!.*its own)", 'An exception of type Own .*"its own words"')
    out["code"].expect(r"type Code .*: \{number = 42\}")
    out["range"].expect(rf"type std::out_of_range .* in fail {at(THROWS, 'range')}: what\(\) is \"vector")
    out["kept"].expect('type std::logic_error .*"kept for later"')
    scry(program, "catch throw", "run late", "explain", "continue", "gcore core").expect(
        "Late is being thrown .*the train"
    )
    scry(program, "core-file core").expect("type Late that nothing catches .*is late")


def test_null_objects_are_blamed_in_cpp(scry, build):
    out = runs(scry, build(THROWS), ["this", "smart", "empty", "reference"])
    out["empty"].expect(r"^Bad read: nothing is mapped at 0x0\.")
    out["reference"].expect(r"^Bad read: &items is null in first_of")
    out["this"].expect(r"^Bad read: this is null\.")
    out["smart"].expect(r"^Bad read of account\.heir->balance: account\.heir is null\.")


@pytest.mark.parametrize("flags", [[], ["-O"], ["-Cpanic=abort"]], ids=str)
def test_a_panic_stops_the_program_in_the_users_frame(scry, build, flags):
    out = runs(scry, build(PANICS, *flags), ["index", "literal", "number"], "frame")
    message = "index out of bounds: the len is 2 but the index is 7"
    out["index"].expect(
        rf"^Panicked in panics::pick {at(PANICS, 'indexing')}: {message}$", *["// indexing"] * 2
    )
    out["literal"].expect(r"^Panicked in panics::main at \S+: out of tea$")
    out["number"].expect(r"^Panicked in panics::main at \S+\d\.$")


def test_a_rust_abort_is_traced_to_its_cause(scry, build):
    out = runs(scry, build(PANICS), ["foreign", "recursion"], "continue")
    out["foreign"].expect(
        "SIGABRT", "could not unwind .* in panics::foreign .*: panic in a function that cannot"
    )
    out["recursion"].expect("SIGABRT", "^Stack overflow in the recursion panics::descend")
    scry(build(PANICS, "-Cpanic=abort"), "run index", "continue", "gcore core")
    scry(build(PANICS, "-Cpanic=abort"), "core-file core").expect("could not unwind .*: index out of bounds")


def test_a_panic_goes_on_as_it_would_and_the_stop_can_be_turned_off(scry, build):
    out = scry(
        build(PANICS),
        "run caught",
        "print index",
        "continue",
        "set stop-on-panic off",
        "echo @\\n",
        "run caught",
    )
    stopped, free = map(Transcript, out.text.split("@"))
    stopped.expect("^Panicked", r"^\$1 = 0", "caught true", "exited normally")
    free.expect("caught true").reject("^Panicked")


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library[0])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_hang_names_each_wait_and_the_cycles(scry, build, library, level):
    program = build(HANGS, "-std=c++17", level, *library[1:], compiler=library[0])
    no_debug_files = "set debug-file-directory /nowhere"
    # A program's own watchdog may abort it.
    live = scry(program, "run abort" if level == "-O2" else "run", "explain", "gcore core")
    for out in live, scry(program, "core-file core", "explain", flags=["-iex", no_debug_files]):
        out.expect(
            r"^Deadlock: thread 2 waits for thread 3, which waits for thread 2\.",
            " Deadlock: thread 6 waits for itself",
        )
        for thread, account, holder in (2, 1, 3), (3, 0, 2):
            lock = rf"bank\.accounts\[{account}\]\.lock"
            place = rf"in transfer {at(HANGS, 'transferring')}"
            out.expect(rf"Thread {thread} waits {place} for the mutex {lock}, held by thread {holder}\.")
        # libc++'s records no owner.
        out.expect(
            r"Thread 4 waits in quote .* read-write lock bank\.rates"
            + (", held by thread 1" if library[0] == "g++" else "")
        )
        out.expect(r"Thread 5 waits in queue_up .* for the condition variable bank\.opened\.")
        name = r"account->lock \(at" if level == "-O0" else ""
        out.expect(rf"Thread 6 waits in twice .* for the mutex {name}.*, which it holds itself\.")
        out.expect(r"Thread 7 waits in listen .* for the system call read on descriptor \d+\.")
        out.expect(r"Thread 8 waits.* for the end of thread 2\.").reject("Thread 1 waits")
        out.expect(r"Thread 9 waits in relock .* for the mutex robust, which it holds itself\.")
    live.expect("Thread 10 waits in relock .* for a mutex that it can never get")


def test_a_c_mutex_goes_by_its_own_name(scry, build):
    out = scry(build(CRASHES), "catch syscall futex", "run stuck", "explain")
    out.expect(r"for the mutex gates\[1\], which it holds itself")


def test_a_rust_lock_is_named_with_its_waiters(scry, build):
    out = scry(build(PANICS), "break stuck", "run hang", "explain")
    out.expect(
        "2 of 3 threads wait",
        rf"Threads 2, 3 wait in panics::restock {at(PANICS, 'restocking')} for the mutex shop\.stock ",
    )
    out.reject("Deadlock", "held by")


def test_explain_says_when_nothing_is_wrong(scry, shapes):
    out = scry(shapes, "explain", "start", "explain")
    assert re.search("not being run(?s:.*)sees no fault", out.text)


RETHROWN = ["catch catch Wanted", "continue", "explain", "delete", "continue"]
SAID_OF_RETHROWN = ["An exception of type Wanted", 'type std::runtime_error .*"the last"']


@pytest.mark.parametrize("library", LIBRARIES, ids=lambda library: library[0])
def test_a_rethrown_exception_has_its_own_type(scry, build, library):
    program = build("explain/rethrows.cpp", *library[1:], compiler=library[0])
    scry(program, "start", *RETHROWN).expect(*SAID_OF_RETHROWN)


def test_exceptions_on_i386(scry, build):
    program = I386.compile(build, "../explain/rethrows.cpp")
    I386.debug(scry, program, "tbreak main", "continue", *RETHROWN).expect(*SAID_OF_RETHROWN)
