//! Scry's engine. A [`Debugger`] takes requests and gives back plain data and [`Event`]s, which the
//! front ends only render. It reaches the program through a [`Backend`], and names no system call,
//! packet or terminal.
//!
//! | Module | Job |
//! |---|---|
//! | `target` | The program as it can be inspected: modules, memory, threads, registers |
//! | `lifecycle` | Loading, launching, attaching and letting go |
//! | `loader` | Where the executable and its libraries are |
//! | `stack`, `arch`, `disassembly` | Frames, and what is particular to each instruction set |
//! | `eval` | What an expression sees from a frame |
//! | `calls` | Calling the program's functions |
//! | `run` | Moving threads, and deciding what each stop means |
//! | `conditions` | Testing conditions inside the program, or in a stub |
//! | `plans` | Stepping |
//! | `provenance` | Which code is the user's |
//! | `explain` | Why the program is where it is |
//! | `query` | Source text, and questions about symbols |
//! | `breakpoints` | Breakpoints, watchpoints and catchpoints |
//! | `board` | Bare metal: memory maps, flash, peripherals, exceptions and faults |

mod android;
mod arch;
mod board;
mod breakpoints;
mod calls;
mod conditions;
mod debugger;
mod disassembly;
mod error;
mod eval;
mod event;
mod explain;
mod interrupt;
mod lifecycle;
mod loader;
mod plans;
mod provenance;
mod query;
mod run;
mod selection;
mod settings;
mod stack;
mod target;
mod windows;

pub use arch::{Flavor, Flow};
pub use board::{
    Chip, DownloadProgress, Fault, FaultCause, Firmware, FirmwareSection, Leftovers, Peripheral,
    PeripheralRegister, RegisterField, RegisterLayout, UserRegion,
};
pub use breakpoints::{
    Breakpoint, BreakpointLocation, BreakpointNumber, BreakpointOptions, Catch, CodeLocation, Disposition,
    LocationSpec, Trigger,
};
pub use conditions::ConditionTier;
pub use debugger::{Debugger, Host};
pub use disassembly::{FunctionExtent, Instruction, SymbolOffset};
pub use error::{Error, Result};
pub use eval::Scope;
pub use event::{Event, Hit, HitDetail, Stop, StopCause};
pub use explain::{Effort, Explanation};
pub use interrupt::Interrupter;
pub use plans::Skip;
pub use provenance::Provenance;
pub use query::{
    DebugSymbol, LineExtent, SectionInfo, SourceSettings, SourceText, Storage, StoredName, SymbolListing,
    SymbolQuery,
};
pub use run::{Run, SignalPolicy};
pub use scry_symbols::unwind::PlanSource;
pub use scry_symbols::{
    Debuginfod, Language, Options as SymbolOptions, Progress, SourceFile, SourcePosition,
};
pub use scry_symbols::{NameKind, demangle};
pub use scry_target_api::{
    Access, Backend, ExitStatus, LaunchConfig, LoadAddress, MapEntry, MemoryKind, Pid, Redirect,
    RegisterEncoding, RegisterGroup, RegisterRole, Signal, ThreadId,
};
pub use scry_target_api::{Arch, Exception, Image};
pub use selection::{FrameId, ThreadInfo};
pub use settings::{FileNames, FollowFork, SchedulerLocking, Settings};
pub use stack::{FrameDetails, FrameInfo, FrameKind, RegisterValue, StackEnd};
pub use target::{ModuleInfo, ProcessInfo, ThreadNumber, UnreadModule};
