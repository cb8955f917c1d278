//! A type's definition, as `ptype` shows it.

use scry_symbols::{
    Access, BaseOffset, CompositeKind, Enumeration, Field, Language, Members, Method, Type, TypeKind,
    VariantPart,
};

use super::members::{DataMember, data_members};
use super::name::{Declarator, c_base_name, keyword, parameter_list};
use super::{DEPTH_LIMIT, TypeExt, completed, declaration, type_name};
use crate::Context;
use crate::value::rust::{field_label, is_tuple_like};

/// How deep members' own types are spelled out.
const NESTING_LIMIT: usize = 12;
/// After this many members, the types of the rest are only named. Each level may multiply them.
const MEMBER_LIMIT: usize = 10_000;
/// The width of the comment that holds an offset and a size.
const MARGIN: usize = 27;

/// The whole output of `ptype`, or with `offsets` of `ptype/o`.
pub(crate) fn describe(cx: &mut dyn Context, ty: &Type, language: Language, offsets: bool) -> String {
    let offsets = offsets && Declarator::of(ty, "", language, true).base.is_composite();
    let mut writer = Writer { cx, language, offsets, members: 0 };
    let heading = if offsets { "/* offset      |    size */  " } else { "" };
    let text = if language == Language::Rust && !offsets {
        rust_definition(ty)
    } else {
        writer.expanded(ty, "", 0, 0)
    };
    format!("{heading}type = {text}")
}

struct Writer<'a> {
    cx: &'a mut dyn Context,
    language: Language,
    offsets: bool,
    /// How many have been written.
    members: usize,
}

impl Writer<'_> {
    /// Declares `name` with the body of its type, which lies `start` bits into the outermost one.
    fn expanded(&mut self, ty: &Type, name: &str, level: usize, start: u64) -> String {
        let declarator = Declarator::of(ty, name, self.language, true);
        let base = completed(self.cx, declarator.base);
        let title = |keyword: &str| match base.name() {
            Some(_) => format!("{keyword} {}", base.full_name()),
            None => keyword.to_owned(),
        };
        declarator.around(&match (base.kind(), keyword(&base)) {
            (TypeKind::Enum(enumeration), _) => {
                let title = title(if enumeration.is_scoped { "enum class" } else { "enum" });
                let underlying = enumeration.underlying.as_ref().filter(|_| self.language == Language::Cpp);
                let underlying = underlying.map(|ty| format!(" : {}", type_name(ty, self.language)));
                format!("{title}{} {{{}}}", underlying.unwrap_or_default(), enumerators(&base, enumeration))
            }
            (_, Some(keyword)) => {
                let body = self.body(&base, level + 1, start);
                format!("{}{} {{\n{body}{}}}", title(keyword), bases(base.members()), self.indent(level, 2))
            }
            _ => c_base_name(&base, self.language),
        })
    }

    fn indent(&self, level: usize, outermost_extra: usize) -> String {
        let margin = if self.offsets { MARGIN + if level == 0 { outermost_extra } else { 0 } } else { 0 };
        " ".repeat(margin + 4 * level)
    }

    fn body(&mut self, ty: &Type, level: usize, start: u64) -> String {
        let members = ty.members();
        let indent = self.indent(level, 0);
        let mut lines: Vec<(Access, String)> = Vec::new();
        let is_union = matches!(ty.kind(), TypeKind::Composite(CompositeKind::Union));
        let mut data = data_members(ty);
        data.extend(
            members
                .variants
                .iter()
                .flat_map(|part| &part.variants)
                .map(|each| DataMember::Field(&each.field)),
        );
        if self.language == Language::Rust {
            data.sort_by_key(
                |member| if let DataMember::Field(field) = member { field.bit_offset } else { 0 },
            );
        }
        // What the bases take is not a hole.
        let mut end =
            members.fields.first().filter(|_| !members.bases.is_empty()).map_or(0, |field| field.bit_offset);
        for member in data {
            match member {
                DataMember::Field(field) => {
                    let hole = self.gap(field.bit_offset.saturating_sub(end), "hole");
                    end = end.max(field.bit_offset.saturating_add(field_bits(field)));
                    if !field.is_artificial {
                        lines.push((field.access, hole + &self.field(field, level, start, is_union)));
                    }
                }
                DataMember::Static(member) => {
                    let text = declaration(&member.ty, &member.name, self.language);
                    lines.push((member.access, format!("{indent}static {text};\n")));
                }
            }
        }
        let data_lines = lines.len();
        if !self.offsets {
            let methods = members.methods.iter().filter(|method| !method.is_artificial);
            lines.extend(
                methods.map(|method| (method.access, format!("{indent}{};\n", self.method(ty, method)))),
            );
        }
        let mut text = self.with_labels(ty, &lines, data_lines, &indent);
        let typedefs = members.types.iter().filter_map(|ty| match ty.kind() {
            TypeKind::Typedef(target) if !self.offsets => {
                Some(declaration(target, ty.name()?, self.language))
            }
            _ => None,
        });
        for (index, typedef) in typedefs.enumerate() {
            text += &format!(
                "{}{indent}typedef {typedef};\n",
                if index == 0 && !lines.is_empty() { "\n" } else { "" }
            );
        }
        if ty.is_declaration() {
            text += &format!("{indent}<incomplete type>\n");
        } else if lines.is_empty() {
            text += &format!("{indent}<no data fields>\n");
        }
        if self.offsets {
            let size = ty.size().unwrap_or(0);
            if end > 0
                && !is_union
                && members.bases.iter().all(|base| matches!(base.offset, BaseOffset::Fixed(_)))
            {
                text += &self.gap(size.saturating_mul(8).saturating_sub(end), "padding");
            }
            text += &format!("\n{indent}/* total size (bytes): {size:4} */\n");
        }
        text
    }

    /// Joins members, with an access label wherever the access changes and a blank line before the methods.
    fn with_labels(
        &self,
        ty: &Type,
        lines: &[(Access, String)],
        first_method: usize,
        indent: &str,
    ) -> String {
        let is_class = matches!(ty.kind(), TypeKind::Composite(CompositeKind::Class));
        let usual = if is_class { Access::Private } else { Access::Public };
        let labelled = self.language == Language::Cpp && lines.iter().any(|(access, _)| *access != usual);
        let (mut text, mut current) = (String::new(), None);
        for (index, (access, line)) in lines.iter().enumerate() {
            if index == first_method && index > 0 {
                text.push('\n');
            }
            if labelled && current.replace(*access) != Some(*access) {
                text += &format!("{}{}:\n", &indent[2..], access_word(*access));
            }
            text += line;
        }
        text
    }

    fn field(&mut self, field: &Field, level: usize, start: u64, in_union: bool) -> String {
        let position = start.saturating_add(field.bit_offset);
        let size = field.ty.size().unwrap_or(0);
        let comment = match field.bit_size {
            _ if !self.offsets => String::new(),
            _ if in_union => format!("/*                {size:6} */"),
            Some(_) => format!("/* {:6}:{:2}   |  {size:6} */", position / 8, position % 8),
            None => format!("/* {:6}      |  {size:6} */", position / 8),
        };
        let base = Declarator::of(&field.ty, "", self.language, false).base;
        let unnamed = keyword(base).is_some()
            && base.name().is_none()
            && (level < 2 || field.name.is_empty() || !base.is_composite());
        self.members += 1;
        let text = if level < NESTING_LIMIT
            && self.members < MEMBER_LIMIT
            && (unnamed || self.offsets && matches!(field.ty.kind(), TypeKind::Composite(_)))
        {
            self.expanded(&field.ty, &field.name, level, position)
        } else {
            declaration(&field.ty, &field.name, self.language)
        };
        let width = field.bit_size.map(|bits| format!(" : {bits}")).unwrap_or_default();
        format!("{comment}{}{text}{width};\n", " ".repeat(4 * level))
    }

    fn gap(&self, bits: u64, what: &str) -> String {
        let line =
            |(count, unit): (u64, &str)| format!("{:<25}*/\n", format!("/* XXX {count:2}-{unit} {what}"));
        let parts = [(bits % 8, "bit"), (bits / 8, "byte")].into_iter();
        parts.filter(|(count, _)| self.offsets && *count > 0).map(line).collect()
    }

    fn method(&self, class: &Type, method: &Method) -> String {
        let Some(signature) = method.ty.signature() else { return method.name.clone() };
        let this = signature.parameters.first().filter(|_| signature.has_this);
        let list = parameter_list(signature, this.iter().len(), self.language, DEPTH_LIMIT);
        let constant =
            if this.and_then(TypeExt::pointee).is_some_and(TypeExt::is_const) { " const" } else { "" };
        let head = format!("{}{list}{constant}", method.name);
        let class_name = class.name().and_then(|name| name.split('<').next());
        let text = if method.name.starts_with('~') {
            format!("{}()", method.name)
        } else if class_name == Some(&method.name)
            || method.name == format!("operator {}", type_name(&signature.result, self.language))
        {
            head
        } else {
            declaration(&signature.result, &head, self.language)
        };
        let prefix = if method.is_virtual {
            "virtual "
        } else if this.is_none() {
            "static "
        } else {
            ""
        };
        format!("{prefix}{text}")
    }
}

fn field_bits(field: &Field) -> u64 {
    field.bit_size.unwrap_or(field.ty.size().unwrap_or(0).saturating_mul(8))
}

fn access_word(access: Access) -> &'static str {
    match access {
        Access::Public => "public",
        Access::Protected => "protected",
        Access::Private => "private",
    }
}

fn bases(members: &Members) -> String {
    let entries = members.bases.iter().enumerate().map(|(index, base)| {
        let virtually = if matches!(base.offset, BaseOffset::Virtual(_)) { "virtual " } else { "" };
        let separator = if index == 0 { " :" } else { "," };
        format!("{separator} {} {virtually}{}", access_word(base.access), base.ty.full_name())
    });
    entries.collect()
}

/// The names, with a value wherever it is not the one before plus one.
fn enumerators(ty: &Type, enumeration: &Enumeration) -> String {
    let mut next = 0;
    let names = enumeration.enumerators.iter().map(|enumerator| {
        let name = super::members::enumerator_name(ty, enumeration, enumerator);
        let implied = std::mem::replace(&mut next, enumerator.value.wrapping_add(1)) == enumerator.value;
        if implied { name } else { format!("{name} = {}", enumerator.value) }
    });
    names.collect::<Vec<_>>().join(", ")
}

fn rust_definition(ty: &Type) -> String {
    let ty = ty.stripped();
    let name = type_name(ty, Language::Rust);
    let block = |keyword: &str, (open, close): (char, char), lines: Vec<String>| {
        let lines: String = lines.iter().map(|line| format!("\n  {line},")).collect();
        if lines.is_empty() {
            format!("{keyword} {name}")
        } else {
            format!("{keyword} {name} {open}{lines}\n{close}")
        }
    };
    match (ty.kind(), &ty.members().variants, keyword(ty)) {
        (TypeKind::Enum(enumeration), ..) => {
            block("enum", ('{', '}'), enumeration.enumerators.iter().map(|each| each.name.clone()).collect())
        }
        (_, Some(part), _) => block("enum", ('{', '}'), rust_variants(part)),
        (_, None, Some(keyword)) if !name.starts_with(['(', '&', '*']) => {
            block(keyword, if is_tuple_like(ty) { ('(', ')') } else { ('{', '}') }, rust_fields(ty))
        }
        _ => name,
    }
}

fn rust_fields(ty: &Type) -> Vec<String> {
    let name = |field: &Field| if is_tuple_like(ty) { String::new() } else { field_label(field).to_owned() };
    ty.members().fields.iter().map(|field| declaration(&field.ty, &name(field), Language::Rust)).collect()
}

fn rust_variants(part: &VariantPart) -> Vec<String> {
    let variant = |field: &Field| match rust_fields(&field.ty).join(", ") {
        fields if fields.is_empty() => field.name.clone(),
        fields if is_tuple_like(&field.ty) => format!("{}({fields})", field.name),
        fields => format!("{}{{{fields}}}", field.name),
    };
    part.variants.iter().map(|each| variant(&each.field)).collect()
}
