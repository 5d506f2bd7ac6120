//! The llm_client example.

fn main() {}
