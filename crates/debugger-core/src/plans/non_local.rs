//! Following `longjmp` and exceptions to where they land.
//!
//! Distributions strip the probes and private symbols that were meant for this, and glibc scrambles its
//! `jmp_buf`. So a `longjmp` is single-stepped, and an exception's landing pad is taken from the one
//! public function through which every personality routine must name it.

use scry_symbols::Language;
use scry_target_api::{Arch, LoadAddress, Motion, Os};

use super::trampoline::is_trampoline;
use super::{Cause, Place, Plan, Resumption, RunTo, Verdict, Walker};
use crate::target::Target;
use crate::{Flow, Result};

#[derive(Clone, Copy)]
enum Exit {
    Longjmp,
    Unwind,
    /// On 32-bit ARM, `_Unwind_SetIP` is a macro for a call that sets any register.
    UnwindArm,
}

const FUNCTIONS: [(&str, Exit); 6] = [
    ("longjmp", Exit::Longjmp),
    ("_longjmp", Exit::Longjmp),
    ("siglongjmp", Exit::Longjmp),
    ("__longjmp_chk", Exit::Longjmp),
    ("_Unwind_SetIP", Exit::Unwind),
    ("_Unwind_VRS_Set", Exit::UnwindArm),
];

/// A `longjmp` takes about a hundred instructions. One that takes far more is doing something else.
const LONGEST_LONGJMP: usize = 10_000;

/// A stack pointer this far below that of `longjmp` is on another stack.
const OTHER_STACK_DISTANCE: u64 = 16 << 10;

/// The functions through which a thread can leave frames without returning.
#[derive(Default)]
pub(crate) struct Exits {
    functions: Vec<(LoadAddress, Exit)>,
    current: bool,
}

impl Exits {
    pub(crate) fn find(target: &Target) -> Exits {
        let mut functions = Vec::new();
        for loaded in target.modules.iter() {
            let is_arm = loaded.module.arch() == Arch::Arm;
            for (name, exit) in
                FUNCTIONS.into_iter().filter(|(_, exit)| is_arm || !matches!(exit, Exit::UnwindArm))
            {
                functions.extend(loaded.find_function(name).map(|address| (address, exit)));
            }
        }
        Exits { functions, current: true }
    }

    pub(crate) fn is_current(&self) -> bool {
        self.current
    }

    pub(crate) fn mark_stale(&mut self) {
        self.current = false;
    }

    pub(crate) fn retain(&mut self, mut keep: impl FnMut(LoadAddress) -> bool) {
        self.functions.retain(|&(address, _)| keep(address));
    }

    pub(crate) fn addresses(&self) -> impl Iterator<Item = LoadAddress> {
        self.functions.iter().map(|&(address, _)| address)
    }

    /// The plan that follows a thread out, if it is at the start of one of these functions.
    pub(crate) fn follow(&self, thread: &mut Walker<'_>) -> Result<Option<Box<dyn Plan>>> {
        let pc = thread.pc()?;
        Ok(match self.functions.iter().find(|&&(address, _)| address == pc) {
            None => None,
            Some((_, Exit::Longjmp)) if thread.target.os() == Os::Windows => {
                Some(Box::new(JumpTo(thread.target.windows_longjmp_target(thread.number)?)))
            }
            Some((_, Exit::Longjmp)) => {
                Some(Box::new(Longjmp { steps: 0, jumping: false, sp: thread.sp()? }))
            }
            Some((_, Exit::Unwind)) => {
                let pad = LoadAddress(thread.target.argument(thread.number, 1)?);
                Some(Box::new(LandingPad { pad, stage: Landing::AwaitingPad }))
            }
            Some((_, Exit::UnwindArm)) => arm_landing_pad(thread)?
                .map(|pad| Box::new(LandingPad { pad, stage: Landing::AwaitingPad }) as _),
        })
    }
}

/// The pad that a thread at the start of `_Unwind_VRS_Set` is naming, if it is.
fn arm_landing_pad(thread: &mut Walker<'_>) -> Result<Option<LoadAddress>> {
    const CORE_REGISTER_PC: (u64, u64) = (0, 15);
    let (class, register) =
        (thread.target.argument(thread.number, 1)?, thread.target.argument(thread.number, 2)?);
    if (class, register) != CORE_REGISTER_PC {
        return Ok(None);
    }
    // The unwinder sets the pc too, for each frame that it passes. A personality routine has a name.
    let caller = thread.frame(1)?.and_then(|frame| thread.target.symbol_offset(frame.lookup_pc()));
    if !caller.is_some_and(|caller| caller.name.contains("personality")) {
        return Ok(None);
    }
    // The fifth argument, which is on the stack, points to the value.
    let sp = thread.sp()?;
    let value = LoadAddress(thread.target.read_pointer(sp)?);
    let pad = thread.target.read_pointer(value)?;
    Ok(Some(thread.target.follow_code_pointer(thread.number, pad)))
}

struct Longjmp {
    steps: usize,
    /// Whether the instruction being stepped is an indirect jump, other than a PLT stub's.
    jumping: bool,
    /// The stack pointer at the start of `longjmp`.
    sp: LoadAddress,
}

impl Plan for Longjmp {
    fn motion(&self) -> Motion {
        Motion::Step
    }

    fn decide(&mut self, thread: &mut Walker<'_>, cause: Cause) -> Result<Verdict> {
        let pc = thread.pc()?;
        // The final jump goes to just after a call of `setjmp`, where other jumps go to a function's start.
        if cause == Cause::Landed || self.jumping && thread.innermost()?.function_start != Some(pc) {
            return Ok(Verdict::Landed);
        }
        self.steps += 1;
        let is_glue = is_trampoline(thread.target, pc);
        self.jumping = match thread.target.instruction_at(pc)?.flow {
            // With a link register the final jump may be a return: the first that leaves `longjmp`'s frame.
            Flow::Return | Flow::IndirectJump
                if crate::arch::of(thread.target.arch()?)?.link_register.is_some() =>
            {
                let sp = thread.sp()?;
                !is_glue && (sp >= self.sp || self.sp - sp > OTHER_STACK_DISTANCE)
            }
            flow => !is_glue && flow == Flow::IndirectJump,
        };
        Ok(if self.steps < LONGEST_LONGJMP { Verdict::GoOn } else { Verdict::Vanish })
    }
}

/// On Windows `longjmp` unwinds every frame, which is far too much to step, and its target is plain to read.
struct JumpTo(LoadAddress);

impl Plan for JumpTo {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        vec![self.0]
    }

    fn decide(&mut self, thread: &mut Walker<'_>, _: Cause) -> Result<Verdict> {
        Ok(if thread.pc()? == self.0 { Verdict::Landed } else { Verdict::GoOn })
    }
}

/// Follows an exception into one frame, and on into its handler if that frame has one.
struct LandingPad {
    pad: LoadAddress,
    stage: Landing,
}

enum Landing {
    AwaitingPad,
    /// The frame's destructors run, and then it calls `__cxa_begin_catch`.
    AwaitingCatch,
    ReturningFromCatch,
}

impl LandingPad {
    fn at_pad(&mut self, thread: &mut Walker<'_>) -> Result<Verdict> {
        let function = Place::at(thread.target, self.pad).function;
        // Rust's pads do not tell cleaning up from catching.
        if function.is_some_and(|function| function.subprogram.language == Language::Rust) {
            return Ok(Verdict::Landed);
        }
        // A selector of 0 means destructors only, after which unwinding goes on.
        let register = crate::arch::of(thread.target.arch()?)?.exception_selector_register;
        if thread.target.named_register(thread.number, register)? == 0 {
            return Ok(Verdict::Vanish);
        }
        let catches =
            thread.target.modules.iter().filter_map(|loaded| loaded.find_function("__cxa_begin_catch"));
        let catches: Vec<_> = catches.collect();
        if catches.is_empty() {
            return Ok(Verdict::Landed);
        }
        self.stage = Landing::AwaitingCatch;
        // A destructor may catch an exception of its own, deeper in the stack.
        Ok(Verdict::push(RunTo::locations(catches, None, Some(thread.sp()?))))
    }
}

impl Plan for LandingPad {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        vec![self.pad]
    }

    fn decide(&mut self, thread: &mut Walker<'_>, _: Cause) -> Result<Verdict> {
        match self.stage {
            Landing::AwaitingPad if thread.pc()? == self.pad => self.at_pad(thread),
            Landing::AwaitingPad => Ok(Verdict::GoOn),
            Landing::AwaitingCatch => {
                self.stage = Landing::ReturningFromCatch;
                let handler = thread.frame(1)?.map(|frame| RunTo::resumption(Resumption::of(&frame)));
                Ok(handler.map_or(Verdict::Landed, Verdict::push))
            }
            Landing::ReturningFromCatch => Ok(Verdict::Landed),
        }
    }
}
