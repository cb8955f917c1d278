//! A chip's peripherals, for commands and as names in expressions.

use std::path::Path;

use scry_expr_eval::Value;

use super::{Chip, PeripheralRegister};
use crate::{Debugger, Error, Result};

impl Debugger {
    /// Takes the chip's peripherals from a CMSIS-SVD file, or with `None` forgets them.
    pub fn describe_chip(&mut self, path: Option<&Path>) -> Result<()> {
        let read = |path: &Path| {
            let chip = Chip::parse(path, &super::read_file(path)?);
            chip.map_err(|why| Error::Other(format!("{}: {why}.", path.display())))
        };
        self.target.board.chip = path.map(read).transpose()?;
        self.target.forget_state();
        Ok(())
    }

    /// The chip that has been described.
    pub fn chip(&self) -> Option<&Chip> {
        self.target.board.chip.as_ref()
    }

    /// Reads a register, with one access of its own size.
    pub fn read_peripheral_register(&mut self, register: &PeripheralRegister) -> Result<u64> {
        self.target.link()?;
        self.target.read_integer(register.address, register.layout.size as usize)
    }

    /// The peripheral with this name, as a structure of its registers.
    pub(crate) fn peripheral_value(&self, name: &str) -> Option<Value> {
        let peripheral = self.chip()?.peripherals.iter().find(|peripheral| peripheral.name == name)?;
        Some(Value::in_memory(peripheral.ty.clone(), peripheral.base))
    }
}
