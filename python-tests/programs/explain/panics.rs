//! Panics, or hangs, in the way that its argument names.
use std::hint::black_box;
use std::sync::{Arc, Mutex};

struct Shop {
    stock: Mutex<u32>,
}

#[inline(never)]
fn pick(items: &[u32], index: usize) -> u32 {
    items[index] // indexing
}

#[inline(never)]
fn restock(shop: Arc<Shop>) {
    *shop.stock.lock().unwrap() += 1; // restocking
}

fn all_wait() -> bool {
    let states = std::fs::read_dir("/proc/self/task").unwrap().map(|task| std::fs::read_to_string(task.unwrap().path().join("stat")));
    states.filter(|state| !state.as_ref().unwrap().contains(") S ")).count() == 1
}

#[inline(never)]
fn stuck() {
    black_box(0);
}

extern "C" fn foreign() {
    panic!("no way out")
}

#[inline(never)]
fn descend(depth: u64) -> u64 {
    if black_box(depth) == u64::MAX { 0 } else { black_box(descend(depth + 1)) }
}

fn main() {
    match std::env::args().nth(1).unwrap().as_str() {
        "index" => drop(pick(&[1, 2], black_box(7))),
        "literal" => panic!("out of tea"),
        "number" => std::panic::panic_any(vec![65u32; 4]),
        "foreign" => foreign(),
        "recursion" => drop(descend(0)),
        "caught" => println!("caught {}", std::panic::catch_unwind(|| pick(&[], black_box(0))).is_err()),
        _ => {
            let shop = Arc::new(Shop { stock: Mutex::new(0) });
            let _held = shop.stock.lock();
            for shop in [shop.clone(), shop.clone()] {
                std::thread::spawn(|| restock(shop));
            }
            while !(0..20).all(|_| all_wait()) {}
            stuck();
        }
    }
}
