//! Acks, resends and damage on a live link, and each kind of link.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use scry_gdb_remote::codec::Role;
use scry_gdb_remote::link::{Address, Link, Listener};
use scry_gdb_remote::{Connection, Incoming};

const PATIENCE: Duration = Duration::from_secs(20);

fn pair(role: Role) -> (Connection, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    (Connection::new(Link::from_fd(ours.into()).unwrap(), role), theirs)
}

fn packet(connection: &mut Connection) -> String {
    match connection.receive(None, Some(PATIENCE)).unwrap() {
        Some(Incoming::Packet(payload)) => String::from_utf8(payload).unwrap(),
        other => panic!("{other:?}"),
    }
}

fn everything_sent(connection: Connection, mut peer: UnixStream) -> String {
    drop(connection);
    let mut sent = String::new();
    peer.read_to_string(&mut sent).unwrap();
    sent
}

#[test]
fn a_server_refuses_damage_and_carries_on() {
    let (mut server, mut peer) = pair(Role::Server);
    peer.write_all(b"$k#00$qC#b4").unwrap();
    assert_eq!(packet(&mut server), "qC");
    server.stop_acks();
    peer.write_all(b"$k#11$?#00").unwrap();
    assert_eq!(packet(&mut server), "?");
    server.send(b"OK").unwrap();
    assert_eq!(everything_sent(server, peer), "-+$E01#a6$OK#9a");
}

#[test]
fn a_nak_resends_until_the_ack() {
    let (mut client, mut peer) = pair(Role::Client);
    client.send(b"qC").unwrap();
    peer.write_all(b"-+-$OK#9a").unwrap();
    assert_eq!(packet(&mut client), "OK");
    assert_eq!(everything_sent(client, peer), "$qC#b4$qC#b4+");
}

#[test]
fn a_silent_peer_times_out_and_a_vanished_one_is_an_error() {
    let (mut client, peer) = pair(Role::Client);
    assert_eq!(client.receive(None, Some(Duration::ZERO)).unwrap(), None);
    client.set_write_timeout(Some(Duration::ZERO));
    assert_eq!(client.send(&vec![b'0'; 4 << 20]).unwrap_err().kind(), ErrorKind::TimedOut);
    drop(peer);
    assert!(client.receive(None, None).is_err());
}

#[test]
fn every_kind_of_socket_carries_packets() {
    let name = format!("scry-link-{}", std::process::id());
    let path = std::env::temp_dir().join(&name);
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    for address in [":0".parse().unwrap(), Address::Path(path.clone()), Address::Abstract(name)] {
        let listener = Listener::bind(&address).unwrap();
        assert_eq!(Listener::bind(listener.address()).unwrap_err().kind(), ErrorKind::AddrInUse);
        let link = Link::connect(listener.address(), PATIENCE, None).unwrap();
        let mut client = Connection::new(link, Role::Client);
        client.send(b"hello").unwrap();
        assert_eq!(packet(&mut Connection::new(listener.accept().unwrap().0, Role::Server)), "hello");
    }
    assert!(!path.exists());
}

#[test]
fn a_command_carries_packets() {
    let mut echo =
        Connection::new(Link::connect(&"| cat".parse().unwrap(), PATIENCE, None).unwrap(), Role::Client);
    echo.send(b"hello").unwrap();
    assert_eq!(packet(&mut echo), "hello");
}

#[test]
fn a_serial_device_passes_control_characters() {
    let pty = nix::pty::openpty(None, None).unwrap();
    let device = Address::Path(nix::unistd::ttyname(&pty.slave).unwrap());
    assert!(Link::connect(&device, PATIENCE, Some(123)).unwrap_err().to_string().contains("115200"));
    let mut client = Connection::new(Link::connect(&device, PATIENCE, Some(115_200)).unwrap(), Role::Client);
    let mut server = Connection::new(Link::from_fd(pty.master).unwrap(), Role::Server);
    server.send(b"\r\n\x03\x11\x13").unwrap();
    assert_eq!(packet(&mut client), "\r\n\x03\x11\x13");
}
