//! Instructions, in terms that name no architecture.

use scry_target_api::LoadAddress;

/// The syntax of x86 disassembly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flavor {
    /// `mov %rsp,%rbp`
    #[default]
    Att,
    /// `mov rbp,rsp`
    Intel,
}

/// Where an instruction sends control.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Into a function, to come back after the instruction.
    Call,
    /// Back to the caller.
    Return,
    /// To a fixed address.
    Jump,
    /// To a fixed address, or on.
    ConditionalJump,
    /// To a computed address.
    IndirectJump,
    /// Into the kernel.
    Syscall,
    /// Nowhere: it raises a signal.
    Trap,
    /// To the next instruction.
    Other,
}

/// One thing that an instruction does to the integer registers, which go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// `register = base + offset`
    Set { register: u16, base: u16, offset: i64 },
    /// `register = memory[base + offset]`
    Load { register: u16, base: u16, offset: i64 },
    /// `memory[base + offset] = register`
    Store { register: u16, base: u16, offset: i64 },
    /// The register gets some other value.
    Clobber(u16),
}

/// What an instruction does.
#[derive(Clone, Debug)]
pub(crate) struct Decoded {
    pub length: u64,
    pub flow: Flow,
    /// Where a direct branch or call goes.
    pub target: Option<LoadAddress>,
    /// The fixed address of its memory operand.
    pub reference: Option<LoadAddress>,
    /// In order. Those of a call are as seen once it has returned.
    pub effects: Vec<Effect>,
}

/// Reads the instruction at the start of some bytes, which lie at `address`.
pub(crate) trait Decoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded>;

    /// Its assembly text. The target of a direct branch comes last.
    fn text(&self, bytes: &[u8], address: LoadAddress, flavor: Flavor) -> Option<String>;
}
