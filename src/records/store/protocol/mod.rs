//! Turns the writes that share a call into that call, and its reply into their answers.

pub mod answer;
pub mod fast_increment;
pub mod plan;

use std::borrow::Cow;
use std::cmp::Ordering;
use std::mem;
use std::sync::{Arc, LazyLock};

use redis::Value;
use serde::Serialize;

use self::answer::WriteAnswer;
use self::fast_increment::FastIncrement;
use self::plan::WritePlans;
use super::capped::Capped;
use super::fence::{Changed, Fenced, Pass};
use super::keys::{Annex, LayoutKeys};
use super::placement::interface::{Container, Place};
use super::prepared::PreparedWrite;
use super::{placement, report};
use crate::layouts::actor_list;
use crate::records::journal::agenda::Agendas;
use crate::records::journal::entry;
use crate::redis::{BatchScript, Call, Context, DaySpan, Script, Slot, read_wrong_day, script};

static RECORD_UPDATE: LazyLock<Script> = script!("records/update");

const ITEMS_PER_STEP: usize = 4;

pub struct UpdateScript {
    pub context: Context,
    pub capped: Arc<Capped>,
    pub agendas: Arc<Agendas>,
}

impl UpdateScript {
    /// Adds the keys that a journal's entries need. Returns the entries' names, and the lists for
    /// `lua/records/floors.lua` if it has any.
    fn add_journal(
        &self,
        writes: &[PreparedWrite],
        arguments: &mut Arguments,
    ) -> (Vec<Option<String>>, Option<Vec<Option<usize>>>) {
        let PreparedWrite { lineage, slot, .. } = &writes[0];
        let layout = lineage.latest();
        let keys = LayoutKeys::new(&self.context.namespace, layout.name());
        let tag = self.context.redis.tag(*slot);
        let mut lists = Vec::new();
        if tag.is_none() && layout.definition.changes.is_none() {
            for fast in &arguments.fast_plans {
                for ranking in fast.as_ref().map_or(&[None, None], |fast| &fast.raised_rankings) {
                    lists.push(ranking.as_ref().map(|ranking| {
                        arguments.keys.push(keys.ranking(ranking).into());
                        arguments.keys.len()
                    }));
                }
            }
        }
        arguments.keys.push(keys.journal(tag).into());
        let names = steps(writes).map(|step| entry::name_for_write(&step[0])).collect();
        (names, lists.iter().any(Option::is_some).then_some(lists))
    }

    /// Adds the key of a delivery's receipts, and returns the argument of `lua/records/receipts.lua`.
    fn add_receipts(
        &self,
        writes: &[PreparedWrite],
        arguments: &mut Arguments,
    ) -> Option<(usize, i64, Vec<String>)> {
        let in_time_until = writes[0].write.update.delivery?.in_time_until;
        arguments.keys.push(receipts_key(&self.context, &writes[0])?.into());
        let name = |step: &[PreparedWrite]| {
            entry::name_for_part(step[0].main_day(), &step[0].write.record.id)
        };
        Some((
            arguments.keys.len(),
            in_time_until.as_millisecond(),
            steps(writes).map(name).collect(),
        ))
    }

    /// For a call that may have been applied.
    fn note_call(&self, writes: &[PreparedWrite]) {
        let PreparedWrite { lineage, slot, .. } = &writes[0];
        self.agendas.note(lineage.latest(), *slot, has_entries(writes));
    }
}

impl BatchScript for UpdateScript {
    type Operation = PreparedWrite;
    type Answer = WriteAnswer;

    fn slot(write: &PreparedWrite) -> Slot {
        write.slot
    }

    fn order(first: &PreparedWrite, second: &PreparedWrite) -> Ordering {
        fn rank(prepared: &PreparedWrite) -> impl Ord {
            let write = &prepared.write;
            let call = (
                prepared.slot,
                Arc::as_ptr(&prepared.lineage),
                prepared.today,
                &write.update.delivery,
            );
            (call, &write.record, &write.update)
        }
        rank(first).cmp(&rank(second))
    }

    fn can_share(first: &PreparedWrite, second: &PreparedWrite) -> bool {
        first.slot == second.slot
            && Arc::ptr_eq(&first.lineage, &second.lineage)
            && first.today == second.today
            && first.write.update.delivery == second.write.update.delivery
    }

    fn weight(prepared: &PreparedWrite) -> usize {
        prepared.weight()
    }

    fn call(&self, writes: &[PreparedWrite]) -> Call {
        let mut arguments = Arguments::for_writes(writes.len());
        for step in steps(writes) {
            arguments.add_step(step);
        }
        let PreparedWrite { slot, lineage, today, .. } = &writes[0];
        let today = lineage.zone().zip(*today).map(|(zone, today)| DaySpan::new(zone, today));
        let receipts = self.add_receipts(writes, &mut arguments);
        let (entry_names, lists) =
            has_entries(writes).then(|| self.add_journal(writes, &mut arguments)).unzip();
        let changes = || {
            let key =
                receipts_key(&self.context, &writes[0]).filter(|_| self.context.redis.is_sharded());
            writes
                .iter()
                .flat_map(PreparedWrite::changed)
                .chain(key.map(Changed::Receipts))
                .collect()
        };
        let mut call = Pass::of(lineage)
            .call(&self.context, &RECORD_UPDATE, *slot, mem::take(&mut arguments.keys), changes)
            .unrolled(&arguments.steps)
            .packed(&arguments.plans)
            .arg(fast_fetch(writes, &arguments))
            .unrolled(&today.map(DaySpan::bounds))
            .unrolled(&entry_names)
            .unrolled(&receipts);
        for fast in &arguments.fast_plans {
            call = call
                .unrolled(&fast.as_ref().map(|fast| &fast.cell))
                .unrolled(&fast.as_ref().and_then(|fast| fast.slice_cell.as_ref()));
        }
        if let Some(lists) = lists {
            call = call.unrolled(&lists);
        }
        call.optional_keys(arguments.optional_keys)
    }

    fn answers(&self, writes: &[PreparedWrite], reply: Value) -> Option<Vec<WriteAnswer>> {
        if let Some(now) = read_wrong_day(&reply) {
            return Some(writes.iter().map(|_| WriteAnswer::WrongDay { now }).collect());
        }
        if let Some(fenced) = Fenced::read(&reply) {
            return Some(writes.iter().map(|_| WriteAnswer::Fenced(fenced)).collect());
        }
        self.note_call(writes);
        let mut answers = Vec::with_capacity(writes.len());
        for (step, reply) in steps(writes).zip(reply.into_sequence().ok()?) {
            answer::read_step(step, reply, &mut answers)?;
        }
        for (prepared, answer) in writes.iter().zip(&answers) {
            if let WriteAnswer::Done(receipt) = answer
                && !receipt.replayed
            {
                report::write_result(&self.capped, &prepared.write.record.id, &receipt.result);
            }
        }
        Some(answers)
    }

    fn note_unknown_outcome(&self, writes: &[PreparedWrite]) {
        self.note_call(writes);
    }
}

/// The runs of equal writes to one record, which the script applies as their sum.
fn steps(writes: &[PreparedWrite]) -> impl Iterator<Item = &[PreparedWrite]> {
    writes.chunk_by(PreparedWrite::adds_up_with)
}

fn receipts_key(context: &Context, prepared: &PreparedWrite) -> Option<String> {
    let keys = LayoutKeys::new(&context.namespace, prepared.lineage.latest().name());
    Some(keys.receipts(prepared.write.update.delivery?.batch, context.redis.tag(prepared.slot)))
}

fn has_entries(writes: &[PreparedWrite]) -> bool {
    writes.iter().any(|prepared| prepared.entry.is_some())
}

/// The command with which the fast path reads.
fn fast_fetch(writes: &[PreparedWrite], arguments: &Arguments) -> &'static str {
    let all_fast = arguments.fast_plans.iter().all(Option::is_some);
    match placement::of(writes[0].lineage.latest()).container() {
        Container::Bucket => "HMGET",
        Container::String if all_fast && !has_a_record_twice(writes) => "MGET",
        Container::String => "GET",
    }
}

fn has_a_record_twice(writes: &[PreparedWrite]) -> bool {
    let mut records: Vec<_> = steps(writes).map(|step| &step[0].write.record).collect();
    records.sort_unstable();
    records.windows(2).any(|pair| pair[0] == pair[1])
}

/// Plans and keys are numbered from 1 here, as Lua counts.
struct Arguments<'a> {
    keys: Vec<Cow<'a, str>>,
    /// Positions in `keys`, from 0.
    optional_keys: Vec<usize>,
    /// Four items for each step. One flat list costs Lua far less than a table for each.
    steps: Vec<StepItem<'a>>,
    /// One for each plan.
    fast_plans: Vec<Option<FastIncrement>>,
    plans: WritePlans<'a>,
    /// For each plan, the write that it was made for.
    planned: Vec<&'a PreparedWrite>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum StepItem<'a> {
    Number(usize),
    Place(Place<'a>),
}

impl<'a> Arguments<'a> {
    fn for_writes(count: usize) -> Self {
        Self {
            keys: Vec::with_capacity(2 * count),
            optional_keys: Vec::new(),
            steps: Vec::with_capacity(ITEMS_PER_STEP * count),
            fast_plans: Vec::new(),
            plans: WritePlans::default(),
            planned: Vec::new(),
        }
    }

    fn add_step(&mut self, step: &'a [PreparedWrite]) {
        let prepared = &step[0];
        let plan_number = self.plan_number(prepared);
        let first_key = self.keys.len() + 1;
        self.steps.extend([plan_number, step.len(), first_key].map(StepItem::Number));
        self.steps.push(StepItem::Place(prepared.place()));
        if let Some(actor) = &prepared.write.update.actor {
            let names = (&prepared.write.record.id, actor, actor_list::name(actor));
            self.plans.actors.insert(self.steps.len() / ITEMS_PER_STEP, names);
        }
        self.add_keys(prepared);
    }

    fn plan_number(&mut self, prepared: &'a PreparedWrite) -> usize {
        if let Some(position) = self.planned.iter().rposition(|other| other.has_plan_of(prepared)) {
            return position + 1;
        }
        self.plans.add(prepared);
        self.planned.push(prepared);
        self.fast_plans.push(FastIncrement::new(prepared));
        self.planned.len()
    }

    fn add_keys(&mut self, prepared: &'a PreparedWrite) {
        let keys = &prepared.keys;
        self.keys.push(match prepared.main_day() {
            Some(day) => keys.slice(day).into(),
            None => keys.total().into(),
        });
        if let Some(day) = prepared.following_day() {
            self.keys.push(keys.slice(day).into());
        }
        if plan::uses_actors(prepared) {
            if prepared.write.update.actor.is_none() {
                self.optional_keys.push(self.keys.len());
            }
            self.keys.push(keys.actors().into());
        }
        if prepared.write.update.actor.is_some() {
            self.keys.extend(keys.short_lists().map(Cow::from));
        }
        if let Some(idempotency_key) = prepared.write.idempotency_key {
            self.keys.push(keys.marker(idempotency_key.key).into());
        }
        if prepared.is_shared {
            self.keys.push(keys.annex(Annex::Links).into());
        }
        self.keys.extend(prepared.viewer.iter().flat_map(|viewer| &viewer.keys).map(Cow::from));
    }
}
