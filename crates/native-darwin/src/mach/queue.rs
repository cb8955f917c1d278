//! Our exception port, and a kqueue that waits for it, for the ends of processes and for a descriptor at once.

use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};
use std::time::Duration;

use mach2::mach_port::{
    mach_port_allocate, mach_port_deallocate, mach_port_insert_right, mach_port_mod_refs,
};
use mach2::message::{MACH_MSG_TYPE_MAKE_SEND, MACH_RCV_MSG, MACH_RCV_TIMEOUT, MACH_SEND_MSG, mach_msg};
use mach2::port::MACH_PORT_RIGHT_RECEIVE;
use scry_target_api::Pid;

use super::{bsd, filled, mach};

pub(super) struct Queue {
    us: u32,
    pub(super) port: u32,
    kqueue: OwnedFd,
    /// The kqueue tells of an end a moment before `waitpid` does.
    ending: RefCell<HashSet<Pid>>,
}

fn event(ident: usize, filter: i16, flags: u16, fflags: u32) -> libc::kevent {
    libc::kevent { ident, filter, flags, fflags, data: 0, udata: null_mut() }
}

pub(super) fn send(message: &mut [u32]) {
    // SAFETY: the size is the message's. A reply to a send-once right never blocks.
    unsafe { mach_msg(message.as_mut_ptr().cast(), MACH_SEND_MSG, size_of_val(message) as u32, 0, 0, 0, 0) };
}

impl Queue {
    pub(super) fn new(us: u32) -> io::Result<Queue> {
        // SAFETY: the descriptor is new, so nothing else owns it.
        let kqueue = unsafe { OwnedFd::from_raw_fd(bsd(libc::kqueue())?) };
        // SAFETY: the call writes one port name.
        let port = filled(|name, _| unsafe { mach_port_allocate(us, MACH_PORT_RIGHT_RECEIVE, name.cast()) })?;
        let queue = Queue { us, port, kqueue, ending: RefCell::default() };
        // SAFETY: this takes no pointer.
        mach(unsafe { mach_port_insert_right(us, port, port, MACH_MSG_TYPE_MAKE_SEND) })?;
        queue.change(event(port as usize, libc::EVFILT_MACHPORT, libc::EV_ADD, 0))?;
        Ok(queue)
    }

    fn change(&self, change: libc::kevent) -> io::Result<()> {
        // SAFETY: there is one change, and no room for events.
        bsd(unsafe { libc::kevent(self.kqueue.as_raw_fd(), &change, 1, null_mut(), 0, null()) }).map(drop)
    }

    pub(super) fn watch_exit(&self, pid: Pid) -> io::Result<()> {
        self.ending.borrow_mut().remove(&pid);
        self.change(event(pid.0 as usize, libc::EVFILT_PROC, libc::EV_ADD, libc::NOTE_EXIT))
    }

    pub(super) fn reap(&self, pid: Pid) -> Option<i32> {
        let options = if self.ending.borrow_mut().remove(&pid) { 0 } else { libc::WNOHANG };
        let mut status = 0;
        loop {
            // SAFETY: `status` outlives the call.
            match bsd(unsafe { libc::waitpid(pid.0 as i32, &mut status, options) }) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(_) | Ok(0) => return None,
                // A thread that waits with a signal makes its process count as stopped.
                Ok(_) if status & 0x7f == 0x7f => {}
                Ok(_) => return Some(status),
            }
        }
    }

    pub(super) fn receive(&self) -> Option<Vec<u8>> {
        let mut buffer = [0u32; 64];
        let (options, room) = (MACH_RCV_MSG | MACH_RCV_TIMEOUT, size_of_val(&buffer) as u32);
        // SAFETY: `room` is the buffer's size.
        let code = unsafe { mach_msg(buffer.as_mut_ptr().cast(), options, 0, room, self.port, 0, 0) };
        (code == 0).then(|| buffer.into_iter().flat_map(u32::to_ne_bytes).take(buffer[1] as usize).collect())
    }

    pub(super) fn sleep(&self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> bool {
        let interest =
            |flags| wake.map(|it| self.change(event(it.as_raw_fd() as usize, libc::EVFILT_READ, flags, 0)));
        // The kernel refuses a longer time.
        let timeout = timeout.map(|time| time.min(Duration::from_secs(86_400)));
        let timeout =
            timeout.map(|it| libc::timespec { tv_sec: it.as_secs() as _, tv_nsec: it.subsec_nanos().into() });
        let mut events = [event(0, 0, 0, 0); 8];
        interest(libc::EV_ADD);
        let timeout = timeout.as_ref().map_or(null(), std::ptr::from_ref);
        // SAFETY: there is room for eight events, and the timeout outlives the call.
        let count =
            unsafe { libc::kevent(self.kqueue.as_raw_fd(), null(), 0, events.as_mut_ptr(), 8, timeout) };
        interest(libc::EV_DELETE);
        let events = &events[..count.max(0) as usize];
        let ended = events.iter().filter(|event| event.filter == libc::EVFILT_PROC);
        self.ending.borrow_mut().extend(ended.map(|event| Pid(event.ident as u32)));
        events.iter().any(|event| event.filter == libc::EVFILT_READ)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: neither call takes a pointer. They give up our send right and our receive right.
        unsafe {
            mach_port_deallocate(self.us, self.port);
            mach_port_mod_refs(self.us, self.port, MACH_PORT_RIGHT_RECEIVE, -1);
        }
    }
}
