//! Following `longjmp` and exceptions to where they land.
//!
//! Distributions strip the probes and private symbols that were meant for this, and glibc scrambles its
//! `jmp_buf`. So a `longjmp` is single-stepped, and an exception's landing pad is taken from the one
//! public function through which every personality routine must name it.

use scry_symbols::Language;
use scry_target_api::{LoadAddress, Motion};

use super::trampoline::is_trampoline;
use super::{Cause, Place, Plan, Resumption, RunTo, Verdict, Walker};
use crate::target::Target;
use crate::{Flow, Result};

#[derive(Clone, Copy)]
enum Exit {
    Longjmp,
    Unwind,
}

const FUNCTIONS: [(&str, Exit); 5] = [
    ("longjmp", Exit::Longjmp),
    ("_longjmp", Exit::Longjmp),
    ("siglongjmp", Exit::Longjmp),
    ("__longjmp_chk", Exit::Longjmp),
    ("_Unwind_SetIP", Exit::Unwind),
];

/// A `longjmp` takes about a hundred instructions. One that takes far more is doing something else.
const LONGEST_LONGJMP: usize = 10_000;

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
            for (name, exit) in FUNCTIONS {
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
            Some((_, Exit::Longjmp)) => Some(Box::new(Longjmp { steps: 0, jumping: false })),
            Some((_, Exit::Unwind)) => {
                let pad = LoadAddress(thread.target.argument(thread.number, 1)?);
                Some(Box::new(LandingPad { pad, stage: Landing::AwaitingPad }))
            }
        })
    }
}

struct Longjmp {
    steps: usize,
    /// Whether the instruction being stepped is an indirect jump, other than a PLT stub's.
    jumping: bool,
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
        self.jumping = !is_glue && thread.target.instruction_at(pc)?.flow == Flow::IndirectJump;
        Ok(if self.steps < LONGEST_LONGJMP { Verdict::GoOn } else { Verdict::Vanish })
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
