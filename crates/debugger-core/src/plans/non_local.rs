//! Following `longjmp` and exceptions to where they land.
//!
//! Distributions strip the probes and private symbols that were meant for this, and glibc scrambles its
//! `jmp_buf`. So a `longjmp` is single-stepped, and an exception's landing pad is taken from the one
//! public function through which every personality routine must name it.

use scry_symbols::Language;
use scry_target_api::{LoadAddress, Motion};

use super::trampoline::is_trampoline;
use super::{Cause, Place, Plan, Verdict, Walker};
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
                Some(Box::new(LandingPad(LoadAddress(thread.target.argument(thread.number, 1)?))))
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

struct LandingPad(LoadAddress);

impl Plan for LandingPad {
    fn motion(&self) -> Motion {
        Motion::Continue
    }

    fn traps(&self) -> Vec<LoadAddress> {
        vec![self.0]
    }

    fn decide(&mut self, thread: &mut Walker<'_>, _: Cause) -> Result<Verdict> {
        if thread.pc()? != self.0 {
            return Ok(Verdict::GoOn);
        }
        // A selector of 0 means destructors only, after which unwinding goes on. Rust always gives 0.
        let register = crate::arch::of(thread.target.arch()?)?.exception_selector_register;
        let is_handler = thread.target.named_register(thread.number, register)? != 0;
        let is_rust = || {
            let function = Place::at(thread.target, self.0).function;
            function.is_some_and(|function| function.subprogram.language == Language::Rust)
        };
        Ok(if is_handler || is_rust() { Verdict::Landed } else { Verdict::Vanish })
    }
}
