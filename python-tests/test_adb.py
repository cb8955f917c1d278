"""Android devices, through a scripted adb server. test_adb_guest.py has the real one."""

import contextlib
import os
import subprocess

import pytest

import dap_client
import mi_client
from adb_server import AdbServer
from harness import SCRY, TIMEOUT_S, line_of
from stubs import wait_until

SOURCE = "remote/greeter.c"
APP = "com.example.greeter"


@pytest.fixture
def adb(tmp_path, monkeypatch):
    with AdbServer(tmp_path / "device") as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
        # Whatever Scry started on the device ends by itself.
        wait_until(lambda: all(command.returncode is not None for command in server.commands))


@contextlib.contextmanager
def running_as(name, program):
    """greeter.c, waiting to be released, under a name such as Android gives an app's process."""
    with subprocess.Popen([name, "wait"], executable=program, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield process
        finally:
            process.kill()


@pytest.fixture
def app(adb, build):
    """A running, debuggable app, which is not the shell user's."""
    package = f"{APP}{os.getpid()}"
    (adb.apps / package).mkdir(parents=True)
    adb.device_environment["SHELL_USER"] = str(os.getuid() + 2000)
    with running_as(package, build(SOURCE)) as process:
        yield package, process


def test_a_program_is_pushed_and_run_and_the_server_is_pushed_once(adb, scry, build):
    adb.directory.mkdir()
    stale, own = adb.directory / ".scry-server-0123", adb.directory / "scry-server-notes"
    stale.touch()
    own.touch()
    session = [*adb.settings, "platform connect adb://", "break twice", "run one 'and two'", "bt", "delete"]
    scry(build(SOURCE), *session, "continue", "platform shell ls", "platform disconnect").expect(
        "Platform: remote-android",
        "Connected: adb://R58M$",
        r"#1 .* in greet ",
        r"\[one\]\[and two\]",
        "exited with code 04",
        "^greeter$",
        'Disconnected from "adb://R58M"',
    )
    assert (adb.directory / "greeter").read_bytes() == build(SOURCE).read_bytes()
    scry(build(SOURCE), *adb.settings, "target extended-remote adb://R58M", "run", "run").expect(
        "exited with code 04", "exited with code 04"
    )
    assert adb.requests.count("sync:") == 1
    assert (stale.exists(), own.exists()) == (False, True)
    assert sorted(path.name for path in adb.root.iterdir()) == ["bin", adb.directory.name]


def test_an_app_is_attached_to_by_its_package_as_that_app(adb, app, scry):
    package, process = app
    scry(
        None,
        *adb.settings,
        "platform connect adb://",
        f"attach {process.pid}",
        "print counter",
        "detach",
        f"process attach -n {package}",
        "set var released = 1",
    ).expect(r"^\$1 = 42$", "detached")
    assert process.wait(TIMEOUT_S) == 4
    [copy] = (adb.apps / package / "code_cache").iterdir()
    assert adb.requests.count(f"shell,v2,raw:exec run-as {package} ./code_cache/{copy.name} gdbserver -") == 2


def test_the_next_process_brings_its_own_program(adb, app, rig, build, scry):
    other = rig.spinner(build("served.c"))
    adb.device_environment["SHELL_USER"] = "0"
    attaching = [f"attach {other.pid}", "detach", f"attach {app[0]}", "print counter"]
    scry(None, *adb.settings, "platform connect adb://", *attaching).expect(r"^\$1 = 42$").reject("warning")
    assert not any("run-as" in request for request in adb.requests)


def test_ctrl_c_stops_the_program_and_a_lost_device_can_be_connected_again(adb, build, repl):
    console = repl(build(SOURCE))
    for line in (*adb.settings, "set confirm off", "platform connect adb://"):
        console.run(line)
    console.send("run wait")
    console.until("[wait]")
    console.child.sendintr()
    console.prompt().expect("Interrupt")
    adb.end_commands()
    console.run("stepi").expect("Remote connection closed|target is gone")
    console.run("platform connect adb://").expect("Connected: adb://R58M")
    console.run("run once more").expect(r"\[once\]\[more\]", "exited with code 04")


def test_each_process_that_cannot_be_attached_to_says_what_to_do(adb, build, scry):
    adb.device_environment["SHELL_USER"] = str(os.getuid() + 2000)
    release, hostile, twin = (
        f"{name}{os.getpid()}" for name in ("com.example.release", "a.b;touch x", "twin")
    )
    with contextlib.ExitStack() as stack:
        names = [f"{release}:worker", hostile, twin, twin]
        pids = [stack.enter_context(running_as(name, build(SOURCE))).pid for name in names]
        attempts = [f"attach {name}" for name in (*names[:3], "com.example.absent", "absent")]
        scry(None, *adb.settings, "platform connect adb://", *attempts).expect(
            rf"The app {release} is not debuggable\.\nInstall a debug build",
            rf"Process {pids[1]} belongs to user \d+, and is not an app\.\n.*adb root",
            rf"Several processes are named {twin}\.  Attach to one of {min(pids[2:])}, {max(pids[2:])}\.",
            r"com.example.absent is not running on the device\.\nStart the app",
            "No process on the platform is named absent",
        )
    assert not any("touch x" in request for request in adb.requests)


@pytest.mark.parametrize(
    ("devices", "serial", "url", "message"),
    [
        ({}, "", "", r"No Android device is connected\.\nPlug one in"),
        ({"a": "device", "b": "offline"}, "", "", r"Several devices.*\n  adb://a\n  adb://b \(offline\)$"),
        ({"a": "device"}, "", "c", r'no device "c"\.  The devices are:\n  adb://a$'),
        ({"a": "device"}, "c", "", r'no device "c", which ANDROID_SERIAL names'),
        ({"a": "device", "b": "unauthorized"}, "b", "", r"b has not authorised this computer\.\nUnlock it"),
        ({"a": "device", "h:5555": "offline"}, "a", "h:5555", r"h:5555 is offline\.\n.*adb reconnect"),
        ({"a": "no permissions (user in plugdev group)"}, "", "", "udev rules"),
        ({"a\x1b[2J": "bootloader"}, "", "", r'^The device a \[2J is in the state "bootloader"'),
    ],
)
def test_a_device_that_cannot_be_used_says_what_to_do(tmp_path, scry, devices, serial, url, message):
    with AdbServer(tmp_path / "device", over_tcp=True) as adb:
        adb.devices = devices
        environment = {**adb.environment, "ANDROID_SERIAL": serial}
        assert scry(None, f"platform connect adb://{url}", env=environment).expect(message).status == 1
        assert adb.requests == ["host:devices"]


def test_adb_is_started_if_need_be_and_missed_if_absent(adb, scry, tmp_path):
    place = tmp_path / "socket"
    tools = tmp_path / "sdk/platform-tools"
    tools.mkdir(parents=True)
    environment = {
        "ADB_SERVER_SOCKET": f"localfilesystem:{place}",
        "PATH": str(tools.parent),
        "ANDROID_HOME": str(tools.parent),
        "ANDROID_SDK_ROOT": "",
    }
    adb.devices = {}
    listening = adb.environment["ADB_SERVER_SOCKET"].partition(":")[2]
    scry(None, "platform connect adb://", env=environment).expect(r"adb was not found\.\nInstall Android's")
    for script, message in [
        ("exit 1", 'it would not start.  Run "adb start-server"'),
        (f'[ "$1" = start-server ] && /bin/ln -s {listening} {place}', "No Android device is connected"),
    ]:
        (tools / "adb").write_text(f"#!/bin/sh\n{script}\n")
        (tools / "adb").chmod(0o755)
        scry(None, "platform connect adb://", env=environment).expect(message)
    scry(None, "platform connect adb://", env={"ADB_SERVER_SOCKET": "vsock:1"}).expect(
        'ADB_SERVER_SOCKET is "vsock:1", which is not'
    )


def test_the_server_is_chosen_by_the_devices_abi(adb, scry, tmp_path):
    adb.device_environment["ABI"] = "arm64-v8a"
    session = [*adb.settings, f"set android server {tmp_path}", "platform connect adb://"]
    scry(None, *session).expect(
        f"needs a scry-server for aarch64, and {tmp_path}/scry-server-aarch64 does not"
    )
    (tmp_path / "scry-server-aarch64").write_text("#!/bin/sh\necho cannot link executable >&2\n")
    scry(None, *session).expect("does not start on the device: cannot link executable\nIt must be built for")


@pytest.mark.parametrize(
    ("kind", "answer", "message"),
    [
        ("host", b"HTTP/1.1 400", "not in adb's protocol"),
        ("host", b"OKAYffffshort", "the other end hung up"),
        ("shell,v2,raw", b"FAIL0006closed", "Scry needs Android 7.0 or later"),
        ("shell,v2,raw", b"OKAY\x01\xff\xff\xff\xff", "not in adb's protocol"),
        ("sync", b"OKAYFAIL\x0d\0\0\0No space left", "Cannot write .* on the device R58M: No space left"),
    ],
)
def test_a_bad_answer_is_an_error(adb, scry, kind, answer, message):
    adb.canned[kind] = answer
    scry(None, *adb.settings, "platform connect adb://", "platform status").expect(message, "Platform: host")


def test_lldbs_addresses_reach_a_server_that_is_there_already(adb, rig, scry, build, tmp_path):
    name = f"/scry-test-{os.getpid()}/debug.sock"
    port = rig.server("platform", "--listen", ":0", "--server").place
    rig.server("platform", "--listen", f"unix-abstract://{name}", "--server")
    stub = rig.server(":0", build(SOURCE)).place
    scry(
        build(SOURCE),
        f"platform connect adb://R58M:{port}",
        "run by-port",
        "platform select remote-android",
        f"platform connect unix-abstract-connect://R58M{name}",
        "run by-name",
        f"platform connect unix-abstract-connect://{name}.absent",
        f"target remote adb://:{stub}",
        "continue",
    ).expect(
        f"Connected: adb://R58M:{port}",
        r"\[by-port\]",
        f"Connected: @{name} on adb://R58M",
        r"\[by-name\]",
        f"Nothing answers at localabstract:{name}.absent on the device R58M",
        "exited with code 04",
    )
    services = [request.partition(":")[0] for request in adb.requests if not request.startswith("host:")]
    assert services == ["tcp"] * 2 + ["localabstract"] * 3 + ["tcp"]


def test_dap_launches_on_a_device_and_attaches_to_a_package(adb, app, build, tmp_path):
    package, process = app
    common = {"target": "adb://", "initCommands": adb.settings}
    with contextlib.closing(dap_client.Client(tmp_path)) as client:
        client.request("initialize", adapterID="scry", supportsProgressReporting=True)
        client.request("launch", program=str(build(SOURCE)), args=["one"], **common)
        client.request("configurationDone")
        assert client.event("exited")["exitCode"] == 4
        assert "[one]" in client.output("stdout")
        assert client.event("progressStart")["title"] == "Sending scry-server"
    with contextlib.closing(dap_client.Client(tmp_path)) as client:
        client.request("initialize", adapterID="scry")
        client.request("attach", processName=package, stopOnEntry=True, **common)
        client.request("configurationDone")
        assert client.event("process")["systemProcessId"] == process.pid
        client.event("stopped")
        client.request("evaluate", expression="released = 1", context="repl")
        client.request("disconnect")
    assert process.wait(TIMEOUT_S) == 4


def test_mi_launches_on_a_device_and_attaches_to_a_package(adb, app, build, tmp_path):
    package, process = app
    with contextlib.closing(mi_client.Debugger(SCRY, tmp_path, [build(SOURCE)])) as mi:
        for setting in adb.settings:
            mi(f"-gdb-{setting}")
        mi("-target-select extended-remote adb://")
        mi(f"-break-insert -t greeter.c:{line_of(SOURCE, '// greeting')}")
        assert mi.stop("-exec-run")["frame"]["func"] == "greet"
        assert mi.stop("-exec-continue")["exit-code"] == "04"
        mi.stop(f"-target-attach {package}")
        mi("-data-evaluate-expression released=1")
    assert process.wait(TIMEOUT_S) == 4
