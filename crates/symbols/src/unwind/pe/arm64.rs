//! ARM64's unwind codes: one for each instruction of the prologue and of every epilogue. The usual
//! frames need none, and are packed into their `.pdata` entry.

use super::{Frame, Image, Row, entry_before, word};

const X19: u16 = 19;
const FP: u16 = 29;
const LR: u16 = 30;
pub(super) const SP: u16 = 31;
const PC: u16 = 32;
const V0: u16 = 64;
const D8: u16 = V0 + 8;
/// The most that one `sub` of a packed prologue takes.
const LARGEST_STEP: i64 = 4080;

#[derive(Clone, Copy, PartialEq)]
enum Code {
    /// An instruction that lowered the stack pointer by `push`, and then stored registers above it.
    Store {
        first: u16,
        second: Option<u16>,
        size: i64,
        offset: i64,
        push: i64,
    },
    /// One that stored the next pair after those of the next code.
    StoreNext,
    Allocate(i64),
    /// One that set the frame pointer this far above the stack pointer.
    SetFramePointer(i64),
    /// One that changed nothing.
    Other,
    /// No instruction: an interrupted thread's stack pointer and pc are on the stack.
    MachineFrame,
    /// No instruction: a whole `CONTEXT` is.
    Context,
    /// No instruction: the codes that follow are those of the piece that ran before.
    Chain,
}

fn one(first: u16, offset: i64, push: i64) -> Code {
    Code::Store { first, second: None, size: 8, offset, push }
}

fn two(first: u16, second: u16, offset: i64, push: i64) -> Code {
    Code::Store { first, second: Some(second), size: 8, offset, push }
}

fn bits(word: u32, lowest: u32, count: u32) -> u32 {
    word >> lowest & ((1 << count) - 1)
}

/// The codes of `bytes`, up to the one that ends them.
fn decode(bytes: &[u8]) -> Option<Vec<Code>> {
    let (mut bytes, mut codes) = (bytes.iter().map(|&byte| u32::from(byte)), Vec::new());
    while let Some(first) = bytes.next() {
        let more = match first {
            0xc0..=0xdf | 0xe2 => 1,
            0xe7 => 2,
            0xe0 => 3,
            _ => 0,
        };
        let code = (0..more).try_fold(first, |code, _| Some(code << 8 | bytes.next()?))?;
        let words = |count| 8 * i64::from(bits(code, 0, count));
        let field = |lowest, count| bits(code, lowest, count) as u16;
        let (x, d) = (X19 + field(6, 4), D8 + field(6, 3));
        codes.push(match first {
            0x00..=0x1f => Code::Allocate(2 * words(5)),
            0x20..=0x3f => two(X19, X19 + 1, 0, words(5)),
            0x40..=0x7f => two(FP, LR, words(6), 0),
            0x80..=0xbf => two(FP, LR, 0, words(6) + 8),
            0xc0..=0xc7 => Code::Allocate(2 * words(11)),
            0xc8..=0xcb => two(x, x + 1, words(6), 0),
            0xcc..=0xcf => two(x, x + 1, 0, words(6) + 8),
            0xd0..=0xd3 => one(x, words(6), 0),
            0xd4..=0xd5 => one(X19 + field(5, 4), 0, words(5) + 8),
            0xd6..=0xd7 => two(X19 + 2 * field(6, 3), LR, words(6), 0),
            0xd8..=0xd9 => two(d, d + 1, words(6), 0),
            0xda..=0xdb => two(d, d + 1, 0, words(6) + 8),
            0xdc..=0xdd => one(d, words(6), 0),
            0xde => one(D8 + field(5, 3), 0, words(5) + 8),
            0xe0 => Code::Allocate(2 * words(24)),
            0xe1 => Code::SetFramePointer(0),
            0xe2 => Code::SetFramePointer(words(8)),
            // The second signs the return address, and the engine takes signatures off.
            0xe3 | 0xfc => Code::Other,
            0xe4 => break,
            0xe5 => Code::Chain,
            0xe6 => Code::StoreNext,
            0xe7 => {
                let (is_pair, pushes) = (field(14, 1) == 1, field(13, 1) == 1);
                let (bank, size) = *[(0, 8), (V0, 8), (V0, 16)].get(usize::from(field(6, 2)))?;
                let (first, offset) = (bank + field(8, 5), words(6) * if is_pair { 2 } else { size / 8 });
                let (offset, push) = if pushes { (0, 2 * words(6) + 16) } else { (offset, 0) };
                Code::Store { first, second: is_pair.then_some(first + 1), size, offset, push }
            }
            0xe9 => Code::MachineFrame,
            0xea => Code::Context,
            0xec => continue,
            // SVE's frames, the kernel's and those of emulated x64.
            _ => return None,
        });
    }
    Some(codes)
}

/// How many instructions a prologue has, or an epilogue before its return.
fn length(codes: &[Code]) -> u32 {
    let own = codes.iter().take_while(|&&code| code != Code::Chain);
    own.filter(|code| !matches!(code, Code::MachineFrame | Code::Context)).count() as u32
}

/// The codes that remain when a function of `size` instructions has come to the one at `index`.
fn remaining(
    prologue: &[Code],
    epilogue: Option<(Option<u32>, Vec<Code>)>,
    size: u32,
    index: u32,
) -> Vec<Code> {
    if let Some(to_come) = length(prologue).checked_sub(index).filter(|&count| count > 0) {
        return prologue[to_come as usize..].to_vec();
    }
    let in_epilogue = epilogue.and_then(|(start, codes)| {
        let done = index.checked_sub(start.or(size.checked_sub(length(&codes) + 1))?)?;
        (done <= length(&codes)).then(|| codes[done as usize..].to_vec())
    });
    in_epilogue.unwrap_or_else(|| prologue.to_vec())
}

/// A function's size in instructions, and the codes for the one at `index`, from its record in `.xdata`.
fn recorded(record: &[u8], index: u32) -> Option<(u32, Vec<Code>)> {
    let header = word(record, 0).filter(|&header| bits(header, 18, 2) == 0)?;
    let (size, has_one_epilogue) = (bits(header, 0, 18), bits(header, 21, 1) == 1);
    let (scopes_at, epilogues, code_words) = match header >> 22 {
        0 => (2, bits(word(record, 1)?, 0, 16), bits(word(record, 1)?, 16, 8)),
        _ => (1, bits(header, 22, 5), bits(header, 27, 5)),
    };
    let codes_at = scopes_at + if has_one_epilogue { 0 } else { epilogues as usize };
    let bytes = record.get(4 * codes_at..)?.get(..4 * code_words as usize)?;
    let scope = match has_one_epilogue {
        // It ends the function, and the count's field says where its codes are.
        true => Some((None, epilogues)),
        false => (scopes_at..codes_at)
            .filter_map(|at| word(record, at))
            .rfind(|&scope| bits(scope, 0, 18) <= index)
            .map(|scope| (Some(bits(scope, 0, 18)), scope >> 22)),
    };
    let epilogue = match scope {
        Some((start, first_code)) => Some((start, decode(bytes.get(first_code as usize..)?)?)),
        None => None,
    };
    Some((size, remaining(&decode(bytes)?, epilogue, size, index)))
}

/// The same for a packed entry, which stands for a prologue of a fixed form and its mirror image.
fn packed(entry: u32, index: u32) -> Option<(u32, Vec<Code>)> {
    let (size, is_fragment) = (bits(entry, 2, 11), bits(entry, 0, 2) == 2);
    let (floats, integers) = (bits(entry, 13, 3) as u16, bits(entry, 16, 4) as u16);
    let (homes_arguments, linkage) = (bits(entry, 20, 1) == 1, bits(entry, 21, 2));
    let integers: Vec<_> = (X19..X19 + integers).chain((linkage == 1).then_some(LR)).collect();
    let floats: Vec<_> = (D8..=D8 + floats).filter(|_| floats > 0).collect();
    let saved = (integers.len() + floats.len() + if homes_arguments { 8 } else { 0 }).next_multiple_of(2);
    let mut push = 8 * saved as i64;
    let locals = Some(16 * i64::from(entry >> 23) - push).filter(|&locals| locals >= 0)?;

    let (mut prologue, mut offset) = (Vec::from_iter((linkage == 2).then_some(Code::Other)), 0);
    for registers in integers.chunks(2).chain(floats.chunks(2)) {
        let (first, second) = (registers[0], registers.get(1).copied());
        prologue.push(Code::Store { first, second, size: 8, offset, push: std::mem::take(&mut push) });
        offset += 8 * registers.len() as i64;
    }
    if homes_arguments {
        prologue.extend([push, 0, 0, 0].map(Code::Allocate));
    }
    if linkage >= 2 && locals <= 512 {
        prologue.push(two(FP, LR, 0, locals));
    } else {
        let steps = [locals.min(LARGEST_STEP), locals - LARGEST_STEP];
        prologue.extend(steps.into_iter().filter(|&step| step > 0).map(Code::Allocate));
        prologue.extend((linkage >= 2).then(|| two(FP, LR, 0, 0)));
    }
    prologue.extend((linkage >= 2).then_some(Code::SetFramePointer(0)));
    prologue.reverse();
    let is_undone = |code: &Code| !matches!(code, Code::SetFramePointer(_) | Code::Allocate(0));
    let epilogue = (None, prologue.iter().copied().filter(is_undone).collect());
    Some((size, if is_fragment { prologue } else { remaining(&prologue, Some(epilogue), size, index) }))
}

fn undo(codes: &[Code]) -> Frame {
    let (mut frame, mut more_pairs) = (Frame::new(SP), 0);
    for &code in codes {
        let top = frame.top;
        match code {
            Code::Store { first, second, size, offset, push } => {
                let following = (first + 2..).take(2 * std::mem::take(&mut more_pairs));
                for (register, slot) in [first].into_iter().chain(second).chain(following).zip(0..) {
                    frame.restore(register, top, offset + size * slot);
                }
                frame.top.1 += push;
            }
            Code::StoreNext => more_pairs += 1,
            Code::Allocate(size) => frame.top.1 += size,
            Code::SetFramePointer(offset) => frame.top = (FP, -offset),
            Code::Other | Code::Chain => {}
            Code::MachineFrame => {
                frame.restore(SP, top, 0);
                frame.restore(PC, top, 8);
                frame.was_interrupted = true;
            }
            Code::Context => {
                (0..=PC).for_each(|x| frame.restore(x, top, 8 + 8 * i64::from(x)));
                (0..32).for_each(|v| frame.restore(V0 + v, top, 0x110 + 16 * i64::from(v)));
                frame.was_interrupted = true;
            }
        }
    }
    frame
}

/// [`recorded`] or [`packed`], as the second word of a function's entry says.
fn codes_at(image: &impl Image, data: u32, index: u32) -> Option<(u32, Vec<Code>)> {
    if data & 3 == 0 { recorded(image.bytes(data)?, index) } else { packed(data, index) }
}

pub(super) fn prologue_size(image: &impl Image, start: u32) -> Option<u32> {
    let data = word(entry_before::<8>(image, start).filter(|entry| word(*entry, 0) == Some(start))?, 1)?;
    // Each instruction of a prologue leaves one more code to undo.
    let follows_one = |&index: &u32| codes_at(image, data, index).is_some_and(|(_, it)| length(&it) == index);
    (1..).take_while(follows_one).last().map(|count| 4 * count)
}

pub(super) fn row(image: &impl Image, address: u32) -> Option<Row> {
    let entry = entry_before::<8>(image, address)?;
    let (start, data) = (word(entry, 0)?, word(entry, 1)?);
    let index = (address - start) / 4;
    let (size, codes) = codes_at(image, data, index)?;
    let function = Some(start..start.checked_add(4 * size)?).filter(|_| index < size)?;
    let frame = undo(&codes);
    let return_address = if frame.was_interrupted { PC } else { LR };
    Some(Row { plan: frame.plan(return_address), range: start + 4 * index..start + 4 * index + 4, function })
}

#[cfg(test)]
mod tests {
    use super::super::testing::{Pieces, summary, words};
    use super::*;

    fn plans(data: u32, record: Vec<u8>) -> Vec<String> {
        let image = Pieces(words(&[0x100, data]), vec![(0x200, record)]);
        (0..).map_while(|index| row(&image, 0x100 + 4 * index)).map(|row| summary(&row.plan)).collect()
    }

    #[test]
    fn a_packed_prologue_homes_its_arguments_and_its_epilogue_does_not() {
        // 11 instructions, x19 and lr in one pair, homed arguments, and 16 bytes of locals.
        let plans = plans(1 | 11 << 2 | 1 << 16 | 1 << 20 | 1 << 21 | 6 << 23, Vec::new());
        let (saved, whole) = ("r31+80 19@r31+0 30@r31+8", "r31+96 19@r31+16 30@r31+24");
        assert_eq!(plans, ["r31+0", saved, saved, saved, saved, saved, whole, whole, whole, saved, "r31+0"]);
    }

    #[test]
    fn a_fragment_starts_with_the_frame_of_its_function() {
        let whole = "r29+16 29@r29+0 30@r29+8";
        assert_eq!(plans(2 | 2 << 2 | 3 << 21 | 1 << 23, Vec::new()), [whole; 2]);
        // Its own prologue saves d8, and then come the codes of the function's.
        let record = [words(&[2 | 2 << 27]), vec![0xdc, 0x02, 0xe5, 0xe1, 0x81, 0xe4, 0xe4, 0xe4]].concat();
        assert_eq!(plans(0x200, record), [whole, "r29+16 72@r31+16 29@r29+0 30@r29+8"]);
    }

    #[test]
    fn a_machine_frame_was_interrupted() {
        let record = [words(&[1 | 1 << 27]), vec![0xe9, 0xe4, 0xe4, 0xe4]].concat();
        let plan = row(&Pieces(words(&[0x100, 0x200]), vec![(0x200, record)]), 0x100).unwrap().plan;
        assert_eq!(summary(&plan), "r31+0 31@r31+0 32@r31+8");
        assert!(plan.is_signal_frame && plan.return_address == PC);
    }
}
