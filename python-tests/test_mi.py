"""GDB/MI where it goes beyond GDB, or where timing keeps it from being compared with GDB."""

import contextlib
import itertools
import os
import pty
import subprocess
import tty
from pathlib import Path

import pytest

from harness import SCRY, TIMEOUT_S, line_of, require
from mi_client import Channel, Debugger

STOCK = "mi/stock.cpp"
FIRST, LAST, WAITING = (f"stock.cpp:{line_of(STOCK, f'// {mark}')}" for mark in ("first", "last", "waiting"))


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as started:
        yield lambda *words, **options: started.enter_context(
            contextlib.closing(Debugger(SCRY, tmp_path, words, **options))
        )


@pytest.fixture
def mi(start, build):
    return start(build(STOCK))


def run_to(mi, location):
    mi(f"-break-insert -t {location}")
    return mi.stop("-exec-run")


def run_both_threads(mi):
    mi("-gdb-set mi-async on")
    mi("-exec-arguments wait")
    mi("-exec-run")
    mi.notice("thread-created", 1)


def shown(listing):
    return [(child["exp"], child["value"]) for child in listing["children"]]


def test_a_views_children_are_paged(mi):
    run_to(mi, FIRST)
    many = mi("-var-create many * many")
    assert (many["numchild"], many["dynamic"], many["displayhint"]) == ("1000000", "1", "array")
    page = mi("-var-list-children --all-values many 999998 1000005")
    assert (shown(page), page["has_more"]) == ([("[999998]", "7"), ("[999999]", "7")], "0")
    assert mi("-var-list-children many")["has_more"] == "1"

    assert mi("-var-create stock * stock")["value"] == "std::map with 2 elements"
    assert shown(mi("-var-list-children 1 stock")) == [('["nails"]', "30"), ('["wood glue"]', "2")]
    assert mi("-var-assign stock.[1] 8")["value"] == "8"
    assert mi("-var-info-path-expression stock.[1]")["path_expr"] == 'stock["wood glue"]'
    assert mi(r'-data-evaluate-expression "stock[\"wood glue\"]"')["value"] == "8"

    assert mi("-var-create - * many[1000000]")["type"] == "int"

    mi("-var-set-visualizer stock None")
    assert [child["exp"] for child in mi("-var-list-children stock")["children"]] == ["private"]


def test_an_update_follows_a_container_that_grows(mi):
    run_to(mi, FIRST)
    for name in ("prices", "stock"):
        mi(f"-var-create {name} * {name}")
        mi(f"-var-list-children {name}")
    mi.stop(f"-exec-until {LAST}")
    stock, prices = mi("-var-update 1 *")["changelist"]
    assert (prices["new_num_children"], prices["type_changed"]) == ("4", "false")
    assert [(child["name"], child["value"]) for child in prices["new_children"]] == [("prices.[3]", "5")]
    # The entries moved, so the client must list them again.
    assert (stock["new_num_children"], stock["type_changed"]) == ("3", "true")
    assert shown(mi("-var-list-children 1 stock"))[0] == ('["awls"]', "1")
    assert mi("-var-update 1 *")["changelist"] == []


def test_rust_values_have_children(start, build):
    source = "views/collections.rs"
    mi = start(build(source))
    run_to(mi, f"collections.rs:{line_of(source, '// ready')}")
    assert mi("-var-create map * by_str")["value"] == "HashMap(size=1)"
    assert shown(mi("-var-list-children 1 map")) == [('["k"]', "Vec(size=2)")]
    assert shown(mi("-var-list-children 1 map.[0]")) == [("[0]", "1"), ("[1]", "2")]
    assert mi("-var-create word * word")["value"] == '"héllo"'
    mi("-var-create ring * ring")
    assert shown(mi("-var-list-children 1 ring"))[0] == ("id", "1")


def test_the_path_of_a_rust_child_leads_to_it(start, build):
    source = "values/lookalikes.rs"
    mi = start(build(source))
    run_to(mi, f"lookalikes.rs:{line_of(source, '// here')}")
    mi("-var-create holders * holders")
    pending, leaves = ["holders"], []
    while pending:
        name = pending.pop(0)
        path = mi(f"-var-info-path-expression {name}")["path_expr"]
        value = mi(f"-var-evaluate-expression {name}")["value"]
        assert mi(f'-var-create - * "{path}"')["value"] == value, path
        children = mi(f"-var-list-children {name}").get("children", [])
        pending += [child["name"] for child in children]
        leaves += [] if children else [value]
    assert sorted(leaves) == ["3", "4", "5", "6", "7", "7", "8", "8"]


def test_a_global_object_survives_the_programs_relocation(mi):
    mi("-var-create flag * released")
    run_to(mi, FIRST)
    mi("-data-evaluate-expression *(char*)&released=1")
    assert mi("-var-update 1 *")["changelist"][0]["value"] == "std::atomic<bool> = true"


def test_the_program_can_neither_forge_a_record_nor_take_a_request(mi):
    mi.send("-exec-run\n77-gdb-show confirm")
    assert mi.stop() == {"reason": "exited-normally"}
    assert mi.text("target") == 'total=11\n^done,forged="1"\n*stopped\n'
    assert mi.result()["token"] == 77
    assert len(mi.notices("stopped")) == 1


def test_the_program_gets_the_terminal_that_is_set(mi):
    master, slave = pty.openpty()
    mi(f"-inferior-tty-set {os.ttyname(slave)}")
    mi.stop("-exec-run")
    assert os.read(master, 8) == b"total=11"
    assert mi.text("target") == ""


@pytest.mark.parametrize(
    "line",
    [
        b"-",
        b'-var-create - * "open',
        b"-break-insert --zap main",
        b"-stack-list-frames --thread x",
        b"-var-update gone",
        b"-stack-list-locals 1 --frame 1",
        b"-data-read-memory-bytes main 99999999999999",
        b"-data-read-memory main x 0 1 1",
        b"-data-read-memory main x 99 1 1",
        b"\xff\xfe\x00",
        b"-" + b"x" * (17 << 20),
    ],
    ids=lambda line: line[:40],
)
def test_a_malformed_request_gets_an_error_and_the_conversation_goes_on(mi, line):
    mi.send(line)
    refusal = mi.result()
    assert refusal["message"] == "error"
    assert "Internal error" not in refusal["payload"]["msg"]
    assert mi("-data-evaluate-expression 1+1") == {"value": "2"}


def test_requests_during_a_run_and_an_interrupt(mi):
    run_both_threads(mi)
    assert {thread["state"] for thread in mi("-thread-info")["threads"]} == {"running"}
    for request in ("-stack-list-frames", "-exec-next"):
        assert "running" in mi.error(request)
    assert mi.stop("-exec-interrupt")["signal-name"] == "SIGINT"
    mi("-exec-continue")
    mi(f"-break-insert -t -p 2 {WAITING}")
    assert mi.stop()["thread-id"] == "2"
    mi("-data-evaluate-expression *(char*)&released=1")
    assert mi.stop("-exec-continue")["reason"] == "exited-normally"
    assert len(mi.notices("thread-exited")) == 2


def test_an_interrupt_needs_no_async_mode_and_ends_a_call(mi):
    run_to(mi, FIRST)
    mi.send("-data-evaluate-expression wait_until_released()\n-exec-interrupt")
    assert [mi.result()["message"], mi.result()["message"]] == ["error", "done"]
    mi("-exec-arguments wait")
    mi("-exec-run")
    assert mi.stop("-exec-interrupt")["reason"] == "signal-received"


def test_non_stop_mode_moves_one_thread(mi):
    mi("-gdb-set non-stop on")
    run_both_threads(mi)
    stop = mi.stop("-exec-interrupt --thread 2")
    assert (stop["stopped-threads"], stop["signal-name"]) == (["2"], "0")
    assert [thread["state"] for thread in mi("-thread-info")["threads"]] == ["running", "stopped"]
    assert mi.stop("-exec-step-instruction --thread 2")["thread-id"] == "2"
    assert mi.notices("running")[-1] == {"thread-id": "2"}
    mi("-data-evaluate-expression --thread 2 --frame 0 *(char*)&released=1")
    assert mi.stop("-exec-continue --all")["reason"] == "exited-normally"


def test_console_commands_read_their_blocks(mi):
    mi(f"break {FIRST}")
    mi.send("commands\nprint bonus + 41\nend")
    assert mi.result()["message"] == "done"
    assert mi.notices("breakpoint-modified")[-1]["bkpt"]["script"] == ["print bonus + 41"]
    mi.stop("run")
    mi("-gdb-version")
    assert "$1 = 42\n" in mi.text("console")


@pytest.mark.parametrize(
    ("version", "wanted"), [("mi2", '},{number="1.1"'), ("mi3", "script={"), ("mi4", "script=[")]
)
def test_each_version_has_its_own_syntax(scry, build, version, wanted):
    script = '-break-insert same\n-break-commands 1 "up"\n-break-list\n'
    assert wanted in scry.invoke(f"-i={version}", build("mi/classes.cpp"), stdin=script).text


@pytest.mark.parametrize("is_async", ["on", "off"])
def test_a_client_that_disappears_leaves_no_process(mi, is_async):
    mi(f"-gdb-set mi-async {is_async}")
    mi("-exec-arguments wait")
    mi("-exec-run")
    pid = mi.notice("thread-group-started")["pid"]
    mi.close()
    assert not Path(f"/proc/{pid}").exists()


def test_the_end_of_input_cancels_a_call_that_never_returns(mi):
    run_to(mi, FIRST)
    mi.send("-data-evaluate-expression wait_until_released()")
    mi.process.stdin.close()
    assert mi.result()["message"] == "error"
    assert mi.process.wait(TIMEOUT_S) == 0
    assert not Path(f"/proc/{mi.notice('thread-group-started')['pid']}").exists()


def test_a_files_lines_are_those_of_gdb(start, build, tmp_path):
    def lines(mi):
        rows = mi("-symbol-list-lines shapes.c")["lines"]
        return [next(same) for _, same in itertools.groupby(rows, lambda row: row["line"])]

    program = build("mi/shapes.c")
    with contextlib.closing(Debugger(require("gdb"), tmp_path, [program])) as gdb:
        assert lines(start(program)) == lines(gdb)


def test_only_files_are_listed_as_sources(mi):
    names = [Path(each["file"]).name for each in mi("-file-list-exec-source-files")["files"]]
    assert "stock.cpp" in names
    assert "<built-in>" not in names


def test_breakpoints_are_described_in_gdbs_words(mi):
    line = line_of(STOCK, "// first")
    made = mi(f"-break-insert --source stock.cpp --line {line}")["bkpt"]
    assert made["original-location"] == f"-source stock.cpp -line {line}"
    mi.stop("-exec-run --start")
    hit = mi.notices("breakpoint-modified")[-1]["bkpt"]
    assert (hit["original-location"], hit["times"], hit["enabled"]) == ("-qualified main", "1", "y")
    assert mi.notice("breakpoint-deleted") == {"id": hit["number"]}
    mi("catch syscall write")
    assert mi.notices("breakpoint-created")[-1]["bkpt"]["what"] == "write"


def test_only_the_programs_own_memory_is_said_to_change(mi):
    run_to(mi, FIRST)
    mi('print (int)strlen("literal")')
    mi("set var bonus = 9")
    assert [each["len"] for each in mi.notices("memory-changed")] == ["0x4"]


def test_a_stop_for_libraries_names_them(mi):
    mi("-gdb-set stop-on-solib-events 1")
    stop = mi.stop("-exec-run")
    while "libc.so" not in str(stop.get("added")):
        assert stop["reason"] == "solib-event"
        stop = mi.stop("-exec-continue")


def test_a_condition_can_be_forced(mi):
    mi(f"-break-insert {FIRST}")
    mi("-break-condition --force 1 zz")
    assert 'No symbol "yy"' in mi.error("-break-condition 1 yy")
    assert mi.stop("-exec-run")["bkptno"] == "1"
    assert 'No symbol "zz"' in mi.text("log")


def test_the_requests_of_a_launch_sequence(mi):
    mi("-gdb-set detach-on-fork off")
    assert "one process at a time" in mi.text("log")
    assert "takes a remote target" in mi.error("-target-download")
    path = mi("-environment-path")["path"]
    assert mi("-environment-path /a /b")["path"] == f"/a:/b:{path}"
    assert mi("-environment-path -r /c")["path"] == f"/c:{path}"
    mi("-exec-arguments one two")
    mi("-exec-show-arguments")
    assert '"one two"' in mi.text("console")
    mi.send('7-interpreter-exec mi "-gdb-show detach-on-fork"')
    assert (mi.result()["payload"], mi.result()["token"]) == ({"value": "on"}, 7)


def test_attaching_detaching_and_a_core(start, build, tmp_path):
    with subprocess.Popen(
        [build(STOCK), "wait"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    ) as program:
        try:
            mi = start()
            program.stdout.readline()
            mi(f"-file-exec-and-symbols {build(STOCK)}")
            assert str(program.pid) in [
                group["id"] for group in mi("-list-thread-groups --available")["groups"]
            ]
            assert "frame" in mi.stop(f"-target-attach {program.pid}")
            mi("gcore core")
            mi("-data-evaluate-expression *(char*)&released=1")
            mi("-target-detach")
            assert mi.notices("thread-group-exited") == [{"id": "i1"}]
            assert program.wait(60) == 0
        finally:
            program.kill()
            mi.close()
    mi = start(build(STOCK))
    opened = mi.ask("-target-select core core")
    assert (opened["message"], opened["payload"]["frame"]["level"]) == ("connected", "0")
    assert mi("-stack-list-frames --thread 1")["stack"][-1]["func"] == "main"


def test_a_second_channel_hears_of_the_consoles_doings(repl, build):
    master, slave = pty.openpty()
    tty.setraw(slave)
    console, mi = repl(build(STOCK)), Channel(master, master)
    console.run(f"new-ui mi {os.ttyname(slave)}").expect("New UI allocated")
    console.run(f"break {FIRST}")
    assert mi.notice("breakpoint-created")["bkpt"]["func"] == "count"
    console.run("run")
    assert mi.stop()["bkptno"] == "1"
    console.run("up")
    assert mi.notice("thread-selected")["frame"]["func"] == "main"
    mi("-stack-select-frame 0")
    assert mi.stop("-exec-next")["reason"] == "end-stepping-range"
    console.until("total += prices[0];")


def test_a_remote_target(mi, build, tmp_path):
    assert (
        mi.ask(f"-target-select remote | {require('gdbserver')} - {build(STOCK)}")["message"] == "connected"
    )
    mi.stop()
    mi(f"-break-insert {FIRST}")
    assert mi.stop("-exec-continue")["frame"]["func"] == "count"
    (tmp_path / "sent").write_text("text")
    mi(f'-target-file-put sent "{tmp_path}/over there"')
    mi(f'-target-file-get "{tmp_path}/over there" back')
    mi(f'-target-file-delete "{tmp_path}/over there"')
    assert ((tmp_path / "back").read_text(), (tmp_path / "over there").exists()) == ("text", False)
    mi("-exec-abort")
    assert mi.notices("thread-group-exited") == [{"id": "i1"}]


def test_the_console_hears_why_the_program_crashed(start, build):
    mi = start(build("explain/crashes.c"))
    mi("-exec-arguments chain")
    assert mi.stop("-exec-run")["signal-name"] == "SIGSEGV"
    assert "head->next->next is null" in mi.text("console")


def test_an_update_reads_only_the_listed_children(mi):
    run_to(mi, FIRST)
    mi(f'-var-create far * "*(char (*)[{2**40}])&many"')
    mi("-var-list-children far 0 1")
    mi(f"-var-list-children far {2**40 - 1} {2**40}")
    mi('-data-evaluate-expression "*(char *)&many += 1"')
    assert [change["name"] for change in mi("-var-update *")["changelist"]] == ["far.0"]
