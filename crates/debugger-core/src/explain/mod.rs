//! Saying why the program is where it is.
//!
//! Every claim is read from the program's state, and checked against a second source where there is one: a
//! null pointer is blamed only if it leads to the address that faulted. What cannot be shown is left out.

mod abort;
mod blame;
mod exception;
mod fault;
mod hang;
mod operands;
mod panic;
mod paths;
mod statement;
mod waits;

use scry_target_api::{LoadAddress, Signal};

use crate::target::SignalInfo;
use crate::{Catch, Debugger, FrameId, HitDetail, Result, Stop, StopCause, ThreadNumber};

/// How many of a thread's innermost frames are searched for the runtime's functions.
const RUNTIME_FRAMES: usize = 64;

/// Why a thread has stopped.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// A word or two for the kind of event, or the type of an exception.
    pub name: String,
    /// One line.
    pub summary: String,
    /// Further lines.
    pub details: Vec<String>,
    /// The frame of the user's code that it happened in, or under.
    pub frame: Option<FrameId>,
    /// Whether the cause lies outside the program.
    pub is_from_outside: bool,
}

/// How much work an explanation may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    /// It was not asked for, so it must be quick and run none of the program's code.
    Glance,
    /// It may unwind whole stacks, look at every thread, and call an exception's `what`.
    Study,
}

impl Explanation {
    fn new(name: &str, summary: impl Into<String>) -> Explanation {
        let (name, summary) = (name.to_owned(), summary.into());
        Explanation { name, summary, details: Vec::new(), frame: None, is_from_outside: false }
    }
}

impl Debugger {
    /// What went wrong at a stop, if anything did that Scry can show.
    pub fn explain(&mut self, stop: &Stop, effort: Effort) -> Result<Option<Explanation>> {
        let thread = stop.thread;
        let caught = stop.hits.iter().find_map(|hit| match &hit.detail {
            HitDetail::Exception(catch) => Some(catch.clone()),
            _ => None,
        });
        let signal = stop.hits.iter().find_map(|hit| match hit.detail {
            HitDetail::Signal(signal) => Some(signal),
            _ => None,
        });
        let mut found = match (&stop.cause, caught, signal) {
            (&StopCause::Signal(signal), ..) | (_, _, Some(signal)) => {
                self.explain_signal(thread, signal, effort)
            }
            (_, Some(catch), _) => self.explain_catchpoint(thread, &catch, effort),
            (StopCause::SanitizerReport, ..) => self.explain_report(thread),
            _ => self.explain_panic(thread),
        };
        if let Some(explanation) = found.as_mut().filter(|found| !found.is_from_outside) {
            explanation.frame = self.first_user_frame(thread)?;
        }
        Ok(found)
    }

    fn explain_signal(
        &mut self,
        thread: ThreadNumber,
        signal: Signal,
        effort: Effort,
    ) -> Option<Explanation> {
        let info = self.target.signal_info(thread).filter(|info| info.signal == signal);
        let own = self.process()?.pid.0;
        match (signal, info.and_then(SignalInfo::sender)) {
            // A terminal's signals come from the kernel, and have no sender.
            (_, Some(sender)) if sender != own && sender != 0 => {
                let sent = Explanation::new(&signal.to_string(), format!("Process {sender} sent {signal}."));
                Some(Explanation { is_from_outside: true, ..sent })
            }
            (Signal::SIGABRT, _) => self.explain_abort(thread, effort),
            (Signal::SIGPIPE, _) => {
                let summary = "The program wrote to a pipe or a socket whose other end is closed.";
                self.system_call(thread)
                    .filter(|call| call.name.contains("write") || call.name.contains("send"))?;
                Some(Explanation::new("broken pipe", summary))
            }
            // What a crash handler raises again is blocked until it has returned to the faulting instruction.
            (Signal::SIGSEGV | Signal::SIGBUS, Some(_)) if self.unreadable_operand(thread).is_some() => {
                self.explain_access(thread, signal, None, effort)
            }
            (Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGFPE | Signal::SIGILL, Some(_)) => {
                let is_sending = self.system_call(thread).is_some();
                let innocent = if is_sending { " This instruction did not fault." } else { "" };
                let summary = format!(
                    "The program sent itself {signal}.{innocent}{}",
                    self.signal_being_handled(thread)
                );
                Some(Explanation::new(&signal.to_string(), summary))
            }
            (Signal::SIGSEGV | Signal::SIGBUS, None) => self.explain_access(thread, signal, info, effort),
            (Signal::SIGFPE, None) => self.explain_arithmetic(thread, info),
            (Signal::SIGILL, None) => self.explain_instruction(thread),
            _ => None,
        }
    }

    fn explain_catchpoint(
        &mut self,
        thread: ThreadNumber,
        catch: &Catch,
        effort: Effort,
    ) -> Option<Explanation> {
        let (thrown, verb) = match catch {
            Catch::Throw(_) => (self.being_thrown(thread)?, "is being thrown"),
            Catch::Catch(_) => (self.being_caught(thread)?, "is being caught"),
            _ => (self.being_handled(thread)?, "is being thrown again"),
        };
        self.describe_exception(thread, thrown, verb, effort)
    }

    /// The names of the functions that a thread is in, innermost first, up to the user's own.
    fn library_calls(&mut self, thread: ThreadNumber) -> Vec<String> {
        let frames = (0..RUNTIME_FRAMES).map_while(|level| self.target.frame(thread, level).ok().flatten());
        let library = frames.take_while(|frame| frame.provenance() != crate::Provenance::User);
        library.filter_map(|frame| Some(frame.name()?.to_string())).collect()
    }

    /// The level of the frame that a signal interrupted, if the thread is in its handler.
    fn interrupted_level(&mut self, thread: ThreadNumber) -> Option<usize> {
        let mut frames =
            (0..RUNTIME_FRAMES).map_while(|level| self.target.frame(thread, level).ok().flatten());
        frames.position(|frame| frame.machine.is_signal_trampoline).map(|level| level + 1)
    }

    /// A further sentence if the thread is in a handler, since a crash handler hides the crash. Or nothing.
    fn signal_being_handled(&mut self, thread: ThreadNumber) -> String {
        let Some(first) = self.interrupted_level(thread) else { return String::new() };
        let place = (first..first + RUNTIME_FRAMES).find_map(|level| {
            let frame = self.frame_id(thread, level).ok()?;
            (self.provenance(frame).ok()? == crate::Provenance::User).then(|| self.place_of(frame))?
        });
        place.map(|place| format!(" It was handling a signal that came in {place}.")).unwrap_or_default()
    }

    /// `function at file:line`, or the function alone where an optimiser has merged lines.
    fn place_of(&mut self, id: FrameId) -> Option<String> {
        let frame = self.frame(id).ok()?;
        let files = self.settings.file_names;
        let at = frame.position().map(|at| format!(" at {}:{}", files.of(&at.file).display(), at.line));
        Some(format!("{}{}", frame.name()?, at.unwrap_or_default()))
    }

    /// ` in function at file:line` for the first frame of the user's code, or nothing.
    fn in_user_code(&mut self, thread: ThreadNumber) -> String {
        let place = self.first_user_frame(thread).ok().flatten().and_then(|frame| self.place_of(frame));
        place.map(|place| format!(" in {place}")).unwrap_or_default()
    }

    /// A message of the program's, which may be anything.
    fn message_at(&mut self, address: LoadAddress) -> Option<String> {
        const LONGEST_MESSAGE: usize = 1 << 16;
        Some(String::from_utf8_lossy(&self.target.read_c_string(address, LONGEST_MESSAGE).ok()?).into_owned())
    }

    fn word_at(&mut self, address: LoadAddress, index: i64) -> Option<LoadAddress> {
        let offset = index * self.target.arch().ok()?.pointer_size() as i64;
        self.target.read_pointer(address + offset as u64).ok().map(LoadAddress)
    }
}

/// A message of the program's on one line, with no control characters.
fn plain(message: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    message.trim_end().chars().map(shown).collect()
}
