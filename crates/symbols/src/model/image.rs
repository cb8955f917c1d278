//! What an object file says about itself without debug information.

use std::ops::Range;

use scry_target_api::FileAddress;

/// A half-open range of file addresses.
pub type AddressRange = Range<FileAddress>;

/// A part of the file that the loader maps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Where it lies in memory, including any zero-filled tail.
    pub range: AddressRange,
    /// Where its bytes start in the file.
    pub file_offset: u64,
    /// How many of its bytes come from the file.
    pub file_size: u64,
    /// Where it is stored in a firmware image, which may differ from where it runs.
    pub physical_address: u64,
    /// Whether the program may write it.
    pub writable: bool,
    /// Whether it holds code.
    pub executable: bool,
}

/// A named part of the file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Section {
    /// Its name, such as `.text`.
    pub name: String,
    /// Where it lies in memory. Meaningless unless it is `allocated`.
    pub range: AddressRange,
    /// Where its bytes start in the file, unless it is zero-filled.
    pub file_offset: Option<u64>,
    /// Whether it takes up the program's address space.
    pub allocated: bool,
    /// Whether the program may write it.
    pub writable: bool,
    /// Whether it holds code.
    pub executable: bool,
}

/// The contents of a section, inflated if they were compressed.
#[derive(Clone, Copy, Debug)]
pub struct SectionData<'a> {
    /// The address of the first byte.
    pub address: FileAddress,
    /// The bytes.
    pub bytes: &'a [u8],
}

/// What a linker symbol names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// Code.
    Function,
    /// A resolver that returns the address of the real function.
    IndirectFunction,
    /// A stub that jumps to another module's function through a slot that the loader fills.
    Stub {
        /// The slot.
        slot: FileAddress,
    },
    /// A variable.
    Data,
    /// A thread-local variable. The symbol's address is its offset in the module's block, or in Mach-O
    /// the address of its descriptor.
    ThreadLocal,
}

/// Who can see a linker symbol. Stronger bindings compare less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// Every module.
    Global,
    /// Every module, unless another defines it too.
    Weak,
    /// Only its own module.
    Local,
}

/// A linker symbol that a module defines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Its name as the linker knows it, without a version. Stubs end in `@plt`.
    pub name: String,
    /// Where it starts.
    pub address: FileAddress,
    /// Its size in bytes, or 0 if the file does not say.
    pub size: u64,
    /// What it names.
    pub kind: SymbolKind,
    /// Who can see it.
    pub binding: Binding,
    /// Whether this is the executable's live copy of a library's variable.
    pub is_copy: bool,
}

impl Symbol {
    /// Whether it names code.
    pub fn is_code(&self) -> bool {
        !matches!(self.kind, SymbolKind::Data | SymbolKind::ThreadLocal)
    }
}
