//! A process's threads, under the numbers that the user knows them by.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use scry_target_api::ThreadId;

use crate::run::Control;
use crate::stack::Stack;

/// Scry's number for a thread. Each run counts from 1, and uses no number twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadNumber(pub u32);

impl fmt::Display for ThreadNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

pub(crate) struct Thread {
    pub(crate) number: ThreadNumber,
    pub(crate) id: ThreadId,
    /// The user's name for it.
    pub(crate) name: Option<String>,
    /// Changes when it is resumed, which makes older [`crate::FrameId`]s stale.
    pub(crate) generation: u64,
    pub(crate) stack: Stack,
    /// How many of the innermost inlined calls at its pc count as not yet entered.
    pub(crate) hidden_inlines: usize,
    pub(crate) control: Control,
}

#[derive(Default)]
pub(crate) struct Threads {
    by_number: BTreeMap<ThreadNumber, Thread>,
    numbers: HashMap<ThreadId, ThreadNumber>,
    last_number: u32,
}

impl Threads {
    pub(crate) fn add(&mut self, id: ThreadId, generation: u64) -> &mut Thread {
        self.last_number += 1;
        let number = ThreadNumber(self.last_number);
        self.numbers.insert(id, number);
        self.by_number.entry(number).or_insert(Thread {
            number,
            id,
            name: None,
            generation,
            stack: Stack::default(),
            hidden_inlines: 0,
            control: Control::default(),
        })
    }

    pub(crate) fn remove(&mut self, number: ThreadNumber) -> Option<Thread> {
        let thread = self.by_number.remove(&number)?;
        self.numbers.remove(&thread.id);
        Some(thread)
    }

    pub(crate) fn number_of(&self, id: ThreadId) -> Option<ThreadNumber> {
        self.numbers.get(&id).copied()
    }

    pub(crate) fn get(&self, number: ThreadNumber) -> Option<&Thread> {
        self.by_number.get(&number)
    }

    pub(crate) fn get_mut(&mut self, number: ThreadNumber) -> Option<&mut Thread> {
        self.by_number.get_mut(&number)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Thread> {
        self.by_number.values()
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Thread> {
        self.by_number.values_mut()
    }
}
