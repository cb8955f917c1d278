//! The names by which people know registers, their parts and their combinations.

use std::ops::Range;

use crate::{Arch, RegisterEncoding, RegisterId, RegisterRole, TargetDescription};

/// What a register's value means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterShape {
    /// A signed integer.
    Integer,
    /// The address of an instruction.
    CodeAddress,
    /// The address of data.
    DataAddress,
    /// Single bits, each with its position and name, lowest first.
    Flags(&'static [(u8, &'static str)]),
    /// A floating-point number.
    Float,
    /// Lanes of any type.
    Vector,
}

/// A register, a part of one (`eax`), or several laid end to end (`ymm0`).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterView {
    /// The bytes that it takes from each register, in the order that they have in its value.
    pub parts: Vec<(RegisterId, Range<usize>)>,
    /// What its value means.
    pub shape: RegisterShape,
}

impl RegisterView {
    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.parts.iter().map(|(_, bytes)| bytes.len()).sum()
    }
}

#[rustfmt::skip]
const X86_EFLAGS: &[(u8, &str)] = &[
    (0, "CF"), (2, "PF"), (4, "AF"), (6, "ZF"), (7, "SF"), (8, "TF"), (9, "IF"), (10, "DF"), (11, "OF"),
    (14, "NT"), (16, "RF"), (17, "VM"), (18, "AC"), (19, "VIF"), (20, "VIP"), (21, "ID"),
];

#[rustfmt::skip]
const X86_MXCSR: &[(u8, &str)] = &[
    (0, "IE"), (1, "DE"), (2, "ZE"), (3, "OE"), (4, "UE"), (5, "PE"), (6, "DAZ"), (7, "IM"), (8, "DM"),
    (9, "ZM"), (10, "OM"), (11, "UM"), (12, "PM"), (15, "FZ"),
];

impl TargetDescription {
    /// What `name` stands for: a register, one of `pc`, `sp`, `fp`, `lr` and `ps`, or a view that the
    /// architecture defines.
    pub fn view(&self, name: &str) -> Option<RegisterView> {
        let role = match name {
            "pc" => Some(RegisterRole::Pc),
            "sp" => Some(RegisterRole::Sp),
            "fp" => Some(RegisterRole::Fp),
            "ps" => Some(RegisterRole::Flags),
            "lr" => Some(RegisterRole::ReturnAddress),
            _ => None,
        };
        match self.by_name(name).or_else(|| self.by_role(role?)).or_else(|| self.by_alias(name)) {
            Some(register) => {
                Some(RegisterView { parts: vec![self.whole(register)], shape: self.shape(register) })
            }
            None => match self.arch {
                Arch::X86_64 | Arch::X86 => self.x86_wide_vector(name).or_else(|| self.x86_part(name)),
                Arch::Aarch64 => self.aarch64_part(name),
                Arch::Arm => self.arm_float(name),
                Arch::Riscv64 | Arch::Riscv32 => None,
            },
        }
    }

    /// The register that has this DWARF number or that has such a part, and which of its bytes are meant.
    pub fn dwarf_part(&self, number: u16) -> Option<(RegisterId, Range<usize>)> {
        match self.by_dwarf(number) {
            Some(register) => Some(self.whole(register)),
            None => self.view(&self.dwarf_name(number)?)?.parts.pop(),
        }
    }

    /// The name of the register or view that has this DWARF number.
    pub fn dwarf_name(&self, number: u16) -> Option<String> {
        match (self.by_dwarf(number), self.arch, number) {
            (Some(register), ..) => Some(self.registers[register.0].name.clone()),
            (None, Arch::Arm, 64..96) => Some(format!("s{}", number - 64)),
            (None, Arch::Aarch64, 96..128) => Some(format!("z{}", number - 96)),
            _ => None,
        }
    }

    /// A register by another of the names that assemblers take.
    fn by_alias(&self, name: &str) -> Option<RegisterId> {
        self.by_dwarf(match (self.arch, numbered(name)) {
            (Arch::Arm, Some(("r", number @ 13..=15))) => number,
            (Arch::Arm, _) => 9 + ["sb", "sl", "fp", "ip"].iter().position(|&it| it == name)? as u16,
            (Arch::Riscv64 | Arch::Riscv32, Some(("x", number @ 0..32))) => number,
            (Arch::Riscv64 | Arch::Riscv32, Some(("f", number @ 0..32))) => 32 + number,
            (Arch::Riscv64 | Arch::Riscv32, _) if name == "s0" => 8,
            _ => return None,
        })
    }

    fn part(&self, name: &str, bytes: Range<usize>, shape: RegisterShape) -> Option<RegisterView> {
        let register = self.by_name(name)?;
        // A stub may describe the register as narrower than it is.
        (bytes.end <= self.registers[register.0].size)
            .then(|| RegisterView { parts: vec![(register, bytes)], shape })
    }

    fn aarch64_part(&self, name: &str) -> Option<RegisterView> {
        let (size, number) = numbered(name)?;
        let (whole, size, shape) = match size {
            "w" => ('x', 4, RegisterShape::Integer),
            "b" => ('v', 1, RegisterShape::Integer),
            "h" => ('v', 2, RegisterShape::Float),
            "s" => ('v', 4, RegisterShape::Float),
            "d" => ('v', 8, RegisterShape::Float),
            "q" => ('v', 16, RegisterShape::Vector),
            _ => return None,
        };
        self.part(&format!("{whole}{number}"), 0..size, shape)
    }

    /// Two `s` registers make a `d`, and two of those a `q`.
    fn arm_float(&self, name: &str) -> Option<RegisterView> {
        let double = |number: u16| self.by_name(&format!("d{number}")).map(|register| self.whole(register));
        match numbered(name)? {
            ("s", number @ 0..32) => {
                let start = usize::from(number % 2) * 4;
                self.part(&format!("d{}", number / 2), start..start + 4, RegisterShape::Float)
            }
            ("q", number @ 0..16) => {
                let parts = vec![double(2 * number)?, double(2 * number + 1)?];
                Some(RegisterView { parts, shape: RegisterShape::Vector })
            }
            _ => None,
        }
    }

    /// The views that are wider than any register, and so belong in a list of registers.
    pub fn combined_views(&self) -> impl Iterator<Item = &str> {
        let halves = self.registers.iter().filter(|register| register.name.starts_with("ymm"));
        halves.filter_map(|register| register.name.strip_suffix('h'))
    }

    fn whole(&self, register: RegisterId) -> (RegisterId, Range<usize>) {
        (register, 0..self.registers[register.0].size)
    }

    fn shape(&self, register: RegisterId) -> RegisterShape {
        let register = &self.registers[register.0];
        match (register.name.as_str(), register.role, register.encoding) {
            ("eflags", ..) => RegisterShape::Flags(X86_EFLAGS),
            ("mxcsr", ..) => RegisterShape::Flags(X86_MXCSR),
            (_, Some(RegisterRole::ReturnAddress), _) => RegisterShape::CodeAddress,
            (_, Some(RegisterRole::Pc), _) => RegisterShape::CodeAddress,
            (_, Some(RegisterRole::Sp | RegisterRole::Fp), _) => RegisterShape::DataAddress,
            (.., RegisterEncoding::Integer) => RegisterShape::Integer,
            (.., RegisterEncoding::Float) => RegisterShape::Float,
            (.., RegisterEncoding::Vector) => RegisterShape::Vector,
        }
    }

    fn x86_wide_vector(&self, name: &str) -> Option<RegisterView> {
        let low = self.by_name(&format!("xmm{}", name.strip_prefix("ymm")?))?;
        let high = self.by_name(&format!("{name}h"))?;
        Some(RegisterView { parts: vec![self.whole(low), self.whole(high)], shape: RegisterShape::Vector })
    }

    fn x86_part(&self, name: &str) -> Option<RegisterView> {
        let (stem, bytes) = match name.as_bytes() {
            [b'r', number @ .., size] if number.first().is_some_and(u8::is_ascii_digit) => {
                let size = match size {
                    b'd' => 4,
                    b'w' => 2,
                    b'l' | b'b' => 1,
                    _ => return None,
                };
                (name[1..name.len() - 1].to_owned(), 0..size)
            }
            [b'e', _, b'x' | b'i' | b'p'] => (name[1..].to_owned(), 0..4),
            [b'a'..=b'd', b'x'] | b"si" | b"di" | b"bp" => (name.to_owned(), 0..2),
            [b'a'..=b'd', b'l'] => (format!("{}x", &name[..1]), 0..1),
            [b'a'..=b'd', b'h'] => (format!("{}x", &name[..1]), 1..2),
            b"sil" | b"dil" | b"bpl" | b"spl" => (name[..2].to_owned(), 0..1),
            _ => return None,
        };
        let prefix = if self.arch == Arch::X86 { 'e' } else { 'r' };
        self.part(&format!("{prefix}{stem}"), bytes, RegisterShape::Integer)
    }
}

/// The letters and the number of a name such as `x12`.
fn numbered(name: &str) -> Option<(&str, u16)> {
    let (letters, digits) = name.split_at(name.find(|character: char| character.is_ascii_digit())?);
    Some((letters, digits.parse().ok().filter(|number: &u16| number.to_string() == digits)?))
}

#[cfg(test)]
mod tests {
    use crate::{aarch64, arm, i386, riscv, x86_64};

    #[test]
    fn parts_of_x86_registers_have_names() {
        let machine = x86_64::description(true);
        #[rustfmt::skip]
        let views = [
            ("eax", "rax", 0..4), ("bx", "rbx", 0..2), ("ch", "rcx", 1..2), ("dl", "rdx", 0..1),
            ("sil", "rsi", 0..1), ("r8d", "r8", 0..4), ("r15w", "r15", 0..2), ("sp", "rsp", 0..8),
        ];
        for (name, register, bytes) in views {
            assert_eq!(machine.view(name).unwrap().parts, [(machine.by_name(register).unwrap(), bytes)]);
        }
        for name in ["r16d", "eex", "r8x", "r1é", "ymm16", "x", ""] {
            assert_eq!(machine.view(name), None, "{name}");
        }
    }

    #[test]
    fn parts_and_aliases_of_other_machines_have_names() {
        let (aarch64, arm, i386) = (aarch64::description(false), arm::description(), i386::description(true));
        let riscv = riscv::description_32();
        #[rustfmt::skip]
        let views = [
            (&aarch64, "w30", "x30", 0..4), (&aarch64, "lr", "x30", 0..8), (&aarch64, "d31", "v31", 0..8),
            (&aarch64, "s1", "v1", 0..4), (&arm, "s3", "d1", 4..8), (&arm, "r13", "sp", 0..4),
            (&arm, "ip", "r12", 0..4), (&riscv, "x10", "a0", 0..4), (&riscv, "s0", "fp", 0..4),
            (&riscv, "f10", "fa0", 0..8), (&i386, "ah", "eax", 1..2), (&i386, "si", "esi", 0..2),
        ];
        for (machine, name, register, bytes) in views {
            assert_eq!(machine.view(name).unwrap().parts, [(machine.by_name(register).unwrap(), bytes)]);
        }
        assert_eq!(arm.view("q15").unwrap().size(), 16);
        assert_eq!(arm.dwarf_part(64 + 3), arm.view("s3").unwrap().parts.pop());
        for (machine, name) in
            [(&aarch64, "w31"), (&aarch64, "w01"), (&arm, "s32"), (&arm, "ip1"), (&riscv, "x")]
        {
            assert_eq!(machine.view(name), None, "{name}");
        }
    }

    #[test]
    fn ymm_registers_need_avx() {
        assert_eq!(x86_64::description(true).view("ymm3").unwrap().size(), 32);
        assert_eq!(x86_64::description(true).combined_views().count(), 16);
        assert_eq!(x86_64::description(false).view("ymm3"), None);
    }
}
