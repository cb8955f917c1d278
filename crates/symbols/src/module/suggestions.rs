//! Names for a user who has typed only part of one, or mistyped it.

use super::Module;
use crate::{
    NameKind, Result,
    file::Symbols,
    names::{self, Component, Lister, Query, split, symbol_name},
};

const MAX_SUGGESTIONS: usize = 5;

fn stem(name: &str) -> &str {
    &name[..names::stem(name.as_bytes()).len()]
}

impl Module {
    /// The first `limit` ways to finish the last component of `prefix`, each starting with all of it.
    /// Template arguments are left out until they are begun.
    pub fn complete(&self, prefix: &str, kinds: &[NameKind], limit: usize) -> Result<Vec<String>> {
        let partial = split(prefix).pop().unwrap_or_default();
        let qualifier = prefix.strip_suffix(partial).unwrap_or(prefix);
        let mut names = self.list(kinds, &|other| other.starts_with(stem(partial)), &|outward| {
            let own = outward.next()?;
            let is_whole = partial.contains('<') || own.name.starts_with("operator");
            let name = if is_whole { &own.name } else { stem(&own.name) };
            let whole = name.starts_with(partial).then(|| format!("{qualifier}{name}"))?;
            (qualifier.is_empty() || Query::parse_type(&whole).matches([own].into_iter().chain(outward)))
                .then_some(whole)
        })?;
        names.truncate(limit);
        Ok(names)
    }

    /// A few names that `name` may be a mistake for, the nearest first.
    pub fn similar_names(&self, name: &str, kinds: &[NameKind]) -> Result<Vec<String>> {
        let wanted = Query::parse(name).stem().to_lowercase();
        let limit = (wanted.len() / 3).clamp(1, 3).min(wanted.len().saturating_sub(1));
        let distance = |other: &str| strsim::osa_distance(&other.to_lowercase(), &wanted);
        let is_near = |other: &str| other.len().abs_diff(wanted.len()) <= limit && distance(other) <= limit;
        let depth = if split(name).len() > 1 { usize::MAX } else { 1 };
        let mut names = self.list(kinds, &is_near, &|outward| {
            let mut parts: Vec<_> = outward.take(depth).map(|part| stem(&part.name).to_owned()).collect();
            // A Rust method can be named without its `impl` block.
            parts.truncate(parts.iter().position(|part| part.starts_with("{impl")).unwrap_or(parts.len()));
            parts.reverse();
            Some(parts.join("::"))
        })?;
        names.retain(|other| other != name);
        names.sort_by_cached_key(|other| {
            (split(other).pop().map(distance), strsim::osa_distance(other, name))
        });
        names.truncate(MAX_SUGGESTIONS);
        Ok(names)
    }

    /// What `lister` makes of the names and symbols whose stems `is_wanted` accepts, sorted.
    fn list(
        &self,
        kinds: &[NameKind],
        is_wanted: &dyn Fn(&str) -> bool,
        lister: &Lister<'_>,
    ) -> Result<Vec<String>> {
        let mut names = self.search(|info| info.list(kinds, is_wanted, lister))?;
        let has_debug_info = self.debug_info().is_some();
        for symbol in self.tables().flat_map(Symbols::all) {
            let kind = if symbol.is_code() { NameKind::Function } else { NameKind::Variable };
            // Demangling is slow, and the debug information has those names already.
            let is_mangled = ["_Z", "_R", "?"].iter().any(|mark| symbol.name.starts_with(mark));
            if kinds.contains(&kind) && !(is_mangled && has_debug_info) && !symbol.name.contains('.') {
                let name = symbol_name(&symbol.name);
                if split(&name).pop().is_some_and(|own| is_wanted(stem(own))) {
                    names.extend(lister(&mut Component::outward(&name)));
                }
            }
        }
        Ok(super::names::sorted(names))
    }
}
