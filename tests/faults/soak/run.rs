//! Starts the callers, and takes them through each day's events.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::clips::Clips;
use super::deployment::{Deployment, Event};
use super::instances::Instances;
use super::moves::{Moves, Stage};
use super::quotas::{BUSIEST_ID, Quotas};
use super::report::Report;
use crate::faults::rig::{Calendar, Fault, Retry, Shape, Traffic};
use crate::support::{PACKED, until};

const TIME_MAX: Duration = Duration::from_secs(30 * 60);

/// A follower reads all records again after each failover.
const FOLLOWED_RECORDS_MAX: u32 = 10_000;

/// The clock skips to this long before each midnight, and runs from there.
const LEAD: SignedDuration = SignedDuration::from_millis(1_500);

/// At every other midnight, a primary is stalled from this long before until this long after.
const STALL: SignedDuration = SignedDuration::from_millis(300);

/// A copy has done about a quarter of the records after this long for each.
const COPY_LEAD_PER_RECORD: Duration = Duration::from_micros(10);

/// Each midnight takes the next. Their number is odd, so each in time meets a stall too.
const SKEWS: [SignedDuration; 5] = [
    SignedDuration::from_hours(5),
    SignedDuration::from_millis(100),
    SignedDuration::from_secs(2),
    SignedDuration::from_mins(10),
    SignedDuration::from_hours(30),
];

pub struct Plan {
    pub days: usize,
    /// At least this many are acknowledged, spread over the days' events.
    pub increments: u64,
    pub shape: Shape,
    pub outage_ms: Range<u64>,
    /// The layouts' options for where their records go.
    pub storage: &'static str,
    /// If the layouts move meanwhile: how many further records they have.
    pub moving_records: Option<u32>,
}

struct Soak {
    plan: Plan,
    started: Instant,
    calendar: Calendar,
    instances: Instances,
    unkeyed: Traffic,
    keyed: Traffic,
    quotas: Quotas,
    clips: Clips,
}

pub fn run<D: Deployment>(plan: Plan) -> Report {
    let calendar = Calendar::new();
    let mut deployment = D::start(&calendar);
    let soak = Soak::start(plan, calendar, &deployment);
    let clients = soak.instances.clients();
    let mut report = Report::default();
    let moves = soak
        .plan
        .moving_records
        .map(|records| Moves::start(&deployment.url(), deployment.flags(), records));

    soak.quotas.under_load(&clients, || {
        soak.keyed.under_load(&clients, || {
            soak.unkeyed.under_load(&clients, || {
                soak.clips.under_load(&soak.instances, || match &moves {
                    Some(moves) => moves.meanwhile(|| {
                        soak.run_days(&mut deployment, &mut report);
                        soak.see_move_through(moves, &mut deployment, &mut report);
                    }),
                    None => soak.run_days(&mut deployment, &mut report),
                });
            });
        });
    });

    report.print_events(deployment.calm_down());
    report.check_counters(&soak.unkeyed, &soak.calendar, clients[0]);
    report.check_counters(&soak.keyed, &soak.calendar, clients[1]);
    report.check_quotas(&soak.quotas, &soak.calendar);
    soak.clips.check_at_rest(&soak.instances);
    report.check_clips(&soak.clips);
    report.keep(moves.iter().flat_map(Moves::violations).collect());
    report
}

impl Soak {
    fn start(plan: Plan, calendar: Calendar, deployment: &impl Deployment) -> Self {
        let traffic = |retry| Traffic::with(retry, plan.shape, Some(calendar.clone()));
        Self {
            started: Instant::now(),
            instances: Instances::start(
                &deployment.url(),
                deployment.flags(),
                plan.storage,
                calendar.clock.now(),
            ),
            unkeyed: traffic(Retry::Never),
            keyed: traffic(Retry::WithKey),
            quotas: Quotas::new(calendar.clone()),
            clips: Clips::new(plan.moving_records < Some(FOLLOWED_RECORDS_MAX)),
            calendar,
            plan,
        }
    }

    fn run_days<D: Deployment>(&self, deployment: &mut D, report: &mut Report) {
        let mut random = Rng::with_seed(1);
        // These come after the failovers, whose rebuilds would make up for a lost entry.
        let events = [D::EVENTS, &[Event::LateWrite, Event::InstanceKill]].concat();
        let share = self.plan.increments.div_ceil((self.plan.days * events.len()) as u64);
        let mut goal = 0;

        println!("\nday  seconds  acknowledged  MiB resident");
        self.quotas.wait_until_one_is_used_up();
        for day in 1..=self.plan.days {
            self.cross_midnight(day, deployment);
            *report.events.entry(Event::Midnight).or_default() += 1;
            for &event in &events {
                let outage = Duration::from_millis(random.u64(self.plan.outage_ms.clone()));
                match event {
                    Event::LateWrite => {
                        self.clips.write_late(self.instances.clients()[0], |write| {
                            Fault::Stall.during(deployment.next_primary(), write);
                        })
                    }
                    Event::InstanceKill => {
                        self.clips.write(&self.instances.victim(), 1);
                        self.instances.kill_victim(|| sleep(outage));
                    }
                    _ => deployment.undergo(event, &self.busy_tag(&mut random), || sleep(outage)),
                }
                *report.events.entry(event).or_default() += 1;
                goal += share;
                self.wait_until_acknowledged(goal);
            }
            self.quotas.wait_until_one_is_used_up();

            let seconds = self.started.elapsed().as_secs();
            let resident_mib = self.instances.resident_mib();
            println!("{day:3}  {seconds:7}  {:12}  {resident_mib:12.1}", self.acknowledged());
            report.resident_mib.push(resident_mib);
        }
    }

    /// Most faults of Redis make a copy start again. A midnight and the kill of an instance do not, so
    /// the copy that is left to finish gets one more of each.
    fn see_move_through(
        &self,
        moves: &Moves,
        deployment: &mut impl Deployment,
        report: &mut Report,
    ) {
        for day in self.plan.days + 1.. {
            let copy @ Stage::Copying { since } = moves.stage_after(Stage::Preparing) else {
                return;
            };
            sleep((COPY_LEAD_PER_RECORD * moves.records).saturating_sub(since.elapsed()));
            self.cross_midnight(day, deployment);
            self.instances.kill_victim(|| {});
            for event in [Event::Midnight, Event::InstanceKill] {
                *report.events.entry(event).or_default() += 1;
            }
            self.keyed.take_longest_write();
            if moves.stage() == copy && moves.stage_after(copy) == Stage::Switched {
                // The writes that were paused have ended by then.
                sleep(Duration::from_secs(2));
                report.longest_write_at_switch = Some(self.keyed.take_longest_write());
            }
        }
    }

    fn cross_midnight(&self, day: usize, deployment: &mut impl Deployment) {
        let midnight = self.calendar.start_of(day);
        self.calendar.clock.set(&(midnight - LEAD).to_string());
        self.instances.set_clocks(self.calendar.clock.now(), SKEWS[(day - 1) % SKEWS.len()]);
        if day.is_multiple_of(2) {
            self.wait_for_time(midnight - STALL);
            Fault::Stall.during(deployment.next_primary(), || self.wait_for_time(midnight + STALL));
        }
        self.wait_for_time(midnight + STALL);
    }

    fn wait_for_time(&self, time: Timestamp) {
        until("the clock gets there", || self.calendar.clock.now() >= time);
    }

    /// Every kind of caller makes some progress first, so that each event meets them all at work.
    fn wait_until_acknowledged(&self, goal: u64) {
        self.keyed.wait_for_progress();
        self.unkeyed.wait_for_progress();
        while self.acknowledged() < goal {
            self.unkeyed.wait_for_progress();
            let done = self.acknowledged();
            assert!(self.started.elapsed() < TIME_MAX, "only {done} were acknowledged in time");
        }
    }

    fn acknowledged(&self) -> u64 {
        self.unkeyed.counts().acknowledged + self.keyed.counts().acknowledged
    }

    /// The hash tag of a record that is being written.
    fn busy_tag(&self, random: &mut Rng) -> String {
        let record = random.usize(..self.plan.shape.records);
        let id = match random.u8(..3) {
            0 => self.unkeyed.id(record),
            1 => self.keyed.id(record),
            _ => BUSIEST_ID.to_owned(),
        };
        if self.plan.storage == PACKED { group_tag(&id) } else { id }
    }
}

/// [`PACKED`] gives a layout 64 groups, so the hash's eighth byte decides.
fn group_tag(id: &str) -> String {
    format!("#g{}", Sha256::digest(id)[7] % 64)
}

#[test]
fn a_groups_tag_is_that_of_the_stored_form() {
    assert_eq!(["1", "61"].map(group_tag), ["#g33", "#g33"]);
}
