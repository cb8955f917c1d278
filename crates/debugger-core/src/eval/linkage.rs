//! Where the linker and the loader have put things, which the debug information may not say.

use scry_expr_eval::{self as expr, Binding, Callee, Context, Value, Variable};
use scry_symbols::{Global, Language, Location, SimpleLocation, Symbol, SymbolKind, Unavailable};
use scry_target_api::{Arch, FileAddress, LoadAddress};

use super::Scope;
use crate::target::{LoadedModule, Role};

/// For Android before API level 29, compilers leave thread-local variables to a function of their runtime.
fn explain_emulation(loaded: &LoadedModule, name: &str) -> Option<Unavailable> {
    let control = loaded.module.symbols_named(&format!("__emutls_v.{name}")).pop()?.name;
    Some(Unavailable::Other(format!(
        "an emulated thread-local, which is at __emutls_get_address(&'{control}')"
    )))
}

/// How far into its module's thread-local storage the variable is that the debug information puts at `given`.
pub(super) fn thread_local_offset(loaded: &LoadedModule, given: u64) -> Option<u64> {
    let (segment, _) = loaded.module.tls_segment()?;
    if given <= segment.end - segment.start {
        return Some(given);
    }
    // With split debug information, gcc gives the variable's address in the segment instead.
    segment.contains(&FileAddress(given)).then(|| FileAddress(given) - segment.start)
}

fn exported_data(loaded: &LoadedModule, name: &str) -> Option<Symbol> {
    loaded.module.exported_symbol(name).filter(|symbol| symbol.kind == SymbolKind::Data)
}

fn is_interposable(loaded: &LoadedModule, name: &str, address: FileAddress) -> bool {
    loaded.role != Role::Executable
        && exported_data(loaded, name).is_some_and(|symbol| symbol.address == address)
}

/// The linker's name for the variable at `address`, if the program may be using another module's instead.
pub(crate) fn interposable_name(loaded: &LoadedModule, address: FileAddress) -> Option<String> {
    let symbol = (loaded.role != Role::Executable).then(|| loaded.module.symbol_at(address))??;
    is_interposable(loaded, &symbol.name, address).then_some(symbol.name)
}

impl Scope<'_> {
    pub(super) fn global(&mut self, loaded: &LoadedModule, global: &Global) -> Binding {
        let name = global.linkage_name.as_ref().unwrap_or(&global.variable.name);
        let location = &global.variable.location;
        // An alias, such as glibc's `environ`, has a type but no location.
        let alias = exported_data(loaded, name).filter(|_| location.is_absent() && global.is_external);
        let address = match (location.simple(None), alias) {
            (Some(SimpleLocation::Static(address)), _) | (_, Some(Symbol { address, .. })) => address,
            _ => {
                if let Some(why) = location.is_absent().then(|| explain_emulation(loaded, name)).flatten() {
                    return Binding::Value(Value::unavailable(global.variable.ty.clone(), why));
                }
                let mut symbol = global.variable.clone();
                if location.is_absent() {
                    symbol.location = self.linked_thread_local(loaded, name).unwrap_or(symbol.location);
                }
                return Binding::Variable(Variable { symbol, module: loaded.range().start, owner: None });
            }
        };
        Binding::Value(Value::in_memory(global.variable.ty.clone(), self.live_copy(loaded, name, address)))
    }

    /// The loader binds a library's exported variable to the first module that has one of its name, such as the
    /// copy that the linker made in the executable. The library's own is then dead. Its GOT says which won,
    /// once it has been relocated.
    fn live_copy(&mut self, loaded: &LoadedModule, name: &str, address: FileAddress) -> LoadAddress {
        let interposable = is_interposable(loaded, name, address);
        let target = &mut self.debugger.target;
        let slot = interposable.then(|| loaded.module.address_slot(name)).flatten();
        let bound = slot.and_then(|slot| target.read_pointer(slot.loaded(loaded.bias)).ok());
        let program = target.modules.executable().filter(|_| interposable);
        (bound.filter(|&pointer| pointer != 0).map(LoadAddress))
            .or_else(|| {
                let (program, rival) = (program?, exported_data(program?, name)?);
                // With no slot, a protected variable or `-Bsymbolic` has bound the library to its own.
                let gives_way = slot.is_some()
                    || rival.is_copy
                    || exported_data(loaded, name)?.binding == scry_symbols::Binding::Weak;
                gives_way.then(|| rival.address.loaded(program.bias))
            })
            .unwrap_or(address.loaded(loaded.bias))
    }

    /// An inline function's static, of which each module that uses the function has a copy.
    pub(super) fn shared_static(&mut self, variable: &Variable) -> Option<Value> {
        let SimpleLocation::Static(address) = variable.symbol.location.simple(None)? else { return None };
        let loaded = self.debugger.target.modules.at(variable.module)?.clone();
        let name = interposable_name(&loaded, address)?;
        Some(Value::in_memory(variable.symbol.ty.clone(), self.live_copy(&loaded, &name, address)))
    }

    /// The program's thread-local variable, if the loader has bound a library to that in place of `variable`.
    pub(super) fn shared_thread_local(&self, variable: &Variable) -> expr::Result<Option<Variable>> {
        let modules = &self.debugger.target.modules;
        let bound = || {
            let SimpleLocation::ThreadLocal(offset) = variable.symbol.location.simple(None)? else {
                return None;
            };
            let loaded = modules.at(variable.module).filter(|loaded| loaded.role != Role::Executable)?;
            let offset = thread_local_offset(loaded, offset)?;
            let name = loaded.module.exported_thread_local(offset)?.name;
            loaded.module.address_slot(&name)?;
            let earlier = modules.iter().take_while(|other| !other.is(loaded));
            modules.executable().into_iter().chain(earlier).find_map(|other| {
                Some((
                    other,
                    other.module.exported_symbol(&name).filter(|it| it.kind == SymbolKind::ThreadLocal)?,
                ))
            })
        };
        let Some((holder, rival)) = bound() else { return Ok(None) };
        // Whether one library's names are in another's scope depends on how it was opened.
        if holder.role != Role::Executable {
            return Err(expr::Error::new(format!(
                "The thread-local variable {} is in {} too, and which one is in use is not known.",
                variable.symbol.name,
                holder.path.display()
            )));
        }
        let location = Location::thread_local(rival.address.0, self.target().arch, self.target().byte_order);
        let symbol = scry_symbols::Variable { location, ..variable.symbol.clone() };
        Ok(Some(Variable { symbol, module: holder.range().start, owner: None }))
    }

    /// Compilers for aarch64 give a thread-local variable no location, but the linker knows its offset.
    fn linked_thread_local(&self, loaded: &LoadedModule, name: &str) -> Option<Location> {
        loaded.module.tls_segment().filter(|_| self.target().arch != Arch::X86_64)?;
        // Several units may each have a static variable of this name.
        let [symbol] = &loaded.module.symbols_named(name)[..] else { return None };
        (symbol.kind == SymbolKind::ThreadLocal)
            .then(|| Location::thread_local(symbol.address.0, self.target().arch, self.target().byte_order))
    }

    /// The same for one that is static in a function. gcc's C gives it a name that says nothing of the function.
    pub(super) fn linked_static_thread_local(&self, variable: &Variable) -> Option<Location> {
        let (function, scope) = variable.owner.as_ref().filter(|_| variable.symbol.location.is_absent())?;
        let owner = function.scope(*scope).inlined.as_ref().map_or(&function.subprogram, |call| &call.callee);
        let name = &variable.symbol.name;
        let symbol = match owner.linkage_name.as_ref().and_then(|mangled| mangled.strip_prefix("_Z")) {
            Some(mangled) => format!("_ZZ{mangled}E{}{name}", name.len()),
            None if owner.language == Language::Cpp => {
                format!("_ZZ{}{}E{}{name}", owner.name.len(), owner.name, name.len())
            }
            None => format!("{}.{name}", owner.name),
        };
        self.linked_thread_local(self.debugger.target.modules.at(variable.module)?, &symbol)
    }

    /// The first definition among the linker's names.
    pub(super) fn linker_symbol<'m>(
        &self,
        mut modules: impl Iterator<Item = &'m LoadedModule>,
        name: &str,
    ) -> Option<Binding> {
        modules.find_map(|loaded| {
            let own =
                || (!loaded.is_system()).then(|| loaded.module.symbols_named(name).into_iter().next())?;
            Some(self.of_symbol(loaded, &loaded.module.exported_symbol(name).or_else(own)?))
        })
    }

    fn of_symbol(&self, loaded: &LoadedModule, symbol: &Symbol) -> Binding {
        let address = symbol.address.loaded(loaded.bias);
        let declared = || {
            let position = self.position.as_ref()?;
            position.module.module.declared_type(&symbol.name, position.pc).ok()?
        };
        let data_type = || declared().unwrap_or_else(|| expr::undescribed_data(&symbol.name));
        match symbol.kind {
            SymbolKind::Data => Binding::Value(Value::in_memory(data_type(), address)),
            SymbolKind::ThreadLocal => {
                let symbol = scry_symbols::Variable {
                    name: symbol.name.clone(),
                    // In C's source `errno` is a macro, so no unit declares it.
                    ty: if symbol.name == "errno" { Value::int(self, 0).ty().clone() } else { data_type() },
                    location: Location::thread_local(
                        symbol.address.0,
                        self.target().arch,
                        self.target().byte_order,
                    ),
                    declared_at: None,
                    is_parameter: false,
                    is_artificial: false,
                };
                Binding::Variable(Variable { symbol, module: loaded.range().start, owner: None })
            }
            kind => {
                // An ifunc's symbol is its resolver, whose description is not the function's.
                let is_indirect = kind == SymbolKind::IndirectFunction;
                let function = (!is_indirect && !loaded.is_system())
                    .then(|| loaded.module.function_at(symbol.address))
                    .flatten();
                let subprogram = function
                    .filter(|function| function.entry == symbol.address)
                    .map(|function| function.subprogram.clone());
                let declared_type = subprogram.is_none().then(declared).flatten();
                Binding::Function(Callee { address, subprogram, declared_type, is_indirect })
            }
        }
    }
}
