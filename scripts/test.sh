#!/usr/bin/env bash
# Installs what the tests need on Debian 12, then runs them all. Arguments go to pytest.
# Rust must be installed already: https://rustup.rs
set -euo pipefail
cd "$(dirname "$0")/.."

absent=()
while read -r package; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *"ok installed"* ]] || absent+=("$package")
done <python-tests/debian-packages.txt
# Node from any source will do, and Debian's npm conflicts with the others.
command -v npm >/dev/null || absent+=(npm)

if ((${#absent[@]})); then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    echo "Installing ${absent[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${absent[@]}"
fi

[[ -x .venv/bin/pip ]] || python3 -m venv .venv
.venv/bin/pip install --quiet --disable-pip-version-check -r python-tests/requirements.txt
npm install --prefix python-tests --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error

cargo build --locked
cargo test --locked
.venv/bin/pytest -n auto "$@"
