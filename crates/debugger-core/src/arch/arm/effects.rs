//! What an ARM or Thumb instruction does, from the operands that capstone finds in it.

use capstone::arch::arm::{ArmOperand, ArmOperandType, ArmShift};
use capstone::prelude::*;
use capstone::{Insn, InsnDetail};
use scry_target_api::LoadAddress;

use super::conditions::ALWAYS;
use super::{D0, LR, PC, SP};
use crate::arch::{Cpu, Decoded, Effect, Exclusive, Flow};

#[derive(Clone, Copy, Debug)]
enum Operand {
    Register(u16),
    /// A register, shifted left.
    Shifted(u16, u32),
    Number(i64),
    Memory {
        base: u16,
        offset: i64,
        index: Option<Index>,
    },
    Other,
}

#[derive(Clone, Copy, Debug)]
struct Index {
    register: u16,
    shift: u32,
    subtracts: bool,
}

pub(super) struct Operation {
    /// Without its condition and other suffixes.
    name: String,
    pub condition: u8,
    operands: Vec<Operand>,
    writes_back: bool,
    written: Vec<u16>,
    address: u64,
    is_thumb: bool,
}

fn number(capstone: &Capstone, id: RegId) -> Option<u16> {
    let name = capstone.reg_name(id)?;
    let named = ["sb", "sl", "fp", "ip", "sp", "lr", "pc"].iter().zip(9..).find(|(other, _)| **other == name);
    named.map(|(_, number)| number).or_else(|| match name.split_at_checked(1)? {
        ("r", digits) => digits.parse().ok(),
        ("d", digits) => digits.parse().ok().map(|number: u16| D0 + number),
        _ => None,
    })
}

fn operand(capstone: &Capstone, found: &ArmOperand) -> Option<Operand> {
    let shift = match found.shift {
        ArmShift::Invalid => 0,
        ArmShift::Lsl(amount) => amount,
        _ => return None,
    };
    Some(match found.op_type {
        ArmOperandType::Reg(id) if shift == 0 => Operand::Register(number(capstone, id)?),
        ArmOperandType::Reg(id) => Operand::Shifted(number(capstone, id)?, shift),
        ArmOperandType::Imm(value) if found.subtracted => Operand::Number(-i64::from(value).abs()),
        ArmOperandType::Imm(value) => Operand::Number(value.into()),
        ArmOperandType::Mem(memory) => {
            let subtracts = found.subtracted || memory.scale() < 0;
            let index = number(capstone, memory.index()).map(|register| Index { register, shift, subtracts });
            let offset = i64::from(memory.disp());
            let offset = if found.subtracted { -offset.abs() } else { offset };
            Operand::Memory { base: number(capstone, memory.base())?, offset, index }
        }
        _ => return None,
    })
}

impl Operation {
    pub(super) fn new(
        capstone: &Capstone,
        instruction: &Insn<'_>,
        detail: &InsnDetail<'_>,
        is_thumb: bool,
    ) -> Option<Operation> {
        let architectural = detail.arch_detail();
        let arm = architectural.arm()?;
        let name = capstone.insn_name(instruction.id())?;
        Some(Operation {
            // capstone counts conditions from 1, and reports that of `it` as its own.
            condition: (arm.cc() as u8).checked_sub(1).filter(|_| name != "it").unwrap_or(ALWAYS),
            operands: arm.operands().map(|it| operand(capstone, &it).unwrap_or(Operand::Other)).collect(),
            writes_back: instruction.op_str()?.contains('!'),
            written: detail.regs_write().iter().filter_map(|&id| number(capstone, id)).collect(),
            address: instruction.address(),
            name,
            is_thumb,
        })
    }

    pub(super) fn writes(&self, register: u16) -> bool {
        let is_branch =
            matches!(&*self.name, "b" | "bl" | "bx" | "blx" | "bxj" | "cbz" | "cbnz" | "tbb" | "tbh");
        let is_loaded =
            |effect: &Effect| matches!(effect, Effect::Load { register: to, .. } if *to == register);
        is_branch && register == PC
            || self.written.contains(&register) && !matches!(&*self.name, "svc" | "bkpt" | "udf")
            || self.transfers().is_some_and(|effects| effects.iter().any(is_loaded))
    }

    /// Whether it branches by a register's value, which its condition does not tell.
    pub(super) fn tests_register(&self) -> bool {
        self.name.starts_with("cb")
    }

    /// What the instruction reads the pc as.
    fn pc(&self) -> u64 {
        self.address + if self.is_thumb { 4 } else { 8 }
    }

    fn target(&self) -> Option<u64> {
        match (&*self.name, self.operands.last()?) {
            ("b" | "bl" | "blx" | "cbz" | "cbnz", &Operand::Number(target)) => Some(u64::from(target as u32)),
            // This leads from Thumb code to the ARM code after it.
            ("bx", Operand::Register(PC)) => Some(self.pc() & !3),
            _ => None,
        }
    }

    fn flow(&self) -> Flow {
        use Operand::{Memory, Register};
        match (&*self.name, &self.operands[..]) {
            ("bl" | "blx", _) => Flow::Call,
            ("svc", _) => Flow::Syscall,
            ("udf" | "bkpt" | "trap", _) => Flow::Trap,
            _ if !self.writes(PC) => Flow::Other,
            _ if self.target().is_some() && (self.condition != ALWAYS || self.tests_register()) => {
                Flow::ConditionalJump
            }
            _ if self.target().is_some() => Flow::Jump,
            ("pop" | "ldm" | "ldmdb", _)
            | ("bx" | "mov", [.., Register(LR)])
            | ("ldr", [_, Memory { base: SP, .. }, ..]) => Flow::Return,
            _ => Flow::IndirectJump,
        }
    }

    pub(super) fn decoded(&self, length: u64) -> Decoded {
        let (flow, is_conditional) = (self.flow(), self.condition != ALWAYS);
        let mut effects =
            self.transfers().or_else(|| self.arithmetic().map(|effect| vec![effect])).unwrap_or_else(|| {
                // capstone takes a call, and an exception, to use the stack.
                let is_real =
                    |&register: &u16| flow == Flow::Other || register != SP && flow != Flow::Syscall;
                self.written.iter().copied().filter(is_real).map(Effect::Clobber).collect()
            });
        if flow == Flow::Call {
            effects = [0, 1, 2, 3, 12, LR].map(Effect::Clobber).into();
        } else if is_conditional && (flow != Flow::Other || self.writes(SP)) {
            // It leaves the function, or prepares to. What follows is reached when it does not.
            effects.clear();
        }
        let literal = |operand: &Operand| match *operand {
            Operand::Memory { base: PC, offset, index: None } => {
                Some(LoadAddress((self.pc() & !3).wrapping_add_signed(offset)))
            }
            _ => None,
        };
        let exclusive = match self.name.get(..5) {
            Some("ldrex" | "ldaex") => Some(Exclusive::Load),
            Some("strex" | "stlex") => Some(Exclusive::Store),
            _ => None,
        };
        let (target, reference) = (self.target().map(LoadAddress), self.operands.iter().find_map(literal));
        Decoded { length, flow, target, reference, effects, is_conditional, exclusive }
    }

    fn arithmetic(&self) -> Option<Effect> {
        use Operand::{Number, Register};
        let subtracts = self.name.starts_with("sub");
        let (register, base, amount) = match (&*self.name, &self.operands[..]) {
            ("bx", &[Register(base)]) => (PC, base, Number(0)),
            ("mov" | "movs", &[Register(register), Register(base)]) => (register, base, Number(0)),
            ("mov" | "movs" | "movw", &[Register(register), Number(value)]) => {
                return Some(Effect::Constant { register, value });
            }
            ("add" | "adds" | "addw" | "sub" | "subs" | "subw", operands) => match *operands {
                [Register(register), amount] => (register, register, amount),
                [Register(register), Register(base), amount] => (register, base, amount),
                _ => return None,
            },
            _ => return None,
        };
        match amount {
            _ if base == PC => None,
            Number(offset) => {
                Some(Effect::Set { register, base, offset: if subtracts { -offset } else { offset } })
            }
            Register(other) if other != PC => Some(Effect::Add { register, base, other, subtracts }),
            _ => None,
        }
    }

    /// The effects of an instruction that moves whole registers to or from memory.
    fn transfers(&self) -> Option<Vec<Effect>> {
        use Operand::{Memory, Number, Register};
        let size = |operand: &Operand| if matches!(operand, Register(D0..)) { 8 } else { 4 };
        let total = |list: &[Operand]| list.iter().map(size).sum::<i64>();
        let name = self.name.strip_prefix('v').unwrap_or(&self.name);
        let moved = |amount| if self.writes_back { amount } else { 0 };
        // The registers, where the first goes, and how far the base then moves.
        let (list, base, mut offset, movement) = match (name, &self.operands[..]) {
            ("push", list) => (list, SP, -total(list), -total(list)),
            ("pop", list) => (list, SP, 0, total(list)),
            ("ldm" | "stm" | "ldmia" | "stmia", [Register(base), list @ ..]) => {
                (list, *base, 0, moved(total(list)))
            }
            ("ldmib" | "stmib", [Register(base), list @ ..]) => (list, *base, 4, moved(total(list))),
            ("ldmdb" | "stmdb", [Register(base), list @ ..]) => {
                (list, *base, -total(list), moved(-total(list)))
            }
            ("ldmda" | "stmda", [Register(base), list @ ..]) => {
                (list, *base, 4 - total(list), moved(-total(list)))
            }
            ("ldr" | "str" | "ldrd" | "strd", operands) => match operands {
                [list @ .., Memory { base, offset, index: None }] => (list, *base, *offset, moved(*offset)),
                [list @ .., Memory { base, index: None, .. }, Number(movement)] => {
                    (list, *base, 0, *movement)
                }
                _ => return None,
            },
            _ => return None,
        };
        let is_load = name == "pop" || name.starts_with("ld");
        let mut effects = Vec::new();
        for operand in list {
            effects.extend(match *operand {
                Register(register) if is_load && base == PC => Some(Effect::Clobber(register)),
                Register(register) if is_load => Some(Effect::Load { register, base, offset }),
                Register(register) => Some(Effect::Store { register, base, offset }),
                _ => None,
            });
            offset += size(operand);
        }
        // Every address is worked out before the base changes.
        effects.sort_by_key(|effect| matches!(effect, Effect::Load { register, .. } if *register == base));
        effects.extend((movement != 0).then_some(Effect::Set { register: base, base, offset: movement }));
        Some(effects)
    }

    /// The pointer to the code that it branches to.
    pub(super) fn destination(&self, cpu: &mut dyn Cpu) -> Option<u64> {
        use Operand::{Memory, Register};
        let same_set = u64::from(self.is_thumb);
        if let Some(target) = self.target() {
            return Some(target | (same_set ^ u64::from(self.name.ends_with('x'))));
        }
        let value = match (&*self.name, &self.operands[..]) {
            ("bx" | "blx" | "bxj", &[from]) => return self.value(from, cpu),
            ("tbb" | "tbh", &[table]) => {
                let (address, size) = (self.value(table, cpu)?, if self.name == "tbb" { 1 } else { 2 });
                self.pc() + 2 * cpu.memory(LoadAddress(address), size)?
            }
            ("ldr", &[_, from @ Memory { base, index, .. }]) => {
                let unaligned = if base == PC && index.is_none() { self.pc() & 3 } else { 0 };
                let address = LoadAddress(self.value(from, cpu)?) - unaligned;
                return cpu.memory(address, 4);
            }
            ("mov", &[_, from]) => self.value(from, cpu)?,
            ("add", &[left, right] | &[_, left, right]) => self.value(left, cpu)? + self.value(right, cpu)?,
            ("sub", &[_, left @ Register(_), right]) => {
                self.value(left, cpu)?.wrapping_sub(self.value(right, cpu)?)
            }
            _ => {
                let (base, offset) = self.transfers()?.into_iter().find_map(|effect| match effect {
                    Effect::Load { register: PC, base, offset } => Some((base, offset)),
                    _ => None,
                })?;
                let address = LoadAddress(cpu.register(base)?.wrapping_add_signed(offset));
                return cpu.memory(address, 4);
            }
        };
        Some(u64::from(value as u32) | same_set)
    }

    /// An operand's value, or its address if it is in memory.
    fn value(&self, operand: Operand, cpu: &mut dyn Cpu) -> Option<u64> {
        let mut read = |register| if register == PC { Some(self.pc()) } else { cpu.register(register) };
        let value = match operand {
            Operand::Register(register) => read(register)?,
            Operand::Shifted(register, shift) => read(register)? << shift,
            Operand::Number(value) => value.cast_unsigned(),
            Operand::Memory { base, offset, index: None } => read(base)?.wrapping_add_signed(offset),
            Operand::Memory { base, index: Some(Index { register, shift, subtracts }), .. } => {
                let distance = read(register)? << shift;
                read(base)?.wrapping_add(if subtracts { distance.wrapping_neg() } else { distance })
            }
            Operand::Other => return None,
        };
        Some(u64::from(value as u32))
    }
}
