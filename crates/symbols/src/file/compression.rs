//! Inflating compressed sections.

use std::{
    io::Read,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crate::mapping::Bytes;

/// Debug information shrinks about fivefold. What would grow more than this is refused as a bomb.
const MAX_GROWTH: u64 = 100;
/// Any file may inflate to this much more, since small tables can be very regular.
const FREE_GROWTH: u64 = 64 << 20;
/// Twice the dictionary of `xz -9`.
const MAX_XZ_MEMORY_KIB: u32 = 128 << 10;
const HUGE_PAGE_SIZE: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Zlib,
    Zstd,
    Unknown,
}

/// The most that `stored` bytes may inflate to.
pub(super) fn limit_for(stored: usize) -> u64 {
    FREE_GROWTH + MAX_GROWTH * stored as u64
}

fn over_the_limit() -> String {
    format!("over the limit of {MAX_GROWTH} times what is stored, plus {} MiB", FREE_GROWTH >> 20)
}

/// How much a file's sections may still inflate to. They share it, since they may share their bytes.
pub(super) struct Allowance(AtomicU64);

impl Allowance {
    pub(super) fn for_file(size: usize) -> Allowance {
        Allowance(limit_for(size).into())
    }

    pub(super) fn take(&self, size: u64) -> Result<usize, String> {
        let taken = self.0.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(size));
        taken
            .map(|_| size as usize)
            .map_err(|_| format!("it claims to hold {size} bytes, {}", over_the_limit()))
    }
}

/// An xz stream does not give its size beforehand.
pub(crate) fn inflate_xz(input: &[u8]) -> Result<Bytes, String> {
    let (limit, mut output) = (limit_for(input.len()), Vec::new());
    let reader = lzma_rust2::XzReader::new_mem_limit(input, false, MAX_XZ_MEMORY_KIB);
    match reader.take(limit + 1).read_to_end(&mut output).map_err(|error| error.to_string())? {
        size if size as u64 > limit => Err(format!("it inflates to {}", over_the_limit())),
        _ => Ok(Bytes::Owned(output)),
    }
}

pub(super) fn inflate(codec: Codec, input: &[u8], size: usize) -> Result<Bytes, String> {
    if size < HUGE_PAGE_SIZE {
        let mut output = vec![0; size];
        return inflate_into(codec, input, &mut output).map(|()| Bytes::Owned(output));
    }
    let mut output = memmap2::MmapMut::map_anon(size).map_err(|error| error.to_string())?;
    // Faulting small pages in takes a third as long as the inflating. This is only advice.
    #[cfg(target_os = "linux")]
    let _ = output.advise(memmap2::Advice::HugePage);
    inflate_into(codec, input, &mut output).map(|()| Bytes::Anonymous(output))
}

fn inflate_into(codec: Codec, input: &[u8], output: &mut [u8]) -> Result<(), String> {
    let written = match codec {
        Codec::Zlib => {
            libdeflater::Decompressor::new().zlib_decompress(input, output).map_err(|e| e.to_string())?
        }
        Codec::Zstd => zstd::bulk::decompress_to_buffer(input, output).map_err(|e| e.to_string())?,
        Codec::Unknown => return Err("its compression is neither zlib nor zstd".into()),
    };
    if written == output.len() { Ok(()) } else { Err("it is shorter than its header says".into()) }
}
