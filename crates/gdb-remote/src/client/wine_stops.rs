//! The stops that winedbg owes for earlier events.
//!
//! Windows queues an event for each thread that meets one, and a debugger must answer each before it gets
//! the next. winedbg answers "later" if the event's thread is to stay stopped, and then reports the same
//! event again when that thread is resumed. It passes an exception on only while that is the latest event.

use std::borrow::Cow;
use std::mem;

use scry_target_api::{LoadAddress, Motion, Result, Resume, Signal, ThreadAction, ThreadId};

use super::Client;
use super::run::Interruption;
use super::state::Order;

#[derive(Default)]
pub(super) struct WineThread {
    /// winedbg has been made to set its debug registers.
    pub(super) has_hardware_traps: bool,
    /// Its next stop will be one that has been reported already.
    repeats_stop: bool,
    /// The signal that it is to get once that stop has come again.
    withheld: Option<Signal>,
    /// Where it was last told to step from, until it is known whether it did.
    stepped_from: Option<LoadAddress>,
    /// It has made a step, whose stop is queued behind another thread's.
    pub(super) owes_step: bool,
}

impl Client {
    /// Notes what `resume` leaves owing, and returns the form of it that winedbg can take now.
    pub(super) fn suit_to_wine<'a>(&mut self, resume: &'a Resume) -> Result<Cow<'a, Resume>> {
        let Some(pid) = self.current.filter(|_| self.features.is_wine) else {
            return Ok(Cow::Borrowed(resume));
        };
        let latest = self.process(pid)?.latest;
        self.thread(latest).wine.stepped_from = None;
        for id in self.threads.keys().copied().collect::<Vec<_>>() {
            if let Some(from) = self.thread(id).wine.stepped_from.take() {
                self.thread(id).wine.owes_step |= self.pc(id).is_ok_and(|pc| pc != from);
            }
        }
        let mut resume = resume.clone();
        for action in &mut resume.actions {
            let order = self.order_for(action)?;
            let thread = &mut self.thread(action.thread).wine;
            if let Order::Step(from) = order {
                thread.stepped_from = from;
            }
            if thread.repeats_stop && action.signal.is_some() {
                thread.withheld = action.signal.take();
            }
        }
        let moves =
            resume.others.contains(&pid) || resume.actions.iter().any(|action| action.thread == latest);
        self.thread(latest).wine.repeats_stop |= !moves;
        Ok(Cow::Owned(resume))
    }

    /// Whether a stop is none of the caller's business, and if so what the thread is to be resumed with.
    pub(super) fn unseen_stop(&mut self, thread: ThreadId, signal: Signal) -> Result<Option<Option<Signal>>> {
        let state = &mut self.thread(thread).wine;
        if mem::take(&mut state.repeats_stop) {
            return Ok(Some(state.withheld.take()));
        }
        Ok(self.is_fresh_throw(thread, signal)?.then_some(Some(signal)))
    }

    /// Goes on as before an unseen stop of `thread`.
    pub(super) fn resume_again(
        &mut self,
        thread: ThreadId,
        mut resumed: Resume,
        signal: Option<Signal>,
        interruption: Interruption,
    ) -> Result<()> {
        let own = resumed.actions.iter().position(|action| action.thread == thread);
        let motion = own.map_or(Motion::Continue, |index| resumed.actions.remove(index).motion);
        resumed.actions.insert(0, ThreadAction { thread, motion, signal });
        self.resume_threads(&resumed)?;
        // A stopped winedbg ignores an interrupt.
        if matches!(interruption, Interruption::Awaited(_)) { self.interrupt_threads(None) } else { Ok(()) }
    }
}
