//! What the client remembers of the stub's processes and threads.

use std::collections::HashMap;
use std::rc::Rc;

use scry_target_api::{LoadAddress, Pid, Signal, SyscallFilter, ThreadId};

use super::breakpoints::SoftwareBreakpoints;
use super::hardware::HardwareTrap;
use super::layout::Layout;
use super::registers::RegisterCache;
use super::wine_stops::WineThread;

pub(super) struct Process {
    /// Fetched when it is first needed.
    pub(super) layout: Option<Rc<Layout>>,
    /// Oldest first. `None` if threads have run since the stub was asked.
    pub(super) thread_list: Option<Vec<ThreadId>>,
    /// The thread that last reported, by which the process is selected.
    pub(super) latest: ThreadId,
    /// The process that holds its software breakpoints: itself, or its parent during a vfork.
    pub(super) memory_owner: Pid,
    pub(super) breakpoints: SoftwareBreakpoints,
    /// How often each is inserted.
    pub(super) hardware_traps: HashMap<HardwareTrap, usize>,
    /// What the stub was last told to catch.
    pub(super) syscalls: SyscallFilter,
    /// We started it.
    pub(super) launched: bool,
    /// Whether threads that we have not heard of are running.
    pub(super) others_run: bool,
}

impl Process {
    pub(super) fn new(thread: ThreadId) -> Self {
        Self {
            layout: None,
            thread_list: None,
            latest: thread,
            memory_owner: thread.pid,
            breakpoints: SoftwareBreakpoints::default(),
            hardware_traps: HashMap::new(),
            syscalls: SyscallFilter::None,
            launched: false,
            others_run: false,
        }
    }
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) running: bool,
    pub(super) order: Order,
    /// It was told to step, and another thread's stop came before its own.
    pub(super) step_unreported: bool,
    pub(super) wine: WineThread,
    pub(super) registers: RegisterCache,
    /// `None` if it is not known for this stop.
    pub(super) name: Option<String>,
    /// The signal that it is stopped with.
    pub(super) signal: Option<Signal>,
}

/// What a thread was last told to do, until its stop is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Order {
    #[default]
    Stay,
    Continue,
    /// From this pc, where the stub cannot tell a breakpoint from a step.
    Step(Option<LoadAddress>),
}
