//! A file's bytes, safe from a rebuild that truncates the file while it is mapped.
//!
//! Touching a mapped page that the file no longer has raises SIGBUS. Our handler puts a page of
//! zeros there, which every parser here survives, as it must survive any other corrupt input.
//!
//! A file that is overwritten in place shows its new bytes at the old offsets. Once that is noticed, the
//! whole mapping becomes zeros, so that it gives no answers rather than wrong ones.

use std::{
    fs::{self, File, Metadata},
    io::{self, Read},
    ops::{Deref, Range},
    path::Path,
    sync::{Arc, Mutex, OnceLock},
};

use memmap2::{Mmap, UncheckedAdvice::DontNeed};

/// Files up to this size are cheaper to read than to map, and then cannot change under us.
const LARGEST_READ: u64 = 256 << 10;
/// Enough of a file's start and end to hold its build id or time stamp, and the places of its sections.
const END_SIZE: usize = 1024;

pub(crate) enum Bytes {
    Owned(Vec<u8>),
    /// Memory of our own, in huge pages where the system has them.
    Anonymous(memmap2::MmapMut),
    Mapped(Arc<GuardedMap>),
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

    /// Gives back the memory behind a part that is not needed again. It stays readable.
    pub(crate) fn release(&self, part: &Range<usize>) {
        if let Bytes::Mapped(guarded) = self {
            // SAFETY: the mapping is never written to, so its pages come back as they were.
            let _ = unsafe { guarded.map.unchecked_advise_range(DontNeed, part.start, part.len()) };
        }
    }

    fn of_file(mut file: &File, length: u64) -> io::Result<Bytes> {
        if length > LARGEST_READ {
            return GuardedMap::new(file).map(|map| Bytes::Mapped(Arc::new(map)));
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
            Bytes::Mapped(guarded) => &guarded.map,
        }
    }
}

pub(crate) struct GuardedMap {
    map: Mmap,
    /// Its first and last bytes, as they were when it was mapped.
    ends: [Vec<u8>; 2],
}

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
        Ok(GuardedMap { ends: ends_of(&map).map(<[u8]>::to_vec), map })
    }

    /// Turns it into zeros if its file has been overwritten, and says whether it has.
    pub(crate) fn blank_if_overwritten(&self) -> bool {
        let start = self.map.as_ptr() as usize;
        // SAFETY: the range is this mapping.
        self.ends != ends_of(&self.map) && unsafe { blank(start..start + self.map.len()) }
    }
}

fn ends_of(bytes: &[u8]) -> [&[u8]; 2] {
    let size = END_SIZE.min(bytes.len());
    [&bytes[..size], &bytes[bytes.len() - size..]]
}

/// Puts pages of zeros in place of `range`, and says whether it could.
///
/// # Safety
/// The range must start on a page, and lie within a [`GuardedMap`].
unsafe fn blank(range: Range<usize>) -> bool {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
    // SAFETY: this replaces only our own read-only mapping, whose bytes may change at any time anyway.
    unsafe { libc::mmap(range.start as _, range.len(), libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED }
}

impl Drop for GuardedMap {
    fn drop(&mut self) {
        crate::lock(&GUARDED).retain(|range| range.start != self.map.as_ptr() as usize);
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
        // SAFETY: this is the tail of a guarded mapping, which the file no longer backs.
        if unsafe { blank(page..range.end) } {
            return;
        }
    }
    // The fault is not ours to mend. It recurs on return, and goes where it would have gone.
    if let Some(previous) = PREVIOUS_ACTION.get() {
        // SAFETY: `previous` came from `sigaction` itself.
        unsafe { libc::sigaction(signal, previous, std::ptr::null_mut()) };
    }
}
