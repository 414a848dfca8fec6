//! A write with its day and keys worked out.

use std::sync::Arc;

use jiff::Timestamp;

use super::fence::Changed;
use super::keys::RecordKeys;
use super::placement;
use super::placement::interface::Place;
use super::upgrader::ValuesKey;
use super::viewers::{self, Viewer};
use crate::bounds::EVENT_LEAD_MAX;
use crate::calendar::Day;
use crate::layouts::cells::Part;
use crate::layouts::counting::Once;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::{Lineage, Retention};
use crate::records::journal::entry::{self, Ranked};
use crate::records::update::{Action, Change, Target, Update, Write};
use crate::redis::{Context, Slot};

/// Added for a write that parents must hear of, so that a full call of votes takes a few milliseconds.
pub const SHARE_WEIGHT: usize = 2;

pub struct PreparedWrite {
    pub lineage: Arc<Lineage>,
    pub write: Write,
    pub keys: RecordKeys,
    pub slot: Slot,
    /// The part that the changes apply to.
    pub part: Part,
    /// The day of that part, or of the slice that follows a total, if there is either.
    pub day: Option<Day>,
    /// The day that it was taken to be, if the layout has days. The script confirms it.
    pub today: Option<Day>,
    /// Why the write's day is refused. The write goes to Redis all the same: the script may find
    /// that today is another day, or that this repeats a write that was accepted earlier.
    pub outside_retention: Option<String>,
    /// What its entry in the journal says of the ranked values, if it needs an entry.
    pub entry: Option<Ranked>,
    /// Whether the record's parents have to hear of it, if it has any.
    pub is_shared: bool,
    /// For an actor who joins a choice: the changes that would take back its other values.
    pub rivals: Vec<Change>,
    pub viewer: Option<Box<Viewer>>,
}

impl PreparedWrite {
    /// `None` if one of the write's fields has been dropped.
    pub fn new(
        context: &Context,
        lineage: &Arc<Lineage>,
        write: Write,
        now: Timestamp,
    ) -> Option<Self> {
        let layout = lineage.latest();
        let update = &write.update;
        let part = match update.target {
            Target::Slice(_) => Part::Slice,
            _ => layout.main_part(),
        };
        if update.elements().any(|element| layout.cells(element, part).is_none()) {
            return None;
        }
        let today = lineage.zone().map(|zone| zone.day_of(now));
        let rivals = update.joined().into_iter().flat_map(|element| layout.rivals(element));
        let rivals: Vec<_> =
            rivals.map(|element| Change { element, action: Action::Add(-1) }).collect();
        let changes = || update.changes.iter().chain(&rivals);
        let (event_day, outside_retention) = match day_of(lineage, update, now, today) {
            Ok(day) => (day, None),
            Err(cause) => (None, Some(cause)),
        };
        let has_day = part == Part::Slice || changes().any(|change| moves_slice(layout, change));
        let is_shared =
            layout.has_links() && changes().any(|change| layout.is_shared(change.element));
        let entry = entry::needed_for(layout, changes(), update.replace, is_shared);
        let keys = placement::record_keys(&context.namespace, layout, &write.record);
        let mut prepared = Self {
            lineage: Arc::clone(lineage),
            slot: context.redis.slot(keys.total()),
            day: event_day.filter(|_| has_day),
            viewer: None,
            write,
            keys,
            part,
            today,
            outside_retention,
            entry,
            is_shared,
            rivals,
        };
        prepared.viewer = Viewer::new(&prepared, event_day).map(Box::new);
        Some(prepared)
    }

    pub fn place(&self) -> Place<'_> {
        placement::of(self.lineage.latest()).place(&self.write.record)
    }

    /// Redis's work for the write, where that of an increment to a key of its own is 1.
    pub fn weight(&self) -> usize {
        let extra = placement::of(self.lineage.latest()).write_weight() - 1;
        let share = if self.is_shared { SHARE_WEIGHT } else { 0 };
        self.write.update.weight() + self.rivals.len() / 4 + extra + share
    }

    /// The day of the key that the changes apply to, which a total does not have.
    pub fn main_day(&self) -> Option<Day> {
        self.day.filter(|_| self.part == Part::Slice)
    }

    /// The day of the slice that moves along with the total, if one does.
    pub fn following_day(&self) -> Option<Day> {
        self.day.filter(|_| self.part == Part::Total)
    }

    /// Whether the slice that follows the total is of a day before `daily` was added.
    pub fn is_day_unknown(&self) -> bool {
        let days = self.following_day().zip(self.today).filter(|(day, today)| day < today);
        days.is_some_and(|(day, today)| self.lineage.retention(day, today) == Retention::Untracked)
    }

    /// The key that the changes apply to, and then the slice that follows it, if any.
    pub fn values_keys(&self) -> Vec<ValuesKey> {
        let key = |day| ValuesKey { name: self.keys.values(day), day };
        let following = self.following_day().map(|day| key(Some(day)));
        [key(self.main_day())].into_iter().chain(following).collect()
    }

    /// All that it may change.
    pub fn changed(&self) -> Vec<Changed> {
        let Write { record, update, idempotency_key } = &self.write;
        let id = || record.id.clone();
        let days = [self.main_day()].into_iter().chain(self.following_day().map(Some));
        let mut changed: Vec<_> =
            days.map(|day| Changed::Part(id(), day.map(Day::number))).collect();
        changed.extend(update.actor.clone().map(|actor| Changed::Actor { record: id(), actor }));
        changed.extend(idempotency_key.map(|key| Changed::marker(record, &self.keys, key)));
        if let Some(viewer) = &self.viewer {
            let suffixes = viewer.keys.iter().map(|key| self.keys.suffix_of(key));
            changed.extend(suffixes.map(|suffix| Changed::Viewer {
                record: id(),
                suffix,
                hash: viewer.hash(),
            }));
        }
        changed
    }

    /// Whether the script would do the same for both, each on its own record and for its own actor.
    pub fn has_plan_of(&self, other: &Self) -> bool {
        let ours = &self.write.update;
        let theirs = &other.write.update;
        // A marker holds the digest of its request, which covers the actor and the very time.
        let same_digest = self.write.idempotency_key.is_none()
            || (ours.target == theirs.target && ours.actor == theirs.actor);
        ours.changes == theirs.changes
            && ours.expects == theirs.expects
            && ours.replace == theirs.replace
            && ours.actor.is_some() == theirs.actor.is_some()
            && ours.viewer.is_none()
            && theirs.viewer.is_none()
            && self.write.idempotency_key == other.write.idempotency_key
            && self.part == other.part
            && self.day == other.day
            && self.outside_retention.is_some() == other.outside_retention.is_some()
            && same_digest
    }

    /// Whether it only adds, with no condition.
    pub fn only_adds(&self) -> bool {
        let update = &self.write.update;
        self.write.idempotency_key.is_none()
            && self.outside_retention.is_none()
            && update.actor.is_none()
            && update.viewer.is_none()
            && update.expects.is_empty()
            && !update.replace
            && update.changes.iter().all(|change| matches!(change.action, Action::Add(_)))
    }

    /// Whether `next` repeats this one, so that the two can be applied as their sum.
    pub fn adds_up_with(&self, next: &Self) -> bool {
        self.write.record == next.write.record && self.has_plan_of(next) && self.only_adds()
    }
}

/// The day that the update's target means, if the layout has days. The error says why it cannot be written.
fn day_of(
    lineage: &Lineage,
    update: &Update,
    now: Timestamp,
    today: Option<Day>,
) -> Result<Option<Day>, String> {
    let target = update.target;
    if let Target::At(time) = target
        && time > now + EVENT_LEAD_MAX
    {
        return Err(format!("`at` is {time}, over five minutes ahead of {now:.0}"));
    }
    let Some((zone, today)) = lineage.zone().zip(today) else { return Ok(None) };
    let day = match target {
        Target::Total => return Ok(None),
        Target::Now => return Ok(Some(today)),
        Target::At(time) => zone.day_of(time),
        Target::Slice(day) if day <= zone.day_of(now + EVENT_LEAD_MAX) => day,
        Target::Slice(day) => return Err(format!("{day} has not begun in {}", zone.name())),
    };
    if day + 1 < today
        && let Some((field, ..)) =
            viewers::counted_once(lineage.latest(), update).find(|&(_, once, _)| once == Once::Day)
    {
        let name = &field.name;
        return Err(format!(
            "`{name}` counts once a day, and the viewers of {day} are no longer kept"
        ));
    }
    match lineage.retention(day, today) {
        Retention::Gone => Err(format!("{day} in {} is no longer kept", zone.name())),
        Retention::Kept | Retention::Untracked => Ok(Some(day)),
    }
}

/// Setting a value is a correction, and leaves the slices alone.
pub fn moves_slice(layout: &Layout, change: &Change) -> bool {
    matches!(change.action, Action::Add(_))
        && layout.numbered(change.element.field).is_some_and(|field| field.has_history)
}
