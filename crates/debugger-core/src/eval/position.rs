//! The names that a function makes visible at one of its instructions.

use std::sync::Arc;

use scry_expr_eval::{Binding, Variable};
use scry_symbols::{Function, ScopeId, Subprogram, TemplateArgument, Type, TypeKind};
use scry_target_api::FileAddress;

use crate::stack::Frame;
use crate::target::LoadedModule;

/// The instruction whose names are visible.
#[derive(Clone)]
pub(super) struct Position {
    pub module: LoadedModule,
    pub pc: FileAddress,
    /// The function there, and its scopes that are visible, innermost first.
    pub function: Option<(Arc<Function>, Vec<ScopeId>)>,
}

impl Position {
    pub(super) fn of_frame(frame: &Frame) -> Option<Position> {
        let pc = frame.file_pc()?;
        let function =
            frame.function().map(|function| (function.clone(), function.visible_scopes(pc, frame.scope())));
        Some(Position { module: frame.module()?.clone(), pc, function })
    }

    /// The source function that the innermost scope belongs to.
    pub(super) fn subprogram(&self) -> Option<&Arc<Subprogram>> {
        let (function, scopes) = self.function.as_ref()?;
        Some(function.subprogram_of(*scopes.first()?))
    }

    /// The parameters and locals in scope, innermost block first.
    pub(super) fn variables(&self) -> impl Iterator<Item = (&scry_symbols::Variable, ScopeId)> {
        let blocks = self
            .function
            .iter()
            .flat_map(|(function, scopes)| scopes.iter().map(|&id| (function.scope(id), id)));
        blocks.flat_map(|(block, id)| block.variables.iter().map(move |variable| (variable, id)))
    }

    pub(super) fn bind(&self, symbol: &scry_symbols::Variable, scope: ScopeId) -> Variable {
        let owner = self.function.as_ref().map(|(function, _)| (function.clone(), function.frame_of(scope)));
        Variable { symbol: symbol.clone(), module: self.pc.loaded(self.module.bias), owner }
    }

    pub(super) fn local(&self, name: &str) -> Option<Binding> {
        let (symbol, scope) = self.variables().find(|(symbol, _)| symbol.name == name)?;
        Some(Binding::Variable(self.bind(symbol, scope)))
    }

    /// Rust's `Self`. A trait's method is not filed under its type, so there it is the type of `self`.
    pub(super) fn self_type(&self) -> Option<Type> {
        self.subprogram()?.class.clone().or_else(|| {
            let (receiver, _) = self.variables().find(|(symbol, _)| symbol.name == "self")?;
            Some(
                if let TypeKind::Pointer(target) = receiver.ty.kind() { target } else { &receiver.ty }
                    .clone(),
            )
        })
    }

    /// What the function, or else its class, was instantiated with for the template parameter `name`.
    pub(super) fn template_argument(&self, name: &str) -> Option<&TemplateArgument> {
        let function = self.subprogram()?;
        let TypeKind::Function(signature) = function.ty.kind() else { return None };
        let of_class = function.class.iter().flat_map(|class| &class.members().template_arguments);
        signature.template_arguments.iter().chain(of_class).find(|argument| argument.name == name)
    }

    pub(super) fn blocks(&self) -> impl Iterator<Item = &scry_symbols::Scope> {
        self.function.iter().flat_map(|(function, scopes)| scopes.iter().map(|&id| function.scope(id)))
    }

    pub(super) fn local_types(&self) -> impl Iterator<Item = &Type> {
        self.blocks().flat_map(|block| &block.types)
    }
}
