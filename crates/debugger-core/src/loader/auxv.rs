//! What the kernel told a process about its own layout.

use scry_target_api::{Error as TargetError, LoadAddress};

use crate::Result;
use crate::target::Target;

const AT_BASE: u64 = 7;
const AT_ENTRY: u64 = 9;
const AT_HWCAP: u64 = 16;
const AT_SYSINFO_EHDR: u64 = 33;

pub(super) struct Auxv {
    pub(super) entry: Option<LoadAddress>,
    /// The dynamic loader's bias.
    pub(super) interpreter: Option<LoadAddress>,
    pub(super) vdso: Option<LoadAddress>,
    features: u64,
}

/// The bits that say what the processor can do.
pub(crate) fn processor_features(target: &mut Target) -> Result<u64> {
    Ok(Auxv::read(target)?.features)
}

impl Auxv {
    pub(super) fn read(target: &mut Target) -> Result<Auxv> {
        let (size, order) = (target.arch()?.pointer_size(), target.byte_order());
        let (backend, pid) = target.link()?;
        let bytes = match backend.auxiliary_vector(pid) {
            Err(error @ TargetError::Disconnected(_)) => return Err(error.into()),
            // Without a kernel there is none, and the program is where it was linked.
            other => other.unwrap_or_default(),
        };
        let find = |key: u64| {
            let pair = bytes.chunks_exact(2 * size).find(|pair| order.decode(&pair[..size]) == key.into())?;
            Some(LoadAddress(order.decode(&pair[size..]) as u64)).filter(|address| address.0 != 0)
        };
        let features = find(AT_HWCAP).unwrap_or_default().0;
        Ok(Auxv { features, entry: find(AT_ENTRY), interpreter: find(AT_BASE), vdso: find(AT_SYSINFO_EHDR) })
    }
}
