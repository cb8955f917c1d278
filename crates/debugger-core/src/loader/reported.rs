//! Libraries that the target lists itself: those of a Windows process, or of a minidump.

use scry_symbols::Module;
use scry_target_api::{Error as TargetError, Image, Placement};

use super::{Changes, Kind};
use crate::target::{LoadedModule, Role};
use crate::{Debugger, Result};

const PAGE: u64 = 4096;

/// The images that the target last listed, each with its module if its file was found.
#[derive(Default)]
pub(super) struct Reported(Vec<(Image, Option<LoadedModule>)>);

fn bias(image: &Image, module: &Module) -> u64 {
    let start = module.extent().start.0;
    match image.placement {
        Placement::Base(address) => address.0.wrapping_sub(start & !(PAGE - 1)),
        Placement::FirstSegment(address) => address.0.wrapping_sub(start),
    }
}

impl Debugger {
    /// Returns whether the target keeps a list.
    pub(super) fn start_reported(&mut self) -> Result<bool> {
        let (backend, pid) = self.target.link()?;
        let images = match backend.images(pid) {
            Err(TargetError::Unsupported(_)) => return Ok(false),
            images => images?,
        };
        self.ensure_executable();
        let main = images.into_iter().find(|image| image.is_executable);
        let executable = main.as_ref().zip(self.target.modules.executable());
        let placed =
            self.place_executable(executable.map_or(0, |(image, loaded)| bias(image, &loaded.module)));
        self.loader.kind = Kind::Reported(Reported(main.map(|image| (image, placed)).into_iter().collect()));
        Ok(true)
    }

    pub(super) fn update_reported(&mut self) -> Changes {
        let images = match self.target.link().and_then(|(backend, pid)| Ok(backend.images(pid)?)) {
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
        let removed = self.remove_modules(|loaded| {
            loaded.role == Role::Library && gone.iter().flat_map(|old| &old.1).any(|old| old.is(loaded))
        });
        let mut added = Vec::new();
        for image in images {
            if known.iter().all(|old| old.0 != image) {
                let loaded = self.open_image(&image);
                added.extend(loaded.clone());
                known.push((image, loaded));
            }
        }
        self.loader.kind = Kind::Reported(Reported(known));
        self.add_modules(added.clone());
        Changes { added, removed }
    }

    fn open_image(&mut self, image: &Image) -> Option<LoadedModule> {
        let loaded = self.open_library(&image.path, image.placement.address().0, Role::Library)?;
        Some(LoadedModule { bias: bias(image, &loaded.module), ..loaded })
    }
}
