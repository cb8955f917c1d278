//! How a machine's registers are presented in each dialect. A register's number is its index.

use std::sync::Arc;

use scry_target_api::{Arch, RegisterGroup, RegisterId, RegisterInfo, TargetDescription};

use super::Dialect;
use super::xml::element;

mod gdb;
mod lldb;

pub(super) struct Layout {
    pub(super) machine: Arc<TargetDescription>,
    pub(super) dialect: Dialect,
    /// Leave out what a client that reads no description would not expect.
    pub(super) basic: bool,
}

/// A register as the client sees it.
pub(super) struct Presented<'a> {
    pub(super) id: RegisterId,
    pub(super) info: &'a RegisterInfo,
    /// Its size on the wire, which may be more than it really has.
    pub(super) size: usize,
    /// Its place in a `g` packet.
    pub(super) offset: usize,
}

fn is_avx(register: &RegisterInfo) -> bool {
    register.name.starts_with("ymm")
}

impl Layout {
    /// To LLDB, x86's flags and segments are as wide as any general register.
    pub(super) fn wire_size(&self, register: &RegisterInfo) -> usize {
        match (self.dialect, self.machine.arch, register.group) {
            (Dialect::Lldb, Arch::X86_64, RegisterGroup::General) => 8,
            _ => register.size,
        }
    }

    pub(super) fn registers(&self) -> impl Iterator<Item = Presented<'_>> {
        let is_extra =
            |it: &RegisterInfo| is_avx(it) || self.machine.arch == Arch::X86 && it.name.ends_with("_base");
        let shown = self.machine.registers.iter().take_while(move |it| !(self.basic && is_extra(it)));
        shown.enumerate().scan(0, |end, (index, info)| {
            let (offset, size) = (*end, self.wire_size(info));
            *end += size;
            Some(Presented { id: RegisterId(index), info, size, offset })
        })
    }

    /// `target.xml`
    pub(super) fn document(&self) -> String {
        let content = match self.dialect {
            Dialect::Gdb => self.gdb_features(),
            Dialect::Lldb => self.lldb_feature(),
        };
        let architecture = match self.machine.arch {
            Arch::X86_64 if self.dialect == Dialect::Gdb => "i386:x86-64",
            Arch::X86_64 => "x86_64",
            Arch::X86 => "i386",
            Arch::Aarch64 => "aarch64",
            Arch::Arm => "arm",
            _ => "",
        };
        let content = element("architecture", &[], architecture) + &content;
        format!("<?xml version=\"1.0\"?>{}", element("target", &[("version", "1.0".into())], &content))
    }
}
