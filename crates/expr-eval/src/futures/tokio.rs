//! The tasks of a tokio runtime, found by the names of its fields and not by its version.

use std::collections::{HashSet, VecDeque};

use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::{await_chain, unpinned};
use crate::error::bail;
use crate::types::TypeExt;
use crate::value::rust::Slice;
use crate::{Context, Result, Value};

/// How many parts of one object a search looks at.
const MOST_PARTS: usize = 2000;
/// tokio has a list for every few threads, up to this many.
const MOST_LISTS: u64 = 1 << 16;
const RUNNING: u128 = 1;
const COMPLETE: u128 = 2;
const NOTIFIED: u128 = 4;

/// What a task is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskState {
    /// A thread is polling it.
    Running,
    /// It has been woken, and waits for a thread.
    Ready,
    /// It waits to be woken.
    Waiting,
    /// It has returned.
    Finished,
}

/// A spawned task.
pub struct Task {
    /// tokio's number for it.
    pub id: u64,
    /// What it is doing.
    pub state: TaskState,
    /// Its future, until that has returned.
    pub future: Option<Value>,
}

/// The least deeply nested part that passes `test`, in live variants only and behind no pointer.
fn search(cx: &mut dyn Context, whole: &Value, test: impl Fn(&str, &Type) -> bool) -> Result<Option<Value>> {
    let mut pending = VecDeque::from([whole.clone()]);
    for _ in 0..MOST_PARTS {
        let Some(value) = pending.pop_front() else { break };
        let value = value.variant(cx).transpose()?.map_or(value, |(_, fields)| fields);
        for field in &value.ty().stripped().members().fields {
            if test(&field.name, &field.ty) {
                return Ok(Some(value.field(field)));
            }
            pending.extend(field.ty.is_composite().then(|| value.field(field)));
        }
    }
    Ok(None)
}

/// The part that a series of names leads to, each at any depth within the last.
fn part(cx: &mut dyn Context, whole: &Value, names: &[&str]) -> Result<Value> {
    names.iter().try_fold(whole.clone(), |value, name| match search(cx, &value, |field, _| field == *name)? {
        Some(found) => Ok(found),
        None => {
            bail!("Scry does not know this tokio's layout: {} has no \"{name}\".", value.ty().full_name())
        }
    })
}

fn number(cx: &mut dyn Context, wrapped: &Value) -> Result<u128> {
    search(cx, wrapped, |_, ty| ty.is_arithmetic())?.as_ref().unwrap_or(wrapped).to_bits(cx)
}

/// What the pointer in `wrapped` leads to, unless it is `None`.
fn target(cx: &mut dyn Context, wrapped: &Value) -> Result<Option<Value>> {
    let inner = search(cx, wrapped, |_, ty| ty.pointee().is_some())?;
    let pointer = inner.as_ref().unwrap_or(wrapped);
    pointer.ty().pointee().map(|ty| pointer.deref_as(cx, ty.clone())).transpose()
}

/// The list of tasks of the scheduler that a thread is in, given its copy of tokio's thread-local context.
pub fn tokio_runtime(cx: &mut dyn Context, context: &Value) -> Result<Option<Value>> {
    let handle = part(cx, context, &["handle"])?;
    target(cx, &handle)?.map(|runtime| part(cx, &runtime, &["shared", "owned"])).transpose()
}

/// The list of tasks of the `LocalSet` that a thread is running, given its copy of the thread-local for that.
pub fn entered_local_set(cx: &mut dyn Context, current: &Value) -> Result<Option<Value>> {
    follow(cx, current, &["ctx", "shared"])?.map(|shared| part(cx, &shared, &["owned"])).transpose()
}

/// The same for each `LocalSet` in a suspended future's chain of awaits.
pub fn awaited_local_sets(cx: &mut dyn Context, future: &Value) -> Result<Vec<Value>> {
    let mut lists = Vec::new();
    for awaited in await_chain(cx, future)?.into_iter().filter_map(|link| link.awaited) {
        let Some(awaited) = unpinned(cx, &awaited) else { continue };
        let pointers: &[&str] = match awaited.ty().full_name().split('<').next() {
            Some("tokio::task::local::RunUntil") => &["local_set", "context", "shared"],
            Some("tokio::task::local::LocalSet") => &["context", "shared"],
            _ => continue,
        };
        lists
            .extend(follow(cx, &awaited, pointers)?.map(|shared| part(cx, &shared, &["owned"])).transpose()?);
    }
    Ok(lists)
}

/// What a series of pointers leads to, unless one is `None`.
fn follow(cx: &mut dyn Context, whole: &Value, pointers: &[&str]) -> Result<Option<Value>> {
    let [first, rest @ ..] = pointers else { return Ok(Some(whole.clone())) };
    let pointer = part(cx, whole, &[first])?;
    target(cx, &pointer)?.map_or(Ok(None), |next| follow(cx, &next, rest))
}

/// The tasks in a list. A task is known only by its poll function, which has a `Harness` of its type:
/// `harness_in` gives that for the function's address.
pub fn tokio_tasks(
    cx: &mut dyn Context,
    owned: &Value,
    harness_in: &dyn Fn(LoadAddress) -> Option<Type>,
) -> Result<Vec<Task>> {
    let lists = match search(cx, owned, |name, ty| name == "lists" && Slice::of(ty).is_some())? {
        Some(shards) => elements(cx, &shards)?,
        None => vec![owned.clone()],
    };
    let (mut tasks, mut seen) = (Vec::new(), HashSet::new());
    for list in lists {
        let mut link = part(cx, &list, &["head"])?;
        while let Some(header) = target(cx, &link)? {
            if !seen.insert(header.address()) || cx.cancelled() {
                bail!("The list of tasks is corrupt, or was not read to its end.");
            }
            let cell = cell_at(cx, &header, harness_in)?;
            tasks.push(describe(cx, &header, &cell)?);
            link = part(cx, &cell, &["trailer", "owned", "next"])?;
        }
    }
    Ok(tasks)
}

fn elements(cx: &mut dyn Context, slice: &Value) -> Result<Vec<Value>> {
    let Some(shape) = Slice::of(slice.ty()) else { return Ok(Vec::new()) };
    let (array, size) = (shape.elements(cx, slice)?, shape.element.known_size()?);
    let count = array.ty().length().unwrap_or(0).min(MOST_LISTS);
    Ok((0..count).map(|index| array.at(index * size, shape.element.clone())).collect())
}

/// The whole of the task that begins with `header`.
fn cell_at(
    cx: &mut dyn Context,
    header: &Value,
    harness_in: &dyn Fn(LoadAddress) -> Option<Type>,
) -> Result<Value> {
    let vtable = part(cx, header, &["vtable"])?;
    let vtable = target(cx, &vtable)?.unwrap_or(vtable);
    let poll = LoadAddress(part(cx, &vtable, &["poll"])?.to_bits(cx)? as u64);
    let harness = harness_in(poll).map(|ty| header.with_type(ty));
    let pointer = harness.map(|it| search(cx, &it, |_, ty| ty.pointee().is_some())).transpose()?.flatten();
    match pointer.as_ref().and_then(|pointer| pointer.ty().pointee()) {
        Some(cell) => Ok(header.with_type(cell.clone())),
        None => bail!("The debug information does not give the type of the task that is polled at {poll}."),
    }
}

fn describe(cx: &mut dyn Context, header: &Value, cell: &Value) -> Result<Task> {
    let (flags, id) = (part(cx, header, &["state"])?, part(cx, cell, &["core", "task_id"])?);
    let state = match number(cx, &flags)? {
        flags if flags & COMPLETE != 0 => TaskState::Finished,
        flags if flags & RUNNING != 0 => TaskState::Running,
        flags if flags & NOTIFIED != 0 => TaskState::Ready,
        _ => TaskState::Waiting,
    };
    let stage = part(cx, cell, &["core", "stage"])?;
    let stage = search(cx, &stage, |_, ty| ty.name().is_some_and(|name| name.starts_with("Stage<")))?;
    let live = stage.and_then(|stage| stage.variant(cx)).transpose()?;
    let future = live.filter(|(name, _)| name == "Running").map(|(_, fields)| fields.field_named("__0"));
    Ok(Task { id: number(cx, &id)? as u64, state, future: future.transpose()? })
}
