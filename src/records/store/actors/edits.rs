//! Changes who is counted in some records, without moving a value.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use serde::Serialize;
use tokio::time::Instant;

use super::RecordActors;
use crate::id::Id;
use crate::layouts::actor_list;
use crate::layouts::cells::Element;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::records::store::fence::{Changed, Fenced, MOVED, Pass};
use crate::redis::{Access, Call, Result, Script, Unreadable, parse, script};

static ACTORS_EDIT: LazyLock<Script> = script!("records/actors/edit");

/// This many take Redis a millisecond or two.
const EDITS_PER_CALL: usize = 64;

/// It is safe to repeat, and beside likes.
pub struct Edit<'a> {
    pub record: &'a RecordId,
    pub actor: &'a Id,
    /// `None` for all that the actor has.
    pub leaves: Option<Vec<Element>>,
    pub joins: Vec<Element>,
}

/// The argument of `lua/records/actors/edit.lua`.
#[derive(Serialize)]
struct EditArguments<'a> {
    records: Vec<(&'a Id, Vec<EditItems<'a>>)>,
    has_shared: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_seconds: Option<u32>,
}

pub type Damaged<'a> = Vec<(&'a RecordId, Unreadable)>;

type EditItems<'a> = (&'a Id, String, bool, Vec<u32>, Vec<u32>);

impl RecordActors {
    /// Returns the records that are damaged, whose edits may not all have been made.
    pub async fn edit<'a>(
        &self,
        lineage: &Arc<Lineage>,
        edits: &'a [Edit<'a>],
        deadline: Instant,
    ) -> Result<Damaged<'a>> {
        let mut lineage = Arc::clone(lineage);
        loop {
            let pass = Pass::of(&lineage);
            match self.try_edit(lineage.latest(), pass, Access::Write, edits, deadline).await? {
                Ok(damaged) => return Ok(damaged),
                Err(fenced) => fenced.wait(&self.registry, &mut lineage, deadline).await?,
            }
            for Edit { record, .. } in edits {
                lineage.latest().record_id(record.id.clone()).map_err(|_| MOVED)?;
            }
        }
    }

    /// As [`Self::edit`], but it ends at a fence.
    pub async fn try_edit<'a>(
        &self,
        layout: &Layout,
        pass: Pass<'_>,
        access: Access,
        edits: &'a [Edit<'a>],
        deadline: Instant,
    ) -> Result<Result<Damaged<'a>, Fenced>> {
        let redis = &self.context.redis;
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for of_record in edits.chunk_by(|a, b| a.record == b.record) {
            let slot = redis.slot(self.keys(layout, of_record[0].record).total());
            by_slot.entry(slot).or_default().extend(of_record);
        }
        let groups: Vec<_> = by_slot.values().flat_map(|all| all.chunks(EDITS_PER_CALL)).collect();
        let calls = groups.iter().map(|edits| self.edit_call(layout, pass, edits)).collect();

        let mut damaged = Vec::new();
        for (edits, reply) in groups.iter().zip(redis.run(access, calls, deadline).await) {
            let reply = reply?;
            if let Some(fenced) = Fenced::read(&reply) {
                return Ok(Err(fenced));
            }
            let results = by_record(edits).zip(parse::<Vec<bool>>(reply)?);
            let unread = results.filter(|(_, is_sound)| !is_sound);
            damaged.extend(unread.map(|(edits, _)| (edits[0].record, Unreadable::Malformed)));
        }
        damaged.dedup();
        Ok(Ok(damaged))
    }

    fn edit_call(&self, layout: &Layout, pass: Pass, edits: &[&Edit]) -> Call {
        let ttl_seconds = layout.definition.ttl_seconds;
        let mut arguments = EditArguments { records: Vec::new(), has_shared: false, ttl_seconds };
        let mut names = Vec::new();
        for edits in by_record(edits) {
            let keys = self.keys(layout, edits[0].record);
            names.push(keys.actors());
            names.extend(keys.short_lists().or(ttl_seconds.map(|_| keys.total().to_owned())));
            arguments.has_shared = keys.shares_total();
            arguments
                .records
                .push((&edits[0].record.id, edits.iter().map(|it| it.items()).collect()));
        }
        let slot = self.context.redis.slot(&names[0]);
        let changed =
            |it: &&Edit| Changed::Actor { record: it.record.id.clone(), actor: it.actor.clone() };
        let (names, changes) =
            (names.into_iter().map(Into::into), || edits.iter().map(changed).collect());
        pass.call(&self.context, &ACTORS_EDIT, slot, names.collect(), changes).packed(&arguments)
    }
}

impl Edit<'_> {
    fn items(&self) -> EditItems<'_> {
        let Self { actor, leaves, joins, .. } = self;
        let left = leaves.iter().flatten().map(|&element| element.into()).collect();
        let joined = joins.iter().map(|&element| element.into()).collect();
        (actor, actor_list::name(actor), leaves.is_none(), left, joined)
    }
}

fn by_record<'s, 'a>(edits: &'s [&'a Edit<'a>]) -> impl Iterator<Item = &'s [&'a Edit<'a>]> {
    edits.chunk_by(|a, b| a.record == b.record)
}
