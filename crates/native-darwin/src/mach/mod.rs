//! [`Kernel`] on the real system. Nothing here decides anything, since nothing here can be tested elsewhere.

mod queue;
mod spawn;

use std::ffi::{CStr, OsStr};
use std::io;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use libc::c_int;
use mach2::exception_types::{EXCEPTION_DEFAULT, MACH_EXCEPTION_CODES};
use mach2::mach_port::{mach_port_deallocate, mach_port_mod_refs};
use mach2::thread_status::THREAD_STATE_NONE;
use mach2::traps::{mach_task_self, task_for_pid};
use mach2::{task, task_info, thread_act, vm, vm_attributes, vm_region};
use scry_target_api::darwin::ThreadState;
use scry_target_api::{Arch, DebugSlots, Pid};

use self::queue::Queue;
use crate::kernel::{Handler, Identity, Kernel, Port, Region, Trace};
use crate::launch::Spawn;

unsafe extern "C" {
    // `<mach/mach_traps.h>`
    fn pid_for_task(task: u32, pid: *mut c_int) -> c_int;
    // The system call behind `pthread_kill`. It takes a port, so it reaches other processes' threads.
    safe fn __pthread_kill(thread: u32, signal: c_int) -> c_int;
}

/// The result of a Mach call.
fn mach(code: c_int) -> io::Result<()> {
    if code == 0 {
        return Ok(());
    }
    // SAFETY: every code, known or not, gives a static string.
    let text = unsafe { CStr::from_ptr(mach2::mach_error::mach_error_string(code)) };
    Err(io::Error::other(text.to_string_lossy()))
}

/// The result of a BSD call.
fn bsd(result: c_int) -> io::Result<c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// # Safety
///
/// Any bytes must be a valid value.
unsafe trait PlainNumbers: Copy {}

macro_rules! plain_numbers {
    ($($ty:ty),*) => {
        // SAFETY: each is an integer, or a C structure of integers and arrays of them.
        $(unsafe impl PlainNumbers for $ty {})*
    };
}

plain_numbers!(u32, task_info::task_dyld_info, vm_region::vm_region_submap_info_64, RegionWithPath);
plain_numbers!(libc::proc_bsdinfo, libc::thread_identifier_info, libc::thread_extended_info);

/// Has `call` fill a structure, given its address and its size in 32-bit words.
fn filled<T: PlainNumbers>(call: impl FnOnce(*mut c_int, &mut u32) -> c_int) -> io::Result<T> {
    let mut value = MaybeUninit::<T>::zeroed();
    mach(call(value.as_mut_ptr().cast(), &mut (size_of::<T>() as u32 / 4)))?;
    // SAFETY: any bytes are valid for plain numbers.
    Ok(unsafe { value.assume_init() })
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
}

fn sysctl(name: &CStr) -> usize {
    let (mut value, mut size) = (0u32, 4);
    // SAFETY: `size` is that of `value`, which stays 0 if the name is unknown.
    unsafe { libc::sysctlbyname(name.as_ptr(), (&raw mut value).cast(), &mut size, std::ptr::null_mut(), 0) };
    value as usize
}

fn process_info<T: PlainNumbers>(pid: Pid, flavor: c_int, argument: u64) -> Option<T> {
    let (mut info, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: `size` is the structure's, and any bytes are valid for its plain numbers.
    unsafe {
        let written = libc::proc_pidinfo(pid.0 as c_int, flavor, argument, info.as_mut_ptr().cast(), size);
        (written == size).then(|| info.assume_init())
    }
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

/// `proc_regionwithpathinfo` of `<sys/proc_info.h>`.
#[repr(C)]
#[derive(Clone, Copy)]
struct RegionWithPath {
    before_address: [u64; 10],
    address: u64,
    size: u64,
    vnode: libc::vnode_info,
    path: [u8; 1024],
}

pub(crate) struct Mach {
    /// Our own task.
    us: u32,
    queue: Queue,
}

impl Mach {
    pub(crate) fn new() -> io::Result<Mach> {
        // SAFETY: this reads a variable that is set before `main`.
        let us = unsafe { mach_task_self() };
        Ok(Mach { us, queue: Queue::new(us)? })
    }
}

#[allow(deprecated, reason = "only the newest systems can suspend a thread in any other way")]
impl Kernel for Mach {
    fn arch(&self) -> Arch {
        if cfg!(target_arch = "x86_64") { Arch::X86_64 } else { Arch::Aarch64 }
    }

    fn debug_slots(&self) -> DebugSlots {
        let count = |name| sysctl(name).min(16);
        DebugSlots::new(self.arch(), count(c"hw.optional.breakpoint"), count(c"hw.optional.watchpoint"))
    }

    fn spawn(&self, spawn: &Spawn) -> io::Result<Pid> {
        spawn::spawn(spawn)
    }

    fn ptrace(&self, pid: Pid, request: Trace) -> io::Result<()> {
        let (request, address, data) = match request {
            Trace::Attach => (libc::PT_ATTACHEXC, 0, 0),
            Trace::Update(thread, signal) => (libc::PT_THUPDATE, thread.0 as usize, signal),
            Trace::Detach(signal) => (libc::PT_DETACH, 1, signal),
        };
        // SAFETY: none of these requests takes its address for a pointer.
        bsd(unsafe { libc::ptrace(request, pid.0 as c_int, address as *mut _, data.into()) }).map(drop)
    }

    fn signal_process(&self, pid: Pid, number: u8) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        bsd(unsafe { libc::kill(pid.0 as c_int, number.into()) }).map(drop)
    }

    fn watch_exit(&self, pid: Pid) -> io::Result<()> {
        self.queue.watch_exit(pid)
    }

    fn reap(&self, pid: Pid) -> Option<i32> {
        self.queue.reap(pid)
    }

    fn executable_path(&self, pid: Pid) -> io::Result<PathBuf> {
        let mut path = [0u8; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
        // SAFETY: the length is the buffer's.
        match unsafe { libc::proc_pidpath(pid.0 as c_int, path.as_mut_ptr().cast(), path.len() as u32) } {
            ..=0 => Err(io::Error::last_os_error()),
            _ => Ok(OsStr::from_bytes(until_nul(&path)).into()),
        }
    }

    fn is_translated(&self, pid: Pid) -> bool {
        const PROC_FLAG_ROSETTA: u32 = 0x200_0000;
        let info = process_info::<libc::proc_bsdinfo>(pid, libc::PROC_PIDTBSDINFO, 0);
        info.is_some_and(|info| info.pbi_flags & PROC_FLAG_ROSETTA != 0)
    }

    fn task_for_pid(&self, pid: Pid) -> io::Result<Port> {
        // SAFETY: the call writes one port name.
        filled(|task, _| unsafe { task_for_pid(self.us, pid.0 as c_int, task.cast()) }).map(Port)
    }

    fn pid_for_task(&self, task: Port) -> io::Result<Pid> {
        // SAFETY: the call writes one process id.
        filled(|pid, _| unsafe { pid_for_task(task.0, pid) }).map(Pid)
    }

    fn retain(&self, port: Port) {
        // SAFETY: this takes no pointer.
        unsafe { mach_port_mod_refs(self.us, port.0, mach2::port::MACH_PORT_RIGHT_SEND, 1) };
    }

    fn release(&self, port: Port) {
        // SAFETY: this takes no pointer, and ignores the null and the dead name.
        unsafe { mach_port_deallocate(self.us, port.0) };
    }

    fn suspend_task(&self, task: Port) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { task::task_suspend(task.0) })
    }

    fn resume_task(&self, task: Port) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { task::task_resume(task.0) })
    }

    fn set_task_state(&self, task: Port, kind: ThreadState, state: &[u8]) -> io::Result<()> {
        let mut state = words(state);
        // SAFETY: the count is the buffer's.
        mach(unsafe {
            task::task_set_state(task.0, kind.flavor as _, state.as_mut_ptr(), state.len() as u32)
        })
    }

    fn dyld_info(&self, task: Port) -> io::Result<u64> {
        // SAFETY: `filled` gives the structure's address and size.
        let call = |info, count: &mut u32| unsafe {
            task::task_info(task.0, task_info::TASK_DYLD_INFO, info, count)
        };
        filled(call).map(|info: task_info::task_dyld_info| info.all_image_info_addr)
    }

    fn take_exceptions(&self, task: Port, mask: u32) -> io::Result<Vec<Handler>> {
        const ROOM: usize = 32;
        let (mut masks, mut ports, mut behaviors, mut flavors) = ([0; ROOM], [0; ROOM], [0; ROOM], [0; ROOM]);
        let mut count = ROOM as u32;
        // SAFETY: each array has room for the most handlers that the interface can return.
        mach(unsafe {
            task::task_swap_exception_ports(
                task.0,
                mask,
                self.queue.port,
                (EXCEPTION_DEFAULT | MACH_EXCEPTION_CODES) as _,
                THREAD_STATE_NONE,
                masks.as_mut_ptr(),
                &mut count,
                ports.as_mut_ptr(),
                behaviors.as_mut_ptr(),
                flavors.as_mut_ptr(),
            )
        })?;
        let handler =
            |n| Handler { mask: masks[n], port: Port(ports[n]), behavior: behaviors[n], flavor: flavors[n] };
        Ok((0..count as usize).map(handler).collect())
    }

    fn set_handler(&self, task: Port, Handler { mask, port, behavior, flavor }: Handler) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { task::task_set_exception_ports(task.0, mask, port.0, behavior, flavor) })
    }

    fn receive(&self) -> Option<Vec<u8>> {
        self.queue.receive()
    }

    fn send(&self, message: &[u8]) {
        queue::send(&mut words(message));
    }

    fn sleep(&self, wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> bool {
        self.queue.sleep(wake, timeout)
    }

    fn threads(&self, task: Port) -> io::Result<Vec<Port>> {
        let (mut list, mut count) = (std::ptr::null_mut(), 0);
        // SAFETY: the kernel maps `count` names at `list`, which are ours to read and then to unmap.
        unsafe {
            mach(task::task_threads(task.0, &mut list, &mut count))?;
            let ports = (0..count as usize).map(|index| Port(*list.add(index))).collect();
            vm::mach_vm_deallocate(self.us, list as u64, u64::from(count) * 4);
            Ok(ports)
        }
    }

    fn identity(&self, thread: Port) -> io::Result<Identity> {
        // SAFETY: `filled` gives the structure's address and size.
        let call = |info, count: &mut u32| unsafe {
            libc::thread_info(thread.0, libc::THREAD_IDENTIFIER_INFO as _, info, count)
        };
        let info: libc::thread_identifier_info = filled(call)?;
        Ok(Identity { id: info.thread_id, specific_data: info.thread_handle })
    }

    fn thread_name(&self, thread: Port) -> io::Result<String> {
        // SAFETY: `filled` gives the structure's address and size.
        let call = |info, count: &mut u32| unsafe {
            libc::thread_info(thread.0, libc::THREAD_EXTENDED_INFO as _, info, count)
        };
        let info: libc::thread_extended_info = filled(call)?;
        Ok(String::from_utf8_lossy(until_nul(&info.pth_name.map(i8::cast_unsigned))).into_owned())
    }

    fn suspend_thread(&self, thread: Port) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { thread_act::thread_suspend(thread.0) })
    }

    fn resume_thread(&self, thread: Port) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { thread_act::thread_resume(thread.0) })
    }

    fn abort_system_call(&self, thread: Port) -> io::Result<()> {
        // SAFETY: this takes no pointer.
        mach(unsafe { thread_act::thread_abort_safely(thread.0) })
    }

    fn signal_thread(&self, thread: Port, number: u8) -> io::Result<()> {
        bsd(__pthread_kill(thread.0, number.into())).map(drop)
    }

    fn state(&self, thread: Port, kind: ThreadState) -> io::Result<Vec<u8>> {
        let mut state = vec![0u32; kind.size / 4];
        let mut count = state.len() as u32;
        // SAFETY: the count is the buffer's.
        mach(unsafe {
            thread_act::thread_get_state(thread.0, kind.flavor as _, state.as_mut_ptr(), &mut count)
        })?;
        Ok(state.into_iter().flat_map(u32::to_ne_bytes).collect())
    }

    fn set_state(&self, thread: Port, kind: ThreadState, state: &[u8]) -> io::Result<()> {
        let mut state = words(state);
        let count = state.len() as u32;
        // SAFETY: the count is the buffer's.
        mach(unsafe { thread_act::thread_set_state(thread.0, kind.flavor as _, state.as_mut_ptr(), count) })
    }

    fn read(&self, task: Port, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (start, size) = (buffer.as_mut_ptr() as u64, buffer.len() as u64);
        // SAFETY: the size is the buffer's.
        mach(unsafe { vm::mach_vm_read_overwrite(task.0, address, size, start, &mut 0) })
    }

    fn write(&self, task: Port, address: u64, bytes: &[u8]) -> io::Result<()> {
        let size = bytes.len().try_into().map_err(io::Error::other)?;
        // SAFETY: the size is the buffer's.
        mach(unsafe { vm::mach_vm_write(task.0, address, bytes.as_ptr() as usize, size) })
    }

    fn protect(&self, task: Port, range: Range<u64>, protection: i32) -> io::Result<()> {
        // SAFETY: this takes no pointer of ours.
        mach(unsafe { vm::mach_vm_protect(task.0, range.start, range.end - range.start, 0, protection) })
    }

    fn flush(&self, task: Port, Range { start, end }: Range<u64>) -> io::Result<()> {
        let mut value = vm_attributes::MATTR_VAL_CACHE_FLUSH;
        // SAFETY: `value` outlives the call.
        mach(unsafe {
            vm::mach_vm_machine_attribute(task.0, start, end - start, vm_attributes::MATTR_CACHE, &mut value)
        })
    }

    fn region(&self, task: Port, mut address: u64) -> Option<Region> {
        // The shared cache is a map within the map, and only the innermost one has the true protection.
        let (mut size, mut depth) = (0, 1024);
        // SAFETY: `filled` gives the structure's address and size, and the rest outlives the call.
        let call = |info, count: &mut u32| unsafe {
            vm::mach_vm_region_recurse(task.0, &mut address, &mut size, &mut depth, info, count)
        };
        let info: vm_region::vm_region_submap_info_64 = filled(call).ok()?;
        Some(Region {
            range: address..address.checked_add(size)?,
            protection: info.protection,
            offset: info.offset,
        })
    }

    fn mapped_file(&self, pid: Pid, address: u64) -> Option<PathBuf> {
        const PROC_PIDREGIONPATHINFO: c_int = 8;
        // `proc_regionfilename` would name the next file where the memory is anonymous.
        let info: RegionWithPath = process_info(pid, PROC_PIDREGIONPATHINFO, address)?;
        let path = until_nul(&info.path);
        (address.wrapping_sub(info.address) < info.size && !path.is_empty())
            .then(|| OsStr::from_bytes(path).into())
    }

    fn allocate(&self, task: Port, size: u64) -> io::Result<u64> {
        let mut address = 0;
        // SAFETY: `address` outlives the call.
        mach(unsafe {
            vm::mach_vm_allocate(task.0, &mut address, size, mach2::vm_statistics::VM_FLAGS_ANYWHERE)
        })?;
        Ok(address)
    }

    fn deallocate(&self, task: Port, range: Range<u64>) -> io::Result<()> {
        // SAFETY: this takes no pointer of ours.
        mach(unsafe { vm::mach_vm_deallocate(task.0, range.start, range.end - range.start) })
    }
}
