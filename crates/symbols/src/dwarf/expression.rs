//! Running DWARF expressions: gimli's stack machine, fed from a [`LocationContext`].

use gimli::{
    DieReference, DwAte, Encoding, Evaluation, EvaluationResult, Operation, UnitOffset, ValueType,
    constants::*,
};
use scry_target_api::{ByteOrder, FileAddress, LoadAddress};

use super::{Dwarf, die::Die, form::Value, location::integer_bytes, unit::UnitRef};
use crate::{
    ArgumentSlot, LocationContext, Piece, Place, SimpleLocation, Unavailable,
    file::{Reader, endian},
};

/// Real expressions run a few hundred operations at most.
const MAX_STEPS: u32 = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Evaluator<'a> {
    pub unit: Option<UnitRef<'a>>,
    pub encoding: Encoding,
    pub order: ByteOrder,
}

type Outcome<T> = Result<T, Unavailable>;

fn failure(error: impl std::fmt::Display) -> Unavailable {
    Unavailable::Other(format!("cannot evaluate its location: {error}"))
}

impl<'a> Evaluator<'a> {
    pub(super) fn of(unit: UnitRef<'a>) -> Evaluator<'a> {
        Evaluator {
            unit: Some(unit),
            encoding: unit.header.encoding,
            order: unit.file.object.headers.byte_order,
        }
    }

    /// Each operation, with the offset after it.
    fn operations(self, bytes: &[u8]) -> Outcome<Vec<(Operation<Reader<'_>>, usize)>> {
        let (mut input, mut operations) = (Reader::new(bytes, endian(self.order)), Vec::new());
        while !input.is_empty() {
            let operation = Operation::parse(&mut input, self.encoding).map_err(failure)?;
            operations.push((operation, bytes.len() - input.len()));
        }
        Ok(operations)
    }

    /// Nearly all of unoptimised code's expressions are a frame's base or an offset from it. They need no machine.
    fn in_frame(self, bytes: &[u8], context: &mut dyn LocationContext) -> Option<Outcome<LoadAddress>> {
        let mut input = Reader::new(bytes, endian(self.order));
        let (base, offset) =
            match Operation::parse(&mut input, self.encoding).ok().filter(|_| input.is_empty())? {
                Operation::FrameOffset { offset } => (context.frame_base(), offset),
                Operation::CallFrameCFA => (context.cfa(), 0),
                _ => return None,
            };
        let mask = if self.encoding.address_size == 4 { u32::MAX.into() } else { u64::MAX };
        Some(base.map(|base| LoadAddress(base.0.wrapping_add_signed(offset) & mask)))
    }

    /// Pieces are run one by one, so that one which cannot be had does not take the others with it.
    pub(super) fn pieces(
        self,
        bytes: &'a [u8],
        context: &mut dyn LocationContext,
        size: u64,
    ) -> Outcome<Vec<Piece>> {
        if let Some(address) = self.in_frame(bytes, context) {
            return Ok(vec![Piece::whole(Place::Memory(address?))]);
        }
        let (mut pieces, mut start, mut end) = (Vec::new(), 0, 0);
        for (operation, next) in self.operations(bytes)? {
            match operation {
                Operation::Piece { size_in_bits, bit_offset } => {
                    let (code, bit_offset) = (&bytes[start..end.max(start)], bit_offset.unwrap_or(0));
                    let place =
                        self.place(code, context, size_in_bits.saturating_add(bit_offset).div_ceil(8));
                    let place = place.unwrap_or_else(Place::Unavailable);
                    pieces.push(Piece { place, bit_size: Some(size_in_bits), bit_offset });
                    start = next;
                }
                // This only remarks on the location before it.
                Operation::Uninitialized => continue,
                _ => {}
            }
            end = next;
        }
        if pieces.is_empty() {
            return Ok(vec![Piece::whole(self.place(&bytes[..end], context, size)?)]);
        }
        let described = pieces.iter().filter_map(|piece| piece.bit_size).fold(0, u64::saturating_add);
        if let missing @ 1.. = size.saturating_mul(8).saturating_sub(described) {
            let place = Place::Unavailable(Unavailable::OptimizedOut);
            pieces.push(Piece { place, bit_size: Some(missing), bit_offset: 0 });
        }
        Ok(pieces)
    }

    fn place(self, bytes: &'a [u8], context: &mut dyn LocationContext, size: u64) -> Outcome<Place> {
        Ok(match self.run(bytes, context, None)? {
            gimli::Location::Empty => return Err(Unavailable::OptimizedOut),
            gimli::Location::Register { register } => Place::Register(register.0),
            gimli::Location::Address { address } => Place::Memory(LoadAddress(address)),
            gimli::Location::Value { value } => {
                Place::Bytes(integer_bytes(self.bits(value), size, self.order))
            }
            gimli::Location::Bytes { value } => Place::Bytes(value.to_vec()),
            gimli::Location::ImplicitPointer { value, byte_offset } => {
                let target = self.follow(Value::SectionReference(value.0 as u64))?.variable_location();
                Place::ImplicitPointer { target, offset: byte_offset }
            }
        })
    }

    pub(super) fn number(
        self,
        bytes: &[u8],
        context: &mut dyn LocationContext,
        pushed: Option<u64>,
    ) -> Outcome<u64> {
        if let Some(address) = self.in_frame(bytes, context) {
            return Ok(address?.0);
        }
        let mut code = bytes.to_vec();
        match self.operations(bytes)?.last() {
            Some((
                Operation::Register { .. } | Operation::StackValue | Operation::ImplicitValue { .. },
                _,
            )) => {}
            // The result may be a floating-point number, which would be refused as an address.
            _ => code.push(DW_OP_stack_value.0),
        }
        match self.run(&code, context, pushed)? {
            gimli::Location::Register { register } => {
                Ok(self.order.decode(&context.register(register.0)?) as u64)
            }
            gimli::Location::Value { value } => Ok(self.bits(value) as u64),
            gimli::Location::Bytes { value } => Ok(self.order.decode(&value) as u64),
            _ => Err(Unavailable::OptimizedOut),
        }
    }

    pub(super) fn simple(self, bytes: &[u8]) -> Option<SimpleLocation> {
        let operations: Vec<_> =
            self.operations(bytes).ok()?.into_iter().map(|(operation, _)| operation).collect();
        let constant = |operation: &Operation<Reader<'_>>| match *operation {
            Operation::Address { address: value } | Operation::UnsignedConstant { value } => Some(value),
            Operation::AddressIndex { index } | Operation::ConstantIndex { index } => {
                self.indexed(index.0).ok()
            }
            _ => None,
        };
        Some(match operations[..] {
            [ref first @ (Operation::Address { .. } | Operation::AddressIndex { .. })] => {
                SimpleLocation::Static(self.linked(constant(first)?))
            }
            [
                ref first @ (Operation::Address { .. } | Operation::AddressIndex { .. }),
                Operation::PlusConstant { value },
            ] => SimpleLocation::Static(FileAddress(self.linked(constant(first)?).0.saturating_add(value))),
            [ref first, Operation::TLS] => SimpleLocation::ThreadLocal(self.linked(constant(first)?).0),
            [Operation::Register { register }] => SimpleLocation::Register(register.0),
            [Operation::RegisterOffset { register, offset, base_type: UnitOffset(0) }] => {
                SimpleLocation::RegisterOffset(register.0, offset)
            }
            [Operation::FrameOffset { offset }] => SimpleLocation::FrameOffset(offset),
            [Operation::CallFrameCFA] => SimpleLocation::CfaOffset(0),
            _ => return None,
        })
    }

    /// The variable whose value is all that an expression computes.
    pub(super) fn named_variable(self, bytes: &[u8]) -> Option<Die<'a>> {
        let [(Operation::VariableValue { offset }, _)] = self.operations(bytes).ok()?[..] else {
            return None;
        };
        self.follow(Value::SectionReference(offset.0 as u64)).ok()
    }

    fn run<'b>(
        self,
        bytes: &'b [u8],
        context: &mut dyn LocationContext,
        pushed: Option<u64>,
    ) -> Outcome<gimli::Location<Reader<'b>>>
    where
        'a: 'b,
    {
        if bytes.is_empty() {
            return Err(Unavailable::OptimizedOut);
        }
        let mut machine = Evaluation::new(Reader::new(bytes, endian(self.order)), self.encoding);
        machine.set_max_iterations(MAX_STEPS);
        if let Some(value) = pushed {
            machine.set_initial_value(value);
        }
        let mut state = machine.evaluate();
        loop {
            match state.map_err(failure)? {
                EvaluationResult::Complete => {
                    return Ok(machine
                        .as_result()
                        .first()
                        .map_or(gimli::Location::Empty, |piece| piece.location));
                }
                need => state = self.supply(need, &mut machine, context)?,
            }
        }
    }

    fn supply<'b>(
        self,
        need: EvaluationResult<Reader<'b>>,
        machine: &mut Evaluation<Reader<'b>>,
        context: &mut dyn LocationContext,
    ) -> Outcome<gimli::Result<EvaluationResult<Reader<'b>>>>
    where
        'a: 'b,
    {
        Ok(match need {
            EvaluationResult::RequiresMemory { address, size, base_type, .. } => {
                let mut bytes = vec![0; size.into()];
                context.read_memory(LoadAddress(address), &mut bytes)?;
                machine.resume_with_memory(self.typed(self.order.decode(&bytes) as u64, base_type)?)
            }
            EvaluationResult::RequiresRegister { register, base_type } => {
                let bits = self.order.decode(&context.register(register.0)?) as u64;
                machine.resume_with_register(self.typed(bits, base_type)?)
            }
            EvaluationResult::RequiresFrameBase => machine.resume_with_frame_base(context.frame_base()?.0),
            EvaluationResult::RequiresCallFrameCfa => machine.resume_with_call_frame_cfa(context.cfa()?.0),
            EvaluationResult::RequiresTls(offset) => match self.linked(offset) {
                Dwarf::DROPPED => return Err(Unavailable::OptimizedOut),
                offset => machine.resume_with_tls(context.thread_local(offset.0)?.0),
            },
            EvaluationResult::RequiresRelocatedAddress(address) => {
                machine.resume_with_relocated_address(self.relocate(address, context)?)
            }
            EvaluationResult::RequiresIndexedAddress { index, relocate } => {
                let value = self.indexed(index.0)?;
                machine.resume_with_indexed_address(if relocate {
                    self.relocate(value, context)?
                } else {
                    value
                })
            }
            EvaluationResult::RequiresBaseType(offset) => {
                machine.resume_with_base_type(self.value_type(offset)?)
            }
            EvaluationResult::RequiresAtLocation(reference) => {
                let procedure = self.follow(match reference {
                    DieReference::UnitRef(offset) => Value::UnitReference(offset.0 as u64),
                    DieReference::DebugInfoRef(offset) => Value::SectionReference(offset.0 as u64),
                })?;
                let Some(Value::Block(code)) = procedure.attribute(DW_AT_location) else {
                    return Err(Unavailable::OptimizedOut);
                };
                machine.resume_with_at_location(procedure.unit.reader(code))
            }
            EvaluationResult::RequiresEntryValue(expression) => {
                let (register, base_type) = match self.operations(expression.0.slice())?[..] {
                    [(Operation::Register { register }, _)] => (register, UnitOffset(0)),
                    [(Operation::RegisterOffset { register, offset: 0, base_type }, _)] => {
                        (register, base_type)
                    }
                    _ => return Err(Unavailable::OptimizedOut),
                };
                let bits = context.entry_value(ArgumentSlot::Register(register.0))?;
                machine.resume_with_entry_value(self.typed(bits, base_type)?)
            }
            EvaluationResult::RequiresParameterRef(offset) => {
                let slot = self.follow(Value::UnitReference(offset.0 as u64))?.removed_argument();
                machine.resume_with_parameter_ref(context.entry_value(slot)?)
            }
            _ => return Err(failure("it is meant for another kind of machine")),
        })
    }

    fn linked(self, address: u64) -> FileAddress {
        self.unit.map_or(FileAddress(address), |unit| unit.dwarf.linked(FileAddress(address)))
    }

    fn relocate(self, address: u64, context: &mut dyn LocationContext) -> Outcome<u64> {
        let address = self.linked(address);
        if self.unit.is_some_and(|unit| unit.dwarf.is_dropped_data(address)) {
            return Err(Unavailable::OptimizedOut);
        }
        Ok(address.loaded(context.load_bias()).0)
    }

    fn indexed(self, index: usize) -> Outcome<u64> {
        let address = self.unit.and_then(|unit| unit.address(Value::AddressIndex(index as u64)));
        address.map(|address| address.0).ok_or_else(|| failure("an address index is out of range"))
    }

    fn follow(self, reference: Value<'_>) -> Outcome<Die<'a>> {
        self.unit
            .and_then(|unit| unit.follow(reference))
            .ok_or_else(|| failure("it refers to a missing entry"))
    }

    fn value_type(self, offset: UnitOffset) -> Outcome<ValueType> {
        if offset.0 == 0 {
            return Ok(ValueType::Generic);
        }
        let die = self.follow(Value::UnitReference(offset.0 as u64))?;
        let encoding = match DwAte(die.number(DW_AT_encoding).unwrap_or(0) as u8) {
            DW_ATE_signed_char => DW_ATE_signed,
            DW_ATE_unsigned_char | DW_ATE_boolean | DW_ATE_UTF => DW_ATE_unsigned,
            other => other,
        };
        let unsupported = || failure(format_args!("arithmetic on {} is not supported", die.owned_name()));
        ValueType::from_encoding(encoding, die.number(DW_AT_byte_size).unwrap_or(0)).ok_or_else(unsupported)
    }

    fn typed(self, bits: u64, base_type: UnitOffset) -> Outcome<gimli::Value> {
        match self.value_type(base_type)? {
            ValueType::F32 => Ok(gimli::Value::F32(f32::from_bits(bits as u32))),
            ValueType::F64 => Ok(gimli::Value::F64(f64::from_bits(bits))),
            integer => gimli::Value::from_u64(integer, bits).map_err(failure),
        }
    }

    fn bits(self, value: gimli::Value) -> u128 {
        match value {
            gimli::Value::F32(number) => number.to_bits().into(),
            gimli::Value::F64(number) => number.to_bits().into(),
            gimli::Value::Generic(bits) if self.encoding.address_size == 4 => (bits as u32).into(),
            gimli::Value::I8(_) | gimli::Value::I16(_) | gimli::Value::I32(_) | gimli::Value::I64(_) => {
                value.to_u64(u64::MAX).unwrap_or(0) as i64 as u128
            }
            _ => value.to_u64(u64::MAX).unwrap_or(0).into(),
        }
    }
}
