//! The gateway example.

fn main() {}
