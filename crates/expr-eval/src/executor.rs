//! Chooses between the interpreter and the JIT.

use crate::interpret::Interpreter;
use crate::ir::Node;
use crate::survey::Survey;
use crate::{CompileOptions, Context, ErrorKind, Result, Value, jit};

/// How many passes of loops, and calls of `$` functions, are still short work.
const SHORT_WORK: u64 = 100;

/// What runs statements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Executor {
    /// The JIT for long work that it can do, and otherwise the interpreter.
    #[default]
    Auto,
    /// Always the interpreter.
    Interpreter,
    /// The JIT wherever code can run. What it cannot do is an error.
    Jit,
}

pub(crate) fn execute(cx: &mut dyn Context, node: &Node, options: CompileOptions) -> Result<Value> {
    let survey = Survey::of(node);
    // Only compiled code gives a `$` variable or function an address that the program can use.
    let needs_address = survey.addresses_dollar && (options.statements || survey.calls);
    let is_candidate = !options.pure && (options.statements || survey.repeats || needs_address);
    let executor = match is_candidate.then(|| cx.runner().map(|runner| runner.executor())) {
        Some(Ok(Executor::Auto)) if !survey.repeats && !needs_address => Executor::Interpreter,
        Some(Ok(executor)) => executor,
        _ => Executor::Interpreter,
    };
    if executor == Executor::Auto && survey.only_reads() {
        // Work that changes nothing can be tried here first, and begun again if it turns out long.
        let mut trial = Interpreter::new(cx, false).knowing(&survey);
        trial.fuel = SHORT_WORK;
        let outcome = trial.run(node);
        if trial.fuel > 0 {
            return outcome;
        }
    }
    if executor != Executor::Interpreter {
        match jit::compile(cx, node, &survey) {
            Ok(compiled) => return compiled.run(cx),
            Err(error) if executor == Executor::Jit || error.kind() == ErrorKind::Cancelled => {
                return Err(error);
            }
            Err(_) => {}
        }
    }
    Interpreter::new(cx, options.pure).knowing(&survey).run(node)
}
