//! The stub's threads: listing them, and choosing the one that requests are about.

use std::collections::HashSet;

use scry_target_api::{Error, Pid, Result, ThreadId};

use super::channel::error_text;
use super::features::Dialect;
use super::registers::RegisterCache;
use super::state::{Process, Thread};
use super::{Client, xml};
use crate::codec::{Selector, StopReply, ThreadSpec, ThreadStop, parse_hex_bytes};

/// The most threads that a stub may list.
const MAX_THREADS: usize = 1 << 22;

impl Client {
    pub(super) fn process(&mut self, pid: Pid) -> Result<&mut Process> {
        self.processes
            .get_mut(&pid)
            .ok_or_else(|| Error::Other(format!("Process {pid} is not being debugged.")))
    }

    /// The record of a thread, made if this is the first that is heard of it.
    pub(super) fn thread(&mut self, id: ThreadId) -> &mut Thread {
        let running = self.processes.get(&id.pid).is_some_and(|process| process.others_run);
        self.threads.entry(id).or_insert_with(|| Thread { running, ..Thread::default() })
    }

    pub(super) fn stopped_thread(&mut self, id: ThreadId) -> Result<&mut Thread> {
        let known = self.threads.contains_key(&id);
        if !known && !self.processes.contains_key(&id.pid) {
            return Err(Error::NoThread(id));
        }
        if self.channel.busy || (known && self.thread(id).running) {
            return Err(Error::Running(id));
        }
        if !known && !self.list_threads(id.pid)?.contains(&id) {
            return Err(Error::NoThread(id));
        }
        Some(self.thread(id)).filter(|thread| !thread.running).ok_or(Error::Running(id))
    }

    pub(super) fn spec(&self, thread: ThreadId) -> ThreadSpec {
        match self.threadless {
            true => ThreadSpec { pid: None, tid: Selector::Any },
            false => ThreadSpec::of(thread, self.features.multiprocess),
        }
    }

    /// The thread that the stub means by `spec`.
    pub(super) fn identify(&self, spec: ThreadSpec) -> Option<ThreadId> {
        spec.thread(self.current?)
    }

    /// Makes requests be about `thread`, and returns the reply to the first, all in one round trip.
    /// The request must do no harm to another thread, which it reaches if this one is gone.
    pub(super) fn ask_thread(&mut self, thread: ThreadId, request: &str) -> Result<Vec<u8>> {
        if self.selected == Some(thread) {
            return self.channel.request(request);
        }
        let mut replies = self.channel.requests(&[format!("Hg{}", self.spec(thread)).as_str(), request])?;
        self.confirm_selection(thread, &replies[0])?;
        Ok(replies.swap_remove(1))
    }

    pub(super) fn select_thread(&mut self, thread: ThreadId) -> Result<()> {
        if self.selected == Some(thread) {
            return Ok(());
        }
        let reply = self.channel.request(format!("Hg{}", self.spec(thread)))?;
        self.confirm_selection(thread, &reply)
    }

    fn confirm_selection(&mut self, thread: ThreadId, reply: &[u8]) -> Result<()> {
        self.selected = Some(thread).filter(|_| error_text(reply).is_none());
        self.channel.forget_answers();
        self.chosen_process = self.selected.map(|thread| thread.pid);
        self.selected.map(drop).ok_or(Error::NoThread(thread))
    }

    pub(super) fn select_process(&mut self, pid: Pid) -> Result<()> {
        let latest = self.process(pid)?.latest;
        // A selected thread that runs may end, and the stub then finds no process through it.
        let holds =
            |thread: ThreadId| thread.pid == pid && self.threads.get(&thread).is_some_and(|it| !it.running);
        if self.selected.is_some_and(holds) {
            return Ok(());
        }
        match self.select_thread(latest) {
            Err(Error::NoThread(_)) => self.process(pid)?.thread_list = None,
            result => return result,
        }
        let oldest = *self.list_threads(pid)?.first().ok_or(Error::NoThread(latest))?;
        self.process(pid)?.latest = oldest;
        self.select_thread(oldest)
    }

    pub(super) fn list_threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        if let Some(list) = self.process(pid)?.thread_list.clone().filter(|_| !self.non_stop) {
            return Ok(list);
        }
        let mut list = match self.features.has("qXfer:threads:read") {
            true => self.read_thread_object()?,
            false => self.query_threads()?.into_iter().filter_map(|spec| self.identify(spec)).collect(),
        };
        list.retain(|thread| thread.pid == pid);
        if list.is_empty() && !self.non_stop {
            list.push(self.process(pid)?.latest);
        }
        self.set_thread_list(pid, list)
    }

    /// Takes `list` for all the threads that `pid` has, and returns it oldest first.
    pub(super) fn set_thread_list(&mut self, pid: Pid, mut list: Vec<ThreadId>) -> Result<Vec<ThreadId>> {
        // Ids count up from the process's own, and may wrap.
        list.sort_by_key(|thread| thread.tid.wrapping_sub(pid.0.into()));
        list.dedup();
        let living: HashSet<_> = list.iter().collect();
        self.threads.retain(|thread, _| thread.pid != pid || living.contains(thread));
        for &thread in &list {
            self.thread(thread);
        }
        self.process(pid)?.thread_list = Some(list.clone());
        Ok(list)
    }

    /// The threads in `qXfer:threads`, with their names.
    pub(super) fn described_threads(&mut self) -> Result<Vec<(ThreadSpec, Option<String>)>> {
        let mut list = Vec::new();
        for element in xml::elements(&self.read_object("threads", "", "listing threads")?)? {
            let Some(id) = element.get("id") else { continue };
            list.push((ThreadSpec::parse(id.as_bytes())?, element.get("name").map(str::to_owned)));
        }
        Ok(list)
    }

    /// The thread that a stop which names none is about: the one that is at the stop's pc.
    pub(super) fn find_stopped_thread(&mut self, stop: &ThreadStop, likely: ThreadId) -> Result<ThreadId> {
        if self.threadless || self.non_stop {
            return Ok(likely);
        }
        let mut candidates = self.list_threads(likely.pid)?;
        candidates.sort_by_key(|&thread| thread != likely);
        for &thread in &candidates {
            self.thread(thread).registers = RegisterCache::expedited(stop.registers.clone());
            let reported = self.pc(thread)?;
            self.thread(thread).registers = RegisterCache::default();
            if self.pc(thread)? == reported {
                return Ok(thread);
            }
        }
        Ok(candidates.first().copied().unwrap_or(likely))
    }

    fn read_thread_object(&mut self) -> Result<Vec<ThreadId>> {
        let mut list = Vec::new();
        for (spec, name) in self.described_threads()? {
            let Some(thread) = self.identify(spec) else { continue };
            if self.processes.contains_key(&thread.pid) {
                // winedbg calls a thread that has no name by its id.
                let is_id = |name: &String| self.features.is_wine && *name == format!("{:04x}", thread.tid);
                self.thread(thread).name = name.filter(|name| !is_id(name));
                list.push(thread);
            }
        }
        self.names_current = true;
        Ok(list)
    }

    pub(super) fn query_threads(&mut self) -> Result<Vec<ThreadSpec>> {
        let (mut list, mut seen) = (Vec::new(), std::collections::HashSet::new());
        let mut reply = self.try_request("qfThreadInfo", "")?.unwrap_or_default();
        while let Some(ids) = reply.strip_prefix(b"m").filter(|ids| !ids.is_empty()) {
            let known = list.len();
            for id in ids.split(|&byte| byte == b',').filter(|id| !id.is_empty() && seen.insert(id.to_vec()))
            {
                list.push(ThreadSpec::parse(id)?);
            }
            // A stub that ignores the difference between the two requests starts over each time.
            if list.len() == known {
                break;
            }
            if list.len() > MAX_THREADS {
                return Err(Error::Other(format!("The server lists over {MAX_THREADS} threads.")));
            }
            reply = self.channel.request("qsThreadInfo")?;
        }
        Ok(list)
    }

    pub(super) fn name_of(&mut self, thread: ThreadId) -> Result<Option<String>> {
        let known = self.threads.get(&thread).and_then(|thread| thread.name.clone());
        if known.is_some() || self.names_current {
            return Ok(known);
        }
        if self.features.is_debugserver && self.fetch_thread_names(thread.pid)? {
            return self.name_of(thread);
        }
        if self.features.dialect == Dialect::Lldb {
            return Ok(self.thread_stops(&[thread])?.first().and_then(reported_name));
        }
        self.read_thread_object()?;
        Ok(self.threads.get(&thread).and_then(|thread| thread.name.clone()))
    }

    /// What lldb-server says of each of these threads that still lives.
    pub(super) fn thread_stops(&mut self, threads: &[ThreadId]) -> Result<Vec<ThreadStop>> {
        let Some(first) = threads.first() else { return Ok(Vec::new()) };
        self.select_process(first.pid)?;
        let requests: Vec<_> =
            threads.iter().map(|thread| format!("qThreadStopInfo{:x}", thread.tid)).collect();
        let stop = |reply: Vec<u8>| match StopReply::parse(&reply) {
            Ok(StopReply::Stopped(stop)) => Some(stop),
            _ => None,
        };
        Ok(self.channel.request_stops(&requests)?.into_iter().filter_map(stop).collect())
    }
}

/// The thread's name, if a stop reply has it.
pub(super) fn reported_name(stop: &ThreadStop) -> Option<String> {
    let encoded = || parse_hex_bytes(stop.get("hexname")?.as_bytes()).ok();
    stop.get("name").map(str::to_owned).or_else(|| Some(String::from_utf8_lossy(&encoded()?).into_owned()))
}
