//! The packet codec: anything may be parsed, and what was parsed survives being written and read again.

use std::fmt::Debug;

use scry_gdb_remote::codec::{self, AgentContext, AgentExpression, Decoder, Frame, Malformed, Role};
use scry_gdb_remote::codec::{FileReply, FileStat, ResumeAction, StopReply, ThreadSpec};
use scry_target_api::LoadAddress;

struct Echo;

impl AgentContext for Echo {
    fn register(&mut self, number: usize) -> Option<u64> {
        Some(number as u64)
    }

    fn load(&mut self, address: LoadAddress, _size: usize) -> Option<u64> {
        Some(address.0)
    }
}

fn frames(wire: &[u8], role: Role) -> Vec<Frame> {
    let mut decoder = Decoder::new(role);
    wire.iter().filter_map(|&byte| decoder.push(byte)).collect()
}

fn round_trip<T: Debug + PartialEq, Text: AsRef<[u8]>>(
    input: &[u8],
    parse: impl Fn(&[u8]) -> Result<T, Malformed>,
    encode: impl Fn(&T) -> Text,
) {
    if let Ok(value) = parse(input) {
        assert_eq!(parse(encode(&value).as_ref()).as_ref().ok(), Some(&value));
    }
}

pub(crate) fn codec(input: &[u8]) {
    let checksum = format!("#{:02x}", input.iter().copied().fold(0, u8::wrapping_add));
    let mut encoded = Vec::new();
    codec::encode_packet(input, &mut encoded);
    for role in [Role::Client, Role::Server] {
        frames(input, role);
        frames(&[b"$", input, checksum.as_bytes()].concat(), role);
        assert_eq!(frames(&encoded, role), [Frame::Packet(input.to_vec())]);
    }
    // A stop reply's unknown fields are kept as text, and need not come back the same.
    let _ = StopReply::parse(input).map(|reply| reply.to_string());
    round_trip(input, ThreadSpec::parse, ThreadSpec::to_string);
    round_trip(input, ResumeAction::parse_list, |actions| {
        ResumeAction::packet(actions).replace("vCont;", "")
    });
    round_trip(input, FileReply::parse, FileReply::encode);
    round_trip(input, FileStat::parse, |stat| stat.encode());
    round_trip(input, codec::parse_redirects, |redirects| codec::encode_redirects(redirects));
    round_trip(input, codec::parse_detour, codec::encode_detour);
    round_trip(input, codec::parse_call, |call| codec::encode_call(*call));
    let as_bytecode = format!("X{:x},{}", input.len(), hex::encode(input));
    for list in [input, as_bytecode.as_bytes()] {
        for expression in AgentExpression::parse_list(list).unwrap_or_default() {
            expression.evaluate(&mut Echo);
        }
    }
}
