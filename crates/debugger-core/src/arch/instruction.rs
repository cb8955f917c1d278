//! Instructions, in terms that name no architecture.

use std::rc::Rc;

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

/// One thing that an instruction does to the registers, which go by their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// `register = base + offset`
    Set { register: u16, base: u16, offset: i64 },
    /// `register = base + other`, or `base - other`
    Add { register: u16, base: u16, other: u16, subtracts: bool },
    /// `register = value`
    Constant { register: u16, value: i64 },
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
    /// Whether it may be skipped, whatever its flow.
    pub is_conditional: bool,
    pub exclusive: Option<Exclusive>,
}

impl Decoded {
    pub(crate) fn new(length: u64, flow: Flow) -> Decoded {
        let effects = Vec::new();
        Decoded {
            length,
            flow,
            target: None,
            reference: None,
            effects,
            is_conditional: false,
            exclusive: None,
        }
    }
}

/// The ends of an atomic sequence, which fails and starts again if its thread is stopped within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exclusive {
    Load,
    Store,
}

/// A stopped thread.
pub(crate) trait Cpu {
    fn register(&mut self, number: u16) -> Option<u64>;

    /// The unsigned number of `size` bytes at `address`.
    fn memory(&mut self, address: LoadAddress, size: usize) -> Option<u64>;
}

/// Reads the instruction at the start of some bytes, which lie at `address`.
pub(crate) trait Decoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded>;

    /// Its assembly text. The target of a direct branch comes last.
    fn text(&self, bytes: &[u8], address: LoadAddress, flavor: Flavor) -> Option<String>;

    /// The decoder for the Thumb instruction that follows the code `before`.
    fn for_thumb(&self, _before: &[u8]) -> Option<Rc<dyn Decoder>> {
        None
    }

    /// Pointers to code, one of which `cpu` reaches as soon as it has run the instruction. `bytes` go on
    /// past it. The first effect of a branch to a computed address is to set the pc.
    fn successors(&self, bytes: &[u8], address: LoadAddress, cpu: &mut dyn Cpu) -> Option<Vec<u64>> {
        let instruction = self.decode(bytes, address)?;
        let next = (address + instruction.length).0;
        match (instruction.flow, instruction.target, instruction.effects.first()) {
            (Flow::Other | Flow::Syscall | Flow::Trap, ..) => Some(vec![next]),
            (Flow::ConditionalJump, Some(target), _) => Some(vec![target.0, next]),
            (_, Some(target), _) => Some(vec![target.0]),
            (.., Some(&Effect::Set { base, offset, .. })) => {
                Some(vec![cpu.register(base)?.wrapping_add_signed(offset) & !1])
            }
            _ => None,
        }
    }
}
