//! What dynamic relocations reveal: the names of PLT stubs and GOT slots, and which variables are copies.
//!
//! Linkers lay stubs out in many ways, so each is decoded to find the slot that it jumps through.

use gimli::Reader as _;
use object::elf;
use rustc_hash::FxHashMap;
use scry_target_api::{Arch, FileAddress};

use crate::{
    Binding, Symbol, SymbolKind,
    file::{ObjectFile, aarch64_slot, string_at},
};

struct Relocation {
    place: FileAddress,
    kind: u32,
    symbol: usize,
    addend: u64,
}

/// A stub's offset in its section, and the address of its slot.
type Jump = (usize, u64);

const X86_END_BRANCH: [u8; 3] = [0xf3, 0x0f, 0x1e];
const AARCH64_BTI_C: u32 = 0xd503_245f;

impl ObjectFile {
    /// Whether the loader copies a library's variable to `address`.
    pub(crate) fn is_copy(&self, address: FileAddress) -> bool {
        let copy = match self.headers.arch {
            Arch::X86_64 => elf::R_X86_64_COPY,
            Arch::X86 => elf::R_386_COPY,
            Arch::Aarch64 => elf::R_AARCH64_COPY,
            Arch::Arm => elf::R_ARM_COPY,
            _ => elf::R_RISCV_COPY,
        };
        let find = || self.relocations().filter(|r| r.kind == copy).map(|r| r.place).collect();
        self.copies.get_or_init(find).contains(&address)
    }

    pub(crate) fn address_slot(&self, linker_name: &str) -> Option<FileAddress> {
        let named = || {
            // The descriptors of thread-local variables are in the second.
            let tables = [".got", ".got.plt"].map(|name| self.section_data(name));
            let is_slot = |place: FileAddress| {
                tables
                    .iter()
                    .flatten()
                    .any(|got| (got.address..got.address + got.bytes.len() as u64).contains(&place))
            };
            let slots = self.relocations().filter(|it| it.symbol != 0 && is_slot(it.place));
            slots.filter_map(|slot| Some((self.target_name(&slot)?, slot.place))).collect()
        };
        self.address_slots.get_or_init(named).get(linker_name).copied()
    }

    fn relocations(&self) -> impl Iterator<Item = Relocation> {
        let (word, symbol_shift) = if self.headers.is_64_bit { (8, 32) } else { (4, 8) };
        let tables = self.headers.storage.iter().enumerate().filter(|&(index, storage)| {
            matches!(storage.kind, elf::SHT_REL | elf::SHT_RELA) && self.headers.sections[index].allocated
        });
        tables.flat_map(move |(index, storage)| {
            let mut table = self.reader(self.contents(index));
            std::iter::from_fn(move || {
                let mut next = || table.read_address(word).ok();
                let (place, info) = (FileAddress(next()?), next()?);
                let addend = if storage.kind == elf::SHT_RELA { next()? } else { 0 };
                let kind = (info & ((1 << symbol_shift) - 1)) as u32;
                Some(Relocation { place, kind, symbol: (info >> symbol_shift) as usize, addend })
            })
        })
    }

    pub(super) fn read_stubs(&self) -> Vec<Symbol> {
        let mut stubs = Vec::new();
        for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
            let Some(data) = self.section_data(name) else { continue };
            let jumps = self.find_jumps(data.address.0, data.bytes);
            for (index, &(offset, slot)) in jumps.iter().enumerate() {
                let end = jumps.get(index + 1).map_or(data.bytes.len(), |next| next.0);
                stubs.push((data.address + offset as u64, end.saturating_sub(offset), FileAddress(slot)));
            }
        }
        let mut targets: FxHashMap<_, _> = stubs.iter().map(|&(.., slot)| (slot, None)).collect();
        for relocation in self.relocations() {
            if let Some(target) = targets.get_mut(&relocation.place) {
                *target = self.target_name(&relocation);
            }
        }
        stubs.sort_unstable();
        let name = |(address, size, slot): (FileAddress, usize, FileAddress)| {
            let (name, kind) = (format!("{}@plt", targets[&slot].as_ref()?), SymbolKind::Stub { slot });
            Some(Symbol { name, address, size: size as u64, kind, binding: Binding::Local, is_copy: false })
        };
        stubs.into_iter().filter_map(name).collect()
    }

    fn target_name(&self, relocation: &Relocation) -> Option<String> {
        if relocation.symbol == 0 {
            // The addend is the resolver of one of the module's own indirect functions.
            let resolver = FileAddress(relocation.addend);
            let symbol = self.dynamic_symbols().at(resolver).or_else(|| self.static_symbols().at(resolver));
            return Some(symbol.map_or_else(|| format!("*ABS*+{resolver}"), |symbol| symbol.name));
        }
        let table = self.section_of_kind(elf::SHT_DYNSYM)?;
        let entry_size = if self.headers.is_64_bit { 24 } else { 16 };
        let entry = self.contents(table).get(relocation.symbol.checked_mul(entry_size)?..)?;
        let strings = self.contents(self.headers.storage[table].link);
        let name = string_at(strings, self.reader(entry).read_u32().ok()? as usize)?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    fn find_jumps(&self, base: u64, code: &[u8]) -> Vec<Jump> {
        let got = self.section_data(".got.plt").or_else(|| self.section_data(".got"));
        let got = got.map_or(0, |data| data.address.0);
        let word = |offset: usize| Some(u32::from_le_bytes(*code.get(offset..)?.first_chunk()?));
        let decode = |offset: usize| {
            let address = base.wrapping_add(offset as u64);
            let slot = match self.headers.arch {
                Arch::X86_64 | Arch::X86 if !offset.is_multiple_of(8) => return None,
                Arch::X86_64 => x86_slot(&code[offset..], Some(address), got)?,
                Arch::X86 => x86_slot(&code[offset..], None, got)?,
                Arch::Aarch64 => aarch64_slot(address, word(offset)?, word(offset + 4)?, 17)?,
                Arch::Arm => arm_slot(address, (offset..).step_by(4).map_while(word))?,
                _ => riscv_slot(address, word(offset)?, word(offset + 4)?)?,
            };
            let has_landing_pad = offset.checked_sub(4).and_then(word) == Some(AARCH64_BTI_C);
            Some((if has_landing_pad { offset - 4 } else { offset }, slot))
        };
        (0..code.len()).step_by(4).filter_map(decode).collect()
    }
}

/// `[endbr] [bnd] jmp *slot`. The slot is relative to `address` in 64-bit code.
fn x86_slot(code: &[u8], address: Option<u64>, got: u64) -> Option<u64> {
    let rest = if code.starts_with(&X86_END_BRANCH) { code.get(4..)? } else { code };
    let &[0xff, mode, a, b, c, d] = rest.strip_prefix(&[0xf2]).unwrap_or(rest).first_chunk()? else {
        return None;
    };
    let length = code.len() - rest.len() + usize::from(rest[0] == 0xf2) + 6;
    let displacement = i32::from_le_bytes([a, b, c, d]);
    match (mode, address) {
        (0x25, Some(address)) => Some(address.wrapping_add_signed(length as i64 + i64::from(displacement))),
        (0x25, None) => Some(u64::from(displacement as u32)),
        (0xa3, None) => Some(got.wrapping_add_signed(displacement.into())),
        _ => None,
    }
}

/// `add ip, pc, #a; add ip, ip, #b` once or twice; `ldr pc, [ip, #c]!`.
fn arm_slot(address: u64, words: impl Iterator<Item = u32>) -> Option<u64> {
    let mut slot = (address as u32).wrapping_add(8);
    for (index, word) in words.take(4).enumerate() {
        match (index, word & 0xffff_f000) {
            (0, 0xe28f_c000) | (1.., 0xe28c_c000) => {
                slot = slot.wrapping_add((word & 0xff).rotate_right((word >> 8 & 0xf) * 2));
            }
            (1.., 0xe5bc_f000) => return Some(slot.wrapping_add(word & 0xfff).into()),
            _ => break,
        }
    }
    None
}

/// `auipc t3, high; ld t3, low(t3)`, or `lw`.
fn riscv_slot(address: u64, auipc: u32, load: u32) -> Option<u64> {
    let offset = i64::from((auipc & 0xffff_f000) as i32) + i64::from(load as i32 >> 20);
    (auipc & 0xfff == 0xe17 && load & 0xf_8fff == 0xe_0e03).then(|| address.wrapping_add_signed(offset))
}
