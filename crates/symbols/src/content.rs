//! What the bytes in a section of code are, as ELF's mapping symbols (`$a`, `$t`, `$x`, `$d`) say.
//!
//! Stripping takes those away. What is left on 32-bit ARM is the lowest bit of each function's symbol.

use std::sync::OnceLock;

use object::{Endianness, elf, pod, read::elf::Sym};
use scry_target_api::{Arch, ByteOrder, FileAddress};

use crate::{AddressRange, Module, SectionData};

/// What some bytes of code are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    /// Instructions of the architecture's main set.
    Code,
    /// Thumb instructions.
    Thumb,
    /// Constants, or a jump table.
    Data,
}

/// By address.
type Runs = Vec<(AddressRange, Content)>;

#[derive(Debug, Default)]
pub(crate) struct Contents {
    own: OnceLock<Runs>,
    separate: OnceLock<Runs>,
}

fn last_from(runs: &Runs, address: FileAddress) -> Option<&(AddressRange, Content)> {
    runs[..runs.partition_point(|(range, _)| range.start <= address)].last()
}

impl Module {
    /// What is at `address`, if a symbol says.
    pub fn content_at(&self, address: FileAddress) -> Option<Content> {
        let covering = |runs| last_from(runs, address).filter(|(range, _)| range.contains(&address));
        // Only a choice of instruction sets is worth opening another file.
        let is_stripped = || self.arch() == Arch::Arm && self.section_data(".symtab").is_none();
        let separate = || {
            let tables = || self.debug_section_data(".symtab").zip(self.debug_section_data(".strtab"));
            covering(self.contents.separate.get_or_init(|| self.runs(tables())))
        };
        let run = covering(self.own_runs()).or_else(|| is_stripped().then(separate).flatten());
        run.map(|&(_, content)| content)
    }

    /// What the nearest code with a symbol is. A module seldom mixes instruction sets.
    pub fn likely_content_at(&self, address: FileAddress) -> Option<Content> {
        let runs = self.own_runs();
        last_from(runs, address).or(runs.first()).map(|&(_, content)| content)
    }

    fn own_runs(&self) -> &Runs {
        let tables = |symbols, names| self.section_data(symbols).zip(self.section_data(names));
        let best = || tables(".symtab", ".strtab").or_else(|| tables(".dynsym", ".dynstr"));
        self.contents.own.get_or_init(|| self.runs(best()))
    }

    fn runs(&self, tables: Option<(SectionData<'_>, SectionData<'_>)>) -> Runs {
        match (tables, self.arch().pointer_size()) {
            (None, _) => Runs::new(),
            (Some((symbols, names)), 8) => {
                self.read_runs::<elf::Sym64<Endianness>>(symbols.bytes, names.bytes)
            }
            (Some((symbols, names)), _) => {
                self.read_runs::<elf::Sym32<Endianness>>(symbols.bytes, names.bytes)
            }
        }
    }

    fn read_runs<S: Sym<Endian = Endianness>>(&self, symbols: &[u8], names: &[u8]) -> Runs {
        let endian = if self.byte_order() == ByteOrder::Big { Endianness::Big } else { Endianness::Little };
        let symbols = pod::slice_from_all_bytes::<S>(symbols).unwrap_or(&[]);
        let defined = || symbols.iter().filter(|symbol| !symbol.is_undefined(endian));
        let mark = |symbol: &S| {
            let content = match names.get(symbol.st_name(endian) as usize..)? {
                [b'$', b'a' | b'x', ..] => Content::Code,
                [b'$', b't', 0 | b'.', ..] => Content::Thumb,
                [b'$', b'd', 0 | b'.', ..] => Content::Data,
                _ => return None,
            };
            let start = FileAddress(symbol.st_value(endian).into());
            // Those of sections that are not loaded have small numbers for addresses, as firmware has.
            let section = self.binary.headers.sections.get(usize::from(symbol.st_shndx(endian)))?;
            (section.executable && section.range.contains(&start))
                .then_some((start..section.range.end, content))
        };
        let function = |symbol: &S| {
            let (value, size): (u64, u64) = (symbol.st_value(endian).into(), symbol.st_size(endian).into());
            let (start, content) =
                (FileAddress(value & !1), [Content::Code, Content::Thumb][value as usize & 1]);
            matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                .then(|| (start..start + size.max(1), content))
        };
        let mut runs: Runs =
            defined().filter(|symbol| symbol.st_type() == elf::STT_NOTYPE).filter_map(mark).collect();
        if runs.is_empty() && self.arch() == Arch::Arm {
            runs = defined().filter_map(function).collect();
        }
        // Of two marks at one address, that of data is for a pool that turned out empty.
        runs.sort_by_key(|(range, content)| (range.start, *content != Content::Data));
        runs
    }
}
