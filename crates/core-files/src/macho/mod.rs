//! Mach-O cores of x86-64 and arm64, as the kernel, `gcore` and LLDB write them.
//!
//! A core has memory and threads. Only some have notes that say what was running. In the others that is
//! found by looking for the header of dyld, which means a process, or of a kernel.

mod notes;
mod threads;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use object::read::macho::{LoadCommandVariant, MachHeader, Segment as _};
use object::{LittleEndian as LE, ReadCache, macho};
use scry_target_api::darwin::{self, ImageHeader, ImageKind};
use scry_target_api::{
    Backend, Capabilities, Error, Image, LoadAddress, MemoryRegion, Permissions, Pid, RegisterId, Result,
    Signal, Stop, StopReason, TargetDescription, ThreadId,
};

use self::notes::Notes;
use self::threads::Thread;
use crate::pieces::Pieces;

/// The format has no place for the process's id.
const PID: Pid = Pid(0);
/// Each of a million segments takes 72 bytes.
const LARGEST_COMMANDS: u32 = 256 << 20;
/// How many pages are looked at for a header that starts no segment.
const MOST_PAGES_SEARCHED: usize = 1 << 18;
const PAGE: usize = 4096;

/// What a core is of.
#[derive(Clone, Debug)]
enum Subject {
    /// A process, with its dyld if the core has that.
    Process(Option<ImageHeader>),
    Kernel(ImageHeader),
    Unknown,
}

#[derive(Debug)]
struct Segment {
    region: MemoryRegion,
    offset: u64,
    /// How many of its first bytes the file has.
    stored: u64,
}

/// A Mach-O core file. Memory that it omits reads as absent.
#[derive(Debug)]
pub struct MachCore {
    pieces: Pieces,
    /// In address order.
    segments: Vec<Segment>,
    threads: Vec<Thread>,
    notes: Notes,
    subject: Subject,
    description: Arc<TargetDescription>,
    warnings: Vec<String>,
}

impl MachCore {
    /// Whether the file starts as a 64-bit Mach-O file does.
    pub fn is_at(path: &Path) -> bool {
        let mut magic = [0; 4];
        let is_read =
            path.is_file() && File::open(path).and_then(|it| it.read_exact_at(&mut magic, 0)).is_ok();
        is_read && u32::from_le_bytes(magic) == macho::MH_MAGIC_64
    }

    /// Opens a core. A damaged one gives what it can, and says so in [`MachCore::warnings`].
    pub fn open(path: &Path) -> Result<MachCore> {
        let os_error = |source| Error::Os { context: path.display().to_string(), source };
        let refusal = |why: &str| Error::Other(format!("\"{}\" is not a core dump: {why}", path.display()));
        let damaged = |_| refusal("its load commands are damaged or cut off");
        let file = File::open(path).map_err(os_error)?;
        let (length, data) = (file.metadata().map_err(os_error)?.len(), ReadCache::new(&file));
        let header = macho::MachHeader64::<LE>::parse(&data, 0).map_err(damaged)?;
        let arch =
            darwin::arch(header.cputype(LE)).ok_or_else(|| refusal("only x86-64 and arm64 are supported"))?;
        if header.filetype(LE) != macho::MH_CORE {
            return Err(refusal("it is a program, library or object file"));
        }
        if header.sizeofcmds(LE) > LARGEST_COMMANDS {
            return Err(refusal("its load commands take over 256 MiB"));
        }
        let (mut segments, mut threads, mut notes, mut expected) =
            (Vec::new(), Vec::new(), Notes::default(), 0);
        let mut commands = header.load_commands(LE, &data, 0).map_err(damaged)?;
        while let Some(command) = commands.next().map_err(damaged)? {
            match command.variant().map_err(damaged)? {
                LoadCommandVariant::Segment64(segment, _) => {
                    let (offset, size) = segment.file_range(LE);
                    expected = offset.saturating_add(size).max(expected);
                    segments.push(Segment::new(segment, size.min(length.saturating_sub(offset))));
                }
                LoadCommandVariant::Thread(_, states) => threads.push(Thread::parse(arch, states)),
                LoadCommandVariant::Note(note) => notes.read(&file, note),
                _ => {}
            }
        }
        let avx = threads.first().ok_or_else(|| refusal("it holds no thread"))?.has_avx();
        let truncation =
            format!("The core file is truncated: it has {length} of {expected} bytes, so memory is missing.");
        let warnings = Vec::from_iter((expected > length).then_some(truncation));
        segments.sort_by_key(|segment| segment.region.range.start);
        let description = Arc::new(darwin::description(arch, avx));
        let mut core = MachCore {
            pieces: Pieces::new(file),
            segments,
            threads,
            notes,
            subject: Subject::Unknown,
            description,
            warnings,
        };
        core.subject = core.find_subject();
        Ok(core)
    }

    /// What is wrong with the file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// A sentence that says what the core is of, and how that is known.
    pub fn summary(&self) -> String {
        match &self.subject {
            Subject::Process(Some(dyld)) => {
                format!("This is the core of a process, whose dyld is at {}.", dyld.address)
            }
            Subject::Process(None) => "This is the core of a process, whose images it lists.".into(),
            Subject::Kernel(kernel) => {
                format!("This is the core of a kernel or of firmware, which is at {}.", kernel.address)
            }
            Subject::Unknown => {
                "The core holds neither dyld nor a kernel, so its images cannot be found.".into()
            }
        }
    }

    /// Where the file has `address`, and how many bytes follow it there.
    fn locate(&self, address: LoadAddress) -> Option<(u64, u64)> {
        let segment = self.segment_at(address)?;
        let skipped = address - segment.region.range.start;
        (skipped < segment.stored).then(|| (segment.offset + skipped, segment.stored - skipped))
    }

    fn segment_at(&self, address: LoadAddress) -> Option<&Segment> {
        let before = &self.segments[..self.segments.partition_point(|it| it.region.range.start <= address)];
        before.last().filter(|segment| segment.region.range.contains(&address))
    }

    fn bytes(&self, address: LoadAddress, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        let count = self.pieces.read(address, &mut bytes, |at| self.locate(at));
        bytes.truncate(count.unwrap_or(0));
        bytes
    }

    fn header_at(&self, address: LoadAddress) -> Option<ImageHeader> {
        ImageHeader::read(address, |at, size| self.bytes(at, size))
    }

    /// dyld leaves its first copy for the one in the shared cache, and only the one in use lists images.
    fn lists_images(&self, dyld: &ImageHeader) -> bool {
        dyld.image_infos.is_some_and(|infos| self.bytes(infos + 4, 4).iter().any(|&byte| byte != 0))
    }

    fn find_subject(&self) -> Subject {
        let named = self.notes.main_binary.and_then(|address| self.header_at(address));
        let listed = self.notes.images.iter().map(|image| image.placement.address());
        let starts = self.segments.iter().map(|segment| segment.region.range.start);
        // The shared cache is one segment with every system library in it.
        let code =
            self.segments.iter().filter(|it| it.region.permissions.execute && self.notes.images.is_empty());
        let pages = code
            .flat_map(|it| (0..it.stored).step_by(PAGE).skip(1).map(|offset| it.region.range.start + offset));
        let places = listed.chain(starts).chain(pages.take(MOST_PAGES_SEARCHED));
        let (mut idle_dyld, mut kernel) = (None, None);
        for header in named.clone().into_iter().chain(places.filter_map(|address| self.header_at(address))) {
            match header.kind {
                ImageKind::Standalone if named.as_ref().is_some_and(|it| it.address == header.address) => {
                    return Subject::Kernel(header);
                }
                ImageKind::Dyld if self.lists_images(&header) => return Subject::Process(Some(header)),
                ImageKind::Dyld => _ = idle_dyld.get_or_insert(header),
                ImageKind::Standalone => _ = kernel.get_or_insert(header),
                ImageKind::Program | ImageKind::Other => {}
            }
        }
        match (kernel, idle_dyld) {
            (Some(kernel), _) if self.notes.images.is_empty() => Subject::Kernel(kernel),
            (_, None) if self.notes.images.is_empty() => Subject::Unknown,
            (_, dyld) => Subject::Process(dyld),
        }
    }

    fn id_of(&self, index: usize) -> ThreadId {
        let is_listed = self.notes.thread_ids.len() == self.threads.len();
        ThreadId { pid: PID, tid: if is_listed { self.notes.thread_ids[index] } else { index as u64 + 1 } }
    }

    /// A thread's exception state may be that of a page fault which the kernel has long since served. So
    /// a fault counts only where the process had no memory.
    fn signal_of(&self, thread: &Thread) -> Option<Signal> {
        const PAGE_ZERO_END: LoadAddress = LoadAddress(1 << 32);
        let is_whole = self.notes.images.is_empty();
        thread.signal(|address| self.segment_at(address).is_none() && (is_whole || address < PAGE_ZERO_END))
    }
}

impl Segment {
    fn new(segment: &macho::SegmentCommand64<LE>, stored: u64) -> Segment {
        let (start, size) = (segment.vmaddr(LE), segment.vmsize(LE));
        let [read, write, execute] = [1, 2, 4].map(|bit| segment.initprot(LE) & bit != 0);
        let range = LoadAddress(start)..LoadAddress(start.saturating_add(size));
        let region = MemoryRegion {
            range,
            permissions: Permissions { read, write, execute },
            name: None,
            file_offset: 0,
        };
        Segment { region, offset: segment.fileoff(LE), stored: stored.min(size) }
    }
}

impl Backend for MachCore {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn lost(&self) -> Option<&str> {
        self.pieces.lost()
    }

    fn initial_stop(&mut self) -> Result<Option<Stop>> {
        let crashed =
            self.threads.iter().enumerate().find_map(|(index, it)| Some((index, self.signal_of(it)?)));
        let (index, reason) =
            crashed.map_or((0, StopReason::Interrupted), |(index, it)| (index, StopReason::Signal(it)));
        Ok(Some(Stop { thread: self.id_of(index), reason }))
    }

    fn detach(&mut self, _pid: Pid, _signals: &[(ThreadId, Signal)]) -> Result<()> {
        Ok(())
    }

    fn description(&mut self, _pid: Pid) -> Result<Arc<TargetDescription>> {
        Ok(Arc::clone(&self.description))
    }

    fn threads(&mut self, _pid: Pid) -> Result<Vec<ThreadId>> {
        Ok((0..self.threads.len()).map(|index| self.id_of(index)).collect())
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        let index = (0..self.threads.len()).find(|&index| self.id_of(index) == thread);
        Ok(self.threads[index.ok_or(Error::NoThread(thread))?].register(register))
    }

    fn read_memory(&mut self, _pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        self.pieces.read(address, buffer, |at| self.locate(at))
    }

    fn memory_regions(&mut self, _pid: Pid) -> Result<Vec<MemoryRegion>> {
        Ok(self.segments.iter().map(|segment| segment.region.clone()).collect())
    }

    fn images(&mut self, _pid: Pid) -> Result<Vec<Image>> {
        let mut images = self.notes.images.clone();
        if let Subject::Kernel(kernel) = &self.subject {
            images.retain(|image| image.placement.address() != kernel.address);
            images.insert(0, kernel.clone().image("kernel"));
        }
        // The executable comes first, unless some header says otherwise.
        let is_program = |image: &Image| {
            self.header_at(image.placement.address()).is_some_and(|it| it.kind == ImageKind::Program)
        };
        let main = images.iter().position(is_program).unwrap_or(0);
        images.get_mut(main).ok_or(Error::Unsupported("listing libraries"))?.is_executable = true;
        Ok(images)
    }

    fn dyld_info(&mut self, _pid: Pid) -> Result<LoadAddress> {
        let found = if let Subject::Process(Some(dyld)) = &self.subject { dyld.image_infos } else { None };
        found.ok_or(Error::Unsupported("finding dyld"))
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
