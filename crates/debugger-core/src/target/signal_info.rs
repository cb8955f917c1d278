//! What the system says of the signal that a thread is stopped with.

use std::ops::Range;

use scry_target_api::{LoadAddress, Signal};

use super::Target;
use crate::{Result, ThreadNumber};

/// `SI_KERNEL`: the processor refused an access without saying where it went.
const NO_ADDRESS: i32 = 0x80;

/// The start of a `siginfo_t`.
#[derive(Clone, Copy)]
pub(crate) struct SignalInfo {
    pub(crate) signal: Signal,
    pub(crate) code: i32,
    /// For a fault, the address. For a signal that was sent, the sender's id is in its low half.
    word: u64,
}

impl SignalInfo {
    /// The process that sent it, unless the kernel raised it.
    pub(crate) fn sender(self) -> Option<u32> {
        (self.code <= 0).then_some(self.word as u32)
    }

    /// The address of a fault, if it has one.
    pub(crate) fn address(self) -> Option<LoadAddress> {
        (1..NO_ADDRESS).contains(&self.code).then_some(LoadAddress(self.word))
    }
}

impl Target {
    /// Where `si_addr` is, after three `int`s.
    fn address_field(&self) -> Result<Range<usize>> {
        let word = self.arch()?.pointer_size();
        Ok(12usize.next_multiple_of(word)..12usize.next_multiple_of(word) + word)
    }

    pub(crate) fn signal_info(&mut self, thread: ThreadNumber) -> Option<SignalInfo> {
        let (id, order, field) =
            (self.thread(thread).ok()?.id, self.byte_order(), self.address_field().ok()?);
        let bytes = self.link().ok()?.0.signal_info(id).ok()?;
        let number = |range| Some(order.decode(bytes.get(range)?));
        Some(SignalInfo {
            signal: Signal(number(0..4)? as u8),
            code: number(8..12)? as i32,
            word: number(field)? as u64,
        })
    }

    /// Changes the address that the program will be given for a fault.
    pub(crate) fn set_fault_address(&mut self, thread: ThreadNumber, address: LoadAddress) -> Result<()> {
        let (id, field) = (self.thread(thread)?.id, self.address_field()?);
        let new = self.byte_order().encode(address.0.into(), field.len());
        let backend = self.link()?.0;
        let mut bytes = backend.signal_info(id)?;
        bytes.get_mut(field).into_iter().for_each(|old| old.copy_from_slice(&new));
        Ok(backend.set_signal_info(id, &bytes)?)
    }
}
