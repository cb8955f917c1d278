//! The notes of a new core.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use object::elf::{self, ELF_NOTE_CORE, ELF_NOTE_LINUX};
use scry_target_api::{
    Arch, Area, Backend, ByteOrder, KernelLayout, MemoryRegion, Pid, RegisterId, Result, Signal, ThreadId,
    i386,
};

use super::usage::mapped_file;
use crate::elf::layout::{PAGE, ProcessInfo, Status, register_notes};

/// No area that we write is larger.
const AREA_CAPACITY: usize = 1024;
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
    let (mut notes, arch) = (Vec::new(), backend.description(pid)?.arch);
    append(&mut notes, ELF_NOTE_CORE, elf::NT_PRPSINFO, &process_info(backend, pid, arch));
    if let Ok(vector) = backend.auxiliary_vector(pid) {
        append(&mut notes, ELF_NOTE_CORE, elf::NT_AUXV, &vector);
    }
    append(&mut notes, ELF_NOTE_CORE, elf::NT_FILE, &mapped_files(regions, arch.pointer_size()));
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
    let (layout, status) = (KernelLayout::of(theirs.arch), Status::of(theirs.arch));
    // Only the areas of which the backend has some register.
    let mut areas: [Option<Vec<u8>>; Area::ALL.len()] = Default::default();
    for (index, register) in layout.description(true).registers.iter().enumerate() {
        let (Some(id), Some(area)) = (theirs.by_name(&register.name), layout.area(RegisterId(index))) else {
            continue;
        };
        let Some(mut value) = backend.read_register(thread, id)? else { continue };
        value.resize(register.size, 0);
        let bytes = areas[area as usize].get_or_insert_with(|| vec![0; AREA_CAPACITY]);
        layout.write(RegisterId(index), bytes, &value);
    }
    let mut general = areas[Area::General as usize].take().unwrap_or_default();
    general.resize(layout.general_size(), 0);

    let mut body = vec![0; status.size];
    body[Status::SIGNAL] = signal.map_or(0, |signal| signal.0);
    body[status.tid].copy_from_slice(&(thread.tid as u32).to_le_bytes());
    body[status.registers.end] = areas[Area::Extended as usize].is_some().into();
    body[status.registers].copy_from_slice(&general);
    append(notes, ELF_NOTE_CORE, elf::NT_PRSTATUS, &body);

    for &(kind, area, size) in register_notes(theirs.arch) {
        let Some(mut body) = areas[area as usize].as_ref().map(|bytes| bytes[..size].to_vec()) else {
            continue;
        };
        match kind {
            elf::NT_X86_XSTATE if theirs.by_name("ymm0h").is_none() => continue,
            elf::NT_X86_XSTATE => body[XSAVE_ENABLED.0] = XSAVE_ENABLED.1,
            elf::NT_386_TLS => body = i386::segment_descriptors(&general, &body),
            _ => {}
        }
        append(notes, if kind == elf::NT_FPREGSET { ELF_NOTE_CORE } else { ELF_NOTE_LINUX }, kind, &body);
    }
    Ok(())
}

fn process_info(backend: &mut dyn Backend, pid: Pid, arch: Arch) -> Vec<u8> {
    let program = backend.executable_path(pid).unwrap_or_default();
    let words = backend.capabilities().native.then(|| fs::read(format!("/proc/{pid}/cmdline")).ok());
    let command_line = match words.flatten() {
        Some(words) => words.iter().map(|&byte| if byte == 0 { b' ' } else { byte }).collect(),
        None => program.as_os_str().as_bytes().to_vec(),
    };
    let name = program.file_name().unwrap_or_default().as_bytes();
    let layout = ProcessInfo::of(arch);
    let mut info = vec![0; layout.command_line.end];
    info[layout.pid].copy_from_slice(&pid.0.to_le_bytes());
    for (field, text) in [(layout.name, name), (layout.command_line, command_line.trim_ascii_end())] {
        let length = text.len().min(field.len() - 1);
        info[field][..length].copy_from_slice(&text[..length]);
    }
    info
}

fn mapped_files(regions: &[MemoryRegion], word: usize) -> Vec<u8> {
    let files: Vec<_> = regions.iter().filter_map(|region| Some((region, mapped_file(region)?))).collect();
    let entries =
        files.iter().flat_map(|(file, _)| [file.range.start.0, file.range.end.0, file.file_offset / PAGE]);
    let words = [files.len() as u64, PAGE]
        .into_iter()
        .chain(entries)
        .flat_map(|value| ByteOrder::Little.encode(value.into(), word));
    words.chain(files.iter().flat_map(|(_, name)| name.iter().copied().chain([0]))).collect()
}
