#!/usr/bin/env bash
# Compiles other people's crates without coverage. libFuzzer reads every counter after every input, and
# Cranelift alone has more of them than Scry.
words=()
for word; do
    [[ $CARGO_PKG_NAME != scry* && $word =~ ^-C(passes=sancov|llvm-args=-sanitizer-coverage) ]] || words+=("$word")
done
exec "${words[@]}"
