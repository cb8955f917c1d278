//! What LLVM misdescribes in optimised Rust, with no library beneath.
#![no_std]
#![no_main]

use core::hint::black_box;

#[inline(never)]
fn note(value: u64) -> u64 {
    black_box(value)
}

#[inline(always)]
fn inner(seed: u64) -> u64 {
    note(seed) + 1 // in inner
}

#[inline(always)]
fn outer(left: u64, right: u64) -> u64 {
    note(left) + right // in outer
}

#[inline(never)]
fn crowded(a: u64, b: u64, c: u64, d: u64, large: [u64; 3]) -> u64 {
    let sum = outer(inner(a), b); // two calls
    black_box(&large);
    sum + c + d
}

#[no_mangle]
extern "C" fn start() -> ! {
    let one = black_box(1);
    black_box(crowded(one, one + 1, one + 2, one + 3, [one + 4, 6, 7]));
    loop {}
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
