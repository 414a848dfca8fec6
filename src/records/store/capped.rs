//! The latest records to hit a cap: a short sorted set for each field, shared by all instances.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::keys::LayoutKeys;
use crate::bounds::CAPPED_PER_FIELD_MAX;
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::field::Bound;
use crate::layouts::layout::Layout;
use crate::redis::{
    Access, Call, Channel, Context, LatestMembers, Notes, Outbox, Redis, Result, Workload, parse,
};

const KEEP: Duration = Duration::from_secs(30 * 86_400);

/// Another instance's note of a cap can arrive after the record's deletion, so the record is looked
/// for once more after this time.
const SECOND_LOOK_DELAY: Duration = Duration::from_secs(1);
/// A delete does not wait longer than this for a list on another shard.
const LOOK_TIMEOUT: Duration = Duration::from_millis(250);
/// While Redis fails, the second look is repeated for this many milliseconds.
const LOOK_PATIENCE_MS: i64 = 60_000;

pub struct Capped {
    caps: Arc<Outbox<UnsentCaps>>,
    second_looks: Arc<Outbox<SecondLooks>>,
}

/// A member is the bound, the index in the field and the id, with spaces between. Its score is in
/// Unix milliseconds.
#[derive(Default)]
struct UnsentCaps(LatestMembers<CAPPED_PER_FIELD_MAX>);

/// By the name of their layout.
#[derive(Default)]
struct SecondLooks(HashMap<String, Deletions>);

struct Deletions {
    layout: Arc<Layout>,
    /// When each id was deleted, in Unix milliseconds.
    times: HashMap<String, i64>,
}

/// One record's latest meeting with a bound.
pub struct CapEvent {
    pub layout: String,
    pub field: String,
    /// For an array field.
    pub index: Option<u16>,
    pub id: String,
    pub bound: String,
    pub at: Timestamp,
    /// Whether the field raises an alert at its cap.
    pub alert: bool,
}

impl Capped {
    pub(super) fn start(context: &Context) -> Self {
        Self { caps: Outbox::start(context), second_looks: Outbox::start(context) }
    }

    pub fn note(&self, layout: &str, element: Element, bound: Bound, id: &Id) {
        let Context { namespace, clock, .. } = &self.caps.context;
        let key = LayoutKeys::new(namespace, layout).capped(element.field);
        let member = format!("{} {} {id}", bound.as_str(), element.index);
        self.caps.note(|UnsentCaps(unsent)| unsent.add(key, member, clock.now().as_millisecond()));
    }

    /// Takes a record that has just been deleted off the lists of all of its fields.
    pub async fn remove(&self, layout: &Arc<Layout>, id: &Id, deadline: Instant) {
        if layout.definition.mask {
            return;
        }
        let context = &self.caps.context;
        let times = HashMap::from([(id.to_string(), context.clock.now().as_millisecond())]);
        let deletions = Deletions { layout: Arc::clone(layout), times };
        let deadline = deadline.min(Instant::now() + LOOK_TIMEOUT);
        self.flush(deadline).await;
        // The second look makes up for a failure.
        let _ = deletions.remove_from_lists(context, deadline).await;
        self.second_looks.note(|looks| looks.add(deletions));
    }

    pub async fn flush(&self, deadline: Instant) {
        self.caps.flush(deadline).await;
    }

    /// The newest comes first.
    pub async fn latest(
        &self,
        fields: &[(&Layout, &Field)],
        deadline: Instant,
    ) -> Result<Vec<CapEvent>> {
        let Context { redis, namespace, .. } = &self.caps.context;
        let _admission = redis.admit(Workload::BulkReads, fields.len())?;
        self.flush(deadline).await;
        let calls = fields.iter().map(|(layout, field)| {
            read_list(redis, &LayoutKeys::new(namespace, layout.name()).capped(field.number))
        });
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;
        let mut events = Vec::new();
        for ((layout, field), reply) in fields.iter().zip(replies) {
            for (member, milliseconds) in parse::<Vec<(String, f64)>>(reply?)? {
                events.extend(CapEvent::parse(layout, field, &member, milliseconds as i64));
            }
        }
        events.sort_by_key(|event| Reverse(event.at));
        Ok(events)
    }
}

impl CapEvent {
    fn parse(layout: &Layout, field: &Field, member: &str, milliseconds: i64) -> Option<Self> {
        let [bound, index, id] = split_member(member)?;
        Some(Self {
            layout: layout.name().to_owned(),
            field: field.name.clone(),
            index: field.len.and(index.parse().ok()),
            id: id.to_owned(),
            bound: bound.to_owned(),
            at: Timestamp::from_millisecond(milliseconds).ok()?,
            alert: field.alert,
        })
    }
}

impl Notes for UnsentCaps {
    const PAUSE: Duration = Duration::from_millis(50);

    async fn send(self, outbox: &Outbox<Self>, deadline: Instant) {
        self.0.send(&outbox.context.redis, KEEP, None, deadline).await;
    }
}

impl SecondLooks {
    fn add(&mut self, deletions: Deletions) {
        match self.0.entry(deletions.layout.name().to_owned()) {
            Entry::Occupied(known) => known.into_mut().times.extend(deletions.times),
            Entry::Vacant(place) => _ = place.insert(deletions),
        }
    }
}

impl Notes for SecondLooks {
    const PAUSE: Duration = Duration::ZERO;

    async fn send(self, outbox: &Outbox<Self>, deadline: Instant) {
        let context = &outbox.context;
        sleep(SECOND_LOOK_DELAY).await;
        for mut deletions in self.0.into_values() {
            if deletions.remove_from_lists(context, deadline + SECOND_LOOK_DELAY).await.is_err() {
                let now = context.clock.now().as_millisecond();
                deletions.times.retain(|_, deleted_at| now - *deleted_at < LOOK_PATIENCE_MS);
                if !deletions.times.is_empty() {
                    outbox.note(|looks| looks.add(deletions));
                }
            }
        }
    }
}

impl Deletions {
    /// A cap that a record has hit since its deletion stays.
    async fn remove_from_lists(&self, context: &Context, deadline: Instant) -> Result<()> {
        let Context { redis, namespace, .. } = context;
        let layout_keys = LayoutKeys::new(namespace, self.layout.name());
        let fields = self.layout.fields.iter();
        let keys: Vec<_> = fields.map(|field| layout_keys.capped(field.number)).collect();
        let reads = keys.iter().map(|key| read_list(redis, key)).collect();

        let mut removals = Vec::new();
        for (key, reply) in keys.iter().zip(redis.run(Access::Read, reads, deadline).await) {
            for (member, capped_at) in parse::<Vec<(String, f64)>>(reply?)? {
                let deleted_at = split_member(&member).and_then(|[.., id]| self.times.get(id));
                if deleted_at.is_some_and(|&deleted_at| capped_at as i64 <= deleted_at) {
                    let removal = redis.command("ZREM", key).arg(member);
                    removals.push(removal.channel(Channel::BulkReads));
                }
            }
        }
        for reply in redis.run(Access::RepeatableWrite, removals, deadline).await {
            reply?;
        }
        Ok(())
    }
}

fn read_list(redis: &Redis, key: &str) -> Call {
    redis.command("ZRANGE", key).arg(0).arg(-1).arg("WITHSCORES").channel(Channel::BulkReads)
}

/// The bound, the index and the id.
fn split_member(member: &str) -> Option<[&str; 3]> {
    let (bound, rest) = member.split_once(' ')?;
    let (index, id) = rest.split_once(' ')?;
    Some([bound, index, id])
}
