#!/bin/sh
# Builds Scry and the example program, and debugs the one with the other. Arguments go to Scry.
set -eu
cd "$(dirname "$0")/.."
[ -n "${SCRY:-}" ] || cargo build --release --locked -p scry
mkdir -p target
cc -g examples/inventory.c -o target/inventory
exec "${SCRY:-target/release/scry}" -x examples/inventory.scry "$@" target/inventory
