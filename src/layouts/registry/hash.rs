//! The registry's Hash in Redis: a field of JSON for each layout, and one for the revision.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::layouts::definition::Definition;
use crate::layouts::lineage::{Lineage, Moving};
use crate::redis::{Access, Redis, Result, Script, StoreError, parse, script};

static REGISTRY_SWAP: LazyLock<Script> = script!("registry/swap");

/// The one field that is not a layout. It changes whenever any other does.
const REVISION: &str = "revision";
const FORMAT: u32 = 1;

pub struct RegistryHash {
    pub redis: Arc<Redis>,
    pub key: String,
}

pub struct Contents {
    pub revision: Option<String>,
    /// Each layout's JSON.
    pub entries: HashMap<String, String>,
}

/// One layout's entry, and the text that it was read from, if Redis had any.
pub struct ReadEntry {
    pub entry: Entry,
    pub(super) text: Option<String>,
}

impl RegistryHash {
    pub async fn revision(&self, deadline: Instant) -> Result<Option<String>> {
        self.field(REVISION, deadline).await
    }

    pub async fn contents(&self, deadline: Instant) -> Result<Contents> {
        let call = self.redis.command("HGETALL", &self.key);
        let mut entries: HashMap<String, String> =
            self.redis.query(Access::Read, call, deadline).await?;
        Ok(Contents { revision: entries.remove(REVISION), entries })
    }

    pub async fn entry(&self, layout: &str, deadline: Instant) -> Result<ReadEntry, RegistryError> {
        let text = self.field(layout, deadline).await?;
        let entry = text.as_deref().map(Entry::parse).transpose().map_err(|cause| {
            let conflict = format!("the registry's entry for {layout} cannot be read: {cause}");
            RegistryError::Conflict(conflict)
        })?;
        Ok(ReadEntry { entry: entry.unwrap_or_default(), text })
    }

    /// Applies `change` atomically, calling it again if someone else gets in between.
    pub async fn edit(
        &self,
        layout: &str,
        change: impl Fn(&mut Entry) -> Result<bool, RegistryError>,
        deadline: Instant,
    ) -> Result<Option<Entry>, RegistryError> {
        loop {
            let ReadEntry { mut entry, text } = self.entry(layout, deadline).await?;
            if !change(&mut entry)? {
                return Ok(None);
            }
            if self.swap(layout, text.as_deref(), &entry, deadline).await? {
                return Ok(Some(entry));
            }
        }
    }

    /// Stores `entry` if the layout's text is still `expected`, and returns whether it was.
    pub async fn swap(
        &self,
        layout: &str,
        expected: Option<&str>,
        entry: &Entry,
        deadline: Instant,
    ) -> Result<bool> {
        let call = self.redis.script(&REGISTRY_SWAP, &[&self.key]);
        let call = call.arg(layout).arg(expected.unwrap_or_default()).arg(entry.to_json());
        let reply = self.redis.call(Access::Write, call, deadline).await?;
        Ok(parse::<String>(reply)? == "swapped")
    }

    async fn field(&self, name: &str, deadline: Instant) -> Result<Option<String>> {
        let call = self.redis.command("HGET", &self.key).arg(name);
        self.redis.query(Access::Read, call, deadline).await.map_err(StoreError::from)
    }
}

#[derive(Clone, Default)]
pub struct Entry {
    /// How many times the layout has been forgotten.
    pub generation: u32,
    /// `None` while it is forgotten.
    pub lineage: Option<Arc<Lineage>>,
}

#[derive(Serialize, Deserialize)]
struct StoredEntry {
    format: u32,
    generation: u32,
    versions: Vec<StoredVersion>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    moving: Option<Moving>,
}

#[derive(Serialize, Deserialize)]
struct StoredVersion {
    registered_at: Timestamp,
    swept_at: Option<Timestamp>,
    definition: Definition,
}

impl Entry {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let stored: StoredEntry = serde_json::from_str(text)?;
        anyhow::ensure!(stored.format == FORMAT, "format {} needs a later tallybit", stored.format);
        let mut lineage: Option<Lineage> = None;
        for StoredVersion { registered_at, swept_at, definition } in stored.versions {
            let mut longer = Lineage::extend(lineage, definition, registered_at)?;
            if let Some(swept_at) = swept_at {
                longer.mark_swept(longer.latest().fingerprint, swept_at);
            }
            lineage = Some(longer);
        }
        if let Some(lineage) = &mut lineage {
            (lineage.step, lineage.moving) = (stored.step.map_or(0, u32::from), stored.moving);
        }
        Ok(Self { generation: stored.generation, lineage: lineage.map(Arc::new) })
    }

    pub fn to_json(&self) -> String {
        let versions = self.lineage.iter().flat_map(|lineage| lineage.versions());
        let versions = versions.map(|version| StoredVersion {
            registered_at: version.registered_at,
            swept_at: version.swept_at,
            definition: version.layout.definition.clone(),
        });
        let stored = StoredEntry {
            format: FORMAT,
            generation: self.generation,
            versions: versions.collect(),
            step: self.lineage.as_ref().and_then(|lineage| NonZeroU32::new(lineage.step)),
            moving: self.lineage.as_ref().and_then(|lineage| lineage.moving),
        };
        serde_json::to_string(&stored).expect("an entry is plain data")
    }

    /// Whether this entry has versions or steps that Redis, which now holds `stored`, must have lost.
    pub fn is_ahead_of(&self, stored: Option<&Self>) -> bool {
        let Some(known) = &self.lineage else { return false };
        let Some(stored) = stored else { return true };
        if stored.generation > self.generation {
            // The layout was forgotten on purpose.
            return false;
        }
        match &stored.lineage {
            // If Redis has gone back to before a move, so have the records.
            Some(stored) if !stored.is_placed_as(known) => false,
            Some(stored) => known.continues(stored) && known.turn() > stored.turn(),
            None => true,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The files contradict the registry, so trying again will not help.
    #[error("{0}")]
    Conflict(String),
}
