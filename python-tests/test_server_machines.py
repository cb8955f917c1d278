"""scry-server and the native backend on aarch64 and 32-bit ARM in the guest, and on i386 here."""

import json
import shlex
from dataclasses import dataclass

import pytest

from guest import PATIENT
from guest_image import cross_build, install_stripped, output_of
from harness import ROOT, SCRY, Batch, execute, require, require_kernel_cores

SOURCE = "guest/tour.c"
SUBJECT = ROOT / "crates/conformance/tests/conformance/subject.c"
I386_LIBRARIES = "/usr/i686-linux-gnu/lib"
IN_GUEST = pytest.mark.xdist_group("guest")


@dataclass(frozen=True)
class Kind:
    toolchain: tuple[str, ...]
    thread_pointer: str
    factor: str = ""
    """The register in which `scale` gets its second argument."""

    def compile(self, build, source, *flags):
        compiler, *options = self.toolchain
        return build(source, *options, *flags, compiler=compiler)


CLANG_ARM = ("clang-19", "--target=arm-linux-gnueabihf", "-march=armv7-a", "-fuse-ld=lld")
AARCH64 = Kind(("aarch64-linux-gnu-gcc", "-mbranch-protection=standard"), "tpidr", "d0")
ARM = Kind((*CLANG_ARM, "-marm"), "tpidruro", "d0")
THUMB = Kind((*CLANG_ARM, "-mthumb"), "tpidruro", "d0")
# It runs with the cross compiler's C library, so the machine needs no 32-bit one of its own.
OWN_LIBRARIES = (
    f"-Wl,--dynamic-linker={I386_LIBRARIES}/ld-linux.so.2,-rpath={I386_LIBRARIES},--disable-new-dtags"
)
I386 = Kind(("clang-19", "--target=i686-linux-gnu", "-msse2", "-fuse-ld=lld", OWN_LIBRARIES), "gs_base")

PARAMETERS = {
    "aarch64": pytest.param(AARCH64, marks=IN_GUEST, id="aarch64"),
    "arm": pytest.param(ARM, marks=IN_GUEST, id="arm"),
    "thumb": pytest.param(THUMB, marks=IN_GUEST, id="thumb"),
    "i386": pytest.param(I386, id="i386"),
}


def on(*names):
    return pytest.mark.parametrize("kind", [PARAMETERS[name] for name in names or PARAMETERS])


class Served:
    """The tour, held at its start by a server on its machine. `run` gives a client's transcript."""

    def __init__(self, request, kind, *args):
        self.directory = request.getfixturevalue("tmp_path")
        self.program = kind.compile(request.getfixturevalue("build"), SOURCE)
        self.guest = None if kind is I386 else request.getfixturevalue("guest")
        self.sysroot = self.guest.root if self.guest else "/"
        if self.guest:
            self.address = self.guest.serve(self.guest.push(self.program), *args)
        else:
            self.address = request.getfixturevalue("rig").server("--once", ":0", self.program, *args).address

    def client(self, debugger):
        return self.guest.batch(self.directory, debugger) if self.guest else Batch(self.directory, debugger)

    def run(self, debugger, *commands):
        connect = [PATIENT, f"set sysroot {self.sysroot}", f"target remote {self.address}"]
        return self.client(debugger)(self.program, *connect, *commands)


def tour(kind):
    """Commands, and what they must show."""
    steps = [
        ("break scale", ""),
        ("continue", r"scale \(count=3, factor=1\.5\)"),
        ("backtrace", r"^#1 .* work \("),
        ("info threads", r"^\* 2 .*scale"),
        ("info sharedlibrary", r"libc\.so\.6"),
        ("print mine", "= 73$"),
        (f"print (unsigned long)${kind.thread_pointer} > 4096", "= (1|true)$"),
        ("print visit(8)", "= 9$"),
        ("finish", r"Value returned is \$\d+ = 4\.5$"),
        ("watch halves[3]", "Hardware watchpoint"),
        ("awatch total", "Hardware access"),
        ("continue", r"Old value = 0\nNew value = 7$"),
        ("continue", "New value = 42$"),
        ("delete", ""),
        ("break visit if round == 27", ""),
        ("continue", r"visit \(round=27\)"),
        ("delete", ""),
        ("hbreak visit", "Hardware assisted breakpoint"),
        ("continue", r"visit \(round=28\)"),
        ("delete", ""),
        ("awatch limit" if kind is I386 else "rwatch limit", ""),
        ("continue", "Value = 11$"),
        ("continue", "exited with code 07"),
    ]
    return [command for command, _ in steps], [shown for _, shown in steps]


def check_tour(request, kind, debugger):
    commands, shown = tour(kind)
    Served(request, kind).run(debugger, *commands).expect(*shown).reject("Remote 'g'", "description")


@on()
def test_a_tour(request, kind):
    check_tour(request, kind, SCRY)


@on("aarch64", "thumb", "i386")
def test_a_tour_with_gdb(request, kind):
    check_tour(request, kind, require("gdb-multiarch"))


def test_a_tour_of_an_i386_program_with_no_server(build, scry):
    commands, shown = tour(I386)
    scry(I386.compile(build, SOURCE), "starti", *commands).expect(*shown)


@on("aarch64", "thumb", "i386")
def test_lldb(request, kind):
    served = Served(request, kind)
    commands = [
        *(f"platform select remote-linux --sysroot {served.sysroot}", f"target create {served.program}"),
        *(
            f"gdb-remote {served.address}",
            "b scale",
            "continue",
            "bt",
            f"register read {kind.factor or 'eax'}",
        ),
        *(
            "p visit(8)",
            "finish",
            "watchpoint set variable total",
            "continue",
            "watchpoint delete 1",
            "continue",
        ),
    ]
    script = [word for command in commands for word in ("-o", command)]
    out = served.client(require("lldb-19")).invoke("--no-lldbinit", "--batch", *script).reject("^error: ")
    out.expect(
        r"scale\(count=3, factor=1\.5\)", r"frame #1: .*work", r"d0 = 1\.5" if kind.factor else "eax = "
    )
    out.expect(r"\(int\) 9", r"\(double\) \$\d = 4\.5", "new value: 42", "exited with status = 7")


@IN_GUEST
def test_gdb_has_its_usual_views_of_vectors_and_signed_return_addresses(request):
    commands = ["break scale", "continue", "print $v0.d.f[0]", "print/x $pauth_cmask", "backtrace"]
    out = Served(request, AARCH64).run(require("gdb-multiarch"), *commands)
    out.expect(r"= 1\.5$", "= 0x7f000000000000$", r"#2 .*\[PAC\]")


@IN_GUEST
@pytest.mark.parametrize(
    ("debugger", "first", "second"),
    [(SCRY, AARCH64, THUMB), ("gdb-multiarch", ARM, AARCH64)],
    ids=["scry-to-32", "gdb-to-64"],
)
def test_exec_changes_the_word_size(request, guest, build, debugger, first, second):
    other = guest.push(second.compile(build, SOURCE))
    copy = guest.root / other.lstrip("/")
    copy.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(second.compile(build, SOURCE).read_bytes())
    out = Served(request, first, "exec", other).run(
        require(debugger), "break scale", "continue", "print sizeof $sp", "continue"
    )
    out.expect("executing new program", r"factor=1\.5", f"= {8 if second is AARCH64 else 4}$", "code 07")


def test_exec_between_x86_64_and_i386(build, scry):
    wide, narrow = build(SOURCE), I386.compile(build, SOURCE)
    commands = ["catch exec", "break scale", "run", "print sizeof $sp", "continue", "print sizeof $sp"]
    out = scry(wide, *commands, "continue", "continue", args=["exec", narrow, "exec", wide])
    out.expect("= 4$", "= 8$", r"factor=1\.5", "code 07")


FAULT = "print $_siginfo._sifields._sigfault.si_addr"
IN_CORE = ["backtrace", "print product", "info threads", FAULT]
SEEN_IN_CORE = ["SIGSEGV", r"^#0 .* work \(", r"= 4\.5$", r"(?:^[ *] \d .*\n){2}", "0x8$"]


@on("aarch64", "thumb", "i386")
def test_gcore_is_read_by_both(request, kind):
    served = Served(request, kind, "crash")
    served.run(SCRY, "continue", FAULT, "gcore core", "kill").expect("SIGSEGV", "0x8$", "Saved corefile")
    opening = [f"set sysroot {served.sysroot}", "core-file core"]
    Batch(served.directory)(served.program, *opening, *IN_CORE, "print mine").expect(*SEEN_IN_CORE, "= 73$")
    Batch(served.directory, require("gdb-multiarch"))(served.program, *opening, *IN_CORE).expect(
        *SEEN_IN_CORE
    )


@on("aarch64", "thumb", "i386")
def test_a_kernel_core(request, kind, build, scry, tmp_path):
    program, sysroot = kind.compile(build, SOURCE), "/"
    crash = f"ulimit -c unlimited; {shlex.quote(str(program))} crash; mv core* dump"
    if kind is I386:
        require_kernel_cores()
        execute(["sh", "-c", crash], tmp_path)
    else:
        guest = request.getfixturevalue("guest")
        guest.push(program)
        guest.run(f"{crash}; gzip -1f dump")
        guest.pull("dump.gz", tmp_path / "dump.gz")
        execute(["gunzip", "dump.gz"], tmp_path)
        sysroot = guest.root
    out = scry(
        program, f"set sysroot {sysroot}", "core-file dump", *IN_CORE, "print mine", "info sharedlibrary"
    )
    # The kernel leaves ARM's thread pointer out.
    out.expect("tour crash", *SEEN_IN_CORE, "" if kind is THUMB else "= 73$", r"libc\.so\.6")


def test_the_conformance_suite_on_i386(build, tmp_path):
    only_build = ["--locked", "--test=conformance", "--no-run", "--message-format=json"]
    listing = output_of("cargo", "test", *only_build)
    made = [json.loads(line) for line in listing.splitlines()]
    [suite] = [
        it["executable"] for it in made if it.get("executable") and it["target"]["name"] == "conformance"
    ]
    subject = {"SCRY_CONFORMANCE_SUBJECT": str(I386.compile(build, SUBJECT, "-no-pie"))}
    execute([suite, "::native", "::scry_server"], tmp_path, env=subject, timeout=600).expect(
        r"result: ok\. \d\d "
    )


# They take long under emulation, and what they stress is the same for every subject and client.
STRESS = [
    "at_any_moment",
    "thousand_threads",
    "thread_churn",
    "attach_catches",
    "every_hit",
    "interrupted_step",
]


@pytest.fixture(scope="session")
def suite(guest, tmp_path_factory):
    stripped = tmp_path_factory.mktemp("suite") / "conformance"
    install_stripped(cross_build("-p", "scry-conformance", "--test", "conformance"), stripped)
    return guest.push(stripped)


@pytest.mark.parametrize("backend", ["native", "scry_server"])
@on("aarch64", "thumb")
def test_the_conformance_suite_in_the_guest(guest, suite, build, kind, backend):
    subject = guest.push(kind.compile(build, SUBJECT, "-no-pie"))
    # ARM's kernel gives a tracer no way to repeat a wait that has failed with EINTR.
    skipped = ["only_a_handler_cuts", *([] if (kind, backend) == (AARCH64, "native") else STRESS)]
    options = " ".join(f"--skip {name}" for name in skipped)
    guest.run(f"SCRY_CONFORMANCE_SUBJECT={subject} {suite} ::{backend} {options}").expect(
        r"result: ok\. \d\d "
    )
