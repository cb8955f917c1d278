//! What an x86 instruction's operands come to. The processor gives no address with some faults, and one
//! fault for two kinds of bad division.

use scry_target_api::{Arch, LoadAddress};

use super::statement::value_of;
use crate::{Debugger, Flavor, ThreadNumber, arch};

const WIDTHS: [(&str, usize); 4] = [("byte", 1), ("word", 2), ("dword", 4), ("qword", 8)];

/// Whether x86-64 could never map an address, whose high bits must all be alike.
pub(super) fn is_impossible(address: LoadAddress) -> bool {
    !matches!(address.0 as i64 >> 47, 0 | -1)
}

/// Why x86-64 has refused an instruction without giving an address.
pub(super) enum Refusal {
    Access(LoadAddress),
    Misaligned(LoadAddress),
    Jump(LoadAddress),
    Return(LoadAddress),
}

impl Debugger {
    /// The instruction at a thread's pc, in Intel's syntax on x86.
    pub(super) fn instruction_text(&mut self, thread: ThreadNumber) -> Option<String> {
        let (arch, pc) = (self.target.arch().ok()?, self.target.pc(thread).ok()?);
        let decoder = self.target.decoder_at(pc).ok()??;
        decoder.text(&self.target.code_bytes(pc, arch::of(arch).ok()?.longest_instruction), pc, Flavor::Intel)
    }

    /// The sum in the brackets of `[rbp + rax*4 - 0x10]`, unless it needs a segment or the pc.
    fn operand_address(&mut self, thread: ThreadNumber, text: &str) -> Option<LoadAddress> {
        let (_, rest) = text.split_once('[').filter(|_| !text.contains(':') && !text.contains("ip "))?;
        let (mut sum, mut sign) = (0u64, 1u64);
        for term in rest.split_once(']')?.0.split_whitespace() {
            if matches!(term, "+" | "-") {
                sign = if term == "+" { 1 } else { u64::MAX };
                continue;
            }
            let product = term.split('*').try_fold(sign, |product, factor| {
                let number =
                    factor.strip_prefix("0x").map_or(factor.parse(), |hex| u64::from_str_radix(hex, 16));
                Some(
                    product
                        .wrapping_mul(number.or_else(|_| self.target.named_register(thread, factor)).ok()?),
                )
            });
            sum = sum.wrapping_add(product?);
        }
        Some(LoadAddress(sum))
    }

    /// The value of an instruction's only operand.
    fn operand_value(&mut self, thread: ThreadNumber, text: &str) -> Option<u64> {
        if text.contains('[') {
            let (_, width) =
                WIDTHS.iter().find(|(name, _)| text.split([' ', ',']).any(|word| word == *name))?;
            let address = self.operand_address(thread, text)?;
            return self.target.read_integer(address, *width).ok();
        }
        let mut scope = self.scope(Some(self.frame_id(thread, 0).ok()?)).ok()?;
        let register = value_of(&mut scope, &format!("${}", text.rsplit(' ').next()?))?;
        Some(register.to_integer(&mut scope).ok()? as u64)
    }

    /// Whether the thread is at a division whose divisor is 0, or `None` if that cannot be told.
    pub(super) fn divides_by_zero(&mut self, thread: ThreadNumber) -> Option<bool> {
        let text =
            self.instruction_text(thread).filter(|it| it.starts_with("div ") || it.starts_with("idiv "))?;
        Some(self.operand_value(thread, &text)? == 0)
    }

    /// The address that the thread's next instruction uses, if that cannot be read.
    pub(super) fn unreadable_operand(&mut self, thread: ThreadNumber) -> Option<LoadAddress> {
        let text =
            self.instruction_text(thread).filter(|it| it.contains(" ptr [") && !it.starts_with("nop"))?;
        self.operand_address(thread, &text).filter(|&address| self.target.read_integer(address, 1).is_err())
    }

    pub(super) fn refusal(&mut self, thread: ThreadNumber) -> Option<Refusal> {
        let text = self.instruction_text(thread).filter(|_| self.target.arch().ok() == Some(Arch::X86_64))?;
        let is = |parts: &[&str]| text.split([' ', ',']).any(|word| parts.contains(&word));
        let address = self.operand_address(thread, &text);
        if let Some(address) = address.filter(|&address| is_impossible(address)) {
            Some(Refusal::Access(address))
        } else if is(&["ret"]) {
            let sp = self.target.sp(thread).ok()?;
            self.word_at(sp, 0).filter(|&to| is_impossible(to)).map(Refusal::Return)
        } else if is(&["call", "jmp"]) {
            self.operand_value(thread, &text)
                .map(LoadAddress)
                .filter(|&to| is_impossible(to))
                .map(Refusal::Jump)
        } else {
            let alignment =
                [("xmmword", 16), ("ymmword", 32), ("zmmword", 64)].into_iter().find(|it| is(&[it.0]))?.1;
            address.filter(|address| address.0 % alignment != 0).map(Refusal::Misaligned)
        }
    }
}
