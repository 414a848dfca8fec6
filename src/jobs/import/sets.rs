//! Counts actors that were read from another program's Sets, which may be changing.
//!
//! An application that writes to both systems can unlike between that read and the import's write.
//! Its unlike then finds nothing here, and the import would bring the like back. So the source is
//! asked before each write and again after it, until the two agree. The likes under way are kept in
//! a checkpoint, so that the next run asks about them if this one cannot.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checkpoint_store::{ImportCheckpoint, Like};
use super::losses::StepLosses;
use super::source_redis::SourceRedis;
use super::write::{Membership, count_actors, memberships};
use crate::digest::Digest;
use crate::jobs::rows::row::{Row, Subject};
use crate::jobs::steps::deadline;
use crate::jobs::store::Store;
use crate::layouts::lineage::Lineage;
use crate::redis::Result;

pub struct SetWriter<'a> {
    pub store: &'a Store,
    pub lineage: &'a Arc<Lineage>,
    pub source: &'a SourceRedis,
    /// Names the checkpoint of the likes under way.
    pub checkpoint: Digest,
}

impl SetWriter<'_> {
    /// Takes back the likes that an interrupted run wrote, and that the source no longer has.
    pub async fn confirm_earlier_run(&self) -> Result<StepLosses> {
        let likes = self.edit(|unconfirmed| unconfirmed.clone()).await?;
        let undo = |(id, actor, element): &Like| {
            let record = self.lineage.latest().record_id(id.clone()).ok()?;
            let values = vec![((*element).into(), -1)];
            Some(Row::new(record, Subject::Actor(actor.clone()), Row::NO_LINE, values))
        };
        self.write(&Vec::from_iter(likes.iter().filter_map(undo))).await
    }

    /// It fails only if a Redis does.
    pub async fn write(&self, rows: &[Row]) -> Result<StepLosses> {
        let mut next_writes = memberships(rows);
        let like = |entry: &Membership| {
            (entry.row.record.id.clone(), entry.actor.clone(), entry.element.into())
        };
        let likes: BTreeSet<Like> = next_writes.iter().map(like).collect();
        self.edit(|unconfirmed| unconfirmed.extend(likes.iter().cloned())).await?;

        let mut losses = StepLosses::default();
        while !next_writes.is_empty() {
            let actors = next_writes.iter().map(|entry| (&entry.row.record, entry.actor));
            let mut is_member = self.source.has_actors(actors).await?.into_iter();
            next_writes.retain(|entry| is_member.next() == Some(entry.amount > 0));
            next_writes =
                count_actors(self.store, self.lineage, next_writes, &mut losses, deadline())
                    .await?;
            // Each write that changed something may have to be undone.
            for entry in &mut next_writes {
                entry.amount = -entry.amount;
            }
        }
        self.edit(|unconfirmed| unconfirmed.retain(|like| !likes.contains(like))).await?;
        Ok(losses)
    }

    async fn edit<T>(&self, change: impl Fn(&mut BTreeSet<Like>) -> T) -> Result<T> {
        let change = |checkpoint: &mut ImportCheckpoint| change(&mut checkpoint.unconfirmed);
        let layout = self.lineage.latest();
        self.store.import_checkpoints.edit(layout, self.checkpoint, change, deadline()).await
    }
}
