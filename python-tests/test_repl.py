"""The prompt, on a real terminal."""

import signal
import socket
import subprocess
import termios

import pexpect

from harness import TIMEOUT_S


def test_a_stop_shows_the_lines_around_it(repl, shapes):
    scry = repl(shapes)
    scry.run("break area")
    scry.run("run").expect(
        "^Starting program: ", r"^   19\tstatic int area", r"^=> 20\t.*// in area", r"^   22\t"
    )
    scry.run("set stop-context 0")
    assert scry.run("next").text == "21\t    result *= scale;\n"


def test_an_empty_line_repeats(repl, shapes):
    scry = repl(shapes)
    scry.run("start")
    assert scry.run("").text == ""
    scry.run("x/2dw numbers")
    scry.run("").expect(r"<numbers\+8>:\t30\t40$")
    scry.run("list 1,2")
    scry.run("").expect(r"\A3\t")
    scry.run("next")
    scry.run("").expect(r"^=> 35\t")


def test_an_unfinished_line_is_not_drawn_over(repl):
    assert repl().run("output 42").text == "42\n"


def test_stepping_by_instruction_shows_the_instruction(repl, shapes):
    scry = repl(shapes)
    scry.run("start")
    scry.run("stepi").expect(r"^=> 33\t", r"^=> 0x\w+ <main\+\d+>:\t\w+")


def test_tab_completes(repl, shapes):
    scry = repl(shapes)
    scry.run("tbrea\tmeasu\t").expect("Temporary breakpoint 1 at")
    scry.run("run")
    assert scry.run("print shape->cor\t.y").values == ["30"]


def test_history_outlives_the_debugger(repl):
    first = repl()
    first.run("print 6 * 7")
    first.child.sendeof()
    first.child.expect(pexpect.EOF)
    assert repl().run("\x1b[A").values == ["42"]


def test_pasted_lines_all_run(repl):
    scry = repl()
    scry.child.send("print 1\rprint 2\rprint 3 + 4\r")
    scry.until("$3 = 7")


def test_blocks_and_questions(repl, shapes):
    scry = repl(shapes)
    scry.run("break area")
    for line in ("commands", "print scale + 100"):
        scry.send(line)
        scry.until(">")
    scry.run("end")
    assert scry.run("run").values == ["101"]
    scry.send("kill")
    scry.until("(y or n) ")
    scry.run("n").expect("Not confirmed")
    scry.send("quit")
    scry.until("Quit anyway? (y or n) ")
    scry.send("y")
    scry.child.expect(pexpect.EOF)
    assert scry.child.wait() == 0


def test_colour_unless_it_is_refused(repl, shapes):
    for env, coloured in (({"NO_COLOR": ""}, True), ({}, False), ({"NO_COLOR": "", "TERM": "dumb"}, False)):
        scry = repl(shapes, env=env)
        scry.run("break area")
        assert ("\x1b[34m0x" in scry.child.before) == coloured


def test_a_mistake_is_underlined(repl, shapes):
    repl(shapes).run("print 1 + nubmers[2]").expect(
        r'No symbol "nubmers"', r"^  1 \+ nubmers\[2\]\n      \^{7}$"
    )


def test_the_program_keeps_its_own_terminal_modes(repl, build):
    scry = repl(build("console/keyboard.c"))
    scry.run("break answer")
    scry.send("run")
    scry.until("listening")
    scry.child.sendline("secret")
    scry.prompt().expect(r'answer \(line=.*"secret\\n"\)').reject("^secret")
    scry.run("shell stty -a").reject(r"-echo\b")
    scry.send("continue")
    scry.until("echo=0 heard secret")


def test_ctrl_c_stops_the_program_and_not_the_debugger(repl, build):
    scry = repl("--args", build("console/keyboard.c"), "spin")
    scry.send("run")
    scry.until("spinning now")
    scry.child.sendintr()
    scry.prompt().expect("Program received signal SIGINT, Interrupt")
    scry.child.send("half a line\x03")
    scry.prompt().expect("Quit")
    scry.run("set var spinning = 0")
    scry.run("continue").expect("done spinning", "exited normally")


def test_ctrl_c_ends_a_script(repl):
    scry = repl("-ex", "define forever\necho begun\\n\nwhile 1\nend\nend")
    scry.send("forever")
    scry.until("begun")
    scry.child.sendintr()
    scry.prompt().expect("Quit")
    assert scry.run("print 1").values == ["1"]


def test_slow_loading_shows_a_bar_that_ctrl_c_cancels(repl, build):
    program = build("console/shapes.c", "-s")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT_S)
        scry = repl(env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}", "no_proxy": "*"})
        scry.send(f"file {program}")
        with server.accept()[0] as download:
            download.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n" + bytes(500_000))
            scry.until("(Ctrl-C cancels)").expect("Downloading")
            scry.child.sendintr()
            scry.prompt()
    assert scry.run("print 1").values == ["1"]


def test_an_attached_program_is_interrupted_and_survives_a_hang_up(repl, build):
    with subprocess.Popen(
        [build("console/keyboard.c"), "spin"], stdout=subprocess.PIPE, text=True
    ) as program:
        try:
            assert program.stdout.readline() == "spinning now\n"
            scry = repl("-p", str(program.pid))
            scry.send("continue")
            scry.until("Continuing.")
            scry.child.sendintr()
            scry.prompt().expect("SIGINT")
            scry.run("break puts")
            scry.run("set var spinning = 0")
            scry.child.kill(signal.SIGHUP)
            assert program.wait(60) == 0
        finally:
            program.kill()


def test_the_prompt_is_free_while_the_program_runs_in_the_background(repl, build):
    scry = repl("--args", build("console/keyboard.c"), "spin")
    scry.send("run &")
    scry.until("spinning now")
    scry.child.send("info threads\r")
    scry.until("(running)")
    scry.prompt()
    scry.run("interrupt").expect("SIGINT")
    scry.run("set var spinning = 0")
    scry.send("continue &")
    scry.until("exited normally")


def test_the_terminal_is_left_as_it_was(repl):
    scry = repl()
    scry.child.kill(signal.SIGTERM)
    scry.child.expect(pexpect.EOF)
    assert termios.tcgetattr(scry.child.child_fd)[3] & termios.ICANON
