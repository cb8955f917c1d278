//! The user's closures behind iterator adaptors, and library calls with none.
use std::collections::HashMap;

struct Noisy;

impl Drop for Noisy {
    fn drop(&mut self) {
        std::hint::black_box(1); // drop body
    }
}

fn main() {
    let numbers: Vec<u32> = (1..=3).collect();
    let square = |n: &u32| {
        n * n // closure body
    };
    let mut names = HashMap::new();
    names.insert("one", 1); // insert
    println!("{names:?} {numbers:?}"); // print
    let total: u32 = numbers.iter().map(square).sum(); // sum
    let boxed: Vec<Box<dyn Send>> = vec![Box::new(Noisy)]; // boxing
    drop(boxed); // dropping
    assert_eq!(total, 14);
}
