//! Numbers, characters, truth values and enumerations.

use scry_symbols::{Encoding, Enumeration, Type, TypeKind};
use scry_target_api::LoadAddress;

use super::quote::{self, Quoting};
use super::{FormatOptions, Printer};
use crate::error::bail;
use crate::float::{Float, FloatFormat};
use crate::types::{TypeExt, members};
use crate::value::bits::extend;
use crate::value::locate::FLAGS_TYPE;
use crate::value::number::Number;
use crate::{Context, Result, Value};

/// One unit of memory as `x` shows it with a format letter, padded to the unit's width.
pub fn format_unit(cx: &mut dyn Context, bytes: &[u8], letter: char) -> Result<String> {
    let machine = cx.machine();
    let bits = machine.order.decode(bytes);
    let ty = match (letter, bytes.len()) {
        ('t', size) => return Ok(format!("{bits:00$b}", size * 8)),
        (_, size @ (1 | 2 | 4 | 8 | 16)) => machine.c_integer(size as u64, true),
        (_, size) => bail!("A unit cannot be {size} bytes long."),
    };
    let options =
        FormatOptions { letter: Some(if letter == 'x' { 'z' } else { letter }), ..FormatOptions::default() };
    super::format_value(cx, &Value::from_bytes(ty, bytes.to_vec()), &options)
}

fn decimal(value: u128, signed: bool) -> String {
    if signed { (value as i128).to_string() } else { value.to_string() }
}

impl Printer<'_> {
    pub(super) fn scalar(&mut self, value: &Value) -> Result<()> {
        let ty = value.ty();
        if ty.size() == Some(0) {
            self.push(ty.full_name());
        } else if ty.is_complex() {
            let part = self.machine.complex_part(ty);
            self.scalar(&value.at(0, part.clone()))?;
            self.push(" + ");
            self.scalar(&value.at(part.known_size()?, part))?;
            self.push("i");
        } else {
            let radix = self.options.radix.filter(|_| ty.is_integral() && ty.encoding().is_some());
            let text = match self.options.number_letter().or(radix) {
                Some(letter) => self.lettered(value, letter)?,
                None => self.natural(value)?,
            };
            self.push(text);
        }
        Ok(())
    }

    fn natural(&mut self, value: &Value) -> Result<String> {
        let ty = value.ty();
        let (bits, signed) = match value.number(self.cx)? {
            Number::Float(float) => {
                return Ok(if self.is_rust() { float.to_rust_text() } else { float.to_c_text() });
            }
            Number::Integer { value, signed } => (value, signed),
        };
        Ok(match ty.shape() {
            TypeKind::Enum(enumeration) => enumerated(ty, enumeration, bits, signed),
            TypeKind::Base(Encoding::Boolean) if bits <= 1 => (bits == 1).to_string(),
            _ if ty.is_character() => self.character(ty, bits, signed),
            _ => decimal(bits, signed),
        })
    }

    fn character(&self, ty: &Type, bits: u128, signed: bool) -> String {
        let width = ty.size().unwrap_or(1).min(4) as u32;
        let unit = extend(bits, 8 * width, false) as u32;
        format!(
            "{} {}",
            decimal(bits, signed),
            quote::character(unit, width == 1, Quoting::of(ty, self.is_rust()))
        )
    }

    /// A scalar as a format letter asks. A floating-point number shows its bits as an integer, and the reverse.
    pub(super) fn lettered(&mut self, value: &Value, letter: char) -> Result<String> {
        let size = value.ty().known_size()?.min(16) as usize;
        let width = 8 * size as u32;
        let number = value.number(self.cx)?;
        let bits = match number {
            Number::Integer { value, .. } => extend(value, width, false),
            Number::Float(float) => float.bits(),
        };
        Ok(match (letter, number) {
            ('x', _) => format!("{bits:#x}"),
            ('z', _) => format!("0x{bits:00$x}", size * 2),
            ('o', _) if bits == 0 => "0".to_owned(),
            ('o', _) => format!("0{bits:o}"),
            ('t', _) => format!("{bits:b}"),
            ('u', _) => bits.to_string(),
            ('d', _) => decimal(extend(bits, width, true), true),
            ('a', _) => self.address(LoadAddress(bits as u64)),
            ('c', _) if value.ty().is_character() => self.natural(value)?,
            ('c', _) => {
                let signed = !matches!(number, Number::Integer { signed: false, .. });
                let code = extend(value.to_integer(self.cx)? as u128, 8, signed);
                self.character(&self.machine.named("char"), code, signed)
            }
            (_, Number::Float(float)) => float.to_c_text(),
            _ if size == 4 => Float::from_bits(FloatFormat::Single, bits).to_c_text(),
            _ if size == 8 => Float::from_bits(FloatFormat::Double, bits).to_c_text(),
            (_, Number::Integer { value, signed }) => decimal(value, signed),
        })
    }
}

fn enumerated(ty: &Type, enumeration: &Enumeration, bits: u128, signed: bool) -> String {
    let all = &enumeration.enumerators;
    let name = |enumerator| members::enumerator_name(ty, enumeration, enumerator);
    let set = || all.iter().filter(|flag| flag.value as u128 & bits != 0);
    if ty.name() == Some(FLAGS_TYPE) {
        return format!("[ {}]", set().map(|flag| format!("{} ", flag.name)).collect::<String>());
    }
    if let Some(enumerator) = all.iter().find(|enumerator| enumerator.value as u128 == bits) {
        return name(enumerator);
    }
    // An enumeration is a set of flags if each value is one bit, or a mask made of such bits.
    let single_bits =
        all.iter().filter(|each| each.value.count_ones() == 1).fold(0, |mask, each| mask | each.value);
    let has_masks = all.iter().any(|each| each.value.count_ones() > 1);
    let counts_up = all.windows(2).all(|pair| pair[1].value.wrapping_sub(pair[0].value) == 1);
    let are_flags = all.iter().all(|each| each.value >= 0 && each.value & !single_bits == 0)
        && !(has_masks && (counts_up || set().count() == 0));
    if !are_flags || bits == 0 || all.is_empty() || ty.language() == scry_symbols::Language::Rust {
        return decimal(bits, signed);
    }
    let (mut rest, mut names) = (bits, Vec::new());
    for flag in set().filter(|flag| flag.value.count_ones() == 1) {
        if rest & flag.value as u128 != 0 {
            rest &= !(flag.value as u128);
            names.push(name(flag));
        }
    }
    names.extend(
        (rest != 0)
            .then(|| format!("unknown: {:#x}", extend(rest, 8 * ty.size().unwrap_or(16) as u32, false))),
    );
    format!("({})", names.join(" | "))
}
