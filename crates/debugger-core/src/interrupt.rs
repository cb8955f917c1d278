//! The one way for other threads and signal handlers to reach the engine.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Wakes or interrupts the engine from any thread. Its methods are safe in a signal handler.
#[derive(Clone)]
pub struct Interrupter(Arc<Shared>);

struct Shared {
    interrupted: AtomicBool,
    /// Whether the pipe holds its one byte. It never holds more, so writing never blocks.
    woken: AtomicBool,
    reader: PipeReader,
    writer: PipeWriter,
}

impl Interrupter {
    pub(crate) fn new() -> io::Result<Interrupter> {
        let (reader, writer) = io::pipe()?;
        Ok(Interrupter(Arc::new(Shared { interrupted: false.into(), woken: false.into(), reader, writer })))
    }

    /// Stops the program if it is running, and cancels slow work.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, SeqCst);
        self.wake();
    }

    /// Whether an interrupt is waiting to be acted on.
    pub fn is_interrupted(&self) -> bool {
        self.0.interrupted.load(SeqCst)
    }

    /// Makes the engine return to its caller, leaving the program as it is.
    pub fn wake(&self) {
        if !self.0.woken.swap(true, SeqCst) {
            // This cannot fail: the pipe is empty, and its other end lives as long as this one.
            let _ = (&self.0.writer).write_all(&[0]);
        }
    }

    pub(crate) fn take_interrupt(&self) -> bool {
        self.0.interrupted.swap(false, SeqCst)
    }

    pub(crate) fn take_wake(&self) -> bool {
        let woken = self.0.woken.load(SeqCst);
        if woken {
            self.wait();
        }
        woken
    }

    pub(crate) fn wait(&self) {
        let _ = (&self.0.reader).read_exact(&mut [0]);
        self.0.woken.store(false, SeqCst);
    }

    /// Readable while a wake is waiting.
    pub(crate) fn fd(&self) -> BorrowedFd<'_> {
        self.0.reader.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_wakes_count_as_one() {
        let interrupter = Interrupter::new().unwrap();
        (0..100_000).for_each(|_| interrupter.wake());
        assert!(interrupter.take_wake());
        assert!(!interrupter.take_wake());
        assert!(!interrupter.take_interrupt());
    }

    #[test]
    fn an_interrupt_from_another_thread_ends_a_wait() {
        let interrupter = Interrupter::new().unwrap();
        let other = interrupter.clone();
        std::thread::spawn(move || other.interrupt());
        interrupter.wait();
        assert!(interrupter.take_interrupt());
    }
}
