//! From a line of source to the places to stop for it.

use std::{collections::HashSet, path::Path, sync::Arc};

use rustc_hash::FxHashMap;
use scry_target_api::FileAddress;

use super::Module;
use super::async_bodies::resumes_await;
use crate::{CodeLocation, Function, LineRow, ScopeId, SourcePosition, paths::PathPattern};

/// Where a statement of the line begins.
struct Start {
    address: FileAddress,
    position: SourcePosition,
}

impl Module {
    /// Where to stop for the first line, at or after `line`, that has code: once in each function,
    /// inlined copy and separate block that has any, and in each copy that an optimiser made.
    pub fn find_line(&self, path: &Path, line: u32) -> Vec<CodeLocation> {
        self.find_line_avoiding(path, line, &|_| HashSet::new())
    }

    /// The same, but in the instructions that `unusual` gives for a function only if the line has no others there.
    pub fn find_line_avoiding(
        &self,
        path: &Path,
        line: u32,
        unusual: &dyn Fn(&Function) -> HashSet<FileAddress>,
    ) -> Vec<CodeLocation> {
        let Some(info) = self.debug_info() else { return Vec::new() };
        let (mut locations, mut frames) = (Vec::new(), FxHashMap::default());
        for LineRow { range, position, .. } in info.statements_from(&PathPattern::new(path), line.max(1)) {
            let Some(function) = self.function_at(range.start) else {
                locations.push(self.bare_location(range.start, Some(position)));
                continue;
            };
            let (address, frame, position) = earlier_inlined_call(&function, &position, line)
                .unwrap_or_else(|| (range.start, frame_of_line(&function, range.start, &position), position));
            let (_, starts) = frames.entry((function.entry, frame)).or_insert((function, Vec::new()));
            starts.push(Start { address, position });
        }
        // Without its function's scopes, a line gets one place in each symbol.
        locations.dedup_by_key(|location| location.entry);
        for ((_, frame), (function, mut starts)) in frames {
            // A cold part may lie below the rest of its function, and yet does not come first.
            starts.sort_by_key(|start| start.address - function.entry);
            // The code that resumes an `.await` comes first too, and is not how the line is reached.
            if !starts.iter().all(|start| resumes_await(&function, start.address, &start.position)) {
                starts.retain(|start| !resumes_await(&function, start.address, &start.position));
            }
            let unusual = if starts.len() > 1 { unusual(&function) } else { HashSet::new() };
            if !starts.iter().all(|start| unusual.contains(&start.address)) {
                starts.retain(|start| !unusual.contains(&start.address));
            }
            locations.extend(self.choose_starts(&function, frame, &starts));
        }
        locations.sort_by_key(|location| (location.address, location.frame));
        locations.dedup_by_key(|location| location.address);
        locations
    }

    /// Those of a frame's statements on one line at which the program can arrive from other lines.
    fn choose_starts(&self, function: &Arc<Function>, frame: ScopeId, starts: &[Start]) -> Vec<CodeLocation> {
        let (opening, first) = (self.start_of(function, frame), &starts[0]);
        let is_copy = |start: &Start| start.position == first.position;
        let has_copies =
            starts[1..].iter().any(is_copy) && self.marks_each_execution(function, &first.position);
        let is_nested = |a, b| function.ancestors(a).any(|outer| outer == b);
        let (mut locations, mut blocks) = (Vec::new(), Vec::new());
        for start in starts {
            let (address, block) = (start.address, function.visible_scopes(start.address, frame)[0]);
            let is_new_block =
                !blocks.iter().any(|&other| is_nested(block, other) || is_nested(other, block));
            if is_new_block || (has_copies && is_copy(start)) {
                blocks.push(block);
                locations.push(match (opening.entry..opening.address).contains(&address) {
                    true => opening.clone(),
                    false => {
                        CodeLocation { address, position: Some(start.position.clone()), ..opening.clone() }
                    }
                });
            }
        }
        locations
    }

    /// Whether every row at `position` is a whole copy of one statement, as in an unrolled loop.
    /// An optimising gcc marks exactly where statements begin, but all those of a macro share a position.
    fn marks_each_execution(&self, function: &Function, position: &SourcePosition) -> bool {
        // The opening brace is repeated at the start of a function's cold part.
        let is_opening = || {
            self.lines_in(function.entry..function.entry + 1)
                .first()
                .is_some_and(|row| row.position == *position)
        };
        let is_macro = || {
            let mut rows: Vec<_> = function.ranges().iter().flat_map(|r| self.lines_in(r.clone())).collect();
            rows.retain(|row| row.is_statement && row.position.file == position.file);
            rows.windows(2).any(|pair| pair.iter().all(|row| row.position == *position))
        };
        function.is_optimized
            && function.unit.producer.starts_with("GNU")
            && position.column != 0
            && !is_opening()
            && !is_macro()
    }
}

/// The frame at `address` whose source holds `position`. A caller's statement can begin at the same
/// instruction as a call that is inlined into it.
fn frame_of_line(function: &Function, address: FileAddress, position: &SourcePosition) -> ScopeId {
    let chain = function.inline_chain(address);
    let lines_before = |&frame: &ScopeId| {
        let start = function.subprogram_of(frame).declared_at.as_ref();
        start
            .filter(|start| start.file.path == position.file.path)
            .and_then(|s| position.line.checked_sub(s.line))
    };
    chain.iter().copied().min_by_key(|frame| lines_before(frame).unwrap_or(u32::MAX)).unwrap_or(ScopeId::BODY)
}

/// clang gives no row to a line that holds only an inlined call. This finds such a call between the
/// line asked for and the one found, with the caller's frame.
fn earlier_inlined_call(
    function: &Function,
    found: &SourcePosition,
    wanted: u32,
) -> Option<(FileAddress, ScopeId, SourcePosition)> {
    let calls = function.scopes().filter(|_| wanted < found.line).filter_map(|(_, scope)| {
        let (call, caller) = (scope.inlined.as_ref()?, function.frame_of(scope.parent?));
        let at = call.called_at.as_ref().filter(|at| (wanted..found.line).contains(&at.line))?;
        (at.file.path == found.file.path).then(|| (call.entry, caller, at.clone()))
    });
    let calls: Vec<_> = calls.collect();
    // With several copies of the caller in one function, the rows alone tell them apart.
    let is_one_copy = calls.iter().all(|call| call.1 == calls[0].1);
    calls.into_iter().filter(|_| is_one_copy).min_by_key(|(address, _, at)| (at.line, *address))
}
