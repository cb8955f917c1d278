//! Rust's asynchronous tasks, and the futures that threads are polling.

use scry_expr_eval::{self as expr, Task, Value, polled_future, tokio_runtime, tokio_tasks};
use scry_symbols::{SymbolKind, Type};
use scry_target_api::LoadAddress;

use crate::target::LoadedModule;
use crate::{Debugger, Error, FrameId, Result, ThreadNumber};

/// Part of the linker's name for tokio's thread-local context, in either mangling.
const TOKIO_CONTEXT: &str = "5tokio7runtime7context7CONTEXT";
/// How many frames of each thread are searched for futures.
const DEEPEST_SEARCH: usize = 1000;

impl Debugger {
    /// The tasks of every tokio runtime that a stopped thread is in.
    pub fn tasks(&mut self) -> Result<Vec<Task>> {
        let modules: Vec<_> = self.target.modules.iter().filter(|it| !it.is_system()).cloned().collect();
        let contexts: Vec<_> = modules.iter().flat_map(tokio_contexts).collect();
        if contexts.is_empty() {
            return Err(Error::other("Scry finds no tokio runtime with debug information in this program."));
        }
        let harness_in = |poll: LoadAddress| {
            let loaded = modules.iter().find(|loaded| loaded.range().contains(&poll))?;
            let function = loaded.module.function_at(poll.in_file(loaded.bias))?;
            let mut types = function.scopes().flat_map(|(_, scope)| &scope.variables).map(|it| &it.ty);
            types.find(|ty| ty.name().is_some_and(|name| name.starts_with("Harness<"))).cloned()
        };
        let (mut tasks, mut runtimes) = (Vec::new(), Vec::new());
        for thread in self.stopped_threads() {
            for (loaded, offset, ty) in &contexts {
                // A thread that has not used the module's thread-locals is in none of its runtimes.
                let Ok(block) = self.target.thread_local_block(thread, loaded) else { continue };
                let mut scope = self.scope(Some(self.frame_id(thread, 0)?))?;
                let runtime = tokio_runtime(&mut scope, &Value::in_memory(ty.clone(), block + *offset))?;
                if let Some(runtime) = runtime.filter(|runtime| !runtimes.contains(&runtime.address())) {
                    runtimes.push(runtime.address());
                    tasks.extend(tokio_tasks(&mut scope, &runtime, &harness_in)?);
                }
            }
        }
        if runtimes.is_empty() {
            Err(Error::other("No stopped thread is in a tokio runtime."))
        } else {
            Ok(tasks)
        }
    }

    /// The futures that threads wait for in `block_on`, such as an `async fn main`. They belong to no task.
    pub fn blocked_on(&mut self) -> Result<Vec<(ThreadNumber, Value)>> {
        let mut found: Vec<(ThreadNumber, Value)> = Vec::new();
        for frame in self.frames_of(|name| name.contains("::block_on"))? {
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
        let frames = self.frames_of(|name| name == function)?;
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

    /// The frames, in every stopped thread, whose functions have certain qualified names.
    fn frames_of(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<FrameId>> {
        let mut found = Vec::new();
        for thread in self.stopped_threads() {
            for level in 0..DEEPEST_SEARCH {
                let Some(frame) = self.visible_frame(thread, level)? else { break };
                if frame.subprogram().is_some_and(|function| is_wanted(&function.qualified_name)) {
                    found.push(self.frame_id(thread, level)?);
                }
            }
        }
        Ok(found)
    }
}

/// Each copy of tokio's context in a module: its offset among the thread-locals, and its type.
fn tokio_contexts(loaded: &LoadedModule) -> Vec<(LoadedModule, u64, Type)> {
    let mut symbols = loaded.module.symbols();
    symbols.retain(|symbol| symbol.kind == SymbolKind::ThreadLocal && symbol.name.contains(TOKIO_CONTEXT));
    let describe = |symbol: &scry_symbols::Symbol| {
        let globals = loaded.module.find_globals(symbol.display_name().rsplit("::").next()?).ok()?;
        // The linker's name may have gained a suffix.
        let is_it = |name: &String| symbol.name.starts_with(name);
        let global = globals.into_iter().find(|global| global.linkage_name.as_ref().is_some_and(is_it))?;
        Some((loaded.clone(), symbol.address.0, global.variable.ty))
    };
    symbols.iter().filter_map(describe).collect()
}
