//! The stream of global symbols, and the variables and constants in it.

use scry_target_api::FileAddress;

use super::{
    CodeView,
    code::Spot,
    kinds::*,
    records::{Record, Records},
    spelling::{evident_language, own_name, source_name},
    types::Viewpoint,
    unit::UnitRef,
};
use crate::{Global, Language, Location, Variable};

/// A variable that is in no frame, or a constant.
pub(super) struct Datum<'a> {
    pub name: &'a [u8],
    pub ty: u32,
    /// There is none if the linker dropped it.
    pub spot: Option<Spot>,
    /// For a thread-local variable, that of its first value.
    address: Option<FileAddress>,
    is_external: bool,
}

/// The offsets of some global symbols, by address.
pub(super) struct Addressed {
    pub publics: Vec<(FileAddress, u32)>,
    variables: Vec<(FileAddress, u32)>,
}

/// The entries with the highest address that is not above `address`.
pub(super) fn nearest(entries: &[(FileAddress, u32)], address: FileAddress) -> &[(FileAddress, u32)] {
    let before = &entries[..entries.partition_point(|&(start, _)| start <= address)];
    let Some(&(last, _)) = before.last() else { return &[] };
    &before[before.partition_point(|&(start, _)| start < last)..]
}

impl CodeView {
    pub(super) fn global_records(&self, offset: u32) -> Records<'_> {
        Records::new(self.globals.get_or_init(|| self.stream(self.globals_stream)), offset)
    }

    pub(super) fn datum<'a>(&self, Record { kind, mut body, .. }: Record<'a>) -> Option<Datum<'a>> {
        let ty = body.u32()?;
        let (spot, address) = match kind {
            S_CONSTANT => (Some(Spot::Constant(body.number()?)), None),
            S_GDATA32 | S_LDATA32 => {
                self.read_address(&mut body).map(|address| (address.map(Spot::Static), address))?
            }
            S_GTHREAD32 | S_LTHREAD32 => {
                let (address, template) = (self.read_address(&mut body)?, self.binary.headers.tls.as_ref());
                (
                    address
                        .zip(template)
                        .map(|(address, (template, _))| Spot::ThreadLocal(address - template.start)),
                    address,
                )
            }
            _ => return None,
        };
        Some(Datum {
            name: body.bytes()?,
            ty,
            spot,
            address,
            is_external: !matches!(kind, S_LDATA32 | S_LTHREAD32),
        })
    }

    /// The value of the constant with exactly this recorded name.
    pub(super) fn constant(&self, name: &[u8]) -> Option<i128> {
        let read = || {
            let data = self
                .global_records(0)
                .filter(|record| record.kind == S_CONSTANT)
                .filter_map(|record| self.datum(record));
            data.filter_map(|datum| match datum.spot? {
                Spot::Constant(value) => Some((datum.name.into(), value)),
                _ => None,
            })
            .collect()
        };
        self.constants.get_or_init(read).get(name).copied()
    }

    pub(super) fn addressed(&self) -> &Addressed {
        self.addressed.get_or_init(|| {
            let (mut publics, mut variables, mut records) = (Vec::new(), Vec::new(), self.global_records(0));
            for Record { offset, kind, body } in &mut records {
                let list = match kind {
                    S_PUB32 => &mut publics,
                    S_GDATA32 | S_LDATA32 => &mut variables,
                    _ => continue,
                };
                list.extend(
                    body.after(4).and_then(|mut rest| Some((self.read_address(&mut rest)??, offset))),
                );
            }
            if !records.is_exhausted() {
                self.warn("its global symbols are damaged");
            }
            publics.sort_unstable();
            variables.sort_unstable();
            Addressed { publics, variables }
        })
    }

    /// The variables that start nearest before `address`, and where that is.
    pub(super) fn globals_before(&self, address: FileAddress) -> impl Iterator<Item = (FileAddress, Global)> {
        nearest(&self.addressed().variables, address)
            .iter()
            .filter_map(|&(start, offset)| Some((start, self.global(offset)?)))
    }

    pub(super) fn global(&self, offset: u32) -> Option<Global> {
        let Datum { name, ty, spot, address, is_external } =
            self.datum(self.global_records(offset).next()?)?;
        let (name, own_unit) =
            (String::from_utf8_lossy(name), address.and_then(|address| self.unit_at(address)));
        let unit = own_unit.or_else(|| self.first_unit())?;
        let viewpoint = own_unit.map_or_else(|| self.viewpoint_for(&name), UnitRef::viewpoint);
        let qualified_name = source_name(&name, viewpoint.language);
        let linkage_name =
            address.filter(|_| is_external).and_then(|address| self.public_name(address, &qualified_name));
        Some(Global {
            variable: Variable {
                name: own_name(&qualified_name),
                ty: self.object_type(ty, viewpoint),
                location: spot.map(Location::from).unwrap_or_default(),
                declared_at: None,
                is_parameter: false,
                is_artificial: false,
            },
            linkage_name: linkage_name.filter(|linkage_name| *linkage_name != qualified_name),
            qualified_name,
            unit: unit.description().clone(),
            is_external,
        })
    }

    /// The viewpoint for a name that leads to no unit, which takes the program's language if it can.
    pub(super) fn viewpoint_for(&self, recorded_name: &str) -> Viewpoint {
        let language = match (
            evident_language(recorded_name),
            self.first_unit().map(|unit| unit.description().language),
        ) {
            (Language::Rust, _) | (_, Some(Language::Rust)) => Language::Rust,
            (_, Some(Language::C)) if !recorded_name.contains([':', '<']) => Language::C,
            _ => Language::Cpp,
        };
        Viewpoint { language, unit: None }
    }
}
