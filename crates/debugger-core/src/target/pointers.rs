//! Pointers that hold more than an address: ARM's Thumb bit, and aarch64's tags and signatures.

use std::collections::BTreeMap;

use scry_symbols::Content;
use scry_target_api::{Arch, LoadAddress, RegisterRole, TrapForm, arm};

use super::Target;
use crate::arch::IT_BITS;
use crate::{Result, ThreadNumber};

/// How far from code that was seen to be of one instruction set other code is taken to be of the same.
const NEARBY: u64 = 4096;
/// The numbers of bits that aarch64 kernels give to addresses, the most usual first.
const ADDRESS_BITS: [u32; 4] = [48, 47, 39, 42];
/// The bit that tells an aarch64 kernel's addresses from a program's.
const KERNEL_BIT: u64 = 1 << 55;

/// Whether the code at each address that no symbol describes has been seen to be Thumb code.
pub(crate) type SeenSets = BTreeMap<LoadAddress, bool>;

fn without(mask: u64, pointer: u64) -> LoadAddress {
    LoadAddress(if pointer & KERNEL_BIT == 0 { pointer & !mask } else { pointer | mask })
}

impl Target {
    fn is(&self, arch: Arch) -> bool {
        self.known_arch() == Some(arch)
    }

    /// The address that a pointer to data leads to. An aarch64 processor ignores its top byte.
    pub(crate) fn untagged(&self, pointer: LoadAddress) -> LoadAddress {
        if pointer.0 >> 56 != 0 && self.is(Arch::Aarch64) { without(0xff << 56, pointer.0) } else { pointer }
    }

    /// The address of the instruction that a pointer which the user gave leads to.
    pub(crate) fn instruction_address(&self, pointer: LoadAddress) -> LoadAddress {
        if self.is(Arch::Arm) { LoadAddress(pointer.0 & !1) } else { self.untagged(pointer) }
    }

    /// The address that `thread` would go to by a pointer to code, such as a return address.
    pub(crate) fn follow_code_pointer(&mut self, thread: ThreadNumber, pointer: u64) -> LoadAddress {
        if self.is(Arch::Arm) {
            let address = LoadAddress(pointer & !1);
            self.note_instruction_set(address, pointer & 1 == 1);
            address
        } else if self.is(Arch::Aarch64) && pointer >> 39 != 0 {
            self.unsigned(thread, pointer)
        } else {
            LoadAddress(pointer)
        }
    }

    /// A signature takes the bits that addresses leave. If the target does not say which, the code does.
    fn unsigned(&mut self, thread: ThreadNumber, pointer: u64) -> LoadAddress {
        if let Ok(mask @ 1..) = self.named_register(thread, "pauth_cmask") {
            return without(mask | 0xff << 56, pointer);
        }
        let candidates = ADDRESS_BITS.map(|bits| without(u64::MAX << bits, pointer));
        candidates.into_iter().find(|&address| self.is_module_code(address)).unwrap_or(candidates[0])
    }

    /// Remembers what the program has shown the code at `address` to be.
    pub(crate) fn note_instruction_set(&mut self, address: LoadAddress, is_thumb: bool) {
        if self.declared_content(address).is_none() {
            self.modules.unwinding.seen_sets.insert(address, is_thumb);
        }
    }

    /// Learns from a thread's status register what the code at its pc is.
    pub(super) fn note_position(&mut self, thread: ThreadNumber, pc: LoadAddress) {
        if self.is(Arch::Arm)
            && self.declared_content(pc).is_none()
            && let Ok(status) = self.named_register(thread, "cpsr")
        {
            self.note_instruction_set(pc, status & arm::THUMB != 0);
        }
    }

    fn declared_content(&self, address: LoadAddress) -> Option<Content> {
        let loaded = self.modules.at(address)?;
        loaded.module.content_at(address.in_file(loaded.bias))
    }

    /// Whether the processor is of ARM's M profile, which runs only Thumb code.
    fn is_thumb_only(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.description.by_name("xpsr").is_some())
    }

    fn certain_content(&self, address: LoadAddress) -> Option<Content> {
        let seen = || self.modules.unwinding.seen_sets.get(&address).copied().map(code);
        self.declared_content(address)
            .or_else(|| self.is_thumb_only().then_some(Content::Thumb))
            .or_else(seen)
    }

    /// What the bytes at `address` are.
    pub(crate) fn content_at(&self, address: LoadAddress) -> Content {
        match self.known_arch() {
            None | Some(Arch::X86_64 | Arch::X86) => Content::Code,
            Some(Arch::Arm) => self.certain_content(address).unwrap_or_else(|| self.guess_content(address)),
            Some(_) => self.declared_content(address).unwrap_or(Content::Code),
        }
    }

    fn guess_content(&self, address: LoadAddress) -> Content {
        if self.is_stub(address) {
            return Content::Code;
        }
        let seen = &self.modules.unwinding.seen_sets;
        let neighbours = seen.range(..address).next_back().into_iter().chain(seen.range(address..).next());
        let nearest = neighbours.map(|(other, &is_thumb)| (other.0.abs_diff(address.0), is_thumb)).min();
        let by_symbols = || {
            let loaded = self.modules.at(address)?;
            Some(loaded.module.likely_content_at(address.in_file(loaded.bias))? == Content::Thumb)
        };
        let near = nearest.filter(|&(distance, _)| distance < NEARBY).map(|(_, is_thumb)| is_thumb);
        code(near.or_else(by_symbols).or(nearest.map(|(_, is_thumb)| is_thumb)).unwrap_or(false))
    }

    /// Whether the code at `address` is Thumb code.
    pub(crate) fn is_thumb(&self, address: LoadAddress) -> bool {
        match self.content_at(address) {
            Content::Data => self.is_thumb_only() || self.is(Arch::Arm) && address.0 & 2 != 0,
            content => content == Content::Thumb,
        }
    }

    /// The trap that fits the instruction at `address`. `None` where there is no choice.
    pub(crate) fn trap_form(&mut self, address: LoadAddress) -> Option<TrapForm> {
        let short = match self.known_arch()? {
            Arch::Arm if self.is_thumb(address) => [TrapForm::Thumb, TrapForm::ThumbWide],
            Arch::Arm => return Some(TrapForm::Full),
            Arch::Riscv64 | Arch::Riscv32 => [TrapForm::Compressed, TrapForm::Full],
            _ => return None,
        };
        Some(short[usize::from(self.static_instruction(address).is_some_and(|found| found.length == 4))])
    }

    /// Puts a thread whose pc is being moved to `pointer` in the state for the code there. Returns the pc.
    pub(super) fn enter_instruction_set(
        &mut self,
        thread: ThreadNumber,
        pointer: u64,
    ) -> Result<LoadAddress> {
        let (address, machine) = (LoadAddress(pointer & !1), self.description()?);
        let Some(register) = machine.by_role(RegisterRole::Flags) else { return Ok(address) };
        let old = self.integer_register(thread, Some(register), "cpsr")?;
        let mut status = if self.pc(thread)? == address { old } else { old & !IT_BITS };
        match self.certain_content(address) {
            _ if self.is_thumb_only() => {}
            Some(Content::Thumb) => status |= arm::THUMB,
            _ if pointer & 1 == 1 => status |= arm::THUMB,
            Some(Content::Code) => status &= !arm::THUMB,
            Some(Content::Data) | None => {}
        }
        if status != old {
            let bytes = machine.byte_order.encode(status.into(), machine.registers[register.0].size);
            self.set_register(thread, register, &bytes)?;
        }
        Ok(address)
    }
}

fn code(is_thumb: bool) -> Content {
    if is_thumb { Content::Thumb } else { Content::Code }
}
