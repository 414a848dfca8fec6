//! What is charged, on one server and across a Cluster's slots.

use std::slice;

use serde_json::{Value, json};

use super::{Shop, ask, descriptor, project, serve, statuses, with};
use crate::support::{Cluster, Redis, Reply, Service, in_parallel};

const RULES: &str = "
- { key: user, rate_limit: { unit: hour, requests_per_unit: 10 } }
- { key: site, rate_limit: { unit: day, requests_per_unit: 100 } }
- { key: trial, shadow_mode: true, rate_limit: { unit: hour, requests_per_unit: 0 } }
- key: model
  value: large
  quota_mode: true
  metadata: { route: { large: true }, first: large }
  rate_limit: { unit: hour, requests_per_unit: 1 }
- key: model
  value: small
  quota_mode: true
  metadata: { route: { small: 0.5 }, first: small }
  rate_limit: { unit: hour, requests_per_unit: 2 }
";

fn on_each_topology(test: impl Fn(&Service)) {
    test(&Shop::with(RULES));
    let cluster = Cluster::start();
    test(&serve(&project(&cluster.url(), RULES)));
}

fn costing(entries: &str, cost: u64) -> Value {
    with(descriptor(entries), "hitsAddend", cost.into())
}

fn ask_at_cost(app: &Service, descriptors: &[Value], cost: u32) -> Reply {
    let request = json!({ "domain": "shop", "descriptors": descriptors, "hits_addend": cost });
    app.send("POST", "/json", request)
}

fn remaining(app: &Service, entries: &str) -> Value {
    statuses(&ask(app, &[costing(entries, 0)]), "/limitRemaining")[0].clone()
}

#[test]
fn a_refused_request_charges_none_of_its_descriptors() {
    on_each_topology(|app| {
        let descriptors = ["user=ann", "site=all", "trial=x"].map(descriptor);
        let replies = in_parallel(8, 40, |_| ask(app, &descriptors).status);
        let admitted = replies.iter().filter(|&&status| status == 200).count();
        assert_eq!((admitted, remaining(app, "site=all")), (10, json!(90)));

        let refused =
            ask(app, &descriptors).status(429).has(json!({ "overallCode": "OVER_LIMIT" }));
        assert_eq!(statuses(&refused, "/code"), json!(["OVER_LIMIT", "OK", "OK"]));
        let reset = statuses(&refused, "/durationUntilReset");
        let seconds: u32 = reset[0].as_str().unwrap().strip_suffix('s').unwrap().parse().unwrap();
        assert!((3_400..=3_660).contains(&seconds), "{reset}");
    });
}

#[test]
fn a_stated_cost_is_always_charged_and_a_plain_hit_once() {
    on_each_topology(|app| {
        let twice = ["user=ann", "user=ann"].map(descriptor);
        ask(app, &twice).ok();
        assert_eq!(remaining(app, "user=ann"), 9);
        assert_eq!(
            [ask_at_cost(app, &twice, 3).status, ask_at_cost(app, &twice, 2).status],
            [200, 429]
        );
        let refund = ask(app, &[with(costing("user=ann", 3), "isNegativeHits", true.into())]);
        assert_eq!(statuses(&refund, "/limitRemaining"), json!([2]));

        let overrun =
            ask(app, &[costing("user=ann", 50), descriptor("site=a"), costing("site=b", 7)]);
        assert_eq!(statuses(&overrun, "/code"), json!(["OVER_LIMIT", "OK", "OK"]));
        assert_eq!([remaining(app, "site=a"), remaining(app, "site=b")], [100, 93]);
        assert_eq!(ask(app, &[costing("user=ann", 0)]).status, 429);

        let refund = ask(app, &[with(costing("user=ann", 55), "isNegativeHits", true.into())]);
        assert_eq!((refund.status, statuses(&refund, "/limitRemaining")), (200, json!([7])));
    });
}

#[test]
fn quotas_refuse_only_when_all_are_used_up_and_name_those_that_are_not() {
    on_each_topology(|app| {
        let descriptors = ["model=large", "model=small", "user=ann"].map(descriptor);
        let metadata = || ask(app, &descriptors).ok()["dynamicMetadata"]["metadata"].clone();
        assert_eq!(
            metadata(),
            json!({ "route": { "large": true, "small": 0.5 }, "first": "large" })
        );
        assert_eq!(metadata(), json!({ "route": { "small": 0.5 }, "first": "small" }));
        assert_eq!(ask(app, &descriptors).status, 429);
        assert_eq!(remaining(app, "user=ann"), 8);

        // A quota with room lets the rest be charged, even if it came by a cost of its own.
        let freed = with(costing("model=small", 2), "isNegativeHits", true.into());
        ask(app, &[freed, descriptor("model=large"), descriptor("user=ann")]).ok();
        assert_eq!(remaining(app, "user=ann"), 7);

        // A spent quota that is over leaves the decision to the others.
        ask(app, &[costing("model=large", 5), descriptor("model=small"), descriptor("user=ann")])
            .ok();
        assert_eq!([remaining(app, "model=small"), remaining(app, "user=ann")], [1, 6]);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_week_a_month_and_a_year_are_those_of_the_calendar() {
    let clock = crate::support::WallClock::at("2030-12-31T23:00:00Z");
    let redis = Redis::on_clock(&clock);
    let rule = |unit| {
        format!("- {{ key: {unit}, rate_limit: {{ unit: {unit}, requests_per_unit: 1 }} }}\n")
    };
    let units = ["day", "week", "month", "year"];
    let app = serve(&project(&redis.url(), &units.map(rule).concat()));
    let descriptors = units.map(|unit| descriptor(&format!("{unit}=x")));
    ask(&app, &descriptors).ok();

    clock.set("2031-01-01T00:00:01Z");
    let codes = statuses(&ask(&app, &descriptors), "/code");
    assert_eq!(codes, json!(["OVER_LIMIT", "OVER_LIMIT", "OK", "OK"]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_stated_cost_ends_with_its_unit_while_plain_hits_slide_under_the_same_limit() {
    let clock = crate::support::WallClock::at("2030-02-05T12:50:00Z");
    let redis = Redis::on_clock(&clock);
    let app = serve(&project(&redis.url(), RULES));
    let ann = [descriptor("user=ann")];
    for _ in 0..3 {
        ask(&app, &ann).ok();
    }
    ask_at_cost(&app, &ann, 7).ok();
    ask(&app, &ann).status(429);
    let refused = ask(&app, &[costing("user=ann", 5_000_000_000)]).status(429);
    let reset = statuses(&refused, "/durationUntilReset")[0].as_str().unwrap().replace('s', "");
    assert!((540..=600).contains(&reset.parse::<u32>().unwrap()), "{reset}");

    clock.set("2030-02-05T12:59:50Z");
    assert_eq!(remaining(&app, "user=ann"), 0);
    clock.set("2030-02-05T13:00:00Z");
    assert_eq!(remaining(&app, "user=ann"), 7);
    ask_at_cost(&app, &ann, 4).ok();
    ask(&app, &[with(costing("user=ann", 2), "isNegativeHits", true.into())]).ok();
    clock.set("2030-02-05T13:52:00Z");
    assert_eq!(remaining(&app, "user=ann"), 8);
    clock.set("2030-02-05T14:00:01Z");
    assert_eq!(redis.keys("tb:rl:*"), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_unit_multiplier_lengthens_the_window_of_a_rule_or_of_a_descriptors_own_limit() {
    let clock = crate::support::WallClock::at("2030-02-05T12:00:00Z");
    let redis = Redis::on_clock(&clock);
    let rule =
        "- { key: user, rate_limit: { unit: minute, unit_multiplier: 5, requests_per_unit: 1 } }";
    let app = serve(&project(&redis.url(), rule));
    let own = |multiplier: u32| {
        let limit = json!({ "requestsPerUnit": 1, "unit": "MONTH", "unitMultiplier": multiplier });
        with(descriptor("user=bo"), "limit", limit)
    };
    let descriptors = [descriptor("user=ann"), own(3)];
    let first = descriptors.each_ref().map(|descriptor| ask(&app, slice::from_ref(descriptor)));
    assert_eq!(
        first.each_ref().map(|reply| statuses(reply, "/currentLimit/unitMultiplier")),
        [json!([5]), json!([3])]
    );
    let reset = statuses(&first[1], "/durationUntilReset")[0].as_str().unwrap().replace('s', "");
    assert!((90 * 86_400..92 * 86_400).contains(&reset.parse::<u32>().unwrap()), "{reset}");

    for (time, codes) in [
        ("2030-02-05T12:04:50Z", ["OVER_LIMIT", "OVER_LIMIT"]),
        ("2030-05-05T12:00:00Z", ["OK", "OVER_LIMIT"]),
        ("2030-05-08T12:00:00Z", ["OK", "OK"]),
    ] {
        clock.set(time);
        assert_eq!(statuses(&ask(&app, &descriptors), "/code"), json!(codes), "{time}");
    }
    for multiplier in [0, 122] {
        ask(&app, &[own(multiplier)]).problem(400, "invalid_request").naming("1 to 121");
    }
}
