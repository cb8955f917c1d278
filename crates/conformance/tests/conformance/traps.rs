//! Breakpoints, watchpoints, steps and system call stops.

use scry_target_api::{
    Access, BreakpointKind, Event, ExitStatus, LoadAddress, Motion, Operator, Permissions, Resume, Signal,
    Stop, StopFilter, StopReason, SyscallFilter, Term, ThreadAction, Watchpoint,
};

use crate::session::{MACHINE, Open, Session, symbol};

pub(crate) fn a_breakpoint_is_hidden_and_hit_again_until_removed(open: Open) {
    let mut session = Session::launch(open, "plain");
    session.insert("slide");
    session.insert("slide");
    let (original, changed) = (MACHINE.nop.repeat(2), MACHINE.other_nop.repeat(2));
    assert_eq!(session.memory(symbol("slide"), original.len()), original);
    session.backend.write_memory(session.pid, symbol("slide"), &changed).unwrap();
    for _ in 0..2 {
        assert_eq!(
            (session.run().reason, session.pc(session.main)),
            (StopReason::Breakpoint, symbol("slide"))
        );
    }
    session.remove("slide");
    assert_eq!(session.memory(symbol("slide"), changed.len()), changed);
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
    let after = symbol("own_trap") + MACHINE.nops(1);
    assert_eq!(session.pc(session.main), if MACHINE.is_x86() { after } else { symbol("own_trap") });
    session.set_pc(session.main, after);
    session.finish(0);
}

pub(crate) fn a_range_step_ends_outside_the_range_or_at_a_breakpoint(open: Open) {
    let mut session = Session::at(open, "plain", "slide");
    let (at, main) = (|count| symbol("slide") + MACHINE.nops(count), session.main);
    assert_eq!(
        session.step(main, Motion::StepWithin(vec![at(0)..at(4), at(4)..at(10)])),
        StopReason::Stepped
    );
    assert_eq!(session.pc(main), at(10));
    session.insert("slide_end");
    assert_eq!(session.step(main, Motion::StepWithin(vec![at(0)..at(21)])), StopReason::Breakpoint);
    assert_eq!(session.pc(main), symbol("slide_end"));
}

pub(crate) fn a_step_over_a_system_call_can_be_interrupted_and_finished(open: Open) {
    let mut session = Session::at(open, "blocks", "read_call");
    let (main, pipe) = (session.main, session.read(session.main, MACHINE.syscall_argument));
    session.resume_one(main, Motion::StepHoldingSignals, None);
    session.await_sleep();
    session.backend.interrupt(None).unwrap();
    assert_eq!(session.stop().reason, StopReason::Interrupted);
    session.backend.allocate_memory(session.pid, 1, Permissions::default()).unwrap();
    std::fs::write(format!("/proc/{}/fd/{pipe}", session.pid), "x").unwrap();
    assert_eq!(session.step(main, Motion::Step), StopReason::Stepped);
    let after = symbol("read_call") + MACHINE.syscall_length;
    assert_eq!((session.pc(main), session.read(main, MACHINE.syscall_result)), (after, 1));
    assert_eq!(
        (session.step(main, Motion::Step), session.pc(main)),
        (StopReason::Stepped, after + MACHINE.nops(1))
    );
}

pub(crate) fn a_watchpoint_covers_threads_created_later(open: Open) {
    let mut session = Session::at(open, "writer", "main");
    let watchpoint = Watchpoint { address: symbol("counter"), length: 4, access: Access::Write };
    session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
    let stop = session.run();
    assert_eq!(stop.reason, StopReason::Watchpoint(symbol("counter")));
    assert_eq!(session.backend.thread_name(stop.thread).as_deref(), Some("writer"));
    session.complete_access(stop.thread, &[watchpoint]);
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
        .insert_watchpoint(pid, Watchpoint { address: bytes + 16, length: 24, ..read })
        .unwrap_err();
    session.backend.insert_watchpoint(pid, read).unwrap();
    session.backend.insert_watchpoint(pid, read).unwrap();
    session.backend.remove_watchpoint(pid, read).unwrap();
    assert_eq!(session.run().reason, StopReason::Watchpoint(bytes + 12));
    session.complete_access(session.main, &[unaligned]);
    let everywhere = Motion::StepWithin(vec![LoadAddress(0)..LoadAddress(u64::MAX)]);
    assert_eq!(session.step(session.main, everywhere), StopReason::Watchpoint(bytes + 3));
    session.complete_access(session.main, &[read]);
    session.finish(3);
}

pub(crate) fn chosen_system_calls_stop_on_entry_and_exit(open: Open) {
    let mut session = Session::launch(open, "syscall");
    let number = MACHINE.getppid;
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
    let round = Box::new(Term::Register(session.register(MACHINE.argument)));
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
            rounds.push(session.read(thread, MACHINE.argument));
            session.return_early(thread);
        }
    }
}

#[test]
fn scry_server_passes_a_breakpoint_or_says_that_it_has_not() {
    let mut session = Session::at(crate::peers::through_scry_server, "plain", "slide");
    let (at, main) = (|count| symbol("slide") + MACHINE.nops(count), session.main);
    session.insert("slide");
    session.insert("slide_end");
    let steps = [(Motion::Step, 1), (Motion::StepWithin(vec![at(0)..at(1), at(1)..at(5)]), 5)];
    for (motion, distance) in steps {
        session.backend.pass_breakpoint(main).unwrap();
        assert_eq!((session.step(main, motion), session.pc(main)), (StopReason::Stepped, at(distance)));
        session.set_pc(main, at(0));
    }
    session.backend.pass_breakpoint(main).unwrap();
    assert_eq!((session.run().reason, session.pc(main)), (StopReason::Breakpoint, symbol("slide_end")));

    session.set_pc(main, symbol("read_call"));
    session.insert("read_call");
    session.backend.pass_breakpoint(main).unwrap();
    session.resume_all();
    let stop = Stop { thread: main, reason: StopReason::Interrupted };
    assert_eq!(session.events(), [Event::NotPassed(main), Event::Stopped(stop)]);
    assert_eq!(session.pc(main), symbol("read_call"));
}
