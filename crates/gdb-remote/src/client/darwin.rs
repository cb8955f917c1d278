//! Where Apple's debugserver differs from lldb-server, whose dialect it otherwise shares.

use std::path::PathBuf;

use scry_target_api::darwin::{self, DebugCause, Exception};
use scry_target_api::{
    Error, Image, ImageId, LoadAddress, MemoryRegion, Permissions, Pid, Placement, Result, StopReason,
    ThreadId,
};
use serde_json::Value;

use super::Client;
use super::channel::{accepted, error_text};
use super::xml::Element;
use crate::codec::{Malformed, ThreadStop, encode_text, key_values, parse_hex, parse_hex_path, value_of};

const MOST_REGISTERS: usize = 4096;
const MOST_REGIONS: usize = 1 << 18;
const LISTING: &str = "listing libraries";
/// Left to the system, these become signals, which unlike exceptions can be passed on to the program.
pub(super) const LEAVE_FAULTS: &str =
    "QSetIgnoredExceptions:EXC_BAD_ACCESS|EXC_BAD_INSTRUCTION|EXC_ARITHMETIC";

/// Whether the reply to `qHostInfo` is that of one of Apple's systems.
pub(super) fn is_apple(host_info: &[u8]) -> bool {
    key_values(host_info).any(|entry| entry == (b"vendor", b"apple"))
}

/// The Mach exception in a stop reply.
fn exception(stop: &ThreadStop) -> Option<Exception> {
    let mut data = stop.extra.iter().filter(|entry| entry.0 == "medata");
    let codes =
        [(); 2].map(|()| data.next().and_then(|entry| parse_hex(entry.1.as_bytes()).ok()).unwrap_or(0));
    Some(Exception { kind: parse_hex(stop.get("metype")?.as_bytes()).ok()?, codes })
}

/// Whether a thread stopped with an exception that is no mere signal, which is reported as by any stub.
pub(super) fn is_raised(stop: &ThreadStop) -> bool {
    exception(stop).is_some_and(|exception| exception.soft_signal().is_none())
}

/// There is no `vRun`. This starts the program, and `?` then tells where it is.
pub(super) fn launch_request<'a>(words: impl Iterator<Item = &'a std::ffi::OsStr>) -> String {
    let field = |(index, word): (usize, &std::ffi::OsStr)| {
        format!("{},{index},{}", 2 * word.len(), encode_text(word))
    };
    format!("A{}", words.enumerate().map(field).collect::<Vec<_>>().join(","))
}

fn image(described: &Value) -> Option<Image> {
    const MH_EXECUTE: u64 = 2;
    let uuid = described["uuid"].as_str().and_then(|text| hex::decode(text.replace('-', "")).ok());
    Some(Image {
        path: described["pathname"].as_str()?.into(),
        placement: Placement::Base(LoadAddress(described["load_address"].as_u64()?)),
        size: None,
        id: uuid.map(ImageId::Build),
        is_executable: described["mach_header"]["filetype"].as_u64() == Some(MH_EXECUTE),
    })
}

impl Client {
    /// Sends what [`launch_request`] made. `failure` says what could not be done if the stub refuses.
    pub(super) fn launch_with_debugserver(&mut self, request: &str, failure: &str) -> Result<()> {
        if !self.extended {
            return Err(Error::Other(format!("{failure}: that takes \"target extended-remote\".")));
        }
        self.channel.command(request, "starting programs")?;
        match &self.channel.request("qLaunchSuccess")?[..] {
            b"OK" => Ok(()),
            refusal => {
                let why = String::from_utf8_lossy(refusal.strip_prefix(b"E").unwrap_or(refusal));
                Err(Error::Other(format!("{failure}: {why}")))
            }
        }
    }

    /// The JSON that answers a request, or `None` if the stub cannot give it.
    fn ask_json(&mut self, name: &'static str, arguments: &str) -> Result<Option<Value>> {
        let reply =
            self.try_request(name, arguments)?.filter(|reply| error_text(reply).is_none() && reply != b"OK");
        Ok(reply.map(|reply| serde_json::from_slice(&reply).map_err(|_| Malformed("JSON"))).transpose()?)
    }

    /// What `target.xml` would say, from a stub that has none.
    pub(super) fn query_registers(&mut self) -> Result<Vec<Element>> {
        let mut elements = Vec::new();
        while elements.len() < MOST_REGISTERS {
            let reply = self.channel.request(format!("qRegisterInfo{:x}", elements.len()))?;
            if reply.is_empty() || error_text(&reply).is_some() {
                break;
            }
            let attribute = |(key, value): (&[u8], &[u8])| {
                let key = match key {
                    b"container-regs" => b"value_regnums",
                    b"set" => &b"group"[..],
                    other => other,
                };
                (String::from_utf8_lossy(key).into_owned(), String::from_utf8_lossy(value).into_owned())
            };
            elements.push(Element::new("reg", key_values(&reply).map(attribute).collect()));
        }
        let process = self.channel.request("qProcessInfo")?;
        let cpu = key_values(&process)
            .find(|entry| entry.0 == b"cputype")
            .and_then(|entry| parse_hex(entry.1).ok());
        if cpu.is_some_and(|cpu| darwin::arch(cpu).is_none()) {
            return Err(Error::Other(
                "Of Apple's processes, only those of x86-64 and arm64 are supported.".into(),
            ));
        }
        Ok(elements)
    }

    /// Why a thread raised an exception. The stub has moved the pc back if it hit one of our breakpoints.
    pub(super) fn explain_exception(&mut self, thread: ThreadId, stop: &ThreadStop) -> Result<StopReason> {
        let (arch, pc) = (self.layout(thread.pid)?.description.arch, self.pc(thread)?);
        let exception = exception(stop).unwrap_or_default();
        let as_signal = exception.signal(arch).map_or(StopReason::Interrupted, StopReason::Signal);
        Ok(match (exception.debug_cause(arch), exception.codes[1]) {
            (None, _) => as_signal,
            (Some(DebugCause::Trap), _) => self.breakpoint_at(thread.pid, pc)?.unwrap_or(as_signal),
            (Some(DebugCause::Step), 0) => StopReason::Stepped,
            // On x86 the stub puts the address from the debug register in the subcode.
            (Some(DebugCause::Step), address) if address == pc.0 => StopReason::HardwareBreakpoint,
            (Some(_), address) => StopReason::Watchpoint(LoadAddress(address)),
        })
    }

    /// One request names every thread.
    pub(super) fn fetch_thread_names(&mut self, pid: Pid) -> Result<bool> {
        let Some(Value::Array(threads)) = self.ask_json("jThreadsInfo", "")? else { return Ok(false) };
        for described in threads {
            let thread =
                described["tid"].as_u64().and_then(|tid| self.threads.get_mut(&ThreadId { pid, tid }));
            thread.into_iter().for_each(|thread| thread.name = described["name"].as_str().map(str::to_owned));
        }
        self.names_current = true;
        Ok(true)
    }

    pub(super) fn loaded_images(&mut self) -> Result<Vec<Image>> {
        let reply = self.ask_json("jGetLoadedDynamicLibrariesInfos", r#":{"fetch_all_solibs":true}"#)?;
        let listed =
            reply.as_ref().and_then(|reply| reply["images"].as_array()).ok_or(Error::Unsupported(LISTING))?;
        Ok(listed.iter().filter_map(image).collect())
    }

    pub(super) fn main_image_path(&mut self) -> Result<PathBuf> {
        let main = self.loaded_images()?.into_iter().find(|image| image.is_executable);
        main.map(|image| image.path).ok_or(Error::Unsupported("naming its executable"))
    }

    /// Each answer describes a mapping, or the gap before the next, which has no permissions.
    pub(super) fn query_regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        self.select_process(pid)?;
        let (mut regions, mut address) = (Vec::new(), 0);
        for _ in 0..MOST_REGIONS {
            let reply = accepted(
                self.channel.request(format!("qMemoryRegionInfo:{address:x}"))?,
                "listing memory regions",
            )?;
            let field = |name: &str| value_of(&reply, name);
            let number = |name| parse_hex::<u64>(field(name)?).ok();
            let range = number("start").and_then(|start| Some(start..start.checked_add(number("size")?)?));
            let Some(range) = range.filter(|range| range.end > address) else { break };
            address = range.end;
            regions.extend(field("permissions").map(|letters| {
                let [read, write, execute] = b"rwx".map(|letter| letters.contains(&letter));
                MemoryRegion {
                    range: LoadAddress(range.start)..LoadAddress(range.end),
                    permissions: Permissions { read, write, execute },
                    name: field("name").and_then(|name| parse_hex_path(name).ok()),
                    file_offset: 0,
                }
            }));
        }
        Ok(regions)
    }

    pub(super) fn image_list_address(&mut self, pid: Pid) -> Result<LoadAddress> {
        self.select_process(pid)?;
        Ok(LoadAddress(parse_hex(&accepted(self.channel.request("qShlibInfoAddr")?, "finding dyld")?)?))
    }
}
