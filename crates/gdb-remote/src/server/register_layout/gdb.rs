//! GDB's target description: the features that it demands by name, and the types that its users know.

use scry_target_api::{Arch, RegisterEncoding, RegisterGroup, RegisterInfo, RegisterRole, RegisterShape};

use super::{Layout, Presented, is_avx};
use crate::server::xml::element;

/// A way to divide a 128-bit register: its field in a union, and the type and number of its lanes.
type Lanes = (&'static str, &'static str, usize);

const X86_LANES: [Lanes; 6] = [
    ("v4_float", "ieee_single", 4),
    ("v2_double", "ieee_double", 2),
    ("v16_int8", "int8", 16),
    ("v8_int16", "int16", 8),
    ("v4_int32", "int32", 4),
    ("v2_int64", "int64", 2),
];
/// Each width of lane on aarch64, with its floating-point type if it has one.
const AARCH64_LANES: [(&str, usize, Option<&str>); 5] = [
    ("d", 64, Some("ieee_double")),
    ("s", 32, Some("ieee_single")),
    ("h", 16, None),
    ("b", 8, None),
    ("q", 128, None),
];

impl Layout {
    pub(super) fn gdb_features(&self) -> String {
        let registers: Vec<_> = self.registers().collect();
        let name = |register: &Presented<'_>| feature_name(self.machine.arch, register.info);
        let feature = |name: &str, content: &str| element("feature", &[("name", name.to_owned())], content);
        let describe = |members: &[Presented<'_>]| {
            let mut types: Vec<String> = members.iter().map(|member| self.gdb_type(member).1).collect();
            types.dedup();
            let described = members.iter().map(|member| self.gdb_register(member));
            feature(name(&members[0]), &types.into_iter().chain(described).collect::<String>())
        };
        let mut features: String = registers.chunk_by(|a, b| name(a) == name(b)).map(describe).collect();
        // With this empty feature, GDB makes q0 to q15 of the double registers.
        features.extend((self.machine.arch == Arch::Arm).then(|| feature("org.gnu.gdb.arm.neon", "")));
        element("osabi", &[], if cfg!(target_os = "macos") { "Darwin" } else { "GNU/Linux" }) + &features
    }

    fn gdb_register(&self, register: &Presented<'_>) -> String {
        let mut attributes = vec![
            ("name", register.info.name.clone()),
            ("bitsize", (register.size * 8).to_string()),
            ("type", self.gdb_type(register).0),
            ("regnum", register.id.0.to_string()),
        ];
        match (register.info.encoding, register.info.group) {
            (RegisterEncoding::Integer, RegisterGroup::Float) => attributes.push(("group", "float".into())),
            (RegisterEncoding::Integer, RegisterGroup::Vector) => attributes.push(("group", "vector".into())),
            _ => {}
        }
        element("reg", &attributes, "")
    }

    /// The name of a register's type, and its definition if GDB lacks one.
    fn gdb_type(&self, register: &Presented<'_>) -> (String, String) {
        let (arch, info) = (self.machine.arch, register.info);
        let is_x86 = matches!(arch, Arch::X86_64 | Arch::X86);
        let predefined = match self.machine.view(&info.name).map(|view| view.shape) {
            Some(RegisterShape::CodeAddress) => "code_ptr".to_owned(),
            Some(RegisterShape::DataAddress) if is_x86 || info.role == Some(RegisterRole::Sp) => {
                "data_ptr".to_owned()
            }
            Some(RegisterShape::Float) => if is_x86 { "i387_ext" } else { "ieee_double" }.to_owned(),
            Some(RegisterShape::Vector) if is_avx(info) => "uint128".to_owned(),
            Some(RegisterShape::Vector) if is_x86 => return ("vec128".to_owned(), x86_vector("vec128")),
            Some(RegisterShape::Vector) => return ("aarch64v".to_owned(), aarch64_vector("aarch64v")),
            Some(RegisterShape::Flags(flags)) => {
                let name = format!("{}_{}", if is_x86 { "i386" } else { "arm" }, info.name);
                let flag = |&(bit, flag): &(u8, &str)| {
                    element(
                        "field",
                        &[("name", flag.into()), ("start", bit.to_string()), ("end", bit.to_string())],
                        "",
                    )
                };
                let attributes = [("id", name.clone()), ("size", register.size.to_string())];
                return (name, element("flags", &attributes, &flags.iter().map(flag).collect::<String>()));
            }
            _ if arch == Arch::Arm => "uint32".to_owned(),
            _ => format!("int{}", register.size * 8),
        };
        (predefined, String::new())
    }
}

fn feature_name(arch: Arch, register: &RegisterInfo) -> &'static str {
    match (arch, register.group) {
        (Arch::Aarch64, RegisterGroup::General) => "org.gnu.gdb.aarch64.core",
        (Arch::Aarch64, RegisterGroup::System) if register.role.is_some() => "org.gnu.gdb.aarch64.tls",
        (Arch::Aarch64, RegisterGroup::System) => "org.gnu.gdb.aarch64.pauth",
        (Arch::Aarch64, _) => "org.gnu.gdb.aarch64.fpu",
        (Arch::Arm, RegisterGroup::General) => "org.gnu.gdb.arm.core",
        (Arch::Arm, RegisterGroup::System) => "org.gnu.gdb.arm.tls",
        (Arch::Arm, _) => "org.gnu.gdb.arm.vfp",
        // GDB 13 fails an assertion if an i386 Linux process has its feature for these.
        (Arch::X86, _) if register.name.ends_with("_base") => "scry.i386.segments",
        _ if register.name.ends_with("_base") => "org.gnu.gdb.i386.segments",
        (_, RegisterGroup::System) => "org.gnu.gdb.i386.linux",
        (_, RegisterGroup::Vector) if is_avx(register) => "org.gnu.gdb.i386.avx",
        (_, RegisterGroup::Vector) => "org.gnu.gdb.i386.sse",
        (_, RegisterGroup::General | RegisterGroup::Float) => "org.gnu.gdb.i386.core",
    }
}

fn field(name: &str, kind: &str) -> String {
    element("field", &[("name", name.into()), ("type", kind.into())], "")
}

fn vector(id: &str, lane: &str, count: usize) -> String {
    element("vector", &[("id", id.into()), ("type", lane.into()), ("count", count.to_string())], "")
}

fn union(id: &str, fields: &str) -> String {
    element("union", &[("id", id.into())], fields)
}

fn x86_vector(name: &str) -> String {
    let fields = X86_LANES.map(|(id, ..)| field(id, id)).concat() + &field("uint128", "uint128");
    X86_LANES.map(|(id, lane, count)| vector(id, lane, count)).concat() + &union(name, &fields)
}

/// A union of unions, as in `$v0.d.f[1]`.
fn aarch64_vector(name: &str) -> String {
    let (mut types, mut widths) = (String::new(), String::new());
    for (width, bits, float) in AARCH64_LANES {
        let integers = [("u", format!("uint{bits}")), ("s", format!("int{bits}"))];
        let mut kinds = String::new();
        for (kind, lane) in float.map(|lane| ("f", lane.to_owned())).into_iter().chain(integers) {
            let id = format!("v{}{kind}", 128 / bits);
            types += &vector(&id, &lane, 128 / bits);
            kinds += &field(kind, &id);
        }
        types += &union(&format!("vn{width}"), &kinds);
        widths += &field(width, &format!("vn{width}"));
    }
    types + &union(name, &widths)
}
