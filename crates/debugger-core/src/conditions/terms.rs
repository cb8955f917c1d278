//! Says where variables are at a breakpoint, in terms of registers alone.

use scry_expr_eval::{Program, Variable, Whereabouts};
use scry_symbols::SimpleLocation;
use scry_symbols::unwind::Formula;
use scry_target_api::{LoadAddress, Operator, RegisterEncoding, RegisterRole, TargetDescription, Term};

use crate::Debugger;
use crate::eval::{interposable_name, is_yet_to_be_stored};

fn plus(base: Term, offset: i64) -> Term {
    Term::Binary(Operator::Add, base.into(), Term::Constant(offset as u64).into())
}

fn integer_register(description: &TargetDescription, dwarf: u16) -> Option<Term> {
    let register = description.by_dwarf(dwarf)?;
    (description.registers[register.0].encoding == RegisterEncoding::Integer)
        .then_some(Term::Register(register))
}

/// Whether `term` reads memory anywhere but at fixed distances from `bases`, or at fixed addresses.
fn follows_pointer(term: &Term, bases: &[Term]) -> bool {
    fn is_fixed(address: &Term, bases: &[Term]) -> bool {
        match address {
            Term::Constant(_) => true,
            Term::Binary(Operator::Add, left, right) => is_fixed(left, bases) && is_fixed(right, &[]),
            _ => bases.contains(address),
        }
    }
    match term {
        Term::Constant(_) | Term::Register(_) => false,
        Term::Load(address, _) => !is_fixed(address, bases),
        Term::SignExtend(one, _) | Term::ZeroExtend(one, _) => follows_pointer(one, bases),
        Term::Binary(_, left, right) => follows_pointer(left, bases) || follows_pointer(right, bases),
        Term::Select(a, b, c) => [a, b, c].iter().any(|one| follows_pointer(one, bases)),
    }
}

impl Debugger {
    /// The register and the offset that give the canonical frame address at `address`.
    fn cfa_rule(&mut self, address: LoadAddress) -> Option<(Term, i64)> {
        match self.target.table_row(address)?.0.plan.cfa {
            Formula::Register(base, offset) => Some((integer_register(&self.machine(), base)?, offset)),
            _ => None,
        }
    }

    /// Whether a condition at `address` reads more than globals and the frame.
    pub(super) fn may_fault(&mut self, address: LoadAddress, condition: &Term) -> bool {
        let sp = self.machine().by_role(RegisterRole::Sp).map(Term::Register);
        let bases = Vec::from_iter(sp.into_iter().chain(self.cfa_rule(address).map(|(base, _)| base)));
        follows_pointer(condition, &bases)
    }

    /// A condition as a term, for a thread that is at `address`, if it is simple enough.
    pub(super) fn term_at(&mut self, address: LoadAddress, condition: &Program) -> Option<Term> {
        let description = self.machine();
        let loaded = self.target.modules.at(address)?.clone();
        let pc = address.in_file(loaded.bias);
        let register = |dwarf| integer_register(&description, dwarf);
        let cfa = self.cfa_rule(address).map(|(base, offset)| plus(base, offset));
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
                SimpleLocation::Static(address) if interposable_name(&loaded, address).is_some() => {
                    return None;
                }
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
