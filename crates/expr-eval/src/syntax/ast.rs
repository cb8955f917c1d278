//! The syntax tree. It records what was typed; names mean nothing yet.

use crate::error::Span;

#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Literal(Literal),
    Name(Name),
    /// `$name`, without the dollar: a register, a history entry or a convenience variable.
    Dollar(String),
    /// `name@entry`
    Entry(Name),
    Unary(UnaryOp, Box<Expr>),
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// `a && b`
    And(Box<Expr>, Box<Expr>),
    /// `a || b`
    Or(Box<Expr>, Box<Expr>),
    /// `a = b`, or with an operator `a += b`.
    Assign(Option<BinaryOp>, Box<Expr>, Box<Expr>),
    /// `++` (with `Add`) or `--` (with `Sub`).
    Step {
        op: BinaryOp,
        postfix: bool,
        target: Box<Expr>,
    },
    Conditional(Box<Expr>, Box<Expr>, Box<Expr>),
    Comma(Box<Expr>, Box<Expr>),
    /// `object.name` or `object->name`.
    Member {
        object: Box<Expr>,
        arrow: bool,
        name: String,
        name_span: Span,
    },
    /// `object.*pointer` or `object->*pointer`.
    ThroughMember(Box<Expr>, Box<Expr>),
    Index(Box<Expr>, Box<Expr>),
    /// `object[start..end]`
    Slice {
        object: Box<Expr>,
        start: Option<Box<Expr>>,
        end: Option<Box<Expr>>,
        inclusive: bool,
    },
    Call(Box<Expr>, Vec<Expr>),
    Cast(CastKind, TypeExpr, Box<Expr>),
    /// `{type} address`
    ObjectAt(TypeExpr, Box<Expr>),
    /// `first@count`
    Repeat(Box<Expr>, Box<Expr>),
    SizeOf(Box<TypeOrExpr>),
    AlignOf(Box<TypeOrExpr>),
    /// `{a, .b = c}` in C and `[a, b]` in Rust: an array, unless its use gives it another type.
    List(Vec<Initializer>),
    /// `[value; count]`
    Filled(Box<Expr>, Box<Expr>),
    /// `(a, b)` in Rust.
    Tuple(Vec<Expr>),
    /// `Name { field: value }` in Rust.
    Record(Name, Vec<Initializer>),
}

/// One item in braces, with the member that it names.
#[derive(Clone, Debug)]
pub(crate) struct Initializer {
    pub member: Option<String>,
    pub value: Expr,
}

/// A name, perhaps qualified.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    /// Its components joined by `::`, with template arguments spaced as compilers space them.
    pub path: String,
    /// It began with `::`.
    pub global: bool,
    /// The source file or function in `'file.c'::name`.
    pub within: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Literal {
    Integer {
        value: u128,
        decimal: bool,
        suffix: String,
    },
    Float {
        digits: String,
        suffix: String,
    },
    Char(u32, CharKind),
    /// Code units, without a terminator.
    String(Vec<u32>, CharKind),
    Bool(bool),
}

/// The prefix of a character or string literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CharKind {
    Plain,
    /// `L`
    Wide,
    /// `u`
    Utf16,
    /// `U`
    Utf32,
    /// Rust's `b`.
    Byte,
    /// Rust's `char` and `str`.
    Unicode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UnaryOp {
    Plus,
    Negate,
    Not,
    Complement,
    Deref,
    AddressOf,
    Real,
    Imaginary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    BitAnd,
    BitOr,
    BitXor,
    Shl,
    Shr,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    const SPELLINGS: [(BinaryOp, &str); 16] = {
        use BinaryOp::*;
        [
            (Add, "+"),
            (Sub, "-"),
            (Mul, "*"),
            (Div, "/"),
            (Rem, "%"),
            (BitAnd, "&"),
            (BitOr, "|"),
            (BitXor, "^"),
            (Shl, "<<"),
            (Shr, ">>"),
            (Eq, "=="),
            (Ne, "!="),
            (Lt, "<"),
            (Le, "<="),
            (Gt, ">"),
            (Ge, ">="),
        ]
    };

    pub(crate) fn spelled(text: &str) -> Option<BinaryOp> {
        Self::SPELLINGS.iter().find(|entry| entry.1 == text).map(|entry| entry.0)
    }

    pub(crate) fn spelling(self) -> &'static str {
        Self::SPELLINGS[self as usize].1
    }

    pub(crate) fn is_comparison(self) -> bool {
        use BinaryOp::*;
        matches!(self, Eq | Ne | Lt | Le | Gt | Ge)
    }

    /// Whether this comparison holds of operands that are ordered so, or with `None` unordered.
    pub(crate) fn accepts(self, order: Option<std::cmp::Ordering>) -> bool {
        let Some(order) = order else { return self == BinaryOp::Ne };
        match self {
            BinaryOp::Eq => order.is_eq(),
            BinaryOp::Ne => order.is_ne(),
            BinaryOp::Lt => order.is_lt(),
            BinaryOp::Le => order.is_le(),
            BinaryOp::Gt => order.is_gt(),
            _ => order.is_ge(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CastKind {
    /// C's cast, `static_cast`, `const_cast` and Rust's `as`.
    Plain,
    Reinterpret,
    Dynamic,
}

#[derive(Clone, Debug)]
pub(crate) enum TypeOrExpr {
    Type(TypeExpr),
    Expr(Expr),
}

#[derive(Clone, Debug)]
pub(crate) enum TypeExpr {
    /// A type made of keywords, in the spelling `unsigned long long`.
    Builtin(String),
    Named(Name, Option<crate::Tag>, Span),
    Pointer(Box<TypeExpr>),
    Reference {
        target: Box<TypeExpr>,
        rvalue: bool,
    },
    /// Rust's `&T`, `&mut T`, `*const T` or `*mut T`, by that prefix.
    RustPointer(&'static str, Box<TypeExpr>),
    MemberPointer {
        class: Box<TypeExpr>,
        target: Box<TypeExpr>,
    },
    Qualified(scry_symbols::Qualifier, Box<TypeExpr>),
    Complex(Box<TypeExpr>),
    Array(Box<TypeExpr>, Option<Box<Expr>>),
    Function {
        result: Box<TypeExpr>,
        parameters: Vec<Parameter>,
        variadic: bool,
    },
    Of(Box<TypeOrExpr>),
    /// `auto`: the type of the initializer.
    Auto,
}

#[derive(Clone, Debug)]
pub(crate) struct Parameter {
    pub name: Option<String>,
    pub ty: TypeExpr,
}

#[derive(Clone, Debug)]
pub(crate) enum Statement {
    Expr(Expr),
    /// A name that begins with `$` outlives the statements.
    Declare {
        name: String,
        ty: TypeExpr,
        value: Option<Expr>,
        span: Span,
    },
    Define(Definition),
    Return(Option<Expr>, Span),
    Block(Vec<Statement>),
    If(Expr, Box<Statement>, Option<Box<Statement>>),
    /// Every kind of loop. `do` tests its condition after the body.
    Loop {
        condition: Option<Expr>,
        step: Option<Expr>,
        body: Box<Statement>,
        test_first: bool,
    },
    Break(Span),
    Continue(Span),
}

/// `int $name(int x) { ... }`
#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub name: String,
    pub ty: TypeExpr,
    pub body: Vec<Statement>,
    /// All of it, as it was typed.
    pub text: String,
    pub span: Span,
}
