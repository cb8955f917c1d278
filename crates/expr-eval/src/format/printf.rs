//! `printf`.

use super::{FormatOptions, format_or_error, format_value};
use crate::check::Checker;
use crate::error::bail;
use crate::float::FloatFormat;
use crate::program::lowered;
use crate::syntax::ast::{ExprKind, Literal};
use crate::types::TypeExt;
use crate::value::bits::extend;
use crate::value::number::Number;
use crate::value::text::{End, Units};
use crate::{Context, Error, Result, Value, evaluate, syntax};

/// The largest width or precision.
const FIELD_LIMIT: usize = 4096;

/// One `%` directive.
struct Directive<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    length: &'a str,
    conversion: char,
}

/// Formats as C's `printf` does. `arguments` is the format string and its operands, between commas.
/// `%V` shows any value as `print` would. `%T` tries the expression in a string literal, and shows its
/// value or why it has none.
pub fn printf(cx: &mut dyn Context, arguments: &str) -> Result<String> {
    let arguments = Checker::new(cx).parse(arguments, syntax::arguments)?;
    let Some((ExprKind::Literal(Literal::String(units, _)), operands)) =
        arguments.split_first().map(|(first, rest)| (&first.kind, rest))
    else {
        bail!("Bad format string");
    };
    let text_of = |units| Units { units, width: 1, end: End::Complete }.to_lossy_string();
    let format = text_of(units.clone());
    let mut operands = operands.iter();
    let wrong_count = || Error::new("Wrong number of arguments for specified format-string");
    let (mut out, mut rest) = (String::new(), format.as_str());
    while let Some((plain, after)) = rest.split_once('%') {
        out += plain;
        let directive;
        (directive, rest) = Directive::parse(after)?;
        if directive.conversion == '%' {
            out.push('%');
            continue;
        }
        let operand = operands.next().ok_or_else(wrong_count)?;
        if let ('T', ExprKind::Literal(Literal::String(units, _))) = (directive.conversion, &operand.kind) {
            let value = evaluate(cx, &text_of(units.clone()));
            out += &format_or_error(cx, &value, &FormatOptions::default());
            continue;
        }
        let value = lowered(cx, |checker| checker.expression(operand))?;
        out += &directive.apply(cx, &value).map_err(|error| error.at(&operand.span))?;
    }
    if operands.next().is_some() { Err(wrong_count()) } else { Ok(out + rest) }
}

impl<'a> Directive<'a> {
    /// Reads what follows a `%`, and returns the text after it too.
    fn parse(mut text: &'a str) -> Result<(Directive<'a>, &'a str)> {
        let mut take = |set: &str| {
            let taken;
            (taken, text) = text.split_at(text.find(|c| !set.contains(c)).unwrap_or(text.len()));
            taken
        };
        let number = |digits: &str| match format!("0{digits}").parse() {
            Ok(number @ 0..=FIELD_LIMIT) => Ok(number),
            _ => bail!("A width or a precision cannot be more than {FIELD_LIMIT}."),
        };
        let (flags, width) = (take("-+ #0"), number(take("0123456789"))?);
        let precision = if take(".").is_empty() { None } else { Some(number(take("0123456789"))?) };
        let length = take("hlLzjt");
        let Some(conversion) = text.chars().next() else {
            bail!("Incomplete format specifier at end of format string")
        };
        Ok((Directive { flags, width, precision, length, conversion }, &text[conversion.len_utf8()..]))
    }

    fn apply(&self, cx: &mut dyn Context, value: &Value) -> Result<String> {
        let text = match self.conversion {
            'd' | 'i' | 'u' | 'o' | 'x' | 'X' => return self.integer(cx, value),
            'f' | 'F' | 'e' | 'E' | 'g' | 'G' => return self.float(cx, value),
            'c' => {
                let code = value.to_integer(cx)? as u32;
                char::from_u32(if self.length == "l" { code } else { code & 0xff })
                    .unwrap_or(char::REPLACEMENT_CHARACTER)
                    .to_string()
            }
            's' => self.string(cx, value)?,
            'p' => match value.to_address(cx)? {
                address if address.0 == 0 => "(nil)".to_owned(),
                address => address.to_string(),
            },
            'V' => format_value(cx, value, &FormatOptions::default())?,
            other => bail!("Unrecognized format specifier '{}' in printf", other.escape_debug()),
        };
        Ok(self.padded("", &text, false))
    }

    fn string(&self, cx: &mut dyn Context, value: &Value) -> Result<String> {
        let mut value = value.referent(cx)?;
        if value.ty().is_integral() {
            let address = value.to_address(cx)?;
            value = Value::pointer(cx, address);
        }
        if value.ty().pointee().is_some() && !value.truth(cx)? {
            return Ok("(null)".to_owned());
        }
        let text = match self.precision {
            Some(limit) => Units::of(cx, &value, limit as u64)?,
            None => Units::whole(cx, &value)?,
        };
        match &text.end {
            End::Failed(error) if Some(text.units.len()) != self.precision => Err(error.clone()),
            _ => Ok(text.to_lossy_string()),
        }
    }

    fn integer(&self, cx: &mut dyn Context, value: &Value) -> Result<String> {
        let bits = match self.length {
            "hh" => 8,
            "h" => 16,
            "" => 32,
            "l" => 8 * cx.machine().long_size() as u32,
            "z" | "t" => 8 * cx.machine().pointer_size() as u32,
            _ => 64,
        };
        let signed = matches!(self.conversion, 'd' | 'i');
        let number = match value.to_integer(cx) {
            Ok(number) => number as u128,
            Err(error) => value.to_address(cx).map_err(|_| error)?.0.into(),
        };
        let number = extend(number, bits, signed) as i128;
        let (prefix, digits) = match self.conversion {
            'o' => ("0", format!("{number:o}")),
            'x' => ("0x", format!("{number:x}")),
            'X' => ("0X", format!("{number:X}")),
            _ => ("", number.unsigned_abs().to_string()),
        };
        let prefix = match signed {
            true => self.sign(number < 0),
            false if self.flags.contains('#') && number != 0 => prefix,
            false => "",
        };
        Ok(self.padded(
            prefix,
            &format!("{digits:0>0$}", self.precision.unwrap_or(0)),
            self.precision.is_none(),
        ))
    }

    fn float(&self, cx: &mut dyn Context, value: &Value) -> Result<String> {
        let float = match value.referent(cx)?.number(cx)? {
            Number::Float(float) => float,
            integer => integer.to_float(FloatFormat::Double),
        };
        let precision = self.precision.unwrap_or(6);
        let text = match self.conversion.to_ascii_lowercase() {
            'f' => float.fixed(precision),
            'e' => float.scientific(precision),
            _ => float.general(precision),
        };
        let text = if self.conversion.is_ascii_uppercase() { text.to_uppercase() } else { text };
        let digits = text.trim_start_matches('-');
        Ok(self.padded(
            self.sign(float.is_negative()),
            digits,
            digits.starts_with(|c: char| c.is_ascii_digit()),
        ))
    }

    fn sign(&self, negative: bool) -> &'static str {
        if negative {
            "-"
        } else {
            ["+", " "].into_iter().find(|sign| self.flags.contains(sign)).unwrap_or_default()
        }
    }

    fn padded(&self, prefix: &str, text: &str, may_take_zeros: bool) -> String {
        let room = self.width.saturating_sub(prefix.len() + text.chars().count());
        if self.flags.contains('-') {
            format!("{prefix}{text}{}", " ".repeat(room))
        } else if self.flags.contains('0') && may_take_zeros {
            format!("{prefix}{}{text}", "0".repeat(room))
        } else {
            format!("{}{prefix}{text}", " ".repeat(room))
        }
    }
}
