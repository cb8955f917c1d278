"""Device memory is accessed only as asked, peripherals have names, and firmware can use the host."""

import os
import struct
import time

import pytest

from boards import M3, RV32, RV64, place, requests
from harness import PROGRAMS

CHIP = PROGRAMS / "board/chip.svd"


def accesses(board, directory):
    """The probe's log of the device: `m4,2` is a read of 2 bytes at offset 4."""
    prefix = f"{board.device >> 8:x}"
    return [line[0] + line[7:].removeprefix("0") for line in requests(directory, f"[mM]{prefix}")]


@pytest.mark.parametrize(
    ("board", "kind"),
    [(M3, "none"), (M3, "padded"), (RV32, "exact"), (RV32, "padded"), (RV32, "none")],
    ids=str,
)
def test_a_device_is_accessed_only_as_asked(board, kind, build, scry, tmp_path):
    flash = f"mem {board.flash} {board.flash + 0x10000} flash 0x400"
    scry(
        board.firmware(build, "plain.c"),
        *(flash, *board.start(board.behind_probe(map=kind)), f"break {place('plain.c', 'send')}", "continue"),
        *("backtrace full", "print data", "print *data", "print *data", "print port->divisor = 0x1234"),
        *("print port->control.level = 7", "print port->control.mode", "print *port", "print $.divisor"),
        *("x/2xb port", "x/2xh port", "print $__", "kill"),
    ).expect(
        rf'send \(data={board.device:#x}, port={board.device:#x}, text=0x\w+ "hi"\)',
        r"{data = 0 .*, status = 0 .*, divisor = 4660, control = {enabled = 0, mode = 0, level = 7}}",
        "0x0000\t0x1234",
    )
    assert accesses(board, tmp_path) == [
        *("m0,1", "m0,1", "M2,2:3412"),
        *("m4,4", "M4,4:00070000", "m4,4", "m0,1", "m1,1", "m2,2", "m4,4"),
        *("m0,1", "m1,1", "m0,2", "m2,2", "m2,2"),
    ]


def test_ram_is_read_afresh_by_each_command_and_never_past_its_end(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(f"target remote {M3.behind_probe()}", "print sink + scene", "print sink"),
        *("mem 0x20004010 0x20004020 device", "print *(int *)0x2000400c", "kill"),
    )
    assert requests(tmp_path, "m2") == ["m20000000,100", "m20000000,100", "m20004000,10"]


def test_a_corrupt_stack_does_not_lead_the_unwinder_into_a_device(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(
            f"target remote {M3.behind_probe(map='none')}",
            "mem 0 0x10000 flash 0x400",
            "load",
            "break *leaf",
            "continue",
        ),
        *(
            "set var $lr = 0x40020011",
            "backtrace",
            "set var $sp = $r7 = 0x40020020",
            "set var $pc = (long)middle + 8",
        ),
        *("set print frame-arguments none", "backtrace", "kill"),
    ).expect("Backtrace stopped: there is no code at the return address 0x40020010", "Backtrace stopped")
    assert not requests(tmp_path, "m[45a-f]\\w{7},")


def test_a_region_of_one_width(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(f"target remote {M3.behind_probe()}", "mem 0x40020000 0x40020100 device 32"),
        *(
            "set var *(long long *)0x40020000 = 0x1122334455",
            "x/xb 0x40020001",
            "set var *(char *)0x40020000 = 1",
        ),
        *("mem 5 4", "mem 0 1 flash 0", "mem 0 1 fast", "kill"),
    ).expect(
        "0x44",
        "takes only whole accesses of 32 bits",
        "Invalid memory region",
        "Invalid block",
        "Unknown attr",
    )
    assert accesses(M3, tmp_path) == ["M0,4:55443322", "M4,4:11000000", "m0,4"]


def test_peripherals_by_name(build, scry, tmp_path):
    saved = tmp_path / "my chîp.svd"
    saved.write_text(CHIP.read_text(), encoding="utf-8-sig", newline="\r\n")
    shown = scry(
        M3.firmware(build, "plain.c"),
        *(
            "info peripherals",
            f"set svd-file {saved}",
            f"target remote {M3.behind_probe()}",
            "info peripherals",
        ),
        *("set var PORT0.CTRL = 0x1205", "print PORT0->CTRL.MODE", "set var PORT0.CTRL.PINB = Fast"),
        *("print PORT0.CTRL.MODE == Fast && $PORT0.CTRL & 1", "set var PORT1.CH[1].SETUP.LEVEL = 9"),
        *("set var PORT0.STATUS = 3", "set var PORT0.STATUS.HOLD = 1", "print PORT0.KICK = 1"),
        *("print PORT0.DATA.BYTE = 1", "print PORT0.DATA", "print &PORT1.TX_COUNT", "print MAILBOX.SLOT"),
        *(
            "complete print PORT0.CTRL.P",
            "complete print MAIL",
            "complete info peripherals PORT1.CH[1].SO",
            "kill",
        ),
    ).expect(
        "The chip is not described",
        "^PORT1 +0x40020080 Serial port & more$",
        "Changing one field would read the register, and reading it has a side effect",
        "print PORT0.CTRL.PINA\nprint PORT0.CTRL.PINB\nprint MAILBOX\ninfo peripherals PORT1.CH.1..SOURCE\n",
    )
    assert shown.values == ["Fast", "1", "1", "0", "(uint16_t *) 0x4002009c", "0"]
    assert accesses(M3, tmp_path) == [
        *("M4,4:05120000", "m4,4", "m4,4", "M4,4:05120800", "m4,4", "m4,4", "mb4,4", "Mb4,4:00090000"),
        # The flags that a one would clear are written as zeros.
        *("M1,1:03", "m1,1", "M1,1:80", "M8,4:01000000", "m0,1"),
    ]
    assert requests(tmp_path, "m20009") == ["m20009000,4"]


def test_a_whole_peripheral_leaves_out_what_reading_would_disturb(build, scry, tmp_path):
    scry(
        M3.firmware(build, "plain.c"),
        *(f"set svd-file {CHIP}", f"target remote {M3.behind_probe()}", "set var PORT0.SHADOW = 0x11205"),
        *(
            "print/x PORT0",
            "info peripherals PORT0",
            "info peripherals port0.shadow",
            "info peripherals PORT0.KICK",
        ),
        *("info peripherals PORT9", "info peripherals PORT0.CTR", "kill"),
    ).expect(
        r"{DATA = <error: not read, since reading it has a side effect>, STATUS = 0x0, .*"
        r"KICK = <error: not read, since it is write-only>, SHADOW = 0x11205, MATCH = {0x0, 0x0}, RX_COUNT",
        "^SHADOW +0x4002000c 0x00011205 EN=1 MODE=Fast LEVEL=0x12 PINA=Other$",
        r"^CH\[1\].SETUP +0x40020034 0x00000000",
        r"PORT0.SHADOW at 0x4002000c = 0x00011205: Control\n.*\nEN +0 +1 +Enable\nMODE +2:1 +2 \(Fast\)",
        "PORT0.KICK at 0x40020008 is write-only",
        "TESTCHIP has no peripheral named PORT9",
        "PORT0 has no register named CTR",
    )
    each_once = [
        "m1,1",
        "m2,2",
        "m4,4",
        "mc,4",
        "m10,4",
        "m14,4",
        "m18,2",
        "m1c,2",
        "m20,4",
        "m24,4",
        "m30,4",
        "m34,4",
    ]
    assert accesses(M3, tmp_path) == ["Mc,4:05120100", *each_once, *each_once, "mc,4"]


def test_broken_descriptions_are_refused_with_the_cause(scry, tmp_path):
    good = CHIP.read_text()
    broken = {
        "line \\d+: .*": good.replace("</register>", "</regster>", 1),
        "line \\d+: the file ends in the middle": good[:900].rsplit("<", 1)[0],
        "this is not a CMSIS-SVD file": "<html/>",
        "line 1: elements are nested over 64": "<device>" * 100_000,
        "in PORT0, SHADOW is derived from GONE, which is not there": good.replace(
            'From="CTRL"', 'From="GONE"'
        ),
        "PORT0 is derived from itself": good.replace("<peripheral>", '<peripheral derivedFrom="PORT1">', 1),
        "in PORT0, the addressOffset of SHADOW is not a number: 0xG": good.replace("0xC<", "0xG<"),
        "in PORT0, there are over 2000000 registers": good.replace("<dim>2<", "<dim>0xffffffffffff<"),
        "in PORT0, the dimIndex of %s_COUNT does not have 2": good.replace("RX,TX", "RX"),
    }
    for index, text in enumerate(broken.values()):
        (tmp_path / f"{index}.svd").write_text(text)
    commands = [f"set svd-file {index}.svd" for index in range(len(broken))]
    scry(None, f"set svd-file {CHIP}", *commands, "print &PORT1.CTRL", "set svd-file", "print &PORT1").expect(
        *(f"^{index}.svd: {why}" for index, why in enumerate(broken)), "0x40020084", 'No symbol "PORT1"'
    )


@pytest.mark.parametrize("board", [M3, RV32, RV64], ids=str)
def test_semihosting(board, build, scry, tmp_path):
    (tmp_path / "junk").touch()
    scry(
        board.firmware(build, "hosted.c"),
        *(*board.start(board.address()), "next", f"break {place('hosted.c', 'exit')}", "continue"),
        *("print seen", "print line", "continue"),
    ).expect(
        r"^hello from the board\n.*// after greeting",
        r"{missing = -1, missing_errno = 2, unwritten = 0, .*unread = 8, is_file_tty = 0, "
        r"is_console_tty = 1, renamed = 0, removed = 0, shell = -1}",
        r'"}#\$\* two',
        "exited with code 011",
    ).reject("shell ran")
    assert (tmp_path / "résult 1").read_text() == "one }#$* two"
    assert not (tmp_path / "junk").exists()


def test_file_io_layouts_and_errors(build, scry, tmp_path):
    (tmp_path / "data").write_bytes(b"0123456789")
    (tmp_path / "data").chmod(0o640)
    os.utime(tmp_path / "data", (1000, 2000))
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "names").write_bytes(b"data\0pipe\0")
    data, pipe = "20000000/5", "20000005/5"
    replies = {
        f"open,{data},0,0": "F3",
        f"open,{data},a01,1a4": "F-1,11",
        f"open,{data},7,0": "F-1,16",
        f"open,{pipe},0,0": "F-1,13",
        "open,70000000/5,0,0": "F-1,e",
        "open,20000000/ffffffff,0,0": "F-1,5b",
        "fstat,3,20000100": "F0",
        f"stat,{data},20000140": "F0",
        "fstat,1,20000180": "F0",
        "gettimeofday,200001c0,0": "F0",
        "lseek,3,-4,2": "F6",
        "read,3,200001cc,ffffffffffff": "F4",
        "write,3,20000000,1": "F-1,9",
        "lseek,1,0,0": "F-1,1d",
        "close,3": "F0",
        "read,3,20000000,1": "F-1,9",
        "write,1": "F-1,16",
        "system,0/0": "F0",
        "reboot": "F-1,58",
    }
    scry(
        M3.firmware(build, "plain.c"),
        f"target remote {M3.behind_probe(calls=' '.join(replies))}",
        *("restore names binary 0x20000000", "continue", "dump memory out 0x20000100 0x200001d0", "kill"),
    )
    assert requests(tmp_path, "F") == list(replies.values())
    stat = "7I3Q3I"
    fields = struct.unpack(f">{stat * 3}IQ4s", (tmp_path / "out").read_bytes())
    opened, named, console, (seconds, micros, tail) = (fields[at : at + 13] for at in range(0, 40, 13))
    assert opened == named
    assert (opened[0], opened[2], opened[7], opened[11]) == (0, 0o100640, 10, 2000)
    assert (console[0], console[2]) == (1, 0o20200)
    assert (abs(seconds - time.time()) < 600, micros < 1_000_000, tail) == (True, True, b"6789")


def test_settings_decide_what_firmware_may_do(build, scry, tmp_path):
    scry(
        M3.firmware(build, "hosted.c"),
        *("set remote system-call-allowed 1", *M3.start(M3.address()), "set remote file-io off"),
        *(f"break {place('hosted.c', 'exit')}", "continue", "print seen", "kill"),
    ).expect("^shell ran$", "missing_errno = 13, .*renamed = -1, .*shell = 3}")
    assert not (tmp_path / "draft").exists()


def test_firmware_reads_the_terminal_and_can_be_interrupted_meanwhile(build, repl):
    session = repl(M3.firmware(build, "hosted.c"))
    for command in (*M3.start(M3.address(), scene=1), "break finished", "set debug remote on"):
        session.run(command)
    session.send("continue")
    session.until("Fread")
    session.child.sendintr()
    session.prompt().expect("received signal SIGINT")
    for command in ("monitor system_reset", "tbreak main", "continue", "set var scene = 1"):
        session.run(command)
    session.send("continue")
    session.until("Fread")
    session.send("typed in")
    session.prompt().expect("Breakpoint 2, finished")
    session.run("print typed").expect(r'"typed in\\n')
