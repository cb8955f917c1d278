"""Fuzzes each target in turn: `.venv/bin/python fuzz/run.py [--minutes N] [TARGET...]`.

Inputs run commands and delete files, so the fuzzer gets a sandbox with no network, no processes but its own
and no program but the shell. Findings stay in target/fuzz/TARGET/findings. `--replay` runs them again.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "python-tests"))

import binaries  # noqa: E402
import corpus  # noqa: E402
from harness import PROGRAMS  # noqa: E402

WORK = ROOT / "target/fuzz"
SUBJECTS = WORK / "subjects"
FUZZER = WORK / "build/x86_64-unknown-linux-gnu/debug/fuzzer"


def build() -> None:
    # The development profile keeps overflow checks. Sanitizers need a nightly compiler.
    profile = {"CARGO_PROFILE_DEV_OPT_LEVEL": "1", "CARGO_PROFILE_DEV_DEBUG": "line-tables-only"}
    command = ["cargo", "fuzz", "build", "--dev", "--sanitizer=none", f"--target-dir={WORK}/build"]
    wrapper = {"RUSTC_WRAPPER": str(ROOT / "fuzz/rustc-wrapper.sh")}
    subprocess.run(command, cwd=ROOT, env=os.environ | profile | wrapper, check=True)


def prepare(target: str) -> None:
    if not SUBJECTS.exists():
        SUBJECTS.mkdir(parents=True)
        binaries.build_subjects(SUBJECTS)
    seeds, sources = corpus.TARGETS[target]
    if not (WORK / target / "dictionary").exists():
        for folder in "corpus", "findings":
            (WORK / target / folder).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds(SUBJECTS)):
            (WORK / target / f"corpus/seed-{number}").write_bytes(seed)
        (WORK / target / "dictionary").write_text(corpus.dictionary(sources))


def confined(target: str, *flags: str, backtrace: bool = False) -> None:
    shown = {"/subjects": SUBJECTS, "/fuzzer": FUZZER, "/bin/sh": Path("/bin/sh").resolve()}
    shown |= {path: Path(path) for path in ("/usr/lib", "/lib", "/lib64", str(SUBJECTS), str(PROGRAMS))}
    settings = {"SCRY_FUZZ_TARGET": target, "RUST_BACKTRACE": str(int(backtrace)), "HOME": "/tmp"}
    sandbox = ["bwrap", "--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    sandbox += ["--clearenv", "--proc", "/proc", "--dev", "/dev", "--size", str(2 << 30), "--tmpfs", "/tmp"]
    sandbox += [word for inside, outside in shown.items() for word in ("--ro-bind", str(outside), inside)]
    sandbox += [word for name, value in settings.items() for word in ("--setenv", name, value)]
    sandbox += ["--bind", str(WORK / target), "/target", "--chdir", "/target", "--remount-ro", "/"]
    subprocess.run([*sandbox, "/fuzzer", "-timeout=30", "-close_fd_mask=1", *flags], stdin=subprocess.DEVNULL)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(corpus.TARGETS))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--replay", action="store_true")
    parser.add_argument("--no-build", action="store_true")
    options = parser.parse_args()
    targets = options.targets or list(corpus.TARGETS)
    if not options.no_build:
        build()
    for target in targets:
        prepare(target)
        if options.replay:
            for finding in sorted((WORK / target / "findings").iterdir()):
                confined(target, "-artifact_prefix=/tmp/", f"findings/{finding.name}", backtrace=True)
            continue
        # A hang, an overflow of the stack or a lack of memory ends the fuzzer, which is started again.
        end = time.monotonic() + options.minutes * 60
        while (left := int(end - time.monotonic())) > 0:
            confined(
                target, f"-max_total_time={left}", "-dict=dictionary", "-artifact_prefix=findings/", "corpus"
            )
    findings = [str(path) for target in targets for path in (WORK / target / "findings").iterdir()]
    print(f"{len(findings)} findings", *findings[:20], sep="\n")
    return int(bool(findings))


if __name__ == "__main__":
    sys.exit(main())
