//! `std::function`, which keeps the type of its target only in the names of symbols.

use scry_target_api::LoadAddress;

use crate::ir::Node;
use crate::present::{Contents, Presentation};
use crate::types::unprototyped_function;
use crate::views::probe::Probe;
use crate::views::{View, corrupt, number_of, value_of};

pub(super) fn function(probe: &mut Probe, object: &Node) -> Option<View> {
    // `witness` is an address in a template instance whose argument number `position` is the target's type.
    let (handle, witness, position, storage) = match probe.word(object, &["_M_manager"]) {
        Some(manager) => (manager, probe.word(object, &["_M_invoker"])?, 1, probe.address_of(object.clone())),
        None => {
            let holder = probe.part(object, &["__f_"])?;
            let holder = probe.word(&holder, &["__f_"])?;
            (holder.clone(), holder.clone().load(), 0, holder + probe.word_size())
        }
    };
    let code = unprototyped_function(scry_symbols::Type::void(), None);
    let target = storage.place(probe.machine.pointer_to(&code));
    let truth = handle.is_set();
    let view = View::wrapper("std::function", move |cx, name| {
        if number_of(cx, &handle.node)? == 0 {
            return Ok(Presentation::new(format!("{name} (empty)"), Contents::Parts(Vec::new())));
        }
        let witness = LoadAddress(number_of(cx, &witness.node)?);
        let symbol = cx.symbol_at(witness).map(|(symbol, _)| symbol).unwrap_or_default();
        let ty =
            template_argument(&symbol, position).ok_or_else(|| corrupt("no symbol describes its target"))?;
        Ok(match ty.split('<').next().is_some_and(|outer| outer.contains("(*)") && !outer.contains('{')) {
            true => {
                Presentation::new(name, Contents::Parts(vec![("target".to_owned(), value_of(cx, &target)?)]))
            }
            false => Presentation::new(format!("{name} holding {ty}"), Contents::Parts(Vec::new())),
        })
    });
    Some(view.true_if(truth))
}

/// One of the arguments of the first template in a demangled name.
fn template_argument(name: &str, position: usize) -> Option<&str> {
    let mut depth = 0;
    let mut arguments = name.split_once('<')?.1.split(|c| {
        depth += i32::from(matches!(c, '<' | '(' | '{')) - i32::from(matches!(c, '>' | ')' | '}'));
        depth < 0 || depth == 0 && c == ','
    });
    arguments.nth(position).map(str::trim)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_split_outside_brackets() {
        let name = "std::_Function_handler<int (int, int), main::{lambda(int, int)#1}>::_M_invoke(int&&)";
        assert_eq!(template_argument(name, 0), Some("int (int, int)"));
        assert_eq!(template_argument(name, 1), Some("main::{lambda(int, int)#1}"));
        assert_eq!(template_argument("main", 0), None);
    }
}
