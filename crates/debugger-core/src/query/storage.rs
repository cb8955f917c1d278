//! Where variables and functions are kept.

use std::ops::Range;

use scry_symbols::{Location, SimpleLocation, Variable};
use scry_target_api::LoadAddress;

use crate::target::LoadedModule;
use crate::{Debugger, Error, Result};

/// Where something is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// It is a function with this entry.
    Function(LoadAddress),
    /// Only the linker knows it, at this address.
    Undescribed(LoadAddress),
    /// At a fixed address.
    Static(LoadAddress),
    /// At this offset in its module's thread-local storage.
    ThreadLocal(u64),
    /// In this register.
    Register(String),
    /// At an offset from this register.
    RegisterOffset(String, i64),
    /// At an offset from its function's frame base.
    FrameOffset(i64),
    /// In a different place for each of these ranges of code.
    Varying(Vec<(Range<LoadAddress>, Storage)>),
    /// It is a constant, in several pieces, or worked out from other values.
    Computed,
    /// Nowhere.
    OptimizedOut,
}

/// A variable, and where it is kept.
#[derive(Clone, Debug)]
pub struct StoredName {
    /// Its name.
    pub name: String,
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Where it is kept.
    pub storage: Storage,
}

impl Debugger {
    /// The local variables and parameters that are visible at `address`, innermost first.
    pub fn variables_at(&self, address: LoadAddress) -> Vec<StoredName> {
        let Some(loaded) = self.target.modules.at(address) else { return Vec::new() };
        let pc = address.in_file(loaded.bias);
        let Some(function) = loaded.module.function_at(pc) else { return Vec::new() };
        let scopes = function.visible_scopes(pc, function.frame_of(function.scope_at(pc)));
        let stored = |variable: &Variable| StoredName {
            name: variable.name.clone(),
            size: variable.ty.size(),
            storage: self.storage(loaded, &variable.location),
        };
        scopes
            .into_iter()
            .flat_map(|id| &function.scope(id).variables)
            .filter(|variable| !variable.name.is_empty())
            .map(stored)
            .collect()
    }

    /// Where the variable or function called `name` is kept, as seen from the code at `address`.
    pub fn storage_of(&self, name: &str, address: Option<LoadAddress>) -> Result<Storage> {
        let locals = address.map(|address| self.variables_at(address)).unwrap_or_default();
        if let Some(local) = locals.into_iter().find(|local| local.name == name) {
            return Ok(local.storage);
        }
        let unit = address.and_then(|address| self.unit_at(address));
        let found = self.search_own_first(|loaded| {
            let mut globals = loaded.module.find_globals(name)?;
            globals.sort_by_key(|global| Some(&global.unit) != unit.as_ref());
            let variables = globals.iter().map(|global| self.storage(loaded, &global.variable.location));
            let functions = loaded
                .module
                .find_callable(name)?
                .into_iter()
                .map(|found| Storage::Function(found.entry.loaded(loaded.bias)));
            let others = loaded
                .module
                .symbols_named(name)
                .into_iter()
                .map(|found| Storage::Undescribed(found.address.loaded(loaded.bias)));
            Ok(variables.chain(functions).chain(others).collect())
        })?;
        found
            .into_iter()
            .next()
            .ok_or_else(|| Error::Other(format!("No symbol \"{name}\" in current context.")))
    }

    fn storage(&self, loaded: &LoadedModule, location: &Location) -> Storage {
        let register = |number: u16| {
            let description = self.target.likely_description().ok();
            let name = description.and_then(|target| target.dwarf_name(number));
            name.unwrap_or_else(|| format!("dwarf{number}"))
        };
        let at = |pc| match location.simple(pc) {
            Some(SimpleLocation::Static(address)) => Storage::Static(address.loaded(loaded.bias)),
            Some(SimpleLocation::ThreadLocal(offset)) => Storage::ThreadLocal(
                loaded.module.descriptor_offset(scry_target_api::FileAddress(offset)).unwrap_or(offset),
            ),
            Some(SimpleLocation::Register(number)) => Storage::Register(register(number)),
            Some(SimpleLocation::RegisterOffset(number, offset)) => {
                Storage::RegisterOffset(register(number), offset)
            }
            Some(SimpleLocation::FrameOffset(offset) | SimpleLocation::CfaOffset(offset)) => {
                Storage::FrameOffset(offset)
            }
            None if location.is_absent() => Storage::OptimizedOut,
            None => Storage::Computed,
        };
        match location.ranges() {
            Some(ranges) => Storage::Varying(
                ranges.iter().map(|range| (loaded.loaded(range), at(Some(range.start)))).collect(),
            ),
            None => at(None),
        }
    }
}
