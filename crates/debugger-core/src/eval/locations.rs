//! Finds variables in frames, and the values that parameters had on entry.

use std::rc::Rc;

use scry_expr_eval::{self as expr, ErrorKind, Value, Variable};
use scry_symbols::{
    ArgumentSlot, CallTarget, LocationContext, ScopeId, SimpleLocation, TypeKind, Unavailable,
};
use scry_target_api::{FileAddress, LoadAddress};

use super::Scope;
use super::linkage::thread_local_offset;
use crate::stack::Frame;
use crate::target::{LoadedModule, Target};
use crate::{FrameId, FrameKind, ThreadNumber};

/// How many callers in a row may be asked for an entry value.
const CALLER_LIMIT: usize = 16;
/// How many functions are searched for a tail call that leads back to the first.
const TAIL_CALL_LIMIT: usize = 64;

/// What a location can ask of a module and of one of its frames.
struct Locator<'a> {
    target: &'a mut Target,
    module: LoadedModule,
    thread: Option<ThreadNumber>,
    /// The frame and its level.
    frame: Option<(Rc<Frame>, usize)>,
    /// How many entry values are waiting on this one.
    depth: usize,
}

fn other(why: impl ToString) -> Unavailable {
    Unavailable::Other(why.to_string())
}

/// Whether `pc` is the entry of an optimised function, and `variable` a parameter whose place is in the
/// frame that it has yet to make. gcc describes structures so, and a breakpoint there skips no prologue.
pub(crate) fn is_yet_to_be_stored(variable: &Variable, pc: FileAddress) -> bool {
    let Variable { symbol, owner: Some((function, ScopeId::BODY)), .. } = variable else { return false };
    symbol.is_parameter
        && function.is_optimized
        && function.entry == pc
        && matches!(symbol.location.simple(Some(pc)), Some(SimpleLocation::FrameOffset(..0)))
}

impl Locator<'_> {
    fn frame(&self) -> Result<(ThreadNumber, Rc<Frame>, usize), Unavailable> {
        let (thread, (frame, level)) =
            self.thread.zip(self.frame.clone()).ok_or_else(|| other("No frame selected."))?;
        Ok((thread, frame, level))
    }

    /// Whether the function at `entry` may have jumped back to itself, with other arguments than its caller's.
    fn may_reenter(&self, entry: LoadAddress) -> bool {
        let mut reached = vec![entry];
        for index in 0..TAIL_CALL_LIMIT {
            let Some(&from) = reached.get(index) else { return false };
            let Some(loaded) = self.target.modules.at(from).filter(|loaded| loaded.is(&self.module)) else {
                continue;
            };
            let Some(function) = loaded.module.function_at(from.in_file(loaded.bias)) else { continue };
            for site in function.call_sites.iter().filter(|site| site.is_tail_call) {
                match self.target.fixed_target(loaded, site) {
                    Some(to) if to == entry => return true,
                    Some(to) if !reached.contains(&to) => reached.push(to),
                    _ => {}
                }
            }
        }
        true
    }
}

impl LocationContext for Locator<'_> {
    fn load_bias(&mut self) -> u64 {
        self.module.bias
    }

    fn read_memory(&mut self, address: LoadAddress, buffer: &mut [u8]) -> Result<(), Unavailable> {
        self.target.read_exact(address, buffer).map_err(|_| Unavailable::Memory(address))
    }

    fn pc(&mut self) -> Option<FileAddress> {
        self.frame.as_ref()?.0.file_pc()
    }

    fn register(&mut self, number: u16) -> Result<Vec<u8>, Unavailable> {
        let (thread, frame, _) = self.frame()?;
        let register = self.target.description().map_err(other)?.dwarf_part(number);
        let (register, part) =
            register.ok_or_else(|| other(format!("The target has no DWARF register {number}.")))?;
        let mut bytes = self.target.frame_register(thread, &frame.machine, register).map_err(other)?;
        // gcc ends a location before any call that may overwrite it, so one that goes on is in a register
        // that this call is known to leave alone. clang's locations say nothing of the kind.
        // Nor do gcc's on Windows, where it may count a `nop` as part of the call and end the location there.
        let from_gcc = frame.function().is_some_and(|function| function.unit.producer.starts_with("GNU"))
            && self.module.module.os() != scry_target_api::Os::Windows;
        let mut inner = if from_gcc && frame.kind != FrameKind::TailCall { frame.machine.index } else { 0 };
        while bytes.is_none() && inner > 0 {
            inner -= 1;
            let callee =
                self.target.machine_frame(thread, inner).map_err(other)?.ok_or(Unavailable::OptimizedOut)?;
            bytes = self.target.frame_register(thread, &callee, register).map_err(other)?;
        }
        let bytes = bytes.ok_or(Unavailable::OptimizedOut)?;
        Ok(bytes.into_iter().take(part.end).skip(part.start).collect())
    }

    fn frame_base(&mut self) -> Result<LoadAddress, Unavailable> {
        let (_, frame, _) = self.frame()?;
        let function =
            frame.function().filter(|_| self.depth < CALLER_LIMIT).ok_or(Unavailable::OptimizedOut)?;
        // A corrupt frame base may refer to itself.
        self.depth += 1;
        let base = function.frame_base.evaluate_address(self);
        self.depth -= 1;
        base.map(LoadAddress)
    }

    fn cfa(&mut self) -> Result<LoadAddress, Unavailable> {
        self.frame()?.1.machine.cfa.ok_or(Unavailable::OptimizedOut)
    }

    fn thread_local(&mut self, offset: u64) -> Result<LoadAddress, Unavailable> {
        let thread = self
            .thread
            .ok_or_else(|| other("Cannot find a thread-local variable without a stopped thread."))?;
        if self.module.module.os() == scry_target_api::Os::Darwin {
            return self.target.darwin_thread_local(thread, &self.module, FileAddress(offset)).map_err(other);
        }
        let offset = thread_local_offset(&self.module, offset)
            .ok_or_else(|| other("The variable's offset lies outside its module's thread-local storage."))?;
        Ok(self.target.thread_local_block(thread, &self.module).map_err(other)? + offset)
    }

    fn entry_value(&mut self, slot: ArgumentSlot) -> Result<u64, Unavailable> {
        const GONE: Unavailable = Unavailable::OptimizedOut;
        let (thread, frame, level) = self.frame()?;
        let entry = frame
            .code
            .entry
            .filter(|&entry| self.depth < CALLER_LIMIT && !self.may_reenter(entry))
            .ok_or(GONE)?;
        let level = level + frame.inline_depth + 1;
        let caller = self.target.frame(thread, level).ok().flatten().ok_or(GONE)?;
        let (module, function) = caller.module().zip(caller.function()).ok_or(GONE)?;
        let site = function.call_site(caller.machine.pc.in_file(module.bias)).ok_or(GONE)?;
        let frame = Some((caller.clone(), level));
        let mut outer = Locator {
            target: self.target,
            module: module.clone(),
            thread: self.thread,
            frame,
            depth: self.depth + 1,
        };
        let called = match &site.target {
            CallTarget::Computed(address) => address.evaluate_address(&mut outer).ok().map(LoadAddress),
            _ => outer.target.fixed_target(module, site),
        };
        // If the call went elsewhere, a tail call led here and its arguments are not these.
        let argument =
            site.arguments.iter().find(|argument| argument.slot == slot).filter(|_| called == Some(entry));
        argument.ok_or(GONE)?.value.evaluate_address(&mut outer).map_err(|_| GONE)
    }
}

impl Scope<'_> {
    /// The innermost frame, from this one outwards, that holds a local. It is `None` for a static one.
    fn frame_holding(&mut self, variable: &Variable) -> expr::Result<Option<(Rc<Frame>, usize)>> {
        let Some((function, _)) = variable.owner.as_ref().filter(|_| variable.lives_in_frame()) else {
            return Ok(None);
        };
        let Some(FrameId { thread, level: first, .. }) = self.frame else {
            return Err(expr::Error::of_kind(ErrorKind::Unavailable, "No frame selected."));
        };
        for level in first.. {
            let Some(frame) = self.debugger.target.frame(thread, level)? else { break };
            let in_module = frame.module().is_some_and(|loaded| loaded.range().contains(&variable.module));
            if in_module && frame.function().is_some_and(|running| running.entry == function.entry) {
                return Ok(Some((frame, level)));
            }
        }
        let message =
            format!("No frame is currently executing in block {}.", function.subprogram.qualified_name);
        Err(expr::Error::of_kind(ErrorKind::Unavailable, message))
    }

    fn locator(&mut self, variable: &Variable) -> expr::Result<Locator<'_>> {
        let frame = self.frame_holding(variable)?;
        let target = &mut self.debugger.target;
        let unloaded = || {
            expr::Error::new(format!(
                "The module that holds \"{}\" is no longer loaded.",
                variable.symbol.name
            ))
        };
        let module = target.modules.at(variable.module).ok_or_else(unloaded)?.clone();
        Ok(Locator { target, module, thread: self.frame.map(|frame| frame.thread), frame, depth: 0 })
    }

    pub(super) fn locate(&mut self, variable: &Variable) -> expr::Result<Value> {
        let (description, level) = (self.description.clone(), self.frame.map(|frame| frame.level));
        if let Some(location) = self.linked_static_thread_local(variable) {
            let symbol = scry_symbols::Variable { location, ..variable.symbol.clone() };
            return self.locate(&Variable { symbol, module: variable.module, owner: None });
        }
        if let Some(live) = self.shared_thread_local(variable)? {
            return self.locate(&live);
        }
        if let Some(value) = self.shared_static(variable) {
            return Ok(value);
        }
        let mut locator = self.locator(variable)?;
        if locator.pc().is_some_and(|pc| is_yet_to_be_stored(variable, pc)) {
            let is_here = locator.frame.is_some_and(|(_, holder)| Some(holder) == level);
            let bias = locator.module.bias;
            let received = is_here.then(|| self.received(variable, bias)).flatten();
            return Ok(received.unwrap_or_else(|| {
                Value::unavailable(variable.symbol.ty.clone(), Unavailable::OptimizedOut)
            }));
        }
        let value = Value::locate(&mut locator, &description, &variable.symbol.ty, &variable.symbol.location);
        // Registers are written through this frame, so those of another must not be assigned to.
        let elsewhere = locator.frame.is_some_and(|(_, holder)| Some(holder) != level);
        if elsewhere && value.address().is_none() { value.frozen(self) } else { Ok(value) }
    }

    /// A parameter from where the caller put it.
    fn received(&mut self, parameter: &Variable, bias: u64) -> Option<Value> {
        let (function, _) = parameter.owner.as_ref()?;
        let all = || function.scope(ScopeId::BODY).variables.iter().filter(|it| it.is_parameter);
        let index = all().position(|it| it.name == parameter.symbol.name)?;
        let types: Vec<_> = all().map(|it| it.ty.clone()).collect();
        // A parameter with no name may have no description either.
        if !matches!(function.subprogram.ty.kind(), TypeKind::Function(it) if it.parameters.len() == types.len())
        {
            return None;
        }
        let code = self.debugger.code_at(function.entry.loaded(bias));
        expr::received_argument(self, &code, &types, index)
    }

    pub(super) fn value_at_entry(&mut self, parameter: &Variable) -> expr::Result<Value> {
        let symbol = &parameter.symbol;
        let entry = parameter.owner.as_ref().map(|(function, _)| function.entry);
        let bits = match symbol.location.simple(entry) {
            Some(SimpleLocation::Register(number)) if symbol.ty.size() <= Some(8) => {
                self.locator(parameter)?.entry_value(ArgumentSlot::Register(number))
            }
            _ => Err(Unavailable::OptimizedOut),
        };
        Ok(match bits {
            Ok(bits) => Value::from_bits(self, symbol.ty.clone(), bits.into()),
            Err(reason) => Value::unavailable(symbol.ty.clone(), reason),
        })
    }
}
