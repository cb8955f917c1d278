//! [`Kernel`] on a [`World`]. A misuse that Darwin would punish later is a panic here.

use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use scry_target_api::darwin::ThreadState;
use scry_target_api::{Arch, DebugSlots, Pid};

use super::world::{CODE, DATA, OUR_PORT, PAGE, SIGSTOP, Task, Thread, World};
use crate::kernel::{COPY, EXECUTE, Handler, Identity, Kernel, Port, READ, Region, Trace, WRITE};
use crate::launch::Spawn;

#[derive(Clone)]
pub(super) struct Scripted(pub(super) Rc<RefCell<World>>);

fn refusal(errno: i32) -> io::Error {
    io::Error::from_raw_os_error(errno)
}

fn pages(range: Range<u64>) -> impl Iterator<Item = u64> {
    (range.start / PAGE * PAGE..range.end).step_by(PAGE as usize)
}

impl Scripted {
    fn check_held(&self, port: Port) {
        assert!(self.0.borrow().references.contains_key(&port.0), "{port:?} is used without a reference");
    }

    fn task<T>(&self, port: Port, action: impl FnOnce(&mut Task) -> Option<T>) -> io::Result<T> {
        self.check_held(port);
        self.0.borrow_mut().tasks.get_mut(&port.0).and_then(action).ok_or_else(|| refusal(libc::EINVAL))
    }

    fn thread<T>(&self, port: Port, action: impl FnOnce(&mut Thread) -> Option<T>) -> io::Result<T> {
        self.check_held(port);
        self.0.borrow_mut().threads.get_mut(&port.0).and_then(action).ok_or_else(|| refusal(libc::EINVAL))
    }
}

impl Kernel for Scripted {
    fn arch(&self) -> Arch {
        self.0.borrow().arch
    }

    fn debug_slots(&self) -> DebugSlots {
        DebugSlots::new(self.arch(), 4, 4)
    }

    fn spawn(&self, _spawn: &Spawn) -> io::Result<Pid> {
        Ok(Pid(self.0.borrow_mut().start_process(1)))
    }

    fn ptrace(&self, pid: Pid, request: Trace) -> io::Result<()> {
        let mut world = self.0.borrow_mut();
        let known = world.threads_of(pid.0);
        let process = world.processes.get_mut(&pid.0).ok_or_else(|| refusal(libc::ESRCH))?;
        match request {
            Trace::Update(thread, _) if !known.contains(&thread.0) => Err(refusal(libc::ESRCH)),
            Trace::Attach if !process.traced => {
                process.traced = true;
                let task = world.tasks.values_mut().find(|task| task.pid == pid.0).unwrap();
                task.suspensions = task.suspensions.saturating_sub(1);
                drop(world);
                self.signal_process(pid, SIGSTOP)
            }
            Trace::Update(_, number) | Trace::Detach(number) if process.traced && process.stopped => {
                (process.stopped, process.answer) = (false, number);
                process.traced = matches!(request, Trace::Update(..));
                Ok(())
            }
            _ => Err(refusal(libc::EBUSY)),
        }
    }

    fn signal_process(&self, pid: Pid, number: u8) -> io::Result<()> {
        let mut world = self.0.borrow_mut();
        let thread = *world.threads_of(pid.0).first().ok_or_else(|| refusal(libc::ESRCH))?;
        if number != 0 {
            world.signal(thread, number);
        }
        Ok(())
    }

    fn watch_exit(&self, _pid: Pid) -> io::Result<()> {
        Ok(())
    }

    fn reap(&self, pid: Pid) -> Option<i32> {
        self.0.borrow_mut().process(pid.0).status.take()
    }

    fn executable_path(&self, _pid: Pid) -> io::Result<PathBuf> {
        Ok("/bin/script".into())
    }

    fn is_translated(&self, _pid: Pid) -> bool {
        false
    }

    fn task_for_pid(&self, pid: Pid) -> io::Result<Port> {
        let mut world = self.0.borrow_mut();
        let port =
            world.tasks.iter().find(|(_, task)| task.pid == pid.0 && !world.refuses_tasks).map(|it| *it.0);
        Ok(world.lend(port.ok_or_else(|| refusal(libc::EPERM))?))
    }

    fn pid_for_task(&self, task: Port) -> io::Result<Pid> {
        self.task(task, |task| Some(Pid(task.pid)))
    }

    fn retain(&self, port: Port) {
        self.check_held(port);
        self.0.borrow_mut().lend(port.0);
    }

    fn release(&self, port: Port) {
        self.check_held(port);
        let references = &mut self.0.borrow_mut().references;
        references.entry(port.0).and_modify(|count| *count -= 1);
        references.retain(|_, count| *count > 0);
    }

    fn suspend_task(&self, task: Port) -> io::Result<()> {
        self.task(task, |task| Some(&mut task.suspensions).map(|count| *count += 1))
    }

    fn resume_task(&self, task: Port) -> io::Result<()> {
        self.task(task, |task| Some(&mut task.suspensions).map(|count| *count = count.strict_sub(1)))
    }

    fn set_task_state(&self, task: Port, _kind: ThreadState, state: &[u8]) -> io::Result<()> {
        self.task(task, |task| Some(task.debug_state.replace(state.to_vec()))).map(drop)
    }

    fn dyld_info(&self, task: Port) -> io::Result<u64> {
        self.task(task, |_| Some(DATA))
    }

    fn take_exceptions(&self, task: Port, mask: u32) -> io::Result<Vec<Handler>> {
        let former = self.task(task, |task| {
            task.handler.replace(Handler { mask, port: OUR_PORT, behavior: 1, flavor: 0 })
        })?;
        self.0.borrow_mut().lend(former.port.0);
        Ok(vec![former])
    }

    fn set_handler(&self, task: Port, handler: Handler) -> io::Result<()> {
        self.check_held(handler.port);
        self.task(task, |task| task.handler.replace(handler)).map(drop)
    }

    fn receive(&self) -> Option<Vec<u8>> {
        self.0.borrow_mut().messages.pop_front()
    }

    fn send(&self, message: &[u8]) {
        let words: Vec<u32> = message.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        // `__Reply__mach_exception_raise_t`, to a send-once right.
        let [0x12, 36, reply, 0, 0, 2505, 0, 1, result] = words[..] else { panic!("a bad reply: {words:?}") };
        let mut world = self.0.borrow_mut();
        let waiting = world.threads.iter().find(|(_, thread)| thread.waits.is_some_and(|it| it.0 == reply));
        if let Some((&thread, _)) = waiting {
            world.answer(thread, result == 0);
        }
    }

    /// The program runs only here, for one instruction of each thread.
    fn sleep(&self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> bool {
        let moved = self.0.borrow_mut().tick();
        assert!(moved || timeout.is_some() || wake.is_some(), "the debugger would sleep for ever");
        let mut watched =
            libc::pollfd { fd: wake.map_or(-1, |it| it.as_raw_fd()), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one descriptor.
        unsafe { libc::poll(&mut watched, 1, (!moved).into()) == 1 }
    }

    fn threads(&self, task: Port) -> io::Result<Vec<Port>> {
        let pid = self.pid_for_task(task)?;
        let mut world = self.0.borrow_mut();
        Ok(world.threads_of(pid.0).into_iter().map(|thread| world.lend(thread)).collect())
    }

    fn identity(&self, thread: Port) -> io::Result<Identity> {
        self.thread(thread, |_| Some(Identity { id: u64::from(thread.0) << 8, specific_data: 0x7000 }))
    }

    fn thread_name(&self, thread: Port) -> io::Result<String> {
        self.thread(thread, |it| Some(if it.blocked { "sleeper" } else { "" }.to_owned()))
    }

    fn suspend_thread(&self, thread: Port) -> io::Result<()> {
        self.thread(thread, |thread| Some(&mut thread.suspensions).map(|count| *count += 1))
    }

    fn resume_thread(&self, thread: Port) -> io::Result<()> {
        self.thread(thread, |thread| Some(&mut thread.suspensions).map(|count| *count = count.strict_sub(1)))
    }

    fn abort_system_call(&self, thread: Port) -> io::Result<()> {
        self.thread(thread, |thread| Some(std::mem::take(&mut thread.blocked))).map(drop)
    }

    fn signal_thread(&self, thread: Port, number: u8) -> io::Result<()> {
        self.identity(thread).map(|_| self.0.borrow_mut().signal(thread.0, number))
    }

    fn state(&self, thread: Port, kind: ThreadState) -> io::Result<Vec<u8>> {
        self.thread(thread, |thread| {
            thread.states.get(&kind.flavor).filter(|it| it.len() == kind.size).cloned()
        })
    }

    fn set_state(&self, thread: Port, kind: ThreadState, state: &[u8]) -> io::Result<()> {
        self.thread(thread, |thread| thread.states.get_mut(&kind.flavor).map(|it| it.copy_from_slice(state)))
    }

    fn read(&self, task: Port, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.task(task, |task| {
            let byte = |at: u64| Some(task.pages.get(&(at / PAGE * PAGE))?.1[(at % PAGE) as usize]);
            let bytes: Option<Vec<u8>> =
                (address..address.checked_add(buffer.len() as u64)?).map(byte).collect();
            bytes.map(|bytes| buffer.copy_from_slice(&bytes))
        })
    }

    fn write(&self, task: Port, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.task(task, |task| {
            task.stale_cache |= address / PAGE * PAGE == CODE;
            (address..).zip(bytes).try_for_each(|(at, &byte)| {
                let (_, page) = task.pages.get_mut(&(at / PAGE * PAGE)).filter(|page| page.0 & WRITE != 0)?;
                page[(at % PAGE) as usize] = byte;
                Some(())
            })
        })
    }

    fn protect(&self, task: Port, range: Range<u64>, protection: i32) -> io::Result<()> {
        self.task(task, |task| {
            assert!(task.suspensions > 0, "protections change under running threads");
            pages(range).try_for_each(|start| {
                let beyond_maximum = start == CODE && protection & (WRITE | COPY) == WRITE;
                let allowed = !beyond_maximum && protection & (WRITE | EXECUTE) != WRITE | EXECUTE;
                task.pages.get_mut(&start).filter(|_| allowed).map(|page| page.0 = protection & !COPY)
            })
        })
    }

    fn flush(&self, task: Port, _range: Range<u64>) -> io::Result<()> {
        self.task(task, |task| Some(std::mem::take(&mut task.stale_cache))).map(drop)
    }

    fn region(&self, task: Port, address: u64) -> Option<Region> {
        let region = |(&start, page): (&u64, &(i32, _))| Region {
            range: start..start + PAGE,
            protection: page.0,
            offset: 0,
        };
        self.task(task, |task| task.pages.range(address / PAGE * PAGE..).next().map(region)).ok()
    }

    fn mapped_file(&self, pid: Pid, address: u64) -> Option<PathBuf> {
        self.executable_path(pid).ok().filter(|_| address == CODE)
    }

    fn allocate(&self, task: Port, size: u64) -> io::Result<u64> {
        self.task(task, |task| {
            let start = task.pages.last_key_value()?.0 + 2 * PAGE;
            task.pages.extend(
                pages(start..start + size).map(|page| (page, (READ | WRITE, vec![0; PAGE as usize]))),
            );
            Some(start)
        })
    }

    fn deallocate(&self, task: Port, range: Range<u64>) -> io::Result<()> {
        self.task(task, |task| pages(range).try_for_each(|page| task.pages.remove(&page).map(drop)))
    }
}
