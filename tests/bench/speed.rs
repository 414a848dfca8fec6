//! The speed section.

pub fn run() {}
