//! Signals are neither lost, reordered nor changed.

use std::time::Duration;

use scry_target_api::{Motion, Permissions, Signal, StopReason};

use crate::session::{MACHINE, Open, Session, send, symbol};

pub(crate) fn real_time_signals_keep_their_order_and_payload(open: Open) {
    let mut session = Session::launch(open, "queue");
    let payload = 16 + MACHINE.arch.pointer_size();
    session.resume_all();
    for index in 0..50 {
        assert_eq!(session.stop().reason, StopReason::Signal(Signal(40)));
        assert_eq!(session.backend.signal_info(session.main).unwrap()[payload], index);
        session.backend.allocate_memory(session.pid, 1, Permissions::default()).unwrap();
        session.resume_one(session.main, Motion::Continue, Some(Signal(40)));
    }
    session.expect_exit(50);
}

pub(crate) fn passed_signals_are_not_reported(open: Open) {
    let mut session = Session::launch(open, "queue");
    session.pass(Signal(40));
    session.finish(50);
}

pub(crate) fn a_step_reports_a_passed_signal_and_enters_its_handler(open: Open) {
    let mut session = Session::at(open, "handles", "slide");
    session.pass(Signal::SIGUSR1);
    send(session.pid, Signal::SIGUSR1);
    assert_eq!(session.step(session.main, Motion::Step), StopReason::Signal(Signal::SIGUSR1));
    session.resume_one(session.main, Motion::Step, Some(Signal::SIGUSR1));
    assert_eq!((session.stop().reason, session.pc(session.main)), (StopReason::Stepped, symbol("handler")));
    // This stop, unlike the last, is not one from which the kernel delivers signals.
    session.resume_one(session.main, Motion::Continue, Some(Signal::SIGUSR1));
    session.expect_exit(2);
}

pub(crate) fn a_step_can_hold_signals_back(open: Open) {
    let mut session = Session::at(open, "handles", "slide");
    send(session.pid, Signal::SIGUSR1);
    assert_eq!(session.step(session.main, Motion::StepHoldingSignals), StopReason::Stepped);
    assert_eq!(session.run().reason, StopReason::Signal(Signal::SIGUSR1));
    session.finish(0);
}

pub(crate) fn resuming_overrides_a_reported_stop_signal(open: Open) {
    let mut session = Session::launch(open, "stops");
    assert_eq!(session.run().reason, StopReason::Signal(Signal::SIGSTOP));
    session.resume_one(session.main, Motion::Continue, Some(Signal::SIGSTOP));
    session.expect_exit(8);
}

pub(crate) fn a_passed_stop_signal_lasts_until_sigcont(open: Open) {
    let mut session = Session::launch(open, "stops");
    assert_eq!(session.run().reason, StopReason::Signal(Signal::SIGSTOP));
    session.pass(Signal::SIGSTOP);
    session.resume_one(session.main, Motion::Continue, Some(Signal::SIGSTOP));
    assert_eq!(session.backend.wait(None, Some(Duration::from_millis(20))).unwrap(), []);
    session.backend.interrupt(None).unwrap();
    assert_eq!(session.stop().reason, StopReason::Interrupted);
    session.resume_all();
    send(session.pid, Signal::SIGCONT);
    assert_eq!(session.stop().reason, StopReason::Signal(Signal::SIGCONT));
    session.finish(8);
}

pub(crate) fn only_a_handler_cuts_an_endless_wait_short(open: Open) {
    let mut session = Session::at(open, "polls", "marker");
    session.resume_all();
    session.await_sleep();
    session.backend.interrupt(None).unwrap();
    assert_eq!(session.stop().reason, StopReason::Interrupted);
    session.resume_all();
    for signal in [Signal::SIGWINCH, Signal::SIGUSR1] {
        send(session.pid, signal);
        assert_eq!(session.stop().reason, StopReason::Signal(signal));
        session.resume_one(session.main, Motion::Continue, Some(signal));
    }
    session.expect_exit(9);
}
