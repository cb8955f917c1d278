//! The table in which a function lists where exceptions enter it (the Itanium ABI's LSDA).

use gimli::{DW_EH_PE_omit, DW_EH_PE_udata4, DW_EH_PE_uleb128, DwEhPe, Reader};
use scry_target_api::FileAddress;

/// The landing pads in `table`, which belongs to the code that starts at `function`. `None` for a form
/// that gcc, clang and rustc do not write by default.
pub(super) fn read(
    mut table: impl Reader<Offset = usize>,
    function: FileAddress,
) -> Option<Vec<FileAddress>> {
    let has_own_base = DwEhPe(table.read_u8().ok()?) != DW_EH_PE_omit;
    if has_own_base {
        return None;
    }
    if DwEhPe(table.read_u8().ok()?) != DW_EH_PE_omit {
        table.read_uleb128().ok()?; // Where the types are.
    }
    let encoding = DwEhPe(table.read_u8().ok()?);
    let length = usize::try_from(table.read_uleb128().ok()?).ok()?;
    let mut sites = table.split(length).ok()?;
    let mut pads = Vec::new();
    while !sites.is_empty() {
        let mut offset = || match encoding {
            _ if encoding == DW_EH_PE_uleb128 => sites.read_uleb128().ok(),
            _ if encoding == DW_EH_PE_udata4 => sites.read_u32().ok().map(u64::from),
            _ => None,
        };
        let (_start, _length, pad) = (offset()?, offset()?, offset()?);
        sites.read_uleb128().ok()?; // What is done there.
        pads.extend((pad != 0).then_some(function + pad));
    }
    Some(pads)
}
