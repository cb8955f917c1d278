//! Looks types up by name.

use scry_expr_eval::{Context, Result, Tag};
use scry_symbols::{CompositeKind, Language, TemplateArgument, Type, TypeKind};

use super::{Position, Scope};
use crate::target::LoadedModule;

fn has_tag(ty: &Type, tag: Option<Tag>) -> bool {
    match (tag, ty.kind()) {
        (Some(Tag::Union), TypeKind::Composite(kind)) => *kind == CompositeKind::Union,
        (Some(Tag::Struct), TypeKind::Composite(kind)) => *kind != CompositeKind::Union,
        (Some(Tag::Enum), TypeKind::Enum(_)) | (None, _) => true,
        _ => false,
    }
}

/// In C, `struct x` is not `x`, but it is what someone who types `x` means if there is no typedef.
fn best_type(types: Vec<Type>, tag: Option<Tag>) -> Option<Type> {
    let needs_tag = |ty: &Type| ty.language() == Language::C && !matches!(ty.kind(), TypeKind::Typedef(_));
    types.into_iter().filter(|ty| has_tag(ty, tag)).min_by_key(needs_tag)
}

impl Scope<'_> {
    pub(super) fn type_named(&mut self, name: &str, tag: Option<Tag>) -> Result<Option<Type>> {
        if name == "Self" && self.language() == Language::Rust {
            return Ok(self.position.as_ref().and_then(Position::self_type));
        }
        let (likely, others) = self.modules_for(name);
        match self.type_among(&likely, name, tag)? {
            None => self.type_among(&others, name, tag),
            found => Ok(found),
        }
    }

    /// A type of the frame's function, or else of one of `modules`.
    pub(super) fn type_among(
        &self,
        modules: &[LoadedModule],
        name: &str,
        tag: Option<Tag>,
    ) -> Result<Option<Type>> {
        let local = self.position.iter().flat_map(Position::local_types);
        if let Some(ty) = best_type(local.filter(|ty| ty.name() == Some(name)).cloned().collect(), tag) {
            return Ok(Some(ty));
        }
        let argument = self.position.as_ref().and_then(|position| position.template_argument(name));
        if let Some(TemplateArgument { ty, value: None, .. }) = argument {
            return Ok(Some(ty.clone()));
        }
        let mut queries = self.lenient_queries(name).concat();
        queries.extend(tag.map(|_| name.to_owned()));
        for query in &queries {
            for loaded in modules {
                let found = match self.position.as_ref().filter(|position| position.module.is(loaded)) {
                    Some(position) => loaded.module.find_type_near(query, position.pc)?,
                    None => loaded.module.find_types(query)?,
                };
                if let Some(ty) = best_type(found, tag) {
                    return Ok(Some(ty));
                }
            }
        }
        Ok(None)
    }
}
