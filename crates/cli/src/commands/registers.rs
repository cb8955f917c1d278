//! The registers of a frame.

use scry_debugger_core::{RegisterEncoding, RegisterGroup, RegisterValue};

use super::{Command, command};
use crate::app::App;
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Style;

pub(super) const COMMANDS: &[Command] = &[
    command("info registers", "[REGISTER... | general | float | vector | system | all]", info_registers)
        .aliases(&["r"])
        .completes(Completer::Register)
        .help(
            "Show registers as the selected frame sees them.\n\
             In an expression, a register is `$` and its name.",
        )
        .examples(&["info registers", "info registers rip xmm0"]),
    command("info all-registers", "[REGISTER...]", |app, names| {
        info_registers(app, if names.is_empty() { "all" } else { names })
    })
    .completes(Completer::Register)
    .help("Show every register."),
    command("info float", "", |app, _| info_registers(app, "float"))
        .help("Show the floating-point registers."),
    command("info vector", "", |app, _| info_registers(app, "vector")).help("Show the vector registers."),
];

fn info_registers(app: &mut App, names: &str) -> Result<()> {
    if app.debugger.process().is_none() {
        bail!("The program has no registers now.");
    }
    let frame = app.debugger.selected_frame()?;
    for name in if names.is_empty() { "general" } else { names }.split_whitespace() {
        let registers = match name {
            "all" => app.debugger.registers(frame, None)?,
            "general" => app.debugger.registers(frame, Some(RegisterGroup::General))?,
            "float" => app.debugger.registers(frame, Some(RegisterGroup::Float))?,
            "vector" => app.debugger.registers(frame, Some(RegisterGroup::Vector))?,
            "system" => app.debugger.registers(frame, Some(RegisterGroup::System))?,
            _ => {
                let name = name.trim_start_matches('$');
                vec![RegisterValue { name: name.to_owned(), ..app.debugger.register(frame, name)? }]
            }
        };
        for RegisterValue { name, encoding, bytes, hex, natural, .. } in registers {
            let columns = match encoding {
                _ if bytes.is_none() => hex,
                RegisterEncoding::Integer => format!("{hex:<19} {natural}"),
                RegisterEncoding::Float => format!("{natural:<19} (raw {hex})"),
                RegisterEncoding::Vector => natural,
            };
            outln!(app, "{} {columns}", Style::Variable.of(format_args!("{name:<14}")));
        }
    }
    Ok(())
}
