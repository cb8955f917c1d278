"""The folders in cases/: a program's sources, and a case.toml that says how to build and debug it.

`commands` run in batch mode on `args`. The patterns of `expect` must match in order, and none of `reject`.
"""

import re
import shutil
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from harness import ROOT, Transcript, execute, require, require_kernel_cores

TOOLS = re.compile(r"(?<![\w-])(?:gcc|g\+\+|clang(?:\+\+)?-\d+|rustc|dwz|objcopy)(?= )")


@dataclass(frozen=True)
class Case:
    folder: Path
    about: str
    area: str
    build: str
    commands: list[str]
    expect: list[str]
    reject: list[str] = field(default_factory=list)
    args: list[str] = field(default_factory=lambda: ["./prog"])

    def __str__(self) -> str:
        return f"{self.area}-{self.folder.name}"

    def prepare(self, directory: Path) -> None:
        """Copies the sources into `directory` and builds ./prog there."""
        for tool in TOOLS.findall(self.build):
            require(tool)
        if "core" in self.args:
            require_kernel_cores()
        shutil.copytree(self.folder, directory, dirs_exist_ok=True)
        built = execute(["sh", "-c", self.build], directory)
        assert built.status == 0, built.text

    def check(self, transcript: Transcript) -> None:
        transcript.expect(*self.expect).reject(*self.reject)


CASES = [
    Case(path.parent, **tomllib.loads(path.read_text(encoding="utf-8")))
    for path in sorted(ROOT.glob("python-tests/cases/*/case.toml"))
]
