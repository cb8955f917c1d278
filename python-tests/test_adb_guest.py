"""The real adb, with the real adbd on an arm64 kernel. adbd runs only inside the guest, as the shell user."""

import io
import re
import tarfile

import pytest

from guest import ADB_PORT, PATIENT
from guest_image import debian_package, output_of
from harness import execute, require
from served import LOOPBACK, child
from stubs import wait_until

pytestmark = pytest.mark.xdist_group("guest")

SERIAL = f"{LOOPBACK}:{ADB_PORT}"
APP = "com.example.long_named_greeter"
COMPILER = "aarch64-linux-gnu-gcc"
# The adb server has its usual port, in the guest's network namespace.
DEFAULTS = ["ADB_SERVER_SOCKET", "ANDROID_ADB_SERVER_ADDRESS", "ANDROID_ADB_SERVER_PORT", "ANDROID_SERIAL"]


def adbd_with_libraries():
    """A flat tar archive of adbd and all that it loads."""
    package = debian_package("adbd", "bookworm-backports", dependencies=True)
    files = {path.name: path for path in package.glob("**/lib/**/*") if path.is_file()}
    wanted, packed = ["adbd"], io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", dereference=True) as archive:
        for name in wanted:
            archive.add(files[name], name)
            needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", files[name]))
            wanted += [each for each in needed if each not in wanted]
    return packed.getvalue()


@pytest.fixture(scope="module")
def phone(guest, build, tmp_path_factory):
    """Makes the guest a device, and gives a function that runs commands in a Scry connected to it."""
    home = tmp_path_factory.mktemp("adb")
    guest.push(build("android/run_as.c", compiler=COMPILER), "/bin/run-as")
    prepared = guest.run(
        "chmod u+s /bin/run-as && chmod 666 /dev/ptmx"
        f" && mkdir -p /data/data/shell /data/data/{APP} /data/local/tmp"
        f" && chown 10123 /data/data/{APP} && chmod 700 /data/data/{APP}"
        " && chown 2000 /data/data/shell /data/local/tmp && tar -x -C /data/data/shell",
        adbd_with_libraries(),
    )
    assert prepared.status == 0, prepared.text
    adbd = guest.run(
        "run-as shell ./ld-linux-aarch64.so.1 --library-path . ./adbd </dev/null >/tmp/adbd.log 2>&1 &\n"
        f"until netstat -ltn | grep -q ':{ADB_PORT} '; do\n"
        "kill -0 $! || exec cat /tmp/adbd.log; usleep 20000; done; echo $!"
    ).expect(r"\A\d+$")
    adb = [*guest.inside, "env", *(f"-u{name}" for name in DEFAULTS), f"HOME={home}"]
    adb += ["ADB_MDNS=0", "ADB_USB=0", "ADB_EMU=0", require("adb")]
    with child(*adb, "nodaemon", "server", cwd=home):
        wait_until(lambda: ":5037 " in execute([*guest.inside, "ss", "-ltn"], home).text)
        execute([*adb, "connect", SERIAL], home).expect("connected")
        execute([*adb, "-s", SERIAL, "wait-for-device"], home)
        (home / "scry-server-aarch64").symlink_to(guest.server_binary)
        settings = [f"set android server {home}", PATIENT, f"platform connect adb://{SERIAL}"]
        yield lambda program, *commands: guest.batch(home)(
            program, *settings, *commands, env=dict.fromkeys(DEFAULTS, "")
        )
    guest.run(f"kill {adbd.text}")


def await_no_server(guest):
    """Each ends by itself once its stream has closed."""
    assert guest.run("while ps | grep -q '[/][.]scry-server-'; do usleep 20000; done").status == 0


def test_a_program_is_pushed_and_debugged(phone, guest, build):
    program = build("remote/greeter.c", compiler=COMPILER)
    session = ["break twice", "run one 'and two'", "backtrace", "finish", "delete", "continue"]
    phone(program, "platform shell id -u", *session).expect(
        f"Connected: adb://{SERIAL}",
        "Triple: aarch64",
        "WorkingDir: /data/local/tmp/scry",
        "^2000$",
        r"twice \(n=21\)",
        r"#1 .* in greet ",
        r"Value returned is \$1 = 42",
        r"\[one\]\[and two\]",
        "exited with code 04",
    ).reject("warning")
    await_no_server(guest)


def test_an_app_is_attached_to_as_its_user_and_outlives_the_debugger(phone, guest, build):
    guest.push(build("remote/greeter.c", compiler=COMPILER), f"/bin/{APP}")
    with guest.start(f"run-as {APP} {APP} wait; echo ended $?") as link, link.makefile() as output:
        assert output.readline() == "[wait]<unset>\n"
        phone(
            None,
            "attach 1",
            "platform process list -x -s com.example",
            f"attach {APP}",
            "print counter",
            "break twice",
            "set var released = 1",
            "continue",
            "info sharedlibrary",
        ).expect(
            r"Process 1 belongs to user 0, and is not an app",
            rf" 10123 +{APP} +wait$",
            r"^\$1 = 42$",
            r"twice \(n=42\)",
            "/libc.so.6",
            "detached",
        ).reject("warning")
        assert output.readline() == "ended 4\n"
    await_no_server(guest)


def test_a_stub_on_a_port_of_the_device_is_reached(phone, guest, build):
    program = build("remote/greeter.c", compiler=COMPILER)
    port = next(guest.ports)
    with guest.start(f"scry-server --once :{port} {guest.push(program)}") as link, link.makefile() as output:
        assert any("Listening" in line for line in output)
        phone(program, f"target remote adb://{SERIAL}:{port}", "continue").expect("exited with code 04")
