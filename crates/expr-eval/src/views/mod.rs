//! Views of the standard libraries of C++ and Rust.
//!
//! A view is recognised from a type's name and the members that it has, never from a library's version.
//! It describes an object in IR, so that one description serves printing, which runs that IR at once,
//! and expressions, which embed it. Nothing here calls into the program.
//!
//! - A [`Span`] has its elements side by side. Its operations are plain loads, which the JIT can compile.
//! - A [`Collection`] is walked by the debugger with a cursor, only as far as is asked for.
//! - A [`Wrapper`] stands for one value or a few, as a smart pointer or a tuple does.
//!
//! A variable is in scope before it is constructed, so any bytes may turn up. Each view checks what its
//! library guarantees, and says when that does not hold.

mod collection;
mod compare;
mod cpp;
mod cursors;
mod operate;
mod probe;
mod rust;
mod span;

use collection::Collection;
pub(crate) use collection::{Item, Items};
pub(crate) use cpp::standard_definition;
pub(crate) use operate::{Operation, compares_by_content, is_string, moves_its_own_way, operate};
use probe::Probe;
use scry_symbols::Language;
use span::Span;

use crate::interpret::Interpreter;
use crate::ir::Node;
use crate::present::{Contents, Presentation};
use crate::types::TypeExt;
use crate::{Context, Error, ErrorKind, Result, Value};

/// No container has more bytes than this, which is all that a process can address.
const ADDRESS_SPACE: u64 = 1 << 47;

/// How one object of a library type is shown and used.
struct View {
    title: Title,
    shape: Shape,
    /// What methods without arguments yield, beyond those that every container has.
    accessors: Vec<(String, Node)>,
    /// Its own name for one of the methods that every container has, and the usual name.
    synonym: Option<(&'static str, &'static str)>,
}

enum Shape {
    Span(Span),
    Collection(Collection),
    Wrapper(Wrapper),
}

type Show = Box<dyn FnOnce(&mut dyn Context, &str) -> Result<Presentation>>;

struct Wrapper {
    /// What `*` and `->` lead to.
    target: Option<Node>,
    /// What it is as a condition.
    truth: Option<Node>,
    /// The number or pointer that it converts to.
    operand: Option<Node>,
    /// Whether it is an iterator that does not move as that pointer would, so that only equality carries over.
    moves_its_own_way: bool,
    /// Presents it, given its name.
    show: Show,
}

/// A type's name, and how its heading gives its size.
#[derive(Clone)]
struct Title {
    name: String,
    wording: Wording,
}

#[derive(Clone, Copy)]
enum Wording {
    /// It has no heading.
    Bare,
    /// `std::vector of length 3, capacity 4`
    Length,
    /// `std::map with 2 elements`
    Elements,
    /// `Vec(size=3)`
    Size,
}

impl Title {
    fn new(name: impl Into<String>, wording: Wording) -> Title {
        Title { name: name.into(), wording }
    }

    fn heading(&self, length: u64, capacity: Option<u64>) -> String {
        let name = &self.name;
        match (self.wording, capacity) {
            (Wording::Bare, _) => String::new(),
            (Wording::Length, Some(capacity)) => format!("{name} of length {length}, capacity {capacity}"),
            (Wording::Length, None) => format!("{name} of length {length}"),
            (Wording::Elements, _) if length == 1 => format!("{name} with 1 element"),
            (Wording::Elements, _) => format!("{name} with {length} elements"),
            (Wording::Size, _) => format!("{name}(size={length})"),
        }
    }

    /// Turns a failure to read an object into a statement about the object.
    fn blame(&self, cx: &dyn Context) -> impl Fn(Error) -> Error + Copy + use<'_> {
        let cause = if cx.omits_memory() {
            "is not all in the dump, or is corrupt"
        } else {
            "is uninitialised or corrupt"
        };
        move |error| match error.kind() {
            ErrorKind::Memory => corrupt(format!("{} {cause} ({error})", self.name)),
            _ => error,
        }
    }
}

impl View {
    fn new(title: Title, shape: Shape) -> View {
        View { title, shape, accessors: Vec::new(), synonym: None }
    }

    fn wrapper(
        name: impl Into<String>,
        show: impl FnOnce(&mut dyn Context, &str) -> Result<Presentation> + 'static,
    ) -> View {
        let wrapper = Wrapper {
            target: None,
            truth: None,
            operand: None,
            moves_its_own_way: false,
            show: Box::new(show),
        };
        View::new(Title::new(name, Wording::Bare), Shape::Wrapper(wrapper))
    }

    /// A wrapper that is shown as its name and the one value that it holds.
    fn holding(name: impl Into<String>, inner: Node) -> View {
        View::wrapper(name, move |cx, name| {
            Ok(Presentation::new(name, Contents::Inner(value_of(cx, &inner)?)))
        })
    }

    /// A wrapper that is shown as its name and these parts.
    fn record(name: impl Into<String>, parts: Vec<(String, Node)>) -> View {
        View::wrapper(name, move |cx, name| {
            let parts = parts.into_iter().map(|(label, part)| Ok((label, value_of(cx, &part)?)));
            Ok(Presentation::new(name, Contents::Parts(parts.collect::<Result<_>>()?)))
        })
    }

    fn leading_to(mut self, target: Node) -> View {
        if let Shape::Wrapper(wrapper) = &mut self.shape {
            wrapper.target = Some(target);
        }
        self
    }

    fn true_if(mut self, truth: Node) -> View {
        if let Shape::Wrapper(wrapper) = &mut self.shape {
            wrapper.truth = Some(truth);
        }
        self
    }

    fn converting_to(mut self, operand: Node) -> View {
        if let Shape::Wrapper(wrapper) = &mut self.shape {
            wrapper.operand = Some(operand);
        }
        self
    }

    fn moving_its_own_way(mut self) -> View {
        if let Shape::Wrapper(wrapper) = &mut self.shape {
            wrapper.moves_its_own_way = true;
        }
        self
    }

    fn with(mut self, methods: &[&str], result: Node) -> View {
        self.accessors.extend(methods.iter().map(|&method| (method.to_owned(), result.clone())));
        self
    }
}

fn recognise(cx: &mut dyn Context, object: &Node) -> Option<View> {
    if !object.ty.is_composite() {
        return None;
    }
    let probe = &mut Probe::new(cx);
    match object.ty.stripped().language() {
        Language::Cpp => cpp::recognise(probe, object),
        Language::Rust => rust::recognise(probe, object),
        // The evaluator makes some types itself.
        _ => cpp::recognise(probe, object).or_else(|| rust::recognise(probe, object)),
    }
}

/// The presentation of `value`, if it is of a library type that has a view.
pub(crate) fn present(cx: &mut dyn Context, value: &Value) -> Option<Result<Presentation>> {
    let View { title, shape, .. } = recognise(cx, &Node::constant(value.clone()))?;
    let presentation = match shape {
        Shape::Span(span) => span.present(cx, &title),
        Shape::Collection(collection) => return Some(collection.present(cx, &title)),
        Shape::Wrapper(wrapper) => (wrapper.show)(cx, &title.name),
    };
    Some(presentation.map_err(title.blame(cx)))
}

/// The error for memory that does not hold what its type promises.
fn corrupt(why: impl Into<String>) -> Error {
    Error::of_kind(ErrorKind::Memory, why)
}

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(corrupt(otherwise)) }
}

fn value_of(cx: &mut dyn Context, node: &Node) -> Result<Value> {
    Interpreter::new(cx, true).run(node)
}

fn number_of(cx: &mut dyn Context, node: &Node) -> Result<u64> {
    Ok(value_of(cx, node)?.to_bits(cx)? as u64)
}
