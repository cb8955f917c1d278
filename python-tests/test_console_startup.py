"""Flags, the init file, exit statuses, and what the program is started with."""

import os
import shutil

import pytest

from harness import ROOT, SCRY, execute


@pytest.mark.parametrize(
    ("commands", "status"),
    [
        (["print 1"], 0),
        (["print nothing"], 1),
        (["print nothing", "print 1"], 0),
        (["quit 3 + 4", "print 1"], 7),
    ],
)
def test_batch_status_is_that_of_the_last_command(scry, commands, status):
    assert scry(None, *commands).status == status


def test_child_result(scry, shapes):
    out = scry(shapes, "run", "print $_exitcode", args=["9"], flags=["--return-child-result"])
    assert (out.values, out.status) == (["9"], 9)
    out.expect(r"^\[Inferior 1 \(process \d+\) exited with code 011\]$")


def test_flags_run_in_order_around_loading(scry, shapes, tmp_path):
    (tmp_path / "file").write_text("echo third\\n\n")
    words = ["--batch", shapes, "-ex=echo second\\n", "--command", "file", "-o", "print numbers[1]"]
    scry.invoke(*words, "-iex", "print numbers", "-O", "echo first\\n").expect(
        "No symbol", "first\nsecond\nthird\n.1 = 20"
    )


def test_a_bad_flag_is_named(scry):
    assert scry.invoke("--frobnicate").expect("unrecognized option '--frobnicate'").status == 1
    scry.invoke("--help").expect("Usage: scry", "--args")
    scry.invoke("-version").expect(r"Scry \d+\.\d+")


def test_a_missing_or_foreign_program_is_explained(scry, tmp_path):
    (tmp_path / "text").write_text("not a program")
    assert scry("absent").expect("absent: No such file or directory").status == 1
    assert scry("text").expect("text.*format").status == 1


def test_the_init_file_comes_only_from_the_config_directory(scry, tmp_path):
    for planted in (".scryinit", ".gdbinit", "init", "scry/init"):
        (tmp_path / planted).parent.mkdir(exist_ok=True)
        (tmp_path / planted).write_text("echo planted\\n\n")
    (tmp_path / "config/scry").mkdir(parents=True)
    (tmp_path / "config/scry/init").write_text("echo mine\\n\n")
    assert scry.invoke("-batch").text == "mine\n"
    assert scry.invoke("-batch", "-nx").text == ""
    assert scry.invoke("-batch", env={"XDG_CONFIG_HOME": ".", "HOME": str(tmp_path / "home")}).text == ""


def test_piped_commands_get_a_prompt_and_leave_the_rest_to_the_program(scry, build):
    out = scry.invoke("-q", build("console/surroundings.c"), stdin="print 1\r\nrun\nfor the program\n")
    out.expect(r"\(scry\) \$1 = 1$", "^read=for the program$", r"exited normally", r"\(scry\) quit$")


def test_arguments_are_read_as_a_shell_would(scry, build, tmp_path):
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(f"line of {name}\n")
    run = """run 'x y' "" \\> $COLOUR *.txt $(echo made) <b.txt >'o ut' 2>&1"""
    out = scry(build("console/surroundings.c"), "set env COLOUR=red", run, "show args")
    out.expect(r'started is "\'x y\' "" ').reject("complaint")
    arguments = "".join(f"arg[{word}]\n" for word in ["x y", "", ">", "red", "a.txt", "b.txt", "made"])
    assert (
        tmp_path / "o ut"
    ).read_text() == f"complaint\n{arguments}colour=red\ncwd={tmp_path}\nread=line of b.txt\n"


def test_arguments_from_the_command_line_are_not_expanded(scry, build):
    out = scry(build("console/surroundings.c"), "run", "set args", "run", args=["$HOME *", "-q"])
    assert [line for line in out.text.splitlines() if "arg[" in line] == ["arg[$HOME *]", "arg[-q]"]


def test_environment_and_directory(scry, build):
    commands = ["show env COLOUR", "unset env COLOUR", "show env COLOUR", "set cwd /usr", "run"]
    out = scry(build("console/surroundings.c"), *commands, env={"COLOUR": "blue"})
    out.expect("^COLOUR = blue$", '"COLOUR" not defined', "^colour=unset\ncwd=/usr$")


def test_the_program_can_have_another_terminal(scry, shapes):
    controller, terminal = os.openpty()
    try:
        scry(shapes, f"tty {os.ttyname(terminal)}", "run").expect("exited normally").reject("total=")
        assert os.read(controller, 100).startswith(b"total=3636")
    finally:
        os.close(controller)
        os.close(terminal)


def test_a_program_is_found_on_the_path_and_under_an_odd_name(scry, shapes, tmp_path):
    folder = tmp_path / "mes données"
    folder.mkdir()
    shutil.copy(shapes, folder / "é p")
    for spelling in (f"{folder}/é p", f"'{folder}/é p'", "é\\ p"):
        out = scry(None, f"file {spelling}", "run", env={"PATH": f"{folder}:{os.environ['PATH']}"})
        out.expect("total=3636")


def test_a_closed_pipe_ends_the_run(tmp_path):
    out = execute(["sh", "-c", '"$0" -batch -ex "while 1" -ex "print 7" -ex end | head -1', SCRY], tmp_path)
    assert out.text == "$1 = 7\n"


def test_the_bundled_example(tmp_path):
    words = [ROOT / "examples/try.sh", "-batch", "-ex", "delete", "-ex", "continue"]
    out = execute(words, tmp_path, env={"SCRY": str(SCRY)})
    out.expect(r"^#1 .* main \(\)", r'"pear", count = 7', "SIGSEGV", r'sell \(.*"plum", count=3\)')
