//! Values that have a [`Presentation`].

use super::quote::{self, Quoting};
use super::{Printer, Style};
use crate::Result;
use crate::present::{Contents, Presentation};
use crate::types::TypeExt;
use crate::value::text::Units;

impl Printer<'_> {
    pub(super) fn presented(&mut self, Presentation { heading, contents }: Presentation) -> Result<()> {
        if !matches!(contents, Contents::Text(_)) && self.elided() {
            return Ok(());
        }
        if !heading.is_empty() {
            self.push(heading);
            if self.options.style == Style::Collapsed {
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
        }
        Ok(())
    }
}
