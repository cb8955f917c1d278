//! How a PE image in memory differs from its file.

use std::{path::Path, sync::Arc};

use object::{LittleEndian as LE, pe, pod};
use scry_target_api::{ByteOrder, FileAddress};

use crate::{Error, Module, Options, Result};

impl Module {
    /// Turns `bytes`, which the file has for `address`, into what a process has there if the image is `bias`
    /// from its base. Returns how many come before the first that only the process knows: an imported
    /// address. Other formats keep both kinds out of their read-only segments, and need nothing done.
    pub fn relocate(&self, address: FileAddress, bytes: &mut [u8], bias: u64) -> usize {
        let end = address + bytes.len() as u64;
        let table = self.binary.image_directory(pe::IMAGE_DIRECTORY_ENTRY_BASERELOC).filter(|_| bias != 0);
        let mut rest = table.map_or(&[][..], |(_, bytes)| bytes);
        while let Ok((block, after)) = pod::from_bytes::<pe::ImageBaseRelocation>(rest)
            && let Some(size) = (block.size_of_block.get(LE) as usize).checked_sub(size_of_val(block))
            && let Some((entries, next)) = after.split_at_checked(size)
        {
            let page = self.binary.image_address(block.virtual_address.get(LE));
            let is_near = page < end && address < page + 0x1008;
            for &entry in entries.as_chunks().0.iter().take_while(|_| is_near) {
                let entry = u16::from_le_bytes(entry);
                let size = match entry >> 12 {
                    pe::IMAGE_REL_BASED_DIR64 => 8,
                    pe::IMAGE_REL_BASED_HIGHLOW => 4,
                    _ => continue,
                };
                let place = page + u64::from(entry & 0xfff);
                let Some(linked) = self.bytes_at(place).and_then(|bytes| bytes.get(..size)) else { continue };
                let moved = ByteOrder::Little.decode(linked) + u128::from(bias);
                for (offset, byte) in (0..).zip(ByteOrder::Little.encode(moved, size)) {
                    bytes
                        .get_mut((place + offset - address) as usize)
                        .into_iter()
                        .for_each(|old| *old = byte);
                }
            }
            rest = next;
        }
        match self.binary.image_directory(pe::IMAGE_DIRECTORY_ENTRY_IAT) {
            Some((start, slots)) if start < end && address < start + slots.len() as u64 => {
                start.0.saturating_sub(address.0) as usize
            }
            _ => bytes.len(),
        }
    }

    /// Opens a PE image as a process has it at `base`, for want of its file.
    pub fn from_loaded_image(
        name: &Path,
        mut bytes: Vec<u8>,
        base: u64,
        options: &Options,
    ) -> Result<Arc<Module>> {
        let damaged =
            || Error::Format { path: name.into(), reason: "its headers in memory are damaged".into() };
        lay_out_as_file(&mut bytes, base).ok_or_else(damaged)?;
        Module::from_bytes(name, bytes, options)
    }
}

fn at<T: pod::Pod>(bytes: &mut [u8], offset: usize) -> Option<&mut T> {
    Some(pod::from_bytes_mut(bytes.get_mut(offset..)?).ok()?.0)
}

/// Makes each offset in the file equal to the address in the image, which has been relocated already.
fn lay_out_as_file(bytes: &mut [u8], base: u64) -> Option<()> {
    let header_at = at::<pe::ImageDosHeader>(bytes, 0)?.e_lfanew.get(LE) as usize + 4;
    let header = at::<pe::ImageFileHeader>(bytes, header_at)?;
    // COFF symbols are not loaded. Long section names go with them, and so the DWARF that is not relocated.
    header.pointer_to_symbol_table.set(LE, 0);
    header.number_of_symbols.set(LE, 0);
    let (header, optional_at) = (*header, header_at + size_of::<pe::ImageFileHeader>());
    let sections_at = optional_at + usize::from(header.size_of_optional_header.get(LE));
    for index in 0..usize::from(header.number_of_sections.get(LE)) {
        let offset = sections_at + index * size_of::<pe::ImageSectionHeader>();
        let section = at::<pe::ImageSectionHeader>(bytes, offset)?;
        (section.pointer_to_raw_data, section.size_of_raw_data) =
            (section.virtual_address, section.virtual_size);
    }
    let optional_size = if header.machine.get(LE) == pe::IMAGE_FILE_MACHINE_I386 {
        at::<pe::ImageOptionalHeader32>(bytes, optional_at)?.image_base.set(LE, base as u32);
        size_of::<pe::ImageOptionalHeader32>()
    } else {
        at::<pe::ImageOptionalHeader64>(bytes, optional_at)?.image_base.set(LE, base);
        size_of::<pe::ImageOptionalHeader64>()
    };
    let directories = at::<[pe::ImageDataDirectory; 7]>(bytes, optional_at + optional_size)?;
    let (start, size) = directories[pe::IMAGE_DIRECTORY_ENTRY_DEBUG].address_range();
    for offset in
        (start as usize..start as usize + size as usize).step_by(size_of::<pe::ImageDebugDirectory>())
    {
        let entry = at::<pe::ImageDebugDirectory>(bytes, offset)?;
        entry.pointer_to_raw_data = entry.address_of_raw_data;
    }
    Some(())
}
