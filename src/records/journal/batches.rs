//! Finds the journals that have entries, and takes those out in sealed batches.

use std::sync::LazyLock;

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
    let Context { redis, namespace, .. } = context;
    let keys = LayoutKeys::new(namespace, layout);
    let mut found = Tags::new();
    for tags in Vec::from_iter(redis.tags()).chunks(KEYS_PER_SWEEP_STEP) {
        let ask = |&tag| redis.command("EXISTS", &keys.journal(tag));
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

/// Gives out every entry that some journals have when it starts, and perhaps later ones.
pub struct Batches<'a> {
    context: &'a Context,
    lineage: &'a Lineage,
    passes: Vec<Pass>,
    pace: Pace,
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
    pub fn new(context: &'a Context, lineage: &'a Lineage, tags: &Tags, pace: Pace) -> Self {
        let keys = LayoutKeys::new(&context.namespace, lineage.latest().name());
        let start = Some((0, String::new()));
        let pass =
            |&tag| Pass { key: keys.journal(tag), batch: String::new(), next: start.clone() };
        Self { context, lineage, passes: tags.iter().map(pass).collect(), pace }
    }

    /// The next entries, which may be none, or `None` at the end. It removes those of the step
    /// before, so their effects must be stored by now.
    pub async fn next(&mut self) -> Result<Option<Step>> {
        if self.passes.is_empty() {
            return Ok(None);
        }
        let passes = self.passes.split_off(self.passes.len().saturating_sub(JOURNALS_PER_STEP));
        let Context { redis, clock, .. } = self.context;
        let layout = self.lineage.latest();
        // A seal or a removal that a failover loses would have the parents get their shares twice.
        let (access, count) = if layout.has_links() {
            (
                Access::Write,
                SHARES_PER_BATCH.min(RECORD_BYTES_PER_BATCH / layout.bytes(Part::Total)),
            )
        } else {
            (Access::RepeatableWrite, ENTRIES_PER_BATCH)
        };
        let calls = passes.iter().map(|pass| pass.call(redis, &random_name(), count)).collect();
        let taken_at = clock.now();
        let replies = redis.run(access, calls, self.pace.next_deadline()).await;

        let mut step = Step { entries: Vec::new(), shares: Vec::new(), taken_at, is_repeat: false };
        for (mut pass, reply) in passes.into_iter().zip(replies) {
            let reply = isolate_damage(reply)?.inspect_err(|cause| self.report(&pass, cause))?;
            if reply != Value::Nil {
                self.read_batch(&mut pass, reply, &mut step)?;
                self.passes.push(pass);
            }
        }
        Ok(Some(step))
    }

    fn read_batch(&self, pass: &mut Pass, reply: Value, step: &mut Step) -> Result<()> {
        let packed: Vec<u8>;
        if reply.as_sequence().is_some_and(|items| items.len() == 2) {
            (pass.batch, packed) = parse(reply)?;
            step.is_repeat = true;
        } else {
            let (cursor, server);
            (pass.batch, packed, cursor, server) = parse(reply)?;
            pass.next = (cursor != 0).then_some((cursor, server));
        }
        let batch = u64::from_str_radix(&pass.batch, 16).map_err(|_| Cause::UnexpectedReply)?;
        let fields = unpack_strings(packed.into()).ok_or(Cause::UnexpectedReply)?;
        for [name, value] in fields.as_chunks().0 {
            if let Some(id) = name.strip_prefix(SHARE_PREFIX)
                && let Some(share) = StoredShare::parse(batch, id, value.clone())
            {
                step.entries.extend(share.entries());
                step.shares.push(share);
            } else if let Some(entry) = Entry::parse(name, value) {
                step.entries.push(entry);
            } else {
                self.report(pass, &Unreadable::Malformed);
            }
        }
        Ok(())
    }

    fn report(&self, pass: &Pass, cause: &Unreadable) {
        report::unreadable_key(self.lineage, &pass.key, cause);
    }
}

impl Pass {
    fn call(&self, redis: &Redis, next_batch: &str, count: usize) -> Call {
        let mut call = redis.script(&JOURNAL_TAKE, &[&self.key]).arg(&self.batch);
        if let Some((cursor, server)) = &self.next {
            call = call.arg(next_batch).arg(cursor).arg(server).arg(count);
        }
        call.channel(Channel::BackgroundWrites)
    }
}
