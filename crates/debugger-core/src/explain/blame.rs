//! Which expression of a frame's statement is behind a bad address.
//!
//! Any number of pointers may be null, so it is not enough that one leads to the address. The statement must also
//! use it in the way that faulted, and have nothing that Scry cannot read which might have done the same.

use std::collections::HashSet;

use scry_expr_eval::Value;
use scry_symbols::TypeKind;
use scry_target_api::LoadAddress;

use super::paths::Path;
use super::statement::{Statement, target_of, value_of};
use crate::{Access, Debugger, FrameId, Scope};

/// Linux maps nothing below this, so that a null pointer with an offset still faults.
const NULL_AREA: u64 = 0x1_0000;
/// How far past a pointer that it was given a library is taken to reach.
const LIBRARY_REACH: u64 = 256;

/// The access that faulted.
pub(super) struct Fault<'a> {
    /// Whether it may have been to an object, given that object's address and size.
    pub(super) is_hit: &'a dyn Fn(LoadAddress, u64) -> bool,
    pub(super) direction: Option<Access>,
    /// False if it was in a library that the statement called.
    pub(super) is_direct: bool,
}

/// A pointer that leads to the bad address.
pub(super) struct Culprit {
    /// The expression that goes through it.
    pub(super) access: Option<String>,
    /// `p is null`
    pub(super) state: String,
    pub(super) is_null: bool,
}

#[derive(Default)]
pub(super) struct Blame {
    pub(super) culprits: Vec<Culprit>,
    /// Whether something that cannot be read might be the cause instead.
    pub(super) is_in_doubt: bool,
}

impl Culprit {
    fn new(pointer: &str, verb: &str, value: LoadAddress) -> Culprit {
        let shown = if value.0 == 0 { "null".to_owned() } else { value.to_string() };
        Culprit { access: None, state: format!("{pointer} {verb} {shown}"), is_null: value.0 == 0 }
    }
}

impl Blame {
    /// Only a null pointer can match by chance.
    fn new(mut culprits: Vec<Culprit>, has_unknowns: bool) -> Blame {
        let mut seen = HashSet::new();
        culprits.retain(|culprit| seen.insert(culprit.state.replace(['(', ')'], "")));
        Blame { is_in_doubt: has_unknowns && culprits.iter().all(|it| it.is_null), culprits }
    }

    /// `p is null and q is null`
    pub(super) fn cause(&self) -> Option<String> {
        let states: Vec<_> = self.culprits.iter().map(|culprit| culprit.state.as_str()).collect();
        (!states.is_empty()).then(|| states.join(" and "))
    }
}

/// What one step of a path has to do with a fault.
enum Finding {
    Culprit(Culprit),
    Innocent,
    Unknown,
}

fn examine(scope: &mut Scope<'_>, statement: &Statement, path: &Path, fault: &Fault<'_>) -> Finding {
    let Some(base) = path.base.clone().map(|base| &statement.text[base]) else { return Finding::Innocent };
    if path.step == "("
        || path.before == "&" && path.is_whole() && fault.is_direct
        || statement.guards(base, path)
    {
        return Finding::Innocent;
    }
    let access = statement.text_of(path);
    let extent = |value: Value| Some((value.address()?, value.ty().size()?.max(1)));
    // A method is reached through its whole object.
    let object = value_of(scope, access).and_then(extent).filter(|_| path.after != "(");
    let judge = |culprit: Culprit, (start, size)| match (fault.is_hit)(start, size) {
        true => Finding::Culprit(Culprit { access: Some(access.to_owned()), ..culprit }),
        false => Finding::Innocent,
    };
    if let Some((value, size)) = target_of(scope, base) {
        // The pointer of `*p++` may have moved on already.
        if path.step == "*" && path.after == "++" && !(fault.is_hit)(value, size) {
            return judge(Culprit::new(base, "was", value - size), (value - size, size));
        }
        // A bit-field has no address of its own, nor has a member of what an empty smart pointer holds.
        return judge(Culprit::new(base, "is", value), object.unwrap_or((value, size)));
    }
    // This sees through a reference.
    let holder = target_of(scope, &format!("&{base}"));
    match (holder, object) {
        (Some(whole @ (LoadAddress(0), _)), _) if !base.contains(['.', '>', '[', '*']) => {
            judge(Culprit::new(&format!("&{base}"), "is", whole.0), object.unwrap_or(whole))
        }
        (Some((start, size)), Some(object)) if object.0 - start >= size && is_array(scope, base) => {
            let index = (object.0 - start) as i64 / object.1 as i64;
            // A length of 0 or 1 stands for any.
            let length = Some(size / object.1).filter(|&length| length > 1);
            let limit = length.map(|length| format!(" and {base} has {length} elements")).unwrap_or_default();
            judge(
                Culprit { access: None, state: format!("the index is {index}{limit}"), is_null: false },
                object,
            )
        }
        (_, None) if path.step != "." => Finding::Unknown,
        _ => Finding::Innocent,
    }
}

fn is_array(scope: &mut Scope<'_>, text: &str) -> bool {
    value_of(scope, text).is_some_and(|it| matches!(it.ty().stripped().kind(), TypeKind::Array(_)))
}

/// Keeps those that pass a test, unless none does.
fn prefer<T>(items: &mut Vec<T>, test: impl Fn(&T) -> bool) {
    if items.iter().any(&test) {
        items.retain(test);
    }
}

impl Debugger {
    /// The pointers through which a frame's statement reaches what a fault hit.
    pub(super) fn dereferenced(&mut self, frame: FrameId, fault: &Fault<'_>) -> Blame {
        let statement = self.statement_of(frame);
        let Ok(mut scope) = self.scope(Some(frame)) else { return Blame::default() };
        let (mut found, mut unknown) = (Vec::new(), Vec::new());
        for path in &statement.paths {
            match examine(&mut scope, &statement, path, fault) {
                Finding::Culprit(culprit) => found.push((path, culprit)),
                Finding::Unknown => unknown.push(path),
                Finding::Innocent => {}
            }
        }
        // What comes after the bad link of a chain was never reached.
        let follows = |later: &Path, path: &Path| {
            later.whole.start <= path.whole.start && path.whole.end <= later.whole.end
        };
        unknown.retain(|later| !found.iter().any(|(path, _)| follows(later, path)));
        match fault.direction {
            Some(Access::Read) => prefer(&mut found, |(path, _)| !path.is_assigned()),
            Some(_) => prefer(&mut found, |(path, _)| path.is_assigned()),
            None => {}
        }
        let is_at_spot = |path: &Path| statement.spot.is_some_and(|spot| path.whole.contains(&spot));
        prefer(&mut found, |(path, _)| is_at_spot(path));
        let is_pointed_out = found.iter().any(|(path, _)| is_at_spot(path));
        let has_unknowns = unknown.iter().any(|path| !is_pointed_out || is_at_spot(path));
        let culprits: Vec<_> = found.into_iter().map(|(_, culprit)| culprit).collect();
        if let Some((this, size)) = target_of(&mut scope, "this").filter(|_| culprits.is_empty()) {
            let culprit = (fault.is_hit)(this, size).then(|| Culprit::new("this", "is", this));
            return Blame::new(culprit.into_iter().collect(), false);
        }
        Blame::new(culprits, has_unknowns)
    }

    /// The pointers that a frame's statement hands to a macro or a library, which lead near to what a fault hit.
    pub(super) fn handed_over(&mut self, frame: FrameId, fault: &Fault<'_>) -> Blame {
        let statement = self.statement_of(frame);
        let Ok(mut scope) = self.scope(Some(frame)) else { return Blame::default() };
        let used =
            statement.names().filter(|path| path.is_operand() && (path.is_argument() || !fault.is_direct));
        let mut names: Vec<_> = used.map(|path| statement.text_of(path).to_owned()).collect();
        names.retain(|name| !matches!(name.as_str(), "NULL" | "nullptr"));
        // Capitals are most likely a macro for a number.
        let mut arguments =
            statement.names().filter(|path| path.is_argument()).map(|path| statement.text_of(path));
        let has_unknowns =
            arguments.any(|text| text.contains(char::is_lowercase) && value_of(&mut scope, text).is_none());
        if statement.text.is_empty() {
            names = scope.arguments().into_iter().map(|(name, _)| name).collect();
        }
        let culprit = |name: String| {
            let (value, _) = target_of(&mut scope, &name)?;
            let reach = if value.0 == 0 { NULL_AREA } else { LIBRARY_REACH };
            (fault.is_hit)(value, reach).then(|| Culprit::new(&name, "is", value))
        };
        Blame::new(names.into_iter().filter_map(culprit).collect(), has_unknowns || statement.text.is_empty())
    }

    /// The pointers that a frame's statement calls, and that lead to `pc`.
    pub(super) fn called_pointers(&mut self, frame: FrameId, pc: LoadAddress) -> Option<String> {
        let statement = self.statement_of(frame);
        let mut scope = self.scope(Some(frame)).ok()?;
        let culprit = |path: &Path| {
            let text = statement.text_of(path);
            let text = text.strip_prefix("(*").and_then(|inner| inner.strip_suffix(')')).unwrap_or(text);
            let (value, _) = target_of(&mut scope, text).filter(|_| !statement.guards(text, path))?;
            (value == pc).then(|| Culprit::new(text, "is", value))
        };
        Blame::new(
            statement.paths.iter().filter(|path| path.after == "(").filter_map(culprit).collect(),
            false,
        )
        .cause()
    }
}
