//! Questions about types that the checker, the interpreter and the formatter all ask.

mod bounds;
mod describe;
mod machine;
pub(crate) mod members;
mod name;

pub(crate) use bounds::{has_dynamic_bound, with_bounds_fixed};
pub(crate) use describe::describe;
pub(crate) use machine::Scalar;
pub use machine::{Machine, Runtime};
pub use name::{declaration, type_name};
use scry_symbols::{Array, ArrayLength, Encoding, Field, Language, Qualifier, Signature, Type, TypeKind};

use crate::{Context, Error, Result};

/// How far one type is followed into others. Only corrupt, circular types get this deep.
pub(crate) const DEPTH_LIMIT: usize = 64;

/// What a type is beneath its typedefs and qualifiers.
pub(crate) trait TypeExt {
    fn shape(&self) -> &TypeKind;
    /// Its qualified name, or nothing.
    fn full_name(&self) -> &str;
    fn encoding(&self) -> Option<Encoding>;
    /// What a pointer points to.
    fn pointee(&self) -> Option<&Type>;
    /// What a C++ reference refers to.
    fn referent(&self) -> Option<&Type>;
    fn as_array(&self) -> Option<&Array>;
    /// The length of an array whose length is known.
    fn length(&self) -> Option<u64>;
    fn signature(&self) -> Option<&Signature>;
    fn field(&self, name: &str) -> Option<&Field>;
    fn is_void(&self) -> bool;
    fn is_bool(&self) -> bool;
    fn is_composite(&self) -> bool;
    /// Whether it is an integer, a character, a truth value or an enumeration.
    fn is_integral(&self) -> bool;
    fn is_float(&self) -> bool;
    fn is_complex(&self) -> bool;
    fn is_arithmetic(&self) -> bool {
        self.is_integral() || self.is_float()
    }
    fn is_const(&self) -> bool;
    /// Whether arrays of it are text.
    fn is_character(&self) -> bool;
    /// Its size, or an error that says why it has none.
    fn known_size(&self) -> Result<u64>;
}

impl TypeExt for Type {
    fn shape(&self) -> &TypeKind {
        self.stripped().kind()
    }

    fn full_name(&self) -> &str {
        self.stripped().qualified_name().unwrap_or_default()
    }

    fn encoding(&self) -> Option<Encoding> {
        if let TypeKind::Base(encoding) = self.shape() { Some(*encoding) } else { None }
    }

    fn pointee(&self) -> Option<&Type> {
        if let TypeKind::Pointer(target) = self.shape() { Some(target) } else { None }
    }

    fn referent(&self) -> Option<&Type> {
        match self.shape() {
            TypeKind::Reference(target) | TypeKind::RvalueReference(target) => Some(target),
            _ => None,
        }
    }

    fn as_array(&self) -> Option<&Array> {
        if let TypeKind::Array(array) = self.shape() { Some(array) } else { None }
    }

    fn length(&self) -> Option<u64> {
        if let ArrayLength::Fixed(length) = self.as_array()?.length { Some(length) } else { None }
    }

    fn signature(&self) -> Option<&Signature> {
        if let TypeKind::Function(signature) = self.shape() { Some(signature) } else { None }
    }

    fn field(&self, name: &str) -> Option<&Field> {
        self.stripped().members().fields.iter().find(|field| field.name == name)
    }

    fn is_void(&self) -> bool {
        matches!(self.shape(), TypeKind::Void)
    }

    fn is_bool(&self) -> bool {
        self.encoding() == Some(Encoding::Boolean)
    }

    fn is_composite(&self) -> bool {
        matches!(self.shape(), TypeKind::Composite(_))
    }

    fn is_integral(&self) -> bool {
        use Encoding::*;
        matches!(
            self.shape(),
            TypeKind::Enum(_)
                | TypeKind::Base(Boolean | Signed | Unsigned | SignedChar | UnsignedChar | Unicode)
        )
    }

    fn is_float(&self) -> bool {
        self.encoding() == Some(Encoding::Float)
    }

    fn is_complex(&self) -> bool {
        matches!(self.encoding(), Some(Encoding::ComplexFloat | Encoding::ComplexInteger))
    }

    fn is_const(&self) -> bool {
        layers(self).any(|layer| matches!(layer.kind(), TypeKind::Qualified(Qualifier::Const, _)))
    }

    fn is_character(&self) -> bool {
        let named_so = |layer: &Type| matches!(layer.name(), Some("wchar_t" | "char16_t" | "char32_t"));
        matches!(self.encoding(), Some(Encoding::SignedChar | Encoding::UnsignedChar | Encoding::Unicode))
            || self.is_integral() && layers(self).any(named_so)
    }

    fn known_size(&self) -> Result<u64> {
        self.size().ok_or_else(|| match self.shape() {
            TypeKind::Unknown(why) => Error::new(why),
            TypeKind::Void => Error::new("Attempt to use a void value."),
            _ => Error::new(format!("The size of type `{}' is not known.", spelled(self))),
        })
    }
}

/// A type, and then what each typedef or qualifier in turn stands for.
pub(crate) fn layers(ty: &Type) -> impl Iterator<Item = &Type> {
    std::iter::successors(Some(ty), |ty| match ty.kind() {
        TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) => Some(inner),
        _ => None,
    })
    .take(DEPTH_LIMIT)
}

/// A type's name in its own language, for messages.
pub(crate) fn spelled(ty: &Type) -> String {
    type_name(ty, ty.language())
}

/// `ty`, or its definition if it is only declared where it came from.
pub(crate) fn completed(cx: &mut dyn Context, ty: &Type) -> Type {
    if ty.size().is_some() && !ty.stripped().is_declaration() {
        return ty.clone();
    }
    let dimensions = std::iter::successors(Some(ty), |ty| ty.as_array().map(|array| &array.element));
    let dimensions: Vec<_> = dimensions.take(DEPTH_LIMIT).collect();
    let definition = dimensions.split_last().and_then(|(element, arrays)| {
        let element = element.stripped();
        let definition = element.is_declaration().then(|| {
            cx.complete_type(element).or_else(|| crate::views::standard_definition(cx.machine(), element))
        })??;
        arrays.iter().rev().try_fold(definition, |element, array| Some(element.array(array.length()?)))
    });
    definition.map_or_else(
        || ty.clone(),
        |definition| if ty.is_const() { constant(&definition) } else { definition },
    )
}

/// `ty` as a part of a `const` object. A reference stays as it is.
pub(crate) fn constant(ty: &Type) -> Type {
    if ty.is_const() || ty.referent().is_some() { ty.clone() } else { ty.qualified(Qualifier::Const) }
}

/// Whether its name means another type in each unit.
pub(crate) fn is_private(ty: &Type) -> bool {
    ty.full_name().contains("(anonymous namespace)")
}

/// Whether two types mean the same but for qualifiers, though different units may describe them.
pub(crate) fn same(a: &Type, b: &Type) -> bool {
    same_within(a, b, DEPTH_LIMIT)
}

fn same_within(a: &Type, b: &Type, depth: usize) -> bool {
    use TypeKind::*;
    let (a, b) = (a.stripped(), b.stripped());
    let same = |a: &Type, b: &Type| depth > 0 && same_within(a, b, depth - 1);
    // Compilers order the words of `unsigned long` differently, but agree on these two counts.
    let flavour = |ty: &Type| (ty.full_name().matches("long").count(), ty.full_name().ends_with("size"));
    a == b
        || match (a.kind(), b.kind()) {
            (Void, Void) => true,
            (Base(_), Base(_)) if a.is_character() || b.is_character() => a.name() == b.name(),
            (Base(x), Base(y)) => x == y && a.size() == b.size() && flavour(a) == flavour(b),
            (Pointer(x), Pointer(y))
            | (Reference(x), Reference(y))
            | (RvalueReference(x), RvalueReference(y)) => same(x, y),
            (MemberPointer { target: x, .. }, MemberPointer { target: y, .. }) => same(x, y),
            (Array(x), Array(y)) => a.length() == b.length() && same(&x.element, &y.element),
            (Function(x), Function(y)) => {
                x.parameters.len() == y.parameters.len()
                    && x.parameters.iter().zip(&y.parameters).all(|(x, y)| same(x, y))
                    && same(&x.result, &y.result)
            }
            (Composite(_), Composite(_)) | (Enum(_), Enum(_)) => match a.name() {
                Some(_) if !same_name(a.full_name(), b.full_name()) => false,
                Some(_) if !is_private(a) || a.is_declaration() || b.is_declaration() => true,
                Some(_) => {
                    let mut arguments =
                        a.members().template_arguments.iter().zip(&b.members().template_arguments);
                    a.size() == b.size()
                        && a.declared_at().zip(b.declared_at()).is_none_or(|(x, y)| {
                            x.line == y.line && x.file.path.file_name() == y.file.path.file_name()
                        })
                        && arguments.all(|(x, y)| same(&x.ty, &y.ty))
                }
                None => b.name().is_none() && a.size() == b.size() && a.declared_at() == b.declared_at(),
            },
            _ => false,
        }
}

/// Whether two names differ at most in their spaces.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a.bytes().filter(|&byte| byte != b' ').eq(b.bytes().filter(|&byte| byte != b' '))
}

pub(crate) fn unbounded_array(element: Type) -> Type {
    Type::new(TypeKind::Array(Array { element, length: ArrayLength::Unknown, is_vector: false }), None, None)
}

pub(crate) fn vector(element: Type, length: u64) -> Type {
    Type::new(
        TypeKind::Array(Array { element, length: ArrayLength::Fixed(length), is_vector: true }),
        None,
        None,
    )
}

/// The complex type whose halves are of type `part`.
pub(crate) fn complex(part: &Type) -> Result<Type> {
    let encoding = if part.is_float() { Encoding::ComplexFloat } else { Encoding::ComplexInteger };
    Ok(Type::base(&format!("complex {}", spelled(part.stripped())), encoding, 2 * part.known_size()?))
}

/// A prototyped function type that follows the platform's calling convention.
pub(crate) fn function(result: Type, parameters: Vec<Type>, is_variadic: bool) -> Type {
    let signature = Signature { parameters, is_variadic, is_prototyped: true, ..open_signature(result) };
    Type::new(TypeKind::Function(signature), None, None)
}

/// The type of a function whose parameters are not known.
pub(crate) fn unprototyped_function(result: Type, name: Option<&str>) -> Type {
    Type::new(TypeKind::Function(open_signature(result)), name, None)
}

fn open_signature(result: Type) -> Signature {
    Signature {
        result,
        parameters: Vec::new(),
        is_variadic: true,
        has_this: false,
        is_prototyped: false,
        follows_abi: true,
        template_arguments: Vec::new(),
    }
}

/// The type of the variable `name`, of which only the linker knows. A cast gives it a real one.
pub fn undescribed_data(name: &str) -> Type {
    let why = format!("'{name}' has unknown type; cast it to its declared type");
    Type::new(TypeKind::Unknown(why), Some("<data variable, no debug info>"), None)
}

/// The language to show a value in: Rust's types look like Rust from any frame.
pub(crate) fn language_for(cx: &dyn Context, ty: &Type) -> Language {
    if ty.language() == Language::Rust { Language::Rust } else { cx.language() }
}
