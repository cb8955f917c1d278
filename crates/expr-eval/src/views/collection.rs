//! Containers that the debugger walks.

use std::cmp::Ordering;
use std::ops::Range;
use std::rc::Rc;

use scry_symbols::Type;

use super::cpp::Iteration;
use super::cursors::{Cursor, Memory};
use super::probe::Word;
use super::{ADDRESS_SPACE, Shape, Title, View, compare, ensure, value_of};
use crate::error::bail;
use crate::ir::Node;
use crate::present::{Contents, Presentation};
use crate::{Context, Result, Value};

/// An element, or a map's entry.
pub(crate) struct Item {
    pub key: Option<Value>,
    pub value: Value,
}

impl Item {
    /// What it is looked up by.
    fn identity(&self) -> &Value {
        self.key.as_ref().unwrap_or(&self.value)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Sequence,
    Set(Keys),
    Map(Keys),
}

/// What is known of how a set or a map compares its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keys {
    /// By value, and it keeps the least first.
    Ascending,
    /// By value.
    Plain,
    /// With a function of the program's.
    Custom,
}

type Open = Rc<dyn Fn(&mut Memory, &[u64]) -> Result<Box<dyn Cursor>>>;

#[derive(Clone)]
pub(super) struct Collection {
    pub kind: Kind,
    /// The type of an element, or of a map's values.
    pub element: Type,
    /// The words of the object that a walk starts from.
    pub roots: Vec<Node>,
    pub iteration: Option<Iteration>,
    /// The type to which C++ converts a key before it searches.
    pub key: Option<Type>,
    open: Open,
}

impl Collection {
    /// A collection that `open` checks and starts to walk, given the values of `roots`.
    pub(super) fn new<const N: usize>(
        kind: Kind,
        element: Type,
        roots: [Word; N],
        open: impl Fn(&mut Memory, [u64; N]) -> Result<Box<dyn Cursor>> + 'static,
    ) -> Collection {
        let open: Open =
            Rc::new(move |memory, words| open(memory, std::array::from_fn(|index| words[index])));
        Collection {
            kind,
            element,
            roots: roots.map(|root| root.node).into(),
            iteration: None,
            key: None,
            open,
        }
    }

    pub(super) fn iterated(self, iteration: Iteration) -> Collection {
        Collection { iteration: Some(iteration), ..self }
    }

    pub(super) fn keyed_by(self, key: Option<Type>) -> Collection {
        Collection { key, ..self }
    }

    pub(super) fn titled(self, title: Title) -> View {
        View::new(title, Shape::Collection(self))
    }

    /// The items of the object whose roots have these values.
    pub(super) fn items(&self, cx: &mut dyn Context, title: &Title, roots: &[Value]) -> Result<Items> {
        let roots = roots.iter().map(|root| Ok(root.to_bits(cx)? as u64)).collect::<Result<Vec<_>>>()?;
        let blame = title.blame(cx);
        let count = (self.open)(&mut Memory::new(cx), &roots).map_err(blame)?.length();
        ensure(count < ADDRESS_SPACE, "its size is impossible").map_err(blame)?;
        Ok(Items { count, kind: self.kind, title: title.clone(), roots, open: self.open.clone() })
    }

    pub(super) fn present(&self, cx: &mut dyn Context, title: &Title) -> Result<Presentation> {
        let roots = self.roots.iter().map(|root| value_of(cx, root)).collect::<Result<Vec<_>>>();
        let roots = roots.map_err(title.blame(cx))?;
        let items = self.items(cx, title, &roots)?;
        Ok(Presentation::new(title.heading(items.count, None), Contents::Items(items)))
    }
}

/// The contents of a collection, which are read a page at a time.
pub(crate) struct Items {
    pub count: u64,
    kind: Kind,
    title: Title,
    roots: Vec<u64>,
    open: Open,
}

impl Items {
    pub(crate) fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub(crate) fn is_sequence(&self) -> bool {
        self.kind == Kind::Sequence
    }

    /// Whether two collections hold equal items: in the same order, unless they are hash tables.
    pub(crate) fn equals(
        &self,
        cx: &mut dyn Context,
        other: &Items,
        equal: &dyn Fn(&mut dyn Context, &Value, &Value) -> Result<bool>,
    ) -> Result<bool> {
        let mut same = self.count == other.count;
        let in_order =
            matches!(self.kind, Kind::Sequence | Kind::Set(Keys::Ascending) | Kind::Map(Keys::Ascending));
        let mut cursor = (other.open)(&mut Memory::new(cx), &other.roots)?;
        self.walk(cx, 0..if same { self.count } else { 0 }, |cx, item| {
            same = if in_order {
                let twin = cursor.next(&mut Memory::new(cx))?;
                equal(cx, item.identity(), twin.identity())? && equal(cx, &item.value, &twin.value)?
            } else {
                let mut occurrences = |items: &Items| -> Result<usize> {
                    let twins = items.matching(cx, item.identity(), usize::MAX)?;
                    twins.iter().map(|twin| Ok(usize::from(equal(cx, &item.value, twin)?))).sum()
                };
                let theirs = occurrences(other)?;
                theirs > 0 && (!self.title.name.contains("multi") || theirs == occurrences(self)?)
            };
            Ok(same)
        })?;
        Ok(same)
    }

    /// The items in `range`. A failure ends the page.
    pub(crate) fn page(&self, cx: &mut dyn Context, range: Range<u64>) -> Vec<Result<Item>> {
        let mut page = Vec::new();
        let walked = self.walk(cx, range, |_, item| {
            page.push(Ok(item));
            Ok(true)
        });
        page.extend(walked.err().map(Err));
        page
    }

    /// Visits the items in `range` for as long as `visit` says to.
    fn walk(
        &self,
        cx: &mut dyn Context,
        range: Range<u64>,
        mut visit: impl FnMut(&mut dyn Context, Item) -> Result<bool>,
    ) -> Result<()> {
        let range = range.start.min(self.count)..range.end.min(self.count);
        let blame = self.title.blame(cx);
        let memory = &mut Memory::new(cx);
        let mut cursor = (self.open)(memory, &self.roots).map_err(blame)?;
        cursor.skip(memory, range.start).map_err(blame)?;
        for _ in range {
            let item = cursor.next(memory).map_err(blame)?;
            if !visit(memory.context()?, item)? {
                break;
            }
        }
        Ok(())
    }

    /// The values of the first `limit` items that are equal to `wanted`, or whose keys are.
    pub(super) fn matching(&self, cx: &mut dyn Context, wanted: &Value, limit: usize) -> Result<Vec<Value>> {
        let wanted = compare::Wanted::new(cx, wanted)?;
        if limit == 1
            && let Some(found) = self.descend(cx, &wanted)?
        {
            return Ok(found);
        }
        let mut found = Vec::new();
        self.walk(cx, 0..self.count, |cx, item| {
            if wanted.equals(cx, item.identity())? {
                found.push(item.value);
            }
            Ok(found.len() < limit)
        })?;
        if found.is_empty() && matches!(self.kind, Kind::Set(Keys::Custom) | Kind::Map(Keys::Custom)) {
            let name = &self.title.name;
            bail!("No key is identical, and only the program's own code can compare this {name}'s keys.");
        }
        Ok(found)
    }

    /// Searches a sorted tree from its root, if this is one and its keys have an order that we know.
    fn descend(&self, cx: &mut dyn Context, wanted: &compare::Wanted) -> Result<Option<Vec<Value>>> {
        if !matches!(self.kind, Kind::Set(Keys::Ascending) | Kind::Map(Keys::Ascending)) {
            return Ok(None);
        }
        let memory = &mut Memory::new(cx);
        let mut is_ordered = true;
        let mut order = |cx: &mut dyn Context, item: &Item| {
            let order = wanted.order(cx, item.identity())?;
            is_ordered &= order.is_some();
            Ok(order.unwrap_or(Ordering::Equal))
        };
        let found = (self.open)(memory, &self.roots)?.search(memory, &mut order);
        let found = found.transpose()?.filter(|_| is_ordered);
        Ok(found.map(|item| item.into_iter().map(|item| item.value).collect()))
    }
}
