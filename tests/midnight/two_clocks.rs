//! Redis decides what day it is, whatever the service's host says and however late a call arrives.

use jiff::Timestamp;
use serde_json::json;

use super::site::{INCREMENT, RECORD, Site, history, project};
use crate::support::{Cluster, Project, Redis, Reply, WallClock, layout, until};

const BEFORE_MIDNIGHT: &str = "2030-06-01T23:55:00Z";
const MIDNIGHT: &str = "2030-06-02T00:00:00Z";

/// Just behind Redis, days behind it, and days ahead of it, once Redis has reached midnight.
const HOST_TIMES: [&str; 3] = [BEFORE_MIDNIGHT, "2030-05-20T12:00:00Z", "2030-06-20T12:00:00Z"];

fn site_with_host_at(host_time: &str, layout_options: &str) -> Site {
    Site::on_clocks(&WallClock::at(MIDNIGHT), &WallClock::at(host_time), "UTC", layout_options)
}

/// A quota of five a day, whose slice is of no use once its day has ended.
fn one_day_quota(redis_url: &str) -> Project {
    let options = "total = false\ndaily = { zone = \"UTC\", keep_days = 1 }";
    Project::new(redis_url)
        .layouts(&[layout("t/r", 1, options, &["n u8 fail max = 5"])])
        .config("[audiences]\nkeep_days = 1\n")
}

fn count_admitted(attempts: usize, attempt: impl Fn() -> Reply) -> usize {
    (0..attempts).filter(|_| attempt().status == 200).count()
}

/// Redis holds the script that `request` sends until midnight has passed.
fn stall_across_midnight(
    redis: &Redis,
    clock: &WallClock,
    request: impl FnOnce() -> Reply + Send,
) -> Reply {
    redis.run(&["CLIENT", "PAUSE", "60000", "WRITE"]);
    std::thread::scope(|scope| {
        let reply = scope.spawn(request);
        until("the script waits", || {
            let clients: String = redis.get(&["CLIENT", "LIST"]);
            clients.lines().any(|client| client.contains("flags=b") && client.contains("cmd=eval"))
        });
        clock.set(MIDNIGHT);
        // A server can take a moment to notice that its wall clock has stepped.
        let midnight = MIDNIGHT.parse::<Timestamp>().unwrap().as_second();
        until("Redis has reached midnight", || redis.get::<(i64, i64)>(&["TIME"]).0 >= midnight);
        redis.run(&["CLIENT", "UNPAUSE"]);
        reply.join().unwrap()
    })
}

#[test]
fn writes_and_reads_are_on_the_day_that_redis_has() {
    for host_time in HOST_TIMES {
        let site = site_with_host_at(host_time, "total = false");
        site.visit_at(MIDNIGHT, "ana");

        site.assert_visits("2030-06-02", 1);
        site.assert_visits("2030-06-01", 0);
        site.app.get(RECORD).status(200).has(json!({ "values": { "n": 1 } }));
        site.app.get("/events/view/actors/ana").status(200).has(json!({ "marked": true }));
    }
}

#[test]
fn the_day_that_redis_has_just_dropped_is_not_a_quiet_day() {
    let clock = WallClock::at("2030-05-30T12:00:00Z");
    let site = Site::on_clocks(&clock, &WallClock::at(BEFORE_MIDNIGHT), "UTC", "");
    site.visit_at("2030-05-30T12:00:00Z", "ana");
    site.clock.set(BEFORE_MIDNIGHT);
    site.assert_visits("2030-05-30", 1);

    site.clock.set(MIDNIGHT);
    let late = "at=2030-05-30T12:00:00Z";
    site.app.post(&format!("{INCREMENT}?{late}")).problem(422, "outside_retention");
    for method in ["PUT", "GET", "DELETE"] {
        let reply = site.app.call(method, &format!("/events/view/actors/ana?{late}"));
        reply.problem(422, "outside_retention");
    }
    site.assert_not_kept("2030-05-30");
}

#[test]
fn a_quota_holds_on_both_sides_of_midnight_for_instances_that_disagree() {
    let clock = WallClock::at(BEFORE_MIDNIGHT);
    let redis = Redis::on_clock(&clock);
    let projects =
        HOST_TIMES.map(|time| one_day_quota(&redis.url()).on_clock(&WallClock::at(time)));
    let instances = projects.each_ref().map(Project::serve);

    for time in [BEFORE_MIDNIGHT, MIDNIGHT] {
        clock.set(time);
        let admitted = instances.iter().map(|app| count_admitted(4, || app.post(INCREMENT)));
        assert_eq!(admitted.sum::<usize>(), 5, "at {time}");
        for app in &instances {
            app.get(RECORD).status(200).has(json!({ "values": { "n": 5 } }));
        }
    }
}

#[test]
fn an_increment_that_is_stalled_across_midnight_counts_on_the_new_day() {
    let clock = WallClock::at(BEFORE_MIDNIGHT);
    let redis = Redis::on_clock(&clock);
    let project = one_day_quota(&redis.url()).on_clock(&clock);
    let app = project.serve();
    app.post(&format!("{INCREMENT}?by=3")).ok();

    stall_across_midnight(&redis, &clock, || app.post(INCREMENT))
        .status(200)
        .has(json!({ "value": 1 }));
    assert_eq!(count_admitted(10, || app.post(INCREMENT)), 4);
}

#[test]
fn a_mark_that_is_stalled_across_midnight_is_on_the_new_day() {
    let clock = WallClock::at(BEFORE_MIDNIGHT);
    let redis = Redis::on_clock(&clock);
    let project = one_day_quota(&redis.url()).on_clock(&clock);
    let app = project.serve();
    app.call("PUT", "/events/view/actors/ben").ok();

    stall_across_midnight(&redis, &clock, || app.call("PUT", "/events/view/actors/ana")).ok();
    app.get("/events/view/actors/ana").status(200).has(json!({ "marked": true }));
    app.get("/events/view/actors/ben").status(200).has(json!({ "marked": false }));
}

#[test]
fn a_late_event_whose_day_ends_during_a_stall_is_refused() {
    let clock = WallClock::at(BEFORE_MIDNIGHT);
    let redis = Redis::on_clock(&clock);
    let project = one_day_quota(&redis.url()).on_clock(&clock);
    let app = project.serve();
    let late = format!("{INCREMENT}?at=2030-06-01T12:00:00Z");
    app.post(&late).ok();

    stall_across_midnight(&redis, &clock, || app.post(&late)).problem(422, "outside_retention");
}

#[test]
fn an_import_keeps_the_days_that_redis_keeps() {
    for host_time in HOST_TIMES {
        let site = site_with_host_at(host_time, "");
        site.project.write("in.csv", "id,day,n\n1,2030-05-30,1\n1,2030-05-31,2\n1,2030-06-02,3\n");
        site.project.run(&["import", "t/r", "in.csv"]).ok();

        let days = site.project.run(&["export", "t/r", "--format", "csv", "--days"]).ok();
        assert_eq!(days, "id,day,n\n1,2030-05-31,2\n1,2030-06-02,3\n", "at {host_time}");
    }
}

#[test]
fn each_shard_of_a_cluster_has_its_own_midnight() {
    let behind = WallClock::at(BEFORE_MIDNIGHT);
    let ahead = WallClock::at(MIDNIGHT);
    let cluster = Cluster::on_clocks([&behind, &ahead, &behind]);
    let project = one_day_quota(&cluster.url());
    let app = project.serve();

    for id in 0..12 {
        assert_eq!(count_admitted(7, || app.post(&format!("/t/{id}/r/n:incr"))), 5);
        app.get(&format!("/t/{id}/r")).status(200).has(json!({ "values": { "n": 5 } }));
    }
    for (node, day) in cluster.nodes.iter().zip(["22066", "22067", "22066"]) {
        let slices = node.keys("*}:2206?");
        assert!(!slices.is_empty() && slices.iter().all(|key| key.ends_with(day)), "{slices:?}");
    }
}

#[test]
fn history_asks_redis_only_for_days_that_are_kept() {
    let redis = Redis::start();
    let project = project(&redis.url(), "UTC", "");
    let app = project.serve();
    let gets = || {
        let stats: String = redis.get(&["INFO", "commandstats"]);
        stats.lines().find(|line| line.starts_with("cmdstat_get:")).map(str::to_owned)
    };

    let days = history(&app, "from=2020-01-01&to=2020-12-30");
    assert!(days.as_object().unwrap().values().all(|value| value.is_null()));
    assert_eq!(gets(), None);
    history(&app, "");
    assert!(gets().is_some());
}
