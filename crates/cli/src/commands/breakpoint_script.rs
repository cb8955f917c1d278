//! `save breakpoints`: the commands that would set them again.

use std::fmt::Write;

use scry_debugger_core::{Access, Disposition, LocationSpec, Trigger};

use super::arguments::{path, required};
use super::catchpoints;
use crate::app::App;
use crate::error::{Result, file_error};
use crate::script::indented;

pub(super) fn save(app: &mut App, file: &str) -> Result<()> {
    let file = path(required(file, "file name in which to save")?);
    let mut script = String::new();
    for breakpoint in app.debugger.breakpoints() {
        let options = &breakpoint.options;
        let temporary = if options.disposition == Disposition::Delete { "t" } else { "" };
        let mut thread = options.thread;
        match (&breakpoint.trigger, &options.printf) {
            (Trigger::Code { spec, .. }, Some(arguments)) => write!(script, "dprintf {spec},{arguments}"),
            (Trigger::Code { spec: LocationSpec::Regex { pattern, file }, hardware }, _) => {
                let mut words = vec!["-r", pattern];
                words.extend(file.iter().flat_map(|file| ["-f", file]));
                words.extend(hardware.then_some("-H"));
                words.extend((options.disposition == Disposition::Delete).then_some("-otrue"));
                let only = thread.take().map(|thread| format!(" -x {}", thread.0)).unwrap_or_default();
                write!(script, "breakpoint set {}{only}", shlex::try_join(words)?)
            }
            (Trigger::Code { spec, hardware }, _) => {
                write!(script, "{temporary}{}break {spec}", if *hardware { "h" } else { "" })
            }
            (Trigger::Watch { expression, access, by_location }, _) => {
                let letter = match access {
                    Access::Write => "",
                    Access::Read => "r",
                    Access::ReadWrite => "a",
                };
                write!(script, "{letter}watch {}{expression}", if *by_location { "-location " } else { "" })
            }
            (Trigger::Catch(catch), _) => write!(script, "{temporary}catch {}", catchpoints::spelling(catch)),
        }?;
        writeln!(script, "{}", thread.map(|thread| format!(" thread {}", thread.0)).unwrap_or_default())?;
        if let Some(condition) = &options.condition {
            let force = if options.force_condition { "-force " } else { "" };
            writeln!(script, "  condition {force}$bpnum {condition}")?;
        }
        if options.ignore > 0 {
            writeln!(script, "  ignore $bpnum {}", options.ignore)?;
        }
        if !options.commands.is_empty() {
            writeln!(script, "  commands\n{}  end", indented(&options.commands, 4))?;
        }
        if options.disposition == Disposition::Disable {
            writeln!(script, "enable once $bpnum")?;
        }
        if !options.enabled {
            writeln!(script, "disable $bpnum")?;
        }
        for (index, _) in breakpoint.locations.iter().enumerate().filter(|(_, location)| !location.enabled) {
            writeln!(script, "disable $bpnum.{}", index + 1)?;
        }
    }
    if script.is_empty() {
        bail!("Nothing to save.");
    }
    std::fs::write(&file, script).map_err(|error| file_error(&file, &error))?;
    if app.is_interactive() {
        outln!(app, "Saved to file '{}'.", file.display());
    }
    Ok(())
}
