//! What `Backend` promises, checked against every live backend.
//!
//! The subject is compiled with `cc`, unless `SCRY_CONFORMANCE_SUBJECT` names one that has been built already.
//! That is how `python-tests` runs the suite on 32-bit programs, and in the arm64 guest.

#![cfg(any(target_os = "linux", target_os = "macos"))]

#[cfg(target_arch = "aarch64")]
mod arm;
mod chaos;
mod darwin;
mod machine;
mod peers;
mod processes;
mod session;
mod signals;
mod state;
mod threads;
mod traps;

#[cfg(target_os = "macos")]
use scry_native_darwin::NativeDarwin as Native;
#[cfg(target_os = "linux")]
use scry_native_linux::NativeLinux as Native;
use scry_target_api::Backend;

fn native() -> Box<dyn Backend> {
    Box::new(Native::new().unwrap())
}

/// Makes each check a test on each backend. A check that is not listed is flagged as dead code.
macro_rules! suite {
    ($($module:ident: [$($check:ident,)*],)*) => {
        $($(mod $check {
            #[test]
            fn native() {
                if !crate::darwin::rules_out(stringify!($check)) {
                    crate::$module::$check(crate::native);
                }
            }

            #[test]
            fn scry_server() {
                if !crate::darwin::rules_out(stringify!($check)) {
                    crate::$module::$check(crate::peers::through_scry_server);
                }
            }

            #[test]
            fn gdbserver() {
                crate::peers::GDBSERVER.run(stringify!($check), crate::$module::$check);
            }

            #[test]
            fn lldb_server() {
                crate::peers::LLDB_SERVER.run(stringify!($check), crate::$module::$check);
            }
        })*)*
    };
}

#[cfg(target_arch = "aarch64")]
suite! {
    arm: [
        a_wide_access_is_matched_to_the_watchpoint_that_it_touches,
        a_range_step_ends_at_an_exclusive_load,
        the_register_that_a_system_call_stop_borrows_is_unknown_and_unharmed,
    ],
}

suite! {
    chaos: [
        a_detach_at_any_moment_does_no_harm,
        a_kill_at_any_moment_is_reported,
    ],
    processes: [
        a_launch_has_its_settings_and_a_clean_slate,
        a_failed_launch_names_its_cause,
        the_first_step_of_a_program_moves,
        a_killed_process_is_gone_with_no_event,
        a_process_killed_while_stopped_reports_its_end,
        attach_catches_every_thread_and_detach_leaves_no_trap,
        a_dropped_backend_releases_what_it_attached_to,
        a_refused_attach_names_its_cause,
        the_hosts_other_children_are_left_to_it,
        a_forked_child_has_the_breakpoints,
        a_detached_child_runs_clean,
        a_vforked_child_can_stop_while_its_parent_waits,
        any_thread_may_exec,
    ],
    signals: [
        real_time_signals_keep_their_order_and_payload,
        passed_signals_are_not_reported,
        only_a_handler_cuts_an_endless_wait_short,
        a_step_reports_a_passed_signal_and_enters_its_handler,
        a_step_can_hold_signals_back,
        resuming_overrides_a_reported_stop_signal,
        a_passed_stop_signal_lasts_until_sigcont,
    ],
    state: [
        floating_point_registers_are_read_and_written,
        saved_registers_come_back,
        a_read_stops_where_memory_ends,
        memory_is_allocated_and_freed,
        the_auxiliary_vector_names_the_entry_point,
    ],
    threads: [
        every_hit_is_reported_once,
        a_thousand_threads_stop_together,
        interrupts_survive_thread_churn,
        an_interrupted_step_is_reported_at_once_or_never,
        the_main_thread_may_exit_first,
        a_process_without_its_main_thread_can_be_attached_to,
        the_end_of_the_only_resumed_thread_is_reported,
        one_resumed_thread_may_end_the_process,
        a_wait_can_be_woken,
        in_non_stop_mode_the_others_run_on,
    ],
    traps: [
        a_breakpoint_is_hidden_and_hit_again_until_removed,
        a_hardware_breakpoint_is_hit_again_until_removed,
        the_programs_own_trap_is_a_signal,
        a_condition_hides_only_false_hits,
        a_range_step_ends_outside_the_range_or_at_a_breakpoint,
        a_step_over_a_system_call_can_be_interrupted_and_finished,
        a_watchpoint_covers_threads_created_later,
        watchpoints_split_share_and_run_out,
        chosen_system_calls_stop_on_entry_and_exit,
    ],
}
