//! Finds the records of a layout that have actors, and reads all the actors of some records.

use std::collections::BTreeSet;

use tokio::time::Instant;

use super::{ActorsPage, ActorsPosition, RecordActors};
use crate::deadline::Pace;
use crate::layouts::layout::{Layout, RecordId, Storage};
use crate::records::store::keys::Annex;
use crate::records::store::maintenance::{LayoutScan, Maintenance};
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Result, Unreadable, isolate_damage};

/// Records read at a time. Most have few actors, and a full page takes 12 KB or more.
const RECORDS_PER_STEP: usize = 128;

/// Finds every record that has actors throughout. It can find one more than once.
///
/// The Hashes of single records are scanned first, and then the shared ones. A list that goes from
/// the first kind to the second is therefore found, and one that goes the other way leaves a trace.
pub struct RecordsWithActors<'a> {
    maintenance: &'a Maintenance,
    layout: &'a Layout,
    scan: LayoutScan,
    /// Whether the shared Hashes are yet to be scanned.
    has_shared_left: bool,
    /// Those with a Hash of their own, if they can be in a shared one too.
    found: BTreeSet<RecordId>,
    pace: Pace,
}

#[derive(Default)]
pub struct FoundLists {
    pub records: Vec<RecordId>,
    /// Shared keys, by name.
    pub unreadable: Vec<(String, Unreadable)>,
}

impl<'a> RecordsWithActors<'a> {
    pub async fn start(
        maintenance: &'a Maintenance,
        layout: &'a Layout,
        pace: Pace,
    ) -> Result<Self> {
        let scan = maintenance.scan_for(layout, |keys| keys.actors_pattern(), pace).await?;
        let has_shared_left = !matches!(layout.storage, Storage::Keyed);
        Ok(Self { maintenance, layout, scan, has_shared_left, found: BTreeSet::new(), pace })
    }

    /// The next records, which may be none, or `None` at the end.
    pub async fn next(&mut self) -> Result<Option<FoundLists>> {
        let Self { maintenance, layout, pace, .. } = *self;
        let mut found = FoundLists::default();
        let Some(keys) = self.scan.next(pace.next_deadline()).await? else {
            if !std::mem::take(&mut self.has_shared_left) {
                return Ok(None);
            }
            let scan =
                maintenance.scan_for(layout, |keys| keys.annex_pattern(Annex::ShortLists), pace);
            self.scan = scan.await?;
            return Ok(Some(found));
        };
        let mut shared_keys = Vec::new();
        for key in keys.iter().map(|key| maintenance.identify(layout, key)) {
            match key.kind {
                Some(KeyKind::Actors(record)) => found.records.push(record),
                Some(KeyKind::Annex(_)) => shared_keys.push(key.name),
                _ => {}
            }
        }
        if self.has_shared_left {
            self.found.extend(found.records.iter().cloned());
        }
        let contents = maintenance.read_annexes(layout, &shared_keys, pace).await?;
        for (key, contents) in shared_keys.into_iter().zip(contents) {
            match contents {
                Ok(lists) => {
                    let records = lists.into_iter().map(|(record, _)| record);
                    found.records.extend(records.filter(|record| !self.found.contains(record)));
                }
                Err(cause) => found.unreadable.push((key, cause)),
            }
        }
        Ok(Some(found))
    }
}

/// Reads some records' actors, page by page.
pub struct ActorPages<'a> {
    actors: &'a RecordActors,
    layout: &'a Layout,
    unread: Vec<(RecordId, ActorsPosition)>,
    reads_all_chunks: bool,
}

pub type RecordPage = (RecordId, Result<ActorsPage, Unreadable>);

impl RecordActors {
    pub fn all_pages<'a>(&'a self, layout: &'a Layout, records: Vec<RecordId>) -> ActorPages<'a> {
        let unread = records.into_iter().map(|record| (record, ActorsPosition::default()));
        ActorPages { actors: self, layout, unread: unread.collect(), reads_all_chunks: true }
    }
}

impl ActorPages<'_> {
    /// Ends each list with the page that has its last plain field.
    pub fn up_to_chunks(self) -> Self {
        Self { reads_all_chunks: false, ..self }
    }

    /// A page of each of some records, or `None` at the end. A damaged record has no further pages.
    pub async fn next(&mut self, deadline: Instant) -> Result<Option<Vec<RecordPage>>> {
        let step = self.unread.split_off(self.unread.len().saturating_sub(RECORDS_PER_STEP));
        let replies = self.actors.pages(self.layout, &step, deadline).await;
        let mut pages = Vec::with_capacity(step.len());
        for ((record, _), page) in step.into_iter().zip(replies) {
            let page = isolate_damage(page)?;
            let next = page.as_ref().ok().and_then(|page| page.next.clone());
            let next = next.filter(|next| self.reads_all_chunks || next.chunk == 0);
            self.unread.extend(next.map(|position| (record.clone(), position)));
            pages.push((record, page));
        }
        Ok((!pages.is_empty()).then_some(pages))
    }
}
