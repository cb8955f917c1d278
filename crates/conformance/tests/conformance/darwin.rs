//! The checks that ask for what Darwin lacks.

const FORKS: &str = "Darwin does not trace forked children";
const REAL_TIME: &str = "Darwin has no real-time signals";
const SYSTEM_CALLS: &str = "Darwin does not stop at system calls";
const PROC: &str = "the check reads /proc";

const GAPS: &[(&str, &str)] = &[
    ("a_detach_at_any_moment_does_no_harm", FORKS),
    ("a_kill_at_any_moment_is_reported", FORKS),
    ("a_forked_child_has_the_breakpoints", FORKS),
    ("a_detached_child_runs_clean", FORKS),
    ("a_vforked_child_can_stop_while_its_parent_waits", FORKS),
    ("real_time_signals_keep_their_order_and_payload", REAL_TIME),
    ("passed_signals_are_not_reported", REAL_TIME),
    ("a_condition_hides_only_false_hits", REAL_TIME),
    ("chosen_system_calls_stop_on_entry_and_exit", SYSTEM_CALLS),
    ("the_register_that_a_system_call_stop_borrows_is_unknown_and_unharmed", SYSTEM_CALLS),
    ("only_a_handler_cuts_an_endless_wait_short", PROC),
    ("a_step_over_a_system_call_can_be_interrupted_and_finished", PROC),
    ("a_step_reports_a_passed_signal_and_enters_its_handler", "a handler is entered through _sigtramp"),
    ("a_step_can_hold_signals_back", "a debugger cannot change a thread's signal mask"),
    ("a_passed_stop_signal_lasts_until_sigcont", "a traced process ignores stop signals"),
    ("a_read_stops_where_memory_ends", "no region is named [stack]"),
    ("the_auxiliary_vector_names_the_entry_point", "there is no auxiliary vector"),
    ("in_non_stop_mode_the_others_run_on", "the backend has no non-stop mode"),
];

/// Whether a check is to be skipped on this system. If so, it says why.
pub(crate) fn rules_out(check: &str) -> bool {
    let gap = GAPS.iter().find(|gap| gap.0 == check).filter(|_| cfg!(target_os = "macos"));
    gap.inspect(|(_, why)| println!("skipped: {why}")).is_some()
}
