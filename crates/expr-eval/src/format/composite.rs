//! Structures, classes and unions, and Rust's enums and tuples.

use scry_symbols::{BaseOffset, Language, Type};

use super::{Printer, Style, failure};
use crate::program::lowered;
use crate::types::members::{DataMember, data_members};
use crate::types::{self, TypeExt};
use crate::value::rust::{field_label, is_tuple_like};
use crate::{Result, Value};

impl Printer<'_> {
    pub(super) fn composite(&mut self, value: &Value) -> Result<()> {
        if value.ty().stripped().is_declaration() {
            self.push("<incomplete type>");
            return Ok(());
        }
        // `Some(3)` is hardly longer than `...`.
        let is_brief = |fields: &Value| match &fields.ty().members().fields[..] {
            [only] => only.ty.is_arithmetic(),
            others => others.is_empty(),
        };
        let is_brief_variant = self.options.style == Style::Argument
            && matches!(value.variant(self.cx), Some(Ok((_, fields))) if is_brief(&fields));
        if !is_brief_variant && self.elided() {
            return Ok(());
        }
        if self.is_rust() { self.rust_composite(value) } else { self.class(value, &mut Vec::new()) }
    }

    /// `shared` holds the virtual bases that have been shown, since each is shown once.
    fn class(&mut self, value: &Value, shared: &mut Vec<Type>) -> Result<()> {
        let class = value.ty().stripped();
        let members = class.members();
        let has_statics = self.options.static_members && !members.statics.is_empty();
        self.bracketed(("{", "}"), |this| {
            let mut count = 0;
            let mut begin = |this: &mut Self, label: String| {
                this.begin_member(count == 0);
                this.push(label);
                count += 1;
            };
            for base in &members.bases {
                if matches!(base.offset, BaseOffset::Virtual(_)) {
                    if shared.iter().any(|seen| types::same(seen, &base.ty)) {
                        continue;
                    }
                    shared.push(base.ty.clone());
                }
                begin(this, format!("<{}> = ", base.ty.full_name()));
                match value.base(this.cx, base) {
                    Ok(part) if this.is_plain_class(&part) => this.class(&part, shared)?,
                    Ok(part) => this.value(&part),
                    Err(error) => this.push(failure(&error)),
                }
            }
            for member in data_members(class) {
                match member {
                    // An unnamed bit-field is padding.
                    DataMember::Field(field) if field.name.is_empty() && !field.ty.is_composite() => {}
                    DataMember::Field(field) => {
                        begin(
                            this,
                            if field.name.is_empty() { String::new() } else { format!("{} = ", field.name) },
                        );
                        this.value(&value.field(field));
                    }
                    DataMember::Static(member) if this.options.static_members => {
                        begin(this, format!("static {} = ", member.name));
                        match lowered(this.cx, |checker| checker.static_data(class, member)) {
                            Ok(value) => this.once(&value, "<same as static member of an already seen type>"),
                            Err(error) => this.push(failure(&error)),
                        }
                    }
                    DataMember::Static(_) => {}
                }
            }
            if members.fields.is_empty() && !has_statics {
                this.push(if count == 0 { "<No data fields>" } else { ", <No data fields>" });
            } else {
                this.new_line(this.depth - 1);
            }
            Ok(())
        })
    }

    /// Whether a base is shown member by member.
    fn is_plain_class(&mut self, base: &Value) -> bool {
        self.budget = self.budget.saturating_sub(1);
        !base.ty().stripped().is_declaration()
            && crate::present::present(self.cx, base, self.options.raw).is_none()
    }

    fn rust_composite(&mut self, value: &Value) -> Result<()> {
        let ty = value.ty().stripped();
        let name = types::type_name(ty, Language::Rust);
        let (name, value) = match value.variant(self.cx) {
            Some(Err(error)) if error.kind() == crate::ErrorKind::Unavailable => {
                self.push("<optimized out>");
                return Ok(());
            }
            Some(variant) => {
                let (variant, fields) = variant?;
                // The prelude's variants need no path.
                let in_prelude = ["core::option::Option<", "core::result::Result<"]
                    .iter()
                    .any(|prefix| name.starts_with(prefix));
                (if in_prelude { variant } else { format!("{name}::{variant}") }, fields)
            }
            None if name.starts_with('(') => (String::new(), value.clone()),
            None => (name, value.clone()),
        };
        let fields = &value.ty().stripped().members().fields;
        self.push(&name);
        if fields.is_empty() {
            return Ok(());
        }
        if is_tuple_like(value.ty()) {
            return self.tuple(&value, name.is_empty());
        }
        self.bracketed((" {", "}"), |this| {
            for (index, field) in fields.iter().enumerate() {
                this.begin_member(index == 0);
                this.push(format!("{}: ", field_label(field)));
                this.value(&value.field(field));
            }
            this.new_line(this.depth - 1);
            Ok(())
        })
    }

    fn tuple(&mut self, value: &Value, unnamed: bool) -> Result<()> {
        let fields = &value.ty().stripped().members().fields;
        // `Some(5)` says more than `Some(...)`, and is no longer.
        if let ([only], Style::Collapsed, 0) = (&fields[..], self.options.style, self.depth) {
            self.depth += 1;
            self.push("(");
            self.value(&value.field(only));
            self.push(")");
            self.depth -= 1;
            return Ok(());
        }
        self.bracketed(("(", ")"), |this| {
            for (index, field) in fields.iter().enumerate() {
                this.push(if index > 0 { ", " } else { "" });
                this.value(&value.field(field));
            }
            this.push(if unnamed && fields.len() == 1 { "," } else { "" });
            Ok(())
        })
    }
}
