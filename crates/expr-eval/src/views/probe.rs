//! Finds the parts of a library object, and computes with them in IR.

use std::collections::VecDeque;
use std::ops::{Add, Div, Mul, Rem, Sub};

use scry_symbols::{BaseOffset, Field, Type};

use crate::ir::{Node, Op};
use crate::syntax::ast::BinaryOp;
use crate::types::{self, Machine, TypeExt};
use crate::{Context, Value};

/// How many classes one search may enter. Corrupt types can be circular.
const VISIT_LIMIT: usize = 500;

pub(super) struct Probe<'a> {
    cx: &'a mut dyn Context,
    pub machine: Machine,
}

impl<'a> Probe<'a> {
    pub(super) fn new(cx: &'a mut dyn Context) -> Self {
        Probe { machine: cx.machine(), cx }
    }

    /// The size of a pointer.
    pub(super) fn word_size(&self) -> u64 {
        self.machine.pointer_size()
    }

    pub(super) fn completed(&mut self, ty: &Type) -> Type {
        types::completed(self.cx, ty)
    }

    /// The bases and then the fields of `whole`, with their offsets counted from where its own is.
    pub(super) fn children(&mut self, whole: &Field) -> Vec<Field> {
        let class = self.completed(&whole.ty);
        let members = class.stripped().members();
        let bases = members.bases.iter().filter_map(|base| match base.offset {
            BaseOffset::Fixed(offset) => Some(Field::new("", base.ty.clone(), offset)),
            BaseOffset::Virtual(_) => None,
        });
        let parts = bases.chain(members.fields.iter().cloned());
        parts
            .map(|part| Field { bit_offset: part.bit_offset.wrapping_add(whole.bit_offset), ..part })
            .collect()
    }

    /// The least deeply nested field with one of these names. Bases and anonymous members add no depth,
    /// since it is those that libraries rearrange from one release to the next.
    pub(super) fn field(&mut self, ty: &Type, names: &[&str]) -> Option<Field> {
        let mut pending = VecDeque::from([Field::new("", ty.clone(), 0)]);
        for _ in 0..VISIT_LIMIT {
            for child in self.children(&pending.pop_front()?) {
                if names.contains(&child.name.as_str()) {
                    return Some(Field { ty: self.completed(&child.ty), ..child });
                } else if child.ty.is_composite() && child.name.is_empty() {
                    pending.push_front(child);
                } else if child.ty.is_composite() {
                    pending.push_back(child);
                }
            }
        }
        None
    }

    /// The part of `object` that [`Probe::field`] finds.
    pub(super) fn part(&mut self, object: &Node, names: &[&str]) -> Option<Node> {
        Some(object.clone().field(&self.field(&object.ty, names)?))
    }

    /// The first part of `object`, itself included, whose type passes `test`.
    pub(super) fn first(&mut self, object: &Node, test: impl Fn(&Type) -> bool) -> Option<Node> {
        if test(&object.ty) {
            return Some(object.clone());
        }
        let mut pending = vec![Field::new("", object.ty.clone(), 0)];
        for _ in 0..VISIT_LIMIT {
            let part = pending.pop()?;
            if test(&part.ty) {
                return Some(object.clone().field(&part));
            }
            pending.extend(self.children(&part).into_iter().rev());
        }
        None
    }

    /// The number or pointer in the part with one of these names, whatever wraps it: a compressed
    /// pair, a cell, or a type that only marks a niche.
    pub(super) fn scalar(&mut self, object: &Node, names: &[&str]) -> Option<Node> {
        let part = self.part(object, names)?;
        self.first(&part, |ty| ty.pointee().is_some() || ty.is_integral() && ty.size() != Some(0))
    }

    /// What [`Probe::scalar`] finds, to compute with.
    pub(super) fn word(&mut self, object: &Node, names: &[&str]) -> Option<Word> {
        self.scalar(object, names).map(|scalar| Word::of(self.machine, scalar))
    }

    pub(super) fn constant(&self, number: u64) -> Word {
        Word::constant(self.machine, number)
    }

    pub(super) fn address_of(&self, place: Node) -> Word {
        let pointer = self.machine.pointer_to(&place.ty);
        Word::of(self.machine, place.wrap(Op::AddressOf, pointer))
    }

    /// What a pointer points to.
    pub(super) fn pointee(&mut self, pointer: &Node) -> Option<Node> {
        let target = self.completed(pointer.ty.pointee()?);
        Some(pointer.clone().wrap(Op::Deref, target))
    }

    /// A template's argument, if it is a type whose size is known.
    pub(super) fn argument(&mut self, ty: &Type, index: usize) -> Option<Type> {
        let class = self.completed(ty);
        let argument = self.completed(&class.stripped().members().template_arguments.get(index)?.ty);
        argument.size().map(|_| argument)
    }
}

/// A template's argument, if it is a number.
pub(super) fn numeric_argument(ty: &Type, index: usize) -> Option<u64> {
    ty.stripped().members().template_arguments.get(index)?.value?.try_into().ok()
}

/// IR for an unsigned integer as wide as a pointer.
#[derive(Clone)]
pub(super) struct Word {
    pub node: Node,
    machine: Machine,
}

impl Word {
    pub(super) fn of(machine: Machine, scalar: Node) -> Word {
        Word { node: scalar.wrap(Op::Convert, machine.word(false)), machine }
    }

    pub(super) fn constant(machine: Machine, number: u64) -> Word {
        Word { node: Node::constant(Value::integer(machine, machine.word(false), number.into())), machine }
    }

    pub(super) fn choice(condition: Node, then: Word, otherwise: Word) -> Word {
        Word { node: Node::choice(condition, then.node, otherwise.node), machine: then.machine }
    }

    pub(super) fn compare(self, op: BinaryOp, other: impl Operand) -> Node {
        Node::binary(op, self.node, other.into_node(self.machine), self.machine.named("bool"))
    }

    pub(super) fn is_zero(&self) -> Node {
        self.clone().compare(BinaryOp::Eq, 0)
    }

    pub(super) fn is_set(&self) -> Node {
        self.clone().compare(BinaryOp::Ne, 0)
    }

    pub(super) fn converted(self, ty: Type) -> Node {
        self.node.wrap(Op::Convert, ty)
    }

    pub(super) fn pointer_to(self, target: &Type) -> Node {
        let pointer = self.machine.pointer_to(target);
        self.converted(pointer)
    }

    /// The object at this address.
    pub(super) fn place(self, ty: Type) -> Node {
        self.pointer_to(&ty).wrap(Op::Deref, ty)
    }

    /// The word at this address.
    pub(super) fn load(self) -> Word {
        let machine = self.machine;
        Word { node: self.place(machine.word(false)), machine }
    }
}

/// What a [`Word`] can be combined with.
pub(super) trait Operand {
    fn into_node(self, machine: Machine) -> Node;
}

impl Operand for Word {
    fn into_node(self, _: Machine) -> Node {
        self.node
    }
}

impl Operand for u64 {
    fn into_node(self, machine: Machine) -> Node {
        Word::constant(machine, self).node
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Operand> $operator<T> for Word {
            type Output = Word;

            fn $method(self, other: T) -> Word {
                let Word { node, machine } = self;
                let node = Node::binary(BinaryOp::$operator, node, other.into_node(machine), machine.word(false));
                Word { node, machine }
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div, Rem rem);
