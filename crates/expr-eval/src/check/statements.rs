//! Statements.

use scry_symbols::{Type, TypeKind};

use super::Checker;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::syntax::ast::{Expr, Statement, TypeExpr};
use crate::types::{self, TypeExt};
use crate::{Error, Result, Value, abi};

fn nothing() -> Node {
    Node::constant(Value::void())
}

impl Checker<'_> {
    /// A block, whose value is that of its last statement if that is an expression.
    pub(crate) fn block(&mut self, statements: &[Statement]) -> Result<Node> {
        let outer = self.locals.len();
        let nodes = statements.iter().map(|statement| self.statement(statement)).collect::<Result<_>>()?;
        self.locals.truncate(outer);
        Ok(Node::block(nodes))
    }

    /// Whether what is being checked may run many times in one evaluation.
    pub(super) fn may_repeat(&self) -> bool {
        self.loop_depth > 0 || self.routines.is_inside()
    }

    fn discarded(&mut self, statement: &Statement) -> Result<Node> {
        Ok(Node::block(vec![self.statement(statement)?, nothing()]))
    }

    fn statement(&mut self, statement: &Statement) -> Result<Node> {
        match statement {
            Statement::Expr(expr) => self.expression(expr),
            Statement::Declare { name, ty, value, span } => {
                self.declare(name, ty, value.as_ref()).map_err(|error| error.at(span))
            }
            Statement::Define(definition) => {
                self.define(definition).map_err(|error| error.at(&definition.span))
            }
            Statement::Return(value, span) => {
                self.return_statement(value.as_ref()).map_err(|error| error.at(span))
            }
            Statement::Block(statements) => self.block(statements),
            Statement::If(condition, then, otherwise) => {
                let (condition, then) = (self.condition_of(condition)?, self.discarded(then)?);
                let otherwise = otherwise.as_ref().map(|otherwise| self.discarded(otherwise)).transpose()?;
                Ok(Node::choice(condition, then, otherwise.unwrap_or_else(nothing)))
            }
            Statement::Loop { condition, step, body, test_first } => {
                self.loop_depth += 1;
                let node = self.repetition(condition.as_ref(), step.as_ref(), body, *test_first);
                self.loop_depth -= 1;
                node
            }
            Statement::Break(span) | Statement::Continue(span) if self.loop_depth == 0 => {
                Err(Error::new("This statement is not inside a loop.").at(span))
            }
            Statement::Break(_) => Ok(Node::statement(Op::Break)),
            Statement::Continue(_) => Ok(Node::statement(Op::Continue)),
        }
    }

    fn repetition(
        &mut self,
        condition: Option<&Expr>,
        step: Option<&Expr>,
        body: &Statement,
        test_first: bool,
    ) -> Result<Node> {
        let test = match condition {
            Some(condition) => {
                Node::choice(self.condition_of(condition)?, nothing(), Node::statement(Op::Break))
            }
            None => nothing(),
        };
        let body = self.discarded(body)?;
        let step = step.map(|step| self.expression(step)).transpose()?.unwrap_or_else(nothing);
        let (body, step) = if test_first { (Node::block(vec![test, body]), step) } else { (body, test) };
        Ok(Node::statement(Op::Loop { body: Box::new(body), step: Box::new(step) }))
    }

    fn declare(&mut self, name: &str, ty: &TypeExpr, value: Option<&Expr>) -> Result<Node> {
        let value = self.initial_value(ty, value)?;
        value.ty.known_size()?;
        if let Some(name) = name.strip_prefix('$') {
            return Ok(Node::block(vec![self.set_dollar(name, value), nothing()]));
        }
        let slot = self.slot();
        self.locals.push((name.to_owned(), Node::new(Op::Local(slot), value.ty.clone())));
        // An object stays where its constructor made it.
        let op = if abi::is_passed_by_reference(self.cx, &value.ty) { Op::Bind } else { Op::Declare };
        Ok(Node::statement(op(slot, Box::new(value))))
    }

    /// The value that a variable starts with, in its type. With no initializer that is zero.
    fn initial_value(&mut self, ty: &TypeExpr, value: Option<&Expr>) -> Result<Node> {
        let node = match (ty, value) {
            (TypeExpr::Reference { target, .. }, Some(value)) if is_deduced(target) => {
                let object = self.expression(value).map(|node| self.referent(node))?;
                let reference = TypeKind::Reference(object.ty.clone());
                self.convert(object, &Type::new(reference, None, Some(self.machine.pointer_size())))?
            }
            (_, Some(value)) if is_deduced(ty) => {
                self.expression(value).and_then(|node| self.operand(node))?
            }
            _ => {
                let ty = self.resolve_type(ty).map(|ty| types::completed(self.cx, &ty))?;
                match value {
                    Some(value) => self.converted(value, &ty)?,
                    None if ty.referent().is_some() => bail!("A reference needs an initializer."),
                    None if abi::is_passed_by_reference(self.cx, &ty) => self.new_object(&ty, Vec::new())?,
                    None => Node::new(Op::Aggregate(Vec::new()), ty),
                }
            }
        };
        // A copy of such an object's bytes would share what it owns.
        if abi::is_passed_by_reference(self.cx, &node.ty) && !node.is_call_result() {
            return self.new_object(&node.ty.clone(), vec![node]);
        }
        Ok(node)
    }
}

/// Whether a type is `auto`, perhaps with a qualifier or a star.
fn is_deduced(ty: &TypeExpr) -> bool {
    match ty {
        TypeExpr::Qualified(_, inner) | TypeExpr::Pointer(inner) => is_deduced(inner),
        other => matches!(other, TypeExpr::Auto),
    }
}
