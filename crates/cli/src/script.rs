//! Where lines come from, and running several of them: command files, user commands and blocks.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use crate::app::App;
use crate::commands;
use crate::error::{Error, Result, file_error};

/// How deep command files, user commands and blocks may nest as they run.
const MAX_DEPTH: usize = 1024;
/// How deep blocks may nest as they are written. Each level reads those within it again.
const MAX_BLOCK_DEPTH: usize = 100;
/// The most bytes in a command, once its arguments have been put in.
pub(crate) const LONGEST_LINE: usize = 256 << 10;
const LARGEST_FILE: u64 = 64 << 20;

/// Someone who can be asked for a line.
pub(crate) trait Person {
    /// Waits for the answer to `prompt`. `None` is the end of input.
    fn ask(&self, app: &mut App, prompt: &str) -> Result<Option<String>>;

    /// Whether the answers are typed, rather than piped in.
    fn is_at_terminal(&self) -> bool;
}

/// Where the current command came from, and so where the body of a block comes from.
pub(crate) enum Input {
    Script(Script),
    Person(Rc<dyn Person>),
}

/// Lines that wait to be run.
#[derive(Default)]
pub(crate) struct Script {
    lines: VecDeque<String>,
    /// How many have been taken.
    taken: usize,
}

impl Script {
    pub(crate) fn new(lines: impl IntoIterator<Item = String>) -> Script {
        Script { lines: lines.into_iter().collect(), taken: 0 }
    }

    /// The next line, joined to those after it for as long as they end in a backslash.
    fn next_line(&mut self) -> Option<String> {
        let mut line = self.lines.pop_front()?;
        self.taken += 1;
        while line.ends_with('\\') && !line.ends_with("\\\\") {
            let Some(more) = self.lines.pop_front() else { break };
            line.pop();
            line.push_str(&more);
            self.taken += 1;
        }
        Some(line)
    }
}

impl App {
    /// Runs `work` with its lines coming from `input`.
    pub(crate) fn with_input<T>(&mut self, input: Input, work: impl FnOnce(&mut App) -> T) -> T {
        self.inputs.push(input);
        let result = work(self);
        self.inputs.pop();
        result
    }

    /// The script that the current command came from.
    fn script(&mut self) -> Option<&mut Script> {
        match self.inputs.last_mut()? {
            Input::Script(script) => Some(script),
            Input::Person(_) => None,
        }
    }

    /// The next line of the current script.
    pub(crate) fn next_script_line(&mut self) -> Option<String> {
        self.script()?.next_line()
    }

    /// Whether the user gave the current command, so that it may chat and ask.
    pub(crate) fn is_interactive(&self) -> bool {
        match &self.inputs[..] {
            [.., Input::Person(_)] => true,
            [Input::Script(_)] => self.running_flags && !self.batch,
            _ => false,
        }
    }

    /// The person at a terminal who gave the current command.
    pub(crate) fn typist(&self) -> Option<Rc<dyn Person>> {
        match self.inputs.last()? {
            Input::Person(person) if person.is_at_terminal() => Some(person.clone()),
            _ => None,
        }
    }

    /// Refuses to go deeper once commands call each other without end.
    pub(crate) fn nested<T>(&mut self, work: impl FnOnce(&mut App) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            bail!("Max user call depth exceeded -- command aborted.");
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Runs lines until one fails.
    pub(crate) fn run_script(&mut self, lines: &[String]) -> Result<()> {
        self.with_input(Input::Script(Script::new(lines.iter().cloned())), App::run_remaining_lines)
    }

    fn run_remaining_lines(&mut self) -> Result<()> {
        while let Some(line) = self.next_script_line() {
            self.run_line(&line)?;
        }
        Ok(())
    }

    /// Runs a file of commands until one fails.
    pub(crate) fn source(&mut self, path: &Path) -> Result<()> {
        let text = read_commands(path)?;
        self.with_input(Input::Script(Script::new(text.lines().map(str::to_owned))), |app| {
            app.run_remaining_lines().map_err(|error| match error {
                Error::Failed(message) if !message.contains(": Error in sourced command file:\n") => {
                    let line = app.script().map_or(0, |script| script.taken);
                    failure!("{}:{line}: Error in sourced command file:\n{message}", path.display())
                }
                other => other,
            })
        })
    }

    fn next_line(&mut self, prompt: &str) -> Result<Option<String>> {
        match self.inputs.last() {
            Some(Input::Person(person)) => person.clone().ask(self, prompt),
            _ => Ok(self.next_script_line()),
        }
    }

    /// Reads commands up to the `end` that closes the current block. Inner blocks keep theirs.
    pub(crate) fn read_block(&mut self) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        let mut depth = 0;
        while let Some(line) = self.next_line(&format!("{:depth$}>", ""))? {
            let line = line.trim();
            if line == "end" {
                let Some(outer) = depth.checked_sub(1) else { break };
                depth = outer;
            } else if commands::opens_block(line) {
                depth += 1;
                if depth == MAX_BLOCK_DEPTH {
                    bail!("Blocks are nested more than {MAX_BLOCK_DEPTH} levels deep.");
                }
            }
            if !line.is_empty() && !line.starts_with('#') {
                lines.push(line.to_owned());
            }
        }
        Ok(lines)
    }

    /// Reads plain text up to a line that is one of `ends`.
    pub(crate) fn read_text(&mut self, ends: &[&str]) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        while let Some(line) = self.next_line(">")?.filter(|line| !ends.contains(&line.trim())) {
            lines.push(line);
        }
        Ok(lines)
    }

    /// Asks before something drastic, and fails unless the answer is yes.
    pub(crate) fn confirm(&mut self, question: &str) -> Result<()> {
        if self.is_interactive() && !self.query(question, None)? {
            bail!("Not confirmed.");
        }
        Ok(())
    }

    /// Asks a question. Where nobody can answer, the answer is `default`, or else yes.
    pub(crate) fn query(&mut self, question: &str, default: Option<bool>) -> Result<bool> {
        let assumed = default.unwrap_or(true);
        let choices = match default {
            None => "(y or n)",
            Some(true) => "([y] or n)",
            Some(false) => "(y or [n])",
        };
        if !self.settings.confirm && (default.is_none() || !self.batch) {
            return Ok(assumed);
        }
        let Some(person) = self.typist() else {
            let answer = if assumed { 'Y' } else { 'N' };
            outln!(self, "{question}{choices} [answered {answer}; input not from terminal]");
            return Ok(assumed);
        };
        let (preamble, last_line) = question.split_at(question.rfind('\n').map_or(0, |end| end + 1));
        self.out.write(preamble);
        loop {
            let Some(answer) = person.ask(self, &format!("{last_line}{choices} "))? else {
                outln!(self, "EOF [answered {}; input not from terminal]", if assumed { 'Y' } else { 'N' });
                return Ok(assumed);
            };
            match (answer.trim().chars().next(), default) {
                (Some('y' | 'Y'), _) => return Ok(true),
                (Some('n' | 'N'), _) => return Ok(false),
                (None, Some(default)) => return Ok(default),
                _ => outln!(self, "Please answer y or n."),
            }
        }
    }
}

/// A command file's text, with each line ending as a newline.
fn read_commands(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    if read.map_err(|error| file_error(path, &error))? as u64 > LARGEST_FILE {
        bail!("{}: larger than the limit of {} MiB for a command file.", path.display(), LARGEST_FILE >> 20);
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    if text.contains('\0') {
        bail!("{}: not a file of commands, since it holds zero bytes.", path.display());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Each line of a block's body with how many blocks are around it, `else` and `end` counting as outside.
pub(crate) fn with_depths(lines: &[String]) -> impl Iterator<Item = (usize, &String)> {
    lines.iter().scan(0usize, |depth, line| {
        let own = if line == "end" || line == "else" { depth.saturating_sub(1) } else { *depth };
        if line == "end" {
            *depth = own;
        } else if commands::opens_block(line) {
            *depth += 1;
        }
        Some((own, line))
    })
}

/// A block's body as it would be typed, each line after `margin` spaces.
pub(crate) fn indented(lines: &[String], margin: usize) -> String {
    with_depths(lines).map(|(depth, line)| format!("{:1$}{line}\n", "", margin + 2 * depth)).collect()
}
