//! The hash table behind Rust's maps and sets.
//!
//! It has one control byte for each bucket, whose top bit is clear if the bucket is full. The buckets
//! lie below the control bytes, in reverse order.

use super::{Cursor, Memory, Payload, TOO_FEW};
use crate::Result;
use crate::views::{Item, ensure};

/// How many control bytes are read at a time.
const GROUP: u64 = 256;

pub(in crate::views) struct SwissTable {
    payload: Payload,
    bucket_size: u64,
    control: u64,
    buckets: u64,
    length: u64,
    /// How many control bytes have been read.
    scanned: u64,
    /// The full buckets among those that have not been visited, last first.
    full: Vec<u64>,
}

impl SwissTable {
    pub(in crate::views) fn open(
        memory: &mut Memory,
        payload: &Payload,
        bucket_size: u64,
        [control, mask, length, spare]: [u64; 4],
    ) -> Result<Box<dyn Cursor>> {
        let buckets = mask.wrapping_add(1);
        let fits = length.checked_add(spare).is_some_and(|capacity| capacity < buckets);
        ensure(buckets.is_power_of_two() && fits, "its fields contradict each other")?;
        for bucket in [0, mask] {
            let byte = memory.number(control.wrapping_add(bucket), 1)?;
            ensure(
                matches!(byte, 0x80 | 0xff) || byte < 0x80 && length > 0,
                "its control bytes are invalid",
            )?;
        }
        let payload = payload.clone();
        Ok(Box::new(SwissTable {
            payload,
            bucket_size,
            control,
            buckets,
            length,
            scanned: 0,
            full: Vec::new(),
        }))
    }
}

impl Cursor for SwissTable {
    fn length(&self) -> u64 {
        self.length
    }

    fn next(&mut self, memory: &mut Memory) -> Result<Item> {
        loop {
            if let Some(bucket) = self.full.pop() {
                return Ok(self
                    .payload
                    .at(self.control.wrapping_sub((bucket + 1).wrapping_mul(self.bucket_size))));
            }
            ensure(self.scanned < self.buckets, TOO_FEW)?;
            let (first, count) = (self.scanned, GROUP.min(self.buckets - self.scanned));
            let group = memory.bytes(self.control.wrapping_add(first), count)?;
            self.full.extend(
                (0..count).rev().filter(|&index| group[index as usize] < 0x80).map(|index| first + index),
            );
            self.scanned += count;
        }
    }
}
