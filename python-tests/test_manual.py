"""The manual's transcripts are what Scry prints.

`<!-- tested on SOURCE, after COMMAND; COMMAND -->` before a block starts a session, and
`<!-- tested, continued -->` carries it on. Addresses and line wrapping may differ.
"""

import re

import pytest

from harness import PROMPT, ROOT, SCRY, SCRY_SERVER, compile_program, execute

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^(?:<!-- tested(.*) -->\n)? *```\w*\n((?s:.*?))^ *```$", re.MULTILINE)
# These need a device, and have their own tests: test_adb.py and test_board_loading.py.
NEED_A_DEVICE = {"android.md", "boards.md"}


def sessions():
    found = []
    for page in PAGES:
        for marker, block in BLOCK.findall(page.read_text()):
            if start := re.fullmatch(r" on (\S+?)(?:, after (.*))?", marker):
                found.append([page.name, start[1], start[2].split("; ") if start[2] else [], block])
            elif marker == ", continued":
                found[-1][-1] += block
            elif PROMPT in block and page.name not in NEED_A_DEVICE:
                raise ValueError(f"{page.name} has a transcript that is not tested:\n{block}")
    return [pytest.param(*session, id=page) for page, *session in found]


def comparable(text):
    return re.sub("0x[0-9a-f]{3,}", "ADDRESS", text).split()


@pytest.mark.parametrize(("source", "setup", "shown"), sessions())
def test_a_transcript_is_real(source, setup, shown, scry, tmp_path):
    compile_program(ROOT / source, tmp_path / "program", [], None)
    typed = re.findall(r"^\(scry\) (.*)", shown, re.MULTILINE)
    commands = ["set filename-display basename", *setup, "set trace-commands on", *typed]
    printed = re.sub(r"(?m)^\+", PROMPT, scry(tmp_path / "program", *commands).text)
    assert comparable(printed[printed.index(PROMPT) :]) == comparable(shown), printed


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            titles = re.findall(r"^#+ (.*)", text.lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert not anchor or anchor in anchors, f"{page.name} links to {path}#{anchor}"


@pytest.mark.parametrize(
    ("program", "begun", "offered"),
    [(SCRY, "--bat", ["--batch", "--batch-silent"]), (SCRY_SERVER, "--mu", ["--multi"]), (SCRY, "pro", [])],
)
def test_bash_completes_options(program, begun, offered, tmp_path):
    script = 'source "$0"; _scry "$1" "$2"; echo "${COMPREPLY[@]}"'
    words = ["bash", "-c", script, ROOT / "packaging/completions/scry.bash", program, begun]
    assert execute(words, tmp_path).text.split() == offered
