"""scry-server at the level of bytes: its command lines, bad input, and clients that vanish."""

import json
import os
import pty
import random
import re
import select
import shutil
import socket
import subprocess
import tty

import pytest

from harness import SCRY_SERVER, TIMEOUT_S, execute
from served import LOOPBACK, Peer, child, frame, hexed

MALFORMED = """
    m m1 mzz,1 m0,1 m{text},-1 m11112222333344445,1 x, M{text},4:41 M{text},1:4 M{text},1:4141
    X{text},9:A X{text} qXfer:osdata:read:x:0,1 qCRC:1 qSymbol:zz:z qThreadStopInfo1 QSetWorkingDir:z
    Z0 Z0,zz,1 Z2,0,0 Z2,1,ffffffffffff G G00 Gzz P0=1 P0=11 Pffff=00 pffff p g;thread:zz; H Hx0 Hgzz T
    vCont; vCont;q vCont;c:zz vCont;C vCont;Cfe vCont;r1 czz C Szz vKill;zz vAttach;zz vAttach;0 vAttachName;
    vRun;z A A9,0,41 Dx D; D;zz _M _M1,q _m1 QNonStop:2 QPassSignals:zz QCatchSyscalls:1;zz qRcmd,z I41
    QRestoreRegisterState:9 qXfer:auxv:read::zz qXfer:features:read:x:0,1 qXfer:siginfo:write::ffff:A qCRC:0,1
    qSearch:memory:0;ffffffffffffffff;A qGetTLSAddr:0,0 qRegisterInfoffff QEnvironment:=1
    Z0,{text},1;X9,27 Z0,{text},1;Xffffffffffffffff,27 Z0,{text},1;junk QThreadOptions;8
"""


@pytest.fixture
def program(build):
    return build("served.c", "-no-pie")


@pytest.fixture
def address(program):
    symbols = subprocess.check_output(["nm", "--defined-only", program], text=True)
    return {name: value.lstrip("0") for value, _, name in map(str.split, symbols.splitlines())}


def thread_of(stop):
    return re.search(r"thread:([^;]+);", stop)[1]


def test_a_bare_port_is_loopback_and_says_how_to_open_it(rig, program):
    server = rig.server(":0", program)
    assert "ssh -L" in server.log
    listening = subprocess.check_output(["ss", "-Hltn", f"sport = :{server.place}"], text=True)
    assert [line.split()[3] for line in listening.splitlines()] == [server.address]


def test_http_is_dropped_and_does_not_use_up_the_server(rig, program):
    server = rig.server("--once", ":0", program)
    browser = server.connect()
    browser.link.sendall(b"POST / HTTP/1.1\r\nHost: x\r\n\r\n" + frame("k"))
    assert browser.link.recv(100) == b""
    assert server.connect()("?").startswith("T05")


@pytest.mark.parametrize("dialect", [Peer.as_gdb, Peer.as_lldb])
def test_malformed_packets_get_errors_and_change_nothing(rig, program, address, dialect):
    peer = dialect(rig.server(":0", program).connect())
    text, before = address["haystack"], peer("g")
    for packet in MALFORMED.format(text=text).split():
        assert peer(packet).startswith("E"), packet
    assert [peer(packet) for packet in ("", "vNope", "qNope", "Z9,1,1", "kk", b"\xff")] == [""] * 6
    assert peer("g") == before
    assert bytes.fromhex(peer(f"m{text},8")) == b"a needle"
    assert peer("c") == "W07"


def test_damaged_frames_are_refused_and_not_acted_on(rig, program):
    peer = rig.server(":0", program).connect().as_gdb()
    peer.link.sendall(b"$k#00")
    peer.take(rb"-")
    assert peer(b"k" + b"0" * (5 << 20)).startswith("E")
    peer.link.sendall(b"noise$k")
    assert peer("c") == "W07"


def test_mutated_packets_never_end_the_server(rig, program, address):
    peer = rig.server(":0", program).connect().as_lldb()
    text = address["haystack"]
    samples = [
        f"m{text},8",
        f"x{text},8",
        "p10;thread:1;",
        "Hgp1.1",
        f"Z2,{text},8",
        f"z0,{text},1",
        "qSymbol:1:41",
    ]
    samples += [
        "qXfer:libraries-svr4:read:start=1;prev=0:0,ff",
        f"qMemoryRegionInfo:{text}",
        "qThreadStopInfo1",
    ]
    samples += [f"qSearch:memory:{text};20;e", f"qCRC:{text},8", "qGetTLSAddr:0,0,0", "qXfer:auxv:read::0,10"]
    generator = random.Random(1)
    for _ in range(2000):
        sample = generator.choice(samples)
        cut = generator.randrange(1, len(sample))
        filler = generator.choice(["", "-1", "f" * 16, "0", ",", ";", ":", ".", "p"])
        peer(sample[:cut] + filler + sample[cut + generator.randrange(3) :])
    assert peer("qEcho:alive") == "qEcho:alive"


@pytest.mark.parametrize("ending", ["hang up", "terminate"])
def test_an_attached_program_is_cleaned_and_let_go(rig, program, address, ending):
    process = rig.spinner(program)
    server = rig.server("--attach", ":0", str(process.pid))
    peer = server.connect().as_gdb()
    assert peer(f"Z0,{address['checkpoint']},1") == "OK"
    assert [peer(f"Z4,{address['released']},8"), peer(f"M{address['released']},1:01")] == ["OK", "OK"]
    if ending == "hang up":
        peer.link.close()
    else:
        server.process.terminate()
    assert process.wait(TIMEOUT_S) == 7
    server.finish()


def test_a_client_that_vanishes_mid_run_leaves_no_breakpoint_for_the_next(rig, program, address):
    server = rig.server(":0", program, "spin")
    first = server.connect().as_gdb()
    assert first(f"Z0,{address['_fini']},1") == "OK"
    first.send("c")
    server.until("spinning")
    first.link.close()
    second = server.connect().as_lldb()
    assert second(f"M{address['released']},1:01") == "OK"
    assert second("c") == "W07"


def test_a_launched_program_ends_with_its_server(rig, program):
    server = rig.server("--once", ":0", program, "spin")
    pid = re.search(r"pid = (\d+)", server.log)[1]
    server.connect().as_gdb().link.close()
    server.finish()
    assert not os.path.exists(f"/proc/{pid}")


def test_the_dialects_differ_in_signals_reads_and_names(rig, program, address):
    read = f"x{address['haystack']},c"
    gdb = rig.server(":0", program, "signals").connect().as_gdb()
    assert [gdb("c")[:3], gdb("C1e")[:3], gdb(read), gdb("x0,0")] == ["T1e", "T30", "ba needle}#$*", "b"]
    assert "i386:x86-64" in gdb("qXfer:features:read:target.xml:0,fff")
    lldb = rig.server(":0", program, "signals").connect().as_lldb()
    assert [lldb("c")[:3], lldb("C0a")[:3], lldb(read), lldb("x0,0")] == ["T0a", "T24", "a needle}#$*", "OK"]
    assert "generic:pc" in lldb("qRegisterInfo10")


def test_lldbs_launch_relays_input_and_output(rig, program):
    peer = rig.server("gdbserver", ":0").connect().as_lldb()
    assert peer("QEnableErrorStrings") == "OK"
    assert "No such file" in bytes.fromhex(peer(f"vRun;{hexed('/no/program')}").partition(";")[2]).decode()
    words = ",".join(
        f"{len(hexed(word))},{index},{hexed(word)}" for index, word in enumerate([program, "echo"])
    )
    assert [peer(f"A{words}"), peer("qLaunchSuccess"), peer(f"I{hexed('typed')}0a")] == ["OK"] * 3
    assert peer("c") == "W07"
    assert peer.output.endswith(b"<typed\r\n>")


def test_lldb_hears_of_every_threads_reason_at_once(rig, program, address):
    peer = rig.server("g", ":0", "--", program, "threads").connect().as_lldb()
    assert [peer("QListThreadsInStopReply"), peer(f"Z0,{address['checkpoint']},1")] == ["OK", "OK"]
    stop = dict(entry.split(":") for entry in peer("c")[3:-1].split(";"))
    threads = {f"{thread['tid']:x}": thread for thread in json.loads(peer("jThreadsInfo"))}
    assert list(threads) == stop["threads"].split(",")
    assert threads[stop["thread"]]["reason"] == stop["reason"] == "breakpoint"
    assert address["checkpoint"].zfill(16) in stop["thread-pcs"].split(",")


def test_lldbs_non_stop_mode_notifies_of_the_whole_process(rig, program, address):
    peer = rig.server("g", ":0", program, "spin").connect().as_lldb()
    assert [peer("QNonStop:1"), peer(f"Z0,{address['checkpoint']},1"), peer("c")] == ["OK"] * 3
    assert [peer.receive()[:9], peer("vStopped")[:3], peer("vStopped")] == ["%Stop:T05", "T00", "OK"]
    assert [peer(f"z0,{address['checkpoint']},1"), peer("c")] == ["OK", "OK"]
    assert peer.receive().startswith(f"%Stdio:O{hexed('spinning')}")
    assert [peer("c"), peer("?"), peer("k")] == ["E37", "OK", "OK"]
    assert peer.receive() == "%Stop:X09"


def test_many_modules_are_described_at_once(rig, program):
    peer = rig.server("g", ":0").connect().as_lldb()
    request = json.dumps([{"file": str(program)}, {"file": "/no/such/file"}]).replace("}", "}]")
    [module] = json.loads(peer(f"jModulesInfo:{request}"))
    assert (module["file_path"], module["file_size"]) == (str(program), program.stat().st_size)
    assert bytes.fromhex(module["uuid"]) in program.read_bytes()


def test_thread_events(rig, program):
    peer = rig.server(":0", program, "threads").connect().as_gdb()
    assert peer("QThreadEvents:1") == "OK"
    replies = list(iter(lambda: peer("vCont;c"), "W07"))
    created = [thread_of(reply) for reply in replies if reply.endswith("create:;")]
    assert len(created) == 2
    assert sorted(reply[4:] for reply in replies if reply[0] == "w") == sorted(created)


def test_thread_options(rig, program):
    peer = rig.server(":0", program, "threads").connect().as_gdb()
    main = thread_of(peer("?"))
    assert peer(f"QThreadOptions;0;1:{main}") == "OK"
    first, second = (re.search(r"clone:(\w+);", peer("vCont;c"))[1] for _ in range(2))
    assert peer("qfThreadInfo") == f"m{main},{first},{second}"
    assert peer(f"QThreadOptions;2:{second}") == "OK"
    assert [peer("vCont;c"), peer("vCont;c")] == [f"w00;{second}", "W07"]


def test_a_client_without_fork_events_keeps_its_breakpoints_over_a_vfork(rig, program, address):
    peer = rig.server(":0", program, "vfork").connect().as_gdb()
    for request in (f"Z0,{address['in_child']},1", f"Z0,{address['checkpoint']},1", "QPassSignals:14"):
        assert peer(request) == "OK"
    assert "swbreak" in peer("c")
    assert peer(f"m{address['total']},1") == "05"


def test_one_argument_line_goes_through_the_shell(rig, program):
    server = rig.server("--once", "--multi", ":0")
    peer = server.connect().as_gdb("single-inf-arg+")
    line = hexed("print $((1 + 2)) `echo x` 'a b' >out")
    assert [peer(f"vRun;{hexed(program)};{line}")[:3], peer("c")] == ["T05", "W07"]
    assert (rig.directory / "out").read_text().startswith("[3][x][a b] in ")
    assert peer("qExecAndArgs") == f"S;{hexed(program)};{line};"


def test_attaching_to_the_next_process_of_a_name(rig, program, tmp_path):
    named = shutil.copy(program, tmp_path / f"awaited-{os.getpid()}")
    earlier = rig.spinner(named)
    peer = rig.server("g", ":0").connect().as_lldb()
    peer.link.sendall(frame(f"vAttachWait;{hexed(named.name)}") + b"\3")
    assert peer.receive().startswith("E")
    assert thread_of(peer(f"vAttachOrWait;{hexed(named.name)}")) == f"{earlier.pid:x}"


def test_reverse_connection_and_a_session_of_its_own(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as listener:
        place = f"[{LOOPBACK}]:{listener.getsockname()[1]}"
        words = [
            "gdbserver",
            "--setsid",
            "--log-file=log",
            "--log-channels",
            "all",
            "--reverse-connect",
            place,
        ]
        with child(SCRY_SERVER, *words, cwd=tmp_path) as server:
            Peer(listener.accept()[0]).as_lldb()
            assert os.getsid(server.pid) == server.pid
    assert "QStartNoAckMode" in (tmp_path / "log").read_text()


def test_the_port_is_written_to_a_named_pipe(rig, tmp_path):
    os.mkfifo(tmp_path / "port")
    with open(os.open(tmp_path / "port", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        server = rig.server("gdbserver", f"{LOOPBACK}:0", "--named-pipe", "port")
        assert pipe.read() == f"{server.place}\0".encode()


def test_a_unix_socket(rig, program, tmp_path):
    server = rig.server("./socket", program)
    with socket.socket(socket.AF_UNIX) as link:
        link.connect(str(tmp_path / "socket"))
        assert Peer(link)("c") == "W07"
    server.finish()


def test_a_serial_line(program, tmp_path):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)
    with (
        child(SCRY_SERVER, os.ttyname(theirs), program, cwd=tmp_path),
        open(ours, "r+b", buffering=0) as line,
    ):
        line.write(frame("c"))
        received = b""
        while frame("W07") not in received:
            assert select.select([line], [], [], TIMEOUT_S)[0]
            received += line.read(100)
    os.close(theirs)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--nope", ":0"], "Unknown argument: --nope"),
        (["--debug-file", ":0", "true"], "Missing argument value for: --debug-file"),
        ([":0"], "use --multi"),
        (["-", "./no-such-program"], "no-such-program: No such file"),
        (["-", "no-such-program"], "no-such-program: not found"),
        (["--attach", ":0", "2147483647"], "no such process"),
        (["gdbserver", "--fd=77"], "Descriptor 77 is not open"),
    ],
)
def test_a_bad_command_line_names_the_cause(tmp_path, words, message):
    assert execute([SCRY_SERVER, *words], tmp_path).expect(message).status == 1
