//! Calls a function of the program with values, and gives back a value.

use scry_symbols::Type;
use scry_target_api::{Arch, LoadAddress};

use super::call::Data;
use super::cpp::{Special, find_special};
use super::shape::{Form, Rules};
use super::{Call, Code, Layout, Prototype, Shape, convention};
use crate::error::bail;
use crate::ownership::owns_resources;
use crate::types::{TypeExt, completed, spelled};
use crate::{Context, Ending, Result, Value};

/// A value for a parameter.
pub(crate) struct Argument {
    pub value: Value,
    /// Whether it was made for this call, so that the callee may have it.
    pub is_temporary: bool,
}

/// How a function is to be called.
pub(crate) struct Plan {
    pub layout: Layout,
    pub arguments: Vec<Shape>,
    pub result: Shape,
    rules: Rules,
}

impl Plan {
    /// Whether something of this shape has an identity, so that copying its bytes would not do.
    pub(crate) fn is_object(&self, shape: &Shape) -> bool {
        self.rules != Rules::Rust && matches!(shape.form, Form::Reference)
    }

    /// Whether the callee would free what an argument of this type owns.
    pub(crate) fn consumes(&self, cx: &mut dyn Context, ty: &Type) -> bool {
        self.rules == Rules::Rust && owns_resources(cx, ty)
    }
}

/// Plans a call of `code`, as a function of type `function`, for a result of type `result`.
pub(crate) fn plan(
    cx: &mut dyn Context,
    code: &Code,
    function: &Type,
    arguments: &[Type],
    result: &Type,
) -> Result<Plan> {
    let (machine, signature) = (cx.machine(), function.signature());
    let (rules, has_this) = (code.rules(cx, function), signature.is_some_and(|it| it.has_this));
    let arguments: Vec<_> = arguments.iter().map(|ty| Shape::of(cx, ty, rules)).collect::<Result<_>>()?;
    let result = Shape::of_result(cx, result, rules, has_this)?;
    let call = Prototype {
        named: signature.filter(|it| it.is_variadic && it.is_prototyped).map(|it| it.parameters.len()),
        is_this_first: has_this && rules == Rules::Microsoft,
        ..Prototype::new(&arguments, &result)
    };
    let layout = convention(machine)?.lay_out(call)?;
    if !code.is_callable(cx, call, &layout) {
        let name = name_of(cx, code.address);
        bail!("Cannot call {name}: the optimiser has changed its parameters or its result.");
    }
    if matches!(machine.arch, Arch::Arm | Arch::Aarch64) {
        // An alignment that was asked for a member counts, and one asked for the whole does not.
        let realigned: Vec<_> = arguments
            .iter()
            .map(|shape| Shape { natural_alignment: shape.alignment, ..shape.clone() })
            .collect();
        if convention(machine)?.lay_out(Prototype { arguments: &realigned, ..call })? != layout {
            bail!("Where this over-aligned structure goes depends on how its alignment was declared.");
        }
    }
    Ok(Plan { layout, arguments, result, rules })
}

fn name_of(cx: &mut dyn Context, address: LoadAddress) -> String {
    match cx.symbol_at(address) {
        Some((name, 0)) => name,
        _ => format!("the function at {address}"),
    }
}

pub(crate) fn invoke(
    cx: &mut dyn Context,
    function: &Value,
    arguments: &[Argument],
    result: &Type,
) -> Result<Value> {
    let address = function.address_in_memory()?;
    let code = cx.runner()?.code_at(address)?;
    let (types, result): (Vec<_>, _) =
        (arguments.iter().map(|it| it.value.ty().clone()).collect(), completed(cx, result));
    let plan = plan(cx, &code, function.ty(), &types, &result)?;

    let (mut data, mut copies) = (Vec::new(), Vec::new());
    for (Argument { value, is_temporary }, shape) in arguments.iter().zip(&plan.arguments) {
        if !is_temporary && plan.consumes(cx, value.ty()) {
            bail!("The call would move a `{}' that the program still owns.", spelled(value.ty()));
        }
        data.push(match plan.is_object(shape) {
            true if *is_temporary => Data::At(value.address_in_memory()?),
            true => Data::At(copy_object(cx, value, shape, &mut copies)?),
            false => Data::Bytes(value.with_type(completed(cx, value.ty())).bytes(cx)?),
        });
    }
    // An object may point into itself, so it is built where it can stay.
    let home = plan.is_object(&plan.result).then(|| cx.allocate(plan.result.size)).transpose()?;
    let call = Call {
        function: code.address,
        convention: convention(cx.machine())?,
        arguments: data,
        result: home.map_or_else(|| Data::Bytes(vec![0; plan.result.size as usize]), Data::At),
        layout: plan.layout,
        own_code: address..address,
    };
    let bytes = run(cx, &call, address)?;
    // By Microsoft's rules the callee has destroyed them.
    for (destructor, copy) in copies.into_iter().filter(|_| plan.rules != Rules::Microsoft) {
        run_member(cx, destructor, &[copy.0])?;
    }
    Ok(home.map_or_else(
        || Value::from_bytes(result.clone(), bytes),
        |home| Value::in_memory(result.clone(), home),
    ))
}

/// Makes a parameter by the class's copy constructor. Its destructor, if there is one, goes in `copies`.
fn copy_object(
    cx: &mut dyn Context,
    original: &Value,
    shape: &Shape,
    copies: &mut Vec<(LoadAddress, LoadAddress)>,
) -> Result<LoadAddress> {
    let (class, source) = (completed(cx, original.ty()), original.address_in_memory()?);
    let Some(constructor) = find_special(cx, &class, Special::Copy)? else {
        bail!("Cannot pass a `{}' by value: its copy constructor is not in the program.", spelled(&class));
    };
    let copy = cx.allocate(shape.size)?;
    run_member(cx, constructor, &[copy.0, source.0])?;
    copies.extend(find_special(cx, &class, Special::Destroy)?.map(|destructor| (destructor, copy)));
    Ok(copy)
}

fn run_member(cx: &mut dyn Context, function: LoadAddress, addresses: &[u64]) -> Result<()> {
    let call = Call::of_words(cx.machine(), function, addresses)?;
    run(cx, &call, function).map(drop)
}

fn run(cx: &mut dyn Context, call: &Call, function: LoadAddress) -> Result<Vec<u8>> {
    match cx.runner()?.run(call)? {
        Ending::Returned(bytes) => Ok(bytes),
        Ending::Abandoned(why) => {
            let subject = format!("The call to {}", name_of(cx, function));
            Err(why.into_error(cx, &subject))
        }
    }
}
