//! What an executor must know of the whole of some IR before it starts.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use crate::ir::{Node, Op, Routine, Slot};

#[derive(Default)]
pub(crate) struct Survey {
    /// The locals that must be in the program's memory, because their address is taken.
    pub addressed: HashSet<Slot>,
    /// Whether the address of a convenience variable or of a `$` function is taken.
    pub addresses_dollar: bool,
    /// Whether it has a loop or a recursion, so that its text does not bound its time.
    pub repeats: bool,
    /// Whether it calls the program.
    pub calls: bool,
    /// Whether it assigns to anything but its own locals.
    stores: bool,
}

impl Survey {
    pub(crate) fn of(node: &Node) -> Survey {
        let mut walk = Walk { survey: Survey::default(), bound: HashMap::new(), seen: HashSet::new() };
        walk.visit(node);
        walk.survey
    }

    /// Whether it changes nothing but its own locals, and leaves the program no code to call later.
    pub(crate) fn only_reads(&self) -> bool {
        !(self.calls || self.stores || self.addresses_dollar)
    }
}

struct Walk<'a> {
    survey: Survey,
    bound: HashMap<Slot, &'a Node>,
    seen: HashSet<*const Routine>,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a Node) {
        node.operands().into_iter().for_each(|operand| self.visit(operand));
        match &node.op {
            Op::Bind(slot, value) => drop(self.bound.insert(*slot, value)),
            Op::AddressOf(place) | Op::InMemory(place) => {
                for root in self.roots(place) {
                    match &root.op {
                        Op::Local(slot) => drop(self.survey.addressed.insert(*slot)),
                        Op::Dollar(_) | Op::Routine(_) | Op::Recursion => self.survey.addresses_dollar = true,
                        _ => {}
                    }
                }
            }
            Op::Assign(place, _) => {
                self.survey.stores |= self.roots(place).iter().any(|root| !matches!(root.op, Op::Local(_)));
            }
            Op::SetDollar(..) => self.survey.stores = true,
            Op::Call(function, _) => {
                self.survey.calls |= !matches!(function.op, Op::Routine(_) | Op::Recursion)
            }
            Op::Construct(..) => self.survey.calls = true,
            Op::Loop { .. } | Op::Recursion => self.survey.repeats = true,
            Op::Routine(routine) if self.seen.insert(Rc::as_ptr(routine)) => self.visit(&routine.body),
            _ => {}
        }
    }

    /// The whole objects that a place may be part of.
    fn roots(&self, place: &'a Node) -> Vec<&'a Node> {
        match &place.op {
            Op::Part { object, .. } | Op::Element(object, _) | Op::VirtualBase(object, _) => {
                self.roots(object)
            }
            Op::InMemory(object) | Op::Assign(object, _) => self.roots(object),
            Op::Block(nodes) => nodes.last().map(|last| self.roots(last)).unwrap_or_default(),
            Op::If(_, then, otherwise) => [self.roots(then), self.roots(otherwise)].concat(),
            Op::Local(slot) if self.bound.contains_key(slot) => self.roots(self.bound[slot]),
            _ => vec![place],
        }
    }
}
