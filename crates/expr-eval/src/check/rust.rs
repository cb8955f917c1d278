//! What is particular to Rust: auto-deref, slices and methods.

use scry_symbols::{Type, TypeKind};

use super::Checker;
use super::access::INDIRECTION_LIMIT;
use super::callees::Candidate;
use super::names::Meaning;
use crate::error::bail;
use crate::ir::{Filling, Node, Op};
use crate::present::{Contents, present};
use crate::syntax::ast::{BinaryOp, Expr};
use crate::types::{self, TypeExt, members, spelled};
use crate::value::rust::{Slice, is_reference, is_trait_object, unsized_tail};
use crate::{Context, Error, ErrorKind, Reach, Result, Value};

/// The elements from `start` to `end` of an array, a pointer, a slice or a contiguous container.
fn subslice(cx: &mut dyn Context, object: &Value, start: i128, end: Option<i128>) -> Result<Value> {
    let (array, is_text) =
        match present(cx, object, false).transpose()?.map(|presentation| presentation.contents) {
            Some(Contents::Text(units)) => (units, true),
            Some(Contents::Array(array)) => (array, false),
            _ => match object.ty().pointee() {
                Some(element) => (object.deref_as(cx, types::unbounded_array(element.clone()))?, false),
                None => (object.clone(), false),
            },
        };
    let Some(element) = array.ty().as_array().map(|array| &array.element) else {
        bail!("A value of type `{}' cannot be sliced.", spelled(object.ty()));
    };
    let length = array.ty().length().map(i128::from);
    let Some(end) = end.or(length) else { bail!("A slice of a pointer needs an end.") };
    if start < 0 || start > end || length.is_some_and(|length| end > length) {
        bail!(
            "The range {start}..{end} is out of bounds{}.",
            length.map(|length| format!(": the length is {length}")).unwrap_or_default()
        );
    }
    let part =
        array.at((start as u64).wrapping_mul(element.known_size()?), element.array((end - start) as u64));
    Ok(Value::slice_of(cx.machine(), &part, is_text))
}

/// The type and the trait in a symbol such as `<Type<T> as Trait>::name` or `m::<impl Trait for Type>::name`.
fn implemented(symbol: &str) -> impl Iterator<Item = &str> {
    let header = symbol.split_once('<').map_or("", |(_, rest)| rest.trim_start_matches("impl "));
    let (first, second) = header.split_once(" as ").or(header.split_once(" for ")).unwrap_or((header, ""));
    [first, second].into_iter().filter_map(|path| path.split(['<', '>']).next())
}

impl Checker<'_> {
    /// What any number of references lead to. Rust's operators see through them.
    pub(super) fn peel_references(&mut self, mut node: Node) -> Result<Node> {
        for _ in 0..INDIRECTION_LIMIT {
            if !node.ty.full_name().starts_with('&') || !is_reference(&node.ty) {
                break;
            }
            node = self.deref(node)?;
        }
        Ok(node)
    }

    /// `&node`. A temporary is placed in the program.
    pub(super) fn borrow(&self, node: Node) -> Node {
        let is_slicing = matches!(node.op, Op::Intrinsic(..)) && Slice::of(&node.ty).is_some();
        match &node.op {
            _ if is_slicing => node,
            Op::Constant(_) | Op::Aggregate(_) | Op::Binary(..) | Op::Call(..) => self.address_of_copy(node),
            _ => self.address_of(node),
        }
    }

    /// What a slice, a string or a trait object points to.
    pub(super) fn deref_wide_pointer(&mut self, pointer: &Node) -> Result<Option<Node>> {
        if is_trait_object(&pointer.ty) {
            return self.computed(vec![pointer.clone()], |cx, object| object[0].concrete(cx)).map(Some);
        }
        if unsized_tail(&pointer.ty).is_some() {
            return self.computed(vec![pointer.clone()], |cx, pointer| pointer[0].with_tail(cx)).map(Some);
        }
        match Slice::of(&pointer.ty) {
            Some(slice) if slice.is_text => Ok(Some(pointer.clone())),
            Some(_) => {
                let elements = |cx: &mut dyn Context, value: &[Value]| match Slice::of(value[0].ty()) {
                    Some(slice) => slice.elements(cx, &value[0]),
                    None => Ok(value[0].clone()),
                };
                self.computed(vec![pointer.clone()], elements).map(Some)
            }
            None => Ok(None),
        }
    }

    /// One step of auto-deref.
    fn deref_step(&mut self, node: &Node) -> Result<Option<Node>> {
        if node.ty.pointee().is_some() {
            return self.deref(node.clone()).map(Some);
        }
        if Slice::of(&node.ty).is_some() { Ok(None) } else { self.deref_object(node) }
    }

    /// The first answer that `attempt` has for `node`, or for what it dereferences to.
    fn auto_deref<T>(
        &mut self,
        mut node: Node,
        mut attempt: impl FnMut(&mut Self, &Node) -> Result<Option<T>>,
    ) -> Result<std::result::Result<T, Type>> {
        for _ in 0..INDIRECTION_LIMIT {
            if let Some(answer) = attempt(self, &node)? {
                return Ok(Ok(answer));
            }
            match self.deref_step(&node)? {
                Some(next) => node = next,
                None => break,
            }
        }
        Ok(Err(node.ty))
    }

    pub(super) fn rust_field(&mut self, object: Node, name: &str) -> Result<Node> {
        let found = self.auto_deref(object, |this, object| {
            let holder = match object.ty.stripped().members().variants {
                Some(_) => this.live_variant(object)?,
                None => object.clone(),
            };
            match this.static_member(holder.clone(), name)? {
                Some(Meaning::Value(field)) => Ok(Some(field)),
                _ if holder.ty == object.ty => Ok(None),
                _ if holder.ty.name() == Some(name) => Ok(Some(holder)),
                _ => bail!(
                    "The value is the variant {}, which has no field {name}.",
                    holder.ty.name().unwrap_or_default()
                ),
            }
        })?;
        found.map_err(|ty| self.no_member(&ty, name))
    }

    fn live_variant(&mut self, object: &Node) -> Result<Node> {
        self.computed(vec![object.clone()], |cx, object| match object[0].variant(cx) {
            Some(variant) => Ok(variant?.1),
            None => Ok(object[0].clone()),
        })
    }

    /// `index` if it is less than `length`, and otherwise an error.
    pub(crate) fn bounded(&mut self, index: Node, length: Node) -> Result<Node> {
        let size = self.size_type();
        let index = self.integer_operand(index)?;
        self.sharing(index, |this, index| {
            let failure = Node::failure(size.clone(), vec![index.clone(), length.clone()], |cx, values| {
                bail!(
                    "Index {} is out of bounds: the length is {}.",
                    values[0].to_integer(cx)?,
                    values[1].to_integer(cx)?
                )
            });
            let index = this.numeric(index, &size);
            let inside =
                Node::binary(BinaryOp::Lt, index.clone(), this.numeric(length, &size), this.truth_type());
            Ok(Node::choice(inside, index, failure))
        })
    }

    pub(super) fn rust_index(&mut self, object: Node, index: Node) -> Result<Node> {
        let index = self.peel_references(index)?;
        let found = self.auto_deref(object, |this, object| {
            if let Some(slice) = Slice::of(&object.ty) {
                let element = this.sharing(object.clone(), |this, object| {
                    let index = this.bounded(index.clone(), object.clone().field(slice.length))?;
                    this.index(object.field(slice.pointer), index)
                });
                return element.map(Some);
            }
            let index = match object.ty.length() {
                Some(length) => this.bounded(index.clone(), this.size_constant(length))?,
                None if object.ty.pointee().is_some() && !is_reference(&object.ty) => index.clone(),
                None => return this.user_operator("[]", object, std::slice::from_ref(&index)),
            };
            this.index(object.clone(), index).map(Some)
        })?;
        found.map_err(|ty| Error::new(format!("cannot subscript something of type `{}'", spelled(&ty))))
    }

    pub(super) fn slice(
        &mut self,
        object: &Expr,
        [start, end]: [&Option<Box<Expr>>; 2],
        inclusive: bool,
    ) -> Result<Node> {
        let object = self.expression(object)?;
        let mut operands = vec![self.peel_references(object)?, self.size_constant(0)];
        if let Some(start) = start {
            operands[1] = self.expression(start)?;
        }
        operands.extend(end.as_ref().map(|end| self.expression(end)).transpose()?);
        self.computed(operands, move |cx, values| {
            let end = values.get(2).map(|end| end.to_integer(cx)).transpose()?;
            let start = values[1].to_integer(cx)?;
            subslice(cx, &values[0], start, end.map(|end| end.saturating_add(inclusive.into())))
        })
    }

    /// A slice whose elements are in the program, so that it can be stored or passed.
    pub(super) fn slice_in_memory(&mut self, node: Node, to: &Type) -> Result<Node> {
        if let (Op::Constant(literal), Some(slice)) = (&node.op, Slice::of(&node.ty))
            && literal.field(slice.pointer).implicit_target().is_some()
        {
            let elements = Node::constant(slice.elements(self.cx, literal)?);
            let fillings = vec![
                Filling::at(slice.length.offset(), self.size_constant(elements.ty.length().unwrap_or(0))),
                Filling::at(slice.pointer.offset(), self.address_of_copy(elements)),
            ];
            return Ok(Node::new(Op::Aggregate(fillings), to.clone()));
        }
        Ok(node.at(0, to.clone()))
    }

    /// A pointer to an array, a `Vec` or a `String`, as a slice of all of it.
    pub(super) fn unsize(&mut self, pointer: Node, to: &Type) -> Result<Node> {
        let from = pointer.ty.clone();
        let object = self.deref(pointer)?;
        let (element, is_text) =
            Slice::of(to).map_or((to.clone(), false), |slice| (slice.element.clone(), slice.is_text));
        let to = to.clone();
        Ok(Node::intrinsic(to.clone(), vec![object], move |cx, object| {
            let whole = subslice(cx, &object[0], 0, None)?;
            match Slice::of(whole.ty()) {
                Some(slice) if types::same(slice.element, &element) && slice.is_text == is_text => {
                    Ok(whole.with_type(to.clone()))
                }
                _ => bail!("Invalid cast from `{}' to `{}'.", spelled(&from), spelled(&to)),
            }
        }))
    }

    /// `Type::name` or `Trait::name`, for a function in a trait's `impl`. The debug information files it under
    /// `{impl#0}`, so only its symbol says whose it is.
    pub(super) fn associated_function(&mut self, owner: &str, name: &str) -> Result<Option<Meaning>> {
        let owner = format!("::{}", owner.split('<').next().unwrap_or_default());
        let mut found = Vec::new();
        for callee in self.functions(name, Reach::Functions)? {
            let symbol = self.cx.symbol_at(callee.address).map(|(symbol, _)| symbol).unwrap_or_default();
            if implemented(&symbol).any(|path| format!("::{path}").ends_with(&owner)) {
                found.push(Candidate::function(callee));
            }
        }
        Ok((!found.is_empty()).then_some(Meaning::Functions(found)))
    }

    pub(super) fn rust_method(&mut self, object: &Expr, name: &str, arguments: &[Expr]) -> Result<Node> {
        let object = self.expression(object)?;
        if let Ok(node) =
            self.auto_deref(object.clone(), |this, object| this.builtin_method(object, name, arguments))?
        {
            return Ok(node);
        }
        let functions: Vec<_> =
            self.functions(name, Reach::Functions)?.into_iter().map(Candidate::function).collect();
        let found = self.auto_deref(object.clone(), |this, object| {
            let mut methods: Vec<_> =
                functions.iter().filter_map(|function| this.as_method_of(function, object)).collect();
            if methods.iter().any(Candidate::is_inherent) {
                methods.retain(Candidate::is_inherent);
            }
            match this.static_member(object.clone(), name)? {
                _ if !methods.is_empty() => Ok(Some(Meaning::Functions(methods))),
                Some(field @ Meaning::Value(_)) => Ok(Some(field)),
                _ => Ok(None),
            }
        })?;
        match found {
            Ok(meaning) => self.call_meaning(meaning, name, arguments),
            Err(ty) => {
                let message = format!(
                    "The program has no code for a method {name} of `{}'; it may be inlined or unused.",
                    spelled(&object.ty)
                );
                Err(Error::of_kind(ErrorKind::UnknownName, message)
                    .suggesting(name, members::member_names(self.cx, &ty)))
            }
        }
    }

    /// `function` bound to `object`, if its first parameter takes that by value or by reference.
    fn as_method_of(&self, function: &Candidate, object: &Node) -> Option<Candidate> {
        let this = function.ty.signature()?.parameters.first()?;
        let receiver = match this.pointee() {
            _ if types::same(this, &object.ty) => object.clone(),
            Some(target) if types::same(target, &object.ty) => self.address_of_copy(object.clone()),
            _ => return None,
        };
        let mut method = function.clone();
        method.receiver = Some(receiver);
        Some(method)
    }

    /// The methods of the language's own types that need no code in the program.
    fn builtin_method(&mut self, object: &Node, name: &str, arguments: &[Expr]) -> Result<Option<Node>> {
        if let Some(result) = self.view_method(object, name, arguments)? {
            return Ok(Some(result));
        }
        if !arguments.is_empty() {
            return Ok(None);
        }
        let is_std_enum = ["core::option::Option<", "core::result::Result<"]
            .iter()
            .any(|prefix| object.ty.full_name().starts_with(prefix));
        Ok(Some(match name {
            "is_null" if matches!(object.ty.shape(), TypeKind::Pointer(_)) => {
                self.binary(BinaryOp::Eq, object.clone(), self.size_constant(0))?
            }
            "is_some" | "is_none" | "is_ok" | "is_err" if is_std_enum => {
                let wanted = name["is_".len()..].to_owned();
                self.predicate(vec![object.clone()], move |cx, object| {
                    Ok(object[0]
                        .variant(cx)
                        .transpose()?
                        .is_some_and(|(name, _)| name.eq_ignore_ascii_case(&wanted)))
                })
            }
            "unwrap" if is_std_enum => {
                let variant = self.live_variant(object)?;
                match (variant.ty.name(), variant.ty.field("__0").cloned()) {
                    (Some("Some" | "Ok"), Some(field)) => variant.field(&field),
                    (other, _) => bail!("unwrap() of a value that is {}.", other.unwrap_or_default()),
                }
            }
            _ => return Ok(None),
        }))
    }
}
