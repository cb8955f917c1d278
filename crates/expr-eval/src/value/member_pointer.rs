//! Pointers to member functions, as the Itanium ABI encodes them.

use scry_symbols::{Type, TypeKind};
use scry_target_api::{Arch, LoadAddress};

use super::Value;
use crate::types::{Machine, TypeExt};
use crate::{Context, Result};

/// Which function a pointer to a member names.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum MethodTarget {
    /// Zero is the null pointer.
    Address(LoadAddress),
    /// The entry this many bytes into the vtable.
    Virtual(u64),
}

pub(crate) struct MethodPointer {
    pub target: MethodTarget,
    /// What to add to `this`.
    pub adjustment: i64,
}

/// ARM's function addresses can be odd, so there the adjustment carries the mark of a virtual function.
fn marks_adjustment(machine: Machine) -> bool {
    matches!(machine.arch, Arch::Arm | Arch::Aarch64)
}

impl MethodPointer {
    /// Whether `ty` is such a pointer. Microsoft's have other sizes.
    pub(crate) fn fits(machine: Machine, ty: &Type) -> bool {
        matches!(ty.shape(), TypeKind::MemberPointer { target, .. } if target.signature().is_some())
            && ty.size() == Some(2 * machine.pointer_size())
    }

    /// What one byte of adjustment adds to the second word.
    pub(crate) fn adjustment_unit(machine: Machine) -> i128 {
        1 << u8::from(marks_adjustment(machine))
    }

    /// Null pointers are equal whatever their adjustments.
    pub(crate) fn equals(&self, other: &MethodPointer) -> bool {
        self.target == other.target
            && (self.adjustment == other.adjustment || self.target == MethodTarget::Address(LoadAddress(0)))
    }

    pub(crate) fn read(cx: &mut dyn Context, value: &Value) -> Result<MethodPointer> {
        let machine = cx.machine();
        let word = machine.pointer_size();
        let first = value.at(0, machine.c_integer(word, false)).to_bits(cx)? as u64;
        let second = value.at(word, machine.c_integer(word, true)).to_integer(cx)? as i64;
        let (is_virtual, adjustment) =
            if marks_adjustment(machine) { (second & 1 == 1, second >> 1) } else { (first & 1 == 1, second) };
        let target = if is_virtual {
            MethodTarget::Virtual(first & !1)
        } else {
            MethodTarget::Address(LoadAddress(first))
        };
        Ok(MethodPointer { target, adjustment })
    }

    /// The bytes of a pointer that needs no adjustment.
    pub(crate) fn encode(machine: Machine, target: MethodTarget) -> Vec<u8> {
        let words = match target {
            MethodTarget::Address(address) => [address.0, 0],
            MethodTarget::Virtual(offset) if marks_adjustment(machine) => [offset, 1],
            MethodTarget::Virtual(offset) => [offset | 1, 0],
        };
        words
            .iter()
            .flat_map(|&word| machine.order.encode(word.into(), machine.pointer_size() as usize))
            .collect()
    }
}
