//! A chip's registers, by the names in its SVD file.

use scry_debugger_core::{Chip, Peripheral, PeripheralRegister, RegisterField};

use crate::app::App;
use crate::commands::{Command, command};
use crate::completion::Completer;
use crate::error::Result;
use crate::output::Table;
use crate::report::padded_address;

pub(crate) const COMMANDS: &[Command] = &[command("info peripherals", "[PERIPHERAL[.REGISTER]]", info)
    .completes(Completer::Peripheral)
    .help(
        "List the chip's peripherals, or show one's registers, or one register's fields.\n\
         `set svd-file` names the chip's description. A register is also an expression, as in \
         `print UART0.CTRL.TXEN = 1`. One whose reading has a side effect is read only if it is named.",
    )
    .examples(&["info peripherals UART0", "info peripherals UART0.CTRL"])];

/// Every name that starts as `partial` does, up to the end of the part that is being typed.
pub(crate) fn names(app: &App, partial: &str) -> Vec<String> {
    let peripherals = app.debugger.chip().into_iter().flat_map(|chip| &chip.peripherals);
    match partial.split_once('.') {
        None => peripherals.map(|peripheral| peripheral.name.clone()).collect(),
        Some((name, _)) => {
            let registers = peripherals.filter(|it| it.name == name).flat_map(|it| &it.registers);
            registers.map(|register| format!("{name}.{}", register.path)).collect()
        }
    }
}

fn info(app: &mut App, text: &str) -> Result<()> {
    let chip = app.debugger.chip();
    let chip = chip.ok_or_else(|| failure!("The chip is not described.  Try \"set svd-file FILE\"."))?;
    if text.is_empty() {
        app.out.write(&overview(app, chip));
        return Ok(());
    }
    let text = text.replace("->", ".").split_whitespace().collect::<Vec<_>>().join(".");
    let (name, path) = text.split_once('.').unwrap_or((&text, ""));
    let Some(peripheral) = chip.peripherals.iter().find(|it| it.name.eq_ignore_ascii_case(name)).cloned()
    else {
        bail!("{} has no peripheral named {name}.", chip.name);
    };
    if let Some(register) =
        peripheral.registers.iter().find(|register| register.path.eq_ignore_ascii_case(path))
    {
        return show_fields(app, &peripheral, register);
    }
    // The path may name a cluster or an array.
    let is_within = |register: &&PeripheralRegister| match register.path.split_at_checked(path.len()) {
        Some((head, rest)) => {
            path.is_empty() || head.eq_ignore_ascii_case(path) && rest.starts_with(['.', '['])
        }
        None => false,
    };
    let registers: Vec<_> = peripheral.registers.iter().filter(is_within).collect();
    if registers.is_empty() && !path.is_empty() {
        bail!("{} has no register named {path}.", peripheral.name);
    }
    outln!(app, "{} at {}{}", peripheral.name, peripheral.base, described(&peripheral.description));
    show_registers(app, &peripheral, &registers)
}

fn overview(app: &App, chip: &Chip) -> String {
    let mut table = Table::new(&[("Name", 4), ("Address", 7), ("Description", 0)]);
    for peripheral in &chip.peripherals {
        table.row(vec![
            peripheral.name.clone(),
            padded_address(app, peripheral.base),
            peripheral.description.clone(),
        ]);
    }
    table.render()
}

fn described(description: &str) -> String {
    if description.is_empty() { String::new() } else { format!(": {description}") }
}

fn in_hex(register: &PeripheralRegister, bits: u64) -> String {
    format!("{bits:#0width$x}", width = 2 + 2 * register.layout.size as usize)
}

fn field_value(field: &RegisterField, bits: u64) -> String {
    match field.decode(bits) {
        (_, Some(name)) => name.to_owned(),
        (value @ 0..10, None) => value.to_string(),
        (value, None) => format!("{value:#x}"),
    }
}

fn show_registers(app: &mut App, peripheral: &Peripheral, registers: &[&PeripheralRegister]) -> Result<()> {
    let mut table =
        Table::new(&[("Register", 8), ("Address", 7), ("Value", 5), ("Fields that are not 0", 0)]);
    for register in registers {
        // Another register may be described at the same address.
        let twins = peripheral.registers.iter().filter(|other| other.address == register.address);
        let acting =
            twins.filter(|twin| twin.layout.has_read_effect).find_map(|twin| twin.layout.why_unread());
        let (value, fields) = match register.layout.why_unread().or(acting) {
            Some(why) => ("-".to_owned(), format!("<not read, since {why}>")),
            None if app.debugger.process().is_none() => ("-".to_owned(), String::new()),
            None => match app.debugger.read_peripheral_register(register) {
                Ok(bits) => {
                    let set = register
                        .layout
                        .fields
                        .iter()
                        .filter(|it| !it.is_write_only && it.decode(bits).0 != 0);
                    let set: Vec<_> =
                        set.map(|field| format!("{}={}", field.name, field_value(field, bits))).collect();
                    (in_hex(register, bits), set.join(" "))
                }
                Err(error) => ("-".to_owned(), format!("<error: {error}>")),
            },
        };
        table.row(vec![register.path.clone(), padded_address(app, register.address), value, fields]);
        app.check_interrupt()?;
    }
    app.out.write(&table.render());
    Ok(())
}

fn show_fields(app: &mut App, peripheral: &Peripheral, register: &PeripheralRegister) -> Result<()> {
    let layout = &register.layout;
    let is_readable = !layout.is_write_only && app.debugger.process().is_some();
    let bits = is_readable.then(|| app.debugger.read_peripheral_register(register)).transpose()?;
    let value = match bits {
        Some(bits) => format!(" = {}", in_hex(register, bits)),
        None => if layout.is_write_only { " is write-only" } else { "" }.to_owned(),
    };
    outln!(
        app,
        "{}.{} at {}{value}{}",
        peripheral.name,
        register.path,
        register.address,
        described(&layout.description)
    );
    let mut table = Table::new(&[("Field", 5), ("Bits", 4), ("Value", 5), ("Description", 0)]);
    for field in &layout.fields {
        let (low, high) = (field.bits.start, field.bits.end - 1);
        let place = if low == high { low.to_string() } else { format!("{high}:{low}") };
        let value =
            bits.filter(|_| !field.is_write_only).map_or("-".to_owned(), |bits| match field.decode(bits) {
                (number, Some(name)) => format!("{number} ({name})"),
                _ => field_value(field, bits),
            });
        table.row(vec![field.name.clone(), place, value, field.description.clone()]);
    }
    if !layout.fields.is_empty() {
        app.out.write(&table.render());
    }
    Ok(())
}
