// One value of each shape that Rust's convention tells apart, and functions that hand it back.
#![allow(dead_code, unused_must_use)]
use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Mutex;

#[derive(Clone, Copy)]
pub struct Metres(f64);
#[derive(Clone, Copy)]
pub struct Reordered { small: u8, unit: (), large: u64 }
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Point { x: f32, y: f32 }
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Seconds { count: f32 }
#[derive(Clone, Copy)]
pub enum Plain { A, B, C }
#[derive(Clone, Copy)]
pub enum Three { A(u8), B(i8), C }

macro_rules! shapes {
    ($($name:ident: $ty:ty = $value:expr;)*) => {
        $(pub mod $name {
            #[allow(unused_imports)]
            use super::*;
            #[used]
            pub static mut VALUE: $ty = $value;
            #[inline(never)]
            pub fn get() -> $ty { black_box((stringify!($name), unsafe { VALUE })).1 }
            #[inline(never)]
            pub fn echo(before: u8, value: $ty, after: f32) -> $ty {
                assert!(black_box(before) == 1 && black_box(after) == 2.0, stringify!($name));
                black_box(value)
            }
        })*
        fn use_all() {
            $(black_box(&raw mut $name::VALUE);
              black_box($name::echo(black_box(1), black_box($name::get()), black_box(2.0)));)*
        }
    };
}

shapes! {
    narrow: i8 = -5;
    wide: i128 = -3 << 100;
    truth: bool = true;
    metres: Metres = Metres(1.5);
    reordered: Reordered = Reordered { small: 3, unit: (), large: 1 << 40 };
    point: Point = Point { x: 1.5, y: 2.5 };
    seconds: Seconds = Seconds { count: 4.5 };
    timed: (Seconds, u64) = (Seconds { count: 5.5 }, 6);
    mixed: (f64, u16) = (1.5, 7);
    flagged: (bool, u32) = (true, 9);
    triple: (u8, u16, u8) = (1, 2, 3);
    floats: (f32, f32, f32) = (1.5, 2.5, 3.5);
    bytes: [u8; 3] = [1, 2, 3];
    words: [u64; 2] = [4, 5];
    text: &'static str = "words";
    plain: Plain = Plain::C;
    three: Three = Three::B(-4);
    some_byte: Option<u8> = Some(200);
    no_byte: Option<u8> = None;
    some_float: Option<f64> = Some(2.5);
    some_truth: Option<bool> = None;
    some_wide: Option<u128> = Some(1 << 90);
    niche: Option<NonZeroU32> = NonZeroU32::new(8);
    niche_pair: Option<&'static str> = Some("more");
    niche_flag: Option<(bool, u32)> = None;
    same: Result<u32, i32> = Err(-6);
    uneven: Result<u8, u32> = Err(70000);
    unlike: Result<f32, u32> = Ok(1.5);
    spread: Result<u32, u64> = Ok(11);
}

static LOCK: Mutex<u32> = Mutex::new(0);

#[inline(never)]
pub fn panics(code: u32) -> u32 {
    let _guard = LOCK.lock();
    assert!(black_box(code) == 0, "code {code}");
    code
}

#[inline(never)]
pub fn eats(text: String) -> usize { black_box(text).len() }

#[no_mangle]
#[inline(never)]
pub extern "C" fn foreign(point: Point) -> Point { Point { x: point.y, y: point.x } }

fn main() {
    let owned = black_box(String::from("mine"));
    use_all();
    black_box((panics(black_box(0)), foreign(black_box(point::get())))); // ready
    let is_free = !matches!(LOCK.try_lock(), Err(std::sync::TryLockError::WouldBlock));
    println!("free={is_free} panicking={} length={}", std::thread::panicking(), eats(owned));
}
