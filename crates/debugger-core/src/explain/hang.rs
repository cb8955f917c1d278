//! What every thread waits for, who holds it, and whether they are deadlocked.

use std::collections::{BTreeMap, HashMap, HashSet};

use scry_expr_eval::{Value, path_to};
use scry_target_api::LoadAddress;

use super::Explanation;
use super::waits::Wait;
use crate::{Debugger, Provenance, Result, ThreadNumber};

/// How many of a waiting thread's frames are searched for a name for its lock.
const NAMING_FRAMES: usize = 32;

struct Waiter {
    wait: Wait,
    /// The thread that must act first, if it is still there.
    on: Option<ThreadNumber>,
}

impl Debugger {
    /// What the stopped threads wait for. `None` if none is waiting.
    pub fn explain_waits(&mut self) -> Result<Option<Explanation>> {
        let threads = self.threads()?;
        let numbers: HashMap<_, _> = threads.iter().map(|thread| (thread.id.tid, thread.number)).collect();
        let mut waiters = BTreeMap::new();
        for thread in threads.iter().filter(|thread| !thread.running) {
            if let Some(wait) = self.wait_of(thread.number) {
                let on = wait.on_thread.and_then(|tid| numbers.get(&tid).copied());
                waiters.insert(thread.number, Waiter { wait, on });
            }
        }
        let (mut names, mut groups) = (HashMap::new(), Vec::<(String, Vec<ThreadNumber>)>::new());
        let mut group_of = HashMap::new();
        for (&thread, waiter) in &waiters {
            let object = waiter
                .wait
                .object
                .map(|at| names.entry(at).or_insert_with(|| self.name_object(thread, at)).clone());
            let text = format!("{}{}", self.in_user_code(thread), describe(thread, waiter, object));
            let index = *group_of.entry(text.clone()).or_insert(groups.len());
            groups.extend((index == groups.len()).then(|| (text, Vec::new())));
            groups[index].1.push(thread);
        }
        let cycles = cycles(&waiters);
        let summary = match (&cycles[..], waiters.len()) {
            (_, 0) => return Ok(None),
            ([], count) => format!(
                "{count} of {} threads wait{}, and Scry finds no cycle among the locks that record an owner.",
                threads.len(),
                if count == 1 { "s" } else { "" }
            ),
            (cycles, _) => cycles.iter().map(|cycle| describe_cycle(cycle)).collect::<Vec<_>>().join(" "),
        };
        // The deadlocked threads come first.
        groups.sort_by_key(|(_, group)| !cycles.iter().flatten().any(|thread| group.contains(thread)));
        let line = |(text, group): (String, Vec<ThreadNumber>)| match &group[..] {
            [only] => format!("Thread {only} waits{text}."),
            _ => format!(
                "Threads {} wait{text}.",
                group.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
            ),
        };
        let name = if cycles.is_empty() { "waiting" } else { "deadlock" };
        Ok(Some(Explanation {
            details: groups.into_iter().map(line).collect(),
            ..Explanation::new(name, summary)
        }))
    }

    /// A global's name is the same for all threads. Any other comes with the address.
    fn name_object(&mut self, thread: ThreadNumber, address: LoadAddress) -> String {
        if let Some(name) = self.global_name(address) {
            return name;
        }
        let local = (0..NAMING_FRAMES).find_map(|level| {
            let frame = self
                .frame_id(thread, level)
                .ok()
                .filter(|&id| self.provenance(id).ok() == Some(Provenance::User))?;
            let statement = self.statement_of(frame);
            let mut scope = self.scope(Some(frame)).ok()?;
            let variables = scope.locals().into_iter().chain(scope.arguments());
            let variables: Vec<_> = variables.filter_map(|(name, value)| Some((name, value.ok()?))).collect();
            // The longest expression of the line says best what the code meant.
            let mut written = statement.values(&mut scope);
            written.sort_by_key(|(text, _)| std::cmp::Reverse(text.len()));
            written
                .into_iter()
                .chain(variables)
                .find_map(|(name, value)| path_to(&mut scope, &name, &value, address))
        });
        local.map_or_else(|| format!("at {address}"), |name| format!("{name} (at {address})"))
    }

    fn global_name(&mut self, address: LoadAddress) -> Option<String> {
        let loaded = self.target.modules.at(address)?.clone();
        let symbol = loaded.module.symbol_at(address.in_file(loaded.bias))?;
        let described = loaded.module.global_at(symbol.address).ok().flatten().and_then(|global| {
            let value = Value::in_memory(global.variable.ty, symbol.address.loaded(loaded.bias));
            path_to(&mut self.scope(None).ok()?, &global.qualified_name, &value, address)
        });
        described.or_else(|| Some(self.target.symbol_offset(address)?.to_string()))
    }
}

fn describe(thread: ThreadNumber, Waiter { wait, on }: &Waiter, object: Option<String>) -> String {
    let timeout = if wait.has_timeout { ", with a timeout," } else { "" };
    let Some(object) = object else {
        let whose = on.map(|on| format!(" of thread {on}")).unwrap_or_default();
        return format!("{timeout} for {}{whose}", wait.what);
    };
    let holder = match (on, wait.on_thread) {
        (Some(holder), _) if *holder == thread => ", which it holds itself".to_owned(),
        (Some(holder), _) => format!(", held by thread {holder}"),
        (None, Some(tid)) => {
            format!(", held by a thread with id {tid} that has ended or is in another process")
        }
        (None, None) if wait.readers > 0 => match wait.readers {
            1 => ", which a reader holds or waits for".to_owned(),
            readers => format!(", which {readers} readers hold or wait for"),
        },
        (None, None) => String::new(),
    };
    format!("{timeout} for the {} {object}{holder}", wait.what)
}

/// The rings of threads in which each waits, with no timeout, for the next.
fn cycles(waiters: &BTreeMap<ThreadNumber, Waiter>) -> Vec<Vec<ThreadNumber>> {
    let next = |thread: &ThreadNumber| waiters.get(thread).filter(|it| !it.wait.has_timeout)?.on;
    let (mut found, mut visited) = (Vec::new(), HashSet::new());
    for &start in waiters.keys() {
        let trail: Vec<_> =
            std::iter::successors(Some(start), next).take_while(|&it| visited.insert(it)).collect();
        let again = trail.last().and_then(next);
        found.extend(
            trail.iter().position(|&thread| Some(thread) == again).map(|index| trail[index..].to_vec()),
        );
    }
    found
}

fn describe_cycle(cycle: &[ThreadNumber]) -> String {
    if let [only] = cycle {
        return format!("Deadlock: thread {only} waits for itself.");
    }
    let others: Vec<_> =
        cycle[1..].iter().chain(&cycle[..1]).map(|thread| format!("waits for thread {thread}")).collect();
    format!("Deadlock: thread {} {}.", cycle[0], others.join(", which "))
}
