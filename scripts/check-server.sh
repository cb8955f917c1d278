#!/usr/bin/env bash
# scry-server is copied onto devices, so it must stay small and build with nothing but Rust.
set -euo pipefail
cd "$(dirname "$0")/.."
limit=2000000

# The standard library's own reader, for the backtrace of a panic, is not a dependency and does not count.
unwanted='^(gimli|addr2line|pdb2?|scry-symbols|cc|tokio) '
dependencies=$(cargo tree --locked -p scry-server --edges normal,build --prefix none)
if grep -E "$unwanted" <<<"$dependencies"; then
    echo "scry-server must not depend on debug information readers, C code or an async runtime." >&2
    exit 1
fi

cargo build --locked --release -p scry-server
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "${CARGO_TARGET_DIR:-target}/release/scry-server"
size=$(stat -c %s "$stripped")
echo "scry-server is $size bytes when stripped; the limit is $limit."
((size < limit))
