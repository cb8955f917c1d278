//! Values as text, with GDB's look.

mod array;
mod composite;
mod pointer;
mod presented;
mod printf;
mod quote;
mod scalar;

pub use printf::printf;
pub use scalar::format_unit;
use scry_symbols::{Language, TypeKind, Unavailable};
use scry_target_api::LoadAddress;

use crate::present::present;
use crate::types::{self, Machine, TypeExt};
use crate::value::text::{End, Units};
use crate::{Context, Error, ErrorKind, Result, Value};

/// How deep values nest even when the user sets no limit. Corrupt types and data can be circular.
const DEPTH_LIMIT: usize = 100;
/// How many values one print shows in all, unless the number of elements is unlimited.
const VALUE_LIMIT: usize = 50_000;
/// An object up to this size is read in one go. A larger one is read as it is printed.
const BLOCK_SIZE: u64 = 64 << 10;

/// Where a value is shown, which decides how much is said about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// By `print`: a pointer or a reference has its type before it.
    Print,
    /// Beside its name, as a member of a structure is.
    Nested,
    /// In a frame's line: scalars and strings, with `...` for anything else.
    Argument,
    /// In a row that can be expanded: `{...}`, `[5]` or a container's heading.
    Collapsed,
}

/// How to show values. A limit of `None` is no limit.
#[derive(Clone, Debug)]
pub struct FormatOptions {
    /// GDB's format letter: one of `x o t d u c a f z s`.
    pub letter: Option<char>,
    /// The letter for integers alone, where no other is given.
    pub radix: Option<char>,
    /// The most elements of an array, or characters of a string.
    pub elements: Option<usize>,
    /// A longer run of equal elements is shown once, with its count.
    pub repeats: Option<usize>,
    /// Values nested deeper than this are shown as `{...}`.
    pub max_depth: Option<usize>,
    /// One member to a line. Otherwise a value is always one line.
    pub pretty: bool,
    /// Show library types as they are laid out.
    pub raw: bool,
    /// Show an object as its dynamic type.
    pub object: bool,
    /// Show the addresses that pointers hold.
    pub addresses: bool,
    /// Name the symbols that pointers point into.
    pub symbols: bool,
    /// End a character array at its first zero.
    pub null_stop: bool,
    /// Show each element's index.
    pub array_indexes: bool,
    /// Show a class's static members.
    pub static_members: bool,
    /// Where the value is shown.
    pub style: Style,
}

impl Default for FormatOptions {
    fn default() -> Self {
        FormatOptions {
            letter: None,
            radix: None,
            elements: Some(200),
            repeats: Some(10),
            max_depth: Some(20),
            pretty: false,
            raw: false,
            object: true,
            addresses: true,
            symbols: true,
            null_stop: false,
            array_indexes: false,
            static_members: true,
            style: Style::Print,
        }
    }
}

impl FormatOptions {
    fn element_limit(&self) -> u64 {
        self.elements.map_or(u64::MAX, |limit| limit as u64)
    }

    /// The letter, if it asks for numbers in some form.
    fn number_letter(&self) -> Option<char> {
        self.letter.filter(|&letter| letter != 's')
    }
}

/// A value as text. It fails only if nothing can be shown: a part that cannot says so in its place.
pub fn format_value(cx: &mut dyn Context, value: &Value, options: &FormatOptions) -> Result<String> {
    if let Some(letter) = options.letter.filter(|letter| !"xotducafzs".contains(*letter)) {
        return Err(Error::new(format!("Undefined output format \"{}\".", letter.escape_debug())));
    }
    let mut printer = Printer::new(cx, options, value);
    printer.outermost(value)?;
    if printer.cx.cancelled() { Err(Error::cancelled()) } else { Ok(printer.out) }
}

/// A value as text, or why there is none.
pub fn format_or_error(cx: &mut dyn Context, value: &Result<Value>, options: &FormatOptions) -> String {
    value.clone().and_then(|value| format_value(cx, &value, options)).unwrap_or_else(|error| failure(&error))
}

/// The string at `address` in quotes, and how many bytes it takes. `unit` is 1, 2 or 4 bytes.
pub fn format_string_at(
    cx: &mut dyn Context,
    address: LoadAddress,
    unit: usize,
    options: &FormatOptions,
) -> (String, u64) {
    let ty = cx.machine().named(match unit {
        2 => "char16_t",
        4 => "char32_t",
        _ => "char",
    });
    let text = Units::read(cx, &Value::in_memory(ty.clone(), address), None, options.element_limit());
    let size = (text.units.len() as u64 + u64::from(matches!(text.end, End::Complete))) * text.width;
    (quote::string(&text, quote::Quoting::of(&ty, false), options.repeats), size)
}

/// Whether a pointer to `ty` is a string and nothing else, so that its type goes without saying.
fn is_plain_character(ty: &scry_symbols::Type) -> bool {
    matches!(
        types::layers(ty).find_map(|layer| layer.name()),
        Some("char" | "wchar_t" | "char16_t" | "char32_t")
    )
}

fn failure(error: &Error) -> String {
    format!("<error: {error}>")
}

struct Printer<'a> {
    cx: &'a mut dyn Context,
    options: &'a FormatOptions,
    machine: Machine,
    language: Language,
    out: String,
    /// How many braces are open.
    depth: usize,
    /// How many more values may be shown.
    budget: usize,
    /// The objects that were reached by address on the way here, to notice cycles.
    visiting: Vec<(LoadAddress, scry_symbols::Type)>,
}

impl<'a> Printer<'a> {
    fn new(cx: &'a mut dyn Context, options: &'a FormatOptions, value: &Value) -> Self {
        Printer {
            machine: cx.machine(),
            language: types::language_for(cx, value.ty()),
            cx,
            options,
            out: String::new(),
            depth: 0,
            budget: if options.elements.is_some() {
                VALUE_LIMIT.max(options.element_limit() as usize)
            } else {
                usize::MAX
            },
            visiting: Vec::new(),
        }
    }

    fn is_rust(&self) -> bool {
        self.language == Language::Rust
    }

    fn push(&mut self, text: impl AsRef<str>) {
        self.out.push_str(text.as_ref());
    }

    fn push_type(&mut self, ty: &scry_symbols::Type) {
        self.push(format!("({}) ", types::type_name(ty, self.language)));
    }

    fn exhausted(&self) -> bool {
        self.budget == 0 || self.cx.cancelled()
    }

    fn outermost(&mut self, value: &Value) -> Result<()> {
        if self.options.style != Style::Print || self.options.number_letter().is_some() {
            return self.try_value(value);
        }
        let value = self.with_dynamic_type(value);
        let ty = value.ty();
        let is_plain_string =
            matches!(ty.kind(), TypeKind::Pointer(target) if is_plain_character(target) && !self.is_rust());
        let is_pointer = ty.pointee().is_some() && !is_plain_string || ty.referent().is_some();
        let is_method_pointer =
            matches!(ty.shape(), TypeKind::MemberPointer { target, .. } if target.signature().is_some());
        if (is_pointer || is_method_pointer) && value.wholly_missing().is_none() && !self.is_seen_through(ty)
        {
            self.push_type(ty);
        }
        self.try_value(&value)
    }

    /// Shows a value, or in its place why it cannot be shown.
    fn value(&mut self, value: &Value) {
        let (length, depth) = (self.out.len(), self.depth);
        if let Err(error) = self.try_value(value) {
            self.out.truncate(length);
            self.depth = depth;
            self.push(failure(&error));
        }
    }

    fn try_value(&mut self, value: &Value) -> Result<()> {
        self.budget = self.budget.saturating_sub(1);
        let value = value.with_type(types::completed(self.cx, value.ty()));
        let ty = value.ty();
        let is_aggregate = ty.is_composite() || ty.as_array().is_some();
        let in_full = matches!(self.options.style, Style::Print | Style::Nested);
        let is_one_block = ty.size() <= Some(BLOCK_SIZE) || value.is_in_device(self.cx);
        let value =
            if is_one_block && (in_full || !is_aggregate) { value.loaded(self.cx) } else { value.clone() };
        let missing = if is_aggregate || value.implicit_target().is_some() {
            value.wholly_missing()
        } else {
            value.missing()
        };
        match missing {
            Some(Unavailable::OptimizedOut) => self.push("<optimized out>"),
            Some(Unavailable::NotSaved) => self.push("<not saved>"),
            Some(reason) => return Err(reason.into()),
            None => self.present_or_lay_out(&value)?,
        }
        Ok(())
    }

    fn present_or_lay_out(&mut self, value: &Value) -> Result<()> {
        match present(self.cx, value, self.options.raw) {
            Some(Ok(presentation)) => return self.presented(presentation),
            // What is left of an optimised value is still worth seeing.
            Some(Err(error)) if error.kind() != ErrorKind::Unavailable => return Err(error),
            _ => {}
        }
        match value.ty().shape() {
            TypeKind::Void => self.push(if self.is_rust() { "()" } else { "void" }),
            TypeKind::Base(_) | TypeKind::Enum(_) => self.scalar(value)?,
            TypeKind::Pointer(_) => self.pointer(value)?,
            TypeKind::Reference(_) | TypeKind::RvalueReference(_) => self.reference(value)?,
            TypeKind::MemberPointer { class, target } => self.member_pointer(value, class, target)?,
            TypeKind::Function(_) => self.function(value)?,
            TypeKind::Array(_) => self.array(value)?,
            TypeKind::Composite(_) => self.composite(value)?,
            TypeKind::Unknown(why) => return Err(Error::new(why)),
            _ => drop(value.ty().known_size()?),
        }
        Ok(())
    }

    /// Shows what `body` writes between brackets, unless that is too deep or the style leaves it out.
    fn bracketed(
        &mut self,
        (open, close): (&str, &str),
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let too_deep = self.depth >= self.options.max_depth.unwrap_or(usize::MAX).min(DEPTH_LIMIT);
        self.push(open);
        if too_deep || self.options.style == Style::Collapsed || self.exhausted() {
            self.push("...");
        } else {
            self.depth += 1;
            body(self)?;
            self.depth -= 1;
        }
        self.push(close);
        Ok(())
    }

    /// Stands in for an aggregate in a frame's line, and says whether it did.
    fn elided(&mut self) -> bool {
        let elided = self.options.style == Style::Argument;
        if elided {
            self.push("...");
        }
        elided
    }

    /// Starts a member: a comma unless it is the first, and a new line if members have their own.
    fn begin_member(&mut self, first: bool) {
        self.push(match (first, self.options.pretty) {
            (true, _) => "",
            (false, true) => ",",
            (false, false) => ", ",
        });
        self.new_line(self.depth);
    }

    fn new_line(&mut self, depth: usize) {
        if self.options.pretty {
            self.push(format!("\n{}", "  ".repeat(depth)));
        }
    }

    /// Shows an object that was reached by address, unless it is being shown already.
    fn once(&mut self, value: &Value, otherwise: &str) {
        let Some(address) = value.address() else { return self.value(value) };
        // A device is read only if it is the very thing that was asked for.
        if (self.depth > 0 || self.options.style != Style::Print) && value.is_in_device(self.cx) {
            return self.push(format!("<device at {address}>"));
        }
        let seen = self.visiting.iter().any(|(other, ty)| *other == address && types::same(ty, value.ty()));
        if seen || self.visiting.len() >= DEPTH_LIMIT {
            return self.push(otherwise);
        }
        self.visiting.push((address, value.ty().clone()));
        self.value(value);
        self.visiting.pop();
    }
}
