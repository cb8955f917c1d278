//! Rust's futures. rustc makes an `async` body into an enum with a variant for each `.await`, which holds
//! the variables that are needed afterwards and the future that is waited for.

mod tokio;

use scry_symbols::{SourcePosition, Type, source_name};
use scry_target_api::LoadAddress;

pub use self::tokio::{Task, TaskState, awaited_local_sets, entered_local_set, tokio_runtime, tokio_tasks};
use crate::present::{Contents, Presentation};
use crate::types::TypeExt;
use crate::value::wide::wide_target;
use crate::{Context, Result, Value};

const AWAITED: &str = "__awaitee";
/// A longer chain of awaits is cut short.
const LONGEST_CHAIN: usize = 1000;
/// How many pins and pointers may lie between an `.await` and its future.
const MOST_INDIRECTIONS: usize = 8;

/// One link in a chain of awaits.
pub struct Await {
    /// The `async` function or block, or the type of a future that was written by hand.
    pub name: String,
    /// How far it has got: `suspended`, `not started` and so on. Empty for a future written by hand.
    pub state: &'static str,
    /// The `.await` that it is suspended at, or its first line if it has not started.
    pub position: Option<SourcePosition>,
    /// What it keeps for when it goes on.
    pub variables: Vec<(String, Value)>,
    awaited: Option<Value>,
}

fn is_async_body(ty: &Type) -> bool {
    ty.name().is_some_and(|name| name.starts_with("{async_") && name.contains("_env#"))
        && ty.members().variants.is_some()
}

/// The name of the function that polls an `async` body of this type.
fn poll_name(ty: &Type) -> String {
    let (full, own) = (ty.full_name(), ty.name().unwrap_or_default());
    format!("{}{}", full.strip_suffix(own).unwrap_or_default(), own.replacen("_env#", "#", 1))
}

/// The future behind any pins, references and boxes.
fn unpinned(cx: &mut dyn Context, future: &Value) -> Option<Value> {
    let mut future = future.clone();
    for _ in 0..MOST_INDIRECTIONS {
        let ty = future.ty().stripped().clone();
        future = match &ty.members().fields[..] {
            [pointer] if ty.full_name().starts_with("core::pin::Pin<") => future.field(pointer),
            _ if wide_target(&ty).is_some() => future.deref_wide(cx).ok()?,
            _ => match ty.pointee() {
                Some(target) => future.deref_as(cx, target.clone()).ok()?,
                None => return Some(future),
            },
        };
    }
    None
}

/// The `async` body that `pin` leads to: its address, and the address and size of its state.
pub fn polled_future(cx: &mut dyn Context, pin: &Value) -> Option<(LoadAddress, (LoadAddress, usize))> {
    let future = unpinned(cx, pin).filter(|future| is_async_body(future.ty()))?;
    let state = future.field(future.ty().members().variants.as_ref()?.discriminant.as_ref()?);
    Some((future.address()?, (state.address()?, state.ty().size().filter(|&size| size <= 8)? as usize)))
}

fn describe(cx: &mut dyn Context, future: &Value) -> Result<Await> {
    let ty = future.ty().stripped();
    let poll = poll_name(ty);
    let method = poll.contains("{impl#").then(|| cx.method_name(&poll)).flatten();
    let name = source_name(method.as_ref().unwrap_or(&poll)).into_owned();
    let mut link = Await { name, state: "", position: None, variables: Vec::new(), awaited: None };
    let Some((live, fields)) = future.variant(cx).transpose()? else { return Ok(link) };
    link.state = match live.as_str() {
        "Unresumed" => "not started",
        "Returned" => "finished",
        "Panicked" => "panicked",
        _ => "suspended",
    };
    if matches!(link.state, "finished" | "panicked") {
        return Ok(link);
    }
    let variants = ty.members().variants.iter().flat_map(|part| &part.variants);
    let called = |name: &str| variants.clone().find(|variant| variant.field.ty.name() == Some(name));
    link.position = called(&live).and_then(|variant| variant.declared_at.clone());
    // A function's arguments stay in every state, but are moved to variables of their own as it starts.
    let has_moved = link.state == "suspended" && ty.name().is_some_and(|name| name.starts_with("{async_fn"));
    let captured = called("Returned").map_or(0, |variant| variant.field.ty.members().fields.len());
    let all = &fields.ty().members().fields;
    let live = &all[..all.len().saturating_sub(if has_moved { captured } else { 0 })];
    for (index, field) in all.iter().enumerate() {
        // Fields of one name are all given the first one's place.
        if all[..index].iter().any(|other| other.name == field.name) {
            continue;
        } else if field.name == AWAITED {
            link.awaited = Some(fields.field(field));
        } else if index < live.len() && !field.name.starts_with("__") {
            link.variables.push((field.name.trim_start_matches("_ref__").to_owned(), fields.field(field)));
        } else if index >= live.len() && field.ty.is_arithmetic() {
            link.variables.push((format!("{}@entry", field.name), fields.field(field)));
        }
    }
    // For a macro such as `select!`, the state has the line within the macro.
    let start = called("Unresumed").and_then(|variant| variant.declared_at.as_ref());
    if let (Some(awaited), Some(start), Some(at)) = (&link.awaited, start, &link.position)
        && start.file.path != at.file.path
    {
        link.position = cx.await_site(&poll, awaited.ty()).or(link.position);
    }
    Ok(link)
}

/// A future that is not being polled, the one that it awaits, and so on to the last.
pub fn await_chain(cx: &mut dyn Context, future: &Value) -> Result<Vec<Await>> {
    let (mut chain, mut next) = (Vec::new(), Some(future.clone()));
    while let Some(pinned) = next.take().filter(|_| chain.len() < LONGEST_CHAIN) {
        let future = unpinned(cx, &pinned).unwrap_or(pinned);
        if is_async_body(future.ty()) {
            chain.push(describe(cx, &future)?);
            next = chain.last().and_then(|link| link.awaited.clone());
            continue;
        }
        // A combinator such as a timeout holds the future that it waits for.
        let fields = &future.ty().stripped().members().fields;
        let inner: Vec<_> = fields.iter().filter(|field| is_async_body(&field.ty)).collect();
        next = <[_; 1]>::try_from(inner).ok().map(|[field]| future.field(field));
        let name = future.ty().full_name().to_owned();
        chain.push(Await { name, state: "", position: None, variables: Vec::new(), awaited: None });
    }
    Ok(chain)
}

/// Whether a frame is polling an `async` body, whose state is then out of date. `None` if that cannot be told.
pub fn is_being_polled(cx: &mut dyn Context, future: &Value) -> Option<bool> {
    let future = unpinned(cx, future)?;
    let polled = cx.futures_polled_by(&poll_name(future.ty()));
    let is_polled = polled.iter().any(|address| address.is_some() && *address == future.address());
    (is_polled || !polled.contains(&None)).then_some(is_polled)
}

/// Shows an `async` body as where it waits, with its variables and what it waits for.
pub(crate) fn present(cx: &mut dyn Context, future: &Value) -> Option<Result<Presentation>> {
    if !is_async_body(future.ty().stripped()) {
        return None;
    }
    Some(describe(cx, future).map(|Await { name, state, position, mut variables, awaited }| {
        let heading = match (is_being_polled(cx, future), position) {
            (Some(true), _) => {
                return Presentation::new(format!("{name} running"), Contents::Parts(Vec::new()));
            }
            (None, _) => {
                return Presentation::new(format!("{name} perhaps running"), Contents::Parts(Vec::new()));
            }
            (_, Some(at)) => format!("{name} {state} at {}:{}", cx.file_name(&at.file).display(), at.line),
            (_, None) => format!("{name} {state}"),
        };
        variables.extend(awaited.map(|awaited| ("awaiting".to_owned(), awaited)));
        Presentation::new(heading, Contents::Parts(variables))
    }))
}
