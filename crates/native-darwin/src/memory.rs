//! A task's memory.

use std::io;

use scry_target_api::{Error, LoadAddress, MemoryRegion, Permissions, RawMemory, Result};

use crate::kernel::{COPY, EXECUTE, Kernel, Port, READ, Region, WRITE};
use crate::os_error;
use crate::process::Process;

/// The smallest page of any Mac.
const PAGE: u64 = 4096;

/// Writing takes away the right to execute for a moment, so the task must not be running.
pub(crate) struct TaskMemory<'k> {
    pub(crate) kernel: &'k dyn Kernel,
    pub(crate) task: Port,
}

impl TaskMemory<'_> {
    fn write_within(&self, region: &Region, address: u64, bytes: &[u8]) -> io::Result<()> {
        let (kernel, task, range) = (self.kernel, self.task, address..address + bytes.len() as u64);
        if region.protection & WRITE == 0 {
            // Apple's processors allow no page to be both writable and executable.
            kernel.protect(task, range.clone(), READ | WRITE | COPY)?;
            let written = kernel.write(task, address, bytes);
            kernel.protect(task, range.clone(), region.protection).and(written)?;
        } else {
            kernel.write(task, address, bytes)?;
        }
        if region.protection & EXECUTE != 0 {
            // x86 keeps its caches coherent, and its kernel refuses the request.
            let _ = kernel.flush(task, range);
        }
        Ok(())
    }
}

impl RawMemory for TaskMemory<'_> {
    fn read_raw(&mut self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        if self.kernel.read(self.task, address.0, buffer).is_ok() {
            return buffer.len();
        }
        let mut count = 0;
        while count < buffer.len() {
            let Some(next) = address.0.checked_add(count as u64) else { break };
            let end = buffer.len().min(count + (PAGE - next % PAGE) as usize);
            if self.kernel.read(self.task, next, &mut buffer[count..end]).is_err() {
                break;
            }
            count = end;
        }
        count
    }

    fn write_raw(&mut self, mut address: LoadAddress, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            let region = self.kernel.region(self.task, address.0).filter(|it| it.range.contains(&address.0));
            let region = region.ok_or(Error::Memory(address))?;
            let (here, rest) =
                bytes.split_at((bytes.len() as u64).min(region.range.end - address.0) as usize);
            self.write_within(&region, address.0, here).map_err(|_| Error::Memory(address))?;
            (address, bytes) = (address + here.len() as u64, rest);
        }
        Ok(())
    }
}

impl Process {
    pub(crate) fn regions(&self, kernel: &dyn Kernel) -> Vec<MemoryRegion> {
        let next = |last: &Region| {
            kernel.region(self.task, last.range.end).filter(|it| it.range.end > last.range.end)
        };
        let describe = |Region { range, protection, offset }| MemoryRegion {
            name: kernel.mapped_file(self.pid, range.start),
            range: LoadAddress(range.start)..LoadAddress(range.end),
            permissions: Permissions {
                read: protection & READ != 0,
                write: protection & WRITE != 0,
                execute: protection & EXECUTE != 0,
            },
            file_offset: offset,
        };
        std::iter::successors(kernel.region(self.task, 0), next).map(describe).collect()
    }

    pub(crate) fn allocate(
        &mut self,
        kernel: &dyn Kernel,
        size: u64,
        wanted: Permissions,
    ) -> Result<LoadAddress> {
        let refused = || os_error(format!("Cannot allocate {size} bytes in process {}", self.pid));
        let start = kernel.allocate(self.task, size).map_err(refused())?;
        let bits = [(wanted.read, READ), (wanted.write, WRITE), (wanted.execute, EXECUTE)];
        let protection = bits.into_iter().filter(|bit| bit.0).map(|bit| bit.1).sum();
        if let Err(error) = kernel.protect(self.task, start..start + size, protection) {
            let _ = kernel.deallocate(self.task, start..start + size);
            return Err(refused()(error));
        }
        self.allocations.insert(LoadAddress(start), size);
        Ok(LoadAddress(start))
    }

    pub(crate) fn free(&mut self, kernel: &dyn Kernel, address: LoadAddress) -> Result<()> {
        let unknown = || Error::Other(format!("No memory was allocated at {address}."));
        let size = self.allocations.remove(&address).ok_or_else(unknown)?;
        let freed = kernel.deallocate(self.task, address.0..address.0 + size);
        freed.map_err(os_error(format!("Cannot free the memory at {address}")))
    }
}
