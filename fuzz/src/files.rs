//! Programs, debug information and dumps: the input is the file.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use scry_symbols::unwind::{Formula, Rule};
use scry_symbols::{LocationContext, Module, NameKind, Options, Type, TypeKind, Unavailable};
use scry_target_api::{FileAddress, LoadAddress};

use crate::child::{self, nowhere};

/// A stopped program in which everything can be read.
struct AnyFrame(FileAddress);

impl LocationContext for AnyFrame {
    fn load_bias(&mut self) -> u64 {
        0x1000
    }

    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<(), Unavailable> {
        buffer.fill(address.0 as u8);
        Ok(())
    }

    fn pc(&mut self) -> Option<FileAddress> {
        Some(self.0)
    }

    fn register(&mut self, number: u16) -> Result<Vec<u8>, Unavailable> {
        Ok(vec![!number as u8; if number < 17 { 8 } else { 16 }])
    }

    fn frame_base(&mut self) -> Result<LoadAddress, Unavailable> {
        Ok(LoadAddress(u64::MAX - 8))
    }

    fn cfa(&mut self) -> Result<LoadAddress, Unavailable> {
        Ok(LoadAddress(8))
    }
}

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

fn explore(module: &Module) {
    for symbol in module.symbols() {
        let _ = (module.symbol_at(symbol.address), symbol.display_name(), module.global_at(symbol.address));
    }
    for file in module.source_files().iter().take(4) {
        let _ = (module.find_line(&file.path, 40), module.lines_of(&file.path));
    }
    let _ = (module.find_enumerators("Meat"), module.main_function_name());
    let names = |kind| module.names(kind, &|_| true).unwrap_or_default();
    for name in names(NameKind::Type) {
        module.find_types(&name).iter().flatten().for_each(|ty| explore_type(ty, 2));
    }
    for name in names(NameKind::Variable) {
        let _ = module.find_globals(&name);
    }
    for place in module.find_functions_matching(&|_| true).unwrap_or_default() {
        let _ = module.find_callable(&place.name);
        let Some(function) = place.function else { continue };
        let pc = module.after_prologue(&function);
        let _ = (module.line_range_at(pc), module.imports_at(pc), function.inline_chain(pc));
        for variable in function.scopes().flat_map(|(_, scope)| &scope.variables) {
            explore_type(&variable.ty, 1);
            let _ = (variable.location.evaluate(&mut AnyFrame(pc), 8), variable.location.ranges());
        }
    }
}

fn explore_type(ty: &Type, depth: usize) {
    let _ = (ty.size(), ty.alignment(), ty.qualified_name());
    let members = ty.stripped().members();
    let mut inner: Vec<_> = members.fields.iter().map(|field| &field.ty).collect();
    inner.extend(members.template_arguments.iter().map(|argument| &argument.ty));
    if let TypeKind::Pointer(target) = ty.kind() {
        inner.push(target);
    }
    inner.into_iter().filter(|_| depth > 0).for_each(|ty| explore_type(ty, depth - 1));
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
