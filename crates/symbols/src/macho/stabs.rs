//! The debug map as the linker writes it: stabs in the symbol table that say which object file each
//! function and variable came from, and where it went.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, sync::OnceLock};

use object::{LittleEndian as LE, macho};
use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

use super::symbols::{Nlist, address_of, is_defined};
use crate::file::ObjectFile;

/// An object file that went into the binary.
pub(super) struct Input {
    /// A file, or `archive(member)`.
    pub path: PathBuf,
    /// When it had last been changed, in seconds. Reproducible builds give 0.
    pub modified: u64,
    pub placed: Vec<Placed>,
}

/// A function or a variable that the linker kept.
pub(super) struct Placed {
    /// Its stab, which has its name.
    pub stab: Nlist,
    pub address: FileAddress,
    /// Only a function's is given.
    pub size: Option<u64>,
}

pub(super) fn has_debug_map(binary: &ObjectFile) -> bool {
    let look = || binary.nlists().iter().any(|symbol| symbol.n_type == macho::N_OSO);
    binary.headers.macho.as_ref().is_some_and(|macho| *macho.has_debug_map.get_or_init(look))
}

pub(super) fn inputs(binary: &ObjectFile) -> Vec<Input> {
    let (mut inputs, by_name) = (Vec::<Input>::new(), OnceLock::<FxHashMap<_, _>>::new());
    // Apple's linker gives a global variable's address only in its ordinary symbol.
    let global = |name: &[u8]| {
        let is_global = |it: &&Nlist| is_defined(it) && it.n_type & (macho::N_EXT | macho::N_PEXT) != 0;
        let globals =
            || binary.nlists().iter().filter(is_global).map(|it| (binary.nlist_name(it), address_of(it)));
        by_name.get_or_init(|| globals().collect()).get(name).copied()
    };
    for stab in binary.nlists().iter().filter(|symbol| symbol.n_type & macho::N_STAB != 0) {
        let value = stab.n_value.get(LE);
        if stab.n_type == macho::N_OSO {
            let path = OsStr::from_bytes(binary.nlist_name(stab)).into();
            inputs.push(Input { path, modified: value, placed: Vec::new() });
        }
        let Some(Input { placed, .. }) = inputs.last_mut() else { continue };
        let address = match stab.n_type {
            // A function's stab is followed by one in no section, which has its size.
            macho::N_FUN if stab.n_sect == macho::NO_SECT => {
                placed.last_mut().into_iter().for_each(|function| function.size = Some(value));
                None
            }
            macho::N_GSYM if value == 0 => global(binary.nlist_name(stab)),
            macho::N_FUN | macho::N_GSYM | macho::N_STSYM | macho::N_LCSYM => Some(FileAddress(value)),
            _ => None,
        };
        placed.extend(address.map(|address| Placed { stab: *stab, address, size: None }));
    }
    inputs
}
