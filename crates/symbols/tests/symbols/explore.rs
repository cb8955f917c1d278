//! Asks a module every kind of question. The fuzz targets use this too.

use scry_symbols::{LocationContext, Module, NameKind, Type, TypeKind, Unavailable};
use scry_target_api::{FileAddress, LoadAddress};

/// A stopped program in which everything can be read.
pub(crate) struct AnyFrame(pub(crate) FileAddress);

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

/// Returns how many functions were found.
pub(crate) fn explore(module: &Module) -> usize {
    for symbol in module.symbols() {
        let _ = (module.symbol_at(symbol.address), symbol.display_name(), module.global_at(symbol.address));
    }
    for file in module.source_files().iter().take(4) {
        let _ = (module.find_line(&file.path, 40), module.lines_of(&file.path));
    }
    let _ = (module.find_enumerators("Meat"), module.main_function_name());
    let names = |kind| module.names(kind, &|_| true).unwrap();
    for name in names(NameKind::Type) {
        module.find_types(&name).iter().flatten().for_each(|ty| explore_type(ty, 2));
    }
    for name in names(NameKind::Variable) {
        let _ = module.find_globals(&name);
    }
    let places = module.find_functions_matching(&|_| true).unwrap();
    for place in &places {
        let _ = module.find_callable(&place.name);
        let Some(function) = &place.function else { continue };
        let pc = module.after_prologue(function);
        let _ = (module.line_range_at(pc), module.imports_at(pc), function.inline_chain(pc));
        for variable in function.scopes().flat_map(|(_, scope)| &scope.variables) {
            explore_type(&variable.ty, 1);
            let _ = (variable.location.evaluate(&mut AnyFrame(pc), 8), variable.location.ranges());
        }
    }
    places.len()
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
