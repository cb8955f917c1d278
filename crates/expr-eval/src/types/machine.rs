//! What the target makes of the languages' own types.

use scry_symbols::{Encoding, Field, Type, TypeKind};
use scry_target_api::{Arch, ByteOrder};

use super::TypeExt;
use crate::Context;
use crate::float::FloatFormat;

/// The facts of a target that decide how values are laid out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Machine {
    pub arch: Arch,
    pub order: ByteOrder,
}

/// How a type's bits are computed with. Pointers, enumerations and truth values are integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Integer { bits: u32, signed: bool },
    Float(FloatFormat),
}

impl Machine {
    pub(crate) fn of(cx: &dyn Context) -> Machine {
        Machine { arch: cx.target().arch, order: cx.target().byte_order }
    }

    pub(crate) fn pointer_size(self) -> u64 {
        self.arch.pointer_size() as u64
    }

    pub(crate) fn pointer_to(self, target: &Type) -> Type {
        target.pointer(self.pointer_size())
    }

    /// A pointer to a member. One to a function carries an adjustment for `this` too.
    pub(crate) fn member_pointer(self, class: Type, target: Type) -> Type {
        let words = if target.signature().is_some() { 2 } else { 1 };
        Type::new(TypeKind::MemberPointer { class, target }, None, Some(words * self.pointer_size()))
    }

    fn is_x86(self) -> bool {
        matches!(self.arch, Arch::X86 | Arch::X86_64)
    }

    /// A C or C++ type by its usual name. The names from `<stdint.h>` work where the program lacks them.
    pub(crate) fn c_type(self, name: &str) -> Option<Type> {
        use Encoding::*;
        let word = self.pointer_size();
        let (encoding, size) = match name {
            "void" => return Some(Type::void()),
            "bool" | "_Bool" => (Boolean, 1),
            "char" => (if self.is_x86() { SignedChar } else { UnsignedChar }, 1),
            "signed char" | "int8_t" => (SignedChar, 1),
            "unsigned char" | "uint8_t" | "char8_t" => (UnsignedChar, 1),
            "short" | "int16_t" => (Signed, 2),
            "unsigned short" | "uint16_t" => (Unsigned, 2),
            "int" | "int32_t" | "wchar_t" => (Signed, 4),
            "unsigned int" | "uint32_t" => (Unsigned, 4),
            "long" | "ssize_t" | "ptrdiff_t" | "intptr_t" => (Signed, word),
            "unsigned long" | "size_t" | "uintptr_t" => (Unsigned, word),
            "long long" | "int64_t" => (Signed, 8),
            "unsigned long long" | "uint64_t" => (Unsigned, 8),
            "__int128" | "__int128_t" => (Signed, 16),
            "unsigned __int128" | "__uint128_t" => (Unsigned, 16),
            "char16_t" => (Unicode, 2),
            "char32_t" => (Unicode, 4),
            "_Float16" | "__bf16" => (Float, 2),
            "float" | "_Float32" => (Float, 4),
            "double" | "_Float64" => (Float, 8),
            "_Float128" | "__float128" => (Float, 16),
            "long double" => match self.arch {
                Arch::Arm => (Float, 8),
                Arch::X86 => (Float, 12),
                _ => (Float, 16),
            },
            _ => return None,
        };
        Some(Type::base(name, encoding, size))
    }

    /// One of Rust's primitive types.
    pub(crate) fn rust_type(self, name: &str) -> Option<Type> {
        let (encoding, size) = match (name, name.split_at_checked(1)?) {
            ("()", _) => (Encoding::Unsigned, 0),
            ("bool", _) => (Encoding::Boolean, 1),
            ("char", _) => (Encoding::Unicode, 4),
            ("isize", _) => (Encoding::Signed, self.pointer_size()),
            ("usize", _) => (Encoding::Unsigned, self.pointer_size()),
            (_, ("i", bits @ ("8" | "16" | "32" | "64" | "128"))) => {
                (Encoding::Signed, bits.parse::<u64>().ok()? / 8)
            }
            (_, ("u", bits @ ("8" | "16" | "32" | "64" | "128"))) => {
                (Encoding::Unsigned, bits.parse::<u64>().ok()? / 8)
            }
            (_, ("f", bits @ ("32" | "64"))) => (Encoding::Float, bits.parse::<u64>().ok()? / 8),
            _ => return None,
        };
        Some(Type::base(name, encoding, size))
    }

    /// A type of either language that the evaluator itself names. C's `char` wins.
    pub(crate) fn named(self, name: &'static str) -> Type {
        self.c_type(name).or_else(|| self.rust_type(name)).expect("the evaluator names only built-in types")
    }

    /// The first of C's integer types to have at least `size` bytes.
    pub(crate) fn c_integer(self, size: u64, signed: bool) -> Type {
        let (signed_name, unsigned_name) = match size {
            0..=1 => ("signed char", "unsigned char"),
            2 => ("short", "unsigned short"),
            3..=4 => ("int", "unsigned int"),
            5..=8 if self.pointer_size() == 8 => ("long", "unsigned long"),
            5..=8 => ("long long", "unsigned long long"),
            _ => ("__int128", "unsigned __int128"),
        };
        self.named(if signed { signed_name } else { unsigned_name })
    }

    /// A Rust pointer with a length, laid out as rustc describes it.
    pub(crate) fn rust_slice(self, name: &str, element: &Type) -> Type {
        let word = self.pointer_size();
        let fields = vec![
            Field::new("data_ptr", self.pointer_to(element), 0),
            Field::new("length", self.named("usize"), word),
        ];
        Type::structure(name, 2 * word, fields)
    }

    /// The type of each half of a complex number.
    pub(crate) fn complex_part(self, complex: &Type) -> Type {
        let size = complex.size().unwrap_or(0) / 2;
        match size {
            _ if complex.encoding() == Some(Encoding::ComplexInteger) => self.c_integer(size, true),
            2 => self.named("_Float16"),
            4 => self.named("float"),
            8 => self.named("double"),
            _ if complex.full_name().contains("128") => self.named("_Float128"),
            _ => self.named("long double"),
        }
    }

    /// How to compute with a type, if it is a single number.
    pub(crate) fn scalar(self, ty: &Type) -> Option<Scalar> {
        let size = ty.size().filter(|&size| size <= 16)?;
        let integer = |signed| Some(Scalar::Integer { bits: size as u32 * 8, signed });
        match ty.shape() {
            TypeKind::Base(Encoding::Float) => self.float_format(ty.full_name(), size).map(Scalar::Float),
            TypeKind::Base(Encoding::Signed | Encoding::SignedChar) => integer(true),
            TypeKind::Enum(enumeration) => integer(enumeration.is_signed),
            TypeKind::Base(_) if ty.is_integral() => integer(false),
            TypeKind::Pointer(_) | TypeKind::Reference(_) | TypeKind::RvalueReference(_) => integer(false),
            TypeKind::MemberPointer { .. } => integer(true),
            _ => None,
        }
    }

    fn float_format(self, name: &str, size: u64) -> Option<FloatFormat> {
        Some(match size {
            2 if name.contains("bf") => FloatFormat::Brain,
            2 => FloatFormat::Half,
            4 => FloatFormat::Single,
            8 => FloatFormat::Double,
            10 | 12 => FloatFormat::X87,
            16 if self.is_x86() && !name.contains("128") => FloatFormat::X87,
            16 => FloatFormat::Quad,
            _ => return None,
        })
    }
}
