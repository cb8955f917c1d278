//! How the next program is to be started.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use scry_target_api::{Error, LaunchConfig, Redirect, Result, ThreadId};

use super::target::Target;
use super::terminal::{Foreground, RelayedTerminal};
use super::{Dialect, Options};

pub(super) enum Arguments {
    /// Each reaches the program as it is.
    Words(Vec<OsString>),
    /// In a shell's syntax.
    Line(OsString),
}

impl Arguments {
    pub(super) fn from_command_line(words: Vec<OsString>, expand: bool) -> Arguments {
        if !expand {
            return Arguments::Words(words);
        }
        // What the server's own shell kept together stays together. All else is left to be expanded.
        let protect = |word: &OsString| match word.as_bytes() {
            [] => b"''".to_vec(),
            bytes => bytes
                .iter()
                .flat_map(|&byte| b" \t'\"".contains(&byte).then_some(b'\\').into_iter().chain([byte]))
                .collect(),
        };
        Arguments::Line(OsString::from_vec(words.iter().map(protect).collect::<Vec<_>>().join(&b' ')))
    }

    pub(super) fn line(&self) -> Result<OsString> {
        match self {
            Arguments::Words(words) => quote(words),
            Arguments::Line(line) => Ok(line.clone()),
        }
    }

    fn words(&self) -> Result<Vec<OsString>> {
        match self {
            Arguments::Words(words) => Ok(words.clone()),
            Arguments::Line(line) => shlex::bytes::split(line.as_bytes())
                .map(|words| words.into_iter().map(OsString::from_vec).collect())
                .ok_or_else(|| Error::Other("The arguments have an unclosed quote.".into())),
        }
    }
}

fn quote(words: &[OsString]) -> Result<OsString> {
    let line = shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()));
    line.map(OsString::from_vec).map_err(|error| Error::Other(error.to_string()))
}

pub(super) struct Launcher {
    pub(super) program: Option<PathBuf>,
    pub(super) arguments: Arguments,
    /// Start from an empty environment, not the server's.
    pub(super) clear_environment: bool,
    pub(super) environment: Vec<(OsString, Option<OsString>)>,
    pub(super) directory: Option<PathBuf>,
    /// Files for the standard streams.
    pub(super) streams: [Option<PathBuf>; 3],
    /// Applied after those.
    pub(super) redirects: Vec<Redirect>,
    pub(super) disable_aslr: bool,
    pub(super) use_shell: bool,
    /// Why the last launch failed.
    pub(super) failure: Option<String>,
    pub(super) terminal: Option<RelayedTerminal>,
    foreground: Option<Foreground>,
}

impl Launcher {
    pub(super) fn new(options: &Options) -> Launcher {
        Launcher {
            program: None,
            arguments: Arguments::Words(Vec::new()),
            clear_environment: false,
            environment: Vec::new(),
            directory: None,
            streams: Default::default(),
            redirects: Vec::new(),
            disable_aslr: options.disable_aslr,
            use_shell: options.use_shell,
            failure: None,
            terminal: None,
            foreground: None,
        }
    }

    /// Drops the settings that not every client sends afresh. The program and its arguments stay.
    pub(super) fn forget_client(&mut self) {
        (self.environment, self.directory, self.streams, self.redirects) = Default::default();
    }

    pub(super) fn launch(
        &mut self,
        target: &mut Target,
        options: &Options,
        dialect: Dialect,
    ) -> Result<ThreadId> {
        let launched = self.try_launch(target, options, dialect);
        self.failure = launched.as_ref().err().map(Error::to_string);
        launched
    }

    fn try_launch(&mut self, target: &mut Target, options: &Options, dialect: Dialect) -> Result<ThreadId> {
        let program =
            locate(self.program.as_ref().ok_or_else(|| Error::Other("No program was named.".into()))?);
        let (mut command, preludes) = self.command(&program, options)?;
        // lldb-server passes the program's input and output over the connection. gdbserver shares its own.
        let relays = [dialect, options.dialect].contains(&Dialect::Lldb) && self.streams.contains(&None);
        // Only LLDB sends input, and expects a terminal's line endings.
        let output_only = relays && dialect != Dialect::Lldb;
        let terminal = relays.then(|| self.open_terminal(output_only)).transpose();
        let mut redirects = self.redirects(options.stdio_is_link && !relays);
        redirects.splice(..0, output_only.then(|| Redirect::Read(0, "/dev/null".into())));
        let config = LaunchConfig {
            program: locate(Path::new(&command.remove(0))),
            arguments: command,
            clear_environment: self.clear_environment,
            environment: self.environment.clone(),
            directory: self.directory.clone(),
            terminal: terminal
                .map_err(|source| Error::Os { context: "Cannot open a terminal".into(), source })?,
            redirects,
            disable_aslr: self.disable_aslr,
        };
        let thread = target.launch(&config, preludes)?;
        (options.announce)(&format!("Process {} created; pid = {}", program.display(), thread.pid));
        self.foreground = None;
        if !relays && !options.stdio_is_link && self.streams[0].is_none() {
            self.foreground = Foreground::lend(thread.pid);
        }
        Ok(thread)
    }

    /// The words to execute, and how many programs will run before the one to debug.
    fn command(&self, program: &Path, options: &Options) -> Result<(Vec<OsString>, usize)> {
        let mut words = options.wrapper.clone();
        let wrappers = words.len().min(1);
        // A shell or a wrapper looks for the program only after the change of directory.
        let absolute = self.directory.as_ref().and_then(|_| std::path::absolute(program).ok());
        words.push(absolute.unwrap_or_else(|| program.into()).into());
        let must_expand = matches!(&self.arguments, Arguments::Line(line) if !line.is_empty());
        // The shell's start-up files may extend `PATH`.
        let must_find = options.dialect == Dialect::Gdb && is_bare(program);
        if !(self.use_shell && (must_expand || must_find)) {
            return Ok(([words, self.arguments.words()?].concat(), wrappers));
        }
        let shell = env::var_os("SHELL")
            .filter(|shell| !shell.is_empty())
            .unwrap_or_else(|| crate::system_shell().into());
        let script = [OsStr::new("exec"), &quote(&words)?, &self.arguments.line()?].join(OsStr::new(" "));
        Ok((vec![shell, "-c".into(), script], wrappers + 1))
    }

    fn open_terminal(&mut self, raw: bool) -> io::Result<PathBuf> {
        self.terminal.insert(RelayedTerminal::open(raw)?).path()
    }

    fn redirects(&self, avoid_stdio: bool) -> Vec<Redirect> {
        let mut redirects = Vec::new();
        if avoid_stdio {
            redirects.extend([Redirect::Read(0, "/dev/null".into()), Redirect::Duplicate(1, 2)]);
        }
        let [input, output, errors] = self.streams.clone();
        redirects.extend(input.map(|path| Redirect::Read(0, path)));
        redirects.extend(output.clone().map(|path| Redirect::Write(1, path)));
        redirects.extend(errors.map(|path| match output {
            Some(output) if output == path => Redirect::Duplicate(2, 1),
            _ => Redirect::Write(2, path),
        }));
        redirects.extend_from_slice(&self.redirects);
        redirects
    }
}

fn is_bare(program: &Path) -> bool {
    !program.as_os_str().as_bytes().contains(&b'/')
}

/// A bare name is looked for in our directory, and then on `PATH`.
fn locate(program: &Path) -> PathBuf {
    if !is_bare(program) {
        return program.to_owned();
    }
    let path = env::var_os("PATH").unwrap_or_default();
    let directories = env::current_dir().into_iter().chain(env::split_paths(&path));
    directories
        .map(|directory| directory.join(program))
        .find(|it| it.is_file())
        .unwrap_or_else(|| program.to_owned())
}
