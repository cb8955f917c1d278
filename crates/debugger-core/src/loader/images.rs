//! Finds the file behind an image that a target has listed. A file is used only if it is the same build.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use scry_symbols::Module;
use scry_target_api::{Image, ImageId, LoadAddress, Os, Placement};

use crate::target::is_system_path;
use crate::{Debugger, Error, Result};

const PAGE: u64 = 4096;
/// Windows puts images at multiples of this.
const IMAGE_ALIGNMENT: u64 = 0x10000;
/// The largest image that is read out of a process's memory.
const LARGEST_COPY: u64 = 256 << 20;
/// Where distributions install Wine's DLLs, for a dump that Wine wrote.
const WINE_FOLDERS: [&str; 3] = [
    "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows",
    "/usr/lib/wine/x86_64-windows",
    "/usr/lib64/wine/x86_64-windows",
];

/// How far `module` is from where it was linked, if it is the file of `image`.
pub(super) fn bias(image: &Image, module: &Module) -> u64 {
    let start = module.extent().start.0;
    match image.placement {
        Placement::Base(address) => address.0.wrapping_sub(start & !(PAGE - 1)),
        Placement::FirstSegment(address) => address.0.wrapping_sub(start),
    }
}

/// What `parts` lead to from `folder`, in whatever case the names have here.
fn descend<'a>(folder: &Path, parts: impl IntoIterator<Item = &'a str>) -> Option<PathBuf> {
    parts.into_iter().filter(|part| !["", ".", ".."].contains(part)).try_fold(
        folder.to_owned(),
        |folder, part| {
            Some(folder.join(part)).filter(|exact| exact.exists()).or_else(|| {
                let mut entries = folder.read_dir().ok()?.flatten();
                entries.find(|entry| entry.file_name().eq_ignore_ascii_case(part)).map(|entry| entry.path())
            })
        },
    )
}

/// Whether `module` is the build that `id` names.
fn has_id(module: &Module, id: &ImageId) -> bool {
    match id {
        ImageId::Pe { timestamp, size, pdb } => {
            module.image_stamp() == Some((*timestamp, *size))
                && pdb.is_none_or(|pdb| module.build_id() == Some(&pdb))
        }
        // Old writers of minidumps keep sixteen bytes. For a file with no build id, they fold up its first page of code.
        ImageId::Build(id) => {
            let folded = |bytes: &[u8]| {
                let mut short = [0; 16];
                bytes.iter().zip((0..16).cycle()).for_each(|(byte, index)| short[index] ^= byte);
                short
            };
            match (module.build_id(), module.section_data(".text")) {
                (Some(own), _) => own == id || *id == folded(&own[..own.len().min(16)]),
                (None, Some(text)) => *id == folded(&text.bytes[..text.bytes.len().min(PAGE as usize)]),
                (None, None) => false,
            }
        }
    }
}

impl Debugger {
    /// Fills in what a Windows stub does not say of an image, from its headers. `None` if it is no PE image.
    pub(super) fn identify_windows_image(&mut self, image: &Image) -> Option<Image> {
        let base = match image.placement {
            Placement::Base(base) => base,
            Placement::FirstSegment(section) => LoadAddress((section - 1).0 & !(IMAGE_ALIGNMENT - 1)),
        };
        let mut field =
            |offset: u64| self.target.read_integer(base + offset, 4).ok().map(|value| value as u32);
        field(0).filter(|&magic| magic as u16 == u16::from_le_bytes(*b"MZ"))?;
        let header = u64::from(field(0x3c)?);
        let (timestamp, size) = (field(header + 8)?, field(header + 80)?);
        let id = Some(ImageId::Pe { timestamp, size, pdb: None });
        Some(Image { placement: Placement::Base(base), size: Some(size.into()), id, ..image.clone() })
    }

    /// Whether `module` is the file of `image`, as far as that can be told.
    pub(super) fn is_file_of(&mut self, image: &Image, module: &Module) -> bool {
        self.target.arch().is_ok_and(|arch| arch == module.arch() || module.os() == Os::Windows)
            && match &image.id {
                Some(id) => has_id(module, id),
                None => self.matches_memory(module, bias(image, module)) != Some(false),
            }
    }

    pub(super) fn find_image(&mut self, image: &Image) -> Result<Arc<Module>> {
        let mut refusal = None;
        // The target is asked last, since it may have to send the file.
        let found = (self.candidates(image).iter().find_map(|path| self.try_file(image, path, &mut refusal)))
            .or_else(|| self.offered_file(image).and_then(|path| self.try_file(image, &path, &mut refusal)))
            .or_else(|| self.copy_instead(image, refusal.as_deref()));
        found.ok_or_else(|| Error::Other(refusal.unwrap_or("its file was not found".into())))
    }

    /// The image as it is in memory, for want of its file.
    fn copy_instead(&mut self, image: &Image, refusal: Option<&str>) -> Option<Arc<Module>> {
        if self.target.os() != Os::Darwin {
            return self.copy_image(image);
        }
        let module = self.copy_mach_image(image)?;
        if let Some(refusal) = refusal.filter(|_| !is_system_path(&image.path)) {
            let path = image.path.display();
            self.warn(format!("{path} is read from memory, without debug information: {refusal}."));
        }
        Some(module)
    }

    /// `refusal` keeps what was wrong with the first file that was there.
    fn try_file(&mut self, image: &Image, path: &Path, refusal: &mut Option<String>) -> Option<Arc<Module>> {
        let why = match path.is_file().then(|| self.open_module(path))?.map(|it| self.slice_for(image, it)) {
            Ok(module) if self.is_file_of(image, &module) => return Some(module),
            Ok(_) => format!("{} is another build of it", path.display()),
            Err(error) => error.to_string(),
        };
        refusal.get_or_insert(why);
        None
    }

    fn offered_file(&mut self, image: &Image) -> Option<PathBuf> {
        let (backend, pid) = self.target.link().ok()?;
        let path = std::path::absolute(backend.local_file(pid, &image.path, None).ok()?).ok()?;
        descend(path.parent()?, [path.file_name()?.to_str()?])
    }

    fn candidates(&self, image: &Image) -> Vec<PathBuf> {
        let (path, name) = (image.path.to_string_lossy(), Image::name_in(&image.path));
        let (drive, in_drive) = path.split_once(":\\").unwrap_or(("", &path));
        let beneath = |root: &Path| descend(root, in_drive.split(['/', '\\']));
        let mut found = Vec::from_iter(self.settings.sysroot.as_deref().and_then(beneath));
        // Wine's drive Z is the root.
        found.extend((image.path.is_absolute()).then(|| image.path.clone()));
        found.extend(drive.ends_with(['Z', 'z']).then(|| beneath(Path::new("/"))).flatten());
        let folders = self.settings.solib_search_path.iter().chain(&self.settings.symbols.debug_directories);
        let beside = self.loader.program.as_deref().and_then(Path::parent);
        for folder in folders.map(PathBuf::as_path).chain(beside) {
            found.extend(descend(folder, [name.as_str()]));
            if let Some(ImageId::Pe { timestamp, size, .. }) = image.id {
                found.extend(descend(folder, [name.as_str(), &format!("{timestamp:08X}{size:x}"), &name]));
            }
        }
        if matches!(image.id, Some(ImageId::Pe { .. })) {
            found.extend(WINE_FOLDERS.iter().map(|folder| Path::new(folder).join(name.to_lowercase())));
        }
        found
    }

    /// A PE image's exports, its unwind tables and the name of its PDB are all loaded with it.
    fn copy_image(&mut self, image: &Image) -> Option<Arc<Module>> {
        let (base, size) = (image.placement.address(), image.size.filter(|&size| size <= LARGEST_COPY)?);
        self.identify_windows_image(image).filter(|in_memory| in_memory.size == image.size)?;
        let mut bytes = vec![0; size as usize];
        self.target.read_exact(base, &mut bytes).ok()?;
        Module::from_loaded_image(&image.path, bytes, base.0, &self.settings.symbols).ok()
    }
}
