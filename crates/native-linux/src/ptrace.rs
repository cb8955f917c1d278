//! Safe wrappers for the `ptrace` requests that every architecture has.

use std::io;

use libc::{c_int, c_long};
use scry_target_api::{LoadAddress, Signal};

use crate::arch;

/// The kernel's id for a thread. A process's first thread, its leader, has the process's id.
pub(crate) type Tid = libc::pid_t;

/// The register sets that every machine has.
pub(crate) const NT_PRSTATUS: c_int = 1;
pub(crate) const NT_PRFPREG: c_int = 2;

// The `libc` crate lacks these for Android.
const SEIZE: c_long = 0x4206;
const INTERRUPT: c_long = 0x4207;
const LISTEN: c_long = 0x4208;
const PEEKSIGINFO: c_long = 0x4209;
const GETSIGMASK: c_long = 0x420a;
const SETSIGMASK: c_long = 0x420b;
const GET_SYSCALL_INFO: c_long = 0x420e;
const SYSCALL_INFO_ENTRY: u8 = 1;

/// Turns a system call's failure into its `errno`.
pub(crate) fn check<T: PartialOrd + From<i8>>(result: T) -> io::Result<T> {
    if result < T::from(0) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
/// `address` and `data` must be valid for whatever `request` reads or writes through them.
unsafe fn raw(request: c_long, tid: Tid, address: usize, data: usize) -> io::Result<c_long> {
    // SAFETY: the caller vouches for the pointers.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request, c_long::from(tid), address, data) })
}

/// A request that touches none of our memory.
fn plain(request: c_long, tid: Tid, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: this module passes only requests that take both arguments as numbers.
    unsafe { raw(request, tid, address, data) }.map(drop)
}

/// A request that copies one `T` to or from the kernel.
fn transfer<T>(request: c_long, tid: Tid, address: usize, value: &mut T) -> io::Result<c_long> {
    // SAFETY: this module pairs each request with plain data of the size that it copies.
    unsafe { raw(request, tid, address, std::ptr::from_mut(value) as usize) }
}

/// The ways to let a stopped thread go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Restart {
    Continue,
    Step,
    ToSyscall,
    /// Stay in a job-control stop, and report when `SIGCONT` ends it.
    Listen,
    Detach,
}

pub(crate) fn restart(tid: Tid, how: Restart, signal: Option<Signal>) -> io::Result<()> {
    let request = match how {
        Restart::Continue => libc::PTRACE_CONT,
        Restart::Step => libc::PTRACE_SINGLESTEP,
        Restart::ToSyscall => libc::PTRACE_SYSCALL,
        Restart::Listen => LISTEN as _,
        Restart::Detach => libc::PTRACE_DETACH,
    };
    plain(request as _, tid, 0, signal.map_or(0, |signal| signal.0.into()))
}

pub(crate) fn seize(tid: Tid, options: c_int) -> io::Result<()> {
    plain(SEIZE, tid, 0, options as usize)
}

pub(crate) fn set_options(tid: Tid, options: c_int) -> io::Result<()> {
    plain(libc::PTRACE_SETOPTIONS as _, tid, 0, options as usize)
}

/// Makes a thread stop before it next runs its own code. A stop of any kind uses the request up.
pub(crate) fn interrupt(tid: Tid) -> io::Result<()> {
    plain(INTERRUPT, tid, 0, 0)
}

/// The thread that a clone or exec event is about.
pub(crate) fn event_thread(tid: Tid) -> io::Result<Tid> {
    let mut message = 0usize;
    transfer(libc::PTRACE_GETEVENTMSG as _, tid, 0, &mut message)?;
    Ok(message as Tid)
}

#[cfg(target_arch = "x86_64")]
pub(crate) fn peek_user(tid: Tid, offset: usize) -> io::Result<u64> {
    let mut word = 0usize;
    transfer(libc::PTRACE_PEEKUSER as _, tid, offset, &mut word)?;
    Ok(word as u64)
}

pub(crate) fn poke_user(tid: Tid, offset: usize, word: u64) -> io::Result<()> {
    plain(libc::PTRACE_POKEUSER as _, tid, offset, word as usize)
}

/// Writes as many of `bytes` as share a word with the first, and returns their number.
pub(crate) fn poke_bytes(tid: Tid, address: LoadAddress, bytes: &[u8]) -> io::Result<usize> {
    let mut word = [0u8; size_of::<usize>()];
    let skipped = address.0 as usize % word.len();
    let (start, count) = (address.0 as usize - skipped, bytes.len().min(word.len() - skipped));
    transfer(libc::PTRACE_PEEKDATA as _, tid, start, &mut word)?;
    word[skipped..][..count].copy_from_slice(&bytes[..count]);
    plain(libc::PTRACE_POKEDATA as _, tid, start, usize::from_ne_bytes(word)).map(|()| count)
}

/// Fetches a register set, named by its ELF note type, of at most `capacity` bytes.
pub(crate) fn register_set(tid: Tid, note: c_int, capacity: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; capacity];
    let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: capacity };
    // SAFETY: the kernel writes within the buffer that `vector` describes, and then its length.
    unsafe { raw(libc::PTRACE_GETREGSET as _, tid, note as usize, &raw mut vector as usize) }?;
    bytes.truncate(vector.iov_len);
    Ok(bytes)
}

pub(crate) fn set_register_set(tid: Tid, note: c_int, bytes: &[u8]) -> io::Result<()> {
    let mut vector = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    // SAFETY: the kernel only reads the buffer that `vector` describes.
    unsafe { raw(libc::PTRACE_SETREGSET as _, tid, note as usize, &raw mut vector as usize) }.map(drop)
}

/// A set of signals, as the kernel stores it.
pub(crate) const fn signal_bit(signal: Signal) -> u64 {
    1 << (signal.0 - 1)
}

/// The signals that an instruction can raise. The kernel resets the handler of one that is blocked.
pub(crate) const SYNCHRONOUS: u64 = signal_bit(Signal::SIGILL)
    | signal_bit(Signal::SIGTRAP)
    | signal_bit(Signal::SIGBUS)
    | signal_bit(Signal::SIGFPE)
    | signal_bit(Signal::SIGSEGV)
    | signal_bit(Signal::SIGSYS);

pub(crate) fn signal_mask(tid: Tid) -> io::Result<u64> {
    let mut mask = 0u64;
    transfer(GETSIGMASK, tid, size_of::<u64>(), &mut mask)?;
    Ok(mask)
}

pub(crate) fn set_signal_mask(tid: Tid, mut mask: u64) -> io::Result<()> {
    transfer(SETSIGMASK, tid, size_of::<u64>(), &mut mask).map(drop)
}

/// A `siginfo_t`.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
pub(crate) struct SignalInfo(pub(crate) [u8; 128]);

impl SignalInfo {
    fn field(&self, index: usize) -> c_int {
        c_int::from_ne_bytes(self.0.as_chunks().0[index])
    }

    pub(crate) fn signal(&self) -> Signal {
        Signal(self.field(0) as u8)
    }

    /// Positive if the kernel raised the signal.
    pub(crate) fn code(&self) -> c_int {
        self.field(2)
    }

    /// The address of a fault, or the process and user that sent the signal.
    #[cfg(target_arch = "aarch64")]
    pub(crate) fn first_word(&self) -> u64 {
        u64::from_ne_bytes(self.0.as_chunks().0[2])
    }
}

pub(crate) fn signal_info(tid: Tid) -> io::Result<SignalInfo> {
    let mut info = SignalInfo([0; 128]);
    transfer(libc::PTRACE_GETSIGINFO as _, tid, 0, &mut info)?;
    Ok(info)
}

pub(crate) fn set_signal_info(tid: Tid, mut info: SignalInfo) -> io::Result<()> {
    transfer(libc::PTRACE_SETSIGINFO as _, tid, 0, &mut info).map(drop)
}

/// Whether the thread's last instruction raised a signal that is still in its queue.
pub(crate) fn has_queued_trap(tid: Tid) -> io::Result<bool> {
    #[repr(C)]
    struct Window {
        offset: u64,
        flags: u32,
        count: i32,
    }
    let mut queue = [SignalInfo([0; 128]); 16];
    let mut window = Window { offset: 0, flags: 0, count: queue.len() as i32 };
    loop {
        let count = transfer(PEEKSIGINFO, tid, &raw const window as usize, &mut queue)?;
        for info in &queue[..count as usize] {
            let bit = signal_bit(info.signal()) & SYNCHRONOUS;
            let is_raised = info.code() > 0 || arch::ends_syscall_step(info);
            if bit != 0 && is_raised && signal_mask(tid)? & bit == 0 {
                return Ok(true);
            }
        }
        if count < window.count.into() {
            return Ok(false);
        }
        window.offset += count as u64;
    }
}

/// Tells the two kinds of system call stop apart.
pub(crate) fn is_entering_syscall(tid: Tid) -> io::Result<bool> {
    let mut operation = 0u8;
    transfer(GET_SYSCALL_INFO, tid, 1, &mut operation)?;
    Ok(operation == SYSCALL_INFO_ENTRY)
}

/// Sends a signal to one thread. With none, only checks that the thread belongs to the process.
pub(crate) fn signal_thread(pid: Tid, tid: Tid, signal: Option<Signal>) -> io::Result<()> {
    let number = c_long::from(signal.map_or(0, |signal| signal.0));
    // SAFETY: `tgkill` takes no pointer.
    check(unsafe { libc::syscall(libc::SYS_tgkill, c_long::from(pid), c_long::from(tid), number) }).map(drop)
}

pub(crate) fn kill(pid: Tid) -> io::Result<()> {
    // SAFETY: `kill` takes no pointer.
    check(unsafe { libc::kill(pid, libc::SIGKILL) }).map(drop)
}
