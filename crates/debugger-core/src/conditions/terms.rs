//! Says where variables are at a breakpoint, in terms of registers alone.

use scry_expr_eval::{Program, Variable, Whereabouts};
use scry_symbols::SimpleLocation;
use scry_symbols::unwind::Formula;
use scry_target_api::{LoadAddress, Operator, RegisterEncoding, TargetDescription, Term};

use crate::Debugger;
use crate::eval::is_yet_to_be_stored;

fn plus(base: Term, offset: i64) -> Term {
    Term::Binary(Operator::Add, base.into(), Term::Constant(offset as u64).into())
}

fn integer_register(description: &TargetDescription, dwarf: u16) -> Option<Term> {
    let register = description.by_dwarf(dwarf)?;
    (description.registers[register.0].encoding == RegisterEncoding::Integer)
        .then_some(Term::Register(register))
}

impl Debugger {
    /// A condition as a term, for a thread that is at `address`, if it is simple enough.
    pub(super) fn term_at(&mut self, address: LoadAddress, condition: &Program) -> Option<Term> {
        let description = self.machine();
        let loaded = self.target.modules.at(address)?.clone();
        let pc = address.in_file(loaded.bias);
        let register = |dwarf| integer_register(&description, dwarf);
        let cfa = self.target.table_row(address).and_then(|(row, _)| match row.plan.cfa {
            Formula::Register(base, offset) => Some(plus(register(base)?, offset)),
            _ => None,
        });
        let locate = |variable: &Variable| {
            // Globals come as constants with addresses, and other functions' locals are in other frames.
            let (function, _) = variable.owner.as_ref()?;
            if !loaded.range().contains(&variable.module)
                || !function.contains(pc)
                || is_yet_to_be_stored(variable, pc)
            {
                return None;
            }
            let frame_base = || match function.frame_base.simple(Some(pc))? {
                SimpleLocation::Register(base) => register(base),
                SimpleLocation::RegisterOffset(base, offset) => Some(plus(register(base)?, offset)),
                SimpleLocation::CfaOffset(offset) => Some(plus(cfa.clone()?, offset)),
                _ => None,
            };
            Some(Whereabouts::Memory(match variable.symbol.location.simple(Some(pc))? {
                SimpleLocation::Register(home) => return register(home).map(Whereabouts::Word),
                SimpleLocation::Static(address) => Term::Constant(address.loaded(loaded.bias).0),
                SimpleLocation::RegisterOffset(base, offset) => plus(register(base)?, offset),
                SimpleLocation::FrameOffset(offset) => plus(frame_base()?, offset),
                SimpleLocation::CfaOffset(offset) => plus(cfa.clone()?, offset),
                SimpleLocation::ThreadLocal(_) => return None,
            }))
        };
        condition.term(&mut self.scope_at(address).ok()?, &locate)
    }
}
