//! Darwin's loader. It lists its images in `dyld_all_image_infos`, and calls an empty function, the
//! notifier, after each change.
//!
//! The list is treated as one that the target reports. Two moments need care. At the program's first
//! instruction dyld has neither made the list nor relocated itself. And early on, it hands over to a copy
//! of itself in the shared cache, with a list and a notifier of its own.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use scry_symbols::Module;
use scry_target_api::darwin::{ImageHeader, ImageKind};
use scry_target_api::{BreakpointKind, ByteOrder, Error as TargetError, Image, ImageId, LoadAddress};

use crate::target::Target;
use crate::{Debugger, Error, Result};

// Offsets in `dyld_all_image_infos`.
const COUNT: u64 = 4;
const ENTRIES: u64 = 8;
const NOTIFIER: u64 = 16;
const DYLD_HEADER: u64 = 32;
/// The structure's own address, which is right once dyld has relocated itself.
const SELF: u64 = 104;
/// Each entry has the address of a header, that of a path, and a date.
const ENTRY_SIZE: usize = 24;
const MOST_IMAGES: u64 = 1 << 16;
const LONGEST_PATH: usize = 4096;
/// dyld's data lies less than this many pages after its header.
const MOST_PAGES_BACK: u64 = 4096;
const PAGE: u64 = 4096;
/// The rest of a pointer may hold a signature.
const ADDRESS_BITS: u64 = (1 << 47) - 1;
const DYLD_PATH: &str = "/usr/lib/dyld";
const NOTIFIERS: [&str; 3] = ["lldb_image_notifier", "_dyld_debugger_notification", "gdb_image_notifier"];

/// What has been read already, since the whole list is read again at every change.
#[derive(Default)]
pub(super) struct Dyld {
    /// By the entry that lists each.
    entries: HashMap<[u8; ENTRY_SIZE], Image>,
    /// The last list that was whole.
    images: Vec<Image>,
}

impl Target {
    fn image_header(&mut self, address: LoadAddress) -> Option<ImageHeader> {
        ImageHeader::read(address, |at, size| self.mapped_bytes(at, size).unwrap_or_default())
    }

    fn dyld_info(&mut self) -> Result<LoadAddress> {
        let (backend, pid) = self.link()?;
        Ok(backend.dyld_info(pid)?)
    }

    fn is_dyld_relocated(&mut self, info: LoadAddress) -> bool {
        self.read_pointer(info + SELF).is_ok_and(|own| own == info.0)
    }

    fn dyld_header(&mut self, info: LoadAddress) -> Option<ImageHeader> {
        let stated =
            self.is_dyld_relocated(info).then(|| self.read_pointer(info + DYLD_HEADER).ok()).flatten();
        let below = (0..MOST_PAGES_BACK).map(|pages| (info.0 & !(PAGE - 1)).saturating_sub(pages * PAGE));
        let mut headers =
            stated.into_iter().chain(below).filter_map(|address| self.image_header(LoadAddress(address)));
        headers.next().filter(|header| header.kind == ImageKind::Dyld)
    }
}

impl Debugger {
    /// The images of a Darwin process, from the target if it lists them, or else from memory.
    pub(super) fn darwin_images(&mut self) -> Result<Vec<Image>> {
        let (backend, pid) = self.target.link()?;
        let mut images = match backend.images(pid) {
            Err(TargetError::Unsupported(_)) => self.listed_by_dyld()?,
            images => images?,
        };
        if !images.iter().any(|image| image.is_executable) {
            let known = self.loader.dyld.images.iter().find(|image| image.is_executable).cloned();
            images.splice(..0, known.or_else(|| self.program_about_to_start()));
        }
        if !images.iter().any(|image| image.path.as_os_str() == DYLD_PATH)
            && let Ok(info) = self.target.dyld_info()
        {
            images.extend(self.target.dyld_header(info).map(|header| header.image(DYLD_PATH)));
        }
        // The executable keeps the name under which it was first found.
        if let Some(known) = self.loader.dyld.images.iter().find(|image| image.is_executable) {
            images
                .iter_mut()
                .filter(|image| image.placement == known.placement)
                .for_each(|it| it.clone_from(known));
        }
        self.loader.dyld.images.clone_from(&images);
        Ok(images)
    }

    fn listed_by_dyld(&mut self) -> Result<Vec<Image>> {
        let info = self.target.dyld_info()?;
        let (count, list) =
            (self.target.read_integer(info + COUNT, 4)?, self.target.read_pointer(info + ENTRIES)?);
        if count > MOST_IMAGES {
            return Err(Error::Other(format!("dyld's list is damaged: it claims {count} images.")));
        }
        // There is no list before the first image, or while dyld is changing it.
        if list == 0 {
            let is_kept = |image: &&Image| count > 0 && image.path.as_os_str() != DYLD_PATH;
            return Ok(self.loader.dyld.images.iter().filter(is_kept).cloned().collect());
        }
        let mut entries = vec![0; count as usize * ENTRY_SIZE];
        self.target.read_exact(LoadAddress(list), &mut entries)?;
        let (known, mut images) = (std::mem::take(&mut self.loader.dyld.entries), Vec::new());
        for entry in entries.as_chunks::<ENTRY_SIZE>().0 {
            let word = |index: usize| LoadAddress(ByteOrder::Little.decode(&entry[8 * index..][..8]) as u64);
            let image = known.get(entry).cloned().or_else(|| {
                let path = self.target.read_c_string(word(1), LONGEST_PATH).unwrap_or_default();
                Some(self.target.image_header(word(0))?.image(OsStr::from_bytes(&path)))
            });
            self.loader.dyld.entries.extend(image.clone().map(|image| (*entry, image)));
            images.extend(image);
        }
        Ok(images)
    }

    /// The kernel hands dyld the address of the executable's header on top of the stack.
    fn program_about_to_start(&mut self) -> Option<Image> {
        let thread = self.selected_thread()?;
        let stack = self.target.sp(thread).ok()?;
        let address = LoadAddress(self.target.read_pointer(stack).ok()?);
        let header = self.target.image_header(address).filter(|header| header.kind == ImageKind::Program)?;
        let (backend, pid) = self.target.link().ok()?;
        let path: Option<PathBuf> = backend.executable_path(pid).ok().or_else(|| self.loader.program.clone());
        Some(header.image(path.unwrap_or_default()))
    }

    /// Puts the loader's hook on the notifier of the dyld that is now in charge.
    pub(super) fn follow_dyld(&mut self) {
        let notifier = self.target.is_live().then(|| self.dyld_notifier()).flatten();
        if notifier == self.loader.hook {
            return;
        }
        if let Some(old) = self.loader.hook.take() {
            self.release_trap(old, BreakpointKind::Software);
        }
        if let Some(Err(error)) = notifier.map(|notifier| self.set_loader_hook(notifier)) {
            self.warn(format!("Libraries that are loaded from now on will be missed: {error}"));
        }
    }

    fn dyld_notifier(&mut self) -> Option<LoadAddress> {
        let info = self.target.dyld_info().ok()?;
        if self.target.is_dyld_relocated(info) {
            return Some(LoadAddress(self.target.read_pointer(info + NOTIFIER).ok()? & ADDRESS_BITS));
        }
        let dyld = self.target.modules.iter().find(|loaded| loaded.path.as_os_str() == DYLD_PATH)?;
        let in_file =
            dyld.module.bytes_at((info + NOTIFIER).in_file(dyld.bias)).and_then(|bytes| bytes.get(..8));
        let in_file = in_file.map(|bytes| LoadAddress(ByteOrder::Little.decode(bytes) as u64) + dyld.bias);
        in_file.or_else(|| {
            Some(
                NOTIFIERS
                    .iter()
                    .find_map(|name| dyld.module.symbols_named(name).pop())?
                    .address
                    .loaded(dyld.bias),
            )
        })
    }

    /// Of a universal file, the slice that the process runs.
    pub(super) fn slice_for(&self, image: &Image, module: Arc<Module>) -> Arc<Module> {
        let uuid = if let Some(ImageId::Build(uuid)) = &image.id { Some(&uuid[..]) } else { None };
        let other =
            self.target.arch().ok().and_then(|arch| module.other_slice(arch, uuid, &self.settings.symbols));
        other.unwrap_or(module)
    }

    /// The libraries of the shared cache have no files.
    pub(super) fn copy_mach_image(&mut self, image: &Image) -> Option<Arc<Module>> {
        let mut read = |address, size| self.target.mapped_bytes(address, size).unwrap_or_default();
        Module::from_mach_memory(&image.path, image.placement.address(), &mut read, &self.settings.symbols)
            .ok()
    }
}
