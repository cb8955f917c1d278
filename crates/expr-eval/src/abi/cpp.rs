//! C++ classes that are more than their bytes, after the Itanium ABI's "non-trivial for calls".

use scry_symbols::{BaseOffset, Language, Method, Type, TypeKind};
use scry_target_api::LoadAddress;

use crate::types::{TypeExt, completed, same};
use crate::{Binding, Context, Reach, Result};

/// How many bases and members are looked at. Corrupt types can be circular.
const VISIT_LIMIT: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Special {
    Copy,
    Move,
    Destroy,
}

/// Which special member a function of `class` with this name and type is.
fn special(class: &Type, name: &str, ty: &Type) -> Option<Special> {
    if name.starts_with('~') {
        return Some(Special::Destroy);
    }
    let [_this, other] = &ty.signature().filter(|_| name == plain_name(class))?.parameters[..] else {
        return None;
    };
    match other.shape() {
        TypeKind::Reference(target) if same(target, class) => Some(Special::Copy),
        TypeKind::RvalueReference(target) if same(target, class) => Some(Special::Move),
        _ => None,
    }
}

/// A class's name without its template arguments, which is its constructors' name.
fn plain_name(class: &Type) -> &str {
    class.name().and_then(|name| name.split('<').next()).unwrap_or_default()
}

pub(super) fn is_passed_by_reference(cx: &mut dyn Context, ty: &Type) -> bool {
    let mut pending = vec![ty.clone()];
    for _ in 0..VISIT_LIMIT {
        let Some(ty) = pending.pop() else { break };
        pending.extend(ty.as_array().map(|array| array.element.clone()));
        if !ty.is_composite() || ty.stripped().language() != Language::Cpp {
            continue;
        }
        let class = completed(cx, &ty).stripped().clone();
        let members = class.members();
        // clang says. For gcc, which does not, the class's declarations do.
        match members.pass_by_reference {
            Some(true) => return true,
            Some(false) => continue,
            // gcc leaves out the definition of a class whose vtable or instantiation is elsewhere.
            None if class.is_declaration() || declares_non_trivial(&class) => return true,
            None => {}
        }
        pending.extend(members.bases.iter().map(|base| base.ty.clone()));
        pending.extend(members.fields.iter().map(|field| field.ty.clone()));
    }
    false
}

fn declares_non_trivial(class: &Type) -> bool {
    let members = class.members();
    let kind = |method: &Method| special(class, &method.name, &method.ty);
    let is_provided = |method: &Method| !method.is_artificial && !method.is_defaulted && !method.is_deleted;
    let mut copiers = members
        .methods
        .iter()
        .filter(|method| kind(method).is_some_and(|it| it != Special::Destroy))
        .peekable();
    members.bases.iter().any(|base| matches!(base.offset, BaseOffset::Virtual(_)))
        || members
            .methods
            .iter()
            .any(|method| method.is_virtual || kind(method).is_some() && is_provided(method))
        || copiers.peek().is_some() && copiers.all(|method| method.is_deleted)
}

/// The code of a special member that works on a complete object, if the program has it.
pub(super) fn find_special(
    cx: &mut dyn Context,
    class: &Type,
    wanted: Special,
) -> Result<Option<LoadAddress>> {
    let class = class.stripped();
    let (name, variants) = match wanted {
        Special::Destroy => (format!("~{}", plain_name(class)), ["D4E", "D1E", "D2E"]),
        Special::Copy | Special::Move => (plain_name(class).to_owned(), ["C4E", "C1E", "C2E"]),
    };
    let [unified, complete, base] = variants;
    // gcc declares each under a name that stands for all its variants.
    let declared = class
        .members()
        .methods
        .iter()
        .find(|method| special(class, &method.name, &method.ty) == Some(wanted));
    if let Some((before, after)) =
        declared.and_then(|method| method.linkage_name.as_ref()?.rsplit_once(unified))
    {
        for variant in [complete, base] {
            if let Some(Binding::Function(found)) =
                cx.lookup(&format!("{before}{variant}{after}"), Reach::Linker)?.first()
            {
                return Ok(Some(found.address));
            }
        }
    }
    let mut found = Vec::new();
    for binding in cx.lookup(&format!("{}::{name}", class.full_name()), Reach::Functions)? {
        let Binding::Function(callee) = binding else { continue };
        let Some(function) = callee.subprogram.filter(|it| special(class, &it.name, &it.ty) == Some(wanted))
        else {
            continue;
        };
        // The third variant of a destructor also frees the object.
        let rank = |variant| function.linkage_name.as_ref().is_some_and(|name| name.contains(variant));
        found.extend([complete, base].into_iter().position(rank).map(|rank| (rank, callee.address)));
    }
    Ok(found.into_iter().min().map(|(_, address)| address))
}
