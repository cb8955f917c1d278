//! PE images and their PDBs.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use scry_symbols::{Module, Options, SimpleLocation, SymbolKind, demangle};
use scry_target_api::{Arch, FileAddress, Os};

use crate::{Build, explore::explore, function_names, line_of};

/// Builds `prog.exe` and `prog.pdb` in Microsoft's ABI. What it lacks for want of a runtime stays undefined.
fn microsoft(machine: &str, flags: &str, sources: &str) -> Option<Build> {
    Build::new(&format!(
        "clang-19 --target={machine}-pc-windows-msvc -g -fno-exceptions {flags} -c {sources}
        lld-link-19 /debug /nodefaultlib /force:unresolved /entry:main /subsystem:console *.o /out:prog.exe"
    ))
}

const MINGW: &str = "clang-19 --target=x86_64-w64-mingw32 -fuse-ld=lld -g";

fn open(build: &Build, name: &str, stores: &[&str]) -> Arc<Module> {
    let debug_directories = stores.iter().map(|store| build.path(store)).collect();
    Module::open(&build.path(name), &Options { debug_directories, ..Options::default() }).unwrap()
}

/// A function's name without its scope or arguments, and the file and line that it is at.
type Frame = (String, PathBuf, u32);

fn plain(name: &str) -> String {
    let word = name.split(['<', '(']).next().unwrap();
    word.rsplit([':', ' ', '*', '&']).next().unwrap().into()
}

fn frames_at(module: &Module, address: FileAddress) -> Option<Vec<Frame>> {
    let (function, mut position) = (module.function_at(address)?, module.line_at(address)?.position);
    let frame = |id| {
        let caller = function.scope(id).inlined.as_ref().and_then(|call| call.called_at.clone());
        let here = caller.map_or(position.clone(), |caller| std::mem::replace(&mut position, caller));
        (plain(&function.subprogram_of(id).name), here.file.path.clone(), here.line)
    };
    Some(function.inline_chain(address).into_iter().map(frame).collect())
}

fn compare_with_llvm(build: &Build) {
    let module = open(build, "prog.exe", &[]);
    let text = module.sections()[0].range.clone();
    let addresses: Vec<_> =
        (text.start.0..text.end.0).map(FileAddress).filter(|&at| module.function_at(at).is_some()).collect();
    let addresses: Vec<_> = addresses.iter().copied().step_by(addresses.len().div_ceil(1500)).collect();
    fs::write(
        build.path("addresses"),
        addresses.iter().map(|at| format!("{:#x}\n", at.0)).collect::<String>(),
    )
    .unwrap();
    let Some(answers) = build.run("llvm-symbolizer-19 --obj=prog.exe < addresses") else { return };
    let mut inlined = 0;
    for (&address, answer) in addresses.iter().zip(answers.split_terminator("\n\n")) {
        let lines: Vec<_> = answer.lines().collect();
        let theirs = lines.chunks(2).map(|frame| {
            let (path, line) = frame[1].rsplit_once(':').unwrap().0.rsplit_once(':').unwrap();
            (frame[0], Path::new(path), line.parse::<u32>().unwrap())
        });
        let (ours, theirs) = (frames_at(&module, address).unwrap(), theirs.collect::<Vec<_>>());
        let agree = |(ours, theirs): (&Frame, &(&str, &Path, u32))| {
            theirs.0.contains(&ours.0) && (&*ours.1, ours.2) == (theirs.1, theirs.2)
        };
        assert!(
            ours.len() == theirs.len() && ours.iter().zip(&theirs).all(agree),
            "at {address}: {ours:#?} {theirs:#?}"
        );
        inlined += usize::from(ours.len() > 2);
    }
    assert_eq!(answers.split_terminator("\n\n").count(), addresses.len());
    assert!(inlined > 10, "{} addresses compared, {inlined} in nested inlined calls", addresses.len());
    assert_eq!(module.take_warnings(), [""; 0]);
}

#[test]
fn lines_and_inlined_calls_agree_with_llvm() {
    let script = format!(
        "{MINGW} --driver-mode=g++ -gcodeview -O2 -static -Wl,--pdb=prog.pdb,-S sorting.cpp -o prog.exe"
    );
    if let Some(build) = Build::new(&script) {
        compare_with_llvm(&build);
    }
}

#[test]
fn every_machine_is_read() {
    for (machine, arch, stack) in
        [("x86_64", Arch::X86_64, None), ("aarch64", Arch::Aarch64, None), ("i686", Arch::X86, Some(5))]
    {
        let Some(build) = microsoft(machine, "", "zoo.cpp") else { return };
        let module = open(&build, "prog.exe", &[]);
        assert_eq!((module.arch(), module.os()), (arch, Os::Windows));
        assert_eq!(function_names(&module, "feed"), ["zoo::Cat::feed"; 2]);
        let [location] = &module.find_functions("feed(int)").unwrap()[..] else { panic!("{machine}") };
        assert_eq!(location.position.as_ref().unwrap().line, line_of("zoo.cpp", "feed(int"));
        assert_eq!(module.symbol_at(location.address).unwrap().display_name(), "zoo::Cat::feed(int)");
        let function = location.function.as_ref().unwrap();
        let this = &function.scope(location.frame).variables[0];
        assert_eq!((&*this.name, this.ty.size()), ("this", Some(arch.pointer_size() as u64)));
        let base = match this.location.simple(Some(location.address)) {
            Some(SimpleLocation::RegisterOffset(base, _)) => Some(base),
            Some(SimpleLocation::CfaOffset(..0)) => None,
            place => panic!("{machine}: {place:?}"),
        };
        assert_eq!(base, stack, "{machine}");
        assert_eq!(module.main_function_name().unwrap(), "main");
        assert_eq!(module.take_warnings(), [""; 0]);
    }
}

#[test]
fn exports_and_import_thunks_are_symbols() {
    for machine in ["x86_64", "aarch64", "i686"] {
        let script = format!(
            "echo '__declspec(dllexport) int count = 1; __declspec(dllexport) int twice(int n) {{ volatile int m = n; return 2 * m; }}' > lib.c
            echo 'int twice(int); int main(void) {{ return twice(1) + 1; }}' > user.c
            clang-19 --target={machine}-pc-windows-msvc -c lib.c user.c
            lld-link-19 /dll /noentry lib.o; lld-link-19 /entry:main /subsystem:console user.o lib.lib"
        );
        let Some(build) = Build::new(&script) else { return };
        let (library, user) = (open(&build, "lib.dll", &[]), open(&build, "user.exe", &[]));
        let twice = library.exported_symbol("twice").unwrap();
        assert_eq!(library.symbol_at(twice.address).unwrap().kind, SymbolKind::Function);
        let count = library.exported_symbol("count").unwrap();
        assert_eq!(
            (count.kind, &library.bytes_at(count.address).unwrap()[..4]),
            (SymbolKind::Data, &[1, 0, 0, 0][..])
        );
        let [stub] = &user.symbols_named("twice@plt")[..] else { panic!("{machine}") };
        assert!(
            matches!(stub.kind, SymbolKind::Stub { slot } if user.section_at(slot).unwrap().name == ".rdata")
        );
        assert_eq!(user.symbol_at(stub.address + 2).as_ref(), Some(stub));
    }
}

#[test]
fn dwarf_and_a_pdb_may_each_describe_a_part() {
    let script = format!(
        "echo 'int from_dwarf(void) {{ return 1; }}' > one.c; echo 'int from_dwarf(void); int main(void) {{ return from_dwarf(); }}' > two.c
        {MINGW} -c one.c; {MINGW} -gcodeview -Wl,--pdb=prog.pdb two.c one.o -o prog.exe"
    );
    let Some(build) = Build::new(&script) else { return };
    let module = open(&build, "prog.exe", &[]);
    for (name, file, format) in [("main", "two.c", "CodeView"), ("from_dwarf", "one.c", "DWARF")] {
        let [location] = &module.find_functions(name).unwrap()[..] else { panic!("{name}") };
        assert!(location.function.as_ref().unwrap().unit.format.starts_with(format));
        assert_eq!(module.find_line(Path::new(file), 1)[0].address, location.address);
    }
}

#[test]
fn a_static_function_without_records_gets_no_neighbours_name() {
    let source = "echo 'static int own(void); int main(void) { return own() + 1; } static int own(void) { return main() + 2; }' > bare.c";
    let Some(build) = microsoft("x86_64", "-g0", &format!("$({source}) bare.c")) else { return };
    let module = open(&build, "prog.exe", &[]);
    let main = module.symbols_named("main").remove(0);
    assert_eq!(module.symbol_at(main.address + 5).unwrap().name, "main");
    assert_eq!(module.symbol_at(module.sections()[0].range.end - 1), None);
}

#[test]
fn a_pdb_is_found_by_its_guid_and_age() {
    let Some(build) = microsoft("x86_64", "", "zoo.cpp") else { return };
    let script = "mkdir away; cp prog.exe away/renamed.exe; llvm-pdbutil-19 dump -summary prog.pdb | sed -n 's/.*GUID: //p' | tr -d '{}\n-'";
    let Some(guid) = build.run(script) else { return };
    let found = |stores| {
        let module = open(&build, "away/renamed.exe", stores);
        (module.debug_file().map(Path::to_owned), module.take_warnings())
    };
    assert_eq!(found(&[]), (Some(build.path("prog.pdb")), Vec::new()));

    let stored = format!("store/prog.pdb/{guid}1/prog.pdb");
    build.run(&format!("mkdir -p store/prog.pdb/{guid}1; mv prog.pdb {stored}"));
    let (file, warnings) = found(&[]);
    assert!(
        file.is_none() && warnings[0].contains("cannot find") && warnings[0].contains("prog.pdb"),
        "{warnings:?}"
    );

    build.run("lld-link-19 /debug /nodefaultlib /force:unresolved /entry:main /subsystem:console /fixed zoo.o /out:away/prog.exe");
    let (file, warnings) = found(&[]);
    assert!(file.is_none() && warnings[0].contains("away/prog.pdb does not match"), "{warnings:?}");
    assert_eq!(found(&["store"]), (Some(build.path(&stored)), Vec::new()));

    build.run(&format!("rm away/prog.pdb; cp {stored} away/PROG.PDB"));
    assert_eq!(found(&[]), (Some(build.path("away/PROG.PDB")), Vec::new()));
}

#[test]
fn windows_paths_match_in_any_case() {
    for (link, format) in [("-gcodeview -Wl,--pdb=prog.pdb,-S", "CodeView"), ("", "DWARF")] {
        let script = format!(
            r#"printf '%s\n' '#line 1 "C:\\Work\\Été\\Main.c"' 'int main(void) {{ return 0; }}' > lone.c; {MINGW} {link} lone.c -o prog.exe"#
        );
        let Some(build) = Build::new(&script) else { return };
        let module = open(&build, "prog.exe", &[]);
        for path in ["main.c", r"ÉTÉ\MAIN.C", "c:/work/été/main.c", r"C:\Work\Été\Main.c"] {
            assert_eq!(module.find_line(Path::new(path), 1).len(), 1, "{format}: {path}");
        }
        assert_eq!(module.find_line(Path::new(r"other\main.c"), 1).len(), 0);
        let file = &module.find_source_files(Path::new("main.c"))[0];
        assert_eq!(file.path_after(Path::new(r"c:\WORK")).unwrap(), Path::new("Été/Main.c"));
    }
}

#[test]
fn each_c_file_keeps_its_own_structure_of_a_name() {
    let sources = "printf 'struct item { %s value; struct item *next; } %s;\n' 'char' first > a.c
        printf 'struct item { %s value[3]; struct item *next; } %s; int main;\n' 'double' second > b.c";
    let Some(build) = microsoft("x86_64", "", &format!("$({sources}) a.c b.c")) else { return };
    let module = open(&build, "prog.exe", &[]);
    for name in ["first", "second"] {
        let ty = &module.find_globals(name).unwrap()[0].variable.ty;
        let scry_symbols::TypeKind::Pointer(next) = ty.members().fields[1].ty.kind() else {
            panic!("{name}")
        };
        assert_eq!(next.size(), ty.size(), "{name}");
    }
}

#[test]
fn microsofts_names_are_demangled() {
    for (mangled, expected) in [
        ("?feed@Cat@zoo@@QEAAH_J@Z", "zoo::Cat::feed(long long)"),
        ("?first@?$Pen@F$02@zoo@@QEBAFXZ", "zoo::Pen<short, 3>::first() const"),
        ("??1Cat@zoo@@UEAA@XZ", "zoo::Cat::~Cat()"),
        ("?keepers@zoo@@3HA", "zoo::keepers"),
        ("??_7Cat@zoo@@6B@", "zoo::Cat::`vftable'"),
    ] {
        assert_eq!(demangle(mangled).as_deref(), Some(expected));
    }
    assert_eq!(demangle("?"), None);
    assert_eq!(demangle(&format!("?f@@3{}HA", "PEA".repeat(100_000))), None);
}

#[test]
fn damage_is_survived_and_reported() {
    let rounds = std::env::var("SCRY_FUZZ_ROUNDS").map_or(300, |text| text.parse().unwrap());
    let Some(build) = microsoft("x86_64", "-O1", "zoo.cpp") else { return };
    let clean = ["prog.pdb", "prog.exe"].map(|name| (build.path(name), fs::read(build.path(name)).unwrap()));
    assert!(explore(&open(&build, "prog.exe", &[])) > 3);
    let (mut below, mut warned) = (crate::damage::random(), 0);
    for round in 0..rounds {
        let (path, clean) = &clean[usize::from(round % 5 == 0)];
        // Most of both files is padding.
        let (mut bytes, used) =
            (clean.clone(), Vec::from_iter((0..clean.len()).filter(|&at| !matches!(clean[at], 0 | 0xff))));
        for _ in 0..1 + below(20) {
            bytes[(used[below(used.len())] + below(3)).min(clean.len() - 1)] =
                [0, 0xff, below(256) as u8][below(3)];
        }
        fs::write(path, bytes).unwrap();
        if let Ok(module) = Module::open(&build.path("prog.exe"), &Options::default()) {
            explore(&module);
            warned += usize::from(!module.take_warnings().is_empty());
        }
        fs::write(path, clean).unwrap();
    }
    assert!(warned > rounds / 10, "{warned} warnings");
    fs::write(&clean[0].0, &clean[0].1[..5000]).unwrap();
    let module = open(&build, "prog.exe", &[]);
    assert!(
        module.debug_file().is_none()
            && module.take_warnings()[0].contains("prog.pdb: the file is truncated: it has 5000 of")
    );
}
