"""Each target's first inputs and dictionary. Most text comes from the tests and the manual."""

import ast
import random
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from binaries import EVALUATED, codeview, dump, dwarf, program, shell, unwind
from harness import ROOT
from transcripts import client

HERE = Path(__file__).parent
TESTS = ROOT / "python-tests"


def strings_of_tests(patterns: str) -> Iterator[list[str]]:
    """The one-line strings of each test in some files, in the order of the source."""
    for path in sorted(path for pattern in patterns.split() for path in TESTS.glob(pattern)):
        for function in ast.parse(path.read_text()).body:
            nodes = sorted(
                (node.lineno, node.col_offset, node.value)
                for node in ast.walk(function)
                if isinstance(node, ast.Constant) and isinstance(node.value, str)
            )
            yield [text for _, _, text in nodes if text and "\n" not in text]


def scripts(opening: list[str], groups: Iterable[list[str]]) -> Iterator[bytes]:
    """Short runs of the lines of each group, most of them after `opening`."""
    runs = [lines[start : start + 6] for lines in groups for start in range(0, len(lines), 6)]
    return ("\n".join([*(opening if index % 4 else []), *run, ""]).encode() for index, run in enumerate(runs))


def commands(_: Path) -> Iterator[bytes]:
    manual = (ROOT / "docs/commands.md").read_text()
    names = re.findall(r"^### (.*)", manual, re.MULTILINE)
    first_words = {name.split()[0] for line in names for name in line.split(", ")}
    examples = [block.splitlines() for block in re.findall(r"```text\n(.*?)```", manual, re.DOTALL)[1:]]
    tested = [
        [text for text in strings if text.split(" ")[0].split("/")[0] in first_words]
        for strings in strings_of_tests(
            "test_console_*.py test_breakpoints.py test_stepping.py test_watchpoints.py"
        )
    ]
    every = [line.split(", ")[0] for line in names]
    settings = [f"set {name} 1" for name in re.findall(r"^\| `([a-z -]+)` \|", manual, re.MULTILINE)]
    return scripts(["break area", "run"], [*examples, *tested, every, settings])


def mi(_: Path) -> Iterator[bytes]:
    tested = [
        [text for text in each if re.match(r"\d*-[a-z]", text)] for each in strings_of_tests("test_mi*.py")
    ]
    return scripts(
        ["-break-insert area", "-exec-run", "-var-create v * shape", "-var-list-children v"], tested
    )


def dap(_: Path) -> Iterator[bytes]:
    opening = [
        'initialize {"linesStartAt1":true,"columnsStartAt1":false,"supportsProgressReporting":true}',
        'launch {"program":"/subjects/shapes"}',
        'setFunctionBreakpoints {"breakpoints":[{"name":"area"}]}',
        "configurationDone",
        'stackTrace {"threadId":1}',
        'scopes {"frameId":1}',
    ]
    requests = (HERE / "seeds/dap.txt").read_text().splitlines()
    return scripts(opening, [random.Random(seed).sample(requests, 3) for seed in range(80)])


def expression(_: Path) -> Iterator[bytes]:
    for index, (_source, _marker, tests) in enumerate(EVALUATED):
        for text in {text for strings in strings_of_tests(tests) for text in strings}:
            yield bytes([index, 0xFF if ";" in text else 0xF0]) + text.encode()


def server(subjects: Path) -> Iterator[bytes]:
    symbols = re.findall(r"0*(\w+) \w (\w+)", shell("nm -C bare", subjects))
    text = (HERE / "seeds/server.txt").read_text().format(**{name: address for address, name in symbols})
    return (line.replace(" ", "\n").encode() for line in text.splitlines())


def codec(subjects: Path) -> Iterator[bytes]:
    records = {record[1:] for transcript in client(subjects) for record in transcript.split(b"\x1e")}
    packets = records | {line for script in server(subjects) for line in script.splitlines()}
    return (part[:200] for packet in packets for part in (packet, re.sub(rb"^\w+[:;]", b"", packet)))


# Each target's first inputs, and the sources whose strings make its dictionary.
TARGETS: dict[str, tuple[Callable[[Path], Iterator[bytes]], list[str]]] = {
    "codec": (codec, ["gdb-remote/src/codec"]),
    "server": (server, ["gdb-remote/src/server", "gdb-remote/src/platform"]),
    "client": (client, ["gdb-remote/src/client", "gdb-remote/src/codec"]),
    "remote": (client, ["gdb-remote/src/client", "gdb-remote/src/codec"]),
    "commands": (commands, ["cli/src/commands", "cli/src/settings"]),
    "expression": (expression, ["expr-eval/src/syntax", "expr-eval/src/check", "expr-eval/src/views"]),
    "mi": (mi, ["cli/src/mi"]),
    "dap": (dap, ["cli/src/dap"]),
    "dwarf": (dwarf, []),
    "codeview": (codeview, []),
    "unwind": (unwind, []),
    "program": (program, []),
    "dump": (dump, []),
}
EXTREMES = ["-1", "2147483648", "4294967295", "9223372036854775807", "18446744073709551615", "f" * 16, "é"]


def dictionary(sources: list[str]) -> str:
    texts = [path.read_text() for source in sources for path in (ROOT / "crates" / source).rglob("*.rs")]
    words = {word for text in texts for word in re.findall(r'"([^"\\\s{]{1,30}(?: [a-z-]+){0,2})"', text)}
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in [*words, *EXTREMES * 20])
    return "".join(f'"{word}"\n' for word in escaped)
