//! The executable and libraries, from a target that lists them itself.

use std::path::{Path, PathBuf};

use crate::LoadAddress;

/// A file that a process has loaded.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Image {
    /// Its name on the target, which may be a Windows path.
    pub path: PathBuf,
    /// Where it is.
    pub placement: Placement,
    /// How many bytes of the address space it takes.
    pub size: Option<u64>,
    /// What tells its build from any other.
    pub id: Option<ImageId>,
    /// Whether it is the executable.
    pub is_executable: bool,
}

impl Image {
    /// The last part of a path of either system.
    pub fn name_in(path: &Path) -> String {
        path.to_string_lossy().rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
    }
}

/// Where an image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Placement {
    /// The start of its lowest page, which holds its headers.
    Base(LoadAddress),
    /// Its first segment. In a PE file that is the first section, after the headers.
    FirstSegment(LoadAddress),
}

impl Placement {
    /// The address, whatever it is of.
    pub fn address(self) -> LoadAddress {
        let (Placement::Base(address) | Placement::FirstSegment(address)) = self;
        address
    }
}

/// What tells one build of a file from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ImageId {
    /// An ELF build id, or a Mach-O UUID.
    Build(Vec<u8>),
    /// A PE file's header fields, which are also its key in a symbol store.
    Pe {
        /// `TimeDateStamp`, which reproducible builds fill with a hash.
        timestamp: u32,
        /// `SizeOfImage`.
        size: u32,
        /// Its PDB's GUID and age, as the 20 bytes of the CodeView record.
        pdb: Option<[u8; 20]>,
    },
}
