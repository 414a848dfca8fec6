//! Shows one record's keys as they are, for an operator.

use std::collections::BTreeSet;
use std::sync::Arc;

use redis::Value;
use tokio::time::Instant;

use super::actors::RecordActors;
use super::placement;
use super::placement::interface::Address;
use crate::calendar::Day;
use crate::layouts::cells::Part;
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{Access, Context, Result, Unreadable, isolate_damage, parse};

/// What `TTL` answers for a key that does not exist.
const NO_SUCH_KEY: i64 = -2;

/// One existing key of a record.
pub struct KeyReport {
    /// Such as "total" or "slice of 2030-01-31".
    pub title: String,
    /// For a slice.
    pub day: Option<Day>,
    pub key: String,
    /// `None` if the key never expires.
    pub ttl_seconds: Option<u64>,
    pub contents: KeyContents,
}

impl KeyReport {
    pub fn is_unreadable(&self) -> bool {
        match &self.contents {
            KeyContents::Values(stored) => stored.values.is_err(),
            KeyContents::Actors { .. } => false,
            KeyContents::OfAnotherType => true,
        }
    }
}

pub enum KeyContents {
    Values(StoredValues),
    Actors { count: usize },
    OfAnotherType,
}

pub struct StoredValues {
    pub part: Part,
    /// The version that wrote them, if it is registered.
    pub written: Option<Arc<Layout>>,
    /// The record's own bytes, or the whole string if those cannot be told.
    pub bytes: Vec<u8>,
    /// `None` if a page does not hold this record.
    pub values: Result<Option<Values>, Unreadable>,
}

/// A key that the record may have.
struct Candidate {
    title: String,
    day: Option<Day>,
    key: String,
    address: Address,
}

pub struct Inspector {
    context: Context,
    actors: RecordActors,
}

impl Inspector {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        Self { context: context.clone(), actors: RecordActors::new(context, registry) }
    }

    /// The total comes first, then the slices by day, then the actors.
    pub async fn inspect(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        deadline: Instant,
    ) -> Result<Vec<KeyReport>> {
        let redis = &self.context.redis;
        let candidates = self.candidates(lineage, record);
        let ask_ttl = |candidate: &Candidate| redis.command("TTL", &candidate.key);
        let ask_contents =
            |candidate: &Candidate| candidate.address.ask(redis, Access::ReplicaRead);
        let ttls =
            redis.run(Access::Read, candidates.iter().map(ask_ttl).collect(), deadline).await;
        let calls = candidates.iter().map(ask_contents).collect();
        let replies = redis.run(Access::Read, calls, deadline).await;

        let mut reports = Vec::new();
        for ((candidate, ttl), reply) in candidates.into_iter().zip(ttls).zip(replies) {
            let ttl: i64 = parse(ttl?)?;
            if ttl == NO_SUCH_KEY {
                continue;
            }
            let contents =
                reply.map_err(Into::into).and_then(|reply| candidate.read(lineage, record, reply));
            let Some(contents) =
                isolate_damage(contents)?.unwrap_or(Some(KeyContents::OfAnotherType))
            else {
                continue;
            };
            reports.push(KeyReport {
                title: candidate.title,
                day: candidate.day,
                key: candidate.key,
                ttl_seconds: ttl.try_into().ok(),
                contents,
            });
        }
        reports.extend(self.inspect_actors(lineage.latest(), record, deadline).await?);
        Ok(reports)
    }

    async fn inspect_actors(
        &self,
        layout: &Layout,
        record: &RecordId,
        deadline: Instant,
    ) -> Result<Option<KeyReport>> {
        let Context { redis, namespace, .. } = &self.context;
        let mut actors = Some(BTreeSet::new());
        let mut pages = self.actors.all_pages(layout, vec![record.clone()]);
        while let Some((_, page)) = pages.next(deadline).await?.and_then(|mut step| step.pop()) {
            actors = actors.zip(page.ok()).map(|(mut actors, page)| {
                actors.extend(page.actors.into_iter().map(|(actor, _)| actor));
                actors
            });
        }
        let contents = match actors.map(|actors| actors.len()) {
            Some(0) => return Ok(None),
            Some(count) => KeyContents::Actors { count },
            None => KeyContents::OfAnotherType,
        };
        let keys = placement::record_keys(namespace, layout, record);
        let ttl: i64 =
            redis.query(Access::Read, redis.command("TTL", &keys.actors()), deadline).await?;
        let key = keys.short_lists().filter(|_| ttl == NO_SUCH_KEY).unwrap_or(keys.actors());
        let (title, ttl_seconds) = ("actors".to_owned(), ttl.try_into().ok());
        Ok(Some(KeyReport { title, day: None, key, ttl_seconds, contents }))
    }

    fn candidates(&self, lineage: &Lineage, record: &RecordId) -> Vec<Candidate> {
        let layout = lineage.latest();
        let keys = placement::record_keys(&self.context.namespace, layout, record);
        let placement = placement::of(layout);
        let values = |title, day| {
            let key = keys.values(day);
            let address = placement.container().address(key.clone(), record);
            Candidate { title, day, key, address }
        };
        let mut candidates = vec![values(placement.total_title(record), None)];
        for day in lineage.possible_days(self.context.clock.now()) {
            candidates.push(values(format!("slice of {day}"), Some(day)));
        }
        candidates
    }
}

impl Candidate {
    /// `None` if the key has gone, or is a bucket of other records only.
    fn read(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        reply: Value,
    ) -> Result<Option<KeyContents>> {
        let part = Part::of(self.day);
        let Some(stored) = self.address.read(reply)? else { return Ok(None) };
        let placement = placement::of(lineage.latest());
        let written = codec::split_fingerprint(lineage, &stored).ok().map(|(written, _)| written);
        let own_bytes =
            written.and_then(|written| placement.own_bytes(written, part, &stored, record));
        if own_bytes.is_some_and(<[u8]>::is_empty) {
            return Ok(None);
        }
        Ok(Some(KeyContents::Values(StoredValues {
            part,
            written: written.cloned(),
            bytes: own_bytes.unwrap_or(&stored).to_vec(),
            values: placement.decode(lineage, part, &stored, record),
        })))
    }
}
