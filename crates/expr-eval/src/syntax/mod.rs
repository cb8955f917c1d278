//! From text to a syntax tree. C and C++ share a parser, Rust has its own, and both build one tree.

pub(crate) mod ast;
mod c;
mod cursor;
mod lexer;
mod literal;
mod rust;

use ast::{Expr, Statement, TypeOrExpr};
use cursor::Cursor;
pub(crate) use lexer::is_word_character;

use crate::Result;

/// The grammar to read text by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    C,
    Cpp,
    Rust,
}

/// What a name means where the expression stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameClass {
    Variable,
    /// A function, or the name of a function template.
    Function,
    Type,
    Unknown,
}

/// Tells the C parser what a name means. It asks only where the grammar is ambiguous.
pub(crate) type Classifier<'a> = &'a mut dyn FnMut(&str) -> NameClass;

/// Reads Rust as Rust, and else as C: `*(int *) $sp` is typed in Rust frames too.
fn parse<T>(
    text: &str,
    dialect: Dialect,
    classify: Classifier<'_>,
    as_rust: fn(&mut rust::Parser<'_>) -> Result<T>,
    as_c: fn(&mut c::Parser<'_>) -> Result<T>,
) -> Result<T> {
    let mut parse_c = |dialect| {
        let mut parser = c::Parser::new(Cursor::new(text, dialect)?, &mut *classify);
        let tree = as_c(&mut parser)?;
        parser.cursor.expect_end().map(|()| tree)
    };
    if dialect != Dialect::Rust {
        return parse_c(dialect);
    }
    let parse_rust = || {
        let mut parser = rust::Parser { cursor: Cursor::new(text, dialect)? };
        let tree = as_rust(&mut parser)?;
        parser.cursor.expect_end().map(|()| tree)
    };
    parse_rust().or_else(|error| parse_c(Dialect::C).map_err(|_| error))
}

/// Reads one expression.
pub(crate) fn expression(text: &str, dialect: Dialect, classify: Classifier<'_>) -> Result<Expr> {
    parse(text, dialect, classify, |parser| parser.expression(), |parser| parser.expression())
}

/// Reads the operand of `whatis`.
pub(crate) fn type_or_expression(
    text: &str,
    dialect: Dialect,
    classify: Classifier<'_>,
) -> Result<TypeOrExpr> {
    parse(text, dialect, classify, |parser| parser.type_or_expression(), |parser| parser.type_or_expression())
}

/// Reads expressions separated by commas.
pub(crate) fn arguments(text: &str, dialect: Dialect, classify: Classifier<'_>) -> Result<Vec<Expr>> {
    parse(text, dialect, classify, |parser| parser.list(), |parser| parser.list())
}

/// Reads C statements, of which the last needs no semicolon.
pub(crate) fn statements(text: &str, dialect: Dialect, classify: Classifier<'_>) -> Result<Vec<Statement>> {
    let one_expression = |parser: &mut rust::Parser<'_>| Ok(vec![Statement::Expr(parser.expression()?)]);
    parse(text, dialect, classify, one_expression, |parser| parser.statements())
}
