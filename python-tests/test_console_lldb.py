"""LLDB's spellings reach the same operations."""

import pytest

from harness import line_of

IN_AREA = line_of("console/shapes.c", "// in area")
STOP = ["breakpoint set --name area", "process launch"]


@pytest.mark.parametrize(
    ("lldb", "gdb"),
    [
        ("thread backtrace -c 2", "bt 2"),
        ("bt all", "thread apply all bt"),
        ("frame select -r 1", "up"),
        ("thread step-over", "next"),
        ("thread step-out", "finish"),
        ("register read rip", "info registers rip"),
        ("memory read -s4 -fd -c3 numbers", "x/3dw numbers"),
        ("me r --format hex --size 2 numbers numbers+1", "x/2xh numbers"),
        ("expr -f x -- numbers[0] - -1", "print/x numbers[0] - -1"),
        ("image lookup -t point_t", "ptype point_t"),
        ("im loo -n measure", "info line measure"),
        ("di -n measure -b", "disassemble /r measure"),
        ("source list -f shapes.c -l 4 -c 2", "list shapes.c:4,5"),
        ("br l", "info breakpoints"),
        ("br s -f shapes.c -l 28", "br shapes.c:28"),
        ("watchpoint set variable -w read_write total", "awatch total"),
    ],
)
def test_same_output(scry, shapes, lldb, gdb):
    def output(command):
        out = scry(shapes, *STOP, "echo ---\\n", command)
        assert out.status == 0, out.text
        return [line for line in out.text.split("---\n")[1].splitlines() if not line.startswith("Thread ")]

    assert output(lldb) == output(gdb) != []


def test_flags_and_breakpoint_options(scry, shapes):
    commands = [
        "br s -n area -c 'scale == 2' -i 1 -o true",
        "settings set target.run-args 5",
        "r",
        "frame variable -l",
    ]
    commands += ["v shape->corner.x", "target variable total", "breakpoint list", "c"]
    scry.invoke("-b", *(word for command in commands for word in ("-o", command)), "--", shapes).expect(
        r"^\(struct shape \*\) shape = 0x\w+\n\(int\) scale = 2$",
        r"^\(int\) shape->corner.x = 2\n\(int\) total = 606$",
        "^No breakpoints",
        "exited with code 05",
    )


def test_changing_the_program(scry, shapes):
    commands = [
        "memory write -s 4 numbers ff 0x10",
        "register write r11 0x55",
        "expression total = numbers[0] + numbers[1]",
    ]
    assert scry(shapes, *STOP, *commands, "print $r11").values == ["271", "85"]


def test_launch_options(scry, build, tmp_path):
    (tmp_path / "in").write_text("fed\n")
    out = scry(build("console/surroundings.c"), "process launch -E COLOUR=teal -i in -- -x 'a b'")
    out.expect(r"arg\[-x\]\narg\[a b\]\ncolour=teal", "read=fed")


def test_an_unknown_option_lists_the_known(scry):
    scry(None, "memory read -q 1").expect(
        'Unknown option "-q". The options here are: --size, --format, --count.'
    )
