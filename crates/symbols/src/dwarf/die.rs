//! Debugging information entries, read in place. Whatever is corrupt reads as absent.

use std::borrow::Cow;

use gimli::{DwAt, DwTag, Reader as _, constants::*};
use scry_target_api::{Arch, FileAddress};

use super::{
    DieId, Dwarf, FileId, UnitId,
    abbrev::{Shape, Spec},
    form::{self, Value},
    unit::UnitRef,
};
use crate::{AddressRange, SourcePosition};

/// Real chains of origins and specifications have at most four links.
const MAX_ORIGINS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Die<'a> {
    pub unit: UnitRef<'a>,
    pub offset: usize,
    shape: &'a Shape,
    attributes: usize,
}

/// What lies at an offset in a unit.
pub(super) enum Entry<'a> {
    Die(Die<'a>),
    /// The end of a list of children, and the offset after it.
    End(usize),
}

impl Dwarf {
    pub(super) fn die(&self, id: DieId) -> Option<Die<'_>> {
        self.unit(id.unit)?.die(id.offset as usize)
    }

    /// The entry at an offset in a file's `.debug_info`.
    pub(super) fn die_in_section(&self, file: FileId, offset: u64) -> Option<Die<'_>> {
        let offset = offset.try_into().ok()?;
        let unit = self.unit(UnitId { file, index: self.file(file)?.unit_containing(offset)? })?;
        unit.die(offset.checked_sub(unit.header.range.start)?)
    }
}

impl<'a> UnitRef<'a> {
    /// The abbreviation code at `offset`, and the offset after it.
    #[inline]
    fn code(&self, offset: usize) -> Option<(u64, usize)> {
        match *self.bytes.get(offset..)? {
            [byte @ ..0x80, ..] => Some((byte.into(), offset + 1)),
            [low, high @ ..0x80, ..] => Some((u64::from(low & 0x7f) | u64::from(high) << 7, offset + 2)),
            _ => {
                let mut input = self.reader(&self.bytes[offset..]);
                Some((input.read_uleb128().ok()?, self.bytes.len() - input.len()))
            }
        }
    }

    #[inline]
    pub(super) fn entry(&self, offset: usize) -> Option<Entry<'a>> {
        Some(match self.code(offset)? {
            (0, next) => Entry::End(next),
            (code, attributes) => {
                Entry::Die(Die { unit: *self, offset, shape: self.abbreviations.shape(code)?, attributes })
            }
        })
    }

    pub(super) fn die(&self, offset: usize) -> Option<Die<'a>> {
        match self.entry(offset)? {
            Entry::Die(die) => Some(die),
            Entry::End(_) => None,
        }
    }

    pub(super) fn root_die(&self) -> Option<Die<'a>> {
        self.die(self.header.root_offset)
    }

    #[inline]
    fn word(&self, offset: usize) -> Option<u64> {
        self.reader(self.bytes.get(offset..)?).read_u32().ok().map(u64::from)
    }

    #[inline]
    fn skip(&self, spec: &Spec, offset: usize) -> Option<usize> {
        match (spec.size, spec.form, *self.bytes.get(offset).unwrap_or(&0x80)) {
            (Some(size), ..) => Some(offset + usize::from(size)),
            (_, DW_FORM_exprloc, length @ ..0x80) => Some(offset + 1 + usize::from(length)),
            (_, DW_FORM_udata | DW_FORM_sdata, ..0x80) => Some(offset + 1),
            (_, DW_FORM_string, _) => {
                Some(offset + self.bytes.get(offset..)?.iter().position(|&byte| byte == 0)? + 1)
            }
            _ => {
                let mut input = self.reader(self.bytes.get(offset..)?);
                form::read(&mut input, spec.form, self.header.encoding)?;
                Some(self.bytes.len() - input.len())
            }
        }
    }

    #[inline]
    fn skip_attributes(&self, shape: &Shape, offset: usize) -> Option<usize> {
        match shape.size {
            Some(size) => Some(offset + usize::from(size)),
            None => self.abbreviations.specs(shape).iter().try_fold(offset, |at, spec| self.skip(spec, at)),
        }
    }

    pub(super) fn follow(&self, value: Value<'_>) -> Option<Die<'a>> {
        match value {
            Value::UnitReference(offset) => self.die(offset.try_into().ok()?),
            Value::SectionReference(offset) => self.dwarf.die_in_section(self.id.file, offset),
            Value::SupplementReference(offset) => self.dwarf.die_in_section(FileId::Supplement, offset),
            Value::Signature(signature) => [self.id.file, FileId::Main].into_iter().find_map(|file| {
                let index = self.dwarf.file(file)?.unit_with_signature(signature)?;
                let unit = self.dwarf.unit(UnitId { file, index })?;
                unit.die(unit.header.type_offset?)
            }),
            _ => None,
        }
    }

    pub(super) fn warn_corrupt(&self, offset: usize) {
        let offset = self.header.range.start + offset;
        self.file.warn(format!("the debug information at {offset:#x} is corrupt; its unit is cut short"));
    }
}

impl<'a> Die<'a> {
    pub(super) fn id(&self) -> DieId {
        DieId { unit: self.unit.id, offset: self.offset as u32 }
    }

    #[inline]
    pub(super) fn tag(&self) -> DwTag {
        self.shape.tag
    }

    #[inline]
    pub(super) fn has_children(&self) -> bool {
        self.shape.has_children
    }

    #[inline]
    pub(super) fn has(&self, name: DwAt) -> bool {
        let specs = || self.unit.abbreviations.specs(self.shape);
        self.shape.has(name).unwrap_or_else(|| specs().iter().any(|spec| spec.name == name))
    }

    #[inline]
    pub(super) fn attribute(&self, name: DwAt) -> Option<Value<'a>> {
        if self.shape.has(name) == Some(false) { None } else { self.find_attribute(name) }
    }

    fn find_attribute(&self, name: DwAt) -> Option<Value<'a>> {
        let (unit, specs) = (&self.unit, self.unit.abbreviations.specs(self.shape));
        let index = specs.iter().position(|spec| spec.name == name)?;
        let (spec, offset) = (&specs[index], self.offset_of(&specs[..=index])?);
        match (spec.form, spec.size) {
            (DW_FORM_implicit_const, _) => Some(Value::Signed(unit.abbreviations.implicit_constant(spec))),
            (DW_FORM_flag_present, _) => Some(Value::Unsigned(1)),
            (DW_FORM_ref4, _) => unit.word(offset).map(Value::UnitReference),
            (DW_FORM_strp, Some(4)) => unit.word(offset).map(Value::StringOffset),
            (form, _) => form::read(&mut unit.reader(unit.bytes.get(offset..)?), form, unit.header.encoding),
        }
    }

    /// Where the value of the last of `specs` is.
    #[inline]
    fn offset_of(&self, specs: &[Spec]) -> Option<usize> {
        let (last, before) = specs.split_last()?;
        match last.offset {
            Some(offset) => Some(self.attributes + usize::from(offset)),
            None => before.iter().try_fold(self.attributes, |at, spec| self.unit.skip(spec, at)),
        }
    }

    /// The offset of the next entry: its first child, if it has children.
    #[inline]
    pub(super) fn end(&self) -> Option<usize> {
        self.unit.skip_attributes(self.shape, self.attributes)
    }

    /// The offset after it and all its descendants.
    #[inline]
    pub(super) fn subtree_end(&self) -> Option<usize> {
        if !self.has_children() {
            return self.end();
        }
        let sibling = match self.shape.sibling {
            Some(offset) => self.unit.word(self.attributes + usize::from(offset)).map(Value::UnitReference),
            None => self.attribute(DW_AT_sibling),
        };
        if let Some(Value::UnitReference(next)) = sibling
            && next > self.offset as u64
        {
            return next.try_into().ok();
        }
        let (unit, mut offset, mut depth) = (&self.unit, self.end()?, 1usize);
        while depth > 0 {
            let (code, next) = unit.code(offset)?;
            if code == 0 {
                (offset, depth) = (next, depth - 1);
            } else {
                let shape = unit.abbreviations.shape(code)?;
                (offset, depth) =
                    (unit.skip_attributes(shape, next)?, depth + usize::from(shape.has_children));
            }
        }
        Some(offset)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        let first = self.end().filter(|_| self.has_children()).and_then(|offset| self.unit.die(offset));
        std::iter::successors(first, |die| die.unit.die(die.subtree_end()?))
    }

    pub(super) fn number(&self, name: DwAt) -> Option<u64> {
        self.attribute(name)?.number()
    }

    #[inline]
    pub(super) fn flag(&self, name: DwAt) -> bool {
        self.has(name) && self.number(name) != Some(0)
    }

    #[inline]
    pub(super) fn is_declaration(&self) -> bool {
        self.shape.is_declaration.unwrap_or_else(|| self.flag(DW_AT_declaration))
    }

    /// An address in the binary.
    pub(super) fn address(&self, name: DwAt) -> Option<FileAddress> {
        // What follows a call may be the next function, which the linker may have put elsewhere.
        let follows_call = name == DW_AT_call_return_pc || self.tag() == DW_TAG_GNU_call_site;
        let back = u64::from(follows_call);
        Some(self.unit.dwarf.linked(self.written_address(name)? - back) + back)
    }

    pub(super) fn written_address(&self, name: DwAt) -> Option<FileAddress> {
        self.unit.address(self.attribute(name)?).map(|address| self.without_thumb_bit(address))
    }

    /// GNU as gives a Thumb function the value of its symbol, which is odd.
    fn without_thumb_bit(&self, address: FileAddress) -> FileAddress {
        let is_marked = self.tag() == DW_TAG_subprogram && self.unit.file.object.headers.arch == Arch::Arm;
        FileAddress(address.0 & !u64::from(is_marked))
    }

    #[inline]
    pub(super) fn reference(&self, name: DwAt) -> Option<Die<'a>> {
        self.unit.follow(self.attribute(name)?)
    }

    /// The entry that it is an instance of, completes, or stands in for.
    pub(super) fn origin(&self) -> Option<Die<'a>> {
        [DW_AT_abstract_origin, DW_AT_specification, DW_AT_signature]
            .into_iter()
            .find_map(|a| self.reference(a))
    }

    /// Itself, and then the entries that it takes attributes from.
    pub(super) fn origins(&self) -> impl Iterator<Item = Die<'a>> + use<'a> {
        std::iter::successors(Some(*self), Die::origin).take(MAX_ORIGINS)
    }

    /// The first of its origins that has this attribute.
    #[inline]
    pub(super) fn owner_of(&self, name: DwAt) -> Option<Die<'a>> {
        if self.has(name) { Some(*self) } else { self.origins().find(|die| die.has(name)) }
    }

    /// The abstract entry that it is an instance of, or else itself.
    pub(super) fn abstract_root(&self) -> Die<'a> {
        let chain = std::iter::successors(Some(*self), |die| die.reference(DW_AT_abstract_origin));
        chain.take(MAX_ORIGINS).last().unwrap_or(*self)
    }

    pub(super) fn inherited_flag(&self, name: DwAt) -> bool {
        self.owner_of(name).is_some_and(|die| die.flag(name))
    }

    fn inherited_text(&self, name: DwAt) -> Option<Cow<'a, str>> {
        let owner = self.owner_of(name)?;
        owner.unit.string(owner.attribute(name)?).map(String::from_utf8_lossy)
    }

    pub(super) fn name(&self) -> Option<Cow<'a, str>> {
        self.inherited_text(DW_AT_name)
    }

    /// The bytes from the start of its name on, found without looking at them.
    #[inline]
    pub(super) fn name_onwards(&self) -> Option<&'a [u8]> {
        let own = |die: &Die<'a>| die.unit.string_onwards(die.attribute(DW_AT_name)?);
        if self.has(DW_AT_name) { own(self) } else { own(&self.owner_of(DW_AT_name)?) }
    }

    pub(super) fn owned_name(&self) -> String {
        self.name().unwrap_or_default().into_owned()
    }

    pub(super) fn linkage_name(&self) -> Option<String> {
        let name = self.inherited_text(DW_AT_linkage_name);
        name.or_else(|| self.inherited_text(DW_AT_MIPS_linkage_name)).map(Cow::into_owned)
    }

    pub(super) fn declared_at(&self) -> Option<SourcePosition> {
        self.position([DW_AT_decl_file, DW_AT_decl_line, DW_AT_decl_column])
    }

    pub(super) fn position(&self, [file, line, column]: [DwAt; 3]) -> Option<SourcePosition> {
        let number = |name| self.owner_of(name).and_then(|die| die.number(name)).unwrap_or(0) as u32;
        let owner = self.owner_of(file)?;
        let file = owner.unit.source_file(owner.number(file)?)?;
        Some(SourcePosition { file, line: number(line), column: number(column) })
    }

    /// Its code in the order given, without what the linker dropped.
    pub(super) fn ranges(&self) -> Vec<AddressRange> {
        let single = || {
            let (low, high) = (self.written_address(DW_AT_low_pc)?, self.attribute(DW_AT_high_pc)?);
            let range = low..self.written_address(DW_AT_high_pc).or_else(|| Some(low + high.number()?))?;
            Some(vec![range])
        };
        let list = self.attribute(DW_AT_ranges).and_then(|value| self.unit.range_list(value));
        let mut ranges = list.or_else(single).unwrap_or_default();
        self.unit.dwarf.link_ranges(&mut ranges, |range| range);
        let is_live = |range: &AddressRange| match self.tag() {
            DW_TAG_subprogram | DW_TAG_compile_unit => self.unit.dwarf.has_live_functions(range),
            _ => self.unit.dwarf.is_live_code(range.start),
        };
        ranges.retain(|range| range.start < range.end && is_live(range));
        ranges
    }
}
