//! A thread's own registers, as a calling convention wants them.

use std::sync::Arc;

use scry_expr_eval::{Call, Cpu, Machine, Result};
use scry_target_api::{LoadAddress, RegisterId, TargetDescription};

use crate::ThreadNumber;
use crate::target::Target;

pub(super) struct ThreadCpu<'a> {
    target: &'a mut Target,
    thread: ThreadNumber,
    description: Arc<TargetDescription>,
}

impl<'a> ThreadCpu<'a> {
    pub(super) fn new(target: &'a mut Target, thread: ThreadNumber) -> crate::Result<Self> {
        Ok(ThreadCpu { description: target.description()?, target, thread })
    }
}

impl Target {
    /// An integer argument of the function whose first instruction `thread` is at.
    pub(crate) fn argument(&mut self, thread: ThreadNumber, index: usize) -> crate::Result<u64> {
        Ok(Call::argument(&mut ThreadCpu::new(self, thread)?, index)?)
    }
}

impl Cpu for ThreadCpu<'_> {
    fn description(&self) -> &TargetDescription {
        &self.description
    }

    fn machine(&self) -> Machine {
        self.target.machine()
    }

    fn function_pointer(&mut self, code: LoadAddress) -> LoadAddress {
        self.target.function_pointer(code)
    }

    fn read_register(&mut self, register: RegisterId) -> Result<Option<Vec<u8>>> {
        Ok(self.target.register(self.thread, register)?)
    }

    fn write_register(&mut self, register: RegisterId, bytes: &[u8]) -> Result<()> {
        Ok(self.target.set_register(self.thread, register, bytes)?)
    }

    fn read_memory(&mut self, address: LoadAddress, length: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.target.read_exact(address, &mut bytes)?;
        Ok(bytes)
    }

    fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()> {
        Ok(self.target.write(address, bytes)?)
    }
}
