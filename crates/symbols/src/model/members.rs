//! What structures, unions and enumerations are made of.

use super::{Location, SourcePosition, Type};

/// Who may use a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    /// Anyone.
    #[default]
    Public,
    /// The class and those derived from it.
    Protected,
    /// The class alone.
    Private,
}

/// The contents of a structure, a class, a union or a Rust enum.
#[derive(Clone, Debug, Default)]
pub struct Members {
    /// The classes that it derives from.
    pub bases: Vec<Base>,
    /// Its data members, in the order of the debug information. Rust's are not in order of offset.
    pub fields: Vec<Field>,
    /// The alternatives of a Rust enum.
    pub variants: Option<VariantPart>,
    /// Its static data members.
    pub statics: Vec<StaticMember>,
    /// Its member functions.
    pub methods: Vec<Method>,
    /// The member functions of its bases that it brings in with `using`.
    pub imported_methods: Vec<Method>,
    /// The types and typedefs that it defines.
    pub types: Vec<Type>,
    /// What it was instantiated with, with packs flattened.
    pub template_arguments: Vec<TemplateArgument>,
    /// Whether calls must pass it by hidden reference, where the compiler says.
    pub pass_by_reference: Option<bool>,
    /// For the type of a Rust vtable, the concrete type behind the trait object.
    pub vtable_for: Option<Type>,
}

/// A data member.
#[derive(Clone, Debug)]
pub struct Field {
    /// Its name, which is empty for an anonymous structure or union.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// How many bits of the object come before it. On a little-endian target bits count from the
    /// least significant of each byte, and otherwise from the most.
    pub bit_offset: u64,
    /// If it follows an array of variable length: what [`Location::evaluate_from`] gives for the object's
    /// address is the field's, and `bit_offset` counts from there.
    pub computed_offset: Option<Location>,
    /// Its width, if it is a bit-field.
    pub bit_size: Option<u64>,
    /// Who may use it.
    pub access: Access,
    /// Whether the compiler made it up, as it does a vtable pointer.
    pub is_artificial: bool,
}

impl Field {
    /// A public field that is `offset` bytes into its object.
    pub fn new(name: impl Into<String>, ty: Type, offset: u64) -> Field {
        let (name, bit_offset) = (name.into(), offset.wrapping_mul(8));
        Field {
            name,
            ty,
            bit_offset,
            computed_offset: None,
            bit_size: None,
            access: Access::Public,
            is_artificial: false,
        }
    }

    /// How many whole bytes of the object come before it.
    pub fn offset(&self) -> u64 {
        self.bit_offset / 8
    }
}

/// A base class.
#[derive(Clone, Debug)]
pub struct Base {
    /// The class.
    pub ty: Type,
    /// Where it lies in the derived object.
    pub offset: BaseOffset,
    /// Who may use it.
    pub access: Access,
}

/// Where a base class lies.
#[derive(Clone, Debug)]
pub enum BaseOffset {
    /// This many bytes in.
    Fixed(u64),
    /// At the address that [`Location::evaluate_from`] gives for the derived object's.
    Virtual(Location),
}

/// A static data member.
#[derive(Clone, Debug)]
pub struct StaticMember {
    /// Its name.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Its value if it is a constant. Otherwise this is absent: look for a global of its qualified name.
    pub value: Location,
    /// How many of the class's fields are declared before it.
    pub fields_before: usize,
    /// Who may use it.
    pub access: Access,
}

/// A member function. Its code, if it has any, is found by its linkage name or its qualified name.
#[derive(Clone, Debug)]
pub struct Method {
    /// Its name.
    pub name: String,
    /// The linker's name for it.
    pub linkage_name: Option<String>,
    /// Its type. Unless it is static, the first parameter is `this`.
    pub ty: Type,
    /// Whether it is virtual.
    pub is_virtual: bool,
    /// Its index in the vtable.
    pub vtable_slot: Option<u64>,
    /// Who may use it.
    pub access: Access,
    /// Whether the compiler made it up.
    pub is_artificial: bool,
    /// Whether it is declared `= default` in the class.
    pub is_defaulted: bool,
    /// Whether it is declared `= delete`.
    pub is_deleted: bool,
}

/// An argument of a template or a generic.
#[derive(Clone, Debug)]
pub struct TemplateArgument {
    /// The parameter's name, which may be empty.
    pub name: String,
    /// The type given, or the type of the value given.
    pub ty: Type,
    /// The value given, if it is an integer.
    pub value: Option<i128>,
}

/// The alternatives of a Rust enum.
#[derive(Clone, Debug)]
pub struct VariantPart {
    /// The tag or niche that tells them apart. There is none if at most one can exist.
    pub discriminant: Option<Field>,
    /// The alternatives.
    pub variants: Vec<Variant>,
}

/// One alternative of a Rust enum.
#[derive(Clone, Debug)]
pub struct Variant {
    /// The discriminant's bits, zero-extended. The variant with none takes all other values.
    pub discriminant: Option<u128>,
    /// Its name, and a structure of its fields.
    pub field: Field,
    /// For a state of a future, the `.await` that it stands for.
    pub declared_at: Option<SourcePosition>,
}

impl VariantPart {
    /// The variant that a discriminant with these zero-extended bits selects.
    pub fn select(&self, bits: u128) -> Option<&Variant> {
        let with = |wanted| self.variants.iter().find(|variant| variant.discriminant == wanted);
        with(Some(bits)).or_else(|| with(None))
    }
}

/// An enumeration whose values carry no data.
#[derive(Clone, Debug)]
pub struct Enumeration {
    /// The integer type that holds it, where the compiler says.
    pub underlying: Option<Type>,
    /// Whether that integer is signed.
    pub is_signed: bool,
    /// Whether its enumerators must be qualified with its name.
    pub is_scoped: bool,
    /// Its named values.
    pub enumerators: Vec<Enumerator>,
}

/// A named value of an [`Enumeration`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Enumerator {
    /// Its name.
    pub name: String,
    /// Its value, extended as the enumeration's signedness says.
    pub value: i128,
}
