//! C's type names and declarators.

use scry_symbols::Qualifier;

use super::Parser;
use crate::syntax::NameClass;
use crate::syntax::ast::{Expr, Parameter, TypeExpr};
use crate::syntax::lexer::Token;
use crate::{Result, Tag};

const BUILTIN_WORDS: &[&str] =
    &["void", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "_Bool", "__int128"];
const CPP_BUILTIN_WORDS: &[&str] = &["bool", "wchar_t", "char8_t", "char16_t", "char32_t"];
const OPERATOR_WORDS: &[&str] = &["sizeof", "alignof", "_Alignof", "__real__", "__imag__"];
const TYPEOF_WORDS: &[&str] = &["typeof", "__typeof", "__typeof__", "decltype"];

fn qualifier(word: &str) -> Option<Qualifier> {
    match word {
        "const" => Some(Qualifier::Const),
        "volatile" => Some(Qualifier::Volatile),
        "restrict" | "__restrict" | "__restrict__" => Some(Qualifier::Restrict),
        "_Atomic" => Some(Qualifier::Atomic),
        _ => None,
    }
}

/// One step from a type to a type built on it.
enum Derivation {
    Pointer,
    Reference { rvalue: bool },
    MemberPointer(TypeExpr),
    Qualified(Qualifier),
    Array(Option<Box<Expr>>),
    Function(Vec<Parameter>, bool),
}

impl Derivation {
    fn apply(self, base: TypeExpr) -> TypeExpr {
        let target = Box::new(base);
        match self {
            Derivation::Pointer => TypeExpr::Pointer(target),
            Derivation::Reference { rvalue } => TypeExpr::Reference { target, rvalue },
            Derivation::MemberPointer(class) => TypeExpr::MemberPointer { class: Box::new(class), target },
            Derivation::Qualified(qualifier) => TypeExpr::Qualified(qualifier, target),
            Derivation::Array(length) => TypeExpr::Array(target, length),
            Derivation::Function(parameters, variadic) => {
                TypeExpr::Function { result: target, parameters, variadic }
            }
        }
    }
}

impl Parser<'_> {
    pub(super) fn builtin_type_ahead(&self) -> bool {
        let word = self.cursor.spelling(0);
        BUILTIN_WORDS.contains(&word) || self.cpp() && CPP_BUILTIN_WORDS.contains(&word)
    }

    fn tag_ahead(&self) -> Option<Tag> {
        match self.cursor.spelling(0) {
            "struct" => Some(Tag::Struct),
            "class" if self.cpp() => Some(Tag::Struct),
            "union" => Some(Tag::Union),
            "enum" => Some(Tag::Enum),
            _ => None,
        }
    }

    /// Whether a type name starts here. It takes no token.
    pub(super) fn type_ahead(&mut self) -> bool {
        let word = self.cursor.spelling(0);
        let keyword =
            qualifier(word).is_some() || matches!(word, "_Complex" | "auto") || TYPEOF_WORDS.contains(&word);
        if keyword || self.builtin_type_ahead() || self.tag_ahead().is_some() {
            return true;
        }
        if OPERATOR_WORDS.contains(&word) || word.ends_with("_cast") && self.cursor.spelling(1) == "<" {
            return false;
        }
        let position = self.cursor.position;
        let is_type = self
            .name(false)
            .is_ok_and(|name| self.only_a_type_fits() || self.class_of(&name.path) == NameClass::Type);
        self.cursor.position = position;
        is_type
    }

    /// After a name: whether what follows rules out an expression, as in `(name *)`.
    fn only_a_type_fits(&mut self) -> bool {
        let mut pointer = false;
        while self.cursor.eat("*") || self.cursor.eat("&") {
            pointer = true;
        }
        self.cursor.eat(")") && pointer
    }

    /// Takes an opening bracket, a type name and `close`, or else nothing.
    pub(super) fn bracketed_type(&mut self, close: &str) -> Option<TypeExpr> {
        let (position, depth) = (self.cursor.position, self.cursor.depth);
        self.cursor.advance();
        let ty =
            self.type_ahead().then(|| self.type_name().ok()).flatten().filter(|_| self.cursor.eat(close));
        if ty.is_none() {
            (self.cursor.position, self.cursor.depth) = (position, depth);
        }
        ty
    }

    pub(super) fn type_name(&mut self) -> Result<TypeExpr> {
        let base = self.specifiers()?;
        let position = self.cursor.position;
        match self.declarator(base)? {
            Parameter { name: None, ty } => Ok(ty),
            Parameter { name: Some(_), .. } => {
                self.cursor.position = position;
                Err(self.cursor.unexpected())
            }
        }
    }

    /// The part of a declaration before any `*` or name.
    pub(super) fn specifiers(&mut self) -> Result<TypeExpr> {
        let (mut words, mut named) = (Vec::new(), None);
        let (mut qualifiers, mut complex) = (Vec::new(), false);
        loop {
            let first = words.is_empty() && named.is_none();
            if let Some(qualifier) = qualifier(self.cursor.spelling(0)) {
                self.cursor.advance();
                qualifiers.retain(|other| *other != qualifier);
                qualifiers.push(qualifier);
            } else if self.cursor.eat("_Complex") {
                complex = true;
            } else if named.is_none() && self.builtin_type_ahead() {
                words.push(self.cursor.advance());
            } else if first {
                named = Some(self.named_type()?);
            } else {
                break;
            }
        }
        let mut ty = match named {
            Some(ty) => ty,
            None => TypeExpr::Builtin(builtin_name(&words).ok_or_else(|| self.cursor.unexpected())?),
        };
        if complex {
            ty = TypeExpr::Complex(Box::new(ty));
        }
        Ok(qualifiers.into_iter().fold(ty, |ty, qualifier| Derivation::Qualified(qualifier).apply(ty)))
    }

    fn named_type(&mut self) -> Result<TypeExpr> {
        if self.cursor.eat("auto") {
            return Ok(TypeExpr::Auto);
        }
        if TYPEOF_WORDS.contains(&self.cursor.spelling(0)) {
            self.cursor.advance();
            self.cursor.expect("(")?;
            let depth = self.cursor.descend()?;
            let operand = self.type_or_expression()?;
            self.cursor.depth = depth;
            self.cursor.expect(")")?;
            return Ok(TypeExpr::Of(Box::new(operand)));
        }
        let tag = self.tag_ahead();
        self.cursor.position += usize::from(tag.is_some());
        let start = self.cursor.start();
        Ok(TypeExpr::Named(self.name(false)?, tag, self.cursor.span_from(start)))
    }

    /// Applies a declarator, which may lack a name, to `base`.
    pub(super) fn declarator(&mut self, base: TypeExpr) -> Result<Parameter> {
        let depth = self.cursor.depth;
        let mut name = None;
        let derivations = self.derivations(&mut name)?;
        self.cursor.depth = depth;
        Ok(Parameter { name, ty: derivations.into_iter().fold(base, |ty, step| step.apply(ty)) })
    }

    /// In the order in which they apply: prefixes, then suffixes from the right, then what is in parentheses.
    fn derivations(&mut self, name: &mut Option<String>) -> Result<Vec<Derivation>> {
        self.cursor.descend()?;
        let mut steps = Vec::new();
        while let Some(step) = self.prefix_derivation() {
            self.cursor.descend()?;
            steps.push(step);
        }
        let mut inner = Vec::new();
        if self.nested_declarator_ahead() {
            self.cursor.advance();
            inner = self.derivations(name)?;
            self.cursor.expect(")")?;
        } else if matches!(self.cursor.peek(0), Token::Word | Token::Dollar(_)) {
            *name = Some(self.cursor.advance().to_owned());
        }
        let prefixes = steps.len();
        while matches!(self.cursor.spelling(0), "[" | "(") {
            self.cursor.descend()?;
            let step = match self.cursor.advance() {
                "(" => self.parameters()?,
                _ if self.cursor.eat("]") => Derivation::Array(None),
                _ => Derivation::Array(Some(Box::new(self.closed_by("]")?))),
            };
            steps.insert(prefixes, step);
        }
        steps.extend(inner);
        Ok(steps)
    }

    fn nested_declarator_ahead(&mut self) -> bool {
        let position = self.cursor.position;
        let nested = qualifier(self.cursor.spelling(1)).is_none()
            && self.cursor.eat("(")
            && self.prefix_derivation().is_some();
        self.cursor.position = position;
        nested
    }

    fn prefix_derivation(&mut self) -> Option<Derivation> {
        let step = match self.cursor.spelling(0) {
            "*" => Derivation::Pointer,
            "&" => Derivation::Reference { rvalue: false },
            "&&" => Derivation::Reference { rvalue: true },
            word if let Some(qualifier) = qualifier(word) => Derivation::Qualified(qualifier),
            _ => return self.member_pointer(),
        };
        self.cursor.advance();
        Some(step)
    }

    /// `Class::*`
    fn member_pointer(&mut self) -> Option<Derivation> {
        let (position, start) = (self.cursor.position, self.cursor.start());
        match self.name(false) {
            Ok(name) if self.cursor.eat("::") && self.cursor.eat("*") => {
                Some(Derivation::MemberPointer(TypeExpr::Named(name, None, self.cursor.span_from(start))))
            }
            _ => {
                self.cursor.position = position;
                None
            }
        }
    }

    /// Takes parameter types in parentheses, which pick one overload as in `&pick(char)`.
    pub(super) fn overload_signature(&mut self) -> Option<String> {
        let (position, depth, start) = (self.cursor.position, self.cursor.depth, self.cursor.start());
        let is_plain = |parameter: &Parameter| !matches!(parameter.ty, TypeExpr::Function { .. });
        let listed = self.cursor.eat("(")
            && self.type_ahead()
            && matches!(self.parameters(), Ok(Derivation::Function(parameters, _)) if parameters.iter().all(is_plain));
        if !listed {
            (self.cursor.position, self.cursor.depth) = (position, depth);
        }
        listed.then(|| self.cursor.text_from(start).to_owned())
    }

    /// What follows the `(` of a function type.
    fn parameters(&mut self) -> Result<Derivation> {
        let (mut parameters, mut variadic) = (Vec::new(), false);
        if self.cursor.spelling(1) == ")" {
            self.cursor.eat("void");
        }
        while !self.cursor.eat(")") {
            if !parameters.is_empty() {
                self.cursor.expect(",")?;
            }
            if self.cursor.eat("...") {
                variadic = true;
                self.cursor.expect(")")?;
                break;
            }
            if !self.type_ahead() {
                return Err(self.cursor.unexpected());
            }
            let base = self.specifiers()?;
            parameters.push(self.declarator(base)?);
        }
        self.cursor.eat("const");
        Ok(Derivation::Function(parameters, variadic))
    }
}

/// One spelling for the many that C allows: `long unsigned int` is `unsigned long`.
fn builtin_name(words: &[&str]) -> Option<String> {
    let has = |word| words.contains(&word);
    let mut rest: Vec<_> =
        words.iter().copied().filter(|word| !matches!(*word, "signed" | "unsigned")).collect();
    rest.sort_unstable();
    let core = match rest[..] {
        [] | ["int"] => "int",
        ["short"] | ["int", "short"] => "short",
        ["long"] | ["int", "long"] => "long",
        ["long", "long"] | ["int", "long", "long"] => "long long",
        [integer @ ("char" | "__int128")] => integer,
        _ if has("signed") || has("unsigned") => return None,
        ["double", "long"] => "long double",
        [other] => other,
        _ => return None,
    };
    match (has("signed"), has("unsigned")) {
        (true, true) => None,
        (false, true) => Some(format!("unsigned {core}")),
        (true, false) if core == "char" => Some("signed char".to_owned()),
        _ => Some(core.to_owned()),
    }
}
