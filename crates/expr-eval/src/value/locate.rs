//! Makes values of variables and of registers.

use std::cell::RefCell;
use std::rc::Rc;

use scry_symbols::{
    CompositeKind, Encoding, Enumeration, Enumerator, Field, Location, LocationContext, Members, Piece,
    Place, Type, TypeKind, Unavailable,
};
use scry_target_api::{RegisterShape, RegisterView, TargetDescription};

use super::storage::{Held, Home, Run, SIZE_LIMIT, Storage};
use super::{Value, bits};
use crate::types::{self, Machine, TypeExt};
use crate::{Context, Result};

/// How many optimised-away pointers in a row are followed. They may form a cycle.
const INDIRECTION_LIMIT: usize = 3;

/// The name of the type of a register whose bits are flags.
pub(crate) const FLAGS_TYPE: &str = "register_flags";

impl Value {
    /// The variable of type `ty` that is at `location` in a frame. Registers are read now, memory later.
    pub fn locate(
        frame: &mut dyn LocationContext,
        target: &TargetDescription,
        ty: &Type,
        location: &Location,
    ) -> Value {
        let ty = types::with_bounds_fixed(frame, ty, 0);
        let pieces = location.evaluate(frame, ty.size().unwrap_or(0));
        Assembler { frame, target }.value(ty, pieces, 0)
    }

    /// A value that cannot be had.
    pub fn unavailable(ty: Type, reason: Unavailable) -> Value {
        let runs = vec![Run { bits: 0..u64::MAX, home: Home::Missing(reason) }];
        Value::held(ty, Vec::new(), runs)
    }

    /// A pointer that exists only as the knowledge that it leads to `target`.
    pub(crate) fn implicit_pointer(ty: Type, target: Value) -> Value {
        let size = ty.size().unwrap_or(0);
        Value::held(
            ty,
            vec![0; size as usize],
            vec![Run { bits: 0..size * 8, home: Home::PointerTo(target) }],
        )
    }

    /// A Rust slice or string that spans `array`, which need not be in memory.
    pub(crate) fn slice_of(machine: Machine, array: &Value, is_text: bool) -> Value {
        let element = array.ty.as_array().map_or(&array.ty, |array| &array.element);
        let name = if is_text {
            "&str".to_owned()
        } else {
            format!("&[{}]", types::type_name(element, scry_symbols::Language::Rust))
        };
        let word = machine.pointer_size();
        let fields = [array.address().map_or(0, |address| address.0), array.ty.length().unwrap_or(0)];
        let bytes =
            fields.iter().flat_map(|&field| machine.order.encode(field.into(), word as usize)).collect();
        let implicit = array
            .address()
            .is_none()
            .then(|| Run { bits: 0..word * 8, home: Home::PointerTo(array.clone()) });
        Value::held(machine.rust_slice(&name, element), bytes, implicit.into_iter().collect())
    }

    fn held(ty: Type, bytes: Vec<u8>, runs: Vec<Run>) -> Value {
        Value::whole(ty, Storage::Held(Rc::new(Held { bytes: RefCell::new(bytes), origin: None, runs })))
    }

    /// A register, a part of one, or several together.
    pub(crate) fn of_register(cx: &mut dyn Context, ty: Type, view: &RegisterView) -> Result<Value> {
        let (mut bytes, mut runs) = (Vec::new(), Vec::new());
        for (register, range) in &view.parts {
            let whole = cx.read_register(*register)?;
            let Some(part) = whole.as_ref().and_then(|whole| whole.get(range.clone())) else {
                return Ok(Value::unavailable(ty, Unavailable::NotSaved));
            };
            let start = bytes.len() as u64 * 8;
            bytes.extend(part);
            let home = Home::Register { register: *register, bit: range.start as u64 * 8 };
            runs.push(Run { bits: start..bytes.len() as u64 * 8, home });
        }
        Ok(Value::held(ty, bytes, runs))
    }
}

struct Assembler<'a> {
    frame: &'a mut dyn LocationContext,
    target: &'a TargetDescription,
}

impl Assembler<'_> {
    fn value(&mut self, ty: Type, pieces: Vec<Piece>, indirections: usize) -> Value {
        match &pieces[..] {
            [Piece { place: Place::Memory(address), bit_size: None, bit_offset: 0 }] => {
                return Value::in_memory(ty, *address);
            }
            [Piece { place: Place::Unavailable(reason), .. }] => {
                return Value::unavailable(ty, reason.clone());
            }
            _ => {}
        }
        let total = ty.size().unwrap_or(0).min(SIZE_LIMIT) * 8;
        let (mut bytes, mut runs, mut start) = (vec![0; total as usize / 8], Vec::new(), 0u64);
        for piece in pieces {
            let bits = start..start.saturating_add(piece.bit_size.unwrap_or(total)).min(total);
            let (end, home) = match self.fill(&piece, &mut bytes, &bits, indirections) {
                Ok((count, home)) => (start + count, home),
                Err(reason) => (bits.end, Some(Home::Missing(reason))),
            };
            runs.extend(home.map(|home| Run { bits: start..end, home }));
            // A piece that is wider than its register has nothing behind the rest, which for x87 is padding.
            if end < bits.end && !ty.is_float() {
                runs.push(Run { bits: end..bits.end, home: Home::Missing(Unavailable::OptimizedOut) });
            }
            start = bits.end;
        }
        if start < total {
            runs.push(Run { bits: start..u64::MAX, home: Home::Missing(Unavailable::OptimizedOut) });
        }
        Value::held(ty, bytes, runs)
    }

    /// Copies a piece into `bits` of `bytes`. Returns how many bits it had, and their home.
    fn fill(
        &mut self,
        piece: &Piece,
        bytes: &mut [u8],
        bits: &std::ops::Range<u64>,
        indirections: usize,
    ) -> std::result::Result<(u64, Option<Home>), Unavailable> {
        let (order, count) = (self.target.byte_order, bits.end - bits.start);
        let (source, bit, home) = match &piece.place {
            Place::Memory(address) => {
                let (address, bit) = (*address + piece.bit_offset / 8, piece.bit_offset % 8);
                let mut source = vec![0; (bit + count).div_ceil(8) as usize];
                self.frame.read_memory(address, &mut source)?;
                (source, bit, Some(Home::Memory { address, bit }))
            }
            Place::Register(number) => {
                let source = self.frame.register(*number)?;
                let bit = match order {
                    scry_target_api::ByteOrder::Little => piece.bit_offset,
                    scry_target_api::ByteOrder::Big => {
                        bits::low_end(order, source.len(), count.saturating_add(piece.bit_offset))
                    }
                };
                let home = |(register, part): (_, std::ops::Range<usize>)| Home::Register {
                    register,
                    bit: bit + part.start as u64 * 8,
                };
                (source, bit, self.target.dwarf_part(*number).map(home))
            }
            Place::Bytes(source) => (source.clone(), piece.bit_offset, None),
            Place::ImplicitPointer { target, offset } if indirections < INDIRECTION_LIMIT => {
                return Ok((count, Some(Home::PointerTo(self.pointee(target, *offset, indirections + 1)))));
            }
            Place::ImplicitPointer { .. } => return Err(Unavailable::OptimizedOut),
            Place::Unavailable(reason) => return Err(reason.clone()),
        };
        bits::copy(order, bytes, bits.start, &source, bit, count);
        Ok((count.min((source.len() as u64 * 8).saturating_sub(bit)), home))
    }

    /// The bytes that an optimised-away pointer led to. Their type comes from the pointer, later.
    fn pointee(&mut self, location: &Location, offset: i64, indirections: usize) -> Value {
        let word = self.target.arch.pointer_size() as u64;
        let pieces = location.evaluate(self.frame, word);
        let bits = |piece: &Piece| match &piece.place {
            Place::Bytes(bytes) => piece.bit_size.unwrap_or(bytes.len() as u64 * 8),
            _ => piece.bit_size.unwrap_or(word * 8),
        };
        let size = pieces.iter().map(bits).fold(0, u64::saturating_add).div_ceil(8);
        let byte = Type::base("unsigned char", Encoding::UnsignedChar, 1);
        self.value(byte.array(size), pieces, indirections).at(offset as u64, byte)
    }
}

/// The type that GDB gives a register.
pub(crate) fn register_type(machine: Machine, view: &RegisterView) -> Type {
    let size = view.size() as u64;
    let integer = |size: u64| Type::base(&format!("int{}_t", size * 8), Encoding::Signed, size);
    match view.shape {
        RegisterShape::Integer if size <= 16 => integer(size),
        RegisterShape::CodeAddress => types::unprototyped_function(Type::void(), None).pointer(size),
        RegisterShape::DataAddress => Type::void().pointer(size),
        RegisterShape::Flags(flags) => {
            let enumerator =
                |&(bit, name): &(u8, &str)| Enumerator { name: name.to_owned(), value: 1 << bit };
            let enumerators = flags.iter().map(enumerator).collect();
            let flags = Enumeration { underlying: None, is_signed: false, is_scoped: false, enumerators };
            Type::new(TypeKind::Enum(flags), Some(FLAGS_TYPE), Some(size))
        }
        RegisterShape::Float => Type::base(&format!("float{}", size * 8), Encoding::Float, size),
        RegisterShape::Integer | RegisterShape::Vector => {
            let floats =
                [("bfloat16", "__bf16"), ("half", "_Float16"), ("float", "float"), ("double", "double")];
            let floats = floats.map(|(label, name)| (label.to_owned(), machine.named(name)));
            let integers = [1, 2, 4, 8, 16].map(|size| (format!("int{}", size * 8), integer(size)));
            let field = |(label, lane): (String, Type)| match size / lane.size().unwrap_or(1) {
                0 => None,
                1 => Some(Field::new(format!("u{label}"), machine.c_integer(size, false), 0)),
                count => Some(Field::new(format!("v{count}_{label}"), types::vector(lane, count), 0)),
            };
            let fields = floats.into_iter().chain(integers).filter_map(field).collect();
            let name = format!("vec{}", size * 8);
            Type::composite(CompositeKind::Union, Some(&name), size, Members { fields, ..Members::default() })
        }
    }
}
