#!/usr/bin/env bash
# Runs a command with a Rust that has the standard libraries of the foreign targets below, for example
#     scripts/cross-rust.sh cargo clippy -p scry-server --target aarch64-linux-android
# They come from rustup, or where it cannot add them, from conda-forge through micromamba.
set -euo pipefail
targets=(
    aarch64-unknown-linux-gnu aarch64-linux-android
    aarch64-apple-darwin x86_64-apple-darwin x86_64-pc-windows-msvc
)
# The newest version for which conda-forge has every one of them.
version=1.93.1
cache=${XDG_CACHE_HOME:-$HOME/.cache}/scry-tests
conda=$cache/rust-$version

has_targets() {
    local root target
    root=$("$1" --print sysroot 2>/dev/null) || return 1
    for target in "${targets[@]}"; do
        [[ -d $root/lib/rustlib/$target/lib ]] || return 1
    done
}

install() {
    local libraries=("${targets[@]}" "$(uname -m)-unknown-linux-gnu")
    libraries=("${libraries[@]/#/rust-std-}")
    RUSTUP_MAX_RETRIES=0 timeout 300 rustup target add "${targets[@]}" && return
    if ! command -v micromamba; then
        echo "The foreign targets need rustup with access to its downloads, or micromamba." >&2
        return 1
    fi
    micromamba create --quiet --yes --no-deps --prefix "$conda" --channel conda-forge \
        "rust=$version" "${libraries[@]/%/=$version}"
}

mkdir -p "$cache"
{
    # Tests that run side by side may all ask at once.
    flock 9
    has_targets "$conda/bin/rustc" || has_targets rustc || install >&2
} 9>"$cache/rust.lock"

if has_targets "$conda/bin/rustc"; then
    export PATH=$conda/bin:$PATH
fi
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUSTFLAGS='-C target-feature=+crt-static'
exec "$@"
