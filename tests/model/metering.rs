//! Random reservations, hits, charges, plans and billing dates across daylight saving and short months,
//! against `ledger`.

use std::collections::BTreeSet;

use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::clock::{Clocked, EPOCH_MS};
use super::ledger::{Ledger, PRO_FACTOR, Period, Plan, Reservation, Span};
use crate::support::{Held, Reply};

const STEPS: usize = 90;
const COST_MAX: u64 = 30;
const DATES: [i8; 6] = [1, 14, 28, 29, 30, 31];

struct Policy {
    name: &'static str,
    zone: &'static str,
    windows: &'static [(u64, Span)],
    concurrent: Option<usize>,
    keep_periods: usize,
}

/// Havana's clocks change at midnight, and Lord Howe's by half an hour.
const POLICIES: [Policy; 3] = [
    Policy {
        name: "chat",
        zone: "America/New_York",
        windows: &[(60, Span::Seconds(7)), (150, Span::Day), (400, Span::Month)],
        concurrent: Some(2),
        keep_periods: 36,
    },
    Policy {
        name: "calendar",
        zone: "America/Havana",
        windows: &[(90, Span::Day), (200, Span::Week), (300, Span::Month)],
        concurrent: None,
        keep_periods: 2,
    },
    Policy {
        name: "mixed",
        zone: "Australia/Lord_Howe",
        windows: &[(80, Span::Seconds(3_600)), (120, Span::Day)],
        concurrent: Some(3),
        keep_periods: 0,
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
        let pro: Vec<_> = self.windows.iter().map(|(limit, _)| PRO_FACTOR * limit).collect();
        let Self { name, zone, keep_periods, .. } = self;
        format!(
            "[policies.{name}]\nzone = {zone:?}\nwindows = [{windows}]\n{slots}\n\
             keep_periods = {keep_periods}\ntiers = {{ pro = {pro:?} }}\n"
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
    /// What the requests of this step name.
    month_starts: Option<i8>,
    ledger: Ledger,
    held: Vec<Held>,
    /// The kinds of event that have come up.
    seen: &'a mut BTreeSet<String>,
}

impl Case<'_> {
    fn step(&mut self) {
        self.month_starts = self.any_date().filter(|_| self.random.u8(..3) == 0);
        let until_end = |span| self.ledger.period_at(span, self.now, None).to - self.now;
        let pause = match self.random.u8(..21) {
            0..10 => self.random.i64(0..300),
            10..16 => self.random.i64(0..9_000),
            16..19 => until_end(Span::Day) - self.random.i64(0..2),
            19 => until_end(Span::Month) - self.random.i64(0..2),
            _ => self.random.i64(0..2 * 86_400_000),
        };
        self.move_to(self.now + pause);
        match self.random.u8(..23) {
            0..11 => self.ask(),
            11..17 => self.settle(),
            17..19 => self.renew(),
            19 => self.charge(),
            20 => self.work_across_a_months_end(),
            _ => self.change_plan(),
        }
        self.compare_windows();
    }

    fn move_to(&mut self, time: i64) {
        self.now = time;
        self.clocked.set(time - EPOCH_MS);
    }

    fn note(&mut self, kind: &str, has_come_up: bool) {
        self.seen.extend(has_come_up.then(|| kind.to_owned()));
    }

    fn any_date(&mut self) -> Option<i8> {
        self.random.choice(DATES).filter(|_| self.random.u8(..4) > 0)
    }

    fn path(&self, route: &str) -> String {
        let date =
            self.month_starts.map(|date| format!("&month_starts={date}")).unwrap_or_default();
        format!("/ratelimit/{}{route}?policy={}{date}", self.id, self.policy.name)
    }

    fn change_plan(&mut self) {
        let (is_pro, month_starts) = (self.random.bool(), self.any_date());
        let path = format!("/ratelimit/{}/plan?policy={}", self.id, self.policy.name);
        let plan = json!({ "tier": is_pro.then_some("pro"), "month_starts": month_starts });
        self.clocked.app.send("PUT", &path, &plan).status(200).has(plan);
        self.ledger.plan = Plan { is_pro, month_starts };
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
                month_starts: self.month_starts,
                expires,
                is_settled: false,
            });
        }
        self.ledger.charge(cost, self.now, self.month_starts);
    }

    fn send(&self, cost: u64, ttl: Option<u64>) -> Reply {
        let Some(ttl) = ttl else {
            return self.clocked.app.get(&format!("{}&cost={cost}", self.path("")));
        };
        let month_starts = self.month_starts;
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
        let cost = self.random.u64(1..2 * COST_MAX);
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
            let past = self.past(Span::Month);
            self.ledger.settle(position, cost, self.now);
            self.note("corrected", past != self.past(Span::Month));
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

    fn work_across_a_months_end(&mut self) {
        let end = self.ledger.period_at(Span::Month, self.now, self.month_starts).to;
        self.move_to(end - 1);
        self.ask();
        self.move_to(self.now + 1);
        self.settle();
    }

    fn charge(&mut self) {
        let cost = self.random.u64(..4 * COST_MAX);
        self.clocked.app.post(&format!("{}&cost={cost}", self.path("/charge"))).ok();
        self.ledger.charge(cost, self.now, self.month_starts);
    }

    fn compare_windows(&mut self) {
        let state = self.clocked.app.get(&self.path("/window")).ok();
        for (position, &(limit, span)) in self.policy.windows.iter().enumerate() {
            let window = &state["windows"][position];
            let used = self.ledger.used(span, self.now);
            assert_eq!(window["used"], used, "case {}, {span:?}", self.id);
            let limit = self.ledger.limit(limit);
            assert_eq!(window["limit"], limit, "case {}, {span:?}", self.id);
            self.note("debt", used > limit);
            if !matches!(span, Span::Seconds(_)) {
                self.compare_periods(span, window);
            }
        }
        if let Some(limit) = self.policy.concurrent {
            let open = self.ledger.open(self.now);
            assert!(open <= limit && state["concurrent"]["used"] == open, "case {}", self.id);
        }
    }

    fn compare_periods(&mut self, span: Span, window: &Value) {
        let Period { from, to, date, .. } =
            self.ledger.period_at(span, self.now, self.month_starts);
        let (seconds, past) = ((to - from) / 1_000, self.past(span));
        assert_eq!(
            [&window["resets_at"], &window["seconds"], &window["past"]],
            [&rfc_3339(to), &json!(seconds), &past],
            "case {}, {span:?}",
            self.id
        );
        match span {
            Span::Day => self.note(&format!("day of {seconds}"), true),
            Span::Month => {
                self.note("shortened month", seconds < 27 * 86_400);
                self.note("other date", self.month_starts.is_some_and(|named| named != date));
                let months = self.ledger.periods.iter().filter(|period| period.span == span);
                self.note("dropped", months.count() > 1 + self.policy.keep_periods);
            }
            _ => {}
        }
    }

    fn past(&self, span: Span) -> Value {
        let describe = |period: &Period| {
            let used = self.ledger.total(period);
            json!({ "from": rfc_3339(period.from), "to": rfc_3339(period.to), "used": used })
        };
        self.ledger.past(span, self.now).into_iter().map(describe).collect()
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
        let ledger = Ledger {
            zone: TimeZone::get(policy.zone).unwrap(),
            keep_periods: policy.keep_periods,
            plan: Plan::default(),
            periods: Vec::new(),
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
            random: Rng::with_seed(id),
            now,
            month_starts: None,
            ledger,
            held: Vec::new(),
            seen: &mut seen,
        };
        (0..STEPS).for_each(|_| case.step());
    }

    let refusals = ["7s", "3600s", "day", "week", "month", "concurrent"];
    let events = ["settled", "repeat", "expired", "renewed", "debt"];
    let months = ["shortened month", "other date", "corrected", "dropped"];
    let odd_days = ["day of 82800", "day of 90000", "day of 84600", "day of 88200"];
    for kind in [&refusals[..], &events, &months, &odd_days].concat() {
        assert!(seen.contains(kind), "{kind} never came up");
    }
}
