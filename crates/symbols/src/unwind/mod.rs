//! Unwind plans: how to get from a frame's registers to its caller's.
//!
//! Every source of that knowledge lowers to one form, [`Plan`], which holds for one run of
//! instructions. A plan first finds the canonical frame address (CFA): the value that the stack
//! pointer had before the call, which stays the same for the whole life of a frame and so identifies
//! it. Its rules then say where the caller's value of each register is. They name places, not values,
//! so that a register can be changed in an outer frame.
//!
//! This module reads the tables that a file carries. Plans that come from reading instructions are
//! made by the engine, which has the decoders.

mod cfi;
mod compact;
mod exidx;
mod landing_pads;
mod pe;
mod plan;

pub(crate) use pe::Prologue;
pub use plan::{Formula, Plan, PlanSource, Rule};

use std::sync::OnceLock;

use scry_target_api::FileAddress;

use crate::{AddressRange, Module};

/// What a module's unwind tables say about one instruction.
#[derive(Clone, Debug)]
pub struct TableRow {
    /// How to unwind from it.
    pub plan: Plan,
    /// The instructions for which the plan is the same.
    pub range: AddressRange,
    /// The function that it is in, or the part of it if the compiler split it.
    pub function: AddressRange,
    exception_table: Option<FileAddress>,
}

/// The search tables that a module's file does not bring, each built when first needed.
#[derive(Debug, Default)]
pub(crate) struct Indexes {
    eh_frame: OnceLock<cfi::Index>,
    debug_frame: OnceLock<cfi::Index>,
}

impl Module {
    /// What the unwind tables say about the instruction at `address`. A separate debug file is
    /// opened only if the module's own tables are silent.
    pub fn unwind_row(&self, address: FileAddress) -> Option<TableRow> {
        pe::row(self, address)
            .or_else(|| cfi::eh_frame_row(self, &self.unwind.eh_frame, address))
            .or_else(|| compact::row(self, address))
            .or_else(|| cfi::debug_frame_row(self, &self.unwind.debug_frame, address))
    }

    /// Where exceptions enter the code around `address`. `None` if its table cannot be understood.
    pub fn landing_pads(&self, address: FileAddress) -> Option<Vec<FileAddress>> {
        let Some(TableRow { exception_table: Some(table), function, .. }) = self.unwind_row(address) else {
            return Some(Vec::new());
        };
        landing_pads::read(self.binary.reader(self.bytes_at(table)?), function.start)
    }
}
