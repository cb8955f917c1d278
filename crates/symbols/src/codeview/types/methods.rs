//! Member functions, and the vtable slots that CodeView leaves to be worked out.

use super::{
    Aggregate, MAX_DEPTH, Prototype, Viewpoint,
    fields::{Member, Role},
    finished, unnamed,
};
use crate::{Method, TypeKind, codeview::CodeView};

/// How many bases one search for a virtual function may enter.
const VISIT_LIMIT: usize = 1000;

/// What a function has in common with those that override it.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Shape {
    name: String,
    parameters: Vec<u32>,
    is_const: bool,
}

/// Each slot's function, and the type of its result.
pub(super) type Vtable = Vec<(Shape, u32)>;

impl CodeView {
    pub(super) fn method<'a>(
        &self,
        class: Aggregate<'_>,
        member: &Member<'_>,
        vtable_offset: Option<u32>,
        gnu_vtable: impl FnOnce() -> &'a Vtable,
        viewpoint: Viewpoint,
    ) -> Option<Method> {
        let mut method = Method {
            name: member.name.to_string(),
            linkage_name: None,
            ty: self.type_at(member.ty, viewpoint),
            is_virtual: member.is_virtual(),
            vtable_slot: vtable_offset.map(|offset| u64::from(offset) / self.word_size()),
            access: member.access(),
            is_artificial: member.is_artificial(),
            is_defaulted: false,
            is_deleted: false,
        };
        if !method.is_virtual || method.vtable_slot.is_some() {
            return Some(method);
        }
        let shape = self.shape(member)?;
        if !class.is_microsofts() {
            method.vtable_slot =
                gnu_vtable().iter().position(|(other, _)| *other == shape).map(|slot| slot as u64);
        } else if let Some((first, offset)) = self.first_declaration(class, &shape, viewpoint) {
            method.vtable_slot = Some(u64::from(offset) / self.word_size());
            // The slot is in that base's vtable, and the function is handed that base.
            let own = self.prototype(member.ty)?;
            if own.this_adjustment != 0 {
                let signature =
                    self.signature(&Prototype { this: self.prototype(first)?.this, ..own }, viewpoint);
                method.ty = finished(unnamed(TypeKind::Function(signature), None, viewpoint.language));
            }
        }
        Some(method)
    }

    fn shape(&self, method: &Member<'_>) -> Option<Shape> {
        let prototype = self.prototype(method.ty)?;
        let object = self.type_records().get(prototype.this?)?.body.u32()?;
        let name = if method.name.starts_with('~') { "~" } else { &method.name };
        Some(Shape {
            name: name.into(),
            parameters: prototype.parameters,
            is_const: self.unqualified(object) != object,
        })
    }

    /// In Microsoft's ABI: the type of the function that first has this shape, and its offset in its vtable.
    fn first_declaration(
        &self,
        class: Aggregate<'_>,
        shape: &Shape,
        viewpoint: Viewpoint,
    ) -> Option<(u32, u32)> {
        let mut pending = vec![class.index];
        for _ in 0..VISIT_LIMIT {
            let members = self.field_list(self.definition(pending.pop()?, viewpoint)?.fields);
            for member in &members {
                if let Role::Method { vtable_offset: Some(offset) } = member.role
                    && self.shape(member).as_ref() == Some(shape)
                {
                    return Some((member.ty, offset));
                }
            }
            let is_base =
                |member: &&Member<'_>| matches!(member.role, Role::Base { .. } | Role::VirtualBase { .. });
            pending.extend(members.iter().rev().filter(is_base).map(|base| base.ty));
        }
        None
    }

    /// In the Itanium ABI, for which no slot is recorded: the primary base's slots, and then one for each
    /// virtual function that is not among them. `None` where the records do not settle that.
    pub(super) fn gnu_vtable(
        &self,
        class: Aggregate<'_>,
        viewpoint: Viewpoint,
        depth: usize,
    ) -> Option<Vtable> {
        let members = (depth < MAX_DEPTH && !class.is_forward).then(|| self.field_list(class.fields))?;
        let mut bases = members
            .iter()
            .filter(|member| matches!(member.role, Role::Base { .. } | Role::VirtualBase { .. }));
        let mut slots = Vtable::new();
        if !members.iter().any(|member| member.role == Role::VtablePointer) {
            // The primary base is at the start, where any others are empty.
            let size = |base: &Member<'_>| self.size_of(base.ty, viewpoint);
            let primary =
                bases.clone().find(|base| base.role == Role::Base { offset: 0 } && size(base) != Some(1))?;
            slots = self.gnu_vtable(self.definition(primary.ty, viewpoint)?, viewpoint, depth + 1)?;
        }
        let methods = || members.iter().filter(|member| matches!(member.role, Role::Method { .. }));
        for method in methods().filter(|method| method.is_virtual()) {
            let slot = (self.shape(method)?, self.prototype(method.ty)?.result);
            match slots.iter().find(|(shape, _)| *shape == slot.0) {
                // A covariant result may take another slot.
                Some(overridden) => (overridden.1 == slot.1).then_some(())?,
                // Overloads are listed together, whatever was declared between them.
                None if methods().filter(|other| other.name == method.name).count() > 1 => return None,
                None if slot.0.name == "~" => slots.extend([slot.clone(), slot]),
                None => slots.push(slot),
            }
        }
        // An implicit destructor that overrides another base's takes the next slots, and has no record.
        let may_hide_slots =
            depth > 0 && slots.iter().all(|(shape, _)| shape.name != "~") && bases.nth(1).is_some();
        (!may_hide_slots).then_some(slots)
    }
}
