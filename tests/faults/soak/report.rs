//! What a soak counted and found.

use std::collections::BTreeMap;
use std::time::Duration;

use super::clips::Clips;
use super::deployment::Event;
use super::history;
use super::quotas::Quotas;
use crate::faults::rig::{Calendar, Counts, Traffic};
use crate::support::Client;

/// One fault usually breaks thousands of counters alike.
const VIOLATIONS_SHOWN: usize = 5;

#[derive(Default)]
pub struct Report {
    pub events: BTreeMap<Event, u32>,
    /// At the end of each day.
    pub resident_mib: Vec<f64>,
    /// From the last event through the switch, with its retries. It is there only if a midnight and the
    /// kill of an instance fell on the copy that switched.
    pub longest_write_at_switch: Option<Duration>,
    violations: Vec<String>,
}

impl Report {
    pub fn check_counters(&mut self, traffic: &Traffic, calendar: &Calendar, client: &Client) {
        let mut audit = traffic.audit(client);
        audit.violations.extend(history::violations(traffic, calendar, client));
        let Counts { sent, acknowledged, refused, unknown, reads } = traffic.counts();
        println!(
            "retry {:?}: {sent} increments, {acknowledged} acknowledged, {refused} refused, \
             {unknown} unknown, {} stored, {reads} reads, {} violations",
            traffic.retry,
            audit.stored,
            audit.violations.len(),
        );
        self.keep(audit.violations);
    }

    pub fn check_quotas(&mut self, quotas: &Quotas, calendar: &Calendar) {
        let replies = quotas.replies();
        let violations = replies.violations(calendar.today());
        println!(
            "daily quotas: {} admitted, {} rejected, {} refused or unknown, {} violations",
            replies.admitted(),
            replies.rejected,
            replies.failed,
            violations.len(),
        );
        self.keep(violations);
    }

    pub fn check_clips(&mut self, clips: &Clips) {
        let notes = clips.notes.lock().unwrap();
        println!(
            "top lists: {} complete, {} not; followers started again {:?} times; {} violations",
            notes.complete_lists,
            notes.incomplete_lists,
            Vec::from_iter(notes.followers.iter().map(|follower| follower.restarts)),
            notes.violations.len(),
        );
        self.keep(notes.violations.clone());
    }

    pub fn print_events(&self, lost_replies: u64) {
        for (event, count) in &self.events {
            println!("{count:5} {event:?}");
        }
        println!("{lost_replies:5} lost replies");
        if let Some(longest) = self.longest_write_at_switch {
            println!("longest write around the switch: {} ms", longest.as_millis());
        }
    }

    #[track_caller]
    pub fn assert_no_violations(&self) {
        assert!(self.violations.is_empty(), "among the violations: {:#?}", self.violations);
    }

    #[track_caller]
    pub fn assert_flat_memory(&self) {
        let peak = |samples: &[f64]| samples.iter().copied().fold(0., f64::max);
        let (early, late) = self.resident_mib.split_at(self.resident_mib.len() / 2);
        assert!(peak(late) <= 1.25 * peak(early), "memory grows: {:.1?}", self.resident_mib);
    }

    pub fn keep(&mut self, violations: Vec<String>) {
        self.violations.extend(violations.into_iter().take(VIOLATIONS_SHOWN));
    }
}
