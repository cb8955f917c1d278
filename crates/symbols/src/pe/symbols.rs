//! A PE image's exports, and the COFF symbols that GNU's tools leave in it.

use object::{
    LittleEndian as LE, pe, pod,
    read::{
        coff::{CoffHeader, ImageSymbol},
        pe::ExportTable,
    },
};
use scry_target_api::{Arch, FileAddress};

use crate::{
    Binding,
    file::{Kind, ObjectFile, SymbolTable},
};

pub(super) fn coff_symbols(file: &ObjectFile) -> Option<SymbolTable> {
    let symbols = file.headers.pe.as_ref()?.file_header.symbols(file.bytes()).ok()?;
    let mut table = SymbolTable::owning_names(true);
    for (_, symbol) in symbols.iter() {
        let binding = match symbol.storage_class() {
            pe::IMAGE_SYM_CLASS_EXTERNAL => Binding::Global,
            pe::IMAGE_SYM_CLASS_STATIC => Binding::Local,
            _ => continue,
        };
        let section = symbol.section().and_then(|number| file.headers.sections.get(number.0));
        let (Some(section), Ok(name)) = (section, symbol.name(symbols.strings())) else { continue };
        let address = section.range.start + u64::from(symbol.value());
        // Each input section has a symbol of its own, as `.text` or `.refptr.name`.
        if !section.allocated || name.starts_with(b".") || !section.range.contains(&address) {
            continue;
        }
        let kind = match (section.executable, symbol.derived_type() == pe::IMAGE_SYM_DTYPE_FUNCTION) {
            (true, true) => Kind::Function,
            (true, false) => Kind::CodeLabel,
            // The linker's marks, such as `__data_start__`, share addresses with variables.
            (false, _) if name.starts_with(b"__") && name.ends_with(b"__") => Kind::DataLabel,
            (false, _) => Kind::Data,
        };
        file.add_decorated_symbol(&mut table, name, address, 0, kind, binding);
    }
    Some(table)
}

pub(super) fn exports(file: &ObjectFile) -> Option<SymbolTable> {
    let (address, bytes) = file.image_directory(pe::IMAGE_DIRECTORY_ENTRY_EXPORT)?;
    let exports = ExportTable::parse(bytes, (address - file.image_address(0)) as u32).ok()?;
    let mut table = SymbolTable::owning_names(false);
    for (name, index) in exports.name_iter() {
        if let (Ok(name), Ok(offset)) =
            (exports.name_from_pointer(name), exports.address_by_index(index.into()))
            && !exports.is_forward(offset)
        {
            let address = file.image_address(offset);
            match file.section_at(address).is_some_and(|section| section.executable) {
                true => table.add(
                    name,
                    address,
                    function_size(file, offset).unwrap_or(0).into(),
                    Kind::Function,
                    Binding::Global,
                ),
                false => table.add(name, address, 0, Kind::Data, Binding::Global),
            }
        }
    }
    Some(table)
}

/// The size that the table for exceptions gives to the function at this relative address.
fn function_size(file: &ObjectFile, offset: u32) -> Option<u32> {
    let (_, bytes) = file.image_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)?;
    if file.headers.arch == Arch::X86_64 {
        let entries = pod::slice_from_all_bytes::<pe::ImageRuntimeFunctionEntry>(bytes).ok()?;
        let index = entries.binary_search_by_key(&offset, |entry| entry.begin_address.get(LE)).ok()?;
        return entries[index].end_address.get(LE).checked_sub(offset);
    }
    let entries = pod::slice_from_all_bytes::<pe::ImageArm64RuntimeFunctionEntry>(bytes).ok()?;
    let index = entries.binary_search_by_key(&offset, |entry| entry.begin_address.get(LE)).ok()?;
    let instructions = match entries[index].unwind_data.get(LE) {
        packed if packed & 3 != 0 => packed >> 2 & 0x7ff,
        record => u32::from_le_bytes(*file.bytes_at(file.image_address(record))?.first_chunk()?) & 0x3_ffff,
    };
    Some(instructions * 4)
}

impl ObjectFile {
    /// Where the x64 table for exceptions has the first function after `address`, which may have no symbol.
    pub(crate) fn next_function(&self, address: FileAddress) -> Option<FileAddress> {
        const CONTINUES_ANOTHER: u8 = 0x20;
        let (_, bytes) = self
            .image_directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION)
            .filter(|_| self.headers.arch == Arch::X86_64)?;
        let entries = pod::slice_from_all_bytes::<pe::ImageRuntimeFunctionEntry>(bytes).ok()?;
        let start = |entry: &pe::ImageRuntimeFunctionEntry| self.image_address(entry.begin_address.get(LE));
        let is_function = |entry: &&pe::ImageRuntimeFunctionEntry| {
            let info = self.bytes_at(self.image_address(entry.unwind_info_address_or_data.get(LE)));
            info.and_then(<[u8]>::first).is_none_or(|flags| flags & CONTINUES_ANOTHER == 0)
        };
        entries[entries.partition_point(|entry| start(entry) <= address)..]
            .iter()
            .find(is_function)
            .map(start)
    }

    /// Adds a symbol as Windows' linkers spell it, unless it names an import thunk, which is a stub.
    pub(crate) fn add_decorated_symbol(
        &self,
        table: &mut SymbolTable,
        name: &[u8],
        address: FileAddress,
        size: u64,
        kind: Kind,
        binding: Binding,
    ) {
        let name = self.undecorated(name);
        match &self.headers.tls {
            Some((template, _)) if template.contains(&address) => {
                table.add(name, FileAddress(address - template.start), size, Kind::ThreadLocal, binding);
            }
            _ if matches!(kind, Kind::Function | Kind::CodeLabel) && self.is_import_thunk(address) => {}
            _ => table.add(name, address, size, kind, binding),
        }
    }

    /// A name without the marks that 32-bit C has for its calling conventions: `_name`, `_name@8`, `@name@8`.
    pub(crate) fn undecorated<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        let (Arch::X86, [b'_' | b'@', name @ ..]) = (self.headers.arch, name) else { return name };
        &name[..memchr::memchr(b'@', name).unwrap_or(name.len())]
    }
}
