//! Abbreviation tables, prepared so that most entries are skipped with one addition.

use gimli::{DwAt, DwForm, DwTag, Encoding, Reader as _, constants::*};

use super::form;
use crate::file::Reader;

/// Compilers number abbreviations from 1 with few gaps, if any.
const MAX_CODE: u64 = 1 << 18;

pub(super) struct Abbreviations {
    /// By code.
    shapes: Vec<Option<Shape>>,
    specs: Vec<Spec>,
    implicit_constants: Vec<i64>,
    /// Whether any code in the unit is an instance of a function that another unit describes.
    pub has_foreign_origins: bool,
}

/// What all the entries with one abbreviation code share.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub tag: DwTag,
    pub has_children: bool,
    /// The size of all the attributes, if it is always the same.
    pub size: Option<u16>,
    /// Where a four-byte `DW_AT_sibling` is among the attributes, if that is always the same.
    pub sibling: Option<u16>,
    /// Unless it differs from one entry to the next.
    pub is_declaration: Option<bool>,
    first_spec: u32,
    spec_count: u16,
    /// One bit for each standard attribute that it has, to make a vain search quick.
    present: [u64; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Spec {
    pub name: DwAt,
    pub form: DwForm,
    pub size: Option<u8>,
    /// The size of the attributes before it, if that is always the same.
    pub offset: Option<u16>,
    constant_index: u32,
}

impl Shape {
    /// Whether it has this attribute, where that is known without a search.
    #[inline]
    pub(super) fn has(&self, name: DwAt) -> Option<bool> {
        self.present.get(usize::from(name.0 / 64)).map(|bits| bits >> (name.0 % 64) & 1 != 0)
    }
}

impl Abbreviations {
    pub(super) fn parse(mut input: Reader<'_>, encoding: Encoding) -> Option<Abbreviations> {
        let (shapes, specs, implicit_constants) = Default::default();
        let mut table = Abbreviations { shapes, specs, implicit_constants, has_foreign_origins: false };
        while !input.is_empty() {
            let code = input.read_uleb128().ok().filter(|&code| code <= MAX_CODE)? as usize;
            if code == 0 {
                break;
            }
            let shape = table.parse_shape(&mut input, encoding)?;
            table.shapes.resize(table.shapes.len().max(code + 1), None);
            table.shapes[code] = Some(shape);
        }
        table.shapes.shrink_to_fit();
        table.specs.shrink_to_fit();
        Some(table)
    }

    fn parse_shape(&mut self, input: &mut Reader<'_>, encoding: Encoding) -> Option<Shape> {
        let (tag, has_children) = (DwTag(input.read_uleb128_u16().ok()?), input.read_u8().ok()? != 0);
        let first_spec = self.specs.len().try_into().ok()?;
        let mut shape = Shape {
            tag,
            has_children,
            size: Some(0),
            sibling: None,
            is_declaration: Some(false),
            first_spec,
            spec_count: 0,
            present: [0; 2],
        };
        loop {
            let (name, form) = (DwAt(input.read_uleb128_u16().ok()?), DwForm(input.read_uleb128_u16().ok()?));
            if name == DW_AT_null {
                return Some(shape);
            }
            let size = form::fixed_size(form, encoding);
            match (name, form) {
                (DW_AT_sibling, DW_FORM_ref4) => shape.sibling = shape.size,
                (DW_AT_declaration, _) => {
                    shape.is_declaration = (form == DW_FORM_flag_present).then_some(true)
                }
                _ => {}
            }
            self.specs.push(Spec {
                name,
                form,
                size,
                offset: shape.size,
                constant_index: self.implicit_constants.len() as u32,
            });
            if form == DW_FORM_implicit_const {
                self.implicit_constants.push(input.read_sleb128().ok()?);
            }
            if let Some(bits) = shape.present.get_mut(usize::from(name.0 / 64)) {
                *bits |= 1 << (name.0 % 64);
            }
            shape.spec_count = shape.spec_count.checked_add(1)?;
            shape.size = shape.size.zip(size).and_then(|(total, size)| total.checked_add(size.into()));
            self.has_foreign_origins |= tag == DW_TAG_inlined_subroutine
                && name == DW_AT_abstract_origin
                && !(DW_FORM_ref1..=DW_FORM_ref_udata).contains(&form);
        }
    }

    #[inline]
    pub(super) fn shape(&self, code: u64) -> Option<&Shape> {
        self.shapes.get(usize::try_from(code).ok()?)?.as_ref()
    }

    #[inline]
    pub(super) fn specs(&self, shape: &Shape) -> &[Spec] {
        &self.specs[shape.first_spec as usize..][..shape.spec_count.into()]
    }

    pub(super) fn implicit_constant(&self, spec: &Spec) -> i64 {
        self.implicit_constants[spec.constant_index as usize]
    }
}
