//! The server's side of `vFile`.

use std::os::unix::ffi::OsStrExt;

use scry_gdb_remote::HostIo;
use scry_gdb_remote::codec::{FileReply, FileStat};

fn ask(host: &mut HostIo, request: &str) -> String {
    String::from_utf8(host.handle(format!("vFile:{request}").as_bytes()).unwrap()).unwrap()
}

#[test]
fn a_file_is_written_read_linked_and_removed() {
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["a é", "b"].map(|name| hex::encode(folder.path().join(name).as_os_str().as_bytes()));
    let host = &mut HostIo::default();
    let fd = ask(host, &format!("open:{file},40000602,180"))[1..].to_owned();
    assert_eq!(ask(host, &format!("pwrite:{fd},0,a,c")), "F3");
    assert_eq!(ask(host, &format!("pread:{fd},ffffffffffff,1")), "F2;,c");
    let status = FileReply::parse(&host.handle(format!("vFile:fstat:{fd}").as_bytes()).unwrap());
    let Ok(FileReply::Data(status)) = status else { panic!("{status:?}") };
    assert_eq!(FileStat::parse(&status).map(|stat| (stat.size, stat.mode)), Ok((3, 0o100600)));
    assert_eq!(ask(host, &format!("close:{fd}")), "F0");
    assert_eq!(ask(host, &format!("close:{fd}")), "F-1,9");

    assert_eq!(ask(host, &format!("open:{file},a01,180")), "F-1,11");
    assert_eq!(ask(host, &format!("size:{file}")), "F3");
    assert_eq!(ask(host, &format!("mode:{file}")), "F180");
    assert_eq!(ask(host, &format!("MD5:{file}")), "F,b05df26f1a074ff27aa106be4c48dac9");
    assert_eq!(ask(host, &format!("symlink:78,{link}")), "F0");
    assert_eq!(ask(host, &format!("readlink:{link}")), "F1;x");
    assert_eq!(ask(host, &format!("unlink:{file}")), "F0");
    assert_eq!(ask(host, &format!("exists:{file}")), "F,0");
    assert_eq!(ask(host, &format!("stat:{file}")), "F-1,2");
}

#[test]
fn bad_requests_get_errors() {
    let host = &mut HostIo::default();
    for request in ["open:2f", "open:2,0,0", "open:2f00,0,0", "open:2f,3,0", "pread:", "setfs:x"] {
        assert_eq!(ask(host, request), "F-1,16", "{request}");
    }
    assert_eq!(ask(host, "pwrite:1,0,text"), "F-1,9");
    assert_eq!(host.handle(b"vFile:format:2f"), None);
}
