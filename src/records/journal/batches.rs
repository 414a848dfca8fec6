//! Finds the journals that have entries, and takes those out in sealed batches.

use std::sync::LazyLock;

use bytes::Bytes;
use jiff::Timestamp;
use redis::Value;

use super::agenda::Tags;
use super::entry::{Entry, unpack_strings};
use super::random_name;
use super::share::{SHARE_PREFIX, StoredShare};
use crate::deadline::Pace;
use crate::layouts::cells::Part;
use crate::layouts::lineage::Lineage;
use crate::records::store::keys::LayoutKeys;
use crate::records::store::report;
use crate::redis::{
    Access, Call, Cause, Channel, Context, Redis, Result, Script, Unreadable, isolate_damage,
    parse, script,
};

static JOURNAL_TAKE: LazyLock<Script> = script!("journal/take");

/// Sealing this many takes Redis about a millisecond.
const ENTRIES_PER_BATCH: usize = 1_000;
/// A share can hold all of its record's days twice, so a batch of those is shorter.
const SHARES_PER_BATCH: usize = 500;
const RECORD_BYTES_PER_BATCH: usize = 32 << 10;
/// A journal of one slot seldom has more than a few entries.
const JOURNALS_PER_STEP: usize = 128;
/// Asking for this many keys takes Redis, and then the service, about a millisecond.
const KEYS_PER_SWEEP_STEP: usize = 1_024;

/// Looks for each journal that the layout can have, and returns the tags of those that exist.
pub async fn sweep(context: &Context, layout: &str, pace: Pace) -> Result<Tags> {
    let keys = LayoutKeys::new(&context.namespace, layout);
    existing(&context.redis, |tag| keys.journal(tag), pace).await
}

/// Asks for a key in each slot, and returns the tags of those that exist.
pub async fn existing(
    redis: &Redis,
    key: impl Fn(Option<u32>) -> String,
    pace: Pace,
) -> Result<Tags> {
    let mut found = Tags::new();
    for tags in Vec::from_iter(redis.tags()).chunks(KEYS_PER_SWEEP_STEP) {
        let ask = |&tag| redis.command("EXISTS", &key(tag));
        let calls = tags.iter().map(|tag| ask(tag).channel(Channel::BackgroundWrites)).collect();
        let replies = redis.run(Access::Read, calls, pace.next_deadline()).await;
        for (&tag, reply) in tags.iter().zip(replies) {
            if parse(reply?)? {
                found.insert(tag);
            }
        }
    }
    Ok(found)
}

/// Gives out every field that some journals, or Hashes like them, have when it starts, and perhaps
/// later ones.
pub struct Batches<'a> {
    context: &'a Context,
    lineage: &'a Lineage,
    passes: Vec<Pass>,
    access: Access,
    /// About how many fields a batch has.
    length: usize,
    pace: Pace,
}

pub struct Batch {
    key: String,
    name: u64,
    /// Names and values in turn.
    pub fields: Vec<Bytes>,
    is_repeat: bool,
}

pub struct Step {
    /// With those that the shares stand in for.
    pub entries: Vec<Entry>,
    pub shares: Vec<StoredShare>,
    /// From before the batches were taken.
    pub taken_at: Timestamp,
    /// Whether a drain that was cut short has worked on some of them.
    pub is_repeat: bool,
}

/// The way through one journal.
struct Pass {
    key: String,
    /// The name of the batch that was given out last, or nothing.
    batch: String,
    /// The cursor, and the server that gave it. `None` at the end.
    next: Option<(u64, String)>,
}

impl<'a> Batches<'a> {
    pub fn of_journals(
        context: &'a Context,
        lineage: &'a Lineage,
        tags: &Tags,
        pace: Pace,
    ) -> Self {
        let layout = lineage.latest();
        let keys = LayoutKeys::new(&context.namespace, layout.name());
        let batches =
            Self::of_keys(context, lineage, tags.iter().map(|&tag| keys.journal(tag)), pace);
        if !layout.has_links() {
            return batches;
        }
        // A seal or a removal that a failover loses would have the parents get their shares twice.
        let length = SHARES_PER_BATCH.min(RECORD_BYTES_PER_BATCH / layout.bytes(Part::Total));
        Self { access: Access::Write, length, ..batches }
    }

    pub fn of_keys(
        context: &'a Context,
        lineage: &'a Lineage,
        keys: impl Iterator<Item = String>,
        pace: Pace,
    ) -> Self {
        let pass = |key| Pass { key, batch: String::new(), next: Some((0, String::new())) };
        let passes = keys.map(pass).collect();
        Self {
            context,
            lineage,
            passes,
            access: Access::RepeatableWrite,
            length: ENTRIES_PER_BATCH,
            pace,
        }
    }

    /// The next batches, which may be none, or `None` at the end. It removes those of the step
    /// before, so their effects must be stored by now.
    pub async fn next(&mut self) -> Result<Option<Vec<Batch>>> {
        if self.passes.is_empty() {
            return Ok(None);
        }
        let passes = self.passes.split_off(self.passes.len().saturating_sub(JOURNALS_PER_STEP));
        let redis = &self.context.redis;
        let calls =
            passes.iter().map(|pass| pass.call(redis, &random_name(), self.length)).collect();
        let replies = redis.run(self.access, calls, self.pace.next_deadline()).await;

        let mut batches = Vec::new();
        for (mut pass, reply) in passes.into_iter().zip(replies) {
            let reply =
                isolate_damage(reply)?.inspect_err(|cause| self.report(&pass.key, cause))?;
            if reply != Value::Nil {
                batches.push(pass.read(reply)?);
                self.passes.push(pass);
            }
        }
        Ok(Some(batches))
    }

    /// As [`Self::next`], with the fields read as a journal's.
    pub async fn next_step(&mut self) -> Result<Option<Step>> {
        let taken_at = self.context.clock.now();
        let Some(batches) = self.next().await? else { return Ok(None) };
        let is_repeat = batches.iter().any(|batch| batch.is_repeat);
        let mut step = Step { entries: Vec::new(), shares: Vec::new(), taken_at, is_repeat };
        for batch in &batches {
            for [name, value] in batch.fields.as_chunks().0 {
                if let Some(id) = name.strip_prefix(SHARE_PREFIX)
                    && let Some(share) = StoredShare::parse(batch.name, id, value.clone())
                {
                    step.entries.extend(share.entries());
                    step.shares.push(share);
                } else if let Some(entry) = Entry::parse(name, value) {
                    step.entries.push(entry);
                } else {
                    self.report(&batch.key, &Unreadable::Malformed);
                }
            }
        }
        Ok(Some(step))
    }

    fn report(&self, key: &str, cause: &Unreadable) {
        report::unreadable_key(self.lineage, key, cause);
    }
}

impl Pass {
    fn read(&mut self, reply: Value) -> Result<Batch> {
        let packed: Vec<u8>;
        let is_repeat = reply.as_sequence().is_some_and(|items| items.len() == 2);
        if is_repeat {
            (self.batch, packed) = parse(reply)?;
        } else {
            let (cursor, server);
            (self.batch, packed, cursor, server) = parse(reply)?;
            self.next = (cursor != 0).then_some((cursor, server));
        }
        let name = u64::from_str_radix(&self.batch, 16).map_err(|_| Cause::UnexpectedReply)?;
        let fields = unpack_strings(packed.into()).ok_or(Cause::UnexpectedReply)?;
        Ok(Batch { key: self.key.clone(), name, fields, is_repeat })
    }

    fn call(&self, redis: &Redis, next_batch: &str, count: usize) -> Call {
        let mut call = redis.script(&JOURNAL_TAKE, &[&self.key]).arg(&self.batch);
        if let Some((cursor, server)) = &self.next {
            call = call.arg(next_batch).arg(cursor).arg(server).arg(count);
        }
        call.channel(Channel::BackgroundWrites)
    }
}
