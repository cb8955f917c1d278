//! Runs one input in a forked copy of the fuzzer.
//!
//! Scry takes over the standard streams and signals, and leaves threads and programs behind. In a copy it runs
//! as it does for a user, and the next input starts clean. The copy hands its coverage back in shared memory.

use std::cell::LazyCell;
use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use nix::sys::prctl::set_dumpable;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigHandler, Signal, kill, killpg, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

/// How often a copy that is still busy gets Ctrl-C.
const INTERRUPT_PERIOD: Duration = Duration::from_millis(250);
/// A copy that outlasts this, in spite of Ctrl-C, has hung.
const DEADLINE: Duration = Duration::from_secs(15);
const MEMORY_LIMIT: u64 = 2 << 30;
const FILE_LIMIT: u64 = 256 << 20;
const PANIC_FILE: &str = "/tmp/panic";
/// Each copy starts in this folder, empty.
const SCRATCH: &str = "/tmp/scratch";

unsafe extern "C" {
    static mut __start___sancov_cntrs: u8;
    static mut __stop___sancov_cntrs: u8;
}

/// libFuzzer's counters, one for each edge of the code.
fn counters() -> (*mut u8, usize) {
    let (start, stop) = (&raw mut __start___sancov_cntrs, &raw mut __stop___sancov_cntrs);
    (start, stop.addr() - start.addr())
}

thread_local! {
    static SHARED_COUNTERS: LazyCell<NonNull<u8>> = LazyCell::new(|| {
        let length = NonZeroUsize::new(counters().1).expect("an instrumented build");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping, at an address that the kernel chooses, overlaps nothing.
        unsafe { mmap_anonymous(None, length, access, MapFlags::MAP_SHARED) }.unwrap().cast()
    });
}

/// Runs `work` in a copy, on the given standard input and output, while this process runs `peer`.
/// Panics if the copy panics, crashes, runs out of memory or hangs.
pub(crate) fn run(input: impl AsFd, output: impl AsFd, work: impl FnOnce(), peer: impl FnOnce()) {
    let (shared, (own, length)) = (SHARED_COUNTERS.with(|shared| shared.as_ptr()), counters());
    let _ = (fs::remove_file(PANIC_FILE), fs::remove_dir_all(SCRATCH), fs::create_dir(SCRATCH));
    // An input that attached to the fuzzer would stop it for good.
    set_dumpable(false).unwrap();
    // SAFETY: the only other thread is libFuzzer's, which measures memory and takes no lock.
    let ForkResult::Parent { child } = unsafe { fork() }.unwrap() else {
        confine(&input, &output);
        work();
        // SAFETY: both regions have `length` bytes. `_exit` keeps libFuzzer from seeing an exit.
        unsafe {
            shared.copy_from(own, length);
            libc::_exit(0)
        }
    };
    drop((input, output));
    let (done, ended) = mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        let started = Instant::now();
        while ended.recv_timeout(INTERRUPT_PERIOD) == Err(RecvTimeoutError::Timeout) {
            let _ = kill(child, if started.elapsed() < DEADLINE { Signal::SIGINT } else { Signal::SIGKILL });
        }
    });
    let peer_outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(peer));
    let status = std::iter::repeat_with(|| waitpid(child, None)).find_map(Result::ok);
    drop(done);
    watchdog.join().unwrap();
    let _ = killpg(child, Signal::SIGKILL);
    match status {
        // SAFETY: both regions have `length` bytes, and the copy has gone.
        Some(WaitStatus::Exited(_, 0)) => unsafe { own.copy_from(shared, length) },
        Some(WaitStatus::Signaled(_, Signal::SIGKILL, _)) => panic!("it hung"),
        Some(WaitStatus::Signaled(_, signal, _)) => {
            panic!("{}", fs::read_to_string(PANIC_FILE).unwrap_or(format!("it died of {signal}")));
        }
        _ => panic!("it ended with {status:?}"),
    }
    peer_outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

fn confine(input: impl AsFd, output: impl AsFd) {
    use Signal::{SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGINT, SIGSEGV, SIGTERM, SIGXFSZ};
    let crashes = [SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTERM];
    let ignored = [SIGINT, SIGXFSZ].map(|number| (number, SigHandler::SigIgn));
    for (number, handler) in crashes.map(|number| (number, SigHandler::SigDfl)).into_iter().chain(ignored) {
        // SAFETY: neither handler runs any code.
        unsafe { signal(number, handler) }.unwrap();
    }
    setsid().and(set_dumpable(true)).unwrap();
    for (resource, limit) in [
        (Resource::RLIMIT_DATA, MEMORY_LIMIT),
        (Resource::RLIMIT_FSIZE, FILE_LIMIT),
        (Resource::RLIMIT_CORE, 0),
    ] {
        setrlimit(resource, limit, limit).unwrap();
    }
    std::env::set_current_dir(SCRATCH).unwrap();
    dup2_stdin(input).and(dup2_stdout(&output)).and(dup2_stderr(&output)).unwrap();
    // SAFETY: the copy never returns to whatever owns the other descriptors. A peer's end among them would
    // keep its link from closing.
    unsafe { libc::close_range(3, u32::MAX, 0) };
    // Scry survives a panic, but calls this hook first, as `RUST_BACKTRACE` is set.
    std::panic::set_hook(Box::new(|panic| {
        let _ = fs::write(PANIC_FILE, format!("{panic}\n{}", std::backtrace::Backtrace::capture()));
        std::process::abort();
    }));
}

/// All of `scry`, as if started with these arguments.
pub(crate) fn scry<'a>(arguments: impl IntoIterator<Item = &'a str>) {
    let quiet = ["-nx", "-q", "-iex", "set debug-file-directory /nonexistent"];
    scry::run(quiet.into_iter().chain(arguments).map(Into::into));
}

/// Arguments that run each line of `script` in batch mode, whether or not the one before it failed.
pub(crate) fn batch(script: &str) -> impl Iterator<Item = &str> {
    script.lines().flat_map(|line| ["-ex", line]).chain(["-batch"])
}

pub(crate) fn nowhere() -> File {
    File::options().read(true).write(true).open("/dev/null").unwrap()
}
