//! Lowering functions, with their blocks and the calls that were inlined into them.

use std::sync::Arc;

use scry_target_api::FileAddress;

use super::{
    Spot,
    lines::{Row, rows_in},
    merged_sites::split_off,
    scopes::{Draft, MAX_DEPTH},
    variables::{Form, Frame, Reader},
};
use crate::{
    AddressRange, Function, InlinedCall, Language, ScopeId, SourcePosition, Subprogram, TypeKind, cached,
    codeview::{
        CodeView,
        kinds::*,
        records::{Record, Records},
        spelling::source_name,
        unit::{Procedure, UnitRef, import},
    },
    names::{Component, function_name, split},
    range_map::merged,
    unwind::Prologue,
};

const UNKNOWN_CALLEE: &str = "??";

impl CodeView {
    pub(in crate::codeview) fn function(&self, address: FileAddress) -> Option<Arc<Function>> {
        let (unit, procedure) = self.procedure_at(address)?;
        let lower = || unit.function(procedure).or_else(|| unit.warn_damaged("symbols")).map(Arc::new);
        cached(&self.functions, procedure.entry(), lower)
    }

    /// Where a function has its parameters in their places.
    pub(in crate::codeview) fn prologue_end(&self, entry: FileAddress) -> Option<FileAddress> {
        let (function, (unit, procedure)) = (self.function(entry)?, self.procedure_at(entry)?);
        let rows = rows_in(&unit.lines().outermost, &procedure.parts[0].0);
        let first_line = rows.iter().find(|row| row.line != 0).map(|row| row.range.start);
        if function.is_optimized && first_line == Some(entry) && unit.is_from_llvm() {
            // What is on the stack has no home until then. Microsoft's compiler may branch before its prologue.
            return Prologue::of(&self.binary, entry).map(|prologue| prologue.end);
        } else if function.is_optimized || first_line != Some(entry) {
            return first_line
                .filter(|&start| start != entry && rows.first().is_some_and(|row| row.hint.is_some()));
        }
        let parameters =
            function.scope(ScopeId::BODY).variables.iter().filter(|variable| variable.is_parameter);
        let known_from =
            parameters.filter_map(|parameter| Some(parameter.location.ranges()?.first()?.start)).max();
        let second_row =
            rows.iter().find(|row| row.range.start > entry && row.line != 0).map(|row| row.range.start);
        // Microsoft's compiler checks the stack after its prologue. LLVM gives one line only one row.
        if unit.is_from_llvm() { known_from.or(second_row) } else { second_row.max(known_from) }
    }
}

impl<'a> UnitRef<'a> {
    /// The name in a function's record.
    pub(in crate::codeview) fn procedure_name(self, procedure: &Procedure) -> Option<String> {
        let name = self.symbols_from(procedure.parts[0].1).next()?.body.after(35)?.text()?;
        Some(source_name(&name, self.description().language))
    }

    fn function(self, procedure: &'a Procedure) -> Option<Function> {
        let ((code, offset), entry) = (procedure.parts[0].clone(), procedure.entry());
        let record = self.symbols_from(offset).next()?;
        let mut header = record.body.after(16)?;
        let (body_start, body_end, ty) = (header.u32()?, header.u32()?, header.u32()?);
        let cold = procedure.parts[1..].iter().map(|(range, _)| range.clone());
        // The end is the epilogue's first instruction, before which the frame is still whole.
        let hot = entry + u64::from(body_start)..(entry + (u64::from(body_end) + 1)).min(code.end);
        let frame = Frame {
            flags: frame_flags(self.symbols_from(offset)).unwrap_or(0),
            depth: Prologue::of(&self.pdb.binary, entry).and_then(|prologue| prologue.depth),
            body: (body_end > 0).then(|| cold.chain([hot]).collect()),
        };
        let builder = Builder {
            unit: self,
            procedure,
            reader: Reader {
                pdb: self.pdb,
                viewpoint: self.viewpoint(),
                frame,
                is_from_llvm: self.is_from_llvm(),
            },
        };
        let mut body = Draft {
            ranges: merged(procedure.parts.iter().map(|(range, _)| range.clone()).collect()),
            ..Draft::default()
        };
        for (range, offset) in &procedure.parts {
            let mut records = self.symbols_from(*offset);
            records.next();
            builder.read_scope(&mut records, &mut body, rows_in(&self.lines().outermost, range), 0);
        }
        let prototype = self.pdb.prototype(ty).unwrap_or_default();
        let has_all_parameters = builder.reader.has_all_parameters(&body.locals, &prototype);
        builder.reader.mark_parameters(&mut body.locals, &prototype);
        let is_optimized = builder.reader.frame.is_optimized() || body.has_register_variables(self.pdb);
        let rows = rows_in(&self.lines().outermost, &code);
        let after_prologue = rows.iter().map(|row| row.range.start).find(|&start| start > entry);
        let after_prologue = after_prologue.or_else(|| Some(body.locals.first()?.extent()?[0].start));
        body.restore_blocks(&[after_prologue.unwrap_or(entry)..code.end], is_optimized, 0);
        let has_self = body.locals.first().is_some_and(|first| first.name == "self");
        let mut scopes = Vec::new();
        body.finish(&builder.reader, is_optimized, None, &mut scopes);

        let first = rows.iter().find(|row| row.line != 0);
        let opening = rows
            .iter()
            .filter(|row| row.line != 0 && Some(row.file) == first.map(|first| first.file))
            .min_by_key(|row| row.line);
        let name = self.procedure_name(procedure)?;
        let linkage_name = self.pdb.public_name(entry, &name).filter(|linkage_name| *linkage_name != name);
        let mut subprogram = Subprogram {
            is_external: record.kind == S_GPROC32,
            ..self.subprogram(&name, linkage_name, ty, opening.and_then(|row| self.position(row)))
        };
        // DWARF marks a function from which LLVM has taken a parameter, and CodeView does not.
        if is_optimized && self.is_from_llvm() && !subprogram.is_external && !has_all_parameters {
            subprogram.ty = self.pdb.changed_function_type(&prototype, self.viewpoint());
        }
        if has_self && let Some(name) = method_name(&subprogram) {
            subprogram.qualified_name = name;
        }
        Some(Function {
            subprogram: Arc::new(subprogram),
            unit: self.description().clone(),
            entry,
            frame_base: Spot::CfaOffset(0).into(),
            is_optimized,
            call_sites: Vec::new(),
            lists_all_tail_calls: false,
            scopes,
        })
    }

    fn subprogram(
        self,
        qualified: &str,
        linkage_name: Option<String>,
        ty: u32,
        declared_at: Option<SourcePosition>,
    ) -> Subprogram {
        let (viewpoint, parts) = (self.viewpoint(), split(qualified));
        let mut path: Vec<_> = parts.iter().map(|&part| part.to_owned()).collect();
        let name = path.pop().unwrap_or_default();
        let class = self.pdb.prototype(ty).and_then(|prototype| prototype.class);
        Subprogram {
            qualified_name: function_name(&path, &name, linkage_name.as_deref()),
            components: parts.into_iter().map(|part| Component::named(part).into_owned()).collect(),
            name,
            path,
            linkage_name,
            ty: self.pdb.type_at(ty, viewpoint),
            class: class.map(|class| self.pdb.type_at(class, viewpoint)),
            declared_at,
            language: viewpoint.language,
            is_external: false,
            is_artificial: false,
        }
    }

    /// The function with this id, as the calls that were inlined here know it.
    fn callee(self, id: u32, ty: u32, name: &str) -> Arc<Subprogram> {
        cached(&self.state.callees, id, || {
            let start = self.inlinees().get(&id).and_then(|&(file, line)| {
                Some(SourcePosition { file: self.source_file(file)?, line, column: 0 })
            });
            Arc::new(self.subprogram(&source_name(name, self.description().language), None, ty, start))
        })
    }
}

/// The flags of the `S_FRAMEPROC` of the function that `records` start with, which may come after its blocks.
fn frame_flags(records: Records<'_>) -> Option<u32> {
    let mut inside = records.skip(1).take_while(|record| !matches!(record.kind, S_GPROC32 | S_LPROC32));
    inside.find(|record| record.kind == S_FRAMEPROC)?.body.after(22)?.u32()
}

/// A PDB has no linker's name for most Rust methods, so only `self` tells whose `impl` block one is in.
fn method_name(method: &Subprogram) -> Option<String> {
    let is_numbered = method.path.last()?.starts_with("{impl#") && method.qualified_name.contains("{impl#");
    let TypeKind::Function(signature) = method.ty.kind() else { return None };
    let receiver =
        signature.parameters.first().filter(|_| is_numbered && method.language == Language::Rust)?;
    let owner = if let TypeKind::Pointer(owner) = receiver.kind() { owner } else { receiver };
    Some(format!("<{}>::{}", owner.qualified_name()?, method.name))
}

struct Builder<'a> {
    unit: UnitRef<'a>,
    procedure: &'a Procedure,
    reader: Reader<'a>,
}

impl<'a> Builder<'a> {
    /// Reads up to the record that ends `scope`. `rows` are the lines of the function that it is written in.
    fn read_scope(&self, records: &mut Records<'a>, scope: &mut Draft<'a>, rows: &[Row], depth: usize) {
        let mut takes_homes = false;
        while let Some(record) = records.next().filter(|record| !closes_scope(record.kind)) {
            match record.kind {
                S_DEFRANGE..=S_DEFRANGE_REGISTER_REL | S_DEFRANGE_REGISTER_REL_INDIR => {
                    if let Some(local) = scope.locals.last_mut().filter(|_| takes_homes) {
                        self.reader.add_home(local, record).or_else(|| self.unit.warn_damaged("symbols"));
                    }
                }
                // The homes that follow are those of a file's variable, while this function has it in hand.
                S_FILESTATIC => takes_homes = false,
                S_UDT => scope.types.extend(self.unit.pdb.named_type(record, self.reader.viewpoint)),
                S_UNAMESPACE => scope.imports.extend(import(record.body)),
                kind if opens_scope(kind) => {
                    if depth >= MAX_DEPTH
                        || self.read_child(record, records, scope, rows, depth + 1).is_none()
                    {
                        skip_scope(records);
                    }
                }
                kind => {
                    let local = self.reader.local(record);
                    if local.is_some() || kind == S_LOCAL {
                        takes_homes = local.as_ref().is_some_and(|local| local.form == Form::Ranged);
                    }
                    scope.locals.extend(local);
                }
            }
        }
    }

    /// Reads the scope that `record` opens, unless it has to be skipped.
    fn read_child(
        &self,
        record: Record<'a>,
        records: &mut Records<'a>,
        parent: &mut Draft<'a>,
        rows: &[Row],
        depth: usize,
    ) -> Option<()> {
        let mut child = Draft::default();
        match record.kind {
            S_BLOCK32 => {
                let mut body = record.body.after(8)?;
                let (size, start) = (body.u32()?, self.unit.pdb.read_address(&mut body)??);
                child.ranges.push(start..start + u64::from(size));
                self.read_scope(records, &mut child, rows, depth);
            }
            S_INLINESITE | S_INLINESITE2 => {
                let mut site = self.unit.inline_site(self.procedure, record)?;
                let (name, ty) = self.unit.pdb.function_id(site.callee)?;
                site.rows.sort_by_key(|row| row.range.start);
                child.ranges = site.rows.iter().map(|row| row.range.clone()).collect();
                self.read_scope(records, &mut child, &site.rows, depth);
                let prototype = self.unit.pdb.prototype(ty).unwrap_or_default();
                if let Some(mut other) = split_off(self.unit, &self.reader, &site, &prototype, &mut child) {
                    other.inlined = self.call(self.unit.callee(0, 0, UNKNOWN_CALLEE), &other, rows);
                    add_child(parent, other, depth);
                }
                self.reader.mark_parameters(&mut child.locals, &prototype);
                child.inlined = self.call(self.unit.callee(site.callee, ty, &name), &child, rows);
            }
            _ => return None,
        }
        add_child(parent, child, depth);
        Some(())
    }

    /// No record says where a call is written, but its code has that line among the `rows` of the caller.
    fn call(&self, callee: Arc<Subprogram>, code: &Draft<'_>, rows: &[Row]) -> Option<InlinedCall> {
        let entry = code.ranges.iter().map(|range| range.start).min()?;
        let before = &rows[..rows.partition_point(|row| row.range.start <= entry)];
        let called_at = before.last().or(rows.first()).and_then(|row| self.unit.position(row));
        Some(InlinedCall { callee, called_at, entry })
    }
}

fn add_child<'a>(parent: &mut Draft<'a>, mut child: Draft<'a>, depth: usize) {
    child.ranges = merged(child.ranges);
    // Microsoft's compiler may leave the code of an inner call out of the call around it.
    if depth > 1 {
        parent.ranges.extend_from_slice(&child.ranges);
    }
    if child.ranges.iter().any(|range: &AddressRange| !range.is_empty()) {
        parent.children.push(child);
    }
}

fn skip_scope(records: &mut Records<'_>) {
    let mut depth = 1usize;
    while depth > 0
        && let Some(record) = records.next()
    {
        depth = depth + usize::from(opens_scope(record.kind)) - usize::from(closes_scope(record.kind));
    }
}
