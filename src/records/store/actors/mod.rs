//! The actors of records. Nothing here moves a value: a like that counts is a write.
//!
//! This file reads one record's actors. `walk` reads those of many, and `edits` changes them.

pub mod edits;
pub mod walk;

use std::sync::{Arc, LazyLock};

use redis::Value;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::keys::RecordKeys;
use super::{fence, placement, report};
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::actor_list::{self, Actor};
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{
    Access, Call, CallError, Channel, Context, Result, Script, Unreadable, Workload,
    isolate_damage, parse, script,
};

static ACTORS_PAGE: LazyLock<Script> = script!("records/actors/page");
static ACTORS_READ: LazyLock<Script> = script!("records/actors/read");

const ACTORS_PER_PAGE: usize = 256;
/// This many take Redis about a tenth of a millisecond in chunks, and a millisecond as plain fields.
const ACTORS_PER_WALKED_PAGE: usize = 2_048;
/// Pages that a listing of one field reads at most, however few of their actors are its members.
const PAGES_PER_LISTING_MAX: usize = 32;

/// Where a page of a record's actors starts. The default is the first.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ActorsPosition {
    /// A move gives the actors other chunks.
    placed_since: u32,
    chunk: u64,
    /// Among the plain fields of formats 1 and 2, with the server process that gave it.
    cursor: u64,
    server: String,
}

/// Some of a record's actors. One may come again on another page.
pub struct ActorsPage {
    pub actors: Vec<Actor>,
    /// This many of them, from the first, are stored as in formats 1 and 2.
    pub plain_count: usize,
    /// The others, as they are stored.
    pub chunks: Vec<Vec<u8>>,
    /// On the first page of a list that has only chunks: how many it has.
    pub chunk_count: Option<usize>,
    /// `None` after the last page.
    pub next: Option<ActorsPosition>,
}

/// Some of the actors who are counted in one element.
pub struct Members {
    pub actors: Vec<Id>,
    /// `None` after the last page.
    pub next: Option<ActorsPosition>,
}

pub struct RecordActors {
    context: Context,
    registry: Arc<Registry>,
}

impl RecordActors {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        Self { context: context.clone(), registry: Arc::clone(registry) }
    }

    /// For each record, the elements in which `actor` is a member. A damaged record fails alone.
    pub async fn memberships(
        &self,
        lineage: &Arc<Lineage>,
        records: &[RecordId],
        actor: &Id,
        deadline: Instant,
    ) -> Result<Vec<Result<Vec<Element>>>> {
        let redis = &self.context.redis;
        let workload = Workload::reading(records.len());
        let _admission = redis.admit(workload, records.len())?;
        let lineage = &mut Arc::clone(lineage);
        let replies = loop {
            let calls = records.iter().map(|record| {
                self.ask_actor(lineage.latest(), record, actor).channel(workload.read_channel())
            });
            let replies = redis.run(Access::ReplicaRead, calls.collect(), deadline).await;
            let Some(first) = records.first() else { break replies };
            if !self.has_moved(lineage, first, Access::ReplicaRead, deadline).await? {
                break replies;
            }
        };

        let mut memberships = Vec::with_capacity(records.len());
        for (record, reply) in records.iter().zip(replies) {
            let elements = isolate_damage(reply.map_err(Into::into).and_then(read_marks))?;
            memberships.push(elements.map_err(|cause| report::unreadable(lineage, record, &cause)));
        }
        Ok(memberships)
    }

    /// The page at each record's position.
    pub async fn pages(
        &self,
        layout: &Layout,
        positions: &[(RecordId, ActorsPosition)],
        deadline: Instant,
    ) -> Vec<Result<ActorsPage>> {
        let ask = |(record, position): &(_, _)| {
            self.ask_page(layout, record, position, ACTORS_PER_WALKED_PAGE)
        };
        let calls = positions.iter().map(ask).collect();
        let replies = self.context.redis.run(Access::Read, calls, deadline).await;
        positions
            .iter()
            .zip(replies)
            .map(|((_, start), reply)| read_page(layout, start, reply))
            .collect()
    }

    /// About `limit` of the actors who are counted in `element`, from `start` on.
    pub async fn members(
        &self,
        lineage: &Arc<Lineage>,
        record: &RecordId,
        element: Element,
        start: ActorsPosition,
        limit: usize,
        pace: Pace,
    ) -> Result<Members> {
        let mut members = Members { actors: Vec::new(), next: Some(start) };
        let lineage = &mut Arc::clone(lineage);
        for _ in 0..PAGES_PER_LISTING_MAX {
            let wanted = limit.saturating_sub(members.actors.len()).min(ACTORS_PER_PAGE);
            let Some(position) = members.next.as_ref().filter(|_| wanted > 0) else { break };
            let call = self.ask_page(lineage.latest(), record, position, wanted);
            let reply = self.context.redis.call(Access::Read, call, pace.next_deadline()).await;
            let page = isolate_damage(read_page(lineage.latest(), position, reply))?;
            if self.has_moved(lineage, record, Access::Read, pace.next_deadline()).await? {
                continue;
            }
            let page = page.map_err(|cause| report::unreadable(lineage, record, &cause))?;
            let counted = page.actors.into_iter().filter(|(_, of)| of.contains(&element));
            members.actors.extend(counted.map(|(actor, _)| actor));
            members.next = page.next;
        }
        Ok(members)
    }

    async fn has_moved(
        &self,
        lineage: &mut Arc<Lineage>,
        read: &RecordId,
        access: Access,
        deadline: Instant,
    ) -> Result<bool> {
        let slot = self.context.redis.slot(self.keys(lineage.latest(), read).total());
        fence::has_moved(&self.context, &self.registry, lineage, (slot, access), deadline).await
    }

    fn keys(&self, layout: &Layout, record: &RecordId) -> RecordKeys {
        placement::record_keys(&self.context.namespace, layout, record)
    }

    /// [`read_marks`] reads the reply.
    pub fn ask_actor(&self, layout: &Layout, record: &RecordId, actor: &Id) -> Call {
        self.call(&ACTORS_READ, layout, record).arg(actor.as_str()).arg(actor_list::name(actor))
    }

    fn ask_page(
        &self,
        layout: &Layout,
        record: &RecordId,
        position: &ActorsPosition,
        count: usize,
    ) -> Call {
        let start = &ActorsPosition::default();
        let ActorsPosition { chunk, cursor, server, .. } =
            if position.placed_since == layout.placed_since { position } else { start };
        let call = self.call(&ACTORS_PAGE, layout, record).channel(Channel::Pool);
        call.arg(chunk).arg(cursor).arg(server).arg(count)
    }

    fn call(&self, script: &'static Script, layout: &Layout, record: &RecordId) -> Call {
        let keys = self.keys(layout, record);
        let names: Vec<_> = keys.short_lists().into_iter().chain([keys.actors()]).collect();
        let call = self.context.redis.script(script, &names).arg(record.id.as_str());
        call.optional_keys(1..names.len())
    }
}

pub fn read_marks(reply: Value) -> Result<Vec<Element>> {
    let marks: Option<Vec<u8>> = parse(reply)?;
    Ok(actor_list::read_marks(&marks.ok_or(Unreadable::Malformed)?)?)
}

fn read_page(
    layout: &Layout,
    start: &ActorsPosition,
    reply: Result<Value, CallError>,
) -> Result<ActorsPage> {
    type Bytes = Vec<u8>;
    type Reply = (Vec<(Bytes, Bytes)>, Vec<Bytes>, Option<u64>, u64, String, usize);

    let (plain, chunks, chunk, cursor, server, own_chunks) =
        parse::<Option<Reply>>(reply?)?.ok_or(Unreadable::Malformed)?;
    let plain = plain.into_iter().map(|(field, value)| actor_list::read_plain(field, &value));
    let mut actors = plain.collect::<Result<Vec<_>, _>>()?;
    let plain_count = actors.len();
    for chunk in &chunks {
        actors.extend(actor_list::read_chunk(chunk)?);
    }
    let next = chunk.map(|chunk| ActorsPosition {
        placed_since: layout.placed_since,
        chunk,
        cursor,
        server,
    });
    let is_first = start.placed_since != layout.placed_since;
    let has_only_chunks = is_first && plain_count == 0 && !chunks.is_empty();
    let chunk_count = has_only_chunks.then_some(own_chunks.max(1));
    Ok(ActorsPage { actors, plain_count, chunks, chunk_count, next })
}
