//! Values that have a [`Presentation`].

use super::quote::{self, Quoting};
use super::{Printer, Style, failure};
use crate::present::{Contents, Presentation};
use crate::types::TypeExt;
use crate::value::text::Units;
use crate::views::{Item, Items};
use crate::{Result, Value};

impl Printer<'_> {
    pub(super) fn presented(&mut self, Presentation { heading, contents }: Presentation) -> Result<()> {
        if !matches!(contents, Contents::Text(_)) && self.elided() {
            return Ok(());
        }
        if !heading.is_empty() {
            self.push(heading);
            let is_shown = match &contents {
                Contents::Inner(_) => true,
                _ if self.options.style == Style::Collapsed => false,
                Contents::Array(array) | Contents::Text(array) => array.ty().length() != Some(0),
                Contents::Parts(parts) => !parts.is_empty(),
                Contents::Items(items) => items.count > 0,
            };
            if !is_shown {
                return Ok(());
            }
            self.push(" = ");
        }
        match contents {
            Contents::Text(units) if self.options.number_letter().is_some() => self.elements(&units)?,
            Contents::Text(units) => {
                let text = Units::of_array(self.cx, &units, self.options.element_limit());
                let unit = units.ty().as_array().map_or(units.ty(), |array| &array.element);
                self.push(quote::string(&text, Quoting::of(unit, self.is_rust()), self.options.repeats));
            }
            Contents::Array(array) if self.options.style == Style::Collapsed => self.array(&array)?,
            Contents::Array(array) => self.elements(&array)?,
            Contents::Inner(inner) => self.once(&inner, "..."),
            Contents::Parts(parts) => self.parts(&parts)?,
            Contents::Items(items) => self.items(&items)?,
        }
        Ok(())
    }

    fn parts(&mut self, parts: &[(String, Value)]) -> Result<()> {
        self.bracketed(("{", "}"), |this| {
            for (index, (label, part)) in parts.iter().enumerate() {
                this.begin_member(index == 0);
                this.push(format!("{label} = "));
                this.value(part);
            }
            this.new_line(this.depth - 1);
            Ok(())
        })
    }

    fn items(&mut self, items: &Items) -> Result<()> {
        let brackets = if self.is_rust() && items.is_sequence() { ("[", "]") } else { ("{", "}") };
        let (before_key, after_key) = if self.is_rust() { ("", ": ") } else { ("[", "] = ") };
        self.bracketed(brackets, |this| {
            let mut shown = 0;
            for item in items.page(this.cx, 0..this.options.element_limit().min(this.budget as u64)) {
                match items.is_map() {
                    true => this.begin_member(shown == 0),
                    false => this.push(if shown > 0 { ", " } else { "" }),
                }
                let Item { key, value } = match item {
                    Ok(item) => item,
                    Err(error) => {
                        this.push(failure(&error));
                        return Ok(());
                    }
                };
                if let Some(key) = key {
                    this.push(before_key);
                    this.value(&key);
                    this.push(after_key);
                } else if this.options.array_indexes {
                    this.push(format!("[{shown}] = "));
                }
                this.value(&value);
                shown += 1;
                if this.exhausted() {
                    break;
                }
            }
            this.push(if shown < items.count { "..." } else { "" });
            if items.is_map() {
                this.new_line(this.depth - 1);
            }
            Ok(())
        })
    }
}
