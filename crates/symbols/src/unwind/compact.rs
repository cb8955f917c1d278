//! Mach-O's compact unwind table, which describes each function in one word.
//!
//! The word holds for the function's body, and so at every call, but not in its prologue or its epilogues.
//! One that cannot describe its function defers to `.eh_frame`. See `<mach-o/compact_unwind_encoding.h>`.

use scry_target_api::{Arch, ByteOrder, FileAddress};

use super::{Formula, Plan, PlanSource, Rule, TableRow};
use crate::Module;

const REGULAR_PAGE: u32 = 2;
const COMPRESSED_PAGE: u32 = 3;
const HAS_EXCEPTION_TABLE: u32 = 1 << 30;

#[derive(Clone, Copy)]
struct Table<'a>(&'a [u8]);

impl Table<'_> {
    fn number(self, offset: u64, size: usize) -> Option<u32> {
        Some(ByteOrder::Little.decode(self.0.get(usize::try_from(offset).ok()?..)?.get(..size)?) as u32)
    }

    fn word(self, offset: u64) -> Option<u32> {
        self.number(offset, 4)
    }

    fn offset(self, offset: u64, size: usize) -> Option<u64> {
        self.number(offset, size).map(u64::from)
    }

    /// For the code at `pc`: where its run of like functions starts and ends, their word, and where the
    /// list of their exception tables starts and ends. Code is counted from the Mach-O header.
    fn find(self, pc: u64) -> Option<([u64; 2], u32, [u64; 2])> {
        let (common, common_count, index) = (self.offset(4, 4)?, self.offset(8, 4)?, self.offset(20, 4)?);
        // The index ends with an entry that only marks the end of the code.
        let entry = index + 12 * last_up_to(pc, self.offset(24, 4)?, |n| self.offset(index + 12 * n, 4))?;
        let (base, page) = (self.offset(entry, 4)?, self.offset(entry + 4, 4).filter(|&page| page != 0)?);
        let (kind, entries, count) =
            (self.word(page)?, page + self.offset(page + 4, 2)?, self.offset(page + 6, 2)?);
        let start = |n: u64| match kind {
            _ if n == count => self.offset(entry + 12, 4),
            REGULAR_PAGE => self.offset(entries + 8 * n, 4),
            COMPRESSED_PAGE => Some(base + self.offset(entries + 4 * n, 3)?),
            _ => None,
        };
        let n = last_up_to(pc, count, start)?;
        let word = match (kind, self.offset(entries + 4 * n + 3, 1)?) {
            (REGULAR_PAGE, _) => self.word(entries + 8 * n + 4),
            (_, choice) if choice < common_count => self.word(common + 4 * choice),
            (_, choice) => self.word(page + self.offset(page + 8, 2)? + 4 * (choice - common_count)),
        };
        Some(([start(n)?, start(n + 1)?], word?, [self.offset(entry + 8, 4)?, self.offset(entry + 20, 4)?]))
    }

    fn exception_table(self, [first, end]: [u64; 2], function: u64) -> Option<u64> {
        let entry =
            first + 8 * last_up_to(function, end.checked_sub(first)? / 8, |n| self.offset(first + 8 * n, 4))?;
        self.offset(entry + 4, 4).filter(|_| self.offset(entry, 4) == Some(function))
    }
}

/// The index of the last of `count` rising keys that is at most `wanted`.
fn last_up_to(wanted: u64, count: u64, key: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let (mut low, mut high) = (0, count);
    while low < high {
        let middle = low.midpoint(high);
        if key(middle)? <= wanted { low = middle + 1 } else { high = middle }
    }
    low.checked_sub(1)
}

pub(super) fn row(module: &Module, pc: FileAddress) -> Option<TableRow> {
    let header = module.mach_header()?;
    let table = Table(module.section_data("__TEXT.__unwind_info")?.bytes);
    let ([start, end], word, exception_tables) =
        table.find(pc - header).filter(|_| table.word(0) == Some(1))?;
    // The linker merges neighbours that have the same word, and lets the last run on over other sections.
    let section = &module.section_at(pc).filter(|_| !module.is_stub_code(pc))?.range;
    let run = section.start.max(header + start)..section.end.min(header + end);
    let function = Some(module.binary.function_within(run, pc)).filter(|function| function.contains(&pc))?;
    let plan = match module.arch() {
        Arch::X86_64 => x86_64(word, |offset| Table(module.bytes_at(function.start)?).word(offset.into()))?,
        _ => arm64(word)?,
    };
    let exception_table = table.exception_table(exception_tables, function.start - header);
    let exception_table =
        exception_table.filter(|_| word & HAS_EXCEPTION_TABLE != 0).map(|offset| header + offset);
    Some(TableRow { plan, range: function.clone(), function, exception_table })
}

/// `saved` gives each register with how many words under the canonical frame address it is.
fn plan(cfa: Formula, return_address: u16, saved: impl IntoIterator<Item = (u16, i64)>) -> Plan {
    let rules = saved.into_iter().map(|(register, depth)| (register, Rule::At(Formula::Cfa(-8 * depth))));
    Plan {
        source: PlanSource::CompactUnwind,
        cfa,
        return_address,
        rules: rules.collect(),
        is_signal_frame: false,
    }
}

fn field(word: u32, lowest: u32, width: u32) -> i64 {
    (word >> lowest & ((1 << width) - 1)).into()
}

fn arm64(word: u32) -> Option<Plan> {
    const FP: u16 = 29;
    const LR: u16 = 30;
    const SP: u16 = 31;
    /// Each bit, and the first of the pair of registers that it stands for: x19 to x28, then d8 to d15.
    const PAIRS: [(u32, u16); 9] =
        [(0, 19), (1, 21), (2, 23), (3, 25), (4, 27), (8, 72), (9, 74), (10, 76), (11, 78)];
    let (cfa, record) = match field(word, 24, 4) {
        2 => (Formula::Register(SP, 16 * field(word, 12, 12)), &[][..]),
        4 => (Formula::Register(FP, 16), &[LR, FP][..]),
        _ => return None,
    };
    let pairs =
        PAIRS.into_iter().filter(|(bit, _)| word >> bit & 1 != 0).flat_map(|(_, first)| [first, first + 1]);
    Some(plan(cfa, LR, record.iter().copied().chain(pairs).zip(1..)))
}

/// `code` reads the 32 bits at an offset in the function.
fn x86_64(word: u32, code: impl Fn(u32) -> Option<u32>) -> Option<Plan> {
    const RBP: u16 = 6;
    const RSP: u16 = 7;
    const RIP: u16 = 16;
    /// rbx, r12 to r15 and rbp, which the word numbers from 1.
    const SAVED: [u16; 6] = [3, 12, 13, 14, 15, RBP];
    let size = match field(word, 24, 4) {
        1 => {
            let slot = |n: i64| {
                let number = usize::try_from(field(word, 3 * n as u32, 3) - 1).ok()?;
                Some((*SAVED.get(number)?, 2 + field(word, 16, 8) - n))
            };
            let saved = [(RIP, 1), (RBP, 2)].into_iter().chain((0..5).filter_map(slot));
            return Some(plan(Formula::Register(RBP, 16), RIP, saved));
        }
        2 => 8 * field(word, 16, 8),
        // The frame is too large for the word, which points at the instruction that makes it.
        3 => i64::from(code(field(word, 16, 8) as u32)?) + 8 * field(word, 13, 3),
        _ => return None,
    };
    // The order of the pushes is one number, each digit of which picks among the registers that are left.
    let (count, mut order, mut left) = (field(word, 10, 3).min(6), field(word, 0, 10), SAVED.to_vec());
    let mut saved = vec![(RIP, 1)];
    for n in 0..count {
        let weight: i64 = (n + 1..count).map(|later| 6 - later).product();
        let choice = Some((order / weight) as usize).filter(|&choice| choice < left.len())?;
        saved.push((left.remove(choice), 1 + count - n));
        order %= weight;
    }
    Some(plan(Formula::Register(RSP, size), RIP, saved))
}
