"""Debug information that is kept elsewhere, fetched from a server, stale or damaged."""

import contextlib
import http.server
import os
import shutil
import subprocess
import threading

import pytest

from harness import PROGRAMS, SCRY, TIMEOUT_S, execute, missing, require

SESSION = ["break post", "run", "print copies", "print entry->cents"]


def shell(directory, script):
    shutil.copy(PROGRAMS / "symbols/ledger.c", directory)
    done = execute(["sh", "-ec", script], directory)
    assert done.status == 0, done.text
    return done.text


@pytest.fixture
def stripped(tmp_path):
    """A stripped program, whose debug file is served/prog.debug."""
    shell(
        tmp_path,
        """mkdir src served; cp ledger.c src; gcc -g -Wl,--build-id=0xabcdef01 src/ledger.c -o prog
        objcopy --only-keep-debug prog served/prog.debug; strip prog""",
    )
    return tmp_path / "prog"


def servers(*urls):
    return {"DEBUGINFOD_URLS": " ".join(urls), "NO_PROXY": "*", "no_proxy": "*"}


@contextlib.contextmanager
def answering(answer):
    """A server on loopback that calls `answer` for debug information of the test's program."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/buildid/abcdef01/debuginfo":
                answer(self)
            else:
                self.send_error(404)

        def send_file(self, body, length=None):
            self.send_response(200)
            self.send_header("Content-Length", str(length or len(body)))
            self.end_headers()
            self.wfile.write(body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_debuginfod_serves_debug_information_and_sources(stripped, tmp_path, scry):
    if execute(["unshare", "-rn", "true"], tmp_path).status != 0:
        missing("network namespaces are not allowed")
    # The server listens on every interface, so it gets a network of its own.
    start = f"ip link set lo up; exec {require('debuginfod')} -vvv -p 8002 -d :memory: -F served"
    argv = ["timeout", str(TIMEOUT_S), "unshare", "-rn", "sh", "-ec", f"echo $$; {start}"]
    quiet = {**os.environ, "DEBUGINFOD_URLS": ""}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, cwd=tmp_path, env=quiet, **pipes) as server:
        try:
            inside = ["nsenter", "-t", server.stdout.readline().strip(), "-U", "-n", "--preserve-credentials"]
            assert any("recorded buildid=abcdef01" in line for line in server.stdout)
            threading.Thread(target=server.stdout.read, daemon=True).start()
            # The server reads the source from where it was compiled, which only Scry is kept from.
            inside += ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none src; exec "$@"', "sh"]
            script = [word for command in SESSION for word in ("-ex", command)]
            env = servers("http://127.0.0.1:8002")
            online = execute([*inside, SCRY, "-nx", "-batch", *script, stripped], tmp_path, env=env)
        finally:
            server.terminate()
    assert online.expect(r"^13\s+long total").values == ["3", "123456"]

    (tmp_path / "src/ledger.c").unlink()
    with answering(lambda request: request.send_error(404)) as url:
        assert scry(stripped, *SESSION, env=servers(url)).expect(r"^13\s+long total").values == online.values


def test_a_broken_download_is_not_kept_and_the_next_server_is_asked(stripped, tmp_path, scry):
    body = (tmp_path / "served/prog.debug").read_bytes()
    with answering(lambda request: request.send_file(body[:999], len(body))) as broken:
        scry(stripped, "break post", env=servers(broken)).expect(f"{broken} is skipped")
        assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
        with answering(lambda request: request.send_file(body)) as good:
            assert scry(stripped, *SESSION, env=servers(broken, good)).values == ["3", "123456"]


def test_a_cut_download_of_unknown_length_or_cache_entry_is_fetched_again(stripped, tmp_path, scry):
    body = (tmp_path / "served/prog.debug").read_bytes()
    cached = tmp_path / "cache/debuginfod_client/abcdef01/debuginfo"
    with answering(lambda request: request.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + body[:999])) as broken:
        scry(stripped, "break post", env=servers(broken)).expect(f"from {broken} is damaged")
    assert not cached.exists()
    cached.write_bytes(body[:999])
    with answering(lambda request: request.send_file(body)) as good:
        assert scry(stripped, *SESSION, env=servers(good)).values == ["3", "123456"]


def test_a_server_that_sends_another_build_is_not_believed(stripped, tmp_path, scry):
    shell(tmp_path, "gcc -g -O1 ledger.c -o other")
    with answering(lambda request: request.send_file((tmp_path / "other").read_bytes())) as url:
        scry(stripped, "break post", env=servers(url)).expect("does not match").reject("ledger.c")


def test_ctrl_c_ends_the_wait_for_a_silent_server(stripped, repl):
    asked, done = threading.Event(), threading.Event()
    with answering(lambda _: (asked.set(), done.wait(TIMEOUT_S))) as url:
        session = repl(env=servers(url))
        session.send("set confirm off")
        session.prompt()
        session.send(f"file {stripped}")
        session.child.send("info line post\r")
        assert asked.wait(TIMEOUT_S)
        session.child.sendintr()
        session.until("cancelled the download")
        done.set()


def test_the_debug_file_directory_can_be_set(stripped, tmp_path, scry):
    shell(tmp_path, "mkdir -p debug/.build-id/ab; mv served/prog.debug debug/.build-id/ab/cdef01.debug")
    out = scry(None, "set debug-file-directory debug", f"file {stripped}", *SESSION)
    assert out.values == ["3", "123456"]


def test_a_missing_dwo_file_is_named_and_lines_still_work(tmp_path, scry):
    shell(tmp_path, "gcc -g -gsplit-dwarf -c ledger.c; gcc ledger.o -o prog; rm ledger.dwo")
    out = scry(tmp_path / "prog", "break ledger.c:14", "run", "bt")
    out.expect(r"cannot find ledger\.dwo").expect(r"^#0 .*post.*ledger\.c:14", r"^#1 .*main.*ledger\.c:20")


@pytest.mark.parametrize(
    "script",
    [
        "gcc -g -O2 -flto ledger.c -o prog",
        "clang-19 -g -O2 -flto -fuse-ld=lld -gpubnames ledger.c -o prog",
        "gcc -gdwarf-2 ledger.c -o prog",
        "gcc -gdwarf-4 -O1 -gsplit-dwarf ledger.c -o prog; dwp -e prog; rm *.dwo",
    ],
    ids=["gcc-lto", "clang-lto", "dwarf-2", "dwp"],
)
def test_values_are_right_in_every_form(tmp_path, scry, script):
    shell(tmp_path, script)
    out = scry(tmp_path / "prog", "break post", "run", "bt", "print copies", "print sizeof(struct entry)")
    assert out.expect(r"^#0 .*post.*ledger\.c:\d+", r"^#1 .*main.*ledger\.c:20").values == ["3", "16"]


def test_a_program_emptied_under_the_debugger_does_not_crash_it(tmp_path, scry):
    shell(tmp_path, "echo 'char padding[1 << 20] = {1};' > padding.c; gcc -g ledger.c padding.c -o prog")
    out = scry(
        tmp_path / "prog", "shell : > prog", "info functions post", "ptype struct entry", "print 6 * 7"
    )
    assert out.values == ["42"]


def test_the_c_library_is_debugged_from_its_debug_package(tmp_path, scry):
    require("/usr/share/doc/libc6-dbg")
    shell(tmp_path, "gcc -g ledger.c -o prog")
    out = scry(
        tmp_path / "prog", "break post", "run", "break printf", "continue", "bt", "ptype struct malloc_state"
    )
    out.expect(r'^#0 .*printf.*format=.*"posted %ld\\n".*printf\.c:\d+', r"^#1 .*post", "mchunkptr top;")
