//! The `siginfo_t` of a 32-bit process. The kernel gives a 64-bit tracer the tracer's own layout.

use crate::ptrace::SignalInfo;

/// The number, error and code, which come before the fields that depend on them.
const HEADER: usize = 12;
/// The 64-bit size of each kind of field. In the 32-bit layout every field takes 4 bytes.
const INT: usize = 4;
const WORD: usize = 8;

impl SignalInfo {
    fn fields(&self) -> &'static [usize] {
        match (self.code(), self.signal().0.into()) {
            (libc::SI_SIGIO, _) => &[WORD, INT],
            // A sender or a timer, and the value that it attached.
            (..=0 | libc::SI_KERNEL, _) => &[INT, INT, WORD],
            (_, libc::SIGILL | libc::SIGFPE | libc::SIGSEGV | libc::SIGBUS | libc::SIGTRAP) => &[WORD; 4],
            (_, libc::SIGCHLD) => &[INT, INT, INT, WORD, WORD],
            // SIGSYS, or input and output.
            _ => &[WORD, INT, INT],
        }
    }

    /// Each field's offset in the 32-bit layout and in the 64-bit one.
    fn offsets(&self) -> impl Iterator<Item = (usize, usize)> {
        let wide = self.fields().iter().scan(HEADER.next_multiple_of(WORD), |end, &size| {
            let start = end.next_multiple_of(size);
            *end = start + size;
            Some(start)
        });
        (HEADER..).step_by(INT).zip(wide)
    }

    fn rearranged(&self, moves: impl Iterator<Item = (usize, usize)>) -> SignalInfo {
        let mut bytes = [0; 128];
        bytes[..HEADER].copy_from_slice(&self.0[..HEADER]);
        moves.for_each(|(to, from)| bytes[to..][..INT].copy_from_slice(&self.0[from..][..INT]));
        SignalInfo(bytes)
    }

    pub(crate) fn to_32_bit(self) -> SignalInfo {
        self.rearranged(self.offsets())
    }

    pub(crate) fn to_64_bit(self) -> SignalInfo {
        self.rearranged(self.offsets().map(|(narrow, wide)| (wide, narrow)))
    }
}
