//! From an SVD file's elements to peripherals: a list of registers, and a type that expressions can use.

use std::ops::Range;
use std::sync::Arc;

use scry_symbols::{Encoding, Enumeration, Enumerator, Field, Type, TypeKind};
use scry_target_api::LoadAddress;

use super::document::{Document, Element, parse_number};
use super::{Peripheral, PeripheralRegister, RegisterField, RegisterLayout};

type Result<T> = std::result::Result<T, String>;

/// The most registers, clusters and fields that a file may come to. The largest chips have a tenth of it.
const MOST_ITEMS: u64 = 2_000_000;
const DEEPEST_CLUSTER: usize = 16;

/// What an element takes from the one around it, unless it says otherwise.
#[derive(Clone, Copy)]
struct Defaults<'a> {
    bits: u64,
    access: &'a str,
    depth: usize,
}

impl<'a> Defaults<'a> {
    fn within(self, element: &Element<'a>) -> Result<Defaults<'a>> {
        let (bits, access) = (element.number("size")?, element.text("access"));
        Ok(Defaults {
            bits: bits.unwrap_or(self.bits),
            access: access.unwrap_or(self.access),
            depth: self.depth + 1,
        })
    }

    fn is_write_only(self) -> bool {
        matches!(self.access, "write-only" | "writeOnce")
    }
}

/// A register, a cluster or a peripheral, with addresses counted from its own start.
struct Block {
    ty: Type,
    registers: Vec<PeripheralRegister>,
}

/// How many more items may be made.
struct Budget(u64);

/// The chip's name and its peripherals.
pub(super) fn device(document: &Document) -> Result<(String, Vec<Peripheral>)> {
    let device = document.device().ok_or("this is not a CMSIS-SVD file: it has no <device>")?;
    let defaults = Defaults { bits: 32, access: "read-write", depth: 0 }.within(&device)?;
    let (mut peripherals, budget) = (Vec::new(), &mut Budget(MOST_ITEMS));
    for element in device.members("peripherals", &["peripheral"])? {
        let name = element.name()?;
        let Block { ty, registers } =
            budget.group(&element, defaults).map_err(|why| format!("in {name}, {why}"))?;
        let mut extent: Vec<_> =
            registers.iter().map(|it| it.address.0..(it.address + it.layout.size).0).collect();
        for block in element.members("", &["addressBlock"])? {
            let offset = block.number("offset")?.unwrap_or(0);
            extent.push(offset..offset.saturating_add(block.number("size")?.unwrap_or(0)));
        }
        let start = extent.iter().map(|range| range.start).min().unwrap_or(0);
        let end = extent.iter().map(|range| range.end).max().unwrap_or(0);
        for (name, offset) in budget.instances(&element)? {
            budget.spend(registers.len() as u64)?;
            let base = LoadAddress(element.required("baseAddress")?) + offset;
            let mut registers: Vec<_> = registers
                .iter()
                .map(|it| PeripheralRegister { address: base + it.address.0, ..it.clone() })
                .collect();
            registers.sort_by_key(|register| register.address);
            let (description, range) = (element.description(), base + start..base + end);
            peripherals.push(Peripheral { name, description, base, registers, range, ty: ty.clone() });
        }
    }
    peripherals.sort_by_key(|peripheral| peripheral.base);
    Ok((device.text("name").unwrap_or("the chip").to_owned(), peripherals))
}

impl Budget {
    fn spend(&mut self, count: u64) -> Result<()> {
        self.0 = self
            .0
            .checked_sub(count)
            .ok_or_else(|| format!("there are over {MOST_ITEMS} registers and fields"))?;
        Ok(())
    }

    /// The name of each thing that an element stands for, and how far it is from the first.
    fn instances(&mut self, element: &Element<'_>) -> Result<Vec<(String, u64)>> {
        let name = element.name()?;
        let Some(count) = element.number("dim")?.filter(|_| name.contains("%s")) else {
            return self.spend(1).map(|()| vec![(name.to_owned(), 0)]);
        };
        self.spend(count)?;
        let stride = element.required("dimIncrement")?;
        let indices = indices(element.text("dimIndex").unwrap_or("0-"), count);
        if indices.len() as u64 != count {
            return Err(format!("the dimIndex of {name} does not have {count} entries"));
        }
        let name = name.replace("[%s]", "%s");
        Ok((0..)
            .zip(indices)
            .map(|(n, index)| (name.replace("%s", &index), stride.wrapping_mul(n)))
            .collect())
    }

    /// A peripheral or a cluster.
    fn group<'a>(&mut self, element: &Element<'a>, outer: Defaults<'a>) -> Result<Block> {
        let defaults = outer.within(element)?;
        if defaults.depth > DEEPEST_CLUSTER {
            return Err(format!("clusters are nested over {DEEPEST_CLUSTER} deep"));
        }
        let (mut fields, mut registers) = (Vec::new(), Vec::new());
        for member in element.members("registers", &["register", "cluster"])? {
            let is_cluster = member.tag() == "cluster";
            let block =
                if is_cluster { self.group(&member, defaults)? } else { self.register(&member, defaults)? };
            let (start, mut instances) = (member.required("addressOffset")?, self.instances(&member)?);
            // A C array has no gaps, so registers that lie further apart are named one by one.
            let is_dense = member.number("dimIncrement")? == block.ty.size();
            match member.name()?.strip_suffix("[%s]").filter(|_| is_dense) {
                Some(name) => {
                    fields.push(Field::new(name, block.ty.array(instances.len() as u64), start));
                    (0..).zip(&mut instances).for_each(|(index, it)| it.0 = format!("{name}[{index}]"));
                }
                None => fields.extend(
                    instances.iter().map(|it| Field::new(&it.0, block.ty.clone(), start.wrapping_add(it.1))),
                ),
            }
            for (name, offset) in instances {
                self.spend(block.registers.len() as u64)?;
                registers.extend(block.registers.iter().map(|inner| PeripheralRegister {
                    path: if is_cluster { format!("{name}.{}", inner.path) } else { name.clone() },
                    address: inner.address + start + offset,
                    layout: inner.layout.clone(),
                }));
            }
        }
        fields.sort_by_key(Field::offset);
        let used =
            fields.iter().map(|it| it.offset().saturating_add(it.ty.size().unwrap_or(0))).max().unwrap_or(0);
        let is_array = element.name()?.ends_with("[%s]");
        let size = used.max(element.number("dimIncrement")?.filter(|_| is_array).unwrap_or(0));
        let name = element.name()?.replace("[%s]", "").replace("%s", "");
        Ok(Block { ty: Type::structure(&format!("{name}_Type"), size, fields), registers })
    }

    fn register<'a>(&mut self, element: &Element<'a>, outer: Defaults<'a>) -> Result<Block> {
        let (name, defaults) = (element.name()?, outer.within(element)?);
        if defaults.bits > 64 {
            return Err(format!("{name} has over 64 bits"));
        }
        let size = defaults.bits.div_ceil(8).next_power_of_two();
        let mut has_read_effect = element.text("readAction").is_some();
        let (mut fields, mut acting_bits) = (Vec::new(), (0, 0));
        for field in element.members("fields", &["field"])? {
            has_read_effect |= field.text("readAction").is_some();
            let (first, values) = (bit_range(&field)?, named_values(&field)?);
            let (description, is_write_only) =
                (field.description(), defaults.within(&field)?.is_write_only());
            for (name, offset) in self.instances(&field)? {
                self.spend(values.len() as u64)?;
                // Vendors' files have fields that overhang their registers.
                let bits = first.start.saturating_add(offset)..first.end.saturating_add(offset).min(8 * size);
                if bits.is_empty() {
                    continue;
                }
                let (description, values) = (description.clone(), values.clone());
                let made = RegisterField { name, description, bits, is_write_only, values };
                match field.text("modifiedWriteValues").or(element.text("modifiedWriteValues")) {
                    Some(effect) if effect.starts_with("oneTo") => acting_bits.0 |= made.mask(),
                    Some(effect) if effect.starts_with("zeroTo") => acting_bits.1 |= made.mask(),
                    _ => {}
                }
                fields.push(made);
            }
        }
        fields.sort_by_key(|field| field.bits.start);
        let is_write_only = if fields.is_empty() {
            defaults.is_write_only()
        } else {
            fields.iter().all(|field| field.is_write_only)
        };
        let description = element.description();
        let layout =
            RegisterLayout { description, size, fields, is_write_only, has_read_effect, acting_bits };
        let ty = register_type(&layout);
        let register =
            PeripheralRegister { path: String::new(), address: LoadAddress(0), layout: Arc::new(layout) };
        Ok(Block { ty, registers: vec![register] })
    }
}

/// Spells out `A,B,C`, `A-C` or `3-5`. A range gives `count` entries from its start.
fn indices(text: &str, count: u64) -> Vec<String> {
    match text.split_once('-').map(|(first, _)| (first.trim().parse::<u32>(), first.trim().parse::<char>())) {
        Some((Ok(first), _)) => (0..count).map(|n| (u64::from(first) + n).to_string()).collect(),
        Some((_, Ok(first))) => (first..=char::MAX).take(count as usize).map(String::from).collect(),
        _ => text.split(',').map(|index| index.trim().to_owned()).collect(),
    }
}

/// A field's bits, which a file may give in three ways.
fn bit_range(field: &Element<'_>) -> Result<Range<u64>> {
    for own in field.generations() {
        let bracketed = own.text("bitRange").and_then(|text| text.trim_matches(['[', ']']).split_once(':'));
        let bracketed = bracketed.and_then(|(high, low)| parse_number(low).zip(parse_number(high)));
        if let Some((low, high)) = bracketed.or(own.number("lsb")?.zip(own.number("msb")?)) {
            return Ok(low..high.saturating_add(1));
        } else if let Some(low) = own.number("bitOffset")? {
            return Ok(low..low.saturating_add(field.number("bitWidth")?.unwrap_or(1)));
        }
    }
    Err(format!("the field {} does not say which bits it has", field.name()?))
}

/// Those for reading come first. One with `x` for some of its bits is no single number, and is left out.
fn named_values(field: &Element<'_>) -> Result<Vec<(String, Option<u64>)>> {
    let mut lists = field.members("", &["enumeratedValues"])?;
    lists.sort_by_key(|list| list.text("usage") == Some("write"));
    let mut values = Vec::new();
    for list in lists {
        for value in list.members("", &["enumeratedValue"])? {
            let number = value.text("value").and_then(parse_number);
            if number.is_some() || matches!(value.text("isDefault"), Some("true" | "1")) {
                values.extend(value.text("name").map(|name| (name.to_owned(), number)));
            }
        }
    }
    Ok(values)
}

/// An integer whose fields can be named. Each field's type has the register's size, and so has its access.
fn register_type(layout: &RegisterLayout) -> Type {
    let name = format!("uint{}_t", 8 * layout.size);
    let plain = Type::base(&name, Encoding::Unsigned, layout.size);
    let field = |field: &RegisterField| {
        let named = field
            .values
            .iter()
            .filter_map(|(name, value)| Some(Enumerator { name: name.clone(), value: (*value)?.into() }));
        let enumeration = Enumeration {
            underlying: Some(plain.clone()),
            is_signed: false,
            is_scoped: false,
            enumerators: named.collect(),
        };
        let ty = match enumeration.enumerators.is_empty() {
            true => plain.clone(),
            false => Type::new(TypeKind::Enum(enumeration), Some(&field.name), Some(layout.size)),
        };
        let bit_size = Some(field.bits.end - field.bits.start);
        Field { bit_offset: field.bits.start, bit_size, ..Field::new(&field.name, ty, 0) }
    };
    Type::register(&name, layout.size, layout.fields.iter().map(field).collect())
}
