//! Lends the thread of an expression's frame to the evaluator.

use scry_expr_eval::{Call, Code, Ending, Error, Executor, Result, Runner};
use scry_target_api::LoadAddress;

use super::arena::Purpose;
use crate::{Scope, ThreadNumber};

impl Scope<'_> {
    /// The thread to run code in, if there can be one.
    pub(crate) fn calling_thread(&self) -> Result<ThreadNumber> {
        let thread = self.frame.filter(|_| self.debugger.target.is_live()).map(|frame| frame.thread);
        thread.ok_or_else(|| Error::new("You can't do that without a process to debug."))
    }

    pub(crate) fn allocate_data(&mut self, size: u64) -> Result<LoadAddress> {
        let needs_process = "evaluation of this expression requires the target program to be active";
        let thread = self.calling_thread().map_err(|_| Error::new(needs_process))?;
        Ok(self.debugger.allocate(thread, size, Purpose::Data)?)
    }
}

impl Runner for Scope<'_> {
    fn code_at(&mut self, address: LoadAddress) -> Result<Code> {
        Ok(self.debugger.code_to_call(self.calling_thread()?, address)?)
    }

    fn run(&mut self, call: &Call) -> Result<Ending> {
        Ok(self.debugger.call(self.calling_thread()?, call)?)
    }

    fn allocate_code(&mut self, size: u64) -> Result<LoadAddress> {
        Ok(self.debugger.allocate(self.calling_thread()?, size, Purpose::Code)?)
    }

    fn executor(&self) -> Executor {
        self.debugger.settings.executor
    }
}
