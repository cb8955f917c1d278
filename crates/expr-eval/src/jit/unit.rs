//! One compilation: its functions, the data that they share with the debugger, and their linking.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, Signature, UserFuncName};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use scry_symbols::Type;
use scry_target_api::LoadAddress;

use super::Compiled;
use super::control::Lowering;
use super::machine::{Backend, failed};
use crate::error::{Span, bail};
use crate::ir::{Intrinsic, Node, Routine};
use crate::survey::Survey;
use crate::types::{self, Machine, TypeExt};
use crate::value::storage::SIZE_LIMIT;
use crate::{Context, Result, Value};

const FUNCTION_ALIGNMENT: usize = 64;

/// What a capture is a copy of.
pub(super) enum Source {
    /// A register, or a variable that is not in memory.
    Place(Value),
    Dollar(String),
}

/// A copy in the program of something that lives elsewhere.
pub(super) struct Capture {
    pub source: Source,
    pub ty: Type,
    pub address: LoadAddress,
    /// Its first contents, and one more byte that the code sets when it gives a `$` variable a value.
    pub before: Vec<u8>,
}

/// A way in which the code can give up.
pub(super) struct Failure {
    pub complain: Intrinsic,
    /// Where the code leaves what the message needs.
    pub arguments: Vec<Value>,
    pub span: Option<Span>,
}

/// Where the code leaves its result.
pub(super) enum Outcome {
    Nothing,
    Copy(Value),
    /// The result is an object of the program, and this is its address.
    Pointer(Value),
}

pub(super) struct Unit<'a> {
    pub cx: &'a mut dyn Context,
    pub machine: Machine,
    pub backend: Backend,
    pub survey: &'a Survey,
    pub captures: Vec<Capture>,
    /// The index of each capture, by a name for its source.
    capture_names: HashMap<String, usize>,
    pub failures: Vec<Failure>,
    pub status: LoadAddress,
    /// Cranelift's source locations index this.
    pub spans: Vec<Span>,
    /// What must be written before the run.
    data: Vec<(LoadAddress, Vec<u8>)>,
    /// Each routine, and the pointer through which it is called.
    routines: Vec<(Rc<Routine>, LoadAddress)>,
    /// The pointers to the variadic thunk, and to the function that it is to jump to.
    thunk: Option<(LoadAddress, LoadAddress)>,
    code: Vec<u8>,
    code_spans: Vec<(Range<u64>, Span)>,
}

impl<'a> Unit<'a> {
    pub(super) fn new(cx: &'a mut dyn Context, survey: &'a Survey) -> Result<Self> {
        let machine = cx.machine();
        Ok(Unit {
            backend: Backend::of(machine)?,
            status: cx.allocate(4)?,
            cx,
            machine,
            survey,
            captures: Vec::new(),
            capture_names: HashMap::new(),
            failures: Vec::new(),
            spans: Vec::new(),
            data: Vec::new(),
            routines: Vec::new(),
            thunk: None,
            code: Vec::new(),
            code_spans: Vec::new(),
        })
    }

    /// Room for a `ty` that lasts.
    pub(super) fn room(&mut self, ty: &Type) -> Result<Value> {
        Ok(Value::in_memory(ty.clone(), self.cx.allocate(ty.known_size()?)?))
    }

    pub(super) fn place_bytes(&mut self, bytes: Vec<u8>) -> Result<LoadAddress> {
        let address = self.cx.allocate(bytes.len() as u64)?;
        self.data.push((address, bytes));
        Ok(address)
    }

    /// The index of the capture called `name`, which starts as `value` if that is a `ty`.
    pub(super) fn capture(
        &mut self,
        name: String,
        source: Source,
        value: &Value,
        ty: &Type,
    ) -> Result<usize> {
        if let Some(&index) = self.capture_names.get(&name) {
            if !types::same(&self.captures[index].ty, ty) {
                bail!("Compiled code cannot change the type of {name}.");
            }
            return Ok(index);
        }
        if ty.known_size()? > SIZE_LIMIT {
            bail!("{name} would take more than the limit of {SIZE_LIMIT} bytes.");
        }
        let fits = value.ty().size() == ty.size();
        let mut before = if fits { value.bytes(self.cx)? } else { vec![0; ty.known_size()? as usize] };
        before.push(0);
        let address = self.place_bytes(before.clone())?;
        self.capture_names.insert(name, self.captures.len());
        self.captures.push(Capture { source, ty: ty.clone(), address, before });
        Ok(self.captures.len() - 1)
    }

    /// The pointer through which a routine is called. Asking for it has the routine compiled.
    pub(super) fn routine_pointer(&mut self, routine: &Rc<Routine>) -> Result<LoadAddress> {
        if let Some((_, pointer)) = self.routines.iter().find(|(other, _)| Rc::ptr_eq(other, routine)) {
            return Ok(*pointer);
        }
        let pointer = self.cx.allocate(self.machine.pointer_size())?;
        self.routines.push((Rc::clone(routine), pointer));
        Ok(pointer)
    }

    /// The pointers to the variadic thunk, and to the function that it is to jump to.
    pub(super) fn thunk_pointers(&mut self) -> Result<(LoadAddress, LoadAddress)> {
        let size = self.machine.pointer_size();
        match self.thunk {
            Some(pointers) => Ok(pointers),
            None => Ok(*self.thunk.insert((self.cx.allocate(size)?, self.cx.allocate(size)?))),
        }
    }

    /// Adds a function to the code, and gives its offset.
    fn append(&mut self, code: &[u8]) -> u64 {
        let offset = self.code.len().next_multiple_of(FUNCTION_ALIGNMENT);
        self.code.resize(offset, 0);
        self.code.extend(code);
        offset as u64
    }

    fn compile<T>(
        &mut self,
        signature: Signature,
        body: impl FnOnce(&mut Lowering<'_, 'a>) -> Result<T>,
    ) -> Result<(u64, T)> {
        let mut function = Function::with_name_signature(UserFuncName::default(), signature);
        let mut scratch = FunctionBuilderContext::new();
        let mut lowering = Lowering::new(self, FunctionBuilder::new(&mut function, &mut scratch));
        let answer = body(&mut lowering)?;
        lowering.finish();
        let mut context = cranelift_codegen::Context::for_function(function);
        let compiled = context.compile(&*self.backend.isa, &mut ControlPlane::default());
        let buffer = &compiled.map_err(|error| failed(error.inner))?.buffer;
        if !buffer.relocs().is_empty() {
            bail!("The compiled code would need a run-time library.");
        }
        let offset = self.append(buffer.data());
        for run in buffer.get_srclocs_sorted() {
            let code = offset + u64::from(run.start)..offset + u64::from(run.end);
            self.code_spans.extend(self.spans.get(run.loc.bits() as usize).map(|span| (code, span.clone())));
        }
        Ok((offset, answer))
    }

    /// Compiles `node` and all that it calls, and writes them into the program.
    pub(super) fn finish(mut self, node: &Node) -> Result<Compiled> {
        let signature = Signature::new(self.backend.isa.default_call_conv());
        let (_, outcome) = self.compile(signature, |lowering| lowering.main(node))?;
        let mut links = Vec::new();
        while let Some((routine, pointer)) = self.routines.get(links.len()).cloned() {
            let (offset, ()) =
                self.compile(self.signature_of(&routine), |lowering| lowering.routine(&routine))?;
            links.push((pointer, offset));
        }
        if let Some(((pointer, target), thunk)) = self.thunk.zip(self.backend.variadic_thunk) {
            links.push((pointer, self.append(&thunk(target))));
        }
        let Unit { cx, machine, captures, failures, status, mut data, code, code_spans, .. } = self;
        let start = cx.runner()?.allocate_code(code.len() as u64)?;
        let encode =
            |address: LoadAddress| machine.order.encode(address.0.into(), machine.arch.pointer_size());
        data.extend(links.into_iter().map(|(pointer, offset)| (pointer, encode(start + offset))));
        cx.write_memory(start, &code)?;
        data.iter().try_for_each(|(address, bytes)| cx.write_memory(*address, bytes))?;
        let spans =
            code_spans.into_iter().map(|(code, span)| (start + code.start..start + code.end, span)).collect();
        Ok(Compiled { code: start..start + code.len() as u64, spans, captures, failures, status, outcome })
    }
}
