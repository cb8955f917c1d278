//! A board's memory map.

use scry_debugger_core::{MemoryKind, UserRegion};

use crate::app::App;
use crate::commands::arguments::{Selection, operands, required};
use crate::commands::{Command, command};
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Table;
use crate::report::padded_address;

pub(crate) const COMMANDS: &[Command] = &[
    command("mem", "START END [ATTRIBUTE...] | auto", describe)
        .completes(Completer::Words(&["auto", "cache", "device", "flash", "nocache", "ro", "rw"]))
        .once()
        .help(
            "Say what lies at some addresses, over what the target's own map says.\n\
             `cache` is RAM, `ro` is ROM, `flash BLOCKSIZE` is flash and `device` is registers. With none of these, \
             the region is accessed only as asked. `8`, `16`, `32` or `64` allows only accesses of that many bits. \
             An END of 0 is the top of memory. `mem auto` forgets every region.",
        )
        .examples(&["mem 0 0x40000 ro", "mem 0x10000000 0x10000100 device 8"]),
    command("delete mem", "[NUMBER...]", delete).once().help("Forget regions that `mem` described, or all of them."),
    command("info mem", "", list).help("Show the memory map."),
];

fn describe(app: &mut App, text: &str) -> Result<()> {
    let words = operands(required(text, "a start and an end address")?);
    let (start, end, mut attributes) = match &words[..] {
        ["auto"] => return delete(app, ""),
        // LLDB's users shorten `memory` to this.
        [word, ..] if ["read", "write", "region"].iter().any(|name| name.starts_with(word)) => {
            return app.execute(&format!("memory {text}"));
        }
        [start, end, attributes @ ..] => (app.address(start)?, app.address(end)?, attributes.iter()),
        _ => bail!("Argument required (an end address)."),
    };
    let range = start..if end.0 == 0 { end - 1 } else { end };
    if range.is_empty() {
        bail!("Invalid memory region: low ({start}) >= high ({end})");
    }
    let mut regions = app.debugger.user_regions().to_vec();
    let number = regions.last().map_or(1, |last| last.number + 1);
    let mut region = UserRegion { number, range, kind: None, width: None };
    while let Some(&attribute) = attributes.next() {
        match attribute {
            "rw" | "nocache" => {}
            "cache" => region.kind = region.kind.or(Some(MemoryKind::Ram)),
            "ro" => region.kind = Some(MemoryKind::Rom),
            "device" | "wo" => region.kind = Some(MemoryKind::Device),
            "flash" => {
                let size = app.integer(required(attributes.next().unwrap_or(&""), "a block size")?)?;
                let block_size = u32::try_from(size).ok().filter(|&size| size > 0);
                let block_size = block_size.ok_or_else(|| failure!("Invalid block size {size}."))?.into();
                region.kind = Some(MemoryKind::Flash { block_size });
            }
            "8" | "16" | "32" | "64" => region.width = Some(attribute.parse::<usize>()? / 8),
            _ => bail!("Unknown attribute: {attribute}"),
        }
    }
    regions.push(region);
    Ok(app.debugger.set_user_regions(regions)?)
}

fn delete(app: &mut App, text: &str) -> Result<()> {
    let selection = Selection::parse(app, text)?;
    let mut regions = app.debugger.user_regions().to_vec();
    if let Some(number) =
        selection.missing(&Vec::from_iter(regions.iter().map(|region| region.number))).first()
    {
        bail!("No memory region number {number}.");
    }
    regions.retain(|region| !selection.contains(region.number));
    Ok(app.debugger.set_user_regions(regions)?)
}

fn list(app: &mut App, _: &str) -> Result<()> {
    let of_target = app.debugger.target_memory_map().iter();
    let of_target: Vec<_> = of_target
        .map(|entry| UserRegion {
            number: 0,
            range: entry.range.clone(),
            kind: Some(entry.kind),
            width: None,
        })
        .collect();
    let of_user = app.debugger.user_regions().to_vec();
    if of_target.is_empty() && of_user.is_empty() {
        outln!(app, "There are no memory regions defined.");
    }
    for (regions, heading) in
        [(of_target, "memory regions provided by the target"), (of_user, "user-defined memory regions")]
    {
        if regions.is_empty() {
            continue;
        }
        let width = 2 + 2 * app.debugger.pointer_size();
        let mut table =
            Table::new(&[("Num", 3), ("Enb", 3), ("Low Addr", width), ("High Addr", width), ("Attrs", 0)]);
        for (index, region) in (0..).zip(regions) {
            let kind = match region.kind {
                None => "rw nocache".to_owned(),
                Some(MemoryKind::Ram) => "rw".to_owned(),
                Some(MemoryKind::Rom) => "ro".to_owned(),
                Some(MemoryKind::Device) => "device".to_owned(),
                Some(MemoryKind::Flash { block_size }) => format!("flash blocksize {block_size:#x}"),
            };
            table.row(vec![
                if region.number == 0 { index } else { region.number }.to_string(),
                "y".into(),
                padded_address(app, region.range.start),
                padded_address(app, region.range.end),
                kind + &region.width.map(|bytes| format!(" {}", 8 * bytes)).unwrap_or_default(),
            ]);
        }
        outln!(app, "Using {heading}.");
        app.out.write(&table.render());
    }
    Ok(())
}
