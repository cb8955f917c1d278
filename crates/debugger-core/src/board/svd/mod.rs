//! A chip's peripherals, as a CMSIS-SVD file describes them.

mod document;
mod lower;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_expr_eval::Hazards;
use scry_symbols::Type;
use scry_target_api::LoadAddress;

/// A microcontroller.
#[derive(Debug)]
pub struct Chip {
    /// Its name.
    pub name: String,
    /// The file that describes it.
    pub path: PathBuf,
    /// Its peripherals, by address.
    pub peripherals: Vec<Peripheral>,
}

/// A block of registers.
#[derive(Clone, Debug)]
pub struct Peripheral {
    /// Its name.
    pub name: String,
    /// What it is, in one line.
    pub description: String,
    /// The address that its registers are counted from.
    pub base: LoadAddress,
    /// Its registers by address, with arrays and clusters spelled out.
    pub registers: Vec<PeripheralRegister>,
    pub(super) range: Range<LoadAddress>,
    pub(super) ty: Type,
}

/// One register of a [`Peripheral`].
#[derive(Clone, Debug)]
pub struct PeripheralRegister {
    /// What follows the peripheral's name and a dot in an expression, such as `CH[1].CTRL`.
    pub path: String,
    /// Its address.
    pub address: LoadAddress,
    /// What it holds.
    pub layout: Arc<RegisterLayout>,
}

/// What the elements of an array of registers share.
#[derive(Debug)]
pub struct RegisterLayout {
    /// What it is for, in one line.
    pub description: String,
    /// Its size in bytes: 1, 2, 4 or 8.
    pub size: u64,
    /// Its fields, from the lowest bit up.
    pub fields: Vec<RegisterField>,
    /// Whether it is write-only, so that reading gives nothing of use.
    pub is_write_only: bool,
    /// Whether reading it changes something.
    pub has_read_effect: bool,
    /// The bits on which writing a one acts, and those on which writing a zero does.
    acting_bits: (u64, u64),
}

/// Some bits of a register.
#[derive(Clone, Debug)]
pub struct RegisterField {
    /// Its name.
    pub name: String,
    /// What it is for, in one line.
    pub description: String,
    /// Its bits, which are at least one and all in the register.
    pub bits: Range<u64>,
    /// Whether reading gives nothing of use.
    pub is_write_only: bool,
    /// Its named values. One with no number stands for all the others.
    values: Vec<(String, Option<u64>)>,
}

impl RegisterLayout {
    /// Why it is not read unless it is asked for by itself.
    pub fn why_unread(&self) -> Option<&'static str> {
        let write_only = self.is_write_only.then_some("it is write-only");
        write_only.or(self.has_read_effect.then_some("reading it has a side effect"))
    }
}

impl RegisterField {
    fn mask(&self) -> u64 {
        u64::MAX >> (64 - (self.bits.end - self.bits.start)) << self.bits.start
    }

    /// Its value in a register that holds `bits`, and the name of that value if it has one.
    pub fn decode(&self, bits: u64) -> (u64, Option<&str>) {
        let value = (bits & self.mask()) >> self.bits.start;
        let with = |number| self.values.iter().find(|named| named.1 == number);
        (value, with(Some(value)).or_else(|| with(None)).map(|named| named.0.as_str()))
    }
}

impl Chip {
    pub(super) fn parse(path: &Path, bytes: &[u8]) -> Result<Chip, String> {
        let document = document::Document::parse(&encoding_rs::UTF_8.decode(bytes).0)?;
        let (name, peripherals) = lower::device(&document)?;
        Ok(Chip { name, path: path.to_owned(), peripherals })
    }

    /// What accessing the register at `address` may set off. Several may be described there, for
    /// reading and for writing or for different modes.
    pub(super) fn hazards_at(&self, address: LoadAddress) -> Option<Hazards> {
        let around = self.peripherals.iter().filter(|peripheral| peripheral.range.contains(&address));
        let mut here: Vec<_> = around
            .flat_map(|peripheral| {
                let after = peripheral.registers.partition_point(|register| register.address <= address);
                peripheral.registers[..after]
                    .iter()
                    .rev()
                    .take_while(move |register| address - register.address < 8)
            })
            .filter(|register| address - register.address < register.layout.size)
            .collect();
        here.sort_by_key(|register| (!register.layout.has_read_effect, register.layout.is_write_only));
        let PeripheralRegister { address, layout, .. } = here.first()?;
        Some(Hazards {
            register: *address..*address + layout.size,
            why_unread: layout.why_unread(),
            ones_act: layout.acting_bits.0,
            zeros_act: layout.acting_bits.1,
        })
    }
}
