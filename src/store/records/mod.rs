//! Records: totals, day slices and actors. A mask is a record of one-bit fields.
//!
//! | Module | Job |
//! |---|---|
//! | `writer` | Applies writes, one or many |
//! | `loader` | Stores whole totals and slices, for an import |
//! | `prepared` | Works out a write's day and keys |
//! | `protocol` | The arguments and replies of `lua/records/update.lua` |
//! | `upgrader` | Repacks keys of an older version |
//! | `reader`, `deleter`, `actors` | The other things that a request can do to a record |
//! | `grid`, `lister` | Read across records: the same days of many, and a page of them all |
//! | `key_reader`, `hash_page` | Read the values in scanned keys, and one page of a Hash |
//! | `maintenance`, `buckets`, `inspector` | Work on the keys themselves, for commands |
//! | `placement` | Knows which keys hold a record. Nothing else asks which form a layout has |
//! | `offers` | Tells the rankings of new values |
//! | `report` | Makes caps and damage visible |

mod actors;
mod buckets;
mod deleter;
mod grid;
mod hash_page;
mod inspector;
mod key_reader;
mod lister;
mod loader;
mod maintenance;
mod offers;
pub mod placement;
mod prepared;
mod protocol;
mod reader;
mod report;
mod upgrader;
mod writer;

use std::sync::Arc;

use self::actors::RecordActors;
pub use self::buckets::BucketCursor;
use self::buckets::BucketWalker;
use self::deleter::Deleter;
pub use self::deleter::{Deletion, Spared};
pub use self::grid::Grid;
pub use self::hash_page::HashPosition;
use self::inspector::Inspector;
pub use self::inspector::{KeyContents, KeyReport, StoredValues};
pub use self::key_reader::KeyReader;
use self::lister::Lister;
use self::loader::Loader;
use self::maintenance::Maintenance;
pub use self::maintenance::{Finding, FoundKey};
use self::reader::Reader;
pub use self::reader::Record;
pub(super) use self::report::unreadable_key as report_unreadable_key;
use self::upgrader::Upgrader;
pub use self::upgrader::{Upgrade, ValuesKey};
use self::writer::Writer;
use super::capped::Capped;
use super::context::Context;
use super::pace::Pace;
use super::rankings::Backlog;
use super::registry::Registry;
use crate::domain::calendar::Day;
use crate::domain::lineage::Lineage;
use crate::redis::Access;

pub struct Records {
    pub reader: Reader,
    pub writer: Writer,
    pub loader: Loader,
    pub deleter: Deleter,
    pub actors: RecordActors,
    pub upgrader: Upgrader,
    pub maintenance: Maintenance,
    pub buckets: BucketWalker,
    pub inspector: Inspector,
    context: Context,
    registry: Arc<Registry>,
}

impl Records {
    pub(super) fn new(
        context: &Context,
        registry: &Arc<Registry>,
        capped: &Arc<Capped>,
        rankings: &Arc<Backlog>,
    ) -> Self {
        Self {
            reader: Reader::new(context, registry),
            writer: Writer::new(context, registry, capped, rankings),
            loader: Loader::new(context, rankings),
            deleter: Deleter::new(context, registry, rankings),
            actors: RecordActors::new(context),
            upgrader: Upgrader::new(context),
            maintenance: Maintenance::new(context, registry),
            buckets: BucketWalker::new(context, registry),
            inspector: Inspector::new(context),
            context: context.clone(),
            registry: Arc::clone(registry),
        }
    }

    /// A replica may answer its reads.
    pub fn grid(&self, lineage: &Arc<Lineage>, pace: Pace) -> Grid<'_> {
        Grid::new(&self.context, &self.registry, lineage, Access::ReplicaRead, pace)
    }

    pub fn key_reader(&self, lineage: &Arc<Lineage>) -> KeyReader<'_> {
        KeyReader::new(lineage, &self.maintenance, &self.buckets)
    }

    /// Lists the slices of `day`, or else the totals.
    pub fn lister(&self, lineage: &Arc<Lineage>, day: Option<Day>, pace: Pace) -> Lister<'_> {
        Lister { maintenance: &self.maintenance, reader: self.key_reader(lineage), day, pace }
    }
}
