//! A Rust `async fn` only makes a future. What the user wrote in it runs when that is polled.

use scry_target_api::FileAddress;

use super::Module;
use crate::names::{ASYNC_BODY, split};
use crate::{CodeLocation, Function, Language, Result, SourcePosition, Variable};

fn makes_future(location: &CodeLocation) -> bool {
    location.function.as_ref().is_some_and(|function| {
        let result = function.subprogram_of(location.frame).return_type();
        result.name().is_some_and(|name| name.starts_with("{async_fn_env#"))
    })
}

/// Whether `address` is in the loop that polls what an `.await` on this line waits for.
pub(super) fn resumes_await(function: &Function, address: FileAddress, at: &SourcePosition) -> bool {
    let is_awaited = |it: &Variable| {
        it.name == "__awaitee" && it.declared_at.as_ref().is_some_and(|own| own.line == at.line)
    };
    function.unit.language == Language::Rust
        && function
            .ancestors(function.scope_at(address))
            .any(|id| function.scope(id).variables.iter().any(is_awaited))
}

impl Module {
    /// Puts the bodies of the `async fn`s called `query` in the place of the functions that were `found`.
    pub(super) fn with_async_bodies(
        &self,
        query: &str,
        mut found: Vec<CodeLocation>,
    ) -> Result<Vec<CodeLocation>> {
        // Optimisation often leaves nothing of the function itself.
        let may_be_gone = || found.is_empty() && !self.symbols_named("rust_eh_personality").is_empty();
        let is_body = split(query).last().is_some_and(|name| name.starts_with('{'));
        if is_body || !found.iter().any(makes_future) && !may_be_gone() {
            return Ok(found);
        }
        let bodies = self.find_functions(&format!("{query}{ASYNC_BODY}"))?;
        let starts: Vec<_> = bodies.into_iter().filter_map(|body| self.first_statement(body)).collect();
        if !starts.is_empty() {
            found.retain(|location| !makes_future(location));
            found.extend(starts);
        }
        Ok(found)
    }

    /// The body's entry is passed at every poll, and its first statement only once.
    fn first_statement(&self, body: CodeLocation) -> Option<CodeLocation> {
        let function = body.function.as_ref()?;
        let heading = function.subprogram_of(body.frame).declared_at.as_ref()?;
        let rows = function.scope(body.frame).ranges.iter().flat_map(|range| self.lines_in(range.clone()));
        let own = rows.filter(|row| {
            row.is_statement
                && row.position.file.path == heading.file.path
                && row.position.line > heading.line
                && function.frame_of(function.scope_at(row.range.start)) == body.frame
        });
        let first = own.min_by_key(|row| {
            (row.position.line, resumes_await(function, row.range.start, &row.position), row.range.start)
        })?;
        Some(CodeLocation { address: first.range.start, position: Some(first.position), ..body })
    }
}
