#!/usr/bin/env bash
# Builds the release archive, on x86-64 Linux, and prints its path. docs/install.md says what it needs.
set -euo pipefail
cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-target}

for tool in help2man aarch64-linux-gnu-gcc; do
    command -v "$tool" >/dev/null || { echo "$tool is not installed: see docs/install.md." >&2; exit 1; }
done

cargo build --release --locked -p scry
# Alone, so that it gets none of the features that only the debugger asks of their shared crates.
cargo build --release --locked -p scry-server
CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUSTFLAGS='-C target-feature=+crt-static' \
    cargo build --release --locked -p scry-server --target x86_64-unknown-linux-gnu
scripts/cross-rust.sh cargo build --release --locked -p scry-server --target aarch64-unknown-linux-gnu

version=$("$target/release/scry-server" --version | cut -d ' ' -f 2)
name=scry-$version-x86_64-linux
staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
root=$staging/$name

for program in scry scry-server; do
    install -Ds "$target/release/$program" "$root/bin/$program"
    mkdir -p "$root/share/man/man1"
    help2man --no-info --version-string="$version" --include="packaging/man/$program.h2m" \
        --output="$root/share/man/man1/$program.1" "$root/bin/$program"
    install -Dm644 packaging/completions/scry.bash "$root/share/bash-completion/completions/$program"
    install -Dm644 packaging/completions/scry.fish "$root/share/fish/vendor_completions.d/$program.fish"
done
install -Dm644 packaging/completions/scry.zsh "$root/share/zsh/site-functions/_scry"
install -Ds "$target/x86_64-unknown-linux-gnu/release/scry-server" "$root/share/scry/x86_64/scry-server"
install -Ds --strip-program=aarch64-linux-gnu-strip \
    "$target/aarch64-unknown-linux-gnu/release/scry-server" "$root/share/scry/aarch64/scry-server"
install -Dm644 -t "$root/share/doc/scry" README.md LICENSE-APACHE LICENSE-MIT
cp -r docs examples "$root/share/doc/scry"

tar --create --gzip --file "$target/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$staging" "$name"
echo "$target/$name.tar.gz"
