//! Shapes and layouts in a form that is short to write.

use super::shape::{Contents, Form};
use super::{Home, Kind, Leaf, Passing, Shape};

pub(super) fn scalar(size: u64, kind: Kind) -> Shape {
    Shape { form: Form::Scalars(vec![Leaf { offset: 0, size, kind }]), ..Shape::word(size) }
}

/// Each leaf is an offset, a size and a kind.
pub(super) fn aggregate(size: u64, leaves: &[(u64, u64, Kind)]) -> Shape {
    let leaves: Vec<_> = leaves.iter().map(|&(offset, size, kind)| Leaf { offset, size, kind }).collect();
    let alignment = leaves.iter().map(|leaf| leaf.size).max().unwrap_or(1);
    Shape {
        size,
        form: Form::Aggregate(Contents { leaves, ..Contents::default() }),
        ..Shape::word(alignment)
    }
}

/// Registers by name and places on the stack by offset, after a `*` if they hold the value's address.
pub(super) fn homes(passing: &Passing) -> String {
    let name = |home: &Home| match home {
        Home::Register(name) => name.to_string(),
        Home::Stack(offset) => offset.to_string(),
    };
    match passing {
        Passing::Direct(pieces) => pieces.iter().map(|(_, home)| name(home)).collect::<Vec<_>>().join(" "),
        Passing::Indirect(home) => format!("*{}", name(home)),
    }
}
