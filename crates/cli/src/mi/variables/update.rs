//! `-var-update`: what has changed since the client last asked.

use scry_expr_eval::{self as expr, Context, FormatOptions, Value};

use super::{UNBOUNDED_PAGE, Variables, row_options};
use crate::app::App;
use crate::error::Result;
use crate::mi::commands::PrintValues;
use crate::mi::record::Fields;

/// One update of one tree.
struct Pass<'a> {
    cx: &'a mut dyn Context,
    options: FormatOptions,
    values: PrintValues,
    changes: &'a mut Vec<Fields>,
}

impl Variables {
    /// Updates one object, or with `*` every root, or with `@` the floating ones.
    pub(in crate::mi) fn update(
        &mut self,
        app: &mut App,
        name: &str,
        values: PrintValues,
    ) -> Result<Vec<Fields>> {
        let names: Vec<_> = match name {
            "*" | "@" => {
                let roots = self.roots.iter().rev().filter(|root| name == "*" || root.is_floating);
                roots.map(|root| root.name.clone()).filter(|name| !self.all[name].is_frozen).collect()
            }
            _ => vec![name.to_owned()],
        };
        let mut changes = Vec::new();
        for name in names {
            self.update_one(app, &name, values, &mut changes)?;
        }
        Ok(changes)
    }

    fn update_one(
        &mut self,
        app: &mut App,
        name: &str,
        values: PrintValues,
        changes: &mut Vec<Fields>,
    ) -> Result<()> {
        let variable = self.get(name)?;
        if variable
            .thread
            .is_some_and(|thread| app.debugger.thread(thread).is_ok_and(|thread| thread.running))
        {
            return Ok(());
        }
        let root_name = variable.root.clone();
        let Some(root) = self.roots.iter_mut().find(|root| root.name == root_name) else { return Ok(()) };
        let (evaluated, was_in_scope) = (root.evaluate(app), root.in_scope);
        if name == root_name {
            root.in_scope = evaluated.is_some();
        }
        let Some((frame, value)) = evaluated else {
            if was_in_scope && name == root_name {
                let variable = self.get_mut(name)?;
                variable.value = Err(expr::Error::new("The variable is out of scope."));
                let fields =
                    Fields::new().text("name", name).text("in_scope", false).text("type_changed", false);
                changes.push(fields.flag("has_more", false));
            }
            return Ok(());
        };
        let options = row_options(app);
        let pass = &mut Pass { cx: &mut app.debugger.scope(frame)?, options, values, changes };
        let value = if name == root_name { value } else { self.value_from_parent(pass, name)? };
        self.get_mut(name)?.was_assigned |= !was_in_scope;
        self.refresh(pass, name, value)
    }

    fn value_from_parent(&self, pass: &mut Pass, name: &str) -> Result<expr::Result<Value>> {
        let variable = self.get(name)?;
        let parent = self.get(variable.parent.as_deref().unwrap_or(name))?;
        let position =
            parent.children.iter().find(|(_, child)| *child == name).map_or(0, |(&position, _)| position);
        let row = parent.rows(pass.cx, position..position + 1, &pass.options)?.pop();
        Ok(row.map_or_else(|| variable.value.clone(), |row| row.value))
    }

    /// Gives an object its new value, reports how it differs, and does the same for its children.
    fn refresh(&mut self, pass: &mut Pass, name: &str, value: expr::Result<Value>) -> Result<()> {
        let variable = self.get_mut(name)?;
        variable.value = value;
        let look = variable.look(pass.cx, &pass.options);
        let old = std::mem::replace(&mut variable.look, look.clone());
        let differs = std::mem::take(&mut variable.was_assigned) || look.text != old.text;
        let (window, had_all) =
            (variable.update_range.clone(), variable.children.len() as u64 >= old.child_count.max(1));
        // Only the listed children are read, however far apart they are.
        let mut rows = std::collections::HashMap::new();
        for run in Vec::from_iter(variable.children.keys().copied()).chunk_by(|a, b| a + 1 == *b) {
            let found = variable.rows(pass.cx, run[0]..run[0] + run.len() as u64, &pass.options);
            rows.extend(run.iter().copied().zip(found.unwrap_or_default()));
        }

        let (listed, mut kept, mut is_reshaped) =
            (variable.children.clone(), Vec::new(), look.type_name != old.type_name);
        for (position, child) in listed {
            match rows.remove(&position) {
                Some(row) => {
                    // Another variant is live, or a map's entries have moved. A client can only start again.
                    is_reshaped |= row.label != self.get(&child)?.label;
                    kept.push((position, child, row.value));
                }
                None => drop(self.delete(&child, false)?),
            }
        }
        if is_reshaped {
            self.delete(name, true)?;
            kept.clear();
        }
        let mut added = Vec::new();
        if look.view.is_some() && !is_reshaped && (had_all || window.is_some()) {
            let limit = window.as_ref().map_or(UNBOUNDED_PAGE, |window| window.end);
            let range = old.child_count.max(window.as_ref().map_or(0, |window| window.start))
                ..look.child_count.min(limit);
            added = if range.is_empty() { added } else { self.expand(pass.cx, name, range, &pass.options)? };
        }

        let is_resized = look.child_count != old.child_count;
        if differs || is_reshaped || is_resized {
            let variable = self.get(name)?;
            let mut fields = Fields::new()
                .text("name", name)
                .maybe("value", variable.shows_value(pass.values).then_some(&look.text))
                .text("in_scope", true)
                .text("type_changed", is_reshaped)
                .maybe("new_type", is_reshaped.then_some(&look.type_name))
                .maybe("new_num_children", (is_reshaped || is_resized).then_some(look.child_count))
                .and(variable.view_fields())
                .flag("has_more", variable.has_more());
            if !added.is_empty() {
                fields = fields.tuples("new_children", "", self.describe_children(&added, pass.values)?);
            }
            pass.changes.push(fields);
        }
        for (position, child, value) in kept {
            if !self.get(&child)?.is_frozen && window.as_ref().is_none_or(|window| window.contains(&position))
            {
                self.refresh(pass, &child, value)?;
            }
        }
        Ok(())
    }
}
