//! The audiences section.

pub fn run() {}
