//! A bar on the terminal while symbols are indexed or downloaded.

use std::io::IsTerminal;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use scry_debugger_core::{Debugger, Interrupter, Progress};

/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

/// Makes slow work show its progress, and give up at Ctrl-C.
pub(crate) fn install(debugger: &mut Debugger) {
    let bars = Bars {
        interrupter: debugger.interrupter(),
        current: Arc::default(),
        is_terminal: std::io::stderr().is_terminal(),
    };
    debugger.settings.symbols.progress = Some(Arc::new(bars));
}

struct Bars {
    interrupter: Interrupter,
    /// The task that has the bar. Of those that overlap, only the first does.
    current: Arc<Mutex<Option<(String, ProgressBar)>>>,
    is_terminal: bool,
}

impl Bars {
    /// A bar that stays hidden until patience runs out. That takes a timer, as some work reports only once.
    fn start(&self, task: &str) -> ProgressBar {
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::hidden());
        let bar = bar.with_style(style("{spinner}")).with_message(task.escape_debug().to_string());
        let (late, current) = (bar.clone(), self.current.clone());
        thread::spawn(move || {
            thread::sleep(PATIENCE);
            let _not_finishing = current.lock();
            if !late.is_finished() {
                late.set_draw_target(ProgressDrawTarget::stderr());
                late.enable_steady_tick(Duration::from_millis(100));
            }
        });
        bar
    }
}

fn style(gauge: &str) -> ProgressStyle {
    let style = ProgressStyle::with_template(&format!("{{msg}} {gauge} {{elapsed}} (Ctrl-C cancels)"));
    style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ")
}

impl Progress for Bars {
    fn report(&self, task: &str, done: u64, total: Option<u64>) {
        if self.is_terminal
            && let Ok(mut current) = self.current.lock()
        {
            let (owner, bar) = current.get_or_insert_with(|| (task.to_owned(), self.start(task)));
            if owner == task {
                // A download learns its size only once the server answers.
                if let Some(total) = total.filter(|_| bar.length().is_none()) {
                    bar.set_length(total);
                    bar.set_style(style("[{bar:24}] {percent}%"));
                }
                bar.set_position(done);
            }
        }
    }

    fn finish(&self, task: &str) {
        if let Ok(mut current) = self.current.lock()
            && let Some((_, bar)) = current.take_if(|(owner, _)| owner == task)
        {
            bar.finish_and_clear();
        }
    }

    fn is_cancelled(&self) -> bool {
        self.interrupter.is_interrupted()
    }
}
