//! The platform daemon and its client. The black-box tests add LLDB and debugging.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use scry_gdb_remote::codec::{Role, encode_text};
use scry_gdb_remote::link::{Address, Link, Listener};
use scry_gdb_remote::platform::{DaemonOptions, PlatformClient, serve};
use scry_gdb_remote::{Connection, Incoming};
use scry_target_api::Pid;

use crate::minimal_stub::PATIENCE;

fn daemon(folder: &Path) -> Address {
    let listener = Listener::bind(&Address::Path(folder.join("socket"))).unwrap();
    let address = listener.address().clone();
    let options = DaemonOptions {
        persistent: true,
        debug_server: "/bin/true".into(),
        debug_ports: 0..=0,
        announce: |line| panic!("{line}"),
        log: None,
    };
    std::thread::spawn(|| serve(listener, options));
    address
}

fn link(address: &Address) -> Link {
    Link::connect(address, PATIENCE, None).unwrap()
}

fn client(address: &Address) -> PlatformClient {
    PlatformClient::connect(link(address), address.clone(), Some(PATIENCE), None).unwrap()
}

fn ask(connection: &mut Connection, request: &str) -> String {
    connection.send(request.as_bytes()).unwrap();
    let Ok(Some(Incoming::Packet(reply))) = connection.receive(None, Some(PATIENCE)) else {
        panic!("{request}")
    };
    String::from_utf8(reply).unwrap()
}

#[test]
fn each_client_has_its_own_directory_for_files_and_commands() {
    let folder = tempfile::tempdir().unwrap();
    let address = daemon(folder.path());
    let (mut first, mut second) = (client(&address), client(&address));
    let [work, original, copy] = ["my work/é", "original", "copy"].map(|name| folder.path().join(name));
    first.make_directory(&work).unwrap();
    first.set_working_directory(&work).unwrap();
    assert!(second.set_working_directory(&copy).unwrap_err().to_string().contains("No such file"));
    assert_eq!(second.working_directory().unwrap(), std::env::current_dir().unwrap());

    let contents: Vec<u8> = (0..300_000).map(|n| b"$#}*a"[n % 5]).collect();
    fs::write(&original, &contents).unwrap();
    fs::set_permissions(&original, fs::Permissions::from_mode(0o700)).unwrap();
    first.files().put(&original, "data".as_ref()).unwrap();
    let outcome = first.shell("test -x data && wc -c <data; echo '$}' >&2; exit 3").unwrap();
    assert_eq!((outcome.output.as_slice(), outcome.code), (b"300000\n$}\n".as_slice(), 3));
    second.files().get(&work.join("data"), &copy).unwrap();
    first.files().delete("data".as_ref()).unwrap();
    assert!(first.files().get("data".as_ref(), &copy).is_err());
    assert!(fs::read(&copy).unwrap() == contents);
}

#[test]
fn the_process_list_has_this_process() {
    let folder = tempfile::tempdir().unwrap();
    let mut client = client(&daemon(folder.path()));
    let me = client.process(Pid(std::process::id())).unwrap();
    assert_eq!(
        (&me.program, &me.arguments),
        (&std::env::current_exe().unwrap(), &std::env::args_os().collect())
    );
    assert!(client.processes(false).unwrap().contains(&me));
}

#[test]
fn a_client_can_end_only_what_it_started_and_no_zombie_is_left() {
    let folder = tempfile::tempdir().unwrap();
    let address = daemon(folder.path());
    let [mut owner, mut other] = [(); 2].map(|()| Connection::new(link(&address), Role::Client));
    assert_eq!(
        ask(&mut owner, &format!("A20,0,{},4,1,{}", encode_text("/bin/sleep"), encode_text("60"))),
        "OK"
    );
    let pid = u32::from_str_radix(&ask(&mut owner, "qC")[2..], 16).unwrap();
    let by_name = format!("qfProcessInfo:name_match:regex;name:{};pid:{pid};", encode_text("^s.*p$"));
    assert!(ask(&mut other, &by_name).starts_with(&format!("pid:{pid};")));
    assert_eq!(ask(&mut other, &format!("qKillSpawnedProcess:{pid}")), "E03");
    assert_eq!(ask(&mut owner, &format!("qKillSpawnedProcess:{pid}")), "OK");
    assert!(!fs::exists(format!("/proc/{pid}")).unwrap());
}

#[test]
fn bad_requests_and_endless_commands_do_not_end_the_conversation() {
    let folder = tempfile::tempdir().unwrap();
    let mut connection = Connection::new(link(&daemon(folder.path())), Role::Client);
    for request in
        ["A", "A2,0,z", "qUserName:x", "qPlatform_mkdir:", "qfProcessInfo:pid:-1;", "qModuleInfo:2"]
    {
        assert!(ask(&mut connection, request).starts_with('E'), "{request}");
    }
    let endless = format!("qPlatform_shell:{},1", encode_text("echo begun; sleep 60"));
    assert_eq!(ask(&mut connection, &endless), "F,ffffffff,00000009,begun\n");
    assert_eq!(ask(&mut connection, "qUnknown"), "");
}
