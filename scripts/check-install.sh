#!/usr/bin/env bash
# Installs the last commit with Cargo, and the release archive, outside the checkout. Each must debug a program.
# It makes several release builds, and so is no part of .ci/run.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
archive=$(realpath "$(scripts/release.sh)")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cargo install --locked --git "file://$checkout" --root cargo scry scry-server
mkdir archive
tar -xf "$archive" --strip-components=1 -C archive
cp "$checkout/examples/list.c" .
cc -g list.c -o list

# expect TEXT COMMAND...
expect() {
    local said
    said=$(timeout 60 "${@:2}" 2>&1) || true
    grep -qF -- "$1" <<<"$said" || { printf '%s did not say "%s":\n%s\n' "${*:2}" "$1" "$said" >&2; exit 1; }
}

cause='head->next->next is null'
for prefix in cargo archive; do
    expect "$cause" $prefix/bin/scry -nx -batch -ex run ./list
    expect "$cause" $prefix/bin/scry -nx -batch -ex "target remote | $prefix/bin/scry-server - ./list" -ex c ./list
done
static=archive/share/scry
expect "$cause" archive/bin/scry -nx -batch -ex "target remote | $static/x86_64/scry-server - ./list" -ex c ./list
expect 'statically linked' ldd $static/x86_64/scry-server
# qemu-user has no ptrace. The tests run this server in a whole guest.
expect 'scry-server ' qemu-aarch64 $static/aarch64/scry-server --version
for program in scry scry-server; do
    expect "$program - " man -l archive/share/man/man1/$program.1
done
echo "Both installations work."
