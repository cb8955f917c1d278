//! One call, down to the bytes in registers and on the stack.

use std::ops::Range;

use scry_target_api::LoadAddress;

use super::cpu::{Registers, gather, scatter};
use super::{Convention, Cpu, Home, Layout, Passing, Prototype, Shape, convention};
use crate::error::bail;
use crate::{Error, Machine, Result};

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
    pub fn of_words(machine: Machine, function: LoadAddress, words: &[u64]) -> Result<Call> {
        let (convention, size) = (convention(machine)?, machine.arch.pointer_size());
        let data = |word: u64| Data::Bytes(machine.order.encode(word.into(), size));
        Ok(Call {
            function,
            convention,
            layout: layout_of_words(machine, words.len())?,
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

    /// Where the part of a thread's stack that is in use ends.
    pub fn stack_end(cpu: &mut dyn Cpu) -> Result<LoadAddress> {
        Ok(LoadAddress(cpu.word("sp")?) - convention(cpu.machine())?.red_zone())
    }

    /// Sets up a thread that has just returned from a call, as if that call had been this one.
    pub fn enter_from_here(&self, cpu: &mut dyn Cpu) -> Result<()> {
        let (sp, pc) = (cpu.word("sp")?, cpu.word("pc")?);
        self.enter(cpu, LoadAddress(sp), LoadAddress(pc)).map(drop)
    }

    /// Sets a thread up so that it runs the function on the stack below `top`, and returns to `back`.
    pub fn enter(&self, cpu: &mut dyn Cpu, mut top: LoadAddress, back: LoadAddress) -> Result<Entered> {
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
                // What a piece is widened by may reach past its slot, into that of one yet to be written.
                stack[offset as usize..].iter_mut().zip(bytes).for_each(|(to, from)| *to = *from);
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
                    pieces.iter().try_for_each(|(piece, home)| {
                        put(cpu, *home, &self.convention.widen(piece, bytes))
                    })?;
                }
                (Passing::Direct(_), Data::At(_)) => bail!("This convention cannot pass an object in place."),
            }
        }
        let sp = LoadAddress((top - self.layout.stack_size).0 & !(self.layout.stack_alignment - 1));
        if !stack.is_empty() {
            cpu.write_memory(sp, &stack)?;
        }
        self.convention.enter(cpu, sp, back)?;
        self.convention.jump(cpu, self.function)?;
        Ok(Entered { sp, result_at })
    }

    /// The result's bytes, from a thread that has just come back. One that was built in place has none.
    pub fn result(&self, cpu: &mut dyn Cpu, entered: &Entered) -> Result<Vec<u8>> {
        match (&self.layout.result, &self.result, entered.result_at) {
            (Passing::Direct(pieces), Data::Bytes(room), _) => gather(cpu, pieces, room.len() as u64)
                .map_err(|why| {
                    Error::new(format!("The call was made, but its result cannot be read: {why}."))
                }),
            (_, Data::Bytes(room), Some(address)) => cpu.read_memory(address, room.len() as u64),
            _ => Ok(Vec::new()),
        }
    }

    /// An integer argument of the C function whose first instruction a thread is at, if none before it is
    /// wider than a pointer.
    pub fn argument(cpu: &mut dyn Cpu, index: usize) -> Result<u64> {
        let machine = cpu.machine();
        let Some(Passing::Direct(pieces)) = layout_of_words(machine, index + 1)?.arguments.pop() else {
            bail!("This convention passes a pointer by its address.");
        };
        match pieces[0].1 {
            Home::Register(name) => cpu.word(name),
            Home::Stack(offset) => {
                let address = LoadAddress(cpu.word("sp")?) + convention(machine)?.pushed_by_call() + offset;
                Ok(machine.order.decode(&cpu.read_memory(address, machine.pointer_size())?) as u64)
            }
        }
    }

    /// Makes a thread that is at a C function's first instruction return `word` from it.
    pub fn answer(cpu: &mut dyn Cpu, word: u64) -> Result<()> {
        let machine = cpu.machine();
        if let Passing::Direct(pieces) = layout_of_words(machine, 0)?.result {
            scatter(cpu, &pieces, &word.to_le_bytes())?;
        }
        convention(machine)?.leave(cpu)
    }
}

fn layout_of_words(machine: Machine, count: usize) -> Result<Layout> {
    let word = Shape::word(machine.pointer_size());
    convention(machine)?.lay_out(Prototype::new(&vec![word.clone(); count], &word))
}
