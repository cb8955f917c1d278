//! How to start a program.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// How to start a program. No shell is involved: every word reaches the program as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchConfig {
    /// The executable's path on the target, which is also `argv[0]`. Empty means the stub's default.
    pub program: PathBuf,
    /// The arguments after `argv[0]`.
    pub arguments: Vec<OsString>,
    /// Start from an empty environment rather than the backend's own.
    pub clear_environment: bool,
    /// Variables to set, or with `None` to remove, in order.
    pub environment: Vec<(OsString, Option<OsString>)>,
    /// The working directory, if not the backend's own.
    pub directory: Option<PathBuf>,
    /// A terminal that becomes the program's controlling terminal and standard streams.
    pub terminal: Option<PathBuf>,
    /// Applied in order, after `terminal` and `directory`.
    pub redirects: Vec<Redirect>,
    /// Turn address space randomisation off.
    pub disable_aslr: bool,
}

impl LaunchConfig {
    /// The program's `argv`.
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        std::iter::once(self.program.clone().into()).chain(self.arguments.iter().cloned())
    }

    /// The program's `envp`, if this process starts it.
    pub fn variables(&self) -> impl Iterator<Item = OsString> {
        let mut variables: BTreeMap<_, _> = std::env::vars_os().filter(|_| !self.clear_environment).collect();
        for (name, value) in &self.environment {
            match value {
                Some(value) => variables.insert(name.clone(), value.clone()),
                None => variables.remove(name),
            };
        }
        variables.into_iter().map(|(name, value)| [name, value].join(OsStr::new("=")))
    }
}

/// One change to the program's descriptors, as a shell would make it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Redirect {
    /// `fd< path`
    Read(i32, PathBuf),
    /// `fd> path`
    Write(i32, PathBuf),
    /// `fd>> path`
    Append(i32, PathBuf),
    /// `fd>&other`
    Duplicate(i32, i32),
}
