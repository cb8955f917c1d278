//! Where a thread can be after one step, for steps that are made with traps.

use std::ops::Range;

use scry_target_api::LoadAddress;

use super::saved::{FrameState, Registers, Slot};
use crate::arch::{self, Cpu, Decoded, Exclusive, Flow, LONGEST_IT_BLOCK};
use crate::target::Target;
use crate::{Error, Result, ThreadNumber};

/// The most instructions in an atomic sequence that is sure to succeed in the end, as RISC-V has it.
const LONGEST_SEQUENCE: usize = 16;
/// The page of routines that Linux gives to 32-bit ARM programs, in which no trap can be set.
const ARM_HELPERS: Range<LoadAddress> = LoadAddress(0xffff_0f00)..LoadAddress(0xffff_1000);

impl Cpu for FrameState<'_> {
    fn register(&mut self, number: u16) -> Option<u64> {
        self.word(Slot::Live(number)).ok()
    }

    fn memory(&mut self, address: LoadAddress, size: usize) -> Option<u64> {
        self.target.read_integer(address, size).ok()
    }
}

impl Target {
    /// Addresses of which `thread` reaches one as soon as it has run the instruction at its pc.
    pub(crate) fn successors(&mut self, thread: ThreadNumber) -> Result<Vec<LoadAddress>> {
        let (arch, pc) = (arch::of(self.arch()?)?, self.pc(thread)?);
        let mut bytes = vec![0; LONGEST_IT_BLOCK];
        let count = self.read(pc, &mut bytes)?;
        if count == 0 {
            // It can only fault.
            return Ok(Vec::new());
        }
        let instruction = self.instruction_at(pc)?;
        if instruction.flow == Flow::Syscall
            && self.machine_frame(thread, 0)?.is_some_and(|frame| frame.is_signal_trampoline)
        {
            return Ok(Vec::from_iter(self.machine_frame(thread, 1)?.map(|interrupted| interrupted.pc)));
        }
        let decoder = self.decoder_at(pc)?;
        let mut cpu = FrameState { target: self, arch, thread, registers: &Registers::Live, pc };
        let pointers = decoder.and_then(|decoder| decoder.successors(&bytes[..count], pc, &mut cpu));
        let pointers = pointers.ok_or_else(|| {
            Error::Other(format!(
                "The target cannot step, and Scry cannot tell where the instruction at {pc} leads."
            ))
        })?;
        let link = arch.link_register.and_then(|link| cpu.register(link));
        let follow = |pointer| match link {
            // A helper returns to its caller.
            Some(link) if arch.call_pushes == 0 && ARM_HELPERS.contains(&LoadAddress(pointer)) => {
                match instruction.flow {
                    Flow::Call => pc + instruction.length,
                    _ => self.follow_code_pointer(thread, link),
                }
            }
            _ => self.follow_code_pointer(thread, pointer),
        };
        Ok(pointers.into_iter().map(follow).collect())
    }

    /// The instructions from `start` on, as far as an atomic sequence could go.
    fn straight_run(&mut self, start: LoadAddress) -> impl Iterator<Item = (LoadAddress, Decoded)> {
        let mut next = Some(start);
        let decode = move || {
            let address = next?;
            let instruction = self.static_instruction(address)?;
            let goes_on = matches!(instruction.flow, Flow::Other | Flow::ConditionalJump);
            next = goes_on.then(|| address + instruction.length);
            Some((address, instruction))
        };
        std::iter::from_fn(decode).take(LONGEST_SEQUENCE)
    }

    /// Where control can leave `code`. `None` if it can go to a computed address.
    fn exits(&mut self, code: Range<LoadAddress>) -> Option<Vec<LoadAddress>> {
        let (mut exits, mut end) = (vec![code.end], code.start);
        for (address, instruction) in self.straight_run(code.start).take_while(|(at, _)| *at < code.end) {
            if instruction.flow != Flow::Other {
                exits.extend(Some(instruction.target?).filter(|target| !code.contains(target)));
            }
            end = address + instruction.length;
        }
        (end == code.end).then_some(exits)
    }

    /// The ways out of the atomic sequence that starts at `pc`, if one does.
    pub(crate) fn exits_of_atomic_sequence(&mut self, pc: LoadAddress) -> Option<Vec<LoadAddress>> {
        self.static_instruction(pc).filter(|first| first.exclusive == Some(Exclusive::Load))?;
        let mut run = self.straight_run(pc).skip_while(|(_, it)| it.exclusive != Some(Exclusive::Store));
        let (store, instruction) = run.next()?;
        // A trap on a conditional instruction may be skipped with it.
        let end =
            run.find(|(_, it)| !it.is_conditional || it.flow != Flow::Other).map(|(address, _)| address);
        drop(run);
        self.exits(pc..end.unwrap_or(store + instruction.length))
    }

    /// The ways out of the loop that retries an atomic sequence, if `pc` is at the store that ends one.
    pub(crate) fn exits_of_atomic_loop(&mut self, pc: LoadAddress) -> Option<Vec<LoadAddress>> {
        self.static_instruction(pc).filter(|store| store.exclusive == Some(Exclusive::Store))?;
        let code = self.straight_run(pc).find_map(|(address, instruction)| {
            Some(instruction.target.filter(|&target| target < pc)?..address + instruction.length)
        })?;
        self.exits(code)
    }

    /// Whether an atomic sequence starts in `code`.
    pub(crate) fn has_atomic_sequence(&mut self, code: &Range<LoadAddress>) -> bool {
        if let Some(&known) = self.modules.unwinding.atomic_code.get(code) {
            return known;
        }
        let (mut address, mut found) = (code.start, false);
        while address < code.end && !found {
            // A range may start inside an instruction, and may hold data.
            let instruction = self.static_instruction(address);
            found = instruction.as_ref().is_some_and(|it| it.exclusive == Some(Exclusive::Load));
            address = address + instruction.map_or(1, |it| it.length);
        }
        self.modules.unwinding.atomic_code.insert(code.clone(), found);
        found
    }
}
