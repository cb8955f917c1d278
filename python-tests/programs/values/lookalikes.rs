//! Names that look like a compiler's, keys that look like positions, and values that look safe to copy.

use std::collections::BTreeSet;
use std::hint::black_box;

mod particle {
    pub struct Grain(pub u32);

    pub trait Heavy {
        fn mass(&self) -> u32;
    }

    impl Heavy for Grain {
        fn mass(&self) -> u32 {
            self.0 * 2
        }
    }
}

fn main() {
    let grain = particle::Grain(21);
    let set = BTreeSet::from([10, 20, 30]);
    let (first, second) = (String::from("one"), String::from("two"));
    let maybe = Some(String::from("three"));
    let (small, wide, least) = (1u8, 1u128, i32::MIN);
    black_box((particle::Heavy::mass(&grain), &set, &first, &second, &maybe, &small, &wide, &least));
    println!("{first} {maybe:?}"); // here
}
