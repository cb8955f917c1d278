//! Many threads, in all-stop and non-stop mode.

use std::io::Write;
use std::os::fd::AsFd;
use std::time::Duration;

use scry_target_api::{Event, ExitStatus, Motion, Resume, Stop, StopReason, ThreadAction};

use crate::session::{Open, Session, spawn, symbol};

pub(crate) fn every_hit_is_reported_once(open: Open) {
    let mut session = Session::launch(open, "hits");
    session.insert("marker");
    let mut hits = 0;
    loop {
        session.resume_all();
        for event in session.events() {
            let Event::Stopped(stop) = event else {
                return assert_eq!((event, hits), (Event::Exited(session.pid, ExitStatus::Code(0)), 200));
            };
            assert_eq!((stop.reason, session.pc(stop.thread)), (StopReason::Breakpoint, symbol("marker")));
            hits += 1;
            session.remove("marker");
            assert_eq!(session.step(stop.thread, Motion::StepHoldingSignals), StopReason::Stepped);
            session.insert("marker");
        }
    }
}

pub(crate) fn a_thousand_threads_stop_together(open: Open) {
    let mut session = Session::at(open, "crowd", "marker");
    let threads = session.backend.threads(session.pid).unwrap();
    assert_eq!((threads.len(), threads[0]), (1001, session.main));
    assert!(threads.iter().all(|&thread| session.pc(thread).0 != 0));
    session.finish(0);
}

pub(crate) fn interrupts_survive_thread_churn(open: Open) {
    let mut session = Session::at(open, "exit-under-threads", "marker");
    session.set_pc(session.main, symbol("spin"));
    for _ in 0..100 {
        session.resume_all();
        session.backend.wait(None, Some(Duration::from_millis(1))).unwrap();
        session.backend.interrupt(None).unwrap();
        assert_eq!(session.stop().reason, StopReason::Interrupted);
        for thread in session.backend.threads(session.pid).unwrap() {
            session.pc(thread);
        }
    }
}

pub(crate) fn an_interrupted_step_is_reported_at_once_or_never(open: Open) {
    let mut session = Session::at(open, "spin", "spin");
    let spinner = session.backend.threads(session.pid).unwrap()[1];
    for round in 0..300 {
        let before = session.pc(spinner);
        let actions = vec![ThreadAction { thread: spinner, motion: Motion::Step, signal: None }];
        session.backend.resume(&Resume { actions, others: vec![session.pid] }).unwrap();
        (0..round * 10).for_each(|_| std::hint::spin_loop());
        session.backend.interrupt(None).unwrap();
        let stepped = session.stop() == Stop { thread: spinner, reason: StopReason::Stepped };
        assert_eq!(stepped, session.pc(spinner) != before);
    }
    session.release();
    session.finish(0);
}

pub(crate) fn the_main_thread_may_exit_first(open: Open) {
    let mut session = Session::launch(open, "main-exits");
    let survivor = session.run_to("marker");
    assert_eq!(session.backend.threads(session.pid).unwrap(), [survivor]);
    assert!(!session.backend.memory_regions(session.pid).unwrap().is_empty());
    session.release();
    session.finish(5);
}

pub(crate) fn a_process_without_its_main_thread_can_be_attached_to(open: Open) {
    let mut child = spawn("main-exits");
    // A join returns before the thread is quite gone. If it were seized then, the backend would reap our child.
    let stat = format!("/proc/{}/stat", child.id());
    while std::fs::read_to_string(&stat).is_ok_and(|stat| !stat.contains(") Z ")) {
        std::thread::yield_now();
    }
    let mut session = Session::attach(open, &child);
    assert_ne!(session.main.tid, u64::from(child.id()));
    session.release();
    session.finish(5);
    assert_eq!(child.wait().unwrap().code(), Some(5));
}

pub(crate) fn the_end_of_the_only_resumed_thread_is_reported(open: Open) {
    let mut session = Session::launch(open, "writer");
    let writer = session.run_to("write_counter");
    session.resume_one(writer, Motion::Continue, None);
    assert_eq!(session.events(), [Event::NoneRunning]);
    session.finish(0);
}

pub(crate) fn one_resumed_thread_may_end_the_process(open: Open) {
    let mut session = Session::at(open, "exit-under-threads", "marker");
    session.resume_one(session.main, Motion::Continue, None);
    session.expect_exit(6);
}

pub(crate) fn a_wait_can_be_woken(open: Open) {
    let mut session = Session::at(open, "blocks", "blocking_read");
    let (wake, mut waker) = std::io::pipe().unwrap();
    session.resume_all();
    assert_eq!(session.backend.wait(None, Some(Duration::from_millis(1))).unwrap(), []);
    waker.write_all(b"!").unwrap();
    assert_eq!(session.backend.wait(Some(wake.as_fd()), None).unwrap(), []);
}

pub(crate) fn in_non_stop_mode_the_others_run_on(open: Open) {
    let mut backend = open();
    backend.set_non_stop(true).unwrap();
    let main = backend.launch(&crate::session::config("spin")).unwrap();
    let mut session = Session { backend, main, pid: main.pid };
    assert_eq!(session.run_to("marker"), main);
    let count = session.memory(symbol("counter"), 8);
    while session.memory(symbol("counter"), 8) == count {
        session.backend.wait(None, Some(Duration::from_millis(1))).unwrap();
    }
    let spinner = session.backend.threads(session.pid).unwrap()[1];
    session.backend.interrupt(Some(spinner)).unwrap();
    assert_eq!(session.stop(), Stop { thread: spinner, reason: StopReason::Interrupted });
    session.release();
    session.finish(0);
}
