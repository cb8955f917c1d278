//! Compiles the IR with Cranelift, and runs it inside the program.
//!
//! The code is made for one run in one frame, so every address in it is a constant and it needs no
//! relocations. A variable in memory is used where it is. One that is in a register or in the debugger is
//! *captured*: copied into the program before the run, and back afterwards if it changed. To fail, the
//! code notes which failure it means and traps, and the debugger finds the words. The engine runs it as
//! it would any call, so a fault or an interrupt leaves the thread as it was.

mod calls;
mod condition;
mod control;
mod machine;
mod memory;
mod numbers;
mod places;
mod routines;
mod unit;

use std::ops::Range;

use scry_target_api::{LoadAddress, Signal};

pub use self::condition::{SavedRegister, compile_condition};
use self::unit::{Capture, Failure, Outcome, Source, Unit};
use crate::error::Span;
use crate::ir::Node;
use crate::survey::Survey;
use crate::value::storage::read_exact;
use crate::{Call, Context, Ending, Error, Mishap, Result, Value};

/// Code that is in the program, ready for its one run.
pub(crate) struct Compiled {
    /// It is entered at its start.
    code: Range<LoadAddress>,
    /// The text that each run of instructions came from.
    spans: Vec<(Range<LoadAddress>, Span)>,
    captures: Vec<Capture>,
    failures: Vec<Failure>,
    /// Where it notes a failure, counting from 1.
    status: LoadAddress,
    outcome: Outcome,
}

/// Compiles `node` into the program. An error leaves the program's own state alone.
pub(crate) fn compile(cx: &mut dyn Context, node: &Node, survey: &Survey) -> Result<Compiled> {
    Unit::new(cx, survey)?.finish(node)
}

impl Compiled {
    pub(crate) fn run(self, cx: &mut dyn Context) -> Result<Value> {
        let call = Call::of_words(cx.machine(), self.code.start, &[])?.into_own_code(self.code.clone());
        let ending = cx.runner()?.run(&call)?;
        // What was assigned before a failure stays assigned, as it does in memory.
        self.captures.iter().try_for_each(|capture| copy_back(cx, capture))?;
        match (ending, &self.outcome) {
            (Ending::Abandoned(mishap), _) => Err(self.explain(cx, mishap).unwrap_or_else(|error| error)),
            (_, Outcome::Nothing) => Ok(Value::void()),
            (_, Outcome::Copy(copy)) => Ok(Value::from_bytes(copy.ty().clone(), copy.bytes(cx)?)),
            (_, Outcome::Pointer(pointer)) => pointer.deref(cx),
        }
    }

    fn explain(&self, cx: &mut dyn Context, mishap: Mishap) -> Result<Error> {
        let (signal, pc, address) = match mishap {
            Mishap::Signal { signal, pc, address } if self.code.contains(&pc) => (signal, pc, address),
            _ => return Ok(mishap.into_error(cx, "The expression")),
        };
        let status = read_exact(cx, self.status, 4)?;
        let index = (cx.target().byte_order.decode(&status) as usize).wrapping_sub(1);
        let (error, span) = match (self.failures.get(index), signal) {
            (Some(failure), _) => ((failure.complain)(cx, &failure.arguments).err(), failure.span.as_ref()),
            (None, Signal::SIGSEGV | Signal::SIGBUS) => {
                let span = self.spans.iter().find(|(code, _)| code.contains(&pc)).map(|(_, span)| span);
                (address.map(Error::memory), span)
            }
            _ => (None, None),
        };
        let error = error.unwrap_or_else(|| mishap.into_error(cx, "The expression"));
        Ok(span.into_iter().fold(error, Error::at))
    }
}

fn copy_back(cx: &mut dyn Context, capture: &Capture) -> Result<()> {
    let mut bytes = read_exact(cx, capture.address, capture.before.len() as u64)?;
    if bytes == capture.before {
        return Ok(());
    }
    bytes.pop();
    match &capture.source {
        Source::Place(place) => place.store(cx, &bytes),
        Source::Dollar(name) => {
            let value = Value::from_bytes(capture.ty.clone(), bytes).to_variable(cx)?;
            cx.set_dollar(name, value)
        }
    }
}
