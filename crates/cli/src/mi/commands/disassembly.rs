//! `-data-disassemble`.

use scry_debugger_core::{Instruction, LocationSpec};

use super::Handler::Own;
use super::{Channel, Fields, Request, Table};
use crate::app::App;
use crate::error::Result;
use crate::mi::describe;

pub(super) const COMMANDS: Table = &[("data-disassemble", Own(disassemble))];

fn disassemble(_: &Channel, app: &mut App, request: &mut Request) -> Result<Fields> {
    let (mut start, mut end, mut within, mut file, mut line) = (None, None, None, None, None);
    let (mut limit, mut with_source, mut with_bytes) = (usize::MAX, false, false);
    while let Some(option) = request.option()? {
        let mut address =
            |request: &mut Request| app.address(&request.required::<String>("address")?).map(Some);
        match option.as_str() {
            "-s" => start = address(request)?,
            "-e" => end = address(request)?,
            "-a" => within = address(request)?,
            "-f" => file = Some(request.required("filename")?),
            "-l" => line = Some(request.required("linenum")?),
            "-n" => limit = request.required::<i64>("howmany")?.try_into().unwrap_or(usize::MAX),
            "--source" => with_source = true,
            "--opcodes" => with_bytes = request.required::<String>("mode")? != "none",
            _ => return Err(request.unknown(&option)),
        }
    }
    match request.optional()?.unwrap_or(0) {
        mode @ 0..=5 => {
            with_source |= matches!(mode, 1 | 3 | 4 | 5);
            with_bytes |= matches!(mode, 2 | 3 | 5);
        }
        _ => bail!("-data-disassemble: Mode argument must be in the range 0-5."),
    }
    if let (Some(_), Some(line)) = (&file, line) {
        within = app
            .debugger
            .resolve_location(&LocationSpec::Line { file, line })?
            .first()
            .map(|place| place.address);
    }
    let ranges = match (start, end, within) {
        (Some(start), Some(end), None) => Vec::from([start..end]),
        (None, None, Some(address)) => app.debugger.function_extent(address)?.ranges,
        _ => bail!(
            "-data-disassemble: Usage: ( -f filename -l linenum [-n howmany] | -s startaddr -e endaddr | -a addr ) \
             [ --opcodes mode ] [ --source ] [ [--] mode ]."
        ),
    };
    let mut instructions = Vec::new();
    for range in ranges {
        instructions.extend(app.debugger.disassemble(range)?);
    }
    instructions.truncate(limit);
    let mut list = Fields::new();
    for run in instructions.chunk_by(|a, b| !with_source || line_of(a) == line_of(b)) {
        let described: Vec<_> = run.iter().map(|each| instruction(app, each, with_bytes)).collect();
        list = match run[0].source.as_ref().filter(|_| with_source) {
            Some(source) => {
                let head = Fields::new().text("line", source.line).and(describe::file(app, &source.file));
                list.tuple("src_and_asm_line", head.tuples("line_asm_insn", "", described))
            }
            None => described.into_iter().fold(list, |list, each| list.tuple("", each)),
        };
    }
    Ok(Fields::new().list("asm_insns", list))
}

fn line_of(instruction: &Instruction) -> Option<(&std::path::Path, u32)> {
    instruction.source.as_ref().map(|source| (&*source.file.path, source.line))
}

fn instruction(app: &App, instruction: &Instruction, with_bytes: bool) -> Fields {
    Fields::new()
        .text("address", describe::address(app, instruction.address))
        .maybe("func-name", instruction.symbol.as_ref().map(|symbol| &symbol.name))
        .maybe("offset", instruction.symbol.as_ref().map(|symbol| symbol.offset))
        .maybe("opcodes", with_bytes.then(|| instruction.spaced_bytes()))
        .text("inst", &instruction.text)
}
