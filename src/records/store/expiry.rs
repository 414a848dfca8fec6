//! Removes records with many actors when their `ttl_seconds` end, before Redis would.
//!
//! By default Redis frees an expired key on its main thread, which for a million actors stalls every
//! caller for nearly half a second. So each layout has a schedule of such records, and any instance
//! removes those that are due. No answer depends on it: Redis still expires a record that is missed.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::Instant;

use super::keys::LayoutKeys;
use crate::id::Id;
use crate::layouts::layout::Layout;
use crate::layouts::registry::catalog::Catalog;
use crate::redis::{Access, Channel, Context, Notes, Outbox, Result, Script, parse, script};

static RECORD_EXPIRE: LazyLock<Script> = script!("records/expire");

/// Several looks at the schedule fit in the second of grace that `lua/records/actors/lifetime.lua` gives.
pub const SCHEDULE_POLL: Duration = Duration::from_millis(250);
/// The records of one layout that one look takes from its schedule.
const DUE_PER_POLL_MAX: usize = 256;

pub struct Expiry(Arc<Outbox<RecordsWithNewActors>>);

/// Their ids, by layout.
#[derive(Default)]
struct RecordsWithNewActors(HashMap<String, BTreeSet<Id>>);

impl Expiry {
    pub(super) fn start(context: &Context) -> Self {
        Self(Outbox::start(context))
    }

    /// For a record that may have gained an actor, and so may now have many.
    pub fn note(&self, layout: &Layout, id: &Id) {
        if layout.definition.ttl_seconds.is_some() {
            self.0.note(|RecordsWithNewActors(by_layout)| {
                by_layout.entry(layout.name().to_owned()).or_default().insert(id.clone());
            });
        }
    }

    pub async fn flush(&self, deadline: Instant) {
        self.0.flush(deadline).await;
    }

    /// After a failure, the records stay on their schedule for the next look.
    pub async fn remove_due(&self, catalog: &Catalog, deadline: Instant) {
        let context = &self.0.context;
        let expiring = catalog.layouts().filter(|layout| layout.definition.ttl_seconds.is_some());
        let visits = expiring.map(async |layout| {
            let due = due(context, layout.name(), deadline).await?;
            visit(context, layout.name(), &due, Occasion::Due, deadline).await
        });
        join_all(visits).await;
    }
}

impl Notes for RecordsWithNewActors {
    const PAUSE: Duration = Duration::from_millis(500);

    async fn send(self, outbox: &Outbox<Self>, deadline: Instant) {
        let visits = self.0.iter().map(async |(layout, ids)| {
            let ids: Vec<_> = ids.iter().cloned().collect();
            visit(&outbox.context, layout, &ids, Occasion::NewActor, deadline).await
        });
        join_all(visits).await;
    }
}

/// Why records are visited.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// The schedule says so, and they have to leave it once they are gone.
    Due,
    NewActor,
}

async fn due(context: &Context, layout: &str, deadline: Instant) -> Result<Vec<Id>> {
    let Context { redis, namespace, clock } = context;
    let call = redis.command("ZRANGE", &LayoutKeys::new(namespace, layout).expiry_schedule());
    let call = call.arg("-inf").arg(clock.now().as_millisecond()).arg("BYSCORE");
    let call = call.arg("LIMIT").arg(0).arg(DUE_PER_POLL_MAX).channel(Channel::BulkReads);
    let ids: Vec<String> = redis.query(Access::Read, call, deadline).await?;
    Ok(ids.into_iter().filter_map(|id| Id::new(id).ok()).collect())
}

/// Removes those of the records that are due, and schedules the others that have many actors.
async fn visit(
    Context { redis, namespace, .. }: &Context,
    layout: &str,
    ids: &[Id],
    occasion: Occasion,
    deadline: Instant,
) -> Result<()> {
    let keys = LayoutKeys::new(namespace, layout);
    let calls = ids.iter().map(|id| {
        // Only records with a key of their own can have `ttl_seconds`.
        let keys = keys.own(id);
        redis.script(&RECORD_EXPIRE, &[keys.total(), &keys.actors()])
    });
    let run = |calls| redis.run(Access::RepeatableWrite, calls, deadline);
    let replies = run(calls.map(|call| call.channel(Channel::BackgroundWrites)).collect()).await;

    let schedule = keys.expiry_schedule();
    let command = |name| redis.command(name, &schedule).channel(Channel::BackgroundWrites);
    let mut changes = Vec::new();
    for (id, reply) in ids.iter().zip(replies) {
        match parse::<Option<i64>>(reply?)? {
            Some(due_ms) => changes.push(command("ZADD").arg(due_ms).arg(id.as_str())),
            None if occasion == Occasion::Due => changes.push(command("ZREM").arg(id.as_str())),
            None => {}
        }
    }
    run(changes).await;
    Ok(())
}
