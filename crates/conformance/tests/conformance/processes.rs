//! Launching, attaching, forking and ending.

use std::fs;

use scry_target_api::{
    Access, BreakpointKind, Event, ExitStatus, LaunchConfig, Motion, Pid, Redirect, Resume, Signal, Stop,
    StopReason, Watchpoint,
};

use crate::session::{Open, SUBJECT, Session, config, scratch, send, spawn, symbol};

pub(crate) fn a_launch_has_its_settings_and_a_clean_slate(open: Open) {
    let directory = scratch(&format!("é {:?}", std::thread::current().id()));
    fs::create_dir_all(&directory).unwrap();
    fs::write(directory.join("in"), "typed").unwrap();
    let config = LaunchConfig {
        arguments: vec!["report".into(), "a 'b' $c".into()],
        environment: vec![("GREETING".into(), Some("x=#y".into()))],
        directory: Some(directory.clone()),
        redirects: vec![Redirect::Read(0, "in".into()), Redirect::Write(1, "out".into())],
        ..config("")
    };
    let mut session = Session::launch_with(open, &config);
    assert_eq!(session.backend.executable_path(session.pid).unwrap(), SUBJECT.canonicalize().unwrap());
    session.finish(0);
    let expected = format!("a 'b' $c|x=#y|{}|typed|111", directory.canonicalize().unwrap().display());
    assert_eq!(fs::read_to_string(directory.join("out")).unwrap(), expected);
}

pub(crate) fn a_failed_launch_names_its_cause(open: Open) {
    let mut backend = open();
    let missing = LaunchConfig { program: "/no/such/program".into(), ..config("plain") };
    let error = backend.launch(&missing).unwrap_err().to_string();
    assert!(error.contains("/no/such/program") && error.contains("No such file"), "{error}");
    backend.launch(&config("plain")).unwrap();
}

pub(crate) fn the_first_step_of_a_program_moves(open: Open) {
    let mut session = Session::launch(open, "plain");
    let entry = session.pc(session.main);
    assert_eq!(session.step(session.main, Motion::Step), StopReason::Stepped);
    assert_ne!(session.pc(session.main), entry);
}

pub(crate) fn a_killed_process_is_gone_with_no_event(open: Open) {
    let mut session = Session::at(open, "exit-under-threads", "marker");
    session.backend.kill(session.pid).unwrap();
    // SAFETY: `kill` takes no pointer. With no signal it finds any process, a dead one too until it is reaped.
    assert_eq!(unsafe { libc::kill(session.pid.0 as i32, 0) }, -1);
    assert_eq!(session.backend.wait(None, Some(Default::default())).unwrap(), []);
}

pub(crate) fn a_process_killed_while_stopped_reports_its_end(open: Open) {
    let mut session = Session::at(open, "exit-under-threads", "marker");
    send(session.pid, Signal::SIGKILL);
    session.resume_all();
    assert_eq!(session.events(), [Event::Exited(session.pid, ExitStatus::Signal(Signal::SIGKILL))]);
}

pub(crate) fn attach_catches_every_thread_and_detach_leaves_no_trap(open: Open) {
    let mut child = spawn("churn");
    for _ in 0..20 {
        let mut session = Session::attach(open, &child);
        let tasks =
            cfg!(target_os = "linux").then(|| fs::read_dir(format!("/proc/{}/task", child.id())).unwrap());
        for task in tasks.into_iter().flatten() {
            let status = fs::read_to_string(task.unwrap().path().join("status")).unwrap_or_default();
            assert!(!status.contains("(running)") && !status.contains("(sleeping)"), "{status}");
        }
        session.backend.detach(session.pid, &[]).unwrap();
    }
    let mut session = Session::attach(open, &child);
    session.insert("marker");
    session.release();
    let watchpoint = Watchpoint { address: symbol("released"), length: 8, access: Access::ReadWrite };
    session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
    session.backend.detach(session.pid, &[]).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

pub(crate) fn a_dropped_backend_releases_what_it_attached_to(open: Open) {
    let mut child = spawn("churn");
    let mut session = Session::attach(open, &child);
    session.insert("marker");
    session.release();
    drop(session);
    assert_eq!(child.wait().unwrap().code(), Some(4));
}

pub(crate) fn a_refused_attach_names_its_cause(open: Open) {
    let session = Session::launch(open, "plain");
    let error = open().attach(session.pid).unwrap_err().to_string();
    assert!(error.contains("already traced"), "{error}");
    let error = open().attach(Pid(i32::MAX as u32)).unwrap_err().to_string();
    assert!(error.contains("no such process"), "{error}");
}

pub(crate) fn the_hosts_other_children_are_left_to_it(open: Open) {
    let mut other = std::process::Command::new(&*SUBJECT).arg("plain").spawn().unwrap();
    // SAFETY: `info` outlives the call, which waits for the child to end but does not reap it.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::waitid(libc::P_PID, other.id(), &mut info, libc::WEXITED | libc::WNOWAIT);
    }
    Session::at(open, "exit-under-threads", "marker").finish(6);
    assert_eq!(other.wait().unwrap().code(), Some(3));
}

pub(crate) fn a_forked_child_has_the_breakpoints(open: Open) {
    let mut session = Session::launch(open, "fork");
    session.pass(Signal::SIGCHLD);
    session.insert("marker");
    let StopReason::Fork(child) = session.run().reason else { panic!("no fork") };
    session.resume_one(child, Motion::Continue, None);
    assert_eq!(session.stop(), Stop { thread: child, reason: StopReason::Breakpoint });
    session.backend.remove_breakpoint(child.pid, symbol("marker"), BreakpointKind::Software).unwrap();
    session.backend.resume(&Resume { actions: Vec::new(), others: vec![child.pid] }).unwrap();
    assert_eq!(session.events()[0], Event::Exited(child.pid, ExitStatus::Code(11)));
    session.finish(11);
}

pub(crate) fn a_detached_child_runs_clean(open: Open) {
    let mut session = Session::launch(open, "fork");
    session.pass(Signal::SIGCHLD);
    session.insert("marker");
    let StopReason::Fork(child) = session.run().reason else { panic!("no fork") };
    session.backend.detach(child.pid, &[]).unwrap();
    session.finish(11);
}

pub(crate) fn a_vforked_child_can_stop_while_its_parent_waits(open: Open) {
    let mut session = Session::launch(open, "vfork");
    session.pass(Signal::SIGCHLD);
    let StopReason::Vfork(child) = session.run().reason else { panic!("no vfork") };
    let waiting_at = session.pc(session.main);
    session.insert("marker");
    session.backend.resume(&Resume { actions: Vec::new(), others: vec![session.pid, child.pid] }).unwrap();
    assert_eq!(session.stop(), Stop { thread: child, reason: StopReason::Breakpoint });
    assert_eq!(session.pc(session.main), waiting_at);
    session.backend.detach(child.pid, &[]).unwrap();
    assert_eq!(session.run().reason, StopReason::VforkDone);
    session.run_to("finished");
    session.finish(11);
}

pub(crate) fn any_thread_may_exec(open: Open) {
    let mut session = Session::launch(open, "thread-execs");
    session.insert("marker");
    let Stop { thread, reason } = session.run();
    // On Darwin the new program's thread has a new id.
    assert_eq!((reason, thread == session.main), (StopReason::Exec, cfg!(target_os = "linux")));
    assert_eq!(session.backend.threads(session.pid).unwrap(), [thread]);
    session.run_to("slide");
    session.finish(3);
}
