#!/usr/bin/env bash
# Lints the code that only another system's build of scry-server compiles.
set -euo pipefail
cd "$(dirname "$0")/.."
targets=(aarch64-unknown-linux-gnu aarch64-linux-android)

scripts/cross-rust.sh cargo clippy --locked -p scry-server "${targets[@]/#/--target=}" -- -D warnings
