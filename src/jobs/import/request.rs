//! What an import is asked to do, and the report of what it did.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::source_redis::Reading;
use super::source_redis::pattern::KeyPattern;
use crate::jobs::rows::intake::Dialect;
use crate::jobs::steps::{deadline, registered};
use crate::jobs::store::Store;
use crate::layouts::directory::LayoutFiles;
use crate::layouts::lineage::Lineage;
use crate::redis::Options;

#[derive(Clone, Copy, PartialEq)]
pub enum ImportMode {
    /// Overwrites the fields that are present.
    Set,
    /// Makes each record exactly what the source says: total, days and actors.
    Replace,
    /// Adds to the live values, unless the source has been added before.
    Add,
    /// Adds to the live values, even if the source has been added before.
    AddAgain,
}

impl ImportMode {
    pub(super) fn adds(self) -> bool {
        matches!(self, Self::Add | Self::AddAgain)
    }
}

pub struct ImportRequest<'a> {
    pub source: ImportSource<'a>,
    pub mode: ImportMode,
    pub dialect: Dialect<'a>,
    /// What `--mode add` knows the source by, instead of its content or its pattern.
    pub name: Option<&'a str>,
}

pub enum ImportSource<'a> {
    File(&'a Path),
    /// The contents of a file, such as from a pipe. Errors call it `name`.
    Stream {
        name: &'a str,
        reader: Box<dyn Read>,
    },
    /// The keys of another program.
    Redis {
        url: &'a str,
        pattern: &'a KeyPattern,
        reading: Reading<&'a str>,
        options: Options,
    },
}

/// The layout that is imported into.
pub struct ImportTarget {
    pub(super) lineage: Arc<Lineage>,
    /// The layouts of its parents.
    pub(super) parents: Vec<Lineage>,
    /// The layouts that add to it.
    pub(super) children: Vec<Lineage>,
    pub(super) is_registered: bool,
}

impl ImportTarget {
    /// Turns to the layout files only if Redis lacks the layout, as it does when a backup is
    /// restored to a new server.
    pub async fn find(
        store: &Store,
        name: &str,
        load_files: impl FnOnce() -> anyhow::Result<LayoutFiles>,
    ) -> anyhow::Result<Self> {
        let catalog = store.registry.refresh(deadline()).await?;
        if catalog.get(name).is_none() {
            let files = load_files()?;
            let lineages = store.registry.fitting(&files, deadline()).await?;
            if let Some(&lineage) = lineages.iter().find(|lineage| lineage.latest().name() == name)
            {
                return Ok(Self::new(Arc::new(lineage.clone()), lineages, false));
            }
        }
        let lineage = registered(store, name).await?;
        let catalog = store.registry.catalog()?;
        Ok(Self::new(lineage, catalog.lineages().map(Arc::as_ref).collect(), true))
    }

    fn new(lineage: Arc<Lineage>, others: Vec<&Lineage>, is_registered: bool) -> Self {
        let layout = lineage.latest();
        let others = || others.iter().copied();
        let parents = others().filter(|other| layout.has_parent_in(other.latest().name()));
        let children = others().filter(|other| other.adds_to(layout).next().is_some());
        let (parents, children) = (parents.cloned().collect(), children.cloned().collect());
        Self { lineage, parents, children, is_registered }
    }
}

pub struct ImportReport {
    pub start: ImportStart,
    pub counts: RowCounts,
    /// Writes that did not apply in full, in this run or in an earlier one that it finishes.
    pub losses: u64,
    /// Values that wrapped around.
    pub wraps: u64,
    /// What `--mode replace` removes.
    pub removed: Option<Removed>,
}

/// What the source's records have in Redis, and not in the source.
#[derive(Clone, Copy, Default)]
pub struct Removed {
    pub totals: u64,
    pub days: u64,
    pub actors: u64,
}

/// How far earlier runs had come with the source.
#[derive(Clone, Copy, PartialEq)]
pub enum ImportStart {
    Fresh,
    /// Another run has begun it, and may still be at work.
    Partway,
    Finished,
}

/// What the source holds.
#[derive(Clone, Copy, Default)]
pub struct RowCounts {
    pub rows: u64,
    pub records: u64,
    pub day_slices: u64,
    pub memberships: u64,
    /// Day slices that are left out, because they would have expired by now.
    pub expired_day_slices: u64,
}

impl ImportReport {
    /// The report of an import that has written nothing yet.
    pub(super) fn new(start: ImportStart, counts: RowCounts, removed: Option<Removed>) -> Self {
        Self { start, counts, losses: 0, wraps: 0, removed }
    }
}
