//! A function's variables, and the records that say where each is.

use std::borrow::Cow;

use scry_target_api::Arch;

use super::{
    location::{Home, Spot, location},
    registers::{VIRTUAL_FRAME, X86_FRAME_POINTER, frame_register, register},
};
use crate::{
    AddressRange, Language, Variable,
    codeview::{
        CodeView,
        globals::Datum,
        kinds::*,
        records::{Cursor, Record},
        types::{Prototype, Viewpoint},
    },
    names::split,
    range_map::merged,
};

const IS_PARAMETER: u16 = 1;
const IS_COMPILERS_OWN: u16 = 4;
const OPTIMIZED_FOR_SPEED: u32 = 1 << 20;
/// The parameters that Microsoft's ABI adds to those of the source, as clang and Microsoft name them.
const HIDDEN_PARAMETERS: [&str; 4] = ["is_most_derived", "should_call_delete", "$initVBases", "__$ReturnUdt"];

/// What a function's variables count their offsets from.
pub(super) struct Frame {
    /// The flags of its `S_FRAMEPROC`.
    pub flags: u32,
    /// The stack pointer's number and its distance under the CFA, if that is the same all through the body.
    pub depth: Option<(u16, i64)>,
    /// The code between its prologue and its epilogue, where the compiler says.
    pub body: Option<Vec<AddressRange>>,
}

impl Frame {
    pub(super) fn is_optimized(&self) -> bool {
        self.flags & OPTIMIZED_FOR_SPEED != 0
    }

    fn base(&self, arch: Arch, is_parameter: bool) -> Option<u16> {
        frame_register(arch, self.flags >> if is_parameter { 16 } else { 14 })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// An `S_LOCAL`, whose homes follow it.
    Ranged,
    /// One of the older records, which have one home and do not tell parameters apart.
    Fixed,
    /// A static variable or a constant.
    Unframed,
}

pub(super) struct Local<'a> {
    pub name: Cow<'a, str>,
    pub form: Form,
    pub is_parameter: bool,
    pub homes: Vec<Home>,
    pub ty: u32,
    is_artificial: bool,
}

impl Local<'_> {
    /// The instructions at which any of it is known, unless those are all.
    pub(super) fn extent(&self) -> Option<Vec<AddressRange>> {
        let lists: Vec<_> = self.homes.iter().map(|home| home.ranges.clone()).collect::<Option<_>>()?;
        Some(merged(lists.concat())).filter(|ranges| !ranges.is_empty())
    }

    /// Whether it is kept as only an optimiser would keep it. The address of a result that is built in place,
    /// or of an array of variable length, may be in a register all the same.
    pub(super) fn is_in_register(&self, pdb: &CodeView) -> bool {
        self.form == Form::Ranged
            && self.homes.iter().any(|home| matches!(home.spot, Spot::Register(_)))
            && (self.is_parameter || pdb.referent(self.ty).is_none())
    }

    fn map_spots(&mut self, wrap: impl Fn(Box<Spot>) -> Spot) {
        self.homes.iter_mut().for_each(|home| home.spot = wrap(Box::new(home.spot.clone())));
    }
}

/// Reads the variables of one function.
pub(super) struct Reader<'a> {
    pub pdb: &'a CodeView,
    pub viewpoint: Viewpoint,
    pub frame: Frame,
    pub is_from_llvm: bool,
}

impl<'a> Reader<'a> {
    /// The variable that a record declares, if it is of such a kind.
    pub(super) fn local(&self, record: Record<'a>) -> Option<Local<'a>> {
        let Record { kind, mut body, .. } = record;
        let (ty, flags, spot) = match kind {
            S_LOCAL => (body.u32()?, body.u16()?, None),
            S_REGISTER => (body.u32()?, 0, Some(self.in_register(body.u16()?))),
            S_BPREL32 | S_REGREL32 | S_REGREL32_INDIR => {
                let (offset, ty) = (body.i32()?, body.u32()?);
                let further = if kind == S_REGREL32_INDIR { Some(body.i32()?) } else { None };
                let base = if kind == S_BPREL32 { self.base_pointer(offset > 0) } else { Some(body.u16()?) };
                (ty, 0, Some(self.behind(self.relative(base, offset), further)))
            }
            _ => {
                let Datum { name, ty, spot, .. } = self.pdb.datum(record)?;
                let name = split(&String::from_utf8_lossy(name)).pop()?.to_owned().into();
                let homes = Vec::from_iter(spot.map(|spot| Home { spot, ranges: None, part: None }));
                return Some(Local {
                    name,
                    form: Form::Unframed,
                    is_parameter: false,
                    homes,
                    ty,
                    is_artificial: false,
                });
            }
        };
        let (name, form) = (body.text()?, if spot.is_some() { Form::Fixed } else { Form::Ranged });
        Some(Local {
            homes: Vec::from_iter(spot.map(|spot| Home {
                spot,
                ranges: self.frame.body.clone(),
                part: None,
            })),
            is_parameter: flags & IS_PARAMETER != 0,
            is_artificial: flags & IS_COMPILERS_OWN != 0 || HIDDEN_PARAMETERS.contains(&&*name),
            name,
            form,
            ty,
        })
    }

    /// Adds what one of the `S_DEFRANGE` records says to the variable before it.
    pub(super) fn add_home(
        &self,
        local: &mut Local<'_>,
        Record { kind, mut body, .. }: Record<'_>,
    ) -> Option<()> {
        let base = self.frame.base(self.pdb.binary.headers.arch, local.is_parameter);
        let (spot, offset) = match kind {
            S_DEFRANGE | S_DEFRANGE_SUBFIELD => {
                let (_program, offset) =
                    (body.u32()?, (kind == S_DEFRANGE_SUBFIELD).then(|| body.u32()).flatten());
                (Spot::Unknown("only Microsoft's debugger can work out where it is"), offset)
            }
            S_DEFRANGE_REGISTER => (self.in_register(body.u32()? as u16), None),
            S_DEFRANGE_SUBFIELD_REGISTER => (self.in_register(body.u32()? as u16), Some(body.u32()? & 0xfff)),
            S_DEFRANGE_FRAMEPOINTER_REL => (self.relative(base, body.i32()?), None),
            S_DEFRANGE_FRAMEPOINTER_REL_FULL_SCOPE => {
                local.homes.push(Home { spot: self.relative(base, body.i32()?), ranges: None, part: None });
                return Some(());
            }
            _ => {
                let (base, flags, offset) = (body.u16()?, body.u16()?, body.i32()?);
                let further = if kind == S_DEFRANGE_REGISTER_REL_INDIR { Some(body.i32()?) } else { None };
                (
                    self.behind(self.relative(Some(base), offset), further),
                    (flags & 1 != 0).then_some(u32::from(flags >> 4)),
                )
            }
        };
        // No record gives the size of a part.
        let part = offset.map(u64::from).map(|offset| {
            let width = if let Spot::Register(register) = spot { register.size } else { None };
            offset
                ..offset
                    + width.or_else(|| self.pdb.scalar_size_at(local.ty, offset, self.viewpoint)).unwrap_or(0)
        });
        let ranges = self.ranges(body)?;
        // A long life is cut into several records, since each holds only 64 kB of code.
        match local.homes.last_mut().filter(|last| last.spot == spot && last.part == part) {
            Some(Home { ranges: Some(earlier), .. }) => earlier.extend(ranges),
            _ => local.homes.push(Home { spot, ranges: Some(ranges), part }),
        }
        Some(())
    }

    /// A run of instructions, less the gaps that follow it.
    fn ranges(&self, mut body: Cursor<'_>) -> Option<Vec<AddressRange>> {
        let (start, size) = (self.pdb.read_address(&mut body)?, u64::from(body.u16()?));
        let Some(start) = start else { return Some(Vec::new()) };
        let mut gaps: Vec<_> =
            body.words().map(|gap| (u64::from(gap & 0xffff), u64::from(gap >> 16))).collect();
        gaps.sort_unstable();
        let (mut ranges, mut from) = (Vec::new(), 0);
        for (offset, length) in gaps.into_iter().chain([(size, 0)]) {
            ranges.extend((from < offset.min(size)).then(|| start + from..start + offset.min(size)));
            from = from.max(offset + length);
        }
        Some(ranges)
    }

    fn base_pointer(&self, is_parameter: bool) -> Option<u16> {
        match self.pdb.binary.headers.arch {
            Arch::X86 => self.frame.base(Arch::X86, is_parameter).or(Some(X86_FRAME_POINTER)),
            arch => frame_register(arch, 2),
        }
    }

    fn in_register(&self, code: u16) -> Spot {
        register(self.pdb.binary.headers.arch, code)
            .map_or(Spot::Unknown("it is in a register that is not known"), Spot::Register)
    }

    fn relative(&self, base: Option<u16>, offset: i32) -> Spot {
        let arch = self.pdb.binary.headers.arch;
        // Where the stack was realigned, the parameters alone are found from the frame pointer.
        let is_realigned = self.frame.base(arch, true) != self.frame.base(arch, false);
        match base.map(|code| (code, register(arch, code))) {
            Some((VIRTUAL_FRAME, _)) if !is_realigned => Spot::CfaOffset(i64::from(offset) - 4),
            Some((_, Some(base))) => match self.frame.depth {
                // LLVM's ranges run on through the epilogue, where the stack pointer has moved.
                Some((stack_pointer, depth)) if self.is_from_llvm && base.number == stack_pointer => {
                    Spot::StackSlot(i64::from(offset) - depth, stack_pointer)
                }
                _ => Spot::RegisterOffset(base.number, offset.into()),
            },
            _ => Spot::Unknown("the base of its frame is not known"),
        }
    }

    fn behind(&self, pointer: Spot, offset: Option<i32>) -> Spot {
        match offset {
            Some(offset) => Spot::Behind(Box::new(pointer), offset.into(), self.pdb.word_size()),
            None => pointer,
        }
    }

    /// Settles which of the variables of a function's outermost scope are its parameters.
    pub(super) fn mark_parameters(&self, locals: &mut Vec<Local<'_>>, prototype: &Prototype) {
        // Microsoft's compiler also lists the slots that parameters would have had, but does not fill them.
        let ranged: Vec<_> =
            locals.iter().filter(|l| l.form == Form::Ranged).map(|l| l.name.to_string()).collect();
        locals.retain(|local| local.form != Form::Fixed || !ranged.iter().any(|name| *name == local.name));
        let types: Vec<_> = prototype.this.into_iter().chain(prototype.parameters.iter().copied()).collect();
        if !locals.iter().any(|local| local.is_parameter) {
            let fixed = locals.iter_mut().filter(|local| local.form == Form::Fixed && !local.is_artificial);
            let fits = |local: &Local<'_>, ty| self.is_given_as(local, ty) || self.pdb.is_address(local.ty);
            // A parameter without a name may have no record, and must not be taken for the first variable.
            fixed
                .zip(&types)
                .take_while(|(local, ty)| fits(local, **ty))
                .for_each(|(local, _)| local.is_parameter = true);
        }
        if self.viewpoint.language == Language::Rust {
            self.restore_rust_parameters(locals, &types);
        }
        let parameters = locals.iter_mut().filter(|local| local.is_parameter && !local.is_artificial);
        for (index, (local, &ty)) in parameters.zip(&types).enumerate() {
            if index == 0 && local.name == "this" && prototype.this.is_some() {
                local.is_artificial = true;
                // An overrider is handed the base whose function it overrides.
                if prototype.this_adjustment != 0 {
                    local.map_spots(|spot| {
                        Spot::Adjusted(spot, prototype.this_adjustment.into(), self.pdb.word_size())
                    });
                }
            } else if self.pdb.referent(ty).is_none() && self.is_given_as(local, ty) {
                self.remove_reference(local);
            }
        }
    }

    /// Whether each parameter that takes any room is somewhere. One that is not may have been dropped, so
    /// that the others have moved up.
    pub(super) fn has_all_parameters(&self, locals: &[Local<'_>], prototype: &Prototype) -> bool {
        let is_rust = self.viewpoint.language == Language::Rust;
        let mut placed: Vec<_> = locals.iter().filter(|local| local.extent().is_some()).collect();
        placed.retain(|local| local.is_parameter || is_rust);
        let types = prototype.this.iter().chain(&prototype.parameters);
        types.filter(|&&ty| self.pdb.size_of(ty, self.viewpoint) != Some(0)).all(|&ty| {
            let is_this = |local: &Local<'_>| Some(ty) == prototype.this && local.name == "this";
            let index = placed.iter().position(|local| self.is_given_as(local, ty) || is_this(local));
            index.map(|index| placed.remove(index)).is_some()
        })
    }

    pub(super) fn is_given_as(&self, local: &Local<'_>, ty: u32) -> bool {
        [Some(local.ty), self.pdb.referent(local.ty)]
            .into_iter()
            .flatten()
            .any(|own| self.pdb.is_same_type(own, ty))
    }

    /// rustc lists a parameter that is passed as two scalars as the first of the variables.
    fn restore_rust_parameters(&self, locals: &mut [Local<'_>], types: &[u32]) {
        let mut missing =
            types.len().saturating_sub(locals.iter().filter(|local| local.is_parameter).count());
        let mut next = 0;
        for &ty in types {
            let fits = |local: &Local<'_>| local.form == Form::Ranged && self.is_given_as(local, ty);
            if locals.get(next).is_some_and(|local| local.is_parameter && fits(local)) {
                next += 1;
            } else if let Some(index) = (next..locals.len()).find(|&index| !locals[index].is_parameter)
                && missing > 0
                && fits(&locals[index])
                && self.pdb.aggregate(ty).is_some()
            {
                locals[index].is_parameter = true;
                locals[next..=index].rotate_right(1);
                (next, missing) = (next + 1, missing - 1);
            }
        }
    }

    /// LLVM describes a value whose address is on the stack as a reference to it.
    fn remove_reference(&self, local: &mut Local<'_>) {
        if let Some(referent) = self.pdb.referent(local.ty) {
            local.ty = referent;
            local.map_spots(|spot| Spot::Behind(spot, 0, self.pdb.word_size()));
        }
    }

    /// On x64 a large value is passed by its address, but LLVM records the slot of that address as the home of
    /// a Rust parameter. An optimiser may pass 16 bytes themselves instead, and leaves no mark.
    fn follow_rust_argument(&self, local: &mut Local<'_>) {
        let Some(size @ 9..) = self.pdb.size_of(local.ty, self.viewpoint) else { return };
        for home in local.homes.iter_mut().filter(|home| home.part.is_none()) {
            if matches!(home.spot, Spot::RegisterOffset(..) | Spot::StackSlot(..)) {
                let argument = match size {
                    16 => Spot::Unknown("its slot on the stack holds either it or its address"),
                    _ => self.behind(home.spot.clone(), Some(0)),
                };
                home.spot = Spot::UnlessArgument(Box::new(home.spot.clone()), Box::new(argument));
            }
        }
    }

    pub(super) fn variable(&self, mut local: Local<'_>, is_optimized: bool) -> Variable {
        // LLVM records a variable as a constant if it is one at any point, even as the first value of a sum.
        let is_fixed = match self.viewpoint.language {
            Language::Rust => self.pdb.aggregate(local.ty).is_none(),
            _ => self.pdb.unqualified(local.ty) != local.ty,
        };
        if self.is_from_llvm && (is_optimized || !is_fixed) {
            local.homes.retain(|home| !matches!(home.spot, Spot::Constant(_)));
        }
        if self.viewpoint.language == Language::Rust && self.pdb.binary.headers.arch == Arch::X86_64 {
            self.follow_rust_argument(&mut local);
        }
        if self.viewpoint.language != Language::Cpp || self.is_from_llvm && self.pdb.is_stand_in(local.ty) {
            self.remove_reference(&mut local);
        }
        Variable {
            name: local.name.into_owned(),
            ty: self.pdb.object_type(local.ty, self.viewpoint),
            location: location(local.homes),
            declared_at: None,
            is_parameter: local.is_parameter,
            is_artificial: local.is_artificial,
        }
    }
}
