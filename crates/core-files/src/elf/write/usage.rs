//! Which memory a core must hold.
//!
//! For a process of this machine the kernel knows which pages were ever written, so that a vast
//! reservation costs nothing. For any other, only code is taken to match its file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use scry_target_api::{Backend, LoadAddress, MemoryRegion, Pid};

use crate::elf::layout::PAGE;

/// The bits of a `pagemap` entry for a page that is in memory or in swap.
const PAGE_EXISTS: u64 = 0b11 << 62;

#[derive(Default)]
pub(super) struct MemoryUsage {
    mappings: HashMap<LoadAddress, Mapping>,
    pagemap: Option<File>,
}

#[derive(Default)]
struct Mapping {
    /// It has pages that no file holds.
    written: bool,
    /// It is device memory, or the program marked it with `MADV_DONTDUMP`.
    excluded: bool,
}

impl MemoryUsage {
    pub(super) fn of(backend: &dyn Backend, pid: Pid) -> Self {
        if !backend.capabilities().native {
            return Self::default();
        }
        let smaps = fs::read(format!("/proc/{pid}/smaps")).unwrap_or_default();
        // It has an entry for each page, and only on x86 are those always of the size that we assume.
        let pagemap =
            File::open(format!("/proc/{pid}/pagemap")).ok().filter(|_| cfg!(target_arch = "x86_64"));
        Self { mappings: parse_smaps(&String::from_utf8_lossy(&smaps)), pagemap }
    }

    /// How many of a region's first bytes belong in the core.
    pub(super) fn size_to_keep(&self, region: &MemoryRegion) -> u64 {
        let (size, allowed) = (region.range.end - region.range.start, region.permissions);
        let mapping = self.mappings.get(&region.range.start);
        let written = mapping.map_or(allowed.write || (allowed.read && !allowed.execute), |it| it.written);
        match mapped_file(region) {
            _ if mapping.is_some_and(|mapping| mapping.excluded) => 0,
            _ if written => size,
            _ if !allowed.read => 0,
            // Shared anonymous memory is a deleted file too.
            Some(name) if name.ends_with(b" (deleted)") || allowed.write => size,
            // The first page has the build id, by which a reader knows that it has the right file.
            Some(_) if region.file_offset == 0 => PAGE.min(size),
            Some(_) => 0,
            None => size,
        }
    }

    /// Whether these bytes of `region` are known to be zeros that the program never touched.
    pub(super) fn is_untouched(&self, region: &MemoryRegion, address: LoadAddress, length: u64) -> bool {
        let Some(pagemap) = self.pagemap.as_ref().filter(|_| region.name.is_none()) else { return false };
        let mut entries = vec![[0; size_of::<u64>()]; length.div_ceil(PAGE) as usize];
        pagemap.read_exact_at(entries.as_flattened_mut(), address.0 / PAGE * size_of::<u64>() as u64).is_ok()
            && entries.iter().all(|&entry| u64::from_ne_bytes(entry) & PAGE_EXISTS == 0)
    }
}

/// The name of the file that a region maps, unless it has none or a label such as `[stack]`.
pub(super) fn mapped_file(region: &MemoryRegion) -> Option<&[u8]> {
    region.name.as_ref().filter(|name| name.is_absolute()).map(|name| name.as_os_str().as_bytes())
}

fn parse_smaps(smaps: &str) -> HashMap<LoadAddress, Mapping> {
    let mut mappings = HashMap::<_, Mapping>::new();
    let mut start = LoadAddress(0);
    for line in smaps.lines() {
        let mut words = line.split_whitespace();
        match words.next().unwrap_or_default() {
            "Anonymous:" | "Swap:" | "Private_Hugetlb:" => {
                mappings.entry(start).or_default().written |= words.next() != Some("0");
            }
            "VmFlags:" => {
                mappings.entry(start).or_default().excluded = words.any(|it| it == "dd" || it == "io")
            }
            _ => start = MemoryRegion::from_maps_line(line.as_bytes()).map_or(start, |it| it.range.start),
        }
    }
    mappings
}
