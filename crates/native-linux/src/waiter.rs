//! Collects wait statuses without blocking for good, and without reaping the host's other children.
//!
//! `waitpid` cannot be woken by a descriptor, so a `SIGCHLD` handler rings an eventfd and we sleep in
//! `poll`. The eventfd is shared and never read. Each waiter watches it through an edge-triggered
//! epoll of its own, so every backend in the process hears every ring.

use std::collections::{HashMap, HashSet};
use std::io;
use std::marker::PhantomData;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use libc::{c_int, c_void};
use scry_target_api::{ExitStatus, Signal};

use crate::procfs::TaskStatus;
use crate::ptrace::{self, Restart, Tid, check};

/// What `waitpid` said of a thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ended(ExitStatus),
    /// A signal is about to be delivered.
    Signal(Signal),
    Syscall,
    /// An interrupt, a new thread's first stop, or (with the signal behind it) a job-control stop.
    Paused(Option<Signal>),
    /// Any other `PTRACE_EVENT_*`.
    Event(c_int),
}

impl Status {
    fn decode(status: c_int) -> Status {
        if libc::WIFEXITED(status) {
            return Status::Ended(ExitStatus::Code(libc::WEXITSTATUS(status)));
        }
        if libc::WIFSIGNALED(status) {
            return Status::Ended(ExitStatus::Signal(Signal(libc::WTERMSIG(status) as u8)));
        }
        let signal = Signal(libc::WSTOPSIG(status) as u8);
        match status >> 16 {
            0 if signal.0 & 0x80 != 0 => Status::Syscall,
            0 => Status::Signal(signal),
            libc::PTRACE_EVENT_STOP => Status::Paused((signal != Signal::SIGTRAP).then_some(signal)),
            event => Status::Event(event),
        }
    }
}

/// What a look at all children found.
pub(crate) enum Scan {
    Nothing,
    Found(Tid, Status),
    /// Someone else's child awaits reaping, and hides whatever the kernel lists after it.
    Obstructed,
}

static BELL: OnceLock<OwnedFd> = OnceLock::new();
static LAST_TO_RING: AtomicI32 = AtomicI32::new(0);

extern "C" fn ring(_signal: c_int, info: &libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: every `SIGCHLD` has a sender.
    LAST_TO_RING.store(unsafe { info.si_pid() }, Ordering::Relaxed);
    if let Some(bell) = BELL.get() {
        // SAFETY: the buffer has eight bytes. The write cannot fail, so `errno` is left alone.
        unsafe { libc::write(bell.as_raw_fd(), std::ptr::from_ref(&1u64).cast(), 8) };
    }
}

fn own(descriptor: c_int) -> io::Result<OwnedFd> {
    // SAFETY: callers pass the result of a call that creates a descriptor.
    check(descriptor).map(|descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) })
}

fn install_handler() -> io::Result<()> {
    // SAFETY: zeroes are a valid `sigaction`, and `ring` is async-signal-safe.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ring as extern "C" fn(_, _, _) as usize;
        action.sa_flags = libc::SA_RESTART | libc::SA_SIGINFO;
        libc::sigaddset(&mut action.sa_mask, libc::SIGCHLD);
        check(libc::sigaction(libc::SIGCHLD, &action, std::ptr::null_mut()))?;
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &action.sa_mask, std::ptr::null_mut());
    }
    Ok(())
}

pub(crate) struct Waiter {
    epoll: OwnedFd,
    /// New threads that stopped before their creator told of them.
    early: HashMap<Tid, Status>,
    /// Processes that we started and then detached from. Nobody else will reap them.
    released: HashSet<Tid>,
    /// Tracees belong to the thread that seized them.
    not_send: PhantomData<*const ()>,
}

impl Waiter {
    pub(crate) fn new() -> io::Result<Waiter> {
        // SAFETY: neither call takes a pointer.
        let (spare, epoll) = unsafe {
            (own(libc::eventfd(0, libc::EFD_CLOEXEC))?, own(libc::epoll_create1(libc::EPOLL_CLOEXEC))?)
        };
        let bell = BELL.get_or_init(|| spare);
        let mut interest = libc::epoll_event { events: (libc::EPOLLIN | libc::EPOLLET) as u32, u64: 0 };
        // SAFETY: `interest` outlives the call.
        check(unsafe {
            libc::epoll_ctl(epoll.as_raw_fd(), libc::EPOLL_CTL_ADD, bell.as_raw_fd(), &mut interest)
        })?;
        install_handler()?;
        Ok(Waiter { epoll, early: HashMap::new(), released: HashSet::new(), not_send: PhantomData })
    }

    /// The child behind the latest `SIGCHLD`, which may be anyone's.
    pub(crate) fn last_to_ring() -> Tid {
        LAST_TO_RING.load(Ordering::Relaxed)
    }

    /// One thread's status, if it has one. This costs the same however many threads there are.
    pub(crate) fn poll(&self, tid: Tid) -> Option<Status> {
        wait_for(tid, libc::WNOHANG)
    }

    /// Blocks for a thread that is certain to stop or die by itself. `None` if it is gone already.
    pub(crate) fn expect(&mut self, tid: Tid) -> Option<Status> {
        self.take_early(tid).or_else(|| wait_for(tid, 0))
    }

    /// The first stop of a new thread, if a scan has collected it already.
    pub(crate) fn take_early(&mut self, tid: Tid) -> Option<Status> {
        self.early.remove(&tid)
    }

    /// The status of any thread that is `known`. The kernel looks at every tracee to answer.
    pub(crate) fn scan(&mut self, known: impl Fn(Tid) -> bool) -> Scan {
        while let Some((tid, trapped)) = peek() {
            if known(tid) {
                match self.poll(tid) {
                    Some(status) => return Scan::Found(tid, status),
                    None => continue,
                }
            }
            if !(trapped || self.released.remove(&tid) || TaskStatus::read(tid).is_ok_and(|it| it.is_ours()))
            {
                return Scan::Obstructed;
            }
            self.collect_stranger(tid);
        }
        Scan::Nothing
    }

    /// Takes the status of a tracee that no event has introduced, and that perhaps none ever will.
    pub(crate) fn collect_stranger(&mut self, tid: Tid) {
        match self.poll(tid) {
            None => {}
            Some(Status::Ended(_)) => drop(self.early.remove(&tid)),
            Some(Status::Event(libc::PTRACE_EVENT_EXIT | libc::PTRACE_EVENT_VFORK_DONE)) => {
                // It is dying, or it was inside `vfork` when its process was detached.
                let _ = ptrace::restart(tid, Restart::Detach, None);
                self.early.remove(&tid);
            }
            Some(status) => drop(self.early.insert(tid, status)),
        }
    }

    pub(crate) fn reap_later(&mut self, child: Tid) {
        self.released.insert(child);
    }

    /// Sleeps until some child may have changed state. True if `wake` is readable.
    pub(crate) fn sleep(&self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> bool {
        let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        let mut watched = [watch(self.epoll.as_raw_fd()), watch(wake.map_or(-1, |wake| wake.as_raw_fd()))];
        let milliseconds =
            timeout.map_or(-1, |time| time.as_micros().div_ceil(1000).min(i32::MAX as u128) as i32);
        let mut edge = libc::epoll_event { events: 0, u64: 0 };
        // SAFETY: both calls get buffers of the stated lengths. Being interrupted is as good as a ring.
        unsafe {
            libc::poll(watched.as_mut_ptr(), 2, milliseconds);
            libc::epoll_wait(self.epoll.as_raw_fd(), &mut edge, 1, 0);
        }
        watched[1].revents != 0
    }
}

fn wait_for(tid: Tid, flags: c_int) -> Option<Status> {
    let mut status = 0;
    loop {
        // SAFETY: `status` outlives the call.
        match check(unsafe { libc::waitpid(tid, &mut status, flags | libc::__WALL) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return None,
            Ok(_) => return Some(Status::decode(status)),
        }
    }
}

/// The first child of this thread that has a status, and whether that is a `ptrace` stop.
fn peek() -> Option<(Tid, bool)> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeroes are a valid `siginfo_t`, and `waitid` fills in the fields of a `SIGCHLD` or none.
    let (tid, code) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut info, flags);
        (info.si_pid(), info.si_code)
    };
    (tid != 0).then_some((tid, code == libc::CLD_TRAPPED))
}
