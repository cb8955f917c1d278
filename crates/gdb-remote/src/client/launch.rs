//! Starting a program through a stub.

use std::path::{Path, PathBuf};

use scry_target_api::{Error, LaunchConfig, Redirect, Result, ThreadId};

use super::Client;
use super::channel::accepted;
use super::features::Dialect;
use crate::codec::{encode_redirects, encode_text};

const REDIRECTING: &str = "redirecting the program's input and output in that way";
const ENVIRONMENT: &str = "setting the program's environment";
const STREAMS: [&str; 3] = ["QSetSTDIN", "QSetSTDOUT", "QSetSTDERR"];

/// A request, and what the stub lacks if it declines.
type Setting = (String, &'static str);

impl Client {
    pub(super) fn launch_program(&mut self, config: &LaunchConfig) -> Result<ThreadId> {
        let randomisation = u8::from(config.disable_aslr);
        match self.features.dialect {
            Dialect::Lldb => self.channel.post(format!("QSetDisableASLR:{randomisation}"))?,
            _ => self.channel.post(format!("QDisableRandomization:{randomisation}"))?,
        }
        // gdbserver keeps its shell: it quotes each word for that, and without it refuses spaces.
        if self.features.dialect == Dialect::Scry {
            self.channel.post("QStartupWithShell:0")?;
        }
        let mut settings = self.environment_settings(config)?;
        match self.features.dialect {
            Dialect::Scry => settings.push(redirect_setting(config)),
            Dialect::Gdb | Dialect::Lldb => settings.extend(stream_settings(config)?),
        }
        if let Some(directory) = &config.directory {
            settings.push((
                format!("QSetWorkingDir:{}", encode_text(directory)),
                "setting the working directory",
            ));
        } else if self.features.has("QSetWorkingDir") {
            self.channel.post("QSetWorkingDir:")?;
        }
        let requests: Vec<_> = settings.iter().map(|setting| &setting.0).collect();
        for (reply, (_, feature)) in self.channel.requests(&requests)?.into_iter().zip(&settings) {
            accepted(reply, feature)?;
        }

        let program =
            if config.program.as_os_str().is_empty() { &self.default_program } else { &config.program };
        let words = [program.as_os_str()].into_iter().chain(config.arguments.iter().map(AsRef::as_ref));
        let mut request = match self.features.is_debugserver {
            true => super::darwin::launch_request(words),
            false => words.fold("vRun".to_owned(), |request, word| request + ";" + &encode_text(word)),
        };
        if request.len() > self.channel.packet_size {
            return Err(Error::Other("The arguments are too long for the server's packets.".into()));
        }
        let failure = match program.as_os_str().is_empty() {
            true => "Cannot run the server's default program (try \"set remote exec-file\")".to_owned(),
            false => format!("Cannot run \"{}\" on the remote target", program.display()),
        };
        if self.features.is_debugserver {
            self.launch_with_debugserver(&std::mem::replace(&mut request, "?".into()), &failure)?;
        }
        let thread = self.start(&request, "starting programs", &failure)?;
        self.process(thread.pid)?.launched = true;
        Ok(thread)
    }

    fn environment_settings(&mut self, config: &LaunchConfig) -> Result<Vec<Setting>> {
        let mut requests = Vec::new();
        // lldb-server has neither packet, and starts from an empty environment.
        let inherits = self.features.has("QEnvironmentReset");
        if inherits {
            self.channel.post("QEnvironmentReset")?;
        }
        if inherits && config.clear_environment {
            let inherited = self.files().read(Path::new("/proc/self/environ"))?;
            let names =
                inherited.split(|&byte| byte == 0).filter_map(|it| it.split(|&byte| byte == b'=').next());
            let names = names.filter(|name| !name.is_empty());
            requests.extend(names.map(|name| format!("QEnvironmentUnset:{}", hex::encode(name))));
        }
        for (index, (name, value)) in config.environment.iter().enumerate() {
            let superseded = config.environment[index + 1..].iter().any(|later| later.0 == *name);
            match value {
                _ if superseded => {}
                Some(value) => {
                    requests.push(format!(
                        "QEnvironmentHexEncoded:{}{}{}",
                        encode_text(name),
                        encode_text("="),
                        encode_text(value)
                    ));
                }
                None if inherits => requests.push(format!("QEnvironmentUnset:{}", encode_text(name))),
                None => {}
            }
        }
        Ok(requests.into_iter().map(|request| (request, ENVIRONMENT)).collect())
    }
}

fn redirect_setting(config: &LaunchConfig) -> Setting {
    let on_terminal = |path: &PathBuf| {
        [Redirect::Read(0, path.clone()), Redirect::Write(1, path.clone()), Redirect::Duplicate(2, 1)]
    };
    let redirects: Vec<_> =
        config.terminal.iter().flat_map(on_terminal).chain(config.redirects.clone()).collect();
    (format!("QScryRedirects:{}", encode_redirects(&redirects)), REDIRECTING)
}

/// LLDB's packets can only name a file for each standard stream.
fn stream_settings(config: &LaunchConfig) -> Result<Vec<Setting>> {
    let mut paths = [config.terminal.as_ref(); 3];
    for redirect in &config.redirects {
        match *redirect {
            Redirect::Read(0, ref path) => paths[0] = Some(path),
            Redirect::Write(fd @ (1 | 2), ref path) => paths[fd as usize] = Some(path),
            _ => return Err(Error::Unsupported(REDIRECTING)),
        }
    }
    // lldb-server opens them before it changes directory.
    let directory = config.directory.clone().unwrap_or_default();
    let setting = |(name, path): (&str, Option<_>)| {
        Some((format!("{name}:{}", encode_text(directory.join(path?))), REDIRECTING))
    };
    Ok(STREAMS.into_iter().zip(paths).filter_map(setting).collect())
}
