"""The folders of cases/ that run a program, debugged through each server."""

import pytest

from acceptance import CASES
from stubs import piped

AREAS = {
    "scry-server": {"control", "unwind", "values", "expr", "jit", "fast-condition"},
    "gdbserver": {"control", "unwind"},
    "lldb-server": {"control"},
}
# lldb-server takes a quarter of a minute over these, and the other two cover them.
TOO_SLOW = {("lldb-server", "threads-64-exact-hits"), ("lldb-server", "signal-storm-continue")}
RUNS = [
    (server, case)
    for server in AREAS
    for case in CASES
    if case.area in AREAS[server] and "run" in case.commands and (server, case.folder.name) not in TOO_SLOW
]


@pytest.mark.parametrize(("server", "case"), RUNS, ids=str)
def test_remote_case(server, case, scry, tmp_path):
    case.prepare(tmp_path)
    setup = [f"target extended-remote {piped(server)}", "set remote exec-file ./prog"]
    case.check(scry(None, *setup, *case.commands, flags=case.args))
