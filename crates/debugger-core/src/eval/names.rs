//! Looks names up: through the namespaces around the frame, and through the modules.

use std::path::Path;
use std::sync::Arc;

use scry_expr_eval::{self as expr, Binding, Callee, Context, ErrorKind, Reach, Result, Value};
use scry_symbols::{
    CompileUnit, Enumerator, Import, Language, NameKind, ScopeId, SourcePosition, SymbolKind, Type, TypeKind,
};

use super::{Position, Scope};
use crate::target::{LoadedModule, Role};

/// How many namespaces one level of the search may bring in through using-directives.
const IMPORT_LIMIT: usize = 64;

fn joined(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}::{name}") }
}

/// The qualified names that `name` could stand for in `namespace`, through what that imports.
fn visible_as(imports: &[Import], namespace: &str, name: &str) -> Vec<String> {
    let (head, tail) = name.split_at(name.find("::").unwrap_or(name.len()));
    let (mut namespaces, mut names) = (vec![namespace], Vec::new());
    for index in 0..IMPORT_LIMIT {
        let Some(&namespace) = namespaces.get(index) else { break };
        names.push(joined(namespace, name));
        for import in imports.iter().filter(|import| import.within == namespace) {
            match &import.name {
                Some(alias) if alias == head => names.push(format!("{}{tail}", import.target)),
                None if !namespaces.contains(&import.target.as_str()) => namespaces.push(&import.target),
                _ => {}
            }
        }
    }
    names
}

impl Scope<'_> {
    /// The modules that may define `name`, this frame's first, and then those that are costly to ask.
    pub(super) fn modules_for(&self, name: &str) -> (Vec<LoadedModule>, Vec<LoadedModule>) {
        let own = self.position.as_ref().map(|position| &position.module);
        let others =
            self.debugger.target.modules.iter().filter(|loaded| own.is_none_or(|own| !own.is(loaded)));
        let (mut likely, unlikely): (Vec<_>, _) =
            others.cloned().partition(|loaded| loaded.module.may_define(name));
        likely.splice(0..0, own.cloned());
        (likely, unlikely)
    }

    /// The anchored queries for `name`, a group for each namespace from the innermost outwards.
    fn queries(&self, name: &str) -> Vec<Vec<String>> {
        let position =
            self.position.as_ref().filter(|_| self.language() != Language::C && !name.starts_with("::"));
        let Some(position) = position else {
            return vec![vec![format!("::{}", name.trim_start_matches("::"))]];
        };
        let mut path = position.subprogram().map(|function| function.path.clone()).unwrap_or_default();
        let mut imports = position.module.module.imports_at(position.pc);
        let within = path.join("::");
        imports.extend(
            position
                .blocks()
                .flat_map(|block| &block.imports)
                .map(|import| Import { within: within.clone(), ..import.clone() }),
        );
        let mut name = name;
        if self.language() == Language::Rust {
            // A function's own items are in a namespace of its name.
            path.extend(position.subprogram().map(|function| function.name.clone()));
            name = relative_to_module(&mut path, name);
        }
        let group = |depth| {
            let mut names = visible_as(&imports, &path[..depth].join("::"), name);
            // `N::x` also finds what `N` imports.
            for (namespace, last) in
                names.clone().iter().filter(|_| name.contains("::")).filter_map(|name| name.rsplit_once("::"))
            {
                names.extend(visible_as(&imports, namespace, last).into_iter().skip(1));
            }
            names.iter().map(|name| format!("::{name}")).collect()
        };
        (0..=path.len()).rev().map(group).collect()
    }

    /// [`queries`](Self::queries), and for Rust any path that ends so: the debug information has no `use`.
    pub(super) fn lenient_queries(&self, name: &str) -> Vec<Vec<String>> {
        let mut queries = self.queries(name);
        if self.language() == Language::Rust || self.position.is_none() {
            queries.push(vec![name.to_owned()]);
        }
        queries.extend(self.in_unlisted_import(name).map(|query| vec![query]));
        queries
    }

    /// Where using-directives are not recorded, a type that only one namespace has is taken to be in scope,
    /// with its members. Variables and functions are not: a local one may be missing from the records too.
    fn in_unlisted_import(&self, name: &str) -> Option<String> {
        let Position { module: LoadedModule { module, .. }, pc, .. } = self.position.as_ref()?;
        module.unit_at(*pc).filter(|unit| unit.language == Language::Cpp && !unit.lists_imports)?;
        let head = name.split("::").next().filter(|head| !head.is_empty())?;
        let head = if head.contains('<') { name } else { head };
        let types = module.find_types(head).ok()?;
        let mut namespaces = types.iter().filter_map(|ty| {
            let namespace = ty.qualified_name()?.strip_suffix(ty.name()?)?.strip_suffix("::")?;
            module.has_namespace(&format!("::{namespace}")).ok()?.then_some(namespace)
        });
        let only = namespaces.next()?;
        namespaces.all(|other| other == only).then(|| format!("::{only}::{name}"))
    }

    pub(super) fn bindings(&mut self, name: &str, reach: Reach<'_>) -> Result<Vec<Binding>> {
        let (likely, others) = match reach {
            Reach::Local => return Ok(self.local(name).into_iter().collect()),
            Reach::Within(place) => return self.within(place, name),
            _ => self.modules_for(name),
        };
        let (modules, queries) = match reach {
            Reach::Functions => {
                let each = likely.iter().map(|loaded| callables(loaded, name));
                return Ok(each.collect::<Result<Vec<_>>>()?.concat());
            }
            Reach::Linker => {
                return Ok(self.linker_symbol(likely.iter().chain(&others), name).into_iter().collect());
            }
            Reach::Global => (likely, self.queries(&format!("::{name}"))),
            // System libraries have private variables called `table`, `buffer` or `T`. Someone who types such
            // a name means one of their own that is out of scope, and must not be shown the library's.
            Reach::Remaining if !name.contains('_') || self.type_among(&likely, name, None)?.is_some() => {
                return Ok(Vec::new());
            }
            Reach::Remaining => (others, self.lenient_queries(name)),
            _ => (likely, self.lenient_queries(name)),
        };
        // An ifunc's debug information, if it has any, is that of its resolver.
        let mut exported =
            modules.iter().filter_map(|loaded| Some((loaded, loaded.module.exported_symbol(name)?)));
        let indirect = exported.next().filter(|(_, symbol)| symbol.kind == SymbolKind::IndirectFunction);
        let described =
            modules.iter().filter(|loaded| indirect.as_ref().is_none_or(|(holder, _)| !holder.is(loaded)));
        for group in queries {
            // What is private to another unit is in scope nowhere here, so it is the last resort.
            let mut private: Option<(&LoadedModule, Vec<Binding>)> = None;
            for loaded in described.clone() {
                let may_win = |(holder, _): &(&LoadedModule, _)| {
                    !loaded.is_system()
                        && (holder.is_system()
                            || loaded.role == Role::Executable
                            || loaded.module.exported_symbol(name).is_some())
                };
                if !private.as_ref().is_none_or(may_win) {
                    continue;
                }
                let each = group.iter().map(|query| self.in_module(loaded, query));
                let (found, visible): (Vec<_>, Vec<_>) =
                    each.collect::<Result<Vec<_>>>()?.into_iter().unzip();
                let found = found.concat();
                if visible.contains(&true) {
                    return Ok(found);
                } else if !found.is_empty() && private.as_ref().is_none_or(|(holder, _)| holder.is_system()) {
                    private = Some((loaded, found));
                }
            }
            if let Some((holder, found)) = private {
                let own = modules.iter().filter(|loaded| holder.is_system() && !loaded.is_system());
                return Ok(self.linker_symbol(own, name).map_or(found, |symbol| vec![symbol]));
            }
        }
        if let Some(symbol) = self.linker_symbol(modules.iter(), name) {
            return Ok(vec![symbol]);
        }
        if self.language() == Language::Rust
            && let Some(storage) = self.rust_thread_local(&modules, name)?
        {
            return Ok(vec![storage]);
        }
        // A C++ function with no debug information goes by its demangled name.
        let mut bare = Vec::new();
        for loaded in modules.iter().filter(|loaded| self.language() == Language::Cpp && !loaded.is_system())
        {
            let found = loaded
                .module
                .find_functions(&format!("::{name}"))?
                .into_iter()
                .filter(|found| found.function.is_none());
            bare.extend(found.map(|found| Callee {
                address: found.entry.loaded(loaded.bias),
                subprogram: None,
                declared_type: None,
                is_indirect: false,
            }));
        }
        Ok(bare.into_iter().map(Binding::Function).collect())
    }

    /// The variable behind a `thread_local!`. The macro declares two, and only the one in use is linked.
    fn rust_thread_local(&mut self, modules: &[LoadedModule], name: &str) -> Result<Option<Binding>> {
        let ending = format!("::{}", name.trim_start_matches("crate::").trim_start_matches("::"));
        for loaded in modules {
            let mut found = loaded.module.find_globals("__RUST_STD_INTERNAL_VAL")?;
            found.retain(|global| {
                let key = global.qualified_name.rsplit_once("::{constant#").map_or("", |(key, _)| key);
                let is_linked = |symbol: &String| !loaded.module.symbols_named(symbol).is_empty();
                format!("::{key}").ends_with(&ending) && global.linkage_name.as_ref().is_some_and(is_linked)
            });
            let Some(first) = found.first() else { continue };
            if found.iter().any(|other| other.linkage_name != first.linkage_name) {
                return Err(expr::Error::new(format!(
                    "Several thread-local variables are called \"{name}\"."
                )));
            }
            return Ok(Some(self.global(loaded, first)));
        }
        Ok(None)
    }

    fn local(&self, name: &str) -> Option<Binding> {
        let position = self.position.as_ref()?;
        position.local(name).or_else(|| {
            let enumerator = |ty: &Type| match ty.kind() {
                TypeKind::Enum(enumeration) if !enumeration.is_scoped => {
                    let found = enumeration.enumerators.iter().find(|enumerator| enumerator.name == name)?;
                    Some(self.enumerator((ty.clone(), found.clone())))
                }
                _ => None,
            };
            position.local_types().find_map(enumerator).or_else(|| {
                let argument = position.template_argument(name)?;
                Some(Binding::Value(Value::from_bits(self, argument.ty.clone(), argument.value? as u128)))
            })
        })
    }

    /// What one module has for a query, and whether this frame's unit can see it.
    /// What that unit defines hides the rest.
    fn in_module(&mut self, loaded: &LoadedModule, query: &str) -> Result<(Vec<Binding>, bool)> {
        let position = self.position.as_ref().filter(|position| position.module.is(loaded));
        let unit = position.and_then(|position| loaded.module.unit_at(position.pc));
        let (globals, mut functions) =
            (loaded.module.find_globals(query)?, loaded.module.find_callable(query)?);
        let anchored = query.starts_with("::");
        if let Some(own) =
            position.filter(|_| anchored).and_then(|at| loaded.module.enumerator_at(query, at.pc))
        {
            return Ok((vec![self.enumerator(own)], true));
        }
        let is_here = |other: &Arc<_>| unit.as_ref().is_some_and(|unit| Arc::ptr_eq(unit, other));
        functions.retain(|function| query.contains("::") || function.subprogram.class.is_none());
        functions.sort_by_key(|function| (!is_here(&function.unit), !function.subprogram.is_external));
        let function_is_here = functions.first().is_some_and(|function| is_here(&function.unit));
        let function_is_external = functions.first().is_some_and(|function| function.subprogram.is_external);
        // Much that a system library's units share is hidden from the program.
        let is_offered =
            || !loaded.is_system() || loaded.module.exported_symbol(query.trim_start_matches("::")).is_some();
        if let Some(global) = globals.iter().find(|global| is_here(&global.unit)).or(globals
            .first()
            .filter(|global| !function_is_here && (global.is_external || !function_is_external)))
        {
            if let Some(other) =
                globals.iter().find(|other| !anchored && other.qualified_name != global.qualified_name)
            {
                let message = format!(
                    "\"{query}\" is ambiguous: it could be {} or {}.",
                    global.qualified_name, other.qualified_name
                );
                return Err(expr::Error::new(message));
            }
            let is_visible = is_here(&global.unit) || global.is_external && is_offered();
            return Ok((vec![self.global(loaded, global)], is_visible));
        }
        if unit.is_some() && (function_is_here || function_is_external) {
            // Another unit's own function is no overload here. One from a header may be.
            functions.retain(|function| {
                let own = &function.subprogram;
                own.language != Language::Cpp
                    || own.is_external
                    || is_here(&function.unit)
                    || !is_written_in(own.declared_at.as_ref(), &function.unit)
            });
        }
        if !functions.is_empty() {
            let is_visible = function_is_here || function_is_external && is_offered();
            return Ok((functions.iter().map(|function| callee(loaded, function)).collect(), is_visible));
        }
        let found = loaded.module.find_enumerators(query)?;
        let own = unit.and_then(|unit| found.iter().find(|(ty, _)| is_written_in(ty.declared_at(), &unit)));
        if own.is_none()
            && !loaded.is_system()
            && found.iter().any(|(_, other)| other.value != found[0].1.value)
        {
            let name = query.trim_start_matches("::");
            return Err(expr::Error::new(format!(
                "\"{name}\" is ambiguous: enumerations give it different values."
            )));
        }
        Ok((own.or(found.first()).map(|it| self.enumerator(it.clone())).into_iter().collect(), own.is_some()))
    }

    fn enumerator(&self, (ty, enumerator): (Type, Enumerator)) -> Binding {
        Binding::Value(Value::from_bits(self, ty, enumerator.value as u128))
    }

    /// `place::name`, where `place` is a source file or a function.
    fn within(&mut self, place: &str, name: &str) -> Result<Vec<Binding>> {
        let in_file = |unit: &CompileUnit| unit.file.path.ends_with(Path::new(place));
        let (likely, others) = self.modules_for(name);
        for loaded in likely.iter().chain(others.iter().filter(|_| place.contains('.'))) {
            if let Some(global) =
                loaded.module.find_globals(name)?.iter().find(|global| in_file(&global.unit))
            {
                return Ok(vec![self.global(loaded, global)]);
            }
            if let Some(function) =
                loaded.module.find_callable(name)?.iter().find(|function| in_file(&function.unit))
            {
                return Ok(vec![callee(loaded, function)]);
            }
        }
        let is_place = |position: &Position| {
            position
                .subprogram()
                .is_some_and(|function| function.name == place || function.qualified_name == place)
        };
        if let Some(id) = self.frame.filter(|_| !place.contains('.')) {
            for level in id.level.. {
                let Some(frame) = self.debugger.target.frame(id.thread, level)? else { break };
                if let Some(found) =
                    Position::of_frame(&frame).filter(is_place).and_then(|position| position.local(name))
                {
                    return Ok(vec![found]);
                }
                if frame.code.is_main && frame.inline_depth == 0 {
                    break;
                }
            }
        }
        let mut known =
            likely.iter().any(|loaded| !loaded.module.find_source_files(Path::new(place)).is_empty());
        for module in self.modules_for(place).0 {
            for function in module.module.find_callable(place)? {
                let position = Position {
                    module: module.clone(),
                    pc: function.entry,
                    function: Some((function, vec![ScopeId::BODY])),
                };
                known = true;
                if let Some(found) = position.local(name) {
                    return Ok(vec![found]);
                }
            }
        }
        let unknown = || {
            expr::Error::of_kind(ErrorKind::UnknownName, format!("No symbol \"{place}\" in current context."))
        };
        if known { Ok(Vec::new()) } else { Err(unknown()) }
    }

    pub(super) fn similar_names(&self, name: &str) -> Vec<String> {
        const KINDS: [NameKind; 4] =
            [NameKind::Variable, NameKind::Function, NameKind::Type, NameKind::Enumerator];
        let home = self.position.as_ref().map(|position| &position.module);
        let Some(LoadedModule { module, .. }) = home.or(self.debugger.target.modules.executable()) else {
            return Vec::new();
        };
        // The name itself may be in a namespace that is not in scope.
        let elsewhere =
            module.find_globals(name).unwrap_or_default().into_iter().map(|global| global.qualified_name);
        elsewhere.chain(module.similar_names(name, &KINDS).unwrap_or_default()).collect()
    }
}

/// Takes `crate::`, `self::` and `super::` off a Rust path, and shortens `path` to the module that they mean.
fn relative_to_module<'n>(path: &mut Vec<String>, name: &'n str) -> &'n str {
    if let Some(rest) = name.strip_prefix("crate::") {
        path.truncate(1);
        return rest;
    }
    if !name.starts_with("self::") && !name.starts_with("super::") {
        return name;
    }
    path.pop();
    path.pop_if(|last| last.starts_with(|c: char| c == '{' || c.is_uppercase()));
    let mut name = name.trim_start_matches("self::");
    while let Some(rest) = name.strip_prefix("super::") {
        path.pop();
        name = rest;
    }
    name
}

/// Whether `place` is in the unit's main file, which no other unit includes.
fn is_written_in(place: Option<&SourcePosition>, unit: &CompileUnit) -> bool {
    place.is_some_and(|place| place.file.path == unit.file.path)
}

fn callee(loaded: &LoadedModule, function: &scry_symbols::Function) -> Binding {
    let subprogram = Some(function.subprogram.clone());
    Binding::Function(Callee {
        address: function.entry.loaded(loaded.bias),
        subprogram,
        declared_type: None,
        is_indirect: false,
    })
}

fn callables(loaded: &LoadedModule, query: &str) -> Result<Vec<Binding>> {
    Ok(loaded.module.find_callable(query)?.iter().map(|function| callee(loaded, function)).collect())
}
