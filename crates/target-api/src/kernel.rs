//! Where Linux keeps each machine's registers.
//!
//! `ptrace` and core files hand out the same blocks of bytes, here called [`Area`]s.

use crate::{
    Arch, ByteOrder, Os, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo, RegisterRole,
    TargetDescription, aarch64, arm, i386, riscv, x86, x86_64,
};

/// A block of registers, as the kernel lays it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// The registers in `NT_PRSTATUS`.
    General,
    /// The floating-point and vector registers. On x86 this is the XSAVE image, or just its start, the
    /// FXSAVE image. On 32-bit ARM it is `NT_ARM_VFP`, and elsewhere `NT_FPREGSET`.
    Extended,
    /// `NT_ARM_TLS`, or on i386 what [`i386::segment_bases`] gives.
    ThreadPointer,
    /// `NT_ARM_PAC_MASK`: the bits of a pointer that hold its signature.
    PointerMasks,
}

impl Area {
    /// Every area. Each one's index is its value as a number.
    pub const ALL: [Area; 4] = [Area::General, Area::Extended, Area::ThreadPointer, Area::PointerMasks];
}

/// One register's place in its area.
#[derive(Debug)]
pub(crate) struct Slot {
    info: RegisterInfo,
    pub(crate) area: Area,
    pub(crate) offset: usize,
    /// The bytes that the area holds. The register may be wider, and is then zero-extended.
    stored: usize,
}

impl Slot {
    /// An integer register, which is listed with the others of its area.
    pub(crate) fn new(name: &str, size: usize, dwarf: Option<u16>, area: Area, offset: usize) -> Slot {
        let group = match area {
            Area::General => RegisterGroup::General,
            Area::Extended => RegisterGroup::Float,
            Area::ThreadPointer | Area::PointerMasks => RegisterGroup::System,
        };
        let (name, encoding) = (name.to_owned(), RegisterEncoding::Integer);
        let info = RegisterInfo { name, size, dwarf, role: None, encoding, group };
        Slot { info, area, offset, stored: size }
    }

    pub(crate) fn stored_in(self, stored: usize) -> Slot {
        Slot { stored, ..self }
    }

    pub(crate) fn listed_in(mut self, group: RegisterGroup) -> Slot {
        self.info.group = group;
        self
    }

    pub(crate) fn float(mut self) -> Slot {
        self.info.encoding = RegisterEncoding::Float;
        self
    }

    pub(crate) fn vector(mut self) -> Slot {
        self.info.encoding = RegisterEncoding::Vector;
        self.listed_in(RegisterGroup::Vector)
    }
}

/// A machine's registers, and the place of each in the kernel's areas.
#[derive(Debug)]
pub struct KernelLayout {
    arch: Arch,
    slots: Vec<Slot>,
    /// How many registers every processor of the kind has. The rest are optional.
    required: usize,
    general_size: usize,
}

impl KernelLayout {
    /// `roles` names the registers that have one.
    pub(crate) fn new(
        arch: Arch,
        general_size: usize,
        mut slots: Vec<Slot>,
        optional: Vec<Slot>,
        roles: &[(&str, RegisterRole)],
    ) -> KernelLayout {
        let required = slots.len();
        slots.extend(optional);
        for Slot { info, .. } in &mut slots {
            info.role = roles.iter().find(|(name, _)| *name == info.name).map(|&(_, role)| role);
        }
        KernelLayout { arch, slots, required, general_size }
    }

    /// The layout for processes of an instruction set.
    pub fn of(arch: Arch) -> &'static KernelLayout {
        match arch {
            Arch::X86_64 => &x86_64::LAYOUT,
            Arch::X86 => &i386::LAYOUT,
            Arch::Aarch64 => &aarch64::LAYOUT,
            Arch::Arm => &arm::LAYOUT,
            Arch::Riscv64 => &riscv::LAYOUT_64,
            Arch::Riscv32 => &riscv::LAYOUT_32,
        }
    }

    /// The instruction set.
    pub fn arch(&self) -> Arch {
        self.arch
    }

    /// The size of [`Area::General`].
    pub fn general_size(&self) -> usize {
        self.general_size
    }

    /// The machine, with or without the registers that only some processors have: the upper halves for
    /// AVX, or the masks for pointer authentication. They come last, so a register has the same id in both.
    pub fn description(&self, optional: bool) -> TargetDescription {
        let present = if optional { &self.slots } else { &self.slots[..self.required] };
        TargetDescription {
            arch: self.arch,
            os: Os::Linux,
            byte_order: ByteOrder::Little,
            registers: present.iter().map(|slot| slot.info.clone()).collect(),
        }
    }

    /// The area that holds a register of [`KernelLayout::description`].
    pub fn area(&self, register: RegisterId) -> Option<Area> {
        self.slots.get(register.0).map(|slot| slot.area)
    }

    /// A register's value, given the bytes of its area. `None` if they do not reach that far.
    pub fn read(&self, register: RegisterId, area: &[u8]) -> Option<Vec<u8>> {
        let slot = self.slots.get(register.0)?;
        let mut value = area.get(slot.offset..slot.offset + slot.stored)?.to_vec();
        if self.is_in_xsave(slot) && slot.offset == x86::FXSAVE_TAGS {
            value = x86::full_tag_word(area)?.to_le_bytes().to_vec();
        }
        value.resize(slot.info.size, 0);
        Some(value)
    }

    /// Stores a register in the bytes of its area. `None` if they lack it or `value` has the wrong size.
    pub fn write(&self, register: RegisterId, area: &mut [u8], value: &[u8]) -> Option<()> {
        let slot = self.slots.get(register.0).filter(|slot| slot.info.size == value.len())?;
        area.get_mut(slot.offset..slot.offset + slot.stored)?.copy_from_slice(&value[..slot.stored]);
        if self.is_in_xsave(slot) {
            x86::finish_write(area, slot.offset, value);
        }
        Some(())
    }

    fn is_in_xsave(&self, slot: &Slot) -> bool {
        slot.area == Area::Extended && matches!(self.arch, Arch::X86_64 | Arch::X86)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_registers_share_a_byte_a_name_or_a_number() {
        for arch in [Arch::X86_64, Arch::X86, Arch::Aarch64, Arch::Arm, Arch::Riscv64, Arch::Riscv32] {
            let layout = KernelLayout::of(arch);
            for (index, slot) in layout.slots.iter().enumerate() {
                let (info, end) = (&slot.info, slot.offset + slot.stored);
                assert!(slot.area != Area::General || end <= layout.general_size, "{info:?}");
                for other in &layout.slots[..index] {
                    let apart = end <= other.offset || other.offset + other.stored <= slot.offset;
                    assert!(apart || slot.area != other.area, "{info:?} overlaps {:?}", other.info);
                    assert!(info.name != other.info.name, "{info:?}");
                    assert!(info.dwarf.is_none() || info.dwarf != other.info.dwarf, "{info:?}");
                }
            }
            let machine = layout.description(false);
            for role in [RegisterRole::Pc, RegisterRole::Sp, RegisterRole::Fp, RegisterRole::ThreadPointer] {
                assert!(machine.by_role(role).is_some(), "{arch:?} lacks {role:?}");
            }
        }
    }
}
