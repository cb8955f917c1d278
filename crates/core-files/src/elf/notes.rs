//! What a core's notes say of the process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;
use object::{Endianness, ReadRef};
use scry_target_api::{ByteOrder, LoadAddress, MemoryRegion, Permissions, Pid, Signal};

use super::layout::{WORD, process, status};

#[derive(Debug, Default)]
pub(super) struct Notes {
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
    pub(super) general: Vec<u8>,
    pub(super) extended: Vec<u8>,
    pub(super) signal_info: Option<Vec<u8>>,
}

impl Notes {
    /// Takes in a note segment, up to its first damaged note. `None` says that there was one.
    pub(super) fn read(&mut self, segment: &[u8]) -> Option<()> {
        let endian = Endianness::Little;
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
            elf::NT_PRSTATUS => self.threads.push(Thread {
                tid: integer(body.get(status::TID)?) as u32,
                signal: Some(Signal(body[status::SIGNAL])).filter(|signal| signal.0 != 0),
                general: body.get(status::REGISTERS)?.to_vec(),
                extended: Vec::new(),
                signal_info: None,
            }),
            // The second holds all of the first.
            elf::NT_FPREGSET | elf::NT_X86_XSTATE => {
                let thread = self.threads.last_mut()?;
                if body.len() > thread.extended.len() {
                    thread.extended = body.to_vec();
                }
            }
            elf::NT_SIGINFO => self.threads.last_mut()?.signal_info = Some(body.to_vec()),
            elf::NT_PRPSINFO => {
                self.pid = Some(Pid(integer(body.get(process::PID)?) as u32));
                self.name = text(body.get(process::NAME)?);
                self.command_line = text(body.get(process::COMMAND_LINE)?);
            }
            elf::NT_AUXV => self.auxiliary_vector = Some(body.to_vec()),
            elf::NT_FILE => self.files = mapped_files(body)?,
            _ => {}
        }
        Some(())
    }

    /// The value of an entry in the auxiliary vector.
    pub(super) fn auxiliary(&self, key: u64) -> Option<u64> {
        let mut entries = self.auxiliary_vector.as_ref()?.chunks_exact(2 * WORD);
        entries.find(|entry| integer(&entry[..WORD]) == key).map(|entry| integer(&entry[WORD..]))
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
fn mapped_files(body: &[u8]) -> Option<Vec<MemoryRegion>> {
    let mut offset = 0;
    let [count, unit] = body.read::<[[u8; WORD]; 2]>(&mut offset).ok()?.map(u64::from_le_bytes);
    let entries = body.read_slice::<[[u8; WORD]; 3]>(&mut offset, count.try_into().ok()?).ok()?;
    let names = body.get(offset as usize..)?.split(|&byte| byte == 0);
    let region = |(entry, name): (&[[u8; WORD]; 3], &[u8])| {
        let [start, end, units] = entry.map(u64::from_le_bytes);
        Some(MemoryRegion {
            range: LoadAddress(start)..LoadAddress(end),
            permissions: Permissions { read: true, ..Permissions::default() },
            name: Some(OsStr::from_bytes(name).into()),
            file_offset: units.checked_mul(unit)?,
        })
    };
    entries.iter().zip(names).map(region).collect()
}
