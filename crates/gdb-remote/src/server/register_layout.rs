//! How a machine's registers are presented in each dialect. A register's number is its index.

use std::sync::Arc;

use scry_target_api::{
    Arch, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo, RegisterRole, RegisterShape,
    TargetDescription,
};

use super::Dialect;
use super::xml::element;

/// The lanes that GDB offers for a 128-bit register: their union field, type and number.
const LANES: [(&str, &str, usize); 6] = [
    ("v4_float", "ieee_single", 4),
    ("v2_double", "ieee_double", 2),
    ("v16_int8", "int8", 16),
    ("v8_int16", "int16", 8),
    ("v4_int32", "int32", 4),
    ("v2_int64", "int64", 2),
];
const X86_64_ARGUMENTS: [&str; 6] = ["rdi", "rsi", "rdx", "rcx", "r8", "r9"];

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
    /// LLDB knows `eflags` as `rflags`.
    fn is_rflags(&self, register: &RegisterInfo) -> bool {
        self.dialect == Dialect::Lldb && self.machine.arch == Arch::X86_64 && register.name == "eflags"
    }

    /// To LLDB, the flags and the segments are as wide as any general register.
    pub(super) fn wire_size(&self, register: &RegisterInfo) -> usize {
        match (self.dialect, register.group) {
            (Dialect::Lldb, RegisterGroup::General) => register.size.max(self.machine.arch.pointer_size()),
            _ => register.size,
        }
    }

    pub(super) fn registers(&self) -> impl Iterator<Item = Presented<'_>> {
        let shown = self.machine.registers.iter().take_while(|register| !(self.basic && is_avx(register)));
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
            _ => "",
        };
        let content = element("architecture", &[], architecture) + &content;
        format!("<?xml version=\"1.0\"?>{}", element("target", &[("version", "1.0".into())], &content))
    }

    fn gdb_features(&self) -> String {
        let registers: Vec<_> = self.registers().collect();
        let feature = |members: &[Presented<'_>]| {
            let mut types: Vec<String> = members.iter().map(|member| self.gdb_type(member).1).collect();
            types.dedup();
            let described = members.iter().map(|member| self.gdb_register(member));
            let name = format!("org.gnu.gdb.i386.{}", gdb_feature(members[0].info));
            element("feature", &[("name", name)], &types.into_iter().chain(described).collect::<String>())
        };
        let features = registers.chunk_by(|a, b| gdb_feature(a.info) == gdb_feature(b.info)).map(feature);
        element("osabi", &[], "GNU/Linux") + &features.collect::<String>()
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
        let predefined = match self.machine.view(&register.info.name).map(|view| view.shape) {
            Some(RegisterShape::CodeAddress) => "code_ptr".to_owned(),
            Some(RegisterShape::DataAddress) => "data_ptr".to_owned(),
            Some(RegisterShape::Float) => "i387_ext".to_owned(),
            Some(RegisterShape::Vector) if is_avx(register.info) => "uint128".to_owned(),
            Some(RegisterShape::Vector) => return ("vec128".to_owned(), vector_union("vec128")),
            Some(RegisterShape::Flags(flags)) => {
                let name = format!("i386_{}", register.info.name);
                let field = |&(bit, flag): &(u8, &str)| {
                    element(
                        "field",
                        &[("name", flag.into()), ("start", bit.to_string()), ("end", bit.to_string())],
                        "",
                    )
                };
                let attributes = [("id", name.clone()), ("size", register.size.to_string())];
                return (name, element("flags", &attributes, &flags.iter().map(field).collect::<String>()));
            }
            Some(RegisterShape::Integer) | None => format!("int{}", register.size * 8),
        };
        (predefined, String::new())
    }

    fn lldb_feature(&self) -> String {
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
        element("feature", &[], &self.registers().map(describe).collect::<String>())
    }

    /// The keys and values of `qRegisterInfo`. LLDB derives `eax`, `ymm0` and the like for itself.
    pub(super) fn lldb_properties(&self, register: &Presented<'_>) -> Vec<(&'static str, String)> {
        let info = register.info;
        let (encoding, format) = match info.encoding {
            RegisterEncoding::Integer => ("uint", "hex"),
            RegisterEncoding::Float | RegisterEncoding::Vector => ("vector", "vector-uint8"),
        };
        let set = match info.group {
            RegisterGroup::General => "General Purpose Registers",
            RegisterGroup::Vector if is_avx(info) => "Advanced Vector Extensions",
            RegisterGroup::Float | RegisterGroup::Vector => "Floating Point Registers",
            RegisterGroup::System => "System Registers",
        };
        let mut properties = match self.is_rflags(info) {
            true => vec![("name", "rflags".to_owned()), ("alt-name", info.name.clone())],
            false => vec![("name", info.name.clone())],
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
        properties.extend(lldb_generic_name(info).map(|name| ("generic", name)));
        properties
    }
}

fn gdb_feature(register: &RegisterInfo) -> &'static str {
    match register.group {
        RegisterGroup::System => "linux",
        RegisterGroup::Vector if is_avx(register) => "avx",
        RegisterGroup::Vector => "sse",
        RegisterGroup::General if register.name.ends_with("_base") => "segments",
        RegisterGroup::General | RegisterGroup::Float => "core",
    }
}

fn vector_union(name: &str) -> String {
    let field =
        |name: &str, kind: &str| element("field", &[("name", name.into()), ("type", kind.into())], "");
    let vector = |(id, lane, count): (&str, &str, usize)| {
        element("vector", &[("id", id.into()), ("type", lane.into()), ("count", count.to_string())], "")
    };
    let fields = LANES.map(|(id, ..)| field(id, id)).concat() + &field("uint128", "uint128");
    LANES.map(vector).concat() + &element("union", &[("id", name.into())], &fields)
}

fn lldb_generic_name(register: &RegisterInfo) -> Option<String> {
    let Some(role) = register.role else {
        return X86_64_ARGUMENTS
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
