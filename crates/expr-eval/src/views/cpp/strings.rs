//! Strings, in each of their layouts.

use scry_symbols::{Field, Type};

use super::{sequences, standard_name};
use crate::ir::Node;
use crate::syntax::ast::BinaryOp;
use crate::types::{Machine, TypeExt};
use crate::views::probe::{Probe, Word};
use crate::views::span::Span;
use crate::views::{Title, View, Wording};

pub(super) fn string(probe: &mut Probe, object: &Node) -> Option<View> {
    let mut span = match probe.part(object, &["_M_dataplus"]) {
        Some(holder) => gnu_string(probe, object, holder)?,
        None => llvm_string(probe, object)?,
    };
    let terminator = Word::of(probe.machine, span.element(span.length.clone()));
    span.invariants.push(terminator.is_zero());
    Some(span.text().titled(Title::new("std::string", Wording::Bare)))
}

fn gnu_string(probe: &mut Probe, object: &Node, holder: Node) -> Option<Span> {
    // clang may only declare the holder's class, which is then a pointer and an empty allocator.
    let pointer =
        match probe.scalar(object, &["_M_p"]).or_else(|| holder.ty.pointee().map(|_| holder.clone())) {
            Some(pointer) => pointer,
            None => holder.at(0, probe.machine.pointer_to(&probe.argument(&object.ty, 0)?)),
        };
    let unit = pointer.ty.pointee()?.clone();
    let start = Word::of(probe.machine, pointer);
    let (length, capacity) = match probe.word(object, &["_M_string_length"]) {
        Some(length) => {
            let buffer = probe.part(object, &["_M_local_buf"])?;
            let local_capacity = probe.constant(buffer.ty.length()?.checked_sub(1)?);
            let is_local = start.clone().compare(BinaryOp::Eq, probe.address_of(buffer));
            (length, Word::choice(is_local, local_capacity, probe.word(object, &["_M_allocated_capacity"])?))
        }
        // Before C++11 the length, the capacity and a count of owners came before the characters.
        None => {
            let header = start.clone() - 3 * probe.word_size();
            (header.clone().load(), (header + probe.word_size()).load())
        }
    };
    Some(Span { capacity: Some(capacity), ..Span::new(start, unit, length) })
}

fn llvm_string(probe: &mut Probe, object: &Node) -> Option<Span> {
    let (long, short) = (probe.part(object, &["__l"])?, probe.part(object, &["__s"])?);
    let (buffer, size) = (probe.part(&short, &["__data_"])?, probe.word(&short, &["__size_"])?);
    let (is_long, short_length) = match probe.word(&short, &["__is_long_"]) {
        Some(flag) => (flag.is_set(), size),
        // The flag was once a bit of the size: its highest if the characters come first, else its lowest.
        None if probe.field(&short.ty, &["__data_"])?.offset() == 0 => ((size.clone() / 0x80).is_set(), size),
        None => ((size.clone() % 2).is_set(), size / 2),
    };
    let (unit, room) = (buffer.ty.as_array()?.element.clone(), probe.constant(buffer.ty.length()?));
    let start = Word::choice(is_long.clone(), probe.word(&long, &["__data_"])?, probe.address_of(buffer));
    let length = Word::choice(is_long.clone(), probe.word(&long, &["__size_"])?, short_length);
    // Some layouts keep half the capacity, so this is only a bound.
    let bound = Word::choice(is_long, probe.word(&long, &["__cap_"])? * 2, room);
    let invariants = vec![length.clone().compare(BinaryOp::Lt, bound)];
    Some(Span { invariants, ..Span::new(start, unit, length) })
}

pub(super) fn string_view(probe: &mut Probe, object: &Node) -> Option<View> {
    Some(sequences::borrowed(probe, object)?.text().titled(Title::new("std::string_view", Wording::Bare)))
}

/// The layout that libstdc++'s ABI fixes for a string. clang only declares that class, leaving its
/// definition to the library's own debug information, which few people have installed.
pub(crate) fn standard_definition(machine: Machine, declaration: &Type) -> Option<Type> {
    standard_name(declaration).filter(|&name| name == "basic_string")?;
    let name = declaration.full_name();
    let (template, arguments) = name.split_once('<')?;
    let unit =
        machine.c_type(arguments.split(',').next()?).filter(|_| arguments.contains(" std::allocator<"))?;
    let (word, size) = (machine.pointer_size(), machine.named("size_t"));
    let pointer = Field::new("_M_dataplus", machine.pointer_to(&unit), 0);
    match template {
        "std::basic_string" => Some(Type::structure(name, word, vec![pointer])),
        "std::__cxx11::basic_string" => {
            let fields = vec![
                pointer,
                Field::new("_M_string_length", size.clone(), word),
                Field::new("_M_local_buf", unit.array(16 / unit.size()?), 2 * word),
                Field::new("_M_allocated_capacity", size, 2 * word),
            ];
            Some(Type::structure(name, 2 * word + 16, fields))
        }
        _ => None,
    }
}
