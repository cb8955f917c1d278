//! Copies runs of bits. Bit 0 is the low bit of a little-endian byte, and the high bit of a big-endian one.

use scry_target_api::ByteOrder;

/// Copies `count` bits. Those that lie outside either slice are skipped.
pub(super) fn copy(order: ByteOrder, to: &mut [u8], to_bit: u64, from: &[u8], from_bit: u64, count: u64) {
    let room = |bytes: &[u8], bit: u64| (bytes.len() as u64 * 8).saturating_sub(bit);
    let count = count.min(room(to, to_bit)).min(room(from, from_bit));
    let byte = |bit: u64| (bit / 8) as usize;
    if count > 0 && (to_bit | from_bit | count).is_multiple_of(8) {
        to[byte(to_bit)..][..byte(count)].copy_from_slice(&from[byte(from_bit)..][..byte(count)]);
        return;
    }
    let mask = |bit: u64| if order == ByteOrder::Little { 1u8 << (bit % 8) } else { 0x80 >> (bit % 8) };
    for (to_bit, from_bit) in (0..count).map(|index| (to_bit + index, from_bit + index)) {
        if from[byte(from_bit)] & mask(from_bit) == 0 {
            to[byte(to_bit)] &= !mask(to_bit);
        } else {
            to[byte(to_bit)] |= mask(to_bit);
        }
    }
}

/// Where the `count` least significant bits of a number of `size` bytes start.
pub(super) fn low_end(order: ByteOrder, size: usize, count: u64) -> u64 {
    if order == ByteOrder::Little { 0 } else { (size as u64 * 8).saturating_sub(count) }
}

/// The low `bits` of `value`, extended to 128.
pub(crate) fn extend(value: u128, bits: u32, signed: bool) -> u128 {
    let Some(unused) = 128u32.checked_sub(bits).filter(|&unused| unused < 128) else { return 0 };
    if signed { ((value << unused) as i128 >> unused) as u128 } else { value << unused >> unused }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_may_straddle_bytes_and_leaves_its_neighbours() {
        let mut bytes = [0xff; 2];
        copy(ByteOrder::Little, &mut bytes, 6, &[0b0101], 0, 4);
        assert_eq!(bytes, [0x7f, 0xfd]);
        let mut bytes = [0xff; 2];
        copy(ByteOrder::Big, &mut bytes, 6, &[0b0101], 4, 4);
        assert_eq!(bytes, [0xfd, 0x7f]);
    }

    #[test]
    fn extension_follows_the_sign() {
        assert_eq!(extend(0b110, 3, true) as i128, -2);
        assert_eq!(extend(0xff6, 3, false), 6);
        assert_eq!(extend(u128::MAX, 128, false), u128::MAX);
    }
}
