//! What is charged, on one server and across a Cluster's slots.

use serde_json::{Value, json};

use super::{Shop, ask, descriptor, project, serve, statuses, with};
use crate::support::{Cluster, Redis, Service, in_parallel};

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
fn a_requests_cost_is_refused_and_a_descriptors_own_is_recorded() {
    on_each_topology(|app| {
        let twice = ["user=ann", "user=ann"].map(descriptor);
        let costly = |cost| {
            app.send(
                "POST",
                "/json",
                json!({ "domain": "shop", "descriptors": twice, "hits_addend": cost }),
            )
        };
        assert_eq!([costly(6).status, costly(4).status], [429, 200]);
        assert_eq!(remaining(app, "user=ann"), 2);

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
