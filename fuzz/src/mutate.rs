//! Aims libFuzzer's mutations at the parts of an input where they can tell.

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;

use crate::remote::RECORD_END;

/// Changes an input of the given length at the start of a buffer, and returns its new length.
pub(crate) type Mutator = fn(&mut [u8], usize, &mut Rng) -> usize;

pub(crate) fn anywhere(buffer: &mut [u8], length: usize, _: &mut Rng) -> usize {
    fuzzer_mutate(buffer, length, buffer.len())
}

/// For a file full of offsets, which one inserted byte would all make wrong. It keeps away from padding.
pub(crate) fn in_place(buffer: &mut [u8], length: usize, random: &mut Rng) -> usize {
    let mut places = std::iter::repeat_with(|| random.usize(..length)).take(1000);
    let used = places.find(|&at| !matches!(buffer[at], 0 | 0xff)).unwrap_or(0);
    let start = used.saturating_sub(random.usize(..8));
    let window = &mut buffer[start..length.min(start + (2 << random.usize(..5)))];
    fuzzer_mutate(window, window.len(), window.len());
    length
}

/// For a stub's transcript, most of whose bytes are the program's memory.
pub(crate) fn one_record(buffer: &mut [u8], length: usize, random: &mut Rng) -> usize {
    let mut records: Vec<_> =
        buffer[..length].split(|&byte| byte == RECORD_END).map(<[u8]>::to_vec).collect();
    let replies = Vec::from_iter((0..records.len()).filter(|&index| !records[index].starts_with(b">")));
    let Some(index) = random.choice(replies) else { return anywhere(buffer, length, random) };
    let record = &mut records[index];
    // A long stop reply has its reason, its thread and its registers at the start.
    let tail = record.split_off(if random.bool() { record.len().min(100) } else { record.len() });
    let head = record.len();
    record.resize(head + 32, 0);
    let head = anywhere(record, head, random);
    record.splice(head.., tail);
    let changed = records.join(&RECORD_END);
    let length = changed.len().min(buffer.len());
    buffer[..length].copy_from_slice(&changed[..length]);
    length
}
