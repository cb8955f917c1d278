//! Decoding x86-64 and i386 instructions with capstone.

use std::cell::OnceCell;

use capstone::arch::x86::{ArchMode, ArchSyntax, X86OpMem, X86OperandType as Operand, X86Reg};
use capstone::prelude::*;
use capstone::{Insn, InsnDetail, InsnGroupType};
use scry_target_api::{LoadAddress, TargetDescription};

use crate::arch::{Architecture, Decoded, Decoder, Effect, Flavor, Flow};
use crate::{Error, Result};

struct X86Decoder {
    /// Also serves `decode`, which relies on the destination coming first.
    intel: Capstone,
    att: OnceCell<Option<Capstone>>,
    arch: &'static Architecture,
    machine: TargetDescription,
}

pub(in crate::arch) fn new(arch: &'static Architecture) -> Result<Box<dyn Decoder>> {
    let intel = capstone(arch, ArchSyntax::Intel)
        .map_err(|error| Error::Other(format!("Cannot start the disassembler: {error}")))?;
    Ok(Box::new(X86Decoder { intel, att: OnceCell::new(), arch, machine: (arch.usual_registers)() }))
}

fn capstone(arch: &Architecture, syntax: ArchSyntax) -> CsResult<Capstone> {
    let mode = if arch.call_pushes == 8 { ArchMode::Mode64 } else { ArchMode::Mode32 };
    Capstone::new().x86().mode(mode).syntax(syntax).detail(true).build()
}

impl Decoder for X86Decoder {
    fn decode(&self, bytes: &[u8], address: LoadAddress) -> Option<Decoded> {
        let instructions = self.intel.disasm_count(bytes, address.0, 1).ok()?;
        let instruction = instructions.first()?;
        let detail = self.intel.insn_detail(instruction).ok()?;
        let operands = operands(&detail);
        // Prefixes such as `bnd` and `notrack` are words of the mnemonic.
        let name = instruction.mnemonic()?.rsplit(' ').next()?;
        let length = instruction.len() as u64;

        let is_branch = detail.groups().contains(&InsnGroupId(InsnGroupType::CS_GRP_BRANCH_RELATIVE as u8));
        let target = match operands[..] {
            [Operand::Imm(target)] if is_branch => Some(LoadAddress(target as u64)),
            _ => None,
        };
        let reference = operands.iter().find_map(|operand| match operand {
            Operand::Mem(memory) if u32::from(memory.base().0) == X86Reg::X86_REG_RIP => {
                Some(address + length + memory.disp() as u64)
            }
            _ => None,
        });
        if name == "call" && target == Some(address + length) && self.arch.call_pushes == 4 {
            // This is how 32-bit code fetches its own address. Elsewhere it calls a function that never returns.
            let (sp, word) = (self.arch.stack_pointer, self.arch.call_pushes);
            let effects = vec![Effect::Set { register: sp, base: sp, offset: -word }];
            return Some(Decoded { target, effects, ..Decoded::new(length, Flow::Jump) });
        }
        let flow = match name {
            "call" => Flow::Call,
            "ret" => Flow::Return,
            "jmp" if target.is_some() => Flow::Jump,
            "jmp" | "ljmp" => Flow::IndirectJump,
            "syscall" | "sysenter" | "int" => Flow::Syscall,
            "ud2" | "int3" | "hlt" => Flow::Trap,
            _ if target.is_some() => Flow::ConditionalJump,
            _ => Flow::Other,
        };
        let effects = self.stack_effects(name, &operands).unwrap_or_else(|| {
            let written = detail.regs_write().iter().filter_map(|&register| self.register(register));
            written.map(|(number, _)| Effect::Clobber(number)).collect()
        });
        Some(Decoded { target, reference, effects, ..Decoded::new(length, flow) })
    }

    fn text(&self, bytes: &[u8], address: LoadAddress, flavor: Flavor) -> Option<String> {
        let capstone = match flavor {
            Flavor::Intel => &self.intel,
            Flavor::Att => self.att.get_or_init(|| capstone(self.arch, ArchSyntax::Att).ok()).as_ref()?,
        };
        let instructions = capstone.disasm_count(bytes, address.0, 1).ok()?;
        let instruction = instructions.first()?;
        let mnemonic = match flavor {
            Flavor::Intel => instruction.mnemonic()?,
            Flavor::Att => self.without_needless_suffix(capstone, instruction)?,
        };
        let operands = with_hex_digits(&instruction.op_str()?.replace(", ", ","));
        Some(format!("{mnemonic:<6} {operands}").trim_end().to_owned())
    }
}

/// capstone leaves the `0x` off numbers of one digit. GNU tools do so only for scales and `st(1)`.
fn with_hex_digits(operands: &str) -> String {
    let mut text = String::new();
    for (index, character) in operands.char_indices() {
        let (before, after) = (&operands[..index], &operands[index + character.len_utf8()..]);
        let is_alone = !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric);
        let is_scale = after.starts_with(')') || (before.ends_with('*') && !after.starts_with('('));
        if character.is_ascii_digit() && is_alone && !is_scale {
            text += "0x";
        }
        text.push(character);
    }
    text
}

fn operands(detail: &InsnDetail<'_>) -> Vec<Operand> {
    detail.arch_detail().x86().map_or_else(Vec::new, |x86| x86.operands().map(|op| op.op_type).collect())
}

impl X86Decoder {
    /// The DWARF number of the integer register that `id` is part of, and whether it is all of it.
    fn register(&self, id: RegId) -> Option<(u16, bool)> {
        let name = self.intel.reg_name(id)?;
        let (register, bytes) = self.machine.view(&name)?.parts.pop()?;
        let number =
            self.machine.registers[register.0].dwarf.filter(|&number| number < self.arch.program_counter)?;
        Some((number, bytes.len() as i64 == self.arch.call_pushes && name != "sp"))
    }

    fn whole_register(&self, id: RegId) -> Option<u16> {
        self.register(id).filter(|&(_, is_whole)| is_whole).map(|(number, _)| number)
    }

    fn base_and_offset(&self, memory: &X86OpMem) -> Option<(u16, i64)> {
        let is_plain = memory.index() == RegId::INVALID_REG && memory.segment() == RegId::INVALID_REG;
        Some((self.whole_register(memory.base()).filter(|_| is_plain)?, memory.disp()))
    }

    /// The effects of the instructions that build frames and take them down.
    fn stack_effects(&self, name: &str, operands: &[Operand]) -> Option<Vec<Effect>> {
        let (sp, fp, word) = (self.arch.stack_pointer, self.arch.frame_pointer, self.arch.call_pushes);
        let add = |register, offset| Effect::Set { register, base: register, offset };
        let push = |register| [Effect::Store { register, base: sp, offset: -word }, add(sp, -word)];
        let pop = |register| [add(sp, word), Effect::Load { register, base: sp, offset: -word }];
        let copy = |register, base| Effect::Set { register, base, offset: 0 };
        let whole = |id: &RegId| self.whole_register(*id);
        Some(match (name, operands) {
            ("push", [Operand::Reg(from)]) => push(whole(from)?).into(),
            ("push" | "pushfq" | "pushfd", _) => vec![add(sp, -word)],
            ("pop", [Operand::Reg(to)]) => pop(whole(to)?).into(),
            ("pop" | "popfq" | "popfd", _) => vec![add(sp, word)],
            ("ret", _) => Vec::new(),
            ("leave", _) => [&[copy(sp, fp)], &pop(fp)[..]].concat(),
            ("enter", [Operand::Imm(size), Operand::Imm(0)]) => {
                [&push(fp)[..], &[copy(fp, sp), add(sp, -(size & 0xffff))]].concat()
            }
            ("call", _) => {
                let scratch = (0..self.arch.program_counter)
                    .filter(|number| *number != sp && !self.arch.callee_saved.contains(number));
                scratch.map(Effect::Clobber).collect()
            }
            ("add", [Operand::Reg(to), Operand::Imm(amount)]) => {
                vec![add(whole(to)?, i64::from(*amount as i32))]
            }
            ("sub", [Operand::Reg(to), Operand::Imm(amount)]) => {
                vec![add(whole(to)?, -i64::from(*amount as i32))]
            }
            ("mov", [Operand::Reg(to), Operand::Reg(from)]) => vec![copy(whole(to)?, whole(from)?)],
            ("lea", [Operand::Reg(to), Operand::Mem(from)]) => {
                let (base, offset) = self.base_and_offset(from)?;
                vec![Effect::Set { register: whole(to)?, base, offset }]
            }
            ("mov", [Operand::Reg(to), Operand::Mem(from)]) => {
                let (base, offset) = self.base_and_offset(from)?;
                vec![Effect::Load { register: whole(to)?, base, offset }]
            }
            ("mov", [Operand::Mem(to), Operand::Reg(from)]) => {
                let (base, offset) = self.base_and_offset(to)?;
                vec![Effect::Store { register: whole(from)?, base, offset }]
            }
            _ => return None,
        })
    }

    /// GNU tools leave out the size suffix where the operands imply it.
    fn without_needless_suffix<'a>(&self, att: &Capstone, instruction: &'a Insn<'_>) -> Option<&'a str> {
        let mnemonic = instruction.mnemonic()?;
        let name = att.insn_name(instruction.id())?;
        let Some(bare) = mnemonic.strip_suffix(['b', 'w', 'l', 'q']).filter(|bare| bare.ends_with(&name))
        else {
            return Some(mnemonic);
        };
        let operands = operands(&att.insn_detail(instruction).ok()?);
        let is_integer =
            |operand: &Operand| matches!(operand, Operand::Reg(id) if self.register(*id).is_some());
        let is_implied = matches!(name.as_str(), "call" | "jmp" | "ret" | "push" | "pop" | "leave")
            || operands.iter().any(is_integer);
        Some(if is_implied { bare } else { mnemonic })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const AT: LoadAddress = LoadAddress(0x1000);

    #[test]
    fn text_is_spelt_as_gnu_tools_spell_it() {
        let decoder = new(&super::super::ARCHITECTURE).unwrap();
        let att = |bytes: &[u8]| decoder.text(bytes, AT, Flavor::Att).unwrap();
        assert_eq!(att(&[0x48, 0x89, 0xe5]), "mov    %rsp,%rbp");
        assert_eq!(att(&[0xe8, 0x0b, 0, 0, 0]), "call   0x1010");
        assert_eq!(att(&[0xc3]), "ret");
        assert_eq!(att(&[0x83, 0x44, 0x98, 0xfc, 0x01]), "addl   $0x1,-0x4(%rax,%rbx,4)");
        assert_eq!(att(&[0xc7, 0x45, 0xec, 0x20, 0, 0, 0]), "movl   $0x20,-0x14(%rbp)");
        assert_eq!(att(&[0x66, 0x48, 0x0f, 0x6e, 0xc0]), "movq   %rax,%xmm0");
        assert_eq!(decoder.text(&[0x48, 0x89, 0xe5], AT, Flavor::Intel).unwrap(), "mov    rbp,rsp");
    }

    #[test]
    fn branches_are_told_apart() {
        let decoder = new(&super::super::ARCHITECTURE).unwrap();
        let flow = |bytes: &[u8]| decoder.decode(bytes, AT).map(|decoded| (decoded.flow, decoded.target));
        assert_eq!(flow(&[0x74, 0x02]), Some((Flow::ConditionalJump, Some(AT + 4))));
        assert_eq!(flow(&[0xe2, 0xfe]), Some((Flow::ConditionalJump, Some(AT))));
        assert_eq!(flow(&[0xf2, 0xe9, 0, 0, 0, 0]), Some((Flow::Jump, Some(AT + 6))));
        assert_eq!(flow(&[0x3e, 0xff, 0xe0]), Some((Flow::IndirectJump, None)));
        assert_eq!(flow(&[0xff, 0xd0]), Some((Flow::Call, None)));
        assert_eq!(flow(&[0xf3, 0xc3]), Some((Flow::Return, None)));
        assert_eq!(flow(&[0x06]), None);
    }
}
