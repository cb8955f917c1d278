//! Import thunks: the jumps through an image's import table that the linker adds after its code.

use memchr::memmem;
use object::{LittleEndian as LE, pe, pod};
use rustc_hash::FxHashMap;
use scry_target_api::{Arch, ByteOrder, FileAddress};

use crate::{
    Binding, Symbol, SymbolKind,
    file::{ObjectFile, string_at},
};

/// `jmp *slot`.
const X86_JUMP: [u8; 2] = [0xff, 0x25];
/// What compilers put before that jump when it ends one of their own functions.
const X86_TAIL_CALL_PREFIX: u8 = 0x48;
/// `br x16`.
const AARCH64_JUMP: [u8; 4] = 0xd61f_0200_u32.to_le_bytes();

impl ObjectFile {
    pub(super) fn is_import_thunk(&self, address: FileAddress) -> bool {
        let stubs = self.stubs();
        let before = &stubs[..stubs.partition_point(|stub| stub.address <= address)];
        before.last().is_some_and(|stub| address - stub.address < stub.size)
    }
}

pub(super) fn import_thunks(file: &ObjectFile) -> Vec<Symbol> {
    let (names, arch) = (imports(file).unwrap_or_default(), file.headers.arch);
    let (jump, size) = if arch == Arch::Aarch64 { (&AARCH64_JUMP[..], 12) } else { (&X86_JUMP[..], 6) };
    let mut thunks = FxHashMap::default();
    for section in file.headers.sections.iter().filter(|section| section.executable && !names.is_empty()) {
        let (start, code) = (section.range.start, file.bytes_at(section.range.start).unwrap_or_default());
        let found = memmem::find_iter(code, jump).filter_map(|at| match arch {
            Arch::Aarch64 => aarch64_thunk(start, code, at.checked_sub(8)?),
            _ => x86_thunk(arch, start, code, at),
        });
        // The last jump through each slot is the linker's.
        thunks.extend(found.filter(|(slot, _)| names.contains_key(slot)));
    }
    let stub = |(slot, address)| {
        let (name, kind) = (format!("{}@plt", names[&slot]), SymbolKind::Stub { slot });
        Symbol { name, address, size, kind, binding: Binding::Local, is_copy: false }
    };
    let mut stubs: Vec<_> = thunks.into_iter().map(stub).collect();
    stubs.sort_by_key(|stub| stub.address);
    stubs
}

/// The slot and the address of the thunk that is `at` bytes into `code`.
fn x86_thunk(arch: Arch, start: FileAddress, code: &[u8], at: usize) -> Option<(FileAddress, FileAddress)> {
    let (address, operand) = (start + at as u64, i32::from_le_bytes(*code.get(at + 2..)?.first_chunk()?));
    match arch {
        Arch::X86 => Some((FileAddress((operand as u32).into()), address)),
        _ if code[..at].last() == Some(&X86_TAIL_CALL_PREFIX) => None,
        _ => Some((FileAddress(address.0.wrapping_add_signed(6 + i64::from(operand))), address)),
    }
}

/// `adrp x16, page; ldr x16, [x16, offset]`.
fn aarch64_thunk(start: FileAddress, code: &[u8], at: usize) -> Option<(FileAddress, FileAddress)> {
    let word = |at: usize| Some(u32::from_le_bytes(*code.get(at..)?.first_chunk()?));
    let (address, adrp, ldr) = (start + at as u64, word(at)?, word(at + 4)?);
    let slot = crate::file::aarch64_slot(address.0, adrp, ldr, 16)?;
    Some((FileAddress(slot), address))
}

/// The name of the function whose address the loader writes to each slot.
fn imports(file: &ObjectFile) -> Option<FxHashMap<FileAddress, String>> {
    let (address, _) = file.image_directory(pe::IMAGE_DIRECTORY_ENTRY_IMPORT)?;
    let bytes_at = |offset: u32| file.bytes_at(file.image_address(offset)).unwrap_or_default();
    let (mut rest, mut names, word) =
        (file.bytes_at(address)?, FxHashMap::default(), file.headers.arch.pointer_size());
    // A damaged table may list the same slots over and over.
    let mut budget = file.bytes().len() / word;
    while let Ok((library, after)) = pod::from_bytes::<pe::ImageImportDescriptor>(rest)
        && !library.is_null()
    {
        let slots = library.first_thunk.get(LE);
        let list = Some(library.original_first_thunk.get(LE)).filter(|&list| list != 0).unwrap_or(slots);
        let entries = bytes_at(list).chunks_exact(word).map(|entry| ByteOrder::Little.decode(entry));
        for (index, entry) in entries.take_while(|&entry| entry != 0).enumerate() {
            budget = budget.checked_sub(1)?;
            let name = match entry >> (word * 8 - 1) {
                // A hint of two bytes comes first.
                0 => String::from_utf8_lossy(string_at(bytes_at(entry as u32), 2)?).into_owned(),
                _ => format!("Ordinal{}", entry as u16),
            };
            names.insert(file.image_address(slots) + (index * word) as u64, name);
        }
        rest = after;
    }
    Some(names)
}
