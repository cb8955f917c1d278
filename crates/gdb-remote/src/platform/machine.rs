//! What LLDB asks about this machine and its files.

use std::path::Path;
use std::{fs, io};

use nix::sys::utsname::uname;
use object::FileKind;
use serde_json::{Value, json};

use crate::build_id;
use crate::codec::encode_text;

/// The target triple, as LLVM spells it, of this machine's programs that have pointers of this size.
pub(crate) fn triple(pointer_size: usize) -> String {
    if cfg!(target_os = "macos") {
        return format!("{}-apple-macosx", std::env::consts::ARCH.replace("aarch64", "arm64"));
    }
    let (processor, system) = match (std::env::consts::ARCH, pointer_size, cfg!(target_os = "android")) {
        ("aarch64", 4, true) => ("arm", "android"),
        ("aarch64", 4, false) => ("arm", "gnueabihf"),
        ("x86_64", 4, android) => ("i386", if android { "android" } else { "gnu" }),
        (processor, _, android) => (processor, if android { "android" } else { "gnu" }),
    };
    // An LLDB built for `pc`, as Debian's is, takes `unknown` for another machine, and then loses a local
    // program at its first exec. Other builds accept any vendor.
    let vendor = if cfg!(any(target_arch = "x86_64", target_arch = "x86")) { "pc" } else { "unknown" };
    format!("{processor}-{vendor}-linux-{system}")
}

/// The triple of a program or library of this machine.
pub(super) fn triple_of(path: &Path) -> String {
    let start = build_id::start_of(path).unwrap_or_default();
    triple(if FileKind::parse(&*start) == Ok(FileKind::Elf32) { 4 } else { size_of::<usize>() })
}

/// The reply to `qHostInfo`.
pub(crate) fn host_info() -> String {
    let endian = if cfg!(target_endian = "big") { "big" } else { "little" };
    let traps = if cfg!(any(target_arch = "x86_64", target_arch = "x86")) { "after" } else { "before" };
    let mut info = format!(
        "triple:{};ptrsize:{};watchpoint_exceptions_received:{traps};endian:{endian};",
        encode_text(triple(size_of::<usize>())),
        size_of::<usize>()
    );
    if let Ok(system) = uname() {
        let release = system.release().to_string_lossy();
        let version = release.split(|c: char| !c.is_ascii_digit() && c != '.').next().unwrap_or_default();
        let version: Vec<_> = version.split('.').take(3).collect();
        info += &format!(
            "os_version:{};os_build:{};os_kernel:{};hostname:{};",
            version.join("."),
            encode_text(system.release()),
            encode_text(system.version()),
            encode_text(system.nodename())
        );
    }
    info
}

/// The reply to `qModuleInfo`, by which LLDB knows whether it has a file already.
pub(super) fn module_info(path: &Path) -> io::Result<String> {
    let size = fs::metadata(path)?.len();
    let identity = match build_id::of_file(path) {
        Some(id) => format!("uuid:{}", encode_text(hex::encode_upper(id))),
        None => format!("md5:{}", encode_text(format!("{:x}", crate::host_io::md5_of(path)?))),
    };
    let (triple, path) = (encode_text(triple_of(path)), encode_text(path));
    Ok(format!("{identity};triple:{triple};file_path:{path};file_offset:0;file_size:{size:x};"))
}

/// The reply to `jModulesInfo`: `qModuleInfo` for many files at once. Those with no build id are left out.
pub(super) fn modules_info(request: &[u8]) -> io::Result<String> {
    let describe = |module: &Value| {
        let path = module["file"].as_str()?;
        let (id, size) = (build_id::of_file(Path::new(path))?, fs::metadata(path).ok()?.len());
        let uuid = hex::encode_upper(id);
        Some(
            json!({ "uuid": uuid, "triple": triple_of(Path::new(path)), "file_path": path, "file_offset": 0, "file_size": size }),
        )
    };
    Ok(serde_json::from_slice::<Vec<Value>>(request)?
        .iter()
        .filter_map(describe)
        .collect::<Value>()
        .to_string())
}

/// The reply to `qPathComplete`: the entries whose paths start with `typed`.
pub(super) fn completions(typed: &Path, base: &Path, directories_only: bool) -> String {
    let typed = typed.to_string_lossy();
    let (directory, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
    let entries = fs::read_dir(base.join(directory)).into_iter().flatten().flatten();
    let complete = |entry: fs::DirEntry| {
        let (name, is_directory) = (entry.file_name().into_string().ok()?, entry.path().is_dir());
        let wanted = name.starts_with(start) && (is_directory || !directories_only);
        wanted.then(|| encode_text(format!("{directory}{name}{}", if is_directory { "/" } else { "" })))
    };
    let mut found: Vec<_> = entries.filter_map(complete).collect();
    found.sort();
    format!("M{}", found.join(","))
}
