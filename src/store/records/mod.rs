//! Records: totals, pages, day slices and actors. A mask is a record of one-bit fields.

mod actors;
mod answer;
mod batch;
mod delete;
mod foreign;
mod ledger;
mod operation;
mod plan;
mod read;
mod report;
mod roster;
mod survey;
mod update;
mod upgrade;

use std::sync::Arc;

pub use self::delete::Deletion;
pub use self::foreign::{Foreign, ForeignValue};
pub use self::ledger::Ledger;
pub use self::read::Record;
pub use self::survey::StoredKey;
use self::update::Updater;
pub use self::upgrade::{PackedKey, Upgrade};
use super::capped::Capped;
use super::keys::Keys;
use super::link::{Combiner, Link};
use super::registry::Registry;

pub struct Records {
    link: Arc<Link>,
    keys: Keys,
    registry: Arc<Registry>,
    combiner: Combiner<Updater>,
}

impl Records {
    pub fn new(link: &Arc<Link>, keys: Keys, registry: Arc<Registry>, capped: Arc<Capped>) -> Self {
        let combiner = Combiner::new(Arc::clone(link), Updater { capped });
        Self { link: Arc::clone(link), keys, registry, combiner }
    }
}
