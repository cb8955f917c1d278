//! Locations: constants, single expressions, and lists of expressions by address.

use std::sync::{Arc, Weak};

use gimli::{DwAt, Format, LocationLists, LocationListsOffset, constants::*};
use scry_target_api::{Arch, ByteOrder, FileAddress};

use super::{Dwarf, UnitId, die::Die, expression::Evaluator, file::SectionId, form::Value, unit::UnitRef};
use crate::{
    AddressRange, Location, LocationContext, Piece, Place, SimpleLocation, Unavailable, model::Locator,
};

/// No real constant or register is larger.
const MAX_VALUE_SIZE: u64 = 1 << 20;

/// An integer as `size` bytes in the target's order.
pub(super) fn integer_bytes(bits: u128, size: u64, order: ByteOrder) -> Vec<u8> {
    order.encode(bits, size.min(MAX_VALUE_SIZE) as usize)
}

#[derive(Debug)]
enum Constant {
    Integer(u128, ByteOrder),
    Bytes(Vec<u8>),
}

impl Locator for Constant {
    fn pieces(&self, _: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable> {
        let mut bytes = match self {
            Constant::Integer(bits, order) => integer_bytes(*bits, size, *order),
            Constant::Bytes(bytes) => bytes.clone(),
        };
        bytes.resize(bytes.len().max(size.min(MAX_VALUE_SIZE) as usize), 0);
        Ok(vec![Piece::whole(Place::Bytes(bytes))])
    }

    fn number(&self, _: &mut dyn LocationContext, _: Option<u64>) -> Result<u64, Unavailable> {
        match self {
            Constant::Integer(bits, _) => Ok(*bits as u64),
            Constant::Bytes(_) => Err(Unavailable::OptimizedOut),
        }
    }
}

/// A number that another variable holds, as the bound of an array may be.
#[derive(Debug)]
struct ValueOf {
    variable: Location,
    size: u64,
    order: ByteOrder,
}

impl Locator for ValueOf {
    fn pieces(&self, context: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable> {
        Ok(self.variable.evaluate(context, size))
    }

    fn number(&self, context: &mut dyn LocationContext, _: Option<u64>) -> Result<u64, Unavailable> {
        let bytes = match self.variable.evaluate(context, self.size).swap_remove(0).place {
            Place::Memory(address) => {
                let mut bytes = vec![0; self.size as usize];
                context.read_memory(address, &mut bytes).map(|()| bytes)?
            }
            Place::Register(number) => context.register(number)?,
            Place::Bytes(bytes) => bytes,
            Place::ImplicitPointer { .. } => return Err(Unavailable::OptimizedOut),
            Place::Unavailable(reason) => return Err(reason),
        };
        Ok(self.order.decode(&bytes) as u64 & u64::MAX >> (64 - 8 * self.size))
    }
}

/// An expression of call frame information, which refers to no unit.
#[derive(Debug)]
struct Standalone {
    bytes: Box<[u8]>,
    encoding: gimli::Encoding,
    order: ByteOrder,
}

impl Standalone {
    fn evaluator(&self) -> Evaluator<'_> {
        Evaluator { unit: None, encoding: self.encoding, order: self.order }
    }
}

impl Locator for Standalone {
    fn pieces(&self, context: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable> {
        self.evaluator().pieces(&self.bytes, context, size)
    }

    fn number(&self, context: &mut dyn LocationContext, pushed: Option<u64>) -> Result<u64, Unavailable> {
        self.evaluator().number(&self.bytes, context, pushed)
    }
}

impl Location {
    /// The place of a thread-local variable that only the linker knows, given its symbol's value.
    pub fn thread_local(offset: u64, arch: Arch, order: ByteOrder) -> Location {
        let operand = order.encode(offset.into(), size_of::<u64>());
        let bytes = [&[gimli::DW_OP_const8u.0], &operand[..], &[gimli::DW_OP_form_tls_address.0]].concat();
        Location::from_dwarf_expression(&bytes, arch, order)
    }

    pub(crate) fn from_dwarf_expression(bytes: &[u8], arch: Arch, order: ByteOrder) -> Location {
        let encoding =
            gimli::Encoding { address_size: arch.pointer_size() as u8, format: Format::Dwarf32, version: 4 };
        Location(Some(Arc::new(Standalone { bytes: bytes.into(), encoding, order })))
    }
}

#[derive(Debug)]
struct InUnit {
    dwarf: Weak<Dwarf>,
    unit: UnitId,
    recipe: Recipe,
}

#[derive(Debug)]
enum Recipe {
    Expression(Box<[u8]>),
    List(Value<'static>),
}

impl InUnit {
    /// Calls `work` with the expression that applies at the address that `pc` gives.
    fn at<T>(
        &self,
        pc: Option<FileAddress>,
        work: impl FnOnce(Evaluator<'_>, &[u8]) -> Result<T, Unavailable>,
    ) -> Result<T, Unavailable> {
        let unloaded = || Unavailable::Other("its file was unloaded".into());
        let dwarf = self.dwarf.upgrade().ok_or_else(unloaded)?;
        let unit = dwarf.unit(self.unit).ok_or_else(unloaded)?;
        let bytes = match self.recipe {
            Recipe::Expression(ref bytes) => &bytes[..],
            Recipe::List(list) => {
                let applies = |(range, _): &(AddressRange, _)| pc.is_some_and(|pc| range.contains(&pc));
                let entries = unit.location_list(list).unwrap_or_default();
                // The entry that applies wherever no other does covers every address.
                let narrowest =
                    entries.into_iter().filter(applies).min_by_key(|(range, _)| range.end.0 == u64::MAX);
                narrowest.ok_or(Unavailable::OptimizedOut)?.1
            }
        };
        work(Evaluator::of(unit), bytes)
    }
}

impl Locator for InUnit {
    fn pieces(&self, context: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable> {
        self.at(context.pc(), |evaluator, bytes| evaluator.pieces(bytes, context, size))
    }

    fn number(&self, context: &mut dyn LocationContext, pushed: Option<u64>) -> Result<u64, Unavailable> {
        self.at(context.pc(), |evaluator, bytes| evaluator.number(bytes, context, pushed))
    }

    fn simple(&self, pc: Option<FileAddress>) -> Option<SimpleLocation> {
        self.at(pc, |evaluator, bytes| Ok(evaluator.simple(bytes))).ok()?
    }

    fn ranges(&self) -> Option<Vec<AddressRange>> {
        let Recipe::List(list) = self.recipe else { return None };
        let dwarf = self.dwarf.upgrade()?;
        Some(dwarf.unit(self.unit)?.location_list(list)?.into_iter().map(|(range, _)| range).collect())
    }
}

impl<'a> UnitRef<'a> {
    fn location_list(self, value: Value<'_>) -> Option<Vec<(AddressRange, &'a [u8])>> {
        let encoding = self.header.encoding;
        let id = if encoding.version < 5 { SectionId::Loc } else { SectionId::LocLists };
        let section = self.file.reader(id, self.header.contributions.locations);
        let offset = LocationListsOffset(self.list_offset(value, section, self.root().location_lists)?);
        let (lists, (addresses, base)) =
            (LocationLists::new(section.into(), section.into()), self.address_table());
        let mut entries = match self.file.is_split {
            true => lists.locations_dwo(offset, encoding, self.base_address(), &addresses, base),
            false => lists.locations(offset, encoding, self.base_address(), &addresses, base),
        }
        .ok()?;
        let entries = std::iter::from_fn(|| entries.next().ok()?);
        let mut entries = entries
            .map(|e| (FileAddress(e.range.begin)..FileAddress(e.range.end), e.data.0.slice()))
            .collect();
        self.dwarf.link_ranges(&mut entries, |(range, _)| range);
        Some(entries)
    }
}

impl Die<'_> {
    /// The expression or list of them in one of its own attributes.
    pub(super) fn location(&self, name: DwAt) -> Location {
        let recipe = match self.attribute(name) {
            Some(Value::Block(bytes @ [_, ..])) => Recipe::Expression(bytes.into()),
            Some(Value::ListIndex(index)) => Recipe::List(Value::ListIndex(index)),
            Some(Value::SectionOffset(at) | Value::Data(at, 4 | 8)) => Recipe::List(Value::SectionOffset(at)),
            _ => return Location::default(),
        };
        Location(Some(Arc::new(InUnit { dwarf: self.unit.dwarf.this.clone(), unit: self.unit.id, recipe })))
    }

    /// Where a variable is, or its value if it is a constant.
    pub(super) fn variable_location(&self) -> Location {
        let Some(owner) = self.origins().find(|die| die.has(DW_AT_location) || die.has(DW_AT_const_value))
        else {
            return Location::default();
        };
        let Some(value) = owner.attribute(DW_AT_const_value) else {
            return Some(owner.location(DW_AT_location))
                .filter(|at| !self.was_dropped(at))
                .unwrap_or_default();
        };
        // clang gives the declaration of any inline static member its initial value.
        let mut layers = std::iter::successors(owner.type_entry(), Die::type_entry).take(64);
        let outermost = layers
            .find(|die| !matches!(die.tag(), DW_TAG_typedef | DW_TAG_volatile_type | DW_TAG_array_type));
        if owner.is_declaration() && outermost.is_some_and(|die| die.tag() != DW_TAG_const_type) {
            return Location::default();
        }
        let constant = match value {
            Value::Block(bytes) => Some(Constant::Bytes(bytes.into())),
            _ => (self
                .bits(value)
                .map(|bits| Constant::Integer(bits, self.unit.file.object.headers.byte_order)))
            .or_else(|| Some(Constant::Bytes(owner.unit.string(value)?.into()))),
        };
        Location(constant.map(|constant| Arc::new(constant) as _))
    }

    /// A linker gives the address 0 to a variable that it drops. In firmware something else is really there.
    fn was_dropped(&self, location: &Location) -> bool {
        let zero = FileAddress(0);
        if !matches!(location.simple(None), Some(SimpleLocation::Static(address)) if address == zero) {
            return false;
        }
        let name = self.owned_name();
        self.unit.dwarf.object().static_symbols().at(zero).is_none_or(|symbol| {
            // A `static` variable's symbol may be mangled, or joined by a dot to a number or its function.
            !symbol.name.split('.').any(|part| part == name)
                && !symbol.name.contains(&format!("{}{name}", name.len()))
                && self.linkage_name().is_none_or(|linkage| symbol.name != linkage)
        })
    }

    /// An attribute that gives a number by an expression, or by naming a variable.
    pub(super) fn computed_number(&self, name: DwAt) -> Location {
        let named = match self.attribute(name) {
            Some(Value::Block(bytes)) => Evaluator::of(self.unit).named_variable(bytes),
            _ => self.reference(name),
        };
        let Some(variable) = named else { return self.location(name) };
        let size = variable.plain_type_entry().and_then(|ty| ty.number(DW_AT_byte_size));
        let size = size.unwrap_or(self.unit.header.encoding.address_size.into()).clamp(1, 8);
        let order = self.unit.file.object.headers.byte_order;
        Location(Some(Arc::new(ValueOf { variable: variable.variable_location(), size, order })))
    }
}
