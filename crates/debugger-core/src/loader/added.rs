//! Symbol files that the user adds, for code that no loader announces: a bootloader, say.

use std::path::Path;

use scry_target_api::LoadAddress;

use crate::target::{LoadedModule, Role};
use crate::{Debugger, Error, Result};

impl Debugger {
    /// Adds a file's symbols, `offset` bytes from where they were linked. If `sections` give some of its
    /// sections' addresses, they decide the offset.
    pub fn add_symbol_file(
        &mut self,
        path: &Path,
        offset: u64,
        sections: &[(&str, LoadAddress)],
    ) -> Result<()> {
        let path = crate::loader::absolute(path)?;
        let module = self.open_module(&path)?;
        let mut bias = None;
        for &(name, address) in sections {
            let section = module.sections().iter().find(|section| section.name == name);
            let section =
                section.ok_or_else(|| Error::Other(format!("{} has no section {name}.", path.display())))?;
            let moved = address.0.wrapping_sub(section.range.start.0);
            if *bias.get_or_insert(moved) != moved {
                return Err(Error::Other(format!(
                    "{name} is out of step: a file's sections can only move together."
                )));
            }
        }
        let bias = bias.unwrap_or(offset);
        let added = LoadedModule { module, bias, path: path.into(), link_map: None, role: Role::Added };
        self.remove_modules(|loaded| {
            (loaded.role, &loaded.path, loaded.bias) == (Role::Added, &added.path, bias)
        });
        self.add_modules(vec![added]);
        Ok(())
    }

    /// Takes out the added files that have this path.
    pub fn remove_symbol_file(&mut self, path: &Path) -> Result<()> {
        let path = crate::loader::absolute(path)?;
        self.remove_added(|loaded| *loaded.path == path)
    }

    /// Takes out the added files that hold this address.
    pub fn remove_symbol_file_at(&mut self, address: LoadAddress) -> Result<()> {
        self.remove_added(|loaded| loaded.module.contains(address.in_file(loaded.bias)))
    }

    fn remove_added(&mut self, unwanted: impl Fn(&LoadedModule) -> bool) -> Result<()> {
        let removed = self.remove_modules(|loaded| loaded.role == Role::Added && unwanted(loaded));
        if removed.is_empty() { Err(Error::other("No symbol file found")) } else { Ok(()) }
    }
}
