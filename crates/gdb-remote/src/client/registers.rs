//! Registers, fetched a thread at a time and kept until it runs.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use scry_target_api::{
    Error, LoadAddress, Pid, RegisterEncoding, RegisterGroup, RegisterId, RegisterRole, Result, ThreadId,
};

use super::Client;
use super::channel::{accepted, error_text};
use super::features::Dialect;
use super::layout::Layout;
use super::xml::{self, Element};
use crate::codec::{Malformed, parse_hex_bytes};

/// How many files one target description may be made of.
const MAX_DOCUMENTS: usize = 256;
const CHANGING: &str = "changing registers";

#[derive(Default)]
pub(super) struct RegisterCache {
    /// By number on the wire. `None` is a register whose value the target lacks.
    values: HashMap<usize, Option<Vec<u8>>>,
    /// The digits of the `g` reply, kept up to date with our own writes.
    image: Option<Vec<u8>>,
}

impl RegisterCache {
    pub(super) fn expedited(registers: Vec<(usize, Vec<u8>)>) -> Self {
        Self {
            values: registers.into_iter().map(|(number, value)| (number, Some(value))).collect(),
            image: None,
        }
    }
}

/// The digits of `image` that hold these bytes.
fn digits_of(image: &mut [u8], bytes: std::ops::Range<usize>) -> Option<&mut [u8]> {
    image.get_mut(bytes.start.checked_mul(2)?..bytes.end.checked_mul(2)?)
}

impl Client {
    pub(super) fn layout(&mut self, pid: Pid) -> Result<Rc<Layout>> {
        if let Some(layout) = &self.process(pid)?.layout {
            return Ok(Rc::clone(layout));
        }
        let mut elements = Vec::new();
        if self.features.has("qXfer:features:read") {
            self.select_process(pid)?;
            self.read_description("target.xml", &mut elements, &mut 0)?;
        } else if self.features.is_debugserver {
            elements = self.query_registers()?;
        }
        let mut image_size = 0;
        if !elements.iter().any(|element| element.name == "reg") {
            let thread = self.process(pid)?.latest;
            image_size = self.image(thread).map_or(0, |digits| digits.len() / 2);
        }
        let layout = Rc::new(Layout::new(&elements, image_size, self.features.os())?);
        self.process(pid)?.layout = Some(Rc::clone(&layout));
        Ok(layout)
    }

    fn read_description(&mut self, file: &str, elements: &mut Vec<Element>, count: &mut usize) -> Result<()> {
        *count += 1;
        if *count > MAX_DOCUMENTS {
            return Err(Error::Other(format!("The target's description has over {MAX_DOCUMENTS} files.")));
        }
        for element in xml::elements(&self.read_object("features", file, "describing its registers")?)? {
            match element.get("href").filter(|_| element.name == "include") {
                Some(included) => self.read_description(included, elements, count)?,
                None => elements.push(element),
            }
        }
        Ok(())
    }

    pub(super) fn register(&mut self, thread: ThreadId, register: RegisterId) -> Result<Option<Vec<u8>>> {
        self.stopped_thread(thread)?;
        let layout = self.layout(thread.pid)?;
        let (info, place) = layout.place(register)?;
        let whole = self.wire_register(thread, &layout, place.number)?;
        let mut value = whole.and_then(|whole| whole.get(place.bytes.clone()).map(<[u8]>::to_vec));
        value.iter_mut().for_each(|value| value.resize(info.size, 0));
        Ok(value)
    }

    fn wire_register(&mut self, thread: ThreadId, layout: &Layout, number: usize) -> Result<Option<Vec<u8>>> {
        if let Some(value) = self.stopped_thread(thread)?.registers.values.get(&number) {
            return Ok(value.clone());
        }
        // A register that is unavailable has `x` for digits, and so does not parse.
        let value = match digits_of(self.image(thread)?, layout.wire[&number].clone()) {
            Some(digits) => parse_hex_bytes(digits).ok(),
            None => {
                self.select_thread(thread)?;
                self.try_request("p", format!("{number:x}"))?.and_then(|reply| parse_hex_bytes(&reply).ok())
            }
        };
        self.stopped_thread(thread)?.registers.values.insert(number, value.clone());
        Ok(value)
    }

    fn image(&mut self, thread: ThreadId) -> Result<&mut Vec<u8>> {
        let image = match self.stopped_thread(thread)?.registers.image.take() {
            Some(image) => image,
            // Its newer versions have no `g`, and all send the general registers with a stop.
            None if self.features.is_debugserver => Vec::new(),
            None => self.ask_thread(thread, "g")?,
        };
        if error_text(&image).is_some() {
            return Err(Error::NoThread(thread));
        }
        Ok(self.stopped_thread(thread)?.registers.image.insert(image))
    }

    /// Scry's server gets them in one packet, so that a connection that drops leaves no thread half moved.
    pub(super) fn set_registers(&mut self, thread: ThreadId, values: &[(RegisterId, Vec<u8>)]) -> Result<()> {
        let mut batch = Vec::new();
        let set = values
            .iter()
            .try_for_each(|(register, bytes)| self.set_or_batch(thread, *register, bytes, &mut batch));
        if !batch.is_empty() {
            self.channel.post(format!("QScryRegisters:{}", batch.join(";")))?;
        }
        set
    }

    fn set_or_batch(
        &mut self,
        thread: ThreadId,
        register: RegisterId,
        bytes: &[u8],
        batch: &mut Vec<String>,
    ) -> Result<()> {
        self.stopped_thread(thread)?;
        let layout = self.layout(thread.pid)?;
        let (info, place) = layout.place(register)?;
        if bytes.len() != info.size {
            return Err(Error::Other(format!("The register {} takes {} bytes.", info.name, info.size)));
        }
        let in_image = layout.wire[&place.number].clone();
        let mut whole = vec![0; in_image.len()];
        if place.bytes.len() < whole.len() {
            let old = self.wire_register(thread, &layout, place.number)?;
            whole = old.filter(|old| old.len() == whole.len()).ok_or(Error::Unsupported(CHANGING))?;
        }
        whole[place.bytes.clone()].copy_from_slice(&bytes[..place.bytes.len()]);
        let digits = hex::encode(&whole);
        let patch = |image: &mut [u8]| {
            digits_of(image, in_image.clone()).map(|old| old.copy_from_slice(digits.as_bytes()))
        };

        self.select_thread(thread)?;
        // Scry's server refuses only what the kernel checks: segments, their bases and the flags.
        let is_unchecked =
            info.size == 8 && info.encoding == RegisterEncoding::Integer && !info.name.ends_with("_base");
        if is_unchecked && self.features.dialect == Dialect::Scry {
            batch.push(format!("{:x}={digits}", place.number));
        } else if let Some(reply) = self.try_request("P", format!("{:x}={digits}", place.number))? {
            accepted(reply, CHANGING)?;
        } else {
            let mut image = self.image(thread)?.clone();
            patch(&mut image).ok_or(Error::Unsupported(CHANGING))?;
            self.write_image(&image)?;
        }
        let cache = &mut self.stopped_thread(thread)?.registers;
        // The target may keep only some bits of the flags, and lldb-server's registers overlap.
        if info.role == Some(RegisterRole::Flags) || place.bytes.len() < whole.len() || info.size > 8 {
            *cache = RegisterCache::default();
        } else {
            cache.image.as_deref_mut().and_then(patch);
            cache.values.insert(place.number, Some(whole));
        }
        Ok(())
    }

    /// winedbg takes `G`, and fills every register with the value of the first.
    fn write_changes(&mut self, thread: ThreadId, image: &[u8]) -> Result<()> {
        let (mut wanted, mut present) = (image.to_vec(), self.channel.request("g")?);
        for (number, bytes) in &self.layout(thread.pid)?.wire {
            if let Some(digits) = digits_of(&mut wanted, bytes.clone())
                && digits_of(&mut present, bytes.clone()).as_deref() != Some(digits)
            {
                self.channel.command([format!("P{number:x}=").as_bytes(), digits].concat(), CHANGING)?;
            }
        }
        Ok(())
    }

    fn write_image(&mut self, image: &[u8]) -> Result<()> {
        let digits = image.iter().map(|&digit| if digit == b'x' { b'0' } else { digit });
        self.channel.command([b'G'].into_iter().chain(digits).collect::<Vec<_>>(), CHANGING)
    }

    /// The requests that put back the floating-point and vector registers which `g` leaves out, as QEMU's does.
    fn save_beyond_image(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        let (layout, covered) = (self.layout(thread.pid)?, self.image(thread)?.len() / 2);
        let mut numbers = BTreeSet::new();
        for (index, info) in layout.description.registers.iter().enumerate() {
            let number = layout.place(RegisterId(index))?.1.number;
            if matches!(info.group, RegisterGroup::Float | RegisterGroup::Vector)
                && layout.wire[&number].end > covered
            {
                numbers.insert(number);
            }
        }
        let mut requests = Vec::new();
        for number in numbers {
            if let Some(value) = self.wire_register(thread, &layout, number)? {
                requests.extend(format!(";P{number:x}={}", hex::encode(value)).bytes());
            }
        }
        Ok(requests)
    }

    /// The saved form is the requests that restore them.
    pub(super) fn save_thread(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.stopped_thread(thread)?;
        if self.features.dialect == Dialect::Gdb {
            let rest = self.save_beyond_image(thread)?;
            return Ok([b"G", self.image(thread)?.as_slice(), &rest].concat());
        }
        let id = accepted(self.ask_thread(thread, "QSaveRegisterState")?, CHANGING)?;
        Ok([b"QRestoreRegisterState:", id.as_slice()].concat())
    }

    pub(super) fn restore_thread(&mut self, thread: ThreadId, saved: &[u8]) -> Result<()> {
        self.stopped_thread(thread)?.registers = RegisterCache::default();
        self.select_thread(thread)?;
        match saved.split_first() {
            Some((b'G', rest)) => {
                let mut requests = rest.split(|&byte| byte == b';');
                match requests.next().unwrap_or_default() {
                    image if self.features.is_wine => self.write_changes(thread, image)?,
                    image => self.write_image(image)?,
                }
                requests.try_for_each(|request| self.channel.command(request, CHANGING))
            }
            Some((b'Q', _)) => self.channel.command(saved, CHANGING),
            _ => Err(Malformed("saved registers").into()),
        }
    }

    pub(super) fn pc(&mut self, thread: ThreadId) -> Result<LoadAddress> {
        let layout = self.layout(thread.pid)?;
        let bytes = self.register(thread, layout.pc()?)?.ok_or(Error::Unsupported("a program counter"))?;
        Ok(LoadAddress(layout.description.byte_order.decode(&bytes) as u64))
    }

    pub(super) fn set_pc(&mut self, thread: ThreadId, pc: LoadAddress) -> Result<()> {
        let layout = self.layout(thread.pid)?;
        let size = layout.place(layout.pc()?)?.0.size;
        self.set_registers(thread, &[(layout.pc()?, layout.description.byte_order.encode(pc.0.into(), size))])
    }
}
