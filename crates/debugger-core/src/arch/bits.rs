//! Fields of instruction words.

/// Bits `high` down to `low`.
pub(super) fn bits(word: u32, high: u32, low: u32) -> u32 {
    word >> low & (u32::MAX >> (31 - (high - low)))
}

pub(super) fn is_set(word: u32, bit: u32) -> bool {
    word >> bit & 1 == 1
}

/// The two's complement number in the low `width` bits.
pub(super) fn signed(value: u32, width: u32) -> i64 {
    i64::from((value << (32 - width)).cast_signed() >> (32 - width))
}
