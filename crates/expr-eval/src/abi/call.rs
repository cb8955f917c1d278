//! One call, down to the bytes in registers and on the stack.

use std::ops::Range;

use scry_target_api::{Arch, LoadAddress, TargetDescription};

use super::cpu::Registers;
use super::{Convention, Cpu, Home, Layout, Leaf, Passing, Shape, convention};
use crate::Result;
use crate::error::bail;

/// What an argument holds, or where a result goes.
pub(super) enum Data {
    /// These bytes. If they travel by address, they are put on the stack.
    Bytes(Vec<u8>),
    /// An object that must stay where it is.
    At(LoadAddress),
}

/// A call that is ready for a thread to make.
pub struct Call {
    pub(super) function: LoadAddress,
    pub(super) convention: &'static dyn Convention,
    pub(super) layout: Layout,
    pub(super) arguments: Vec<Data>,
    pub(super) result: Data,
    pub(super) own_code: Range<LoadAddress>,
}

/// A call that a thread has begun.
pub struct Entered {
    /// The stack pointer that the thread will come back with.
    pub sp: LoadAddress,
    result_at: Option<LoadAddress>,
}

impl Call {
    /// A call of a C function whose parameters and result are pointers, or integers no wider than those.
    pub fn of_words(target: &TargetDescription, function: LoadAddress, words: &[u64]) -> Result<Call> {
        let (convention, size) = (convention(target.arch)?, target.arch.pointer_size());
        let data = |word: u64| Data::Bytes(target.byte_order.encode(word.into(), size));
        Ok(Call {
            function,
            convention,
            layout: layout_of_words(target.arch, words.len())?,
            arguments: words.iter().copied().map(data).collect(),
            result: data(0),
            own_code: function..function,
        })
    }

    /// The same call, into `code` that the debugger made.
    pub(crate) fn into_own_code(self, code: Range<LoadAddress>) -> Call {
        Call { own_code: code, ..self }
    }

    /// The code in the call that is the debugger's. A fault there is never the program's business.
    pub fn own_code(&self) -> Range<LoadAddress> {
        self.own_code.clone()
    }

    /// Sets a thread up so that it runs the function and returns to `back`. Its stack is left alone.
    pub fn enter(&self, cpu: &mut dyn Cpu, back: LoadAddress) -> Result<Entered> {
        let top = LoadAddress(cpu.word("sp")?) - self.convention.red_zone();
        self.enter_below(cpu, top, back)
    }

    /// Sets up a thread that has just returned from a call, as if that call had been this one.
    pub fn enter_from_here(&self, cpu: &mut dyn Cpu) -> Result<()> {
        let (sp, pc) = (cpu.word("sp")?, cpu.word("pc")?);
        self.enter_below(cpu, LoadAddress(sp), LoadAddress(pc)).map(drop)
    }

    fn enter_below(&self, cpu: &mut dyn Cpu, mut top: LoadAddress, back: LoadAddress) -> Result<Entered> {
        const COPY_ALIGNMENT: u64 = 64;
        let mut address_of = |cpu: &mut dyn Cpu, data: &Data| match data {
            Data::At(address) => Ok(*address),
            Data::Bytes(bytes) => {
                top = LoadAddress((top - bytes.len() as u64).0 & !(COPY_ALIGNMENT - 1));
                cpu.write_memory(top, bytes).map(|()| top)
            }
        };
        let mut stack = vec![0; self.layout.stack_size as usize];
        let mut put = |cpu: &mut dyn Cpu, home: Home, bytes: &[u8]| match home {
            Home::Register(name) => cpu.set_low(name, bytes),
            Home::Stack(offset) => {
                stack[offset as usize..][..bytes.len()].copy_from_slice(bytes);
                Ok(())
            }
        };
        let (order, width) = (cpu.description().byte_order, cpu.description().arch.pointer_size());
        let mut result_at = None;
        if let Passing::Indirect(home) = self.layout.result {
            let address = *result_at.insert(address_of(cpu, &self.result)?);
            put(cpu, home, &order.encode(address.0.into(), width))?;
        }
        for (passing, data) in self.layout.arguments.iter().zip(&self.arguments) {
            match (passing, data) {
                (Passing::Indirect(home), _) => {
                    let address = address_of(cpu, data)?;
                    put(cpu, *home, &order.encode(address.0.into(), width))?;
                }
                (Passing::Direct(pieces), Data::Bytes(bytes)) => {
                    pieces.iter().try_for_each(|(piece, home)| put(cpu, *home, &piece.cut_from(bytes)))?;
                }
                (Passing::Direct(_), Data::At(_)) => bail!("This convention cannot pass an object in place."),
            }
        }
        let sp = LoadAddress((top - self.layout.stack_size).0 & !(self.layout.stack_alignment - 1));
        if !stack.is_empty() {
            cpu.write_memory(sp, &stack)?;
        }
        self.convention.enter(cpu, sp, back)?;
        cpu.set_word("pc", self.function.0)?;
        Ok(Entered { sp, result_at })
    }

    /// The result's bytes, from a thread that has just come back. One that was built in place has none.
    pub fn result(&self, cpu: &mut dyn Cpu, entered: &Entered) -> Result<Vec<u8>> {
        match (&self.layout.result, &self.result, entered.result_at) {
            (Passing::Direct(pieces), Data::Bytes(room), _) => cpu.gather(pieces, room.len() as u64),
            (_, Data::Bytes(room), Some(address)) => cpu.read_memory(address, room.len() as u64),
            _ => Ok(Vec::new()),
        }
    }

    /// Makes a thread that is at a C function's first instruction return `word` from it.
    pub fn answer(cpu: &mut dyn Cpu, word: u64) -> Result<()> {
        let arch = cpu.description().arch;
        if let Passing::Direct(pieces) = layout_of_words(arch, 0)?.result {
            scatter(cpu, &pieces, &word.to_le_bytes())?;
        }
        convention(arch)?.leave(cpu)
    }
}

fn layout_of_words(arch: Arch, count: usize) -> Result<Layout> {
    let word = Shape::word(arch.pointer_size() as u64);
    convention(arch)?.lay_out(&vec![word.clone(); count], &word)
}

/// Puts a result's pieces in their registers.
pub(super) fn scatter(cpu: &mut dyn Cpu, pieces: &[(Leaf, Home)], value: &[u8]) -> Result<()> {
    convention(cpu.description().arch)?.make_room(cpu, pieces)?;
    pieces.iter().try_for_each(|(piece, home)| match home {
        Home::Register(name) => cpu.set_low(name, &piece.cut_from(value)),
        Home::Stack(_) => Ok(()),
    })
}
