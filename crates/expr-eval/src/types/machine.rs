//! What the target makes of the languages' own types.

use scry_symbols::{Encoding, Field, Type, TypeKind};
use scry_target_api::{Arch, ByteOrder, Os};

use super::TypeExt;
use crate::float::FloatFormat;

/// The facts of a target that decide how values are laid out and passed.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The instruction set.
    pub arch: Arch,
    /// The byte order.
    pub order: ByteOrder,
    /// The system.
    pub os: Os,
    /// Whose libraries the program was built for.
    pub runtime: Runtime,
    /// On ARM and RISC-V, the size of the largest float that calls pass in a floating-point register.
    pub float_argument_size: u64,
    /// On 32-bit ARM, whether the program was built for a processor with NEON.
    pub uses_neon: bool,
}

/// Run-time libraries that change what compilers do for a system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// None of those below. On Windows, that means MinGW.
    Usual,
    /// Android's.
    Bionic,
    /// Those of Visual C++.
    Microsoft,
}

/// How a type's bits are computed with. Pointers, enumerations and truth values are integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scalar {
    Integer { bits: u32, signed: bool },
    Float(FloatFormat),
}

impl Machine {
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

    pub(crate) fn alignment(self, ty: &Type) -> u64 {
        ty.alignment_on(self.arch)
    }

    pub(crate) fn long_size(self) -> u64 {
        if self.os == Os::Windows { 4 } else { self.pointer_size() }
    }

    fn long_double_size(self) -> u64 {
        match (self.arch, self.os, self.runtime) {
            (Arch::Arm, ..) | (Arch::Aarch64, Os::Darwin | Os::Windows, _) => 8,
            (.., Runtime::Microsoft) | (Arch::X86, _, Runtime::Bionic) => 8,
            (Arch::X86, ..) => 12,
            _ => 16,
        }
    }

    /// The type of `sizeof`, or with `signed` that of the difference of two pointers.
    pub(crate) fn word(self, signed: bool) -> Type {
        self.c_integer(self.pointer_size(), signed)
    }

    /// A C or C++ type by its usual name. The names from `<stdint.h>` work where the program lacks them.
    pub(crate) fn c_type(self, name: &str) -> Option<Type> {
        use Encoding::*;
        let word = self.pointer_size();
        let follows_processor = !matches!(self.os, Os::Darwin | Os::Windows);
        let (encoding, size) = match name {
            "void" => return Some(Type::void()),
            "bool" | "_Bool" => (Boolean, 1),
            "char" if follows_processor && !self.is_x86() => (UnsignedChar, 1),
            "wchar_t" if self.os == Os::Windows => (Unsigned, 2),
            "wchar_t" if follows_processor && matches!(self.arch, Arch::Arm | Arch::Aarch64) => (Unsigned, 4),
            "char" | "signed char" | "int8_t" => (SignedChar, 1),
            "unsigned char" | "uint8_t" | "char8_t" => (UnsignedChar, 1),
            "short" | "int16_t" => (Signed, 2),
            "unsigned short" | "uint16_t" => (Unsigned, 2),
            "int" | "int32_t" | "wchar_t" => (Signed, 4),
            "unsigned int" | "uint32_t" => (Unsigned, 4),
            "long" => (Signed, self.long_size()),
            "ssize_t" | "ptrdiff_t" | "intptr_t" => (Signed, word),
            "unsigned long" => (Unsigned, self.long_size()),
            "size_t" | "uintptr_t" => (Unsigned, word),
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
            "long double" => (Float, self.long_double_size()),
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
            5..=8 if self.long_size() == 8 => ("long", "unsigned long"),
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
            16 if self.is_x86() && self.runtime != Runtime::Bionic && !name.contains("128") => {
                FloatFormat::X87
            }
            16 => FloatFormat::Quad,
            _ => return None,
        })
    }
}
