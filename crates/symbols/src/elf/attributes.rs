//! `.ARM.attributes`, which say what a 32-bit ARM file was built for.

use object::{Endianness, elf::FileHeader32, read::elf::AttributesSection};

const CPU_RAW_NAME: u64 = 4;
const CPU_NAME: u64 = 5;
pub(super) const ADVANCED_SIMD: u64 = 12;
pub(super) const VFP_ARGUMENTS: u64 = 28;
const COMPATIBILITY: u64 = 32;

/// The number that the section gives for a tag below [`COMPATIBILITY`].
pub(super) fn arm_attribute(section: &[u8], endian: Endianness, wanted: u64) -> Option<u64> {
    let section = AttributesSection::<FileHeader32<Endianness>>::new(endian, section).ok()?;
    let standard = section.subsections().ok()?.map_while(Result::ok).find(|it| it.vendor() == b"aeabi")?;
    let mut reader = standard.subsubsections().next().ok()??.attributes();
    loop {
        match reader.read_tag().ok()?? {
            tag if tag == wanted => return reader.read_integer().ok(),
            CPU_RAW_NAME | CPU_NAME => reader.read_string().map(drop),
            COMPATIBILITY => reader.read_integer().and_then(|_| reader.read_string()).map(drop),
            // Later tags hold text if they are odd.
            tag if tag > COMPATIBILITY && tag % 2 == 1 => reader.read_string().map(drop),
            _ => reader.read_integer().map(drop),
        }
        .ok()?;
    }
}
