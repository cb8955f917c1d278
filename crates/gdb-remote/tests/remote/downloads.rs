//! Remote files: found locally by build id, or else downloaded into the cache.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use scry_gdb_remote::HostIo;
use scry_gdb_remote::client::Client;
use scry_gdb_remote::codec::encode_text;
use scry_target_api::{Backend, Pid};

use crate::minimal_stub::connect;

const PID: Pid = Pid(1);

/// The smallest ELF file that has a build id, and then `padding` bytes of every value.
fn elf(build_id: [u8; 4], padding: usize) -> Vec<u8> {
    let mut file = vec![0; 120];
    file[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    // e_phoff, e_phentsize, e_phnum; p_type, p_offset, p_filesz, p_align.
    for (offset, value) in [(32, 64), (54, 56), (56, 1), (64, 4), (72, 120), (96, 20), (112, 4)] {
        file[offset] = value;
    }
    file.extend([[4, 0, 0, 0], [4, 0, 0, 0], [3, 0, 0, 0], *b"GNU\0", build_id].as_flattened());
    file.into_iter().chain((0..padding).map(|n| n as u8)).collect()
}

/// A stub for which every path is `file`. Its reads fail after `budget` of them, which counts down.
fn serving(file: PathBuf, cache: &Path, budget: &Arc<AtomicUsize>) -> Client {
    let (mut host, budget) = (HostIo::default(), Arc::clone(budget));
    let answer = move |request: &[u8]| {
        vec![match request {
            b"?" => b"S05".into(),
            _ if request.starts_with(b"vFile:open") => {
                host.handle(format!("vFile:open:{},0,0", encode_text(&file)).as_bytes()).unwrap()
            }
            _ if request.starts_with(b"vFile:pread") && budget.fetch_sub(1, Ordering::SeqCst) == 0 => {
                b"F-1,5".into()
            }
            _ => host.handle(request).unwrap_or_default(),
        }]
    };
    connect(cache, answer).unwrap()
}

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

#[test]
fn only_a_file_with_the_same_build_id_saves_the_download() {
    let folder = tempfile::tempdir().unwrap();
    let [remote, local, cache] = ["remote", "lib é.so", "cache"].map(|name| folder.path().join(name));
    let budget = Arc::new(AtomicUsize::new(usize::MAX));
    let mut client = serving(remote.clone(), &cache, &budget);
    fs::write(&remote, elf([1; 4], 9000)).unwrap();
    fs::write(&local, elf([1; 4], 0)).unwrap();
    assert_eq!(client.local_file(PID, &local, None).unwrap(), local);

    fs::write(&local, elf([2; 4], 0)).unwrap();
    let copy = client.local_file(PID, &local, Some(&[1; 4])).unwrap();
    assert_eq!((fs::read(&copy).unwrap(), files_under(&cache)), (elf([1; 4], 9000), vec![copy.clone()]));
    let reads = budget.load(Ordering::SeqCst);
    assert_eq!(client.local_file(PID, &local, Some(&[1; 4])).unwrap(), copy);
    assert_eq!(budget.load(Ordering::SeqCst), reads);
}

#[test]
fn names_stay_in_the_cache_and_a_file_with_no_build_id_is_never_stale() {
    let folder = tempfile::tempdir().unwrap();
    let [remote, cache] = ["remote", "cache"].map(|name| folder.path().join(name));
    let mut client = serving(remote.clone(), &cache, &Arc::new(AtomicUsize::new(usize::MAX)));
    for (name, contents) in [("../../../escape", "one"), ("/a/..", "two"), ("/a/..", "six")] {
        fs::write(&remote, contents).unwrap();
        let copy = client.local_file(PID, Path::new(name), None).unwrap();
        assert!(files_under(&cache).contains(&copy), "{copy:?}");
        assert_eq!(fs::read_to_string(copy).unwrap(), contents);
    }
}

#[test]
fn a_broken_download_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [remote, cache] = ["remote", "cache"].map(|name| folder.path().join(name));
    fs::write(&remote, elf([1; 4], 20_000)).unwrap();
    let mut client = serving(remote, &cache, &Arc::new(AtomicUsize::new(60)));
    assert!(client.local_file(PID, Path::new("/lib/absent.so"), None).is_err());
    assert_eq!(files_under(&cache), [] as [PathBuf; 0]);
}

#[test]
fn a_file_that_was_cut_short_does_not_stand_in_for_the_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [remote, cache] = ["remote", "cache"].map(|name| folder.path().join(name));
    let mut client = serving(remote.clone(), &cache, &Arc::new(AtomicUsize::new(usize::MAX)));
    let mut whole = elf([1; 4], 9000);
    // e_shoff.
    whole[40..42].copy_from_slice(&9000_u16.to_le_bytes());
    for contents in [&whole[..5000], &whole] {
        fs::write(&remote, contents).unwrap();
        let copy = client.local_file(PID, Path::new("/lib/absent.so"), Some(&[1; 4])).unwrap();
        assert_eq!(fs::read(copy).unwrap(), contents);
    }
}
