//! The packets that start a program, or say how to.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use scry_target_api::ThreadId;

use super::features::parse_switch;
use super::launcher::Arguments;
use super::reply::{Code, Outcome, Reply, ok, reply, unsupported};
use super::session::Session;
use crate::codec::{
    Fields, Malformed, encode_text, parse_decimal, parse_hex_bytes, parse_hex_path, parse_redirects,
};

fn parse_word(digits: &[u8]) -> Result<OsString, Malformed> {
    parse_hex_bytes(digits).map(OsString::from_vec)
}

impl Session<'_> {
    fn launch(&mut self) -> Outcome<ThreadId> {
        // LLDB sends the whole environment, and GDB only the changes to the server's.
        self.launcher.clear_environment = self.is_lldb();
        let launched = self.launcher.launch(self.target, self.options, self.client.dialect);
        let thread = launched.inspect_err(|error| (self.options.announce)(&error.to_string()))?;
        (self.selected, self.to_resume) = (Some(thread), None);
        Ok(thread)
    }

    /// `vRun`
    pub(super) fn run_program(&mut self, words: &[u8]) -> Outcome {
        let mut words = words.split(|&byte| byte == b';').map(parse_word).collect::<Result<Vec<_>, _>>()?;
        let program = words.remove(0);
        if !program.is_empty() {
            self.launcher.program = Some(program.into());
        }
        self.launcher.arguments = match self.client.offers("single-inf-arg+") {
            true => Arguments::Line(words.join(OsStr::new(" "))),
            false => Arguments::Words(words),
        };
        let thread = self.launch()?;
        self.announce_stop(thread)
    }

    /// `A`: each word comes with its length and its index, which LLDB writes in decimal.
    pub(super) fn launch_with_arguments(&mut self, mut fields: Fields<'_>) -> Outcome {
        let mut words = BTreeMap::new();
        while !fields.is_empty() {
            let length: usize = parse_decimal(fields.until(b',').trim_ascii())?;
            let (index, digits) = (parse_decimal::<usize>(fields.until(b','))?, fields.until(b','));
            if digits.len() != length {
                return Err(Malformed("an argument of the stated length").into());
            }
            words.insert(index, parse_word(digits)?);
        }
        self.launcher.program = Some(words.remove(&0).ok_or(Malformed("a program"))?.into());
        self.launcher.arguments = Arguments::Words(words.into_values().collect());
        self.launch()?;
        ok()
    }

    /// `qLaunchSuccess`
    pub(super) fn launch_outcome(&mut self) -> Outcome {
        self.launcher.failure.as_ref().map_or_else(ok, |failure| reply(format!("E{failure}")))
    }

    /// `R`, which has no reply. The client asks `?` next, and so learns of a failure.
    pub(super) fn restart(&mut self) -> Outcome {
        if !self.client.extended {
            return unsupported();
        }
        let _ = self.kill_every_process().and_then(|_| self.launch());
        Ok(Reply::Later)
    }

    /// `qExecAndArgs`
    pub(super) fn describe_command(&mut self) -> Outcome {
        let Some(program) = &self.launcher.program else { return reply("U") };
        let line = self.launcher.arguments.line()?;
        reply(format!("S;{};{};", encode_text(program), encode_text(line)))
    }

    /// `QEnvironment` and `QEnvironmentHexEncoded`
    pub(super) fn set_variable(&mut self, assignment: &[u8]) -> Outcome {
        let mut fields = Fields::new(assignment);
        self.change_variable(fields.until(b'='), Some(fields.rest()))
    }

    /// `QEnvironmentUnset`
    pub(super) fn unset_variable(&mut self, name: &[u8]) -> Outcome {
        self.change_variable(&parse_hex_bytes(name)?, None)
    }

    fn change_variable(&mut self, name: &[u8], value: Option<&[u8]>) -> Outcome {
        if name.is_empty() {
            return Err(Malformed("a variable's name").into());
        }
        let name = OsStr::from_bytes(name);
        self.launcher.environment.retain(|(earlier, _)| earlier != name);
        self.launcher.environment.push((name.into(), value.map(|value| OsStr::from_bytes(value).into())));
        ok()
    }

    /// `QEnvironmentReset`
    pub(super) fn reset_environment(&mut self) -> Outcome {
        self.launcher.environment.clear();
        ok()
    }

    /// `QSetWorkingDir`
    pub(super) fn set_directory(&mut self, path: &[u8]) -> Outcome {
        let path = parse_hex_path(path)?;
        let path = match (path.strip_prefix("~"), std::env::home_dir()) {
            (Ok(inside), Some(home)) => home.join(inside),
            _ => path,
        };
        self.launcher.directory = Some(path).filter(|path| !path.as_os_str().is_empty());
        ok()
    }

    /// `qGetWorkingDir`
    pub(super) fn directory(&mut self) -> Outcome {
        let directory =
            self.launcher.directory.as_ref().ok_or_else(|| Code::Unset.because("No directory is set."))?;
        reply(encode_text(directory))
    }

    /// `QSetSTDIN`, `QSetSTDOUT` and `QSetSTDERR`. An empty path undoes them.
    pub(super) fn set_stream(&mut self, stream: usize, path: &[u8]) -> Outcome {
        self.launcher.streams[stream] = (!path.is_empty()).then(|| parse_hex_path(path)).transpose()?;
        ok()
    }

    /// `QScryRedirects`
    pub(super) fn set_redirects(&mut self, list: &[u8]) -> Outcome {
        self.launcher.redirects = parse_redirects(list)?;
        ok()
    }

    /// `QDisableRandomization` and `QSetDisableASLR`
    pub(super) fn set_aslr_disabled(&mut self, switch: &[u8]) -> Outcome {
        self.launcher.disable_aslr = parse_switch(switch)?;
        ok()
    }

    /// `QStartupWithShell`
    pub(super) fn set_use_shell(&mut self, switch: &[u8]) -> Outcome {
        self.launcher.use_shell = parse_switch(switch)?;
        ok()
    }

    /// `I`
    pub(super) fn send_input(&mut self, digits: &[u8]) -> Outcome {
        let terminal = self.launcher.terminal.as_mut();
        let terminal = terminal
            .ok_or_else(|| Code::Unset.because("The program's input is not the server's to give."))?;
        terminal.send_input(&parse_hex_bytes(digits)?)?;
        ok()
    }
}
