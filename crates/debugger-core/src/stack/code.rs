//! What the symbols say about one instruction.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::{Function, Language, ScopeId, SourcePosition, source_name};
use scry_target_api::LoadAddress;

use crate::arch;
use crate::target::{LoadedModule, Role, Target};

/// An instruction's module, function and lines.
pub(crate) struct Code {
    pub module: Option<LoadedModule>,
    /// The name of the module that holds it, if that one's file is missing.
    pub unread_module: Option<Arc<Path>>,
    /// The function that holds it, if there is debug information.
    pub function: Option<Arc<Function>>,
    /// Where that function or, failing it, the symbol that covers the instruction is entered.
    pub entry: Option<LoadAddress>,
    /// Whether a statement starts at the very address that was asked about.
    pub starts_statement: bool,
    /// The function, and then each call inlined here, going inwards. Never empty.
    pub levels: Vec<Level>,
    /// Whether the function is where the user's program starts.
    pub is_main: bool,
}

/// One source function that an instruction is part of.
pub(crate) struct Level {
    pub scope: ScopeId,
    pub name: Option<Arc<str>>,
    /// The instruction's line or, if something is inlined here, the line of that call.
    pub position: Option<SourcePosition>,
}

impl Target {
    /// The symbols of the instruction that covers `pc`.
    pub(crate) fn code_at(&mut self, pc: LoadAddress) -> Rc<Code> {
        if let Some(code) = self.modules.unwinding.code.get(&pc) {
            return Rc::clone(code);
        }
        let nameless = Level { scope: ScopeId::BODY, name: None, position: None };
        let mut code = Code {
            module: None,
            unread_module: self.modules.unread_at(pc).map(|unread| unread.path.clone()),
            function: None,
            entry: None,
            starts_statement: false,
            levels: vec![nameless],
            is_main: false,
        };
        if let Some(loaded) = self.modules.at(pc) {
            code.describe(loaded, pc);
            code.is_main = loaded.role == Role::Executable && code.is_named_main(loaded);
        }
        code.starts_statement = code.starts_statement && !self.resumes_line(pc);
        let code = Rc::new(code);
        self.modules.unwinding.code.insert(pc, Rc::clone(&code));
        code
    }

    /// Whether `pc` follows a call made by the same line, where compilers may start another row.
    fn resumes_line(&mut self, pc: LoadAddress) -> bool {
        let line = |pc: LoadAddress| {
            let loaded = self.modules.at(pc)?;
            loaded.module.line_at(pc.in_file(loaded.bias)).map(|row| (row.position.file, row.position.line))
        };
        line(pc - 1) == line(pc)
            && self.arch().and_then(arch::of).is_ok_and(|arch| self.is_return_address(arch, pc))
    }
}

impl Code {
    fn describe(&mut self, loaded: &LoadedModule, pc: LoadAddress) {
        let (module, pc) = (&loaded.module, pc.in_file(loaded.bias));
        self.module = Some(loaded.clone());
        self.function = module.function_at(pc);
        let row = module.line_at(pc);
        self.starts_statement = row.as_ref().is_some_and(|row| row.is_statement && row.range.start == pc);
        let known = |position: Option<SourcePosition>| position.filter(|position| position.line != 0);
        let mut position = known(row.map(|row| row.position));

        let Some(function) = &self.function else {
            let symbol = module.symbol_at(pc);
            self.entry = symbol.as_ref().map(|symbol| symbol.address.loaded(loaded.bias));
            let name = symbol.map(|symbol| symbol.display_name().into());
            self.levels = vec![Level { scope: ScopeId::BODY, name, position }];
            return;
        };
        self.entry = Some(function.entry.loaded(loaded.bias));
        let level = |scope| {
            let call = function.scope(scope).inlined.as_ref().and_then(|call| call.called_at.clone());
            let name = &function.subprogram_of(scope).qualified_name;
            let name = (!name.is_empty()).then(|| source_name(name).into());
            Level { scope, name, position: std::mem::replace(&mut position, known(call)) }
        };
        self.levels = function.inline_chain(pc).into_iter().map(level).collect();
        self.levels.reverse();
    }

    fn is_named_main(&self, loaded: &LoadedModule) -> bool {
        let Some(name) = self.levels[0].name.as_deref() else { return false };
        let is_rust =
            self.function.as_ref().is_some_and(|function| function.subprogram.language == Language::Rust);
        name == "main"
            || (is_rust
                && name.ends_with("::main")
                && loaded.module.main_function_name().as_deref() == Some(name))
    }
}
