//! The signal masks in Linux's `/proc/TID/status`, which backends read here or through a stub.

use crate::ThreadId;

/// SIGBUS and SIGSEGV, as Linux numbers them.
const FAULTS: u64 = 1 << (7 - 1) | 1 << (11 - 1);

fn mask(status: &[u8], field: &str) -> Option<u64> {
    let text = String::from_utf8_lossy(status);
    u64::from_str_radix(text.lines().find_map(|line| line.strip_prefix(field))?.trim(), 16).ok()
}

/// [`Backend::blocks_fault_handler`](crate::Backend::blocks_fault_handler), given a way to read each
/// thread's `status`.
pub fn blocks_fault_handler(threads: Vec<ThreadId>, status: impl FnMut(ThreadId) -> Option<Vec<u8>>) -> bool {
    let handled_and_blocked =
        |status: Vec<u8>| Some((mask(&status, "SigCgt:")? & FAULTS, mask(&status, "SigBlk:")?));
    let masks = threads.into_iter().filter_map(status).filter_map(handled_and_blocked);
    // Handlers belong to the process, so without any the first thread speaks for all.
    masks.take_while(|(handled, _)| *handled != 0).any(|(handled, blocked)| handled & blocked != 0)
}
