//! Debug information that is kept outside the binary.

use scry_symbols::{Module, Options};

use crate::{Build, function_names};

const SEPARATED: &str = "gcc -g $flags shapes.c helper.c -o prog; objcopy --only-keep-debug prog prog.debug
    objcopy --strip-all --add-gnu-debuglink=prog.debug prog";

fn has_warning(module: &Module, text: &str) -> bool {
    module.take_warnings().iter().any(|warning| warning.contains(text))
}

#[test]
fn a_debug_file_is_found_by_build_id() {
    let script = format!(
        "flags=-Wl,--build-id=0xabcdef; {SEPARATED}
        mkdir -p root/debug/.build-id/ab; mv prog.debug root/debug/.build-id/ab/cdef.debug"
    );
    let Some(build) = Build::new(&script) else { return };
    assert_eq!(build.open().debug_file(), None);
    let options = Options {
        debug_directories: vec!["/debug".into()],
        sysroot: Some(build.path("root")),
        ..Options::default()
    };
    let module = Module::open(&build.path("prog"), &options).unwrap();
    assert_eq!(function_names(&module, "twice").len(), 2);
    assert_eq!(module.symbols_named("measure").len(), 1);
}

#[test]
fn a_linked_file_from_another_build_is_refused() {
    for flags in ["-Wl,--build-id", "-Wl,--build-id=none"] {
        let Some(build) = Build::new(&format!("flags={flags}; {SEPARATED}")) else { return };
        assert_eq!(build.open().debug_file(), Some(&*build.path("prog.debug")));
        build.run(&format!("gcc -g -O1 {flags} shapes.c helper.c -o prog.debug"));
        let module = build.open();
        assert_eq!(module.debug_file(), None);
        assert!(has_warning(&module, "does not match"));
    }
}

#[test]
fn a_missing_or_stale_split_unit_is_reported_and_lines_remain() {
    for (damage, warning) in
        [("rm shapes.dwo", "cannot find"), ("gcc -g -O1 -gsplit-dwarf -c shapes.c", "not match")]
    {
        let script =
            format!("gcc -g -gsplit-dwarf -c shapes.c helper.c; gcc shapes.o helper.o -o prog; {damage}");
        let Some(build) = Build::new(&script) else { return };
        let module = build.open();
        let measure = &module.find_functions("measure").unwrap()[0];
        assert!(measure.function.is_none() && measure.position.is_some());
        assert!(has_warning(&module, warning));
    }
}

#[test]
fn stripped_code_has_no_name_unless_symbols_are_embedded() {
    let script = "gcc shapes.c helper.c -Wl,--export-dynamic-symbol=measure -o prog; objcopy --only-keep-debug prog mini";
    let Some(build) = Build::new(script) else { return };
    let main = build.open().symbols_named("main")[0].address;
    build.run("strip prog");
    assert_eq!(build.open().symbol_at(main - 1).unwrap().name, "measure");
    assert_eq!(build.open().symbol_at(main), None);
    if build.run("xz mini; objcopy --add-section .gnu_debugdata=mini.xz prog").is_some() {
        assert_eq!(build.open().symbol_at(main + 1).unwrap().name, "main");
    }
}

#[test]
fn a_declared_type_is_defined_by_another_module() {
    let script = "gcc -g -shared -fPIC helper.c -o library.so
        echo 'extern int dropped_data; struct opaque *handle; int main(void) { return dropped_data; }' > user.c
        gcc -g user.c ./library.so -o prog";
    let Some(build) = Build::new(script) else { return };
    let (module, library) =
        (build.open(), Module::open(&build.path("library.so"), &Options::default()).unwrap());
    let handle = &module.find_globals("handle").unwrap()[0];
    let scry_symbols::TypeKind::Pointer(opaque) = handle.variable.ty.kind() else { panic!("not a pointer") };
    assert!(opaque.is_declaration() && module.find_definition(opaque).unwrap().is_none());
    assert_eq!(library.find_definition(opaque).unwrap().unwrap().size(), Some(8));
    assert!(module.exported_symbol("dropped_data").unwrap().is_copy);
    assert!(!library.exported_symbol("dropped_data").unwrap().is_copy);
}

#[test]
fn the_current_version_of_a_symbol_comes_first() {
    for (first, second) in [("@OLD", "@@NEW"), ("@@OLD", "@NEW")] {
        let script = format!(
            r#"echo 'int one = 1, two = 2; __asm__(".symver one, both{first}; .symver two, both{second}");' > versions.c
            echo 'OLD {{}}; NEW {{}};' > versions.map; gcc -shared -fPIC versions.c -Wl,--version-script=versions.map -o prog"#
        );
        let Some(build) = Build::new(&script) else { return };
        let (module, current) = (build.open(), if first.starts_with("@@") { "one" } else { "two" });
        let address = |name| module.exported_symbol(name).unwrap().address;
        assert_eq!(address("both"), address(current));
    }
}
