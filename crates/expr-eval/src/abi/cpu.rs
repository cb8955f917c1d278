//! The registers and memory that a convention works on.

use scry_symbols::Unavailable;
use scry_target_api::{LoadAddress, RegisterId, TargetDescription};

use super::{Home, Kind, Leaf};
use crate::value::storage::read_exact;
use crate::{Context, Error, Result};

/// A stopped thread's registers, and the memory that it sees.
pub trait Cpu {
    /// The machine.
    fn description(&self) -> &TargetDescription;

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
    fn named(&mut self, name: &str) -> Result<(RegisterId, Vec<u8>)> {
        let view = self.description().view(name);
        let (register, _) =
            view.ok_or_else(|| Error::new(format!("The target has no register {name}.")))?.parts[0];
        Ok((register, self.read_register(register)?.ok_or(Unavailable::NotSaved)?))
    }

    fn word(&mut self, name: &str) -> Result<u64> {
        let (_, bytes) = self.named(name)?;
        Ok(self.description().byte_order.decode(&bytes) as u64)
    }

    fn set_word(&mut self, name: &str, word: u64) -> Result<()> {
        self.set_low(name, &word.to_le_bytes())
    }

    /// Sets a register to `low` and zeros. A write that would change nothing is saved.
    fn set_low(&mut self, name: &str, low: &[u8]) -> Result<()> {
        let ((register, old), mut new) = (self.named(name)?, low.to_vec());
        new.resize(old.len(), 0);
        if new == old { Ok(()) } else { self.write_register(register, &new) }
    }

    /// Gathers a value of `size` bytes from the registers that its pieces are in.
    fn gather(&mut self, pieces: &[(Leaf, Home)], size: u64) -> Result<Vec<u8>> {
        let mut value = vec![0; size as usize];
        for (piece, home) in pieces {
            let Home::Register(name) = home else { continue };
            let (_, mut bytes) = self.named(name)?;
            bytes.resize(piece.size as usize, 0);
            if piece.kind == Kind::Flag {
                bytes[0] &= 1;
            }
            value[piece.offset as usize..][..bytes.len()].copy_from_slice(&bytes);
        }
        Ok(value)
    }
}

impl<T: Cpu + ?Sized> Registers for T {}

impl Leaf {
    /// This piece of `value`. A narrow integer is widened, which code from clang relies on.
    pub(super) fn cut_from(&self, value: &[u8]) -> Vec<u8> {
        let mut bytes = value[self.offset as usize..][..self.size as usize].to_vec();
        let negative = self.kind == Kind::Signed && bytes.last().is_some_and(|top| top & 0x80 != 0);
        bytes.resize(bytes.len().max(4), if negative { 0xff } else { 0 });
        bytes
    }
}
