//! Faults, in words.

use scry_debugger_core::{Fault, FrameId, ThreadNumber};

use crate::app::App;
use crate::commands::{Command, command};
use crate::error::Result;
use crate::report::{describe_frame, frame_info};

pub(crate) const COMMANDS: &[Command] = &[command("info fault", "", info)
    .help("Say why a Cortex-M or a RISC-V processor is in a fault handler, and show its status registers.")];

/// One line on the fault whose handler a thread is in, if it is in one.
pub(crate) fn summary(app: &mut App, thread: ThreadNumber) -> Option<String> {
    let fault = app.debugger.fault(thread).ok()??;
    Some(sentence(app, thread, &fault))
}

fn sentence(app: &mut App, thread: ThreadNumber, fault: &Fault) -> String {
    let mut causes: Vec<_> =
        fault.causes.iter().map(|cause| format!("{} ({})", cause.meaning, cause.code)).collect();
    match causes.first_mut() {
        Some(first) => first.extend(fault.address.map(|address| format!(" at address {address}"))),
        None => causes.push("the processor records no cause".to_owned()),
    }
    let mut text = format!("{}: {}", fault.name, causes.join("; "));
    let place = |app: &mut App, frame: FrameId| {
        frame_info(app, frame).and_then(|info| describe_frame(app, frame, &info))
    };
    if let Some(level) = fault.level
        && let Some(place) =
            app.debugger.frame_id(thread, level).ok().and_then(|frame| place(app, frame).ok())
    {
        text +=
            &format!(", {} frame {level}: {place}", if fault.is_precise { "in" } else { "some way before" });
    }
    text
}

fn info(app: &mut App, _: &str) -> Result<()> {
    let thread = app.debugger.selected_frame()?.thread;
    let Some(fault) = app.debugger.fault(thread)? else {
        outln!(app, "The program is not in a fault handler that Scry knows.");
        return Ok(());
    };
    outln!(app, "{}", sentence(app, thread, &fault));
    for (name, value) in &fault.registers {
        outln!(app, "{name:<7} {value:#010x}");
    }
    Ok(())
}
