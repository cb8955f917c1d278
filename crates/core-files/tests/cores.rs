//! Cores of a made-up process, whole and damaged. The black-box tests have the kernel's and GDB's.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_core_files::{ElfCore, write_core};
use scry_target_api::*;

const PID: Pid = Pid(100);
const THREADS: [ThreadId; 2] = [ThreadId { pid: PID, tid: 100 }, ThreadId { pid: PID, tid: 101 }];
const CODE: u64 = 0x1000;
const DATA: u64 = 0x4000;
const HEAP: u64 = 0x5000;
const HEAP_SIZE: u64 = 16 << 20;

struct Process(Arch);

const X86_64: Process = Process(Arch::X86_64);

impl Backend for Process {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    fn detach(&mut self, _: Pid, _: &[(ThreadId, Signal)]) -> Result<()> {
        Ok(())
    }

    fn description(&mut self, _: Pid) -> Result<Arc<TargetDescription>> {
        Ok(Arc::new(KernelLayout::of(self.0).description(true)))
    }

    fn threads(&mut self, _: Pid) -> Result<Vec<ThreadId>> {
        Ok(THREADS.into())
    }

    fn read_register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        let info = self.description(PID)?.registers[register.0].clone();
        let value = match info.name.as_str() {
            "ftag" => 0xffff,
            "zero" => 0,
            "fs" => 0x6b,
            "gs" => 0x63,
            _ => u128::from(thread.tid) + register.0 as u128,
        };
        Ok(Some(ByteOrder::Little.encode(value, info.size)))
    }

    fn read_memory(&mut self, _: Pid, address: LoadAddress, buffer: &mut [u8]) -> Result<usize> {
        buffer.fill(0);
        if address.0 <= HEAP {
            buffer[..0x1000].fill((address.0 >> 12) as u8);
        }
        Ok(buffer.len())
    }

    fn memory_regions(&mut self, _: Pid) -> Result<Vec<MemoryRegion>> {
        let region = |start, end, write: bool, name: Option<&str>, file_offset| MemoryRegion {
            range: LoadAddress(start)..LoadAddress(end),
            permissions: Permissions { read: true, write, execute: !write },
            name: name.map(PathBuf::from),
            file_offset,
        };
        Ok(vec![
            region(CODE, DATA, false, Some("/bin/my café"), 0),
            region(DATA, HEAP, true, Some("/bin/my café"), 0x3000),
            region(HEAP, HEAP + HEAP_SIZE, true, None, 0),
        ])
    }

    fn signal_info(&mut self, _: ThreadId) -> Result<Vec<u8>> {
        Ok(vec![11; 128])
    }

    fn auxiliary_vector(&mut self, _: Pid) -> Result<Vec<u8>> {
        Ok([9, CODE + 0x40, 0, 0]
            .map(|word| ByteOrder::Little.encode(word.into(), self.0.pointer_size()))
            .concat())
    }

    fn executable_path(&mut self, _: Pid) -> Result<PathBuf> {
        Ok("/bin/my café".into())
    }

    fn as_any(&mut self) -> &mut dyn std::any::Any {
        self
    }
}

fn dump(mut process: Process, folder: &Path) -> PathBuf {
    let path = folder.join("core");
    write_core(&mut process, PID, THREADS[1], Some(Signal::SIGSEGV), &path).unwrap();
    path
}

fn read(core: &mut ElfCore, address: u64) -> Vec<u8> {
    core.read_bytes(PID, LoadAddress(address), 4).unwrap()
}

#[test]
fn a_core_of_any_machine_holds_the_whole_process() {
    for arch in [Arch::X86_64, Arch::X86, Arch::Aarch64, Arch::Arm, Arch::Riscv64, Arch::Riscv32] {
        check_round_trip(arch);
    }
}

fn check_round_trip(arch: Arch) {
    let (folder, mut process) = (tempfile::tempdir().unwrap(), Process(arch));
    let path = dump(Process(arch), folder.path());
    assert!(path.metadata().unwrap().blocks() * 512 < HEAP_SIZE / 8, "zeros are holes");
    let mut first = ElfCore::open(&path).unwrap();
    write_core(&mut first, PID, THREADS[1], Some(Signal::SIGSEGV), &path).unwrap();

    for mut core in [first, ElfCore::open(&path).unwrap()] {
        let crash = Stop { thread: THREADS[1], reason: StopReason::Signal(Signal::SIGSEGV) };
        assert_eq!(core.initial_stop().unwrap(), Some(crash));
        assert_eq!((core.warnings(), core.command_line()), (&[][..], Some("/bin/my café")));
        assert_eq!(core.threads(PID).unwrap(), THREADS);
        assert_eq!(core.memory_regions(PID).unwrap(), process.memory_regions(PID).unwrap());
        assert_eq!(core.executable_path(PID).unwrap(), Path::new("/bin/my café"));
        assert_eq!(core.signal_info(THREADS[1]).unwrap(), [11; 128]);
        assert_eq!(core.description(PID).unwrap(), process.description(PID).unwrap());
        for register in (0..process.description(PID).unwrap().registers.len()).map(RegisterId) {
            let expected = process.read_register(THREADS[0], register).unwrap();
            assert_eq!(core.read_register(THREADS[0], register).unwrap(), expected, "{arch:?} {register:?}");
        }
        assert_eq!(read(&mut core, CODE + 0xffe), [1, 1], "code after the first page is left to its file");
        assert_eq!(read(&mut core, HEAP - 2), [4, 4, 5, 5]);
        assert_eq!(read(&mut core, HEAP + HEAP_SIZE - 1), [0]);
    }
}

#[test]
fn a_truncated_core_gives_what_it_has() {
    let folder = tempfile::tempdir().unwrap();
    let path = dump(X86_64, folder.path());
    let cut_to = |length| fs::File::options().write(true).open(&path).unwrap().set_len(length).unwrap();
    cut_to(path.metadata().unwrap().len() - HEAP_SIZE + 1);
    let mut core = ElfCore::open(&path).unwrap();
    assert!(core.warnings()[0].contains("truncated"));
    assert_eq!(read(&mut core, HEAP - 2), [4, 4, 5]);
    cut_to(1500);
    assert_eq!(ElfCore::open(&path).unwrap().threads(PID).unwrap(), [THREADS[1]]);
    cut_to(400);
    assert!(ElfCore::open(&path).unwrap_err().to_string().contains("truncated"));
}

#[test]
fn other_files_are_refused_by_name() {
    let refusal = |path: &Path| ElfCore::open(path).unwrap_err().to_string();
    assert!(refusal(&std::env::current_exe().unwrap()).contains("is not a core dump"));
    assert!(refusal(Path::new(env!("CARGO_MANIFEST_PATH"))).contains("file format not recognized"));
    assert!(refusal(Path::new("/")).contains("not a regular file"));
}

#[test]
fn corrupt_headers_and_notes_never_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = dump(X86_64, folder.path());
    let original = fs::read(&path).unwrap()[..0x3000].to_vec();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut opened = 0;
    for _ in 0..1000 {
        let mut bytes = original.clone();
        let start = rng.usize(..1000);
        bytes[start..start + rng.usize(1..9)].fill(rng.choice([0, 0x7f, 0xff]).unwrap());
        fs::write(&path, bytes).unwrap();
        let Ok(mut core) = ElfCore::open(&path) else { continue };
        opened += 1;
        for region in core.memory_regions(PID).unwrap() {
            read(&mut core, region.range.start.0);
        }
    }
    assert!(opened > 500, "most damage leaves something to read");
}
