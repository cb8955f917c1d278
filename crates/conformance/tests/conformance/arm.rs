//! What only an ARM processor can get wrong.

use scry_target_api::{Access, Arch, LoadAddress, Motion, StopFilter, StopReason, SyscallFilter, Watchpoint};

use crate::session::{MACHINE, Open, Session, symbol};

pub(crate) fn a_wide_access_is_matched_to_the_watchpoint_that_it_touches(open: Open) {
    let mut session = Session::at(open, "wide", "marker");
    // The store is to bytes 8 to 23. Its own pointer has no tag, since QEMU would then miss the access.
    let bytes = symbol("bytes");
    let touched = if MACHINE.arch == Arch::Aarch64 { bytes + (0x5a << 56) + 21 } else { bytes + 21 };
    let watchpoints = [(bytes + 7, Access::Write), (bytes + 9, Access::Read), (touched, Access::Write)];
    let watchpoints = watchpoints.map(|(address, access)| Watchpoint { address, length: 1, access });
    for watchpoint in [watchpoints[0], watchpoints[2]] {
        session.backend.insert_watchpoint(session.pid, watchpoint).unwrap();
    }
    for _ in 0..2 {
        assert_eq!(session.run().reason, StopReason::Watchpoint(touched));
        assert_eq!(session.pc(session.main), symbol("wide_store"));
    }
    session.complete_access(session.main, &[watchpoints[2]]);
    assert_eq!(session.memory(touched, 1), [0xff]);
    // Reads alone can be watched: byte 9 is written again, and only then read.
    session.backend.insert_watchpoint(session.pid, watchpoints[1]).unwrap();
    assert_eq!(session.run().reason, StopReason::Watchpoint(bytes + 9));
    session.complete_access(session.main, &[watchpoints[1]]);
    session.finish(12);
}

pub(crate) fn a_range_step_ends_at_an_exclusive_load(open: Open) {
    let mut session = Session::at(open, "exclusive", "increment");
    let everywhere = Motion::StepWithin(vec![LoadAddress(0)..LoadAddress(u64::MAX)]);
    assert_eq!(session.step(session.main, everywhere), StopReason::Stepped);
    assert_eq!(session.pc(session.main), symbol("exclusive_load"));
    session.finish(1);
}

pub(crate) fn the_register_that_a_system_call_stop_borrows_is_unknown_and_unharmed(open: Open) {
    let mut session = Session::launch(open, "borrowed");
    let filter = StopFilter { syscalls: SyscallFilter::Only(vec![MACHINE.getppid]), ..StopFilter::default() };
    session.backend.set_stop_filter(&filter).unwrap();
    assert_eq!(session.run().reason, StopReason::SyscallEntry(MACHINE.getppid));
    let borrowed = session.register(if MACHINE.arch == Arch::Arm { "r12" } else { "x7" });
    assert_eq!(session.backend.read_register(session.main, borrowed).unwrap(), None);
    let saved = session.backend.save_registers(session.main).unwrap();
    session.backend.set_stop_filter(&StopFilter::default()).unwrap();
    session.set_pc(session.main, symbol("slide"));
    session.run_to("slide_end");
    session.backend.restore_registers(session.main, &saved).unwrap();
    session.finish(77);
}
