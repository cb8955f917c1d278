//! The engine's state.

use crate::breakpoints::Breakpoints;
use crate::loader::Loader;
use crate::query::SourceCache;
use crate::run::{RunState, SignalPolicies};
use crate::selection::Selection;
use crate::target::Target;
use crate::{Error, Event, Interrupter, ProcessInfo, Result, Settings};

/// What the engine needs from the program that embeds it. Both calls may come several times in a row.
pub trait Host {
    /// Threads are about to move: flush output, and hand over the terminal.
    fn program_runs(&mut self, _process: ProcessInfo) {}

    /// No thread is moving any more: take the terminal back.
    fn program_stopped(&mut self) {}
}

/// A debugger for one program at a time.
///
/// It belongs to one thread, because a native backend may only be used by the thread that made it.
/// Dropping it kills a program that it launched, and lets go of one that it attached to.
pub struct Debugger {
    /// The user's choices.
    pub settings: Settings,
    pub(crate) host: Box<dyn Host>,
    pub(crate) interrupter: Interrupter,
    pub(crate) events: Vec<Event>,
    pub(crate) written: Vec<(scry_target_api::LoadAddress, usize)>,
    pub(crate) target: Target,
    pub(crate) loader: Loader,
    pub(crate) breakpoints: Breakpoints,
    pub(crate) run: RunState,
    pub(crate) signals: SignalPolicies,
    pub(crate) selection: Selection,
    pub(crate) sources: SourceCache,
    pub(crate) eval: crate::eval::State,
}

impl Debugger {
    /// A debugger with no program.
    pub fn new(host: Box<dyn Host>) -> Result<Debugger> {
        let interrupter = Interrupter::new().map_err(|error| Error::Other(format!("No pipe: {error}")))?;
        Ok(Debugger {
            settings: Settings::default(),
            host,
            interrupter,
            events: Vec::new(),
            written: Vec::new(),
            target: Target::default(),
            loader: Loader::default(),
            breakpoints: Breakpoints::default(),
            run: RunState::default(),
            signals: SignalPolicies::default(),
            selection: Selection::default(),
            sources: SourceCache::default(),
            eval: Default::default(),
        })
    }

    /// A handle through which other threads wake or interrupt this debugger.
    pub fn interrupter(&self) -> Interrupter {
        self.interrupter.clone()
    }

    /// Whether the user has interrupted since this was last asked.
    pub fn take_interrupt(&self) -> bool {
        self.interrupter.take_interrupt()
    }

    /// Sleeps until the [`Interrupter`] is used.
    pub fn wait_for_wake(&mut self) {
        self.interrupter.wait();
    }

    /// The events that have not been handed out yet. Any request may leave some.
    pub fn take_events(&mut self) -> Vec<Event> {
        if let Some(why) = self.target.backend.as_ref().and_then(|backend| backend.lost()) {
            let what = if self.target.capabilities().live { "remote target" } else { "core file" };
            self.lose_connection(format!("The {what} is gone: {why}."));
        }
        if !self.is_running() {
            self.target.forget_board_memory();
            let warnings = self.target.modules.iter().flat_map(|loaded| loaded.module.take_warnings());
            self.events.splice(0..0, warnings.map(Event::Warning));
        }
        std::mem::take(&mut self.events)
    }

    pub(crate) fn warn(&mut self, message: impl ToString) {
        self.events.push(Event::Warning(message.to_string()));
    }
}

impl Drop for Debugger {
    fn drop(&mut self) {
        // Nobody is left to tell. A backend that fails here cleans up what it can when it is dropped.
        let _ = self.release_process();
    }
}
