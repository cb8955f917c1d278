//! Expressions that are checked once and run many times.

use std::ops::Range;
use std::rc::Rc;

use scry_symbols::Type;
use scry_target_api::{LoadAddress, Term};

use crate::check::Checker;
use crate::executor::execute;
use crate::interpret::Interpreter;
use crate::ir::Node;
use crate::syntax;
use crate::syntax::ast::{CastKind, ExprKind};
use crate::types::{self, TypeExt, members};
use crate::{Context, ErrorKind, Result, Value, Variable, Whereabouts};

/// How to read and run some text.
#[derive(Clone, Copy, Debug, Default)]
pub struct CompileOptions {
    /// Refuse assignments and calls, as a hover must.
    pub pure: bool,
    /// Accept C statements. The last expression is the result.
    pub statements: bool,
}

/// An expression bound to the scope that it was compiled in. It may run in any frame at that scope.
///
/// It holds load addresses, so compile it again when modules move.
#[derive(Clone)]
pub struct Program {
    text: String,
    options: CompileOptions,
    /// Absent if a type in it depends on a value, so that it is checked anew at each run.
    code: Option<Rc<Node>>,
    uses_frame: bool,
}

/// One run of a [`Program`], and what it depended on.
#[derive(Debug)]
pub struct Trace {
    /// The result, frozen.
    pub value: Result<Value>,
    /// The memory that was read, sorted and merged. After a failure it is what was read until then.
    pub memory: Vec<Range<LoadAddress>>,
    /// Whether a register was read, which hardware cannot watch.
    pub read_registers: bool,
}

/// The type that some text names or has.
#[derive(Clone, Debug)]
pub struct Typed {
    /// The type.
    pub ty: Type,
    /// Whether the text is the type's name.
    pub named: bool,
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Program").field(&self.text).finish()
    }
}

fn lower(checker: &mut Checker<'_>, text: &str, options: CompileOptions) -> Result<Node> {
    if options.statements {
        let statements = checker.parse(text, syntax::statements)?;
        checker.block(&statements)
    } else {
        let expr = checker.parse(text, syntax::expression)?;
        checker.expression(&expr)
    }
}

impl Program {
    /// Resolves the names in `text` and checks its types. This needs a scope, but no process.
    pub fn compile(cx: &mut dyn Context, text: &str, options: CompileOptions) -> Result<Program> {
        let mut checker = Checker::new(cx);
        let code = match lower(&mut checker, text, options) {
            Ok(node) => (!checker.peeked).then(|| Rc::new(node)),
            Err(error)
                if checker.peeked
                    && !matches!(
                        error.kind(),
                        ErrorKind::Syntax | ErrorKind::UnknownName | ErrorKind::Cancelled
                    ) =>
            {
                None
            }
            Err(error) => return Err(error),
        };
        Ok(Program { text: text.to_owned(), options, code, uses_frame: checker.uses_frame })
    }

    /// The text that it was compiled from.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether it names a local, a member of `this` or a register, and so means something only in its frame.
    pub fn uses_frame(&self) -> bool {
        self.uses_frame
    }

    fn code(&self, cx: &mut dyn Context) -> Result<Rc<Node>> {
        match &self.code {
            Some(code) => Ok(Rc::clone(code)),
            None => lower(&mut Checker::new(cx), &self.text, self.options).map(Rc::new),
        }
    }

    /// Runs it.
    pub fn run(&self, cx: &mut dyn Context) -> Result<Value> {
        let code = self.code(cx)?;
        execute(cx, &code, self.options)
    }

    /// Runs it as a condition.
    pub fn holds(&self, cx: &mut dyn Context) -> Result<bool> {
        self.run(cx)?.is_true(cx)
    }

    /// It as a condition that a target can test, if it is pure and made of integers. `locate` says where
    /// variables are at the instruction that it is for.
    pub fn term(
        &self,
        cx: &mut dyn Context,
        locate: &dyn Fn(&Variable) -> Option<Whereabouts>,
    ) -> Option<Term> {
        crate::term::lower(cx, self.code.as_ref()?, locate)
    }

    /// Runs it, and notes what a watchpoint must watch to see it change.
    pub fn run_traced(&self, cx: &mut dyn Context) -> Trace {
        cx.trace_reads();
        let mut read_registers = false;
        let value = self.code(cx).and_then(|code| {
            let mut interpreter = Interpreter::new(cx, self.options.pure);
            let value = interpreter.run(&code);
            read_registers = interpreter.read_registers;
            value?.referent(cx)?.frozen(cx)
        });
        let mut memory = cx.take_reads();
        memory.retain(|range| !range.is_empty());
        memory.sort_by_key(|range| range.start);
        memory.dedup_by(|next, kept| {
            let touching = next.start <= kept.end;
            if touching {
                kept.end = kept.end.max(next.end);
            }
            touching
        });
        Trace { value, memory, read_registers }
    }
}

/// Evaluates an expression once. It may assign and call.
pub fn evaluate(cx: &mut dyn Context, text: &str) -> Result<Value> {
    lowered(cx, |checker| lower(checker, text, CompileOptions::default()))
}

/// Evaluates what a function of type `function` is to return. In Rust, that says what `None` or `1` means.
pub fn evaluate_result(cx: &mut dyn Context, text: &str, function: &Type) -> Result<Value> {
    lowered(cx, |checker| {
        let expr = checker.parse(text, syntax::expression)?;
        match function.signature().map(|signature| &signature.result) {
            Some(result) if checker.is_rust() && !result.is_void() => checker.coerced(&expr, result),
            _ => checker.expression(&expr),
        }
    })
}

/// Runs what `build` lowers.
pub(crate) fn lowered(
    cx: &mut dyn Context,
    build: impl FnOnce(&mut Checker<'_>) -> Result<Node>,
) -> Result<Value> {
    let node = build(&mut Checker::new(cx))?;
    execute(cx, &node, CompileOptions::default())
}

/// The type that `text` names, or that it has as an expression. Nothing in the program changes.
pub fn type_of(cx: &mut dyn Context, text: &str) -> Result<Typed> {
    let mut checker = Checker::new(cx);
    let operand = checker.parse(text, syntax::type_or_expression)?;
    checker.type_of(&operand).map(|(ty, named)| Typed { ty, named })
}

/// The name of the type of `text`. If that names a typedef, it is what the typedef stands for.
pub fn whatis(cx: &mut dyn Context, text: &str) -> Result<String> {
    let Typed { ty, named } = type_of(cx, text)?;
    let ty = match ty.kind() {
        scry_symbols::TypeKind::Typedef(inner) if named => inner,
        _ => &ty,
    };
    Ok(types::type_name(ty, types::language_for(cx, ty)))
}

/// The definition of the type of `text`, after `type = `. With `offsets` it shows the layout too.
pub fn ptype(cx: &mut dyn Context, text: &str, offsets: bool) -> Result<String> {
    let Typed { ty, .. } = type_of(cx, text)?;
    let language = types::language_for(cx, &ty);
    Ok(types::describe(cx, &ty, language, offsets))
}

/// For text that ends in `object.partial` or `object->partial`: where `partial` starts, and the members
/// that it could become.
pub fn complete_member(cx: &mut dyn Context, text: &str) -> Option<(usize, Vec<String>)> {
    let before = text.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
    let partial = &text[before.len()..];
    before.strip_suffix('.').or(before.strip_suffix("->"))?;
    // The member belongs to the last operand, so try the shortest text that parses as a whole operand.
    let starts =
        before.match_indices(|c: char| " ,([+*/%&|^=<!~?".contains(c)).map(|(at, _)| at + 1).rev().chain([0]);
    let mut checker = Checker::new(cx);
    let object = starts.into_iter().find_map(|start| {
        let expr = checker.parse(&format!("{}_", &before[start..]), syntax::expression).ok()?;
        let ExprKind::Member { object, arrow, .. } = expr.kind else { return None };
        checker.object(&object, arrow).ok()
    })?;
    let mut names = members::member_names(cx, &object.ty);
    names.retain(|name| name.starts_with(partial));
    Some((before.len(), names))
}

impl Value {
    /// Whether it counts as true in a condition. Unlike [`Value::truth`], this takes classes that convert.
    fn is_true(&self, cx: &mut dyn Context) -> Result<bool> {
        if self.ty().is_arithmetic() {
            return self.truth(cx);
        }
        lowered(cx, |checker| checker.condition(Node::constant(self.clone())))?.truth(cx)
    }

    /// The value as a C cast would convert it.
    pub fn cast(&self, cx: &mut dyn Context, ty: &Type) -> Result<Value> {
        lowered(cx, |checker| checker.cast(CastKind::Plain, Node::constant(self.clone()), ty))
    }

    /// Evaluates `text`, stores the result in this value's place, and gives the new value.
    pub fn assign(&self, cx: &mut dyn Context, text: &str) -> Result<Value> {
        lowered(cx, |checker| {
            let place = checker.referent(Node::constant(self.clone()));
            let expr = checker.parse(text, syntax::expression)?;
            checker.assign_to(None, place, &expr)
        })
    }
}
