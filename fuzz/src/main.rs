//! Every fuzz target, in one binary so that Scry is linked once. `SCRY_FUZZ_TARGET` chooses.
//!
//! Inputs can run programs and delete files, so start it only through `run.py`, which confines it.

#![no_main]

mod child;
mod codec;
#[path = "../../crates/symbols/tests/symbols/explore.rs"]
mod explore;
mod expression;
mod files;
mod front_ends;
mod mutate;
mod peer;
mod remote;

use std::fs::File;
use std::io::Write;
use std::sync::{LazyLock, Mutex};

use libfuzzer_sys::{fuzz_mutator, fuzz_target};

/// A name, what is done with an input, and how one is mutated.
struct Target(&'static str, fn(&[u8]), mutate::Mutator);

const TARGETS: &[Target] = &[
    Target("codec", codec::codec, mutate::anywhere),
    Target("server", remote::server, mutate::by_token),
    Target("client", remote::client, mutate::one_record),
    Target("remote", remote::remote, mutate::one_record),
    Target("commands", front_ends::commands, mutate::by_token),
    Target("expression", expression::expression, mutate::by_token),
    Target("mi", front_ends::mi, mutate::by_token),
    Target("dap", front_ends::dap, mutate::by_token),
    Target("dwarf", files::dwarf, mutate::in_place),
    Target("codeview", files::codeview, mutate::in_place),
    Target("unwind", files::unwind, mutate::in_place),
    Target("program", files::program, mutate::in_place),
    Target("dump", files::dump, mutate::in_place),
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("SCRY_FUZZ_TARGET").expect("this is started by run.py");
    TARGETS.iter().find(|target| target.0 == name).expect("a target's name")
});

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

fn start() {
    // `attach` starts this executable again, taking it for Scry.
    if std::env::args().any(|word| word == "--tracer") {
        std::process::exit(1);
    }
    // SAFETY: ignoring a signal runs no code. Rust's own `main` does the same.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    std::panic::set_hook(Box::new(|panic| {
        let (place, message) = (panic.location().unwrap(), panic.payload_as_str().unwrap_or_default());
        // A copy's panic arrives as the message of one here.
        let own = if message.starts_with("panicked at ") {
            message.to_owned()
        } else {
            format!("{place}: {message}")
        };
        *LAST_PANIC.lock().unwrap() = format!("{own}\n{}", std::backtrace::Backtrace::capture());
    }));
}

/// Keeps one input for each kind of panic and goes on, so that an easy finding does not hide the rest.
fn try_input(input: &[u8]) {
    if std::panic::catch_unwind(|| TARGET.1(input)).is_ok() {
        return;
    }
    let panic = LAST_PANIC.lock().unwrap().clone();
    let place = panic.lines().next().unwrap_or_default().rsplit("/src/").next().unwrap_or_default();
    let kind: String =
        place.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(48).collect();
    if let Ok(mut file) = File::create_new(format!("findings/{kind}")) {
        file.write_all(input).unwrap();
    } else if std::env::var("RUST_BACKTRACE").is_ok_and(|value| value == "0") {
        return;
    }
    eprintln!("FINDING {kind}: {panic}");
}

fuzz_target!(init: start(), |input: &[u8]| try_input(input));

fuzz_mutator!(|bytes: &mut [u8], length: usize, room: usize, seed: u32| {
    let mutate = if length == 0 || length > room { mutate::anywhere } else { TARGET.2 };
    mutate(&mut bytes[..room], length.min(room), &mut fastrand::Rng::with_seed(seed.into()))
});
