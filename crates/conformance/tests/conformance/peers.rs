//! Scry's client on its own server, and on gdbserver and lldb-server with the checks that those cannot pass.

use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use scry_gdb_remote::client::{Client, ClientOptions};
use scry_gdb_remote::link::{Address, Link};
use scry_gdb_remote::server::{Options, Server};
use scry_target_api::Backend;

use crate::session::Open;

const TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Peer {
    program: &'static str,
    open: Open,
    /// Checks that are skipped, and why.
    gaps: &'static [(&'static str, &'static str)],
}

pub(crate) const GDBSERVER: Peer = Peer {
    program: "/usr/bin/gdbserver",
    open: || connect(format!("exec {} --once --multi - 2>/dev/null", GDBSERVER.program)),
    gaps: &[
        ("a_failed_launch_names_its_cause", "its errors have no text"),
        ("a_refused_attach_names_its_cause", "its errors have no text"),
        ("a_launch_has_its_settings_and_a_clean_slate", "it cannot redirect"),
        ("a_process_killed_while_stopped_reports_its_end", "it usually fails an assertion"),
        ("a_process_without_its_main_thread_can_be_attached_to", "it needs the main thread"),
        ("a_vforked_child_can_stop_while_its_parent_waits", "it hangs stopping the parent"),
        ("one_resumed_thread_may_end_the_process", "it first says that no thread runs"),
        ("only_a_handler_cuts_an_endless_wait_short", "a stop makes the wait fail"),
        ("a_detach_at_any_moment_does_no_harm", "it cannot stop a thread in vfork"),
        ("a_kill_at_any_moment_is_reported", "it cannot stop a thread in vfork"),
        ("a_condition_hides_only_false_hits", "under signals it reports some false hits too"),
        ("a_step_can_hold_signals_back", "it cannot hold signals"),
        ("a_step_reports_a_passed_signal_and_enters_its_handler", "it drops a signal given after a step"),
        ("a_passed_stop_signal_lasts_until_sigcont", "it reports a group stop as another signal"),
        ("resuming_overrides_a_reported_stop_signal", "it reports a group stop as another signal"),
        ("real_time_signals_keep_their_order_and_payload", "it cannot allocate memory"),
        ("memory_is_allocated_and_freed", "it cannot allocate memory"),
        ("chosen_system_calls_stop_on_entry_and_exit", "it cannot allocate memory"),
        ("a_step_over_a_system_call_can_be_interrupted_and_finished", "an interrupted call ends its step"),
        ("a_hardware_breakpoint_is_hit_again_until_removed", "it leaves the resume flag set"),
        ("a_range_step_ends_outside_the_range_or_at_a_breakpoint", "it ends the step before the trap"),
    ],
};

pub(crate) const LLDB_SERVER: Peer = Peer {
    program: "/usr/bin/lldb-server-19",
    open: || connect(format!("exec {} gdbserver --fd=3 3<&0 >/dev/null 2>&1", LLDB_SERVER.program)),
    gaps: &[
        ("a_failed_launch_names_its_cause", "it cannot launch again after a failure"),
        ("a_refused_attach_names_its_cause", "it exits when an attach fails"),
        ("a_process_without_its_main_thread_can_be_attached_to", "it needs the main thread"),
        ("attach_catches_every_thread_and_detach_leaves_no_trap", "it crashes attaching as threads end"),
        ("a_dropped_backend_releases_what_it_attached_to", "it crashes attaching as threads end"),
        ("a_process_killed_while_stopped_reports_its_end", "it first refuses the resume"),
        ("a_vforked_child_can_stop_while_its_parent_waits", "it runs one process at a time"),
        ("a_launch_has_its_settings_and_a_clean_slate", "the program inherits an ignored SIGPIPE"),
        ("the_hosts_other_children_are_left_to_it", "it may refuse a resume that ends the process"),
        ("a_thousand_threads_stop_together", "it is too slow"),
        ("watchpoints_split_share_and_run_out", "it cannot remove a watchpoint after refusing one"),
        ("any_thread_may_exec", "it hangs"),
        ("the_end_of_the_only_resumed_thread_is_reported", "it says nothing"),
        ("in_non_stop_mode_the_others_run_on", "it always stops every thread"),
        ("an_interrupted_step_is_reported_at_once_or_never", "it reports both the step and the interrupt"),
        ("only_a_handler_cuts_an_endless_wait_short", "a stop makes the wait fail"),
        ("a_detach_at_any_moment_does_no_harm", "it cannot stop a thread in vfork"),
        ("a_kill_at_any_moment_is_reported", "it cannot stop a thread in vfork"),
        ("a_step_can_hold_signals_back", "it cannot hold signals"),
        ("a_step_reports_a_passed_signal_and_enters_its_handler", "it runs the handler's first instruction"),
        ("a_passed_stop_signal_lasts_until_sigcont", "it ignores group stops"),
        ("chosen_system_calls_stop_on_entry_and_exit", "it cannot catch system calls"),
        ("a_step_over_a_system_call_can_be_interrupted_and_finished", "an interrupted call ends its step"),
        ("a_hardware_breakpoint_is_hit_again_until_removed", "it has none on x86"),
        ("a_range_step_ends_outside_the_range_or_at_a_breakpoint", "it has no range steps"),
    ],
};

pub(crate) fn through_scry_server() -> Box<dyn Backend> {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let link = |socket: UnixStream| Link::from_fd(socket.into()).unwrap();
    std::thread::spawn(move || Server::new(crate::native(), Options::default()).serve(link(theirs)));
    open_client(link(ours))
}

fn connect(command: String) -> Box<dyn Backend> {
    open_client(Link::connect(&Address::Command(command), TIMEOUT, None).unwrap())
}

fn open_client(link: Link) -> Box<dyn Backend> {
    // The test harness shows this only for a check that fails.
    let log = Box::new(|line: &str| println!("{line}"));
    let options = ClientOptions { extended: true, timeout: Some(TIMEOUT), cache: None, log: Some(log) };
    Box::new(Client::connect(link, options).unwrap())
}

impl Peer {
    pub(crate) fn run(&self, name: &str, check: fn(Open)) {
        if let Some((_, why)) = self.gaps.iter().find(|gap| gap.0 == name) {
            println!("skipped: {why}");
        } else if Path::new(self.program).exists()
            || cfg!(target_os = "linux") && std::env::var_os("CI").is_some()
        {
            check(self.open);
        } else {
            println!("skipped: {} is not installed", self.program);
        }
    }
}
