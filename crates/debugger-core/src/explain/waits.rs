//! What one thread waits for, from its system call and the library functions that made it.

use scry_target_api::{Arch, LoadAddress, Os};

use crate::{Debugger, Flow, ThreadNumber, arch};

/// The operations of `futex`, without its flags, that wait.
const FUTEX_WAITS: [u64; 3] = [0, 9, 11];
const FUTEX_LOCKS_PI: [u64; 2] = [6, 13];
const FUTEX_OPERATION: u64 = 0x7f;
const FUTEX_OWNER: u64 = 0x3fff_ffff;

/// What is waited for, by a part of the name of a function that waits for it. The first that fits counts.
const WAITERS: [(&str, Awaited); 27] = [
    ("mpmc::", Awaited::Other("a channel")),
    ("Barrier::wait", Awaited::Object("barrier")),
    ("barrier_wait", Awaited::Object("barrier")),
    ("Mutex::lock_contended", Awaited::Object("mutex")),
    ("RwLock::read_contended", Awaited::Object("read-write lock")),
    ("RwLock::write_contended", Awaited::Object("read-write lock")),
    ("mutex_lock", Awaited::Mutex),
    ("mutex_cond_lock", Awaited::Mutex),
    ("mutex_timedlock", Awaited::Mutex),
    ("mutex_clocklock", Awaited::Mutex),
    ("rdlock", Awaited::RwLock { writes: false }),
    ("wrlock", Awaited::RwLock { writes: true }),
    // libc++ makes these of condition variables.
    ("__shared_mutex_base::", Awaited::Object("read-write lock")),
    ("timed_mutex::", Awaited::Object("mutex")),
    ("__assoc_sub_state::", Awaited::Other("a future")),
    ("__cxa_guard_acquire", Awaited::Other("another thread to initialise a static variable")),
    ("__call_once", Awaited::Other("another thread to finish a call_once")),
    ("pthread_cond_", Awaited::Object("condition variable")),
    ("Condvar::wait", Awaited::Object("condition variable")),
    ("sem_", Awaited::Object("semaphore")),
    ("counting_semaphore<", Awaited::Object("semaphore")),
    ("latch::wait", Awaited::Object("latch")),
    ("__atomic_wait", Awaited::Object("atomic variable")),
    ("__atomic_futex", Awaited::Other("a future")),
    ("pthread_once", Awaited::Object("once-flag")),
    ("Once::call", Awaited::Object("once-flag")),
    ("::park", Awaited::Other("another thread to unpark it")),
];

#[derive(Clone, Copy)]
enum Awaited {
    Mutex,
    RwLock {
        writes: bool,
    },
    /// It records no owner.
    Object(&'static str),
    Other(&'static str),
}

pub(super) struct SystemCall {
    pub(super) name: &'static str,
    arguments: [u64; 4],
    /// False if it has returned.
    is_waiting: bool,
}

pub(super) struct Wait {
    /// `mutex`, or a whole phrase if there is no `object`.
    pub(super) what: String,
    pub(super) object: Option<LoadAddress>,
    /// The system's id for the thread that must act first, where that is recorded.
    pub(super) on_thread: Option<u64>,
    pub(super) readers: u64,
    pub(super) has_timeout: bool,
}

/// The registers that hold a system call's number and first arguments, and the length of its instruction.
fn registers(arch: Arch) -> (&'static str, [&'static str; 4], u64) {
    match arch {
        Arch::X86_64 => ("orig_rax", ["rdi", "rsi", "rdx", "r10"], 2),
        Arch::X86 => ("orig_eax", ["ebx", "ecx", "edx", "esi"], 2),
        Arch::Aarch64 => ("x8", ["x0", "x1", "x2", "x3"], 0),
        Arch::Arm => ("r7", ["r0", "r1", "r2", "r3"], 0),
        _ => ("a7", ["a0", "a1", "a2", "a3"], 0),
    }
}

impl Debugger {
    /// The system call that a stopped thread is in. Except on x86, Linux has moved its pc back to repeat it.
    pub(super) fn system_call(&mut self, thread: ThreadNumber) -> Option<SystemCall> {
        let arch = self.target.arch().ok().filter(|_| self.target.os() == Os::Linux)?;
        let ((number, names, past), pc) = (registers(arch), self.target.pc(thread).ok()?);
        self.target.instruction_at(pc - past).ok().filter(|instruction| instruction.flow == Flow::Syscall)?;
        let mut register = |name| self.target.named_register(thread, name).ok();
        let name = arch::of(arch).ok()?.syscall_name(register(number)?.try_into().ok()?)?;
        let arguments = [register(names[0])?, register(names[1])?, register(names[2])?, register(names[3])?];
        // `EINTR`, the kernel's own codes for a call that it will repeat, and `ENOSYS` on the way in.
        let result = number.strip_prefix("orig_").and_then(&mut register).map(|result| result as i32);
        Some(SystemCall {
            name,
            arguments,
            is_waiting: result.is_none_or(|it| matches!(it, -4 | -516..=-512 | -38)),
        })
    }

    pub(super) fn wait_of(&mut self, thread: ThreadNumber) -> Option<Wait> {
        let call = self.system_call(thread).filter(|call| call.is_waiting)?;
        let [word, operation, expected, timeout] = call.arguments;
        let (word, operation, calls) =
            (LoadAddress(word), operation & FUTEX_OPERATION, self.library_calls(thread));
        let named =
            WAITERS.iter().find(|(part, _)| calls.iter().any(|name| name.contains(part))).map(|it| it.1);
        let mut wait =
            Wait { what: String::new(), object: None, on_thread: None, readers: 0, has_timeout: false };
        // A wait with a timeout that has been interrupted before goes on under another name.
        let is_futex = call.name.starts_with("futex") || call.name == "restart_syscall" && named.is_some();
        if !is_futex {
            return Some(Wait { what: describe_call(&call, calls.last()), ..wait });
        }
        (wait.object, wait.has_timeout) = (Some(word), timeout != 0);
        let (value, is_64_bit) =
            (self.target.read_integer(word, 4).ok()?, self.target.arch().ok()?.pointer_size() == 8);
        // Only glibc's layouts are known.
        let is_glibc = self.target.modules.iter().any(|it| it.find_function("__abort_msg").is_some());
        let mut field =
            |at: LoadAddress| self.target.read_integer(at, 4).ok().filter(|&it| is_glibc && it != 0);
        wait.what = match named {
            _ if FUTEX_LOCKS_PI.contains(&operation) => {
                wait.on_thread = Some(value & FUTEX_OWNER).filter(|&owner| owner != 0);
                "mutex"
            }
            _ if !FUTEX_WAITS.contains(&operation) => return None,
            // glibc parks a thread on a word of its stack when the kernel refuses it a priority-inheriting mutex.
            Some(Awaited::Mutex) if is_glibc && expected as u32 == 0 => {
                let what = "a mutex that it can never get, being deadlocked or its owner dead".to_owned();
                return Some(Wait { what, object: None, ..wait });
            }
            // A robust mutex has its owner twice, and is waited for in a function with no symbol.
            None if value > FUTEX_OWNER && field(word + 8) == Some(value & FUTEX_OWNER) => {
                wait.on_thread = Some(value & FUTEX_OWNER);
                "mutex"
            }
            Some(Awaited::Mutex) => {
                wait.on_thread = field(word + 8);
                "mutex"
            }
            Some(Awaited::RwLock { writes }) => {
                // Writers queue on the fourth word, and the first of them waits on the third, as readers do.
                let start = word - if writes && expected as u32 == 3 { 12 } else { 8 };
                wait.on_thread = field(start + if is_64_bit { 24 } else { 28 });
                wait.readers =
                    if writes && wait.on_thread.is_none() { field(start).unwrap_or(0) >> 3 } else { 0 };
                wait.object = Some(if is_glibc { start } else { word });
                "read-write lock"
            }
            // libc++ waits on a table of its own, and wakes now and then to look at the real thing.
            Some(Awaited::Object(kind)) if calls.iter().any(|name| name.contains("__libcpp_atomic_wait")) => {
                let is_stand_in = self.target.modules.at(word).is_some_and(|it| it.is_system());
                let what = if is_stand_in { format!("some {kind}") } else { kind.to_owned() };
                return Some(Wait {
                    what,
                    object: (!is_stand_in).then_some(word),
                    has_timeout: false,
                    ..wait
                });
            }
            Some(Awaited::Object(kind)) => kind,
            Some(Awaited::Other(phrase)) => {
                return Some(Wait { what: phrase.to_owned(), object: None, ..wait });
            }
            // The kernel clears a word that holds a thread's id when that thread ends.
            None if expected as u32 as u64 == value && self.target.threads().any(|it| it.id.tid == value) => {
                return Some(Wait {
                    what: "the end".to_owned(),
                    object: None,
                    on_thread: Some(value),
                    ..wait
                });
            }
            None => "futex",
        }
        .to_owned();
        Some(wait)
    }
}

fn describe_call(call: &SystemCall, function: Option<&String>) -> String {
    const ON_DESCRIPTORS: [&str; 9] =
        ["read", "pread", "write", "recv", "send", "accept", "connect", "flock", "epoll"];
    match (call.name, function) {
        ("restart_syscall", Some(function)) => format!("a system call in {function}"),
        (name, _) if ON_DESCRIPTORS.iter().any(|start| name.starts_with(start)) => {
            format!("the system call {name} on descriptor {}", call.arguments[0] as i32)
        }
        (name, _) => format!("the system call {name}"),
    }
}
