//! Line tables.

use std::fmt::Display;

use gimli::{ColumnType, DebugLine, DebugLineOffset, IncompleteLineProgram, constants::*};
use scry_target_api::FileAddress;

use super::{Dwarf, file::SectionId, unit::UnitRef};
use crate::{
    AddressRange, Function, LineRow, ScopeId, SourcePosition, debug_info::keep_lowest_line, file::Reader,
    paths::PathPattern,
};

/// A unit's rows by address. Each sequence of them ends with one that is `END`.
pub(super) type LineTable = Vec<Row>;

#[derive(Clone, Copy)]
pub(super) struct Row {
    address: FileAddress,
    line: u32,
    file: u32,
    column: u16,
    flags: u8,
}

const STATEMENT: u8 = 1;
const PROLOGUE_END: u8 = 2;
const END: u8 = 4;

/// The sequence for one `part` of the code that `rows` describe, which the linker put at `linked`.
fn moved_rows(rows: &[Row], part: &AddressRange, linked: FileAddress) -> Vec<Row> {
    let after_start = rows.partition_point(|row| row.address <= part.start);
    let first = rows.partition_point(|row| row.address < part.start).min(after_start.saturating_sub(1));
    let rows = &rows[first..];
    let end = rows.first().map(|&row| Row { address: part.end, flags: END, ..row });
    let moved = |row: Row| Row { address: linked + (row.address.max(part.start) - part.start), ..row };
    rows.iter().copied().take_while(|row| row.address < part.end).chain(end).map(moved).collect()
}

impl<'a> UnitRef<'a> {
    pub(super) fn line_program(self) -> Option<IncompleteLineProgram<Reader<'a>>> {
        let offset = self.root_die()?.attribute(DW_AT_stmt_list)?.offset()?;
        let section = DebugLine::from(self.file.reader(SectionId::Line, self.header.contributions.lines));
        let program = section.program(DebugLineOffset(offset), self.header.encoding.address_size, None, None);
        program.inspect_err(|error| self.warn_of_line_table(offset, error)).ok()
    }

    fn warn_of_line_table(self, offset: usize, reason: &dyn Display) {
        self.file.warn(format!("the line table at {offset:#x} is corrupt: {reason}"));
    }

    fn lines(self) -> &'a [Row] {
        self.header.lines.get_or_init(|| self.read_lines())
    }

    fn read_lines(self) -> LineTable {
        let Some(mut program) = self.line_program().map(IncompleteLineProgram::rows) else {
            return Vec::new();
        };
        let (mut rows, mut sequences, mut start) = (Vec::<Row>::new(), Vec::new(), 0);
        let offset = program.header().offset().0;
        let warn = |reason: &dyn Display| self.warn_of_line_table(offset, reason);
        while let Ok(Some((_, row))) = program.next_row().inspect_err(|error| warn(error)) {
            let address = FileAddress(row.address());
            let column = match row.column() {
                ColumnType::Column(column) => column.get().try_into().unwrap_or(0),
                ColumnType::LeftEdge => 0,
            };
            let flags = u8::from(row.is_stmt()) * STATEMENT + u8::from(row.prologue_end()) * PROLOGUE_END;
            let (line, file) = (row.line().map_or(0, |line| line.get() as u32), row.file_index() as u32);
            if !row.end_sequence() {
                rows.push(Row { address, line, file, column, flags });
                continue;
            }
            // Rows at the very end describe no instruction, and would be taken for the next function's.
            while rows.len() > start && rows.pop_if(|last| last.address >= address).is_some() {}
            if let Some(placements) = &self.dwarf.placements {
                let written = rows.split_off(start);
                for (part, linked) in
                    placements.within(written.first().map_or(address, |it| it.address)..address)
                {
                    rows.extend(moved_rows(&written, &part, linked));
                    sequences.push(std::mem::replace(&mut start, rows.len())..rows.len());
                }
            } else if rows
                .get(start)
                .is_some_and(|first| self.dwarf.has_live_functions(&(first.address..address)))
            {
                rows.push(Row { address, line, file, column, flags: END });
                sequences.push(start..rows.len());
                start = rows.len();
            }
            rows.truncate(start);
        }
        if rows.len() > start {
            warn(&"its last lines have no end, and are ignored");
        }
        sequences.sort_by_key(|sequence| rows[sequence.start].address);
        let mut sorted = Vec::<Row>::with_capacity(start);
        for sequence in sequences {
            // Folded functions share their code, and the first description of it is kept.
            if sorted.last().is_none_or(|last| last.address <= rows[sequence.start].address) {
                sorted.extend_from_slice(&rows[sequence]);
            }
        }
        sorted
    }

    fn line_row(self, index: usize) -> Option<LineRow> {
        let &[row, next] = self.lines().get(index..)?.first_chunk().filter(|[row, _]| row.flags != END)?;
        let file = self.source_file(row.file.into())?;
        let position = SourcePosition { file, line: row.line, column: row.column.into() };
        Some(LineRow {
            range: row.address..next.address,
            position,
            is_statement: row.flags & STATEMENT != 0,
            hint: None,
        })
    }

    /// The index of the row that covers `address`, and the row that best says where it is.
    fn row_at(self, address: FileAddress) -> Option<(usize, LineRow)> {
        let rows = self.lines();
        let covering = rows.partition_point(|row| row.address <= address).checked_sub(1)?;
        let instruction = self.line_row(covering)?;
        let here = (0..covering).rev().take_while(|&index| rows[index].address == address);
        let statements = here.filter(|&index| rows[index].flags & STATEMENT != 0 && rows[index].line != 0);
        let mut statements = statements.filter_map(|index| self.line_row(index)).peekable();
        if instruction.is_statement && instruction.position.line != 0 || statements.peek().is_none() {
            return Some((covering, instruction));
        }
        // A program stopped where statements begin is at the last of them, whatever the instruction is for.
        // But gcc also lists those of callers, and of inlined calls that left no instruction.
        let Some(function) = self.dwarf.function_at(address) else {
            return Some((covering, statements.next()?));
        };
        let frames = function.inline_chain(address);
        let is_in = |row: &LineRow, frames: &[ScopeId]| {
            let holder = holder_of(&function, &row.position);
            frames.iter().any(|&frame| holder == function.subprogram_of(frame).declared_at.as_ref())
        };
        let mut is_statement = false;
        for statement in statements {
            if is_in(&statement, &frames[..1]) {
                return Some((covering, statement));
            }
            is_statement |= is_in(&statement, &frames);
        }
        Some((covering, LineRow { is_statement, ..instruction }))
    }

    /// The indices of the rows that start in `range`, and of one that reaches into it.
    fn rows_in(self, range: &AddressRange) -> std::ops::Range<usize> {
        let rows = self.lines();
        let first = rows.partition_point(|row| row.address < range.start);
        let is_mid_row = rows.get(first).is_some_and(|row| row.address > range.start);
        first.saturating_sub(is_mid_row.into())..rows.partition_point(|row| row.address < range.end)
    }
}

/// The start of the source function, of those whose code is in `function`, that holds a line.
fn holder_of<'a>(function: &'a Function, position: &SourcePosition) -> Option<&'a SourcePosition> {
    let callees = function.scopes().filter_map(|(_, scope)| Some(&scope.inlined.as_ref()?.callee));
    let starts = callees.chain([&function.subprogram]).filter_map(|source| source.declared_at.as_ref());
    let before = starts.filter(|start| start.line <= position.line && start.file.path == position.file.path);
    before.max_by_key(|start| start.line)
}

impl Dwarf {
    pub(crate) fn line_at(&self, address: FileAddress, is_widened: bool) -> Option<LineRow> {
        self.units_in(address..address + 1).find_map(|unit| {
            let (rows, (covering, best)) = (unit.lines(), unit.row_at(address)?);
            let (mut first, mut end) = (covering, covering + 1);
            if is_widened {
                let is_same = |row: &&Row| {
                    row.flags != END
                        && row.line == best.position.line
                        && unit.source_file(row.file.into()).is_some_and(|file| file == best.position.file)
                };
                first -= rows[..covering].iter().rev().take_while(is_same).count();
                end += rows[end..].iter().take_while(is_same).count();
            }
            Some(LineRow { range: rows[first].address..rows.get(end)?.address, ..best })
        })
    }

    pub(crate) fn lines_in(&self, range: AddressRange) -> Vec<LineRow> {
        let mut found: Vec<LineRow> = Vec::new();
        for unit in self.units_in(range.clone()) {
            let is_first_for = |row: &LineRow| self.unit_at(row.range.start).is_some_and(|u| u.id == unit.id);
            found.extend(unit.rows_in(&range).filter_map(|index| unit.line_row(index)).filter(is_first_for));
        }
        found.sort_by_key(|row| row.range.start);
        found
    }

    /// The first address in `range` that the compiler marked as the end of a prologue.
    pub(crate) fn marked_prologue_end(&self, range: AddressRange) -> Option<FileAddress> {
        let unit = self.unit_at(range.start)?;
        let rows = unit.lines().get(unit.rows_in(&range))?;
        rows.iter()
            .find(|row| row.flags & PROLOGUE_END != 0 && row.address >= range.start)
            .map(|row| row.address)
    }

    /// Every row of the matching files, by address.
    pub(crate) fn lines_of(&self, pattern: &PathPattern) -> Vec<LineRow> {
        let mut found = Vec::new();
        for (id, files) in self.files_matching(pattern).iter() {
            let Some(unit) = self.unit(*id) else { continue };
            let rows = unit.lines().iter().enumerate().filter(|(_, row)| files.contains(&row.file));
            found.extend(rows.filter_map(|(index, _)| unit.line_row(index)));
        }
        found.sort_by_key(|row| row.range.start);
        found
    }

    /// The statements of the first line, at or after `line`, that has any in a matching file.
    pub(crate) fn statements_from(&self, pattern: &PathPattern, line: u32) -> Vec<LineRow> {
        let matches = self.files_matching(pattern);
        let units: Vec<_> = matches.iter().map(|&(id, _)| id).collect();
        let mut found = self.map_units(&units, &|unit| {
            let ((_, files), rows) = (&matches[units.partition_point(|&id| id < unit.id)], unit.lines());
            let is_wanted =
                |row: &Row| row.flags & STATEMENT != 0 && row.line >= line && files.contains(&row.file);
            let best = rows.iter().filter(|row| is_wanted(row)).map(|row| row.line).min();
            let indices = (0..rows.len()).filter(|&i| Some(rows[i].line) == best && is_wanted(&rows[i]));
            indices.filter_map(|index| unit.line_row(index)).collect()
        });
        keep_lowest_line(&mut found);
        found.sort_by_key(|row| row.range.start);
        found
    }
}
