//! Tests of the crate on what real compilers and linkers make.

mod c;
mod cpp;
mod damage;
mod explore;
mod files;
mod oracle;
mod pdb;
mod rust;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use scry_symbols::{Module, Options};

/// A directory with copies of the test programs, in which a script has built `prog`.
struct Build(tempfile::TempDir);

impl Build {
    /// `None` if a tool is missing, which only CI takes for a failure.
    fn new(script: &str) -> Option<Build> {
        let build = Build(tempfile::tempdir().unwrap());
        for program in fs::read_dir(programs()).unwrap().map(Result::unwrap) {
            fs::copy(program.path(), build.path("").join(program.file_name())).unwrap();
        }
        build.run(script).map(|_| build)
    }

    fn run(&self, script: &str) -> Option<String> {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        if output.status.code() == Some(127) && std::env::var_os("CI").is_none() {
            eprintln!("skipped: {errors}");
            return None;
        }
        assert!(output.status.success(), "{script}: {errors}");
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn open(&self) -> Arc<Module> {
        Module::open(&self.path("prog"), &Options::default()).unwrap()
    }
}

fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/symbols/programs")
}

/// The number of the line of a test program that holds `marker`.
fn line_of(program: &str, marker: &str) -> u32 {
    let source = fs::read_to_string(programs().join(program)).unwrap();
    source.lines().position(|line| line.contains(marker)).unwrap() as u32 + 1
}

fn function_names(module: &Module, query: &str) -> Vec<String> {
    let mut names: Vec<_> = module.find_functions(query).unwrap().into_iter().map(|at| at.name).collect();
    names.sort();
    names
}

/// Makes a test for each way of building, which passes the module to `check`.
macro_rules! for_each_build {
    ($check:ident: $($name:ident => $script:expr,)*) => {
        $(#[test]
        fn $name() {
            if let Some(build) = crate::Build::new($script) {
                let module = build.open();
                $check(&module);
                assert_eq!(module.take_warnings(), [""; 0]);
            }
        })*
    };
}
use for_each_build;
