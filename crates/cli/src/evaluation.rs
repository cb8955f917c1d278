//! Evaluating the expressions that commands take, in the selected frame.

use scry_debugger_core::{LoadAddress, Scope};
use scry_expr_eval::{self as expr, Context, FormatOptions, Value};

use crate::app::App;
use crate::error::{Error, Result};
use crate::output::Style;

impl App {
    /// The program as the selected frame sees it, or with no frame if there is none.
    pub(crate) fn scope(&mut self) -> Result<Scope<'_>> {
        let frame = self.debugger.selected_frame().ok();
        Ok(self.debugger.scope(frame)?)
    }

    pub(crate) fn evaluate(&mut self, text: &str) -> Result<Value> {
        let result = expr::evaluate(&mut self.scope()?, text);
        result.map_err(|error| self.explain(text, &error))
    }

    /// An expression's failure. A person is also shown which part of `text` is at fault.
    pub(crate) fn explain(&self, text: &str, error: &expr::Error) -> Error {
        let parts = error.span().and_then(|span| Some((text.get(..span.start)?, text.get(span)?)));
        match parts {
            _ if error.kind() == expr::ErrorKind::Cancelled => Error::Quit,
            Some((before, part)) if self.is_decorated() && part != text => {
                let carets = "^".repeat(part.chars().count().max(1));
                failure!(
                    "{error}\n  {text}\n  {}{}",
                    " ".repeat(before.chars().count()),
                    Style::Strong.of(carets)
                )
            }
            _ => failure!("{error}"),
        }
    }

    /// Whether a person is reading, on a terminal. Programs that drive a console say theirs is dumb.
    pub(crate) fn is_decorated(&self) -> bool {
        !self.batch && self.out.is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
    }

    /// Whether backtraces and functions' names are shortened.
    pub(crate) fn folds_frames(&self) -> bool {
        self.settings.fold_frames && self.is_decorated()
    }

    pub(crate) fn integer(&mut self, text: &str) -> Result<i64> {
        Ok(self.evaluate(text)?.to_integer(&mut self.scope()?)? as i64)
    }

    pub(crate) fn truth(&mut self, text: &str) -> Result<bool> {
        Ok(self.evaluate(text)?.truth(&mut self.scope()?)?)
    }

    pub(crate) fn address(&mut self, text: &str) -> Result<LoadAddress> {
        Ok(self.evaluate(text)?.to_address(&mut self.scope()?)?)
    }

    pub(crate) fn printf(&mut self, arguments: &str) -> Result<String> {
        Ok(expr::printf(&mut self.scope()?, arguments)?)
    }

    /// The user's print settings, for values shown in `style`.
    pub(crate) fn format_options(&self, style: expr::Style) -> FormatOptions {
        FormatOptions { style, ..self.settings.print.clone() }
    }

    /// Sets a convenience variable to a number, or to void.
    pub(crate) fn set_variable(&mut self, name: &str, number: Option<i64>) -> Result<()> {
        let mut scope = self.debugger.scope(None)?;
        let value = number.map_or_else(Value::void, |number| Value::int(&scope, number));
        Ok(scope.set_dollar(name, value)?)
    }

    /// Sets `$_`, the last address that a command showed.
    pub(crate) fn set_last_address(&mut self, address: LoadAddress) -> Result<()> {
        let mut scope = self.debugger.scope(None)?;
        let value = Value::pointer(&scope, address);
        Ok(scope.set_dollar("_", value)?)
    }
}
