//! The most derived object around a C++ object, found from the symbol of its vtable.

use scry_symbols::{BaseOffset, Type};
use scry_target_api::LoadAddress;

use super::Value;
use crate::types::members::{self, Step};
use crate::types::{self, TypeExt};
use crate::{Context, Result, Tag};

impl Value {
    /// The complete object that this one is a base of, unless it is itself complete or its vtable does not say.
    pub(crate) fn most_derived(&self, cx: &mut dyn Context) -> Option<Value> {
        self.complete_object(cx).filter(|whole| !types::same(whole.ty(), &self.ty))
    }

    /// The complete object, which may be this one, if its vtable says.
    pub(crate) fn complete_object(&self, cx: &mut dyn Context) -> Option<Value> {
        let address = self.address().filter(|_| members::is_polymorphic(cx, &self.ty))?;
        let machine = cx.machine();
        let word = machine.c_integer(machine.pointer_size(), true);
        let vtable = LoadAddress(self.at(0, word.clone()).to_bits(cx).ok()? as u64);
        if let Some((class, _)) = microsoft_table(cx, vtable) {
            return self.within(cx, &class, address);
        }
        let (symbol, offset) = cx.symbol_at(vtable - 1)?;
        let name = symbol
            .strip_prefix("vtable for ")
            .or(symbol.strip_prefix("{vtable(").and_then(|rest| rest.strip_suffix(")}")))?;
        if types::same_name(name, self.ty.full_name()) {
            return Some(self.clone());
        }
        // Classes of one name may be in many functions and anonymous namespaces, and the demangler spells some
        // template arguments as no compiler does.
        let is_unique = !name.contains(")::");
        let named =
            is_unique.then(|| cx.lookup_type(&format!("::{name}"), Some(Tag::Struct)).ok()?).flatten();
        let start = vtable - 1 - offset;
        let ty = named
            .or_else(|| owner_of_functions(cx, start, &symbol, name))
            .or_else(|| cx.only_class(start, &without_parameters(name)))?;
        let offset_to_top =
            Value::in_memory(word, vtable - 2 * machine.pointer_size()).to_integer(cx).ok()?;
        let whole = Value::in_memory(ty, address + offset_to_top as u64);
        // Memory that was never constructed may hold any vtable pointer.
        let ways = members::find_bases(cx, whole.ty(), &self.ty);
        let fits = ways
            .iter()
            .any(|way| whole.follow(cx, &way.path).is_ok_and(|part| part.address() == Some(address)));
        fits.then_some(whole)
    }

    /// The object of `class` around this one. Microsoft's ABI keeps the offset only with run-time type
    /// information, which a program need not have, so every place where that object could start is tried.
    fn within(&self, cx: &mut dyn Context, class: &str, address: LoadAddress) -> Option<Value> {
        const MAX_OFFSET: u64 = 1 << 16;
        let ty = cx.lookup_type(&format!("::{class}"), Some(Tag::Struct)).ok()??;
        let ways = if types::same(&ty, &self.ty) {
            return Some(self.clone());
        } else {
            members::find_bases(cx, &ty, &self.ty)
        };
        let machine = cx.machine();
        let word = machine.c_integer(machine.pointer_size(), true);
        let offsets = (0..ty.size()?.min(MAX_OFFSET)).step_by(machine.pointer_size() as usize);
        let mut wholes: Vec<_> =
            offsets.map(|offset| Value::in_memory(ty.clone(), address - offset)).collect();
        wholes.retain(|whole| {
            ways.iter()
                .any(|way| whole.follow(cx, &way.path).is_ok_and(|part| part.address() == Some(address)))
        });
        if wholes.len() > 1 {
            wholes.retain(|whole| {
                let table = whole.at(0, word.clone()).to_bits(cx);
                let table = table.ok().and_then(|table| microsoft_table(cx, LoadAddress(table as u64)));
                table.is_some_and(|(owner, base)| {
                    owner == class && base.is_none_or(|base| starts_with(&ty, &base))
                })
            });
        }
        wholes.pop().filter(|_| wholes.is_empty())
    }

    /// The part of the object that `path` leads to.
    pub(crate) fn follow(&self, cx: &mut dyn Context, path: &[Step]) -> Result<Value> {
        path.iter().try_fold(self.clone(), |object, step| match step {
            Step::Base(base) => object.base(cx, base),
            Step::Field(field) => Ok(object.field(field)),
        })
    }
}

/// `f(int) const::Local` as the debug information has it, which is `f::Local`.
fn without_parameters(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0);
    for character in name.replace("(anonymous namespace)::", "").replace(") const::", ")::").chars() {
        match character {
            '(' => depth += 1,
            ')' => depth -= 1,
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    plain
}

/// The class called `name`, from one of its own functions in the vtable that starts at `start`.
fn owner_of_functions(cx: &mut dyn Context, start: LoadAddress, symbol: &str, name: &str) -> Option<Type> {
    const MAX_ENTRIES: u64 = 4096;
    let (machine, prefix) = (cx.machine(), format!("{name}::"));
    for index in 0..MAX_ENTRIES {
        let entry = start + index * machine.pointer_size();
        cx.symbol_at(entry).filter(|(covering, offset)| covering == symbol && *offset == entry - start)?;
        let code = LoadAddress(Value::in_memory(machine.word(false), entry).to_bits(cx).ok()? as u64);
        // Functions with the same code may have been merged, and described as another class's.
        if cx.symbol_at(code).is_some_and(|(function, _)| function.starts_with(&prefix))
            && let Some(class) = cx.class_of_code(code)
            && class.name().is_some_and(|own| name.contains(own.split('<').next().unwrap_or(own)))
        {
            return Some(types::completed(cx, &class));
        }
    }
    None
}

/// The class whose table of virtual functions or of virtual bases starts at `table`, in Microsoft's ABI,
/// and the base that the table is for if the class has several.
fn microsoft_table(cx: &mut dyn Context, table: LoadAddress) -> Option<(String, Option<String>)> {
    let (symbol, 0) = cx.symbol_at(table)? else { return None };
    let (class, rest) = symbol.split_once("::`vftable'").or(symbol.split_once("::`vbtable'"))?;
    let base = rest.strip_prefix("{for `").and_then(|rest| rest.split('\'').next());
    Some((class.to_owned(), base.map(str::to_owned)))
}

/// Whether the base of this name lies at the start of a class.
fn starts_with(class: &Type, base: &str) -> bool {
    fn first_base<'a>(class: &&'a Type) -> Option<&'a Type> {
        let bases = class.members().bases.iter().filter(|base| matches!(base.offset, BaseOffset::Fixed(0)));
        bases.map(|base| &base.ty).max_by_key(|base| base.size())
    }
    std::iter::successors(Some(class), first_base)
        .take(types::DEPTH_LIMIT)
        .any(|ty| types::same_name(ty.full_name(), base))
}
