//! Inlined calls, whose annotations are a small program that lists their code line by line.

use rustc_hash::FxHashMap;

use super::lines::Row;
use crate::codeview::{
    kinds::*,
    records::{Cursor, Record},
    unit::{Procedure, UnitRef},
};

const INLINEES_SUBSECTION: u32 = 0xf6;

pub(super) struct InlineSite {
    /// The id of the function called.
    pub callee: u32,
    /// Its lines. That of a call which is inlined in turn covers the code of the call.
    pub rows: Vec<Row>,
}

impl<'a> UnitRef<'a> {
    /// The file and the line at which each function that is inlined here starts.
    pub(in crate::codeview) fn inlinees(self) -> &'a FxHashMap<u32, (u32, u32)> {
        self.state.inlinees.get_or_init(|| {
            let entries = self.subsections(INLINEES_SUBSECTION).flat_map(|mut table| {
                let lists_other_files = table.u32() == Some(1);
                std::iter::from_fn(move || {
                    let entry = (table.u32()?, (table.u32()?, table.u32()?));
                    let others = if lists_other_files { table.u32()? } else { 0 };
                    table.take(others as usize * 4).map(|_| entry)
                })
            });
            entries.collect()
        })
    }

    pub(super) fn inline_site(self, procedure: &Procedure, record: Record<'_>) -> Option<InlineSite> {
        let mut body = record.body.after(8)?;
        let callee = body.u32()?;
        let annotations = body.after(if record.kind == S_INLINESITE2 { 4 } else { 0 })?;
        // Without the line that it counts from, the code of a call belongs to no line.
        let start = self.inlinees().get(&callee).copied();
        let mut rows = run(annotations, procedure, start.unwrap_or_default())
            .or_else(|| self.warn_damaged("inlined calls"))?;
        rows.retain(|row| {
            !row.range.is_empty() && procedure.parts.iter().any(|(part, _)| part.contains(&row.range.start))
        });
        if start.is_none() {
            rows.iter_mut().for_each(|row| row.line = 0);
        }
        Some(InlineSite { callee, rows })
    }

    /// The inlined calls in a function, each after the one that it is in.
    pub(in crate::codeview) fn site_records(
        self,
        procedure: &'a Procedure,
    ) -> impl Iterator<Item = Record<'a>> {
        procedure.parts.iter().flat_map(move |&(_, offset)| {
            let mut depth = 0usize;
            let inside = self.symbols_from(offset).take_while(move |record| {
                depth = (depth + usize::from(opens_scope(record.kind)))
                    .saturating_sub(closes_scope(record.kind).into());
                depth > 0
            });
            inside.filter(|record| matches!(record.kind, S_INLINESITE | S_INLINESITE2))
        })
    }
}

fn run(mut program: Cursor<'_>, procedure: &Procedure, (mut file, mut line): (u32, u32)) -> Option<Vec<Row>> {
    let (mut part, mut offset, mut column, mut is_statement) = (&procedure.parts[0].0, 0u64, 0, true);
    // The last row is open until it is given a length or another begins.
    let (mut rows, mut is_open) = (Vec::<Row>::new(), false);
    // Zeros pad the record.
    while let Some(operation) = compressed(&mut program).filter(|&operation| operation != 0) {
        let operand = compressed(&mut program)?;
        let mut length = None;
        match operation {
            1 => offset = operand.into(),
            2 => (part, is_open) = (&procedure.parts.get(operand as usize)?.0, false),
            3 => offset += u64::from(operand),
            4 => {
                if let Some(row) = rows.last_mut().filter(|_| std::mem::take(&mut is_open)) {
                    row.range.end = (row.range.start + u64::from(operand)).min(part.end);
                }
                offset += u64::from(operand);
            }
            5 => file = operand,
            6 => line = line.wrapping_add_signed(signed(operand)),
            8 => is_statement = operand != 0,
            9 => column = operand as u16,
            // These say where a statement ends.
            7 | 10 | 13 => {}
            11 => {
                offset += u64::from(operand & 0xf);
                line = line.wrapping_add_signed(signed(operand >> 4));
            }
            12 => {
                offset += u64::from(compressed(&mut program)?);
                length = Some(u64::from(operand));
            }
            _ => return None,
        }
        if matches!(operation, 3 | 11 | 12) {
            let start = part.start + offset;
            if let Some(row) = rows.last_mut().filter(|_| is_open) {
                row.range.end = start.min(part.end);
            }
            let range = start..(start + length.unwrap_or(0)).min(part.end);
            rows.push(Row { is_statement, ..Row::new(range, file, line, column) });
            is_open = length.is_none();
        }
    }
    Some(rows)
}

/// A number whose top bits say whether it takes one, two or four bytes.
fn compressed(program: &mut Cursor<'_>) -> Option<u32> {
    let (first, more) = match program.u8()? {
        first @ ..0x80 => (first, 0),
        first @ ..0xc0 => (first & 0x3f, 1),
        first @ ..0xe0 => (first & 0x1f, 3),
        _ => return None,
    };
    Some(program.take(more)?.0.iter().fold(first.into(), |number, &byte| number << 8 | u32::from(byte)))
}

/// The lowest bit is the sign.
fn signed(operand: u32) -> i32 {
    let size = (operand >> 1) as i32;
    if operand & 1 == 0 { size } else { -size }
}
