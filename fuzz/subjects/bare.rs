//! Rust's own kinds of type in a few kilobytes, with no library.

#![no_std]
#![no_main]

use core::hint::black_box;

enum Shape {
    Empty,
    Circle(u32),
    Frame { inner: Option<&'static str>, sides: [i16; 2] },
}

trait Area {
    fn area(&self) -> u32;
}

impl Area for Shape {
    fn area(&self) -> u32 {
        match self {
            Shape::Empty => 0,
            Shape::Circle(radius) => *radius,
            Shape::Frame { inner, sides } => sides[0] as u32 | u32::from(matches!(inner, Some(_))),
        }
    }
}

static SHAPES: [Shape; 3] = [Shape::Empty, Shape::Circle(2), Shape::Frame { inner: Some("in"), sides: [3, 4] }];

#[inline(never)]
fn weigh(shape: &dyn Area, all: &[Shape], scale: (u8, f64)) -> Result<u32, char> {
    black_box((all, scale));
    Ok(shape.area())
}

#[unsafe(no_mangle)]
extern "C" fn main() -> u32 {
    weigh(black_box(&SHAPES[2]), &SHAPES, (1, 0.5)).unwrap_or(0)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
