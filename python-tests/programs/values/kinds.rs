// Values of each of Rust's own kinds of type.
#![allow(dead_code, unused_variables)]
use std::hint::black_box;

mod shapes {
    pub static SIDES: u32 = 4;

    #[derive(Clone, Copy, PartialEq)]
    pub struct Point {
        pub x: i32,
        pub y: i32,
    }

    impl Point {
        pub fn new(x: i32, y: i32) -> Point {
            Point { x, y }
        }

        pub fn sum(&self) -> i32 {
            self.x + self.y
        }

        pub fn shift(&mut self, by: i32) {
            self.x += by;
        }

        pub fn offer(&self, bid: Option<u32>) {
            std::hint::black_box(bid); // offer
        }
    }

    pub enum Shape {
        Empty,
        Circle(u32),
        Rectangle { corner: Point, wide: bool },
    }

    pub trait Area {
        fn area(&self) -> i32;
        fn twice(&self) -> i32 {
            2 * self.area()
        }
    }

    pub trait Plot {
        fn area(&self) -> i32;
        fn sum(&self) -> i32;
    }

    impl Plot for Point {
        fn area(&self) -> i32 {
            1000
        }

        fn sum(&self) -> i32 {
            2000
        }
    }

    impl Area for Point {
        fn area(&self) -> i32 {
            self.x * self.y
        }
    }
}
use shapes::{Area, Point, Shape};

#[derive(Clone, Copy)]
enum Level {
    Low,
    High = 7,
}
struct Marker;
struct Packet<T: ?Sized> {
    id: u32,
    body: T,
}
struct Meters(f32);

fn double(n: u64) -> u64 {
    n * 2
}

fn width(text: &str) -> usize {
    text.len()
}

fn main() {
    let mut point = Point::new(3, -4);
    let other = Point { x: 3, y: -4 };
    let reference = &other;
    let raw = reference as *const Point;
    let boxed = Box::new(Point { x: 8, y: 9 });
    let object: &dyn Area = &other;
    let (empty, circle) = (Shape::Empty, Shape::Circle(6));
    let rectangle = Shape::Rectangle { corner: other, wide: true };
    let (level, marker, meters) = (Level::High, Marker, Meters(0.1));
    let tuple = (1u8, (2.5f64, 'é'), ());
    let array = [10i16, 20, 30, 40];
    let slice = &array[1..3];
    let text = "héllo\n";
    let (some, none): (Option<i32>, Option<i32>) = (Some(5), None);
    let niche: Option<&Point> = Some(&other);
    let nested: Option<Option<bool>> = Some(None);
    let failure: Result<u8, &str> = Err("bad");
    let certain: Result<u8, std::convert::Infallible> = Ok(3);
    let (huge, byte) = (u128::MAX, 200u8);
    let shadowed = 1;
    let shadowed = shadowed + 1;
    let packet: &Packet<[u8]> = &Packet { id: 1, body: [4, 5, 6] };
    let (item, r#type) = (double, 4);
    let (owned, maybe) = (String::from("owned"), Some(String::from("s")));
    let captured = 30;
    let closure = move |n: i32| n + captured;
    point.shift(1);
    [None, Some(1), None, Some(3)].into_iter().for_each(|bid| point.offer(bid));
    black_box((shapes::Plot::area(&other), shapes::Plot::sum(&other), object.twice()));
    black_box((point.sum(), object.area(), closure(1), double(2), width(text), &shapes::SIDES));
    black_box(&mut point); // here
    println!("point={},{}", point.x, point.y);
}
