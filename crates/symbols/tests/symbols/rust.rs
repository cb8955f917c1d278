//! Rust's paths, trait methods and enums.

use scry_symbols::{Module, Type, TypeKind};

use crate::{for_each_build, function_names};

for_each_build! { check:
    legacy_mangling => "rustc --edition 2021 -g --crate-name app shop.rs -o prog",
    v0_mangling_and_package => "rustc --edition 2021 -g --crate-name app shop.rs -o prog \
        -C symbol-mangling-version=v0 -C split-debuginfo=packed",
}

fn variant(ty: &Type, bits: u128) -> &str {
    &ty.members().variants.as_ref().unwrap().select(bits).unwrap().field.name
}

fn check(module: &Module) {
    assert_eq!(module.main_function_name().as_deref(), Some("app::main"));
    assert_eq!(function_names(module, "shop::Load::weigh"), ["app::shop::Load::weigh"]);
    for query in ["price", "Load::price", "Priced::price", "<shop::Load as Priced>::price"] {
        assert_eq!(function_names(module, query), ["<app::shop::Load as app::shop::Priced>::price"]);
    }
    let closure = "<app::shop::Load as app::shop::Priced>::price::{closure#0}";
    assert_eq!(
        [closure, "Load::price::{closure#0}"].map(|query| function_names(module, query)),
        [[closure]; 2]
    );
    assert_eq!(function_names(module, "rust_panic").len(), 1);

    let main = &module.find_callable("app::main").unwrap()[0];
    let local =
        |name| main.scopes().flat_map(|(_, scope)| &scope.variables).find(|v| v.name == name).unwrap();
    assert_eq!([0, 1].map(|bits| variant(&local("wide").ty, bits)), ["None", "Some"]);
    let TypeKind::Array(signed) = local("signed").ty.kind() else { panic!("not an array") };
    assert_eq!([0xffff_ffff, 200].map(|bits| variant(&signed.element, bits)), ["Below", "Above"]);
    let vtable = &module.find_globals("<app::shop::Load as app::shop::Priced>::{vtable}").unwrap()[0];
    assert_eq!(vtable.variable.ty.members().vtable_for.as_ref().unwrap().name(), Some("Load"));
}
