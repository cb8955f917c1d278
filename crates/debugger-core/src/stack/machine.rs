//! The frames that the processor has made.

use std::fmt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::Unavailable;
use scry_symbols::unwind::{Plan, PlanSource};
use scry_target_api::{Arch, LoadAddress, arm};

use super::plans::{Position, Site, ends_stack};
use super::saved::{FrameState, Registers, Slot};
use crate::arch::{Architecture, Effect, FLAGS, Flow};
use crate::target::Target;
use crate::windows::THREAD_START;
use crate::{Result, ThreadNumber};

/// Four times what fits in a stack of the usual 8 MiB.
const MAX_FRAMES: usize = 2_000_000;
/// A caller further than this below its callee is on another stack. A nearer one is corruption.
const OTHER_STACK_DISTANCE: u64 = 4096;
const MAX_STACK_SWITCHES: usize = 1000;

/// Why a stack has no more frames.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StackEnd {
    /// The thread started in the last frame.
    Outermost,
    /// The last frame is the program's main function.
    Main,
    /// The limit in the settings was reached.
    Limit,
    /// Unwinding needs memory at this address.
    Unreadable(LoadAddress),
    /// No table covers the last frame, and its instructions and frame pointer lead nowhere.
    NoUnwindInfo,
    /// The last frame is in this module, whose file was not found.
    NoFile(Arc<Path>),
    /// The caller's frame would lie inside its callee's.
    NotInward,
    /// The caller would be a frame that has been seen already.
    Repeats,
    /// A frame returns to this address, which holds no code.
    BadReturnAddress(LoadAddress),
    /// Unwinding needs a value that is missing, for this reason.
    Unavailable(String),
    /// There are more frames than any real stack has.
    TooDeep,
}

impl StackEnd {
    /// Whether there should have been more frames, so that the user must be told why there are not.
    pub fn is_error(&self) -> bool {
        !matches!(self, StackEnd::Outermost | StackEnd::Main | StackEnd::Limit)
    }
}

impl fmt::Display for StackEnd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StackEnd::Outermost => write!(f, "outermost"),
            StackEnd::Main => write!(f, "reached the main function"),
            StackEnd::Limit => write!(f, "backtrace limit exceeded"),
            StackEnd::Unreadable(address) => write!(f, "Cannot access memory at address {address}"),
            StackEnd::NoUnwindInfo => {
                write!(f, "this frame has no unwind table, and no caller could be found")
            }
            StackEnd::NoFile(path) => {
                write!(f, "the unwind tables of {} are needed, and its file is missing", path.display())?;
                write!(f, " (\"set backtrace scan on\" guesses the callers)")
            }
            StackEnd::NotInward => write!(f, "previous frame inner to this frame (corrupt stack?)"),
            StackEnd::Repeats => write!(f, "previous frame identical to this frame (corrupt stack?)"),
            StackEnd::BadReturnAddress(to) => {
                write!(f, "there is no code at the return address {to} (corrupt stack?)")
            }
            StackEnd::Unavailable(why) => write!(f, "a value needed to unwind further is missing: {why}"),
            StackEnd::TooDeep => write!(f, "more than {MAX_FRAMES} frames (corrupt stack?)"),
        }
    }
}

impl From<Unavailable> for StackEnd {
    fn from(reason: Unavailable) -> StackEnd {
        match reason {
            Unavailable::Memory(address) => StackEnd::Unreadable(address),
            other => StackEnd::Unavailable(other.to_string()),
        }
    }
}

/// One real activation of a function.
pub(crate) struct MachineFrame {
    /// 0 for the innermost.
    pub index: usize,
    pub pc: LoadAddress,
    pub sp: LoadAddress,
    /// The canonical frame address, which stays the same for the frame's whole life.
    pub cfa: Option<LoadAddress>,
    /// The start of its function, or of the part that it is in if the compiler split the function.
    pub function_start: Option<LoadAddress>,
    pub is_signal_trampoline: bool,
    pub(super) follows_call: bool,
    pub(super) registers: Registers,
    pub(super) unwound_by: Option<PlanSource>,
    pub(super) caller: Result<Activation, StackEnd>,
}

impl MachineFrame {
    /// An address within its current instruction, by which to look up its function, line and scope.
    pub(crate) fn lookup_pc(&self) -> LoadAddress {
        Position { pc: self.pc, follows_call: self.follows_call }.lookup_pc()
    }

    /// The frame of a function that was called by `caller`, jumped away from before `pc`, and so led to
    /// this frame. It had given back its stack and its caller's registers by then.
    pub(super) fn tail_caller(
        &self,
        arch: &Architecture,
        caller: &MachineFrame,
        pc: LoadAddress,
    ) -> MachineFrame {
        let sp = caller.sp - arch.call_pushes.unsigned_abs();
        let own = [(arch.program_counter, Slot::Value(pc.0)), (arch.stack_pointer, Slot::Value(sp.0))];
        let restored =
            caller.registers.listed().iter().filter(|(number, _)| arch.callee_saved.contains(number));
        MachineFrame {
            index: self.index,
            pc,
            sp,
            cfa: None,
            function_start: None,
            is_signal_trampoline: false,
            follows_call: true,
            registers: Registers::Unwound(restored.copied().chain(own).collect()),
            unwound_by: None,
            caller: self.caller.clone(),
        }
    }
}

/// What is known of a frame before its own plan has been looked for.
#[derive(Clone)]
pub(super) struct Activation {
    pub position: Position,
    pub sp: LoadAddress,
    pub registers: Registers,
}

/// What came of applying a plan.
struct Unwound {
    source: PlanSource,
    cfa: Option<LoadAddress>,
    caller: Result<Activation, StackEnd>,
}

impl Target {
    /// The real frame at `index`, or `None` past the last. It needs no debug information.
    pub(crate) fn machine_frame(
        &mut self,
        thread: ThreadNumber,
        index: usize,
    ) -> Result<Option<Rc<MachineFrame>>> {
        loop {
            let frames = &self.thread(thread)?.stack.machine;
            if let Some(frame) = frames.get(index) {
                return Ok(Some(Rc::clone(frame)));
            }
            let count = frames.len();
            let activation = match frames.last().map(|callee| callee.caller.clone()) {
                Some(Ok(caller)) => caller,
                Some(Err(_)) => return Ok(None),
                None => Activation {
                    position: Position { pc: self.pc(thread)?, follows_call: false },
                    sp: self.sp(thread)?,
                    registers: Registers::Live,
                },
            };
            let frame = self.unwind(thread, count, activation)?;
            self.thread_mut(thread)?.stack.machine.push(Rc::new(frame));
        }
    }

    fn unwind(&mut self, thread: ThreadNumber, index: usize, this: Activation) -> Result<MachineFrame> {
        let arch = self.architecture()?;
        if self.board.is_bare
            && let Some(frame) = self.exception_frame(thread, arch, index, &this)
        {
            return self.checked(thread, arch, frame);
        }
        let Activation { position, sp, registers } = this;
        let site = self.site(arch, position);
        let unwound =
            FrameState { target: self, arch, thread, registers: &registers, pc: position.pc }.unwind(&site);
        let is_signal_trampoline = site.table.as_ref().is_some_and(|plan| plan.is_signal_frame);
        let mut frame = MachineFrame {
            index,
            pc: position.pc,
            sp,
            cfa: unwound.as_ref().and_then(|unwound| unwound.cfa),
            function_start: site.function.as_ref().map(|function| function.start),
            is_signal_trampoline,
            follows_call: site.position.follows_call && !is_signal_trampoline,
            registers,
            unwound_by: unwound.as_ref().map(|unwound| unwound.source),
            caller: unwound.map_or_else(|| Err(self.why_stuck(&site)), |unwound| unwound.caller),
        };
        if self.board.is_bare {
            self.amend_bare_frame(thread, arch, &site, &mut frame);
        }
        self.checked(thread, arch, frame)
    }

    fn checked(
        &mut self,
        thread: ThreadNumber,
        arch: &'static Architecture,
        mut frame: MachineFrame,
    ) -> Result<MachineFrame> {
        if let Some(end) = self.check_progress(thread, arch, &frame)? {
            frame.caller = Err(end);
        }
        Ok(frame)
    }

    fn why_stuck(&mut self, site: &Site) -> StackEnd {
        let Position { pc, follows_call } = site.position;
        if site.function.as_ref().is_some_and(|function| self.is_module_entry(function.start)) {
            StackEnd::Outermost
        } else if let Some(unread) = self.modules.unread_at(pc) {
            StackEnd::NoFile(unread.path.clone())
        } else if follows_call && !self.is_module_code(pc) && self.read_unasked(pc, &mut [0]).is_err() {
            StackEnd::BadReturnAddress(pc)
        } else {
            StackEnd::NoUnwindInfo
        }
    }

    /// Whether the kernel or the loader starts a program at `address`.
    pub(super) fn is_module_entry(&self, address: LoadAddress) -> bool {
        self.modules.at(address).is_some_and(|loaded| loaded.module.entry().loaded(loaded.bias) == address)
    }

    /// Whether the call that returns to `back` links through another register than the usual one, as RISC-V
    /// code does to have its frame made for it.
    fn spares_link(&mut self, arch: &Architecture, back: LoadAddress) -> bool {
        let Some(link) = arch.link_register.filter(|_| self.is_riscv()) else { return false };
        self.static_instruction(back - 4)
            .is_some_and(|call| call.flow == Flow::Call && !call.effects.contains(&Effect::Clobber(link)))
    }

    /// Makes sure that unwinding ends: each caller lies further out, or on a stack not yet visited.
    fn check_progress(
        &mut self,
        thread: ThreadNumber,
        arch: &'static Architecture,
        frame: &MachineFrame,
    ) -> Result<Option<StackEnd>> {
        let Ok(caller) = &frame.caller else { return Ok(None) };
        if frame.index + 1 >= MAX_FRAMES {
            return Ok(Some(StackEnd::TooDeep));
        }
        // `vfork` holds its return address in a register, and so has a frame of no size.
        let may_be_empty = !frame.is_signal_trampoline
            && (!frame.follows_call || caller.position.pc != frame.pc && self.spares_link(arch, frame.pc));
        if caller.sp > frame.sp || (caller.sp == frame.sp && may_be_empty) {
            let Position { pc, follows_call } = caller.position;
            return Ok((follows_call && pc.0 == 0).then(|| {
                match frame.function_start.is_some_and(|start| self.is_exported_as(start, THREAD_START)) {
                    true => StackEnd::Outermost,
                    false => StackEnd::BadReturnAddress(pc),
                }
            }));
        }
        if caller.sp == frame.sp && !frame.is_signal_trampoline {
            return Ok(Some(StackEnd::Repeats));
        }
        let is_switch = frame.is_signal_trampoline
            || (frame.sp - caller.sp > OTHER_STACK_DISTANCE
                && self.is_return_address(arch, caller.position.pc));
        let switches = &mut self.thread_mut(thread)?.stack.switches;
        Ok(if !is_switch {
            Some(StackEnd::NotInward)
        } else if switches.contains(&caller.sp) || switches.len() >= MAX_STACK_SWITCHES {
            Some(StackEnd::Repeats)
        } else {
            switches.push(caller.sp);
            None
        })
    }
}

impl FrameState<'_> {
    fn unwind(&mut self, site: &Site) -> Option<Unwound> {
        let by_table = site.table.as_ref().map(|plan| self.apply(plan));
        if let Some(by_table) = &by_table {
            let by_analysis = site.correction.as_ref().map(|plan| self.apply(plan));
            if let Some(other) =
                by_analysis.filter(|other| other.cfa != by_table.cfa && self.is_credible(other))
            {
                return Some(other);
            }
        }
        let is_sound = by_table.as_ref().is_some_and(|unwound| match &unwound.caller {
            Ok(caller) => {
                let pc = caller.position.lookup_pc();
                !caller.position.follows_call
                    || self.target.is_module_code(pc)
                    || self.target.modules.unread_at(pc).is_some()
                    || self.target.is_exception_return(caller.position.pc)
            }
            Err(end) => *end == StackEnd::Outermost,
        });
        if is_sound {
            return by_table;
        }
        // The loader's entry point has no table, or one that does not say that it has no caller.
        if site.function.as_ref().is_some_and(|function| self.target.is_module_entry(function.start)) {
            let unwound = by_table
                .or_else(|| site.guesses(self.target, self.arch).first().map(|plan| self.apply(plan)));
            return unwound.map(|unwound| Unwound { caller: Err(StackEnd::Outermost), ..unwound });
        }
        for plan in site.guesses(self.target, self.arch) {
            let guess = self.apply(plan);
            if self.is_credible(&guess) {
                // Where they agree, the table knows more.
                return by_table
                    .filter(|by_table| by_table.cfa == guess.cfa && by_table.caller.is_ok())
                    .or(Some(guess));
            }
        }
        if self.target.scans_stacks && self.target.modules.unread_at(self.pc).is_some() {
            let sp = self.word(self.registers.slot(self.arch, self.arch.stack_pointer)).ok()?;
            return self.target.scanned_plan(self.arch, LoadAddress(sp)).map(|plan| self.apply(&plan));
        }
        by_table
    }

    fn is_credible(&mut self, unwound: &Unwound) -> bool {
        let Ok(caller) = &unwound.caller else { return false };
        let is_chained = unwound.source == PlanSource::FramePointer && self.target.chains_all_frames();
        self.target.is_return_address(self.arch, caller.position.pc)
            || is_chained && self.target.modules.unread_at(caller.position.pc).is_some()
    }

    fn apply(&mut self, plan: &Plan) -> Unwound {
        let cfa = self.compute(&plan.cfa, None);
        Unwound {
            source: plan.source,
            cfa: cfa.as_ref().ok().map(|&cfa| LoadAddress(cfa)),
            caller: match cfa {
                _ if ends_stack(plan) => Err(StackEnd::Outermost),
                Ok(cfa) => self.caller(plan, cfa).map_err(StackEnd::from),
                Err(reason) => Err(reason.into()),
            },
        }
    }

    fn caller(&mut self, plan: &Plan, cfa: u64) -> Result<Activation, Unavailable> {
        let registers = self.caller_registers(plan, cfa);
        let pointer = self.word(registers.slot(self.arch, self.arch.program_counter))?;
        let pc = self.target.follow_code_pointer(self.thread, pointer);
        // Interrupted Thumb code has its bit in the status register.
        if plan.is_signal_frame
            && self.target.arch().ok() == Some(Arch::Arm)
            && let Ok(status) = self.word(registers.slot(self.arch, FLAGS))
        {
            self.target.note_instruction_set(pc, status & arm::THUMB != 0);
        }
        let sp = LoadAddress(self.word(registers.slot(self.arch, self.arch.stack_pointer))?);
        Ok(Activation { position: Position { pc, follows_call: !plan.is_signal_frame }, sp, registers })
    }
}
