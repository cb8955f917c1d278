//! DWARF call frame information, in `.eh_frame` and `.debug_frame`.

use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection, Vendor,
};
use scry_target_api::{Arch, FileAddress};

use super::{Formula, Plan, PlanSource, Rule, TableRow};
use crate::{
    Location, Module,
    file::{Reader, endian},
};

/// Each function's first address and the offset of its entry, by address.
pub(super) type Index = Vec<(u64, usize)>;

pub(super) fn eh_frame_row(module: &Module, index: &OnceLock<Index>, pc: FileAddress) -> Option<TableRow> {
    let data = module.section_data(".eh_frame")?;
    let mut section = EhFrame::new(data.bytes, endian(module.byte_order()));
    section.set_address_size(address_size(module));
    section.set_vendor(vendor(module));
    let bases = BaseAddresses::default().set_eh_frame(data.address.0);
    let table = Table { module, section, bases, source: PlanSource::EhFrame };
    let offset = match search_header(module, pc) {
        Some(entry) => usize::try_from(entry - data.address).ok()?,
        None => table.search(index, pc)?,
    };
    table.row(offset, pc)
}

pub(super) fn debug_frame_row(module: &Module, index: &OnceLock<Index>, pc: FileAddress) -> Option<TableRow> {
    let mut section =
        DebugFrame::new(module.debug_section_data(".debug_frame")?.bytes, endian(module.byte_order()));
    section.set_address_size(address_size(module));
    section.set_vendor(vendor(module));
    let table = Table { module, section, bases: BaseAddresses::default(), source: PlanSource::DebugFrame };
    table.row(table.search(index, pc)?, pc)
}

/// The address of the only entry that can cover `pc`, if the linker wrote a search table.
fn search_header(module: &Module, pc: FileAddress) -> Option<FileAddress> {
    let data = module.section_data(".eh_frame_hdr")?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(data.address.0);
    let header =
        EhFrameHdr::new(data.bytes, endian(module.byte_order())).parse(&bases, address_size(module)).ok()?;
    header.table()?.lookup(pc.0, &bases).ok()?.direct().ok().map(FileAddress)
}

/// On aarch64 a table also says whether the return address is signed.
fn vendor(module: &Module) -> Vendor {
    if module.arch() == Arch::Aarch64 { Vendor::AArch64 } else { Vendor::Default }
}

/// The register that a rule is for. gcc describes each of ARM's `d` registers as the two `s` registers
/// that it consists of, and the rule for the first serves for the whole.
fn whole_register(arch: Arch, number: u16) -> Option<u16> {
    match (arch, number) {
        (Arch::Arm, 64..96) => number.is_multiple_of(2).then_some(256 + (number - 64) / 2),
        _ => Some(number),
    }
}

/// glibc's table for lazy binding on aarch64 leaves out what the PLT pushed, and so has the return address
/// above the CFA. This moves the CFA past it.
fn cover_return_address(plan: &mut Plan) {
    if let Some(&Rule::At(Formula::Cfa(above @ 0..=8))) = plan.rule(plan.return_address)
        && let Formula::Register(_, offset) = &mut plan.cfa
        && !plan.is_signal_frame
    {
        *offset = offset.wrapping_add(above + 8);
        for (_, rule) in &mut plan.rules {
            if let Rule::At(Formula::Cfa(offset)) = rule {
                *offset = offset.wrapping_sub(above + 8);
            }
        }
    }
}

fn address_size(module: &Module) -> u8 {
    module.arch().pointer_size() as u8
}

struct Table<'a, Section> {
    module: &'a Module,
    section: Section,
    bases: BaseAddresses,
    source: PlanSource,
}

impl<'a, Section: UnwindSection<Reader<'a>>> Table<'a, Section> {
    /// The offset of the only entry that can cover `pc`.
    fn search(&self, index: &OnceLock<Index>, pc: FileAddress) -> Option<usize> {
        let index = index.get_or_init(|| self.build_index());
        index[..index.partition_point(|&(start, _)| start <= pc.0)].last().map(|&(_, offset)| offset)
    }

    fn build_index(&self) -> Index {
        let mut index = Vec::new();
        let mut entries = self.section.entries(&self.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(Section::cie_from_offset)
                && self.describes_code(&entry)
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        index
    }

    /// Linkers leave the entries of discarded functions in `.debug_frame`, moved to where no code is.
    fn describes_code(&self, entry: &FrameDescriptionEntry<Reader<'a>>) -> bool {
        let start = FileAddress(entry.initial_address());
        let is_code = match self.module.section_at(start) {
            Some(section) => section.executable,
            None => start.0 != 0 && self.module.contains(start),
        };
        // Firmware's code may start at 0, or follow a vector table there.
        let is_function =
            || self.module.symbol_at(start).is_some_and(|it| it.is_code() && it.size == entry.len());
        is_code && entry.len() > 0 && (start.0 != 0 || is_function())
    }

    fn row(&self, offset: usize, pc: FileAddress) -> Option<TableRow> {
        let offset = Section::Offset::from(offset);
        let entry = self.section.fde_from_offset(&self.bases, offset, Section::cie_from_offset).ok()?;
        if !entry.contains(pc.0) {
            return None;
        }
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&self.section, &self.bases, &mut context, pc.0).ok()?;
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Formula::Register(register.0, *offset),
            CfaRule::Expression(expression) => self.formula(expression)?,
        };
        let rules = row.registers().filter_map(|(register, rule)| {
            let number = whole_register(self.module.arch(), register.0)?;
            Some((number, self.rule(number, rule)))
        });
        let mut plan = Plan {
            source: self.source,
            cfa,
            return_address: entry.cie().return_address_register().0,
            rules: rules.collect(),
            is_signal_frame: entry.is_signal_trampoline(),
        };
        if self.module.arch() == Arch::Aarch64 {
            cover_return_address(&mut plan);
        }
        Some(TableRow {
            plan,
            range: FileAddress(row.start_address())..FileAddress(row.end_address()),
            function: FileAddress(entry.initial_address())..FileAddress(entry.end_address()),
            exception_table: entry.lsda().map(|table| FileAddress(table.pointer())),
        })
    }

    fn rule(&self, register: u16, rule: &RegisterRule<usize>) -> Rule {
        match rule {
            RegisterRule::SameValue => Rule::In(register),
            RegisterRule::Register(other) => Rule::In(other.0),
            RegisterRule::Offset(offset) => Rule::At(Formula::Cfa(*offset)),
            RegisterRule::ValOffset(offset) => Rule::Is(Formula::Cfa(*offset)),
            RegisterRule::Expression(expression) => self.formula(expression).map_or(Rule::Lost, Rule::At),
            RegisterRule::ValExpression(expression) => self.formula(expression).map_or(Rule::Lost, Rule::Is),
            _ => Rule::Lost,
        }
    }

    fn formula(&self, expression: &UnwindExpression<usize>) -> Option<Formula> {
        let bytes = expression.get(&self.section).ok()?.0.slice();
        let location = Location::from_dwarf_expression(bytes, self.module.arch(), self.module.byte_order());
        Some(Formula::Expression(location))
    }
}
