//! The memory section.

pub fn run() {}
