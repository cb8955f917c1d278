//! Rust's standard library.

mod collections;
mod contiguous;
mod wrappers;

use scry_symbols::{Field, Type};

use super::View;
use super::probe::Probe;
use crate::ir::Node;
use crate::types::TypeExt;

/// The name of a type of the standard library, without its modules and arguments. Types move between
/// modules and crates, but keep their names.
fn standard_name(ty: &Type) -> Option<&str> {
    let path = ty.full_name().split('<').next()?;
    let is_standard = matches!(path.split_once("::")?.0, "std" | "alloc" | "core" | "hashbrown");
    path.rsplit("::").next().filter(|_| is_standard && !ty.full_name().contains(">::"))
}

/// The structure of an enum's variant.
fn variant<'a>(ty: &'a Type, name: &str) -> Option<&'a Field> {
    let variants = &ty.stripped().members().variants.as_ref()?.variants;
    variants.iter().map(|variant| &variant.field).find(|field| field.name == name)
}

/// The first field of an enum's variant, whether or not that is the live one.
fn payload(object: &Node, name: &str) -> Option<Node> {
    let variant = variant(&object.ty, name)?;
    Some(object.clone().field(variant).field(variant.ty.field("__0")?))
}

pub(super) fn recognise(probe: &mut Probe, object: &Node) -> Option<View> {
    if let Some(view) = contiguous::wide_pointer(probe, object) {
        return Some(view);
    }
    let name = standard_name(&object.ty)?;
    match name {
        "Vec" | "BinaryHeap" => contiguous::vector(probe, object, name),
        "String" | "PathBuf" | "OsString" => contiguous::string(probe, object, name),
        "CString" => probe.part(object, &["inner"]).and_then(|bytes| contiguous::c_string(probe, &bytes)),
        "Cow" => contiguous::cow(probe, object),

        "VecDeque" => collections::deque(probe, object),
        "LinkedList" => collections::list(probe, object),
        "HashMap" | "HashSet" => collections::hashed(probe, object, name),
        "BTreeMap" | "BTreeSet" => collections::ordered(probe, object, name),

        "Rc" | "Arc" | "Weak" => wrappers::counted(probe, object, name),
        "Cell" | "UnsafeCell" | "OnceCell" | "ManuallyDrop" => wrappers::cell(probe, object, name),
        "RefCell" => wrappers::ref_cell(probe, object),
        "Mutex" | "RwLock" => wrappers::lock(probe, object, name),
        "Ref" | "RefMut" | "MutexGuard" | "RwLockReadGuard" | "RwLockWriteGuard" => {
            wrappers::guard(probe, object, name)
        }
        "Storage" if object.ty.full_name().contains("::thread_local::") => {
            wrappers::thread_local(probe, object)
        }
        "Pin" => wrappers::pin(probe, object),
        "NonZero" => wrappers::number(probe, object, name),
        "Duration" => wrappers::duration(probe, object),
        _ if name.starts_with("Atomic") => wrappers::number(probe, object, name),
        _ => None,
    }
}

fn is_variant(probe: &Probe, object: &Node, name: &'static str) -> Node {
    let truth = probe.machine.named("bool");
    Node::intrinsic(truth.clone(), vec![object.clone()], move |cx, values| {
        let live = values[0].variant(cx).transpose()?;
        Ok(crate::Value::from_bits(cx, truth.clone(), live.is_some_and(|(live, _)| live == name).into()))
    })
}
