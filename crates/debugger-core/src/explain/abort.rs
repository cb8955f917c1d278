//! Aborts, and the reports of sanitizers.

use scry_target_api::LoadAddress;

use super::{Effort, Explanation, plain};
use crate::{Debugger, ThreadNumber};

/// Where AddressSanitizer keeps the text of its report.
const ASAN_REPORT: &str = "_ZN6__asanL20error_message_bufferE";
/// How many lines of that are shown.
const REPORT_LINES: usize = 40;
/// Parts of the names of the sanitizers' functions.
const SANITIZERS: [&str; 5] = ["__sanitizer", "__asan", "__ubsan", "__tsan", "__msan"];
/// How an exception has ended the program, by parts of the names of the functions that it did so in.
const ENDINGS: [(&[&str], &str); 3] = [
    (&["call_terminate", "__gxx_personality"], "could not leave a noexcept function, and ended the program"),
    (&["__cxa_rethrow", "rethrow_exception"], "that nothing catches was thrown again"),
    (&["__cxa_throw"], "that nothing catches was thrown"),
];

impl Debugger {
    pub(super) fn explain_abort(&mut self, thread: ThreadNumber, effort: Effort) -> Option<Explanation> {
        let (calls, place) = (self.library_calls(thread), self.in_user_code(thread));
        let is_in = |parts: &[&str]| calls.iter().any(|name| parts.iter().any(|part| name.contains(part)));
        let terminated = |why: &str| Some(Explanation::new("terminate", format!("{why}{place}.")));
        if is_in(&["__cxa_pure_virtual"]) {
            return terminated("A pure virtual method was called");
        } else if is_in(&["terminate"]) && is_in(&["thread::~thread"]) {
            return terminated("A std::thread was destroyed without being joined or detached");
        } else if is_in(&["terminate"]) || ENDINGS.iter().any(|(parts, _)| is_in(parts)) {
            let ending = ENDINGS.iter().find(|(parts, _)| is_in(parts));
            let verb = ending.map_or("was being handled when std::terminate was called", |(_, verb)| verb);
            let described =
                self.being_handled(thread).and_then(|it| self.describe_exception(thread, it, verb, effort));
            return described.or_else(|| terminated("std::terminate was called"));
        } else if is_in(&["stack_overflow::imp::signal_handler"]) {
            let level = self.interrupted_level(thread)?;
            return self.describe_overflow(thread, level, effort);
        } else if is_in(&SANITIZERS) {
            // The runtime keeps nothing of its report by now, so a core file has only the frames.
            let entry = calls.last().map(|name| format!("it aborted the program in {name}"));
            let unseen = || report_of(&entry.unwrap_or_default(), &place, Vec::new());
            return Some(self.run.last_report.clone().unwrap_or_else(unseen));
        }
        // A message outlives an abort that was caught, so it is not that of a plain call.
        let is_plain_call = calls.last().is_some_and(|name| matches!(name.as_str(), "abort" | "__GI_abort"));
        let summary = match self.abort_message().filter(|_| !is_plain_call) {
            Some(message) => format!("Aborted{place}: {}", plain(&message)),
            None if is_in(&["panicking::"]) => {
                let message =
                    self.aborted_panic_message(thread).map_or(".".into(), |it| format!(": {}", plain(&it)));
                format!("A Rust panic that could not unwind aborted the program{place}{message}")
            }
            None if is_in(&["handle_alloc_error"]) => format!("An allocation failed{place}."),
            None if is_in(&["abort"]) => {
                format!("The program called abort{place}.{}", self.signal_being_handled(thread))
            }
            None => return None,
        };
        Some(Explanation::new("SIGABRT", summary))
    }

    /// The thread is entering the function that a sanitizer gives the last line of its report to.
    pub(crate) fn explain_report(&mut self, thread: ThreadNumber) -> Option<Explanation> {
        let summary =
            self.target.argument(thread, 0).ok().and_then(|text| self.message_at(LoadAddress(text)))?;
        Some(report_of(
            &plain(&summary),
            &self.in_user_code(thread),
            self.sanitizer_report().unwrap_or_default(),
        ))
    }

    fn variable_address(&self, linker_name: &str, is_exported: bool) -> Option<LoadAddress> {
        let modules = self.target.modules.iter();
        // Other system libraries' debug files are not worth opening for this.
        let mut likely =
            modules.filter(|it| is_exported || !it.is_system() || it.path.to_string_lossy().contains("asan"));
        likely.find_map(|loaded| match is_exported {
            true => loaded.find_function(linker_name),
            false => Some(loaded.module.symbols_named(linker_name).first()?.address.loaded(loaded.bias)),
        })
    }

    /// What glibc printed last before an abort. It keeps that, after its length, for core files.
    fn abort_message(&mut self) -> Option<String> {
        let record = self.word_at(self.variable_address("__abort_msg", true)?, 0).filter(|it| it.0 != 0)?;
        self.message_at(record + 4)
    }

    fn sanitizer_report(&mut self) -> Option<Vec<String>> {
        self.variable_address("__asan_init", true)?;
        let buffer = self.word_at(self.variable_address(ASAN_REPORT, false)?, 0)?;
        // Later versions have a vector there.
        let places = [Some(buffer), self.word_at(buffer, 0)].into_iter().flatten();
        let text = places.filter_map(|at| self.message_at(at)).find(|text| text.contains("Sanitizer"))?;
        let lines = text.lines().filter(|line| !line.trim_matches('=').is_empty()).map(plain);
        Some(lines.take(REPORT_LINES).collect())
    }
}

fn report_of(summary: &str, place: &str, details: Vec<String>) -> Explanation {
    let summary =
        format!("A sanitizer has found an error{place}: {}", summary.trim_start_matches("SUMMARY: "));
    Explanation { details, ..Explanation::new("sanitizer", summary) }
}
