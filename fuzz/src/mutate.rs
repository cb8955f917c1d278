//! Aims libFuzzer's mutations at the parts of an input where they can tell.

use std::fs;
use std::sync::LazyLock;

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
    put(buffer, &records.join(&RECORD_END))
}

fn put(buffer: &mut [u8], changed: &[u8]) -> usize {
    let length = changed.len().min(buffer.len());
    buffer[..length].copy_from_slice(&changed[..length]);
    length
}

/// Words, numbers, and single bytes of anything else.
fn tokens(text: &[u8]) -> Vec<&[u8]> {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    text.chunk_by(|a, b| is_in_word(a) && is_in_word(b)).collect()
}

/// For text, which a change of a few bytes mostly turns into a syntax error. It takes parts from the seeds.
pub(crate) fn by_token(buffer: &mut [u8], length: usize, random: &mut Rng) -> usize {
    const EXTREMES: &str = "0 1 -1 64 128 65536 2147483647 -2147483648 4294967295 4294967296 1099511627776 \
                            9223372036854775807 -9223372036854775808 18446744073709551615 ffffffffffffffff 1e308";
    const JOINTS: [&str; 14] =
        ["+", "-", "*", "/", "%", "<<", "==", "=", "@", ",", "&&", "?1:", " as ", ".."];
    static SEEDS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(|| {
        let files = fs::read_dir("corpus").unwrap().flatten();
        let seeds = files.filter(|file| file.file_name().as_encoded_bytes().starts_with(b"seed"));
        seeds.map(|file| fs::read(file.path()).unwrap()).collect()
    });
    let text = buffer[..length].to_vec();
    // An expression's first byte is its program, whose names only its own seeds have.
    let donors = Vec::from_iter(SEEDS.iter().filter(|seed| text[0] > b' ' || seed.first() == text.first()));
    let Some(donor) = random.choice(donors) else { return anywhere(buffer, length, random) };
    let donor = if text[0] > b' ' { donor } else { &donor[2..] };
    let line =
        random.choice(Vec::from_iter(donor.split_inclusive(|&byte| byte == b'\n'))).unwrap_or_default();
    let mut parts = tokens(&text);
    let mut pick = |parts: &[&[u8]], is_wanted: fn(&u8) -> bool| {
        random.choice(Vec::from_iter((0..parts.len()).filter(|&index| is_wanted(&parts[index][0]))))
    };
    let (anything, given) = (pick(&parts, |_| true).unwrap_or(0), tokens(line));
    let (word, number) = (pick(&parts, u8::is_ascii_alphabetic), pick(&parts, u8::is_ascii_digit));
    let (line_end, given_word) = (pick(&parts, |&byte| byte == b'\n'), pick(&given, u8::is_ascii_alphabetic));
    let phrase = pick(&given, |_| true).map(|start| &given[start..given.len().min(start + 5)]);
    let extreme = random.choice(Vec::from_iter(EXTREMES.split(' '))).unwrap_or_default().as_bytes();
    let joined =
        [random.choice(JOINTS).unwrap_or_default().as_bytes(), b"(", line.trim_ascii(), b")"].concat();
    let repeated = parts[anything..parts.len().min(anything + random.usize(1..4))].concat().repeat(300);
    match (random.u8(..12), line_end) {
        (0 | 1, _) => parts[number.or(word).unwrap_or(anything)] = extreme,
        (2 | 3, _) => parts[word.unwrap_or(anything)] = given_word.map_or(extreme, |index| given[index]),
        (4 | 5, Some(end)) => parts.insert(end + 1, line),
        (4 | 5, None) => parts.push(&joined),
        (6, Some(end)) => parts.splice(end..end, [b" ", extreme]).for_each(drop),
        (6, None) => parts[word.unwrap_or(anything)] = line,
        (7, _) => {
            parts.splice(anything..=anything, phrase.unwrap_or_default().iter().copied()).for_each(drop)
        }
        (8, _) => parts.insert(anything, if random.u8(..4) == 0 { &repeated } else { "é".as_bytes() }),
        (9, _) => parts[anything] = b"",
        _ => return anywhere(buffer, length, random),
    }
    put(buffer, &parts.concat())
}
