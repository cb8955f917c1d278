//! Whether an instruction reads memory or writes it, by its text. capstone's own flags for this are often wrong.

use scry_target_api::{Access, Arch};

/// x86 instructions that only read a first operand in memory.
const X86_READERS: [&str; 18] = [
    "cmp ", "test", "bt ", "push", "call", "jmp", "div", "idiv", "mul", "imul", "fld", "fild", "fadd",
    "fsub", "fmul", "fdiv", "fcom", "ldmxcsr",
];
const X86_PREFIXES: [&str; 6] = ["lock ", "rep ", "repe ", "repne ", "notrack ", "bnd "];

/// `text` is in Intel's syntax on x86. `None` if the instruction has no operand in memory, or has two.
pub(crate) fn direction(arch: Arch, text: &str) -> Option<Access> {
    let starts = |text: &str, starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let (reads, writes) = match arch {
        Arch::X86_64 | Arch::X86 => {
            let text =
                X86_PREFIXES.iter().fold(text, |text, prefix| text.trim_start_matches(prefix).trim_start());
            let is_first = text.split(',').next()?.contains('[');
            let has_one = text.matches('[').count() == 1;
            let writes = is_first && !starts(text, &X86_READERS);
            (has_one && !writes, has_one && writes)
        }
        Arch::Aarch64 | Arch::Arm => (
            starts(text, &["ld", "vld", "pop", "vpop"]),
            starts(text, &["st", "vst", "push", "vpush", "cas", "swp"]),
        ),
        _ => {
            let (text, has_one) = (text.trim_start_matches("c."), text.contains('('));
            (has_one && starts(text, &["l", "fl"]), has_one && starts(text, &["s", "fs", "amo"]))
        }
    };
    reads.then_some(Access::Read).or(writes.then_some(Access::Write))
}
