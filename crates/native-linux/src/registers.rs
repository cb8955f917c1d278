//! A stopped thread's registers. `arch` adds what is particular to a processor.

use std::io;

use scry_target_api::{Arch, Area, ByteOrder, LoadAddress, RegisterId, arm};

use crate::arch::{self, Abi};
use crate::ptrace::{self, Tid};

/// Above the size of any kind of process's general area.
const GENERAL_CAPACITY: usize = 512;

/// Reads are cached, and writes go straight to the kernel, which may refuse or adjust them.
pub(crate) struct Registers {
    pub(crate) tid: Tid,
    /// The kind of its process. If that is not known yet, the first read tells.
    abi: Option<&'static Abi>,
    areas: [Option<Vec<u8>>; Area::ALL.len()],
}

impl Registers {
    pub(crate) fn new(tid: Tid, abi: Option<&'static Abi>) -> Registers {
        Registers { tid, abi, areas: Default::default() }
    }

    /// Empties the cache, because the thread has run.
    pub(crate) fn forget(&mut self) {
        self.areas = Default::default();
    }

    pub(crate) fn abi(&mut self) -> io::Result<&'static Abi> {
        if self.abi.is_none() {
            self.fetch(Area::General)?;
        }
        self.abi.ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(crate) fn fetch(&mut self, area: Area) -> io::Result<&[u8]> {
        let bytes = match self.areas[area as usize].take() {
            Some(bytes) => bytes,
            None if area == Area::General => self.load_general()?,
            None => self.load(area)?,
        };
        Ok(self.areas[area as usize].insert(bytes))
    }

    /// The kernel lays the registers out for the code that the thread runs at the moment.
    fn load_general(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = ptrace::register_set(self.tid, ptrace::NT_PRSTATUS, GENERAL_CAPACITY)?;
        let fits = |abi: &&Abi| abi.layout().general_size() == bytes.len();
        let abi = self.abi.or_else(|| arch::ABIS.into_iter().find(fits)).filter(fits);
        let mixed = || io::Error::other("it runs code of another word size than its process");
        let abi = *self.abi.insert(abi.ok_or_else(mixed)?);
        // Entering Thumb code, the kernel leaves in the pc the low bit of the pointer that led there.
        if abi.arch == Arch::Arm {
            bytes[abi.pc * 4] &= !1;
        }
        Ok(bytes)
    }

    pub(crate) fn store(&mut self, area: Area, bytes: &[u8]) -> io::Result<()> {
        let note = arch::note(self.abi()?, area).ok_or(io::ErrorKind::Unsupported)?;
        self.forget();
        ptrace::set_register_set(self.tid, note, bytes)
    }

    /// A word of the general area.
    pub(crate) fn word(&mut self, index: usize) -> io::Result<u64> {
        let size = self.abi()?.arch.pointer_size();
        Ok(ByteOrder::Little.decode(&self.fetch(Area::General)?[index * size..][..size]) as u64)
    }

    pub(crate) fn set_word(&mut self, index: usize, value: u64) -> io::Result<()> {
        let arch = self.abi()?.arch;
        let size = arch.pointer_size();
        let patch = |general: &mut Vec<u8>| {
            general[index * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        };
        if arch == Arch::X86_64 {
            ptrace::poke_user(self.tid, index * size, value)?;
            self.areas[Area::General as usize].iter_mut().for_each(patch);
            return Ok(());
        }
        let mut general = self.fetch(Area::General)?.to_vec();
        patch(&mut general);
        self.store(Area::General, &general)
    }

    pub(crate) fn read(&mut self, register: RegisterId) -> io::Result<Option<Vec<u8>>> {
        let layout = self.abi()?.layout();
        let Some(area) = layout.area(register) else { return Ok(None) };
        Ok(layout.read(register, self.fetch(area)?))
    }

    pub(crate) fn write(&mut self, register: RegisterId, value: &[u8]) -> io::Result<()> {
        let layout = self.abi()?.layout();
        let area = layout.area(register).ok_or(io::ErrorKind::InvalidInput)?;
        let mut bytes = self.fetch(area)?.to_vec();
        layout.write(register, &mut bytes, value).ok_or(io::ErrorKind::InvalidInput)?;
        let abi = self.abi()?;
        if area == Area::General && abi.arch == Arch::X86_64 {
            let words = bytes.as_chunks().0.iter().zip(self.fetch(area)?.as_chunks::<8>().0);
            let mut changed = words.enumerate().filter(|(_, (new, old))| new != old);
            // The kernel takes the words up to the pc as they are, so the cache can be kept.
            match (changed.next().map(|(index, (new, _))| (index, *new)), changed.next()) {
                (None, _) => return Ok(()),
                (Some((index, new)), None) if index <= abi.pc => {
                    return self.set_word(index, u64::from_le_bytes(new));
                }
                _ => {}
            }
        }
        self.store(area, &bytes)
    }

    /// Fills the cache, for a thread that is about to be out of reach.
    pub(crate) fn fetch_all(&mut self) -> io::Result<()> {
        for area in Area::ALL {
            // A machine need not have the others.
            if let (Area::General, Err(error)) = (area, self.fetch(area)) {
                return Err(error);
            }
        }
        Ok(())
    }

    pub(crate) fn save(&mut self) -> io::Result<Vec<u8>> {
        let mut saved = self.fetch(Area::General)?.to_vec();
        saved.extend(self.save_extended()?);
        Ok(saved)
    }

    pub(crate) fn restore(&mut self, saved: &[u8]) -> io::Result<()> {
        let parts = saved.split_at_checked(self.abi()?.layout().general_size());
        let (general, extended) = parts.ok_or(io::ErrorKind::InvalidInput)?;
        self.restore_extended(extended)?;
        self.store(Area::General, general)
    }

    pub(crate) fn pc(&mut self) -> io::Result<LoadAddress> {
        let pc = self.abi()?.pc;
        self.word(pc).map(LoadAddress)
    }

    pub(crate) fn set_pc(&mut self, pc: LoadAddress) -> io::Result<()> {
        let index = self.abi()?.pc;
        self.set_word(index, pc.0)
    }

    pub(crate) fn is_thumb(&mut self) -> io::Result<bool> {
        let abi = self.abi()?;
        Ok(abi.arch == Arch::Arm && self.word(abi.pc + 1)? & arm::THUMB != 0)
    }

    /// Negative for an error, while a high address of a 32-bit process stays positive.
    pub(crate) fn syscall_result(&mut self) -> io::Result<i64> {
        let abi = self.abi()?;
        let result = self.word(abi.result)?;
        let is_narrow_error = abi.is_32_bit() && (-4095..0).contains(&(result as i32));
        Ok(if is_narrow_error { (result as i32).into() } else { result as i64 })
    }

    /// Sets up a system call, to be made by the [`Abi::syscall`] at `instruction`.
    pub(crate) fn prepare_syscall(
        &mut self,
        instruction: LoadAddress,
        number: u32,
        arguments: &[u64],
    ) -> io::Result<()> {
        let abi = self.abi()?;
        self.cancel_syscall()?;
        self.jump_to_syscall(instruction)?;
        self.set_word(abi.number, number.into())?;
        abi.arguments.iter().zip(arguments).try_for_each(|(&index, &value)| self.set_word(index, value))
    }

    /// Puts a thread whose system call was cancelled back on the instruction that made it.
    pub(crate) fn rewind_syscall(&mut self, number: u32) -> io::Result<()> {
        let (index, instruction) = (self.abi()?.number, self.pc()? - self.syscall_length()?);
        self.set_pc(instruction)?;
        self.set_word(index, number.into())
    }
}
