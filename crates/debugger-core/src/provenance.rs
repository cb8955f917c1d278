//! Whose code is whose: the user's own, a dependency's, or the system's.

use std::cell::RefCell;
use std::ffi::OsString;
use std::path::Path;

use scry_symbols::{SourcePosition, Subprogram};

use crate::stack::Frame;
use crate::{Debugger, FrameId, Result, ThreadNumber};

/// How deep the user's first frame is looked for.
const DEEPEST_SEARCH: usize = 1000;

/// Where compilers and systems keep their headers and standard libraries, with `/` for any separator.
const SYSTEM_STARTS: [&str; 5] = ["/usr/include/", "/usr/lib/", "/usr/lib64/", "/rustc/", "/rust/deps/"];
const SYSTEM_PARTS: [&str; 14] = [
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/usr/include/",
    "/libstdc++-v3/",
    "/libgcc/",
    "/libsanitizer/",
    "/compiler-rt/lib/",
    "/lib/rustlib/src/",
    "-w64-mingw32/include/",
    "/mingw-w64/include/",
    "-linux-gnu/include/",
    "/VC/Tools/MSVC/",
    "/Windows Kits/",
];
/// How Rust's own crates are named where their paths are relative.
const RUST_CRATES: [&str; 3] = ["library/core/src/", "library/alloc/src/", "library/std/src/"];
/// Where package managers keep other people's code.
const DEPENDENCY_PARTS: [&str; 6] = [
    "/registry/src/",
    "/.cargo/git/checkouts/",
    "/.conan2/",
    "/vcpkg_installed/",
    "/usr/local/include/",
    "/usr/share/cargo/registry/",
];

/// Whose code a function is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// The user's own.
    User,
    /// That of a package which the program was built with.
    Dependency,
    /// A standard library's or the system's, or code with no source.
    System,
}

impl Provenance {
    pub(crate) fn of_file(path: &Path) -> Provenance {
        // Steps and frames ask about one file many times in a row.
        thread_local!(static LAST: RefCell<Option<(OsString, Provenance)>> = const { RefCell::new(None) });
        LAST.with_borrow_mut(|last| match last {
            Some((known, provenance)) if known == path.as_os_str() => *provenance,
            _ => last.insert((path.into(), Provenance::by_folders(path))).1,
        })
    }

    fn by_folders(path: &Path) -> Provenance {
        let path = path.to_string_lossy().replace('\\', "/");
        let has = |part: &&str| path.contains(part);
        if SYSTEM_STARTS.iter().any(|start| path.starts_with(start))
            || SYSTEM_PARTS.iter().chain(&RUST_CRATES).any(has)
        {
            Provenance::System
        } else if DEPENDENCY_PARTS.iter().any(has) {
            Provenance::Dependency
        } else {
            Provenance::User
        }
    }
}

/// Where a function is written. The line being run is the second choice, as it may be from a macro.
pub(crate) fn home_of<'a>(
    function: Option<&'a Subprogram>,
    running: Option<&'a SourcePosition>,
) -> Option<&'a Path> {
    Some(&function.and_then(|function| function.declared_at.as_ref()).or(running)?.file.path)
}

impl Frame {
    pub(crate) fn provenance(&self) -> Provenance {
        let home = home_of(self.subprogram().map(|it| &**it), self.position());
        let is_system = self.module().is_none_or(|loaded| loaded.is_system());
        home.filter(|_| !is_system).map_or(Provenance::System, Provenance::of_file)
    }
}

impl Debugger {
    /// Whose code a frame runs.
    pub fn provenance(&mut self, frame: FrameId) -> Result<Provenance> {
        Ok(self.frame(frame)?.provenance())
    }

    /// A thread's innermost frame in the user's own code.
    pub fn first_user_frame(&mut self, thread: ThreadNumber) -> Result<Option<FrameId>> {
        for level in 0..DEEPEST_SEARCH {
            let Some(frame) = self.visible_frame(thread, level)? else { break };
            if frame.provenance() == Provenance::User {
                return self.paused_frame_id(thread, level).map(Some);
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchains_are_known_wherever_they_are_installed() {
        for (path, expected) in [
            (
                "/opt/ndk/toolchains/llvm/prebuilt/linux-x86_64/sysroot/usr/include/stdio.h",
                Provenance::System,
            ),
            ("/opt/gcc-15/include/c++/15/vector", Provenance::System),
            (
                r"C:\Program Files\Microsoft Visual Studio\2022\VC\Tools\MSVC\14.40\include\vector",
                Provenance::System,
            ),
            ("/home/ada/.cargo/registry/src/index-1/tokio-1.40.0/src/lib.rs", Provenance::Dependency),
            ("/home/ada/library/include/vector.h", Provenance::User),
            ("/usr/src/app/main.c", Provenance::User),
        ] {
            assert_eq!(Provenance::of_file(Path::new(path)), expected, "{path}");
        }
    }
}
