//! Bare metal: a program with no system under it, reached through a probe or an emulator.
//!
//! | Module | Job |
//! |---|---|
//! | `map`, `access` | What lies at each address, and reading and writing it no more than was asked |
//! | `firmware`, `download` | The bytes of an image, and getting them into RAM and flash |
//! | `svd`, `peripherals` | A chip's description, and its registers by name |
//! | `fault` | Why the processor took a fault |
//!
//! Exception frames are in `stack`, and hardware breakpoints and interrupts in `run`.

mod access;
mod download;
mod fault;
mod firmware;
mod map;
mod peripherals;
mod svd;

use std::path::{Path, PathBuf};

use scry_target_api::{Backend, Error as TargetError, MapEntry, Os};

pub use self::download::{DownloadProgress, Leftovers};
pub use self::fault::{Fault, FaultCause};
pub use self::firmware::{Firmware, FirmwareSection};
pub use self::map::UserRegion;
pub use self::svd::{Chip, Peripheral, PeripheralRegister, RegisterField, RegisterLayout};
use crate::{Debugger, Error, Result};

const LARGEST_FILE: u64 = 1 << 30;

/// What is known of the hardware. All but the user's part is learnt anew with each process.
#[derive(Default)]
pub(crate) struct Board {
    /// Whether there is a live target with no operating system.
    pub(crate) is_bare: bool,
    pub(crate) is_cortex_m: bool,
    stub_map: Vec<MapEntry>,
    /// Whether that map calls every address that is not flash RAM, as OpenOCD's does.
    stub_map_is_padded: bool,
    user_regions: Vec<UserRegion>,
    chip: Option<Chip>,
    /// The file that `load` takes, where the symbols are another's.
    pub(crate) firmware: Option<PathBuf>,
    /// What a plan has to tell the user while it runs.
    pub(crate) notice: Option<&'static str>,
}

impl Board {
    pub(crate) fn forget_process(&mut self) {
        (self.is_bare, self.is_cortex_m) = (false, false);
        self.stub_map.clear();
    }
}

/// All of an image or a description.
fn read_file(path: &Path) -> Result<Vec<u8>> {
    let failed = |why: &dyn std::fmt::Display| Error::Other(format!("{}: {why}.", path.display()));
    match path.metadata().map_err(|error| failed(&error))? {
        found if !found.is_file() => Err(failed(&"it is not a regular file")),
        found if found.len() > LARGEST_FILE => Err(failed(&format!("it is over {LARGEST_FILE} bytes"))),
        _ => std::fs::read(path).map_err(|error| failed(&error)),
    }
}

impl Debugger {
    /// Finds out whether a new process is a board, before any of its memory is read.
    pub(crate) fn survey_board(&mut self) -> Result<()> {
        self.target.board.forget_process();
        let machine = self.target.description()?;
        if machine.os != Os::Unknown || !self.target.is_live() {
            return Ok(());
        }
        self.target.board.is_bare = true;
        self.target.board.is_cortex_m = machine.by_name("xpsr").is_some();
        let (backend, pid) = self.target.link()?;
        match backend.memory_map(pid) {
            Ok(map) => self.target.board.set_stub_map(map),
            Err(error @ TargetError::Disconnected(_)) => return Err(error.into()),
            Err(error) => self.warn(format!("{error} It is not used: see \"help mem\".")),
        }
        Ok(())
    }

    /// Whether the target is live, and has no operating system.
    pub fn is_bare_metal(&self) -> bool {
        self.target.board.is_bare
    }

    /// Lets `work` do anything at all to the target, such as reset it. Nothing read before is trusted after.
    pub fn through_backend<T>(&mut self, work: impl FnOnce(&mut dyn Backend) -> T) -> Result<T> {
        self.with_board_cleared(|debugger| Ok(work(debugger.backend().ok_or(Error::NoProcess)?)))
    }

    /// Runs `work` with no trap in a board, since a reset may lose one and a download overwrite it.
    fn with_board_cleared<T>(&mut self, work: impl FnOnce(&mut Debugger) -> Result<T>) -> Result<T> {
        let clears = self.target.board.is_bare && !self.is_running();
        let before = clears.then(|| {
            self.hold_breakpoints();
            self.watch_for_exits(false);
            self.whereabouts()
        });
        let outcome = work(self);
        self.target.forget_state();
        if let Some(before) = before {
            self.release_breakpoints();
            if self.whereabouts() != before {
                self.note_threads_moved();
            }
        }
        outcome
    }

    fn whereabouts(&mut self) -> Option<[crate::LoadAddress; 2]> {
        let thread = self.selected_thread()?;
        Some([self.target.pc(thread).ok()?, self.target.sp(thread).ok()?])
    }
}
