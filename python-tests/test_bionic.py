"""Android's linker, APKs, symbol folders and ART's signals, on programs that imitate them for x86-64."""

import re
import shutil
import struct
import sys
import zipfile
from types import SimpleNamespace

import pytest

from harness import execute, line_of, require
from stubs import piped

APP, LIBRARY = "android/app.c", "android/library.c"
ENTRY = "lib/x86_64/libinside.so"
FOR_ANDROID = ["--target=x86_64-linux-android29", "-nostdlib", "-fuse-ld=lld", "-Wl,--build-id", "-w"]


def succeed(*command, cwd):
    done = execute([require(command[0]), *command[1:]], cwd)
    assert done.status == 0, done.text


@pytest.fixture(scope="module")
def device(build, tmp_path_factory):
    """Stripped libraries, one of them inside an APK, and a Gradle tree that has their symbols."""
    root = tmp_path_factory.mktemp("device")
    tree = root / "my app/build/intermediates"
    for start, name in [(100, "needed"), (200, "inside"), (300, "successor")]:
        flags = ["-shared", "-fPIC", f"-DNAME={name}", f"-DSTART={start}", f"-Wl,-e,{name}"]
        whole = build(LIBRARY, *FOR_ANDROID, *flags, compiler="clang-19")
        succeed("strip", whole, "-o", f"lib{name}.so", cwd=root)
        for folder in "stripped_native_libs/debug/out/lib/x86_64", "cxx/Debug/4z1/obj/x86_64":
            (tree / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(root / f"lib{name}.so", tree / "stripped_native_libs/debug/out/lib/x86_64")
        if name == "successor":
            succeed("objcopy", "--only-keep-debug", whole, tree / "libsuccessor.so.dbg", cwd=root)
        else:
            shutil.copy(whole, tree / f"cxx/Debug/4z1/obj/x86_64/lib{name}.so")
    # Another build under the same name must be passed over, and so must a link that leads in a circle.
    shutil.copy(tree / "cxx/Debug/4z1/obj/x86_64/libneeded.so", tree / "libinside.so")
    (tree / "loop").symlink_to(tree)

    inside = (root / "libinside.so").read_bytes()
    (root / "libinside.so").unlink()
    with zipfile.ZipFile(root / "base.apk", "w") as apk:
        for number in range(6000):
            apk.writestr(f"res/drawable/picture-{number}.png", "")
        apk.writestr("classes.dex", "dex" * 1000, zipfile.ZIP_DEFLATED)
        # As zipalign does, pad the header so that the library starts a page.
        entry, padding = zipfile.ZipInfo(ENTRY), -(apk.fp.tell() + 34 + len(ENTRY)) % 4096
        entry.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
        apk.writestr(entry, inside)
    offset = (root / "base.apk").read_bytes().index(inside)
    apk = root / "base.apk"
    arguments = [root / "libneeded.so", f"{apk}!/{ENTRY}", apk, str(offset), root / "libsuccessor.so"]
    return SimpleNamespace(root=root, tree=root / "my app", inside=inside, arguments=arguments)


@pytest.fixture
def app(build):
    """Builds the program with a linker of its own."""

    def built(*flags):
        source = build("android/linker.c", "-c", "-g0", "-fPIE", "-fno-stack-protector", *flags)
        linker = source.with_name("linker64")
        if not linker.exists():
            succeed("ld", "-shared", "-Bsymbolic", "-e_start", source, "-o", "plain", cwd=source.parent)
            succeed("objcopy", "--prefix-symbols=__dl_", "plain", linker, cwd=source.parent)
        entry = ["-pie", "-Wl,-e,begin", f"-Wl,--dynamic-linker={linker}"]
        return build(APP, *FOR_ANDROID, *entry, *flags, compiler="clang-19")

    return built


@pytest.mark.parametrize("flags", [[], ["-DSKEW", "-DOWN_TLS"]])
def test_libraries_and_their_thread_locals_are_followed(scry, device, app, flags, tmp_path):
    program = app(*flags)
    shown = scry(
        program,
        f"set symbol-search-path {device.tree}",
        f"target remote {piped('scry-server', program, *device.arguments)}",
        "set breakpoint pending on",
        f"break app.c:{line_of(APP, '// starting')}",
        "break inside",
        f"break app.c:{line_of(APP, '// reloaded')}",
        "continue",
        "print needed_calls",
        "continue",
        "backtrace",
        "info sharedlibrary",
        "print needed_calls",
        "print inside_calls",
        "continue",
        "print inside_calls",
        "continue",
        "info breakpoints 2",
        "print successor_calls",
        "step",
        "next",
        "print successor_calls",
        "continue",
    )
    shown.expect(
        r"Breakpoint 2, inside \(n=2\)",
        r"#1 .* in begin ",
        r"linker64\n.* Yes +\S+/libneeded.so\n.* Yes +\S+/base.apk!/lib/x86_64/libinside.so\n",
        "has not yet allocated the thread-local variables of .*libinside.so",
        r"<PENDING> +inside",
        # The thread's vector still holds the block of the library whose place this one took.
        "has not yet allocated the thread-local variables of .*libsuccessor.so",
        r"^successor \(n=4\)",
        f"exited with code 0{(101 + 202 + 205 + 304) % 256:o}",
    ).reject("warning")
    assert shown.values == ["100", "101", "202", "304"]
    assert not list((tmp_path / "cache").rglob("*.so"))


def test_a_library_inside_an_apk_is_pulled_once_and_gets_its_symbols_later(scry, device, app, tmp_path):
    start = [f"target remote {piped('scry-server', app(), *device.arguments)}", "set breakpoint pending on"]
    scry(
        app(), *start, "break inside", "continue", f"set symbol-search-path {device.tree}", "continue"
    ).expect(
        r"Breakpoint 1, .*inside \(\) from .*base.apk!/lib/x86_64/libinside.so",
        r"Breakpoint 1, inside \(n=2\) at ",
    ).reject("warning")
    [copy] = (tmp_path / "cache").rglob("libinside.so")
    assert copy.read_bytes() == device.inside
    scry(app(), "set debug remote on", *start, "break inside", "continue").expect("Breakpoint 1, ").reject(
        "vFile:open:\\w*" + b"base.apk".hex()
    )


def test_a_cancelled_download_leaves_nothing_and_can_be_taken_up(scry, device, app, tmp_path):
    # A link that presses Ctrl-C when the first download begins.
    (tmp_path / "link.py").write_text(
        "import os, signal, sys\n"
        "debugger = int(sys.argv[1])\n"
        "while data := os.read(0, 1 << 16):\n"
        "    if debugger and b'vFile:fstat' in data:\n"
        "        debugger = os.kill(debugger, signal.SIGINT)\n"
        "    os.write(1, data)\n"
    )
    link = f"| {sys.executable} link.py $PPID {piped('scry-server', app(), *device.arguments)}"
    commands = ["break inside", "shell find cache -type f | wc -l", "sharedlibrary", "continue"]
    scry(app(), f"target remote {link}", "set breakpoint pending on", *commands).expect(
        "their download was cancelled", "^0$", r"Breakpoint 1, .*inside \(\)"
    )


def test_a_download_shows_its_progress_until_ctrl_c(repl, tmp_path):
    console = repl()
    console.run(f"target extended-remote {piped('scry-server')}")
    console.send("remote get /dev/zero endless")
    console.until("Downloading zero")
    console.child.sendintr()
    console.prompt().expect("The transfer was cancelled")
    assert not list(tmp_path.glob("endless*"))
    console.run("remote get /proc/version fetched").expect("Successfully fetched")


def test_an_entry_that_cannot_be_had_is_explained(scry, device, tmp_path):
    apk = device.root / "base.apk"
    (tmp_path / "cut.apk").write_bytes(apk.read_bytes()[:-30])
    names = [f"{apk}!/lib/absent.so", f"{apk}!/classes.dex", "cut.apk!/x", "none.apk!/x", f"{apk}!/{ENTRY}"]
    scry(
        None, f"target extended-remote {piped('scry-server')}", *(f"remote get {it} got" for it in names)
    ).expect(
        "it has no entry lib/absent.so",
        "classes.dex is compressed",
        "Cannot read cut.apk: it is no zip archive",
        "none.apk: No such file",
    )
    assert (tmp_path / "got").read_bytes() == device.inside


def test_an_emulated_thread_local_says_how_to_find_it(scry, build, tmp_path):
    (tmp_path / "main.c").write_text("int count(int); int main(void) { return count(1) + count(2); }")
    flags = [tmp_path / "main.c", "-femulated-tls", "-DNAME=count", "-DSTART=40"]
    call = "__emutls_get_address(&'__emutls_v.count_calls')"
    session = ["break count", "run", "continue", "print count_calls", f"print *(int *) {call}"]
    scry(build(LIBRARY, *flags, compiler="clang-19"), *session).expect(re.escape(call), r" = 41$")


def test_the_runtimes_signals_pass_and_crashes_stop(scry, build, tmp_path):
    source = "android/runtime.c"
    shutil.copy(build(source, "-DLIBRARY", "-shared", "-fPIC"), tmp_path / "libart.so")
    (tmp_path / "linker64").symlink_to("/lib64/ld-linux-x86-64.so.2")
    flags = ["-w", f"-L{tmp_path}", "-lart", f"-Wl,-rpath,{tmp_path}"]
    program = build(source, *flags, f"-Wl,--dynamic-linker={tmp_path}/linker64")
    scry(program, "run", *["continue"] * 5).expect(
        "^handled 11$",
        r"signal SIGSEGV.*\n.* in user_code ",
        r"signal SIGSEGV.*\n.* in native_part_of_art ",
        r"signal SIGSEGV.*\n0x0+ in ",
        r"signal SIGBUS.*\n.* in user_code ",
        "signal SIG42",
        "^handled 16$",
    )
    scry(program, "handle SIGSEGV stop", "run").expect("signal SIGSEGV").reject("handled")
    scry(build(source, *flags), "run").expect("signal SIGSEGV").reject("handled")
