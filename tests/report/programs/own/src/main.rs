use std::collections::BTreeSet;

fn never(number: i64) {
    println!("never {}", number);
}

fn main() {
    let numbers: BTreeSet<i64> = std::env::args().skip(1).map(|word| word.parse().unwrap()).collect();
    for &number in &numbers {
        if number == 4242 {
            never(number);
        }
    }
}
