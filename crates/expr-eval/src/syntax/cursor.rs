//! A position in a list of tokens, and the pieces of grammar that C and Rust share.

use super::Dialect;
use super::ast::{BinaryOp, Expr, ExprKind, Literal, Name};
use super::lexer::{self, Token};
use crate::error::Span;
use crate::{Error, Result};

/// How deep a tree may be. Every later pass recurses over it.
const DEPTH_LIMIT: usize = 200;
/// How many subtrees may be tried. Looking ahead within a look ahead multiplies them.
const WORK_LIMIT: usize = 500_000;

pub(super) struct Cursor<'a> {
    pub text: &'a str,
    tokens: Vec<(Token, Span)>,
    pub dialect: Dialect,
    /// The index of the next token. Parsers save and restore it to look ahead.
    pub position: usize,
    /// How deep the tree is here. Parsers restore it when they finish a subtree.
    pub depth: usize,
    /// How many more times a parser may descend. Looking ahead does not give any back.
    budget: usize,
}

/// An operator between two operands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Infix {
    Binary(BinaryOp),
    Assign(Option<BinaryOp>),
    And,
    Or,
    Repeat,
    ThroughMember,
}

impl Infix {
    pub(super) fn join(self, left: Expr, right: Expr) -> Expr {
        let span = left.span.start..right.span.end;
        let (left, right) = (Box::new(left), Box::new(right));
        let kind = match self {
            Infix::Binary(op) => ExprKind::Binary(op, left, right),
            Infix::Assign(op) => ExprKind::Assign(op, left, right),
            Infix::And => ExprKind::And(left, right),
            Infix::Or => ExprKind::Or(left, right),
            Infix::Repeat => ExprKind::Repeat(left, right),
            Infix::ThroughMember => ExprKind::ThroughMember(left, right),
        };
        Expr { kind, span }
    }

    /// Higher binds tighter. Rust's comparisons bind more loosely than its bitwise operators.
    pub(super) fn precedence(self, dialect: Dialect) -> u8 {
        use BinaryOp::*;
        match self {
            Infix::Assign(_) => 0,
            Infix::Or => 1,
            Infix::And => 2,
            Infix::Binary(op) if op.is_comparison() && dialect == Dialect::Rust => 3,
            Infix::Binary(BitOr) => 4,
            Infix::Binary(BitXor) => 5,
            Infix::Binary(BitAnd) => 6,
            Infix::Binary(Eq | Ne) => 7,
            Infix::Binary(Lt | Le | Gt | Ge) => 8,
            Infix::Binary(Shl | Shr) => 9,
            Infix::Repeat => 10,
            Infix::Binary(Add | Sub) => 11,
            Infix::Binary(Mul | Div | Rem) => 12,
            Infix::ThroughMember => 13,
        }
    }
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str, dialect: Dialect) -> Result<Self> {
        Ok(Cursor {
            text,
            tokens: lexer::tokens(text, dialect)?,
            dialect,
            position: 0,
            depth: 0,
            budget: WORK_LIMIT,
        })
    }

    fn entry(&self, ahead: usize) -> &(Token, Span) {
        &self.tokens[(self.position + ahead).min(self.tokens.len() - 1)]
    }

    pub(super) fn peek(&self, ahead: usize) -> &Token {
        &self.entry(ahead).0
    }

    /// The text of a token, which is empty at the end.
    pub(super) fn spelling(&self, ahead: usize) -> &'a str {
        &self.text[self.entry(ahead).1.clone()]
    }

    pub(super) fn at(&self, spelling: &str) -> bool {
        self.spelling(0) == spelling
    }

    pub(super) fn at_end(&self) -> bool {
        *self.peek(0) == Token::End
    }

    pub(super) fn advance(&mut self) -> &'a str {
        let spelling = self.spelling(0);
        self.position += usize::from(!self.at_end());
        spelling
    }

    pub(super) fn eat(&mut self, spelling: &str) -> bool {
        let found = self.at(spelling);
        self.position += usize::from(found);
        found
    }

    pub(super) fn expect(&mut self, spelling: &str) -> Result<()> {
        if self.eat(spelling) { Ok(()) } else { Err(self.unexpected()) }
    }

    pub(super) fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.unexpected()) }
    }

    pub(super) fn word(&mut self) -> Result<&'a str> {
        if matches!(self.peek(0), Token::Word) {
            Ok(self.advance().trim_start_matches("r#"))
        } else {
            Err(self.unexpected())
        }
    }

    pub(super) fn unexpected(&self) -> Error {
        let span = self.entry(0).1.clone();
        Error::syntax(format!("A syntax error in expression, near `{}'.", &self.text[span.start..]), span)
    }

    /// Where the next token starts.
    pub(super) fn start(&self) -> usize {
        self.entry(0).1.start
    }

    /// From `start` to the end of the last token taken.
    pub(super) fn span_from(&self, start: usize) -> Span {
        start..self.tokens[self.position.saturating_sub(1)].1.end.max(start)
    }

    pub(super) fn text_from(&self, start: usize) -> &'a str {
        &self.text[self.span_from(start)]
    }

    pub(super) fn finish(&self, start: usize, kind: ExprKind) -> Expr {
        Expr { kind, span: self.span_from(start) }
    }

    /// Accounts for one more level of the tree, and returns the depth before it.
    pub(super) fn descend(&mut self) -> Result<usize> {
        self.budget = self
            .budget
            .checked_sub(1)
            .ok_or_else(|| Error::syntax("The expression is too complex.", 0..self.text.len()))?;
        if self.depth == DEPTH_LIMIT {
            let message = format!("The expression is nested more than {DEPTH_LIMIT} levels deep.");
            return Err(Error::syntax(message, self.entry(0).1.clone()));
        }
        self.depth += 1;
        Ok(self.depth - 1)
    }

    /// The operator ahead and how many tokens it is: the lexer leaves `>>=` in three.
    pub(super) fn operator(&self) -> (&'a str, usize) {
        let start = self.start();
        let joined = [">>=", ">>", ">="].into_iter().find(|joined| self.text[start..].starts_with(joined));
        match joined {
            Some(joined) if self.entry(joined.len() - 1).1.end == start + joined.len() => {
                (joined, joined.len())
            }
            _ => (self.spelling(0), 1),
        }
    }

    /// Takes the operator ahead if its precedence is one of `wanted`.
    pub(super) fn infix(&mut self, wanted: impl std::ops::RangeBounds<u8>) -> Option<Infix> {
        let (spelling, count) = self.operator();
        let infix = match spelling {
            "=" => Infix::Assign(None),
            "&&" => Infix::And,
            "||" => Infix::Or,
            "and" if self.dialect == Dialect::Cpp => Infix::And,
            "or" if self.dialect == Dialect::Cpp => Infix::Or,
            "@" => Infix::Repeat,
            ".*" | "->*" => Infix::ThroughMember,
            _ => match BinaryOp::spelled(spelling) {
                Some(op) => Infix::Binary(op),
                None => Infix::Assign(Some(BinaryOp::spelled(spelling.strip_suffix('=')?)?)),
            },
        };
        wanted.contains(&infix.precedence(self.dialect)).then(|| {
            self.position += count;
            infix
        })
    }

    /// Takes what may come before a path: `::` or `'place'::`. A name in quotes is a whole path.
    pub(super) fn name_start(&mut self) -> Name {
        let mut name = Name { path: String::new(), global: self.eat("::"), within: None };
        if let Token::Quoted(quoted) = self.peek(0).clone() {
            self.advance();
            if self.eat("::") {
                name.within = Some(quoted);
            } else {
                name.path = quoted;
            }
        }
        name
    }

    /// Takes the `::` between two parts of a path. Each start of a path is looked up, so their number is limited.
    pub(super) fn continue_path(&mut self, path: &mut String, parts: usize) -> Result<()> {
        if parts == DEPTH_LIMIT {
            let message = format!("The name has more than {DEPTH_LIMIT} parts.");
            return Err(Error::syntax(message, self.entry(0).1.clone()));
        }
        path.push_str(self.advance());
        Ok(())
    }

    /// Takes `@entry`.
    pub(super) fn eat_entry(&mut self) -> bool {
        let found = self.at("@") && self.spelling(1) == "entry";
        self.position += 2 * usize::from(found);
        found
    }

    /// Takes a literal or a `$` name.
    pub(super) fn atom(&mut self) -> Option<ExprKind> {
        let mut kind = match self.peek(0) {
            Token::Literal(literal) => ExprKind::Literal(literal.clone()),
            Token::Dollar(name) => ExprKind::Dollar(name.clone()),
            _ => return None,
        };
        self.advance();
        while let (ExprKind::Literal(Literal::String(units, _)), Token::Literal(Literal::String(more, _))) =
            (&mut kind, self.peek(0))
        {
            units.extend(more);
            self.advance();
        }
        Some(kind)
    }

    /// Takes `<...>` if it is balanced, and gives its text spaced as compilers space it.
    pub(super) fn angle_brackets(&mut self) -> Option<String> {
        if !self.at("<") {
            return None;
        }
        let rust = self.dialect == Dialect::Rust;
        let (mut text, mut angles, mut brackets) = (String::new(), 0, 0usize);
        for ahead in 0.. {
            let spelling = self.spelling(ahead);
            match spelling {
                "<" => angles += 1,
                ">" => angles -= 1,
                "(" | "[" => brackets += 1,
                ")" | "]" => brackets = brackets.checked_sub(1)?,
                ";" | "=" | "+" if rust => {}
                "" | ";" | "||" | "?" | "=" | "==" | "!=" | "." => return None,
                _ => {}
            }
            let word = lexer::is_word_character;
            let between_words = text.ends_with(word) && spelling.starts_with(word);
            let after_keyword =
                rust && (text.ends_with("&mut") || text.ends_with("*mut") || text.ends_with("*const"));
            let closing_twice = !rust && spelling == ">" && text.ends_with('>');
            if between_words || after_keyword || closing_twice || text.ends_with([',', ';']) {
                text.push(' ');
            }
            text.push_str(spelling);
            if angles == 0 {
                self.position += ahead + 1;
                break;
            }
        }
        Some(text)
    }
}
