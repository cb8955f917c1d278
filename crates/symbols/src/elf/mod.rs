//! ELF files.

mod attributes;
mod generated;
mod headers;
mod links;
mod mentions;
mod sectionless;
mod stubs;
mod symbols;

use std::path::Path;

use object::elf;
use scry_target_api::FileAddress;

use crate::{
    Symbol,
    file::{Format, ObjectFile, SymbolTable},
};

struct Elf;

impl Format for Elf {
    fn has_static_symbols(&self, file: &ObjectFile) -> bool {
        file.section_of_kind(elf::SHT_SYMTAB).is_some()
    }

    fn static_symbols(&self, file: &ObjectFile) -> SymbolTable {
        file.read_table(elf::SHT_SYMTAB)
    }

    fn dynamic_symbols(&self, file: &ObjectFile) -> SymbolTable {
        file.read_table(elf::SHT_DYNSYM)
    }

    fn stubs(&self, file: &ObjectFile) -> Vec<Symbol> {
        file.read_stubs()
    }

    fn is_stub_code(&self, file: &ObjectFile, address: FileAddress) -> bool {
        file.section_at(address).is_some_and(|section| section.name.contains("plt") && section.executable)
    }

    fn is_system_library(&self, path: &Path) -> bool {
        let path = path.strip_prefix("usr").unwrap_or(path);
        ["lib", "lib32", "lib64", "system", "apex"].iter().any(|directory| path.starts_with(directory))
            && path.file_name().is_some_and(|name| name.to_string_lossy().contains(".so"))
    }
}
