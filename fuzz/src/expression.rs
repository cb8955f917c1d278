//! Expressions of each language, from the parser to the shown value. Statements also meet the JIT.

use std::cell::RefCell;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use scry_core_files::ElfCore;
use scry_debugger_core::{Debugger, Host, LocationSpec, Run, Trigger};
use scry_expr_eval::{self as expr, CompileOptions, Executor, FormatOptions, Program};
use scry_native_linux::NativeLinux;

/// Programs with a core file each. An input's first byte chooses one of them, or else the live program.
const DUMPED: [&str; 4] = ["classes", "containers", "kinds", "collections"];
const LIVE: &str = "data";
/// How many inputs a debugger takes before what they declared and overwrote is thrown away.
const LIFETIME: usize = 1000;
const PATIENCE: Duration = Duration::from_millis(100);

struct NoTerminal;

impl Host for NoTerminal {}

struct Subject {
    debugger: Debugger,
    inputs: usize,
    /// Restarts the clock that interrupts an endless loop.
    watchdog: Sender<()>,
}

impl Subject {
    fn open(name: &str) -> Subject {
        let mut debugger = Debugger::new(Box::new(NoTerminal)).unwrap();
        debugger.settings.symbols.debug_directories.clear();
        let program = Path::new("/subjects").join(name);
        debugger.load_program(&program).unwrap();
        if name == LIVE {
            debugger.connect(Box::new(NativeLinux::new().unwrap())).unwrap();
            let ready = Trigger::Code { spec: LocationSpec::parse("ready").unwrap().0, hardware: false };
            debugger.add_breakpoint(ready, Default::default()).unwrap();
            debugger.launch().and_then(|()| debugger.resume(Run::Continue)).unwrap();
            while debugger.is_running() {
                debugger.poll();
            }
        } else {
            debugger.connect(Box::new(ElfCore::open(&program.with_extension("core")).unwrap())).unwrap();
        }
        let (interrupter, (watchdog, ticks)) = (debugger.interrupter(), mpsc::channel());
        std::thread::spawn(move || {
            loop {
                match ticks.recv_timeout(PATIENCE) {
                    Ok(()) => {}
                    Err(RecvTimeoutError::Timeout) => interrupter.interrupt(),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Subject { debugger, inputs: 0, watchdog }
    }
}

thread_local! {
    static SUBJECTS: RefCell<[Option<Subject>; DUMPED.len() + 1]> = RefCell::default();
}

pub(crate) fn expression(input: &[u8]) {
    let Some((&[which, how], Ok(text))) = input.split_first_chunk().map(|(a, b)| (a, str::from_utf8(b)))
    else {
        return;
    };
    SUBJECTS.with_borrow_mut(|subjects| {
        let which = usize::from(which) % subjects.len();
        let slot = &mut subjects[which];
        slot.take_if(|subject| subject.inputs == LIFETIME || subject.debugger.selected_frame().is_err());
        let subject = slot.get_or_insert_with(|| Subject::open(DUMPED.get(which).unwrap_or(&LIVE)));
        subject.inputs += 1;
        subject.watchdog.send(()).unwrap();
        subject.debugger.take_interrupt();
        evaluate(&mut subject.debugger, text, how);
        subject.debugger.take_events();
    });
}

fn evaluate(debugger: &mut Debugger, text: &str, how: u8) {
    debugger.settings.executor = if how & 1 == 0 { Executor::Auto } else { Executor::Jit };
    let frame = debugger.selected_frame().ok();
    let Ok(mut scope) = debugger.scope(frame) else { return };
    let cx = &mut scope;
    let options = CompileOptions { statements: how & 1 != 0, pure: false };
    let format =
        FormatOptions { letter: "xotducafzs".chars().nth(usize::from(how >> 3)), ..Default::default() };
    match Program::compile(cx, text, options).and_then(|program| program.run(cx)) {
        Ok(value) => {
            drop((expr::format_value(cx, &value, &format), expr::children(cx, &value, text, 0..3, &format)))
        }
        Err(error) => {
            assert!(error.span().is_none_or(|span| text.get(span).is_some()), "a span outside the text")
        }
    }
    match how >> 1 & 3 {
        0 => drop(expr::ptype(cx, text, how & 1 != 0)),
        1 => drop(expr::printf(cx, text)),
        2 => drop(expr::complete_member(cx, text)),
        _ => {}
    }
}
