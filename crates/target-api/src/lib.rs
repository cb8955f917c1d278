//! The one seam between a debugger and a program: [`Backend`] and the plain data that crosses it.
//!
//! A backend is a live process on this machine, a gdb-remote stub, or a dump. It knows threads,
//! registers, memory and traps, and nothing about symbols. The engine and `scry-server` both drive it.

pub mod aarch64;
mod address;
pub mod arm;
mod backend;
mod condition;
pub mod darwin;
mod debug_slots;
mod error;
mod event;
mod exception;
pub mod i386;
mod ids;
mod image;
mod instructions;
mod kernel;
mod launch;
mod maps;
mod memory_map;
mod progress;
mod registers;
pub mod riscv;
mod signal;
mod signal_masks;
mod thread_locals;
mod trap_form;
mod traps;
mod undo;
mod views;
mod x86;
pub mod x86_64;

pub use address::{FileAddress, LoadAddress};
pub use backend::{
    Access, Backend, BreakpointKind, Capabilities, MemoryRegion, Motion, Permissions, Resume, StopFilter,
    SyscallFilter, ThreadAction, Watchpoint,
};
pub use condition::{Operator, Term};
pub use debug_slots::{DebugSlot, DebugSlots};
pub use error::{Error, Result};
pub use event::{Event, ExitStatus, Stop, StopReason};
pub use exception::Exception;
pub use ids::{Pid, ThreadId};
pub use image::{Image, ImageId, Placement};
pub use instructions::InstructionStart;
pub use kernel::{Area, KernelLayout};
pub use launch::{LaunchConfig, Redirect};
pub use memory_map::{MapEntry, MemoryKind};
pub use progress::{Progress, Task};
pub use registers::{
    Arch, ByteOrder, Os, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo, RegisterRole,
    TargetDescription,
};
pub use signal::Signal;
pub use signal_masks::blocks_fault_handler;
pub use trap_form::TrapForm;
pub use traps::{RawMemory, TrapTable};
pub use undo::{CallNote, Detour};
pub use views::{RegisterShape, RegisterView};
