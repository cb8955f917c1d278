//! Lowers one function: its statements, branches and loops.

use std::collections::HashMap;
use std::rc::Rc;

use cranelift_codegen::ir::{self as clif, Block, BlockArg, InstBuilder, SourceLoc, TrapCode, types};
use cranelift_frontend::FunctionBuilder;

use super::places::{Memory, Owner, Place};
use super::unit::{Failure, Outcome, Unit};
use crate::error::{Span, bail};
use crate::ir::{Intrinsic, Node, Op, Routine, Slot};
use crate::types::TypeExt;
use crate::{Error, Result, Value};

pub(super) struct Lowering<'a, 'cx> {
    pub unit: &'a mut Unit<'cx>,
    pub b: FunctionBuilder<'a>,
    pub slots: HashMap<Slot, Place>,
    /// The routine that this is, and where its result goes if that is not a number.
    pub routine: Option<(Rc<Routine>, Option<Memory>)>,
    /// Where `Continue` and `Break` go, for each loop around this point.
    loops: Vec<(Block, Block)>,
    span: Option<Span>,
}

impl<'a, 'cx> Lowering<'a, 'cx> {
    pub(super) fn new(unit: &'a mut Unit<'cx>, mut b: FunctionBuilder<'a>) -> Self {
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        Lowering { unit, b, slots: HashMap::new(), routine: None, loops: Vec::new(), span: None }
    }

    pub(super) fn finish(mut self) {
        self.b.seal_all_blocks();
        self.b.finalize(self.unit.backend.isa.frontend_config());
    }

    /// The function that the debugger calls.
    pub(super) fn main(&mut self, node: &Node) -> Result<Outcome> {
        let outcome = match self.lower(node)? {
            Place::Nowhere => Outcome::Nothing,
            Place::Memory(object) if object.owner == Owner::Program && self.numeric(&node.ty).is_none() => {
                let address = Place::Number(self.address(object));
                Outcome::Pointer(self.export(address, &self.unit.machine.pointer_to(&node.ty))?)
            }
            place => Outcome::Copy(self.export(place, &node.ty)?),
        };
        self.b.ins().return_(&[]);
        Ok(outcome)
    }

    /// Copies something to where the debugger can read it afterwards.
    fn export(&mut self, place: Place, ty: &scry_symbols::Type) -> Result<Value> {
        let room = self.unit.room(ty)?;
        let to = self.fixed(room.address_in_memory()?, Owner::Local);
        self.assign(Place::Memory(to), place, ty).map(|()| room)
    }

    /// Does `work` with the instructions and errors that it makes credited to `node`'s text.
    pub(super) fn within<T>(&mut self, node: &Node, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        // A routine's text is not the one that was just typed.
        let Some(span) = node.span.as_ref().filter(|_| self.routine.is_none()) else { return work(self) };
        let outer = (self.span.replace(span.clone()), self.b.srcloc());
        self.b.set_srcloc(SourceLoc::new(self.unit.spans.len() as u32));
        self.unit.spans.push(span.clone());
        let result = work(self).map_err(|error| error.at(span));
        self.span = outer.0;
        self.b.set_srcloc(outer.1);
        result
    }

    pub(super) fn lower(&mut self, node: &Node) -> Result<Place> {
        self.within(node, |this| match &node.op {
            Op::Block(nodes) => nodes.iter().try_fold(Place::Nowhere, |_, node| this.lower(node)),
            Op::If(condition, then, otherwise) => this.choice(node, condition, [then, otherwise]),
            Op::Loop { body, step } => this.repeat(body, step),
            Op::Break | Op::Continue => {
                let Some(&(step, exit)) = this.loops.last() else { bail!("There is no loop to leave.") };
                this.b.ins().jump(if matches!(node.op, Op::Break) { exit } else { step }, &[]);
                Ok(this.unreachable())
            }
            Op::Return(value) => this.return_from_routine(value).map(|()| this.unreachable()),
            Op::Fail(complain, arguments) => {
                this.fail(Rc::clone(complain), arguments)?;
                Ok(this.unreachable())
            }
            Op::Convert(_) | Op::Negate(_) | Op::Binary(..) | Op::Offset(..) => {
                this.arithmetic(node).map(Place::Number)
            }
            Op::Call(function, arguments) => this.call(function, arguments, &node.ty),
            Op::Construct(..) => bail!("Compiled code cannot construct an object."),
            Op::Intrinsic(..) | Op::VirtualBase(..) => {
                bail!("Only the debugger can work this out, not compiled code.")
            }
            _ => this.place(node),
        })
    }

    /// Goes on in a block that nothing jumps to.
    fn unreachable(&mut self) -> Place {
        let block = self.b.create_block();
        self.b.switch_to_block(block);
        Place::Nowhere
    }

    /// Jumps to the first block if `condition` holds, and otherwise to the second.
    fn branch(&mut self, condition: &Node, targets: [Block; 2]) -> Result<()> {
        match &condition.op {
            // `&&`, `||` and `!` need not work out their value only to test it.
            Op::If(first, then, otherwise) => {
                let arms = [self.b.create_block(), self.b.create_block()];
                self.branch(first, arms)?;
                for (arm, node) in arms.into_iter().zip([then, otherwise]) {
                    self.b.switch_to_block(arm);
                    self.branch(node, targets)?;
                }
            }
            Op::Constant(value) if value.address().is_none() => {
                let holds = value.truth(self.unit.cx)?;
                self.b.ins().jump(targets[usize::from(!holds)], &[]);
            }
            _ => {
                let (value, from) = (self.number(condition)?, self.require_numeric(&condition.ty)?);
                let holds = self.is_nonzero(value, from);
                self.b.ins().brif(holds, targets[0], &[], targets[1], &[]);
            }
        }
        Ok(())
    }

    /// Yields a number as a number unless both arms are objects of the program, which may be assigned to.
    fn choice(&mut self, node: &Node, condition: &Node, nodes: [&Node; 2]) -> Result<Place> {
        let (arms, join) = ([self.b.create_block(), self.b.create_block()], self.b.create_block());
        let numeric = self.numeric(&node.ty).filter(|_| !is_dereference(node));
        self.branch(condition, arms)?;
        let mut owner = Owner::Program;
        for (arm, chosen) in arms.into_iter().zip(nodes) {
            self.b.switch_to_block(arm);
            let result = match (self.lower(chosen)?, numeric) {
                _ if node.ty.is_void() => None,
                (place, Some(_)) => Some(self.read(place, &node.ty)?),
                (Place::Nowhere, None) => Some(self.word(0)),
                (place, None) => {
                    let memory = self.in_memory(place, &node.ty)?;
                    owner = if memory.owner == Owner::Program { owner } else { Owner::Temporary };
                    Some(self.address(memory))
                }
            };
            self.b.ins().jump(join, &Vec::from_iter(result.map(BlockArg::from)));
        }
        self.b.switch_to_block(join);
        Ok(match numeric {
            _ if node.ty.is_void() => Place::Nowhere,
            Some(numeric) => Place::Number(self.b.append_block_param(join, numeric.ty)),
            None => Place::Memory(Memory::at(self.b.append_block_param(join, self.word_type()), owner)),
        })
    }

    /// A loop's test is made once before it and then at its foot, so that a pass takes one jump.
    fn repeat(&mut self, body: &Node, step: &Node) -> Result<Place> {
        let [top, next, exit] = [(); 3].map(|()| self.b.create_block());
        let (test, body) = split_test(body);
        self.loops.push((next, exit));
        self.go_round(test, [top, exit])?;
        self.b.switch_to_block(top);
        self.lower(body)?;
        self.b.ins().jump(next, &[]);
        self.b.switch_to_block(next);
        self.lower(step)?;
        self.go_round(test, [top, exit])?;
        self.loops.pop();
        self.b.switch_to_block(exit);
        Ok(Place::Nowhere)
    }

    fn go_round(&mut self, test: Option<&Node>, [top, exit]: [Block; 2]) -> Result<()> {
        match test {
            Some(test) => self.branch(test, [top, exit])?,
            None => drop(self.b.ins().jump(top, &[])),
        }
        Ok(())
    }

    /// Ends the block with a failure.
    fn fail(&mut self, complain: Intrinsic, nodes: &[Node]) -> Result<()> {
        let export = |node: &Node| self.lower(node).and_then(|place| self.export(place, &node.ty));
        let arguments = nodes.iter().map(export).collect::<Result<_>>()?;
        self.unit.failures.push(Failure { complain, arguments, span: self.span.clone() });
        let number = self.integer(types::I32, self.unit.failures.len() as u128);
        let status = self.fixed(self.unit.status, Owner::Local);
        self.store(status, number);
        self.b.ins().trap(TrapCode::unwrap_user(1));
        if let Some(block) =
            self.b.current_block().filter(|&block| Some(block) != self.b.func.layout.entry_block())
        {
            self.b.set_cold_block(block);
        }
        Ok(())
    }

    pub(super) fn fail_unless(&mut self, holds: clif::Value, message: &'static str) -> Result<()> {
        let (good, bad) = (self.b.create_block(), self.b.create_block());
        self.b.ins().brif(holds, good, &[], bad, &[]);
        self.b.switch_to_block(bad);
        self.fail(Rc::new(move |_, _| Err(Error::new(message))), &[])?;
        self.b.switch_to_block(good);
        Ok(())
    }
}

/// The condition without which a loop's body leaves at once, if it starts with one, and the rest of it.
fn split_test(body: &Node) -> (Option<&Node>, &Node) {
    if let Op::Block(nodes) = &body.op
        && let [Node { op: Op::If(test, then, otherwise), .. }, rest] = &nodes[..]
        && matches!((&then.op, &otherwise.op), (Op::Constant(_), Op::Break))
    {
        return (Some(test), rest);
    }
    (None, body)
}

/// Whether `node` is sure to be an object that a pointer leads to.
fn is_dereference(node: &Node) -> bool {
    match &node.op {
        Op::Deref(_) | Op::Fail(..) => true,
        Op::Part { object, bit_size: None, .. } | Op::Element(object, _) => is_dereference(object),
        Op::Block(nodes) => nodes.last().is_some_and(is_dereference),
        Op::If(_, then, otherwise) => is_dereference(then) && is_dereference(otherwise),
        _ => false,
    }
}
