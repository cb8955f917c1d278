use std::hint::black_box;

mod ledger {
    pub struct Book(pub u32);

    impl Book {
        #[inline(never)]
        pub fn add(&mut self, amount: u32) -> u32 {
            self.0 += amount; // add first
            self.0
        }
    }

    #[inline(never)]
    pub fn same<T>(value: T) -> T {
        std::hint::black_box(value) // same
    }
}

fn main() {
    let mut book = ledger::Book(black_box(40));
    let sum = book.add(2); // main add
    let both = (ledger::same(1u8), ledger::same(2u64)); // main same
    println!("{sum} {both:?}");
}
