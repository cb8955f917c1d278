//! The bytes that a file puts in a board, and where.

use std::path::Path;

use ihex::Record;
use scry_symbols::Module;
use scry_target_api::{Arch, LoadAddress};

use crate::{Debugger, Error, Result};

/// What a file puts in a board's memory.
#[derive(Clone, Debug)]
pub struct Firmware {
    /// Its parts, none of them empty.
    pub sections: Vec<FirmwareSection>,
    /// Where it starts running, if the file says.
    pub entry: Option<LoadAddress>,
}

/// One part of a [`Firmware`].
#[derive(Clone, Debug)]
pub struct FirmwareSection {
    /// Its name.
    pub name: String,
    /// Where it is stored. Start-up code may copy it elsewhere.
    pub address: LoadAddress,
    /// Its contents.
    pub bytes: Vec<u8>,
    /// Whether the program may change it.
    pub writable: bool,
}

impl FirmwareSection {
    /// The address after its last byte.
    pub fn end(&self) -> LoadAddress {
        self.address + self.bytes.len() as u64
    }
}

impl Firmware {
    /// Plain bytes.
    pub fn raw(name: &str, address: LoadAddress, bytes: Vec<u8>) -> Firmware {
        let section = FirmwareSection { name: name.to_owned(), address, bytes, writable: false };
        Firmware { sections: Vec::from_iter((!section.bytes.is_empty()).then_some(section)), entry: None }
    }

    /// The same, `offset` bytes further on.
    pub fn moved(mut self, offset: u64) -> Firmware {
        self.sections.iter_mut().for_each(|section| section.address = section.address + offset);
        Firmware { entry: self.entry.map(|entry| entry + offset), ..self }
    }

    /// How many bytes it has.
    pub fn size(&self) -> u64 {
        self.sections.iter().map(|section| section.bytes.len() as u64).sum()
    }

    fn of_module(module: &Module, file: &[u8]) -> Firmware {
        // Some linkers leave the physical addresses out.
        let has_physical = module.segments().iter().any(|segment| segment.physical_address != 0);
        let part = |name: &str, offset: u64, size: u64, writable| {
            let mut segments = module.segments().iter();
            let segment =
                segments.find(|segment| offset.wrapping_sub(segment.file_offset) < segment.file_size)?;
            let start = if has_physical { segment.physical_address } else { segment.range.start.0 };
            let bytes =
                file.get(offset as usize..)?.get(..size as usize).filter(|bytes| !bytes.is_empty())?;
            let address = LoadAddress(start) + (offset - segment.file_offset);
            Some(FirmwareSection { name: name.to_owned(), address, bytes: bytes.to_vec(), writable })
        };
        // A segment may begin with the file's own headers, so sections are the better guide.
        let sections = if module.sections().is_empty() {
            let numbered = (1..).zip(module.segments());
            numbered
                .filter_map(|(n, it)| part(&format!("load{n}"), it.file_offset, it.file_size, it.writable))
                .collect()
        } else {
            let allocated = module.sections().iter().filter(|section| section.allocated);
            allocated
                .filter_map(|it| part(&it.name, it.file_offset?, it.range.end - it.range.start, it.writable))
                .collect()
        };
        Firmware { sections, entry: Some(module.entry().loaded(0)) }
    }

    fn of_intel_hex(text: &str) -> Result<Firmware, String> {
        let (mut firmware, mut base) = (Firmware { sections: Vec::new(), entry: None }, 0);
        for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
            match Record::from_record_string(line.trim())
                .map_err(|error| format!("line {number}: {error}"))?
            {
                Record::Data { offset, value } => {
                    firmware.extend(LoadAddress(base + u64::from(offset)), value)
                }
                Record::ExtendedSegmentAddress(segment) => base = u64::from(segment) << 4,
                Record::ExtendedLinearAddress(upper) => base = u64::from(upper) << 16,
                Record::StartSegmentAddress { cs, ip } => {
                    firmware.entry = Some(LoadAddress((u64::from(cs) << 4) + u64::from(ip)));
                }
                Record::StartLinearAddress(entry) => firmware.entry = Some(LoadAddress(entry.into())),
                Record::EndOfFile => return Ok(firmware),
            }
        }
        Err("the file is cut short: it has no end record".into())
    }

    fn extend(&mut self, address: LoadAddress, bytes: Vec<u8>) {
        let name = format!(".sec{}", self.sections.len() + 1);
        match self.sections.last_mut().filter(|last| last.end() == address) {
            Some(last) => last.bytes.extend(bytes),
            None => self.sections.extend(Firmware::raw(&name, address, bytes).sections),
        }
    }
}

/// A 64-bit processor may run the code of its 32-bit forerunner.
fn family(arch: Arch) -> Arch {
    match arch {
        Arch::Aarch64 => Arch::Arm,
        Arch::X86_64 => Arch::X86,
        other => other,
    }
}

impl Debugger {
    /// What an executable or an Intel HEX file puts in memory.
    pub fn read_firmware(&mut self, path: &Path) -> Result<Firmware> {
        let failed = |why: String| Error::Other(format!("{}: {why}.", path.display()));
        let file = super::read_file(path)?;
        let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(&file[..file.len().min(256)]);
        if text.trim_start().starts_with(':') {
            return Firmware::of_intel_hex(&encoding_rs::UTF_8.decode(&file).0).map_err(failed);
        }
        let module = self.open_module(&crate::loader::absolute(path)?)?;
        match self.target.description() {
            Ok(machine) if family(machine.arch) != family(module.arch()) => {
                Err(failed(format!("it is for {:?}, and the target is {:?}", module.arch(), machine.arch)))
            }
            _ => Ok(Firmware::of_module(&module, &file)),
        }
    }

    /// What the program puts in memory. If it has been rebuilt, its symbols are read again too.
    pub fn program_firmware(&mut self) -> Result<Firmware> {
        let symbols = self.target.modules.executable().map(|loaded| loaded.module.clone());
        let own = symbols.as_ref().map(|module| module.path().to_owned());
        let path = self.target.board.firmware.clone().or(own.clone());
        let path = path.ok_or(Error::other("No executable file specified.\nUse the \"file\" command."))?;
        if let Some(own) =
            own.filter(|_| self.is_bare_metal() && symbols.is_some_and(|it| it.has_changed_on_disk()))
        {
            self.load_symbols(&own)?;
        }
        self.read_firmware(&path)
    }

    /// Takes the program's symbols from `path`, and leaves what [`Debugger::program_firmware`] gives as it is.
    pub fn load_symbols(&mut self, path: &Path) -> Result<()> {
        let firmware = self.target.board.firmware.clone().or(self.loader.program.clone());
        self.load_program(path)?;
        self.target.board.firmware = firmware;
        Ok(())
    }
}
