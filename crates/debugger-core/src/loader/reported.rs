//! Libraries that come as a list of images: those of a Windows or a Darwin process, or of a minidump.

use std::path::Path;

use scry_target_api::{Error as TargetError, Image, LoadAddress, Os, Placement};

use super::images::bias;
use super::{Changes, Kind};
use crate::target::{LoadedModule, Role, UnreadModule, is_system_path};
use crate::windows::Hook;
use crate::{Debugger, Error, Result};

/// How many system libraries one warning names.
const MOST_NAMED: usize = 4;

/// The images that the target last listed, each with its module if its file was found.
#[derive(Default)]
pub(super) struct Reported(Vec<(Image, Option<LoadedModule>)>);

impl Debugger {
    fn listed_images(&mut self) -> Result<Vec<Image>> {
        if self.target.os() == Os::Darwin {
            return self.darwin_images();
        }
        let (backend, pid) = self.target.link()?;
        Ok(backend.images(pid)?)
    }

    /// Returns whether the target keeps a list.
    pub(super) fn start_reported(&mut self) -> Result<bool> {
        let images = match self.listed_images() {
            Err(Error::Target(TargetError::Unsupported(_))) => return Ok(false),
            images => images?,
        };
        let is_program =
            |image: &&Image| image.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("exe"));
        let listed = images.iter().find(|image| image.is_executable).or(images.iter().find(is_program));
        match listed.cloned().or_else(|| self.windows_executable()).and_then(|main| self.identify(&main)) {
            Some(main) => self.open_main_image(&main),
            None => {
                self.ensure_executable();
                self.place_executable(0);
            }
        }
        let known = listed.map(|main| (main.clone(), None));
        self.loader.kind = Kind::Reported(Reported(known.into_iter().collect()));
        Ok(true)
    }

    /// gdbserver lists only the DLLs. The process's environment block says where the executable is.
    fn windows_executable(&mut self) -> Option<Image> {
        let (thread, word) = (self.selected_thread()?, self.target.arch().ok()?.pointer_size() as u64);
        let thread_block = self.target.environment_block(thread).ok()?;
        let process_block = LoadAddress(self.target.read_pointer(thread_block + 12 * word).ok()?);
        let placement =
            Placement::Base(LoadAddress(self.target.read_pointer(process_block + 2 * word).ok()?));
        let (backend, pid) = self.target.link().ok()?;
        let path = backend.executable_path(pid).ok().or_else(|| self.loader.program.clone())?;
        Some(Image { path, placement, size: None, id: None, is_executable: true })
    }

    /// `None` for what is no part of the program: the ELF libraries that Wine itself is made of.
    fn identify(&mut self, image: &Image) -> Option<Image> {
        let is_bare = image.id.is_none() && self.target.os() == Os::Windows;
        if is_bare { self.identify_windows_image(image) } else { Some(image.clone()) }
    }

    fn open_main_image(&mut self, image: &Image) {
        let named = self.target.modules.executable().map(|loaded| loaded.module.clone());
        let named = named.map(|module| self.slice_for(image, module));
        let module = match named {
            Some(module) if self.is_file_of(image, &module) => Ok(module),
            _ => {
                if let Some(other) = named {
                    let (other, real) = (other.path().display(), image.path.display());
                    self.warn(format!(
                        "{other} is not the build of {real} that the process ran, and is not used."
                    ));
                }
                self.find_image(image)
            }
        };
        self.set_executable(module.as_ref().ok().cloned());
        match module {
            Ok(module) => drop(self.place_executable(bias(image, &module))),
            Err(error) => {
                self.warn(format!("No symbols for {}: {error}.", image.path.display()));
                self.note_unread(image, &error);
            }
        }
    }

    pub(super) fn update_reported(&mut self) -> Changes {
        let images = match self.listed_images() {
            Ok(images) => images,
            Err(error) => {
                self.warn(format!("The target did not list its libraries: {error}"));
                return Changes::default();
            }
        };
        let Kind::Reported(Reported(known)) = std::mem::take(&mut self.loader.kind) else {
            return Changes::default();
        };
        let (mut known, gone): (Vec<_>, Vec<_>) = known.into_iter().partition(|old| images.contains(&old.0));
        let removed =
            self.remove_modules(|loaded| gone.iter().flat_map(|old| &old.1).any(|old| old.is(loaded)));
        self.drop_stale_windows_hooks();
        self.target.modules.unread.retain(|unread| gone.iter().all(|old| *old.0.path != *unread.path));
        let (mut added, mut absent) = (Vec::new(), Vec::new());
        for image in images {
            if known.iter().all(|old| old.0 != image) {
                let loaded = self.open_image(&image, &mut absent);
                added.extend(loaded.clone());
                known.push((image, loaded));
            }
        }
        self.loader.kind = Kind::Reported(Reported(known));
        self.add_modules(added.clone());
        self.set_windows_hook(Hook::Dispatcher);
        self.set_windows_hook(Hook::Raise);
        if self.target.os() == Os::Darwin {
            self.follow_dyld();
        }
        if !absent.is_empty() {
            let more = absent.len().saturating_sub(MOST_NAMED);
            absent.truncate(MOST_NAMED);
            let more = if more == 0 { String::new() } else { format!(" and {more} more") };
            self.warn(format!(
                "No symbols for these system libraries, whose files were not found: {}{more}.\n\
                 \"info sharedlibrary\" lists them, and \"set solib-search-path\" says where to look.",
                absent.join(", ")
            ));
        }
        Changes { added, removed }
    }

    /// Another machine's system libraries are seldom here, so those go into `absent`, to share one warning.
    fn open_image(&mut self, listed: &Image, absent: &mut Vec<String>) -> Option<LoadedModule> {
        let Some(image) = self.identify(listed) else {
            self.note_unread(listed, &Error::other("it is not a Windows image"));
            return None;
        };
        let (error, path) = match self.find_image(&image) {
            Ok(module) => {
                let (bias, path) = (bias(&image, &module), image.path.into());
                return Some(LoadedModule { module, bias, path, link_map: None, role: Role::Library });
            }
            Err(error) => (error, &image.path),
        };
        self.note_unread(&image, &error);
        if is_system_path(path) {
            absent.push(Image::name_in(path));
        } else if *path != Path::new(&Image::name_in(path)) || self.target.os() == Os::Windows {
            // The vDSO has a bare name and no file.
            self.warn(format!("No symbols for {}: {error}.", path.display()));
        }
        None
    }

    fn note_unread(&mut self, image: &Image, why: &Error) {
        let start = image.placement.address();
        let range = start..LoadAddress(start.0.saturating_add(image.size.unwrap_or(0)));
        let (path, reason) = (image.path.as_path().into(), why.to_string());
        self.target.modules.unread.push(UnreadModule { path, range, reason });
    }

    /// Looks again for the files that were not found, since the places to look in may have changed.
    pub fn retry_unread_modules(&mut self) -> Result<()> {
        let is_due = self.target.process.is_some() && !self.is_running() && !self.unread_modules().is_empty();
        if is_due { self.locate_modules() } else { Ok(()) }
    }
}
