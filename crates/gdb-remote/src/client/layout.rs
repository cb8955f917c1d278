//! A stub's registers: as its packets number them, and as the seam describes them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use scry_target_api::{
    Arch, ByteOrder, Error, KernelLayout, Os, RegisterEncoding, RegisterGroup, RegisterId, RegisterInfo,
    RegisterRole, Result, TargetDescription, darwin,
};

use super::xml::Element;

/// ARM's matrix register, the largest there is, takes this many bytes.
const MAX_REGISTER_SIZE: usize = 64 << 10;

/// Where some stubs keep registers that GDB names otherwise: the name, their own, and the first byte.
const OTHER_NAMES: [(&str, &str, usize); 11] = [
    ("x29", "fp", 0),
    ("x30", "lr", 0),
    ("tpidr", "tpidr_el0", 0),
    ("cpsr", "xpsr", 0),
    ("r11", "fp", 0),
    ("fp", "s0", 0),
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
    /// Reads a target description. If it has no registers, the size of the `g` packet tells which there are.
    pub(super) fn new(elements: &[Element], image_size: usize, os: Os) -> Result<Layout> {
        let text_of = |name| elements.iter().find(|it| it.name == name).map(|it| it.text.as_str());
        let mut registers = described_registers(elements)?;
        let arch = match text_of("architecture") {
            Some(name) => arch_named(name).ok_or_else(|| {
                Error::Other(format!("The target's architecture, {name}, is not supported."))
            })?,
            None if registers.is_empty() => arch_by_size(image_size),
            None => arch_of(&registers).ok_or(Error::Other("The target names no architecture.".into()))?,
        };
        if registers.is_empty() {
            registers = undescribed_registers(arch, image_size);
        }

        let mut end = 0usize;
        let wire = registers.iter().map(|register| {
            let start = register.offset.unwrap_or(end);
            end = start.saturating_add(register.info.size);
            (register.number, start..end)
        });
        let wire = wire.collect();
        // winedbg's is the processor's one bit for each register, which means otherwise than GDB's two.
        registers.retain(|register| (register.info.name.as_str(), register.info.size) != ("ftag", 1));
        let os = match text_of("osabi") {
            Some("GNU/Linux") => Os::Linux,
            Some("Windows" | "Cygwin") => Os::Windows,
            Some("Darwin") => Os::Darwin,
            _ => os,
        };
        let usual = match darwin::cpu_type(arch) {
            Some(_) if os == Os::Darwin => darwin::description(arch, true).registers,
            _ => usual_registers(arch, true),
        };
        let (registers, places) = as_usual(arch, usual, &registers).into_iter().unzip();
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
        Some(("rax", 8)) => Some(Arch::X86_64),
        Some(("eax", 4)) => Some(Arch::X86),
        Some(("r0", 4)) => Some(Arch::Arm),
        Some(("x0", 8)) if registers.iter().any(|it| it.info.name == "cpsr") => Some(Arch::Aarch64),
        Some(("zero" | "x0", 8)) => Some(Arch::Riscv64),
        Some(("zero" | "x0", 4)) => Some(Arch::Riscv32),
        _ => None,
    }
}

/// The bytes in the `g` packet of a Cortex-M stub that has only the integer registers and `xpsr`.
const M_PROFILE_IMAGE: usize = 17 * 4;

fn arch_by_size(image_size: usize) -> Arch {
    match image_size {
        M_PROFILE_IMAGE | 168 => Arch::Arm,
        268 | 788 => Arch::Aarch64,
        132 => Arch::Riscv32,
        264 => Arch::Riscv64,
        64 | 308 | 312 | 344 => Arch::X86,
        _ => Arch::X86_64,
    }
}

/// What GDB assumes of a stub that describes no registers.
fn undescribed_registers(arch: Arch, image_size: usize) -> Vec<WireRegister> {
    // Eight registers of twelve bytes and a status, for a floating-point unit that is long gone.
    const AFTER_FPA: usize = 16 * 4 + 8 * 12 + 4;
    let mut usual = usual_registers(arch, false);
    match arch {
        Arch::X86_64 => {}
        Arch::Arm if image_size == M_PROFILE_IMAGE => {
            usual.truncate(17);
            usual[16].name = "xpsr".to_owned();
        }
        Arch::Arm => usual.truncate(17),
        // QEMU has others before those of the floating-point unit.
        Arch::X86 if image_size == 344 => usual.truncate(16),
        Arch::Riscv64 | Arch::Riscv32 => usual.truncate(33),
        _ => usual.retain(|info| info.role != Some(RegisterRole::ThreadPointer) && info.name != "fs_base"),
    }
    let place = |(number, info)| match (arch, number) {
        (Arch::Arm, 16) if image_size != M_PROFILE_IMAGE => {
            WireRegister { number: 25, offset: Some(AFTER_FPA), info }
        }
        _ => WireRegister { number, offset: None, info },
    };
    usual.into_iter().enumerate().map(place).collect()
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
    RegisterInfo { name: name.to_owned(), size, dwarf: None, role: None, encoding, group }
}

impl WireRegister {
    fn whole(&self) -> (RegisterInfo, Place) {
        (self.info.clone(), Place { number: self.number, bytes: 0..self.info.size })
    }
}

fn usual_registers(arch: Arch, optional: bool) -> Vec<RegisterInfo> {
    KernelLayout::of(arch).description(optional).registers
}

/// The other registers that may hold the usual one called `name`, each with the byte at which it starts there.
fn other_homes(arch: Arch, name: &str, dwarf: Option<u16>) -> Vec<(String, usize)> {
    let renamed = OTHER_NAMES.iter().filter(|entry| entry.0 == name);
    let mut homes: Vec<_> = renamed.map(|entry| (entry.1.to_owned(), entry.2)).collect();
    homes.extend(match (arch, dwarf.map(usize::from)) {
        (Arch::X86_64, Some(number @ 17..33)) => Some((format!("ymm{}", number - 17), 0)),
        (Arch::X86_64, Some(number @ 33..41)) => Some((format!("stmm{}", number - 33), 0)),
        (Arch::X86_64 | Arch::X86, _) => name.strip_suffix('h').map(|whole| (whole.to_owned(), 16)),
        (Arch::Aarch64, Some(number @ 64..96)) => Some((format!("z{}", number - 64), 0)),
        (Arch::Arm, Some(number @ 13..16)) => Some((format!("r{number}"), 0)),
        (Arch::Arm, Some(number @ 256..288)) => Some((format!("q{}", (number - 256) / 2), number % 2 * 8)),
        (Arch::Riscv64 | Arch::Riscv32, Some(number @ 0..32)) => Some((format!("x{number}"), 0)),
        (Arch::Riscv64 | Arch::Riscv32, Some(number @ 32..64)) => Some((format!("f{}", number - 32), 0)),
        _ => None,
    });
    homes
}

/// The usual registers under their names and in their order, and then any that only the stub has.
fn as_usual(arch: Arch, usual: Vec<RegisterInfo>, registers: &[WireRegister]) -> Vec<(RegisterInfo, Place)> {
    let find = |name: &str, start: usize| {
        let is_named = |register: &&WireRegister| register.info.name.eq_ignore_ascii_case(name);
        Some((registers.iter().find(is_named).filter(|it| it.info.size > start)?, start))
    };
    let place = |mut info: RegisterInfo| {
        let elsewhere =
            || other_homes(arch, &info.name, info.dwarf).iter().find_map(|(name, at)| find(name, *at));
        let (home, start) = find(&info.name, 0).or_else(elsewhere)?;
        let bytes = start..home.info.size.min(start + info.size);
        if info.encoding == RegisterEncoding::Float {
            // A RISC-V processor may have only single precision.
            info.size = bytes.len();
        }
        // The name tells ARM's M profile from the others.
        if home.info.name.eq_ignore_ascii_case("xpsr") {
            info.name = "xpsr".to_owned();
        }
        Some((info, Place { number: home.number, bytes }))
    };
    let mut all: Vec<_> = usual.into_iter().filter_map(place).collect();
    let used: Vec<_> = all.iter().map(|(_, place)| place.number).collect();
    let is_own = |register: &&WireRegister| match (arch, register.info.name.as_bytes()) {
        // A scalable vector is more than the `v` register at its start.
        (Arch::Aarch64, [b'z', b'0'..=b'9', ..]) => true,
        // These are views of the `d` registers.
        (Arch::Arm, [b'q' | b's', b'0'..=b'9', ..]) => false,
        _ => !used.contains(&register.number),
    };
    all.extend(registers.iter().filter(is_own).map(WireRegister::whole));
    all
}
