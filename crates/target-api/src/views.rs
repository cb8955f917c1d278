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
    /// What `name` stands for: a register, one of `pc`, `sp`, `fp` and `ps`, or a view that the
    /// architecture defines.
    pub fn view(&self, name: &str) -> Option<RegisterView> {
        let role = match name {
            "pc" => Some(RegisterRole::Pc),
            "sp" => Some(RegisterRole::Sp),
            "fp" => Some(RegisterRole::Fp),
            "ps" => Some(RegisterRole::Flags),
            _ => None,
        };
        match self.by_name(name).or_else(|| self.by_role(role?)) {
            Some(register) => {
                Some(RegisterView { parts: vec![self.whole(register)], shape: self.shape(register) })
            }
            None if self.arch == Arch::X86_64 => self.x86_wide_vector(name).or_else(|| self.x86_part(name)),
            None => None,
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
        let register = self.by_name(&format!("r{stem}"))?;
        // A stub may describe the register as narrower than it is.
        (bytes.end <= self.registers[register.0].size)
            .then(|| RegisterView { parts: vec![(register, bytes)], shape: RegisterShape::Integer })
    }
}

#[cfg(test)]
mod tests {
    use crate::x86_64;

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
    fn ymm_registers_need_avx() {
        assert_eq!(x86_64::description(true).view("ymm3").unwrap().size(), 32);
        assert_eq!(x86_64::description(true).combined_views().count(), 16);
        assert_eq!(x86_64::description(false).view("ymm3"), None);
    }
}
