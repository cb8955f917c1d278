// Containers for compiled statements to walk.
fn main() {
    let numbers: Vec<u32> = (0..100000).collect();
    let part = &numbers[10..1010];
    println!("{} {}", numbers[99999], part.len()); // ready
}
