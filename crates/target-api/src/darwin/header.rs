//! What tells one Mach-O image in memory from another.

use crate::{ByteOrder, Image, ImageId, LoadAddress, Placement};

const MAGIC: [u8; 4] = [0xcf, 0xfa, 0xed, 0xfe];
const HEADER_SIZE: usize = 32;
/// The commands of a collection of kernel extensions take the most, and far less than this.
const LARGEST_COMMANDS: usize = 1 << 20;

/// What an image is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageKind {
    /// A program that dyld starts.
    Program,
    /// A program that nothing starts: a kernel, or firmware.
    Standalone,
    /// dyld itself.
    Dyld,
    /// A library or anything else.
    Other,
}

/// The facts in a loaded image's header and load commands.
#[derive(Clone, Debug)]
pub struct ImageHeader {
    /// Where it is.
    pub address: LoadAddress,
    /// What it is for.
    pub kind: ImageKind,
    /// What tells its build from any other.
    pub uuid: Option<Vec<u8>>,
    /// The size of its `__TEXT` segment.
    pub text_size: Option<u64>,
    /// In dyld, the address of `dyld_all_image_infos`.
    pub image_infos: Option<LoadAddress>,
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(ByteOrder::Little.decode(bytes.get(offset..)?.get(..size)?) as u64)
}

impl ImageHeader {
    /// The image at `address`, if there is one. `read` gives up to so many bytes of memory.
    pub fn read(
        address: LoadAddress,
        mut read: impl FnMut(LoadAddress, usize) -> Vec<u8>,
    ) -> Option<ImageHeader> {
        const SEGMENT: u64 = 0x19;
        const UUID: u64 = 0x1b;
        const FLAG_DYNAMICALLY_LINKED: u64 = 4;
        let start = Some(read(address, HEADER_SIZE)).filter(|start| start.starts_with(&MAGIC))?;
        let kind = match (number(&start, 12, 4)?, number(&start, 24, 4)? & FLAG_DYNAMICALLY_LINKED) {
            (2, 0) | (5, _) => ImageKind::Standalone,
            (2, _) => ImageKind::Program,
            (7, _) => ImageKind::Dyld,
            _ => ImageKind::Other,
        };
        let mut header = ImageHeader { address, kind, uuid: None, text_size: None, image_infos: None };
        let commands =
            read(address + HEADER_SIZE as u64, (number(&start, 20, 4)? as usize).min(LARGEST_COMMANDS));
        let (mut rest, mut linked_at) = (&commands[..], 0);
        while let Some((command, after)) =
            rest.split_at_checked(number(rest, 4, 4).unwrap_or(0).max(8) as usize)
        {
            match number(command, 0, 4)? {
                UUID => header.uuid = command.get(8..24).map(<[u8]>::to_vec),
                SEGMENT if command[8..].starts_with(b"__TEXT\0") => {
                    (linked_at, header.text_size) = (number(command, 24, 8)?, number(command, 32, 8));
                }
                SEGMENT => {
                    let mut sections = command.get(72..)?.chunks_exact(80);
                    if let Some(section) = sections.find(|section| section.starts_with(b"__all_image_info")) {
                        header.image_infos = Some(address + number(section, 32, 8)? - linked_at);
                    }
                }
                _ => {}
            }
            rest = after;
        }
        Some(header)
    }

    /// The image, under the name that its process has for it.
    pub fn image(self, path: impl Into<std::path::PathBuf>) -> Image {
        Image {
            path: path.into(),
            placement: Placement::Base(self.address),
            size: self.text_size,
            id: self.uuid.map(ImageId::Build),
            is_executable: matches!(self.kind, ImageKind::Program | ImageKind::Standalone),
        }
    }
}
