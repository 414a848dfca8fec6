//! Remembers what `import --mode add` has added, in one short string for each source.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Not;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::digest::Digest;
use crate::id::Id;
use crate::idempotency::IdempotencyKey;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::registry::{LAYOUT_GONE, Registry};
use crate::records::store::fence::{Changed, Fenced, Pass};
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::store::placement;
use crate::redis::{Access, Cause, Context, Result, Script, parse, script};

static IMPORT_EXPIRE_MARKERS: LazyLock<Script> = script!("imports/expire_markers");
static IMPORT_SWAP: LazyLock<Script> = script!("imports/swap");

/// A record's id, an actor, and the element in which they count.
pub type Like = (Id, Id, u32);

/// Stored as JSON. An import goes in sorted order, so a position stands for all that is before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportCheckpoint {
    /// Counts from 1, and `--again` starts the next.
    pub round: u32,
    pub finished: bool,
    /// Everything up to this position is written.
    pub written: String,
    /// No run has sent anything beyond this position.
    pub claimed: String,
    /// Beyond this position, nothing has been sent by more than one run.
    pub contested: String,
    /// How many of the round's writes did not apply in full.
    pub losses: u64,
    /// Whether the round under way counts actors one by one, and adds each total after them.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub counts_actors: bool,
    /// As `SourceIdentity` has it. For a path, it is the digest of the source that last came from it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    /// For `--actors`: the likes that may have been written, and not yet looked up again.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unconfirmed: BTreeSet<Like>,
}

pub struct Checkpoints {
    context: Context,
}

impl Checkpoints {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone() }
    }

    /// Applies `change` atomically, calling it again if another run gets in between.
    pub async fn edit<T>(
        &self,
        layout: &Layout,
        source: Digest,
        change: impl Fn(&mut ImportCheckpoint) -> T,
        deadline: Instant,
    ) -> Result<T> {
        let redis = &self.context.redis;
        let key = LayoutKeys::new(&self.context.namespace, layout.name()).import_checkpoint(source);
        loop {
            let stored: Option<String> =
                redis.query(Access::Read, redis.command("GET", &key), deadline).await?;
            let before: ImportCheckpoint = match &stored {
                Some(json) => serde_json::from_str(json).map_err(|_| Cause::UnexpectedReply)?,
                None => ImportCheckpoint::default(),
            };
            let mut after = before.clone();
            let result = change(&mut after);
            if after == before {
                return Ok(result);
            }
            let json = serde_json::to_string(&after).expect("a checkpoint is plain data");
            let swap =
                redis.script(&IMPORT_SWAP, &[&key]).arg(stored.unwrap_or_default()).arg(json);
            if parse::<String>(redis.call(Access::Write, swap, deadline).await?)? == "swapped" {
                return Ok(result);
            }
        }
    }

    /// Gives the import's idempotency markers `seconds` more to live. With 0, they go at once.
    pub async fn expire_markers(
        &self,
        registry: &Registry,
        layout: &str,
        markers: &[(&RecordId, IdempotencyKey)],
        seconds: u32,
        deadline: Instant,
    ) -> Result<()> {
        let Context { redis, namespace, .. } = &self.context;
        let mut lineage = Arc::clone(registry.catalog()?.get(layout).ok_or(LAYOUT_GONE)?);
        loop {
            let mut by_slot = BTreeMap::<_, Vec<_>>::new();
            for &(record, key) in markers {
                let keys = placement::record_keys(namespace, lineage.latest(), record);
                by_slot.entry(redis.slot(keys.total())).or_default().push((record, keys, key));
            }
            let call = |(&slot, markers): (_, &Vec<(&RecordId, RecordKeys, IdempotencyKey)>)| {
                let names =
                    markers.iter().map(|(_, keys, key)| keys.marker(key.key).into()).collect();
                let changes = || {
                    markers
                        .iter()
                        .map(|(record, keys, key)| Changed::marker(record, keys, *key))
                        .collect()
                };
                Pass::of(&lineage)
                    .call(&self.context, &IMPORT_EXPIRE_MARKERS, slot, names, changes)
                    .arg(seconds)
            };
            let replies =
                redis.run(Access::Write, by_slot.iter().map(call).collect(), deadline).await;
            let replies = replies.into_iter().collect::<Result<Vec<_>, _>>()?;
            match replies.iter().find_map(Fenced::read) {
                Some(fenced) => fenced.wait(registry, &mut lineage, deadline).await?,
                None => return Ok(()),
            }
        }
    }
}
