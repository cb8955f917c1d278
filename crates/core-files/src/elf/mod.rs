//! ELF cores of Linux, as the kernel and GDB write them.

mod layout;
mod notes;
mod write;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, FileKind, ReadCache, ReadRef};
use scry_target_api::{Arch, Area, KernelLayout, x86_64};
use scry_target_api::{
    Backend, Capabilities, Error, LoadAddress, MemoryRegion, Permissions, Pid, RegisterId, Result, Signal,
    Stop, StopReason, TargetDescription, ThreadId,
};

use crate::pieces::Pieces;
use layout::MACHINES;
use notes::{Notes, Thread};
pub use write::write_core;

const ENDIAN: Endianness = Endianness::Little;
/// A thread takes about 12 KB of notes on the largest processors.
const MAX_NOTES: u64 = 1 << 30;
const AT_ENTRY: u64 = 9;
const AT_SYSINFO_EHDR: u64 = 33;

/// A core file. Memory that it omits, such as unchanged code, reads as absent.
#[derive(Debug)]
pub struct ElfCore {
    /// Read rather than mapped, so that a file that shrinks cannot raise SIGBUS.
    pieces: Pieces,
    pid: Pid,
    notes: Notes,
    /// In address order.
    segments: Vec<Segment>,
    description: Arc<TargetDescription>,
    warnings: Vec<String>,
}

#[derive(Debug)]
struct Segment {
    range: Range<LoadAddress>,
    permissions: Permissions,
    offset: u64,
    /// How many of its first bytes the file has.
    stored: u64,
}

impl ElfCore {
    /// Opens a core. A damaged one gives what it can, and says so in [`ElfCore::warnings`].
    pub fn open(path: &Path) -> Result<ElfCore> {
        let os_error = |source| Error::Os { context: path.display().to_string(), source };
        let refusal = |why: &str| Error::Other(format!("\"{}\" is not a core dump: {why}", path.display()));
        let metadata = path.metadata().map_err(os_error)?;
        if !metadata.is_file() {
            return Err(refusal("it is not a regular file"));
        }
        let file = File::open(path).map_err(os_error)?;
        let data = ReadCache::new(&file);
        let headers = match FileKind::parse(&data) {
            Ok(FileKind::Elf32) => read_headers::<FileHeader32<Endianness>>(&data),
            Ok(FileKind::Elf64) => read_headers::<FileHeader64<Endianness>>(&data),
            _ => Err("file format not recognized"),
        };
        let (arch, headers) = headers.map_err(refusal)?;

        let (mut notes, mut segments, mut warnings) = (Notes::new(arch), Vec::new(), Vec::new());
        let (mut expected_size, mut note_budget) = (0, MAX_NOTES.min(metadata.len()));
        for (kind, segment) in headers {
            let (offset, size) = (segment.offset, segment.stored);
            let stored = size.min(metadata.len().saturating_sub(offset));
            if size > 0 {
                expected_size = offset.saturating_add(size).max(expected_size);
            }
            match kind {
                elf::PT_LOAD => segments
                    .push(Segment { stored: stored.min(segment.range.end - segment.range.start), ..segment }),
                elf::PT_NOTE => {
                    let size = stored.min(note_budget);
                    note_budget -= size;
                    let intact = data.read_bytes_at(offset, size).ok().and_then(|bytes| notes.read(bytes));
                    if intact.is_none() && warnings.is_empty() {
                        warnings.push("The core's notes are damaged, so threads may be missing.".to_owned());
                    }
                }
                _ => {}
            }
        }
        let truncated = expected_size > metadata.len();
        let truncation = format!("is truncated: it has {} of {expected_size} bytes", metadata.len());
        let Some(first) = notes.threads.first() else {
            return Err(match truncated {
                true => Error::Other(format!("\"{}\" {truncation}, and no thread", path.display())),
                false => refusal("it holds no thread"),
            });
        };
        warnings.extend(truncated.then(|| format!("The core file {truncation}, so memory is missing.")));
        segments.sort_by_key(|segment| segment.range.start);
        let pid = notes.pid.unwrap_or(Pid(first.tid));
        let has_optional = match arch {
            Arch::X86_64 | Arch::X86 => x86_64::has_avx(&first.areas[Area::Extended as usize]),
            _ => !first.areas[Area::PointerMasks as usize].is_empty(),
        };
        let description = Arc::new(KernelLayout::of(arch).description(has_optional));
        Ok(ElfCore { pieces: Pieces::new(file), pid, notes, segments, description, warnings })
    }

    /// What is wrong with the file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The start of the program's command line.
    pub fn command_line(&self) -> Option<&str> {
        self.notes.command_line.as_deref()
    }

    fn thread(&self, id: ThreadId) -> Result<&Thread> {
        self.notes.threads.iter().find(|thread| self.id_of(thread) == id).ok_or(Error::NoThread(id))
    }

    fn id_of(&self, thread: &Thread) -> ThreadId {
        ThreadId { pid: self.pid, tid: thread.tid.into() }
    }

    /// Where the file has `address`, and how many bytes follow it there.
    fn locate(&self, address: LoadAddress) -> Option<(u64, u64)> {
        let after = self.segments.partition_point(|segment| segment.range.start <= address);
        let segment = &self.segments[after.checked_sub(1)?];
        let skipped = address - segment.range.start;
        (skipped < segment.stored).then(|| (segment.offset + skipped, segment.stored - skipped))
    }
}

/// The machine, and each segment with its type, as the program headers claim them to be.
type Headers = (Arch, Vec<(u32, Segment)>);

fn read_headers<Header: FileHeader<Endian = Endianness>>(
    data: &ReadCache<&File>,
) -> std::result::Result<Headers, &'static str> {
    let header = Header::parse(data).map_err(|_| "its ELF header is damaged")?;
    let is_its = |&&(arch, number): &&(Arch, u16)| {
        header.e_machine(ENDIAN) == number && header.is_class_64() == (arch.pointer_size() == 8)
    };
    let machine = MACHINES.iter().find(is_its).filter(|_| header.is_little_endian());
    let (arch, _) = machine.ok_or("only those of little-endian x86, ARM and RISC-V can be read")?;
    if header.e_type(ENDIAN) != elf::ET_CORE {
        return Err("it is a program, library or object file");
    }
    let segments =
        header.program_headers(ENDIAN, data).map_err(|_| "its program headers are damaged or cut off")?;
    Ok((*arch, segments.iter().map(|segment| (segment.p_type(ENDIAN), Segment::new(segment))).collect()))
}

impl Segment {
    fn new(header: &impl ProgramHeader<Endian = Endianness>) -> Segment {
        let (start, size): (u64, u64) = (header.p_vaddr(ENDIAN).into(), header.p_memsz(ENDIAN).into());
        let (offset, stored) = header.file_range(ENDIAN);
        let has = |flag| header.p_flags(ENDIAN) & flag != 0;
        Segment {
            range: LoadAddress(start)..LoadAddress(start.saturating_add(size)),
            permissions: Permissions { read: has(elf::PF_R), write: has(elf::PF_W), execute: has(elf::PF_X) },
            offset,
            stored,
        }
    }
}

impl Backend for ElfCore {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn lost(&self) -> Option<&str> {
        self.pieces.lost()
    }

    fn initial_stop(&mut self) -> Result<Option<Stop>> {
        Ok(self.notes.threads.first().map(|thread| Stop {
            thread: self.id_of(thread),
            reason: thread.signal.map_or(StopReason::Interrupted, StopReason::Signal),
        }))
    }

    fn detach(&mut self, _pid: Pid, _signals: &[(ThreadId, Signal)]) -> Result<()> {
        Ok(())
    }

    fn description(&mut self, _pid: Pid) -> Result<Arc<TargetDescription>> {
        Ok(Arc::clone(&self.description))
    }

    fn threads(&mut self, _pid: Pid) -> Result<Vec<ThreadId>> {
        let mut threads: Vec<_> = self.notes.threads.iter().map(|thread| self.id_of(thread)).collect();
        // Ids count up from the process's own, and may wrap.
        threads.sort_by_key(|thread| thread.tid.wrapping_sub(self.pid.0.into()));
        threads.dedup();
        Ok(threads)
    }

    /// A core records only the main thread's name.
    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        self.notes.name.clone().filter(|_| thread.tid == u64::from(self.pid.0))
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        let (areas, layout) = (&self.thread(thread)?.areas, KernelLayout::of(self.notes.arch));
        Ok(layout.area(register).and_then(|area| layout.read(register, &areas[area as usize])))
    }

    fn read_memory(&mut self, _pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        self.pieces.read(address, buffer, |address| self.locate(address))
    }

    /// GDB writes no segment for a mapping that it omits, so either list may have more than the other.
    fn memory_regions(&mut self, _pid: Pid) -> Result<Vec<MemoryRegion>> {
        let vdso = self.notes.auxiliary(AT_SYSINFO_EHDR).map(LoadAddress);
        let mut regions: BTreeMap<_, _> =
            self.notes.files.iter().map(|file| (file.range.start, file.clone())).collect();
        for segment in &self.segments {
            let anonymous = || MemoryRegion {
                range: segment.range.clone(),
                permissions: segment.permissions,
                name: (vdso == Some(segment.range.start)).then(|| "[vdso]".into()),
                file_offset: 0,
            };
            regions.entry(segment.range.start).or_insert_with(anonymous).permissions = segment.permissions;
        }
        Ok(regions.into_values().collect())
    }

    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        let info = self.thread(thread)?.signal_info.clone();
        info.ok_or_else(|| Error::Other("The core has no signal information for this thread.".into()))
    }

    fn auxiliary_vector(&mut self, _pid: Pid) -> Result<Vec<u8>> {
        self.notes.auxiliary_vector.clone().ok_or(Error::Unsupported("the auxiliary vector"))
    }

    fn executable_path(&mut self, _pid: Pid) -> Result<PathBuf> {
        let entry = self.notes.auxiliary(AT_ENTRY).map(LoadAddress);
        let file = entry.and_then(|entry| self.notes.files.iter().find(|file| file.range.contains(&entry)));
        file.and_then(|file| file.name.clone()).ok_or(Error::Unsupported("naming its executable"))
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
