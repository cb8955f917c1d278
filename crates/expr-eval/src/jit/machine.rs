//! What the JIT must know of a machine beyond its calling convention.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use scry_target_api::{Arch, LoadAddress};

use crate::error::bail;
use crate::{Error, Result};

pub(super) struct Backend {
    pub isa: OwnedTargetIsa,
    /// How many integer arguments come before Cranelift puts the rest on the stack.
    pub integer_registers: usize,
    /// Code that readies a variadic call, which Cranelift cannot do, and jumps through a pointer.
    pub variadic_thunk: fn(pointer: LoadAddress) -> Vec<u8>,
}

impl Backend {
    /// It assumes no optional instructions, since the program may be on another machine.
    pub(super) fn of(arch: Arch) -> Result<Backend> {
        Backend::with_flags(arch, &[])
    }

    pub(super) fn with_flags(arch: Arch, more: &[(&str, &str)]) -> Result<Backend> {
        let Arch::X86_64 = arch else { bail!("Scry cannot compile code for {arch:?}.") };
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
        let builder = isa::lookup_by_name("x86_64-unknown-linux-gnu").map_err(failed)?;
        let isa = builder.finish(settings::Flags::new(flags)).map_err(failed)?;
        Ok(Backend { isa, integer_registers: 6, variadic_thunk: x86_64_thunk })
    }
}

/// `mov $8,%eax; movabs $pointer,%r11; jmp *(%r11)`, where 8 bounds the vector registers in use.
fn x86_64_thunk(pointer: LoadAddress) -> Vec<u8> {
    [&[0xb8, 8, 0, 0, 0, 0x49, 0xbb][..], &pointer.0.to_le_bytes(), &[0x41, 0xff, 0x23]].concat()
}

pub(super) fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(format!("Cranelift failed: {error}."))
}
