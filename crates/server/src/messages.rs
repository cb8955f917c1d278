//! Where the server's own words go. A stream that has been closed must not end a debugging session,
//! so failures to write are ignored.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

static LOG_FILE: OnceLock<File> = OnceLock::new();

pub(crate) fn print(text: &str) {
    let _ = io::stdout().write_all(text.as_bytes());
}

pub(crate) fn announce(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(crate) fn log_to(path: &Path) -> Result<(), String> {
    let file = File::create(path).map_err(|error| format!("Cannot write {}: {error}", path.display()))?;
    LOG_FILE.get_or_init(|| file);
    Ok(())
}

pub(crate) fn log(line: &str) {
    match LOG_FILE.get() {
        Some(mut file) => drop(file.write_all(format!("{line}\n").as_bytes())),
        None => announce(line),
    }
}
