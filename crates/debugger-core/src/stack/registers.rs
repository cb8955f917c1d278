//! A frame's registers by name, for front ends.

use scry_expr_eval as expr;
use scry_target_api::{
    ByteOrder, LoadAddress, RegisterEncoding, RegisterGroup, RegisterShape, RegisterView, TargetDescription,
};

use super::MachineFrame;
use crate::{Debugger, Error, FrameId, Result, ThreadNumber};

/// A register, or a view of some, in one frame.
#[derive(Clone, Debug)]
pub struct RegisterValue {
    /// The name that it was asked for by.
    pub name: String,
    /// Its index in [`Debugger::register_names`], unless it is an alias or a part.
    pub number: Option<usize>,
    /// Where it is listed.
    pub group: RegisterGroup,
    /// How its bytes are read.
    pub encoding: RegisterEncoding,
    /// Its bytes, in the target's order. `None` if a callee may have overwritten it.
    pub bytes: Option<Vec<u8>>,
    /// Its bits, as one hexadecimal number.
    pub hex: String,
    /// Its value, in the form that suits it.
    pub natural: String,
}

const NOT_SAVED: &str = "<not saved>";

fn listed(machine: &TargetDescription) -> impl Iterator<Item = (&str, RegisterGroup)> {
    let real = machine.registers.iter().map(|register| (register.name.as_str(), register.group));
    real.chain(machine.combined_views().map(|name| (name, RegisterGroup::Vector)))
}

fn view(machine: &TargetDescription, name: &str) -> Result<RegisterView> {
    machine.view(name).ok_or_else(|| Error::Other(format!("Invalid register `{name}'")))
}

impl Debugger {
    /// The name and group of every register.
    pub fn register_names(&mut self) -> Result<Vec<(String, RegisterGroup)>> {
        let machine = self.target.likely_description()?;
        Ok(listed(&machine).map(|(name, group)| (name.to_owned(), group)).collect())
    }

    /// A frame's registers of one group, or all, in the order of [`register_names`](Self::register_names).
    pub fn registers(&mut self, id: FrameId, group: Option<RegisterGroup>) -> Result<Vec<RegisterValue>> {
        let machine = self.target.description()?;
        let wanted = listed(&machine).filter(|&(_, its)| group.is_none_or(|group| group == its));
        wanted.map(|(name, _)| self.register(id, name)).collect()
    }

    /// A frame's register, by any of its names.
    pub fn register(&mut self, id: FrameId, name: &str) -> Result<RegisterValue> {
        let frame = self.frame(id)?;
        let machine = self.target.description()?;
        let view = view(&machine, name)?;
        let bytes = self.read_view(id.thread, &frame.machine, &view)?;
        let (hex, natural) = match &bytes {
            Some(bytes) => {
                (hex(bytes, machine.byte_order, view.shape), self.natural(id, name, bytes, view.shape)?)
            }
            None => (NOT_SAVED.to_owned(), NOT_SAVED.to_owned()),
        };
        let first = &machine.registers[view.parts[0].0.0];
        let number = listed(&machine).position(|(other, _)| other == name);
        Ok(RegisterValue {
            name: name.to_owned(),
            number,
            group: first.group,
            encoding: first.encoding,
            bytes,
            hex,
            natural,
        })
    }

    fn read_view(
        &mut self,
        thread: ThreadNumber,
        frame: &MachineFrame,
        view: &RegisterView,
    ) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        for (register, range) in &view.parts {
            let whole = self.target.frame_register(thread, frame, *register)?;
            let Some(part) = whole.as_ref().and_then(|whole| whole.get(range.clone())) else {
                return Ok(None);
            };
            bytes.extend(part);
        }
        Ok(Some(bytes))
    }

    fn natural(&mut self, id: FrameId, name: &str, bytes: &[u8], shape: RegisterShape) -> Result<String> {
        let number = self.target.byte_order().decode(bytes);
        Ok(match shape {
            RegisterShape::Integer => {
                let unused = 128 - 8 * bytes.len().clamp(1, 16);
                ((number << unused).cast_signed() >> unused).to_string()
            }
            RegisterShape::DataAddress => format!("{number:#x}"),
            RegisterShape::CodeAddress => match self.target.symbol_offset(LoadAddress(number as u64)) {
                Some(symbol) => format!("{number:#x} <{symbol}>"),
                None => format!("{number:#x}"),
            },
            RegisterShape::Flags(bits) => {
                let set = bits.iter().filter(|(bit, _)| number >> bit & 1 == 1);
                format!("[ {}]", set.map(|(_, name)| format!("{name} ")).collect::<String>())
            }
            RegisterShape::Float | RegisterShape::Vector => {
                let scope = &mut self.scope(Some(id))?;
                let value = expr::evaluate(scope, &format!("${name}"));
                expr::format_or_error(scope, &value, &expr::FormatOptions::default())
            }
        })
    }
}

/// The fields of a floating-point number are told by their position, so its zeros stay.
fn hex(bytes: &[u8], order: ByteOrder, shape: RegisterShape) -> String {
    let mut bytes = bytes.to_vec();
    if order == ByteOrder::Little {
        bytes.reverse();
    }
    let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    format!("0x{:0>1}", if shape == RegisterShape::Float { &digits } else { digits.trim_start_matches('0') })
}
