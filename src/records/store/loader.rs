//! Stores many totals and slices whole, for an import. It takes a fraction of the writer's time,
//! because the values are encoded here and not in a script.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use redis::Value;
use serde::Serialize;
use tokio::time::Instant;

use super::fence::{Fenced, Pass};
use super::keys::{Annex, LayoutKeys};
use super::placement;
use super::placement::interface::{Place, Shape};
use super::prepared::{PreparedWrite, SHARE_WEIGHT};
use crate::layouts::cells::Element;
use crate::layouts::lineage::Lineage;
use crate::records::journal::agenda::Agendas;
use crate::records::journal::entry;
use crate::records::update::{Action, Change, Write};
use crate::redis::{
    Access, CALL_WEIGHT_MAX, Call, Context, DaySpan, Result, Script, Slot, StoreError, parse,
    read_wrong_day, script,
};

static RECORD_LOAD: LazyLock<Script> = script!("records/load");

/// The first argument of `lua/records/load.lua`.
#[derive(Serialize)]
struct LoadArguments<'a> {
    shapes: Vec<Shape>,
    shape_numbers: Vec<usize>,
    places: Vec<Place<'a>>,
    may_replace: Vec<bool>,
    entry_names: Option<Vec<String>>,
    has_links: bool,
    today: Option<DaySpan>,
}

/// A write that only sets values, all within their ranges.
struct Load {
    /// Its place among the caller's.
    position: usize,
    prepared: PreparedWrite,
    values: Vec<(Element, i64)>,
}

pub struct Loader {
    context: Context,
    agendas: Arc<Agendas>,
}

impl Loader {
    pub(super) fn new(context: &Context, agendas: &Arc<Agendas>) -> Self {
        Self { context: context.clone(), agendas: Arc::clone(agendas) }
    }

    /// Applies those of `writes` that need nothing of what is stored, and says for each whether it
    /// did. The others are for the writer. No two may be to the same total or slice.
    pub async fn load(
        &self,
        lineage: &Arc<Lineage>,
        writes: &[Write],
        deadline: Instant,
    ) -> Result<Vec<bool>> {
        self.agendas.let_drain_catch_up(lineage.latest(), deadline).await;
        let now = self.context.clock.now();
        let mut by_slot = BTreeMap::<Slot, Vec<Load>>::new();
        for (position, write) in writes.iter().enumerate() {
            if let Some(prepared) = PreparedWrite::new(&self.context, lineage, write.clone(), now)
                && let Some(values) = values_to_set(&prepared)
            {
                by_slot.entry(prepared.slot).or_default().push(Load { position, prepared, values });
            }
        }
        let layout = lineage.latest();
        let weight = placement::of(layout).write_weight()
            + if layout.has_links() { SHARE_WEIGHT } else { 0 };
        let loads_per_call = CALL_WEIGHT_MAX.div_ceil(weight);
        let groups: Vec<_> =
            by_slot.values().flat_map(|loads| loads.chunks(loads_per_call)).collect();
        let calls = groups.iter().map(|loads| call(&self.context, lineage, loads)).collect();
        let replies = self.context.redis.run(Access::Write, calls, deadline).await;
        for &slot in by_slot.keys() {
            self.agendas.note(layout, slot, layout.has_journal());
        }

        let mut is_applied = vec![false; writes.len()];
        for (loads, reply) in groups.into_iter().zip(replies) {
            for (load, is_stored) in loads.iter().zip(read_reply(reply?)?) {
                is_applied[load.position] = is_stored;
            }
        }
        Ok(is_applied)
    }
}

/// `None` for a write that does anything but set values within their ranges.
fn values_to_set(prepared: &PreparedWrite) -> Option<Vec<(Element, i64)>> {
    let layout = prepared.lineage.latest();
    let update = &prepared.write.update;
    let is_plain = prepared.write.idempotency_key.is_none()
        && prepared.outside_retention.is_none()
        && layout.definition.ttl_seconds.is_none()
        && update.actor.is_none()
        && update.expects.is_empty();
    if !is_plain || (update.changes.is_empty() && !update.replace) {
        return None;
    }
    let value_to_set = |&Change { element, action }| match action {
        Action::Set(value) if layout.cells(element, prepared.part)?.holds(value) => {
            Some((element, value))
        }
        _ => None,
    };
    update.changes.iter().map(value_to_set).collect()
}

fn call(context: &Context, lineage: &Lineage, loads: &[Load]) -> Call {
    let layout = lineage.latest();
    let placement = placement::of(layout);
    let first = &loads[0].prepared;
    let mut arguments = LoadArguments {
        shapes: Vec::new(),
        shape_numbers: Vec::new(),
        places: Vec::new(),
        may_replace: Vec::new(),
        entry_names: None,
        has_links: layout.has_links(),
        today: lineage.zone().zip(first.today).map(|(zone, today)| DaySpan::new(zone, today)),
    };
    let mut shape_numbers = BTreeMap::new();
    let mut keys = Vec::new();
    let mut bodies = Vec::new();
    for Load { prepared, values, .. } in loads {
        let day = prepared.main_day();
        let shape_number = shape_numbers.entry(day).or_insert_with(|| {
            arguments.shapes.push(placement.shape(layout, day));
            arguments.shapes.len()
        });
        let has_every_value = values.len() == layout.elements(prepared.part).count();
        arguments.shape_numbers.push(*shape_number);
        arguments.places.push(prepared.place());
        arguments.may_replace.push(has_every_value || prepared.write.update.replace);
        keys.push(prepared.keys.values(day));
        bodies.push(placement.encode_body(layout, prepared.part, values));
    }
    if layout.has_links() {
        keys.extend(loads.iter().map(|load| load.prepared.keys.annex(Annex::Links)));
    }
    if layout.has_journal() {
        let journal_keys = LayoutKeys::new(&context.namespace, layout.name());
        keys.push(journal_keys.journal(context.redis.tag(first.slot)));
        let name = |Load { prepared, .. }: &Load| {
            entry::name_for_part(prepared.main_day(), &prepared.write.record.id)
        };
        arguments.entry_names = Some(loads.iter().map(name).collect());
    }
    let keys = keys.into_iter().map(Into::into).collect();
    let changes = || loads.iter().flat_map(|load| load.prepared.changed()).collect();
    Pass::of(lineage)
        .call(context, &RECORD_LOAD, first.slot, keys, changes)
        .packed(&arguments)
        .arg(bodies)
}

fn read_reply(reply: Value) -> Result<Vec<bool>> {
    if read_wrong_day(&reply).is_some() || Fenced::read(&reply).is_some() {
        return Ok(Vec::new());
    }
    parse(reply).map_err(StoreError::outcome_unknown)
}
