//! What the JIT must know of a machine beyond its calling convention.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use scry_target_api::{Arch, LoadAddress, Os};

use crate::error::bail;
use crate::{Error, Machine, Result};

pub(super) struct Backend {
    pub isa: OwnedTargetIsa,
    /// The registers that Cranelift gives to integer arguments, before it puts the rest on the stack.
    pub integer_registers: &'static [&'static str],
    /// Code that readies a variadic call, where Cranelift cannot, and jumps through a pointer.
    pub variadic_thunk: Option<fn(pointer: LoadAddress) -> Vec<u8>>,
}

impl Backend {
    /// It assumes no optional instructions, since the program may be on another machine.
    pub(super) fn of(machine: Machine) -> Result<Backend> {
        if machine.os == Os::Windows {
            bail!("Scry cannot compile code for Windows programs, and can only interpret there.");
        }
        Backend::with_flags(machine.arch, &[])
    }

    pub(super) fn with_flags(arch: Arch, more: &[(&str, &str)]) -> Result<Backend> {
        let (triple, integer_registers): (_, &[_]) = match arch {
            Arch::X86_64 => ("x86_64-unknown-linux-gnu", &["rdi", "rsi", "rdx", "rcx", "r8", "r9"]),
            Arch::Aarch64 => ("aarch64-unknown-linux-gnu", &["x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7"]),
            _ => bail!("Scry compiles code only for x86-64 and aarch64, and can only interpret here."),
        };
        let mut flags = settings::builder();
        for (name, value) in [
            ("opt_level", "speed"),
            // A large frame must not leap over the stack's guard page.
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
            // Lets 128-bit integers be parameters.
            ("enable_llvm_abi_extensions", "true"),
        ]
        .iter()
        .chain(more)
        {
            flags.set(name, value).map_err(failed)?;
        }
        let builder = isa::lookup_by_name(triple).map_err(failed)?;
        let isa = builder.finish(settings::Flags::new(flags)).map_err(failed)?;
        Ok(Backend { isa, integer_registers, variadic_thunk: (arch == Arch::X86_64).then_some(x86_64_thunk) })
    }
}

/// `mov $8,%eax; movabs $pointer,%r11; jmp *(%r11)`, where 8 bounds the vector registers in use.
fn x86_64_thunk(pointer: LoadAddress) -> Vec<u8> {
    [&[0xb8, 8, 0, 0, 0, 0x49, 0xbb][..], &pointer.0.to_le_bytes(), &[0x41, 0xff, 0x23]].concat()
}

pub(super) fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(format!("Cranelift failed: {error}."))
}
