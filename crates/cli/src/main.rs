//! The `scry` binary.

use std::process::ExitCode;

fn main() -> ExitCode {
    scry::run(std::env::args_os().skip(1)).into()
}
