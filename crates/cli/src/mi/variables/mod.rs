//! Variable objects: expressions that a client names, expands into children, and asks for changes in.
//!
//! A root keeps its expression and the frame that it belongs to. A child keeps only its place among its
//! parent's children, and is found again from the parent's new value at each update. Children exist only
//! once they have been listed, so a million-element vector costs as much as the page that is on screen.

mod look;
mod root;
mod update;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use scry_debugger_core::{FrameId, Language, ThreadNumber};
use scry_expr_eval::{self as expr, Access, Context, FormatOptions, Style, Value, ViewKind};

pub(super) use self::look::Format;
use self::look::{Look, Row};
pub(super) use self::root::Anchor;
use self::root::Root;
use super::commands::PrintValues;
use super::record::Fields;
use crate::app::App;
use crate::error::Result;

/// How many of a view's children a request without bounds gets. `has_more` tells the client of the rest.
const UNBOUNDED_PAGE: u64 = 10_000;

pub(super) struct Variable {
    /// What its client shows it as: a root's expression, a member's name or an index.
    pub label: String,
    /// An expression for it, if there is one.
    pub path: Option<String>,
    pub language: Language,
    pub format: Format,
    pub look: Look,
    /// Only an update that names it changes it.
    pub is_frozen: bool,
    /// The children of a view that an update looks at.
    pub update_range: Option<Range<u64>>,
    value: expr::Result<Value>,
    /// It is `public`, `protected` or `private`, and stands for those members of its parent's value.
    section: Option<Access>,
    is_raw: bool,
    root: String,
    parent: Option<String>,
    thread: Option<ThreadNumber>,
    /// The names of the children that have been listed, by position.
    children: BTreeMap<u64, String>,
    /// The next update reports it whether or not it differs.
    was_assigned: bool,
}

#[derive(Default)]
pub(super) struct Variables {
    all: HashMap<String, Variable>,
    /// Oldest first.
    roots: Vec<Root>,
    unnamed: u64,
}

/// The user's print settings, for one line in a tree.
fn row_options(app: &App) -> FormatOptions {
    FormatOptions { pretty: false, ..app.format_options(Style::Collapsed) }
}

impl Variable {
    fn new(row: Row, root: String, language: Language, thread: Option<ThreadNumber>) -> Variable {
        Variable {
            label: row.label,
            path: row.path,
            value: row.value,
            section: row.section,
            language,
            root,
            thread,
            format: Format::NATURAL,
            look: Look::default(),
            is_frozen: false,
            update_range: None,
            is_raw: false,
            parent: None,
            children: BTreeMap::new(),
            was_assigned: false,
        }
    }

    pub(super) fn is_editable(&self) -> bool {
        self.look.is_simple && self.look.view.is_none() && self.value.as_ref().is_ok_and(Value::is_assignable)
    }

    fn shows_value(&self, values: PrintValues) -> bool {
        values == PrintValues::All
            || values == PrintValues::Simple && (self.look.is_simple || self.look.view.is_some())
    }

    /// The fields that say that its children come from a view. A map's entries are one child each,
    /// named for their keys, so the hint that would make a client pair children up is not given.
    fn view_fields(&self) -> Fields {
        let hint = match self.look.view {
            Some(ViewKind::String) => Some("string"),
            Some(ViewKind::Array) => Some("array"),
            _ => None,
        };
        Fields::new().maybe("displayhint", hint).maybe("dynamic", self.look.view.map(|_| 1))
    }

    fn fields(&self, name: &str, values: PrintValues) -> Fields {
        Fields::new()
            .text("name", name)
            .maybe("exp", self.parent.as_ref().map(|_| &self.label))
            .text("numchild", self.look.child_count)
            .maybe("value", self.shows_value(values).then_some(&self.look.text))
            .maybe("type", self.section.is_none().then_some(&self.look.type_name))
            .maybe("thread-id", self.thread.map(|thread| thread.0))
            .maybe("frozen", self.is_frozen.then_some(1))
            .and(self.view_fields())
    }

    /// Whether a view has children past those that the client has asked for.
    fn has_more(&self) -> bool {
        let listed = self.children.last_key_value().map_or(0, |(last, _)| last + 1);
        self.look.view.is_some() && listed < self.look.child_count
    }
}

impl Variables {
    pub(super) fn get(&self, name: &str) -> Result<&Variable> {
        self.all.get(name).ok_or_else(|| failure!("Variable object not found"))
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Result<&mut Variable> {
        self.all.get_mut(name).ok_or_else(|| failure!("Variable object not found"))
    }

    /// The frame that a variable is read in now, and the settings to show it with.
    fn surroundings(&self, app: &mut App, name: &str) -> Result<(Option<FrameId>, FormatOptions)> {
        let root = &self.get(name)?.root;
        let frame =
            self.roots.iter().find(|each| each.name == *root).and_then(|root| root.frame(app).flatten());
        Ok((frame, row_options(app)))
    }

    pub(super) fn create(
        &mut self,
        app: &mut App,
        name: Option<String>,
        anchor: Anchor,
        expression: &str,
    ) -> Result<Fields> {
        let name = name.unwrap_or_else(|| {
            self.unnamed += 1;
            format!("var{}", self.unnamed)
        });
        if self.all.contains_key(&name) {
            bail!("Duplicate variable object name");
        }
        let (root, frame, value) = Root::new(app, name.clone(), anchor, expression)?;
        let options = row_options(app);
        let scope = &mut app.debugger.scope(frame)?;
        let row = Row {
            name: name.clone(),
            label: expression.to_owned(),
            path: Some(expression.to_owned()),
            value,
            section: None,
        };
        let mut variable = Variable::new(row, name.clone(), scope.language(), root.thread());
        if variable.value.is_err() {
            variable.look.type_name = expr::whatis(scope, expression)?;
        }
        variable.look = variable.look(scope, &options);
        let fields = variable.fields(&name, PrintValues::All).flag("has_more", variable.has_more());
        self.roots.push(root);
        self.all.insert(name, variable);
        Ok(fields)
    }

    /// Returns how many objects are gone.
    pub(super) fn delete(&mut self, name: &str, only_children: bool) -> Result<usize> {
        let variable = self.get_mut(name)?;
        let mut doomed: Vec<_> = std::mem::take(&mut variable.children).into_values().collect();
        if !only_children {
            if let Some(parent) = variable.parent.clone() {
                self.get_mut(&parent)?.children.retain(|_, child| child != name);
            }
            self.roots.retain(|root| root.name != name);
            doomed.push(name.to_owned());
        }
        let mut count = 0;
        while let Some(name) = doomed.pop() {
            doomed.extend(
                self.all.remove(&name).into_iter().flat_map(|variable| variable.children.into_values()),
            );
            count += 1;
        }
        Ok(count)
    }

    /// Makes objects for those of the children in `range` that have none, and gives all their names.
    fn expand(
        &mut self,
        cx: &mut dyn Context,
        name: &str,
        range: Range<u64>,
        options: &FormatOptions,
    ) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (position, row) in (range.start..).zip(self.get(name)?.rows(cx, range, options)?) {
            let parent = self.get(name)?;
            let child_name = match parent.children.get(&position) {
                Some(existing) => existing.clone(),
                None => {
                    let mut child_name = format!("{name}.{}", row.name);
                    if self.all.contains_key(&child_name) {
                        child_name += &format!("_{position}");
                    }
                    let mut child = Variable::new(row, parent.root.clone(), parent.language, parent.thread);
                    (child.parent, child.is_raw) =
                        (Some(name.to_owned()), child.section.is_some() && parent.is_raw);
                    child.look = child.look(cx, options);
                    self.all.insert(child_name.clone(), child);
                    self.get_mut(name)?.children.insert(position, child_name.clone());
                    child_name
                }
            };
            names.push(child_name);
        }
        Ok(names)
    }

    fn describe_children(&self, names: &[String], values: PrintValues) -> Result<Vec<Fields>> {
        names.iter().map(|name| Ok(self.get(name)?.fields(name, values))).collect()
    }

    pub(super) fn list_children(
        &mut self,
        app: &mut App,
        name: &str,
        range: Option<Range<u64>>,
        values: PrintValues,
    ) -> Result<Fields> {
        let (frame, options) = self.surroundings(app, name)?;
        let Look { child_count, view, .. } = self.get(name)?.look;
        let range = range.unwrap_or(0..if view.is_some() { UNBOUNDED_PAGE } else { child_count });
        let (start, end) = (range.start.min(child_count), range.end.min(child_count));
        let names = self.expand(&mut app.debugger.scope(frame)?, name, start..end.max(start), &options)?;
        let hint = (view == Some(ViewKind::Array)).then_some("array");
        let mut fields = Fields::new().text("numchild", names.len()).maybe("displayhint", hint);
        if !names.is_empty() {
            fields = fields.tuples("children", "child", self.describe_children(&names, values)?);
        }
        Ok(fields.flag("has_more", end < child_count))
    }

    /// A variable's value now, in another format.
    pub(super) fn text_as(&self, app: &mut App, name: &str, format: Format) -> Result<String> {
        let (frame, options) = self.surroundings(app, name)?;
        Ok(self.get(name)?.text(&mut app.debugger.scope(frame)?, format, &options))
    }

    pub(super) fn assign(&mut self, app: &mut App, name: &str, expression: &str) -> Result<String> {
        let (frame, options) = self.surroundings(app, name)?;
        let variable = self.get_mut(name)?;
        let (Ok(place), true) = (&variable.value, variable.is_editable()) else {
            bail!("-var-assign: Variable object is not editable");
        };
        let scope = &mut app.debugger.scope(frame)?;
        variable.value = Ok(place.assign(scope, expression)?);
        let before = std::mem::take(&mut variable.look.text);
        variable.look = variable.look(scope, &options);
        variable.was_assigned |= variable.look.text != before;
        Ok(variable.look.text.clone())
    }

    pub(super) fn set_raw(&mut self, app: &mut App, name: &str, is_raw: bool) -> Result<()> {
        let (frame, options) = self.surroundings(app, name)?;
        self.delete(name, true)?;
        let variable = self.get_mut(name)?;
        variable.is_raw = is_raw;
        variable.look = variable.look(&mut app.debugger.scope(frame)?, &options);
        Ok(())
    }
}
