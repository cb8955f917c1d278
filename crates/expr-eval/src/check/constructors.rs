//! Makes C++ objects by the constructors that the program has code for.

use scry_symbols::{Language, Type};

use super::Checker;
use super::callees::Candidate;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::types::{self, TypeExt, spelled};
use crate::value::text::is_c_string;
use crate::{Callee, Result, abi, views};

/// The allocator that is a constructor's last parameter. It has a default, which debug information omits.
fn allocator(constructor: &Type) -> Option<&Type> {
    let class = constructor.signature()?.parameters.last()?.referent()?;
    class.stripped().name()?.starts_with("allocator<").then_some(class)
}

fn blank(ty: &Type) -> Node {
    Node::new(Op::Aggregate(Vec::new()), ty.clone())
}

impl Checker<'_> {
    pub(super) fn new_object(&mut self, class: &Type, mut arguments: Vec<Node>) -> Result<Node> {
        let takes =
            |ty: &Type, count| ty.signature().is_some_and(|signature| signature.parameters.len() == count);
        let given = arguments.len() + 1;
        let could_fit =
            |_: &str, ty: &Type| takes(ty, given) || takes(ty, given + 1) && allocator(ty).is_some();
        let mut candidates = Vec::new();
        for (ty, address) in abi::constructors(self.cx, class, &could_fit)? {
            let callee = Callee { address, subprogram: None, declared_type: None, is_indirect: false };
            candidates.push(Candidate::constructor(callee, ty, blank(class)));
        }
        // Copying a string that is made from a C string would need this very choice again.
        if matches!(&arguments[..], [only] if is_c_string(&only.ty)) {
            let copies = |ty: &Type| ty.referent().is_some_and(|other| types::same(other, class));
            candidates.retain(|it| {
                it.ty.signature().is_some_and(|signature| !signature.parameters.iter().any(copies))
            });
        }
        if !self.any_viable(&candidates, &arguments) {
            let allocator = candidates.iter().find_map(|candidate| allocator(&candidate.ty));
            // It has no state, and clang often leaves out its definition.
            let sized = |ty: &Type| Type::structure(ty.full_name(), 1, Vec::new());
            arguments.extend(allocator.map(|ty| blank(&sized(ty))));
        }
        if !self.any_viable(&candidates, &arguments) {
            bail!("The program has no code for such a constructor of `{}'.", spelled(class));
        }
        let chosen = &candidates[self.choose(class.full_name(), &candidates, &arguments)?];
        let (function, this) = (self.function_of(chosen)?, self.integer(&self.machine.pointer_to(class), 0));
        let Op::Call(function, mut arguments) =
            self.emit_call(function, [vec![this], arguments].concat())?.op
        else {
            bail!("The constructor cannot be called.");
        };
        arguments.remove(0);
        Ok(Node::new(Op::Construct(function, arguments), class.clone()))
    }

    /// Whether `node` is a C string, and `ty` a library's string class that can be made from one.
    pub(super) fn becomes_string(&mut self, node: &Node, ty: &Type) -> bool {
        let object = blank(&types::completed(self.cx, ty));
        is_c_string(&node.ty)
            && ty.stripped().language() == Language::Cpp
            && views::is_string(self.cx, &object)
    }
}
