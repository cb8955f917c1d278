//! `qXfer`: objects that are read in pieces.

use std::os::unix::ffi::OsStringExt;

use scry_target_api::Pid;

use super::reply::{Code, Outcome, reply, unsupported};
use super::session::Session;
use crate::codec::{Fields, MAX_PAYLOAD, Malformed, fitting_prefix, parse_hex};

impl Session<'_> {
    pub(super) fn transfer(&mut self, mut fields: Fields<'_>) -> Outcome {
        let (object, operation, annex) = (fields.until(b':'), fields.until(b':'), fields.until(b':'));
        match (object, operation) {
            (_, b"read") => self.read_object(object, annex, fields),
            (b"siginfo", b"write") => self.write_signal_info(fields),
            _ => unsupported(),
        }
    }

    fn read_object(&mut self, object: &[u8], annex: &[u8], mut fields: Fields<'_>) -> Outcome {
        let (offset, length) = (fields.hex::<usize>(b',')?, fields.hex::<usize>(b':')?);
        // Later pieces come from the same copy, so that they fit together while the program runs.
        let name = [object, annex].join(&b':');
        if offset == 0 || self.document.0 != name {
            let Some(content) = self.produce(object, annex)? else { return unsupported() };
            self.document = (name, content);
        }
        let rest = self.document.1.get(offset..).unwrap_or_default();
        let piece = fitting_prefix(&rest[..rest.len().min(length)], MAX_PAYLOAD - 1);
        reply([if piece.len() == rest.len() { b"l" } else { b"m" }, piece].concat())
    }

    fn produce(&mut self, object: &[u8], annex: &[u8]) -> Outcome<Option<Vec<u8>>> {
        Ok(Some(match (object, annex) {
            (b"features", b"target.xml") => self.layout(self.pid()?)?.document().into(),
            (b"auxv", []) => self.target.backend.auxiliary_vector(self.pid()?)?,
            (b"siginfo", []) => self.target.backend.signal_info(self.thread()?)?,
            (b"threads", []) => self.threads_document().into(),
            (b"libraries-svr4", _) => self.libraries_document(annex)?.into(),
            (b"osdata", _) => super::system::table(annex)?.into(),
            (b"exec-file", _) => {
                let pid = if annex.is_empty() { self.pid()? } else { Pid(parse_hex(annex)?) };
                self.target.backend.executable_path(pid)?.into_os_string().into_vec()
            }
            (b"features" | b"auxv" | b"siginfo" | b"threads", _) => {
                return Err(Code::General.because("That object has no such part."));
            }
            _ => return Ok(None),
        }))
    }

    fn write_signal_info(&mut self, mut fields: Fields<'_>) -> Outcome {
        let (offset, bytes, thread) = (fields.hex::<usize>(b':')?, fields.rest(), self.thread()?);
        let mut info = self.target.backend.signal_info(thread)?;
        let place = info.get_mut(offset..).and_then(|rest| rest.get_mut(..bytes.len()));
        place.ok_or(Malformed("bytes within the signal information"))?.copy_from_slice(bytes);
        self.target.backend.set_signal_info(thread, &info)?;
        reply(format!("{:x}", bytes.len()))
    }
}
