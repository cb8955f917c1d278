//! Catching the C++ exception or the Rust panic that leaves a call.
//!
//! No handler is found for it, since the stack seems to end where the call began, and the runtime would
//! then end the program. Dropping the call's frames at that point would leave their locks held and the
//! exception forever in flight. So when the search fails, a forced unwind runs their destructors, with
//! the debugger as its stop function, and the exception is then disposed of as `catch (...)` or
//! `catch_unwind` would do it.

use std::ops::Range;

use scry_expr_eval::{Call, Mishap};
use scry_symbols::SymbolKind;
use scry_target_api::LoadAddress;

use super::cpu::ThreadCpu;
use crate::plans::Resumption;
use crate::run::CallEnd;
use crate::{Debugger, Result, ThreadNumber};

/// `_UA_END_OF_STACK`, among the actions that a stop function is given.
const END_OF_STACK: u64 = 16;
/// `_URC_NO_REASON`, with which a stop function lets the unwinding go on.
const GO_ON: u64 = 0;

/// Rust's counts of the panics in flight, for the process and for each thread.
const PANIC_COUNTS: [&str; 2] = ["GLOBAL_PANIC_COUNT", "LOCAL_PANIC_COUNT"];

impl Debugger {
    /// Runs a call that has been entered. The inner error is an exception that left it.
    pub(super) fn run_catching(
        &mut self,
        thread: ThreadNumber,
        back: Resumption,
        own_code: Range<LoadAddress>,
    ) -> Result<Result<CallEnd, Mishap>> {
        let raisers =
            self.target.modules.iter().filter_map(|loaded| loaded.find_function("_Unwind_RaiseException"));
        let raisers: Vec<_> = raisers.collect();
        // The latest search for a handler: who made it, for which exception, and where it returns if it fails.
        let mut search: Option<(LoadAddress, u64, LoadAddress)> = None;
        loop {
            let places: Vec<_> = raisers.iter().copied().chain(search.map(|(.., failed)| failed)).collect();
            match (self.run_call(thread, back, &places, own_code.clone())?, search) {
                (CallEnd::Reached(pc), _) if raisers.contains(&pc) => {
                    let exception = self.target.argument(thread, 0)?;
                    search = self.target.machine_frame(thread, 1)?.map(|caller| (pc, exception, caller.pc));
                }
                (CallEnd::Reached(pc), Some((raiser, exception, failed))) if pc == failed => {
                    return match self.run_destructors(thread, back, raiser, exception)? {
                        CallEnd::Reached(_) => {
                            self.dispose_of(thread, LoadAddress(exception), failed).map(Err)
                        }
                        other => Ok(Ok(other)),
                    };
                }
                (end, _) => return Ok(Ok(end)),
            }
        }
    }

    /// Unwinds the call's frames, from where the unwinder that holds `raiser` has just given up.
    fn run_destructors(
        &mut self,
        thread: ThreadNumber,
        back: Resumption,
        raiser: LoadAddress,
        exception: u64,
    ) -> Result<CallEnd> {
        let here = self.target.pc(thread)?;
        let Some(force) =
            self.target.modules.at(raiser).and_then(|it| it.find_function("_Unwind_ForcedUnwind"))
        else {
            return Ok(CallEnd::Reached(here));
        };
        let stop = back.pc;
        let call = Call::of_words(
            self.target.machine(),
            force,
            &[exception, self.target.function_pointer(stop).0, 0],
        )?;
        call.enter_from_here(&mut ThreadCpu::new(&mut self.target, thread)?)?;
        loop {
            let end = self.run_call(thread, back, &[stop, here], call.own_code())?;
            if end != CallEnd::Reached(stop) || self.target.argument(thread, 1)? & END_OF_STACK != 0 {
                return Ok(end);
            }
            Call::answer(&mut ThreadCpu::new(&mut self.target, thread)?, GO_ON)?;
        }
    }

    fn dispose_of(
        &mut self,
        thread: ThreadNumber,
        exception: LoadAddress,
        thrower: LoadAddress,
    ) -> Result<Mishap> {
        let mut class = [0; 8];
        self.target.read_exact(exception, &mut class)?;
        // Versions of Rust disagree on the byte order of their mark.
        if class.ends_with(b"RUST") || class.starts_with(b"TSUR") {
            return self.count_panic_out(thread, thrower).map(|()| Mishap::Panicked);
        }
        let mut run = |name, words: &[u64]| {
            self.runtime_function(name).map(|it| self.call_words(thread, it, words)).transpose()
        };
        run("__cxa_begin_catch", &[exception.0])?;
        let type_info = run("__cxa_current_exception_type", &[])?;
        run("__cxa_end_catch", &[])?;
        Ok(Mishap::Threw(type_info.and_then(|address| self.type_info_name(address).ok()?)))
    }

    /// Undoes the counting of a panic by the runtime at `thrower`, whose own way to do that is inlined.
    fn count_panic_out(&mut self, thread: ThreadNumber, thrower: LoadAddress) -> Result<()> {
        let Some(loaded) = self.target.modules.at(thrower).cloned() else { return Ok(()) };
        let (order, size) = (self.target.byte_order(), self.target.arch()?.pointer_size());
        let mut counts = loaded.module.symbols();
        counts.retain(|symbol| PANIC_COUNTS.iter().any(|name| symbol.name.contains(name)));
        for symbol in counts {
            let address = match symbol.kind {
                SymbolKind::Data => symbol.address.loaded(loaded.bias),
                SymbolKind::ThreadLocal if loaded.module.mach_header().is_some() => {
                    self.target.darwin_thread_local(thread, &loaded, symbol.address)?
                }
                SymbolKind::ThreadLocal => {
                    self.target.thread_local_block(thread, &loaded)? + symbol.address.0
                }
                _ => continue,
            };
            let count = self.target.read_integer(address, size)?;
            self.target.write(address, &order.encode(count.saturating_sub(1).into(), size))?;
        }
        Ok(())
    }
}
