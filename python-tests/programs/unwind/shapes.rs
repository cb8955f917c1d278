use std::hint::black_box;

#[inline(never)]
fn apply(step: &dyn Fn(u64) -> u64, n: u64) -> u64 {
    step(n) + 1 // applies
}

#[inline(never)]
fn triple(n: u64) -> u64 {
    black_box(n) * 3 // triples
}

#[no_mangle]
#[inline(never)]
pub fn workload(count: u64) -> u64 {
    let numbers = vec![count, count + 1];
    numbers.iter().map(|&n| apply(black_box(&|n| triple(n) + count), n)).sum()
}

fn main() {
    black_box(workload(black_box(1))); // starts
}
