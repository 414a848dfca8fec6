//! What changes when a day ends, with Redis and the service on one clock.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::site::{INCREMENT, RECORD, Site, history, project};
use crate::support::{Cluster, PLACEMENTS, WallClock, until};

#[test]
fn a_new_day_has_a_new_slice_and_the_total_goes_on() {
    let site = Site::start("2030-12-31T23:55:00Z", "UTC", "");
    site.app.post(INCREMENT).ok();
    site.app.post(INCREMENT).ok();

    site.clock.set("2031-01-01T00:00:00Z");
    site.app.post(INCREMENT).status(200).has(json!({ "value": 3 }));
    site.app
        .post(&format!("{INCREMENT}?at=2030-12-31T23:59:59Z"))
        .status(200)
        .has(json!({ "value": 4 }));
    assert_eq!(
        history(&site.app, ""),
        json!({
            "2030-12-26": null, "2030-12-27": null, "2030-12-28": null, "2030-12-29": null,
            "2030-12-30": 0, "2030-12-31": 3, "2031-01-01": 1,
        })
    );
    let days = site.project.run(&["export", "t/r", "--format", "csv", "--days"]).ok();
    assert_eq!(days.lines().collect::<Vec<_>>(), ["id,day,n", "1,2030-12-31,3", "1,2031-01-01,1"]);
}

#[test]
fn a_retry_after_midnight_is_not_counted_on_the_new_day() {
    let site = Site::start("2030-12-31T23:55:00Z", "UTC", "");
    let client = site.app.with("idempotency-key", "k");
    client.post(INCREMENT).ok();

    site.clock.set("2031-01-01T00:00:00Z");
    assert_eq!(client.post(INCREMENT).header("idempotent-replayed"), Some("true"));
    assert_eq!(history(&site.app, "from=2030-12-31"), json!({ "2030-12-31": 1, "2031-01-01": 0 }));
}

#[test]
fn a_daily_quota_starts_afresh_at_midnight_in_its_zone() {
    for placement in PLACEMENTS {
        let options = format!("total = false\n{placement}");
        let site = Site::start("2030-06-01T23:55:00+09:00", "Asia/Tokyo", &options);
        site.app.post(&format!("{INCREMENT}?by=5")).ok();
        site.app.post(INCREMENT).problem(409, "overflow");

        site.clock.set("2030-06-02T00:00:00+09:00");
        site.app.get(RECORD).status(200).has(json!({ "exists": false, "values": { "n": 0 } }));
        site.app.post(&format!("{INCREMENT}?by=4")).status(200).has(json!({ "value": 4 }));

        site.clock.set("2030-06-02T00:00:00Z");
        site.app.post(&format!("{INCREMENT}?by=2")).problem(409, "overflow");
        assert_eq!(
            history(&site.app, "from=2030-06-01"),
            json!({ "2030-06-01": 5, "2030-06-02": 4 })
        );
    }
}

#[test]
fn a_day_is_kept_until_keep_days_later_and_then_its_keys_expire() {
    for placement in PLACEMENTS {
        assert_day_ends(&Site::start("2030-06-01T12:00:00Z", "UTC", placement));
    }
}

fn assert_day_ends(site: &Site) {
    site.visit_at("2030-06-01T12:00:00Z", "ana");
    let keys_of_the_day = || site.redis.keys("*:22066*");
    let late_increment = || site.app.post(&format!("{INCREMENT}?at=2030-06-01T12:00:00Z"));
    let late_mark = || site.app.call("PUT", "/events/view/actors/ben?at=2030-06-01T12:00:00Z");

    site.clock.set("2030-06-03T23:55:00Z");
    late_increment().ok();
    late_mark().ok();
    site.assert_visits("2030-06-01", 2);
    until("there are a slice, a ranking, and a bitmap in each actor's partition", || {
        keys_of_the_day().len() == 4
    });

    site.clock.set("2030-06-04T00:00:00Z");
    site.assert_not_kept("2030-06-01");
    late_increment().problem(422, "outside_retention");
    late_mark().problem(422, "outside_retention");

    site.clock.advance(SignedDuration::from_hours(1));
    assert_eq!(keys_of_the_day(), [""; 0]);
    site.app.get(RECORD).status(200).has(json!({ "values": { "n": 2 } }));
}

#[test]
fn todays_audience_is_empty_after_midnight_and_a_cohort_can_return() {
    let site = Site::start("2030-06-01T23:55:00Z", "UTC", "");
    let today = || site.app.send("POST", "/audiences:count", json!({ "of": { "event": "view" } }));
    let returned = || {
        let query = json!({ "cohort": "view", "returned": "view", "to": "2030-06-01", "days": 1 });
        site.app.send("POST", "/audiences:retention", query).ok()["cohorts"][0]["returned"].take()
    };
    site.visit_at("2030-06-01T23:55:00Z", "ana");
    site.visit_at("2030-06-01T23:55:00Z", "ben");
    today().status(200).has(json!({ "count": 2 }));
    assert_eq!(returned(), json!([null]));

    site.clock.set("2030-06-02T00:00:00Z");
    today().status(200).has(json!({ "count": 0 }));
    site.app.get("/events/view/actors/ana").status(200).has(json!({ "marked": false }));
    assert_eq!(returned(), json!([0]));

    site.visit_at("2030-06-02T00:00:00Z", "ana");
    today().status(200).has(json!({ "count": 1 }));
    assert_eq!(returned(), json!([1]));
}

#[test]
fn the_day_on_which_clocks_go_forward_has_23_hours() {
    let site = Site::start("2030-03-30T12:00:00Z", "Europe/Paris", "");
    site.visit_at("2030-03-30T22:55:00Z", "ana");
    site.visit_at("2030-03-30T23:00:00Z", "ben");
    site.visit_at("2030-03-31T21:55:00Z", "cy");
    site.visit_at("2030-03-31T22:00:00Z", "dee");

    site.clock.set("2030-04-01T21:55:00Z");
    site.assert_visits("2030-03-30", 1);
    site.assert_visits("2030-03-31", 2);
    site.assert_visits("2030-04-01", 1);
    site.clock.set("2030-04-01T22:00:00Z");
    site.assert_not_kept("2030-03-30");
}

#[test]
fn the_day_on_which_clocks_go_back_has_25_hours() {
    let site = Site::start("2030-10-26T12:00:00Z", "Europe/Paris", "");
    site.visit_at("2030-10-26T21:55:00Z", "ana");
    site.visit_at("2030-10-26T22:00:00Z", "ben");
    site.visit_at("2030-10-27T22:55:00Z", "cy");
    site.visit_at("2030-10-27T23:00:00Z", "dee");

    // More than three times 24 hours have passed since the first day began.
    site.clock.set("2030-10-28T22:55:00Z");
    site.assert_visits("2030-10-26", 1);
    site.assert_visits("2030-10-27", 2);
    site.assert_visits("2030-10-28", 1);
    site.clock.set("2030-10-28T23:00:00Z");
    site.assert_not_kept("2030-10-26");
}

#[test]
fn every_node_of_a_cluster_starts_the_new_day() {
    let clock = WallClock::at("2030-06-01T23:55:00Z");
    let cluster = Cluster::on_clocks([&clock; 3]);
    let project = project(&cluster.url(), "UTC", "total = false").on_clock(&clock);
    let app = project.serve();
    for time in ["2030-06-01T23:55:00Z", "2030-06-02T00:00:00Z"] {
        clock.set(time);
        for id in 0..12 {
            app.post(&format!("/t/{id}/r/n:incr?by=5")).status(200).has(json!({ "value": 5 }));
        }
    }
    for node in &cluster.nodes {
        assert!(!node.keys("*:22067").is_empty());
        let [seconds, _microseconds]: [i64; 2] = node.get(&["TIME"]);
        assert!(Timestamp::from_second(seconds).unwrap().to_string().starts_with("2030-06-02T00"));
    }
}
