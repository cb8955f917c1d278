//! Where a value is, and what must be known of a stopped program to find out.

use std::{fmt, sync::Arc};

use scry_target_api::{FileAddress, LoadAddress};

use super::{AddressRange, ArgumentSlot};

/// Why a value, or a part of one, cannot be had.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    /// The compiler did not keep it here.
    #[error("optimized out")]
    OptimizedOut,
    /// It was in a register that a callee has overwritten.
    #[error("not saved")]
    NotSaved,
    /// It depends on memory that cannot be read.
    #[error("cannot access memory at address {0}")]
    Memory(LoadAddress),
    /// Any other reason, in words for the user.
    #[error("{0}")]
    Other(String),
}

/// The state of a frame. The defaults suit a caller that has no frame, only memory.
pub trait LocationContext {
    /// What to add to the module's file addresses.
    fn load_bias(&mut self) -> u64;

    /// Fills `buffer` from memory.
    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<(), Unavailable>;

    /// The frame's instruction, which chooses among a variable's locations. In a frame that has made a
    /// call it must lie within the call instruction, not after it.
    fn pc(&mut self) -> Option<FileAddress> {
        None
    }

    /// The bytes of the register with this DWARF number, in the target's order.
    fn register(&mut self, _number: u16) -> Result<Vec<u8>, Unavailable> {
        Err(no_frame())
    }

    /// The value of [`Function::frame_base`](super::Function::frame_base).
    fn frame_base(&mut self) -> Result<LoadAddress, Unavailable> {
        Err(no_frame())
    }

    /// The canonical frame address.
    fn cfa(&mut self) -> Result<LoadAddress, Unavailable> {
        Err(no_frame())
    }

    /// The address of `offset` in this thread's block of the module's thread-local storage.
    fn thread_local(&mut self, _offset: u64) -> Result<LoadAddress, Unavailable> {
        Err(Unavailable::Other("a thread-local variable needs a running thread".into()))
    }

    /// The value that an argument had when the function was entered, from the caller's call site.
    fn entry_value(&mut self, _slot: ArgumentSlot) -> Result<u64, Unavailable> {
        Err(Unavailable::OptimizedOut)
    }
}

fn no_frame() -> Unavailable {
    Unavailable::Other("no frame selected".into())
}

/// Where a run of a value's bits is.
#[derive(Clone, Debug)]
pub enum Place {
    /// In memory.
    Memory(LoadAddress),
    /// In the register with this DWARF number, at its least significant end.
    Register(u16),
    /// Nowhere, but these are its bytes, in the target's order and as many as the piece needs.
    Bytes(Vec<u8>),
    /// It is a pointer that was optimised away, though what it pointed to can be found.
    ImplicitPointer {
        /// The object that it pointed into, to be evaluated in the same frame.
        target: Location,
        /// How many bytes into that object it pointed.
        offset: i64,
    },
    /// It cannot be had.
    Unavailable(Unavailable),
}

/// A run of a value's bits. A value is its pieces laid end to end.
#[derive(Clone, Debug)]
pub struct Piece {
    /// Where the bits are.
    pub place: Place,
    /// How many there are. With none, this is the only piece and holds the whole value.
    pub bit_size: Option<u64>,
    /// How many bits of the place come before them.
    pub bit_offset: u64,
}

impl Piece {
    /// A whole value in one place.
    pub fn whole(place: Place) -> Piece {
        Piece { place, bit_size: None, bit_offset: 0 }
    }
}

/// A location simple enough to compile into a condition, or to put into words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SimpleLocation {
    /// In memory at a fixed address.
    Static(FileAddress),
    /// At this offset in the module's thread-local block.
    ThreadLocal(u64),
    /// In the register with this DWARF number.
    Register(u16),
    /// In memory, at an offset from the register with this DWARF number.
    RegisterOffset(u16, i64),
    /// In memory, at an offset from the frame base.
    FrameOffset(i64),
    /// In memory, at an offset from the canonical frame address.
    CfaOffset(i64),
}

/// A format's way of finding a value.
pub(crate) trait Locator: fmt::Debug + Send + Sync {
    fn pieces(&self, context: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable>;
    fn number(&self, context: &mut dyn LocationContext, pushed: Option<u64>) -> Result<u64, Unavailable>;

    fn simple(&self, _pc: Option<FileAddress>) -> Option<SimpleLocation> {
        None
    }

    fn ranges(&self) -> Option<Vec<AddressRange>> {
        None
    }
}

/// A recipe for finding a value, which may differ from one instruction to the next. Cheap to clone.
/// The default is that of a value that was optimised out everywhere.
#[derive(Clone, Debug, Default)]
pub struct Location(pub(crate) Option<Arc<dyn Locator>>);

impl Location {
    /// Finds a value that is `size` bytes long. There is always at least one piece.
    pub fn evaluate(&self, context: &mut dyn LocationContext, size: u64) -> Vec<Piece> {
        self.locator()
            .and_then(|locator| locator.pieces(context, size))
            .unwrap_or_else(|reason| vec![Piece::whole(Place::Unavailable(reason))])
    }

    /// Computes one number: a frame base, a call's target or argument, or an array's bound.
    /// A result that is a register stands for that register's contents.
    pub fn evaluate_address(&self, context: &mut dyn LocationContext) -> Result<u64, Unavailable> {
        self.locator()?.number(context, None)
    }

    /// Computes one number from another: a virtual base's address from its object's, or a saved
    /// register's from the canonical frame address.
    pub fn evaluate_from(&self, context: &mut dyn LocationContext, start: u64) -> Result<u64, Unavailable> {
        self.locator()?.number(context, Some(start))
    }

    /// What it comes to at `pc`, if that is simple.
    pub fn simple(&self, pc: Option<FileAddress>) -> Option<SimpleLocation> {
        self.0.as_ref()?.simple(pc)
    }

    /// The instructions at which it is known, unless it is the same at all of them.
    pub fn ranges(&self) -> Option<Vec<AddressRange>> {
        self.0.as_ref()?.ranges()
    }

    /// Whether the value was optimised out everywhere.
    pub fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    fn locator(&self) -> Result<&dyn Locator, Unavailable> {
        self.0.as_deref().ok_or(Unavailable::OptimizedOut)
    }
}
