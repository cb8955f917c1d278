//! Putting a program in a board, and checking that it is there.

use std::time::Instant;

use scry_debugger_core::{DownloadProgress, Firmware, Leftovers};

use crate::app::App;
use crate::commands::arguments::{operands, path, take_flag};
use crate::commands::{Command, command};
use crate::completion::Completer;
use crate::error::Result;
use crate::report::padded_address;

pub(crate) const COMMANDS: &[Command] = &[
    command("load", "[FILE [OFFSET]]", |app, text| load(app, text, &mut |_, _| ()).map(drop))
        .aliases(&["lo"])
        .completes(Completer::File)
        .once()
        .help(
            "Write the program, or another ELF or Intel HEX file, to the target, and set the pc to its entry.\n\
             Flash is programmed as the memory map says. The rest of each block that is written is left erased.",
        )
        .examples(&["load", "load boot.hex"]),
    command("compare-sections", "[-r] [SECTION]", compare_sections)
        .once()
        .help("Check that the target's memory holds the program.\nWith `-r`, check only its read-only sections."),
    command("flash-erase", "", flash_erase).once().help("Erase all the flash in the memory map."),
];

/// Carries out `load`, and tells `report` of its progress. Returns what was loaded, and the bytes a second.
pub(crate) fn load(
    app: &mut App,
    text: &str,
    report: &mut dyn FnMut(&Firmware, DownloadProgress<'_>),
) -> Result<(Firmware, u64)> {
    let named = match operands(text)[..] {
        [] => None,
        [file, offset] if !path(text).is_file() => Some((path(file), super::offset(app, offset)?)),
        _ => Some((path(text), 0)),
    };
    let firmware = match &named {
        Some((file, offset)) => app.debugger.read_firmware(file)?.moved(*offset),
        None => app.debugger.program_firmware()?,
    };
    if firmware.sections.is_empty() {
        bail!("The file has nothing to load.");
    }
    let (out, started) = (app.out.clone(), Instant::now());
    app.debugger.download(&firmware, Leftovers::Erased, &mut |progress| {
        if progress.section_sent == 0 {
            let section = progress.section;
            let (name, size) = (&section.name, section.bytes.len());
            out.write(&format!("Loading section {name}, size {size:#x} lma {}\n", section.address));
            out.flush();
        }
        report(&firmware, progress);
    })?;
    let rate = (firmware.size() as f64 / started.elapsed().as_secs_f64()) as u64;
    app.debugger.start_firmware(&firmware)?;
    match firmware.entry {
        Some(entry) => {
            outln!(app, "Start address {}, load size {}", padded_address(app, entry), firmware.size())
        }
        None => outln!(
            app,
            "Load size {}. The file has no start address, so the pc is as it was.",
            firmware.size()
        ),
    }
    match rate {
        0..1024 => outln!(app, "Transfer rate: {rate} bytes/sec."),
        _ => outln!(app, "Transfer rate: {} KB/sec.", rate / 1024),
    }
    Ok((firmware, rate))
}

fn compare_sections(app: &mut App, mut name: &str) -> Result<()> {
    let only_read_only = take_flag(&mut name, &["-r"]);
    // A system's loader may have put the program anywhere.
    let program = app.debugger.modules().into_iter().find(|module| module.is_executable);
    let mut sections =
        app.debugger.program_firmware()?.moved(program.map_or(0, |program| program.bias)).sections;
    sections
        .retain(|section| (name.is_empty() || section.name == name) && !(only_read_only && section.writable));
    if sections.is_empty() {
        bail!("No loaded section named '{name}'.");
    }
    let mut all_match = true;
    for section in sections {
        let matches = app.debugger.holds_section(&section)?;
        all_match &= matches;
        let verdict = if matches { "matched." } else { "MIS-MATCHED!" };
        outln!(app, "Section {}, range {} -- {}: {verdict}", section.name, section.address, section.end());
        app.check_interrupt()?;
    }
    if !all_match {
        app.out.warn("One or more sections of the target image does not match the loaded file");
    }
    Ok(())
}

fn flash_erase(app: &mut App, _: &str) -> Result<()> {
    let erased = app.debugger.erase_flash()?;
    if erased.is_empty() {
        bail!("No flash memory regions found.");
    }
    for range in erased {
        outln!(
            app,
            "Erasing flash memory region at address {}, size = {:#x}",
            range.start,
            range.end - range.start
        );
    }
    Ok(())
}
