//! Locations: the places that a value or its parts occupy over runs of instructions.

use std::{ops::Range, sync::Arc};

use scry_target_api::{ByteOrder, FileAddress, LoadAddress};

use super::registers::Register;
use crate::{
    AddressRange, Location, LocationContext, Piece, Place, SimpleLocation, Unavailable, model::Locator,
    range_map::merged,
};

/// No real constant is larger.
const MAX_CONSTANT_SIZE: u64 = 1 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(in crate::codeview) enum Spot {
    Register(Register),
    /// In memory, at an offset from the register with this DWARF number.
    RegisterOffset(u16, i64),
    CfaOffset(i64),
    /// At an offset from the CFA, until an epilogue moves the stack pointer, which has this number, past it.
    StackSlot(i64, u16),
    /// In memory, unless that is among the arguments on the stack. Then it is in the second spot.
    UnlessArgument(Box<Spot>, Box<Spot>),
    /// In memory, at an offset from the address that is kept in another spot, in this many bytes.
    Behind(Box<Spot>, i64, u64),
    /// The address that is kept in another spot, in this many bytes, less an offset.
    Adjusted(Box<Spot>, i64, u64),
    Static(FileAddress),
    ThreadLocal(u64),
    Constant(i128),
    Unknown(&'static str),
}

/// Where a value or a part of it is for a while.
#[derive(Clone, Debug)]
pub(super) struct Home {
    pub spot: Spot,
    /// The instructions for which it holds, unless it holds wherever no other does.
    pub ranges: Option<Vec<AddressRange>>,
    /// The bytes of the value that are there, unless all are.
    pub part: Option<Range<u64>>,
}

#[derive(Debug)]
struct Homes(Vec<Home>);

pub(super) fn location(homes: Vec<Home>) -> Location {
    Location((!homes.is_empty()).then(|| Arc::new(Homes(homes)) as _))
}

impl From<Spot> for Location {
    fn from(spot: Spot) -> Location {
        location(vec![Home { spot, ranges: None, part: None }])
    }
}

impl Spot {
    fn piece(&self, context: &mut dyn LocationContext, size: u64) -> Result<Piece, Unavailable> {
        let bytes = |bits: i128| {
            let mut bytes = bits.to_le_bytes().to_vec();
            bytes.resize(size.min(MAX_CONSTANT_SIZE) as usize, 0);
            Place::Bytes(bytes)
        };
        Ok(Piece::whole(match *self {
            Spot::Register(Register { number, offset, size: width }) => {
                // The rest of a value that is wider than its register is not in the register's neighbour.
                let bit_size = width.filter(|&width| width < size).map(|width| width * 8);
                return Ok(Piece { place: Place::Register(number), bit_size, bit_offset: offset * 8 });
            }
            Spot::RegisterOffset(number, offset) => {
                let base = ByteOrder::Little.decode(&context.register(number)?) as u64;
                Place::Memory(LoadAddress(base.wrapping_add_signed(offset)))
            }
            Spot::CfaOffset(offset) => Place::Memory(context.cfa()? + offset as u64),
            Spot::StackSlot(offset, stack_pointer) => {
                let address = context.cfa()? + offset as u64;
                if address.0 < ByteOrder::Little.decode(&context.register(stack_pointer)?) as u64 {
                    return Err(Unavailable::OptimizedOut);
                }
                Place::Memory(address)
            }
            Spot::UnlessArgument(ref slot, ref otherwise) => {
                let piece = slot.piece(context, size)?;
                return match piece.place {
                    Place::Memory(address) if address >= context.cfa()? => otherwise.piece(context, size),
                    _ => Ok(piece),
                };
            }
            Spot::Behind(ref spot, offset, word) => {
                Place::Memory(spot.pointer(context, word)? + offset as u64)
            }
            Spot::Adjusted(ref spot, offset, word) => {
                bytes((spot.pointer(context, word)? - offset as u64).0.into())
            }
            Spot::Static(address) => Place::Memory(address.loaded(context.load_bias())),
            Spot::ThreadLocal(offset) => Place::Memory(context.thread_local(offset)?),
            Spot::Constant(bits) => bytes(bits),
            Spot::Unknown(reason) => return Err(Unavailable::Other(reason.into())),
        }))
    }

    /// The address that is kept here.
    fn pointer(&self, context: &mut dyn LocationContext, word: u64) -> Result<LoadAddress, Unavailable> {
        let mut bytes = vec![0; word as usize];
        match self.piece(context, word)?.place {
            Place::Memory(address) => context.read_memory(address, &mut bytes)?,
            Place::Register(number) => bytes = context.register(number)?,
            _ => return Err(Unavailable::OptimizedOut),
        }
        bytes.truncate(word as usize);
        Ok(LoadAddress(ByteOrder::Little.decode(&bytes) as u64))
    }
}

impl Homes {
    /// The best home of the whole value at `pc`, and those of its parts in order.
    fn at(&self, pc: Option<FileAddress>) -> (Option<&Spot>, Vec<(Range<u64>, &Spot)>) {
        let is_current =
            |ranges: &Vec<AddressRange>| pc.is_some_and(|pc| ranges.iter().any(|r| r.contains(&pc)));
        let current = || self.0.iter().filter(|home| home.ranges.as_ref().is_none_or(is_current));
        // A register is newer than the slot that it was loaded from.
        let rank = |home: &&Home| (matches!(home.spot, Spot::Register(_)), home.ranges.is_some());
        let whole = current().filter(|home| home.part.is_none()).max_by_key(rank);
        let mut parts: Vec<_> = current().filter_map(|home| Some((home.part.clone()?, &home.spot))).collect();
        parts.sort_by_key(|(part, _)| part.start);
        parts.dedup_by_key(|(part, _)| part.start);
        (whole.map(|home| &home.spot), parts)
    }
}

impl Locator for Homes {
    fn pieces(&self, context: &mut dyn LocationContext, size: u64) -> Result<Vec<Piece>, Unavailable> {
        let (whole, parts) = self.at(context.pc());
        let whole = whole.ok_or(Unavailable::OptimizedOut).and_then(|spot| spot.piece(context, size));
        if parts.is_empty() {
            return whole.map(|piece| vec![piece]);
        }
        let sized = |piece: Result<Piece, Unavailable>, bytes: Range<u64>| Piece {
            bit_size: Some((bytes.end - bytes.start).saturating_mul(8)),
            ..piece.unwrap_or_else(|reason| Piece::whole(Place::Unavailable(reason)))
        };
        let gap = |bytes: Range<u64>| {
            let place = match whole {
                Ok(Piece { place: Place::Memory(address), .. }) => Ok(Place::Memory(address + bytes.start)),
                _ => Err(Unavailable::OptimizedOut),
            };
            (!bytes.is_empty()).then(|| sized(place.map(Piece::whole), bytes))
        };
        let (mut pieces, mut done) = (Vec::new(), 0);
        for (index, (part, spot)) in parts.iter().enumerate().filter(|(_, (part, _))| part.start < size) {
            let end = parts.get(index + 1).map_or(size, |(next, _)| next.start).min(part.end).min(size);
            pieces.extend(gap(done..part.start));
            pieces.push(sized(spot.piece(context, end - part.start), part.start..end));
            done = end;
        }
        pieces.extend(gap(done..size));
        if pieces.is_empty() { Err(Unavailable::OptimizedOut) } else { Ok(pieces) }
    }

    fn number(&self, context: &mut dyn LocationContext, _: Option<u64>) -> Result<u64, Unavailable> {
        match self.at(context.pc()).0.ok_or(Unavailable::OptimizedOut)? {
            &Spot::Constant(bits) => Ok(bits as u64),
            spot => match spot.piece(context, 0)?.place {
                Place::Memory(address) => Ok(address.0),
                _ => spot.pointer(context, 8).map(|address| address.0),
            },
        }
    }

    fn simple(&self, pc: Option<FileAddress>) -> Option<SimpleLocation> {
        let (whole, parts) = self.at(pc);
        Some(match *whole.filter(|_| parts.is_empty())? {
            Spot::Register(Register { number, offset: 0, .. }) => SimpleLocation::Register(number),
            Spot::RegisterOffset(number, offset) => SimpleLocation::RegisterOffset(number, offset),
            Spot::CfaOffset(offset) | Spot::StackSlot(offset, _) => SimpleLocation::CfaOffset(offset),
            Spot::Static(address) => SimpleLocation::Static(address),
            Spot::ThreadLocal(offset) => SimpleLocation::ThreadLocal(offset),
            _ => return None,
        })
    }

    fn ranges(&self) -> Option<Vec<AddressRange>> {
        let lists: Vec<_> = self.0.iter().map(|home| home.ranges.clone()).collect::<Option<_>>()?;
        let mut ranges = if lists.len() == 1 { merged(lists.concat()) } else { lists.concat() };
        ranges.sort_by_key(|range| range.start);
        Some(ranges)
    }
}
