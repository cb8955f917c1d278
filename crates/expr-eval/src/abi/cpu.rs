//! The registers and memory that a convention works on.

use scry_symbols::Unavailable;
use scry_target_api::{LoadAddress, RegisterId, RegisterView, TargetDescription};

use super::{Home, Kind, Leaf, convention, x86};
use crate::value::storage::read_exact;
use crate::{Context, Error, Machine, Result};

/// A stopped thread's registers, and the memory that it sees.
pub trait Cpu {
    /// The machine's registers.
    fn description(&self) -> &TargetDescription;

    /// How programs use the machine.
    fn machine(&self) -> Machine;

    /// See [`Context::function_pointer`].
    fn function_pointer(&mut self, code: LoadAddress) -> LoadAddress;

    /// A register, or `None` if the target lacks its value.
    fn read_register(&mut self, register: RegisterId) -> Result<Option<Vec<u8>>>;

    /// Changes a register.
    fn write_register(&mut self, register: RegisterId, bytes: &[u8]) -> Result<()>;

    /// Reads exactly `length` bytes.
    fn read_memory(&mut self, address: LoadAddress, length: u64) -> Result<Vec<u8>>;

    /// Writes all of `bytes`.
    fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()>;
}

/// The processor as a context's frame sees it.
pub(super) struct InFrame<'a>(pub &'a mut dyn Context);

impl Cpu for InFrame<'_> {
    fn description(&self) -> &TargetDescription {
        self.0.target()
    }

    fn machine(&self) -> Machine {
        self.0.machine()
    }

    fn function_pointer(&mut self, code: LoadAddress) -> LoadAddress {
        self.0.function_pointer(code)
    }

    fn read_register(&mut self, register: RegisterId) -> Result<Option<Vec<u8>>> {
        self.0.read_register(register)
    }

    fn write_register(&mut self, register: RegisterId, bytes: &[u8]) -> Result<()> {
        self.0.write_register(register, bytes)
    }

    fn read_memory(&mut self, address: LoadAddress, length: u64) -> Result<Vec<u8>> {
        read_exact(self.0, address, length)
    }

    fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        self.0.write_memory(address, bytes)
    }
}

/// Registers by name.
pub(super) trait Registers: Cpu {
    fn view(&self, name: &str) -> Result<RegisterView> {
        self.description().view(name).ok_or_else(|| Error::new(format!("The target has no register {name}.")))
    }

    fn bytes(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for (register, range) in self.view(name)?.parts {
            let whole = self.read_register(register)?;
            bytes.extend(whole.as_ref().and_then(|whole| whole.get(range)).ok_or(Unavailable::NotSaved)?);
        }
        Ok(bytes)
    }

    fn word(&mut self, name: &str) -> Result<u64> {
        let bytes = self.bytes(name)?;
        Ok(self.description().byte_order.decode(&bytes) as u64)
    }

    fn set_word(&mut self, name: &str, word: u64) -> Result<()> {
        self.set_low(name, &word.to_le_bytes())
    }

    /// Sets a register to `low` and zeros. A write that would change nothing is saved.
    fn set_low(&mut self, name: &str, low: &[u8]) -> Result<()> {
        let mut source = low.iter().copied().chain(std::iter::repeat(0));
        for (register, range) in self.view(name)?.parts {
            let old = self.read_register(register)?.ok_or(Unavailable::NotSaved)?;
            let mut new = old.clone();
            new.iter_mut()
                .take(range.end)
                .skip(range.start)
                .zip(&mut source)
                .for_each(|(to, from)| *to = from);
            if new != old {
                self.write_register(register, &new)?;
            }
        }
        Ok(())
    }
}

impl<T: Cpu + ?Sized> Registers for T {}

/// Gathers a result of `size` bytes from the registers that its pieces are in.
pub(super) fn gather(cpu: &mut dyn Cpu, pieces: &[(Leaf, Home)], size: u64) -> Result<Vec<u8>> {
    let mut value = vec![0; size as usize];
    for (piece, home) in pieces {
        let Home::Register(name) = home else { continue };
        let mut bytes =
            if piece.kind == Kind::X87 { x86::read_x87(cpu, name, piece)? } else { cpu.bytes(name)? };
        bytes.resize(piece.size as usize, 0);
        if piece.kind == Kind::Flag {
            bytes[0] &= 1;
        }
        value[piece.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
    }
    Ok(value)
}

/// Puts a result's pieces in their registers.
pub(super) fn scatter(cpu: &mut dyn Cpu, pieces: &[(Leaf, Home)], value: &[u8]) -> Result<()> {
    let convention = convention(cpu.machine())?;
    match pieces.iter().filter(|(piece, _)| piece.kind == Kind::X87).count() {
        0 => {}
        count => x86::push_x87(cpu, count as u64)?,
    }
    pieces.iter().try_for_each(|(piece, home)| match home {
        Home::Register(name) if piece.kind == Kind::X87 => x86::write_x87(cpu, name, piece, value),
        Home::Register(name) => cpu.set_low(name, &convention.widen(piece, value)),
        Home::Stack(_) => Ok(()),
    })
}

impl Leaf {
    /// This piece of `value`. A narrow integer is widened, which code from clang relies on.
    pub(super) fn cut_from(&self, value: &[u8]) -> Vec<u8> {
        let mut bytes = value[self.offset as usize..][..self.size as usize].to_vec();
        let negative = self.kind == Kind::Signed && bytes.last().is_some_and(|top| top & 0x80 != 0);
        bytes.resize(bytes.len().max(4), if negative { 0xff } else { 0 });
        bytes
    }
}
