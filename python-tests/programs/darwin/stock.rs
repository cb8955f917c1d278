#[derive(Debug)]
enum Item {
    Crate { count: u32 },
    Loose(&'static str),
}

static SHELF: [Item; 2] = [Item::Crate { count: 12 }, Item::Loose("bolts")];

fn describe(item: &Item) -> String {
    format!("{item:?}") // describe
}

fn main() {
    println!("{}", describe(&SHELF[std::env::args().count() % 2]));
}
