//! Containers whose elements lie side by side.

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::probe::Word;
use super::{ADDRESS_SPACE, Shape, Title, View, corrupt, ensure, number_of, value_of};
use crate::ir::{Node, Op};
use crate::present::{Contents, Presentation};
use crate::types::{TypeExt, unbounded_array};
use crate::value::storage::read_exact;
use crate::{Context, ErrorKind, Result};

#[derive(Clone)]
pub(super) struct Span {
    /// The elements, as an array of any length.
    pub array: Node,
    pub element: Type,
    pub length: Word,
    /// How many elements it has room for, if it owns them.
    pub capacity: Option<Word>,
    pub is_text: bool,
    /// What else is true of every constructed object.
    pub invariants: Vec<Node>,
}

impl Span {
    pub(super) fn new(start: Word, element: Type, length: Word) -> Span {
        let array = start.place(unbounded_array(element.clone()));
        Span { array, element, length, capacity: None, is_text: false, invariants: Vec::new() }
    }

    /// The elements of an array.
    pub(super) fn inline(array: Node, length: Word) -> Option<Span> {
        let element = array.ty.as_array()?.element.clone();
        Some(Span { array, element, length, capacity: None, is_text: false, invariants: Vec::new() })
    }

    pub(super) fn text(self) -> Span {
        Span { is_text: true, ..self }
    }

    pub(super) fn titled(self, title: Title) -> View {
        View::new(title, Shape::Span(self))
    }

    /// An element, whether or not the index is in range.
    pub(super) fn element(&self, index: Word) -> Node {
        Node::new(Op::Element(Box::new(self.array.clone()), Box::new(index.node)), self.element.clone())
    }

    pub(super) fn present(&self, cx: &mut dyn Context, title: &Title) -> Result<Presentation> {
        let (array, length) = (value_of(cx, &self.array)?, number_of(cx, &self.length.node)?);
        let capacity =
            self.capacity.as_ref().map(|capacity| if_kept(cx, &capacity.node)).transpose()?.flatten();
        if let Some(start) = array.address() {
            self.check(cx, start, length, capacity)?;
        }
        for invariant in &self.invariants {
            ensure(if_kept(cx, invariant)? != Some(0), "its fields contradict each other")?;
        }
        let array = array.at(0, self.element.array(length));
        let contents = if self.is_text { Contents::Text(array) } else { Contents::Array(array) };
        Ok(Presentation::new(title.heading(length, capacity), contents))
    }

    fn check(
        &self,
        cx: &mut dyn Context,
        start: LoadAddress,
        length: u64,
        capacity: Option<u64>,
    ) -> Result<()> {
        let size = self.element.known_size()?;
        let room = capacity.unwrap_or(length);
        for (count, what) in [(length, "length"), (room, "capacity")] {
            if count.checked_mul(size).is_none_or(|bytes| bytes >= ADDRESS_SPACE) {
                return Err(corrupt(format!("its {what} is impossible")));
            }
        }
        ensure(length <= room, "its length is more than its capacity")?;
        // With no room, the pointer is null, or in Rust the alignment.
        if room * size > 0 || capacity.is_some() && start.0.count_ones() > 1 {
            read_exact(cx, start, 1)?;
        }
        if length * size > 0 {
            read_exact(cx, start + (length * size - 1), 1)?;
        }
        Ok(())
    }
}

/// A number that the optimiser may have dropped, and that the elements can be shown without.
fn if_kept(cx: &mut dyn Context, node: &Node) -> Result<Option<u64>> {
    match number_of(cx, node) {
        Err(error) if error.kind() != ErrorKind::Memory => Ok(None),
        number => number.map(Some),
    }
}
