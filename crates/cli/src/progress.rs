//! A bar on the terminal while symbols are indexed or downloaded.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use scry_debugger_core::{Debugger, Interrupter, Progress};

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// Makes slow work show its progress, and give up at Ctrl-C.
pub(crate) fn install(debugger: &mut Debugger) {
    let bars = Bars { interrupter: debugger.interrupter(), current: Mutex::new(None) };
    debugger.settings.symbols.progress = Some(Arc::new(bars));
}

struct Bars {
    interrupter: Interrupter,
    /// Of tasks that overlap, only the first is shown.
    current: Mutex<Option<Task>>,
}

struct Task {
    name: String,
    started: Instant,
    bar: Option<ProgressBar>,
}

impl Progress for Bars {
    fn report(&self, name: &str, done: u64, total: Option<u64>) {
        let Ok(mut current) = self.current.lock() else { return };
        let task =
            current.get_or_insert_with(|| Task { name: name.to_owned(), started: Instant::now(), bar: None });
        if task.name != name || task.started.elapsed() < PATIENCE {
            return;
        }
        let bar = task.bar.get_or_insert_with(|| {
            let gauge = if total.is_some() { "[{bar:24}] {percent}%" } else { "{bytes}" };
            let style = ProgressStyle::with_template(&format!("{{msg}} {gauge} (Ctrl-C cancels)"));
            let message = name.escape_debug().to_string();
            match style {
                Ok(style) if std::io::stderr().is_terminal() => ProgressBar::new(total.unwrap_or(0))
                    .with_style(style.progress_chars("=> "))
                    .with_message(message),
                _ => ProgressBar::hidden(),
            }
        });
        bar.set_position(done);
    }

    fn finish(&self, name: &str) {
        let finished =
            self.current.lock().ok().and_then(|mut current| current.take_if(|task| task.name == name));
        if let Some(bar) = finished.and_then(|task| task.bar) {
            bar.finish_and_clear();
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupter.is_interrupted()
    }
}
