//! Signal numbers on the wire.

use scry_target_api::{Signal, darwin};

/// GDB's number for each of Linux's signals 1 to 31. It has none for SIGSTKFLT.
const CLASSIC: [u8; 31] = [
    1, 2, 3, 4, 5, 6, 10, 8, 9, 30, 11, 31, 13, 14, 15, UNKNOWN, 20, 19, 17, 18, 21, 22, 16, 24, 25, 26, 27,
    28, 23, 32, 12,
];
const UNKNOWN: u8 = 143;

/// How a peer numbers signals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SignalNumbering {
    /// GDB's own table, which is the protocol's default.
    Gdb,
    /// The target's numbers, as lldb-server sends them.
    Linux,
    /// The target's numbers, as debugserver sends them.
    Darwin,
}

impl SignalNumbering {
    /// The number to send for `signal`.
    pub fn encode(self, signal: Signal) -> u8 {
        match (self, signal.0) {
            (Self::Linux, number) | (Self::Gdb, number @ 0) => number,
            (Self::Darwin, 0) => 0,
            (Self::Darwin, _) => darwin::signal_number(signal).unwrap_or(UNKNOWN),
            (Self::Gdb, number @ 1..=31) => CLASSIC[usize::from(number) - 1],
            (Self::Gdb, 32) => 77,
            (Self::Gdb, number @ 33..=63) => number + 12,
            (Self::Gdb, 64) => 78,
            (Self::Gdb, _) => UNKNOWN,
        }
    }

    /// The signal that `number` stands for. `None` for 0, and for one that Linux lacks.
    pub fn decode(self, number: u8) -> Option<Signal> {
        Signal::all().find(|&signal| self.encode(signal) == number)
    }
}
