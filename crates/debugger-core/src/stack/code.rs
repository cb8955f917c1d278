//! What the symbols say about one instruction.

use std::rc::Rc;
use std::sync::Arc;

use scry_symbols::{Function, Language, ScopeId, SourcePosition};
use scry_target_api::LoadAddress;

use crate::target::{LoadedModule, Role, Target};

/// An instruction's module, function and lines.
pub(crate) struct Code {
    pub module: Option<LoadedModule>,
    /// The function that holds it, if there is debug information.
    pub function: Option<Arc<Function>>,
    /// Where that function or, failing it, the symbol that covers the instruction is entered.
    pub entry: Option<LoadAddress>,
    /// Where its row of the line table starts.
    pub line_start: Option<LoadAddress>,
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
            function: None,
            entry: None,
            line_start: None,
            levels: vec![nameless],
            is_main: false,
        };
        if let Some(loaded) = self.modules.at(pc) {
            code.describe(loaded, pc);
            code.is_main = loaded.role == Role::Executable && code.is_named_main(loaded);
        }
        let code = Rc::new(code);
        self.modules.unwinding.code.insert(pc, Rc::clone(&code));
        code
    }
}

impl Code {
    fn describe(&mut self, loaded: &LoadedModule, pc: LoadAddress) {
        let (module, pc) = (&loaded.module, pc.in_file(loaded.bias));
        self.module = Some(loaded.clone());
        self.function = module.function_at(pc);
        let row = module.line_at(pc);
        self.line_start = row.as_ref().map(|row| row.range.start.loaded(loaded.bias));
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
            let name = (!name.is_empty()).then(|| name.as_str().into());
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
