#!/usr/bin/env bash
# Lints the code that only another system's build of scry-server, or of the conformance suite, compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
targets=(aarch64-unknown-linux-gnu aarch64-linux-android aarch64-apple-darwin x86_64-apple-darwin)

# One run shares the build scripts and macros among the targets. The server brings in each one's backend.
scripts/cross-rust.sh cargo clippy --locked "${targets[@]/#/--target=}" \
    -p scry-server --bins -p scry-conformance --test conformance -- -D warnings
