//! The files in `deploy/`, run by the programs that they are for.

mod alerts;
pub mod application;
mod dashboard;
mod gateways;
mod nginx;
mod prometheus;
mod redis_conf;

use std::path::{Path, PathBuf};

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A file of the checkout, with a test's own addresses and values in place of the shipped ones.
#[track_caller]
pub fn shipped(path: &str, replacements: &[(&str, &str)]) -> String {
    let mut text = std::fs::read_to_string(in_checkout(path)).unwrap();
    for (old, new) in replacements {
        assert!(text.contains(old), "{old:?} is not in {path}");
        text = text.replace(old, new);
    }
    text
}
