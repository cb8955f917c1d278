//! The engine's front ends, which are all of the `scry` binary.
//!
//! | Module | Job |
//! |---|---|
//! | `flags`, `startup` | The command line, and what it asks for |
//! | `app`, `motion` | The one loop, which serves every front end and waits for the program |
//! | `commands`, `settings` | What can be typed, as tables |
//! | `script` | Command files, blocks and questions |
//! | `console`, `completion` | The prompt |
//! | `mi`, `dap`, `relay` | The editors' protocols, and keeping the program off their streams |
//! | `report`, `output` | Events as text, and where text goes |
//! | `terminal`, `signals` | Sharing the keyboard with the program |
//! | `tracer` | The process that holds an attached program |

#[macro_use]
mod error;
#[macro_use]
mod output;

mod app;
mod commands;
mod completion;
mod console;
mod dap;
mod evaluation;
mod flags;
mod mi;
mod motion;
mod names;
mod program_arguments;
mod progress;
mod relay;
mod report;
mod script;
mod settings;
mod signals;
mod startup;
mod terminal;
mod tracer;

use std::ffi::OsString;
use std::io::Write;

use flags::Flags;

/// Runs Scry with these arguments, and returns its exit status. It takes over the process's standard streams
/// and signals, so it may be called once.
pub fn run(arguments: impl Iterator<Item = OsString>) -> u8 {
    let status = Flags::parse(arguments).and_then(|flags| {
        if flags.help || flags.version {
            let text = if flags.help { flags::usage() } else { commands::version_line() };
            std::io::stdout().write_all(text.as_bytes())?;
            return Ok(0);
        }
        if let Some(socket) = &flags.lend_terminal {
            return dap::lend_terminal(socket).map(|()| 0);
        }
        if flags.tracer {
            return tracer::serve().map(|()| 0);
        }
        startup::run(flags)
    });
    status.unwrap_or_else(|error| {
        eprintln!("scry: {error}\nUse `scry --help' for a list of options.");
        1
    })
}
