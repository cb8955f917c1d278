//! Reads the dynamic loader's list of libraries (`struct r_debug` in `<link.h>`).

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use scry_target_api::LoadAddress;

use crate::target::Target;
use crate::{Error, Result};

const RT_CONSISTENT: u64 = 0;
const RT_ADD: u64 = 1;
const LONGEST_PATH: usize = 4096;
const MOST_ENTRIES: usize = 100_000;

pub(super) struct Entry {
    pub(super) address: LoadAddress,
    pub(super) bias: u64,
    /// Empty for the executable, except on Android.
    pub(super) path: PathBuf,
    /// Its dynamic section.
    pub(super) dynamic: LoadAddress,
    /// Whether it heads the first list, as the executable does.
    pub(super) is_first: bool,
}

impl Entry {
    /// A bare name is a vDSO's, or that of a file in the working directory.
    pub(super) fn names_a_file(&self) -> bool {
        let name = self.path.as_os_str().as_encoded_bytes();
        let is_vdso = [&b"linux-vdso"[..], b"linux-gate", b"["].iter().any(|start| name.starts_with(start));
        !is_vdso && !matches!(name, b"" | b"?")
    }
}

#[derive(Default)]
pub(super) struct Update {
    pub(super) entries: Vec<Entry>,
    /// Whether `entries` is the whole list, and not only what was added.
    pub(super) whole: bool,
    /// Why the list could not be read to its end.
    pub(super) damage: Option<Error>,
}

pub(super) struct LinkMap {
    r_debug: LoadAddress,
    /// Each namespace's last entry. The loader only appends, so an addition is read from there on.
    tails: HashMap<LoadAddress, LoadAddress>,
    /// Whether the loader's latest announcement was that it is adding.
    adding: bool,
    /// Whether the next update is the first, which cannot wait: the process may be stuck in `dlopen`.
    is_new: bool,
}

struct Namespace {
    r_debug: LoadAddress,
    head: LoadAddress,
    state: u64,
}

impl LinkMap {
    pub(super) fn new(r_debug: LoadAddress) -> LinkMap {
        LinkMap { r_debug, tails: HashMap::new(), adding: false, is_new: true }
    }

    /// Makes the next update give the whole list.
    pub(super) fn start_over(&mut self) {
        self.tails.clear();
    }

    /// Whether the loader has yet to begin the list.
    pub(super) fn is_empty(&self, target: &mut Target) -> Result<bool> {
        Ok(self.namespaces(target)?.iter().all(|namespace| namespace.head.0 == 0))
    }

    /// What is new in the list. Nothing is, while the loader is changing it.
    pub(super) fn update(&mut self, target: &mut Target) -> Update {
        let mut update = Update::default();
        update.damage = self.read(target, &mut update).err();
        update
    }

    fn read(&mut self, target: &mut Target, update: &mut Update) -> Result<()> {
        let namespaces = self.namespaces(target)?;
        // A dump will never get consistent, and most of its list is sound.
        let can_wait = !std::mem::take(&mut self.is_new) && target.is_live();
        if let Some(changing) = namespaces.iter().find(|space| space.state != RT_CONSISTENT && can_wait) {
            self.adding = changing.state == RT_ADD;
            return Ok(());
        }
        if !std::mem::take(&mut self.adding) {
            self.tails.clear();
        }
        update.whole = self.tails.is_empty();
        let word = target.arch()?.pointer_size() as u64;
        let mut seen = HashSet::new();
        for namespace in namespaces {
            let mut address = match self.tails.get(&namespace.r_debug) {
                Some(&tail) => LoadAddress(target.read_pointer(tail + 3 * word)?),
                None => namespace.head,
            };
            while address.0 != 0 {
                visit(&mut seen, address, MOST_ENTRIES)?;
                let mut field = |index: u64| target.read_pointer(address + index * word);
                let (bias, name, dynamic, next) = (field(0)?, field(1)?, field(2)?, field(3)?);
                // The loader's own name lies in the executable's text, which a dump may lack.
                let name =
                    target.read_c_string(LoadAddress(name), LONGEST_PATH).unwrap_or_else(|_| b"?".into());
                let path = OsString::from_vec(name).into();
                let is_first = namespace.r_debug == self.r_debug && address == namespace.head;
                update.entries.push(Entry { address, bias, path, dynamic: LoadAddress(dynamic), is_first });
                self.tails.insert(namespace.r_debug, address);
                address = LoadAddress(next);
            }
        }
        Ok(())
    }

    /// From version 2 on, each namespace that `dlmopen` made is chained to the first.
    fn namespaces(&self, target: &mut Target) -> Result<Vec<Namespace>> {
        let word = target.arch()?.pointer_size() as u64;
        let (mut namespaces, mut seen) = (Vec::new(), HashSet::new());
        let mut r_debug = self.r_debug;
        while r_debug.0 != 0 {
            visit(&mut seen, r_debug, MOST_ENTRIES)?;
            let head = LoadAddress(target.read_pointer(r_debug + word)?);
            namespaces.push(Namespace { r_debug, head, state: target.read_integer(r_debug + 3 * word, 4)? });
            let chained = target.read_integer(r_debug, 4)? >= 2;
            r_debug = LoadAddress(if chained { target.read_pointer(r_debug + 5 * word)? } else { 0 });
        }
        Ok(namespaces)
    }
}

/// Notes the next entry of a list in the program's memory, which may be corrupt.
pub(super) fn visit(seen: &mut HashSet<LoadAddress>, address: LoadAddress, most: usize) -> Result<()> {
    if !seen.insert(address) {
        return Err(Error::Other(format!("it loops at {address}")));
    }
    if seen.len() > most {
        return Err(Error::Other(format!("it has over {most} entries")));
    }
    Ok(())
}
