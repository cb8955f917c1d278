//! `LC_THREAD`: the states of one thread.

use scry_target_api::darwin::{self, ThreadState};
use scry_target_api::{Arch, Area, ByteOrder, LoadAddress, RegisterId, Signal};

#[derive(Debug)]
pub(super) struct Thread {
    arch: Arch,
    /// By flavor.
    states: Vec<(u32, Vec<u8>)>,
}

/// A flavor and a count of words, then the state, and then what follows it.
fn split(bytes: &[u8]) -> Option<(u32, &[u8], &[u8])> {
    let (flavor, rest) = bytes.split_first_chunk()?;
    let (count, rest) = rest.split_first_chunk()?;
    let (state, rest) = rest.split_at_checked(u32::from_le_bytes(*count) as usize * 4)?;
    Some((u32::from_le_bytes(*flavor), state, rest))
}

impl Thread {
    pub(super) fn parse(arch: Arch, mut bytes: &[u8]) -> Thread {
        let mut states = Vec::new();
        while let Some((flavor, state, rest)) = split(bytes).filter(|&(flavor, ..)| flavor != 0) {
            // These flavors stand for a process of either size, and hold the real one inside.
            let is_wrapper = matches!((arch, flavor), (Arch::X86_64, 7..=9 | 18) | (Arch::Aarch64, 1));
            let inner = split(state).filter(|_| is_wrapper).map(|(flavor, state, _)| (flavor, state));
            let (flavor, state) = inner.unwrap_or((flavor, state));
            states.push((flavor, state.to_vec()));
            bytes = rest;
        }
        Thread { arch, states }
    }

    fn state(&self, kind: ThreadState) -> Option<&[u8]> {
        self.states.iter().find(|(flavor, _)| *flavor == kind.flavor).map(|(_, state)| &state[..])
    }

    pub(super) fn has_avx(&self) -> bool {
        self.arch == Arch::X86_64 && self.state(ThreadState::AVX).is_some()
    }

    pub(super) fn register(&self, register: RegisterId) -> Option<Vec<u8>> {
        let (arch, layout) = (self.arch, darwin::layout(self.arch));
        let float = if self.has_avx() { ThreadState::AVX } else { ThreadState::float(arch) };
        match layout.area(register)? {
            Area::General => layout.read(register, self.state(ThreadState::general(arch))?),
            Area::Extended => layout.read(register, &darwin::extended_area(arch, self.state(float)?)),
            _ => None,
        }
    }

    /// The signal for the exception by which the thread last entered the kernel, if that was fatal.
    pub(super) fn signal(&self, is_unmapped: impl Fn(LoadAddress) -> bool) -> Option<Signal> {
        let state = self.state(ThreadState::exception(self.arch))?;
        let number = |range: std::ops::Range<usize>| Some(ByteOrder::Little.decode(state.get(range)?) as u64);
        let bad_access = |address| is_unmapped(LoadAddress(address)).then_some(Signal::SIGSEGV);
        match self.arch {
            // The number of the trap, and the address of a page fault.
            Arch::X86_64 => match number(0..2)? {
                3 => Some(Signal::SIGTRAP),
                6 => Some(Signal::SIGILL),
                13 => Some(Signal::SIGSEGV),
                14 => bad_access(number(8..16)?),
                _ => None,
            },
            // The address of a fault, and ESR, whose top bits are the class of the exception.
            _ => match number(8..12)? >> 26 {
                0x20 | 0x24 => bad_access(number(0..8)?),
                0x22 | 0x26 => Some(Signal::SIGBUS),
                0x3c => Some(Signal::SIGTRAP),
                _ => None,
            },
        }
    }
}
