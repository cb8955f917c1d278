//! Reads strings out of the program.

use scry_symbols::Type;

use super::Value;
use crate::error::bail;
use crate::present::{self, Contents};
use crate::types::{TypeExt, spelled};
use crate::{Context, Error, Result};

/// The longest string that is compared, measured or given to `printf`, in code units.
const LENGTH_LIMIT: u64 = 16 << 20;

/// Some of a string's code units.
#[derive(Debug)]
pub(crate) struct Units {
    pub units: Vec<u32>,
    /// The size of each in bytes.
    pub width: u64,
    pub end: End,
}

/// Why reading stopped.
#[derive(Debug)]
pub(crate) enum End {
    /// The string is whole.
    Complete,
    /// It has more than was asked for.
    Limit,
    Failed(Error),
}

impl Units {
    /// Reads at most `limit` units from `first` on: `length` of them, or without one up to a zero.
    pub(crate) fn read(cx: &mut dyn Context, first: &Value, length: Option<u64>, limit: u64) -> Units {
        let unit = first.ty();
        let width = unit.size().unwrap_or(1).clamp(1, 4);
        let order = cx.target().byte_order;
        let limit = limit.min(LENGTH_LIMIT);
        // One more than the limit tells whether a terminator comes next.
        let wanted = length.map_or(limit + 1, |length| length.min(limit));
        let mut units = Vec::new();
        let longest_step = if length.is_some() || first.is_harmless(cx) { 1 << 16 } else { 1 };
        let mut step = if length.is_some() { 4096 } else { 64 }.min(longest_step);
        while (units.len() as u64) < wanted {
            let done = units.len() as u64;
            let count = step.min(wanted - done);
            let bytes = match first.at(done * width, unit.array(count)).bytes(cx) {
                Ok(bytes) => bytes,
                Err(error) if count == 1 => return Units { units, width, end: End::Failed(error) },
                Err(_) => {
                    step = count / 2;
                    continue;
                }
            };
            for unit in bytes.chunks_exact(width as usize).map(|bytes| order.decode(bytes) as u32) {
                if unit == 0 && length.is_none() {
                    return Units { units, width, end: End::Complete };
                }
                units.push(unit);
            }
            if bytes.is_empty() || cx.cancelled() {
                return Units { units, width, end: End::Failed(Error::cancelled()) };
            }
            step = (step * 2).min(longest_step);
        }
        units.truncate(limit as usize);
        Units {
            units,
            width,
            end: if length.is_some_and(|length| length <= limit) { End::Complete } else { End::Limit },
        }
    }

    /// The first `limit` units of anything that is text: a C string, or a string that a view knows.
    pub(crate) fn of(cx: &mut dyn Context, value: &Value, limit: u64) -> Result<Units> {
        let mut value = value.referent(cx)?;
        if super::rust::is_reference(value.ty()) {
            value = value.deref(cx)?;
        }
        let ty = value.ty().clone();
        if is_c_string(&ty) || ty.pointee().is_some_and(TypeExt::is_void) {
            let byte = cx.machine().named("char");
            let first = match ty.pointee() {
                Some(target) => value.deref_as(cx, if target.is_void() { byte } else { target.clone() })?,
                None => value.element(0)?,
            };
            // An array need not have room for a terminator.
            let room = ty.length().filter(|&length| length > 0 && length <= limit);
            let mut text = Units::read(cx, &first, None, room.unwrap_or(limit));
            if room == Some(text.units.len() as u64) {
                text.end = End::Complete;
            }
            return Ok(text);
        }
        match present::present(cx, &value, false).transpose()?.map(|presentation| presentation.contents) {
            Some(Contents::Text(array)) => Ok(Units::of_array(cx, &array, limit)),
            _ => bail!("A value of type `{}' is not a string.", spelled(&ty)),
        }
    }

    /// The first `limit` units of an array, zeros included.
    pub(crate) fn of_array(cx: &mut dyn Context, array: &Value, limit: u64) -> Units {
        let unit = array.ty().as_array().map_or(array.ty(), |array| &array.element);
        Units::read(cx, &array.at(0, unit.clone()), array.ty().length(), limit)
    }

    /// All the units of anything that is text.
    pub(crate) fn whole(cx: &mut dyn Context, value: &Value) -> Result<Units> {
        let text = Units::of(cx, value, LENGTH_LIMIT)?;
        match text.end {
            End::Complete => Ok(text),
            End::Limit => bail!("The string is longer than {LENGTH_LIMIT} characters."),
            End::Failed(error) => Err(error),
        }
    }

    /// The characters, with `Err` for each unit that is part of none.
    pub(crate) fn decode(&self) -> Vec<std::result::Result<char, u32>> {
        match self.width {
            1 => {
                let bytes: Vec<u8> = self.units.iter().map(|&unit| unit as u8).collect();
                let chunks = bytes.utf8_chunks();
                chunks
                    .flat_map(|chunk| {
                        chunk
                            .valid()
                            .chars()
                            .map(Ok)
                            .chain(chunk.invalid().iter().map(|&byte| Err(byte.into())))
                    })
                    .collect()
            }
            2 => char::decode_utf16(self.units.iter().map(|&unit| unit as u16))
                .map(|decoded| decoded.map_err(|error| error.unpaired_surrogate().into()))
                .collect(),
            _ => self.units.iter().map(|&unit| char::from_u32(unit).ok_or(unit)).collect(),
        }
    }

    pub(crate) fn to_lossy_string(&self) -> String {
        self.decode().into_iter().map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
    }
}

/// Whether `ty` is a pointer to characters or an array of them.
pub(crate) fn is_c_string(ty: &Type) -> bool {
    ty.pointee().or(ty.as_array().map(|array| &array.element)).is_some_and(TypeExt::is_character)
}

impl Value {
    /// The characters of a C string, or of a string class that a view knows.
    pub(crate) fn to_text(&self, cx: &mut dyn Context) -> Result<String> {
        Ok(Units::whole(cx, self)?.to_lossy_string())
    }
}
