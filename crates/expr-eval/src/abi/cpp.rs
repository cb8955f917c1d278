//! C++ classes that are more than their bytes, after the Itanium ABI's "non-trivial for calls" and
//! Microsoft's counterparts of it.

use scry_symbols::{Access, BaseOffset, Language, Method, Type, TypeKind, demangle};
use scry_target_api::LoadAddress;

use super::shape::Rules;
use crate::types::{TypeExt, completed, same};
use crate::{Binding, Callee, Context, Reach, Result, Runtime};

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

pub(crate) fn is_passed_by_reference(cx: &mut dyn Context, ty: &Type) -> bool {
    is_argument_by_reference(cx, ty, Rules::Usual)
}

/// Whether Microsoft's compiler lets a function that is no member return a `class` in a register.
pub(super) fn is_plain_for_microsoft(class: &Type) -> bool {
    let (class, members) = (class.stripped(), class.stripped().members());
    let assigns_own_class = |method: &Method| {
        let other = method.ty.signature().and_then(|signature| signature.parameters.get(1));
        method.name == "operator="
            && other.is_some_and(|other| same(other.referent().unwrap_or(other), class))
    };
    let is_special = |method: &Method| method.name == plain_name(class) || assigns_own_class(method);
    members.bases.is_empty()
        && members.fields.iter().all(|field| field.access == Access::Public)
        && !members.methods.iter().any(|method| is_special(method) && is_provided(method))
}

fn is_provided(method: &Method) -> bool {
    !method.is_artificial && !method.is_defaulted && !method.is_deleted
}

pub(super) fn is_argument_by_reference(cx: &mut dyn Context, ty: &Type, rules: Rules) -> bool {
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
            None if class.is_declaration() || declares_non_trivial(&class, rules) => return true,
            None => {}
        }
        pending.extend(members.bases.iter().map(|base| base.ty.clone()));
        pending.extend(members.fields.iter().map(|field| field.ty.clone()));
    }
    false
}

fn declares_non_trivial(class: &Type, rules: Rules) -> bool {
    let members = class.members();
    // Microsoft's callee destroys its arguments, so a destructor does not keep one out of a register.
    let matters = |kind: &Special| *kind != Special::Destroy || rules != Rules::Microsoft;
    let kind = |method: &Method| special(class, &method.name, &method.ty).filter(matters);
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

/// Chooses functions by their name and type.
type Filter<'a> = &'a dyn Fn(&str, &Type) -> bool;

/// The code of a special member, if the program has it.
pub(super) fn find_special(
    cx: &mut dyn Context,
    class: &Type,
    wanted: Special,
) -> Result<Option<LoadAddress>> {
    let class = class.stripped();
    let is_wanted = |name: &str, ty: &Type| special(class, name, ty) == Some(wanted);
    let found = match wanted {
        Special::Destroy => variants(cx, class, &format!("~{}", plain_name(class)), 'D', &is_wanted)?,
        Special::Copy | Special::Move => constructors(cx, class, &is_wanted)?,
    };
    Ok(found.first().map(|&(_, address)| address))
}

/// The types and code of those of a class's constructors that the program has.
pub(crate) fn constructors(
    cx: &mut dyn Context,
    class: &Type,
    wanted: Filter<'_>,
) -> Result<Vec<(Type, LoadAddress)>> {
    variants(cx, class.stripped(), plain_name(class.stripped()), 'C', wanted)
}

/// Finds constructors or destructors. Each has variants, which `letter` and a digit mark in their linker
/// names: 1 is for a complete object and comes first here, 2 is for a base, and others would allocate or free.
fn variants(
    cx: &mut dyn Context,
    class: &Type,
    name: &str,
    letter: char,
    wanted: Filter<'_>,
) -> Result<Vec<(Type, LoadAddress)>> {
    let (described, mut found) =
        (cx.lookup(&format!("{}::{name}", class.full_name()), Reach::Functions)?, Vec::new());
    // Microsoft's constructors take an argument instead, if the class has virtual bases.
    let has_one_variant = cx.machine().runtime == Runtime::Microsoft
        && class.members().bases.iter().all(|base| matches!(base.offset, BaseOffset::Fixed(_)));
    for mark in [format!("{letter}1"), format!("{letter}2")] {
        for binding in &described {
            if let Binding::Function(Callee { address, subprogram: Some(function), .. }) = binding
                && if has_one_variant {
                    mark.ends_with('1')
                } else {
                    function.linkage_name.as_ref().is_some_and(|name| has_mark(name, &mark))
                }
                && wanted(&function.name, &function.ty)
            {
                found.push((function.ty.clone(), *address));
            }
        }
        // One that is in a library has only a declaration.
        for method in class.members().methods.iter().filter(|it| it.name == name && wanted(&it.name, &it.ty))
        {
            if let Some(linker_name) = linker_name(class, method, letter, &mark)
                && let Some(Binding::Function(callee)) = cx.lookup(&linker_name, Reach::Linker)?.first()
            {
                found.push((method.ty.clone(), callee.address));
            }
        }
    }
    Ok(found)
}

/// The linker's name for one variant of a declared constructor or destructor.
fn linker_name(class: &Type, method: &Method, letter: char, mark: &str) -> Option<String> {
    // gcc declares it as variant 4.
    if let Some(name) = &method.linkage_name {
        return name
            .rsplit_once(&format!("{letter}4E"))
            .map(|(before, after)| format!("{before}{mark}E{after}"));
    }
    // clang gives no name, but that of another method starts with the class's.
    let prefix = class.members().methods.iter().find_map(|other| {
        let (prefix, _) =
            other.linkage_name.as_ref()?.split_once(&format!("{}{}E", other.name.len(), other.name))?;
        prefix.strip_prefix("_ZNK").or(prefix.strip_prefix("_ZN"))
    })?;
    if method.ty.signature()?.parameters.len() == 1 {
        return Some(format!("_ZN{prefix}{mark}Ev"));
    }
    // A copy constructor names its class again by number, which is easier to check than to work out.
    let takes_own_class = |name: &String| {
        let text = demangle(name).unwrap_or_default();
        let parts =
            text.strip_suffix(" const&)").and_then(|text| text.split_once(&format!("::{}(", method.name)));
        parts.is_some_and(|(owner, parameter)| owner == parameter)
    };
    let numbers = [String::new()].into_iter().chain(('0'..='9').chain('A'..='Z').map(String::from));
    let mut names = numbers.map(|number| format!("_ZN{prefix}{mark}ERKS{number}_"));
    names.find(takes_own_class).filter(|_| special(class, &method.name, &method.ty) == Some(Special::Copy))
}

/// A variant's mark ends the name, unless an ABI tag or template arguments follow.
fn has_mark(linker_name: &str, mark: &str) -> bool {
    linker_name.split(mark).skip(1).any(|rest| rest.starts_with(['E', 'B', 'I']))
}
