//! Sliding windows: hits, several hits at once, and what an operator can do to one limiter.

mod admin;
mod check;
mod hit;
mod wire;

use std::sync::Arc;

pub use self::admin::{LimiterState, WindowState};
use self::hit::Judge;
use super::keys::Keys;
use super::link::{Combiner, Link};

pub struct Windows {
    link: Arc<Link>,
    keys: Keys,
    combiner: Combiner<Judge>,
}

impl Windows {
    pub fn new(link: &Arc<Link>, keys: Keys) -> Self {
        Self { link: Arc::clone(link), keys, combiner: Combiner::new(Arc::clone(link), Judge) }
    }
}
