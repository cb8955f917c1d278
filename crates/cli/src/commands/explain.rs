//! Saying why the program is where it is.

use scry_debugger_core::{Effort, Explanation};

use super::{Command, command};
use crate::app::App;
use crate::error::Result;
use crate::output::Style;
use crate::report;

pub(super) const COMMANDS: &[Command] = &[command("explain", "", explain).aliases(&["why"]).once().help(
    "Say why the program is where it is.\n\
     After a crash, an abort, an exception or a panic, this names the cause and your frame. Otherwise it says \
     what each thread waits for, who holds that, and whether they are deadlocked.",
)];

fn explain(app: &mut App, arguments: &str) -> Result<()> {
    if !arguments.is_empty() {
        bail!("The \"explain\" command does not take any arguments.");
    }
    let stop = app.motion.last_stop.clone().ok_or_else(|| failure!("The program is not being run."))?;
    if app.debugger.fault(stop.thread)?.is_some() {
        return app.run_line("info fault");
    }
    let failure = app.debugger.explain(&stop, Effort::Study)?;
    // A signal from outside, such as a watchdog's, is often sent because of a hang.
    let is_own = failure.as_ref().is_some_and(|failure| !failure.is_from_outside);
    // So is an abort by a watchdog within the program, if there is a deadlock.
    let waits = app.debugger.explain_waits()?.filter(|waits| !is_own || waits.name == "deadlock");
    if failure.is_none() && waits.is_none() {
        outln!(app, "Scry sees no fault, exception or panic here, and no thread is waiting.");
    }
    [failure, waits].into_iter().flatten().try_for_each(|explanation| show(app, &explanation))
}

fn show(app: &mut App, explanation: &Explanation) -> Result<()> {
    outln!(app, "{}", Style::Strong.of(&explanation.summary));
    for line in &explanation.details {
        outln!(app, "  {line}");
    }
    explanation.frame.map_or(Ok(()), |frame| report::show_frame(app, frame))
}
