//! Pointers, references and functions.

use scry_symbols::{Type, TypeKind};
use scry_target_api::LoadAddress;

use super::quote::{self, Quoting};
use super::{Printer, Style};
use crate::types::{self, TypeExt};
use crate::value::member_pointer::{MethodPointer, MethodTarget};
use crate::value::rust::is_reference;
use crate::value::text::Units;
use crate::{Result, Value};

impl Printer<'_> {
    fn symbol(&mut self, address: LoadAddress) -> Option<String> {
        let (name, offset) = self.cx.symbol_at(address).filter(|_| address.0 != 0 && self.options.symbols)?;
        Some(if offset == 0 { format!("<{name}>") } else { format!("<{name}+{offset}>") })
    }

    /// An address, and the symbol that covers it.
    pub(super) fn address(&mut self, address: LoadAddress) -> String {
        self.symbol(address).map_or_else(|| address.to_string(), |symbol| format!("{address} {symbol}"))
    }

    /// Whether a pointer of this type is shown as what it points to. Rust's references are always valid.
    pub(super) fn is_seen_through(&self, ty: &Type) -> bool {
        is_reference(ty) && !self.options.raw && self.options.style != Style::Argument
    }

    /// A pointer, a reference or an object, as the class that the object really is.
    pub(super) fn with_dynamic_type(&mut self, value: &Value) -> Value {
        let ty = value.ty();
        let target = ty.pointee().or(ty.referent());
        // A pointer that the expression itself made, by a cast or by `&`, keeps the type that it was given.
        let is_made_up = ty.pointee().is_some() && value.address().is_none() && !value.is_in_register();
        if !self.options.object
            || is_made_up
            || target.unwrap_or(ty).stripped().language() != scry_symbols::Language::Cpp
        {
            return value.clone();
        }
        let object = if target.is_some() { value.deref(self.cx).ok() } else { Some(value.clone()) };
        let Some(whole) = object.and_then(|object| object.most_derived(self.cx)) else {
            return value.clone();
        };
        let class = match target.is_some_and(TypeExt::is_const) {
            true => whole.ty().qualified(scry_symbols::Qualifier::Const),
            false => whole.ty().clone(),
        };
        let ty = match ty.shape() {
            TypeKind::Pointer(_) => self.machine.pointer_to(&class),
            TypeKind::Composite(_) => {
                self.push_type(&class);
                return whole;
            }
            _ => Type::new(TypeKind::Reference(class), None, ty.size()),
        };
        Value::integer(self.machine, ty, whole.address().unwrap_or_default().0.into())
    }

    pub(super) fn pointer(&mut self, value: &Value) -> Result<()> {
        if self.is_seen_through(value.ty()) {
            let target = value.deref(self.cx)?;
            let is_box = !value.ty().full_name().starts_with('&');
            self.push(if is_box { "Box(" } else { "&" });
            self.once(&target, "...");
            self.push(if is_box { ")" } else { "" });
            return Ok(());
        }
        let mut parts = Vec::new();
        let mut is_null = false;
        if value.implicit_target().is_some() {
            parts.push("<synthetic pointer>".to_owned());
        } else if let Some(letter) = self.options.number_letter() {
            parts.push(self.lettered(value, letter)?);
        } else {
            let address = LoadAddress(value.to_bits(self.cx)? as u64);
            is_null = address.0 == 0;
            parts.extend(self.options.addresses.then(|| address.to_string()));
            parts.extend(self.symbol(address));
        }
        let is_text = |unit: &&Type| {
            unit.is_character() && unit.language() != scry_symbols::Language::Rust
                || self.options.letter == Some('s') && unit.size() == Some(1)
        };
        if let Some(unit) = value
            .ty()
            .pointee()
            .filter(is_text)
            .filter(|_| !is_null && self.options.number_letter().is_none())
        {
            let first = value.deref(self.cx)?;
            if !first.is_in_device(self.cx) {
                let text = Units::read(self.cx, &first, None, self.options.element_limit());
                parts.push(quote::string(&text, Quoting::of(unit, false), self.options.repeats));
            }
        }
        self.push(parts.join(" "));
        Ok(())
    }

    pub(super) fn reference(&mut self, value: &Value) -> Result<()> {
        let target = value.deref(self.cx)?;
        let collapsed = self.options.style == Style::Collapsed;
        if let Some(address) = target.address().filter(|_| self.options.addresses && !collapsed) {
            self.push(format!("@{address}: "));
        } else if value.implicit_target().is_some() && !collapsed {
            self.push("<synthetic pointer>: ");
        }
        self.once(&target, "...");
        Ok(())
    }

    pub(super) fn function(&mut self, value: &Value) -> Result<()> {
        let address = self.address(value.address_in_memory()?);
        self.push(format!("{{{}}} {address}", types::type_name(value.ty(), self.language)));
        Ok(())
    }

    pub(super) fn member_pointer(&mut self, value: &Value, class: &Type, target: &Type) -> Result<()> {
        let class = types::completed(self.cx, class);
        let members = class.stripped().members();
        let text = if target.signature().is_some() {
            let MethodPointer { target, adjustment } = MethodPointer::read(self.cx, value)?;
            let text = match target {
                MethodTarget::Address(LoadAddress(0)) => "NULL".to_owned(),
                MethodTarget::Address(address) => self.address(address),
                MethodTarget::Virtual(offset) => {
                    let slot = offset / self.machine.pointer_size();
                    match members
                        .methods
                        .iter()
                        .find(|method| method.vtable_slot == Some(slot) && adjustment == 0)
                    {
                        Some(method) => {
                            let demangled = method.linkage_name.as_deref().and_then(scry_symbols::demangle);
                            format!(
                                "&virtual {}",
                                demangled.unwrap_or_else(|| format!(
                                    "{}::{}",
                                    class.full_name(),
                                    method.name
                                ))
                            )
                        }
                        None => format!("&virtual table offset {slot}"),
                    }
                }
            };
            if adjustment == 0 { text } else { format!("{text}, this adjustment {adjustment}") }
        } else {
            match value.to_integer(self.cx)? {
                -1 => "NULL".to_owned(),
                offset => match members.fields.iter().find(|field| i128::from(field.offset()) == offset) {
                    Some(field) => format!("&{}::{}", class.full_name(), field.name),
                    None => offset.to_string(),
                },
            }
        };
        self.push(text);
        Ok(())
    }
}
