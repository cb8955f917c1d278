"""Getting firmware into a board, and running it from flash with few hardware breakpoints."""

import dataclasses
import shutil

import pytest

from boards import M3, RV32, RV64, STM32, place, requests
from dap_client import Client
from harness import PROGRAMS, SCRY, execute, require
from mi_client import Debugger

BOARDS = pytest.mark.parametrize("board", [M3, RV32], ids=str)
LEVELS = pytest.mark.parametrize("level", ["-O0", "-O2"])


@pytest.mark.parametrize("board", [M3, RV32, RV64], ids=str)
def test_load_needs_no_reset_and_puts_data_where_start_up_finds_it(board, build, scry):
    scry(
        board.firmware(build, "plain.c"),
        *(f"target remote {board.address()}", "compare-sections .text", "load", "compare-sections"),
        *("break main", "continue", "print counter", "set backtrace past-main on", "backtrace"),
        *("set var table[2999] = 1", "compare-sections -r", "info mem", "flash-erase", "kill"),
    ).expect(
        r"Section .text, range .*: MIS-MATCHED!\nwarning: One or more",
        r"Loading section .data, size 0x4 lma 0x(80000)?\w{3}$",
        r"Start address 0x\w+, load size 3\d\d\d\nTransfer rate: \d+",
        r"Section .rodata, .*: matched.\n(Section .ARM.*\n)?Section .data, .*: matched.\nBreakpoint 1 at",
        r"^\$1 = 7$",
        r"#2 .* reset \(\) at .*\nSection",
        r"Section .rodata, .*: MIS-MATCHED!",
        "There are no memory regions defined.\nNo flash memory regions found.",
    )


@pytest.mark.parametrize("board", [M3, dataclasses.replace(RV32, flash=0)], ids=str)
def test_what_the_linker_dropped_is_not_taken_for_what_lies_at_zero(board, build, scry):
    program = board.firmware(build, "plain.c", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
    first = "print vectors[1]" if board is M3 else "info line *0"
    out = scry(
        program, "print unused", "break never_called", "info line *start", "info line *finished", first
    )
    out.expect(
        r"^\$1 = <optimized out>$",
        'Function "never_called" not defined',
        r'board\.h" starts at address 0x\w+ <start>',
        r'board\.h" starts at address 0x\w+ <finished>',
        "<reset>",
    )


@BOARDS
def test_flash_is_programmed_in_whole_blocks(board, build, scry, tmp_path):
    (tmp_path / "patch.bin").write_bytes(b"}#$*")
    table = "(long)&table"
    scry(
        board.firmware(build, "plain.c"),
        *(f"target remote {board.behind_probe()}", "info mem", "break leaf", "load", "compare-sections"),
        *("continue", "set var table[0] = 1", f"restore patch.bin binary {table}+1501"),
        *(f"dump binary memory out.bin {table}+1499 {table}+1506", "compare-sections", "print table[2999]"),
        *("flash-erase", "print/x table[0]", "kill"),
    ).expect(
        rf"0 +y +{board.flash:#010x} {board.flash + 0x10000:#010x} flash blocksize 0x400\n1 .* rw$",
        r"Section .data, .*: matched.\n\nBreakpoint 1, leaf \(n=4\)",
        r"The address 0x\w+ is in flash, which only",
        r"Section .text, .*: matched.\nSection .rodata, .*: MIS-MATCHED!\n(.*\n)?Section .data, .*: matched",
        r"= 42 '\*'",
        f"Erasing flash memory region at address {board.flash:#x}, size = 0x10000",
        "= 0xff$",
    )
    assert (tmp_path / "out.bin").read_bytes() == b"\0}}#$*\0"
    erased = [tuple(int(n, 16) for n in line[12:].split(",")) for line in requests(tmp_path, "vFlashErase")]
    assert [length for _, length in erased] == [0x1000, 0x400, 0x10000]
    assert len(requests(tmp_path, "vFlashDone")) == 3
    assert requests(tmp_path, "qCRC")
    assert not requests(tmp_path, "Z0")


def test_a_load_that_cannot_work_says_why(build, scry, tmp_path):
    firmware, foreign = M3.firmware(build, "plain.c"), RV32.firmware(build, "plain.c")
    (tmp_path / "short.hex").write_text(":0100000001FE\n")
    (tmp_path / "wrong.hex").write_text(":0100000001FE\n:0100010001FF\n")
    scry(
        firmware,
        *(
            "load",
            f"target remote {M3.behind_probe(worn=0x800)}",
            f"load {firmware} 0xfc00",
            f"load {foreign}",
        ),
        *(
            "load short.hex",
            "load wrong.hex",
            "load /dev/zero",
            "mem 0 0x40 ro",
            "load",
            "mem auto",
            "load",
            "kill",
        ),
    ).expect(
        "That takes a remote target",
        "Section .rodata does not fit: 0x10000 is past the end of the flash",
        "it is for Riscv32, and the target is Arm",
        "short.hex: the file is cut short",
        "wrong.hex: line 2: .*checksum",
        "/dev/zero: it is not a regular file",
        "Section .vectors does not fit: 0x0 is read-only",
        "Cannot write flash at 0x",
    ).reject("Start address")
    # Only the last attempt touched the flash, and the probe was not left in the middle of it.
    assert requests(tmp_path, "vFlash[ED]") == ["vFlashErase:00000000,00001000", "vFlashDone"]


def test_intel_hex_as_windows_saves_it(build, scry, tmp_path):
    firmware = RV32.firmware(build, "plain.c")
    assert execute([require("llvm-objcopy-19"), "-Oihex", firmware, "plain.hex"], tmp_path).status == 0
    text = (tmp_path / "plain.hex").read_text()
    (tmp_path / "é 1.hex").write_text(text + "\n", encoding="utf-8-sig", newline="\r\n")
    scry(firmware, f"target remote {RV32.behind_probe()}", "load é 1.hex", "compare-sections", "kill").expect(
        "Start address 0x80000000", "Section .data, .*: matched"
    ).reject("MIS-MATCHED")


def test_load_takes_a_rebuilt_program(build, scry, tmp_path):
    shutil.copy(M3.firmware(build, "plain.c"), tmp_path / "firmware")
    rebuilt = M3.firmware(build, "plain.c", "-O2")
    scry(
        "firmware",
        *(*M3.start(M3.behind_probe()), "break leaf", f"shell rm firmware; cp {rebuilt} firmware", "load"),
        *("continue", "backtrace", "kill"),
    ).expect(r"Breakpoint 2, leaf \(n=4\)", r"#1 .* middle \(n=4\)")


def test_a_bootloader_and_an_application(build, scry):
    boot, application = M3.firmware(build, "exceptions.c"), M3.firmware(build, "plain.c", offset=0x8000)
    unmoved = M3.firmware(build, "plain.c")
    scry(
        boot,
        *(
            f"add-symbol-file {application}",
            f"target remote {M3.behind_probe()}",
            "load",
            f"load {application}",
        ),
        *("break leaf", "break task", "continue", "backtrace", "monitor system_reset", "continue"),
        *(f"remove-symbol-file {application}", "info line leaf", f"add-symbol-file {unmoved} 0x8040"),
        *("print leaf", f"add-symbol-file {unmoved} 0x8040 -s .data 0", "remove-symbol-file -a 0x8040"),
        *(f"symbol-file {application}", "print leaf", "load", "kill"),
    ).expect(
        r"Breakpoint 1, leaf \(n=4\)",
        r"#1  0x00008\w+ in middle .*\n#2  0x00008\w+ in main \(\) at \S*plain.c",
        r"Breakpoint 2, task \(number=41\)",
        'Function "leaf" not defined',
        r"\$1 = .* 0x8\w{3} <leaf>",
        ".data is out of step",
        r"\$2 = .* 0x8\w{3} <leaf>",
        "Loading section .vectors, size 0x40 lma 0x0$",
    )


def test_nothing_is_trusted_after_a_monitor_command(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(*M3.start(M3.behind_probe()), "break leaf", "continue", "up", "monitor system_reset", "frame"),
        *("print $sp", "continue", "kill"),
    ).expect(r"#1 .* middle", r"#0  reset \(\)", r"\(void \*\) 0x20008000", r"Breakpoint 2, leaf \(n=4\)")
    # A reset may clear the hardware's breakpoints, so they are set afresh.
    assert [line[:2] for line in requests(tmp_path, "[Zz]1|qRcmd")][-3:] == ["z1", "qR", "Z1"]


def walk(board, build, scry, level, address, *breakpoints):
    """What some stepping shows."""
    steps = ["step", "step", "finish", *["next"] * 4, "advance send", "backtrace", "finish"]
    shown = scry(
        board.firmware(build, "plain.c", level),
        *board.start(address),
        *breakpoints,
        "echo go\\n",
        *steps,
        "kill",
    )
    return shown.text.split("go\n")[1]


@BOARDS
@LEVELS
def test_stepping_is_the_same_with_any_number_of_free_slots(board, level, build, scry):
    usual = walk(board, build, scry, level, board.address())
    assert "Value returned is $1 = 4" in usual
    assert "text=0x" in usual
    one_free = walk(board, build, scry, level, board.behind_probe(slots=2), "break finished")
    assert one_free == usual
    none_free = walk(board, build, scry, level, board.behind_probe(slots=2), "break finished", "break reset")
    notice = next(line for line in none_free.splitlines(True) if "No hardware breakpoint is free" in line)
    assert none_free.replace(notice, "") == usual


def test_the_user_s_breakpoints_come_before_scry_s_own(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *("break spin", "break send", "break leaf", f"target remote {M3.behind_probe(slots=2)}", "load"),
        *(
            "continue",
            "delete 1 2",
            "continue",
            "delete",
            "finish",
            "break spin",
            "break send",
            "break finished",
        ),
        *("continue", "kill"),
    ).expect(
        r"Cannot insert breakpoint 3\. The code at 0x\w+ cannot be written, so it takes a hardware "
        r"breakpoint\. The target has no more than the 2 in use: delete or disable a breakpoint\.",
        "^Cannot insert breakpoint 3.*\n\nBreakpoint 3, leaf",
        "Breakpoint 5 at .*\nCannot insert breakpoint 6",
        "Breakpoint 4, spin",
    )


def test_flash_that_no_map_announces(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(
            f"target remote {M3.behind_probe(map='none')}",
            "load",
            "mem 0 0x10000 flash 0x400",
            "info mem",
            "load",
        ),
        *(
            "delete mem 2",
            "delete mem 1",
            f"break {place('plain.c', 'leaf')}",
            "continue",
            "mem read -c1 -s1 table",
            "kill",
        ),
    ).expect(
        "Cannot access memory at address 0x0",
        "Using user-defined memory regions.\n.*\n1 +y +0x00000000 0x00010000 flash blocksize 0x400",
        "Transfer rate.*\nNo memory region number 2",
        "Breakpoint 1, leaf",
        "<table>:\t0x23",
    )
    assert [line[:2] for line in requests(tmp_path, "Z")] == ["Z0", "Z1"]


def test_through_the_real_openocd(build, scry):
    scry(
        STM32.firmware(build, "exceptions.c"),
        *(f"target extended-remote {STM32.behind_openocd()}", "monitor reset halt", "info mem", "load"),
        *(
            "compare-sections .text",
            "break divide",
            "tbreak main",
            "break task",
            "continue",
            "set var scene = 5",
        ),
        *("break hard_fault", "next", "continue", "continue", "backtrace", "detach"),
    ).expect(
        "halted due to debug-request",
        "0x08000000 0x08010000 +flash blocksize 0x400",
        "Section .text, .*: matched",
        "no more than the 2 in use",
        r"Breakpoint 1, divide \(by=0\)",
        r"^HardFault: division by zero \(DIVBYZERO\), in frame 2: .*divide",
        r"#1  <signal handler called>\n#2 .*divide .*\n#3 .* main ",
    )


def test_mi_downloads(build, tmp_path):
    mi = Debugger(SCRY, tmp_path, [M3.firmware(build, "plain.c")])
    try:
        mi(f"-target-select remote {M3.behind_probe()}")
        mi.stop()
        result = mi("-target-download")
        assert result["address"] == mi("-data-evaluate-expression $pc")["value"].split()[0]
        progress = [str(each["payload"]) for each in mi.records if "+download" in str(each["payload"])]
        assert (
            progress[0]
            == f'+download,{{section=".vectors",section-size="64",total-size="{result["load-size"]}"}}'
        )
        assert f'section-sent="4",section-size="4",total-sent="{result["load-size"]}"' in progress[-1]
        mi("-break-insert leaf")
        assert mi.stop("-exec-continue")["frame"]["func"] == "leaf"
    finally:
        mi.close()


def test_dap_loads_shows_peripherals_and_names_a_fault(build, tmp_path):
    editor = Client(tmp_path)

    def rows(parent):
        found = editor.request("variables", variablesReference=parent["variablesReference"])["variables"]
        return {row["name"]: row for row in found}

    try:
        editor.request("initialize", adapterID="scry")
        editor.request(
            "launch",
            program=str(M3.firmware(build, "exceptions.c")),
            target=M3.behind_probe(),
            load=True,
            postLoadCommands=["monitor system_reset"],
            svdFile=str(PROGRAMS / "board/chip.svd"),
            stopAtMain=True,
        )
        editor.request("setFunctionBreakpoints", breakpoints=[{"name": "hard_fault"}])
        editor.request("configurationDone")
        thread = editor.event("stopped")["threadId"]
        [frame] = editor.request("stackTrace", threadId=thread)["stackFrames"]
        editor.request(
            "evaluate", expression="scene = 5, PORT0.DIVISOR = 9", frameId=frame["id"], context="repl"
        )
        scope = editor.request("scopes", frameId=frame["id"])["scopes"][-1]
        registers = rows(rows(scope)["PORT0"])
        assert (scope["name"], registers["DIVISOR"]["value"]) == ("Peripherals", "9")
        assert "side effect" in registers["DATA"]["value"]
        assert not requests(tmp_path, "m4002000[08]")
        editor.request("continue", threadId=thread)
        assert editor.event("stopped")["text"] == "HardFault"
        assert "division by zero" in editor.request("exceptionInfo", threadId=thread)["description"]
    finally:
        editor.close()
