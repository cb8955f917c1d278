//! Assembly text for the architectures that have one syntax.

use capstone::Insn;
use scry_target_api::{ByteOrder, LoadAddress};

/// An instruction as capstone spells it, but with the address of its `target` as the last operand.
pub(super) fn of(instruction: &Insn<'_>, target: Option<LoadAddress>) -> Option<String> {
    let (mnemonic, operands) = (instruction.mnemonic()?, instruction.op_str()?);
    let operands = match (target, operands.rsplit_once(", ")) {
        (None, _) => operands.to_owned(),
        (Some(target), None) => target.to_string(),
        (Some(target), Some((others, _))) => format!("{others}, {target}"),
    };
    Some(format!("{mnemonic:<7} {operands}").trim_end().to_owned())
}

/// A directive that assembles to `bytes`.
pub(crate) fn raw(directive: &str, bytes: &[u8]) -> String {
    format!("{directive:<7} 0x{:01$x}", ByteOrder::Little.decode(bytes), 2 * bytes.len())
}
