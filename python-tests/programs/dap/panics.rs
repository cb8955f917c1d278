fn main() {
    let count = std::env::args().count();
    assert!(count > 5, "too few arguments");
}
