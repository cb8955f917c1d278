//! Minidumps: those of Windows and Wine, and those that Breakpad, Crashpad and LLDB write on Linux.

mod context;
mod memory;
mod streams;

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_target_api::{
    Backend, ByteOrder, Capabilities, Error, Exception, Image, ImageId, LoadAddress, MemoryRegion, Os, Pid,
    Placement, RegisterId, Result, Signal, Stop, StopReason, TargetDescription, ThreadId,
};

use self::context::{Form, Registers};
use self::memory::Memory;
use self::streams::{Streams, number};
use crate::pieces::Pieces;

const MOST_MODULES: usize = 10_000;
/// In place of an exception's code, from Breakpad and from Crashpad: the program asked for the dump.
const REQUESTED: [u32; 2] = [u32::MAX, 0x0517_a7ed];

/// A minidump. Memory that it omits reads as absent.
#[derive(Debug)]
pub struct Minidump {
    /// Read rather than mapped, so that a file that shrinks cannot raise SIGBUS.
    pieces: Pieces,
    folder: PathBuf,
    pid: Pid,
    registers: Registers,
    threads: Vec<Thread>,
    crash: Option<Crash>,
    images: Vec<Image>,
    memory: Memory,
    is_full: bool,
    regions: Vec<MemoryRegion>,
    command_line: Option<String>,
    auxiliary_vector: Vec<u8>,
    warnings: Vec<String>,
}

#[derive(Debug, Default)]
struct Thread {
    tid: u64,
    name: Option<String>,
    environment_block: u64,
    context: Vec<u8>,
}

/// On Linux the exception's code is a signal, and its address is the one that faulted.
#[derive(Debug)]
struct Crash {
    tid: u64,
    exception: Exception,
    /// On Linux, `si_code`.
    flags: u32,
}

impl Minidump {
    /// Whether a file starts as a minidump does.
    pub fn is_at(path: &Path) -> bool {
        let mut start = [0; 4];
        path.is_file()
            && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *streams::SIGNATURE
    }

    /// Opens a dump. A damaged one gives what it can, and says so in [`Minidump::warnings`].
    pub fn open(path: &Path) -> Result<Minidump> {
        let os_error = |source| Error::Os { context: path.display().to_string(), source };
        let refusal =
            |why: &str| Error::Other(format!("Cannot read the minidump \"{}\": {why}.", path.display()));
        let file = File::open(path).map_err(os_error)?;
        let length = file.metadata().map_err(os_error)?.len();
        let streams = Streams::new(&file, length).ok_or_else(|| refusal("it has no signature"))?;

        let entries = streams.list::<48>(streams::THREADS);
        let mut threads = threads(&streams, &entries);
        let crash = crash(&streams, &mut threads);
        let form = threads.iter().find_map(|thread| Form::of_context(&thread.context));
        let system = Some(streams.stream(streams::SYSTEM)).filter(|system| system.len() >= 24);
        let os = match system.as_ref().map(|system| number(system, 20, 4)) {
            Some(0..=3) => Os::Windows,
            // The second is Android.
            Some(0x8201 | 0x8203) => Os::Linux,
            Some(_) => return Err(refusal("it is of neither Windows nor Linux")),
            None if streams.stream(streams::LINUX_MAPS).is_empty() => Os::Windows,
            None => Os::Linux,
        };
        let form = form.or(system.and_then(|system| Form::of_processor(number(&system, 0, 2))));
        let registers = form.map(|form| Registers::new(form, os));
        let listed = threads.len();
        threads
            .retain(|thread| registers.as_ref().is_some_and(|registers| registers.has_pc(&thread.context)));
        let registers = registers.filter(|_| !threads.is_empty()).ok_or_else(|| {
            refusal(match streams.is_damaged.get() {
                true => "it is truncated or damaged, and no thread is left",
                false => "it holds no thread of an x86, x64, ARM or ARM64 processor",
            })
        })?;

        let pid = process_id(&streams).unwrap_or(Pid(threads[0].tid as u32));
        // On Linux the first thread has the process's id.
        threads.sort_by_key(|thread| thread.tid != u64::from(pid.0));
        let mut images = images(&streams, os);
        let regions = memory::regions(&streams, &images);
        images.iter_mut().for_each(|image| memory::extend_to_mappings(image, &regions));
        let memory = Memory::read(&streams, entries.iter().map(|entry| &entry[24..40]));
        let command_line =
            String::from_utf8_lossy(&streams.stream(streams::LINUX_COMMAND_LINE)).replace('\0', " ");
        let mut dump = Minidump {
            folder: path.parent().unwrap_or(path).to_owned(),
            pid,
            crash: crash.filter(|crash| threads.iter().any(|thread| thread.tid == crash.tid)),
            is_full: !streams.stream(streams::FULL_MEMORY).is_empty(),
            regions,
            command_line: Some(command_line.trim_end().to_owned()).filter(|line| !line.is_empty()),
            auxiliary_vector: streams.stream(streams::LINUX_AUXV),
            warnings: Vec::new(),
            pieces: Pieces::new(file.try_clone().map_err(os_error)?),
            registers,
            threads,
            images,
            memory,
        };
        if streams.is_damaged.get() {
            dump.warnings.push("The minidump is truncated or damaged, so parts of it are missing.".into());
        }
        if let lost @ 1.. = listed - dump.threads.len() {
            dump.warnings.push(format!("The minidump has no registers for {lost} of its {listed} threads."));
        }
        Ok(dump)
    }

    /// What is wrong with the file.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The program's command line, or else its path.
    pub fn command_line(&self) -> Option<&str> {
        self.command_line.as_deref().or_else(|| self.images.first()?.path.to_str())
    }

    /// How many bytes of memory it holds, unless it was meant to hold all.
    pub fn partial_size(&self) -> Option<u64> {
        (!self.is_full).then(|| self.memory.size())
    }

    fn thread(&self, id: ThreadId) -> Result<&Thread> {
        self.threads.iter().find(|thread| thread.tid == id.tid).ok_or(Error::NoThread(id))
    }

    fn crash_of(&self, thread: ThreadId, os: Os) -> Option<&Crash> {
        self.crash.as_ref().filter(|crash| {
            let is_real = !REQUESTED.contains(&crash.exception.code) && crash.exception.code != 0;
            is_real && crash.tid == thread.tid && self.registers.description.os == os
        })
    }
}

fn threads(streams: &Streams<'_>, entries: &[[u8; 48]]) -> Vec<Thread> {
    let mut seen = HashSet::new();
    let names: HashMap<_, _> = (streams.list::<12>(streams::THREAD_NAMES).iter())
        .map(|entry| (number(entry, 0, 4), number(entry, 4, 8)))
        .collect();
    let thread = |entry: &[u8; 48]| {
        let tid = number(entry, 0, 4);
        let name = names.get(&tid).map(|&name| streams.string(name)).filter(|name| !name.is_empty());
        Thread { tid, name, environment_block: number(entry, 16, 8), context: streams.located(entry, 40) }
    };
    entries.iter().filter(|entry| seen.insert(number(*entry, 0, 4))).map(thread).collect()
}

/// The list of threads has the one that crashed in its handler, so this puts it back where it crashed.
fn crash(streams: &Streams<'_>, threads: &mut Vec<Thread>) -> Option<Crash> {
    let stream = streams.stream(streams::EXCEPTION);
    let (tid, exception) = (number(&stream, 0, 4), Exception::parse(stream.get(8..160)?, 8)?);
    let context = streams.located(&stream, 160);
    if Form::of_context(&context).is_some() {
        // Wine gives these to the thread that writes the dump too, whose own are then unknown.
        let copies = threads.iter_mut().filter(|thread| thread.tid != tid && thread.context == context);
        copies.for_each(|thread| thread.context.clear());
        match threads.iter_mut().find(|thread| thread.tid == tid) {
            Some(thread) => thread.context = context,
            None => threads.insert(0, Thread { tid, context, ..Thread::default() }),
        }
    }
    Some(Crash { tid, exception, flags: number(&stream, 12, 4) as u32 })
}

/// The executable comes first.
fn images(streams: &Streams<'_>, os: Os) -> Vec<Image> {
    let image = |(entry, index): (&[u8; 108], usize)| {
        let (size, record) = (number(entry, 8, 4), streams.located(entry, 76));
        let pdb = record.strip_prefix(b"RSDS").and_then(|rest| rest.first_chunk::<20>()).copied();
        let id = match os {
            Os::Windows => {
                Some(ImageId::Pe { timestamp: number(entry, 16, 4) as u32, size: size as u32, pdb })
            }
            _ => (record.strip_prefix(b"LEpB").or(pdb.as_ref().map(|pdb| &pdb[..16])))
                .filter(|id| id.iter().any(|&byte| byte != 0))
                .map(|id| ImageId::Build(id.to_vec())),
        };
        let (path, base) = (streams.string(number(entry, 20, 4)).into(), LoadAddress(number(entry, 0, 8)));
        Image { path, placement: Placement::Base(base), size: Some(size), id, is_executable: index == 0 }
    };
    streams.list(streams::MODULES).iter().zip(0..MOST_MODULES).map(image).collect()
}

fn process_id(streams: &Streams<'_>) -> Option<Pid> {
    let miscellany = streams.stream(streams::MISCELLANY);
    if number(&miscellany, 4, 4) & 1 == 1 {
        return Some(Pid(number(&miscellany, 8, 4) as u32));
    }
    let status = String::from_utf8_lossy(&streams.stream(streams::LINUX_STATUS)).into_owned();
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).map(Pid)
}

impl Backend for Minidump {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn lost(&self) -> Option<&str> {
        self.pieces.lost()
    }

    fn initial_stop(&mut self) -> Result<Option<Stop>> {
        let tid = self.crash.as_ref().map_or(self.threads[0].tid, |crash| crash.tid);
        let thread = ThreadId { pid: self.pid, tid };
        let of_linux =
            |crash: &Crash| Signal::all().find(|signal| u32::from(signal.0) == crash.exception.code);
        let signal = self.exception(thread).map(|exception| exception.signal());
        let signal = signal.or_else(|| self.crash_of(thread, Os::Linux).and_then(of_linux));
        Ok(Some(Stop { thread, reason: signal.map_or(StopReason::Interrupted, StopReason::Signal) }))
    }

    fn detach(&mut self, _pid: Pid, _signals: &[(ThreadId, Signal)]) -> Result<()> {
        Ok(())
    }

    fn description(&mut self, _pid: Pid) -> Result<Arc<TargetDescription>> {
        Ok(Arc::clone(&self.registers.description))
    }

    fn threads(&mut self, pid: Pid) -> Result<Vec<ThreadId>> {
        Ok(self.threads.iter().map(|thread| ThreadId { pid, tid: thread.tid }).collect())
    }

    fn thread_name(&mut self, thread: ThreadId) -> Option<String> {
        self.thread(thread).ok()?.name.clone()
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        Ok(self.registers.read(&self.thread(thread)?.context, register))
    }

    fn read_memory(&mut self, _pid: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        self.pieces.read(address, buffer, |address| self.memory.locate(address))
    }

    fn memory_regions(&mut self, _pid: Pid) -> Result<Vec<MemoryRegion>> {
        let regions = Some(self.regions.clone()).filter(|regions| !regions.is_empty());
        regions.ok_or_else(|| Error::Other("This minidump has no map of the process's memory.".into()))
    }

    /// The start of `siginfo_t`: the signal, `errno`, the code and, after any padding, the address.
    fn signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        // Only a fault has a code above 0. LLDB writes none, and the pc for the address.
        let fault = self.crash_of(thread, Os::Linux).filter(|crash| crash.flags.cast_signed() > 0);
        let crash = fault
            .ok_or_else(|| Error::Other("The minidump has no signal information for this thread.".into()))?;
        let word = self.registers.description.arch.pointer_size();
        let mut info = [crash.exception.code, 0, crash.flags].map(u32::to_le_bytes).concat();
        info.resize(8 + word, 0);
        info.extend(ByteOrder::Little.encode(crash.exception.address.0.into(), 128 - info.len()));
        Ok(info)
    }

    fn exception(&mut self, thread: ThreadId) -> Option<Exception> {
        Some(self.crash_of(thread, Os::Windows)?.exception.clone())
    }

    fn omits_memory(&self) -> bool {
        !self.is_full
    }

    fn environment_block(&mut self, thread: ThreadId) -> Result<LoadAddress> {
        let block = Some(LoadAddress(self.thread(thread)?.environment_block)).filter(|block| block.0 != 0);
        block.ok_or_else(|| Error::Other("The minidump does not say where this thread's TEB is.".into()))
    }

    fn auxiliary_vector(&mut self, _pid: Pid) -> Result<Vec<u8>> {
        let vector = Some(self.auxiliary_vector.clone()).filter(|vector| !vector.is_empty());
        vector.ok_or(Error::Unsupported("the auxiliary vector"))
    }

    fn images(&mut self, _pid: Pid) -> Result<Vec<Image>> {
        Ok(self.images.clone())
    }

    fn executable_path(&mut self, _pid: Pid) -> Result<PathBuf> {
        Ok(self.images.first().ok_or(Error::Other("The minidump lists no modules.".into()))?.path.clone())
    }

    /// A dump often comes with the files that it needs.
    fn local_file(&mut self, _pid: Pid, path: &Path, _build_id: Option<&[u8]>) -> Result<PathBuf> {
        Ok(self.folder.join(Image::name_in(path)))
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}
