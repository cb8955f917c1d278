//! Listing and selecting threads.

use scry_target_api::ThreadId;

use super::reply::{Code, Outcome, ok, reply};
use super::session::Session;
use super::xml;
use crate::codec::{Malformed, Selector, ThreadSpec};

/// As many as fit a packet.
const THREADS_PER_REPLY: usize = 4096;

impl Session<'_> {
    /// The thread that `spec` names, or with a wildcard the most likely one. The two codes are for a
    /// process and for a thread that is not there.
    fn find_thread(&self, spec: ThreadSpec, no_process: Code, no_thread: Code) -> Outcome<ThreadId> {
        let pid = spec.process().or(self.pid().ok()).filter(|&pid| self.target.shows(pid));
        let pid = pid.ok_or_else(|| no_process.because("That process is not being debugged."))?;
        let found = match spec.tid {
            Selector::One(tid) => {
                let owners =
                    [pid].into_iter().chain(self.target.visible_processes().filter(|_| spec.pid.is_none()));
                owners
                    .map(|pid| ThreadId { pid, tid })
                    .find(|thread| self.target.threads.contains_key(thread))
            }
            _ => self
                .thread()
                .ok()
                .filter(|thread| thread.pid == pid)
                .or_else(|| self.target.threads_of(pid).next()),
        };
        found.ok_or_else(|| no_thread.because(format!("There is no thread {spec}.")))
    }

    pub(super) fn parse_thread(&self, text: &[u8]) -> Outcome<ThreadId> {
        self.find_thread(self.parse_spec(text)?, Code::NotHeld, Code::Thread)
    }

    fn parse_spec(&self, text: &[u8]) -> Outcome<ThreadSpec> {
        // LLDB's dialect has no "any process".
        let spec =
            ThreadSpec::parse(text).ok().filter(|spec| !self.is_lldb() || spec.pid != Some(Selector::Any));
        spec.ok_or_else(|| Code::NotHeld.because(Malformed("a thread id").to_string()))
    }

    /// `Hg` and `Hc`
    pub(super) fn select_thread(&mut self, rest: &[u8]) -> Outcome {
        let Some((operation @ (b'g' | b'c'), text)) = rest.split_first() else {
            return Err(Malformed("Hg or Hc").into());
        };
        let spec = self.parse_spec(text)?;
        let is_vague = spec.process().is_none() && !matches!(spec.tid, Selector::One(_));
        let thread = if is_vague { None } else { Some(self.parse_thread(text)?) };
        if *operation == b'g' {
            self.selected = thread.or(self.selected);
        } else {
            self.to_resume = Some(spec);
        }
        ok()
    }

    /// `T`
    pub(super) fn check_thread(&mut self, text: &[u8]) -> Outcome {
        self.find_thread(ThreadSpec::parse(text)?, Code::General, Code::NotAlive)?;
        ok()
    }

    /// `qfThreadInfo`
    pub(super) fn first_threads(&mut self) -> Outcome {
        self.unlisted_threads = self.target.list_threads(None);
        // LLDB takes an empty list for a bare machine with one thread.
        if self.unlisted_threads.is_empty() && self.is_lldb() { ok() } else { self.more_threads() }
    }

    /// `qsThreadInfo`
    pub(super) fn more_threads(&mut self) -> Outcome {
        let count = self.unlisted_threads.len().min(THREADS_PER_REPLY);
        let batch: Vec<_> = self.unlisted_threads.drain(..count).collect();
        let ids: Vec<_> = batch.into_iter().map(|thread| self.spec(thread).to_string()).collect();
        reply(if ids.is_empty() { "l".to_owned() } else { format!("m{}", ids.join(",")) })
    }

    /// `qThreadStopInfo`
    pub(super) fn thread_stop_info(&mut self, text: &[u8]) -> Outcome {
        let thread = self.parse_thread(text)?;
        self.target.disclose(thread.pid);
        reply(self.render(self.last_report(thread)))
    }

    /// `jThreadsInfo`
    pub(super) fn threads_info(&mut self) -> Outcome {
        reply(self.threads_json(self.pid()?, true))
    }

    /// `qXfer:threads:read`
    pub(super) fn threads_document(&mut self) -> String {
        let threads = self.target.list_threads(None);
        let describe = |thread| {
            let mut attributes = vec![("id", self.spec(thread).to_string())];
            attributes.extend(self.target.backend.thread_name(thread).map(|name| ("name", name)));
            xml::element("thread", &attributes, "")
        };
        xml::element("threads", &[], &threads.into_iter().map(describe).collect::<String>())
    }
}
