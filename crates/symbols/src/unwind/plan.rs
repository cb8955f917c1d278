//! The one form that all unwind information takes. Registers go by their DWARF numbers.

use std::fmt;

use crate::Location;

/// How to find a frame's caller.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Where the plan came from.
    pub source: PlanSource,
    /// The canonical frame address. Unless a rule says otherwise, it is the caller's stack pointer.
    pub cfa: Formula,
    /// The register whose rule gives the caller's pc. In the outermost frame that rule is `Lost`.
    pub return_address: u16,
    /// Where the caller's registers are. One with no rule is unchanged if the calling convention
    /// preserves it, and lost if not.
    pub rules: Vec<(u16, Rule)>,
    /// Whether the frame is a signal trampoline, whose caller was interrupted and made no call.
    pub is_signal_frame: bool,
}

impl Plan {
    /// The rule for a register, if it has one.
    pub fn rule(&self, register: u16) -> Option<&Rule> {
        self.rules.iter().find(|(number, _)| *number == register).map(|(_, rule)| rule)
    }
}

/// A number that can be worked out from a frame's registers and memory.
#[derive(Clone, Debug)]
pub enum Formula {
    /// The canonical frame address plus an offset.
    Cfa(i64),
    /// A register's value plus an offset.
    Register(u16, i64),
    /// The pointer in memory at a register plus the first offset, plus the second.
    Pointer(u16, i64, i64),
    /// An expression. In a rule it starts from the canonical frame address.
    Expression(Location),
}

/// Where the caller's value of a register is.
#[derive(Clone, Debug)]
pub enum Rule {
    /// Nowhere.
    Lost,
    /// In this register, which may be the same one.
    In(u16),
    /// In memory at this address.
    At(Formula),
    /// Nowhere, but this is its value.
    Is(Formula),
}

/// Where a [`Plan`] came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlanSource {
    /// The tables that exceptions use.
    EhFrame,
    /// The tables in the debug information.
    DebugFrame,
    /// The tables of a PE image.
    Pdata,
    /// The tables that exceptions use on 32-bit ARM.
    ArmExidx,
    /// Mach-O's table, which holds only at calls.
    CompactUnwind,
    /// Following what the instructions do to the stack.
    Analysis,
    /// A search of the stack for a return address, which is only a guess.
    Scan,
    /// The chain of saved frame pointers.
    FramePointer,
    /// The state that a call instruction leaves.
    Call,
    /// The context that the kernel saves when it delivers a signal.
    SignalContext,
    /// What a processor with no system saves when it takes an exception.
    ExceptionState,
}

impl fmt::Display for PlanSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            PlanSource::EhFrame => ".eh_frame",
            PlanSource::DebugFrame => ".debug_frame",
            PlanSource::Pdata => ".pdata",
            PlanSource::ArmExidx => ".ARM.exidx",
            PlanSource::CompactUnwind => "the compact unwind table",
            PlanSource::Analysis => "instruction analysis",
            PlanSource::Scan => "a search of the stack",
            PlanSource::FramePointer => "the frame pointer",
            PlanSource::Call => "the return address that the call left",
            PlanSource::SignalContext => "the saved signal context",
            PlanSource::ExceptionState => "the state saved for the exception",
        })
    }
}
