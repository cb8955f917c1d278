//! What differs between the kinds of subject.

use scry_target_api::{Arch, TrapForm};

pub(crate) struct Machine {
    pub(crate) arch: Arch,
    /// The subject is compiled to Thumb on 32-bit ARM.
    pub(crate) form: TrapForm,
    /// The instruction that `slide` repeats, and another of the same length that does no harm there.
    pub(crate) nop: &'static [u8],
    pub(crate) other_nop: &'static [u8],
    pub(crate) syscall_length: u64,
    pub(crate) getppid: u32,
    /// Where `visit` has its argument.
    pub(crate) argument: &'static str,
    /// Where a system call has its first argument, and its result.
    pub(crate) syscall_argument: &'static str,
    pub(crate) syscall_result: &'static str,
    /// Where `load_floats` has its result.
    pub(crate) float: &'static str,
    /// Some registers of each of the kernel's areas.
    pub(crate) samples: &'static [&'static str],
}

const X86_64: Machine = Machine {
    arch: Arch::X86_64,
    form: TrapForm::Full,
    nop: &[0x90],
    other_nop: &[0xf8],
    syscall_length: 2,
    getppid: 110,
    argument: "rdi",
    syscall_argument: "rdi",
    syscall_result: "rax",
    float: "xmm0",
    samples: &["r12", "xmm9", "ymm3h"],
};

const I386: Machine = Machine {
    arch: Arch::X86,
    getppid: 64,
    argument: "eax",
    syscall_argument: "ebx",
    syscall_result: "eax",
    samples: &["esi", "xmm5", "ymm3h"],
    ..X86_64
};

const AARCH64: Machine = Machine {
    arch: Arch::Aarch64,
    form: TrapForm::Full,
    nop: &[0x1f, 0x20, 0x03, 0xd5],
    other_nop: &[0x3f, 0x20, 0x03, 0xd5],
    syscall_length: 4,
    getppid: 173,
    argument: "x0",
    syscall_argument: "x0",
    syscall_result: "x0",
    float: "v0",
    samples: &["x19", "v9", "v31"],
};

const THUMB: Machine = Machine {
    arch: Arch::Arm,
    form: TrapForm::Thumb,
    nop: &[0x00, 0xbf],
    other_nop: &[0x10, 0xbf],
    syscall_length: 2,
    getppid: 64,
    argument: "r0",
    syscall_argument: "r0",
    syscall_result: "r0",
    float: "d0",
    samples: &["r5", "d9", "d31"],
};

impl Machine {
    pub(crate) fn of(architecture: object::Architecture) -> &'static Machine {
        match architecture {
            object::Architecture::X86_64 => &X86_64,
            object::Architecture::I386 => &I386,
            object::Architecture::Aarch64 => &AARCH64,
            object::Architecture::Arm => &THUMB,
            other => panic!("the suite cannot debug a subject for {other:?}"),
        }
    }

    /// There a trap leaves the pc past itself, and a watchpoint fires after the access.
    pub(crate) fn is_x86(&self) -> bool {
        matches!(self.arch, Arch::X86_64 | Arch::X86)
    }

    /// The length of so many of `slide`'s instructions.
    pub(crate) fn nops(&self, count: u64) -> u64 {
        count * self.nop.len() as u64
    }
}
