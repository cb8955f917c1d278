//! Corrupt and vanishing files give poorer answers, never a crash or a hang.

use std::{fs, path::Path};

use scry_symbols::{Module, Options};

use crate::{Build, explore::explore};

/// Gives the same numbers on every run, each below the limit that it is asked with.
pub(crate) fn random() -> impl FnMut(usize) -> usize {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    move |limit| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % limit
    }
}

#[test]
fn random_damage_is_survived() {
    let rounds = std::env::var("SCRY_FUZZ_ROUNDS").map_or(150, |text| text.parse().unwrap());
    for script in [
        "g++ -g zoo.cpp -o prog",
        "clang++-19 -g -gpubnames -O1 -fno-inline zoo.cpp -o prog",
        "gcc -gdwarf-3 -O2 shapes.c helper.c -o prog",
    ] {
        let Some(build) = Build::new(script) else { continue };
        let (clean, module) = (fs::read(build.path("prog")).unwrap(), build.open());
        assert!(explore(&module) > 3);
        let debug_start =
            module.sections().iter().find(|s| s.name.starts_with(".debug")).unwrap().file_offset.unwrap();
        let mut below = random();
        for round in 0..rounds {
            let (mut bytes, start) = (clean.clone(), if round % 4 == 0 { 0 } else { debug_start as usize });
            for _ in 0..1 + below(40) {
                bytes[start + below(clean.len() - start)] = [0, 0xff, below(256) as u8][below(3)];
            }
            if let Ok(module) = Module::from_bytes(Path::new("damaged"), bytes, &Options::default()) {
                explore(&module);
            }
        }
    }
}

#[test]
fn a_mapped_file_may_be_truncated() {
    let script =
        "echo 'char padding[1 << 20] = {1};' > padding.c; gcc -g padding.c shapes.c helper.c -o prog";
    let Some(build) = Build::new(script) else { return };
    let module = build.open();
    assert!(!module.has_changed_on_disk());
    fs::write(build.path("prog"), "").unwrap();
    assert_eq!(explore(&module), 0);
    assert!(module.has_changed_on_disk());
}

#[test]
fn what_is_not_a_program_is_refused_by_name() {
    let script = "gcc -g shapes.c helper.c -o prog; head -c 100 prog > short; : > empty; echo '#!/bin/sh' > script; mkfifo pipe
        gcc -g -c helper.c";
    let Some(build) = Build::new(script) else { return };
    let cases = [
        ("short", "truncated"),
        ("empty", "empty"),
        ("script", "script"),
        ("pipe", "regular"),
        ("helper.o", "link it"),
        ("zoo.cpp", "format"),
    ];
    for (name, reason) in cases {
        let error = Module::open(&build.path(name), &Options::default()).unwrap_err().to_string();
        assert!(error.split_once(&format!("{name}: ")).unwrap().1.contains(reason), "{error}");
    }
}
