//! The `ratesluice` command.

fn main() {}
