//! The C and C++ parser: expressions here, with GDB's `@`, `{type} address` and `'file'::name`.

mod statements;
mod types;

use std::collections::HashMap;

use super::ast::{BinaryOp, CastKind, Expr, ExprKind, Initializer, Literal, Name, TypeOrExpr, UnaryOp};
use super::cursor::{Cursor, Infix};
use super::lexer::Token;
use super::{Classifier, Dialect, NameClass};
use crate::Result;

pub(super) struct Parser<'a> {
    pub cursor: Cursor<'a>,
    classify: Classifier<'a>,
    /// Variables that the statements so far have declared.
    declared: Vec<String>,
    /// What `classify` has said. Looking ahead asks about a name many times, and a search can be slow.
    classes: HashMap<String, NameClass>,
}

impl<'a> Parser<'a> {
    pub(super) fn new(cursor: Cursor<'a>, classify: Classifier<'a>) -> Self {
        Parser { cursor, classify, declared: Vec::new(), classes: HashMap::new() }
    }

    fn cpp(&self) -> bool {
        self.cursor.dialect == Dialect::Cpp
    }

    fn class_of(&mut self, path: &str) -> NameClass {
        if self.declared.iter().any(|name| name == path) {
            NameClass::Variable
        } else {
            *self.classes.entry(path.to_owned()).or_insert_with(|| (self.classify)(path))
        }
    }

    pub(super) fn type_or_expression(&mut self) -> Result<TypeOrExpr> {
        let (position, depth) = (self.cursor.position, self.cursor.depth);
        if self.type_ahead() {
            match self.type_name() {
                Ok(ty) if self.cursor.at_end() || self.cursor.at(")") => return Ok(TypeOrExpr::Type(ty)),
                _ => (self.cursor.position, self.cursor.depth) = (position, depth),
            }
        }
        self.expression().map(TypeOrExpr::Expr)
    }

    pub(super) fn expression(&mut self) -> Result<Expr> {
        let depth = self.cursor.depth;
        let mut left = self.assignment()?;
        while self.cursor.eat(",") {
            self.cursor.descend()?;
            let start = left.span.start;
            let kind = ExprKind::Comma(Box::new(left), Box::new(self.assignment()?));
            left = self.cursor.finish(start, kind);
        }
        self.cursor.depth = depth;
        Ok(left)
    }

    /// One or more expressions between commas.
    pub(super) fn list(&mut self) -> Result<Vec<Expr>> {
        let mut items = vec![self.assignment()?];
        while self.cursor.eat(",") {
            items.push(self.assignment()?);
        }
        Ok(items)
    }

    fn assignment(&mut self) -> Result<Expr> {
        let left = self.binary(Infix::Or.precedence(Dialect::C))?;
        let depth = self.cursor.descend()?;
        let whole = if self.cursor.eat("?") {
            let start = left.span.start;
            let then = self.expression()?;
            self.cursor.expect(":")?;
            let kind = ExprKind::Conditional(Box::new(left), Box::new(then), Box::new(self.assignment()?));
            self.cursor.finish(start, kind)
        } else if let Some(assign) = self.cursor.infix(..) {
            assign.join(left, self.assignment()?)
        } else {
            left
        };
        self.cursor.depth = depth;
        Ok(whole)
    }

    fn binary(&mut self, loosest: u8) -> Result<Expr> {
        let depth = self.cursor.depth;
        let mut left = self.unary()?;
        while let Some(infix) = self.cursor.infix(loosest..) {
            self.cursor.descend()?;
            left = infix.join(left, self.binary(infix.precedence(Dialect::C) + 1)?);
        }
        self.cursor.depth = depth;
        Ok(left)
    }

    fn unary(&mut self) -> Result<Expr> {
        let depth = self.cursor.descend()?;
        let start = self.cursor.start();
        let whole = match self.prefixed()? {
            Some(kind) => self.cursor.finish(start, kind),
            None => self.primary().and_then(|operand| self.suffixes(operand))?,
        };
        self.cursor.depth = depth;
        Ok(whole)
    }

    /// A prefix operator or a cast, with its operand.
    fn prefixed(&mut self) -> Result<Option<ExprKind>> {
        let start = self.cursor.start();
        let op = match self.cursor.spelling(0) {
            "+" => UnaryOp::Plus,
            "-" => UnaryOp::Negate,
            "!" => UnaryOp::Not,
            "not" if self.cpp() => UnaryOp::Not,
            "~" => UnaryOp::Complement,
            "*" => UnaryOp::Deref,
            "&" => UnaryOp::AddressOf,
            "__real__" | "__real" => UnaryOp::Real,
            "__imag__" | "__imag" => UnaryOp::Imaginary,
            "++" | "--" => {
                let op = self.step_operator();
                return Ok(Some(ExprKind::Step { op, postfix: false, target: Box::new(self.unary()?) }));
            }
            "sizeof" => return Ok(Some(ExprKind::SizeOf(self.measured()?))),
            "_Alignof" | "alignof" | "__alignof__" => return Ok(Some(ExprKind::AlignOf(self.measured()?))),
            "(" => {
                let Some(ty) = self.bracketed_type(")") else { return Ok(None) };
                if !self.cursor.at("{") || self.object_at_ahead() {
                    return Ok(Some(ExprKind::Cast(CastKind::Plain, ty, Box::new(self.unary()?))));
                }
                let literal = ExprKind::Cast(CastKind::Plain, ty, Box::new(self.primary()?));
                return Ok(Some(self.suffixes(self.cursor.finish(start, literal))?.kind));
            }
            "{" => {
                let Some(ty) = self.bracketed_type("}") else { return Ok(None) };
                return Ok(Some(ExprKind::ObjectAt(ty, Box::new(self.unary()?))));
            }
            _ => return Ok(None),
        };
        self.cursor.advance();
        Ok(Some(ExprKind::Unary(op, Box::new(self.unary()?))))
    }

    fn step_operator(&mut self) -> BinaryOp {
        if self.cursor.advance() == "++" { BinaryOp::Add } else { BinaryOp::Sub }
    }

    /// `sizeof` and its operand.
    fn measured(&mut self) -> Result<Box<TypeOrExpr>> {
        self.cursor.advance();
        let ty = if self.cursor.at("(") { self.bracketed_type(")") } else { None };
        Ok(Box::new(match ty {
            Some(ty) => TypeOrExpr::Type(ty),
            None => TypeOrExpr::Expr(self.unary()?),
        }))
    }

    fn object_at_ahead(&mut self) -> bool {
        let position = self.cursor.position;
        let found = self.bracketed_type("}").is_some();
        self.cursor.position = position;
        found
    }

    fn suffixes(&mut self, mut whole: Expr) -> Result<Expr> {
        let start = whole.span.start;
        while matches!(self.cursor.spelling(0), "[" | "(" | "." | "->" | "++" | "--") {
            self.cursor.descend()?;
            let kind = self.suffix(Box::new(whole))?;
            whole = self.cursor.finish(start, kind);
        }
        Ok(whole)
    }

    fn suffix(&mut self, object: Box<Expr>) -> Result<ExprKind> {
        if matches!(self.cursor.spelling(0), "++" | "--") {
            return Ok(ExprKind::Step { op: self.step_operator(), postfix: true, target: object });
        }
        Ok(match self.cursor.advance() {
            "[" => ExprKind::Index(object, Box::new(self.closed_by("]")?)),
            "(" => {
                let arguments = if self.cursor.at(")") { Vec::new() } else { self.list()? };
                self.cursor.expect(")")?;
                ExprKind::Call(object, arguments)
            }
            access => {
                let start = self.cursor.start();
                let name = self.name(true)?.path;
                ExprKind::Member {
                    object,
                    arrow: access == "->",
                    name,
                    name_span: self.cursor.span_from(start),
                }
            }
        })
    }

    fn closed_by(&mut self, close: &str) -> Result<Expr> {
        let inner = self.expression()?;
        self.cursor.expect(close).map(|()| inner)
    }

    fn parenthesised(&mut self) -> Result<Expr> {
        self.cursor.expect("(")?;
        self.closed_by(")")
    }

    fn primary(&mut self) -> Result<Expr> {
        let start = self.cursor.start();
        let kind = match self.cursor.spelling(0) {
            "(" => self.parenthesised()?.kind,
            "{" => ExprKind::List(self.initializers()?),
            "true" | "false" if self.cpp() => {
                ExprKind::Literal(Literal::Bool(self.cursor.advance() == "true"))
            }
            "static_cast" | "const_cast" => self.named_cast(CastKind::Plain)?,
            "reinterpret_cast" => self.named_cast(CastKind::Reinterpret)?,
            "dynamic_cast" => self.named_cast(CastKind::Dynamic)?,
            _ if self.cpp() && self.builtin_type_ahead() => {
                ExprKind::Cast(CastKind::Plain, self.specifiers()?, Box::new(self.parenthesised()?))
            }
            _ => match self.cursor.atom() {
                Some(atom) => atom,
                None => self.named()?,
            },
        };
        Ok(self.cursor.finish(start, kind))
    }

    fn named(&mut self) -> Result<ExprKind> {
        let start = self.cursor.start();
        let mut name = self.name(false)?;
        if self.cpp() {
            name.path.extend(self.overload_signature());
        }
        if self.cursor.eat_entry() {
            return Ok(ExprKind::Entry(name));
        }
        if self.cpp() && self.cursor.at("{") {
            let ty = super::ast::TypeExpr::Named(name, None, self.cursor.span_from(start));
            return Ok(ExprKind::Cast(CastKind::Plain, ty, Box::new(self.primary()?)));
        }
        Ok(ExprKind::Name(name))
    }

    fn named_cast(&mut self, kind: CastKind) -> Result<ExprKind> {
        self.cursor.advance();
        self.cursor.expect("<")?;
        let ty = self.type_name()?;
        self.cursor.expect(">")?;
        Ok(ExprKind::Cast(kind, ty, Box::new(self.parenthesised()?)))
    }

    fn initializers(&mut self) -> Result<Vec<Initializer>> {
        self.cursor.expect("{")?;
        let mut items = Vec::new();
        while !self.cursor.eat("}") {
            let mut member = None;
            if self.cursor.eat(".") {
                member = Some(self.cursor.word()?.to_owned());
                self.cursor.expect("=")?;
            }
            items.push(Initializer { member, value: self.assignment()? });
            if !self.cursor.at("}") {
                self.cursor.expect(",")?;
            }
        }
        Ok(items)
    }

    /// A qualified name. A member's name cannot be classified, since the object's type is not known yet.
    fn name(&mut self, member: bool) -> Result<Name> {
        let mut name = self.cursor.name_start();
        if !name.path.is_empty() {
            return Ok(name);
        }
        let mut parts = 0;
        loop {
            if self.cursor.eat("~") {
                name.path.push('~');
            }
            name.path += self.cursor.word()?;
            if self.cpp() && name.path.rsplit(':').next() == Some("operator") {
                name.path += &self.operator_name()?;
            } else if self.cpp() {
                self.template_arguments(&mut name.path, member);
            }
            if !self.cursor.at("::") || self.cursor.spelling(1) == "*" {
                return Ok(name);
            }
            parts += 1;
            self.cursor.continue_path(&mut name.path, parts)?;
        }
    }

    /// Appends `<...>` to `path`, unless the `<` is a comparison.
    fn template_arguments(&mut self, path: &mut String, member: bool) {
        let position = self.cursor.position;
        let Some(arguments) = self.cursor.angle_brackets() else { return };
        let is_template = if member {
            matches!(self.cursor.spelling(0), "(" | "::") && !arguments.contains("&&")
        } else {
            !matches!(self.cursor.peek(0), Token::Literal(_)) && self.class_of(path) != NameClass::Variable
        };
        if is_template {
            *path += &arguments;
        } else {
            self.cursor.position = position;
        }
    }

    /// What follows the keyword `operator`.
    fn operator_name(&mut self) -> Result<String> {
        let (spelling, count) = self.cursor.operator();
        match self.cursor.peek(0) {
            Token::Punct("(" | "[") => Ok([self.cursor.advance(), self.cursor.advance()].concat()),
            Token::Punct(_) => {
                self.cursor.position += count;
                Ok(spelling.to_owned())
            }
            _ => Ok(format!(" {}", self.cursor.word()?)),
        }
    }
}
