"""The Debug Adapter Protocol."""

import base64
import json
import os
import re
import select
import subprocess

import pexpect
import pytest

from dap_client import Client, RefusedError
from harness import PROGRAMS, ROOT, SCRY, SCRY_SERVER, TIMEOUT_S, execute, line_of, missing, require

SHOP = "dap/shop.cpp"
SOURCE = {"path": str(PROGRAMS / SHOP)}


def line(marker):
    return line_of(SHOP, f"// {marker}")


class Editor(Client):
    """The steps that an editor takes."""

    def begin(self, request="launch", *, at=(), breakpoints=(), **configuration):
        self.request("initialize", adapterID="scry", supportsRunInTerminalRequest=True)
        self.event("initialized")
        self.request(request, **configuration)
        wishes = [*({"line": line(marker)} for marker in at), *breakpoints]
        answers = self.request("setBreakpoints", source=SOURCE, breakpoints=wishes)["breakpoints"]
        self.request("configurationDone")
        return answers

    def stop(self, reason):
        """Waits for a stop, and returns the innermost frame."""
        self.stopped = self.event("stopped")
        assert self.stopped["reason"] == reason, self.stopped
        self.frame = self.request("stackTrace", threadId=self.stopped["threadId"], levels=1)["stackFrames"][0]
        return self.frame

    def move(self, command, reason="step", **arguments):
        self.request(command, threadId=self.stopped["threadId"], **arguments)
        return self.stop(reason)

    def evaluate(self, expression, context="watch"):
        return self.request("evaluate", expression=expression, frameId=self.frame["id"], context=context)

    def value(self, expression, context="watch"):
        return self.evaluate(expression, context)["result"]

    def scope(self, index=0):
        return self.request("scopes", frameId=self.frame["id"])["scopes"][index]

    def children(self, parent, **arguments):
        rows = self.request("variables", variablesReference=parent["variablesReference"], **arguments)
        return {row["name"]: row for row in rows["variables"]}

    def finish(self):
        self.request("continue", threadId=1)
        assert self.event("exited")["exitCode"] == 7
        self.event("terminated")

    def until_output(self, text):
        seen = ""
        while text not in seen:
            seen += self.event("output")["output"]


@pytest.fixture
def shop(build):
    return str(build(SHOP))


@pytest.fixture
def editor(tmp_path):
    editor = Editor(tmp_path)
    yield editor
    editor.close()


@pytest.fixture
def spinner(shop):
    with subprocess.Popen([shop, "spin"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_a_whole_run_through_vs_codes_own_client(shop, tmp_path):
    if not (ROOT / "python-tests/node_modules/@vscode/debugadapter-testsupport").exists():
        missing("@vscode/debugadapter-testsupport is not installed: run scripts/test.sh")
    script = ROOT / "python-tests/clients/dap_run.js"
    ran = execute([require("node"), script, SCRY, shop, SOURCE["path"]], tmp_path)
    assert (ran.status, ran.text) == (0, "done\n")


def test_breakpoints_may_come_before_the_program(editor, shop):
    editor.request("initialize", linesStartAt1=False)
    wish = [{"line": line("totals") - 1}]
    [answer] = editor.request("setBreakpoints", source=SOURCE, breakpoints=wish)["breakpoints"]
    assert not answer["verified"]
    editor.request("configurationDone")
    editor.request("launch", program=shop)
    changed = editor.event("breakpoint")["breakpoint"]
    assert (changed["id"], changed["verified"], changed["line"]) == (answer["id"], True, line("totals") - 1)
    assert editor.stop("breakpoint")["line"] == line("totals") - 1
    assert editor.stopped["hitBreakpointIds"] == [answer["id"]]


@pytest.mark.parametrize(
    ("option", "prices"),
    [
        ({"condition": "item.price > 250"}, ["300"]),
        ({"hitCondition": "2"}, ["200", "300"]),
        ({"hitCondition": "> 2"}, ["300"]),
        ({"hitCondition": "==2"}, ["200"]),
    ],
    ids=str,
)
def test_conditions_and_hit_counts(editor, shop, option, prices):
    editor.begin(program=shop, at=["returns"], breakpoints=[{"line": line("prices"), **option}])
    seen = []
    while editor.stop("breakpoint")["line"] == line("prices"):
        seen.append(editor.value("item.price"))
        editor.request("continue", threadId=1)
    assert seen == prices


def test_log_points_print_and_go_on(editor, shop):
    editor.begin(
        program=shop, breakpoints=[{"line": line("adds"), "logMessage": '"{item.name}": {price / 100}%'}]
    )
    editor.event("exited")
    assert editor.output("console") == '""tea"": 1%\n""jam"": 2%\n""rye"": 3%\n'


def test_a_log_point_shows_errors_in_place(editor, shop):
    message = 'é {sum} {nosuch} {1 +} {sizeof "a\\n"}'
    editor.begin(program=shop, breakpoints=[{"line": line("returns"), "logMessage": message}])
    editor.event("exited")
    assert re.fullmatch(r'é 660 <error: No symbol "nosuch".*> <error: .*> 3\n', editor.output("console"))


@pytest.mark.parametrize(("mode", "status"), [("plain", 7), ("crash", 139)])
def test_a_run_without_debugging_never_stops(editor, shop, mode, status):
    editor.request("setFunctionBreakpoints", breakpoints=[{"name": "tax"}])
    [answer] = editor.begin(program=shop, args=[mode], noDebug=True, stopOnEntry=True, at=["totals"])
    assert not answer["verified"]
    assert editor.event("breakpoint")["reason"] == "changed"
    assert editor.event("exited")["exitCode"] == status


def test_a_set_of_breakpoints_replaces_the_last(editor, shop):
    first, _ = editor.begin(program=shop, at=["returns", "prices"])
    editor.stop("breakpoint")
    wishes = [{"line": line("returns")}, {"line": 9999}, {"line": line("adds"), "hitCondition": "often"}]
    kept, nowhere, wrong = editor.request("setBreakpoints", source=SOURCE, breakpoints=wishes)["breakpoints"]
    assert kept == first
    assert not nowhere["verified"]
    assert (wrong["verified"], "often" in wrong["message"]) == (False, True)
    assert editor.move("continue", "breakpoint")["line"] == line("returns")


def test_function_instruction_and_data_breakpoints(editor, shop):
    editor.begin(program=shop, stopAtMain=True)
    assert editor.stop("entry")["name"] == "main"
    editor.request("setFunctionBreakpoints", breakpoints=[{"name": "tax", "condition": "price == 100"}])
    frame = editor.move("continue", "function breakpoint")
    place = {"instructionReference": frame["instructionPointerReference"]}
    editor.request("setInstructionBreakpoints", breakpoints=[place])
    editor.move("continue", "instruction breakpoint")
    assert editor.value("price") == "200"
    editor.request("setInstructionBreakpoints", breakpoints=[])

    editor.move("stepOut")
    info = editor.request(
        "dataBreakpointInfo", variablesReference=editor.scope()["variablesReference"], name="sum"
    )
    [answer] = editor.request("setDataBreakpoints", breakpoints=[{"dataId": info["dataId"]}])["breakpoints"]
    assert answer["verified"]
    editor.move("continue", "data breakpoint")
    assert editor.stopped["text"] == "Changed from 110 to 330"
    assert editor.request("dataBreakpointInfo", name="1 + 2")["dataId"] is None


def test_a_throw_and_a_crash_are_exceptions(editor, shop):
    editor.begin(program=shop, args=["throw"], stopOnEntry=True)
    editor.stop("entry")
    editor.request("setExceptionBreakpoints", filters=["cpp_throw"])
    editor.move("continue", "exception")
    assert editor.request("exceptionInfo", threadId=1)["exceptionId"] == "std::runtime_error"
    assert line("throws") in [
        frame["line"] for frame in editor.request("stackTrace", threadId=1)["stackFrames"]
    ]
    editor.request("restart", arguments={"program": shop, "args": ["crash"]})
    editor.stop("exception")
    info = editor.request("exceptionInfo", threadId=1)
    assert info["exceptionId"] == "SIGSEGV"
    assert info["description"].startswith("The program sent itself SIGSEGV")
    assert "terminated" not in [message.get("event") for message in editor.backlog]


def test_a_rust_panic_is_an_exception(editor, build):
    editor.begin(program=str(build("dap/panics.rs")), stopOnEntry=True)
    editor.stop("entry")
    editor.request("setExceptionBreakpoints", filters=["rust_panic"])
    editor.move("continue", "exception")
    assert editor.request("stackTrace", threadId=1)["stackFrames"][-1]["name"] == "panics::main"


def test_stepping(editor, shop):
    editor.begin(program=shop, breakpoints=[{"line": line("prices"), "hitCondition": "==1"}])
    editor.stop("breakpoint")
    assert editor.move("next")["line"] == line("adds")
    targets = editor.request("stepInTargets", frameId=editor.frame["id"])["targets"]
    assert [target["label"] for target in targets] == ["discount(int)", "tax(int)"]
    assert editor.move("stepIn", targetId=targets[1]["id"])["line"] == line("taxes")
    before = editor.move("stepOut")["instructionPointerReference"]
    assert editor.children(editor.scope())["(returned)"]["value"] == "20"
    rows = editor.request("disassemble", memoryReference=before, instructionCount=2)["instructions"]
    assert editor.move("next", granularity="instruction")["instructionPointerReference"] == rows[1]["address"]


def test_two_calls_of_a_function_are_told_apart(editor, shop):
    editor.begin(program=shop, at=["nests"])
    targets = editor.request("stepInTargets", frameId=editor.stop("breakpoint")["id"])["targets"]
    assert [target["label"] for target in targets] == ["tax(int) #1", "tax(int) #2"]
    editor.move("stepIn", targetId=targets[1]["id"])
    assert editor.value("price") == "100"


def test_a_restart_ends_the_old_threads(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    editor.request("restart")
    assert [editor.event("thread")["reason"] for _ in range(3)] == ["started", "exited", "started"]


def test_a_pause_of_a_stopped_program_is_followed_by_a_stop(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    assert editor.move("pause", "pause")["line"] == line("totals")


def test_a_character_array_shows_its_text(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    sign = editor.evaluate("sign")
    assert (sign["result"], sign["indexedVariables"]) == ('"open"', 5)
    changed = editor.request("setExpression", expression="sign", value='"shut"', format={"hex": True})
    assert changed["value"] == '"shut"'


def test_stacks_come_in_pages(editor, shop):
    editor.begin(program=shop, at=["bottom"])
    assert editor.stop("breakpoint")["source"]["path"] == SOURCE["path"]
    middle = editor.request("stackTrace", threadId=1, startFrame=40, levels=20)
    assert (len(middle["stackFrames"]), "totalFrames" in middle) == (20, False)
    editor.frame = middle["stackFrames"][5]
    assert editor.value("depth") == "45"
    last = editor.request("stackTrace", threadId=1, startFrame=100, levels=20)
    assert ([frame["name"] for frame in last["stackFrames"]], last["totalFrames"]) == (
        ["descend", "main"],
        102,
    )


def test_variables_are_paged_and_can_be_changed(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    variables = editor.children(editor.scope())
    assert list(variables)[:2] == ["argc", "argv"]
    assert variables["squares"]["indexedVariables"] == 1000
    page = editor.children(variables["squares"], filter="indexed", start=500, count=2, format={"hex": True})
    assert {name: row["value"] for name, row in page.items()} == {"[500]": "0x3d090", "[501]": "0x3d479"}
    assert editor.children(variables["squares"], filter="named") == {}

    jam = editor.children(variables["items"])["[1]"]
    members = editor.children(jam)
    assert (members["name"]["value"], editor.value(members["price"]["evaluateName"])) == ('"jam"', "200")
    changed = editor.request(
        "setVariable", variablesReference=jam["variablesReference"], name="price", value="10 * 100"
    )
    assert changed["value"] == "1000"
    editor.request("setExpression", expression="items[0].price", value="0", frameId=editor.frame["id"])
    assert editor.children(editor.scope(1))["rip"]["value"].startswith(
        editor.frame["instructionPointerReference"]
    )
    editor.finish()
    assert editor.output("stdout") == "sum=1430\n"


def test_a_hover_changes_nothing(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    for expression in ["sold = 5", "sold++", "tax(50)"]:
        with pytest.raises(RefusedError):
            editor.evaluate(expression, "hover")
    assert (editor.value("sold", "hover"), editor.value("tax(50)")) == ("0", "10")
    assert editor.value("items[2].price", "hover") == "300"


def test_the_console_takes_expressions_and_commands(editor, shop):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    assert editor.value("argc + 1", "repl") == "2"
    assert editor.value("p/x 255", "repl") == "$1 = 0xff"
    assert re.match(r"#0 +main", editor.value("`bt", "repl"))
    with pytest.raises(RefusedError, match="nosuch"):
        editor.value("nosuch", "repl")
    editor.value("break tax", "repl")
    assert editor.event("breakpoint")["reason"] == "new"

    def complete(text):
        targets = editor.request("completions", text=text, column=len(text) + 1, frameId=editor.frame["id"])
        return [text[: len(text) - target["length"]] + target["label"] for target in targets["targets"]]

    assert "backtrace" in complete("backt")
    assert "1 + squares" in complete("1 + squa")
    assert complete("items[0].pr") == ["items[0].price"]
    editor.backlog.clear()
    editor.value("continue", "repl")
    editor.event("continued")
    assert editor.stop("breakpoint")["name"] == "tax"


def test_memory_and_disassembly(editor, shop):
    editor.begin(program=shop, at=["totals"])
    pc = editor.stop("breakpoint")["instructionPointerReference"]
    sold = editor.evaluate("sold")["memoryReference"]
    editor.request("writeMemory", memoryReference=sold, offset=1, data=base64.b64encode(b"\1").decode())
    assert editor.value("sold") == "256"
    assert (
        base64.b64decode(editor.request("readMemory", memoryReference=sold, count=4)["data"]) == b"\0\1\0\0"
    )
    assert editor.request("readMemory", memoryReference="0x0", count=8)["unreadableBytes"] == 8

    rows = editor.request("disassemble", memoryReference=pc, instructionOffset=-200, instructionCount=400)[
        "instructions"
    ]
    assert (len(rows), rows[200]["address"], rows[200]["line"]) == (400, pc, line("totals"))
    ends = [int(row["address"], 16) + len(row["instructionBytes"].split()) for row in rows]
    assert ends[:-1] == [int(row["address"], 16) for row in rows[1:]]
    rows = editor.request("disassemble", memoryReference="0x100", instructionOffset=-2, instructionCount=4)[
        "instructions"
    ]
    assert [row["presentationHint"] for row in rows] == ["invalid"] * 4


def test_modules_and_sources(editor, shop):
    editor.begin(program=shop, at=["starts"])
    editor.stop("breakpoint")
    names = [module["name"] for module in editor.request("modules")["modules"]]
    assert (names[0], "libc.so.6" in names) == ("shop", True)
    assert editor.request("modules", startModule=1, moduleCount=1)["modules"][0]["name"] == names[1]
    assert SOURCE["path"] in [source["path"] for source in editor.request("loadedSources")["sources"]]
    assert (
        editor.request("source", source=SOURCE, sourceReference=0)["content"] == (PROGRAMS / SHOP).read_text()
    )


def test_moved_sources_are_mapped(editor, build):
    program = build(SHOP, f"-fdebug-prefix-map={PROGRAMS}=/built here")
    editor.begin(program=str(program), sourceMap={"/built here": str(PROGRAMS)}, at=["starts"])
    assert editor.stop("breakpoint")["source"]["path"] == SOURCE["path"]


def test_the_programs_output_cannot_forge_a_message(editor, shop):
    body = json.dumps({"seq": 1, "type": "event", "event": "stopped"})
    forgery = f"Content-Length: {len(body)}\r\n\r\n{body}"
    editor.begin(program=shop, args=["echo", forgery], env={"GREETING": "grüß dich"})
    editor.event("exited")
    assert editor.output("stdout") == f"{forgery}|grüß dich|nothing\ncomplaint\nsum=660\n"
    assert "stopped" not in [message.get("event") for message in editor.backlog]


def test_the_program_can_have_a_terminal(editor, shop):
    editor.request("initialize", supportsRunInTerminalRequest=True)
    launch = editor.send(
        "launch", program=shop, args=["echo", "a"], env={"GREETING": "b"}, console="integratedTerminal"
    )
    wish = editor.take(type="request", command="runInTerminal")
    program, *words = wish["arguments"]["args"]
    with pexpect.spawn(program, words, timeout=TIMEOUT_S) as terminal:
        editor.post(
            {"type": "response", "request_seq": wish["seq"], "command": "runInTerminal", "success": True}
        )
        editor.response(launch)
        editor.request("configurationDone")
        terminal.sendline("typed")
        terminal.expect_exact("a|b|typed")
        editor.event("exited")
        editor.request("disconnect")
        terminal.expect(pexpect.EOF)


def test_requests_during_a_run_and_stale_handles_are_refused(editor, shop):
    editor.begin(program=shop, args=["spin"], at=["totals"])
    frame, scope = editor.stop("breakpoint"), editor.scope()
    editor.request("continue", threadId=1)
    editor.until_output("spinning")
    for command in ["stackTrace", "next", "continue"]:
        with pytest.raises(RefusedError, match="running"):
            editor.request(command, threadId=1)
    assert len(editor.request("threads")["threads"]) == 2
    editor.move("pause", "pause")
    with pytest.raises(RefusedError, match="stale"):
        editor.request("scopes", frameId=frame["id"])
    with pytest.raises(RefusedError, match="stale"):
        editor.children(scope)
    editor.value("spinning = false")
    editor.finish()


def test_an_endless_call_can_be_cancelled(editor, shop):
    editor.begin(program=shop, at=["totals"])
    frame = editor.stop("breakpoint")["id"]
    endless = editor.send("evaluate", expression='(int)write(1, "calling", 7), spin()', frameId=frame)
    queued = editor.send("threads")
    editor.until_output("calling")
    editor.request("cancel", requestId=queued)
    editor.request("cancel", requestId=endless)
    for seq in (queued, endless):
        with pytest.raises(RefusedError, match="cancelled"):
            editor.response(seq)
    assert editor.value("argc") == "1"
    editor.finish()


@pytest.mark.parametrize("how", ["cancel", "vanish"])
@pytest.mark.parametrize("prelude", ["", "trap '' TERM;"], ids=["willing", "stubborn"])
def test_a_shell_command_can_be_ended(editor, shop, tmp_path, how, prelude):
    editor.begin(program=shop, at=["totals"])
    editor.stop("breakpoint")
    os.mkfifo(tmp_path / "held")
    with open(os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as held:
        command = f"shell {prelude} (echo; sleep 600; true) >held; true"
        endless = editor.send("evaluate", expression=command, context="repl")
        assert select.select([held], [], [], TIMEOUT_S)[0]
        assert held.read(1) == b"\n"
        if how == "cancel":
            editor.request("cancel", requestId=endless)
            with pytest.raises(RefusedError, match="cancelled"):
                editor.response(endless)
            editor.finish()
        else:
            editor.to_adapter.close()
            editor.process.wait(TIMEOUT_S)
        # The pipe ends only when the shell's descendants have all gone.
        assert select.select([held], [], [], TIMEOUT_S)[0]
        assert held.read(1) == b""


def test_slow_loading_shows_progress(editor, build):
    editor.request("initialize", supportsProgressReporting=True)
    editor.request("launch", program=str(build("unwind/tail_calls.c", PROGRAMS / "dap/ballast.s")))
    setting = editor.send("setFunctionBreakpoints", breakpoints=[{"name": "bottom"}])
    started = editor.event("progressStart")
    editor.request("pause", threadId=1)
    assert started["title"] == "Indexing tail_calls"
    assert editor.event("progressEnd")["progressId"] == started["progressId"]
    assert editor.response(setting)["breakpoints"][0]["verified"]
    editor.request("configurationDone")
    editor.stop("function breakpoint")
    assert editor.value("n") == "2"


def test_malformed_input_gets_an_error_and_the_conversation_goes_on(editor, shop):
    for body in [b"{", b"[]", b'{"type": "request"}', b"\xff\xfe", b"[" * 5000]:
        editor.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        assert not editor.take(type="response")["success"]
    for command, arguments, complaint in [
        ("nosuch", {}, "nosuch"),
        ("launch", {}, "program"),
        ("launch", {"program": "/nonexistent"}, "/nonexistent"),
        ("launch", {"program": shop, "args": "a b"}, "args"),
        ("attach", {}, "pid"),
        ("stackTrace", {"threadId": "one"}, "threadId"),
        ("variables", {"variablesReference": 99}, "99"),
        ("readMemory", {"memoryReference": "0x0", "count": 1 << 40}, "at once"),
        ("setBreakpoints", {"source": 5}, "path"),
    ]:
        with pytest.raises(RefusedError, match=complaint):
            editor.request(command, **arguments)
    editor.begin(program=shop)
    assert editor.event("exited")["exitCode"] == 7


@pytest.mark.parametrize("how", ["vanish", "terminate", "disconnect"])
def test_a_launched_program_does_not_outlive_the_client(editor, shop, how):
    editor.begin(program=shop, args=["spin"])
    program = os.pidfd_open(editor.event("process")["systemProcessId"])
    editor.until_output("spinning")
    if how == "vanish":
        editor.to_adapter.close()
        editor.process.wait(TIMEOUT_S)
    else:
        editor.request(how)
        editor.event("terminated")
    assert select.select([program], [], [], TIMEOUT_S)[0]
    os.close(program)


def test_an_attached_program_outlives_the_client(editor, spinner):
    editor.begin("attach", pid=spinner.pid, at=["prints"], stopOnEntry=True)
    editor.stop("entry")
    editor.value("spinning = false")
    editor.to_adapter.close()
    assert spinner.wait(TIMEOUT_S) == 7


def test_a_core_file(editor, scry, shop, tmp_path):
    scry(shop, "break tax", "run", "gcore dump")
    editor.begin("attach", program=shop, coreFile=str(tmp_path / "dump"))
    assert editor.stop("entry")["name"] == "tax"
    assert editor.value("price") == "100"
    with pytest.raises(RefusedError):
        editor.request("continue", threadId=1)


def test_a_remote_target(editor, shop):
    with subprocess.Popen(
        [require(SCRY_SERVER), "127.0.0.1:0", shop], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as server:
        try:
            port = next(
                found[1] for text in server.stdout if (found := re.search(rb"Listening on.*?(\d+)$", text))
            )
            editor.begin("attach", program=shop, target=f"127.0.0.1:{port.decode()}", at=["returns"])
            editor.stop("breakpoint")
            assert editor.value("sum") == "660"
            editor.finish()
        finally:
            server.kill()


def test_a_port_serves_one_client(tmp_path, shop):
    editor = Editor(tmp_path, over_tcp=True)
    try:
        editor.begin(program=shop)
        editor.event("exited")
        assert editor.output("stdout") == "sum=660\n"
        editor.request("disconnect")
        assert editor.process.wait(TIMEOUT_S) == 0
    finally:
        editor.close()


def test_the_manifest_and_the_manual_list_the_same_options():
    [debugger] = json.loads((ROOT / "editors/vscode/package.json").read_text())["contributes"]["debuggers"]
    options = {name for kind in debugger["configurationAttributes"].values() for name in kind["properties"]}
    table = (ROOT / "docs/dap.md").read_text().split("## Configuration")[1].split("\n## ")[0]
    first_column = " ".join(re.findall(r"^\| ([^|]*)", table, re.MULTILINE))
    assert options == set(re.findall(r"`(\w+)`", first_column))


def test_a_crash_is_explained_and_library_frames_are_subdued(editor, build):
    editor.begin(program=str(build("explain/crashes.c")), args=["library"])
    editor.stop("exception")
    assert "name is null" in editor.stopped["description"]
    details = editor.request("exceptionInfo", threadId=1)
    assert details["exceptionId"] == "SIGSEGV"
    assert "The read was at 0x0" in details["description"]
    frames = editor.request("stackTrace", threadId=1)["stackFrames"]
    assert [frame.get("presentationHint") for frame in frames] == ["subtle", None, None]


def test_a_panic_stops_the_program_unasked(editor, build):
    editor.begin(program=str(build("explain/panics.rs")), args=["literal"])
    editor.stop("exception")
    assert "out of tea" in editor.stopped["description"]


def test_a_restart_forgets_the_old_configuration_and_keeps_what_commands_set(editor, build):
    program = str(build("console/surroundings.c"))
    commands = ["set args typed", "set cwd /usr"]
    editor.begin(program=program, initCommands=commands, args=["given"], env={"COLOUR": "red"})
    editor.until_output("arg[given]\ncolour=red\ncwd=/usr\n")
    editor.request("restart", arguments={"program": program})
    editor.until_output("arg[typed]\ncolour=unset\ncwd=/usr\n")
