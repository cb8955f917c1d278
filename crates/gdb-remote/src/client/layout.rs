//! A stub's registers: as its packets number them, and as the seam describes them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use scry_target_api::{
    Arch, ByteOrder, Error, Os, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo, RegisterRole,
    Result, TargetDescription, x86_64,
};

use super::xml::Element;

/// ARM's matrix register, the largest there is, takes this many bytes.
const MAX_REGISTER_SIZE: usize = 64 << 10;

/// Where lldb-server keeps registers that GDB names otherwise: the name, its own, and the first byte.
const LLDB_NAMES: [(&str, &str, usize); 5] = [
    ("eflags", "rflags", 0),
    ("fioff", "fip", 0),
    ("fiseg", "fip", 4),
    ("fooff", "fdp", 0),
    ("foseg", "fdp", 4),
];

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) description: Arc<TargetDescription>,
    /// Where each of the description's registers is.
    places: Vec<Place>,
    /// The bytes of the `g` packet that each register takes, by its number on the wire.
    pub(super) wire: BTreeMap<usize, Range<usize>>,
}

/// Some bytes of a register of the wire. If they are fewer than the description says, the rest are zero.
#[derive(Clone, Debug)]
pub(super) struct Place {
    pub(super) number: usize,
    pub(super) bytes: Range<usize>,
}

struct WireRegister {
    number: usize,
    offset: Option<usize>,
    info: RegisterInfo,
}

impl Layout {
    /// Reads a target description. A stub that describes no registers is taken to be x86-64.
    pub(super) fn new(elements: &[Element], linux: bool) -> Result<Layout> {
        let text_of = |name| elements.iter().find(|it| it.name == name).map(|it| it.text.as_str());
        let mut registers = described_registers(elements)?;
        let arch = match text_of("architecture") {
            Some(name) => arch_named(name).ok_or_else(|| {
                Error::Other(format!("The target's architecture, {name}, is not supported."))
            })?,
            None => arch_of(&registers).ok_or(Error::Other("The target names no architecture.".into()))?,
        };
        if registers.is_empty() {
            if arch != Arch::X86_64 {
                return Err(Error::Unsupported("describing its registers"));
            }
            let usual = x86_64::description(false).registers.into_iter().enumerate();
            registers = usual.map(|(number, info)| WireRegister { number, offset: None, info }).collect();
        }

        let mut end = 0usize;
        let wire = registers.iter().map(|register| {
            let start = register.offset.unwrap_or(end);
            end = start.saturating_add(register.info.size);
            (register.number, start..end)
        });
        let wire = wire.collect();
        let (registers, places) = match arch {
            Arch::X86_64 => as_native_x86_64(&registers).into_iter().unzip(),
            _ => numbered_by_position(&registers).into_iter().unzip(),
        };
        let os = if linux || text_of("osabi") == Some("GNU/Linux") { Os::Linux } else { Os::Unknown };
        let description = Arc::new(TargetDescription { arch, os, byte_order: ByteOrder::Little, registers });
        Ok(Layout { description, places, wire })
    }

    pub(super) fn place(&self, register: RegisterId) -> Result<(&RegisterInfo, &Place)> {
        let info = self.description.registers.get(register.0);
        info.zip(self.places.get(register.0)).ok_or(Error::Unsupported("that register"))
    }

    pub(super) fn pc(&self) -> Result<RegisterId> {
        self.description.by_role(RegisterRole::Pc).ok_or(Error::Unsupported("a program counter"))
    }
}

fn arch_named(name: &str) -> Option<Arch> {
    Some(match name {
        "i386:x86-64" | "x86_64" => Arch::X86_64,
        "i386" | "i686" => Arch::X86,
        "aarch64" | "arm64" => Arch::Aarch64,
        "riscv:rv64" | "riscv64" => Arch::Riscv64,
        "riscv:rv32" | "riscv32" => Arch::Riscv32,
        _ if name.starts_with("arm") => Arch::Arm,
        _ => return None,
    })
}

/// The `architecture` element is optional.
fn arch_of(registers: &[WireRegister]) -> Option<Arch> {
    match registers.first().map(|first| (first.info.name.as_str(), first.info.size)) {
        None | Some(("rax", 8)) => Some(Arch::X86_64),
        Some(("eax", 4)) => Some(Arch::X86),
        Some(("r0", 4)) => Some(Arch::Arm),
        _ => None,
    }
}

/// In the order of their numbers, without those that lldb-server describes as parts of others.
fn described_registers(elements: &[Element]) -> Result<Vec<WireRegister>> {
    let mut registers = BTreeMap::new();
    let (mut next_number, mut features) = (0, 0);
    for element in elements {
        features += usize::from(element.name == "feature");
        if element.name != "reg" {
            continue;
        }
        let number = element.number("regnum").unwrap_or(next_number);
        next_number = number.saturating_add(1);
        let size = element.number("bitsize").map(|bits| bits.div_ceil(8));
        let (Some(name), Some(size @ ..=MAX_REGISTER_SIZE)) = (element.get("name"), size) else {
            return Err(Error::Other(format!("The target's register {number} has no name or a bad size.")));
        };
        if size > 0 && element.get("value_regnums").is_none() {
            let info = register_info(element, name, size, features <= 1);
            registers.insert(number, WireRegister { number, offset: element.number("offset"), info });
        }
    }
    Ok(registers.into_values().collect())
}

fn register_info(element: &Element, name: &str, size: usize, in_first_feature: bool) -> RegisterInfo {
    let encoding = match element.get("type").or(element.get("encoding")) {
        Some("float" | "ieee_single" | "ieee_double" | "i387_ext" | "ieee754") => RegisterEncoding::Float,
        _ if size > 8 => RegisterEncoding::Vector,
        _ => RegisterEncoding::Integer,
    };
    let group = match (encoding, element.get("group")) {
        (RegisterEncoding::Vector, _) | (_, Some("vector")) => RegisterGroup::Vector,
        (RegisterEncoding::Float, _) | (_, Some("float" | "Floating Point Registers")) => {
            RegisterGroup::Float
        }
        (_, None | Some("general" | "General Purpose Registers")) if in_first_feature => {
            RegisterGroup::General
        }
        _ => RegisterGroup::System,
    };
    let role = match name {
        "pc" | "eip" => Some(RegisterRole::Pc),
        "sp" | "esp" => Some(RegisterRole::Sp),
        "fp" | "ebp" => Some(RegisterRole::Fp),
        "lr" | "ra" => Some(RegisterRole::ReturnAddress),
        "cpsr" | "xpsr" | "eflags" => Some(RegisterRole::Flags),
        _ => None,
    };
    RegisterInfo { name: name.to_owned(), size, dwarf: None, role, encoding, group }
}

impl WireRegister {
    fn whole(&self) -> (RegisterInfo, Place) {
        (self.info.clone(), Place { number: self.number, bytes: 0..self.info.size })
    }
}

/// On the other architectures, DWARF counts the registers up to the pc in the order that stubs do.
fn numbered_by_position(registers: &[WireRegister]) -> Vec<(RegisterInfo, Place)> {
    let mut all: Vec<_> = registers.iter().map(WireRegister::whole).collect();
    let pc = all.iter().position(|(info, _)| info.role == Some(RegisterRole::Pc)).unwrap_or(0);
    for (dwarf, (info, _)) in (0..=u16::MAX).zip(all.iter_mut().take(pc + 1)) {
        info.dwarf = Some(dwarf);
    }
    all
}

/// The native backend's registers under its names and in its order, and then any that only the stub has.
fn as_native_x86_64(registers: &[WireRegister]) -> Vec<(RegisterInfo, Place)> {
    let part = |name: &str, start: usize, size: usize| {
        let register = registers.iter().find(|it| it.info.name == name && it.info.size > start)?;
        Some(Place { number: register.number, bytes: start..register.info.size.min(start + size) })
    };
    let place = |info: &RegisterInfo| {
        let renamed = LLDB_NAMES.iter().find(|entry| entry.0 == info.name);
        let upper_half = info.name.strip_suffix('h').map(|whole| (whole, info.size));
        let elsewhere = renamed.map(|entry| (entry.1, entry.2)).or(upper_half);
        part(&info.name, 0, info.size).or_else(|| part(elsewhere?.0, elsewhere?.1, info.size))
    };
    let native = x86_64::description(true).registers.into_iter();
    let mut all: Vec<_> = native.filter_map(|info| place(&info).map(|place| (info, place))).collect();
    let used: Vec<_> = all.iter().map(|(_, place)| place.number).collect();
    all.extend(registers.iter().filter(|register| !used.contains(&register.number)).map(WireRegister::whole));
    all
}
