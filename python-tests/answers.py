"""Checks tables of commands against what they must print."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import Batch, Transcript, line_of

SEPARATOR = "@@@"
COMMANDS = ("print/", "whatis ", "ptype", "printf ", "output ", "info ")


def ask(scry: Batch, program: Path | None, setup: Sequence[str], questions: Sequence[str]) -> list[str]:
    """What each question prints, less `$N = ` and `type = `. One that is no command is printed."""
    commands = [question if question.startswith(COMMANDS) else f"print {question}" for question in questions]
    script = [each for command in commands for each in (f"echo {SEPARATOR}\\n", command)]
    answers = scry(program, *setup, *script).text.split(f"{SEPARATOR}\n")[1:]
    assert len(answers) == len(questions)
    return [re.sub(r"^(\$\d+|type) = ", "", answer).rstrip("\n") for answer in answers]


def check(scry: Batch, program: Path | None, setup: Sequence[str], table: Mapping[str, str]) -> None:
    """Each answer must be as the table says, where ADDR is any address and … any text."""
    __tracebackhide__ = True
    wrong = []
    for (question, wanted), answer in zip(table.items(), ask(scry, program, setup, list(table)), strict=True):
        pattern = re.escape(wanted).replace("ADDR", "0x[0-9a-f]+").replace("…", ".*")
        if not re.fullmatch(pattern, answer, re.DOTALL):
            wrong.append(f"{question}\n    wanted: {wanted}\n    got:    {answer}")
    assert not wrong, "\n".join(wrong)


def run_to(source: str, marker: str = "// here") -> list[str]:
    """The commands that run a program to a marked line."""
    return [f"break {Path(source).name}:{line_of(source, marker)}", "run"]


def reported(transcript: Transcript) -> list[tuple[str, str]]:
    """The `EXPRESSION => VALUE` lines that a program printed."""
    return re.findall(r"^(.*) => (.*)$", transcript.text, re.MULTILINE)
