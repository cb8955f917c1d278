//! One C program gives the same answers however its debug information is stored.

use std::path::Path;

use scry_symbols::{Module, NameKind, ScopeId, SimpleLocation, SymbolKind, TypeKind};

use crate::{Build, for_each_build, function_names, line_of};

for_each_build! { check:
    gcc_dwarf_2 => "gcc -gdwarf-2 shapes.c helper.c -o prog",
    gcc_dwarf_3 => "gcc -gdwarf-3 -O2 shapes.c helper.c -o prog",
    gcc_dwarf_4 => "gcc -gdwarf-4 -O2 shapes.c helper.c -o prog",
    gcc_dwarf_5 => "gcc -gdwarf-5 shapes.c helper.c -o prog",
    gcc_64_bit_dwarf => "gcc -g -gdwarf64 -O2 shapes.c helper.c -o prog",
    gcc_lto => "gcc -g -O1 -flto -rdynamic shapes.c helper.c -o prog",
    gcc_split_4 => "gcc -gdwarf-4 -O2 -gsplit-dwarf shapes.c helper.c -o prog",
    gcc_split_5 => "gcc -gdwarf-5 -O2 -gsplit-dwarf shapes.c helper.c -o prog",
    gcc_package => "gcc -gdwarf-4 -O2 -gsplit-dwarf helper.c shapes.c -o prog; dwp -e prog; rm *.dwo",
    gcc_stack_protector => "gcc -g -fstack-protector-all -fcf-protection -Wl,-z,ibtplt shapes.c helper.c -o prog",
    clang_dwarf_4 => "clang-19 -gdwarf-4 shapes.c helper.c -o prog",
    clang_dwarf_5 => "clang-19 -gdwarf-5 -O2 -ffunction-sections -fuse-ld=lld shapes.c helper.c -o prog",
    clang_names => "clang-19 -g -gpubnames -c shapes.c; gcc -g shapes.o helper.c -o prog",
    clang_package => "clang-19 -g -O2 -gsplit-dwarf -c shapes.c helper.c; gcc helper.o shapes.o -o prog
        llvm-dwp-19 -e prog -o prog.dwp; rm *.dwo",
    zlib => "gcc -g -gz=zlib shapes.c helper.c -o prog",
    gnu_zlib => "gcc -g -gz=zlib-gnu shapes.c helper.c -o prog",
    zstd => "gcc -g shapes.c helper.c -o prog; objcopy --compress-debug-sections=zstd prog",
    dwz => "gcc -g -O2 shapes.c helper.c -o prog; cp prog twin; dwz -m common -M common prog twin",
    dwz_5 => "gcc -g shapes.c helper.c -o prog; cp prog twin; dwz -5 -m common -M common prog twin",
}

fn check(module: &Module) {
    check_code(module);
    check_data(module);
    assert_eq!(module.complete("meas", &[NameKind::Function], 9).unwrap(), ["measure"]);
    assert_eq!(module.similar_names("maesure", &[NameKind::Function]).unwrap(), ["measure"]);
    let [stub] = &module.symbols_named("printf@plt")[..] else { panic!("no stub") };
    assert!(matches!(stub.kind, SymbolKind::Stub { .. }));
    assert_eq!(module.symbol_at(stub.address + 1).as_ref(), Some(stub));
}

fn check_code(module: &Module) {
    let [measure] = &module.find_functions("measure").unwrap()[..] else { panic!("not one location") };
    let function = measure.function.as_ref().unwrap();
    assert_eq!(function.entry, module.symbols_named("measure")[0].address);
    let variables = &function.scope(ScopeId::BODY).variables;
    let names: Vec<_> = variables.iter().map(|v| (v.name.as_str(), v.is_parameter)).collect();
    assert_eq!(names, [("shape", true), ("scale", true), ("sum", false)]);
    assert!(variables[1].location.simple(Some(measure.address)).is_some());
    if !function.is_optimized {
        assert_eq!(measure.position.as_ref().unwrap().line, line_of("shapes.c", "first in measure"));
    }

    assert_eq!(function_names(module, "twice"), ["twice", "twice"]);
    let inlined = module.find_line(Path::new("shapes.c"), line_of("shapes.c", "in twice"));
    assert_eq!(inlined.iter().map(|at| at.name.as_str()).collect::<Vec<_>>(), ["twice", "twice"]);
    for at in inlined {
        assert_eq!(at.function.unwrap().inline_chain(at.address), [at.frame, ScopeId::BODY]);
    }

    let line = line_of("shapes.c", "the loop");
    let [after_blank] = &module.find_line(Path::new("shapes.c"), line - 1)[..] else { panic!("not one") };
    assert_eq!(after_blank.position.as_ref().unwrap().line, line);
    assert!(module.find_line(Path::new("apes.c"), line).is_empty());
}

fn check_data(module: &Module) {
    let [shape] = &module.find_types("shape").unwrap()[..] else { panic!("not one type") };
    let fields = &shape.members().fields;
    let layout: Vec<_> = fields.iter().map(|f| (f.name.as_str(), f.bit_offset, f.bit_size)).collect();
    let bit_fields = [("filled", 96, Some(1)), ("corners", 97, Some(11))];
    assert_eq!(
        layout,
        [&[("name", 0, None), ("kind", 64, None)], &bit_fields[..], &[("grid", 128, None)]].concat()
    );
    let TypeKind::Array(rows) = fields[4].ty.kind() else { panic!("not an array") };
    assert_eq!((shape.size(), shape.alignment(), rows.element.size()), (Some(40), 8, Some(12)));
    assert_eq!(module.find_enumerators("UNKNOWN").unwrap()[0].1.value, -1);

    let [total] = &module.find_globals("total").unwrap()[..] else { panic!("not one variable") };
    let address = module.symbols_named("total")[0].address;
    assert_eq!(total.variable.location.simple(None), Some(SimpleLocation::Static(address)));
    assert_eq!(module.global_at(address).unwrap().unwrap().qualified_name, "total");
    assert_eq!(module.bytes_at(address).unwrap()[..4], 7i32.to_le_bytes());
    assert_eq!(module.symbols_named("per_thread")[0].kind, SymbolKind::ThreadLocal);
}

#[test]
fn dropped_code_is_ignored_with_every_linker() {
    for (version, linker) in [(4, "bfd"), (5, "bfd"), (5, "gold"), (5, "lld")] {
        let flags = format!("-gdwarf-{version} -ffunction-sections -fdata-sections -Wl,--gc-sections");
        let compiler = if linker == "lld" { "clang-19" } else { "gcc" };
        let Some(build) =
            Build::new(&format!("{compiler} {flags} -fuse-ld={linker} helper.c shapes.c -o prog"))
        else {
            continue;
        };
        let module = build.open();
        assert_eq!(function_names(&module, "dropped"), [""; 0]);
        assert_eq!(
            module.find_line(Path::new("helper.c"), line_of("helper.c", "in dropped"))[0].name,
            "helper"
        );
        assert!(module.function_at(module.entry()).is_none() && module.line_at(module.entry()).is_none());
        check_code(&module);
    }
}

#[test]
fn a_source_file_is_found_through_links_and_dots() {
    let script = "mkdir real out; mv helper.c real; ln -s real link; cd out; gcc -g ../shapes.c ..//link/helper.c -o ../prog";
    let Some(build) = Build::new(script) else { return };
    let (module, whole) = (build.open(), build.path("real/helper.c"));
    for path in
        ["helper.c", "link/helper.c", "real//helper.c", "../out/../link/helper.c", whole.to_str().unwrap()]
    {
        assert_eq!(module.find_source_files(Path::new(path)).len(), 1, "{path}");
    }
    assert!(module.find_source_files(Path::new("out/helper.c")).is_empty());
}

#[test]
fn stubs_are_named_on_other_architectures() {
    for target in ["i386-linux-gnu", "aarch64-linux-gnu", "armv7-linux-gnueabihf", "riscv64-linux-gnu"] {
        let script = format!(
            "echo 'int one(void), two(void); int f(void) {{ return one() + two(); }}' > calls.c
            clang-19 --target={target} -g -fPIC -shared -nostdlib -fuse-ld=lld calls.c -o prog"
        );
        let Some(build) = Build::new(&script) else { return };
        let module = build.open();
        let slots = build.run("readelf -rW prog | awk '/JUMP_SLOT/ {print $1, $5}'").unwrap();
        assert_eq!(slots.lines().count(), 2);
        for (slot, name) in slots.lines().filter_map(|line| line.split_once(' ')) {
            let slot = scry_target_api::FileAddress(u64::from_str_radix(slot, 16).unwrap());
            let kinds: Vec<_> = module.symbols_named(&format!("{name}@plt")).iter().map(|s| s.kind).collect();
            assert_eq!(kinds, [SymbolKind::Stub { slot }], "{target}");
        }
        assert_eq!(function_names(&module, "f"), ["f"]);
    }
}

#[test]
fn a_line_in_an_unrolled_loop_stops_in_every_copy_and_a_macro_once() {
    let Some(build) = Build::new("gcc -g -O3 unrolled.c -o prog") else { return };
    let count = |marker| build.open().find_line(Path::new("unrolled.c"), line_of("unrolled.c", marker)).len();
    assert_eq!(["// the body", "// the macro"].map(count), [3, 1]);
}
