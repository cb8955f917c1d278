//! Replacing instructions with a jump to code that tests a condition, in terms that name no architecture.

use scry_target_api::LoadAddress;

use super::{Decoded, Decoder};

/// How one instruction set is patched.
pub(crate) struct Patching {
    /// How many bytes the jump takes.
    pub jump_length: u64,
    /// How far from the program's code a trampoline may be.
    pub reach: u64,
    /// The length of the instruction at the start of some code, if it marks where indirect branches may land.
    /// It must stay in place.
    pub landing_mark: fn(&[u8]) -> u64,
    /// How far apart an exclusive load and its store may be. A trampoline between them would make the store fail.
    pub atomic_span: u64,
    /// The registers in the save area, a word each. The flags are last.
    pub saved: &'static [&'static str],
    /// The bits of the flags that are saved. A trampoline changes no others.
    pub saved_flags: u64,
    /// The register that points to the save area while the condition is tested.
    pub area_register: &'static str,
    /// How far the save area is below the program's stack pointer.
    pub area_depth: u64,
    /// Whether an instruction can run from another address.
    pub can_displace: fn(&[u8], &Decoded) -> bool,
    /// An address that an instruction may hold as a plain number.
    pub embedded_address: fn(&[u8]) -> Option<LoadAddress>,
    pub build: Build,
}

/// Makes a trampoline at an address, around a compiled condition. `None` if something is out of its reach.
type Build = fn(&dyn Decoder, LoadAddress, &[Displaced], &[u8]) -> Option<Trampoline>;

/// One of the program's instructions that the jump overwrites.
pub(crate) struct Displaced {
    pub address: LoadAddress,
    pub bytes: Vec<u8>,
    pub decoded: Decoded,
}

pub(crate) struct Trampoline {
    pub start: LoadAddress,
    pub code: Vec<u8>,
    /// Where each stage begins, by address.
    pub stages: Vec<(LoadAddress, Stage)>,
    /// Where a thread comes when the condition holds. The condition's code is all that lies before it.
    pub trap: LoadAddress,
    /// Where the displaced instructions begin.
    pub bypass: LoadAddress,
    /// What goes in their place.
    pub jump: Vec<u8>,
    /// A jump from `start` to `trap`.
    pub skip_condition: Vec<u8>,
}

/// How to recover the program's own state from a place in a trampoline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Only the stack pointer differs.
    Saving { pushed: u64 },
    /// The stack pointer is at the save area, which lacks only the flags. They are unchanged.
    SavingFlags,
    /// The area register points to the save area.
    Testing,
    /// The stack pointer is this far into the save area.
    Restoring { popped: u64 },
    /// The program's instruction at `pc` is about to run.
    Displaced { pc: LoadAddress, pushed: u64 },
}

impl Trampoline {
    pub(crate) fn stage_at(&self, pc: LoadAddress) -> Option<Stage> {
        let index = self.stages.partition_point(|&(start, _)| start <= pc).checked_sub(1)?;
        (pc - self.start < self.code.len() as u64).then(|| self.stages[index].1)
    }
}
