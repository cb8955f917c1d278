"""Sends the same MI requests to Scry and to GDB, and compares the records field by field."""

import contextlib
import re

import pytest

from harness import SCRY, line_of, require
from mi_client import Debugger

SHAPES, CLASSES = "mi/shapes.c", "mi/classes.cpp"
INNER, LOOP, END = (line_of(SHAPES, f"// {mark}") for mark in ("inner", "loop", "end"))

# Scry does not say which core a thread ran on.
ABSENT = {"core", "cores"}
# These must be there, but may differ: they name a run, or are another spelling of the same thing.
FREE = {"pid", "target-id", "inst", "path_expr", "original-location"}
# When a library loads or a breakpoint moves is each debugger's own business.
UNCOMPARED_NOTICES = {"library-loaded", "library-unloaded", "breakpoint-modified"}

SCRIPTS = {
    "breakpoints": f"""
        -break-list
        -break-insert -t main
        -break-insert -c "scale == 2" area
        -break-insert -d -i 3 shapes.c:{INNER}
        -break-insert --source shapes.c --line {END}
        -break-insert -f nowhere
        -break-insert nowhere
        -break-commands 3 "print 1" "print 2"
        -break-condition 3 inner > 1
        -break-after 3 1
        -break-list
        -break-delete 5
        -exec-run
        -exec-continue
        -break-info 2
        -break-disable 2
        -exec-continue
        -break-list
        -interpreter-exec console "tbreak area"
        -interpreter-exec console "delete 6"
        -exec-continue
        """,
    "stepping": f"""
        -exec-next
        -break-insert -t main
        -exec-run
        -exec-next 3
        -exec-next
        -exec-step
        -exec-next-instruction
        -exec-step-instruction
        -exec-finish
        -exec-until {END}
        -break-insert {LOOP}
        -exec-jump {LOOP}
        -exec-step
        -exec-return 5
        -break-delete
        -exec-continue
        """,
    "watchpoints": f"""
        -break-insert -t {INNER}
        -exec-run
        -break-watch total
        -exec-continue
        -break-delete 2
        -break-watch -r product
        -exec-continue
        -break-delete 3
        -break-watch -a total
        -exec-continue
        -break-list
        """,
    "stack": f"""
        -stack-list-frames
        -thread-info
        -list-thread-groups
        -break-insert {INNER}
        -exec-run
        -stack-info-depth
        -stack-info-depth 1
        -stack-info-frame
        -stack-list-frames
        -stack-list-frames 1 5
        -stack-list-frames 7 8
        -stack-list-arguments 0
        -stack-list-arguments --all-values 0 0
        -stack-list-arguments 2 0 0
        -stack-list-locals 0
        -stack-list-locals 1
        -stack-list-locals --thread 1 --frame 1 --simple-values
        -stack-list-variables --no-values
        -stack-list-variables --all-values
        -stack-list-variables --thread 9 --frame 0 1
        -stack-select-frame 1
        -stack-info-frame
        -interpreter-exec console down
        -thread-info
        -thread-info 1
        -thread-list-ids
        -thread-select 1
        -list-thread-groups
        -list-thread-groups i1
        """,
    "data": f"""
        -break-insert {INNER}
        -exec-run
        -data-evaluate-expression *shape
        -data-evaluate-expression "product * 2"
        -data-evaluate-expression &zero
        -data-evaluate-expression --thread 1 --frame 1 ratio
        -data-evaluate-expression *(int*)0
        -data-evaluate-expression zzz
        -data-write-memory-bytes &zero 0102 8
        -data-write-memory &total x 4 0x41424344
        -data-read-memory-bytes -o 1 &zero 6
        -data-read-memory-bytes 0 4
        -data-read-memory &total x 1 2 2 .
        -data-read-memory &zero d 4 1 2
        -data-list-register-names 0 1
        -data-list-register-values x 16
        -data-list-register-values N 16
        -data-list-register-values d 0
        -data-list-register-values x 9999
        -data-disassemble -s $pc -e "$pc + 8" -- 0
        -data-disassemble -s $pc -e "$pc + 8" -- 5
        -data-disassemble -f shapes.c -l {INNER} -n 2 -- 2
        -data-disassemble -a area -- 0
        -symbol-info-functions --name ^area$
        -symbol-info-variables --name ^zero$ --type point
        -interpreter-exec console "set var total = 9"
        -data-evaluate-expression zero.y=3
        -gdb-set height 0
        -gdb-show height
        -gdb-set print elements 7
        -gdb-show print elements
        -interpreter-exec console "set print elements 9"
        -complete "info regi"
        -environment-pwd
        -environment-directory /usr
        -inferior-tty-show
        -info-gdb-mi-command var-create
        -info-gdb-mi-command nonesuch
        -list-target-features
        -nonesuch
        """,
    "variables": f"""
        -break-insert {INNER}
        -exec-run
        -var-create - * *shape
        -var-create pointer * shape
        -var-create inner * inner
        -var-create inner * inner
        -var-create total * total
        -var-create floating @ "product + 1"
        -var-create - * zzz
        -var-create null * *(int*)0
        -var-list-children --all-values var1
        -var-list-children --simple-values pointer
        -var-list-children 1 var1.sides 1 2
        -var-list-children 1 var1.sides
        -var-list-children 1 var1.name
        -var-list-children var1.origin
        -var-list-children 1 var1.4_anonymous
        -var-list-children inner
        -var-info-type var1.sides
        -var-info-num-children var1
        -var-info-expression var1.sides.1
        -var-info-path-expression var1.origin.x
        -var-show-attributes var1.corner
        -var-show-attributes var1.origin.x
        -var-show-attributes floating
        -var-assign var1.origin.x "product + 2"
        -var-assign var1.corner 1
        -var-update --all-values *
        -var-set-format inner hex
        -var-show-format inner
        -var-evaluate-expression inner
        -var-evaluate-expression -f binary inner
        -var-set-frozen total 1
        -exec-next 2
        -var-update --all-values *
        -var-update --all-values total
        -var-update *
        -exec-finish
        -var-update 1 *
        -exec-continue
        -var-update 1 *
        -var-delete -c pointer
        -var-delete var1
        -var-delete var1
        """,
    "classes": f"""
        -break-insert {line_of(CLASSES, "// ready")}
        -exec-run
        -var-create account * account
        -var-create alias * alias
        -var-list-children 1 account
        -var-list-children 1 account.Base
        -var-list-children 1 account.Base.public
        -var-list-children 1 account.public
        -var-list-children 1 account.public.parent
        -var-list-children 1 account.private
        -var-list-children 1 account.protected
        -var-info-expression account.public.balance
        -break-insert -d same
        -catch-throw -t
        -exec-next
        -var-update 1 *
        """,
}


def normal(value, name=""):
    if isinstance(value, dict):
        return {
            key: "" if key in FREE else normal(each, key) for key, each in value.items() if key not in ABSENT
        }
    if isinstance(value, list):
        # GDB lists an inner block's variables before the arguments.
        return [normal(each, name) for each in (sorted(value, key=str) if name == "variables" else value)]
    # GDB gives a C++ breakpoint's function with its parameters.
    text = value.split("(")[0] if name == "func" else value or ""
    # The two start a program with different environments, so its stack is elsewhere.
    return re.sub(r"0x(0000)?7ff[0-9a-f]{9}", "STACK", text)


def conversation(debugger, directory, program, requests):
    """For each request, its result and the notices that it leads to."""
    with contextlib.closing(Debugger(debugger, directory, [program])) as mi:
        for request in requests:
            first = len(mi.records)
            result = mi.ask(request)
            if result["message"] == "running":
                mi.stop()
            # Some notices follow the stop.
            mi("-list-features")
            notices = [each for each in mi.records[first:] if each["type"] == "notify"]
            notices = {each["message"]: normal(each["payload"]) for each in notices}
            notices = {name: fields for name, fields in notices.items() if name not in UNCOMPARED_NOTICES}
            yield result["message"], normal(result["payload"]), notices


@pytest.mark.parametrize("name", SCRIPTS)
def test_records_match(build, tmp_path, name):
    program = build(CLASSES if name == "classes" else SHAPES)
    requests = [line.strip() for line in SCRIPTS[name].strip().splitlines()]
    ours, theirs = (list(conversation(each, tmp_path, program, requests)) for each in (SCRY, require("gdb")))
    different = [
        f"{request}\n  Scry: {our}\n  GDB:  {their}"
        for request, our, their in zip(requests, ours, theirs, strict=True)
        if our != their
    ]
    assert not different, "\n".join(different)
