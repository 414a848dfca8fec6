//! The transfer section.

pub fn run() {}
