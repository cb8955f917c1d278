"""Command names, help, settings, command files, user commands and the shell."""

import codecs
import re

import pytest

from harness import ROOT


@pytest.fixture
def script(scry, tmp_path):
    def run(text, program=None, *after):
        (tmp_path / "script").write_bytes(text if isinstance(text, bytes) else text.encode())
        return scry(program, "source script", *after)

    return run


def test_unknown_and_ambiguous_commands(scry):
    scry(None, "bakctrace", "info zebra", "info s1", "de", "set zebra 1", "show print zebra").expect(
        r'^Undefined command: "bakctrace"\.  Try "help"\.  Did you mean "backtrace"\?$',
        r'^Undefined info command: "zebra"\.  Try "help info"\.$',
        r'^Ambiguous command "de": define, delete, demangle, detach\.$',
        r'^Undefined set command: "zebra 1"',
        r'^Undefined show print command: "zebra"',
    )


def test_habitual_abbreviations(scry, shapes):
    lines = [
        "b -qualified area",
        "ign 1 0",
        "cond 1 1",
        "r",
        "t a a bt",
        "up",
        "do",
        "i lo",
        "i r rip",
        "disas",
        "wa total",
    ]
    lines += [
        "i b",
        "dis 2",
        "en 2",
        "d 2",
        "fin",
        "l",
        "i sh",
        "i th",
        "pt total",
        "u",
        "si",
        "ni",
        "n",
        "s",
        "k",
    ]
    scry(shapes, *lines).expect("killed").reject("Ambiguous|Undefined|Junk|Invalid|Please")


def test_help(scry):
    out = scry(None, "help", "help b", "help data", "help set print pretty", "apropos watch", "info")
    out.expect("Getting started", "^Usage: break ", "^Examples:", "^x -- Examine", "^set print pretty -- ")
    out.expect("^rwatch -- ", "^List of info subcommands:")


def test_the_manual_is_current(scry):
    assert scry(None, "help -markdown").text == (ROOT / "docs/commands.md").read_text()


def test_every_setting_takes_back_what_it_shows(scry):
    names = [line.split(":  ")[0] for line in scry(None, "show").text.splitlines()]
    assert "print elements" in names
    out = scry(None, *(f"with {name} {value} -- echo" for name in names for value in ["1"]), "show")
    assert out.text.endswith(scry(None, "show").text)


def test_settings(scry, shapes):
    commands = [
        "set p el 2",
        "show print elements",
        "print numbers",
        "with print elements 3 -- print numbers",
    ]
    commands += ["print -elem 1 -- numbers", "set print elements 0", "show p el", "set print pretty maybe"]
    out = scry(shapes, *commands, "set pagination off", "set output-radix 16", "print 255")
    assert out.values == ["{10, 20...}", "{10, 20, 30...}", "{10...}", "0xff"]
    out.expect("to print is 2.$", "to print is unlimited.$", '^"on" or "off" expected.$').reject("Undefined")


def test_settings_reach_the_engine(scry, shapes):
    commands = ["set can-use-hw-watchpoints 0", "set print symbol off", "start", "watch total", "continue"]
    scry(shapes, *commands, "print &total").expect("^Watchpoint 2: total$", "^New value = 606$", r"\) 0x\w+$")


def test_set_assigns_to_variables_named_like_settings(scry, build, tmp_path):
    (tmp_path / "names.c").write_text(
        "int p, width, e[2]; struct { int x; } v, *s = &v; int main() { return 0; }"
    )
    assignments = ["set p=1", "set width = 2", "set e[1] = 3", "set v.x = 4", "set s->x += 1", "set var p++"]
    out = scry(
        build(tmp_path / "names.c"), "start", *assignments, "print p * 1000 + width * 100 + e[1] * 10 + v.x"
    )
    assert out.values == ["2235"]


def test_control_flow(script):
    text = """
        set $i = 0
        while 1
          set $i++
          if $i == 2
            loop_continue
          else
            if $i > 4
              loop_break
            end
          end
          # a comment
          printf "%d ", \\
            $i
        end
        echo done\\n
    """
    assert script(text).text == "1 3 4 done\n"


def test_user_commands(script):
    text = """
        define sum
          set $sum = 0
          set $n = 0
          while $n < $argc
            eval "set $sum += $arg%d", $n++
          end
          print $sum
        end
        document sum
        Add numbers.
        end
        define hook-print
          echo before\\n
        end
        alias hex = output/x
    """
    out = script(text, None, "sum 1 (2 + 3) 10", "help sum", "hex 255", "show user hook-print")
    out.expect(r"^before\n\$1 = 16\n *Add numbers.\n0xff", r"^  echo before")


def test_endless_recursion_is_refused(script):
    script("define loop\nloop\nend\nloop\n").expect("Max user call depth exceeded")
    assert script("source script\n").text.count("Error in sourced") == 1


def test_an_error_ends_a_file_and_names_its_line(script):
    out = script("echo a\\n\n\nprint nothing\necho b\\n\n", None, "echo c\\n")
    out.expect(r"\Aa\nscript:3: Error in sourced command file:\nNo symbol.*\nc\n\Z")


@pytest.mark.parametrize(
    "encode",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", " \t\n\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["bom", "crlf", "blanks", "cr", "utf-16"],
)
def test_files_from_other_editors(script, encode):
    assert script(encode("define é\necho ü\\n\nend\nif 1\né\nend\n")).text == "ü\n"


def test_breakpoint_commands(script, shapes):
    text = """
        break area
        commands
          silent
          printf "%s*%d ", shape->name, scale
          if scale < 3
            continue
          end
          echo stayed\\n
        end
        run
        print scale
    """
    out = script(text, shapes).expect(r"^large\*1 small\*1 large\*2 small\*2 large\*3 stayed\n\$1 = 3$")
    out.reject("Breakpoint 1, ")


def test_many_hits_with_commands_do_not_nest(script, build, tmp_path):
    (tmp_path / "many.c").write_text(
        "void hit(void) {}\nint main() { for (int i = 0; i < 1500; i++) hit(); }\n"
    )
    text = "set $hits = 0\nbreak hit\ncommands\nsilent\nset $hits++\nif 1\ncontinue\nend\nend\n"
    assert script(text, build(tmp_path / "many.c"), "run", "print $hits").values == ["1500"]


def test_stop_hook(script, shapes):
    script("define hook-stop\necho hooked\\n\nend\nstart\n", shapes).expect(
        "^hooked$", "Temporary breakpoint 1, main"
    )


def test_shell_and_pipe(scry):
    commands = ["echo a\\n", "!echo b; exit 3", "print $_shell_exitcode", "pipe print 6*7 | tr 4 9"]
    out = scry(None, *commands, "| -d X output 1|2 X wc -c", "cd /usr", "pwd")
    assert out.text == "a\nb\n$1 = 3\n$2 = 92\n1\nWorking directory /usr.\n"


def test_a_shells_output_follows_the_debuggers(scry):
    assert scry(None, "pipe shell echo quiet | tr a-z A-Z").text == "QUIET\n"


# Commands that reach files, other processes or the network are left out of this.
INSPECTING_TOPICS = ["breakpoints", "stack", "data", "symbols"]
ODD_ARGUMENTS = [
    "",
    "0",
    "-1",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "1-",
    "1.",
    "1.0",
    "é",
]
ODD_ARGUMENTS += [
    "/",
    "/é",
    "/-",
    ",",
    "1,",
    ",-1",
    "'",
    '"',
    "\\",
    "*",
    "$",
    "-",
    "--",
    "- --",
    "+",
    "(",
    "a:",
    ":",
]
ODD_ARGUMENTS += [
    "if",
    "1 if",
    "thread",
    "all",
    "1 1",
    "-t",
    "level",
    "0, +0, 0",
    "main,main",
    "1 -q",
    "1-4294967295",
]


@pytest.mark.parametrize("topic", INSPECTING_TOPICS)
@pytest.mark.parametrize("setup", [[], ["tbreak area", "run"]], ids=["unstarted", "stopped"])
def test_odd_arguments_get_errors_and_not_panics(scry, shapes, tmp_path, topic, setup):
    names = re.findall(r"^([a-z -]+)(?:,.*)? -- ", scry(None, f"help {topic}").text, re.MULTILINE)
    left_out = {
        "commands",
        "edit",
        "save breakpoints",
        "dump",
        "append",
        "restore",
        "rbreak",
        "info functions",
        "info variables",
    }
    lines = [f"{name} {odd}" for name in names if name not in left_out for odd in ODD_ARGUMENTS]
    (tmp_path / "odd").write_text("".join(f"ignore-errors {line} \ndelete\n" for line in lines))
    assert scry(shapes, *setup, "source odd", "print 6 * 7").values[-1] == "42"


def test_logging(scry, tmp_path):
    commands = ["set logging file log", "set logging enabled on", "print 1", "set logging enabled off"]
    out = scry(None, *commands, "print 2", "set logging redirect on", "set logging on", "print 3")
    assert out.values == ["1", "2"]
    assert (tmp_path / "log").read_text() == "$1 = 1\n$3 = 3\n"


def test_python_is_refused_whole(script):
    script("ignore-errors python\nimport gdb\nend\necho on\\n\n").expect("not supported", "^on$").reject(
        "Undefined"
    )


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("unti", ["until"]),
        ("info line", ["info line"]),
        ("set print el", ["set print elements"]),
        ("set follow-fork-mode c", ["set follow-fork-mode child"]),
        ("help info lo", ["help info locals"]),
        ("break measu", ["break measure"]),
        ("break shapes", ["break shapes.c"]),
        ("break shapes.c:meas", ["break shapes.c:measure"]),
        ("print 1 + numb", ["print 1 + numbers"]),
        ("print scale + resul", ["print scale + result"]),
        ("print shape->n", ["print shape->name", "print shape->next"]),
        ("p/x shape->next->corner.", ["p/x shape->next->corner.x", "p/x shape->next->corner.y"]),
        ("ptype point_", ["ptype point_t"]),
        ("print $ri", ["print $rip"]),
        ("handle SIGUS", ["handle SIGUSR1", "handle SIGUSR2"]),
        ("file /usr/li", ["file /usr/lib/"]),
    ],
)
def test_completion(scry, shapes, line, expected):
    out = scry(shapes, "break area", "run", "echo ---\\n", f"complete {line}")
    assert out.text.split("---\n")[1].splitlines()[: len(expected)] == expected


def test_qualified_names_complete_one_scope_at_a_time(scry, build, tmp_path):
    source = "namespace outer { struct Shape { int area(int k) const { return k; } }; }\n"
    (tmp_path / "scopes.cpp").write_text(source + "int main() { return outer::Shape().area(0); }\n")
    lines = ["complete b oute", "complete b outer::", "complete b outer::Shape::a", "info functions -q area"]
    scry(build(tmp_path / "scopes.cpp"), *lines).expect(
        r"\Ab outer::\nb outer::Shape::\nb outer::Shape::area$", r"^1:\tint outer::Shape::area\(int\);$"
    )


def test_a_block_of_python_does_not_end_the_block_around_it(scry, tmp_path):
    (tmp_path / "script").write_text("if 0\npython\nprint(1)\nend\nend\nprint 7\n")
    assert scry(None, "source script").values == ["7"]


def test_a_very_long_line_has_no_completions(scry, tmp_path):
    (tmp_path / "script").write_text("complete " + "help " * 50_000 + "\nprint 7\n")
    assert scry(None, "source script").values == ["7"]
