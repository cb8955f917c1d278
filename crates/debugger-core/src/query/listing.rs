//! Lists of the program's names.

use std::collections::{BTreeSet, HashSet};

use scry_expr_eval::{declaration, type_name};
use scry_symbols::{Language, NameKind, Signature, SourcePosition, SymbolKind, Type, TypeKind};
use scry_target_api::LoadAddress;

use crate::target::LoadedModule;
use crate::{Debugger, Result};

/// Which symbols to list.
pub struct SymbolQuery<'a> {
    /// Functions, variables or types.
    pub kind: NameKind,
    /// Chooses by qualified name.
    pub name: &'a (dyn Fn(&str) -> bool + Sync),
    /// Whether to list those that only the linker knows.
    pub without_debug_info: bool,
}

/// A function, variable or type that the debug information describes.
#[derive(Clone, Debug)]
pub struct DebugSymbol {
    /// Its qualified name.
    pub name: String,
    /// Where it is written. Base types are written nowhere.
    pub position: Option<SourcePosition>,
    /// Its type, as text.
    pub type_name: String,
    /// It as the source would declare it: `static int count;`.
    pub declaration: String,
}

/// The answer to a [`SymbolQuery`].
#[derive(Clone, Debug, Default)]
pub struct SymbolListing {
    /// Those with debug information, by file and then by name.
    pub described: Vec<DebugSymbol>,
    /// The others, by module and then by address.
    pub others: Vec<(LoadAddress, String)>,
}

/// A C++ method's type as the source has it.
fn without_this(ty: &Type) -> Type {
    match ty.kind() {
        TypeKind::Function(signature) if signature.has_this && ty.language() != Language::Rust => {
            let parameters = signature.parameters.iter().skip(1).cloned().collect();
            Type::new(
                TypeKind::Function(Signature { parameters, has_this: false, ..signature.clone() }),
                None,
                None,
            )
        }
        _ => ty.clone(),
    }
}

impl DebugSymbol {
    fn new(
        name: &str,
        ty: &Type,
        language: Language,
        is_external: bool,
        position: Option<SourcePosition>,
    ) -> DebugSymbol {
        let linkage = if is_external || language == Language::Rust { "" } else { "static " };
        let ty = &without_this(ty);
        let declaration = format!("{linkage}{};", declaration(ty, name, language));
        DebugSymbol { name: name.to_owned(), position, type_name: type_name(ty, language), declaration }
    }

    fn of_type(name: &str, ty: &Type) -> DebugSymbol {
        let (language, position) = (ty.language(), ty.declared_at().cloned());
        let type_name = type_name(ty, language);
        let declaration = match ty.kind() {
            TypeKind::Typedef(target) => format!("typedef {};", declaration(target, name, language)),
            _ if position.is_none() => type_name.clone(),
            _ => format!("{type_name};"),
        };
        DebugSymbol { name: name.to_owned(), position, type_name, declaration }
    }

    fn order(&self) -> impl Ord + use<> {
        let file = self.position.as_ref().map(|position| position.file.name.clone());
        (file.is_none(), file, self.name.clone(), self.declaration.clone())
    }
}

impl Debugger {
    /// The symbols that match. Of the system's libraries, only the linker's symbols are searched.
    pub fn search_symbols(&self, query: &SymbolQuery<'_>) -> Result<SymbolListing> {
        let mut listing = SymbolListing::default();
        for loaded in self.target.modules.iter() {
            let described = if loaded.is_system() { Vec::new() } else { self.described(loaded, query)? };
            if query.without_debug_info && !matches!(query.kind, NameKind::Type) {
                let known: HashSet<_> = described.iter().map(|symbol| symbol.name.as_str()).collect();
                for symbol in loaded.module.symbols() {
                    let name = symbol.display_name();
                    let is_described = || match symbol.kind {
                        _ if loaded.is_system() => false,
                        SymbolKind::Function => loaded.module.function_at(symbol.address).is_some(),
                        _ => known.contains(name.as_str()),
                    };
                    if symbol.is_code() == matches!(query.kind, NameKind::Function)
                        && (query.name)(&name)
                        && !is_described()
                    {
                        listing.others.push((symbol.address.loaded(loaded.bias), name));
                    }
                }
            }
            listing.described.extend(described);
        }
        listing.described.sort_by_cached_key(DebugSymbol::order);
        listing.described.dedup_by(|a, b| a.order() == b.order());
        Ok(listing)
    }

    fn described(
        &self,
        LoadedModule { module, .. }: &LoadedModule,
        query: &SymbolQuery<'_>,
    ) -> Result<Vec<DebugSymbol>> {
        let mut symbols = Vec::new();
        if matches!(query.kind, NameKind::Function) {
            for found in module.find_functions_matching(query.name)? {
                let Some(function) =
                    found.function.as_ref().map(|function| function.subprogram_of(found.frame))
                else {
                    continue;
                };
                let position = function.declared_at.clone().or(found.position.clone());
                symbols.push(DebugSymbol::new(
                    &function.qualified_name,
                    &function.ty,
                    function.language,
                    function.is_external,
                    position,
                ));
            }
            return Ok(symbols);
        }
        for name in module.names(query.kind, query.name)? {
            if self.interrupter.is_interrupted() {
                return Err(scry_symbols::Error::Cancelled.into());
            }
            let anchored = format!("::{name}");
            if matches!(query.kind, NameKind::Type) {
                symbols
                    .extend(module.find_types(&anchored)?.iter().map(|ty| DebugSymbol::of_type(&name, ty)));
            } else {
                symbols.extend(module.find_globals(&anchored)?.into_iter().map(|global| {
                    DebugSymbol::new(
                        &name,
                        &global.variable.ty,
                        global.unit.language,
                        global.is_external,
                        global.variable.declared_at,
                    )
                }));
            }
        }
        Ok(symbols)
    }

    /// At most `limit` names of these kinds that start with `prefix`, in order.
    pub fn complete_name(&self, prefix: &str, kinds: &[NameKind], limit: usize) -> Result<Vec<String>> {
        let mut names = BTreeSet::new();
        for loaded in self.target.modules.iter() {
            if !loaded.is_system() {
                names.extend(loaded.module.complete(prefix, kinds, limit)?);
            } else if !prefix.is_empty() {
                let symbols = loaded
                    .module
                    .symbols()
                    .into_iter()
                    .filter(|symbol| symbol.name.starts_with(prefix) && !symbol.name.contains('@'));
                let wanted = |is_code| {
                    kinds.iter().any(|kind| {
                        matches!((kind, is_code), (NameKind::Function, true) | (NameKind::Variable, false))
                    })
                };
                names.extend(symbols.filter(|symbol| wanted(symbol.is_code())).map(|symbol| symbol.name));
            }
        }
        Ok(names.into_iter().take(limit).collect())
    }
}
