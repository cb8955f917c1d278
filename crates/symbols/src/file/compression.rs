//! Inflating compressed sections.

use crate::mapping::Bytes;

/// No real section is larger. A header that says otherwise is refused before anything is allocated.
const MAX_INFLATED_SIZE: u64 = 64 << 30;
const HUGE_PAGE_SIZE: usize = 2 << 20;

#[derive(Clone, Copy)]
pub(crate) enum Codec {
    Zlib,
    Zstd,
    Unknown,
}

pub(super) fn inflate(codec: Codec, input: &[u8], size: u64) -> Result<Bytes, String> {
    let size = usize::try_from(size)
        .ok()
        .filter(|_| size <= MAX_INFLATED_SIZE)
        .ok_or_else(|| format!("it claims to hold {size} bytes"))?;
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
