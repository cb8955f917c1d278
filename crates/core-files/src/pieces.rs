//! Memory that a dump holds in pieces.

use std::fs::File;
use std::os::unix::fs::FileExt;

use scry_target_api::{Error, LoadAddress, Result};

/// Reads up to the first byte that the dump lacks. `locate` says where the file has an address, and how
/// many bytes follow it there.
pub(crate) fn read(
    file: &File,
    address: LoadAddress,
    buffer: &mut [u8],
    locate: impl Fn(LoadAddress) -> Option<(u64, u64)>,
) -> Result<usize> {
    let mut done = 0;
    while done < buffer.len()
        && let Some((offset, available)) = locate(address + done as u64)
    {
        let wanted = available.min((buffer.len() - done) as u64) as usize;
        match file.read_at(&mut buffer[done..done + wanted], offset) {
            Ok(0) => break,
            Ok(count) => done += count,
            Err(source) => return Err(Error::Os { context: "Reading the core file".into(), source }),
        }
    }
    Ok(done)
}
