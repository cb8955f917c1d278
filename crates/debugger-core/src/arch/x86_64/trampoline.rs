//! The code that a patched breakpoint jumps to.
//!
//! ```text
//!         lea   -128(%rsp),%rsp      past the red zone
//!         pushf; push each register
//!         mov   %rsp,%r15
//!         call  condition
//!         test  %eax,%eax
//!         jnz   holds
//! restore pop each register; popf
//!         lea   128(%rsp),%rsp
//!         the displaced instructions
//!         jmp   back
//! holds   nop                        has a breakpoint; without one the program just goes on
//!         mov   %r15,%rsp            so that a thread can be sent here from within the condition
//!         jmp   restore
//! ```

use scry_target_api::LoadAddress;

use crate::arch::{Decoded, Decoder, Displaced, Flow, Patching, Stage, Trampoline};

pub(super) const PATCHING: Patching = Patching {
    jump_length: 5,
    reach: 1 << 30,
    landing_mark: |code| if code.starts_with(&ENDBR64) { 4 } else { 0 },
    atomic_span: 0,
    saved: &SAVED,
    saved_flags: u64::MAX,
    area_register: "r15",
    area_depth: RED_ZONE + 8 * SAVED.len() as u64,
    can_displace,
    embedded_address,
    build,
};

const RED_ZONE: u64 = 128;

/// From the lowest address of the save area up.
const SAVED: [&str; 16] = [
    "rax", "rcx", "rdx", "rbx", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15",
    "eflags",
];

const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const PUSH: u8 = 0x50;
const POP: u8 = 0x58;

/// `push` or `pop` of the register with this index in `SAVED`.
fn stack_operation(opcode: u8, index: usize) -> Vec<u8> {
    match index as u8 {
        15 => vec![if opcode == PUSH { 0x9c } else { 0x9d }],
        number @ 0..4 => vec![opcode + number],
        // The machine's numbering has rsp here.
        number @ 4..7 => vec![opcode + number + 1],
        number => vec![0x41, opcode + number - 7],
    }
}

/// The condition that a conditional jump without prefixes tests.
fn condition_code(bytes: &[u8]) -> Option<u8> {
    match *bytes {
        [opcode @ 0x70..=0x7f, _] | [0x0f, opcode @ 0x80..=0x8f, ..] => Some(opcode & 0xf),
        _ => None,
    }
}

fn can_displace(bytes: &[u8], decoded: &Decoded) -> bool {
    match decoded.flow {
        Flow::Other => decoded.target.is_none(),
        Flow::Return | Flow::Jump | Flow::IndirectJump => true,
        Flow::ConditionalJump => condition_code(bytes).is_some(),
        Flow::Call => bytes.first() == Some(&CALL),
        // A thread must not sleep, or get a signal of its own making, at an address that is not the program's.
        Flow::Syscall | Flow::Trap => false,
    }
}

/// Code that is not position-independent names a table or a label in its last four bytes.
fn embedded_address(bytes: &[u8]) -> Option<LoadAddress> {
    let (opcode, operand) = bytes.split_last_chunk()?;
    (!opcode.is_empty()).then(|| LoadAddress(u32::from_le_bytes(*operand).into()))
}

struct Assembler {
    start: LoadAddress,
    code: Vec<u8>,
    stages: Vec<(LoadAddress, Stage)>,
}

impl Assembler {
    fn here(&self) -> LoadAddress {
        self.start + self.code.len() as u64
    }

    fn emit(&mut self, stage: Stage, bytes: &[u8]) {
        self.stages.push((self.here(), stage));
        self.code.extend(bytes);
    }

    /// An instruction that ends with the distance to `target`.
    fn relative(&mut self, stage: Stage, opcode: &[u8], target: LoadAddress) -> Option<()> {
        let distance = distance(self.here() + opcode.len() as u64 + 4, target)?;
        self.emit(stage, &[opcode, &distance].concat());
        Some(())
    }

    /// `return_slot` holds the address after the last displaced instruction.
    fn displace(&mut self, decoder: &dyn Decoder, one: &Displaced, return_slot: LoadAddress) -> Option<()> {
        let stage = Stage::Displaced { pc: one.address, pushed: 0 };
        match (one.decoded.flow, one.decoded.target) {
            (Flow::Jump, Some(target)) => self.relative(stage, &[JUMP], target),
            (Flow::ConditionalJump, Some(target)) => {
                self.relative(stage, &[0x0f, 0x80 | condition_code(&one.bytes)?], target)
            }
            // The callee must find the program's own return address, to unwind by.
            (Flow::Call, Some(target)) => {
                self.relative(stage, &[0xff, 0x35], return_slot)?;
                self.relative(Stage::Displaced { pc: one.address, pushed: 8 }, &[JUMP], target)
            }
            _ => {
                let moved = moved(decoder, one, self.here())?;
                self.emit(stage, &moved);
                Some(())
            }
        }
    }
}

fn distance(from: LoadAddress, to: LoadAddress) -> Option<[u8; 4]> {
    i32::try_from((to - from) as i64).ok().map(i32::to_le_bytes)
}

/// The bytes with which an instruction refers to the same memory from `address`.
fn moved(decoder: &dyn Decoder, one: &Displaced, address: LoadAddress) -> Option<Vec<u8>> {
    let is_right = |bytes: &Vec<u8>| {
        decoder.decode(bytes, address).is_some_and(|it| it.reference == one.decoded.reference)
    };
    if is_right(&one.bytes) {
        return Some(one.bytes.clone());
    }
    let (reference, length) = (one.decoded.reference?, one.bytes.len());
    let (old, new) =
        (distance(one.address + length as u64, reference)?, distance(address + length as u64, reference)?);
    // The distance from rip is followed only by the immediate operand, if there is one.
    let places = [0, 1, 2, 4].into_iter().filter_map(|immediate| length.checked_sub(4 + immediate));
    let places = places.filter(|&at| one.bytes[at..at + 4] == old);
    places.map(|at| [&one.bytes[..at], &new, &one.bytes[at + 4..]].concat()).find(is_right)
}

pub(in crate::arch) fn copy_for_step(
    decoder: &dyn Decoder,
    one: &Displaced,
    at: LoadAddress,
) -> Option<Vec<u8>> {
    let stays = matches!(one.decoded.flow, Flow::Syscall | Flow::Trap);
    // `xbegin` names an address without going there.
    let names_a_place = one.decoded.flow == Flow::Other && one.decoded.target.is_some();
    if stays || names_a_place { None } else { moved(decoder, one, at) }
}

fn build(
    decoder: &dyn Decoder,
    start: LoadAddress,
    displaced: &[Displaced],
    condition: &[u8],
) -> Option<Trampoline> {
    let (first, last) = (displaced.first()?, displaced.last()?);
    let back = last.address + last.decoded.length;
    let mut out = Assembler { start, code: Vec::new(), stages: Vec::new() };
    // What is jumped to from the main path comes before it, so that no address is needed before it is known.
    out.emit(Stage::Testing, condition);
    let return_slot = out.here();
    out.code.extend(back.0.to_le_bytes());
    let trap = out.here();
    out.emit(Stage::Testing, &[0x90]);
    out.emit(Stage::Testing, &[0x4c, 0x89, 0xfc]);
    let way_back = out.code.len();
    out.emit(Stage::Testing, &[JUMP, 0, 0, 0, 0]);

    let entry = out.here();
    out.emit(Stage::Saving { pushed: 0 }, &[0x48, 0x8d, 0x64, 0x24, 0x80]);
    for (done, index) in (0..).zip((0..SAVED.len()).rev()) {
        out.emit(Stage::Saving { pushed: RED_ZONE + 8 * done }, &stack_operation(PUSH, index));
    }
    out.emit(Stage::Saving { pushed: PATCHING.area_depth }, &[0x49, 0x89, 0xe7]);
    out.relative(Stage::Testing, &[CALL], start)?;
    out.emit(Stage::Testing, &[0x85, 0xc0]);
    out.relative(Stage::Testing, &[0x0f, 0x85], trap)?;
    let to_restore = distance(entry, out.here())?;
    out.code[way_back + 1..way_back + 5].copy_from_slice(&to_restore);
    for index in 0..SAVED.len() {
        out.emit(Stage::Restoring { popped: 8 * index as u64 }, &stack_operation(POP, index));
    }
    out.emit(Stage::Restoring { popped: 8 * SAVED.len() as u64 }, &[0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0]);

    let bypass = out.here();
    for one in displaced {
        out.displace(decoder, one, return_slot)?;
    }
    out.relative(Stage::Displaced { pc: back, pushed: 0 }, &[JUMP], back)?;
    let jump = [&[JUMP][..], &distance(first.address + PATCHING.jump_length, entry)?].concat();
    let skip_condition = [&[JUMP][..], &distance(start + PATCHING.jump_length, trap)?].concat();
    Some(Trampoline { start, code: out.code, stages: out.stages, trap, bypass, jump, skip_condition })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SITE: LoadAddress = LoadAddress(0x40_1000);

    /// The text of each displaced instruction, as the trampoline has it.
    fn displaced_text(instructions: &[&[u8]]) -> Vec<String> {
        let decoder = (super::super::ARCHITECTURE.new_decoder)().unwrap();
        let mut displaced: Vec<Displaced> = Vec::new();
        for bytes in instructions {
            let address = displaced.last().map_or(SITE, |last| last.address + last.decoded.length);
            displaced.push(Displaced {
                address,
                bytes: bytes.to_vec(),
                decoded: decoder.decode(bytes, address).unwrap(),
            });
        }
        let built = build(&*decoder, LoadAddress(0x30_0000), &displaced, &[0xc3]).unwrap();
        let stages = built.stages.iter().filter(|(_, stage)| matches!(stage, Stage::Displaced { .. }));
        let describe = |&(at, _): &(LoadAddress, Stage)| {
            let decoded = decoder.decode(&built.code[(at - built.start) as usize..], at).unwrap();
            format!("{:?} {}", decoded.flow, decoded.target.or(decoded.reference).unwrap_or_default())
        };
        stages.map(describe).collect()
    }

    #[test]
    fn a_moved_instruction_reaches_the_same_memory_even_if_its_immediate_looks_alike() {
        // movl $0x100,0x100(%rip)
        assert_eq!(
            displaced_text(&[&[0xc7, 0x05, 0, 1, 0, 0, 0, 1, 0, 0]]),
            ["Other 0x40110a", "Jump 0x40100a"]
        );
    }

    #[test]
    fn short_jumps_grow_to_reach_their_targets() {
        assert_eq!(
            displaced_text(&[&[0x74, 0x10], &[0x90], &[0xeb, 0x20]]),
            ["ConditionalJump 0x401012", "Other 0x0", "Jump 0x401025", "Jump 0x401005"]
        );
    }
}
