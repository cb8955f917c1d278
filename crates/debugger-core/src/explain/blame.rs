//! Which expression of a frame's line is behind an address or a number.

use scry_expr_eval::{CompileOptions, Program, Value};
use scry_symbols::TypeKind;
use scry_target_api::LoadAddress;

use super::paths::{Path, paths};
use crate::{Debugger, FrameId, Scope};

/// How many lines before a frame's own may be part of its statement.
const LONGEST_STATEMENT: u32 = 4;
/// Linux maps nothing below this, so that a null pointer with an offset still faults.
pub(super) const NULL_AREA: u64 = 0x1_0000;

/// The statement that a frame is running.
pub(super) struct Statement {
    text: String,
    /// Where in the text the compiler says that the frame is.
    spot: Option<usize>,
    paths: Vec<Path>,
}

/// An expression that reaches memory through a pointer.
pub(super) struct Culprit {
    pub(super) access: Option<String>,
    pub(super) pointer: String,
    pub(super) value: LoadAddress,
}

fn value_of(scope: &mut Scope<'_>, text: &str) -> Option<Value> {
    Program::compile(scope, text, CompileOptions { pure: true, statements: false }).ok()?.run(scope).ok()
}

/// Where the pointer, or the smart pointer, that `text` names leads to, and the size of what is there.
fn target_of(scope: &mut Scope<'_>, text: &str) -> Option<(LoadAddress, u64)> {
    let mut value = value_of(scope, text)?;
    if value.is_aggregate() {
        value = value_of(scope, &format!("({text}).get()"))?;
    }
    let TypeKind::Pointer(target) = value.ty().stripped().kind().clone() else { return None };
    Some((LoadAddress(value.to_integer(scope).ok()? as u64), target.size().unwrap_or(1).max(1)))
}

impl Statement {
    /// The expressions that are not mere numbers, with their values.
    pub(super) fn values(&self, scope: &mut Scope<'_>) -> Vec<(String, Value)> {
        let texts = self.paths.iter().map(|path| &self.text[path.whole.clone()]);
        let named =
            texts.filter(|text| !text.starts_with(|first: char| first.is_ascii_digit() || first == '('));
        named.filter_map(|text| Some((text.to_owned(), value_of(scope, text)?))).collect()
    }

    /// The divisors, with their values where those can be had.
    pub(super) fn divisors(&self, scope: &mut Scope<'_>) -> Vec<(String, Option<i128>)> {
        let texts =
            self.paths.iter().filter(|path| path.is_divisor).map(|path| &self.text[path.whole.clone()]);
        texts
            .map(|text| (text.to_owned(), value_of(scope, text).and_then(|it| it.to_integer(scope).ok())))
            .collect()
    }

    /// The steps through a pointer that come to an object which `is_hit`, given its address and size.
    fn culprits(&self, scope: &mut Scope<'_>, is_hit: &dyn Fn(LoadAddress, u64) -> bool) -> Vec<Culprit> {
        let mut found = Vec::new();
        for path in &self.paths {
            let Some(base) = path.base.clone() else { continue };
            let (access, pointer) = (&self.text[path.whole.clone()], &self.text[base]);
            let Some((value, size)) = target_of(scope, pointer) else { continue };
            // A bit-field has no address of its own, nor has a member of what an empty smart pointer holds.
            let object = value_of(scope, access).and_then(|it| Some((it.address()?, it.ty().size()?.max(1))));
            let (start, size) = object.unwrap_or((value, size));
            if is_hit(start, size) {
                let is_at_spot = self.spot.is_some_and(|spot| path.whole.contains(&spot));
                found.push((
                    is_at_spot,
                    Culprit { access: Some(access.into()), pointer: pointer.into(), value },
                ));
            }
        }
        if found.iter().filter(|(is_at_spot, _)| *is_at_spot).count() == 1 {
            found.retain(|(is_at_spot, _)| *is_at_spot);
        }
        found.into_iter().map(|(_, culprit)| culprit).collect()
    }
}

impl Debugger {
    /// Empty if the source is not at hand.
    pub(super) fn statement_of(&mut self, frame: FrameId) -> Statement {
        let position = self.frame(frame).ok().and_then(|frame| frame.position().cloned());
        let source = position.as_ref().and_then(|at| self.source_text(&at.file).ok());
        let (mut text, mut spot) = (String::new(), None);
        if let Some((at, source)) = position.zip(source) {
            let code = |number| {
                source.line(number).unwrap_or_default().split("//").next().unwrap_or_default().trim_end()
            };
            let goes_on =
                |&number: &u32| !code(number).ends_with([';', '{', '}', ':']) && !code(number).is_empty();
            let first = (1..at.line).rev().take(LONGEST_STATEMENT as usize).take_while(goes_on).last();
            (first.unwrap_or(at.line)..at.line).for_each(|number| text.extend([code(number).trim_start()]));
            let own = source.line(at.line).unwrap_or_default();
            let indent = own.len() - own.trim_start().len();
            spot = (at.column as usize).checked_sub(indent + 1).map(|column| text.len() + column);
            text.push_str(own.trim_start());
        }
        Statement { paths: paths(&text), text, spot }
    }

    /// The pointers through which a frame's statement reaches an object that `is_hit`.
    pub(super) fn dereferenced(
        &mut self,
        frame: FrameId,
        is_hit: &dyn Fn(LoadAddress, u64) -> bool,
    ) -> Vec<Culprit> {
        let statement = self.statement_of(frame);
        let Ok(mut scope) = self.scope(Some(frame)) else { return Vec::new() };
        let mut found = statement.culprits(&mut scope, is_hit);
        let unnamed = |pointer: &str, value| Culprit { access: None, pointer: pointer.to_owned(), value };
        if let Some((this, size)) = target_of(&mut scope, "this").filter(|_| found.is_empty()) {
            found.extend(is_hit(this, size).then(|| unnamed("this", this)));
        }
        without_repeats(found)
    }

    /// The pointers that a frame's statement names, or failing its source all its variables, whose values are `wanted`.
    pub(super) fn pointers_in(
        &mut self,
        frame: FrameId,
        wanted: &dyn Fn(LoadAddress) -> bool,
    ) -> Vec<Culprit> {
        let statement = self.statement_of(frame);
        let Ok(mut scope) = self.scope(Some(frame)) else { return Vec::new() };
        let mut names: Vec<_> = statement.values(&mut scope).into_iter().map(|(text, _)| text).collect();
        if statement.text.is_empty() {
            names = scope.arguments().into_iter().map(|(name, _)| name).collect();
        }
        names.retain(|name| !matches!(name.as_str(), "NULL" | "nullptr"));
        let pointer = |pointer: String| {
            let (value, _) = target_of(&mut scope, &pointer).filter(|&(value, _)| wanted(value))?;
            Some(Culprit { access: None, pointer, value })
        };
        without_repeats(names.into_iter().filter_map(pointer).collect())
    }
}

fn without_repeats(mut culprits: Vec<Culprit>) -> Vec<Culprit> {
    let mut seen = std::collections::HashSet::new();
    culprits.retain(|culprit| seen.insert(culprit.pointer.trim_matches(['(', ')']).to_owned()));
    culprits
}
