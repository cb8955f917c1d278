//! The unwind tables of PE images: `.pdata` lists functions, and `.xdata` holds their unwind codes.
//!
//! Each code undoes one instruction of a prologue, so the tables are exact at every instruction. A
//! function that has no entry is a leaf, and has touched neither the stack nor a saved register.

mod arm64;
mod x64;

use object::pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION;
use scry_target_api::{Arch, FileAddress};

use super::{Formula, Plan, PlanSource, Rule, TableRow};
use crate::{Module, file::ObjectFile};

/// What the tables are read from. Addresses are relative to the image's base.
trait Image {
    /// The entries of `.pdata`, by rising address.
    fn functions(&self) -> &[u8];
    fn bytes(&self, address: u32) -> Option<&[u8]>;
}

impl Image for ObjectFile {
    fn functions(&self) -> &[u8] {
        self.image_directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION).map_or(&[], |(_, bytes)| bytes)
    }

    fn bytes(&self, address: u32) -> Option<&[u8]> {
        self.bytes_at(self.image_address(address))
    }
}

/// A [`TableRow`] in relative addresses.
struct Row {
    plan: Plan,
    range: std::ops::Range<u32>,
    function: std::ops::Range<u32>,
}

fn relative_row(image: &ObjectFile, address: u32) -> Option<Row> {
    match image.headers.arch {
        Arch::X86_64 => x64::row(image, address),
        Arch::Aarch64 => arm64::row(image, address),
        _ => None,
    }
}

pub(super) fn row(module: &Module, address: FileAddress) -> Option<TableRow> {
    let address = u32::try_from(address - module.image_base()?).ok()?;
    let Row { plan, range, function } = relative_row(&module.binary, address)?;
    let [range, function] = [range, function]
        .map(|range| module.binary.image_address(range.start)..module.binary.image_address(range.end));
    Some(TableRow { plan, range, function, exception_table: None })
}

/// The instructions with which a function of a PE image builds its frame.
pub(crate) struct Prologue {
    /// The instruction after them.
    pub end: FileAddress,
    /// The stack pointer's number, and how far they leave it under the CFA, unless they set a frame pointer.
    pub depth: Option<(u16, i64)>,
}

impl Prologue {
    pub(crate) fn of(image: &ObjectFile, entry: FileAddress) -> Option<Prologue> {
        let address = u32::try_from(entry - image.image_address(0)).ok()?;
        let (size, stack_pointer) = match image.headers.arch {
            Arch::X86_64 => (x64::prologue_size(image, address)?, x64::RSP),
            Arch::Aarch64 => (arm64::prologue_size(image, address)?, arm64::SP),
            _ => return None,
        };
        let depth = match relative_row(image, address.checked_add(size)?)?.plan.cfa {
            Formula::Register(base, depth) if base == stack_pointer => Some((base, depth)),
            _ => None,
        };
        Some(Prologue { end: entry + u64::from(size), depth })
    }
}

impl Module {
    /// The plan for an instruction in an epilogue that the tables leave to be read from the code, as
    /// x64's do. `address` must be where an instruction starts.
    pub fn epilogue_plan(&self, address: FileAddress) -> Option<Plan> {
        let address = u32::try_from(address - self.image_base()?).ok()?;
        (self.arch() == Arch::X86_64).then(|| x64::epilogue(&*self.binary, address))?
    }
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    bytes.as_chunks().0.get(index).copied().map(u32::from_le_bytes)
}

/// The last entry of `.pdata` that starts at or before `address`.
fn entry_before<const SIZE: usize>(image: &impl Image, address: u32) -> Option<&[u8; SIZE]> {
    let entries = image.functions().as_chunks::<SIZE>().0;
    entries[..entries.partition_point(|entry| word(entry, 0) <= Some(address))].last()
}

/// A frame as it is being unwound.
struct Frame {
    /// The stack pointer, as a register of the frame and an offset.
    top: (u16, i64),
    rules: Vec<(u16, Rule)>,
    was_interrupted: bool,
}

impl Frame {
    fn new(stack_pointer: u16) -> Frame {
        Frame { top: (stack_pointer, 0), rules: Vec::new(), was_interrupted: false }
    }

    /// `register` comes back from `offset` bytes above `base`.
    fn restore(&mut self, register: u16, base: (u16, i64), offset: i64) {
        self.rules.retain(|&(other, _)| other != register);
        self.rules.push((register, Rule::At(Formula::Register(base.0, base.1 + offset))));
    }

    fn plan(self, return_address: u16) -> Plan {
        Plan {
            source: PlanSource::Pdata,
            cfa: Formula::Register(self.top.0, self.top.1),
            return_address,
            rules: self.rules,
            is_signal_frame: self.was_interrupted,
        }
    }
}

#[cfg(test)]
mod testing {
    use super::*;

    /// An image of which a test gives the table and some other pieces.
    pub(super) struct Pieces(pub Vec<u8>, pub Vec<(u32, Vec<u8>)>);

    impl Image for Pieces {
        fn functions(&self) -> &[u8] {
            &self.0
        }

        fn bytes(&self, address: u32) -> Option<&[u8]> {
            self.1.iter().rev().find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..))
        }
    }

    pub(super) fn words(words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    /// The CFA, and then each saved register with its place, by DWARF numbers.
    pub(super) fn summary(plan: &Plan) -> String {
        let place = |formula: &Formula| match formula {
            Formula::Register(base, offset) => format!("r{base}{offset:+}"),
            other => panic!("{other:?}"),
        };
        let saved = plan.rules.iter().filter_map(|(register, rule)| match rule {
            Rule::At(at) => Some(format!(" {register}@{}", place(at))),
            _ => None,
        });
        place(&plan.cfa) + &saved.collect::<String>()
    }
}
