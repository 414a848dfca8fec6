//! Random reservations, hits and charges across daylight saving and short months, against `ledger`.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::clock::{Clocked, EPOCH_MS};
use super::ledger::{Ledger, Reservation, Span};
use crate::support::{Held, Reply};

const STEPS: usize = 70;
const COST_MAX: u64 = 30;

struct Policy {
    name: &'static str,
    zone: &'static str,
    windows: &'static [(u64, Span)],
    concurrent: Option<usize>,
}

/// Havana's clocks change at midnight, and Lord Howe's by half an hour.
const POLICIES: [Policy; 3] = [
    Policy {
        name: "chat",
        zone: "America/New_York",
        windows: &[(60, Span::Seconds(7)), (150, Span::Day), (400, Span::Month)],
        concurrent: Some(2),
    },
    Policy {
        name: "calendar",
        zone: "America/Havana",
        windows: &[(90, Span::Day), (200, Span::Week), (300, Span::Month)],
        concurrent: None,
    },
    Policy {
        name: "mixed",
        zone: "Australia/Lord_Howe",
        windows: &[(80, Span::Seconds(3_600)), (120, Span::Day)],
        concurrent: Some(3),
    },
];

/// Just before short months end, a leap day, a new year, and changes of the clocks.
const STARTS: [&str; 8] = [
    "2100-02-27",
    "2104-02-28",
    "2100-04-29",
    "2100-12-30",
    "2100-03-13",
    "2100-04-03",
    "2100-10-02",
    "2100-11-06",
];

impl Policy {
    fn config(&self) -> String {
        let window = |&(limit, span): &(u64, Span)| match span {
            Span::Seconds(seconds) => format!("{{ limit = {limit}, seconds = {seconds} }}"),
            period => format!("{{ limit = {limit}, period = \"{period:?}\" }}").to_lowercase(),
        };
        let windows = self.windows.iter().map(window).collect::<Vec<_>>().join(", ");
        let slots =
            self.concurrent.map(|limit| format!("concurrent = {limit}")).unwrap_or_default();
        format!(
            "[policies.{}]\nzone = {:?}\nwindows = [{windows}]\n{slots}\n",
            self.name, self.zone
        )
    }
}

struct Case<'a> {
    clocked: &'a Clocked,
    policy: &'a Policy,
    /// It is also the seed.
    id: u64,
    random: Rng,
    now: i64,
    ledger: Ledger,
    held: Vec<Held>,
    /// The kinds of event that have come up.
    seen: &'a mut BTreeSet<String>,
}

impl Case<'_> {
    fn step(&mut self) {
        let pause = match self.random.u8(..20) {
            0..10 => self.random.i64(0..300),
            10..16 => self.random.i64(0..9_000),
            16..19 => self.ledger.release(Span::Day, self.now) - self.now - self.random.i64(0..2),
            _ => self.random.i64(0..2 * 86_400_000),
        };
        self.move_to(self.now + pause);
        match self.random.u8(..20) {
            0..11 => self.ask(),
            11..17 => self.settle(),
            17..19 => self.renew(),
            _ => self.charge(),
        }
        self.compare_windows();
    }

    fn move_to(&mut self, time: i64) {
        self.now = time;
        self.clocked.set(time - EPOCH_MS);
    }

    fn path(&self, route: &str) -> String {
        let Self { id, policy, ledger, .. } = self;
        format!(
            "/ratelimit/{id}{route}?policy={}&month_starts={}",
            policy.name, ledger.month_starts
        )
    }

    /// Sends a reservation, or a plain hit. After a refusal it may wait, and then has to get in.
    fn ask(&mut self) {
        let cost = self.random.u64(1..=COST_MAX);
        let is_plain = self.policy.concurrent.is_none() && self.random.bool();
        let ttl = (!is_plain).then(|| self.random.choice([2, 20, 86_400]).unwrap());

        let fits_at = self.ledger.first_fit(cost, self.now);
        if fits_at > self.now {
            self.assert_refused(cost, ttl, fits_at);
            if self.random.u8(..3) > 0 {
                return;
            }
            self.move_to(fits_at - 1);
            self.assert_refused(cost, ttl, fits_at);
            self.move_to(fits_at);
        }

        let reply = self.send(cost, ttl);
        assert_eq!(reply.status, 200, "case {}: {}", self.id, reply.text);
        if let Some(ttl) = ttl {
            self.held.push(reply.held());
            let expires = self.now + 1_000 * ttl as i64;
            self.ledger.reservations.push(Reservation {
                charge: self.ledger.charges.len(),
                expires,
                is_settled: false,
            });
        }
        self.ledger.charges.push((self.now, cost));
    }

    fn send(&self, cost: u64, ttl: Option<u64>) -> Reply {
        let Some(ttl) = ttl else {
            return self.clocked.app.get(&format!("{}&cost={cost}", self.path("")));
        };
        let month_starts = self.ledger.month_starts;
        let check = json!({ "id": self.id, "policy": self.policy.name, "month_starts": month_starts, "cost": cost });
        self.clocked.app.reserve(&[check], ttl)
    }

    fn assert_refused(&mut self, cost: u64, ttl: Option<u64>, fits_at: i64) {
        let reply = self.send(cost, ttl).problem(429, "rate_limited");
        assert_eq!(reply.json["retry_after_ms"], fits_at - self.now, "case {}", self.id);
        let result = reply.json.pointer("/results/0").unwrap_or(&reply.json);
        let names =
            result["exceeded"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
        self.seen.extend(names.map(|name| name.rsplit('-').next().unwrap().to_owned()));
    }

    /// Mostly a recent one, which may well be open.
    fn pick(&mut self) -> Option<usize> {
        self.held.len().checked_sub(1 + self.random.usize(..3))
    }

    fn settle(&mut self) {
        let Some(position) = self.pick() else { return };
        let cost = self.random.u64(..2 * COST_MAX);
        let reply = self.clocked.app.settle(&self.held[position], &[cost]);
        let Reservation { expires, is_settled, .. } = self.ledger.reservations[position];
        if expires <= self.now {
            reply.problem(404, "unknown_reservation");
            self.seen.insert("expired".into());
            return;
        }
        reply.status(200).has(json!({ "repeated": is_settled }));
        self.seen.insert(if is_settled { "repeat" } else { "settled" }.into());
        if !is_settled {
            self.ledger.settle(position, cost, self.now);
        }
    }

    fn renew(&mut self) {
        let Some(position) = self.pick() else { return };
        let ttl = self.random.u64(1..60);
        let reply = self.clocked.app.renew(&self.held[position], ttl);
        let held = &mut self.ledger.reservations[position];
        if held.is_settled || held.expires <= self.now {
            reply.problem(404, "unknown_reservation");
            return;
        }
        held.expires = self.now + 1_000 * ttl as i64;
        reply.status(200).has(json!({ "expires_at": rfc_3339(held.expires) }));
        self.seen.insert("renewed".into());
    }

    fn charge(&mut self) {
        let cost = self.random.u64(..4 * COST_MAX);
        self.clocked.app.post(&format!("{}&cost={cost}", self.path("/charge"))).ok();
        self.ledger.charges.push((self.now, cost));
    }

    fn compare_windows(&mut self) {
        let state = self.clocked.app.get(&self.path("/window")).ok();
        for (position, &(limit, span)) in self.policy.windows.iter().enumerate() {
            let window = &state["windows"][position];
            let used = self.ledger.used(span, self.now);
            assert_eq!(window["used"], used, "case {}, {span:?}", self.id);
            if used > limit {
                self.seen.insert("debt".into());
            }
            if !matches!(span, Span::Seconds(_)) {
                assert_eq!(window["resets_at"], rfc_3339(self.ledger.release(span, self.now)));
            }
            if matches!(span, Span::Day) {
                self.seen.insert(format!("day of {}", window["seconds"]));
            }
        }
        if let Some(limit) = self.policy.concurrent {
            let open = self.ledger.open(self.now);
            assert!(open <= limit && state["concurrent"]["used"] == open, "case {}", self.id);
        }
    }
}

fn rfc_3339(time: i64) -> Value {
    Timestamp::from_millisecond(time).unwrap().to_string().into()
}

#[test]
fn decisions_waits_and_counts_are_those_of_a_list_of_every_charge() {
    let clocked = Clocked::start(&POLICIES.iter().map(Policy::config).collect::<String>());
    let mut seen = BTreeSet::new();
    let cases = POLICIES.iter().flat_map(|policy| STARTS.map(|start| (policy, start)));
    for (id, (policy, start)) in (0..).zip(cases) {
        let mut random = Rng::with_seed(id);
        let ledger = Ledger {
            zone: TimeZone::get(policy.zone).unwrap(),
            month_starts: random.choice([1, 1, 14, 29, 30, 31]).unwrap(),
            windows: policy.windows,
            concurrent: policy.concurrent,
            charges: Vec::new(),
            reservations: Vec::new(),
        };
        let now = format!("{start}T14:00:00Z").parse::<Timestamp>().unwrap().as_millisecond();
        let mut case = Case {
            clocked: &clocked,
            policy,
            id,
            random,
            now,
            ledger,
            held: Vec::new(),
            seen: &mut seen,
        };
        (0..STEPS).for_each(|_| case.step());
    }

    let refusals = ["7s", "3600s", "day", "week", "month", "concurrent"];
    let events = ["settled", "repeat", "expired", "renewed", "debt"];
    let odd_days = ["day of 82800", "day of 90000", "day of 84600", "day of 88200"];
    for kind in [&refusals[..], &events, &odd_days].concat() {
        assert!(seen.contains(kind), "{kind} never came up");
    }
}
