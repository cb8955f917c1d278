"""What takes QEMU 10, the first in Debian that shows a Cortex-M's other stack pointers."""

import pytest

from boards import M4, M33
from guest_image import debian_package
from test_board_exceptions import EXCEPTION, FLOATS, LEVELS, ON_PROCESS, REQUEST, again

pytestmark = pytest.mark.xdist_group("qemu-10")


@pytest.fixture(scope="module")
def qemu_10():
    root = debian_package("qemu-system-arm", "bookworm-backports", dependencies=True, for_host=True)
    modules = next(root.glob("usr/lib/*/qemu"))
    return [
        "env",
        f"LD_LIBRARY_PATH={modules.parent}",
        f"QEMU_MODULE_DIR={modules}",
        f"{root}/usr/bin/qemu-system-arm",
    ]


@LEVELS
@pytest.mark.parametrize("board", [M4, M33], ids=str)
def test_the_process_stack_and_floating_point_frames(board, level, qemu_10, build, scry):
    in_scale = ["backtrace", "frame 3", "print $s0", "print *(int *)0xe000ef34 & 1"]
    shown = scry(
        board.firmware(build, "exceptions.c", level),
        *(*board.start(board.address(qemu_10), ON_PROCESS), "break in_handler", "continue", "backtrace"),
        *(*again(FLOATS), *in_scale, "continue", "print $s0", *in_scale, "kill"),
    ).expect(
        EXCEPTION + REQUEST, *[EXCEPTION + r"#3 .*scale \(factor=2.5\).*\n#4 .* task .*\n#5 .* main \("] * 2
    )
    # First the registers are still waiting to be stacked, and then the handler has changed them.
    assert shown.values == ["2.5", "1", "-1", "2.5", "0"]


def test_a_non_secure_handler_that_interrupts_secure_code(qemu_10, build, scry):
    scry(
        M33.firmware(build, "secure.c"),
        *(*M33.start(M33.address(qemu_10)), "break *0x200100", "continue", "print $r4", "backtrace"),
        *("frame 2", "print $r4", "print $r0", "kill"),
    ).expect(r"\$1 = 0$", rf"{EXCEPTION}#2 .*secret .*\n#3 .* main \(", r"\$2 = 44$", r"\$3 = 10$")
