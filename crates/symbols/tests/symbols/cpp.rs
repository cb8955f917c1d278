//! C++ names and classes.

use scry_symbols::{Access, BaseOffset, Module, NameKind, Type};

use crate::{Build, for_each_build, function_names};

for_each_build! { check:
    gcc => "g++ -g zoo.cpp -o prog",
    gcc_type_units_4 => "g++ -gdwarf-4 -fdebug-types-section zoo.cpp -o prog",
    gcc_split_type_units => "g++ -gdwarf-5 -gsplit-dwarf -fdebug-types-section zoo.cpp -o prog",
    gcc_lto => "g++ -g -flto zoo.cpp -o prog",
    gcc_dwz => "g++ -g zoo.cpp -o prog; cp prog twin; dwz -m common -M common prog twin",
    clang => "clang++-19 -g zoo.cpp -o prog",
    clang_names => "clang++-19 -g -gpubnames zoo.cpp -o prog",
    clang_type_units => "clang++-19 -g -gpubnames -fdebug-types-section zoo.cpp -o prog",
    clang_packaged_type_units => "clang++-19 -g -gpubnames -gsplit-dwarf -fdebug-types-section -c zoo.cpp
        g++ zoo.o -o prog; llvm-dwp-19 -e prog -o prog.dwp; rm *.dwo",
}

fn only_type(module: &Module, name: &str) -> Type {
    let [ty] = &module.find_types(name).unwrap()[..] else { panic!("not one {name}") };
    ty.clone()
}

fn check_functions(module: &Module) {
    let count = |query| function_names(module, query).len();
    assert_eq!(
        ["feed", "Cat::feed", "::zoo::Cat::feed", "::Cat::feed", "at::feed"].map(count),
        [2, 2, 2, 0, 0]
    );
    assert_eq!(["feed(int)", "feed(const char *, unsigned long)", "feed(char)"].map(count), [1, 1, 0]);
    assert_eq!(["larger", "larger<double>", "Cat::operator<", "_ZN3zoo3Cat4feedEi"].map(count), [2, 1, 1, 1]);
    assert_eq!(["legs() const", "Cat::legs"].map(count), [count("legs"), 1]);
}

fn check(module: &Module) {
    check_functions(module);
    assert_eq!(function_names(module, "zoo::Animal::eyes"), ["zoo::v1::Animal::eyes"]);
    let feed = &module.find_callable("feed(int)").unwrap()[0].subprogram;
    assert_eq!(
        (&feed.path[..], feed.class.as_ref().unwrap().size()),
        (&["zoo".into(), "Cat".into()][..], Some(16))
    );
    assert_eq!(module.find_callable("operator()").unwrap().len(), 1);

    let cat = only_type(module, "Cat");
    let members = cat.members();
    assert!(matches!(members.bases[0].offset, BaseOffset::Virtual(_)));
    assert_eq!(members.fields.iter().find(|field| field.name == "lives").unwrap().access, Access::Private);
    assert_eq!(only_type(module, "Cat::Collar").qualified_name(), Some("zoo::Cat::Collar"));
    let animal = members.bases[0].ty.members();
    assert_eq!(animal.methods.iter().find(|method| method.name == "eyes").unwrap().vtable_slot, Some(1));
    assert!(animal.statics[0].name == "limit" && !animal.statics[0].value.is_absent());
    let cage = only_type(module, "Cage<zoo::Cat,2>");
    assert_eq!(
        cage.members().template_arguments.iter().map(|a| a.value).collect::<Vec<_>>(),
        [None, Some(2)]
    );

    assert_eq!(module.find_enumerators("Diet::Meat").unwrap()[0].1.value, 200);
    assert!(module.find_enumerators("zoo::Meat").unwrap().is_empty());
    let keepers = &module.find_globals("::zoo::keepers").unwrap()[0];
    assert_eq!(keepers.qualified_name, "zoo::(anonymous namespace)::keepers");
    assert!(module.has_namespace("zoo").unwrap() && !module.has_namespace("Cat").unwrap());
    let imports = module.imports_at(module.symbols_named("main")[0].address);
    assert!(imports.iter().any(|import| import.target == "zoo" && import.name.is_none()), "{imports:?}");
    assert_eq!(module.complete("Cat::f", &[NameKind::Function], 9).unwrap(), ["Cat::feed"]);
}

#[test]
fn symbols_alone_find_functions() {
    let Some(build) = Build::new("g++ zoo.cpp -o prog") else { return };
    let module = build.open();
    check_functions(&module);
    assert_eq!(function_names(&module, "feed(int)"), ["zoo::Cat::feed(int)"]);
}
