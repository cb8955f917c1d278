//! A file's bytes, safe from a rebuild that truncates the file while it is mapped.
//!
//! Touching a mapped page that the file no longer has raises SIGBUS. Our handler puts a page of
//! zeros there, which every parser here survives, as it must survive any other corrupt input.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    ops::{Deref, Range},
    path::Path,
    sync::{Mutex, OnceLock},
};

use memmap2::Mmap;

/// Files up to this size are cheaper to read than to map, and then cannot change under us.
const LARGEST_READ: u64 = 256 << 10;

pub(crate) enum Bytes {
    Owned(Vec<u8>),
    /// Memory of our own, in huge pages where the system has them.
    Anonymous(memmap2::MmapMut),
    Mapped(GuardedMap),
}

impl Bytes {
    /// A file's bytes, and what the file was like when they were taken.
    pub(crate) fn read(path: &Path) -> io::Result<(Bytes, Metadata)> {
        // Opening a FIFO would block.
        if !fs::metadata(path)?.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        Ok((Bytes::of_file(&file, metadata.len())?, metadata))
    }

    pub(crate) fn of_file(mut file: &File, length: u64) -> io::Result<Bytes> {
        if length > LARGEST_READ {
            return GuardedMap::new(file).map(Bytes::Mapped);
        }
        let mut bytes = Vec::with_capacity(length as usize);
        file.read_to_end(&mut bytes)?;
        Ok(Bytes::Owned(bytes))
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Owned(bytes) => bytes,
            Bytes::Anonymous(map) => map,
            Bytes::Mapped(GuardedMap(map)) => map,
        }
    }
}

pub(crate) struct GuardedMap(Mmap);

/// The handler may take this lock, because no thread touches a mapping while it holds it.
static GUARDED: Mutex<Vec<Range<usize>>> = Mutex::new(Vec::new());
static PREVIOUS_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

impl GuardedMap {
    fn new(file: &File) -> io::Result<GuardedMap> {
        PREVIOUS_ACTION.get_or_init(install_handler);
        // SAFETY: the file may still change, but its bytes are only ever read as untrusted data with
        // bounds checks, and the handler replaces pages that vanish.
        let map = unsafe { Mmap::map(file)? };
        let start = map.as_ptr() as usize;
        crate::lock(&GUARDED).push(start..start + map.len());
        Ok(GuardedMap(map))
    }
}

impl Drop for GuardedMap {
    fn drop(&mut self) {
        crate::lock(&GUARDED).retain(|range| range.start != self.0.as_ptr() as usize);
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let (mut action, mut previous): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut previous);
        previous
    }
}

extern "C" fn on_bus_error(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, and `sysconf` has no preconditions.
    let (address, page_size) = unsafe { ((*info).si_addr() as usize, libc::sysconf(libc::_SC_PAGESIZE)) };
    if let Some(range) = crate::lock(&GUARDED).iter().find(|range| range.contains(&address)) {
        let page = address & !(page_size as usize - 1);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: this replaces only the tail of our own read-only mapping, which the file no longer backs.
        let zeros = unsafe { libc::mmap(page as _, range.end - page, libc::PROT_READ, flags, -1, 0) };
        if zeros != libc::MAP_FAILED {
            return;
        }
    }
    // The fault is not ours to mend. It recurs on return, and goes where it would have gone.
    if let Some(previous) = PREVIOUS_ACTION.get() {
        // SAFETY: `previous` came from `sigaction` itself.
        unsafe { libc::sigaction(signal, previous, std::ptr::null_mut()) };
    }
}
