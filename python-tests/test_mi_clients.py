"""Whole debugging runs through real MI clients: break, step, inspect, change, threads, interrupt, exit."""

import shlex

import pexpect
import pytest
from pygdbmi.gdbcontroller import GdbController

from harness import PROGRAMS, ROOT, SCRY, TIMEOUT_S, environment, execute, line_of, missing, require

CLIENTS = ROOT / "python-tests/clients"
SOURCE = PROGRAMS / "mi/stock.cpp"
LINE = line_of(SOURCE, "// first")


@pytest.fixture
def stock(build):
    return build("mi/stock.cpp")


def test_pygdbmi(stock):
    controller = GdbController(
        [str(SCRY), "-nx", "-q", "--interpreter=mi3"], time_to_check_for_additional_output_sec=0.01
    )
    seen = []

    def until(request, message):
        controller.write(request, read_response=False)
        while True:
            while seen:
                if (record := seen.pop(0))["message"] == message:
                    return record["payload"]
                assert record["message"] != "error", record
            seen.extend(controller.get_gdb_response(TIMEOUT_S))

    try:
        for request in ("-gdb-set mi-async on", f"-file-exec-and-symbols {stock}", "-exec-arguments wait"):
            until(request, "done")
        assert until("-exec-run --start", "stopped")["frame"]["func"] == "main"
        until(f"-break-insert stock.cpp:{LINE}", "done")
        until("-exec-continue", "stopped")
        assert until("-exec-next", "stopped")["frame"]["line"] == str(LINE + 1)
        until("-var-create prices * prices", "done")
        assert [each["value"] for each in until("-var-list-children 1 prices", "done")["children"]] == [
            "10",
            "20",
            "30",
        ]
        until("-var-assign prices.[0] 41", "done")
        assert until("-exec-finish", "stopped")["return-value"] == "42"
        assert until("-exec-continue", "thread-created")["id"] == "2"
        assert until("-exec-interrupt", "stopped")["signal-name"] == "SIGINT"
        until("-data-evaluate-expression *(char*)&released=1", "done")
        assert until("-exec-continue", "stopped")["reason"] == "exited-normally"
    finally:
        controller.exit()


def test_emacs(stock, tmp_path):
    env = {"COMMAND": shlex.join([str(SCRY), "-i=mi", str(stock)]), "LINE": str(LINE)}
    ran = execute([require("emacs"), "-Q", "--batch", "-l", CLIENTS / "gdb_mi_run.el"], tmp_path, env=env)
    assert ran.status == 0, ran.text
    ran.expect("^done$")


def test_vim(stock, tmp_path):
    env = {"DEBUGGER": str(SCRY), "PROGRAM": str(stock), "LINE": str(LINE), "TERM": "xterm"}
    words = ["-u", "NONE", "-i", "NONE", "-N", "-n", "-S", str(CLIENTS / "termdebug_run.vim"), str(SOURCE)]
    options = {
        "cwd": tmp_path,
        "env": environment(tmp_path, env),
        "dimensions": (150, 300),
        "timeout": TIMEOUT_S,
    }
    with pexpect.spawn(require("vim"), words, **options) as vim:
        vim.expect(pexpect.EOF)
    assert (tmp_path / "result").read_text() == "done\n"


def test_cdt_gdb_adapter(stock, tmp_path):
    if not (ROOT / "python-tests/node_modules/cdt-gdb-adapter").exists():
        missing("cdt-gdb-adapter is not installed: run scripts/test.sh")
    ran = execute([require("node"), CLIENTS / "cdt_run.js", SCRY, stock, SOURCE, str(LINE)], tmp_path)
    assert (ran.status, ran.text) == (0, "done\n")
