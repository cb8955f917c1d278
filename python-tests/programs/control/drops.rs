// Each closing brace drops something, and so has code for a panic too.
fn measure(rounds: usize) -> usize {
    let text = String::from("x");
    let numbers = vec![1, 2];
    let mut total = text.len() + numbers.len();
    {
        let copy = text.clone();
        total += copy.len();
    } // block
    for round in 0..rounds {
        let digits = format!("{round}");
        total += digits.len();
    } // loop
    total
} // function

fn main() {
    let text = String::from("ab");
    measure(text.len());
} // main
