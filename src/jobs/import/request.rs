//! What an import is asked to do: from where, into which layout, and how.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::pattern::KeyPattern;
use crate::domain::lineage::{LayoutFiles, Lineage};
use crate::jobs::rows::csv::Mapping;
use crate::jobs::steps::{deadline, registered};
use crate::redis::Options;
use crate::store::Store;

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

/// How a file spells what the layout knows otherwise.
#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    pub mappings: &'a [Mapping],
    pub date_format: Option<&'a str>,
}

pub enum ImportSource<'a> {
    File(&'a Path),
    /// The contents of a file, such as from a pipe. Errors call it `name`.
    Stream {
        name: &'a str,
        reader: Box<dyn Read>,
    },
    /// The Hashes or `BITFIELD` strings of another program.
    Redis {
        url: &'a str,
        pattern: &'a KeyPattern,
        options: Options,
    },
}

/// The layout that is imported into.
pub struct ImportTarget {
    pub(super) lineage: Arc<Lineage>,
    pub(super) is_registered: bool,
}

impl ImportTarget {
    /// Turns to the layout files only if Redis lacks the layout, as it does when a backup is
    /// restored to a new server.
    pub async fn find(
        store: &Store,
        name: &str,
        load_files: impl FnOnce() -> anyhow::Result<Vec<LayoutFiles>>,
    ) -> anyhow::Result<Self> {
        let catalog = store.registry.refresh(deadline()).await?;
        if catalog.get(name).is_none() {
            let mut lineages = load_files()?.into_iter().map(|files| files.lineage);
            if let Some(lineage) = lineages.find(|lineage| lineage.latest().name() == name) {
                return Ok(Self { lineage: Arc::new(lineage), is_registered: false });
            }
        }
        let lineage = registered(store, name).await?;
        Ok(Self { lineage, is_registered: true })
    }
}
