//! Lines and inlined frames agree with the addr2line crate's, on large real programs.

use std::path::{Path, PathBuf};

use scry_symbols::{Module, Options, SourcePosition};
use scry_target_api::FileAddress;

use crate::Build;

const SAMPLES: u64 = 1500;

/// A function's linkage name or own name, and the file and line that it is at.
type Frame = (String, PathBuf, u32);

fn our_frames(module: &Module, address: FileAddress) -> Option<Vec<Frame>> {
    let function = module.function_at(address)?;
    // These are the two places where a debugger must differ: it stops at statements, and on entering calls.
    let rows = module.lines_in(address..address + 1);
    let is_entry =
        function.scopes().any(|(_, scope)| scope.inlined.as_ref().is_some_and(|c| c.entry == address));
    let row = if rows.len() == 1 { module.line_at(address) } else { rows.last().cloned() };
    let mut position = Some(row.filter(|_| !is_entry)?.position);
    let frame = |id| {
        let (subprogram, caller) = (function.subprogram_of(id), function.scope(id).inlined.as_ref());
        let here: Option<SourcePosition> =
            std::mem::replace(&mut position, caller.and_then(|c| c.called_at.clone()));
        let (path, line) = here.map(|here| (here.file.path.clone(), here.line)).unwrap_or_default();
        (subprogram.linkage_name.as_ref().unwrap_or(&subprogram.name).clone(), path, line)
    };
    Some(function.inline_chain(address).into_iter().map(frame).collect())
}

fn their_frames(oracle: &addr2line::Loader, address: FileAddress) -> Vec<Frame> {
    let (mut frames, mut found) = (oracle.find_frames(address.0).unwrap(), Vec::new());
    while let Some(frame) = frames.next().unwrap() {
        let name = frame.function.map(|name| name.raw_name().unwrap().into_owned()).unwrap_or_default();
        let (file, line) = frame.location.map(|at| (at.file, at.line)).unwrap_or_default();
        found.push((name, file.unwrap_or_default().into(), line.unwrap_or(0)));
    }
    found
}

fn compare(path: &Path) {
    let (module, oracle) =
        (Module::open(path, &Options::default()).unwrap(), addr2line::Loader::new(path).unwrap());
    let text = &module.sections().iter().find(|section| section.name == ".text").unwrap().range;
    let (mut compared, mut inlined) = (0, 0);
    for address in (0..SAMPLES).map(|index| text.start + (text.end - text.start) * index / SAMPLES) {
        let theirs = their_frames(&oracle, address);
        let has_function = theirs.first().is_some_and(|frame| !frame.0.is_empty());
        assert!(!has_function || module.function_at(address).is_some(), "at {address}: {theirs:?}");
        let Some(ours) = our_frames(&module, address) else { continue };
        // With a relative directory of compilation, addr2line puts that directory in front twice.
        let agree = |(a, b): (&Frame, &Frame)| {
            (&a.0, a.2) == (&b.0, b.2) && b.1.ends_with(a.1.strip_prefix(".").unwrap_or(&a.1))
        };
        assert!(
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree),
            "at {address}: {ours:#?} {theirs:#?}"
        );
        compared += 1;
        inlined += usize::from(ours.len() > 1);
    }
    assert!(compared > 100 && inlined > 10, "{compared} addresses compared, {inlined} inlined");
    assert_eq!(module.take_warnings(), [""; 0]);
}

#[test]
fn python_agrees() {
    if let Some(build) = Build::new("python3.11d -V; ln -s \"$(command -v python3.11d)\" prog") {
        compare(&build.path("prog"));
    }
}

/// This test's own executable holds the whole crate, and the optimised standard library.
#[test]
fn scry_itself_agrees() {
    let path = std::env::current_exe().unwrap();
    if Module::open(&path, &Options::default()).unwrap().has_own_debug_info() {
        compare(&path);
    } else {
        assert!(std::env::var_os("CI").is_none(), "the tests were built without debug information");
        eprintln!("skipped: the tests were built without debug information");
    }
}

#[test]
fn optimised_rust_agrees() {
    if let Some(build) = Build::new("rustc --edition 2021 -g -O shop.rs -o prog") {
        compare(&build.path("prog"));
    }
}
