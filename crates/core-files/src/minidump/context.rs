//! Where a thread's `CONTEXT` has each register.

use std::sync::Arc;

use scry_target_api::{Arch, Area, KernelLayout, Os, RegisterId, RegisterRole, TargetDescription};

use super::streams::number;

/// The bits by which a context says which of its parts are filled in.
const CONTROL: u64 = 1;
const INTEGER: u64 = 2;
const X86_SEGMENTS: u64 = 4;
const X64_FLOAT: u64 = 8;
const X86_EXTENDED: u64 = 0x20;
const ARM_FLOAT: u64 = 4;
/// `CONTEXT_EXCEPTION_ACTIVE`, `CONTEXT_UNWOUND_TO_CALL` and the like.
const HOW_STOPPED: u64 = 0xf800_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    X64,
    X86,
    Arm64,
    /// What Breakpad wrote before Windows had a form for ARM64.
    OldArm64,
    Arm,
}

/// Where a register is, and the parts of a context of which any vouches for it.
#[derive(Debug)]
enum Place {
    Plain {
        offset: usize,
        size: usize,
        parts: u64,
    },
    /// In the FXSAVE image that starts here, under its id in the kernel's layout.
    Fxsave {
        offset: usize,
        register: RegisterId,
        parts: u64,
    },
}

impl Form {
    /// The form for a `PROCESSOR_ARCHITECTURE_*`.
    pub(super) fn of_processor(processor: u64) -> Option<Form> {
        Some(match processor {
            0 => Form::X86,
            5 => Form::Arm,
            9 => Form::X64,
            12 => Form::Arm64,
            0x8003 => Form::OldArm64,
            _ => return None,
        })
    }

    /// The form that a context's own flags name.
    pub(super) fn of_context(context: &[u8]) -> Option<Form> {
        // Each with its bit, the bits that may be set besides, and its usual size.
        let marks = [
            (Form::X64, 20, HOW_STOPPED, 1232),
            (Form::X86, 16, HOW_STOPPED, 716),
            (Form::Arm64, 22, HOW_STOPPED, 912),
            (Form::OldArm64, 31, 0, 796),
            (Form::Arm, 30, 0, 368),
        ];
        let named = marks
            .into_iter()
            .filter(|&(form, bit, others, _)| form.flags(context) & !(others | 0xff) == 1 << bit);
        // Where one form has its flags, another has a register, which may hold anything.
        named.min_by_key(|&(.., size)| size != context.len()).map(|(form, ..)| form)
    }

    fn arch(self) -> Arch {
        match self {
            Form::X64 => Arch::X86_64,
            Form::X86 => Arch::X86,
            Form::Arm64 | Form::OldArm64 => Arch::Aarch64,
            Form::Arm => Arch::Arm,
        }
    }

    fn flags(self, context: &[u8]) -> u64 {
        number(context, if self == Form::X64 { 0x30 } else { 0 }, 4)
    }

    /// `register` is the id of `name` in the kernel's layout.
    fn place(self, name: &str, register: RegisterId) -> Option<Place> {
        let row = |names: &str, start: usize, size: usize, parts| {
            let index = names.split(' ').position(|other| other == name)?;
            Some(Place::Plain { offset: start + index * size, size, parts })
        };
        let numbered = |prefix: &str, start: usize, size: usize, parts| {
            let index: usize = name.strip_prefix(prefix)?.parse().ok()?;
            Some(Place::Plain { offset: start + index * size, size, parts })
        };
        let is_extended = KernelLayout::of(self.arch()).area(register) == Some(Area::Extended);
        match self {
            Form::X64 if is_extended => Some(Place::Fxsave { offset: 0x100, register, parts: X64_FLOAT }),
            Form::X64 => (row("rsp", 0x98, 8, CONTROL).or(row("rip", 0xf8, 8, CONTROL)))
                .or(row("rax rcx rdx rbx rsp rbp rsi rdi", 0x78, 8, INTEGER))
                .or(numbered("r", 0x78, 8, INTEGER))
                .or(row("cs", 0x38, 2, CONTROL))
                .or(row("ds es fs gs", 0x3a, 2, X86_SEGMENTS))
                .or(row("ss", 0x42, 2, CONTROL))
                .or(row("eflags", 0x44, 4, CONTROL)),
            Form::X86 if is_extended => Some(Place::Fxsave { offset: 0xcc, register, parts: X86_EXTENDED }),
            Form::X86 => row("gs fs es ds", 0x8c, 4, X86_SEGMENTS)
                .or(row("edi esi ebx edx ecx eax", 0x9c, 4, INTEGER))
                .or(row("ebp eip cs eflags esp ss", 0xb4, 4, CONTROL)),
            Form::Arm64 => row("x29 x30 sp pc", 0xf0, 8, CONTROL)
                .or(row("cpsr", 4, 4, CONTROL))
                .or(numbered("x", 8, 8, INTEGER))
                .or(numbered("v", 0x110, 16, ARM_FLOAT))
                .or(row("fpcr fpsr", 0x310, 4, ARM_FLOAT)),
            Form::OldArm64 => numbered("x", 8, 8, INTEGER)
                .or(row("sp pc", 0x100, 8, INTEGER))
                .or(row("cpsr", 0x110, 4, INTEGER))
                .or(row("fpsr fpcr", 0x114, 4, ARM_FLOAT))
                .or(numbered("v", 0x11c, 16, ARM_FLOAT)),
            Form::Arm => numbered("r", 4, 4, INTEGER)
                .or(row("sp lr pc cpsr", 0x38, 4, INTEGER))
                .or(row("fpscr", 0x48, 4, ARM_FLOAT))
                .or(numbered("d", 0x50, 8, ARM_FLOAT)),
        }
    }
}

/// The registers that contexts of one form hold.
#[derive(Debug)]
pub(super) struct Registers {
    form: Form,
    pub(super) description: Arc<TargetDescription>,
    places: Vec<Place>,
}

impl Registers {
    pub(super) fn new(form: Form, os: Os) -> Registers {
        let usual = KernelLayout::of(form.arch()).description(false);
        let held = usual.registers.iter().zip(0..).filter_map(|(info, id)| {
            form.place(&info.name, RegisterId(id)).map(|place| (info.clone(), place))
        });
        let (registers, places) = held.unzip();
        Registers { form, description: TargetDescription { os, registers, ..usual }.into(), places }
    }

    pub(super) fn has_pc(&self, context: &[u8]) -> bool {
        self.description.by_role(RegisterRole::Pc).is_some_and(|pc| self.read(context, pc).is_some())
    }

    pub(super) fn read(&self, context: &[u8], register: RegisterId) -> Option<Vec<u8>> {
        let has = |parts: u64| self.form.flags(context) & parts != 0;
        match *self.places.get(register.0)? {
            Place::Plain { offset, size, parts } => {
                let mut value = context.get(offset..offset + size).filter(|_| has(parts))?.to_vec();
                value.resize(self.description.registers[register.0].size, 0);
                Some(value)
            }
            Place::Fxsave { offset, register, parts } => KernelLayout::of(self.form.arch())
                .read(register, context.get(offset..).filter(|_| has(parts))?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_form_is_known_whatever_its_registers_and_however_its_thread_stopped() {
        let form = |size, at_start: u32, at_48: u32| {
            let mut context = vec![0; size];
            context[..4].copy_from_slice(&at_start.to_le_bytes());
            context[48..52].copy_from_slice(&at_48.to_le_bytes());
            Form::of_context(&context)
        };
        assert_eq!(form(1232, 0x1_0000, 0xc810_005f), Some(Form::X64));
        assert_eq!(form(912, 0x2040_0007, 0x10_0000), Some(Form::Arm64));
        assert_eq!(form(796, 0x8000_0006, 0), Some(Form::OldArm64));
        assert_eq!(form(912, 0, 0), None);
    }
}
