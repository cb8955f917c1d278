//! The `LC_NOTE`s that LLDB and the kernel agree on. One that is damaged, or of an unknown version, is left out.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use object::{LittleEndian as LE, macho};
use scry_target_api::{ByteOrder, Image, ImageId, LoadAddress, Placement};

const LARGEST_NOTE: u64 = 16 << 20;
const MOST_IMAGES: usize = 1 << 16;
const LONGEST_PATH: u64 = 1024;
const UNSPECIFIED: u64 = u64::MAX;

#[derive(Debug, Default)]
pub(super) struct Notes {
    /// The header of dyld, of the kernel, or of the firmware.
    pub(super) main_binary: Option<LoadAddress>,
    pub(super) images: Vec<Image>,
    /// In the order of the threads' commands.
    pub(super) thread_ids: Vec<u64>,
}

fn bytes(file: &File, offset: u64, size: u64) -> Vec<u8> {
    let mut bytes = vec![0; size.min(LARGEST_NOTE) as usize];
    let count = file.read_at(&mut bytes, offset).unwrap_or(0);
    bytes.truncate(count);
    bytes
}

fn number(bytes: &[u8], offset: usize, size: usize) -> Option<u64> {
    Some(ByteOrder::Little.decode(bytes.get(offset..offset + size)?) as u64)
}

fn text(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

fn image(path: &[u8], uuid: &[u8], address: u64) -> Option<Image> {
    (address != UNSPECIFIED).then(|| Image {
        path: OsStr::from_bytes(text(path)).into(),
        placement: Placement::Base(LoadAddress(address)),
        size: None,
        id: uuid.iter().any(|&byte| byte != 0).then(|| ImageId::Build(uuid.to_vec())),
        is_executable: false,
    })
}

impl Notes {
    pub(super) fn read(&mut self, file: &File, note: &macho::NoteCommand<LE>) {
        let contents = || bytes(file, note.offset.get(LE), note.size.get(LE));
        match text(&note.data_owner) {
            // A version, a type, and then the address.
            b"main bin spec" => self.main_binary = number(&contents(), 8, 8).map(LoadAddress),
            b"all image infos" => self.images = all_images(file, &contents()).unwrap_or_default(),
            b"load binary" if self.images.len() < MOST_IMAGES => {
                self.images.extend(loaded_binary(&contents()))
            }
            b"process metadata" => self.thread_ids = thread_ids(text(&contents())).unwrap_or_default(),
            _ => {}
        }
    }
}

/// A version, a count, and where the entries are and how large. Each entry has the file offset of a path,
/// a UUID, an address, and the file offset and the count of its segments' names and addresses.
fn all_images(file: &File, note: &[u8]) -> Option<Vec<Image>> {
    number(note, 0, 4).filter(|&version| version == 1)?;
    let (count, size) = (number(note, 4, 4)?, number(note, 16, 4).filter(|&size| size >= 48)?);
    let entries = bytes(file, number(note, 8, 8)?, count * size);
    let entry = |entry: &[u8]| {
        let of_text = || {
            let segments = bytes(file, number(entry, 32, 8)?, 32 * number(entry, 40, 4)?.min(256));
            number(segments.chunks_exact(32).find(|segment| text(&segment[..16]) == b"__TEXT")?, 16, 8)
        };
        let address = number(entry, 24, 8).filter(|&address| address != UNSPECIFIED).or_else(of_text)?;
        image(&bytes(file, number(entry, 0, 8)?, LONGEST_PATH), &entry[8..24], address)
    };
    Some(entries.chunks_exact(size as usize).take(MOST_IMAGES).filter_map(entry).collect())
}

/// A version, a UUID, an address, a slide, and a name.
fn loaded_binary(note: &[u8]) -> Option<Image> {
    number(note, 0, 4).filter(|&version| version == 1)?;
    image(note.get(36..)?, &note[4..20], number(note, 20, 8)?)
}

fn thread_ids(json: &[u8]) -> Option<Vec<u64>> {
    let metadata: serde_json::Value = serde_json::from_slice(json).ok()?;
    let ids: Vec<_> =
        metadata["threads"].as_array()?.iter().map(|it| it["thread_id"].as_u64()).collect::<Option<_>>()?;
    (std::collections::HashSet::<&u64>::from_iter(&ids).len() == ids.len()).then_some(ids)
}
