//! x64's unwind codes. They describe only prologues, so an epilogue is known by its instructions.

use super::{Frame, Image, Plan, Row, entry_before, word};

pub(super) const RSP: u16 = 7;
const RIP: u16 = 16;
const XMM0: u16 = 17;
/// The DWARF number of each register, in the order of the processor's encoding.
const REGISTERS: [u16; 16] = [0, 2, 1, 3, RSP, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// rbx, rbp, rsi, rdi and r12 to r15, as bits in that order.
const CALLEE_SAVED: u16 = 0xf0e8;

const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_NONVOL_FAR: u8 = 5;
/// From version 2 on: where the epilogues are, which their instructions also tell.
const EPILOG: u8 = 6;
const SAVE_XMM128: u8 = 8;
const SAVE_XMM128_FAR: u8 = 9;
const PUSH_MACHFRAME: u8 = 10;

const FLAG_CHAINED: u8 = 4;
/// Windows follows no more links either.
const LONGEST_CHAIN: usize = 32;

/// What one instruction of a prologue did.
enum Code {
    Push(u16),
    Allocate(i64),
    SetFramePointer,
    /// At this offset from the frame's base.
    Save(u16, i64),
    /// The processor pushed an interrupted thread's state, and then this many bytes.
    MachineFrame(i64),
}

/// An `UNWIND_INFO`.
struct Info {
    prologue_size: u32,
    /// The frame's base, from its frame pointer.
    base: Option<(u16, i64)>,
    /// The last instruction comes first. Each has the offset of its end.
    codes: Vec<(u32, Code)>,
    /// The information of the piece that ran before this one.
    chained: Option<u32>,
}

impl Info {
    fn read(image: &impl Image, address: u32) -> Option<Info> {
        // The lowest bit says that the function shares all with another, whose entry this is.
        if address & 1 == 1 {
            let chained = Some(word(image.bytes(address - 1)?, 2)?);
            return Some(Info { prologue_size: 0, base: None, codes: Vec::new(), chained });
        }
        let (&[kind, prologue_size, count, frame], rest) = image.bytes(address)?.split_first_chunk()?;
        let version = Some(kind & 7).filter(|version| (1..=2).contains(version))?;
        let mut slots = rest.as_chunks::<2>().0.get(..count.into())?.iter();
        let mut codes = Vec::new();
        while let Some(&[end, operation]) = slots.next() {
            let mut near = || slots.next().map(|slot| i64::from(u16::from_le_bytes(*slot)));
            let (detail, register) = (operation >> 4, REGISTERS[usize::from(operation >> 4)]);
            let code = match operation & 0xf {
                PUSH_NONVOL => Code::Push(register),
                ALLOC_LARGE if detail == 0 => Code::Allocate(8 * near()?),
                ALLOC_LARGE => Code::Allocate(near()? | near()? << 16),
                ALLOC_SMALL => Code::Allocate(8 * i64::from(detail) + 8),
                SET_FPREG => Code::SetFramePointer,
                SAVE_NONVOL => Code::Save(register, 8 * near()?),
                SAVE_NONVOL_FAR => Code::Save(register, near()? | near()? << 16),
                EPILOG if version == 2 => continue,
                SAVE_XMM128 => Code::Save(XMM0 + u16::from(detail), 16 * near()?),
                SAVE_XMM128_FAR => Code::Save(XMM0 + u16::from(detail), near()? | near()? << 16),
                PUSH_MACHFRAME => Code::MachineFrame(8 * i64::from(detail)),
                _ => return None,
            };
            codes.push((end.into(), code));
        }
        let chained = match kind >> 3 & FLAG_CHAINED {
            0 => None,
            _ => Some(word(rest, usize::from(count).div_ceil(2) + 2)?),
        };
        let base =
            (frame & 0xf != 0).then(|| (REGISTERS[usize::from(frame & 0xf)], -i64::from(frame & 0xf0)));
        Some(Info { prologue_size: prologue_size.into(), base, codes, chained })
    }

    /// Undoes the instructions that end within the first `done` bytes.
    fn undo(&self, frame: &mut Frame, done: u32) -> Option<()> {
        let has_run = |&&(end, _): &&(u32, Code)| end <= done || done >= self.prologue_size;
        let is_unset = |code: &(u32, Code)| matches!(code.1, Code::SetFramePointer) && !has_run(&code);
        let base = self.base.filter(|_| !self.codes.iter().any(is_unset)).unwrap_or(frame.top);
        for (_, code) in self.codes.iter().filter(has_run) {
            match *code {
                Code::Push(register) => pop(frame, register),
                Code::Allocate(size) => frame.top.1 += size,
                Code::SetFramePointer => frame.top = self.base?,
                Code::Save(register, offset) => frame.restore(register, base, offset),
                Code::MachineFrame(error_code) => {
                    // rip, cs, rflags and rsp.
                    frame.restore(RSP, frame.top, error_code + 24);
                    (frame.top.1, frame.was_interrupted) = (frame.top.1 + error_code, true);
                }
            }
        }
        Some(())
    }
}

fn pop(frame: &mut Frame, register: u16) {
    frame.restore(register, frame.top, 0);
    frame.top.1 += 8;
}

fn returning(mut frame: Frame) -> Plan {
    pop(&mut frame, RIP);
    frame.plan(RIP)
}

/// The bounds of the function that holds `address`, and its information.
fn function(image: &impl Image, address: u32) -> Option<(std::ops::Range<u32>, Info)> {
    let entry = entry_before::<12>(image, address)?;
    let range = Some(word(entry, 0)?..word(entry, 1)?).filter(|range| range.contains(&address))?;
    Some((range, Info::read(image, word(entry, 2)?)?))
}

pub(super) fn prologue_size(image: &impl Image, entry: u32) -> Option<u32> {
    function(image, entry).filter(|(range, _)| range.start == entry).map(|(_, info)| info.prologue_size)
}

pub(super) fn row(image: &impl Image, address: u32) -> Option<Row> {
    let (function, mut info) = function(image, address)?;
    let ends = info.codes.iter().map(|code| function.start.saturating_add(code.0.min(info.prologue_size)));
    let range = ends.clone().filter(|&end| end <= address).max().unwrap_or(function.start)
        ..ends.filter(|&end| end > address).min().unwrap_or(function.end);
    let (mut frame, mut done) = (Frame::new(RSP), address - function.start);
    for _ in 0..LONGEST_CHAIN {
        info.undo(&mut frame, done)?;
        let Some(earlier) = info.chained else {
            return Some(Row { plan: returning(frame), range, function });
        };
        (info, done) = (Info::read(image, earlier)?, u32::MAX);
    }
    None
}

/// Until the stack pointer has been moved back, the plan of the body holds. After that only pops may
/// come, and then a return or a jump to another function.
pub(super) fn epilogue(image: &impl Image, address: u32) -> Option<Plan> {
    function(image, address)?;
    let code = image.bytes(address)?;
    let (mut frame, mut rest) = (Frame::new(RSP), code);
    while let Some((number, after)) = popped(rest) {
        // Popping any other register is a short way to free eight bytes.
        match CALLEE_SAVED >> number & 1 {
            1 => pop(&mut frame, REGISTERS[usize::from(number)]),
            _ => frame.top.1 += 8,
        }
        rest = after;
    }
    let has_popped = rest.len() < code.len();
    let enters_function = |length: usize, distance: i32| {
        let next = address.wrapping_add((code.len() - rest.len() + length) as u32);
        is_entry(image, next.wrapping_add_signed(distance))
    };
    let leaves = match *rest {
        [0xc3 | 0xc2, ..] | [0xf2 | 0xf3, 0xc3, ..] => true,
        [0xeb, distance, ..] => enters_function(2, distance.cast_signed().into()),
        [0xe9, a, b, c, d, ..] => enters_function(5, i32::from_le_bytes([a, b, c, d])),
        // A tail call has a needless REX.W, to tell it from the jump of a `switch`.
        [0x48..=0x4f, 0xff, operand, ..] => operand >> 3 & 7 == 4,
        [0xff, operand, ..] | [0x41, 0xff, operand, ..] => {
            operand == 0x25 || has_popped && operand >> 3 & 7 == 4
        }
        _ => false,
    };
    leaves.then(|| returning(frame))
}

/// The register that the first instruction pops, and the code after it.
fn popped(code: &[u8]) -> Option<(u8, &[u8])> {
    match code {
        [opcode @ 0x58..=0x5f, after @ ..] => Some((opcode & 7, after)),
        [0x41, opcode @ 0x58..=0x5f, after @ ..] => Some((opcode & 7 | 8, after)),
        _ => None,
    }
}

/// Whether code at `address` expects the stack as a call leaves it. A cold part of a function does not.
fn is_entry(image: &impl Image, address: u32) -> bool {
    row(image, address).is_none_or(|row| matches!(row.plan.cfa, super::Formula::Register(RSP, 8)))
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Pieces, summary, words};
    use super::*;

    fn plan_at(image: &Pieces, address: u32) -> String {
        summary(&epilogue(image, address).unwrap_or_else(|| row(image, address).unwrap().plan))
    }

    #[test]
    fn a_chained_piece_adds_its_saves_to_those_of_its_function() {
        // push rdi; sub rsp,0x20. The second piece stores rbx at rsp+0x30, and the third shares all with it.
        let first = vec![1, 5, 2, 0, 5, 0x32, 1, 0x70];
        let second = [vec![0x21, 5, 2, 0, 5, 0x34, 6, 0], words(&[0x100, 0x110, 0x200])].concat();
        let table = words(&[0x100, 0x110, 0x200, 0x110, 0x120, 0x210, 0x120, 0x130, 0x30d]);
        let image = Pieces(table.clone(), vec![(0x200, first), (0x210, second), (0x300, table)]);
        assert_eq!(plan_at(&image, 0x100), "r7+8 16@r7+0");
        assert_eq!(plan_at(&image, 0x110), "r7+48 5@r7+32 16@r7+40");
        assert_eq!(plan_at(&image, 0x115), "r7+48 3@r7+48 5@r7+32 16@r7+40");
        assert_eq!(plan_at(&image, 0x120), plan_at(&image, 0x115));
        assert!(row(&image, 0x130).is_none());
    }

    #[test]
    fn far_offsets_and_machine_frames_are_followed() {
        #[rustfmt::skip]
        let info = vec![
            2, 0, 12, 0,  3, 0x16, 0, 0x06,  0, 0xf9, 0, 0, 0x10, 0,  0, 0xc5, 8, 0, 8, 0,
            0, 0x11, 0, 0, 0x20, 0,  0, 0x1a,
        ];
        let image = Pieces(words(&[0x100, 0x110, 0x200]), vec![(0x200, info)]);
        let plan = row(&image, 0x104).unwrap().plan;
        assert_eq!(summary(&plan), "r7+2097168 32@r7+1048576 12@r7+524296 7@r7+2097184 16@r7+2097160");
        assert!(plan.is_signal_frame);
    }

    #[test]
    fn only_a_jump_to_an_entry_ends_an_epilogue() {
        // push r12; push rax. The cold part at 0x110 has the same frame from its start.
        let (hot, cold) = (vec![1, 3, 2, 0, 3, 0x02, 2, 0xc0], vec![1, 0, 2, 0, 0, 0x02, 0, 0xc0]);
        // Then: jmp cold; jmp *rax; pop rcx; pop r12; jmp to itself.
        let code = vec![0x41, 0x54, 0x50, 0xeb, 0x0b, 0xff, 0xe0, 0x59, 0x41, 0x5c, 0xeb, 0xf4];
        let table = words(&[0x100, 0x110, 0x200, 0x110, 0x120, 0x210]);
        let image = Pieces(table, vec![(0x100, code), (0x200, hot), (0x210, cold)]);
        for in_frame in [0x103, 0x105, 0x107] {
            assert_eq!(plan_at(&image, in_frame), "r7+24 12@r7+8 16@r7+16");
        }
        assert_eq!(plan_at(&image, 0x108), "r7+16 12@r7+0 16@r7+8");
        assert_eq!(plan_at(&image, 0x10a), "r7+8 16@r7+0");
    }

    #[test]
    fn a_chain_that_loops_gives_no_plan() {
        let info = [vec![0x21, 0, 0, 0], words(&[0x100, 0x110, 0x200])].concat();
        assert!(row(&Pieces(words(&[0x100, 0x110, 0x200]), vec![(0x200, info)]), 0x100).is_none());
    }
}
