//! `scry-server`: serves programs of this machine to GDB, LLDB and Scry.

mod command_line;
mod messages;
mod platform;
mod serve;
mod shutdown;

use std::process::ExitCode;

use command_line::Invocation;

fn main() -> ExitCode {
    let outcome = match command_line::parse(std::env::args_os().skip(1).collect()) {
        Ok(Invocation::Print(text)) => {
            messages::print(text);
            Ok(())
        }
        Ok(Invocation::Serve(settings)) => serve::run(*settings),
        Ok(Invocation::Platform(settings)) => platform::run(settings),
        Err(problem) => Err(format!("{problem}\nUse 'scry-server --help' for the options.").into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            messages::announce(&format!("{error}\nExiting"));
            ExitCode::FAILURE
        }
    }
}
