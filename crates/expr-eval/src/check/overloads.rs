//! Overload resolution, by C++'s ranking of conversions.

use scry_symbols::{Language, Type, TypeKind};

use super::Checker;
use super::callees::Candidate;
use super::operators::is_string_literal;
use crate::Result;
use crate::error::bail;
use crate::ir::{Node, Op};
use crate::types::{self, TypeExt, members, spelled};

/// How well an argument fits a parameter, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// It gains `const`, or a temporary binds to an lvalue reference.
    Qualified,
    Promotion,
    /// To a base class, this many steps up.
    Base(usize),
    Conversion,
    ToBool,
    /// By a constructor.
    Constructed,
    /// C++ would refuse, but people type it at a debugger: a number for a pointer or an enumeration.
    Lenient,
    Ellipsis,
}

/// How an argument is converted and then, to break a tie, how a reference binds to the result.
type Rank = (Fit, Fit);

/// The candidates' declarations, for a message.
pub(super) fn listed(name: &str, candidates: &[Candidate]) -> String {
    const MOST: usize = 8;
    let mut declarations: Vec<_> = candidates
        .iter()
        .map(|each| types::declaration(&each.ty, each.name().unwrap_or(name), each.ty.language()))
        .collect();
    declarations.sort();
    declarations.dedup();
    if declarations.len() > MOST {
        declarations.splice(MOST.., ["...".to_owned()]);
    }
    declarations.join("; ")
}

impl Checker<'_> {
    pub(super) fn any_viable(&mut self, candidates: &[Candidate], arguments: &[Node]) -> bool {
        candidates.iter().any(|candidate| self.fits(candidate, arguments).is_some())
    }

    /// Whether C++ would prefer an operator to the built-in one for enumerations.
    pub(super) fn suits_enumerations(&mut self, candidate: &Candidate, arguments: &[Node]) -> bool {
        let is_exact = |(argument, (fit, _)): (&Node, &Rank)| {
            argument.ty.encoding().is_none() && argument.ty.is_integral() && *fit <= Fit::Qualified
        };
        self.fits(candidate, arguments).is_some_and(|fits| {
            fits.iter().all(|(fit, _)| *fit < Fit::Constructed)
                && arguments.iter().zip(&fits[1..]).any(is_exact)
        })
    }

    /// The index of the candidate that no argument fits worse than it fits any other.
    pub(super) fn choose(
        &mut self,
        name: &str,
        candidates: &[Candidate],
        arguments: &[Node],
    ) -> Result<usize> {
        let overloadable =
            |candidate: &Candidate| matches!(candidate.ty.language(), Language::Cpp | Language::Rust);
        if candidates.len() == 1 || !candidates.iter().any(overloadable) {
            return Ok(0);
        }
        let rank = |(index, candidate)| Some((index, self.fits(candidate, arguments)?));
        let viable: Vec<(usize, Vec<Rank>)> = candidates.iter().enumerate().filter_map(rank).collect();
        let no_worse = |a: &[Rank], b: &[Rank]| a.iter().zip(b).all(|(a, b)| a <= b);
        let best = viable.iter().filter(|(_, fits)| viable.iter().all(|(_, other)| no_worse(fits, other)));
        let best: Vec<usize> = best.map(|(index, _)| *index).collect();
        let plain: Vec<usize> =
            best.iter().copied().filter(|&index| !candidates[index].is_template()).collect();
        let alike =
            |group: &[usize]| group.iter().all(|&index| candidates[index].is_copy_of(&candidates[group[0]]));
        if let Some(group) = [plain, best].iter().find(|group| !group.is_empty() && alike(group)) {
            return Ok(group[0]);
        }
        let given: Vec<_> = arguments.iter().map(|argument| spelled(&argument.ty)).collect();
        let problem = if viable.is_empty() { "no overload takes" } else { "several overloads fit" };
        bail!(
            "Cannot resolve function {name}: {problem} ({}). There are: {}.",
            given.join(", "),
            listed(name, candidates)
        )
    }

    /// How the receiver, and then each argument, fits.
    fn fits(&mut self, candidate: &Candidate, arguments: &[Node]) -> Option<Vec<Rank>> {
        let signature = candidate.ty.signature()?;
        let (this, parameters) = signature.parameters.split_at_checked(candidate.receiver.iter().len())?;
        if arguments.len() < parameters.len() || arguments.len() > parameters.len() && !signature.is_variadic
        {
            return None;
        }
        let receiver = match candidate.receiver.as_ref().zip(this.first().and_then(TypeExt::pointee)) {
            Some((object, class)) => match (is_lvalue(object), candidate.is_for_rvalues()) {
                (true, true) => (Fit::Lenient, Fit::Lenient),
                (false, false) => (qualification(&object.ty, class), Fit::Qualified),
                _ => (qualification(&object.ty, class), Fit::Exact),
            },
            None => (Fit::Exact, Fit::Exact),
        };
        let fit = |(index, argument)| {
            parameters.get(index).map_or(Some((Fit::Ellipsis, Fit::Exact)), |ty| self.rank(argument, ty))
        };
        [Some(receiver)].into_iter().chain(arguments.iter().enumerate().map(fit)).collect()
    }

    fn rank(&mut self, argument: &Node, parameter: &Type) -> Option<Rank> {
        let Some(target) = parameter.referent() else {
            return Some((self.fit(argument, parameter)?, Fit::Exact));
        };
        let fit = self.fit(argument, target)?;
        // Any other conversion makes a temporary.
        let binds_itself =
            types::same(&argument.ty, target) || argument.ty.is_composite() && matches!(fit, Fit::Base(_));
        let is_rvalue_reference = matches!(parameter.shape(), TypeKind::RvalueReference(_));
        let binding = match (is_lvalue(argument) && binds_itself, is_rvalue_reference) {
            (true, true) => Fit::Lenient,
            (true, false) => qualification(&argument.ty, target),
            (false, true) => Fit::Exact,
            (false, false) if target.is_const() => Fit::Qualified,
            (false, false) => Fit::Lenient,
        };
        Some((fit.max(binding), binding))
    }

    fn fit(&mut self, argument: &Node, parameter: &Type) -> Option<Fit> {
        let from = &argument.ty;
        let pointee = match from.shape() {
            TypeKind::Function(_) => Some(from),
            _ => from.pointee().or(from.as_array().map(|array| &array.element)),
        };
        let is_const = from.as_array().is_some() && (from.is_const() || is_string_literal(argument));
        let pointee = pointee.map(|ty| if is_const { types::constant(ty) } else { ty.clone() });
        let pointee = pointee.as_ref();
        let is_null = matches!(&argument.op, Op::Constant(value) if value.address().is_none() && matches!(value.truth(self.cx), Ok(false)));
        let is_nullptr = is_null_type(from) || is_null && pointee.is_some_and(TypeExt::is_void);
        match (pointee, parameter.pointee()) {
            _ if is_null_type(parameter) => {
                is_nullptr.then_some(Fit::Exact).or(is_null.then_some(Fit::Conversion))
            }
            (_, Some(to)) if is_nullptr => Some(if to.is_void() { Fit::Qualified } else { Fit::Conversion }),
            (Some(from), Some(to)) if types::same(from, to) => Some(qualification(from, to)),
            (_, Some(_)) if is_null => Some(Fit::Conversion),
            (Some(from), Some(to)) if to.is_void() => Some(Fit::Conversion.max(qualification(from, to))),
            (Some(from), Some(_)) if from.is_void() => Some(Fit::Lenient),
            (Some(from), Some(to)) => Some(self.base_fit(from, to)?.max(qualification(from, to))),
            (None, Some(_)) => from.is_integral().then_some(Fit::Lenient),
            _ if types::same(from, parameter) => Some(Fit::Exact),
            (Some(_), None) if self.becomes_string(argument, parameter) => Some(Fit::Constructed),
            (Some(_), None) => parameter.is_bool().then_some(Fit::ToBool),
            _ if from.is_arithmetic() && parameter.is_arithmetic() => {
                Some(self.arithmetic_fit(argument, parameter))
            }
            _ => self.base_fit(from, parameter),
        }
    }

    fn arithmetic_fit(&mut self, argument: &Node, parameter: &Type) -> Fit {
        let promoted = match argument.ty.is_float() {
            true if argument.ty.size() < Some(8) => self.machine.named("double"),
            _ => self.promoted_type(argument),
        };
        match parameter.shape() {
            TypeKind::Enum(_) => Fit::Lenient,
            _ if types::same(&promoted, parameter) => Fit::Promotion,
            _ => Fit::Conversion,
        }
    }

    fn base_fit(&mut self, from: &Type, to: &Type) -> Option<Fit> {
        let bases = if from.is_composite() { members::find_bases(self.cx, from, to) } else { Vec::new() };
        bases.first().map(|base| Fit::Base(base.path.len()))
    }
}

fn is_null_type(ty: &Type) -> bool {
    matches!(ty.full_name(), "decltype(nullptr)" | "nullptr_t")
}

fn qualification(from: &Type, to: &Type) -> Fit {
    match (from.is_const(), to.is_const()) {
        (false, true) => Fit::Qualified,
        (true, false) => Fit::Lenient,
        _ => Fit::Exact,
    }
}

fn is_lvalue(node: &Node) -> bool {
    match &node.op {
        // An rvalue reference gives an lvalue only if it has a name.
        Op::Deref(reference) if matches!(reference.ty.shape(), TypeKind::RvalueReference(_)) => {
            is_lvalue(reference)
        }
        Op::Variable(_) | Op::Local(_) | Op::Deref(_) | Op::VirtualBase(..) | Op::Assign(..) => true,
        Op::Part { object, .. } | Op::Element(object, _) => is_lvalue(object),
        Op::If(_, then, otherwise) => is_lvalue(then) && is_lvalue(otherwise),
        Op::Block(nodes) => nodes.last().is_some_and(is_lvalue),
        Op::Constant(value) => value.address().is_some(),
        _ => false,
    }
}
