//! The built-in types, which have indices and no records.

use crate::{
    Encoding::{self, *},
    Language, TypeKind,
    model::TypeInfo,
};

pub(super) const VOID: u32 = 0x03;
pub(super) const INT: u32 = 0x74;
pub(super) const UNSIGNED: u32 = 0x75;

/// Each one's index, size and encoding, and its names in C++ and in Rust.
const PRIMITIVES: [(u32, u64, Encoding, &str, &str); 37] = [
    (0x10, 1, SignedChar, "signed char", "i8"),
    (0x20, 1, UnsignedChar, "unsigned char", "u8"),
    (0x11, 2, Signed, "short", "i16"),
    (0x21, 2, Unsigned, "unsigned short", "u16"),
    (INT, 4, Signed, "int", "i32"),
    (UNSIGNED, 4, Unsigned, "unsigned int", "u32"),
    (0x12, 4, Signed, "long", "i32"),
    (0x22, 4, Unsigned, "unsigned long", "u32"),
    (0x13, 8, Signed, "long long", "i64"),
    (0x23, 8, Unsigned, "unsigned long long", "u64"),
    (0x14, 16, Signed, "__int128", "i128"),
    (0x24, 16, Unsigned, "unsigned __int128", "u128"),
    (0x30, 1, Boolean, "bool", "bool"),
    (0x31, 2, Boolean, "__bool16", ""),
    (0x32, 4, Boolean, "__bool32", ""),
    (0x33, 8, Boolean, "__bool64", ""),
    (0x40, 4, Float, "float", "f32"),
    (0x41, 8, Float, "double", "f64"),
    (0x42, 10, Float, "long double", ""),
    (0x43, 16, Float, "long double", "f128"),
    (0x46, 2, Float, "_Float16", "f16"),
    (0x50, 8, ComplexFloat, "complex float", ""),
    (0x51, 16, ComplexFloat, "complex double", ""),
    (0x53, 32, ComplexFloat, "complex long double", ""),
    (0x70, 1, SignedChar, "char", ""),
    (0x71, 2, Unsigned, "wchar_t", ""),
    (0x7a, 2, Unicode, "char16_t", ""),
    (0x7b, 4, Unicode, "char32_t", "char"),
    (0x7c, 1, Unicode, "char8_t", ""),
    (0x08, 4, Signed, "HRESULT", ""),
    (0x68, 1, SignedChar, "signed char", "i8"),
    (0x69, 1, UnsignedChar, "unsigned char", "u8"),
    (0x72, 2, Signed, "short", "i16"),
    (0x73, 2, Unsigned, "unsigned short", "u16"),
    (0x76, 8, Signed, "long long", "i64"),
    (0x77, 8, Unsigned, "unsigned long long", "u64"),
    (0x78, 16, Signed, "__int128", "i128"),
];

/// The size of the built-in type with this index, which may be a pointer to another.
pub(super) fn size(index: u32) -> Option<u64> {
    match index >> 8 {
        0 => PRIMITIVES.iter().find(|entry| entry.0 == index).map(|entry| entry.1),
        4 => Some(4),
        6 => Some(8),
        _ => None,
    }
}

pub(super) fn is_signed(index: u32) -> bool {
    PRIMITIVES.iter().any(|entry| entry.0 == index && matches!(entry.2, Signed | SignedChar))
}

pub(super) fn info(index: u32, language: Language) -> Option<TypeInfo> {
    if index == VOID {
        return Some(TypeInfo::new(TypeKind::Void, Some("void"), None));
    }
    let &(_, size, encoding, name, rust_name) = PRIMITIVES.iter().find(|entry| entry.0 == index)?;
    let (encoding, name) = match (language, encoding) {
        (Language::Rust, _) if rust_name.is_empty() => (encoding, name),
        (Language::Rust, SignedChar) => (Signed, rust_name),
        (Language::Rust, UnsignedChar) => (Unsigned, rust_name),
        (Language::Rust, _) => (encoding, rust_name),
        (Language::C, Boolean) if size == 1 => (encoding, "_Bool"),
        _ => (encoding, name),
    };
    Some(TypeInfo::new(TypeKind::Base(encoding), Some(name), Some(size)))
}

/// The index of the built-in type with this name.
pub(super) fn named(name: &str, language: Language) -> Option<u32> {
    let name = match name {
        "void" => return Some(VOID),
        "__int64" => "long long",
        "unsigned __int64" => "unsigned long long",
        name => name,
    };
    let found =
        PRIMITIVES.iter().find(|entry| name == if language == Language::Rust { entry.4 } else { entry.3 });
    found.filter(|_| !name.is_empty()).map(|entry| entry.0)
}
