//! Arrays, with runs of equal elements counted.

use scry_symbols::Type;

use super::quote::{self, Quoting};
use super::{BLOCK_SIZE, Printer, Style};
use crate::types::TypeExt;
use crate::value::text::{End, Units};
use crate::{Context, Result, Value};

/// The elements of an array, read a block at a time.
struct Elements<'a> {
    array: &'a Value,
    element: &'a Type,
    size: u64,
    length: u64,
    /// The index of the block's first element, the block, and its bytes if they are all there.
    block: Option<(u64, Value, Option<Vec<u8>>)>,
}

impl<'a> Elements<'a> {
    fn new(array: &'a Value, element: &'a Type, length: u64) -> Result<Self> {
        Ok(Elements { array, element, size: element.known_size()?, length, block: None })
    }

    fn load(&mut self, cx: &mut dyn Context, index: u64) -> &(u64, Value, Option<Vec<u8>>) {
        let per_block = (BLOCK_SIZE / self.size.max(1)).max(1);
        let first = index - index % per_block;
        self.block.take_if(|block| block.0 != first);
        self.block.get_or_insert_with(|| {
            let ty = self.element.array(per_block.min(self.length - first));
            let block = self.array.at(first.wrapping_mul(self.size), ty).loaded(cx);
            let bytes = block.bytes(cx).ok();
            (first, block, bytes)
        })
    }

    fn get(&mut self, cx: &mut dyn Context, index: u64) -> Value {
        let (size, element) = (self.size, self.element.clone());
        let (first, block, _) = self.load(cx, index);
        block.at((index - first) * size, element)
    }

    /// How many elements from `start` on are equal, or are missing for one reason.
    fn run_length(&mut self, cx: &mut dyn Context, start: u64) -> u64 {
        let model = self.get(cx, start);
        let (bytes, missing) = (model.bytes(cx).ok(), model.wholly_missing());
        let size = self.size as usize;
        let mut next = if size == 0 { self.length } else { start + 1 };
        while next < self.length && !cx.cancelled() {
            let equal = match (self.load(cx, next), &bytes) {
                ((first, _, Some(block)), Some(bytes)) => block[(next - first) as usize * size..]
                    .chunks_exact(size)
                    .take_while(|each| each == bytes)
                    .count(),
                (_, Some(bytes)) => {
                    usize::from(self.get(cx, next).bytes(cx).is_ok_and(|each| each == *bytes))
                }
                (_, None) => usize::from(missing.is_some() && self.get(cx, next).wholly_missing() == missing),
            };
            if equal == 0 {
                break;
            }
            next += equal as u64;
        }
        next - start
    }
}

impl Printer<'_> {
    pub(super) fn array(&mut self, value: &Value) -> Result<()> {
        let Some(array) = value.ty().as_array() else { return Ok(()) };
        let is_text = array.element.is_character() && !array.is_vector && !self.is_rust()
            || self.options.letter == Some('s')
                && array.element.size() == Some(1)
                && array.element.is_integral()
                && !array.element.is_bool();
        match value.ty().length() {
            _ if self.elided() => Ok(()),
            // Nothing says how long a flexible array is, so it is shown as a pointer.
            None | Some(0)
                if !self.is_rust() && value.address().is_some() || value.ty().length().is_none() =>
            {
                let address = value.address_in_memory()?;
                self.pointer(&Value::integer(
                    self.machine,
                    self.machine.pointer_to(&array.element),
                    address.0.into(),
                ))
            }
            Some(length) if self.options.style == Style::Collapsed => {
                self.push(format!("[{length}]"));
                Ok(())
            }
            Some(length)
                if is_text && self.options.number_letter().is_none() && value.missing().is_none() =>
            {
                self.character_array(value, &array.element, length)
            }
            _ => self.elements(value),
        }
    }

    /// The elements of an array in brackets, whatever their type.
    pub(super) fn elements(&mut self, value: &Value) -> Result<()> {
        let (Some(array), Some(length)) = (value.ty().as_array(), value.ty().length()) else { return Ok(()) };
        let mut elements = Elements::new(value, &array.element, length)?;
        self.bracketed(if self.is_rust() { ("[", "]") } else { ("{", "}") }, |this| {
            let (mut index, mut shown) = (0, 0u64);
            while index < length {
                if shown >= this.options.element_limit() || this.exhausted() {
                    this.push("...");
                    break;
                }
                let element = elements.get(this.cx, index);
                let unreadable =
                    matches!(element.wholly_missing(), Some(scry_symbols::Unavailable::Memory(_)));
                if unreadable && index == 0 {
                    return element.bytes(this.cx).map(drop);
                }
                this.push(if index > 0 { ", " } else { "" });
                if this.options.array_indexes {
                    this.push(format!("[{index}] = "));
                }
                this.value(&element);
                if unreadable {
                    break;
                }
                let run = this.options.repeats.map(|most| (elements.run_length(this.cx, index), most as u64));
                let (count, cost) = run.filter(|(count, most)| count > most).unwrap_or((1, 1));
                if count > 1 {
                    this.push(format!(" <repeats {count} times>"));
                }
                (index, shown) = (index + count, shown + cost);
            }
            Ok(())
        })
    }

    /// All of an array as text, less one terminator.
    fn character_array(&mut self, value: &Value, unit: &Type, length: u64) -> Result<()> {
        let (quoting, limit) = (Quoting::of(unit, false), self.options.element_limit());
        let mut text = Units::of_array(self.cx, value, if self.options.null_stop { limit } else { u64::MAX });
        if let (End::Failed(error), true) = (&text.end, text.units.is_empty()) {
            return Err(error.clone());
        }
        if let Some(end) = text.units.iter().position(|&unit| unit == 0).filter(|_| self.options.null_stop) {
            text.units.truncate(end);
            text.end = End::Complete;
        }
        if text.units.len() as u64 == length {
            text.units.pop_if(|last| *last == 0);
        }
        // A counted run costs as much of the limit as the longest run that is written out.
        let most = self.options.repeats.map_or(u64::MAX, |most| most as u64);
        let (mut left, mut kept) = (limit, 0);
        for run in text.units.chunk_by(|a, b| a == b).map(|run| run.len() as u64) {
            if left == 0 {
                break;
            }
            kept += if run > most { run } else { run.min(left) } as usize;
            left = left.saturating_sub(run.min(most));
        }
        if kept < text.units.len() {
            text.units.truncate(kept);
            text.end = End::Limit;
        }
        self.push(quote::string(&text, quoting, self.options.repeats));
        Ok(())
    }
}
