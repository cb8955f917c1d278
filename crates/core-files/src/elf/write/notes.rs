//! The notes of a new core.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use object::elf::{self, ELF_NOTE_CORE, ELF_NOTE_LINUX};
use scry_target_api::{Arch, Area, KernelLayout, x86_64};
use scry_target_api::{Backend, MemoryRegion, Pid, RegisterId, Result, Signal, ThreadId};

use super::usage::mapped_file;
use crate::elf::layout::{PAGE, process, status};

const FXSAVE_SIZE: usize = 512;
const XSAVE_AVX_SIZE: usize = 832;
/// Where Linux says which components an XSAVE image has, and the bits for x87, SSE and AVX.
const XSAVE_ENABLED: (usize, u8) = (464, 0b111);

/// Every note, with `current` as the first thread, where readers look for the one that stopped.
pub(super) fn describe(
    backend: &mut dyn Backend,
    pid: Pid,
    current: ThreadId,
    signal: Option<Signal>,
    regions: &[MemoryRegion],
) -> Result<Vec<u8>> {
    let mut notes = Vec::new();
    append(&mut notes, ELF_NOTE_CORE, elf::NT_PRPSINFO, &process_info(backend, pid));
    if let Ok(vector) = backend.auxiliary_vector(pid) {
        append(&mut notes, ELF_NOTE_CORE, elf::NT_AUXV, &vector);
    }
    append(&mut notes, ELF_NOTE_CORE, elf::NT_FILE, &mapped_files(regions));
    append_thread(&mut notes, backend, current, signal)?;
    if let Some(info) = signal.and_then(|_| backend.signal_info(current).ok()) {
        append(&mut notes, ELF_NOTE_CORE, elf::NT_SIGINFO, &info);
    }
    // As in the kernel's cores, every thread names the signal. GDB takes it from the last.
    for thread in backend.threads(pid)?.into_iter().filter(|&thread| thread != current) {
        append_thread(&mut notes, backend, thread, signal)?;
    }
    Ok(notes)
}

fn append(notes: &mut Vec<u8>, owner: &[u8], kind: u32, body: &[u8]) {
    let owner = [owner, &[0]].concat();
    notes.extend([owner.len() as u32, body.len() as u32, kind].map(u32::to_le_bytes).as_flattened());
    for part in [&owner, body] {
        notes.extend(part);
        notes.resize(notes.len().next_multiple_of(4), 0);
    }
}

fn append_thread(
    notes: &mut Vec<u8>,
    backend: &mut dyn Backend,
    thread: ThreadId,
    signal: Option<Signal>,
) -> Result<()> {
    let theirs = backend.description(thread.pid)?;
    let avx = theirs.by_name("ymm0h").is_some();
    let (mut general, mut extended) = ([0; status::SIZE], [0; XSAVE_AVX_SIZE]);
    for (index, register) in x86_64::description(avx).registers.iter().enumerate() {
        let Some(id) = theirs.by_name(&register.name) else { continue };
        let Some(mut value) = backend.read_register(thread, id)? else { continue };
        value.resize(register.size, 0);
        let area = match KernelLayout::of(Arch::X86_64).area(RegisterId(index)) {
            Some(Area::General) => &mut general[status::REGISTERS],
            _ => &mut extended,
        };
        KernelLayout::of(Arch::X86_64).write(RegisterId(index), area, &value);
    }
    general[status::SIGNAL] = signal.map_or(0, |signal| signal.0);
    general[status::TID].copy_from_slice(&(thread.tid as u32).to_le_bytes());
    general[status::HAS_FLOATS] = 1;
    append(notes, ELF_NOTE_CORE, elf::NT_PRSTATUS, &general);
    append(notes, ELF_NOTE_CORE, elf::NT_FPREGSET, &extended[..FXSAVE_SIZE]);
    if avx {
        extended[XSAVE_ENABLED.0] = XSAVE_ENABLED.1;
        append(notes, ELF_NOTE_LINUX, elf::NT_X86_XSTATE, &extended);
    }

    Ok(())
}

fn process_info(backend: &mut dyn Backend, pid: Pid) -> [u8; process::SIZE] {
    let program = backend.executable_path(pid).unwrap_or_default();
    let words = backend.capabilities().native.then(|| fs::read(format!("/proc/{pid}/cmdline")).ok());
    let command_line = match words.flatten() {
        Some(words) => words.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect(),
        None => program.as_os_str().as_bytes().to_vec(),
    };
    let name = program.file_name().unwrap_or_default().as_bytes();
    let mut info = [0; process::SIZE];
    info[process::PID].copy_from_slice(&pid.0.to_le_bytes());
    for (field, text) in [(process::NAME, name), (process::COMMAND_LINE, command_line.trim_ascii_end())] {
        let length = text.len().min(field.len() - 1);
        info[field][..length].copy_from_slice(&text[..length]);
    }
    info
}

fn mapped_files(regions: &[MemoryRegion]) -> Vec<u8> {
    let files: Vec<_> = regions.iter().filter_map(|region| Some((region, mapped_file(region)?))).collect();
    let entries =
        files.iter().flat_map(|(file, _)| [file.range.start.0, file.range.end.0, file.file_offset / PAGE]);
    let words = [files.len() as u64, PAGE].into_iter().chain(entries).flat_map(u64::to_le_bytes);
    words.chain(files.iter().flat_map(|(_, name)| name.iter().copied().chain([0]))).collect()
}
