"""What the arm64 guest boots: Debian's kernel, and a root folder with busybox and scry-server."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import PROGRAMS, ROOT, Word, missing, require

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "scry-tests"
TARGET = "aarch64-unknown-linux-gnu"
# In the order that they must be loaded.
MODULES = ["virtio_ring", "virtio", "virtio_mmio", "failover", "net_failover", "virtio_net"]
LIBRARIES = ["libc.so.6", "libm.so.6", "libgcc_s.so.1", "libstdc++.so.6"]
LOADERS = {"aarch64-linux-gnu": "ld-linux-aarch64.so.1", "arm-linux-gnueabihf": "ld-linux-armhf.so.3"}


def output_of(*argv: Word, cwd: Path = ROOT) -> str:
    """Runs a step of the rig's preparation. Without its downloads or its tools, the rig is missing."""
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, timeout=3600)
    if done.returncode != 0:
        missing(f"{' '.join(map(str, argv))} failed:\n{done.stderr[-4000:]}")
    return done.stdout


def debian_package(
    name: str, suite: str = "bookworm", *, dependencies: bool = False, for_host: bool = False
) -> Path:
    """A folder with the files of an arm64 package, fetched once. The host's apt state is not touched.

    With `for_host` the package is for this machine, and comes without the dependencies that are installed.
    """
    machine = output_of(require("dpkg"), "--print-architecture").strip() if for_host else "arm64"
    unpacked = CACHE / f"{machine}-{suite}-{name}"
    if unpacked.exists():
        return unpacked
    state = CACHE / (f"apt-{suite}-host" if for_host else f"apt-{suite}")
    for folder in ("lists/partial", "archives/partial", "none"):
        (state / folder).mkdir(parents=True, exist_ok=True)
    targets = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirrors = output_of(require("apt-get"), *targets).split() or missing("apt has no source for Debian 12")
    sources = (f"deb [target=Packages] {mirrors[0]} {each} main\n" for each in sorted({"bookworm", suite}))
    (state / "sources.list").write_text("".join(sources))
    settings = {
        "APT::Architecture": machine,
        "APT::Architectures::": machine,
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": state / "none",
        "Dir::State": state,
        "Dir::State::status": "/var/lib/dpkg/status" if for_host else os.devnull,
        "Dir::Cache": state,
        # Nothing is installed, and only root may take dpkg's lock.
        "Debug::NoLocking": "true",
    }
    options = [f"-o{key}={value}" for key, value in settings.items()]
    output_of("apt-get", *options, "update")
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        work = Path(folder)
        if dependencies:
            (work / "partial").mkdir()
            how = ["install", "--yes", "--download-only", "--no-install-recommends"]
            output_of("apt-get", *options, f"-oDir::Cache::archives={work}", "-t", suite, *how, name)
        else:
            # The kernel's package only depends on the one of today's version.
            current = re.search(
                r"Depends: (linux-image-\S+)", output_of("apt-cache", *options, "depends", name)
            )
            output_of("apt-get", *options, "-t", suite, "download", current[1] if current else name, cwd=work)
        for archive in work.glob("*.deb"):
            output_of("dpkg-deb", "--extract", archive, work / "files")
        (work / "files").rename(unpacked)
    return unpacked


def cross_build(*words: str) -> Path:
    """Has Cargo make one static executable for the guest."""
    command = ["cargo", "build", "--locked", "--message-format=json-render-diagnostics", "--target", TARGET]
    messages = map(json.loads, output_of(ROOT / "scripts/cross-rust.sh", *command, *words).splitlines())
    [executable] = [message["executable"] for message in messages if message.get("executable")]
    return Path(executable)


def install(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def install_stripped(source: Path, destination: Path) -> None:
    output_of(require("aarch64-linux-gnu-strip"), source, "-o", destination)


def assemble(root: Path) -> tuple[Path, Path]:
    """Fills `root` with the guest's files. Returns the kernel, and an archive of those files."""
    kernel = debian_package("linux-image-cloud-arm64")
    install(debian_package("busybox-static") / "bin/busybox", root / "bin/busybox")
    install(PROGRAMS / "guest/init", root / "init")
    install(PROGRAMS / "guest/obey", root / "bin/obey")
    install_stripped(cross_build("-p", "scry-server"), root / "bin/scry-server")
    for order, name in enumerate(MODULES):
        install(next(kernel.rglob(f"{name}.ko")), root / f"modules/{order}-{name}.ko")
    for triple, loader in LOADERS.items():
        install(Path(require(f"/usr/{triple}/lib/{loader}")), root / "lib" / loader)
        for name in LIBRARIES:
            install(Path(require(f"/usr/{triple}/lib/{name}")), root / "lib" / triple / name)
    for name in ("dev", "proc", "sys", "tmp"):
        (root / name).mkdir()
    archive = root.with_suffix(".cpio")
    output_of(
        "sh", "-c", 'find . | "$0" --quiet -o -H newc -R 0:0 -O "$1"', require("cpio"), archive, cwd=root
    )
    return next(kernel.glob("boot/vmlinuz-*")), archive
