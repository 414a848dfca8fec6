//! Series that last only as long as something holds them.
//!
//! The Prometheus recorder cannot remove one series, so these are kept and rendered here.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

/// Sets of meters, by their rendered labels.
pub struct Removable<T>(Mutex<BTreeMap<String, Weak<T>>>);

pub struct Metric<T> {
    pub name: &'static str,
    pub kind: &'static str,
    pub help: &'static str,
    /// Each series that a set has of this metric, with its further labels.
    pub series: fn(&T) -> Vec<(&'static str, &AtomicU64)>,
}

impl<T: Default> Removable<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// While anything holds a set, this returns the same one, so a reload keeps its counts.
    pub fn get(&self, labels: &[(&str, &str)]) -> Arc<T> {
        let labels: Vec<_> =
            labels.iter().map(|(name, value)| format!("{name}=\"{}\"", escape(value))).collect();
        let mut sets = self.lock();
        let slot = sets.entry(labels.join(",")).or_default();
        let meters = slot.upgrade().unwrap_or_default();
        *slot = Arc::downgrade(&meters);
        meters
    }

    /// Appends one metric in Prometheus's text format.
    pub fn render(&self, text: &mut String, Metric { name, kind, help, series }: Metric<T>) {
        let mut sets = self.lock();
        sets.retain(|_, meters| meters.strong_count() > 0);
        let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
        for (labels, meters) in sets.iter() {
            let Some(meters) = meters.upgrade() else { continue };
            for (more, value) in series(&meters) {
                let _ = writeln!(text, "{name}{{{labels}{more}}} {}", value.load(Relaxed));
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, Weak<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn escape(value: &str) -> String {
    value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
