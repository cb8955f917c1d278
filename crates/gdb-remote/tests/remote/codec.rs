//! Known packets from real peers, and seeded round trips.

use fastrand::Rng;
use scry_gdb_remote::codec::*;
use scry_target_api::{Access, LoadAddress, Pid, Signal, ThreadId};

fn decode(role: Role, wire: &[u8]) -> Vec<Frame> {
    let mut decoder = Decoder::new(role);
    wire.iter().filter_map(|&byte| decoder.push(byte)).collect()
}

/// Frames `wire` as it is, with no escaping.
fn summed(wire: &[u8]) -> Vec<u8> {
    let sum = wire.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    [b"$", wire, format!("#{sum:02x}").as_bytes()].concat()
}

/// Bytes in which the protocol's punctuation is common.
fn awkward_bytes(rng: &mut Rng) -> Vec<u8> {
    const COMMON: &[u8] = b"$#}*%+-\x03;:,.pTWXwOFrCS01af";
    let length = rng.usize(..40);
    (0..length).map(|_| if rng.bool() { COMMON[rng.usize(..COMMON.len())] } else { rng.u8(..) }).collect()
}

#[test]
fn any_payload_survives_framing() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..2000 {
        let (packet, notification) = (awkward_bytes(&mut rng), awkward_bytes(&mut rng));
        let mut wire = b"+noise".to_vec();
        encode_packet(&packet, &mut wire);
        assert_eq!(decode(Role::Server, &wire), [Frame::Ack, Frame::Packet(packet.clone())]);
        encode_notification(&notification, &mut wire);
        let expected = [Frame::Ack, Frame::Packet(packet), Frame::Notification(notification)];
        assert_eq!(decode(Role::Client, &wire), expected);
    }
}

#[test]
fn a_long_reply_with_runs_shrinks_and_survives() {
    let mut rng = Rng::with_seed(4);
    let run = |byte| vec![byte; rng.usize(..300)];
    let reply: Vec<u8> = (0..=255).chain(*b"00}}**##$$").flat_map(run).collect();
    let mut wire = Vec::new();
    scry_gdb_remote::codec::encode_reply(&reply, &mut wire);
    assert!(wire.len() < reply.len() / 4);
    assert_eq!(decode(Role::Client, &wire), [Frame::Packet(reply)]);
}

#[test]
fn the_decoder_recovers_from_any_garbage() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..2000 {
        let wire = [awkward_bytes(&mut rng), summed(&awkward_bytes(&mut rng)), summed(b"qC")].concat();
        assert_eq!(decode(Role::Client, &wire).pop(), Some(Frame::Packet(b"qC".into())));
    }
}

#[test]
fn a_fitting_prefix_is_the_longest_that_fits() {
    let mut rng = Rng::with_seed(3);
    let escaped_length = |data: &[u8]| {
        let mut wire = Vec::new();
        encode_packet(data, &mut wire);
        wire.len() - "$#00".len()
    };
    for _ in 0..2000 {
        let (data, room) = (awkward_bytes(&mut rng), rng.usize(..50));
        let prefix = fitting_prefix(&data, room);
        assert!(escaped_length(prefix) <= room);
        assert!(prefix == data || escaped_length(&data[..=prefix.len()]) > room);
    }
}

#[test]
fn only_replies_are_run_length_encoded() {
    assert_eq!(decode(Role::Client, &summed(b"0* 1")), [Frame::Packet(b"00001".into())]);
    assert_eq!(decode(Role::Client, &summed(b"}]* ")), [Frame::Packet(b"}]]]".into())]);
    assert_eq!(decode(Role::Server, &summed(b"0* 1")), [Frame::Packet(b"0* 1".into())]);
}

#[test]
fn damage_is_named() {
    let damage = |wire: &[u8]| decode(Role::Client, wire);
    assert_eq!(damage(b"$qC#00"), [Frame::Damaged(Damage::Checksum)]);
    for wire in [b"* ".as_slice(), b"0*", b"0*\x01", b"a}"] {
        assert_eq!(damage(&summed(wire)), [Frame::Damaged(Damage::Encoding)]);
    }
    assert_eq!(damage(&summed(&vec![b'0'; MAX_PAYLOAD + 1])), [Frame::Damaged(Damage::Oversized)]);
    assert_eq!(damage(&summed(&b"0*~".repeat(MAX_PAYLOAD / 90))), [Frame::Damaged(Damage::Oversized)]);
}

#[test]
fn nothing_follows_an_http_opening() {
    assert_eq!(decode(Role::Server, b"POST / HTTP/1.1\r\n\r\n+$k#6b"), [Frame::Http]);
}

#[test]
fn thread_ids_take_every_form() {
    let thread = ThreadId { pid: Pid(0x1f), tid: 0x20 };
    for (text, matches) in [("p1f.20", true), ("20", true), ("p1f.-1", true), ("-1", true), ("p2.0", false)] {
        let spec = ThreadSpec::parse(text.as_bytes()).unwrap();
        assert_eq!((spec.to_string().as_str(), spec.matches(thread)), (text, matches));
    }
    assert_eq!(ThreadSpec::parse(b"p1f"), Ok(ThreadSpec::all_of(thread.pid, true)));
    for text in ["", "p", "p1.", "p-1.5", "+1", "p100000000.1", "10000000000000000"] {
        assert!(ThreadSpec::parse(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn signals_follow_gdbs_table() {
    let gdb = SignalNumbering::Gdb;
    let known = [Signal::SIGUSR1, Signal::SIGSTOP, Signal::SIGBUS, Signal(36)];
    assert_eq!(known.map(|signal| gdb.encode(signal)), [0x1e, 0x11, 0x0a, 0x30]);
    assert!(Signal::all().all(|signal| gdb.decode(gdb.encode(signal)) == Some(signal)));
    assert_eq!(gdb.decode(0), None);
}

#[test]
fn stop_replies_of_both_dialects_are_read() {
    let parse = |text: &str| match StopReply::parse(text.as_bytes()) {
        Ok(StopReply::Stopped(stop)) => stop,
        other => panic!("{other:?}"),
    };
    let stop = parse("T05watch:4010;06:0100;07:xxxx;thread:p1f.20;core:1;");
    assert_eq!(stop.cause, Some(StopCause::Watchpoint(Access::Write, LoadAddress(0x4010))));
    assert_eq!((stop.get("core"), &stop.registers), (Some("1"), &vec![(6, vec![1, 0])]));
    assert_eq!(parse("T13thread:20;name:a;threads:20,21;reason:signal;").get("threads"), Some("20,21"));
    assert_eq!(parse("S0b").signal, 11);
    assert_eq!(StopReply::parse(b"W3;process:1f"), Ok(StopReply::Exited(3, Some(Pid(0x1f)))));
    assert!(StopReply::parse(b"OK").is_err());
}

#[test]
fn stop_replies_and_actions_print_as_they_were_read() {
    let causes = "swbreak: hwbreak: awatch:10 rwatch:10 fork:p2.2 vfork:p2.2 vforkdone: exec:2f61 create: \
                  clone:p1.3 syscall_entry:e7 syscall_return:0";
    let stops = causes.split(' ').map(|cause| format!("T05thread:p1.1;10:00ff;core:0;{cause};"));
    for text in stops.chain(["W00", "X09;process:1f", "w00;p1.2", "N", "O6869"].map(String::from)) {
        assert_eq!(StopReply::parse(text.as_bytes()).unwrap().to_string(), text);
    }
    let actions = "r10,20:p1.2;S0b:3;C1e:p1.-1;t:4;s:5;c";
    let parsed = ResumeAction::parse_list(actions.as_bytes()).unwrap();
    assert_eq!(ResumeAction::packet(&parsed), format!("vCont;{actions}"));
    for text in ["", "c;", "C", "C100", "r10", "c:", "x"] {
        assert!(ResumeAction::parse_list(text.as_bytes()).is_err(), "{text}");
    }
}

#[test]
fn whatever_parses_also_round_trips() {
    let mut rng = Rng::with_seed(4);
    for _ in 0..20_000 {
        let mut text = awkward_bytes(&mut rng);
        text.truncate(rng.usize(..8));
        if let Ok(reply) = StopReply::parse(&text) {
            assert_eq!(StopReply::parse(reply.to_string().as_bytes()), Ok(reply));
        }
        if let Ok(reply) = FileReply::parse(&text) {
            assert_eq!(FileReply::parse(&reply.encode()), Ok(reply));
        }
        if let Ok(spec) = ThreadSpec::parse(&text) {
            assert_eq!(ThreadSpec::parse(spec.to_string().as_bytes()), Ok(spec));
        }
    }
}

#[test]
fn file_data_uses_the_protocols_numbers() {
    let errno = |host| FileErrno::from(std::io::Error::from_raw_os_error(host));
    assert_eq!(FileReply::Failed(errno(libc::ENAMETOOLONG)).encode(), b"F-1,5b");
    assert_eq!(errno(libc::ELOOP), FileErrno(0x270f));
    assert_eq!(FileReply::parse(b"F3;a;b"), Ok(FileReply::Data(b"a;b".into())));
    let upload = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC | libc::O_CLOEXEC;
    assert_eq!([0x4000_0601, 3, 0x10].map(|flags| OpenFlags(flags).to_host()), [Some(upload), None, None]);
    let stat = FileStat { mode: 0o100644, size: 1 << 40, ctime: 7, ..FileStat::default() };
    assert_eq!((stat.encode().len(), FileStat::parse(&stat.encode())), (64, Ok(stat)));
}
