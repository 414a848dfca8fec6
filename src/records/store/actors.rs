//! The actors of records. Nothing here moves a value: a like that counts is a write.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::hash_page::{FIELDS_PER_PAGE, HashPage, HashPosition};
use super::{placement, report};
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::cells::Element;
use crate::layouts::codec;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::redis::{
    Access, Cause, Context, Result, Script, Unreadable, Workload, isolate_damage, parse, script,
};

static RECORD_ADD_ACTORS: LazyLock<Script> = script!("records/add_actors");
static RECORD_REMOVE_ACTOR: LazyLock<Script> = script!("records/remove_actor");

/// Pages that a listing of one field reads at most, however few of their actors are its members.
const PAGES_PER_LISTING_MAX: usize = 32;

/// Some of a record's actors, each with their memberships. One may come again on another page.
pub struct ActorsPage {
    pub actors: Vec<(Id, Vec<Element>)>,
    /// `None` after the last page.
    pub next: Option<HashPosition>,
}

/// Some of the actors who are counted in one element.
pub struct Members {
    pub actors: Vec<Id>,
    /// `None` after the last page.
    pub next: Option<HashPosition>,
}

/// The argument of `lua/records/add_actors.lua`.
#[derive(Serialize)]
struct AddArguments<'a> {
    memberships: &'a [(&'a Id, u32)],
    rivals: BTreeMap<u32, Vec<u32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: Option<u32>,
}

pub struct RecordActors {
    context: Context,
}

impl RecordActors {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone() }
    }

    /// For each record, the elements in which `actor` is a member. A damaged record fails alone.
    pub async fn memberships(
        &self,
        lineage: &Lineage,
        records: &[RecordId],
        actor: &Id,
        deadline: Instant,
    ) -> Result<Vec<Result<Vec<Element>>>> {
        let redis = &self.context.redis;
        let workload = Workload::reading(records.len());
        let _admission = redis.admit(workload, records.len())?;
        let calls = records.iter().map(|record| {
            let key = self.key(lineage.latest(), record);
            redis.command("HGET", &key).arg(actor.as_str()).channel(workload.read_channel())
        });
        let replies = redis.run(Access::ReplicaRead, calls.collect(), deadline).await;

        let mut memberships = Vec::with_capacity(records.len());
        for (record, reply) in records.iter().zip(replies) {
            let elements = isolate_damage(reply.map_err(Into::into).and_then(read_entries))?;
            memberships.push(elements.map_err(|cause| report::unreadable(lineage, record, &cause)));
        }
        Ok(memberships)
    }

    /// The page at each record's position.
    pub async fn pages(
        &self,
        layout: &Layout,
        positions: &[(RecordId, HashPosition)],
        deadline: Instant,
    ) -> Vec<Result<ActorsPage>> {
        let redis = &self.context.redis;
        let calls = positions.iter().map(|(record, position)| {
            position.ask(redis, &self.key(layout, record), FIELDS_PER_PAGE)
        });
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;
        replies.into_iter().map(|reply| read_page(reply?)).collect()
    }

    /// About `limit` of the actors who are counted in `element`, from `start` on.
    pub async fn members(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        element: Element,
        start: HashPosition,
        limit: usize,
        pace: Pace,
    ) -> Result<Members> {
        let redis = &self.context.redis;
        let key = self.key(lineage.latest(), record);
        let mut members = Members { actors: Vec::new(), next: Some(start) };
        for _ in 0..PAGES_PER_LISTING_MAX {
            let wanted = limit.saturating_sub(members.actors.len());
            let Some(position) = members.next.as_ref().filter(|_| wanted > 0) else { break };
            let call = position.ask(redis, &key, wanted.min(FIELDS_PER_PAGE));
            let reply = redis.call(Access::Read, call, pace.next_deadline()).await;
            let page = isolate_damage(reply.map_err(Into::into).and_then(read_page))?;
            let page = page.map_err(|cause| report::unreadable(lineage, record, &cause))?;
            let counted = page.actors.into_iter().filter(|(_, of)| of.contains(&element));
            members.actors.extend(counted.map(|(actor, _)| actor));
            members.next = page.next;
        }
        Ok(members)
    }

    /// Adds memberships, in one script call for each list. It is safe to repeat, and beside likes.
    pub async fn add(
        &self,
        layout: &Layout,
        lists: &[(&RecordId, Vec<(&Id, u32)>)],
        deadline: Instant,
    ) -> Vec<Result<()>> {
        let redis = &self.context.redis;
        let ttl_seconds = layout.definition.ttl_seconds;
        let calls = lists.iter().map(|(record, memberships)| {
            let keys = placement::record_keys(&self.context.namespace, layout, record);
            let call = redis.script(&RECORD_ADD_ACTORS, &[keys.total(), &keys.actors()]);
            let mut rivals = BTreeMap::new();
            for &(_, element) in memberships {
                let of_element = || layout.rivals(element.into()).map(u32::from).collect();
                rivals.entry(element).or_insert_with(of_element);
            }
            call.packed(&AddArguments { memberships, rivals, ttl_seconds })
        });
        let replies = redis.run(Access::Write, calls.collect(), deadline).await;
        let results = replies.into_iter().map(|reply| match parse::<String>(reply?)?.as_str() {
            "added" => Ok(()),
            "malformed" => Err(Unreadable::Malformed.into()),
            _ => Err(Cause::UnexpectedReply.into()),
        });
        results.collect()
    }

    /// Removes an actor whose memberships are all of dropped fields, and so count in no value.
    /// It does nothing if they are no longer exactly `dropped`.
    pub async fn remove_actor(
        &self,
        layout: &Layout,
        record: &RecordId,
        actor: &Id,
        dropped: &[Element],
        deadline: Instant,
    ) -> Result<()> {
        let redis = &self.context.redis;
        let entries: Vec<u8> =
            dropped.iter().flat_map(|&element| u32::from(element).to_be_bytes()).collect();
        let call = redis.script(&RECORD_REMOVE_ACTOR, &[self.key(layout, record)]);
        redis.call(Access::Write, call.arg(actor.as_str()).arg(entries), deadline).await?;
        Ok(())
    }

    fn key(&self, layout: &Layout, record: &RecordId) -> String {
        placement::record_keys(&self.context.namespace, layout, record).actors()
    }
}

fn read_entries(reply: Value) -> Result<Vec<Element>> {
    let entries: Option<Vec<u8>> = parse(reply)?;
    Ok(codec::memberships(&entries.unwrap_or_default())?)
}

fn read_page(reply: Value) -> Result<ActorsPage> {
    let HashPage { fields, next, .. } = HashPage::parse(reply)?;
    let mut actors = Vec::with_capacity(fields.len());
    for (actor, entries) in fields {
        let actor = String::from_utf8(actor).ok().and_then(|actor| Id::new(actor).ok());
        actors.push((actor.ok_or(Unreadable::Malformed)?, codec::memberships(&entries)?));
    }
    Ok(ActorsPage { actors, next })
}
