//! Tells the rankings what has become of a record's ranked values.

use jiff::Timestamp;

use super::prepared::PreparedWrite;
use crate::layouts::cells::{Element, Part};
use crate::layouts::lineage::{Lineage, Ranking};
use crate::records::rankings::backlog::Backlog;
use crate::records::update::{Effect, Receipt, WriteResult};

pub fn after_write(backlog: &Backlog, prepared: &PreparedWrite, receipt: &Receipt) {
    match &receipt.result {
        WriteResult::Applied(applied) if !receipt.replayed => {
            for effect in &applied.effects {
                after_effect(backlog, prepared, effect);
            }
        }
        // This acknowledges an earlier try, whose reply nobody may have seen.
        WriteResult::Applied(_) | WriteResult::Unchanged(_) => {
            after_unseen_write(backlog, prepared)
        }
        _ => {}
    }
}

/// For a write that may have been applied, with values that no reply has shown.
pub fn after_unseen_write(backlog: &Backlog, prepared: &PreparedWrite) {
    let layout = prepared.lineage.latest();
    let id = &prepared.write.record.id;
    let changes = prepared.write.update.changes.iter();
    for change in changes.filter(|change| layout.is_ranked(change.element)) {
        let element = change.element;
        backlog.look_up(layout, Ranking { element, day: prepared.main_day() }, id);
        if prepared.ranks_slice(change) {
            backlog.look_up(layout, Ranking { element, day: prepared.following_day() }, id);
        }
    }
}

/// For values that have replaced the stored ones unseen.
pub fn after_load(backlog: &Backlog, prepared: &PreparedWrite, values: &[(Element, i64)]) {
    let layout = prepared.lineage.latest();
    for &(element, value) in values.iter().filter(|(element, _)| layout.is_ranked(*element)) {
        let ranking = Ranking { element, day: prepared.main_day() };
        backlog.add_candidate(layout, ranking, &prepared.write.record.id, value, i64::MAX);
    }
}

/// A deleted record must not keep others out of the lists that are still filling. In an earlier
/// day's list it does no harm, and it stays until a query meets it.
pub fn after_delete(backlog: &Backlog, lineage: &Lineage, now: Timestamp) {
    let layout = lineage.latest();
    let total = layout.definition.total.then_some(None);
    let today = lineage.zone().map(|zone| Some(zone.day_of(now)));
    for day in total.into_iter().chain(today) {
        for element in layout.ranked_elements(Part::of(day)) {
            backlog.request_review(layout, Ranking { element, day });
        }
    }
}

fn after_effect(backlog: &Backlog, prepared: &PreparedWrite, effect: &Effect) {
    let layout = prepared.lineage.latest();
    let &Effect { element, value, previous, .. } = effect;
    if !layout.is_ranked(element) {
        return;
    }
    let id = &prepared.write.record.id;
    backlog.add_candidate(
        layout,
        Ranking { element, day: prepared.main_day() },
        id,
        value,
        previous,
    );
    if let Some(slice_value) = effect.slice_value {
        let slice_previous = slice_value.saturating_add(previous.saturating_sub(value));
        let ranking = Ranking { element, day: prepared.following_day() };
        backlog.add_candidate(layout, ranking, id, slice_value, slice_previous);
    }
}
