//! The target's floating-point numbers, computed in software so that the host's formats do not matter.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{BFloat, Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float as _, FloatConvert};

/// A binary floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FloatFormat {
    Brain,
    Half,
    Single,
    Double,
    X87,
    Quad,
}

/// Evaluates `$body` with `$F` naming the software type of a format.
macro_rules! in_format {
    ($format:expr, $F:ident => $body:expr) => {
        in_format!(@arms $format, $F, $body,
            Brain BFloat, Half Half, Single Single, Double Double, X87 X87DoubleExtended, Quad Quad)
    };
    (@arms $format:expr, $F:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $format {
            $(FloatFormat::$variant => {
                type $F = $type;
                $body
            })*
        }
    };
}

impl FloatFormat {
    /// How many bits carry the number. An x87 number is stored with padding.
    fn bits(self) -> usize {
        in_format!(self, F => F::BITS)
    }

    fn fraction_bits(self) -> usize {
        if self == FloatFormat::X87 { 64 } else { in_format!(self, F => F::PRECISION - 1) }
    }

    /// The significant digits that GDB shows.
    fn digits(self) -> usize {
        match self {
            FloatFormat::Brain => 4,
            FloatFormat::Half => 5,
            FloatFormat::Single => 9,
            FloatFormat::Double => 17,
            FloatFormat::X87 => 21,
            FloatFormat::Quad => 36,
        }
    }
}

/// An operation on two floating-point numbers.
#[derive(Clone, Copy)]
pub(crate) enum FloatOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
}

/// A floating-point number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Float {
    format: FloatFormat,
    bits: u128,
}

impl Float {
    pub(crate) fn from_bits(format: FloatFormat, bits: u128) -> Float {
        Float { format, bits: bits & (u128::MAX >> (128 - format.bits())) }
    }

    /// A decimal or hexadecimal literal, without a suffix.
    pub(crate) fn parse(format: FloatFormat, text: &str) -> Option<Float> {
        Some(Float { format, bits: in_format!(format, F => text.parse::<F>().ok()?.to_bits()) })
    }

    pub(crate) fn from_integer(format: FloatFormat, bits: u128, signed: bool) -> Float {
        let bits = in_format!(format, F => {
            if signed { F::from_i128(bits as i128) } else { F::from_u128(bits) }.value.to_bits()
        });
        Float { format, bits }
    }

    pub(crate) fn bits(self) -> u128 {
        self.bits
    }

    /// Every format's numbers are exact in this one.
    fn widened(self) -> Quad {
        in_format!(self.format, F => F::from_bits(self.bits).convert(&mut false).value)
    }

    pub(crate) fn convert(self, format: FloatFormat) -> Float {
        if format == self.format {
            return self;
        }
        let wide = self.widened();
        let bits = in_format!(format, F => FloatConvert::<F>::convert(wide, &mut false).value.to_bits());
        Float { format, bits }
    }

    pub(crate) fn to_f64(self) -> f64 {
        f64::from_bits(self.convert(FloatFormat::Double).bits as u64)
    }

    /// Rounds towards zero, and saturates at the ends of an integer of `width` bits.
    pub(crate) fn to_integer(self, width: usize, signed: bool) -> u128 {
        let wide = self.widened();
        if signed { wide.to_i128(width).value as u128 } else { wide.to_u128(width).value }
    }

    pub(crate) fn is_zero(self) -> bool {
        self.widened().is_zero()
    }

    pub(crate) fn is_negative(self) -> bool {
        self.bits >> (self.format.bits() - 1) != 0
    }

    pub(crate) fn negated(self) -> Float {
        Float { bits: self.bits ^ 1 << (self.format.bits() - 1), ..self }
    }

    pub(crate) fn compare(self, other: Float) -> Option<Ordering> {
        self.widened().partial_cmp(&other.widened())
    }

    /// Computes in the format of `self`.
    pub(crate) fn apply(self, op: FloatOp, other: Float) -> Float {
        let bits = in_format!(self.format, F => {
            let (a, b) = (F::from_bits(self.bits), F::from_bits(other.convert(self.format).bits));
            let result = match op {
                FloatOp::Add => a + b,
                FloatOp::Sub => a - b,
                FloatOp::Mul => a * b,
                FloatOp::Div => a / b,
                FloatOp::Rem => a % b,
            };
            result.value.to_bits()
        });
        Float { bits, ..self }
    }

    /// The first `count` significant digits of a finite number, and the power of ten of the first.
    fn decimal(self, count: usize) -> (String, i32) {
        let text = if self.format <= FloatFormat::Double {
            format!("{:.*e}", count - 1, self.to_f64().abs())
        } else {
            // A width of zero asks for scientific notation, but a formatter cannot be given one: the
            // smallest width still writes numbers near 1 positionally, which the code below allows for.
            format!("{:1.count$}", self.widened().abs()).to_lowercase()
        };
        let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{whole}{fraction}");
        let digits = all.trim_start_matches('0');
        let shift =
            if digits.is_empty() { 0 } else { whole.len() as i32 - 1 - (all.len() - digits.len()) as i32 };
        (format!("{digits:0<count$.count$}"), exponent.parse().unwrap_or(0) + shift)
    }

    /// The sign and then `finite()`, or the name of an infinity or a NaN.
    fn signed(self, finite: impl FnOnce() -> String) -> String {
        let wide = self.widened();
        let magnitude =
            if wide.is_finite() { finite() } else { if wide.is_nan() { "nan" } else { "inf" }.into() };
        if self.is_negative() { format!("-{magnitude}") } else { magnitude }
    }

    /// As C's `%.*e`.
    pub(crate) fn scientific(self, precision: usize) -> String {
        self.signed(|| {
            let (digits, exponent) = self.decimal(precision + 1);
            with_exponent(&digits, exponent)
        })
    }

    /// As C's `%.*f`.
    pub(crate) fn fixed(self, precision: usize) -> String {
        self.signed(|| {
            let count = self.decimal(self.format.digits()).1 + 1 + precision as i32;
            if self.format <= FloatFormat::Double || count < 1 {
                return format!("{:.precision$}", self.to_f64().abs());
            }
            let (mut digits, exponent) = self.decimal(count as usize);
            // Rounding up may have added a digit before the point.
            digits.extend((exponent + 1 + precision as i32 > count).then_some('0'));
            positional(&digits, exponent)
        })
    }

    /// As C's `%.*g`.
    pub(crate) fn general(self, precision: usize) -> String {
        self.signed(|| {
            let precision = precision.max(1);
            let (digits, exponent) = self.decimal(precision);
            let digits = &digits[..digits.trim_end_matches('0').len().max(1)];
            if (-4..precision as i32).contains(&exponent) {
                positional(digits, exponent)
            } else {
                with_exponent(digits, exponent)
            }
        })
    }

    /// With enough digits to tell it from its neighbours, as GDB shows it.
    pub(crate) fn to_c_text(self) -> String {
        let text = self.general(self.format.digits());
        if self.widened().is_nan() {
            format!("{text}({:#x})", self.bits & ((1 << self.format.fraction_bits()) - 1))
        } else {
            text
        }
    }

    /// With the fewest digits that tell it from its neighbours, as Rust shows it.
    pub(crate) fn to_rust_text(self) -> String {
        let text = match self.format {
            FloatFormat::Single => format!("{:?}", f32::from_bits(self.bits as u32)),
            FloatFormat::Double => format!("{:?}", self.to_f64()),
            _ => self.to_c_text(),
        };
        text.trim_end_matches(".0").to_owned()
    }
}

fn with_exponent(digits: &str, exponent: i32) -> String {
    format!("{}e{exponent:+03}", positional(digits, 0))
}

fn positional(digits: &str, exponent: i32) -> String {
    match usize::try_from(exponent).map(|exponent| exponent + 1) {
        Err(_) => format!("0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
        Ok(whole) if digits.len() <= whole => format!("{digits:0<whole$}"),
        Ok(whole) => format!("{}.{}", &digits[..whole], &digits[whole..]),
    }
}

#[cfg(test)]
mod tests {
    use super::FloatFormat::*;
    use super::*;

    fn number(format: FloatFormat, text: &str) -> Float {
        Float::parse(format, text).unwrap()
    }

    #[test]
    fn numbers_print_as_gdb_prints_them() {
        for (format, text, shown) in [
            (Single, "1.1", "1.10000002"),
            (Double, "3.14", "3.1400000000000001"),
            (Double, "1e100", "1e+100"),
            (Double, "-0", "-0"),
            (Double, "0.0001220703125", "0.0001220703125"),
            (X87, "9007199254740993", "9007199254740993"),
            (X87, "0.25", "0.25"),
            (X87, "0", "0"),
            (X87, "1200", "1200"),
            (Quad, "-inf", "-inf"),
            (Double, "nan", "nan(0x8000000000000)"),
        ] {
            assert_eq!(number(format, text).to_c_text(), shown);
        }
    }

    #[test]
    fn printf_forms_keep_an_extended_number_s_digits() {
        assert_eq!(number(X87, "9007199254740993").fixed(1), "9007199254740993.0");
        assert_eq!(number(X87, "9.996").fixed(2), "10.00");
        assert_eq!(number(X87, "0.03125").fixed(5), "0.03125");
        assert_eq!(number(X87, "1.5e400").scientific(2), "1.50e+400");
    }

    #[test]
    fn conversion_to_an_integer_truncates_and_saturates() {
        assert_eq!(number(Double, "-2.9").to_integer(32, true) as i128, -2);
        assert_eq!(number(Double, "300").to_integer(8, false), 255);
    }
}
