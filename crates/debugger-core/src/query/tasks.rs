//! Rust's asynchronous tasks, and the futures that threads are polling.

use std::collections::HashSet;

use scry_expr_eval::{
    self as expr, Task, Value, awaited_local_sets, entered_local_set, is_being_polled, polled_future,
    tokio_runtime, tokio_tasks,
};
use scry_symbols::{CodeLocation, SourcePosition, Subprogram, SymbolKind, Type};
use scry_target_api::LoadAddress;

use crate::target::LoadedModule;
use crate::{Debugger, Error, FrameId, Result, ThreadNumber};

/// Part of the linker's name for tokio's thread-local context, in either mangling.
const TOKIO_CONTEXT: &str = "5tokio7runtime7context7CONTEXT";
/// The same for the `LocalSet` that a thread is running.
const TOKIO_LOCAL_SET: &str = "5tokio4task5local7CURRENT";
/// How many frames of each thread are searched for futures.
const DEEPEST_SEARCH: usize = 1000;

impl Debugger {
    /// The tasks of every tokio runtime and `LocalSet` that a stopped thread is in.
    pub fn tasks(&mut self) -> Result<Vec<Task>> {
        let modules: Vec<_> = self.target.modules.iter().filter(|it| !it.is_system()).cloned().collect();
        let copies = |name| modules.iter().flat_map(|loaded| thread_locals(loaded, name)).collect::<Vec<_>>();
        let (contexts, local_sets) = (copies(TOKIO_CONTEXT), copies(TOKIO_LOCAL_SET));
        if contexts.is_empty() {
            return Err(Error::other("Scry finds no tokio runtime with debug information in this program."));
        }
        let harness_in = |poll: LoadAddress| {
            let loaded = modules.iter().find(|loaded| loaded.range().contains(&poll))?;
            let function = loaded.module.function_at(poll.in_file(loaded.bias))?;
            let mut types = function.scopes().flat_map(|(_, scope)| &scope.variables).map(|it| &it.ty);
            types.find(|ty| ty.name().is_some_and(|name| name.starts_with("Harness<"))).cloned()
        };
        let mut lists = Vec::new();
        for thread in self.stopped_threads() {
            for (copies, is_runtime) in [(&contexts, true), (&local_sets, false)] {
                for (loaded, offset, ty) in copies {
                    // A thread that has not used the module's thread-locals is in none of its runtimes.
                    let Ok(block) = self.target.thread_local_block(thread, loaded) else { continue };
                    let list_in = if is_runtime { tokio_runtime } else { entered_local_set };
                    lists.extend(list_in(
                        &mut self.scope(None)?,
                        &Value::in_memory(ty.clone(), block + *offset),
                    )?);
                }
            }
        }
        if lists.is_empty() {
            return Err(Error::other("No stopped thread is in a tokio runtime."));
        }
        let blocked = self.blocked_on()?;
        let mut scope = self.scope(None)?;
        for (_, future) in blocked {
            if is_being_polled(&mut scope, &future) == Some(false) {
                lists.extend(awaited_local_sets(&mut scope, &future)?);
            }
        }
        let (mut tasks, mut seen) = (Vec::new(), HashSet::new());
        for list in lists.iter().filter(|list| seen.insert(list.address())) {
            tasks.extend(tokio_tasks(&mut scope, list, &harness_in)?);
        }
        tasks.sort_by_key(|task| task.id);
        Ok(tasks)
    }

    fn own_functions(&self, name: &str) -> impl Iterator<Item = CodeLocation> {
        let modules = self.target.modules.iter().filter(|loaded| !loaded.is_system());
        modules.flat_map(move |loaded| loaded.module.find_functions(name).unwrap_or_default())
    }

    /// A function's qualified name, given its path with numbers for `impl` blocks.
    pub(crate) fn method_name(&self, path: &str) -> Option<String> {
        self.own_functions(path)
            .find_map(|it| Some(it.function?.subprogram_of(it.frame).qualified_name.clone()))
    }

    /// The line of the first `.await` on a type of future in the function that polls an `async` body.
    pub(crate) fn await_site(&self, function: &str, awaited: &Type) -> Option<SourcePosition> {
        self.own_functions(function).find_map(|body| {
            let function = body.function?;
            let own = function.scopes().filter(|&(id, _)| function.frame_of(id) == body.frame);
            let mut variables = own.flat_map(|(_, scope)| &scope.variables);
            variables
                .find(|it| it.name == "__awaitee" && it.ty.qualified_name() == awaited.qualified_name())?
                .declared_at
                .clone()
        })
    }

    /// The futures that threads wait for in `block_on`, such as an `async fn main`. They belong to no task.
    pub fn blocked_on(&mut self) -> Result<Vec<(ThreadNumber, Value)>> {
        let mut found: Vec<(ThreadNumber, Value)> = Vec::new();
        for frame in self.frames_of(|function| function.qualified_name.contains("::block_on"))? {
            let mut scope = self.scope(Some(frame))?;
            let variables = scope.locals().into_iter().chain(scope.arguments()).flat_map(|(_, value)| value);
            // A future that is held by value may have been moved since, but a pinned one stays.
            let mut pins = variables.filter(|it| it.ty().name().is_some_and(|name| name.starts_with("Pin<")));
            let pin = pins.find(|pin| polled_future(&mut scope, pin).is_some());
            if found.last().is_none_or(|(thread, _)| *thread != frame.thread) {
                found.extend(pin.map(|pin| (frame.thread, pin)));
            }
        }
        Ok(found)
    }

    /// The future of each frame of the function that polls an `async` body, where it can be found.
    pub(crate) fn futures_polled_by(&mut self, function: &str) -> Result<Vec<Option<LoadAddress>>> {
        // A future's type has no name but this, in which `impl` blocks are numbered.
        let path = |it: &Subprogram| [&it.path[..], std::slice::from_ref(&it.name)].concat().join("::");
        let frames = self.frames_of(|it| function.ends_with(&it.name) && path(it) == function)?;
        frames.into_iter().map(|frame| Ok(self.future_of(frame)?.map(|(address, _)| address))).collect()
    }

    /// The future that a frame polls, as [`polled_future`] gives it.
    pub(crate) fn future_of(
        &mut self,
        frame: FrameId,
    ) -> Result<Option<(LoadAddress, (LoadAddress, usize))>> {
        let mut scope = self.scope(Some(frame))?;
        let pin = scope.unnamed_parameter().and_then(expr::Result::ok);
        Ok(pin.and_then(|pin| polled_future(&mut scope, &pin)))
    }

    fn stopped_threads(&self) -> Vec<ThreadNumber> {
        self.target.threads().filter(|thread| !thread.control.running).map(|thread| thread.number).collect()
    }

    /// The frames, in every stopped thread, of certain functions.
    fn frames_of(&mut self, is_wanted: impl Fn(&Subprogram) -> bool) -> Result<Vec<FrameId>> {
        let mut found = Vec::new();
        for thread in self.stopped_threads() {
            for level in 0..DEEPEST_SEARCH {
                let Some(frame) = self.visible_frame(thread, level)? else { break };
                if frame.subprogram().is_some_and(|function| is_wanted(function)) {
                    found.push(self.frame_id(thread, level)?);
                }
            }
        }
        Ok(found)
    }
}

/// Each copy of a thread-local in a module: its offset among them all, and its type.
fn thread_locals(loaded: &LoadedModule, name: &str) -> Vec<(LoadedModule, u64, Type)> {
    let mut symbols = loaded.module.symbols();
    symbols.retain(|symbol| symbol.kind == SymbolKind::ThreadLocal && symbol.name.contains(name));
    let describe = |symbol: &scry_symbols::Symbol| {
        let globals = loaded.module.find_globals(symbol.display_name().rsplit("::").next()?).ok()?;
        // The linker's name may have gained a suffix.
        let is_it = |name: &String| symbol.name.starts_with(name);
        let global = globals.into_iter().find(|global| global.linkage_name.as_ref().is_some_and(is_it))?;
        Some((loaded.clone(), symbol.address.0, global.variable.ty))
    };
    symbols.iter().filter_map(describe).collect()
}
