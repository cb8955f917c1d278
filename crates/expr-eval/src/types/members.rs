//! Finds members and base classes by C++'s rules, of which C's and Rust's are a subset.

use scry_symbols::{
    Base, BaseOffset, Enumeration, Enumerator, Field, Language, Method, StaticMember, Type, TypeKind,
};

use super::{DEPTH_LIMIT, TypeExt, completed, same, spelled};
use crate::error::bail;
use crate::{Context, Result};

/// How many base classes and anonymous members one search may enter. Corrupt types can be circular.
const VISIT_LIMIT: usize = 1000;

/// One step from an object to a part of it.
#[derive(Clone, Debug)]
pub(crate) enum Step {
    Base(Base),
    Field(Field),
}

/// What a member's name stands for.
#[derive(Clone, Debug)]
pub(crate) enum Member {
    Field(Field),
    Static(StaticMember),
    Methods(Vec<Method>),
    Enumerator(Type, i128),
}

/// A part of an object, and the way to it.
#[derive(Clone, Debug)]
pub(crate) struct Subobject {
    pub ty: Type,
    pub path: Vec<Step>,
}

impl Subobject {
    /// Its offset in bytes, unless the way to it passes a virtual base.
    pub(crate) fn fixed_offset(&self) -> Option<u64> {
        self.path.iter().try_fold(0u64, |sum, step| match step {
            Step::Base(Base { offset: BaseOffset::Fixed(offset), .. }) => Some(sum.wrapping_add(*offset)),
            Step::Base(_) => None,
            Step::Field(field) => Some(sum.wrapping_add(field.offset())),
        })
    }

    /// The way from its last virtual base on, which is the same for every way to one subobject.
    fn identity(&self) -> (bool, Vec<&str>) {
        let is_virtual =
            |step: &Step| matches!(step, Step::Base(Base { offset: BaseOffset::Virtual(_), .. }));
        let shared = self.path.iter().rposition(is_virtual);
        let bases = self.path[shared.unwrap_or(0)..].iter().filter_map(|step| match step {
            Step::Base(base) => Some(base.ty.full_name()),
            Step::Field(_) => None,
        });
        (shared.is_some(), bases.collect())
    }
}

/// Every subobject for which `test` finds something, not looking inside those. Each appears once.
fn search<T>(
    cx: &mut dyn Context,
    ty: &Type,
    mut test: impl FnMut(&Type) -> Option<T>,
) -> Vec<(Subobject, T)> {
    let mut found: Vec<(Subobject, T)> = Vec::new();
    let mut pending = vec![Subobject { ty: ty.clone(), path: Vec::new() }];
    for _ in 0..VISIT_LIMIT {
        let Some(mut part) = pending.pop() else { break };
        part.ty = completed(cx, &part.ty).stripped().clone();
        if let Some(hit) = test(&part.ty) {
            if found.iter().all(|(other, _)| other.identity() != part.identity()) {
                found.push((part, hit));
            }
            continue;
        }
        if part.path.len() == DEPTH_LIMIT {
            continue;
        }
        let members = part.ty.members();
        let anonymous = members.fields.iter().filter(|field| field.name.is_empty());
        let steps = anonymous.map(|field| (field.ty.clone(), Step::Field(field.clone())));
        let steps = steps.chain(members.bases.iter().map(|base| (base.ty.clone(), Step::Base(base.clone()))));
        let inner =
            steps.map(|(ty, step)| Subobject { ty, path: part.path.iter().cloned().chain([step]).collect() });
        pending.extend(inner.rev());
    }
    found
}

/// The member `name` of `ty`, and the subobject that declares it.
pub(crate) fn find_member(
    cx: &mut dyn Context,
    ty: &Type,
    name: &str,
) -> Result<Option<(Subobject, Member)>> {
    let mut found = search(cx, ty, |class| declared_in(class, name));
    // A class hides what its virtual base declares, even along another way to that base.
    for index in (0..found.len()).rev() {
        let part = found[index].0.clone();
        let hides = |(other, _): &(Subobject, _)| {
            !same(&other.ty, &part.ty) && !find_bases(cx, &other.ty, &part.ty).is_empty()
        };
        if part.fixed_offset().is_none() && found.iter().any(hides) {
            found.remove(index);
        }
    }
    if let [(first, Member::Field(_) | Member::Methods(_)), (second, _), ..] = &found[..] {
        let (first, second) = (first.ty.full_name(), second.ty.full_name());
        bail!(
            "Request for member '{name}' is ambiguous in type '{}': it is in {first} and in {second}.",
            spelled(ty)
        );
    }
    if matches!(found.first(), Some((_, Member::Field(Field { computed_offset: Some(_), .. })))) {
        bail!("The offset of {name} depends on a length that only a variable of this type has.");
    }
    Ok(found.into_iter().next())
}

/// Whether two member functions have the same parameters, whatever their classes.
pub(crate) fn take_the_same(a: &Type, b: &Type) -> bool {
    let written = |ty: &Type| {
        let all = ty.signature().and_then(|it| it.parameters.get(usize::from(it.has_this)..));
        super::function(Type::void(), all.unwrap_or_default().to_vec(), false)
    };
    same(&written(a), &written(b))
}

fn declared_in(class: &Type, name: &str) -> Option<Member> {
    let members = class.members();
    // gcc names a lambda's captures with two underscores, and rustc does so with a tuple's fields.
    let decorated = is_closure(class) || name.starts_with(|c: char| c.is_ascii_digit());
    if let Some(field) = class.field(name).or_else(|| class.field(&format!("__{name}")).filter(|_| decorated))
    {
        return Some(Member::Field(field.clone()));
    }
    if let Some(member) = members.statics.iter().find(|member| member.name == name) {
        return Some(Member::Static(member.clone()));
    }
    let is_hidden = |imported: &Method| {
        members.methods.iter().any(|own| own.name == imported.name && take_the_same(&own.ty, &imported.ty))
    };
    let methods: Vec<_> = members
        .methods
        .iter()
        .chain(members.imported_methods.iter().filter(|imported| !is_hidden(imported)))
        .filter(|method| is_instance_of(&method.name, name))
        .cloned()
        .collect();
    if !methods.is_empty() {
        return Some(Member::Methods(methods));
    }
    members.types.iter().find_map(|ty| match ty.kind() {
        TypeKind::Enum(enumeration) if !enumeration.is_scoped => {
            let enumerator = enumeration.enumerators.iter().find(|enumerator| enumerator.name == name)?;
            Some(Member::Enumerator(ty.clone(), enumerator.value))
        }
        _ => None,
    })
}

/// Whether `function` is `name`, or an instance of the template `name`.
pub(crate) fn is_instance_of(function: &str, name: &str) -> bool {
    let instance = |rest: &str| rest.trim_start().starts_with('<') && rest.ends_with('>');
    super::same_name(function, name) || function.strip_prefix(name).is_some_and(instance)
}

/// Whether `class` could be the type of a C++ lambda.
pub(crate) fn is_closure(class: &Type) -> bool {
    let class = class.stripped();
    class.language() == Language::Cpp
        && class.is_composite()
        && class.name().is_none_or(|name| name.starts_with("<lambda"))
}

/// The subobjects of `derived` whose type is `base`, which may be `derived` itself.
pub(crate) fn find_bases(cx: &mut dyn Context, derived: &Type, base: &Type) -> Vec<Subobject> {
    search(cx, derived, |class| same(class, base).then_some(())).into_iter().map(|(part, ())| part).collect()
}

/// How many bytes of a class come before the padding at its end.
pub(crate) fn data_size(cx: &mut dyn Context, ty: &Type, depth: usize) -> Option<u64> {
    let class = super::completed(cx, ty);
    let members = class.stripped().members();
    let end = |field: &Field| {
        Some(field.bit_offset.checked_add(field.bit_size.or(field.ty.size()?.checked_mul(8))?)?.div_ceil(8))
    };
    let own = members.fields.iter().map(end).try_fold(0, |most, end| Some(end?.max(most)))?;
    // Fields follow the bases, and only the last base that has any data can end later than the others.
    let mut bases = members.bases.iter().rev().filter(|_| members.fields.is_empty());
    bases.try_fold(own, |most, base| match base.offset {
        _ if most > 0 => Some(most),
        BaseOffset::Fixed(offset) => match data_size(cx, &base.ty, depth.checked_sub(1)?)? {
            0 => Some(0),
            size => size.checked_add(offset),
        },
        BaseOffset::Virtual(_) => None,
    })
}

/// The first subobject of `derived` whose class is called `name`, which may lack its namespaces.
pub(crate) fn find_base_named(cx: &mut dyn Context, derived: &Type, name: &str) -> Option<Subobject> {
    let named = |class: &Type| {
        is_instance_of(class.full_name(), name) || class.name().is_some_and(|own| is_instance_of(own, name))
    };
    search(cx, derived, |class| named(class).then_some(())).into_iter().next().map(|(part, ())| part)
}

/// The subobject that is one of the standard library's exceptions.
pub(crate) fn find_standard_exception(cx: &mut dyn Context, ty: &Type) -> Option<Subobject> {
    const ENDINGS: [&str; 6] =
        ["exception", "_error", "invalid_argument", "out_of_range", "bad_alloc", "bad_cast"];
    let is_one =
        |name: &str| name.starts_with("std::") && ENDINGS.iter().any(|ending| name.ends_with(ending));
    search(cx, ty, |class| is_one(class.full_name()).then_some(())).into_iter().next().map(|(part, ())| part)
}

/// A field or a static member.
pub(crate) enum DataMember<'a> {
    Field(&'a Field),
    Static(&'a StaticMember),
}

/// A class's own data members, in the order of its source.
pub(crate) fn data_members(class: &Type) -> Vec<DataMember<'_>> {
    let members = class.stripped().members();
    let mut all: Vec<_> = members.fields.iter().map(DataMember::Field).collect();
    for member in members.statics.iter().rev() {
        all.insert(member.fields_before.min(members.fields.len()), DataMember::Static(member));
    }
    all
}

/// The type `name` that a class or one of its bases defines.
pub(crate) fn find_member_type(cx: &mut dyn Context, class: &Type, name: &str) -> Option<Type> {
    let defined = |class: &Type| class.members().types.iter().find(|ty| ty.name() == Some(name)).cloned();
    search(cx, class, defined).into_iter().next().map(|(_, ty)| ty)
}

/// Whether objects of this class start with a vtable pointer.
pub(crate) fn is_polymorphic(cx: &mut dyn Context, ty: &Type) -> bool {
    let has_vtable =
        |class: &Type| class.members().fields.iter().find(|field| field.name.starts_with("_vptr")).map(drop);
    ty.is_composite() && ty.stripped().language() == Language::Cpp && !search(cx, ty, has_vtable).is_empty()
}

/// The names that may follow a dot.
pub(crate) fn member_names(cx: &mut dyn Context, ty: &Type) -> Vec<String> {
    let mut names = Vec::new();
    search(cx, ty, |class| {
        let members = class.members();
        let fields = members.fields.iter().filter(|field| !field.is_artificial);
        names.extend(fields.map(|field| crate::value::rust::field_label(field).to_owned()));
        names.extend(members.statics.iter().map(|member| member.name.clone()));
        names.extend(
            members.methods.iter().filter(|method| !method.is_artificial).map(|method| method.name.clone()),
        );
        None::<()>
    });
    names.retain(|name| !name.is_empty());
    names.sort();
    names.dedup();
    names
}

/// An enumerator's name as code outside its scope writes it.
pub(crate) fn enumerator_name(ty: &Type, enumeration: &Enumeration, enumerator: &Enumerator) -> String {
    let full = ty.full_name();
    if enumeration.is_scoped || ty.language() == Language::Rust {
        return format!("{full}::{}", enumerator.name);
    }
    let around = ty.stripped().name().and_then(|own| full.strip_suffix(own));
    format!("{}{}", around.unwrap_or_default(), enumerator.name)
}
