//! Calls into the program, and the results of the program's own calls.
//!
//! A call borrows a stopped thread. Its registers and its `errno` are saved, a frame is built below its
//! stack's red zone, and it runs until it returns to a trap. However the call ends, everything is put
//! back, so that the program goes on as if it had never been stopped. Where arguments and results travel
//! is the business of `scry_expr_eval`.

mod arena;
mod cpu;
mod exceptions;
mod result_address;
mod results;
mod runner;

use std::collections::HashMap;

use scry_expr_eval::{Call, Code, Ending, Mishap};
use scry_symbols::SymbolKind;
use scry_target_api::{Arch, CallNote, LoadAddress, Os};

use self::cpu::ThreadCpu;
pub(crate) use self::results::Returning;
use crate::plans::Resumption;
use crate::run::CallEnd;
use crate::{Debugger, Error, FrameId, Result, ThreadNumber};

/// The size of C's `int` on every supported machine.
const ERRNO_SIZE: usize = 4;

/// What glibc and musl, Bionic and newlib, Apple and Microsoft call the function that finds `errno`.
const ERRNO_FINDERS: [&str; 4] = ["__errno_location", "__errno", "__error", "_errno"];

/// The index of `LastErrorValue` among the words of a Windows thread's environment block.
const LAST_ERROR_WORD: u64 = 13;

/// What calls have learnt of one program, and added to it.
#[derive(Default)]
pub(crate) struct Calls {
    arenas: arena::Arenas,
    errno: HashMap<ThreadNumber, LoadAddress>,
}

impl Debugger {
    /// Calls a function that takes nothing and returns an address.
    pub(crate) fn call_address(&mut self, frame: FrameId, function: LoadAddress) -> Result<LoadAddress> {
        self.check_frame(frame)?;
        self.call_words(frame.thread, function, &[]).map(LoadAddress)
    }

    /// Asks an ifunc's resolver for its choice. Except on x86, it is told what the processor can do.
    pub(crate) fn resolve_indirect(
        &mut self,
        thread: ThreadNumber,
        resolver: LoadAddress,
    ) -> Result<LoadAddress> {
        let words = match self.target.arch()? {
            Arch::X86_64 | Arch::X86 => Vec::new(),
            _ => vec![crate::loader::processor_features(&mut self.target)?, 0, 0],
        };
        let chosen = self.call_words(thread, resolver, &words)?;
        Ok(self.target.follow_code_pointer(thread, chosen))
    }

    /// The code that a call to `address` runs.
    fn code_to_call(&mut self, thread: ThreadNumber, address: LoadAddress) -> Result<Code> {
        let address = self.target.follow_code_pointer(thread, address.0);
        let symbol =
            self.target.modules.at(address).and_then(|it| it.module.symbol_at(address.in_file(it.bias)));
        if symbol.is_some_and(|symbol| symbol.kind == SymbolKind::IndirectFunction) {
            let chosen = self.resolve_indirect(thread, address)?;
            return Ok(self.code_at(chosen));
        }
        Ok(self.code_at(address))
    }

    pub(crate) fn code_at(&self, address: LoadAddress) -> Code {
        let Some(loaded) = self.target.modules.at(address) else {
            return Code { address, symbol: None, function: None };
        };
        let entry = address.in_file(loaded.bias);
        // The system's debug files are costly to read, and what its libraries export keeps to the rules.
        let function = (!loaded.is_system()).then(|| loaded.module.function_at(entry)).flatten();
        let symbol = loaded.module.symbol_at(entry).map(|symbol| symbol.name);
        Code { address, symbol, function: function.filter(|function| function.entry == entry) }
    }

    /// Makes an expression's call.
    fn call(&mut self, thread: ThreadNumber, call: &Call) -> Result<Ending> {
        let places = [self.errno_address(thread), self.last_error_address(thread)];
        let errors = places.map(|address| Some((address?, self.read_errno(address?)?)));
        let ending = self.borrow_thread(thread, call, &Vec::from_iter(errors.into_iter().flatten()))?;
        self.refresh_watched_values();
        Ok(ending)
    }

    /// Calls one of the runtime's C functions that may set `errno`, for the debugger's own sake.
    pub(crate) fn call_keeping_errno(
        &mut self,
        thread: ThreadNumber,
        function: LoadAddress,
        words: &[u64],
    ) -> Result<u64> {
        let call = Call::of_words(self.target.machine(), function, words)?;
        let ending = self.call(thread, &call)?;
        self.returned_word(function, ending)
    }

    /// Calls one of the runtime's C functions for the debugger's own sake.
    fn call_words(&mut self, thread: ThreadNumber, function: LoadAddress, words: &[u64]) -> Result<u64> {
        let call = Call::of_words(self.target.machine(), function, words)?;
        let ending = self.borrow_thread(thread, &call, &[])?;
        self.returned_word(function, ending)
    }

    fn returned_word(&self, function: LoadAddress, ending: Ending) -> Result<u64> {
        match ending {
            Ending::Returned(bytes) => Ok(self.target.byte_order().decode(&bytes) as u64),
            Ending::Abandoned(mishap) => {
                // The user knows nothing of this call, and meant to end whatever it was made for.
                if matches!(mishap, Mishap::Interrupted) {
                    self.interrupter.interrupt();
                }
                Err(Error::Other(format!("The function at {function} did not return.")))
            }
        }
    }

    pub(crate) fn runtime_function(&self, linker_name: &str) -> Option<LoadAddress> {
        self.target.modules.iter().find_map(|loaded| loaded.find_function(linker_name))
    }

    fn errno_address(&mut self, thread: ThreadNumber) -> Option<LoadAddress> {
        if let Some(&address) = self.run.calls.errno.get(&thread) {
            return Some(address);
        }
        let function = ERRNO_FINDERS.iter().find_map(|name| self.runtime_function(name))?;
        let address = LoadAddress(self.call_words(thread, function, &[]).ok()?);
        self.run.calls.errno.insert(thread, address);
        Some(address)
    }

    /// Where Windows keeps what `GetLastError` gives.
    fn last_error_address(&mut self, thread: ThreadNumber) -> Option<LoadAddress> {
        let word = self.target.arch().ok().filter(|_| self.target.os() == Os::Windows)?.pointer_size();
        Some(self.target.environment_block(thread).ok()? + LAST_ERROR_WORD * word as u64)
    }

    /// Goes past the cache, which would fetch a whole page twice for each call.
    fn read_errno(&mut self, address: LoadAddress) -> Option<[u8; ERRNO_SIZE]> {
        let ((backend, pid), mut bytes) = (self.target.link().ok()?, [0; ERRNO_SIZE]);
        (backend.read_memory(pid, address, &mut bytes).ok()? == ERRNO_SIZE).then_some(bytes)
    }

    /// `errors` are the error codes to put back, `errno` first.
    fn borrow_thread(
        &mut self,
        thread: ThreadNumber,
        call: &Call,
        errors: &[(LoadAddress, [u8; ERRNO_SIZE])],
    ) -> Result<Ending> {
        if !self.target.is_live() {
            return Err(Error::other("You can't do that without a process to debug."));
        }
        self.prepare_for_call(thread)?;
        let id = self.target.thread(thread)?.id;
        let note =
            CallNote { back: self.return_address()?, errno: errors.first().map(|&(address, _)| address) };
        let backend = self.target.link()?.0;
        let saved = backend.save_registers(id)?;
        backend.note_call(id, note)?;
        let ending = self.attempt(thread, call, note.back);
        if self.target.thread(thread).is_ok() && !matches!(ending, Ok(None)) {
            let kept = errors.iter().try_for_each(|(address, before)| match self.read_errno(*address) {
                Some(after) if after == *before => Ok(()),
                _ => self.target.write(*address, before),
            });
            self.target.forget_state();
            self.target.link()?.0.restore_registers(id, &saved)?;
            kept?;
        }
        let gone = "The program or its thread ended, or ran another program, during the call.";
        ending?.ok_or_else(|| Error::other(gone))
    }

    /// Where calls return to. Nothing runs a program's entry point twice, and its unwind information
    /// marks the end of the stack. Unwinders look just before a return address, so this is just past it.
    fn return_address(&mut self) -> Result<LoadAddress> {
        let entry = self.target.entry_point();
        let entry = entry
            .ok_or_else(|| Error::other("A call needs the program's file. Use the \"file\" command."))?;
        let arch = self.target.arch()?;
        // On aarch64 that mark comes after the hint for BTI, or the `nop` in its place.
        let starts_with_hint = arch == Arch::Aarch64
            && matches!(self.target.code_bytes(entry, 4)[..], [0x1f | 0x5f, 0x20 | 0x24, 0x03, 0xd5]);
        Ok(entry + crate::arch::of(arch)?.shortest_instruction * (1 + u64::from(starts_with_hint)))
    }

    /// Runs a call that returns to `pc` to its end, or gives `None` if its thread is gone.
    fn attempt(&mut self, thread: ThreadNumber, call: &Call, pc: LoadAddress) -> Result<Option<Ending>> {
        let top = self.free_stack(thread)?;
        let entered = call.enter(&mut ThreadCpu::new(&mut self.target, thread)?, top, pc)?;
        let back = Resumption { pc, sp: entered.sp };
        let mishap = match self.run_catching(thread, back, call.own_code())? {
            Ok(CallEnd::Reached(_)) => {
                let bytes = call.result(&mut ThreadCpu::new(&mut self.target, thread)?, &entered)?;
                return Ok(Some(Ending::Returned(bytes)));
            }
            Ok(CallEnd::Signal(signal, address)) => {
                Mishap::Signal { signal, pc: self.target.pc(thread)?, address }
            }
            Ok(CallEnd::Stuck) => Mishap::Stuck,
            Ok(CallEnd::Jumped) => Mishap::Jumped,
            Ok(CallEnd::Interrupted) => Mishap::Interrupted,
            Ok(CallEnd::Gone) => return Ok(None),
            Err(thrown) => thrown,
        };
        Ok(Some(Ending::Abandoned(mishap)))
    }
}
