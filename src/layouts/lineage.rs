//! All the registered versions of one layout, and what they say about which days are kept.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cells::Element;
use super::compatibility;
use super::definition::{Definition, DefinitionError, Place};
use super::layout::Layout;
use super::parents::ParentId;
use crate::bounds::{EVENT_LEAD_MAX, REGISTRY_LAG_MAX};
use crate::calendar::{Day, Zone};

#[derive(Clone, Debug)]
pub struct Version {
    pub layout: Arc<Layout>,
    pub registered_at: Timestamp,
    /// When `migrate` finished bringing every stored value up to this version.
    pub swept_at: Option<Timestamp>,
}

/// There is at least one version, and the oldest comes first.
#[derive(Clone, Debug)]
pub struct Lineage {
    versions: Vec<Version>,
    /// How often writers have had to catch up with the registry since the latest version came.
    pub step: u32,
    /// From the start of a move until only one placement has keys.
    pub moving: Option<Moving>,
}

/// Orders all that a writer has to know of: the versions, and the steps within each. A fence in Redis
/// turns away a writer whose turn is lower.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Turn(pub u64);

impl Turn {
    /// Lua's numbers stay exact for half a billion versions.
    const STEP_BITS: u32 = 24;

    pub fn new(version: u32, step: u32) -> Self {
        Self(u64::from(version) << Self::STEP_BITS | u64::from(step))
    }

    pub fn version(self) -> u32 {
        (self.0 >> Self::STEP_BITS) as u32
    }

    pub fn step(self) -> u32 {
        (self.0 % (1 << Self::STEP_BITS)) as u32
    }
}

/// The claim of one `migrate` on a layout.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moving {
    /// The turn at which it began, which no other claim has.
    pub claim: u64,
    /// It grows for as long as that `migrate` lives.
    pub heartbeat: u64,
    /// Whether writers note their changes, since records are being copied.
    pub is_copying: bool,
}

pub struct FeedStart {
    /// Of the version that added the feed.
    pub fingerprint: u32,
    /// From then on, only a stalled process writes by a version without it.
    pub at: Timestamp,
}

/// What a missing slice means.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    /// Nothing changed that day.
    Kept,
    /// The day came before `daily` was added, so nobody knows.
    Untracked,
    /// The slice may have expired.
    Gone,
}

impl Lineage {
    /// Adds a version to `earlier`, or starts a lineage with it.
    pub fn extend(
        earlier: Option<Self>,
        definition: Definition,
        registered_at: Timestamp,
    ) -> Result<Self, DefinitionError> {
        let moving = earlier.as_ref().and_then(|earlier| earlier.moving);
        let moving = moving.map(|moving| Moving { is_copying: false, ..moving });
        let mut versions = earlier.map(|earlier| earlier.versions).unwrap_or_default();
        let previous = versions.last().map(|last| last.layout.as_ref());
        let layout = Arc::new(Layout::new(definition, previous)?);
        if versions.iter().any(|version| version.layout.fingerprint == layout.fingerprint) {
            let cause = "its fingerprint is that of an earlier version: reorder two fields";
            return Err(Place::Member("version").error(cause));
        }
        for earlier in &versions {
            compatibility::check_parent_names(&earlier.layout, &layout)?;
        }
        versions.push(Version { layout, registered_at, swept_at: None });
        Ok(Self { versions, step: 0, moving })
    }

    /// Records that `migrate` has finished for a version. The earliest time is kept.
    pub fn mark_swept(&mut self, fingerprint: u32, at: Timestamp) {
        let swept =
            self.versions.iter_mut().find(|version| version.layout.fingerprint == fingerprint);
        if let Some(version) = swept {
            version.swept_at.get_or_insert(at);
        }
    }

    pub fn versions(&self) -> &[Version] {
        &self.versions
    }

    pub fn layouts(&self) -> impl DoubleEndedIterator<Item = &Arc<Layout>> {
        self.versions.iter().map(|version| &version.layout)
    }

    /// The versions that keys of the present placement can be of.
    pub fn placed_layouts(&self) -> impl DoubleEndedIterator<Item = &Arc<Layout>> {
        let versions = &self.versions[self.latest().placed_since as usize - 1..];
        versions.iter().map(|version| &version.layout)
    }

    pub fn is_placed_as(&self, other: &Self) -> bool {
        self.latest().placed_since == other.latest().placed_since
    }

    pub fn turn(&self) -> Turn {
        Turn::new(self.latest().definition.version, self.step)
    }

    /// The claim for which writers note their changes, if there is one.
    pub fn copying_claim(&self) -> Option<u64> {
        self.moving.filter(|moving| moving.is_copying).map(|moving| moving.claim)
    }

    pub fn newest(&self) -> &Version {
        &self.versions[self.versions.len() - 1]
    }

    pub fn latest(&self) -> &Arc<Layout> {
        &self.newest().layout
    }

    pub fn by_fingerprint(&self, fingerprint: u32) -> Option<&Arc<Layout>> {
        self.layouts().rev().find(|layout| layout.fingerprint == fingerprint)
    }

    pub fn by_version(&self, number: u32) -> Option<&Arc<Layout>> {
        Some(&self.versions.get((number as usize).checked_sub(1)?)?.layout)
    }

    /// Whether this lineage is `other`, or `other` with more versions.
    pub fn continues(&self, other: &Self) -> bool {
        self.by_fingerprint(other.latest().fingerprint).is_some()
    }

    pub fn zone(&self) -> Option<&Zone> {
        self.latest().definition.daily.as_ref().map(|daily| &daily.zone)
    }

    /// Every day that can have a slice at `now`, under any version.
    pub fn possible_days(&self, now: Timestamp) -> Vec<Day> {
        let longest = self.layouts().filter_map(|layout| keep_days(layout)).max();
        let Some(longest) = longest else { return Vec::new() };
        let Some(zone) = self.zone() else { return Vec::new() };
        let today = zone.day_of(now);
        (today - longest).through(today + 1).collect()
    }

    /// What it means if `day` has no slice.
    ///
    /// A slice expires by the version that last wrote it. A longer `keep_days` therefore covers an
    /// earlier day only if `migrate` reached that day's slices while they were all still there.
    pub fn retention(&self, day: Day, today: Day) -> Retention {
        let Some(daily) = &self.latest().definition.daily else { return Retention::Gone };
        if day + daily.keep_days <= today {
            return Retention::Gone;
        }
        let mut retention = Retention::Kept;
        for successor in 1..self.versions.len() {
            let version = &self.versions[successor - 1];
            let later = &self.versions[successor..];
            match retention_under(version, later, &daily.zone, day, today) {
                Retention::Gone => return Retention::Gone,
                Retention::Untracked => retention = Retention::Untracked,
                Retention::Kept => {}
            }
        }
        retention
    }

    /// The version since which the layout has had its feed without a break, if it has one.
    pub fn feed_start(&self) -> Option<FeedStart> {
        let has_feed = |version: &&Version| version.layout.definition.changes.is_some();
        let first = self.versions.iter().rev().take_while(has_feed).last()?;
        Some(FeedStart { fingerprint: first.layout.fingerprint, at: self.known_to_all_at(first) })
    }

    /// The versions by which a record may still add to its parents: those that have served since
    /// `migrate` last finished.
    pub fn linked_versions(&self) -> impl Iterator<Item = &Arc<Layout>> {
        let start = self.versions.iter().rposition(|version| version.swept_at.is_some());
        let since = &self.versions[start.unwrap_or(0)..];
        let replaced = since.windows(2).filter(|pair| ever_served(&pair[0], &pair[1..]));
        replaced.map(|pair| &pair[0].layout).chain([self.latest()])
    }

    /// The values of `parent` that this layout's records may add to. One may come more than once.
    pub fn adds_to(&self, parent: &Layout) -> impl Iterator<Item = Element> {
        let parents = self.linked_versions().flat_map(|version| &version.parents);
        let additions =
            parents.filter(|it| it.layout == parent.name()).flat_map(|it| &it.additions);
        additions.filter_map(|addition| parent.element(&addition.to).ok())
    }

    /// The last day of which the slices may lack a part of what `child` has added, since `daily` came
    /// only after that layout had begun to add.
    pub fn last_day_begun_without(&self, child: &Self) -> Option<Day> {
        let is_parent = |version: &&Version| version.layout.has_parent_in(self.latest().name());
        let adds_since = child.versions.iter().find(is_parent)?.registered_at;
        let gains_days = |pair: &&[Version]| {
            keep_days(&pair[0].layout).is_none()
                && ever_served(&pair[0], &pair[1..])
                && adds_since < pair[1].registered_at
        };
        Some(last_day_written(self.zone()?, &self.versions.windows(2).rfind(gains_days)?[1..]))
    }

    fn known_to_all_at(&self, version: &Version) -> Timestamp {
        let others_served = self.versions[0].registered_at != version.registered_at;
        version.registered_at + if others_served { REGISTRY_LAG_MAX } else { Duration::ZERO }
    }

    /// Whether a write by `version` at `time` lacks a journal entry that the latest version relies on.
    pub fn has_missed_write(&self, version: u32, time: Timestamp) -> bool {
        let Some([written, successor, ..]) = self.versions.get(version as usize - 1..) else {
            return false;
        };
        let (written, latest) = (&written.layout, self.latest());
        let lacks_feed =
            written.definition.changes.is_none() && latest.definition.changes.is_some();
        let lacks_ranking =
            latest.fields.iter().any(|field| field.ranked && !written.keeps_ranking_of(field));
        (lacks_feed || lacks_ranking) && time > successor.registered_at + REGISTRY_LAG_MAX
    }

    /// Whether a ranking has been told of every value that is stored. It has not, from the time
    /// that `ranked` is added, or a sum's terms change, until `migrate` has finished.
    pub fn has_ranked_all(&self, ranking: &Ranking) -> bool {
        let Some(field) = self.latest().numbered(ranking.element.field) else { return false };
        let was_kept_by = |layout: &Layout| match &ranking.within {
            Some(parent) if layout.parent(&parent.name).is_err() => !layout.has_links(),
            Some(parent) => layout.ranks_within(&parent.name) && layout.keeps_ranking_of(field),
            None => layout.keeps_ranking_of(field),
        };
        for successor in (1..self.versions.len()).rev() {
            let version = &self.versions[successor - 1];
            let later = &self.versions[successor..];
            if was_kept_by(&version.layout) || !ever_served(version, later) {
                continue;
            }
            let is_after_its_time = match self.zone().zip(ranking.day) {
                Some((zone, day)) => day > last_day_written(zone, later),
                None => false,
            };
            return is_after_its_time || later.iter().any(|version| version.swept_at.is_some());
        }
        true
    }
}

/// Versions that were registered together share their time, and only the last of them served.
fn ever_served(version: &Version, later: &[Version]) -> bool {
    version.registered_at != later[0].registered_at
}

/// The last day whose slices the version before the `later` ones can have written.
fn last_day_written(zone: &Zone, later: &[Version]) -> Day {
    zone.day_of(later[0].registered_at + REGISTRY_LAG_MAX + EVENT_LEAD_MAX)
}

/// What became of the slices that `version` wrote for `day`, before the `later` ones replaced it.
fn retention_under(
    version: &Version,
    later: &[Version],
    zone: &Zone,
    day: Day,
    today: Day,
) -> Retention {
    let replaced_at = later[0].registered_at;
    if !ever_served(version, later) || day > last_day_written(zone, later) {
        return Retention::Kept;
    }
    let Some(keep_days) = keep_days(&version.layout) else {
        return if day < zone.day_of(replaced_at) { Retention::Untracked } else { Retention::Kept };
    };
    let expiry_day = day + keep_days;
    let mut sweeps = later.iter().filter_map(|version| version.swept_at);
    if today < expiry_day || sweeps.any(|swept_at| zone.day_of(swept_at) < expiry_day) {
        Retention::Kept
    } else {
        Retention::Gone
    }
}

fn keep_days(layout: &Layout) -> Option<u16> {
    layout.definition.daily.as_ref().map(|daily| daily.keep_days)
}

/// One value of every record, in the slices of `day` or else in the totals.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ranking {
    /// Narrows it to the children of one parent.
    pub within: Option<Arc<ParentId>>,
    pub element: Element,
    pub day: Option<Day>,
}

impl Ranking {
    pub fn of_all(element: Element, day: Option<Day>) -> Self {
        Self { within: None, element, day }
    }

    /// Whether `layout` keeps a list for it.
    pub fn is_kept_by(&self, layout: &Layout) -> bool {
        layout.is_ranked(self.element)
            && self.within.as_ref().is_none_or(|parent| layout.ranks_within(&parent.name))
    }
}

#[cfg(test)]
mod tests {
    use super::Retention::{Gone, Kept, Untracked};
    use super::*;
    use crate::layouts::definition::{Daily, FieldDefinition, Ids};

    fn noon(day: i64) -> Timestamp {
        Timestamp::from_second(day * 86_400 + 43_200).unwrap()
    }

    fn definition(version: u32, keep_days: Option<u16>) -> Definition {
        Definition {
            layout: "a/b".into(),
            version,
            mask: false,
            ids: Ids::Any,
            total: true,
            daily: keep_days.map(|keep_days| Daily { zone: Zone::default(), keep_days }),
            ttl_seconds: None,
            storage: Default::default(),
            expected_records: None,
            changes: None,
            parents: Default::default(),
            fields: vec![FieldDefinition::flag("n".into(), false)],
            dropped: Vec::new(),
        }
    }

    /// Version 1 served from day 0, and version 2 from day 100.
    fn changed(before: Option<u16>, after: u16) -> Lineage {
        let first = Lineage::extend(None, definition(1, before), noon(0)).unwrap();
        Lineage::extend(Some(first), definition(2, Some(after)), noon(100)).unwrap()
    }

    fn days_97_to_101(lineage: &Lineage, today: i32) -> [Retention; 5] {
        [97, 98, 99, 100, 101]
            .map(|day| lineage.retention(Day::from_number(day), Day::from_number(today)))
    }

    #[test]
    fn without_a_sweep_old_days_end_by_the_old_keep_days() {
        let lineage = changed(Some(3), 30);
        assert_eq!(days_97_to_101(&lineage, 100), [Gone, Kept, Kept, Kept, Kept]);
        assert_eq!(days_97_to_101(&lineage, 110), [Gone, Gone, Gone, Gone, Kept]);
    }

    #[test]
    fn a_sweep_saves_the_days_that_were_still_there() {
        let mut lineage = changed(Some(3), 30);
        lineage.mark_swept(lineage.latest().fingerprint, noon(101));
        assert_eq!(days_97_to_101(&lineage, 110), [Gone, Gone, Kept, Kept, Kept]);
    }

    #[test]
    fn days_before_daily_was_added_are_not_quiet_days() {
        assert_eq!(
            days_97_to_101(&changed(None, 4), 101),
            [Gone, Untracked, Untracked, Kept, Kept]
        );
    }

    #[test]
    fn a_version_that_never_served_limits_nothing() {
        let first = Lineage::extend(None, definition(1, Some(1)), noon(100)).unwrap();
        let lineage = Lineage::extend(Some(first), definition(2, Some(30)), noon(100)).unwrap();
        assert_eq!(days_97_to_101(&lineage, 110), [Kept; 5]);
    }
}
