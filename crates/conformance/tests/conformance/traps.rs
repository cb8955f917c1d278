//! Breakpoints, watchpoints, steps and system call stops.

use scry_target_api::{
    Access, BreakpointKind, Event, ExitStatus, LoadAddress, Motion, Operator, Permissions, Resume, Signal,
    Stop, StopFilter, StopReason, SyscallFilter, Term, ThreadAction, Watchpoint,
};

use crate::session::{Open, Session, symbol};

pub(crate) fn a_breakpoint_is_hidden_and_hit_again_until_removed(open: Open) {
    let mut session = Session::launch(open, "plain");
    session.insert("slide");
    session.insert("slide");
    assert_eq!(session.memory(symbol("slide"), 2), [0x90, 0x90]);
    session.backend.write_memory(session.pid, symbol("slide"), &[0xf8, 0xf9]).unwrap();
    for _ in 0..2 {
        assert_eq!(
            (session.run().reason, session.pc(session.main)),
            (StopReason::Breakpoint, symbol("slide"))
        );
    }
    session.remove("slide");
    assert_eq!(session.memory(symbol("slide"), 2), [0xf8, 0xf9]);
    assert!(
        session.backend.insert_breakpoint(session.pid, LoadAddress(8), BreakpointKind::Software).is_err()
    );
    session.finish(3);
}

pub(crate) fn a_hardware_breakpoint_is_hit_again_until_removed(open: Open) {
    let mut session = Session::launch(open, "plain");
    session.backend.insert_breakpoint(session.pid, symbol("slide"), BreakpointKind::Hardware).unwrap();
    for _ in 0..2 {
        assert_eq!(session.run().reason, StopReason::HardwareBreakpoint);
        assert_eq!(session.pc(session.main), symbol("slide"));
    }
    session.backend.remove_breakpoint(session.pid, symbol("slide"), BreakpointKind::Hardware).unwrap();
    session.finish(3);
}

pub(crate) fn the_programs_own_trap_is_a_signal(open: Open) {
    let mut session = Session::launch(open, "own-trap");
    assert_eq!(session.run().reason, StopReason::Signal(Signal::SIGTRAP));
    assert_eq!(session.pc(session.main), symbol("own_trap") + 1);
    session.finish(0);
}

pub(crate) fn a_range_step_ends_outside_the_range_or_at_a_breakpoint(open: Open) {
    let mut session = Session::at(open, "plain", "slide");
    let (start, main) = (symbol("slide"), session.main);
    assert_eq!(
        session.step(main, Motion::StepWithin(vec![start..start + 4, start + 4..start + 10])),
        StopReason::Stepped
    );
    assert_eq!(session.pc(main), start + 10);
    session.insert("slide_end");
    assert_eq!(session.step(main, Motion::StepWithin(vec![start..start + 21])), StopReason::Breakpoint);
    assert_eq!(session.pc(main), symbol("slide_end"));
}

pub(crate) fn a_step_over_a_system_call_can_be_interrupted_and_finished(open: Open) {
    let mut session = Session::at(open, "blocks", "read_call");
    let (main, pipe) = (session.main, session.read(session.main, "rdi"));
    session.resume_one(main, Motion::StepHoldingSignals, None);
    session.await_sleep();
    session.backend.interrupt(None).unwrap();
    assert_eq!(session.stop().reason, StopReason::Interrupted);
    session.backend.allocate_memory(session.pid, 1, Permissions::default()).unwrap();
    std::fs::write(format!("/proc/{}/fd/{pipe}", session.pid), "x").unwrap();
    assert_eq!(session.step(main, Motion::Step), StopReason::Stepped);
    assert_eq!((session.pc(main), session.read(main, "rax")), (symbol("read_call") + 2, 1));
}

pub(crate) fn a_watchpoint_covers_threads_created_later(open: Open) {
    let mut session = Session::at(open, "writer", "main");
    let watchpoint = Watchpoint { address: symbol("counter"), length: 8, access: Access::Write };
    session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
    let stop = session.run();
    assert_eq!(stop.reason, StopReason::Watchpoint(symbol("counter")));
    assert_eq!(session.backend.thread_name(stop.thread).as_deref(), Some("writer"));
    assert_eq!(session.memory(symbol("counter"), 1), [7]);
    session.finish(0);
}

pub(crate) fn watchpoints_split_share_and_run_out(open: Open) {
    let mut session = Session::at(open, "plain", "marker");
    let (pid, bytes) = (session.pid, symbol("bytes"));
    let unaligned = Watchpoint { address: bytes + 7, length: 6, access: Access::Write };
    let read = Watchpoint { address: bytes + 3, length: 1, access: Access::ReadWrite };
    session.backend.insert_watchpoint(pid, unaligned).unwrap();
    session
        .backend
        .insert_watchpoint(pid, Watchpoint { address: bytes + 16, length: 16, ..read })
        .unwrap_err();
    session.backend.insert_watchpoint(pid, read).unwrap();
    session.backend.insert_watchpoint(pid, read).unwrap();
    session.backend.remove_watchpoint(pid, read).unwrap();
    assert_eq!(session.run().reason, StopReason::Watchpoint(bytes + 12));
    let everywhere = Motion::StepWithin(vec![LoadAddress(0)..LoadAddress(u64::MAX)]);
    assert_eq!(session.step(session.main, everywhere), StopReason::Watchpoint(bytes + 3));
    session.finish(3);
}

pub(crate) fn chosen_system_calls_stop_on_entry_and_exit(open: Open) {
    let mut session = Session::launch(open, "syscall");
    let number = libc::SYS_getppid as u32;
    let filter = StopFilter { syscalls: SyscallFilter::Only(vec![number]), ..StopFilter::default() };
    session.backend.set_stop_filter(&filter).unwrap();
    for reason in [StopReason::SyscallEntry(number), StopReason::SyscallExit(number)] {
        assert_eq!(session.run().reason, reason);
        session.backend.allocate_memory(session.pid, 1, Permissions::default()).unwrap();
    }
    session.finish(9);
}

pub(crate) fn a_condition_hides_only_false_hits(open: Open) {
    let mut session = Session::launch(open, "visits");
    let round = Box::new(Term::Register(session.register("rdi")));
    let condition = Term::Binary(Operator::LessSigned, Box::new(Term::Constant(46)), round);
    session.pass(Signal(40));
    session.insert("visit");
    session.backend.set_condition(session.pid, symbol("visit"), Some(&condition)).unwrap();
    let (mut rounds, mut actions) = (Vec::new(), Vec::new());
    loop {
        session
            .backend
            .resume(&Resume { actions: std::mem::take(&mut actions), others: vec![session.pid] })
            .unwrap();
        for event in session.events() {
            let Event::Stopped(Stop { thread, reason }) = event else {
                assert_eq!(event, Event::Exited(session.pid, ExitStatus::Code(100)));
                let first = if session.backend.tests_conditions() { 47 } else { 0 };
                rounds.sort_unstable();
                return assert_eq!(rounds, Vec::from_iter((first..50).flat_map(|round| [round; 2])));
            };
            if let StopReason::Signal(signal) = reason {
                actions.push(ThreadAction { thread, motion: Motion::Continue, signal: Some(signal) });
                continue;
            }
            rounds.push(session.read(thread, "rdi"));
            session.return_early(thread);
        }
    }
}

#[test]
fn scry_server_passes_a_breakpoint_or_says_that_it_has_not() {
    let mut session = Session::at(crate::peers::through_scry_server, "plain", "slide");
    let (start, main) = (symbol("slide"), session.main);
    session.insert("slide");
    session.insert("slide_end");
    let steps = [(Motion::Step, 1), (Motion::StepWithin(vec![start..start + 1, start + 1..start + 5]), 5)];
    for (motion, distance) in steps {
        session.backend.pass_breakpoint(main).unwrap();
        assert_eq!((session.step(main, motion), session.pc(main)), (StopReason::Stepped, start + distance));
        session.write(main, "rip", start.0.into());
    }
    session.backend.pass_breakpoint(main).unwrap();
    assert_eq!((session.run().reason, session.pc(main)), (StopReason::Breakpoint, symbol("slide_end")));

    session.write(main, "rip", symbol("read_call").0.into());
    session.insert("read_call");
    session.backend.pass_breakpoint(main).unwrap();
    session.resume_all();
    let stop = Stop { thread: main, reason: StopReason::Interrupted };
    assert_eq!(session.events(), [Event::NotPassed(main), Event::Stopped(stop)]);
    assert_eq!(session.pc(main), symbol("read_call"));
}
