//! The names that begin with `$`, other than registers: the value history and convenience variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use scry_expr_eval::{self as expr, Context, Value};
use scry_symbols::{CompositeKind, Encoding, Field, Language, Members, Type};
use scry_target_api::TargetDescription;

use super::Scope;
use crate::Debugger;

/// What expressions keep from one to the next.
#[derive(Default)]
pub(crate) struct State {
    history: Vec<Value>,
    pub(super) variables: BTreeMap<String, Value>,
    /// The language that the user chose over the frame's own.
    pub(super) language: Option<Language>,
    pub(super) usual_machine: Option<Arc<TargetDescription>>,
}

impl Debugger {
    /// How many values the history holds.
    pub fn history_length(&self) -> usize {
        self.eval.history.len()
    }

    /// The names of the convenience variables that have been set, without their `$`.
    pub fn convenience_names(&self) -> Vec<String> {
        self.eval.variables.keys().cloned().collect()
    }

    /// The language that expressions are read in whatever the frame, if there is one.
    pub fn chosen_language(&self) -> Option<Language> {
        self.eval.language
    }

    /// Has expressions read in one language, or with `None` in that of their frame.
    pub fn choose_language(&mut self, language: Option<Language>) {
        self.eval.language = language;
    }
}

impl Scope<'_> {
    /// Adds a value to the history as it is now, and returns its number.
    pub fn record(&mut self, value: &Value) -> expr::Result<usize> {
        let value = value.frozen(self)?;
        self.debugger.eval.history.push(value);
        Ok(self.debugger.eval.history.len())
    }

    pub(super) fn dollar_value(&mut self, name: &str) -> expr::Result<Value> {
        let state = &self.debugger.eval;
        let back = match (name, name.parse::<usize>()) {
            ("" | "0", _) => 0,
            ("$", _) => 1,
            (_, Ok(number)) => state
                .history
                .len()
                .checked_sub(number)
                .ok_or_else(|| expr::Error::new(format!("History has not yet reached ${number}.")))?,
            _ => match name.strip_prefix('$').and_then(|count| count.parse().ok()) {
                Some(count) => count,
                None => return self.convenience_variable(name),
            },
        };
        match state.history.iter().rev().nth(back) {
            Some(value) => Ok(value.clone()),
            None if back == 0 => Ok(Value::void()),
            None => Err(expr::Error::new(format!("History does not go back to $${back}."))),
        }
    }

    fn convenience_variable(&mut self, name: &str) -> expr::Result<Value> {
        let thread = self.frame.map(|frame| frame.thread).or(self.debugger.selected_thread());
        Ok(match (name, thread) {
            ("_thread" | "_gthread", _) => Value::int(self, thread.map_or(0, |thread| thread.0.into())),
            ("_inferior", _) => Value::int(self, 1),
            ("_siginfo", Some(thread)) => {
                let id = self.debugger.target.thread(thread)?.id;
                let mut bytes = self.debugger.target.link()?.0.signal_info(id)?;
                bytes.resize(SIGINFO_SIZE as usize, 0);
                Value::from_bytes(siginfo_type(self.target().arch.pointer_size() as u64), bytes)
            }
            _ => {
                let variable = self.debugger.eval.variables.get(name).cloned();
                variable.or_else(|| self.debugger.peripheral_value(name)).unwrap_or_else(Value::void)
            }
        })
    }
}

const SIGINFO_SIZE: u64 = 128;

/// A structure or a union, laid out as C would.
fn laid_out(kind: CompositeKind, name: Option<&str>, members: &[(&str, &Type)]) -> Type {
    let (mut fields, mut size, mut alignment) = (Vec::new(), 0u64, 1);
    for &(name, ty) in members {
        let offset = if kind == CompositeKind::Union { 0 } else { size.next_multiple_of(ty.alignment()) };
        fields.push(Field::new(name, ty.clone(), offset));
        size = size.max(offset + ty.size().unwrap_or(0));
        alignment = alignment.max(ty.alignment());
    }
    Type::composite(kind, name, size.next_multiple_of(alignment), Members { fields, ..Members::default() })
}

/// Linux's `siginfo_t`, which a program's debug information seldom has.
fn siginfo_type(word: u64) -> Type {
    let structure = |members: &[(&str, &Type)]| laid_out(CompositeKind::Struct, None, members);
    let (int, unsigned) =
        (&Type::base("int", Encoding::Signed, 4), &Type::base("unsigned int", Encoding::Unsigned, 4));
    let (long, pointer) = (&Type::base("long", Encoding::Signed, word), &Type::void().pointer(word));
    let sigval =
        &laid_out(CompositeKind::Union, Some("sigval"), &[("sival_int", int), ("sival_ptr", pointer)]);
    let (pid, uid) = (("si_pid", int), ("si_uid", unsigned));
    let details = [
        ("_pad", &int.array((SIGINFO_SIZE - 12u64.next_multiple_of(word)) / 4)),
        ("_kill", &structure(&[pid, uid])),
        ("_timer", &structure(&[("si_tid", int), ("si_overrun", int), ("si_sigval", sigval)])),
        ("_rt", &structure(&[pid, uid, ("si_sigval", sigval)])),
        ("_sigchld", &structure(&[pid, uid, ("si_status", int), ("si_utime", long), ("si_stime", long)])),
        ("_sigfault", &structure(&[("si_addr", pointer)])),
        ("_sigpoll", &structure(&[("si_band", long), ("si_fd", int)])),
        ("_sigsys", &structure(&[("_call_addr", pointer), ("_syscall", int), ("_arch", unsigned)])),
    ];
    let details = &laid_out(CompositeKind::Union, None, &details);
    structure(&[("si_signo", int), ("si_errno", int), ("si_code", int), ("_sifields", details)])
}
