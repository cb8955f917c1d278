//! The parts of a value, a page at a time, for the trees that IDEs show.

use std::ops::Range;

use scry_symbols::{Access, Language};

use crate::check::Checker;
use crate::ir::Node;
use crate::present::{Contents, present};
use crate::program::lowered;
use crate::types::members::{DataMember, data_members};
use crate::types::{self, TypeExt};
use crate::value::rust::{field_label, is_reference};
use crate::value::wide::wide_target;
use crate::views::{Item, Items};
use crate::{Context, Error, FormatOptions, Result, Style, Value, format_or_error};

/// How many references and wrappers are seen through on the way to a value's parts.
const INDIRECTION_LIMIT: usize = 8;

/// A part of a value.
#[derive(Clone, Debug)]
pub struct Child {
    /// Its label: a member's name, `[3]`, a base's name or `*p`.
    pub name: String,
    /// An expression for it, if there is one.
    pub path: Option<String>,
    /// What it is to its parent.
    pub kind: ChildKind,
    /// Its value, or why that cannot be had.
    pub value: Result<Value>,
}

/// What a [`Child`] is to its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChildKind {
    /// A data member.
    Member(Access),
    /// A base class.
    Base,
    /// An element of an array or a sequence.
    Element,
    /// An entry of a map, whose name holds its key.
    Entry,
    /// What a pointer points to.
    Pointee,
}

/// How many children a value has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChildCount {
    /// Their number.
    pub count: u64,
    /// Whether they are elements, which may be too many to fetch at once.
    pub indexed: bool,
    /// What the value is, if its children do not follow from its type alone.
    pub view: Option<ViewKind>,
}

/// What a value with a view is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ViewKind {
    /// Text, which has no children.
    String,
    /// A sequence or a set.
    Array,
    /// Keys with values.
    Map,
    /// Anything else.
    Other,
}

/// Where a value's children come from.
enum Parts {
    None,
    Elements(Value),
    /// The bases and fields of an object, and whether a pointer led to it.
    Members(Value, bool),
    /// What it leads to, and how many times `*` is needed to get there.
    Pointee(Value, usize),
    Labelled(Vec<(String, Value)>),
    Items(Items),
}

fn parts(cx: &mut dyn Context, value: &Value, options: &FormatOptions) -> Result<(Parts, Option<ViewKind>)> {
    let (mut value, mut view, mut through_pointer) = (value.clone(), None, false);
    let mut stars = 1;
    for step in 0..INDIRECTION_LIMIT {
        value = value.with_type(types::completed(cx, value.ty()));
        let ty = value.ty().clone();
        if let Some(presentation) =
            present(cx, &value, options.raw).filter(|_| !through_pointer).transpose()?
        {
            match presentation.contents {
                Contents::Text(_) => return Ok((Parts::None, Some(ViewKind::String))),
                Contents::Array(array) => return Ok((Parts::Elements(array), Some(ViewKind::Array))),
                Contents::Items(items) => {
                    let view = if items.is_map() { ViewKind::Map } else { ViewKind::Array };
                    return Ok((Parts::Items(items), Some(view)));
                }
                Contents::Parts(parts) => return Ok((Parts::Labelled(parts), Some(ViewKind::Other))),
                // `*` goes through a pin and its pointer at once.
                Contents::Inner(inner)
                    if is_reference(inner.ty()) && ty.full_name().starts_with("core::pin::Pin<") =>
                {
                    (value, view) = (inner, Some(ViewKind::Other))
                }
                Contents::Inner(inner) if inner.ty().is_composite() => {
                    stars += usize::from(
                        inner.ty().language() == Language::Rust || wide_target(inner.ty()).is_some(),
                    );
                    (value, view) = (inner, Some(ViewKind::Other))
                }
                Contents::Inner(inner) => return Ok((Parts::Pointee(inner, stars), Some(ViewKind::Other))),
            }
        } else if ty.referent().is_some() || is_reference(&ty) {
            stars += usize::from(is_reference(&ty));
            value = value.deref(cx)?;
        } else if let Some(target) =
            ty.pointee().filter(|target| !target.is_void() && target.signature().is_none())
        {
            // A null or missing pointer still has children, each of which says why it has no value.
            let target = types::completed(cx, target);
            let missing = value.missing().unwrap_or(scry_symbols::Unavailable::OptimizedOut);
            let object = value.deref(cx).unwrap_or_else(|_| Value::unavailable(target.clone(), missing));
            if !target.is_composite() || present(cx, &object, options.raw).is_some() {
                return Ok((Parts::Pointee(object, stars), view));
            }
            (value, through_pointer) = (object, true);
        } else if ty.as_array().is_some() {
            return Ok((Parts::Elements(value), view));
        } else if let Some((_, fields)) = value.variant(cx).transpose()? {
            return Ok((Parts::Members(fields, through_pointer), Some(ViewKind::Other)));
        } else if ty.is_composite() {
            // An object that was not reached by address may be a base, which must not turn back into its whole.
            let whole = if options.object && step > 0 { value.most_derived(cx) } else { None };
            return Ok((Parts::Members(whole.unwrap_or(value), through_pointer), view));
        } else {
            break;
        }
    }
    Ok((Parts::None, view))
}

/// The data members that are worth a row: not the vtable pointer, and not padding.
fn visible_members<'a>(object: &'a Value, options: &FormatOptions) -> Vec<DataMember<'a>> {
    let mut members = data_members(object.ty());
    members.retain(|member| match member {
        DataMember::Field(field) => {
            !field.name.starts_with("_vptr") && (!field.name.is_empty() || field.ty.is_composite())
        }
        DataMember::Static(_) => options.static_members,
    });
    members
}

/// Counts a value's children. As in GDB, those of a pointer to a structure are the structure's members.
pub fn count_children(cx: &mut dyn Context, value: &Value, options: &FormatOptions) -> Result<ChildCount> {
    let (parts, view) = parts(cx, value, options)?;
    let count = match &parts {
        Parts::None => 0,
        Parts::Elements(array) => array.ty().length().unwrap_or(0),
        Parts::Members(object, _) => {
            (object.ty().stripped().members().bases.len() + visible_members(object, options).len()) as u64
        }
        Parts::Pointee(..) => 1,
        Parts::Labelled(parts) => parts.len() as u64,
        Parts::Items(items) => items.count,
    };
    Ok(ChildCount { count, indexed: matches!(parts, Parts::Elements(_) | Parts::Items(_)), view })
}

/// Those of a value's children whose indices are in `range`. `path` is an expression for the value.
pub fn children(
    cx: &mut dyn Context,
    value: &Value,
    path: &str,
    range: Range<u64>,
    options: &FormatOptions,
) -> Result<Vec<Child>> {
    let parent = if path.chars().all(|c| c.is_alphanumeric() || "_$.[]".contains(c)) {
        path.to_owned()
    } else {
        format!("({path})")
    };
    let all = match parts(cx, value, options)?.0 {
        Parts::None => Vec::new(),
        Parts::Pointee(object, stars) => {
            let name = format!("{}{parent}", "*".repeat(stars));
            vec![Child { path: Some(name.clone()), name, kind: ChildKind::Pointee, value: Ok(object) }]
        }
        Parts::Members(object, through_pointer) => members(cx, &object, &parent, through_pointer, options),
        Parts::Labelled(parts) => {
            parts.into_iter().map(|(name, value)| labelled(&parent, name, value)).collect()
        }
        Parts::Items(items) => {
            let page = (range.start..).zip(items.page(cx, range));
            return Ok(page.map(|(index, each)| item(cx, &parent, index, each, options)).collect());
        }
        Parts::Elements(array) => {
            let element = |index: u64| {
                let (name, value) = (format!("[{index}]"), array.element(index.into()));
                let value = value.map(|element| element.unless_hazardous(cx));
                let child =
                    Child { path: Some(format!("{parent}{name}")), name, kind: ChildKind::Element, value };
                if cx.cancelled() { Err(Error::cancelled()) } else { Ok(child) }
            };
            return (range.start..range.end.min(array.ty().length().unwrap_or(0))).map(element).collect();
        }
    };
    Ok((0..).zip(all).filter(|(index, _)| range.contains(index)).map(|(_, child)| child).collect())
}

fn labelled(parent: &str, name: String, value: Value) -> Child {
    let path = match name.as_str() {
        "[contained value]" => Some(format!("*{parent}")),
        "first" | "second" | "get()" => Some(format!("{parent}.{name}")),
        _ => name.starts_with('[').then(|| format!("{parent}{name}")),
    };
    Child { name, path, kind: ChildKind::Member(Access::Public), value: Ok(value) }
}

fn item(
    cx: &mut dyn Context,
    parent: &str,
    index: u64,
    item: Result<Item>,
    options: &FormatOptions,
) -> Child {
    let Ok(Item { key: Some(key), value }) = item else {
        let name = format!("[{index}]");
        let value = item.map(|item| item.value);
        return Child { path: Some(format!("{parent}{name}")), name, kind: ChildKind::Element, value };
    };
    let options =
        FormatOptions { style: Style::Nested, letter: None, radix: None, pretty: false, ..options.clone() };
    let key = format_or_error(cx, &Ok(key), &options);
    let is_literal = key.parse::<i128>().is_ok() || key.starts_with('"') && key.ends_with('"');
    let path = is_literal.then(|| format!("{parent}[{key}]"));
    Child { name: format!("[{key}]"), path, kind: ChildKind::Entry, value: Ok(value) }
}

fn members(
    cx: &mut dyn Context,
    object: &Value,
    parent: &str,
    through_pointer: bool,
    options: &FormatOptions,
) -> Vec<Child> {
    let arrow = through_pointer && types::language_for(cx, object.ty()) != Language::Rust;
    let access = |name: &str| format!("{parent}{}{name}", if arrow { "->" } else { "." });
    let mut children = Vec::new();
    for base in &object.ty().stripped().members().bases {
        let path = base.ty.stripped().name().filter(|name| !name.contains('<')).map(access);
        let path = path.unwrap_or_else(|| {
            format!("({} &) {}{parent}", base.ty.full_name(), if through_pointer { "*" } else { "" })
        });
        let name = base.ty.full_name().to_owned();
        children.push(Child { name, path: Some(path), kind: ChildKind::Base, value: object.base(cx, base) });
    }
    for member in visible_members(object, options) {
        let field = match member {
            DataMember::Field(field) => field,
            DataMember::Static(member) => {
                let (name, kind) = (member.name.clone(), ChildKind::Member(member.access));
                let value = lowered(cx, |checker| checker.static_data(object.ty().stripped(), member));
                children.push(Child { path: Some(access(&name)), name, kind, value });
                continue;
            }
        };
        let (name, path) = match (field_label(field), field.ty.shape()) {
            // The members of an anonymous member are reached through its parent.
            ("", scry_symbols::TypeKind::Composite(scry_symbols::CompositeKind::Union)) => {
                ("<anonymous union>", parent.to_owned())
            }
            ("", _) => ("<anonymous struct>", parent.to_owned()),
            (name, _) => (name, access(name)),
        };
        let path = (!options.raw || !Checker::new(cx).is_hidden(Node::constant(object.clone()), field))
            .then_some(path);
        let value = Ok(object.field(field).unless_hazardous(cx));
        children.push(Child { name: name.to_owned(), path, kind: ChildKind::Member(field.access), value });
    }
    children
}
