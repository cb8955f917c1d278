//! Names that look like a compiler's, keys that look like positions, values that look safe to copy, and
//! types that look like others. Each `agree!` prints what the debugger must find too.
#![allow(dead_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr};
use std::fmt::Debug;
use std::hint::black_box;
use std::mem::ManuallyDrop;
use std::num::NonZeroU8;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Mutex};

macro_rules! agree {
    ($($expression:expr),*) => { $(println!("{} => {:?}", stringify!($expression), $expression);)* };
}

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

#[derive(Clone, Copy, Debug)]
struct Node {
    value: i32,
    ptr: i32,
}

#[derive(Debug)]
#[repr(align(64))]
struct Aligned(u8);

struct Tailed<T: ?Sized> {
    head: u8,
    tail: T,
}

#[repr(C, packed)]
struct Packed<T: ?Sized> {
    head: u8,
    tail: ManuallyDrop<T>,
}

trait Named {
    fn id(&self) -> i32;
}

trait Numbered {
    fn id(&self) -> i32;
}

trait Pet: Debug + Named {}

trait Measured {
    fn len(&self) -> usize;
    fn size(&self) -> usize;
}

macro_rules! ids {
    ($($header:ty $(: $of:ident)? = $id:expr;)*) => { $(impl $($of for)? $header { fn id(&self) -> i32 { $id } })* };
}

ids! {
    Node = 1;
    Node: Named = 2;
    Node: Numbered = 3;
    Box<Node>: Named = 4;
    Aligned: Named = 5;
    Inlined: Named = 7;
    &Aligned: Named = 6;
}

impl Pet for Node {}

struct Inlined(i32);

impl Inlined {
    #[inline(always)]
    fn id(&self) -> i32 {
        self.0
    }
}

impl Measured for Vec<u8> {
    fn len(&self) -> usize {
        99
    }

    fn size(&self) -> usize {
        98
    }
}

impl std::ops::Add for Node {
    type Output = Node;

    fn add(self, other: Node) -> Node {
        Node { value: self.value + other.value, ptr: 0 }
    }
}

struct Stack(Vec<u8>);

impl std::ops::Deref for Stack {
    type Target = Vec<u8>;

    fn deref(&self) -> &Vec<u8> {
        &self.0
    }
}

#[derive(Clone, Copy)]
enum TrafficLight {
    Red,
    Green,
}

#[derive(Clone, Copy)]
enum Light {
    Green,
    Red,
}

enum Job {
    Idle,
    Busy(u64),
}

enum Line {
    Busy(u64),
    Idle,
}

struct Handle(i32);

impl Drop for Handle {
    fn drop(&mut self) {
        println!("closed {}", self.0);
    }
}

fn close(_: Handle) {}

fn close_any(handle: Option<Handle>) -> bool {
    handle.is_some()
}

fn read(number: &i64) -> i64 {
    *number
}

fn read_any(number: Option<&i64>) -> i64 {
    number.map_or(0, read)
}

fn byte(number: u8) -> u8 {
    number
}

fn width(text: &str) -> usize {
    text.len()
}

fn id_of(named: &dyn Named) -> i32 {
    named.id()
}

fn visit(round: &i32) -> Option<u8> {
    black_box(round); // visit
    None
}

thread_local! {
    static DEPTH: Cell<u32> = Cell::new(7);
    static FIXED: Cell<u32> = const { Cell::new(2) };
    static TRAIL: RefCell<String> = const { RefCell::new(String::new()) };
    static UNSET: Vec<u8> = vec![1];
}

fn main() {
    let grain = particle::Grain(21);
    let set = BTreeSet::from([10, 20, 30]);
    let (first, second) = (String::from("one"), String::from("two"));
    let maybe = Some(String::from("three"));
    let (small, wide, least) = (1u8, 1u128, i32::MIN);
    black_box((particle::Heavy::mass(&grain), &set, &first, &second, &maybe, &small, &wide, &least));

    let node = Node { value: 7, ptr: 8 };
    let cell: Rc<RefCell<dyn Named>> = Rc::new(RefCell::new(node));
    let mutex: Arc<Mutex<dyn Debug>> = Arc::new(Mutex::new(5u128));
    let aligned: Box<RefCell<dyn Named>> = Box::new(RefCell::new(Aligned(9)));
    let (borrowed, locked) = (aligned.borrow(), mutex.lock().unwrap());
    let tailed: &Tailed<Tailed<dyn Debug>> = &Tailed { head: 1, tail: Tailed { head: 2, tail: 77u32 } };
    let packed: &Packed<dyn Debug> = &Packed { head: 1, tail: ManuallyDrop::new(78u32) };
    let nested: Box<Tailed<Tailed<[i16]>>> = Box::new(Tailed { head: 1, tail: Tailed { head: 2, tail: [3, 4] } });
    let row: Rc<RefCell<[u16]>> = Rc::new(RefCell::new([4, 5]));
    let (path, os): (Arc<Path>, Rc<OsStr>) = (Path::new("/p").into(), OsStr::new("os").into());
    let c_text: Arc<CStr> = c"see".into();
    agree!(tailed.tail.head, nested.tail.tail[1], row.borrow()[1], cell.borrow().id(), borrowed.id());

    let (boxed, by_ref, bytes) = (Box::new(node), &Aligned(0), vec![1u8, 2]);
    let (named, numbered, pet): (&dyn Named, &dyn Numbered, &dyn Pet) = (&node, &node, &node);
    let (of_box, twice, measured): (&dyn Named, _, &dyn Measured) = (&boxed, &by_ref, &bytes);
    let (stack, inlined) = (Stack(vec![5, 6, 7]), Inlined(8));
    black_box((inlined.id(), Named::id(&inlined)));
    agree!(node.id(), named.id(), numbered.id(), pet.id(), (*named).id(), of_box.id(), boxed.id());
    agree!(by_ref.id(), twice.id(), measured.len(), bytes.len(), bytes.size(), id_of(&node));
    agree!(stack[1], stack.len(), (node + node).value);

    let (five, other) = (5i64, 5i64);
    let (five_ref, some, raw) = (&five, Some(&five), &raw const five);
    let (one_box, other_box, words) = (Box::new(5i64), Box::new(5i64), vec![first.clone()]);
    agree!(five_ref == &5, &4 < five_ref, five_ref == &other, &five == &other, five_ref + &1, some == Some(&5));
    agree!(one_box == other_box, &words[0] == "one", raw == &five, raw == &other, raw == five_ref);
    agree!(read(&5), read(&-5), read(&one_box), read(&five_ref), read_any(Some(&five)), byte(255));
    agree!(width(first.as_str()), width(&first), close_any(None));

    let (shared, plain) = (Rc::new(node), RefCell::new(node));
    let (guard, kept) = (plain.borrow(), ManuallyDrop::new(node));
    agree!(shared.ptr, guard.value, kept.value, Rc::strong_count(&shared));

    let (signal, light, job, line) = (TrafficLight::Red, Light::Red, Job::Idle, Line::Idle);
    let (pair, option, flag, letter) = ((1u8, 2i8), Some(1u8), true, 'a');
    let (handle, spare) = (Handle(3), Handle(4));
    let holders = (AtomicI32::new(3), NonZeroU8::new(4), Box::pin(node), Rc::new(Cell::new(5)), &Cell::new(6), &cell);
    black_box((&packed, &path, &os, &c_text, &locked, &signal, &light, &job, &line, &pair, &option, &flag));
    black_box((&letter, &handle, &spare, close as fn(Handle), &holders));
    DEPTH.set(DEPTH.get() + 1);
    FIXED.set(3);
    println!("{first} {maybe:?}"); // here
    black_box((TRAIL.take(), UNSET.with(Vec::len)));
    println!("visited {:?}", [1, 2, 3].map(|round| visit(&round)));
}
