//! Line tables.
//!
//! CodeView gives inlined code the line of the outermost call, and each inlined call has a table of its
//! own. The model has one table with the innermost line, so those of the calls are laid over the unit's.

use std::collections::BTreeMap;

use scry_target_api::FileAddress;

use crate::{
    AddressRange, LineRow, SourcePosition, StepHint,
    codeview::{CodeView, records::Cursor, unit::UnitRef},
    paths::PathPattern,
};

const LINES_SUBSECTION: u32 = 0xf2;
const ALWAYS_STEP_INTO: u32 = 0xfe_efee;
const NEVER_STEP_INTO: u32 = 0xf0_0f00;

#[derive(Clone)]
pub(in crate::codeview) struct Row {
    pub range: AddressRange,
    pub file: u32,
    pub line: u32,
    pub column: u16,
    pub is_statement: bool,
    pub hint: Option<StepHint>,
}

impl Row {
    pub(super) fn new(range: AddressRange, file: u32, line: u32, column: u16) -> Row {
        let (line, hint) = match line {
            ALWAYS_STEP_INTO => (0, Some(StepHint::Through)),
            NEVER_STEP_INTO => (0, Some(StepHint::Over)),
            _ => (line, None),
        };
        Row { range, file, line, column, is_statement: true, hint }
    }
}

/// A unit's rows by address, with empty ones before the one that has their instruction.
pub(in crate::codeview) struct LineTable {
    /// As the functions themselves see their code.
    pub outermost: Vec<Row>,
    innermost: Vec<Row>,
}

/// Those of some rows that start in `range`, and one that reaches into it.
pub(super) fn rows_in<'a>(rows: &'a [Row], range: &AddressRange) -> &'a [Row] {
    let first = rows.partition_point(|row| row.range.start < range.start);
    let reaches_in = rows[..first].last().is_some_and(|row| row.range.end > range.start);
    let rest = &rows[first - usize::from(reaches_in)..];
    &rest[..rest.partition_point(|row| row.range.start < range.end)]
}

impl<'a> UnitRef<'a> {
    pub(super) fn lines(self) -> &'a LineTable {
        self.state.lines.get_or_init(|| {
            let read = |table| self.read_rows(table).or_else(|| self.warn_damaged("lines"));
            let mut outermost: Vec<_> =
                self.subsections(LINES_SUBSECTION).filter_map(read).flatten().collect();
            outermost.sort_by_key(|row| (row.range.start, !row.range.is_empty()));
            let mut layers = Layers::default();
            outermost.iter().for_each(|row| layers.add(row.clone()));
            for procedure in &self.outline().procedures {
                let sites =
                    self.site_records(procedure).filter_map(|record| self.inline_site(procedure, record));
                sites.flat_map(|site| site.rows).for_each(|row| layers.add(row));
            }
            LineTable { outermost, innermost: layers.flatten() }
        })
    }

    /// The rows of one run of code, which come in a block for each file.
    fn read_rows(self, mut table: Cursor<'_>) -> Option<Vec<Row>> {
        let (start, has_columns, size) =
            (self.pdb.read_address(&mut table)?, table.u16()? & 1 != 0, table.u32()?);
        let Some(start) = start else { return Some(Vec::new()) };
        let (mut rows, end) = (Vec::new(), start + u64::from(size));
        while let Some(file) = table.u32() {
            let (count, size) = (table.u32()? as usize, table.u32()? as usize);
            let mut columns = table.take(size.checked_sub(12)?)?;
            let mut lines = columns.take(count * 8)?;
            while let Some((offset, line)) = lines.u32().zip(lines.u32()) {
                let column = if has_columns { columns.u32()? as u16 } else { 0 };
                // The top bit should mark statements, but LLVM never sets it.
                rows.push(Row::new(
                    (start + u64::from(offset)).min(end)..end,
                    file,
                    line & 0xff_ffff,
                    column,
                ));
            }
        }
        rows.retain(|row| !row.range.is_empty());
        rows.sort_by_key(|row| row.range.start);
        for index in 1..rows.len() {
            rows[index - 1].range.end = rows[index].range.start;
        }
        Some(rows)
    }

    pub(super) fn position(self, row: &Row) -> Option<SourcePosition> {
        Some(SourcePosition { file: self.source_file(row.file)?, line: row.line, column: row.column.into() })
    }

    fn line_row(self, row: &Row) -> Option<LineRow> {
        let (range, position) = (row.range.clone(), self.position(row)?);
        Some(LineRow { range, position, is_statement: row.is_statement, hint: row.hint })
    }
}

/// Rows that cover those added before them.
#[derive(Default)]
struct Layers {
    visible: BTreeMap<FileAddress, Row>,
    /// The statements that begin where another does, at which a user may still want to stop.
    covered: Vec<Row>,
}

impl Layers {
    fn add(&mut self, row: Row) {
        let AddressRange { start, end } = row.range;
        if start == end {
            return self.covered.push(row);
        }
        self.split(start);
        self.split(end);
        while let Some((&at, _)) = self.visible.range(start..end).next() {
            let under = self.visible.remove(&at).filter(|under| at == start && under.is_statement);
            self.covered.extend(under.map(|under| Row { range: start..start, ..under }));
        }
        self.visible.insert(start, row);
    }

    /// Makes a row end at `address`, if one runs across it.
    fn split(&mut self, address: FileAddress) {
        if let Some((_, row)) = self.visible.range_mut(..address).next_back()
            && row.range.end > address
        {
            let rest = Row { range: address..row.range.end, is_statement: false, ..row.clone() };
            row.range.end = address;
            self.visible.insert(address, rest);
        }
    }

    fn flatten(self) -> Vec<Row> {
        let mut rows = self.covered;
        rows.retain(|row| self.visible.contains_key(&row.range.start));
        rows.extend(self.visible.into_values());
        rows.sort_by_key(|row| row.range.start);
        rows
    }
}

impl CodeView {
    pub(in crate::codeview) fn row_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        let unit = self.unit_at(address)?;
        let rows = &unit.lines().innermost;
        let (before, after) = rows.split_at(rows.partition_point(|row| row.range.start <= address));
        let mut found = before.last().filter(|row| row.range.contains(&address))?.clone();
        // A function that is written on one line has one row, in which a stop after the prologue must start a statement.
        let entry = self.procedure_at(address).map(|(_, function)| function.entry());
        if let Some(body) = entry
            .filter(|&entry| entry == found.range.start && !is_widened)
            .and_then(|entry| self.prologue_end(entry))
            && found.range.contains(&body)
        {
            found.range = if address < body { found.range.start..body } else { body..found.range.end };
        }
        if is_widened {
            let line = (found.file, found.line, found.hint);
            let has_code = |row: &&Row| !row.range.is_empty();
            let is_same = |row: &&Row| (row.file, row.line, row.hint) == line;
            // Functions that are written on one line may lie side by side.
            let part = self.procedure_at(address).and_then(|(_, function)| {
                function.parts.iter().map(|(part, _)| part).find(|part| part.contains(&address))
            });
            let is_near = |row: &&Row| part.is_some_and(|part| part.contains(&row.range.start));
            let is_piece = |row: &&Row| is_same(row) && is_near(row);
            let first = before.iter().rev().filter(has_code).take_while(is_piece).last();
            let last = after.iter().filter(has_code).take_while(is_piece).last();
            found.range = first.unwrap_or(&found).range.start..last.unwrap_or(&found).range.end;
        }
        unit.line_row(&found)
    }

    pub(in crate::codeview) fn rows_in(&self, range: AddressRange) -> Vec<LineRow> {
        let mut units: Vec<_> =
            self.contributions.overlapping(range.clone()).map(|&(_, unit)| unit).collect();
        units.sort_unstable();
        units.dedup();
        let mut found = Vec::new();
        for unit in units.into_iter().filter_map(|index| self.unit(index)) {
            found
                .extend(rows_in(&unit.lines().innermost, &range).iter().filter_map(|row| unit.line_row(row)));
        }
        found.sort_by_key(|row| row.range.start);
        found
    }

    /// The rows of the matching files that `is_wanted` accepts, by address.
    pub(in crate::codeview) fn rows_of(
        &self,
        pattern: &PathPattern,
        is_wanted: impl Fn(&Row) -> bool,
    ) -> Vec<LineRow> {
        let mut found = Vec::new();
        for unit in self.all_units() {
            let files = unit.files_matching(Some(pattern));
            let rows = if files.is_empty() { &[][..] } else { &unit.lines().innermost };
            let wanted = rows.iter().filter(|row| files.contains(&row.file) && is_wanted(row));
            found.extend(wanted.filter_map(|row| unit.line_row(row)));
        }
        found.sort_by_key(|row| row.range.start);
        found
    }
}
