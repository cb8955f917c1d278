// Results whose place depends on what the debug information leaves out.
#![allow(dead_code)]

#[repr(C)]
struct Seconds { count: f32 }
#[repr(C)]
struct Point { x: u32, y: u32 }

fn seconds() -> Seconds { Seconds { count: 4.5 } }
extern "C" fn mangled(x: u32) -> Point { Point { x, y: x + 1 } }

fn main() { std::hint::black_box((seconds(), mangled(7))); }
