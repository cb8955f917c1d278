//! Joins several descriptors into the one that a backend's `wait` can watch.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
#[cfg(not(target_os = "macos"))]
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
#[cfg(target_os = "macos")]
use nix::sys::event::{EvFlags, EventFilter, FilterFlag, KEvent, Kqueue};

/// Readable while any of its members is. A member leaves when it is closed.
#[cfg(not(target_os = "macos"))]
pub(super) struct Wakeup(Epoll);
#[cfg(target_os = "macos")]
pub(super) struct Wakeup(Kqueue);

#[cfg(not(target_os = "macos"))]
impl Wakeup {
    pub(super) fn new() -> io::Result<Wakeup> {
        Ok(Wakeup(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?))
    }

    /// Adds a descriptor, unless it is a member already.
    pub(super) fn watch(&self, member: BorrowedFd<'_>) -> io::Result<()> {
        match self.0.add(member, EpollEvent::new(EpollFlags::EPOLLIN, 0)) {
            Ok(()) | Err(nix::errno::Errno::EEXIST) => Ok(()),
            Err(errno) => Err(errno.into()),
        }
    }
}

#[cfg(target_os = "macos")]
impl Wakeup {
    pub(super) fn new() -> io::Result<Wakeup> {
        Ok(Wakeup(Kqueue::new()?))
    }

    pub(super) fn watch(&self, member: BorrowedFd<'_>) -> io::Result<()> {
        let member = std::os::fd::AsRawFd::as_raw_fd(&member) as usize;
        let change =
            KEvent::new(member, EventFilter::EVFILT_READ, EvFlags::EV_ADD, FilterFlag::empty(), 0, 0);
        Ok(self.0.kevent(&[change], &mut [], None).map(drop)?)
    }
}

impl AsFd for Wakeup {
    fn as_fd(&self) -> BorrowedFd<'_> {
        #[cfg(target_os = "macos")]
        return self.0.as_fd();
        #[cfg(not(target_os = "macos"))]
        self.0.0.as_fd()
    }
}

pub(super) fn is_readable(descriptor: BorrowedFd<'_>) -> bool {
    poll(&mut [PollFd::new(descriptor, PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(1)
}
