//! Launching, attaching, detaching, killing, fork and exec.

use scry_target_api::{Access, Redirect, Watchpoint};

use super::world::Op::*;
use super::world::{DATA, REPORTER, SIGKILL, SIGUSR1};
use super::*;
use crate::launch::Spawn;

#[test]
fn a_refused_task_explains_code_signing_and_leaves_no_child() {
    let (mut backend, kernel) = open(Arch::Aarch64, &[Exit(0)]);
    kernel.0.borrow_mut().refuses_tasks = true;
    let refusal = backend.launch(&config()).unwrap_err().to_string();
    assert!(refusal.contains("com.apple.security.cs.debugger") && refusal.contains("codesign"), "{refusal}");
    assert!(kernel.0.borrow().tasks.is_empty());
}

#[test]
fn a_refused_attach_names_its_cause_and_changes_nothing() {
    let (mut backend, kernel) = open(Arch::Aarch64, &[Jump(0)]);
    let pid = kernel.0.borrow_mut().start_process(0);
    kernel.0.borrow_mut().process(pid).traced = true;
    assert!(backend.attach(Pid(pid)).unwrap_err().to_string().contains("already traced"));
    assert!(backend.attach(Pid(pid + 9)).unwrap_err().to_string().contains("No such process"));
    let world = kernel.0.borrow();
    assert!(
        world.references.is_empty() && world.tasks.values().all(|it| it.handler.unwrap().port == REPORTER)
    );
}

#[test]
fn redirections_are_opened_where_none_replaces_another() {
    let directory = tempfile::tempdir().unwrap();
    let redirects = vec![Redirect::Write(40, "out é".into()), Redirect::Duplicate(1, 40)];
    let mut config = LaunchConfig { directory: Some(directory.path().into()), redirects, ..config() };
    (config.clear_environment, config.environment) = (true, vec![("A".into(), Some("b c".into()))]);
    let spawn = Spawn::plan(&config).unwrap();
    assert!(matches!(spawn.duplications[..], [(41.., 40), (40, 1)]));
    assert_eq!((spawn.arguments, spawn.environment), (vec![c"/bin/script".into()], vec![c"A=b c".into()]));
    assert!(spawn.directory.is_some() && !spawn.new_session && !spawn.disable_aslr);
    assert!(directory.path().join("out é").exists());
    config.redirects.push(Redirect::Read(0, "absent".into()));
    assert!(Spawn::plan(&config).err().unwrap().to_string().starts_with("Cannot open absent: No such file"));
    config.directory = Some(directory.path().join("out é"));
    assert!(Spawn::plan(&config).err().unwrap().to_string().starts_with("Cannot change to the directory"));
}

#[test]
fn a_detach_at_a_breakpoint_leaves_nothing_behind() {
    let script = [Spawn(4), Spawn(4), Block, Jump(2), Nop, Bump(DATA), Nop, Jump(4)];
    attached(&script, |session| {
        assert_eq!(session.backend.threads(session.pid).unwrap().len(), 3);
        let watchpoint = Watchpoint { address: LoadAddress(DATA), length: 1, access: Access::Write };
        session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
        session.insert(4);
        session.resume_all();
        let Event::Stopped(stop) = session.events()[0] else { panic!("no stop") };
        session.backend.detach(session.pid, &[(stop.thread, Signal::SIGUSR2)]).unwrap();
        assert_eq!((session.run_alone(session.pid.0), session.handled()), (None, vec![31]));
        let world = session.world();
        assert!(
            world.tasks.values().all(|task| task.handler.unwrap().port == REPORTER && task.suspensions == 0)
        );
        assert!(world.threads.values().all(|thread| thread.suspensions == 0 && thread.waits.is_none()));
        assert!(world.tasks.values().all(|task| task.debug_state.iter().flatten().all(|&byte| byte == 0)));
    });
}

#[test]
fn a_detach_at_any_moment_loses_no_signal() {
    let script = [Spawn(5), Raise(SIGUSR1), Nop, Raise(SIGUSR1), Block, Nop, Raise(31), Nop, EndThread];
    for moment in 0..8 {
        launched(&script, |session| {
            session.insert(5);
            session.resume_all();
            (0..moment).for_each(|_| _ = session.world().tick());
            session.backend.detach(session.pid, &[]).unwrap();
            session.run_alone(session.pid.0);
            let mut handled = session.handled();
            handled.sort_unstable();
            assert_eq!(handled, [30, 30, 31], "after {moment} instructions");
        });
    }
}

#[test]
fn a_process_that_another_keeps_suspended_is_attached_to_and_later_takes_no_stop() {
    let (mut backend, kernel) = open(Arch::Aarch64, &[Exit(1)]);
    let pid = Pid(kernel.0.borrow_mut().start_process(2));
    let main = backend.attach(pid).unwrap();
    kernel.0.borrow_mut().tasks.values_mut().for_each(|task| task.suspensions -= 1);
    Session { backend, kernel, main, pid }.finish(1);
}

#[test]
fn a_kill_needs_no_thread_to_be_ready_and_sends_no_event() {
    launched(&[Spawn(3), Block, Exit(0), Nop, Raise(SIGUSR1), Jump(3)], |session| {
        assert_eq!(session.run().0, StopReason::Signal(Signal::SIGUSR1));
        session.backend.kill(session.pid).unwrap();
        assert!(session.world().tasks.is_empty());
        assert_eq!(session.backend.wait(None, Some(Duration::ZERO)).unwrap(), []);
    });
    launched(&[Raise(SIGKILL), Exit(0)], |session| {
        session.resume_all();
        assert_eq!(session.events(), [Event::Exited(session.pid, ExitStatus::Signal(Signal::SIGKILL))]);
    });
}

#[test]
fn an_exec_brings_a_new_task_without_breakpoints() {
    launched(&[Spawn(2), Block, Exec(3), Nop, Nop, Nop, Exit(7)], |session| {
        session.insert(4);
        session.insert(5);
        assert_eq!(session.run(), (StopReason::Exec, 3));
        assert_eq!(session.backend.threads(session.pid).unwrap().len(), 1);
        session.insert(5);
        assert_eq!(session.run(), (StopReason::Breakpoint, 5));
        session.backend.detach(session.pid, &[]).unwrap();
        assert!(session.world().tasks.values().all(|task| task.handler.unwrap().port == REPORTER));
        assert_eq!(session.run_alone(session.pid.0), Some(7 << 8));
    });
}

#[test]
fn a_forked_child_is_rid_of_the_traps_that_it_inherits() {
    for (last, status) in [(Exit(11), 11 << 8), (Trap, 5)] {
        launched(&[Fork(9), Nop, Nop, Nop, Nop, Nop, Nop, Nop, Exit(0), Nop, Nop, Nop, last], |session| {
            [1, 8, 10, 11].into_iter().for_each(|index| session.insert(index));
            assert_eq!(session.run(), (StopReason::Breakpoint, 1));
            [1, 11].into_iter().for_each(|index| session.remove(index));
            assert_eq!(session.run(), (StopReason::Breakpoint, 8));
            let child = *session.world().processes.last_key_value().unwrap().0;
            assert_eq!(session.run_alone(child), Some(status));
        });
    }
}
