//! Machine code as text, with the names of the addresses in it.

mod decoding;

use std::fmt;
use std::ops::Range;

use scry_symbols::SourcePosition;
use scry_target_api::{Arch, LoadAddress};

use crate::arch::{self, Flow};
use crate::target::Target;
use crate::{Debugger, Error, Result};

/// How many bytes that belong to no function may lie between two that do.
const MAX_PADDING: u64 = 64;
/// Several times the instructions of the largest functions.
const MAX_INSTRUCTIONS: usize = 1_000_000;

/// One instruction.
#[derive(Clone, Debug)]
pub struct Instruction {
    /// Where it is.
    pub address: LoadAddress,
    /// Its encoding. A byte that starts no instruction stands alone, with the text `(bad)`.
    pub bytes: Vec<u8>,
    /// Its assembly text, with the symbols that it refers to.
    pub text: String,
    /// The symbol that it is in.
    pub symbol: Option<SymbolOffset>,
    /// The line that it comes from.
    pub source: Option<SourcePosition>,
    /// Where it sends control.
    pub flow: Flow,
    /// Where it goes, if it is a direct branch or call.
    pub target: Option<LoadAddress>,
}

impl Instruction {
    /// Its bytes in hexadecimal, with spaces between them.
    pub fn spaced_bytes(&self) -> String {
        Vec::from_iter(self.bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
    }

    /// The address after it.
    pub fn end(&self) -> LoadAddress {
        self.address + self.bytes.len() as u64
    }
}

/// An address as a place within a symbol. It is displayed as `main+4`, or as `main`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolOffset {
    /// The symbol's name, demangled.
    pub name: String,
    /// The distance from its start.
    pub offset: u64,
}

impl fmt::Display for SymbolOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            0 => f.write_str(&self.name),
            offset => write!(f, "{}+{offset}", self.name),
        }
    }
}

/// All the code of a function.
#[derive(Clone, Debug)]
pub struct FunctionExtent {
    /// Its name, unless only the unwind tables know of it.
    pub name: Option<String>,
    /// Its addresses. There are several ranges when cold parts were moved away.
    pub ranges: Vec<Range<LoadAddress>>,
}

impl Target {
    /// The symbol that covers `address`.
    pub(crate) fn symbol_offset(&self, address: LoadAddress) -> Option<SymbolOffset> {
        let address = self.untagged(address);
        let loaded = self.modules.at(address)?;
        let in_file = address.in_file(loaded.bias);
        let symbol = loaded.module.symbol_at(in_file)?;
        let is_thumb_pointer = address.0 & 1 == 1 && symbol.is_code() && self.is_thumb(address - 1);
        let offset = (in_file - symbol.address).saturating_sub(is_thumb_pointer.into());
        Some(SymbolOffset { name: symbol.display_name(), offset })
    }

    fn function_extent(&self, address: LoadAddress) -> Option<FunctionExtent> {
        let loaded = self.modules.at(address)?;
        let (module, address) = (&loaded.module, address.in_file(loaded.bias));
        let (name, ranges) = if let Some(function) = module.function_at(address) {
            (Some(function.subprogram.qualified_name.clone()), function.ranges().to_vec())
        } else {
            let symbol = module.symbol_at(address).filter(|symbol| symbol.is_code());
            let range = match &symbol {
                Some(symbol) if symbol.size > 0 => symbol.address..symbol.address + symbol.size,
                _ => module.unwind_row(address)?.function,
            };
            (symbol.map(|symbol| symbol.display_name()), vec![range])
        };
        Some(FunctionExtent { name, ranges: ranges.iter().map(|range| loaded.loaded(range)).collect() })
    }

    /// The nearest address before `end` at which an instruction is known to start.
    fn boundary_before(&self, end: LoadAddress) -> Option<LoadAddress> {
        (1..=MAX_PADDING.min(end.0)).map(|distance| end - distance).find_map(|address| {
            let Some(FunctionExtent { ranges, .. }) = self.function_extent(address) else {
                let symbol = self.symbol_offset(address).filter(|_| self.is_module_code(address))?;
                return Some(address - symbol.offset);
            };
            ranges.into_iter().find(|range| range.contains(&address)).map(|range| range.start)
        })
    }
}

impl Debugger {
    /// The symbol that covers `address`.
    pub fn symbol_offset(&mut self, address: LoadAddress) -> Option<SymbolOffset> {
        self.target.symbol_offset(address)
    }

    /// The code of the function that holds `address`.
    pub fn function_extent(&mut self, address: LoadAddress) -> Result<FunctionExtent> {
        let extent = self.target.function_extent(address);
        extent.ok_or_else(|| Error::Other("No function contains specified address.".to_owned()))
    }

    /// The instructions that start in `range`, as far as memory can be read.
    pub fn disassemble(&mut self, range: Range<LoadAddress>) -> Result<Vec<Instruction>> {
        let range = self.target.instruction_address(range.start)..self.target.instruction_address(range.end);
        self.instructions_while(range.start, &|next, _| range.contains(&next))
    }

    /// `count` instructions from `start` on, or as many as can be read.
    pub fn instructions_from(&mut self, start: LoadAddress, count: usize) -> Result<Vec<Instruction>> {
        self.instructions_while(self.target.instruction_address(start), &|_, done| done < count)
    }

    /// The `count` instructions that precede `end`, in order. Instructions cannot be read backwards, so
    /// there are fewer where no function is known.
    pub fn instructions_before(&mut self, mut end: LoadAddress, count: usize) -> Result<Vec<Instruction>> {
        let mut starts = Vec::new();
        while starts.len() < count.min(MAX_INSTRUCTIONS)
            && let Some(start) = self.target.boundary_before(end)
        {
            let known = starts.len();
            let mut address = start;
            while address < end {
                starts.push(address);
                address = address + self.target.instruction_at(address)?.length;
            }
            starts[known..].reverse();
            end = start;
        }
        starts.into_iter().take(count).rev().map(|address| self.instruction(address)).collect()
    }

    fn instructions_while(
        &mut self,
        mut address: LoadAddress,
        wanted: &dyn Fn(LoadAddress, usize) -> bool,
    ) -> Result<Vec<Instruction>> {
        let mut instructions = Vec::new();
        while wanted(address, instructions.len()) {
            if instructions.len() == MAX_INSTRUCTIONS {
                return Err(Error::Other(format!(
                    "Cannot disassemble more than {MAX_INSTRUCTIONS} instructions at once."
                )));
            }
            let instruction = match self.instruction(address) {
                Ok(instruction) => instruction,
                Err(error) if instructions.is_empty() => return Err(error),
                Err(_) => break,
            };
            address = instruction.end();
            instructions.push(instruction);
        }
        Ok(instructions)
    }

    fn instruction(&mut self, address: LoadAddress) -> Result<Instruction> {
        let target = &mut self.target;
        let decoded = target.instruction_at(address)?;
        let mut bytes = target.instruction_bytes(address)?;
        bytes.truncate(decoded.length as usize);
        let text = match target.decoder_at(address)? {
            Some(decoder) => decoder.text(&bytes, address, self.settings.disassembly_flavor),
            None => Some(arch::text::raw([".byte", ".short", ".word"][bytes.len() / 2], &bytes)),
        };
        let mut text = text.unwrap_or_else(|| "(bad)".to_owned());
        if let Some(reference) = decoded.reference {
            let comment = match target.arch()? {
                Arch::Arm => "@",
                Arch::Aarch64 => "//",
                _ => "#",
            };
            text += &format!("        {comment} {reference}");
        }
        if let Some(symbol) = decoded.target.or(decoded.reference).and_then(|to| target.symbol_offset(to)) {
            text += &format!(" <{symbol}>");
        }
        let row = target.modules.at(address).and_then(|at| at.module.line_at(address.in_file(at.bias)));
        Ok(Instruction {
            address,
            bytes,
            text,
            symbol: target.symbol_offset(address),
            source: row.map(|row| row.position).filter(|position| position.line != 0),
            flow: decoded.flow,
            target: decoded.target,
        })
    }
}
