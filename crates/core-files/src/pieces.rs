//! Memory that a dump holds in pieces.

use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use scry_target_api::{Error, LoadAddress, Result};

/// A dump's file, which is read only for as long as it is the one whose headers were read.
#[derive(Debug)]
pub(crate) struct Pieces {
    file: File,
    /// When it had last been written to, the last time that it was found unchanged.
    modified: Cell<Option<SystemTime>>,
    ends: [Vec<u8>; 2],
}

fn modified(file: &File) -> Option<SystemTime> {
    file.metadata().and_then(|metadata| metadata.modified()).ok()
}

/// A file's first and last bytes, among which a dump has its layout and its registers.
fn ends(file: &File) -> [Vec<u8>; 2] {
    const SIZE: u64 = 64 << 10;
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    [0, length.saturating_sub(SIZE)].map(|offset| {
        let mut bytes = vec![0; length.min(SIZE) as usize];
        file.read_exact_at(&mut bytes, offset).map_or(Vec::new(), |()| bytes)
    })
}

impl Pieces {
    pub(crate) fn new(file: File) -> Pieces {
        Pieces { modified: modified(&file).into(), ends: ends(&file), file }
    }

    pub(crate) fn lost(&self) -> Option<&str> {
        let now = modified(&self.file);
        if now != self.modified.get() && ends(&self.file) != self.ends {
            return Some("it has been overwritten");
        }
        self.modified.set(now);
        None
    }

    /// Reads up to the first byte that the dump lacks. `locate` says where the file has an address, and how
    /// many bytes follow it there.
    pub(crate) fn read(
        &self,
        address: LoadAddress,
        buffer: &mut [u8],
        locate: impl Fn(LoadAddress) -> Option<(u64, u64)>,
    ) -> Result<usize> {
        if let Some(why) = self.lost() {
            return Err(Error::Other(format!("Cannot read the core file: {why}.")));
        }
        let mut done = 0;
        while done < buffer.len()
            && let Some((offset, available)) = locate(address + done as u64)
        {
            let wanted = available.min((buffer.len() - done) as u64) as usize;
            match self.file.read_at(&mut buffer[done..done + wanted], offset) {
                Ok(0) => break,
                Ok(count) => done += count,
                Err(source) => return Err(Error::Os { context: "Reading the core file".into(), source }),
            }
        }
        Ok(done)
    }
}
