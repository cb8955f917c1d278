//! What Darwin's processes, core files and `debugserver` share: signals, exceptions and thread states.

mod header;
mod state;

pub use header::{ImageHeader, ImageKind};
pub use state::{ThreadState, description, extended_area, layout, store_extended_area};

use crate::{Arch, Signal};

/// Linux's number for each of Darwin's signals 1 to 31.
const SIGNALS: [u8; 31] = [
    1, 2, 3, 4, 5, 6, SIGEMT, 8, 9, 7, 11, 31, 13, 14, 15, 23, 19, 20, 18, 17, 21, 22, 29, 24, 25, 26, 27,
    28, SIGINFO, 10, 12,
];
// Linux lacks these two, so they borrow the numbers of two that Darwin lacks. Linux's own ports make
// SIGINFO a synonym of SIGPWR.
const SIGEMT: u8 = Signal::SIGSTKFLT.0;
const SIGINFO: u8 = Signal::SIGPWR.0;

/// The signal that Darwin gives this number.
pub fn signal(number: u64) -> Option<Signal> {
    SIGNALS.get(usize::try_from(number).ok()?.checked_sub(1)?).copied().map(Signal)
}

/// Darwin's number for a signal. It has no real-time signals.
pub fn signal_number(signal: Signal) -> Option<u8> {
    SIGNALS.iter().position(|&number| number == signal.0).map(|index| index as u8 + 1)
}

/// A Mach exception, as `<mach/exception_types.h>` numbers it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Exception {
    /// One of the `EXC_` constants.
    pub kind: u32,
    /// The code and the subcode, whose meaning depends on the kind and the processor.
    pub codes: [u64; 2],
}

/// Why the processor raised [`Exception::BREAKPOINT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebugCause {
    /// A trap instruction, or on arm64 also a hardware breakpoint.
    Trap,
    /// A single step, or on x86-64 also any debug register.
    Step,
    /// On arm64, an instruction is about to touch watched memory at or near this address.
    Access(u64),
}

impl Exception {
    /// `EXC_BAD_ACCESS`
    pub(crate) const BAD_ACCESS: u32 = 1;
    /// `EXC_SOFTWARE`
    pub const SOFTWARE: u32 = 5;
    /// `EXC_BREAKPOINT`
    pub const BREAKPOINT: u32 = 6;
    /// `EXC_SOFT_SIGNAL`, the code of a software exception whose subcode is a signal's number.
    pub(crate) const SOFT_SIGNAL: u64 = 0x10003;

    /// The signal that this exception carries to the process's tracer.
    pub fn soft_signal(&self) -> Option<Signal> {
        signal(self.codes[1]).filter(|_| (self.kind, self.codes[0]) == (Self::SOFTWARE, Self::SOFT_SIGNAL))
    }

    /// The signal that the program gets if nothing handles the exception.
    pub fn signal(&self, arch: Arch) -> Option<Signal> {
        const INVALID_ADDRESS: u64 = 1;
        const GENERAL_PROTECTION: u64 = 13;
        self.soft_signal().or(Some(match (self.kind, self.codes[0]) {
            (Self::BAD_ACCESS, INVALID_ADDRESS) => Signal::SIGSEGV,
            (Self::BAD_ACCESS, GENERAL_PROTECTION) if arch == Arch::X86_64 => Signal::SIGSEGV,
            (Self::BAD_ACCESS, _) => Signal::SIGBUS,
            (2, _) => Signal::SIGILL,
            (3, _) => Signal::SIGFPE,
            (4, _) => Signal(SIGEMT),
            (Self::SOFTWARE, 0x10000) | (7 | 8, _) => Signal::SIGSYS,
            (Self::SOFTWARE, 0x10001) => Signal::SIGPIPE,
            (Self::SOFTWARE, 0x10002) => Signal::SIGABRT,
            (Self::BREAKPOINT, _) => Signal::SIGTRAP,
            // `EXC_GUARD`: the kernel ends a process that misuses a guarded descriptor or port.
            (12, _) => Signal::SIGKILL,
            _ => return None,
        }))
    }

    /// `None` for any other kind of exception.
    pub fn debug_cause(&self, arch: Arch) -> Option<DebugCause> {
        const X86_DEBUG: u64 = 1;
        const ARM_BREAKPOINT: u64 = 1;
        const ARM_DATA_DEBUG: u64 = 0x102;
        (self.kind == Self::BREAKPOINT).then_some(match (arch, self.codes) {
            (Arch::X86_64, [X86_DEBUG, _]) | (Arch::Aarch64, [ARM_BREAKPOINT, 0]) => DebugCause::Step,
            (Arch::Aarch64, [ARM_DATA_DEBUG, address]) => DebugCause::Access(address),
            _ => DebugCause::Trap,
        })
    }
}

/// The instruction set with this `cpu_type_t`.
pub fn arch(cpu_type: u32) -> Option<Arch> {
    [Arch::X86_64, Arch::Aarch64].into_iter().find(|&arch| self::cpu_type(arch) == Some(cpu_type))
}

/// The `cpu_type_t` of an instruction set that Darwin runs on.
pub fn cpu_type(arch: Arch) -> Option<u32> {
    match arch {
        Arch::X86_64 => Some(0x0100_0007),
        Arch::Aarch64 => Some(0x0100_000c),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_keep_their_meaning_in_both_directions() {
        let known = [(10, "SIGBUS"), (12, "SIGSYS"), (17, "SIGSTOP"), (20, "SIGCHLD"), (30, "SIGUSR1")];
        for (number, name) in known {
            assert_eq!(signal(number), Signal::from_name(name));
        }
        for number in 1..=31 {
            assert_eq!(signal(number.into()).and_then(signal_number), Some(number));
        }
        assert_eq!((signal(0), signal(32), signal_number(Signal(40))), (None, None, None));
    }
}
