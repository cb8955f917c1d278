//! Types: handles that are filled in when first looked at.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock, OnceLock},
};

use scry_target_api::Arch;

use super::{BaseOffset, Enumeration, Field, Language, Location, Members, SourcePosition, TemplateArgument};

/// How far one type is followed into others. Only corrupt, circular types get this deep.
const MAX_DEPTH: usize = 64;

/// A type. It is cheap to clone, and reads its description on first use, so keep its module open.
///
/// Handles are equal when they come from the same description. Two units that include one header
/// each describe its types, so compare qualified names to learn whether types mean the same.
#[derive(Clone)]
pub struct Type(Arc<Node>);

struct Node {
    origin: Option<Box<dyn TypeOrigin>>,
    info: OnceLock<TypeInfo>,
    members: OnceLock<Members>,
}

/// A description of a type in a file.
pub(crate) trait TypeOrigin: Send + Sync {
    fn info(&self) -> TypeInfo;
    fn members(&self) -> Members;
}

/// All but the members of a type.
pub(crate) struct TypeInfo {
    pub kind: TypeKind,
    pub name: Option<String>,
    pub qualified_name: Option<String>,
    pub size: Option<u64>,
    pub alignment: Option<u64>,
    pub language: Language,
    pub declared_at: Option<SourcePosition>,
    pub is_declaration: bool,
}

impl TypeInfo {
    pub(crate) fn new(kind: TypeKind, name: Option<&str>, size: Option<u64>) -> TypeInfo {
        TypeInfo {
            kind,
            name: name.map(str::to_owned),
            qualified_name: None,
            size,
            alignment: None,
            language: Language::C,
            declared_at: None,
            is_declaration: false,
        }
    }
}

/// What sort of type it is.
#[derive(Clone, Debug)]
pub enum TypeKind {
    /// No value.
    Void,
    /// A number, a character or a truth value. Rust's `()` and `!` are unsigned with no bytes.
    Base(Encoding),
    /// A pointer. Rust's thin references and boxes are pointers with names such as `&i32`.
    Pointer(Type),
    /// A C++ lvalue reference.
    Reference(Type),
    /// A C++ rvalue reference.
    RvalueReference(Type),
    /// A pointer to a data member or a member function.
    MemberPointer {
        /// The class.
        class: Type,
        /// The member's type.
        target: Type,
    },
    /// An array or a vector. One of several dimensions is an array of arrays.
    Array(Array),
    /// A type with [`Type::members`], which includes Rust's enums with data, tuples and slices.
    Composite(CompositeKind),
    /// An enumeration.
    Enum(Enumeration),
    /// A function.
    Function(Signature),
    /// Another name for a type.
    Typedef(Type),
    /// A type with a qualifier.
    Qualified(Qualifier, Type),
    /// A type whose description cannot be read, and why.
    Unknown(String),
}

/// How a base type's bits are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// A truth value.
    Boolean,
    /// A signed integer.
    Signed,
    /// An unsigned integer.
    Unsigned,
    /// A signed character.
    SignedChar,
    /// An unsigned character.
    UnsignedChar,
    /// A Unicode code unit, or Rust's `char`.
    Unicode,
    /// A binary floating-point number. Its name tells formats of one size apart.
    Float,
    /// Two floating-point numbers.
    ComplexFloat,
    /// Two signed integers.
    ComplexInteger,
    /// A decimal floating-point number.
    DecimalFloat,
}

/// The keyword of a composite type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CompositeKind {
    /// `struct`.
    Struct,
    /// `class`.
    Class,
    /// `union`.
    Union,
}

/// A type qualifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Qualifier {
    /// `const`.
    Const,
    /// `volatile`.
    Volatile,
    /// `restrict`.
    Restrict,
    /// `_Atomic`.
    Atomic,
}

/// One dimension of an array.
#[derive(Clone, Debug)]
pub struct Array {
    /// The type of its elements.
    pub element: Type,
    /// How many it has.
    pub length: ArrayLength,
    /// Whether it is a SIMD vector.
    pub is_vector: bool,
}

/// How many elements an array has.
#[derive(Clone, Debug)]
pub enum ArrayLength {
    /// This many.
    Fixed(u64),
    /// As many as [`Location::evaluate_address`] gives in the array's frame, plus `addend` (wrapping).
    Dynamic {
        /// The count or the upper bound.
        bound: Location,
        /// What turns the bound into a count.
        addend: u64,
    },
    /// The type does not say, as with a flexible array member.
    Unknown,
}

/// What a function takes and gives.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The type of its result.
    pub result: Type,
    /// The types of its parameters.
    pub parameters: Vec<Type>,
    /// Whether the first parameter is an implicit `this`.
    pub has_this: bool,
    /// Whether more arguments may follow.
    pub is_variadic: bool,
    /// Whether it has a prototype. Without one, C promotes the arguments.
    pub is_prototyped: bool,
    /// Whether it follows the platform's calling convention, which an optimiser may drop.
    pub follows_abi: bool,
    /// What it was instantiated with.
    pub template_arguments: Vec<TemplateArgument>,
}

impl Type {
    /// `void`.
    pub fn void() -> Type {
        static VOID: LazyLock<Type> = LazyLock::new(|| Type::new(TypeKind::Void, Some("void"), None));
        VOID.clone()
    }

    /// A type that no file describes. Typedefs, qualified types and arrays work out their own size.
    pub fn new(kind: TypeKind, name: Option<&str>, size: Option<u64>) -> Type {
        Type::complete(TypeInfo::new(kind, name, size), Members::default())
    }

    /// A base type that no file describes.
    pub fn base(name: &str, encoding: Encoding, size: u64) -> Type {
        Type::new(TypeKind::Base(encoding), Some(name), Some(size))
    }

    /// A device's register: an unsigned integer with bit-fields.
    pub fn register(name: &str, size: u64, fields: Vec<Field>) -> Type {
        let info = TypeInfo::new(TypeKind::Base(Encoding::Unsigned), Some(name), Some(size));
        Type::complete(info, Members { fields, ..Members::default() })
    }

    /// A structure that no file describes.
    pub fn structure(name: &str, size: u64, fields: Vec<Field>) -> Type {
        Type::composite(CompositeKind::Struct, Some(name), size, Members { fields, ..Members::default() })
    }

    /// A composite type that no file describes.
    pub fn composite(kind: CompositeKind, name: Option<&str>, size: u64, members: Members) -> Type {
        Type::complete(TypeInfo::new(TypeKind::Composite(kind), name, Some(size)), members)
    }

    /// A pointer to this type that is `size` bytes wide.
    pub fn pointer(&self, size: u64) -> Type {
        self.derive(TypeKind::Pointer(self.clone()), Some(size))
    }

    /// An array of this type.
    pub fn array(&self, length: u64) -> Type {
        let array = Array { element: self.clone(), length: ArrayLength::Fixed(length), is_vector: false };
        self.derive(TypeKind::Array(array), None)
    }

    /// This type with a qualifier.
    pub fn qualified(&self, qualifier: Qualifier) -> Type {
        self.derive(TypeKind::Qualified(qualifier, self.clone()), None)
    }

    /// A type like this one, but with this name, size and members.
    pub fn altered(&self, rename: impl Fn(&str) -> String, size: Option<u64>, members: Members) -> Type {
        let info = TypeInfo {
            kind: self.kind().clone(),
            name: self.name().map(&rename),
            qualified_name: self.qualified_name().map(&rename),
            size,
            declared_at: self.declared_at().cloned(),
            ..*self.info()
        };
        Type::complete(info, members)
    }

    fn derive(&self, kind: TypeKind, size: Option<u64>) -> Type {
        let info = TypeInfo { language: self.language(), ..TypeInfo::new(kind, None, size) };
        Type::complete(info, Members::default())
    }

    pub(crate) fn complete(info: TypeInfo, members: Members) -> Type {
        Type(Arc::new(Node { origin: None, info: info.into(), members: members.into() }))
    }

    pub(crate) fn lazy(origin: Box<dyn TypeOrigin>) -> Type {
        Type(Arc::new(Node { origin: Some(origin), info: OnceLock::new(), members: OnceLock::new() }))
    }

    fn info(&self) -> &TypeInfo {
        self.0.info.get_or_init(|| self.origin().info())
    }

    fn origin(&self) -> &dyn TypeOrigin {
        self.0.origin.as_deref().expect("a type without an origin is complete from the start")
    }

    /// What sort of type it is.
    pub fn kind(&self) -> &TypeKind {
        &self.info().kind
    }

    /// Its own name, with any template arguments and no keyword.
    pub fn name(&self) -> Option<&str> {
        self.info().name.as_deref()
    }

    /// Its name after those of the namespaces and classes around it.
    pub fn qualified_name(&self) -> Option<&str> {
        self.info().qualified_name.as_deref().or(self.name())
    }

    /// The language of the unit that describes it.
    pub fn language(&self) -> Language {
        self.info().language
    }

    /// Where it is written.
    pub fn declared_at(&self) -> Option<&SourcePosition> {
        self.info().declared_at.as_ref()
    }

    /// Whether it is only declared here, so that its size and members are unknown.
    pub fn is_declaration(&self) -> bool {
        self.info().is_declaration
    }

    /// Its members, which are empty unless it is itself composite or a register.
    pub fn members(&self) -> &Members {
        self.0.members.get_or_init(|| self.origin().members())
    }

    /// The type beneath any typedefs and qualifiers.
    pub fn stripped(&self) -> &Type {
        let mut ty = self;
        for _ in 0..MAX_DEPTH {
            match ty.kind() {
                TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) => ty = inner,
                _ => return ty,
            }
        }
        static CIRCULAR: LazyLock<Type> =
            LazyLock::new(|| Type::new(TypeKind::Unknown("the type is circular".into()), None, None));
        &CIRCULAR
    }

    /// Its size in bytes, unless it is void, a function, only declared, or of a length not fixed.
    pub fn size(&self) -> Option<u64> {
        let (mut ty, mut count) = (self, 1u64);
        for _ in 0..MAX_DEPTH {
            if let Some(size) = ty.info().size {
                return size.checked_mul(count);
            }
            match ty.kind() {
                TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) => ty = inner,
                TypeKind::Array(Array { element, length: ArrayLength::Fixed(length), .. }) => {
                    (ty, count) = (element, count.checked_mul(*length)?);
                }
                _ => break,
            }
        }
        None
    }

    /// Its alignment in bytes: as declared, or else the natural one for its parts.
    pub fn alignment(&self) -> u64 {
        self.alignment_on(Arch::X86_64)
    }

    /// The same on any machine. Some align large numbers and vectors less than to their size.
    pub fn alignment_on(&self, arch: Arch) -> u64 {
        self.alignment_within(arch, &mut 100_000, MAX_DEPTH).max(1)
    }

    fn alignment_within(&self, arch: Arch, budget: &mut usize, depth: usize) -> u64 {
        if let Some(alignment) = self.info().alignment {
            return alignment;
        }
        if depth == 0 || *budget == 0 {
            return 1;
        }
        *budget -= 1;
        let size = self.info().size.unwrap_or(0);
        // A size is a multiple of the alignment, which bounds that of packed structures.
        let largest = 1 << size.trailing_zeros().min(12);
        match self.kind() {
            TypeKind::Typedef(inner) | TypeKind::Qualified(_, inner) => {
                inner.alignment_within(arch, budget, depth - 1)
            }
            TypeKind::Array(array) if array.is_vector => match (arch, self.size().unwrap_or(1)) {
                (Arch::Arm, size) => size.min(8),
                (Arch::Aarch64, size) => size.min(16),
                (_, size) => size,
            },
            TypeKind::Base(Encoding::ComplexFloat | Encoding::ComplexInteger)
                if arch == Arch::X86 && size == 16 =>
            {
                4
            }
            TypeKind::Array(array) => array.element.alignment_within(arch, budget, depth - 1),
            TypeKind::Base(Encoding::ComplexFloat | Encoding::ComplexInteger) => largest / 2,
            TypeKind::MemberPointer { target, .. } if matches!(target.kind(), TypeKind::Function(_)) => {
                size / 2
            }
            TypeKind::Composite(_) => {
                let members = self.members();
                let bases = members.bases.iter().filter(|base| matches!(base.offset, BaseOffset::Fixed(_)));
                let parts = bases.map(|base| &base.ty).chain(members.fields.iter().map(|field| &field.ty));
                parts
                    .map(|part| part.alignment_within(arch, budget, depth - 1))
                    .max()
                    .unwrap_or(1)
                    .min(largest)
            }
            _ if size == 0 => 1,
            _ if size == 8 && arch == Arch::X86 => 4,
            _ => largest,
        }
    }
}

impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl fmt::Debug for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Type({})", self.qualified_name().unwrap_or("unnamed"))
    }
}
