//! Functions that the user defines, whose names begin with `$`.
//!
//! A function is kept as its text, in the convenience variable of its name, and is checked again by each
//! expression that uses it. So it outlives the process, and sees later definitions of what it calls.

use std::collections::HashMap;
use std::rc::Rc;

use scry_symbols::{Type, TypeKind};

use super::Checker;
use crate::error::bail;
use crate::ir::{Node, Op, Routine};
use crate::syntax::ast::{Definition, Expr, Statement, TypeExpr};
use crate::types::{self, TypeExt};
use crate::{Error, Result, Value, syntax};

/// The name of the type of a function's text.
const TEXT_TYPE: &str = "<function>";

/// How deep functions may be in one another's definitions.
const NESTING_LIMIT: usize = 16;

#[derive(Default)]
pub(super) struct Routines {
    checked: HashMap<String, Node>,
    /// The names and types of the functions whose bodies are being checked, outermost first.
    open: Vec<(String, Type)>,
}

impl Routines {
    /// Whether a body is being checked. It sees no frame.
    pub(super) fn is_inside(&self) -> bool {
        !self.open.is_empty()
    }
}

impl Checker<'_> {
    pub(super) fn define(&mut self, definition: &Definition) -> Result<Node> {
        let Some(name) = definition.name.strip_prefix('$') else {
            bail!("A function's name must begin with $, as in ${}.", definition.name);
        };
        if self.cx.target().view(name).is_some() {
            bail!("${name} is a register.");
        }
        let text = Value::text(self.cx, &definition.text);
        let text = text.with_type(Type::new(TypeKind::Typedef(text.ty().clone()), Some(TEXT_TYPE), None));
        self.routines.checked.clear();
        self.check_routine(name, definition, text.clone())?;
        Ok(Node::block(vec![self.set_dollar(name, Node::constant(text)), Node::constant(Value::void())]))
    }

    /// The function `$name`, if there is one.
    pub(super) fn routine(&mut self, name: &str) -> Result<Option<Node>> {
        match self.routines.open.iter().rposition(|(open, _)| open == name) {
            Some(index) if index + 1 == self.routines.open.len() => {
                return Ok(Some(Node::new(Op::Recursion, self.routines.open[index].1.clone())));
            }
            Some(_) => bail!("${name} and another function call each other, which is not supported."),
            None => {}
        }
        if self.dollars.get(name).is_some_and(|ty| ty.name() != Some(TEXT_TYPE)) {
            return Ok(None);
        }
        if let Some(node) = self.routines.checked.get(name) {
            return Ok(Some(node.clone()));
        }
        let Some(text) = self.cx.dollar(name).ok().filter(|value| value.ty().name() == Some(TEXT_TYPE))
        else {
            return Ok(None);
        };
        self.peeked = true;
        let source = text.to_text(self.cx)?;
        let node = self.parse(&source, syntax::statements).and_then(|statements| match &statements[..] {
            [Statement::Define(definition)] => self.check_routine(name, definition, text),
            _ => bail!("It is not a function."),
        });
        // The place of an error is in a text that the user has not just typed.
        node.map(Some).map_err(|error| Error::of_kind(error.kind(), format!("In ${name}: {error}")))
    }

    fn check_routine(&mut self, name: &str, definition: &Definition, text: Value) -> Result<Node> {
        let TypeExpr::Function { result, parameters, variadic: false } = &definition.ty else {
            bail!("A $ function cannot take a variable number of arguments.");
        };
        if self.routines.open.len() == NESTING_LIMIT {
            bail!("More than {NESTING_LIMIT} $ functions call one another in a row.");
        }
        let result = self.resolve_type(result)?;
        let (mut slots, mut locals) = (Vec::new(), Vec::new());
        for parameter in parameters {
            let ty = self.resolve_type(&parameter.ty)?;
            let ty = match ty.as_array().filter(|array| !array.is_vector) {
                Some(array) => self.machine.pointer_to(&array.element),
                None => types::completed(self.cx, &ty),
            };
            ty.known_size()?;
            let slot = self.slot();
            locals.extend(parameter.name.clone().map(|name| (name, Node::new(Op::Local(slot), ty.clone()))));
            slots.push((slot, ty));
        }
        let ty = types::function(result.clone(), slots.iter().map(|(_, ty)| ty.clone()).collect(), false);

        self.routines.open.push((name.to_owned(), ty.clone()));
        let outer = (std::mem::replace(&mut self.locals, locals), std::mem::take(&mut self.loop_depth));
        let body = self.block(&definition.body);
        (self.locals, self.loop_depth) = outer;
        self.routines.open.pop();

        let message = format!("${name} came to its end without returning a value.");
        let end = match result.is_void() {
            true => Node::constant(Value::void()),
            false => Node::failure(Type::void(), Vec::new(), move |_, _| Err(Error::new(&message))),
        };
        let body = Node::block(vec![body?, end]);
        let node = Node::new(Op::Routine(Rc::new(Routine { parameters: slots, result, body, text })), ty);
        self.routines.checked.insert(name.to_owned(), node.clone());
        Ok(node)
    }

    pub(super) fn return_statement(&mut self, value: Option<&Expr>) -> Result<Node> {
        let Some(result) = self.routines.open.last().and_then(|(_, ty)| Some(ty.signature()?.result.clone()))
        else {
            bail!("This statement is not inside a function.");
        };
        let value = match value {
            Some(value) if !result.is_void() => self.converted(value, &result)?,
            None if result.is_void() => Node::constant(Value::void()),
            Some(_) => bail!("The function returns nothing."),
            None => bail!("The function must return a value."),
        };
        Ok(Node::statement(Op::Return(Box::new(value))))
    }
}
