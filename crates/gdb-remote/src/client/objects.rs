//! What a stub tells of a process besides its registers and memory.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use scry_target_api::{Error, MemoryRegion, Os, Pid, Result, ThreadId};

use super::Client;
use super::channel::accepted;
use super::features::Dialect;
use crate::codec::{Malformed, parse_hex_path, value_of};

/// The most that one `qXfer` object may hold.
const MAX_OBJECT: usize = 64 << 20;
pub(super) const SIGNAL_INFO: &str = "signal information";

impl Client {
    /// Asks at once for what every debugger wants to know of a new process.
    pub(super) fn anticipate_objects(&mut self) -> Result<()> {
        self.channel.forget_answers();
        for (object, annex) in [("features", "target.xml"), ("auxv", "")] {
            if self.channel.pipelines() && self.offers_object(object) {
                self.channel.anticipate(self.object_request(object, annex, 0))?;
            }
        }
        Ok(())
    }

    pub(super) fn offers_object(&self, object: &str) -> bool {
        self.features.has(&format!("qXfer:{object}:read"))
    }

    fn object_request(&self, object: &str, annex: &str, offset: usize) -> String {
        format!("qXfer:{object}:read:{annex}:{offset:x},{:x}", self.channel.packet_size - 1)
    }

    /// All of a `qXfer` object of the selected thread.
    pub(super) fn read_object(
        &mut self,
        object: &str,
        annex: &str,
        feature: &'static str,
    ) -> Result<Vec<u8>> {
        if !self.offers_object(object) {
            return Err(Error::Unsupported(feature));
        }
        let mut data = Vec::new();
        while data.len() <= MAX_OBJECT {
            let request = self.object_request(object, annex, data.len());
            match accepted(self.channel.request(request)?, feature)?.split_first() {
                Some((b'l', last)) => return Ok([&data, last].concat()),
                Some((b'm', more)) if !more.is_empty() => data.extend(more),
                _ => return Err(Malformed("a part of an object").into()),
            }
        }
        Err(Error::Other(format!("The server's {object} object is over {MAX_OBJECT} bytes.")))
    }

    pub(super) fn read_signal_info(&mut self, thread: ThreadId) -> Result<Vec<u8>> {
        self.stopped_thread(thread)?;
        self.select_thread(thread)?;
        self.read_object("siginfo", "", SIGNAL_INFO)
    }

    pub(super) fn program_path(&mut self, pid: Pid) -> Result<PathBuf> {
        const FEATURE: &str = "naming its executable";
        if self.features.is_debugserver {
            return self.main_image_path();
        }
        if self.features.dialect == Dialect::Lldb {
            let info = accepted(self.channel.request(format!("qProcessInfoPID:{pid}"))?, FEATURE)?;
            let name = value_of(&info, "name").ok_or(Malformed("a name"))?;
            return Ok(parse_hex_path(name)?);
        }
        let annex = if self.features.multiprocess { format!("{:x}", pid.0) } else { String::new() };
        Ok(OsString::from_vec(self.read_object("exec-file", &annex, FEATURE)?).into())
    }

    /// A process's entry in the target's `/proc`, through a thread that lives.
    pub(super) fn proc_path(&mut self, pid: Pid, name: &str) -> Result<PathBuf> {
        let named = self.features.multiprocess || self.features.dialect == Dialect::Lldb;
        if !named || self.features.is_debugserver {
            return Err(Error::Unsupported("reading /proc"));
        }
        let tid = if self.non_stop { pid.0.into() } else { self.process(pid)?.latest.tid };
        Ok(format!("/proc/{tid}/{name}").into())
    }

    pub(super) fn regions(&mut self, pid: Pid) -> Result<Vec<MemoryRegion>> {
        if self.layout(pid)?.description.os == Os::Darwin {
            return self.query_regions(pid);
        }
        match self.proc_path(pid, "maps").and_then(|path| self.files().read(&path)) {
            Ok(maps) => {
                Ok(maps.split(|&byte| byte == b'\n').filter_map(MemoryRegion::from_maps_line).collect())
            }
            Err(Error::Unsupported(_)) => Err(Error::Unsupported("listing memory regions")),
            Err(error) => Err(error),
        }
    }
}
