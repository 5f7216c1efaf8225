//! Does nothing. It is what the size of `least` is measured against.

fn main() {}
