//! Chooses the instructions that a jump may overwrite.
//!
//! A jump is often longer than the instruction at a breakpoint. Taking the next ones too is safe only if
//! control can reach them by no other way, so the whole function is searched for such ways.

use std::collections::HashSet;
use std::rc::Rc;

use scry_symbols::{Function, Language};
use scry_target_api::LoadAddress;

use crate::arch::{Displaced, Exclusive, Patching};
use crate::target::LoadedModule;
use crate::{Debugger, Flow};

/// A table is read until this many entries in a row lead nowhere. Its name may be that of an entry
/// before its first.
const MOST_MISSES: usize = 16;
const LONGEST_TABLE: u64 = 1 << 16;

/// Every address in a function that control may come to other than from the instruction before, and
/// perhaps some more.
pub(super) type Entries = HashSet<LoadAddress>;

impl Debugger {
    /// The instructions that make room for a jump at `address`, if there are such.
    pub(super) fn displaceable(&mut self, rules: &Patching, address: LoadAddress) -> Option<Vec<Displaced>> {
        let loaded = self.target.modules.at(address)?.clone();
        let function = loaded.module.function_at(address.in_file(loaded.bias))?;
        let code = |at: LoadAddress| loaded.module.bytes_at(at.in_file(loaded.bias));
        let start = address + (rules.landing_mark)(code(address)?);
        if self.is_in_atomic_sequence(rules, start) {
            return None;
        }
        let decoder = self.target.decoder().ok()?;
        let (mut displaced, mut at) = (Vec::<Displaced>::new(), start);
        while at - start < rules.jump_length {
            let decoded = decoder.decode(code(at)?, at)?;
            let bytes = code(at)?[..decoded.length as usize].to_vec();
            // What follows a call is returned to, and what follows a jump is reached from elsewhere.
            let falls_in = displaced
                .last()
                .is_none_or(|last| matches!(last.decoded.flow, Flow::Other | Flow::ConditionalJump));
            let is_private = at == address
                || falls_in
                    && function.contains(at.in_file(loaded.bias))
                    && !self.has_trap_at(at)
                    && !self.entries(rules, &loaded, &function)?.contains(&at);
            if !is_private || !(rules.can_displace)(&bytes, &decoded) {
                return None;
            }
            let length = decoded.length;
            displaced.push(Displaced { address: at, bytes, decoded });
            at = at + length;
        }
        Some(displaced)
    }

    /// Code may be laid out in any order, so either end of a sequence is enough to go by.
    fn is_in_atomic_sequence(&mut self, rules: &Patching, address: LoadAddress) -> bool {
        let distances = (0..rules.atomic_span).step_by(rules.jump_length as usize);
        let mut end_at = |at| self.target.static_instruction(at)?.exclusive;
        distances.clone().find_map(|distance| end_at(address - distance)) == Some(Exclusive::Load)
            || distances.clone().find_map(|distance| end_at(address + distance)) == Some(Exclusive::Store)
    }

    /// Whether there is a trap at `address`, or will be once the program runs.
    fn has_trap_at(&self, address: LoadAddress) -> bool {
        if self.target.is_live() {
            return self.run.traps.contains(address);
        }
        let mut locations = self.breakpoints().filter(|it| it.options.enabled).flat_map(|it| &it.locations);
        locations.any(|location| location.enabled && location.place.address == address)
    }

    fn entries(
        &mut self,
        rules: &Patching,
        loaded: &LoadedModule,
        function: &Function,
    ) -> Option<Rc<Entries>> {
        let key = function.entry.loaded(loaded.bias);
        if !self.run.conditions.entries.contains_key(&key) {
            let entries = self.find_entries_of(rules, loaded, function).map(Rc::new);
            self.run.conditions.entries.insert(key, entries);
        }
        self.run.conditions.entries[&key].clone()
    }

    fn find_entries_of(
        &mut self,
        rules: &Patching,
        loaded: &LoadedModule,
        function: &Function,
    ) -> Option<Entries> {
        if function.unit.language == Language::Assembly {
            return None;
        }
        let decoder = self.target.decoder().ok()?;
        let (mut entries, mut named, mut jumps_indirectly) = (Entries::new(), HashSet::new(), false);
        for range in function.ranges() {
            let pads = loaded.module.landing_pads(range.start)?;
            entries.extend(pads.into_iter().chain([range.start]).map(|pad| pad.loaded(loaded.bias)));
            let mut code = loaded.module.bytes_at(range.start)?.get(..(range.end - range.start) as usize)?;
            let mut at = range.start.loaded(loaded.bias);
            while !code.is_empty() {
                let decoded = decoder.decode(code, at)?;
                let bytes = code.split_off(..decoded.length as usize)?;
                entries.extend(decoded.target);
                named.extend(decoded.reference.into_iter().chain((rules.embedded_address)(bytes)));
                jumps_indirectly |= decoded.flow == Flow::IndirectJump;
                at = at + decoded.length;
            }
        }
        let is_inside = |address: &LoadAddress| function.contains(address.in_file(loaded.bias));
        let named = named.into_iter().filter(|address| loaded.range().contains(address));
        let (labels, tables): (Vec<_>, Vec<_>) = named.partition(is_inside);
        if jumps_indirectly {
            for table in tables {
                // An entry is an address, or a distance from the table or from a label.
                let bases: Vec<_> = labels.iter().copied().chain([table]).collect();
                self.read_table(table, 8, &mut entries, |entry| vec![LoadAddress(entry)], is_inside);
                let relative = |entry: u64| bases.iter().map(|&base| base + entry as i32 as u64).collect();
                self.read_table(table, 4, &mut entries, relative, is_inside);
            }
        }
        entries.extend(labels);
        Some(entries)
    }

    fn read_table(
        &mut self,
        table: LoadAddress,
        width: usize,
        entries: &mut Entries,
        meanings: impl Fn(u64) -> Vec<LoadAddress>,
        is_inside: impl Fn(&LoadAddress) -> bool,
    ) {
        let mut misses = 0;
        for index in 0..LONGEST_TABLE {
            let Ok(entry) = self.target.read_integer(table + index * width as u64, width) else { return };
            // Runs of zeros are data, though a table's lone zero means its base, which is noted anyway.
            let targets: Vec<_> =
                meanings(entry).into_iter().filter(|target| entry != 0 && is_inside(target)).collect();
            misses = if targets.is_empty() { misses + 1 } else { 0 };
            entries.extend(targets);
            if misses > MOST_MISSES {
                return;
            }
        }
    }
}
