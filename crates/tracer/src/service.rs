//! The tracer's end: carries out requests until the debugger goes.

use std::io;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use scry_target_api::{Backend, MemoryRegion, RegisterGroup, RegisterId, Result, ThreadId};
use serde::Serialize;

use crate::wire::{Failure, Region, Registers, Request, Wire};

/// Serves a [`Tracer`](crate::Tracer) until its socket closes. The backend is dropped before this end is closed.
pub fn serve(socket: UnixStream, mut backend: Box<dyn Backend>) {
    let mut wire = Wire::new(socket);
    if wire.send(&backend.capabilities()).is_ok() {
        while wire.receive().and_then(|request| carry_out(request, &mut *backend, &mut wire)).is_ok() {}
    }
    drop(backend);
}

fn answer(wire: &mut Wire, outcome: Result<impl Serialize>) -> io::Result<()> {
    wire.send(&outcome.map_err(Failure::from))
}

fn carry_out(request: Request, backend: &mut dyn Backend, wire: &mut Wire) -> io::Result<()> {
    use Request::*;
    match request {
        Attach(pid) => answer(wire, backend.attach(pid)),
        Detach(pid, signals) => answer(wire, backend.detach(pid, &signals)),
        Kill(pid) => answer(wire, backend.kill(pid)),
        Description(pid) => answer(wire, backend.description(pid).map(std::sync::Arc::unwrap_or_clone)),
        Threads(pid) => answer(wire, backend.threads(pid)),
        ThreadName(thread) => answer(wire, Ok(backend.thread_name(thread))),
        Resume(resume) => answer(wire, backend.resume(&resume)),
        Interrupt(thread) => answer(wire, backend.interrupt(thread)),
        Wait(timeout) => {
            let timeout = if wire.has_more() { Some(Duration::ZERO) } else { timeout };
            let events = backend.wait(Some(wire.fd()), timeout);
            answer(wire, events)
        }
        Wake => Ok(()),
        SetNonStop(non_stop) => answer(wire, backend.set_non_stop(non_stop)),
        SetStopFilter(filter) => answer(wire, backend.set_stop_filter(&filter)),
        SetCloneStop(thread, stops) => answer(wire, backend.set_clone_stop(thread, stops)),
        ReadRegisters(thread, register) => answer(wire, read_registers(backend, thread, register)),
        WriteRegisters(thread, values) => answer(wire, backend.write_registers(thread, &values)),
        SaveRegisters(thread) => answer(wire, backend.save_registers(thread)),
        RestoreRegisters(thread, saved) => answer(wire, backend.restore_registers(thread, &saved)),
        ReadMemory(pid, address, length) => answer(wire, backend.read_bytes(pid, address, length)),
        WriteMemory(pid, address, bytes) => answer(wire, backend.write_memory(pid, address, &bytes)),
        MemoryRegions(pid) => {
            answer(wire, backend.memory_regions(pid).map(|all| Vec::from_iter(all.into_iter().map(fields))))
        }
        AllocateMemory(pid, size, allowed) => answer(wire, backend.allocate_memory(pid, size, allowed)),
        FreeMemory(pid, address) => answer(wire, backend.free_memory(pid, address)),
        SetTrapForm(pid, address, form) => {
            backend.set_trap_form(pid, address, form);
            answer(wire, Ok(()))
        }
        InsertBreakpoint(pid, address, kind) => answer(wire, backend.insert_breakpoint(pid, address, kind)),
        RemoveBreakpoint(pid, address, kind) => answer(wire, backend.remove_breakpoint(pid, address, kind)),
        InsertWatchpoint(pid, watchpoint) => answer(wire, backend.insert_watchpoint(pid, watchpoint)),
        RemoveWatchpoint(pid, watchpoint) => answer(wire, backend.remove_watchpoint(pid, watchpoint)),
        NoteDetour(pid, detour) => answer(wire, backend.note_detour(pid, &detour)),
        NoteCall(thread, call) => answer(wire, backend.note_call(thread, call)),
        SignalInfo(thread) => answer(wire, backend.signal_info(thread)),
        SetSignalInfo(thread, info) => answer(wire, backend.set_signal_info(thread, &info)),
        BlocksFaultHandler(pid) => answer(wire, Ok(backend.blocks_fault_handler(pid))),
        AuxiliaryVector(pid) => answer(wire, backend.auxiliary_vector(pid)),
        DyldInfo(pid) => answer(wire, backend.dyld_info(pid)),
        ExecutablePath(pid) => answer(wire, backend.executable_path(pid).map(PathBuf::into_os_string)),
        LocalFile(pid, path) => {
            answer(wire, backend.local_file(pid, path.as_ref(), None).map(PathBuf::into_os_string))
        }
    }
}

fn fields(MemoryRegion { range, permissions, name, file_offset }: MemoryRegion) -> Region {
    (range, permissions, name.map(PathBuf::into_os_string), file_offset)
}

/// Whoever wants one general register soon wants the others.
fn read_registers(backend: &mut dyn Backend, thread: ThreadId, wanted: RegisterId) -> Result<Registers> {
    let mut values = vec![(wanted, backend.read_register(thread, wanted)?)];
    let description = backend.description(thread.pid)?;
    for (index, register) in description.registers.iter().enumerate() {
        if register.group == RegisterGroup::General {
            values.push((RegisterId(index), backend.read_register(thread, RegisterId(index))?));
        }
    }
    Ok(values)
}
