//! The Rust parser: expressions without control flow, closures or macros, plus GDB's `@` and `sizeof`.

use super::Dialect;
use super::ast::{CastKind, Expr, ExprKind, Initializer, Literal, Name, TypeExpr, TypeOrExpr, UnaryOp};
use super::cursor::{Cursor, Infix};

use crate::Result;

pub(super) struct Parser<'a> {
    pub cursor: Cursor<'a>,
}

impl Parser<'_> {
    /// Prefers an expression. The checker knows that a lone name may still be a type.
    pub(super) fn type_or_expression(&mut self) -> Result<TypeOrExpr> {
        if self.cursor.at("&") && self.cursor.spelling(1) == "str" {
            return self.type_name().map(TypeOrExpr::Type);
        }
        let (position, depth) = (self.cursor.position, self.cursor.depth);
        let whole = |cursor: &Cursor<'_>| cursor.at_end() || cursor.at(")");
        match self.expression() {
            Ok(expr) if whole(&self.cursor) => Ok(TypeOrExpr::Expr(expr)),
            outcome => {
                let error = outcome.err().unwrap_or_else(|| self.cursor.unexpected());
                (self.cursor.position, self.cursor.depth) = (position, depth);
                self.type_name().ok().filter(|_| whole(&self.cursor)).map(TypeOrExpr::Type).ok_or(error)
            }
        }
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.binary(0)
    }

    /// Expressions between commas, up to a closing bracket or the end.
    pub(super) fn list(&mut self) -> Result<Vec<Expr>> {
        let mut items = Vec::new();
        while !matches!(self.cursor.spelling(0), ")" | "]" | "") {
            items.push(self.expression()?);
            if !self.cursor.eat(",") {
                break;
            }
        }
        Ok(items)
    }

    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let (start, depth) = (self.cursor.start(), self.cursor.depth);
        let mut left = self.unary()?;
        while self.cursor.eat("as") {
            self.cursor.descend()?;
            let kind = ExprKind::Cast(CastKind::Plain, self.type_name()?, Box::new(left));
            left = self.cursor.finish(start, kind);
        }
        while let Some(infix) = self.cursor.infix(loosest..) {
            self.cursor.descend()?;
            let tighter = u8::from(!matches!(infix, Infix::Assign(_)));
            left = infix.join(left, self.binary(infix.precedence(Dialect::Rust) + tighter)?);
        }
        self.cursor.depth = depth;
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        self.cursor.descend()?;
        let start = self.cursor.start();
        let op = match self.cursor.spelling(0) {
            "+" => UnaryOp::Plus,
            "-" => UnaryOp::Negate,
            "!" => UnaryOp::Not,
            "*" => UnaryOp::Deref,
            "&" => UnaryOp::AddressOf,
            _ => return self.postfix(),
        };
        self.cursor.advance();
        if op == UnaryOp::AddressOf {
            self.cursor.eat("mut");
        }
        let kind = ExprKind::Unary(op, Box::new(self.unary()?));
        Ok(self.cursor.finish(start, kind))
    }

    fn postfix(&mut self) -> Result<Expr> {
        let start = self.cursor.start();
        let kind = self.primary()?;
        let mut whole = self.cursor.finish(start, kind);
        while matches!(self.cursor.spelling(0), "[" | "(" | ".") {
            self.cursor.descend()?;
            let object = Box::new(whole);
            let kind = match self.cursor.advance() {
                "[" => self.subscript(object)?,
                "(" => ExprKind::Call(object, self.list_closed_by(")")?),
                _ => {
                    let start = self.cursor.start();
                    let name = self.path(false)?.path;
                    ExprKind::Member { object, arrow: false, name, name_span: self.cursor.span_from(start) }
                }
            };
            whole = self.cursor.finish(start, kind);
        }
        Ok(whole)
    }

    fn list_closed_by(&mut self, close: &str) -> Result<Vec<Expr>> {
        let items = self.list()?;
        self.cursor.expect(close).map(|()| items)
    }

    fn subscript(&mut self, object: Box<Expr>) -> Result<ExprKind> {
        let range_ahead = |cursor: &Cursor<'_>| matches!(cursor.spelling(0), ".." | "..=");
        let start = if range_ahead(&self.cursor) { None } else { Some(Box::new(self.expression()?)) };
        let kind = match start {
            Some(index) if !range_ahead(&self.cursor) => ExprKind::Index(object, index),
            start => {
                let inclusive = self.cursor.advance() == "..=";
                let end =
                    if self.cursor.at("]") && !inclusive { None } else { Some(Box::new(self.expression()?)) };
                ExprKind::Slice { object, start, end, inclusive }
            }
        };
        self.cursor.expect("]").map(|()| kind)
    }

    fn primary(&mut self) -> Result<ExprKind> {
        if let Some(atom) = self.cursor.atom() {
            Ok(atom)
        } else if matches!(self.cursor.spelling(0), "true" | "false") {
            Ok(ExprKind::Literal(Literal::Bool(self.cursor.advance() == "true")))
        } else if self.cursor.eat("(") {
            self.parenthesised()
        } else if self.cursor.eat("[") {
            self.array()
        } else if self.cursor.eat("sizeof") {
            self.cursor.expect("(")?;
            let operand = Box::new(self.type_or_expression()?);
            self.cursor.expect(")").map(|()| ExprKind::SizeOf(operand))
        } else {
            let name = self.path(false)?;
            if self.cursor.eat("{") {
                self.record(name)
            } else {
                Ok(if self.cursor.eat_entry() { ExprKind::Entry(name) } else { ExprKind::Name(name) })
            }
        }
    }

    fn parenthesised(&mut self) -> Result<ExprKind> {
        if self.cursor.eat(")") {
            return Ok(ExprKind::Tuple(Vec::new()));
        }
        let first = self.expression()?;
        if self.cursor.eat(")") {
            return Ok(first.kind);
        }
        self.cursor.expect(",")?;
        Ok(ExprKind::Tuple([first].into_iter().chain(self.list_closed_by(")")?).collect()))
    }

    fn array(&mut self) -> Result<ExprKind> {
        let mut items = self.list()?;
        let kind = match items.pop_if(|_| self.cursor.at(";")) {
            Some(value) if items.is_empty() => {
                self.cursor.advance();
                ExprKind::Filled(Box::new(value), Box::new(self.expression()?))
            }
            _ => ExprKind::List(items.into_iter().map(|value| Initializer { member: None, value }).collect()),
        };
        self.cursor.expect("]").map(|()| kind)
    }

    fn record(&mut self, name: Name) -> Result<ExprKind> {
        let mut fields = Vec::new();
        while !self.cursor.eat("}") {
            let member = Some(self.cursor.spelling(0).to_owned());
            // Without a colon, the field's name is its value too.
            self.cursor.position += if self.cursor.spelling(1) == ":" { 2 } else { 0 };
            fields.push(Initializer { member, value: self.expression()? });
            if !self.cursor.at("}") {
                self.cursor.expect(",")?;
            }
        }
        Ok(ExprKind::Record(name, fields))
    }

    /// A path. Generic arguments need a `::` before them, except in a type.
    fn path(&mut self, in_type: bool) -> Result<Name> {
        let mut name = self.cursor.name_start();
        if !name.path.is_empty() {
            return Ok(name);
        }
        let mut parts = 0;
        loop {
            name.path += self.cursor.word()?;
            if self.cursor.spelling(1) == "<" && self.cursor.eat("::") {
                name.path += &self.cursor.angle_brackets().ok_or_else(|| self.cursor.unexpected())?;
            } else if in_type {
                name.path.extend(self.cursor.angle_brackets());
            }
            if !self.cursor.at("::") {
                return Ok(name);
            }
            parts += 1;
            self.cursor.continue_path(&mut name.path, parts)?;
        }
    }

    fn type_name(&mut self) -> Result<TypeExpr> {
        self.cursor.descend()?;
        let start = self.cursor.start();
        let prefix = match (self.cursor.spelling(0), self.cursor.spelling(1)) {
            ("*", "const") => "*const ",
            ("*", "mut") => "*mut ",
            ("&", "mut") => "&mut ",
            ("&", _) => "&",
            ("(", ")") => {
                self.cursor.position += 2;
                return Ok(TypeExpr::Builtin("()".to_owned()));
            }
            ("[", _) => {
                self.cursor.advance();
                let element = Box::new(self.type_name()?);
                let length = if self.cursor.eat(";") { Some(Box::new(self.expression()?)) } else { None };
                return self.cursor.expect("]").map(|()| TypeExpr::Array(element, length));
            }
            _ => return Ok(TypeExpr::Named(self.path(true)?, None, self.cursor.span_from(start))),
        };
        self.cursor.position += if prefix == "&" { 1 } else { 2 };
        Ok(TypeExpr::RustPointer(prefix, Box::new(self.type_name()?)))
    }
}
