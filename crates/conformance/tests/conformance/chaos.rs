//! Threads, forks, signals and breakpoints all at once, cut short at a different point each round.

use scry_target_api::{Event, ExitStatus, Motion, Resume, Signal, StopReason, ThreadAction};

use crate::session::{Open, Session, send, spawn};

const ROUNDS: usize = 16;

/// Deals with a number of batches as a debugger would, and leaves the process running.
fn follow(session: &mut Session, batches: usize) {
    session.insert("marker");
    session.resume_all();
    let mut vforks = 0;
    for _ in 0..batches {
        let mut actions = Vec::new();
        for event in session.events() {
            let Event::Stopped(stop) = event else { panic!("unexpected {event:?}") };
            match stop.reason {
                StopReason::Breakpoint => session.return_early(stop.thread),
                StopReason::Fork(child) | StopReason::Vfork(child) => {
                    vforks += usize::from(stop.reason == StopReason::Vfork(child));
                    session.backend.detach(child.pid, &[]).unwrap()
                }
                StopReason::Signal(signal) => {
                    actions.push(ThreadAction {
                        thread: stop.thread,
                        motion: Motion::Continue,
                        signal: Some(signal),
                    });
                }
                StopReason::VforkDone => vforks -= 1,
                other => panic!("unexpected {other:?}"),
            }
        }
        session.remove("marker");
        // A vforked child that we have released would die on a trap in the memory that it shares.
        if vforks == 0 {
            session.insert("marker");
        }
        session.backend.resume(&Resume { actions, others: vec![session.pid] }).unwrap();
    }
}

pub(crate) fn a_detach_at_any_moment_does_no_harm(open: Open) {
    let mut child = spawn("chaos");
    for round in 0..ROUNDS {
        let mut session = Session::attach(open, &child);
        follow(&mut session, round);
        session.backend.detach(session.pid, &[]).unwrap();
    }
    let mut session = Session::attach(open, &child);
    session.release();
    session.backend.detach(session.pid, &[]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

pub(crate) fn a_kill_at_any_moment_is_reported(open: Open) {
    for round in 0..ROUNDS {
        let mut session = Session::launch(open, "chaos");
        follow(&mut session, round);
        send(session.pid, Signal::SIGKILL);
        let end = Event::Exited(session.pid, ExitStatus::Signal(Signal::SIGKILL));
        while !session.events().contains(&end) {
            // This may fail: the stop was true, but its thread has died since.
            let _ = session.backend.resume(&Resume { actions: Vec::new(), others: vec![session.pid] });
        }
    }
}
