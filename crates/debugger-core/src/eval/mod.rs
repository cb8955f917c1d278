//! What an expression sees from a frame: the engine's side of the evaluator's [`Context`].

mod dollars;
mod linkage;
mod locations;
mod names;
mod position;
mod thread_local;
mod type_names;

use std::cell::OnceCell;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use scry_expr_eval::{self as expr, Binding, Context, Machine, Reach, Tag, Value, Variable};
use scry_symbols::{Language, SourceFile, Type};
use scry_target_api::{Arch, LoadAddress, Os, RegisterId, TargetDescription};

pub(crate) use self::dollars::State;
pub(crate) use self::linkage::interposable_name;
pub(crate) use self::locations::is_yet_to_be_stored;
use self::position::Position;
pub(crate) use self::thread_local::unallocated;
use crate::stack::Frame;
use crate::target::LoadedModule;

use crate::{Debugger, Error, FrameId, Result, arch};

/// The names of variables that the source does not have. rustc gives every `async` body the last one.
const UNLISTED: [&str; 2] = ["", "_task_context"];

/// The program as seen from one frame, from one instruction, or from nowhere in particular.
///
/// Pass it to the functions of `scry_expr_eval`.
pub struct Scope<'a> {
    pub(crate) debugger: &'a mut Debugger,
    pub(crate) frame: Option<FrameId>,
    position: Option<Position>,
    description: Arc<TargetDescription>,
    machine: Machine,
    language: OnceCell<Language>,
    /// The memory that has been read, while that is being noted.
    reads: Option<Vec<Range<LoadAddress>>>,
}

impl From<Error> for expr::Error {
    fn from(error: Error) -> expr::Error {
        match error {
            Error::Expression(error) => error,
            Error::Target(error) => error.into(),
            Error::Symbols(error) => error.into(),
            other => expr::Error::new(other.to_string()),
        }
    }
}

impl Debugger {
    /// The view from a frame, or with `None` of the globals alone.
    pub fn scope(&mut self, frame: Option<FrameId>) -> Result<Scope<'_>> {
        let position =
            frame.map(|id| self.frame(id)).transpose()?.and_then(|frame| Position::of_frame(&frame));
        Ok(Scope::new(self, frame, position))
    }

    /// The view from an instruction that no thread need be at: enough to compile, but not to read locals.
    pub fn scope_at(&mut self, address: LoadAddress) -> Result<Scope<'_>> {
        let code = self.target.code_at(address);
        let position = code.module.clone().map(|module| {
            let pc = address.in_file(module.bias);
            // Where an inlined call starts, the user may mean its caller's variables.
            let function = code.function.clone().map(|function| {
                let scopes = function.ancestors(function.scope_at(pc)).collect();
                (function, scopes)
            });
            Position { module, pc, function }
        });
        Ok(Scope::new(self, None, position))
    }

    /// The process's machine, or with no process the usual one for the program's file.
    pub(crate) fn machine(&mut self) -> Arc<TargetDescription> {
        if let Ok(description) = self.target.description() {
            return description;
        }
        let (arch, byte_order) = (self.target.arch().unwrap_or(Arch::X86_64), self.target.byte_order());
        self.eval.usual_machine.take_if(|machine| machine.arch != arch);
        let usual = || match arch::of(arch) {
            Ok(architecture) => (architecture.usual_registers)().into(),
            Err(_) => {
                Arc::new(TargetDescription { arch, os: Os::Unknown, byte_order, registers: Vec::new() })
            }
        };
        self.eval.usual_machine.get_or_insert_with(usual).clone()
    }
}

impl<'a> Scope<'a> {
    fn new(debugger: &'a mut Debugger, frame: Option<FrameId>, position: Option<Position>) -> Self {
        debugger.run.calls.take_back_stack();
        Scope {
            description: debugger.machine(),
            machine: debugger.target.machine(),
            debugger,
            frame,
            position,
            language: OnceCell::new(),
            reads: None,
        }
    }

    /// The frame's local variables, innermost block first. Those that others hide are included.
    pub fn locals(&mut self) -> Vec<(String, expr::Result<Value>)> {
        self.listed(false)
    }

    /// The frame's parameters.
    pub fn arguments(&mut self) -> Vec<(String, expr::Result<Value>)> {
        self.listed(true)
    }

    /// The frame's first parameter that has no name.
    pub(crate) fn unnamed_parameter(&mut self) -> Option<expr::Result<Value>> {
        let position = self.position.as_ref()?;
        let (symbol, scope) = position.variables().find(|(it, _)| it.is_parameter && it.name.is_empty())?;
        let variable = position.bind(symbol, scope);
        Some(self.variable_value(&variable))
    }

    fn listed(&mut self, parameters: bool) -> Vec<(String, expr::Result<Value>)> {
        let Some(position) = &self.position else { return Vec::new() };
        let wanted = position.variables().filter(|(symbol, _)| {
            symbol.is_parameter == parameters && !UNLISTED.contains(&symbol.name.as_str())
        });
        let variables: Vec<_> = wanted.map(|(symbol, scope)| position.bind(symbol, scope)).collect();
        variables
            .into_iter()
            .map(|variable| (variable.symbol.name.clone(), self.variable_value(&variable)))
            .collect()
    }

    /// The frame as it is now. Writes and calls make the engine unwind afresh, so it is not kept.
    fn current_frame(&mut self) -> expr::Result<(FrameId, Rc<Frame>)> {
        let id =
            self.frame.ok_or_else(|| expr::Error::of_kind(expr::ErrorKind::Unavailable, "No registers."))?;
        Ok((id, self.debugger.frame(id)?))
    }

    /// The language of the program's main function.
    fn program_language(&self) -> Language {
        let Some(program) = self.debugger.target.modules.executable() else { return Language::C };
        let main = program.module.symbols_named("main").into_iter().next();
        match main.and_then(|main| program.module.unit_at(main.address)) {
            Some(unit) => unit.language,
            None if program.module.main_function_name().is_some_and(|name| name.contains("::")) => {
                Language::Rust
            }
            None => Language::C,
        }
    }
}

impl Context for Scope<'_> {
    fn target(&self) -> &TargetDescription {
        &self.description
    }

    fn machine(&self) -> Machine {
        self.machine
    }

    fn function_pointer(&mut self, code: LoadAddress) -> LoadAddress {
        self.debugger.target.function_pointer(code)
    }

    fn language(&self) -> Language {
        *self.language.get_or_init(|| {
            let own = self.position.as_ref().and_then(Position::subprogram).map(|function| function.language);
            self.debugger.eval.language.or(own).unwrap_or_else(|| self.program_language())
        })
    }

    fn cancelled(&self) -> bool {
        self.debugger.interrupter.is_interrupted()
    }

    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> usize {
        let count = self.debugger.target.read(address, buffer).unwrap_or(0);
        if let Some(reads) = &mut self.reads {
            reads.push(address..address + count as u64);
        }
        count
    }

    fn omits_memory(&self) -> bool {
        self.debugger.target.omits_memory()
    }

    fn nature(&self, address: LoadAddress) -> expr::Nature {
        self.debugger.target.nature(address)
    }

    fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> expr::Result<()> {
        Ok(self.debugger.write_memory(address, bytes)?)
    }

    fn allocate(&mut self, size: u64) -> expr::Result<LoadAddress> {
        self.allocate_data(size)
    }

    fn runner(&mut self) -> expr::Result<&mut dyn expr::Runner> {
        self.calling_thread()?;
        Ok(self)
    }

    fn trace_reads(&mut self) {
        self.reads = Some(Vec::new());
    }

    fn take_reads(&mut self) -> Vec<Range<LoadAddress>> {
        self.reads.take().unwrap_or_default()
    }

    fn read_register(&mut self, register: RegisterId) -> expr::Result<Option<Vec<u8>>> {
        let (id, frame) = self.current_frame()?;
        Ok(self.debugger.target.frame_register(id.thread, &frame.machine, register)?)
    }

    fn write_register(&mut self, register: RegisterId, bytes: &[u8]) -> expr::Result<()> {
        let (id, frame) = self.current_frame()?;
        self.debugger.target.set_frame_register(id.thread, &frame.machine, register, bytes)?;
        self.debugger.refresh_watched_values();
        Ok(())
    }

    fn lookup(&mut self, name: &str, reach: Reach<'_>) -> expr::Result<Vec<Binding>> {
        let mut found = self.bindings(name, reach)?;
        if found.is_empty() && matches!(reach, Reach::Enclosing | Reach::Global) {
            found.extend(self.debugger.peripheral_value(name).map(Binding::Value));
        }
        Ok(found)
    }

    fn lookup_type(&mut self, name: &str, tag: Option<Tag>) -> expr::Result<Option<Type>> {
        self.type_named(name, tag)
    }

    fn template_instances(&mut self, name: &str) -> expr::Result<Vec<Type>> {
        let each = self.modules_for(name).0.into_iter().map(|loaded| loaded.module.find_types(name));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn complete_type(&mut self, declaration: &Type) -> Option<Type> {
        let (likely, others) = self.modules_for(declaration.name()?);
        likely.iter().chain(&others).find_map(|loaded| loaded.module.find_definition(declaration).ok()?)
    }

    fn vtable_type(&mut self, address: LoadAddress) -> Option<Type> {
        let loaded = self.debugger.target.modules.at(address)?;
        let vtable = loaded.module.global_at(address.in_file(loaded.bias)).ok()??;
        Some(vtable.variable.ty.clone())
    }

    fn class_of_code(&mut self, address: LoadAddress) -> Option<Type> {
        let loaded = self.debugger.target.modules.at(address)?;
        loaded.module.function_at(address.in_file(loaded.bias))?.subprogram.class.clone()
    }

    fn only_class(&mut self, vtable: LoadAddress, name: &str) -> Option<Type> {
        let LoadedModule { module, bias, .. } = self.debugger.target.modules.at(vtable)?;
        // A second vtable of this name may be from a unit with no debug information.
        let symbol = module.symbol_at(vtable.in_file(*bias))?;
        let mut classes = module.find_types(&format!("::{name}")).ok()?;
        classes.pop().filter(|_| classes.is_empty() && module.symbols_named(&symbol.name).len() == 1)
    }

    fn is_optimized_away(&mut self, name: &str) -> bool {
        let Some(Position { module: loaded, .. }) = &self.position else { return false };
        let query = format!("::{name}");
        loaded.module.find_callable(&query).is_ok_and(|found| found.is_empty())
            && loaded.module.find_functions(&query).is_ok_and(|found| !found.is_empty())
    }

    fn source_lines(&mut self, file: &SourceFile) -> Option<Vec<String>> {
        let text = self.debugger.source_text(file).ok()?;
        (1..=text.line_count()).map(|number| text.line(number).map(str::to_owned)).collect()
    }

    fn own_source_files(&self) -> Vec<Arc<SourceFile>> {
        let Some(Position { module: loaded, .. }) = &self.position else { return Vec::new() };
        let mut files = loaded.module.source_files();
        files.retain(|file| !file.path.starts_with("/rustc") && !file.path.starts_with("/rust/deps"));
        files
    }

    fn file_name<'a>(&self, file: &'a SourceFile) -> &'a Path {
        self.debugger.settings.file_names.of(file)
    }

    fn local_names(&self) -> Vec<String> {
        self.position.iter().flat_map(Position::variables).map(|(symbol, _)| symbol.name.clone()).collect()
    }

    fn near_names(&mut self, name: &str) -> Vec<String> {
        self.similar_names(name)
    }

    fn variable_value(&mut self, variable: &Variable) -> expr::Result<Value> {
        self.locate(variable)
    }

    fn entry_value(&mut self, parameter: &Variable) -> expr::Result<Value> {
        self.value_at_entry(parameter)
    }

    fn symbol_at(&mut self, address: LoadAddress) -> Option<(String, u64)> {
        self.debugger.target.symbol_offset(address).map(|symbol| (symbol.name, symbol.offset))
    }

    fn caller_name(&mut self, level: usize) -> expr::Result<Option<String>> {
        let (id, _) = self.current_frame()?;
        let frame = self.debugger.target.frame(id.thread, id.level.saturating_add(level))?;
        Ok(frame.map(|frame| frame.name().map(ToString::to_string).unwrap_or_default()))
    }

    fn futures_polled_by(&mut self, function: &str) -> Vec<Option<LoadAddress>> {
        self.debugger.futures_polled_by(function).unwrap_or_else(|_| vec![None])
    }

    fn method_name(&mut self, function: &str) -> Option<String> {
        self.debugger.method_name(function)
    }

    fn await_site(&mut self, function: &str, awaited: &Type) -> Option<scry_symbols::SourcePosition> {
        self.debugger.await_site(function, awaited)
    }

    fn dollar(&mut self, name: &str) -> expr::Result<Value> {
        self.dollar_value(name)
    }

    fn set_dollar(&mut self, name: &str, value: Value) -> expr::Result<()> {
        self.debugger.eval.variables.insert(name.to_owned(), value);
        Ok(())
    }
}
