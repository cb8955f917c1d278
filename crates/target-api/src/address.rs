//! Two address types, so that a file's addresses and a process's cannot be mixed up.

use std::{fmt, ops};

macro_rules! address_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        ///
        /// Arithmetic wraps, since addresses come from files and memory that may be corrupt.
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name(pub u64);

        impl ops::Add<u64> for $name {
            type Output = Self;
            fn add(self, offset: u64) -> Self {
                Self(self.0.wrapping_add(offset))
            }
        }

        impl ops::Sub<u64> for $name {
            type Output = Self;
            fn sub(self, offset: u64) -> Self {
                Self(self.0.wrapping_sub(offset))
            }
        }

        impl ops::Sub for $name {
            type Output = u64;
            fn sub(self, base: Self) -> u64 {
                self.0.wrapping_sub(base.0)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

address_type! {
    /// An address as the linker assigned it.
    FileAddress
}

address_type! {
    /// An address in a process.
    LoadAddress
}

impl FileAddress {
    /// Where this address lies once its module is loaded with `bias`.
    pub fn loaded(self, bias: u64) -> LoadAddress {
        LoadAddress(self.0.wrapping_add(bias))
    }
}

impl LoadAddress {
    /// What the linker called this address, in a module loaded with `bias`.
    pub fn in_file(self, bias: u64) -> FileAddress {
        FileAddress(self.0.wrapping_sub(bias))
    }
}
