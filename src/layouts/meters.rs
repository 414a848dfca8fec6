//! The metrics of layouts and their fields.

use metrics::{Counter, Gauge, Label, counter, gauge};

use super::cells::Field;
use super::field::{Bound, Overflow};
use super::layout::Layout;

/// The series of one field. Asking for a counter makes it exist, at 0.
#[derive(Clone, Copy)]
pub struct FieldMeters<'a> {
    pub layout: &'a Layout,
    pub field: &'a Field,
}

impl FieldMeters<'_> {
    pub fn saturations(self, bound: Bound) -> Counter {
        counter!(
            description: "Changes that lost a part at a bound",
            "tallybit_saturations_total",
            self.labels([("bound", bound.as_str())]),
        )
    }

    pub fn rejections(self, bound: Bound) -> Counter {
        counter!(
            description: "Writes refused because a value would pass a bound",
            "tallybit_overflow_rejections_total",
            self.labels([("bound", bound.as_str())]),
        )
    }

    pub fn wraps(self, bound: Bound) -> Counter {
        counter!(
            description: "Changes that wrapped around",
            "tallybit_wraps_total",
            self.labels([("bound", bound.as_str())]),
        )
    }

    pub fn near_cap(self) -> Counter {
        counter!(
            description: "Changes that left a value at 80% of its max or more",
            "tallybit_near_cap_writes_total",
            self.labels([]),
        )
    }

    pub fn slice_saturations(self) -> Counter {
        counter!(
            description: "Changes that a day slice could not hold in full",
            "tallybit_slice_saturations_total",
            self.labels([]),
        )
    }

    fn bound(self, bound: Bound) -> Gauge {
        gauge!(
            description: "The ends of each field's range",
            "tallybit_field_bound",
            self.labels([("bound", bound.as_str())]),
        )
    }

    /// It is 1 while the field exists with this `alert`, and 0 afterwards.
    fn info(self) -> Gauge {
        let alert = if self.field.alert { "true" } else { "false" };
        gauge!(
            description: "1 for each field, with whether its cap should alert",
            "tallybit_field_info",
            self.labels([("alert", alert)]),
        )
    }

    fn labels<const N: usize>(self, more: [(&'static str, &'static str); N]) -> Vec<Label> {
        let mut labels = vec![
            Label::new("layout", self.layout.name().to_owned()),
            Label::new("field", self.field.name.clone()),
        ];
        labels.extend(more.map(|(name, value)| Label::new(name, value)));
        labels
    }
}

pub fn unreadable_records(layout: &str) -> Counter {
    counter!(
        description: "Operations that met a key with foreign or damaged bytes",
        "tallybit_unreadable_records_total",
        "layout" => layout.to_owned(),
    )
}

fn set_layout_version(layout: &str, version: u32) {
    gauge!(
        description: "The latest version of each layout that this instance knows",
        "tallybit_layout_version",
        "layout" => layout.to_owned(),
    )
    .set(version);
}

/// For a version that is no longer the latest.
pub fn withdraw(layout: &Layout) {
    set_layout_version(layout.name(), 0);
    for field in counters(layout) {
        FieldMeters { layout, field }.info().set(0);
    }
}

/// For a version that has become the latest.
pub fn publish(layout: &Layout) {
    let version = layout.definition.version;
    tracing::info!(layout = layout.name(), version, "layout in use");
    set_layout_version(layout.name(), version);
    unreadable_records(layout.name()).increment(0);
    for field in counters(layout) {
        publish_field(layout, field);
    }
}

/// Starts every series that the field can have at 0, so that its first event is an increase.
fn publish_field(layout: &Layout, field: &Field) {
    let meters = FieldMeters { layout, field };
    meters.info().set(1);
    meters.near_cap().increment(0);
    for bound in Bound::BOTH {
        meters.bound(bound).set(field.limit(bound) as f64);
        match field.overflow {
            Overflow::Sat => meters.saturations(bound).increment(0),
            Overflow::Fail => meters.rejections(bound).increment(0),
            Overflow::Wrap => meters.wraps(bound).increment(0),
        }
    }
    if layout.definition.total {
        // Under any policy, a like that cannot count is refused, and an unlike stops at the bound.
        meters.rejections(Bound::Max).increment(0);
        meters.saturations(Bound::Min).increment(0);
        if field.has_history {
            meters.slice_saturations().increment(0);
        }
    }
}

/// The flags of a mask have no metrics, and neither has a sum.
fn counters(layout: &Layout) -> impl Iterator<Item = &Field> {
    layout.fields.iter().filter(|field| !layout.definition.mask && !field.is_sum())
}
