//! The console, GDB/MI and DAP, each with a live program to debug.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::Regex;
use serde_json::Value;

use crate::child::{self, nowhere};

const SUBJECT: &str = "/subjects/shapes";

fn as_file(input: &[u8]) -> File {
    fs::write("/tmp/input", input).unwrap();
    File::open("/tmp/input").unwrap()
}

pub(crate) fn commands(input: &[u8]) {
    child::run(as_file(input), nowhere(), || child::scry([SUBJECT]), || ());
}

/// Whatever is asked, every line of the answer is a record.
pub(crate) fn mi(input: &[u8]) {
    static RECORD: LazyLock<Regex> = LazyLock::new(|| {
        let text = r#""(?:[^"\\\x00-\x1f]|\\.)*""#;
        Regex::new(&format!(r"^(?:\(gdb\) |[~@&]{text}|\d*[\^*+=][a-z-]+(?:[\w,=\[\]{{}}-]|{text})*)$"))
            .unwrap()
    });
    let (answers, output) = io::pipe().unwrap();
    let debug = || child::scry(["--interpreter=mi", SUBJECT]);
    child::run(as_file(input), output, debug, || {
        for line in BufReader::new(answers).lines().map(Result::unwrap).filter(|line| line.len() < 2000) {
            assert!(RECORD.is_match(&line), "not a record: {line}");
        }
    });
}

/// Each line is a request's name and its arguments, or `!` and bytes to send as they are, with `~` for CRLF.
pub(crate) fn dap(input: &[u8]) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.set_read_timeout(Some(Duration::from_millis(150))).unwrap();
    let debug = || child::scry(["--interpreter=dap"]);
    child::run(theirs.try_clone().unwrap(), theirs, debug, move || {
        let mut answers = BufReader::new(&ours);
        for (seq, line) in String::from_utf8_lossy(input).lines().enumerate() {
            let (command, arguments) = line.split_once(' ').unwrap_or((line, "{}"));
            let body =
                format!(r#"{{"seq":{seq},"type":"request","command":"{command}","arguments":{arguments}}}"#);
            let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
            let _ = (&ours)
                .write_all(line.strip_prefix('!').map_or(framed, |raw| raw.replace('~', "\r\n")).as_bytes());
            let mut messages = std::iter::from_fn(|| message(&mut answers));
            let has_succeeded =
                messages.find(|it| it["type"] == "response").is_some_and(|it| it["success"] == true);
            if has_succeeded
                && ["configurationDone", "continue", "next", "step", "restart"]
                    .iter()
                    .any(|it| command.starts_with(it))
            {
                messages.find(|it| it["event"] == "stopped" || it["event"] == "terminated");
            }
        }
    });
}

/// The next message, which must be well formed, or `None` after a silence.
fn message(answers: &mut BufReader<&UnixStream>) -> Option<Value> {
    answers.fill_buf().ok()?.first()?;
    let patience = answers.get_ref().read_timeout().unwrap();
    answers.get_ref().set_read_timeout(None).unwrap();
    let header: Vec<_> = answers.lines().take(2).collect::<Result<_, _>>().ok()?;
    let mut body = vec![0; header[0].strip_prefix("Content-Length: ").expect(&header[0]).parse().unwrap()];
    answers.read_exact(&mut body).ok()?;
    answers.get_ref().set_read_timeout(patience).unwrap();
    Some(serde_json::from_slice(&body).unwrap())
}
