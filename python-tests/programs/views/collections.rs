// Prints, for each expression, what the debugger should print for it.
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::*;
use std::ffi::{CString, OsString};
use std::fmt::Debug;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

macro_rules! shows {
    ($expression:expr, $($format:tt)*) => { println!("want {} => {}", stringify!($expression), format!($($format)*)) };
}
macro_rules! same {
    ($($expression:expr),*) => { $(shows!($expression, "{:?}", $expression);)* };
}
macro_rules! sized {
    ($name:literal: $($each:ident),*) => {$(
        match $each.len() {
            0 => shows!($each, "{}(size=0)", $name),
            size => shows!($each, "{}(size={size}) = {:?}", $name, $each),
        }
    )*};
}

struct Link {
    id: i32,
    next: RefCell<Option<Rc<Link>>>,
}

fn main() {
    let (none, word) = (String::new(), String::from("héllo"));
    let (borrowed, owned): (Cow<str>, Cow<str>) = (Cow::Borrowed("lent"), Cow::Owned(word.clone()));
    let (buffer, os, c) = (PathBuf::from("/tmp/a b"), OsString::from("os"), CString::new("see").unwrap());
    let (path, c_str, slice) = (buffer.as_path(), c.as_c_str(), &word[3..]);
    same!(none, word, borrowed, owned, buffer, os, c, path, c_str, word.len(), none.is_empty(), owned.len());
    same!(word == "héllo", word != "hello", borrowed == "lent", word == owned, slice == "llo", slice.len());
    same!(word.contains("ll"), word.contains('é'), word.starts_with("x"), word.as_str() == slice, &word[3..]);

    let (empty, numbers, units) = (Vec::<u8>::new(), vec![3, 1, 4, 1, 5], vec![(); 3]);
    let (words, grid) = (vec![word.clone(), none.clone()], vec![vec![1u64, 2], vec![3]]);
    let million: Vec<u32> = (0..1_000_000).map(|i| i * 7).collect();
    let (array, window, by_ref) = ([7, 8, 9], &numbers[1..4], &numbers);
    let mut deque = VecDeque::with_capacity(4);
    deque.extend([3, 4]);
    deque.push_front(2);
    let (no_deque, list, heap) = (VecDeque::<i8>::new(), LinkedList::from([1u8, 2, 3]), BinaryHeap::from([2, 9, 4]));
    sized!("Vec": empty, numbers, units, words);
    sized!("VecDeque": deque, no_deque);
    sized!("LinkedList": list);
    sized!("BinaryHeap": heap);
    same!(numbers[2] + 1, numbers.len(), empty.is_empty(), million[999_999], grid[0][1], words[0].len(), by_ref[4]);
    same!(numbers.contains(&4), numbers.contains(&9), array.len(), array.contains(&8), window.len(), &numbers[1..3]);
    same!(deque[0], deque[2], deque.len(), deque.contains(&4), numbers.capacity(), numbers == [3, 1, 4, 1, 5]);
    shows!(numbers.last(), "5");
    shows!(window.first(), "1");
    shows!(list.back(), "3");
    shows!(heap.peek(), "9");

    let no_map = HashMap::<u8, u8>::new();
    let mut ages: HashMap<String, u16> = (0..40).map(|i| (format!("n{i}"), i)).collect();
    ages.retain(|_, age| *age % 3 != 0);
    let by_str = HashMap::from([("k", vec![1, 2])]);
    let by_pair = HashMap::from([((1, 2), 'x' as u32), ((2, 1), 5)]);
    let seen = HashSet::from([10u64, 20, 30]);
    let no_tree = BTreeMap::<u8, u8>::new();
    let tree: BTreeMap<i16, String> = (-75..75).map(|i| (i, format!("v{i}"))).collect();
    let table: BTreeMap<u32, u64> = (0..100_000).map(|i| (i, u64::from(i) * 11)).collect();
    let names = BTreeSet::from(["b".to_owned(), "a".to_owned()]);
    let paths = BTreeSet::from(["a/b", "a-b", "a.b"].map(PathBuf::from));
    sized!("HashMap": no_map, ages);
    sized!("HashSet": seen);
    sized!("BTreeMap": no_tree, tree);
    sized!("BTreeSet": names, paths);
    same!(ages["n7"], ages.len(), ages.contains_key("n9"), by_str["k"][1], by_pair[&(2, 1)], seen.contains(&20));
    same!(tree[&-3], table[&99_999], table.contains_key(&100_000), names.contains("a"), no_tree.is_empty());
    shows!(paths.contains("a-b"), "true");

    let boxed = Box::new(numbers.clone());
    let (rc, arc) = (Rc::new(numbers.clone()), Arc::new(Mutex::new(5)));
    let (_twin, weak, dangling) = (rc.clone(), Rc::downgrade(&rc), Weak::<u8>::new());
    let (rc_str, arc_slice): (Rc<str>, Arc<[u16]>) = ("shared".into(), [1, 2].into());
    let rc_dyn: Rc<dyn Debug> = Rc::new(77u128);
    let (cell, ref_cell, lock) = (Cell::new(6), RefCell::new(word.clone()), RwLock::new(8));
    let (reading, guard) = (ref_cell.borrow(), arc.lock().unwrap());
    let (count, flag, time) = (AtomicUsize::new(3), AtomicBool::new(true), Duration::from_millis(1500));
    let ring = Rc::new(Link { id: 1, next: RefCell::new(None) });
    ring.next.replace(Some(ring.clone()));
    shows!(rc, "Rc(strong=2, weak=1) = Vec(size=5) = {rc:?}");
    shows!(arc, "Arc(strong=1, weak=0) = Mutex(locked) = 5");
    shows!(weak, "Weak(strong=2, weak=1)");
    shows!(dangling, "Weak(dangling)");
    shows!(rc_str, "Rc(strong=1, weak=0) = {rc_str:?}");
    shows!(arc_slice, "Arc(strong=1, weak=0) = {arc_slice:?}");
    shows!(rc_dyn, "Rc(strong=1, weak=0) = {rc_dyn:?}");
    shows!(cell, "Cell = 6");
    shows!(ref_cell, "RefCell(borrow=1) = {reading:?}");
    shows!(lock, "RwLock = 8");
    shows!(guard, "MutexGuard = 5");
    shows!(count, "Atomic… = {count:?}");
    shows!(flag, "Atomic… = {flag:?}");
    shows!(ring, "Rc(strong=2, weak=0) = …Link {{id: 1, next: RefCell = Some(Rc(strong=2, weak=0) = ...)}}");
    same!(time, time.as_secs(), boxed[1], boxed.len(), rc[2], rc.len(), rc_str.len(), arc_slice[1], cell.get());
    same!(*guard + 1, reading.len(), ref_cell.borrow().len(), ring.id);

    let garbage = Box::new([0xabu8; 256]);
    let broken = garbage.as_ptr().cast::<(String, Vec<u8>, VecDeque<u8>, HashMap<u8, u8>, BTreeMap<u8, u8>, Rc<u8>)>();
    std::hint::black_box((&lock, broken)); // ready
}
