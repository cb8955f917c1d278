//! Reading records, which symbols and types frame alike: a length, a kind and a body.

use std::borrow::Cow;

/// The unread part of a record. Reading past its end gives `None`.
#[derive(Clone, Copy, Default)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub(super) fn take(&mut self, count: usize) -> Option<Cursor<'a>> {
        self.0.split_off(..count).map(Cursor)
    }

    /// What follows the next `count` bytes.
    pub(super) fn after(self, count: usize) -> Option<Cursor<'a>> {
        self.0.get(count..).map(Cursor)
    }

    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.take(N)?.0.first_chunk().copied()
    }

    pub(super) fn u8(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub(super) fn u16(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    pub(super) fn u32(&mut self) -> Option<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub(super) fn i32(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    /// The rest, as 32-bit words.
    pub(super) fn words(mut self) -> impl Iterator<Item = u32> + use<'a> {
        std::iter::from_fn(move || self.u32())
    }

    /// The bytes up to the next NUL.
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let text = crate::file::string_at(self.0, 0)?;
        self.take(text.len() + 1).map(|_| text)
    }

    pub(super) fn text(&mut self) -> Option<Cow<'a, str>> {
        self.bytes().map(String::from_utf8_lossy)
    }

    /// A number of any width. One with a fraction is given as its bits.
    pub(super) fn number(&mut self) -> Option<i128> {
        let (size, is_signed) = match self.u16()? {
            small @ ..0x8000 => return Some(small.into()),
            0x8000 => (1, true),
            0x8001 => (2, true),
            0x8002 => (2, false),
            0x8003 => (4, true),
            0x8004 | 0x8005 => (4, false),
            0x8009 => (8, true),
            0x8006 | 0x800a => (8, false),
            0x8007 => (10, false),
            0x8008 | 0x8017 | 0x8018 => (16, true),
            _ => return None,
        };
        let bits = scry_target_api::ByteOrder::Little.decode(self.take(size)?.0);
        Some(extend(bits as i128, size as u64, is_signed))
    }

    /// A size or an offset.
    pub(super) fn count(&mut self) -> Option<u64> {
        self.number()?.try_into().ok()
    }
}

/// The low `size` bytes of `bits` as a number.
pub(super) fn extend(bits: i128, size: u64, is_signed: bool) -> i128 {
    let unused = 128 - 8 * size.clamp(1, 16);
    if is_signed { bits << unused >> unused } else { ((bits as u128) << unused >> unused) as i128 }
}

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    /// Where it is in its stream.
    pub offset: u32,
    pub kind: u16,
    pub body: Cursor<'a>,
}

/// The records of a stream from some offset on, as far as they are whole.
pub(super) struct Records<'a> {
    stream: &'a [u8],
    offset: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(stream: &'a [u8], offset: u32) -> Records<'a> {
        Records { stream, offset: offset as usize }
    }

    /// Whether every byte was in a record.
    pub(super) fn is_exhausted(&self) -> bool {
        self.offset >= self.stream.len()
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    fn next(&mut self) -> Option<Record<'a>> {
        let mut rest = Cursor(self.stream).after(self.offset)?;
        let length = usize::from(rest.u16()?);
        let mut body = rest.take(length)?;
        let record = Record { offset: self.offset as u32, kind: body.u16()?, body };
        self.offset += 2 + length;
        Some(record)
    }
}
