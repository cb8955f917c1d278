//! The program, as one frame sees it.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use scry_symbols::{Function, Language, ScopeId, SimpleLocation, SourceFile, Subprogram, Type};
use scry_target_api::{LoadAddress, RegisterId, TargetDescription};

use crate::{Machine, Nature, Result, Runner, Value};

/// Where to look for a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach<'a> {
    /// In the blocks around the current instruction, innermost first.
    Local,
    /// In the classes and namespaces around the current function, innermost first.
    Enclosing,
    /// The same, in the modules that are too costly to search until all else has failed.
    Remaining,
    /// From the outermost namespace only, as `::name` asks.
    Global,
    /// In the source file or function of this name.
    Within(&'a str),
    /// Among all functions, whatever they are members of.
    Functions,
    /// Among the linker's names.
    Linker,
}

/// The keyword before a type's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// `struct` or `class`.
    Struct,
    /// `union`.
    Union,
    /// `enum`.
    Enum,
}

/// What a name stands for.
#[derive(Clone, Debug)]
pub enum Binding {
    /// A variable whose place depends on the frame or the thread.
    Variable(Variable),
    /// An object at a fixed address, or a constant.
    Value(Value),
    /// A function.
    Function(Callee),
}

/// A variable whose place depends on the frame or the thread.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name, type and location.
    pub symbol: scry_symbols::Variable,
    /// An address in the module that describes it.
    pub module: LoadAddress,
    /// For a local, its function, and the body or inlined call that it belongs to.
    pub owner: Option<(Arc<Function>, ScopeId)>,
}

impl Variable {
    /// Whether it belongs to one call of its function, as a static one does not.
    pub fn lives_in_frame(&self) -> bool {
        let location = self.symbol.location.simple(None);
        self.owner.is_some()
            && !matches!(location, Some(SimpleLocation::Static(_) | SimpleLocation::ThreadLocal(_)))
    }
}

/// A function that has code of its own.
#[derive(Clone, Debug)]
pub struct Callee {
    /// Where it is entered.
    pub address: LoadAddress,
    /// What the debug information says of it.
    pub subprogram: Option<Arc<Subprogram>>,
    /// For a function with no such description, the type with which its callers declare it.
    pub declared_type: Option<Type>,
    /// Whether this is an ifunc's resolver, which returns the function to call.
    pub is_indirect: bool,
}

/// Everything that the evaluator knows of the program comes through this trait.
pub trait Context {
    /// The registers of the machine that the program is for.
    fn target(&self) -> &TargetDescription;

    /// How the program uses that machine.
    fn machine(&self) -> Machine;

    /// What a pointer to the function at `code` holds. That is `code`, but with bit 0 set for Thumb.
    fn function_pointer(&mut self, code: LoadAddress) -> LoadAddress;

    /// The language that expressions are written in.
    fn language(&self) -> Language;

    /// Whether the user wants the evaluation to end.
    fn cancelled(&self) -> bool;

    /// Reads up to the first byte that cannot be read, and returns how many it read.
    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> usize;

    /// Whether the target is a dump that leaves out most memory.
    fn omits_memory(&self) -> bool;

    /// What reading `address` may do.
    fn nature(&self, address: LoadAddress) -> Nature;

    /// Writes all of `bytes`.
    fn write_memory(&mut self, address: LoadAddress, bytes: &[u8]) -> Result<()>;

    /// Finds room in the program for a string literal or a temporary, aligned for any type.
    /// The program may keep the address, so the room is never reused.
    fn allocate(&mut self, size: u64) -> Result<LoadAddress>;

    /// The frame's thread, to run code in.
    fn runner(&mut self) -> Result<&mut dyn Runner>;

    /// Starts noting what `read_memory` is asked for.
    fn trace_reads(&mut self);

    /// Stops noting, and gives the notes.
    fn take_reads(&mut self) -> Vec<Range<LoadAddress>>;

    /// A register as this frame sees it, or `None` if a callee did not save it.
    fn read_register(&mut self, register: RegisterId) -> Result<Option<Vec<u8>>>;

    /// Changes a register for this frame.
    fn write_register(&mut self, register: RegisterId, bytes: &[u8]) -> Result<()>;

    /// What a name stands for: one variable or constant, or a function's overloads.
    fn lookup(&mut self, name: &str, reach: Reach<'_>) -> Result<Vec<Binding>>;

    /// The type that a name stands for here. A leading `::` anchors the name.
    fn lookup_type(&mut self, name: &str, tag: Option<Tag>) -> Result<Option<Type>>;

    /// Every instance of the class template `name`.
    fn template_instances(&mut self, name: &str) -> Result<Vec<Type>>;

    /// The definition of a type that one module only declares.
    fn complete_type(&mut self, declaration: &Type) -> Option<Type>;

    /// The type of the Rust vtable at `address`.
    fn vtable_type(&mut self, address: LoadAddress) -> Option<Type>;

    /// The class of the member function whose code is at `address`.
    fn class_of_code(&mut self, address: LoadAddress) -> Option<Type>;

    /// The class called `name` in the module that holds `vtable`, unless several are.
    fn only_class(&mut self, vtable: LoadAddress, name: &str) -> Option<Type>;

    /// Whether a function of this name has code only where it was inlined, or in copies that take other arguments.
    fn is_optimized_away(&mut self, name: &str) -> bool;

    /// The lines of a source file, if it can be found.
    fn source_lines(&mut self, file: &SourceFile) -> Option<Vec<String>>;

    /// The source files of the frame's module, but for those of Rust's own library.
    fn own_source_files(&self) -> Vec<Arc<SourceFile>>;

    /// As much of a source file's path as the user wants to see.
    fn file_name<'a>(&self, file: &'a SourceFile) -> &'a Path;

    /// The names of the locals in scope.
    fn local_names(&self) -> Vec<String>;

    /// Names outside any function that `name` might be a slip for. This can be slow.
    fn near_names(&mut self, name: &str) -> Vec<String>;

    /// A variable's value now.
    fn variable_value(&mut self, variable: &Variable) -> Result<Value>;

    /// The value that a parameter had when its function was entered.
    fn entry_value(&mut self, parameter: &Variable) -> Result<Value>;

    /// The demangled symbol that covers `address`, and how far into it that is.
    fn symbol_at(&mut self, address: LoadAddress) -> Option<(String, u64)>;

    /// The name of the function `level` frames out from this one, or `None` past the end of the stack.
    fn caller_name(&mut self, level: usize) -> Result<Option<String>>;

    /// The future of each frame, in any thread, of the function that polls an `async` body. `None` where unknown.
    fn futures_polled_by(&mut self, function: &str) -> Vec<Option<LoadAddress>>;

    /// The name that the source gives a function whose path has a numbered `impl` block.
    fn method_name(&mut self, function: &str) -> Option<String>;

    /// The line at which the function that polls an `async` body first awaits a future of this type.
    fn await_site(&mut self, function: &str, awaited: &Type) -> Option<scry_symbols::SourcePosition>;

    /// A history entry or a convenience variable, named without its first `$`. One never set is void.
    fn dollar(&mut self, name: &str) -> Result<Value>;

    /// Sets a convenience variable.
    fn set_dollar(&mut self, name: &str, value: Value) -> Result<()>;
}
