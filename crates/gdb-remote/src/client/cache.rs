//! Finding a local copy of a remote program or library, and downloading one only if there is none.
//!
//! A download lies at `CACHE/v1/KEY/NAME`. The key is the file's build id, or else a digest of its
//! contents, so an entry is never stale. No part of that path but the plain name comes from the server.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use scry_target_api::{Error, Pid, Result};

use super::Client;
use super::download::OpenFile;
use super::features::Dialect;
use super::files::{RemoteFiles, file_error};
use crate::{build_id, host_io};

const LAYOUT_VERSION: &str = "v1";

impl Client {
    pub(super) fn fetch(&mut self, pid: Pid, path: &Path, known_id: Option<&[u8]>) -> Result<PathBuf> {
        if let Some(copy) = known_id.and_then(|id| find_copy(self.cache.as_deref(), path, id)) {
            return Ok(copy);
        }
        if self.channel.progress.as_ref().is_some_and(|progress| progress.is_cancelled()) {
            return Err(Error::Cancelled);
        }
        // A program that has been rebuilt or upgraded since it started can be read only through its process.
        let is_replaced = path.as_os_str().as_encoded_bytes().ends_with(b" (deleted)")
            && self.program_path(pid).is_ok_and(|program| program == path);
        let remote = match self.proc_path(pid, "cwd") {
            Ok(directory) if is_replaced => directory.with_file_name("exe"),
            Ok(directory) => directory.join(path),
            Err(_) => path.to_owned(),
        };
        // The process may be in a container. Other transfers are about the server's own files.
        let scoped = self.features.multiprocess && self.features.dialect != Dialect::Lldb;
        if scoped {
            self.channel.post(format!("vFile:setfs:{:x}", pid.0))?;
        }
        let fetched = self.find_or_download(path, &remote);
        if scoped {
            self.channel.post("vFile:setfs:0")?;
        }
        match fetched {
            // An emulator on this machine serves no files.
            Err(Error::Unsupported(_)) if known_id.is_none() || build_id::of_file(path).is_none() => {
                Ok(path.to_owned())
            }
            result => result,
        }
    }

    fn find_or_download(&mut self, path: &Path, remote: &Path) -> Result<PathBuf> {
        let cache = self.cache.as_deref();
        RemoteFiles(&mut self.channel).with_file(remote, |file| {
            let id = build_id::find(&file.read_part(0..build_id::START_SIZE)?);
            match id.and_then(|id| find_copy(cache, path, &id)) {
                Some(copy) => Ok(copy),
                None => download(cache, path, file),
            }
        })
    }
}

fn download(cache: Option<&Path>, path: &Path, file: &mut OpenFile<'_>) -> Result<PathBuf> {
    let root =
        cache.ok_or(Error::Other("There is no cache folder to download it to.".into()))?.join(LAYOUT_VERSION);
    create_private(&root)?;
    let incoming = root.join(format!("incoming-{}", std::process::id()));
    file.save(&incoming)?;
    let key = match build_id::of_file(&incoming) {
        Some(id) => hex::encode(id),
        None => format!("md5-{:x}", host_io::md5_of(&incoming).map_err(file_error(&incoming))?),
    };
    create_private(&root.join(&key))?;
    let entry = root.join(key).join(plain_name(path));
    fs::rename(&incoming, &entry).map_err(file_error(&entry))?;
    Ok(entry)
}

fn find_copy(cache: Option<&Path>, path: &Path, id: &[u8]) -> Option<PathBuf> {
    let cached =
        cache.iter().map(|cache| cache.join(LAYOUT_VERSION).join(hex::encode(id)).join(plain_name(path)));
    [path.to_owned()]
        .into_iter()
        .chain(cached)
        .find(|candidate| build_id::of_file(candidate).as_deref() == Some(id))
}

/// One component, and never `..`.
fn plain_name(path: &Path) -> &OsStr {
    path.file_name().unwrap_or("unnamed".as_ref())
}

fn create_private(directory: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory).map_err(file_error(directory))
}
