//! The latest records to hit a cap: a short sorted set for each field, shared by all instances.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::keys::LayoutKeys;
use crate::bounds::CAPPED_PER_FIELD_MAX;
use crate::id::Id;
use crate::layouts::cells::{Element, Field};
use crate::layouts::field::Bound;
use crate::layouts::layout::Layout;
use crate::redis::{
    Access, Channel, Context, LatestMembers, Notes, Outbox, Result, Workload, parse,
};

const KEEP: Duration = Duration::from_secs(30 * 86_400);

pub struct Capped(Arc<Outbox<UnsentCaps>>);

/// A member is the bound, the index in the field and the id, with spaces between. Its score is in
/// Unix milliseconds.
#[derive(Default)]
struct UnsentCaps(LatestMembers<CAPPED_PER_FIELD_MAX>);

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
        Self(Outbox::start(context))
    }

    pub fn note(&self, layout: &str, element: Element, bound: Bound, id: &Id) {
        let Context { namespace, clock, .. } = &self.0.context;
        let key = LayoutKeys::new(namespace, layout).capped(element.field);
        let member = format!("{} {} {id}", bound.as_str(), element.index);
        self.0.note(|UnsentCaps(unsent)| unsent.add(key, member, clock.now().as_millisecond()));
    }

    pub async fn flush(&self, deadline: Instant) {
        self.0.flush(deadline).await;
    }

    /// The newest comes first.
    pub async fn latest(
        &self,
        fields: &[(&Layout, &Field)],
        deadline: Instant,
    ) -> Result<Vec<CapEvent>> {
        let Context { redis, namespace, .. } = &self.0.context;
        let _admission = redis.admit(Workload::BulkReads, fields.len())?;
        self.flush(deadline).await;
        let calls = fields.iter().map(|(layout, field)| {
            let key = LayoutKeys::new(namespace, layout.name()).capped(field.number);
            redis
                .command("ZRANGE", &key)
                .arg(0)
                .arg(-1)
                .arg("WITHSCORES")
                .channel(Channel::BulkReads)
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
        let (bound, rest) = member.split_once(' ')?;
        let (index, id) = rest.split_once(' ')?;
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
