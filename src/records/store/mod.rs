//! Records: totals, day slices and actors. A mask is a record of one-bit fields.
//!
//! | File | Job |
//! |---|---|
//! | `writer` | Applies writes, one or many |
//! | `loader` | Stores whole totals and slices, for an import |
//! | `prepared` | Works out a write's day and keys |
//! | `protocol` | The arguments and replies of `lua/records/update.lua` |
//! | `upgrader` | Repacks keys of an older version |
//! | `reader`, `deleter`, `actors` | The other things that a request can do to a record |
//! | `links`, `children` | A record's parents, and how many children a parent has |
//! | `viewers` | Who has been counted in a field with `once` |
//! | `grid`, `lister`, `hash_page` | Read across records: the same days of many, and a page of them all |
//! | `maintenance`, `buckets`, `inspector` | Work on the keys themselves, for commands |
//! | `placement`, `keys` | Know which keys hold a record. Nothing else asks which form a layout has |
//! | `fence` | Stops a process that does not know that the layout has moved |
//! | `expiry` | Removes expired records that have many actors |
//! | `report`, `capped` | Make caps and damage visible |

pub mod actors;
pub mod buckets;
pub mod capped;
pub mod children;
pub mod deleter;
pub mod expiry;
pub mod fence;
pub mod grid;
pub mod hash_page;
pub mod inspector;
pub mod keys;
pub mod links;
pub mod lister;
pub mod loader;
pub mod maintenance;
pub mod placement;
pub mod prepared;
pub mod protocol;
pub mod reader;
pub mod report;
pub mod upgrader;
pub mod viewers;
pub mod writer;

use std::sync::Arc;

use self::actors::RecordActors;
use self::buckets::BucketWalker;
use self::capped::Capped;
use self::deleter::Deleter;
use self::expiry::Expiry;
use self::grid::Grid;
use self::inspector::Inspector;
use self::links::Links;
use self::lister::{KeyReader, Lister};
use self::loader::Loader;
use self::maintenance::Maintenance;
use self::reader::Reader;
use self::report::Saturations;
use self::upgrader::Upgrader;
use self::writer::Writer;
use super::journal::agenda::Agendas;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{Access, Context};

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
    pub capped: Arc<Capped>,
    /// Where writes note which journals they have added to.
    pub agendas: Arc<Agendas>,
    pub saturated_parents: Saturations,
    pub expiry: Expiry,
    pub context: Context,
    pub registry: Arc<Registry>,
}

impl Records {
    pub fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        let agendas = Arc::new(Agendas::new(context));
        let capped = Arc::new(Capped::start(context));
        Self {
            reader: Reader::new(context, registry),
            writer: Writer::new(context, registry, &capped, &agendas),
            loader: Loader::new(context, &agendas),
            deleter: Deleter::new(context, registry, &agendas),
            actors: RecordActors::new(context, registry),
            upgrader: Upgrader::new(context),
            maintenance: Maintenance::new(context, registry),
            buckets: BucketWalker::new(context, registry),
            inspector: Inspector::new(context, registry),
            capped,
            agendas,
            saturated_parents: Saturations::default(),
            expiry: Expiry::start(context),
            context: context.clone(),
            registry: Arc::clone(registry),
        }
    }

    /// A replica may answer its reads.
    pub fn grid(&self, lineage: &Arc<Lineage>, pace: Pace) -> Grid<'_> {
        Grid::new(&self.context, &self.registry, lineage, Access::ReplicaRead, pace)
    }

    /// The primaries answer its reads, so they cover the latest write.
    pub fn primary_grid(&self, lineage: &Arc<Lineage>, pace: Pace) -> Grid<'_> {
        Grid::new(&self.context, &self.registry, lineage, Access::Read, pace)
    }

    pub fn links(&self, lineage: &Arc<Lineage>, pace: Pace) -> Links<'_> {
        Links { records: self, lineage: Arc::clone(lineage), pace }
    }

    pub fn key_reader(&self, lineage: &Arc<Lineage>) -> KeyReader<'_> {
        KeyReader::new(lineage, &self.maintenance, &self.buckets)
    }

    /// Lists the slices of `day`, or else the totals.
    pub fn lister(&self, lineage: &Arc<Lineage>, day: Option<Day>, pace: Pace) -> Lister<'_> {
        Lister { records: self, reader: self.key_reader(lineage), day, pace }
    }
}
