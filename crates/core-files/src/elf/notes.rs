//! What a core's notes say of the process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;
use scry_target_api::{Arch, Area, ByteOrder, LoadAddress, MemoryRegion, Permissions, Pid, Signal, i386};

use super::layout::{ProcessInfo, Status, register_notes};

#[derive(Debug)]
pub(super) struct Notes {
    pub(super) arch: Arch,
    /// In the core's order, which has the thread that was signalled first.
    pub(super) threads: Vec<Thread>,
    pub(super) pid: Option<Pid>,
    pub(super) name: Option<String>,
    pub(super) command_line: Option<String>,
    pub(super) auxiliary_vector: Option<Vec<u8>>,
    /// The mapped files. The note does not give their permissions.
    pub(super) files: Vec<MemoryRegion>,
}

#[derive(Debug)]
pub(super) struct Thread {
    pub(super) tid: u32,
    pub(super) signal: Option<Signal>,
    /// Its registers. An area that the core lacks is empty.
    pub(super) areas: [Vec<u8>; Area::ALL.len()],
    pub(super) signal_info: Option<Vec<u8>>,
}

impl Notes {
    pub(super) fn new(arch: Arch) -> Notes {
        let (threads, files) = (Vec::new(), Vec::new());
        Notes { arch, threads, pid: None, name: None, command_line: None, auxiliary_vector: None, files }
    }

    /// Takes in a note segment, up to its first damaged note. `None` says that there was one.
    pub(super) fn read(&mut self, segment: &[u8]) -> Option<()> {
        let endian = Endianness::Little;
        // A note's header is the same in both of ELF's classes.
        for note in NoteIterator::<FileHeader64<Endianness>>::new(endian, 4, segment).ok()? {
            let note = note.ok()?;
            if matches!(note.name(), elf::ELF_NOTE_CORE | elf::ELF_NOTE_LINUX) {
                self.add(note.n_type(endian), note.desc())?;
            }
        }
        Some(())
    }

    fn add(&mut self, kind: u32, body: &[u8]) -> Option<()> {
        match kind {
            elf::NT_PRSTATUS => {
                let layout = Status::of(self.arch);
                let tid = integer(body.get(layout.tid)?) as u32;
                let signal = Some(Signal(body[Status::SIGNAL])).filter(|signal| signal.0 != 0);
                let mut thread = Thread { tid, signal, areas: Default::default(), signal_info: None };
                thread.areas[Area::General as usize] = body.get(layout.registers)?.to_vec();
                self.threads.push(thread);
            }
            elf::NT_SIGINFO => self.threads.last_mut()?.signal_info = Some(body.to_vec()),
            elf::NT_PRPSINFO => {
                let layout = ProcessInfo::of(self.arch);
                self.pid = Some(Pid(integer(body.get(layout.pid)?) as u32));
                self.name = text(body.get(layout.name)?);
                self.command_line = text(body.get(layout.command_line)?);
            }
            elf::NT_AUXV => self.auxiliary_vector = Some(body.to_vec()),
            elf::NT_FILE => self.files = mapped_files(body, self.arch.pointer_size())?,
            _ => self.add_registers(kind, body)?,
        }
        Some(())
    }

    fn add_registers(&mut self, kind: u32, body: &[u8]) -> Option<()> {
        let Some(&(_, area, _)) = register_notes(self.arch).iter().find(|note| note.0 == kind) else {
            return Some(());
        };
        let areas = &mut self.threads.last_mut()?.areas;
        if kind == elf::NT_386_TLS {
            areas[area as usize] = i386::segment_bases(&areas[Area::General as usize], body)?;
        } else if body.len() > areas[area as usize].len() {
            areas[area as usize] = body.to_vec();
        }
        Some(())
    }

    /// The value of an entry in the auxiliary vector.
    pub(super) fn auxiliary(&self, key: u64) -> Option<u64> {
        let word = self.arch.pointer_size();
        let mut entries = self.auxiliary_vector.as_ref()?.chunks_exact(2 * word);
        entries.find(|entry| integer(&entry[..word]) == key).map(|entry| integer(&entry[word..]))
    }
}

fn integer(bytes: &[u8]) -> u64 {
    ByteOrder::Little.decode(bytes) as u64
}

fn text(field: &[u8]) -> Option<String> {
    let bytes = field.split(|&byte| byte == 0).next()?.trim_ascii_end();
    (!bytes.is_empty()).then(|| String::from_utf8_lossy(bytes).into_owned())
}

/// `NT_FILE` has a count, a unit for offsets, a start, end and offset for each file, and then the names.
fn mapped_files(body: &[u8], word: usize) -> Option<Vec<MemoryRegion>> {
    let (header, rest) = body.split_at_checked(2 * word)?;
    let (count, unit) = (usize::try_from(integer(&header[..word])).ok()?, integer(&header[word..]));
    let (entries, names) = rest.split_at_checked(count.checked_mul(3 * word)?)?;
    let region = |(entry, name): (&[u8], &[u8])| {
        let [start, end, units] = [0, 1, 2].map(|index| integer(&entry[index * word..][..word]));
        Some(MemoryRegion {
            range: LoadAddress(start)..LoadAddress(end),
            permissions: Permissions { read: true, ..Permissions::default() },
            name: Some(OsStr::from_bytes(name).into()),
            file_offset: units.checked_mul(unit)?,
        })
    };
    entries.chunks(3 * word).zip(names.split(|&byte| byte == 0)).map(region).collect()
}
