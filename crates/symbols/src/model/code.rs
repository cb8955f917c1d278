//! Functions, their scopes and their variables.

use std::sync::Arc;

use scry_target_api::FileAddress;

use super::{AddressRange, CompileUnit, Language, Location, SourcePosition, Type, TypeKind};
use crate::names::Component;

/// A function as the source has it, whether its code stands alone or is inlined.
#[derive(Debug)]
pub struct Subprogram {
    /// Its own name, with any template arguments: `push_back`, `max<int>`.
    pub name: String,
    /// Its name after those of the namespaces and classes around it, without parameters.
    pub qualified_name: String,
    /// The names of the namespaces and classes around it, outermost first.
    pub path: Vec<String>,
    /// The linker's name for it, where that differs.
    pub linkage_name: Option<String>,
    /// Its type, of the kind [`TypeKind::Function`].
    pub ty: Type,
    /// The class that it is a member of.
    pub class: Option<Type>,
    /// Where it is written.
    pub declared_at: Option<SourcePosition>,
    /// Its language.
    pub language: Language,
    /// Whether other units can call it.
    pub is_external: bool,
    /// Whether the compiler made it up.
    pub is_artificial: bool,
    /// `path` and `name`, as searches compare them.
    pub(crate) components: Vec<Component<'static>>,
}

impl Subprogram {
    /// The type of its result, which may be void.
    pub(crate) fn return_type(&self) -> Type {
        match self.ty.kind() {
            TypeKind::Function(signature) => signature.result.clone(),
            _ => Type::void(),
        }
    }
}

/// A function's machine code, with everything that was inlined into it.
#[derive(Debug)]
pub struct Function {
    /// What the source says about it.
    pub subprogram: Arc<Subprogram>,
    /// The unit that holds its code.
    pub unit: Arc<CompileUnit>,
    /// Where calls enter it, which need not be its lowest address.
    pub entry: FileAddress,
    /// What its variables' frame offsets count from. See [`Location::evaluate_address`].
    pub frame_base: Location,
    /// Whether the compiler optimised it, as far as the debug information shows.
    pub is_optimized: bool,
    /// The calls that it makes, by return address. Compilers list them only in optimised code.
    pub call_sites: Vec<CallSite>,
    /// Whether `call_sites` lists every tail call.
    pub lists_all_tail_calls: bool,
    /// Its scopes, each after its parent. The first is the body.
    pub(crate) scopes: Vec<Scope>,
}

/// Names a scope within its [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScopeId(pub(crate) usize);

impl ScopeId {
    /// The outermost scope of a function, which holds its parameters.
    pub const BODY: ScopeId = ScopeId(0);
}

/// A function's body, a block or an inlined call.
#[derive(Debug)]
pub struct Scope {
    /// The scope around it. Only the body has none.
    pub parent: Option<ScopeId>,
    /// The scopes directly inside it.
    pub children: Vec<ScopeId>,
    /// Its code, in order of address.
    pub ranges: Vec<AddressRange>,
    /// The call that it stands for, if it is an inlined function's body.
    pub inlined: Option<InlinedCall>,
    /// Its parameters and variables, in the order of the source.
    pub variables: Vec<Variable>,
    /// The types that it defines.
    pub types: Vec<Type>,
    /// The names that it brings in from elsewhere.
    pub imports: Vec<Import>,
}

impl Scope {
    /// Whether the instruction at `address` is in it.
    pub fn contains(&self, address: FileAddress) -> bool {
        self.ranges.iter().any(|range| range.contains(&address))
    }
}

/// A call that the compiler replaced with the callee's code.
#[derive(Debug)]
pub struct InlinedCall {
    /// The function called.
    pub callee: Arc<Subprogram>,
    /// Where the call is written.
    pub called_at: Option<SourcePosition>,
    /// Where its code is entered.
    pub entry: FileAddress,
}

impl Function {
    /// The scope that `id` names.
    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0]
    }

    /// Every scope, each after its parent.
    pub fn scopes(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        self.scopes.iter().enumerate().map(|(index, scope)| (ScopeId(index), scope))
    }

    /// Its code, in order of address. There are several ranges when cold parts were moved away.
    pub fn ranges(&self) -> &[AddressRange] {
        &self.scope(ScopeId::BODY).ranges
    }

    /// Whether the instruction at `address` is in it.
    pub fn contains(&self, address: FileAddress) -> bool {
        self.scope(ScopeId::BODY).contains(address)
    }

    /// The innermost scope at `address`.
    pub fn scope_at(&self, address: FileAddress) -> ScopeId {
        let mut id = ScopeId::BODY;
        while let Some(&child) = self.scope(id).children.iter().find(|&&c| self.scope(c).contains(address)) {
            id = child;
        }
        id
    }

    /// `id` and the scopes around it, out to the body.
    pub fn ancestors(&self, id: ScopeId) -> impl Iterator<Item = ScopeId> + '_ {
        std::iter::successors(Some(id), |&id| self.scope(id).parent)
    }

    /// The inlined calls at `address`, innermost first, and then [`ScopeId::BODY`]: one for each frame.
    pub fn inline_chain(&self, address: FileAddress) -> Vec<ScopeId> {
        self.ancestors(self.scope_at(address)).filter(|&id| self.starts_frame(id)).collect()
    }

    /// The scopes whose variables are visible at `address` in `frame`, which is one of
    /// [`inline_chain`](Self::inline_chain). They come innermost first, and end with `frame`.
    pub fn visible_scopes(&self, address: FileAddress, frame: ScopeId) -> Vec<ScopeId> {
        let mut visible = Vec::new();
        for id in self.ancestors(self.scope_at(address)) {
            visible.push(id);
            if id == frame {
                return visible;
            }
            if self.starts_frame(id) {
                visible.clear();
            }
        }
        vec![frame]
    }

    /// The inlined call or the body that `id` is part of.
    pub fn frame_of(&self, id: ScopeId) -> ScopeId {
        self.ancestors(id).find(|&id| self.starts_frame(id)).unwrap_or(ScopeId::BODY)
    }

    /// The source function that `id` is part of.
    pub fn subprogram_of(&self, id: ScopeId) -> &Arc<Subprogram> {
        self.scope(self.frame_of(id)).inlined.as_ref().map_or(&self.subprogram, |call| &call.callee)
    }

    /// The call that returns to `address`.
    pub fn call_site(&self, address: FileAddress) -> Option<&CallSite> {
        let index = self.call_sites.binary_search_by_key(&address, |site| site.return_address).ok()?;
        Some(&self.call_sites[index])
    }

    fn starts_frame(&self, id: ScopeId) -> bool {
        id == ScopeId::BODY || self.scope(id).inlined.is_some()
    }
}

/// A parameter or a local variable.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name, which is empty for an unnamed parameter or an anonymous union.
    pub name: String,
    /// Its type.
    pub ty: Type,
    /// Where its value is. This also covers constants, and variables that were optimised out.
    pub location: Location,
    /// Where it is declared.
    pub declared_at: Option<SourcePosition>,
    /// Whether it is a parameter.
    pub is_parameter: bool,
    /// Whether the compiler made it up, as it does `this`.
    pub is_artificial: bool,
}

/// A variable or a constant outside any function, or a static member.
#[derive(Clone, Debug)]
pub struct Global {
    /// Its name, type and location.
    pub variable: Variable,
    /// Its name after those of the namespaces and classes around it.
    pub qualified_name: String,
    /// The linker's name for it, where that differs.
    pub linkage_name: Option<String>,
    /// The unit that defines it.
    pub unit: Arc<CompileUnit>,
    /// Whether other units can see it.
    pub is_external: bool,
}

/// A using-directive, a using-declaration or a namespace alias.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The qualified name of what is brought in.
    pub target: String,
    /// The name that it gets. With none, `target` is a namespace and all its names are brought in.
    pub name: Option<String>,
    /// The qualified name of the namespace that it is written in. Empty at the top and in functions.
    pub within: String,
    /// The line that it is written on, or 0.
    pub line: u32,
}

/// A call instruction, or a jump that ends a function with a call.
#[derive(Debug)]
pub struct CallSite {
    /// The address after the instruction.
    pub return_address: FileAddress,
    /// Whether it is a jump, which leaves no frame for the caller.
    pub is_tail_call: bool,
    /// What it calls.
    pub target: CallTarget,
    /// The arguments whose values can still be worked out once the callee has overwritten them.
    pub arguments: Vec<CallArgument>,
}

/// What a [`CallSite`] calls.
#[derive(Debug)]
pub enum CallTarget {
    /// The function with this entry.
    Address(FileAddress),
    /// The function with this linker name, in any module.
    Named(String),
    /// The address that [`Location::evaluate_address`] gives in the caller's frame.
    Computed(Location),
    /// The compiler does not say.
    Unknown,
}

/// Tells the arguments of a call apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArgumentSlot {
    /// It is passed in the register with this DWARF number.
    Register(u16),
    /// It is no longer passed at all, and this number stands for the parameter.
    Removed(u64),
}

/// An argument at a [`CallSite`].
#[derive(Debug)]
pub struct CallArgument {
    /// Which one it is.
    pub slot: ArgumentSlot,
    /// Its value, which [`Location::evaluate_address`] gives in the caller's frame.
    pub value: Location,
}

/// A place to stop, found from a name or a line.
#[derive(Clone, Debug)]
pub struct CodeLocation {
    /// The instruction to stop at, which is past any prologue.
    pub address: FileAddress,
    /// The entry of the function, or of the inlined copy.
    pub entry: FileAddress,
    /// The function's qualified name, or the demangled symbol.
    pub name: String,
    /// The source of the instruction, as `frame` sees it.
    pub position: Option<SourcePosition>,
    /// The function that holds the instruction, if it has debug information.
    pub function: Option<Arc<Function>>,
    /// The body or the inlined call that was meant.
    pub frame: ScopeId,
    /// Whether this is the resolver of an indirect function.
    pub is_indirect: bool,
}

/// What a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NameKind {
    /// A function.
    Function,
    /// A variable or a constant outside any function.
    Variable,
    /// A type.
    Type,
    /// A value of an enumeration.
    Enumerator,
    /// A namespace or a Rust module.
    Namespace,
}
