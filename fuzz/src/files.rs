//! Programs, debug information and dumps: the input is the file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use scry_symbols::unwind::{Formula, Rule};
use scry_symbols::{Module, Options};
use scry_target_api::FileAddress;

use crate::child::{self, nowhere};
use crate::explore::{AnyFrame, explore};

fn options() -> Options {
    Options { debug_directories: Vec::new(), ..Options::default() }
}

pub(crate) fn dwarf(input: &[u8]) {
    if let Ok(module) = Module::from_bytes(Path::new("input"), input.to_vec(), &options()) {
        explore(&module);
    }
}

/// The input is an image, and then its PDB.
pub(crate) fn codeview(input: &[u8]) {
    let Some(start) = input.windows(15).position(|window| window == b"Microsoft C/C++") else { return };
    fs::write("/tmp/bare.exe", &input[..start]).and(fs::write("/tmp/bare.pdb", &input[start..])).unwrap();
    if let Ok(module) = Module::open(Path::new("/tmp/bare.exe"), &options()) {
        explore(&module);
    }
}

/// Every kind of unwind table, at the instructions of the section that holds the entry point.
pub(crate) fn unwind(input: &[u8]) {
    let Ok(module) = Module::from_bytes(Path::new("input"), input.to_vec(), &options()) else { return };
    let Some(code) = module.section_at(module.entry()).map(|section| section.range.clone()) else { return };
    for pc in (code.start.0..code.end.0).step_by(12).take(200).map(FileAddress) {
        let _ = module.landing_pads(pc);
        for plan in module.unwind_row(pc).map(|row| row.plan).into_iter().chain(module.call_plan(pc)) {
            let of_rules = plan.rules.iter().filter_map(|(_, rule)| match rule {
                Rule::At(formula) | Rule::Is(formula) => Some(formula),
                _ => None,
            });
            for formula in of_rules.chain([&plan.cfa]) {
                if let Formula::Expression(expression) = formula {
                    let _ = expression.evaluate_from(&mut AnyFrame(pc), 0x100);
                }
            }
        }
    }
}

fn debug_file<'a>(input: &[u8], arguments: impl Iterator<Item = &'a str>) {
    // A program of the last input may still be running from the old file.
    let _ = fs::remove_file("/tmp/input");
    fs::write("/tmp/input", input)
        .and(fs::set_permissions("/tmp/input", PermissionsExt::from_mode(0o755)))
        .unwrap();
    child::run(nowhere(), nowhere(), || child::scry(arguments), || ());
}

/// The whole debugger on a program, which it runs.
pub(crate) fn program(input: &[u8]) {
    debug_file(input, child::batch(include_str!("../seeds/program.txt")).chain(["/tmp/input"]));
}

/// The whole debugger on a core file or a minidump.
pub(crate) fn dump(input: &[u8]) {
    let script = "explain\nthread apply all bt full 20\ninfo all-registers\ninfo proc mappings\ninfo auxv\n\
                  info sharedlibrary\nprint $_siginfo\nx/4i $pc\ngcore again";
    debug_file(input, child::batch(script).chain(["/subjects/bare", "/tmp/input"]));
}
