//! What expressions can do with a view, none of which runs the program.

use scry_symbols::{BaseOffset, Type};

use super::collection::{Collection, Items, Kind};
use super::compare::Wanted;
use super::probe::Word;
use super::span::Span;
use super::{Shape, Title, View, recognise};
use crate::check::Checker;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::present::{Contents, present};
use crate::syntax::Dialect;
use crate::types::{self, DEPTH_LIMIT, TypeExt};
use crate::value::text::Units;
use crate::{Context, Error, FormatOptions, Result, Style, Value, format_or_error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Operation<'a> {
    Index,
    Deref,
    /// Use as a condition.
    Truth,
    /// Use where a number or a pointer is needed.
    Operand,
    Method(&'a str),
}

impl Operation<'_> {
    /// The member with which a class that derives from a container would replace the operation.
    fn member(&self) -> &str {
        match self {
            Operation::Index => "operator[]",
            Operation::Deref => "operator*",
            Operation::Truth | Operation::Operand => "operator bool",
            Operation::Method(name) => name,
        }
    }
}

/// What is asked of a container, under any of its names in either language.
enum Query {
    Length,
    IsEmpty,
    First,
    Last,
    At(Node),
    Contains(Node),
    Count(Node),
}

impl Query {
    fn of(method: &str, arguments: &[Node]) -> Option<Query> {
        Some(match (method, arguments) {
            ("size" | "length" | "len", []) => Query::Length,
            ("empty" | "is_empty", []) => Query::IsEmpty,
            ("front" | "first", []) => Query::First,
            ("back" | "last", []) => Query::Last,
            ("operator[]" | "at" | "get" | "test", [key]) => Query::At(key.clone()),
            ("contains" | "contains_key", [key]) => Query::Contains(key.clone()),
            ("count", [key]) => Query::Count(key.clone()),
            _ => return None,
        })
    }
}

/// Lowers an operation on `object`, if it has a view that offers that.
pub(crate) fn operate(
    checker: &mut Checker,
    operation: Operation,
    object: &Node,
    arguments: &[Node],
) -> Result<Option<Node>> {
    let Some(part) = viewed_part(checker, object, operation.member(), DEPTH_LIMIT) else { return Ok(None) };
    let object = part.const_if(checker.passes_const(object));
    let is_const = checker.dialect == Dialect::Cpp && super::cpp::has_const_contents(&object.ty);
    let arguments: Vec<_> = arguments.iter().map(|argument| unborrowed(checker, argument)).collect();
    let mut is_offered = false;
    let node = checker.sharing(object, |checker, object| {
        let lowered =
            view_of(checker, &object).map(|view| lower(checker, view, operation, &object, &arguments));
        let lowered = lowered.transpose()?.flatten();
        is_offered = lowered.is_some();
        Ok(lowered.unwrap_or(object))
    })?;
    Ok(is_offered.then(|| if is_const { read_only(checker, operation, node) } else { node }))
}

/// The result of an operation on a container whose contents are `const`.
fn read_only(checker: &Checker, operation: Operation, result: Node) -> Node {
    match (operation.member(), result.ty.pointee()) {
        ("data" | "begin" | "end", Some(element)) => {
            Node { ty: checker.machine.pointer_to(&types::constant(element)), ..result }
        }
        ("operator[]" | "operator*" | "at" | "front" | "back" | "top" | "value", _) => result.const_if(true),
        ("begin" | "find", _) if result.ty.is_composite() => result.const_if(true),
        (name, _) => result.const_if(name.starts_with("get<")),
    }
}

/// Whether `object` is of a C++ library type whose equality involves none of the program's own code.
pub(crate) fn compares_by_content(cx: &mut dyn Context, object: &Node) -> bool {
    super::cpp::is_wholly_standard(&object.ty) && recognise(cx, object).is_some()
}

/// Whether `object` is of a library's string type.
pub(crate) fn is_string(cx: &mut dyn Context, object: &Node) -> bool {
    recognise(cx, object).is_some_and(|view| matches!(view.shape, Shape::Span(Span { is_text: true, .. })))
}

/// Whether `object` is an iterator to which a pointer's arithmetic and order do not apply.
pub(crate) fn moves_its_own_way(cx: &mut dyn Context, object: &Node) -> bool {
    recognise(cx, object).is_some_and(|view| matches!(view.shape, Shape::Wrapper(it) if it.moves_its_own_way))
}

/// `then` if `condition` holds, and otherwise an error.
pub(super) fn require(condition: Node, otherwise: impl Into<String>, then: Node) -> Node {
    let error = Error::new(otherwise);
    let failure = Node::failure(Type::void(), Vec::new(), move |_, _| Err(error.clone()));
    Node::block(vec![Node::choice(condition, Node::block(Vec::new()), failure), then])
}

/// In Rust, arrays have the methods of slices.
fn view_of(checker: &mut Checker, object: &Node) -> Option<View> {
    match object.ty.length().filter(|_| checker.dialect == Dialect::Rust) {
        Some(length) => {
            let span = Span::inline(object.clone(), Word::constant(checker.machine, length))?;
            Some(span.titled(Title::new("array", super::Wording::Bare)))
        }
        None => recognise(checker.cx, object),
    }
}

/// `object` or the base of it that has a view, unless a class on the way defines `member` itself.
fn viewed_part(checker: &mut Checker, object: &Node, member: &str, depth: usize) -> Option<Node> {
    if view_of(checker, object).is_some() {
        return Some(object.clone());
    }
    let class = object.ty.stripped().members();
    let base = class.bases.first().filter(|_| class.methods.iter().all(|method| method.name != member))?;
    let BaseOffset::Fixed(offset) = base.offset else { return None };
    viewed_part(checker, &object.clone().at(offset, base.ty.clone()), member, depth.checked_sub(1)?)
}

/// Rust passes keys by reference. Taking that away spares placing a temporary in the program.
fn unborrowed(checker: &Checker, argument: &Node) -> Node {
    match &argument.op {
        Op::AddressOf(inner) | Op::InMemory(inner) if checker.dialect == Dialect::Rust => {
            unborrowed(checker, inner)
        }
        _ => argument.clone(),
    }
}

fn lower(
    checker: &mut Checker,
    view: View,
    operation: Operation,
    object: &Node,
    arguments: &[Node],
) -> Result<Option<Node>> {
    let View { title, shape, accessors, synonym } = view;
    let method = synonym
        .filter(|(name, _)| *name == operation.member())
        .map_or(operation.member(), |(_, usual)| usual);
    let accessor =
        |name: &str| accessors.iter().find(|(other, _)| other == name).map(|(_, node)| node.clone());
    if let (Some(result), []) = (accessor(method), arguments) {
        return Ok(Some(result));
    }
    let arguments = match (&shape, arguments) {
        (Shape::Collection(Collection { key: Some(ty), kind, .. }), [key])
            if matches!(kind, Kind::Map(_)) || operation != Operation::Index =>
        {
            &[as_key(checker, key.clone(), ty)?]
        }
        _ => arguments,
    };
    Ok(match (shape, Query::of(method, arguments)) {
        (Shape::Span(span), Some(query)) => Some(query_span(checker, &span, &title, object, query)?),
        (Shape::Span(span), None) => span_method(checker, &span, object, method, arguments),
        (Shape::Collection(collection), Some(query)) => {
            query_collection(checker, collection, title, query, method)?
        }
        (Shape::Collection(collection), None) => iterator(collection, title, method, arguments),
        (Shape::Wrapper(wrapper), _) => match (operation, wrapper.operand, arguments) {
            (Operation::Deref, ..) => wrapper.target,
            (Operation::Truth, operand, _) => wrapper.truth.or(operand),
            (Operation::Operand, operand, _) => operand,
            (Operation::Index, ..) if wrapper.moves_its_own_way => None,
            (Operation::Index, Some(pointer), [index]) => Some(checker.index(pointer, index.clone())?),
            (Operation::Index, None, [index]) if accessor("get<0>").is_some() => {
                accessor(&format!("get<{}>", checker.peek(index)?.to_integer(checker.cx)?))
            }
            _ => None,
        },
    })
}

/// A number, a pointer or an array as C++ passes it for a key of type `ty`.
/// A literal is still matched by its characters.
fn as_key(checker: &mut Checker, key: Node, ty: &Type) -> Result<Node> {
    let is_literal = matches!(&key.op, Op::Constant(value) if value.address().is_none());
    let decays = key.ty.as_array().is_some() && ty.pointee().is_some() && !is_literal;
    let is_class_pointer = |ty: &Type| ty.pointee().is_some_and(TypeExt::is_composite);
    if decays
        || is_class_pointer(&key.ty) && is_class_pointer(ty)
        || key.ty.is_arithmetic() && ty.is_arithmetic()
    {
        checker.convert(key, ty)
    } else {
        Ok(key)
    }
}

fn query_span(
    checker: &mut Checker,
    span: &Span,
    title: &Title,
    object: &Node,
    query: Query,
) -> Result<Node> {
    let length = span.length.clone();
    let unless_empty =
        |index| require(length.is_set(), format!("The {} is empty.", title.name), span.element(index));
    Ok(match query {
        Query::Length => length.converted(checker.size_type()),
        Query::IsEmpty => length.is_zero(),
        Query::First => unless_empty(Word::constant(checker.machine, 0)),
        Query::Last => unless_empty(length.clone() - 1),
        Query::At(index) => span.element(Word::of(checker.machine, checker.bounded(index, length.node)?)),
        Query::Contains(part) if span.is_text => {
            text_test(checker, object, part, |text, part| position(text, part).is_some())
        }
        Query::Contains(wanted) => checker.predicate(vec![object.clone(), wanted], |cx, values| {
            Ok(count_in_array(cx, &values[0], &values[1], 1)? > 0)
        }),
        Query::Count(wanted) => counting(checker, vec![object.clone(), wanted], |cx, values| {
            count_in_array(cx, &values[0], &values[1], u64::MAX)
        }),
    })
}

fn span_method(
    checker: &Checker,
    span: &Span,
    object: &Node,
    method: &str,
    arguments: &[Node],
) -> Option<Node> {
    let pointer = |index| Node {
        ty: checker.machine.pointer_to(&span.element),
        ..checker.address_of(span.element(index))
    };
    Some(match (method, arguments) {
        ("data" | "c_str" | "as_ptr" | "begin", []) => pointer(Word::constant(checker.machine, 0)),
        ("end", []) => pointer(span.length.clone()),
        ("as_str" | "as_slice", []) => object.clone(),
        ("find", [part]) if span.is_text && checker.dialect != Dialect::Rust => {
            counting(checker, vec![object.clone(), part.clone()], |cx, values| {
                let (text, part) = text_and_part(cx, values)?;
                Ok(position(&text, &part).map_or(u64::MAX, |start| start as u64))
            })
        }
        ("starts_with", [part]) if span.is_text => {
            text_test(checker, object, part.clone(), <[u32]>::starts_with)
        }
        ("ends_with", [part]) if span.is_text => text_test(checker, object, part.clone(), <[u32]>::ends_with),
        _ => return None,
    })
}

/// Applies `test` to a string and a part that is looked for in it.
fn text_test(checker: &Checker, text: &Node, part: Node, test: fn(&[u32], &[u32]) -> bool) -> Node {
    checker.predicate(vec![text.clone(), part], move |cx, values| {
        text_and_part(cx, values).map(|(text, part)| test(&text, &part))
    })
}

fn position(text: &[u32], part: &[u32]) -> Option<usize> {
    (0..=text.len()).find(|&start| text[start..].starts_with(part))
}

/// The code units of a string, and those of another or of one character.
fn text_and_part(cx: &mut dyn Context, values: &[Value]) -> Result<(Vec<u32>, Vec<u32>)> {
    let (text, part) = (Units::whole(cx, &values[0])?, &values[1]);
    let part = match part.ty().is_character().then(|| part.to_bits(cx)).transpose()? {
        Some(code) => match char::from_u32(code as u32).filter(|_| part.ty().size() > Some(text.width)) {
            Some(character) if text.width == 1 => character.to_string().bytes().map(u32::from).collect(),
            _ => vec![code as u32],
        },
        None => Units::whole(cx, part)?.units,
    };
    Ok((text.units, part))
}

fn count_in_array(cx: &mut dyn Context, object: &Value, wanted: &Value, limit: u64) -> Result<u64> {
    let array = match present(cx, object, false).transpose()?.map(|presentation| presentation.contents) {
        Some(Contents::Array(array) | Contents::Text(array)) => array,
        _ => object.clone(),
    };
    let (wanted, mut count) = (Wanted::new(cx, wanted)?, 0);
    for index in 0..array.ty().length().unwrap_or(0) {
        count += u64::from(wanted.equals(cx, &array.element(index.into())?)?);
        if count == limit {
            break;
        }
    }
    Ok(count)
}

fn counting(
    checker: &Checker,
    arguments: Vec<Node>,
    count: impl Fn(&mut dyn Context, &[Value]) -> Result<u64> + 'static,
) -> Node {
    let ty = checker.size_type();
    Node::intrinsic(ty.clone(), arguments, move |cx, values| {
        Ok(Value::integer(cx.machine(), ty.clone(), count(cx, values)?.into()))
    })
}

fn query_collection(
    checker: &mut Checker,
    collection: Collection,
    title: Title,
    query: Query,
    method: &str,
) -> Result<Option<Node>> {
    let (element, is_map) = (collection.element.clone(), matches!(collection.kind, Kind::Map(_)));
    // A set can be indexed by position, but Rust's `get` takes a key.
    let is_keyed = is_map || method == "get" && matches!(collection.kind, Kind::Set(_));
    // The operands are the roots, and then any argument.
    let mut operands = collection.roots.clone();
    let last = operands.len();
    let name = title.name.clone();
    let items = move |cx: &mut dyn Context, values: &[Value]| collection.items(cx, &title, &values[..last]);
    if let Query::At(key) | Query::Contains(key) | Query::Count(key) = &query {
        let is_position = matches!(query, Query::At(_)) && !is_keyed;
        operands.push(if is_position { checker.integer_operand(key.clone())? } else { key.clone() });
    }
    // Bits have no address.
    let is_place = matches!(query, Query::First | Query::Last | Query::At(_))
        && checker.dialect == Dialect::Cpp
        && !element.is_bool();
    let result = match query {
        Query::Length => counting(checker, operands, move |cx, values| Ok(items(cx, values)?.count)),
        Query::IsEmpty => checker.predicate(operands, move |cx, values| Ok(items(cx, values)?.count == 0)),
        Query::Contains(_) => checker.predicate(operands, move |cx, values| {
            Ok(!items(cx, values)?.matching(cx, &values[last], 1)?.is_empty())
        }),
        Query::Count(_) => counting(checker, operands, move |cx, values| {
            let items = items(cx, values)?;
            let most = if name.contains("multi") || items.is_sequence() { usize::MAX } else { 1 };
            Ok(items.matching(cx, &values[last], most)?.len() as u64)
        }),
        Query::First | Query::Last if is_map => return Ok(None),
        Query::First | Query::Last => {
            let is_first = matches!(query, Query::First);
            Node::intrinsic(element, operands, move |cx, values| {
                let items = items(cx, values)?;
                let Some(end) = items.count.checked_sub(1) else { bail!("The {name} is empty.") };
                nth(cx, &items, if is_first { 0 } else { end.into() })
            })
        }
        Query::At(_) if is_keyed => Node::intrinsic(element, operands, move |cx, values| {
            let Some(found) = items(cx, values)?.matching(cx, &values[last], 1)?.pop() else {
                let options = FormatOptions { style: Style::Nested, ..FormatOptions::default() };
                bail!("The {name} has no key {}.", format_or_error(cx, &Ok(values[last].clone()), &options));
            };
            Ok(found)
        }),
        Query::At(_) => Node::intrinsic(element, operands, move |cx, values| {
            let (items, index) = (items(cx, values)?, values[last].to_integer(cx)?);
            nth(cx, &items, index)
        }),
    };
    let ty = result.ty.clone();
    Ok(Some(if is_place { checker.address_of(result).wrap(Op::Deref, ty) } else { result }))
}

/// C++'s `begin`, `end` and `find`.
fn iterator(collection: Collection, title: Title, method: &str, arguments: &[Node]) -> Option<Node> {
    let iteration = collection.iteration.clone()?;
    let is_end = match (method, arguments) {
        ("end" | "cend", []) => true,
        ("begin" | "cbegin", []) | ("find", [_]) => false,
        _ => return None,
    };
    let last = collection.roots.len();
    let operands = [&collection.roots[..], std::slice::from_ref(&iteration.end), arguments].concat();
    Some(Node::intrinsic(iteration.ty.clone(), operands, move |cx, values| {
        let items = collection.items(cx, &title, &values[..last])?;
        let element = match values.get(last + 1) {
            _ if is_end => None,
            Some(key) => items.matching(cx, key, 1)?.pop(),
            None => items.page(cx, 0..1).pop().transpose()?.map(|item| item.value),
        };
        let end = values[last].to_bits(cx)? as u64;
        Ok(iteration.at(cx, element, end))
    }))
}

fn nth(cx: &mut dyn Context, items: &Items, index: i128) -> Result<Value> {
    let position = u64::try_from(index).unwrap_or(u64::MAX);
    match items.page(cx, position..position.saturating_add(1)).pop() {
        Some(item) => Ok(item?.value),
        None => bail!("Index {index} is out of bounds: the length is {}.", items.count),
    }
}
