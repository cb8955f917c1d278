//! Inlined calls that rustc has run together.
//!
//! LLVM tells inlined calls apart by their line and column, and rustc gives no columns on Windows. So all the
//! calls of one line get one record, which names the first and has the code and the variables of all.

use std::collections::BTreeSet;

use super::{
    inline_sites::InlineSite,
    lines::Row,
    scopes::{Draft, overlaps},
    variables::{Local, Reader},
};
use crate::{
    AddressRange, Language,
    codeview::{types::Prototype, unit::UnitRef},
};

/// From one function's last statement, over a brace and a heading, to the next one's first.
const LINES_BETWEEN_BODIES: u32 = 3;

/// Takes out of `call` what belongs to other functions than the one that its site names.
pub(super) fn split_off<'a>(
    unit: UnitRef<'_>,
    reader: &Reader<'_>,
    site: &InlineSite,
    prototype: &Prototype,
    call: &mut Draft<'a>,
) -> Option<Draft<'a>> {
    let types = || prototype.this.iter().chain(&prototype.parameters);
    let is_foreign = |local: &Local<'_>| !types().any(|&ty| reader.is_given_as(local, ty));
    let parameters = || call.locals.iter().filter(|local| local.is_parameter);
    // Lines alone prove nothing, since those of a macro are elsewhere too.
    if reader.viewpoint.language != Language::Rust
        || parameters().count() <= types().count() && !parameters().any(is_foreign)
    {
        return None;
    }
    let &(file, first) = unit.inlinees().get(&site.callee)?;
    // The first row is the named function's. Nothing says where that ends, but the next cannot start at once.
    let mut last = site.rows.first().filter(|row| row.file == file).map_or(first, |row| row.line.max(first));
    let lines: BTreeSet<_> = site.rows.iter().filter(|row| row.file == file).map(|row| row.line).collect();
    for line in lines {
        if (last..last.saturating_add(LINES_BETWEEN_BODIES)).contains(&line) {
            last = line;
        }
    }
    let is_own = |row: &&Row| row.file == file && (first..=last).contains(&row.line);
    let code = |rows: Vec<&Row>| rows.into_iter().map(|row| row.range.clone()).collect::<Vec<AddressRange>>();
    let (own, others) = site.rows.iter().partition(is_own);
    let (own, others) = (code(own), code(others));
    if others.is_empty() {
        return None;
    }
    let is_theirs = |local: &mut Local<'_>| match local.extent() {
        _ if local.is_parameter && is_foreign(local) => true,
        Some(extent) => overlaps(&extent, &others) && !overlaps(&extent, &own),
        None => false,
    };
    let locals = call.locals.extract_if(.., is_theirs).collect();
    let children = call.children.extract_if(.., |child| !overlaps(&child.ranges, &own)).collect();
    call.ranges = own;
    Some(Draft { ranges: others, locals, children, ..Draft::default() })
}
