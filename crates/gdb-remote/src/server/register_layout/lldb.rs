//! LLDB's description of registers, in `qRegisterInfo` and as one feature of `target.xml`.

use scry_target_api::{Arch, RegisterEncoding, RegisterGroup, RegisterInfo, RegisterRole};

use super::{Layout, Presented, is_avx};
use crate::server::xml::element;

impl Layout {
    pub(super) fn lldb_feature(&self) -> String {
        let describe = |register: Presented<'_>| {
            let mut attributes = self.lldb_properties(&register);
            for (key, _) in &mut attributes {
                *key = match *key {
                    "alt-name" => "altname",
                    "set" => "group",
                    "ehframe" => "ehframe_regnum",
                    "dwarf" => "dwarf_regnum",
                    same => same,
                };
            }
            attributes.push(("regnum", register.id.0.to_string()));
            element("reg", &attributes, "")
        };
        element("feature", &[], &self.registers().map(describe).chain(self.arm_singles()).collect::<String>())
    }

    /// LLDB derives `eax`, `w0` and the like for itself, but not the halves of ARM's double registers.
    fn arm_singles(&self) -> impl Iterator<Item = String> {
        let doubles = self.registers().filter(|it| it.info.encoding == RegisterEncoding::Float);
        let doubles = doubles.take(if self.machine.arch == Arch::Arm { 16 } else { 0 });
        let halves = doubles.flat_map(|double| [0, 4].map(|start| (double.id, double.offset + start)));
        halves.enumerate().map(|(index, (double, offset))| {
            let attributes = [
                ("name", format!("s{index}")),
                ("bitsize", "32".into()),
                ("offset", offset.to_string()),
                ("encoding", "ieee754".into()),
                ("format", "float".into()),
                ("group", "Floating Point Registers".into()),
                ("dwarf_regnum", (64 + index).to_string()),
                ("value_regnums", double.0.to_string()),
                ("regnum", (self.machine.registers.len() + index).to_string()),
            ];
            element("reg", &attributes, "")
        })
    }

    /// The keys and values of `qRegisterInfo`.
    pub(in crate::server) fn lldb_properties(&self, register: &Presented<'_>) -> Vec<(&'static str, String)> {
        let (arch, info) = (self.machine.arch, register.info);
        let (encoding, format) = match info.encoding {
            RegisterEncoding::Integer => ("uint", "hex"),
            RegisterEncoding::Float if info.size == 8 => ("ieee754", "float"),
            RegisterEncoding::Float | RegisterEncoding::Vector => ("vector", "vector-uint8"),
        };
        let set = match info.group {
            RegisterGroup::General => "General Purpose Registers",
            RegisterGroup::Vector if is_avx(info) => "Advanced Vector Extensions",
            RegisterGroup::Float | RegisterGroup::Vector => "Floating Point Registers",
            RegisterGroup::System => "System Registers",
        };
        let mut properties = match own_name(arch, &info.name) {
            Some(name) => vec![("name", name.to_owned()), ("alt-name", info.name.clone())],
            None => vec![("name", info.name.clone())],
        };
        properties.extend([
            ("bitsize", (register.size * 8).to_string()),
            ("offset", register.offset.to_string()),
            ("encoding", encoding.to_owned()),
            ("format", format.to_owned()),
            ("set", set.to_owned()),
        ]);
        properties.extend(
            info.dwarf
                .into_iter()
                .flat_map(|number| ["ehframe", "dwarf"].map(|key| (key, number.to_string()))),
        );
        properties.extend(generic_name(arch, info).map(|name| ("generic", name)));
        properties
    }
}

/// The name under which LLDB looks for a register, where that is not GDB's.
fn own_name(arch: Arch, name: &str) -> Option<&'static str> {
    Some(match (arch, name) {
        (Arch::X86_64, "eflags") => "rflags",
        (Arch::Aarch64, "x29") => "fp",
        (Arch::Aarch64, "x30") => "lr",
        (Arch::Aarch64, "pauth_dmask") => "data_mask",
        (Arch::Aarch64, "pauth_cmask") => "code_mask",
        _ => return None,
    })
}

fn generic_name(arch: Arch, register: &RegisterInfo) -> Option<String> {
    let Some(role) = register.role else {
        let arguments: &[&str] = match arch {
            Arch::X86_64 => &["rdi", "rsi", "rdx", "rcx", "r8", "r9"],
            Arch::Aarch64 => &["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"],
            Arch::Arm => &["r0", "r1", "r2", "r3"],
            _ => &[],
        };
        return arguments
            .iter()
            .position(|&name| name == register.name)
            .map(|index| format!("arg{}", index + 1));
    };
    let name = match role {
        RegisterRole::Pc => "pc",
        RegisterRole::Sp => "sp",
        RegisterRole::Fp => "fp",
        RegisterRole::ReturnAddress => "ra",
        RegisterRole::Flags => "flags",
        RegisterRole::ThreadPointer => "tp",
    };
    Some(name.to_owned())
}
