//! Traps, steps, signals, threads, registers and memory.

use std::io::Write;
use std::os::fd::AsFd;

use scry_target_api::StopReason::{Breakpoint, HardwareBreakpoint, Interrupted, Stepped};
use scry_target_api::{Access, Permissions, StopFilter, Watchpoint};

use super::world::Op::*;
use super::world::{CODE, DATA, PAGE, SIGUSR1};
use super::*;

#[test]
fn a_breakpoint_is_hidden_and_hit_again_until_removed() {
    launched(&[Nop, Nop, Exit(3)], |session| {
        assert_eq!(session.index(session.main), 0);
        session.insert(1);
        session.insert(1);
        session.backend.write_memory(session.pid, LoadAddress(at(1)), &[0x22, 0x33]).unwrap();
        assert_eq!(session.memory(at(1) - 1, 4), [0x11, 0x22, 0x33, 0x11]);
        assert_eq!([session.run(), session.run()], [(Breakpoint, 1); 2]);
        session.remove(1);
        assert_eq!(session.memory(at(1), 3), [0x22, 0x33, 0x11]);
        session.finish(3);
    });
}

#[test]
fn a_step_moves_one_thread_and_leaves_no_mark() {
    launched(&[Spawn(7), Nop, Nop, Nop, Nop, Nop, Exit(0), Bump(DATA), Jump(7)], |session| {
        session.insert(1);
        assert_eq!(session.run(), (Breakpoint, 1));
        session.remove(1);
        let (main, count) = (session.main, session.memory(DATA, 1));
        session.resume_one(main, Motion::Step, None);
        assert_eq!((session.stop(), session.role(main, RegisterRole::Flags)), ((Stepped, 2), 0));
        session.resume_one(main, Motion::StepWithin(vec![LoadAddress(at(2))..LoadAddress(at(5))]), None);
        assert_eq!((session.stop(), session.memory(DATA, 1)), ((Stepped, 5), count));
        session.finish(0);
    });
}

#[test]
fn simultaneous_hits_come_in_one_batch() {
    launched(&[Spawn(1), Nop, Nop, Exit(0)], |session| {
        session.insert(2);
        session.resume_all();
        let events = session.events();
        let threads = session.backend.threads(session.pid).unwrap();
        let hit = |&thread: &ThreadId| Event::Stopped(Stop { thread, reason: Breakpoint });
        assert_eq!((threads.len(), events), (2, threads.iter().map(hit).collect()));
        session.remove(2);
        session.finish(0);
    });
}

#[test]
fn a_hit_that_comes_after_its_trap_is_gone_is_no_stop() {
    for kind in [BreakpointKind::Software, BreakpointKind::Hardware] {
        launched(&[Bump(DATA), Exit(4)], |session| {
            session.backend.insert_breakpoint(session.pid, LoadAddress(at(0)), kind).unwrap();
            session.resume_all();
            session.world().tick();
            session.backend.remove_breakpoint(session.pid, LoadAddress(at(0)), kind).unwrap();
            session.insert(1);
            assert_eq!((session.stop(), session.memory(DATA, 1)), ((Breakpoint, 1), vec![1]));
        });
    }
}

#[test]
fn a_step_that_ends_during_an_interrupt_is_reported_instead() {
    launched(&[Nop, Nop, Exit(0)], |session| {
        session.resume_one(session.main, Motion::Step, None);
        session.backend.interrupt(None).unwrap();
        assert_eq!((session.stop(), session.role(session.main, RegisterRole::Flags)), ((Interrupted, 0), 0));
        session.resume_one(session.main, Motion::Step, None);
        session.world().tick();
        session.backend.interrupt(None).unwrap();
        assert_eq!(session.stop(), (Stepped, 1));
        session.finish(0);
    });
}

#[test]
fn hardware_covers_threads_created_later_and_reports_after_the_access() {
    launched(&[Spawn(3), Block, Exit(1), Bump(DATA + 9), Bump(DATA + 12), Nop, Exit(0)], |session| {
        let watchpoint = Watchpoint { address: LoadAddress(DATA + 10), length: 4, access: Access::Write };
        session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
        session.backend.insert_breakpoint(session.pid, LoadAddress(at(6)), BreakpointKind::Hardware).unwrap();
        session.backend.insert_watchpoint(session.pid, Watchpoint { length: 64, ..watchpoint }).unwrap_err();
        let (StopReason::Watchpoint(address), 5) = session.run() else { panic!("no watchpoint fired") };
        assert!((DATA + 10..=DATA + 12).contains(&address.0));
        assert_eq!(session.memory(DATA + 9, 4), [1, 0, 0, 1]);
        let writer = session.backend.threads(session.pid).unwrap()[1];
        session.resume_one(writer, Motion::Step, None);
        assert_eq!(session.stop(), (Stepped, 6));
        assert_eq!([session.run(), session.run()], [(HardwareBreakpoint, 6); 2]);
        session.backend.remove_breakpoint(session.pid, LoadAddress(at(6)), BreakpointKind::Hardware).unwrap();
        session.finish(0);
    });
}

#[test]
fn a_signal_is_dropped_replaced_passed_or_injected() {
    launched(&[Raise(SIGUSR1), Raise(SIGUSR1), Raise(SIGUSR1), Nop, Nop, Exit(0)], |session| {
        let (main, reported) = (session.main, StopReason::Signal(Signal::SIGUSR1));
        assert_eq!([session.run(), session.run()], [(reported, 1), (reported, 2)]);
        let filter = StopFilter { pass_signals: vec![Signal::SIGUSR1], ..StopFilter::default() };
        session.backend.set_stop_filter(&filter).unwrap();
        session.insert(4);
        session.resume_one(main, Motion::Continue, Some(Signal::SIGUSR2));
        assert_eq!((session.stop(), session.handled()), ((Breakpoint, 4), vec![31, 30]));
        session.remove(4);
        let action = ThreadAction { thread: main, motion: Motion::Continue, signal: Some(Signal(40)) };
        let refusal = session.backend.resume(&Resume { actions: vec![action], others: Vec::new() });
        assert_eq!(refusal.unwrap_err().to_string(), "macOS has no signal SIG40.");
        session.resume_one(main, Motion::Step, Some(Signal::SIGUSR2));
        assert_eq!((session.stop(), session.handled()), ((Stepped, 5), vec![31, 30, 31]));
    });
}

#[test]
fn a_fatal_signal_ends_the_process_under_its_own_name() {
    for (op, signal) in [(Raise(10), Signal::SIGBUS), (Trap, Signal::SIGTRAP)] {
        launched(&[op, Exit(0)], |session| {
            assert_eq!(session.run().0, StopReason::Signal(signal));
            session.resume_one(session.main, Motion::Continue, Some(signal));
            assert_eq!(session.events(), [Event::Exited(session.pid, ExitStatus::Signal(signal))]);
        });
    }
}

#[test]
fn the_end_of_the_only_resumed_thread_is_reported() {
    launched(&[Spawn(3), Nop, Exit(2), Nop, EndThread], |session| {
        session.insert(4);
        session.resume_one(session.main, Motion::Step, None);
        assert_eq!(session.stop(), (Stepped, 1));
        session.remove(4);
        let other = session.backend.threads(session.pid).unwrap()[1];
        session.resume_one(other, Motion::Continue, None);
        assert_eq!(session.events(), [Event::NoneRunning]);
        assert_eq!(session.backend.threads(session.pid).unwrap(), [session.main]);
        session.finish(2);
    });
}

#[test]
fn a_wait_is_woken_and_a_sleeper_leaves_its_call_only_for_a_change() {
    launched(&[Block, Exit(6)], |session| {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(b"x").unwrap();
        session.resume_all();
        assert_eq!(session.backend.wait(Some(reader.as_fd()), None).unwrap(), []);
        assert_eq!(session.backend.wait(None, Some(Duration::ZERO)).unwrap(), []);
        session.backend.interrupt(None).unwrap();
        assert_eq!(session.stop(), (Interrupted, 1));
        assert_eq!(session.backend.thread_name(session.main).as_deref(), Some("sleeper"));
        session.backend.save_registers(session.main).unwrap();
        assert_eq!(session.backend.thread_name(session.main), None);
        session.finish(6);
    });
}

#[test]
fn registers_are_where_apples_structures_have_them() {
    launched(&[Exit(0)], |session| {
        let (main, machine) = (session.main, session.backend.description(session.pid).unwrap());
        let places: &[_] = match machine.arch {
            Arch::X86_64 => {
                &[("rdi", 4, 32), ("rsi", 4, 40), ("st0", 17, 40), ("xmm1", 17, 184), ("ymm15h", 17, 828)]
            }
            _ => &[("x29", 6, 232), ("sp", 6, 248), ("v1", 17, 16), ("fpcr", 17, 516)],
        };
        let saved = session.backend.save_registers(main).unwrap();
        for (index, &(name, flavor, offset)) in places.iter().enumerate() {
            let register = machine.by_name(name).unwrap();
            let value = vec![index as u8 + 1; machine.registers[register.0].size];
            session.backend.write_register(main, register, &value).unwrap();
            assert!(
                session.world().thread((main.tid >> 8) as u32).states[&flavor][offset..].starts_with(&value)
            );
            assert_eq!(session.backend.read_register(main, register).unwrap(), Some(value));
        }
        session.backend.restore_registers(main, &saved).unwrap();
        assert_eq!(session.backend.save_registers(main).unwrap(), saved);
        assert_eq!(session.role(main, RegisterRole::ThreadPointer), 0x7000);
    });
}

#[test]
fn memory_is_read_to_its_end_written_across_protections_and_allocated() {
    launched(&[Exit(0)], |session| {
        let pid = session.pid;
        session.backend.write_memory(pid, LoadAddress(DATA - 2), &[1, 2, 3, 4]).unwrap();
        assert_eq!(session.memory(DATA - 2, 4), [1, 2, 3, 4]);
        assert_eq!([DATA + PAGE - 3, u64::MAX].map(|address| session.memory(address, 16).len()), [3, 0]);
        let refusal = session.backend.write_memory(pid, LoadAddress(DATA + PAGE - 1), &[0, 0]).unwrap_err();
        assert_eq!(refusal.to_string(), "Cannot access memory at address 0x102000");
        let code = Permissions { read: true, write: false, execute: true };
        session.backend.allocate_memory(pid, 1, Permissions { write: true, ..code }).unwrap_err();
        let fresh = session.backend.allocate_memory(pid, 1, code).unwrap();
        let regions = session.backend.memory_regions(pid).unwrap();
        let shown: Vec<_> =
            regions.iter().map(|it| (it.range.start.0, it.permissions == code, it.name.is_some())).collect();
        assert_eq!(shown, [(CODE, true, true), (DATA, false, false), (fresh.0, true, false)]);
        session.backend.free_memory(pid, fresh).unwrap();
        assert_eq!(session.memory(fresh.0, 1), []);
        session.finish(0);
    });
}
