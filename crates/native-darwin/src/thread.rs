//! One thread: its registers, and what it takes to set it going.

use std::io;

use scry_target_api::darwin::{self, ThreadState};
use scry_target_api::{Arch, Area, ByteOrder, DebugSlots, LoadAddress, Motion, RegisterId, Signal, ThreadId};

use crate::kernel::{Kernel, Port, Trace};
use crate::message::Message;

// Where these are in `x86_thread_state64_t` and `arm_thread_state64_t`.
const RIP: usize = 16 * 8;
const ARM_PC: usize = 32 * 8;
/// TF is the lowest bit of this byte of `rflags`.
const TRACE_FLAG_BYTE: usize = 17 * 8 + 1;

pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    pub(crate) port: Port,
    /// What the caller asked of it. `None` if it is to stay where it is.
    pub(crate) motion: Option<Motion>,
    /// We have suspended it, apart from its task.
    held: bool,
    /// The exception that it waits in.
    pub(crate) exception: Option<Message>,
    /// It has a stop that the caller has yet to see.
    pub(crate) unreported: bool,
    /// On arm64 a watchpoint fires before the access. The thread then takes one step with the
    /// watchpoints off, and reports this address after that.
    pub(crate) accessing: Option<LoadAddress>,
    /// A step's trap may come when it is no longer wanted: late, or restored by a signal handler's return.
    pub(crate) has_stepped: bool,
    /// We have set x86's trace flag, which the kernel leaves for us to clear.
    traced: bool,
    /// The debug state that we last gave it.
    installed: Option<Vec<u8>>,
    /// The states that have been read since it last ran.
    states: Vec<(ThreadState, Vec<u8>)>,
}

impl Thread {
    pub(crate) fn new(id: ThreadId, port: Port, motion: Option<Motion>) -> Thread {
        Thread {
            id,
            port,
            motion,
            held: false,
            exception: None,
            unreported: false,
            accessing: None,
            has_stepped: false,
            traced: false,
            installed: None,
            states: Vec::new(),
        }
    }

    pub(crate) fn is_stepping(&self) -> bool {
        self.motion.as_ref().is_some_and(|motion| *motion != Motion::Continue)
    }

    /// The signal whose exception it waits in.
    pub(crate) fn waiting_signal(&self) -> Option<Signal> {
        self.exception.as_ref()?.exception.soft_signal()
    }

    pub(crate) fn state(&mut self, kernel: &dyn Kernel, kind: ThreadState) -> io::Result<Vec<u8>> {
        if let Some((_, state)) = self.states.iter().find(|(known, _)| *known == kind) {
            return Ok(state.clone());
        }
        let state = kernel.state(self.port, kind)?;
        self.states.push((kind, state.clone()));
        Ok(state)
    }

    /// The kernel may not take every bit, so the state is read anew when it is next needed.
    pub(crate) fn set_state(
        &mut self,
        kernel: &dyn Kernel,
        kind: ThreadState,
        state: &[u8],
    ) -> io::Result<()> {
        self.forget_states();
        kernel.set_state(self.port, kind, state)
    }

    pub(crate) fn forget_states(&mut self) {
        self.states.clear();
    }

    fn change_general(&mut self, kernel: &dyn Kernel, change: impl FnOnce(&mut [u8])) -> io::Result<()> {
        let kind = ThreadState::general(kernel.arch());
        let mut state = self.state(kernel, kind)?;
        change(&mut state);
        self.set_state(kernel, kind, &state)
    }

    pub(crate) fn pc(&mut self, kernel: &dyn Kernel) -> io::Result<LoadAddress> {
        let state = self.state(kernel, ThreadState::general(kernel.arch()))?;
        let offset = if kernel.arch() == Arch::X86_64 { RIP } else { ARM_PC };
        Ok(LoadAddress(ByteOrder::Little.decode(&state[offset..offset + 8]) as u64))
    }

    /// The trap instruction that it has just executed. Only x86 moves past one.
    pub(crate) fn trap_address(&mut self, kernel: &dyn Kernel) -> io::Result<LoadAddress> {
        Ok(self.pc(kernel)? - u64::from(kernel.arch() == Arch::X86_64))
    }

    pub(crate) fn return_to_trap(&mut self, kernel: &dyn Kernel, trap: LoadAddress) -> io::Result<()> {
        if kernel.arch() != Arch::X86_64 {
            return Ok(());
        }
        self.change_general(kernel, |state| state[RIP..RIP + 8].copy_from_slice(&trap.0.to_le_bytes()))
    }

    /// `float` is the state that holds this machine's floating-point and vector registers.
    pub(crate) fn read_register(
        &mut self,
        kernel: &dyn Kernel,
        float: ThreadState,
        register: RegisterId,
    ) -> io::Result<Option<Vec<u8>>> {
        let (arch, layout) = (kernel.arch(), darwin::layout(kernel.arch()));
        let area = match layout.area(register) {
            Some(Area::General) => self.state(kernel, ThreadState::general(arch))?,
            Some(Area::Extended) => darwin::extended_area(arch, &self.state(kernel, float)?),
            Some(Area::ThreadPointer) => kernel.identity(self.port)?.specific_data.to_le_bytes().into(),
            _ => return Ok(None),
        };
        Ok(layout.read(register, &area))
    }

    pub(crate) fn write_register(
        &mut self,
        kernel: &dyn Kernel,
        float: ThreadState,
        register: RegisterId,
        value: &[u8],
    ) -> io::Result<()> {
        let (arch, layout) = (kernel.arch(), darwin::layout(kernel.arch()));
        let refused = || io::Error::new(io::ErrorKind::InvalidInput, "the register cannot take this value");
        let is_extended = match layout.area(register) {
            Some(Area::General) => false,
            Some(Area::Extended) => true,
            _ => {
                return Err(io::Error::new(
                    io::ErrorKind::Unsupported,
                    "only the thread itself can change it",
                ));
            }
        };
        self.prepare_for_change(kernel)?;
        let kind = if is_extended { float } else { ThreadState::general(arch) };
        let mut state = self.state(kernel, kind)?;
        if is_extended {
            let mut area = darwin::extended_area(arch, &state);
            layout.write(register, &mut area, value).ok_or_else(refused)?;
            darwin::store_extended_area(arch, &area, &mut state);
        } else {
            layout.write(register, &mut state, value).ok_or_else(refused)?;
        }
        self.set_state(kernel, kind, &state)
    }

    /// A thread that was suspended in a system call would go on waiting there, and then overwrite its
    /// new registers with the call's result.
    pub(crate) fn prepare_for_change(&mut self, kernel: &dyn Kernel) -> io::Result<()> {
        self.accessing = None;
        if self.exception.is_some() {
            return Ok(());
        }
        self.forget_states();
        kernel.abort_system_call(self.port)
    }

    pub(crate) fn set_trace_flag(&mut self, kernel: &dyn Kernel, on: bool) -> io::Result<()> {
        if kernel.arch() != Arch::X86_64 {
            return Ok(());
        }
        self.traced = on;
        self.change_general(kernel, |state| {
            state[TRACE_FLAG_BYTE] = state[TRACE_FLAG_BYTE] & !1 | u8::from(on)
        })
    }

    /// Counts it as stopped, and takes our mark out of its registers.
    pub(crate) fn come_to_rest(&mut self, kernel: &dyn Kernel) {
        self.motion = None;
        if self.traced {
            // This fails only for a thread that has ended.
            let _ = self.set_trace_flag(kernel, false);
        }
    }

    /// Which of x86's debug registers caused its exception, as the low bits of DR6.
    pub(crate) fn take_debug_status(&mut self, kernel: &dyn Kernel) -> io::Result<u8> {
        let hits = kernel.state(self.port, ThreadState::debug(Arch::X86_64))?[6 * 8] & 0b1111;
        // The processor never clears them. Installing the state anew does.
        self.installed.take_if(|_| hits != 0);
        Ok(hits)
    }

    /// Sets the thread up for its motion. `slots` is `None` while the process has never had any.
    pub(crate) fn arm(&mut self, kernel: &dyn Kernel, slots: Option<&DebugSlots>) -> io::Result<()> {
        let (arch, steps) = (kernel.arch(), self.is_stepping() || self.accessing.is_some());
        self.has_stepped |= steps;
        // Out of its exception it may be entering a signal handler, which a write of its registers would undo.
        if steps != self.traced || steps && self.exception.is_some() {
            self.set_trace_flag(kernel, steps)?;
        }
        let steps = steps && arch == Arch::Aarch64;
        if steps || slots.is_some() || self.installed.is_some() {
            let state = debug_state(arch, slots, self.accessing.is_none(), steps);
            // The kernel clears the step bit when the step is done.
            if steps || self.installed.as_ref() != Some(&state) {
                kernel.set_state(self.port, ThreadState::debug(arch), &state)?;
                self.installed = Some(state);
            }
        }
        Ok(())
    }

    /// Keeps it from running when its task does, or lets it.
    pub(crate) fn hold(&mut self, kernel: &dyn Kernel, held: bool) {
        if std::mem::replace(&mut self.held, held) != held {
            // This fails only for a thread that has ended.
            let _ = if held { kernel.suspend_thread(self.port) } else { kernel.resume_thread(self.port) };
        }
    }

    /// Ends its exception, if it is in one, and gives it the signal with Darwin's `number`. True if that
    /// signal will be raised as another exception before it is delivered.
    pub(crate) fn dismiss(&mut self, kernel: &dyn Kernel, number: Option<u8>) -> bool {
        self.forget_states();
        let (pid, mut owed) = (self.id.pid, number);
        if let Some(message) = self.exception.take() {
            let is_signal = message.exception.soft_signal().is_some();
            if is_signal {
                let _ = kernel.ptrace(pid, Trace::Update(self.port, owed.take().unwrap_or(0)));
            }
            // The system makes the same signal of the program's own trap, with the details for its handler.
            let is_own_trap = owed.is_some() && owed == darwin::signal_number(Signal::SIGTRAP);
            message.answer(kernel, !is_own_trap);
            if is_own_trap {
                return true;
            }
        }
        // The workers of a dispatch queue cannot be signalled, and then any thread will do.
        owed.is_some_and(|number| {
            kernel.signal_thread(self.port, number).or_else(|_| kernel.signal_process(pid, number)).is_ok()
        })
    }

    /// Gives back what we hold of a thread that has ended, or that we let go.
    pub(crate) fn release(mut self, kernel: &dyn Kernel) {
        if let Some(message) = self.exception.take() {
            message.answer(kernel, true);
        }
        self.hold(kernel, false);
        kernel.release(self.port);
    }
}

/// `x86_debug_state64_t`, which is DR0 to DR7, or `arm_debug_state64_t`, which is sixteen each of BVR,
/// BCR, WVR and WCR, and then MDSCR_EL1.
pub(crate) fn debug_state(arch: Arch, slots: Option<&DebugSlots>, watches: bool, steps: bool) -> Vec<u8> {
    let mut words = vec![0u64; ThreadState::debug(arch).size / 8];
    for (index, slot) in slots.into_iter().flat_map(DebugSlots::iter) {
        if arch == Arch::X86_64 {
            words[index] = slot.address.0;
            words[7] |= slot.x86_control(index);
        } else if slot.access.is_none() || watches {
            let first = if slot.access.is_none() { index } else { 32 + index };
            let (value, control) = slot.aarch64_words();
            (words[first], words[first + 16]) = (value, control.into());
        }
    }
    if steps {
        words[64] = 1;
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}
