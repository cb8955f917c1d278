//! C's statements.

use super::Parser;
use crate::Result;
use crate::syntax::ast::{Definition, Expr, Parameter, Statement, TypeExpr};

impl Parser<'_> {
    /// Statements up to a closing brace or the end.
    pub(in crate::syntax) fn statements(&mut self) -> Result<Vec<Statement>> {
        let mut statements = Vec::new();
        while !self.cursor.at("}") && !self.cursor.at_end() {
            self.item(&mut statements)?;
        }
        Ok(statements)
    }

    /// A statement or a declaration, which may declare several names.
    fn item(&mut self, into: &mut Vec<Statement>) -> Result<()> {
        const KEYWORDS: &[&str] = &["if", "while", "do", "for", "break", "continue", "return"];
        if KEYWORDS.contains(&self.cursor.spelling(0)) || !self.type_ahead() {
            into.push(self.statement()?);
            return Ok(());
        }
        let start = self.cursor.start();
        let base = self.specifiers()?;
        loop {
            let Parameter { name, ty } = self.declarator(base.clone())?;
            let name = name.ok_or_else(|| self.cursor.unexpected())?;
            if let TypeExpr::Function { parameters, .. } = &ty {
                let outer = self.declared.len();
                self.declared.extend(parameters.iter().filter_map(|parameter| parameter.name.clone()));
                let (body, span) = (self.block()?, self.cursor.span_from(start));
                self.declared.truncate(outer);
                let text = self.cursor.text[span.clone()].to_owned();
                into.push(Statement::Define(Definition { name, ty, body, text, span }));
                return Ok(());
            }
            self.declared.push(name.clone());
            let value =
                if self.cursor.eat("=") || self.cursor.at("{") { Some(self.assignment()?) } else { None };
            into.push(Statement::Declare { name, ty, value, span: self.cursor.span_from(start) });
            if !self.cursor.eat(",") {
                return self.terminator();
            }
        }
    }

    fn terminator(&mut self) -> Result<()> {
        if self.cursor.at_end() { Ok(()) } else { self.cursor.expect(";") }
    }

    fn block(&mut self) -> Result<Vec<Statement>> {
        let depth = self.cursor.descend()?;
        self.cursor.expect("{")?;
        let statements = self.statements()?;
        self.cursor.depth = depth;
        self.cursor.expect("}").map(|()| statements)
    }

    fn statement(&mut self) -> Result<Statement> {
        let depth = self.cursor.descend()?;
        let statement = if self.cursor.at("{") {
            Statement::Block(self.block()?)
        } else if self.cursor.eat("if") {
            let (condition, then) = (self.parenthesised()?, Box::new(self.statement()?));
            let otherwise = if self.cursor.eat("else") { Some(Box::new(self.statement()?)) } else { None };
            Statement::If(condition, then, otherwise)
        } else if self.cursor.eat("while") {
            let condition = Some(self.parenthesised()?);
            Statement::Loop { condition, step: None, body: Box::new(self.statement()?), test_first: true }
        } else if self.cursor.eat("for") {
            self.for_loop()?
        } else {
            let statement = self.simple_statement()?;
            self.terminator()?;
            statement
        };
        self.cursor.depth = depth;
        Ok(statement)
    }

    /// A statement that a semicolon ends.
    fn simple_statement(&mut self) -> Result<Statement> {
        let start = self.cursor.start();
        Ok(if self.cursor.eat("do") {
            let body = Box::new(self.statement()?);
            self.cursor.expect("while")?;
            Statement::Loop { condition: Some(self.parenthesised()?), step: None, body, test_first: false }
        } else if self.cursor.eat("break") {
            Statement::Break(self.cursor.span_from(start))
        } else if self.cursor.eat("continue") {
            Statement::Continue(self.cursor.span_from(start))
        } else if self.cursor.eat("return") {
            Statement::Return(self.optional_before(";")?, self.cursor.span_from(start))
        } else {
            self.optional_before(";")?.map_or(Statement::Block(Vec::new()), Statement::Expr)
        })
    }

    fn optional_before(&mut self, end: &str) -> Result<Option<Expr>> {
        if self.cursor.at(end) { Ok(None) } else { self.expression().map(Some) }
    }

    fn for_loop(&mut self) -> Result<Statement> {
        self.cursor.expect("(")?;
        let mut statements = Vec::new();
        self.item(&mut statements)?;
        let condition = self.optional_before(";")?;
        self.cursor.expect(";")?;
        let step = self.optional_before(")")?;
        self.cursor.expect(")")?;
        statements.push(Statement::Loop {
            condition,
            step,
            body: Box::new(self.statement()?),
            test_first: true,
        });
        Ok(Statement::Block(statements))
    }
}
