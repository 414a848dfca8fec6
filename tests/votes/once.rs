//! Increments that count once for each actor, on a clock that the test sets.

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{files, start};
use crate::support::{Client, PLACEMENTS, Project, Redis, Service, WallClock, in_parallel};

fn on_clock(time: &str, placement: &str) -> (Service, WallClock, Redis, Project) {
    let clock = WallClock::at(time);
    let redis = Redis::on_clock(&clock);
    let files = files(placement).into_iter().map(|file| file.replace("UTC", "Asia/Tokyo"));
    let project = Project::new(&redis.url()).layouts(&Vec::from_iter(files));
    (project.serve(), clock, redis, project)
}

#[track_caller]
fn outcome(app: &Client, field: &str, query: &str) -> Value {
    app.post(&format!("/t/1/r/{field}:incr?{query}")).ok()["outcome"].take()
}

#[test]
fn an_actor_counts_again_only_when_the_seconds_since_they_counted_are_over() {
    for placement in PLACEMENTS {
        let (app, clock, _redis, _project) = on_clock("2030-01-01T03:00:40Z", placement);
        // The steps cross every turn of the keys, and a repeat does not lengthen the wait.
        for _ in 0..4 {
            assert_eq!(outcome(&app, "reads", "actor=ana"), "applied");
            for (seconds, expected) in [(0, "repeated"), (30, "repeated"), (20, "repeated")] {
                clock.advance(SignedDuration::from_secs(seconds));
                assert_eq!(outcome(&app, "reads", "actor=ana"), expected);
            }
            clock.advance(SignedDuration::from_secs(11));
        }
        assert_eq!(outcome(&app, "reads", "actor=bo&by=5"), "applied");
        app.post("/t/1/r/reads:incr?actor=bo")
            .status(200)
            .has(json!({ "value": 9, "previous": 9 }));
        app.post("/t/2/r/reads:incr?actor=bo").status(200).has(json!({ "value": 1 }));
    }
}

#[test]
fn a_day_is_that_of_the_event_in_the_layouts_zone_and_none_before_yesterday_is_taken() {
    let (app, clock, redis, _project) = on_clock("2030-01-01T14:50:00Z", "");
    assert_eq!(outcome(&app, "visitors", "actor=ana"), "applied");
    assert_eq!(outcome(&app, "visitors", "actor=ana"), "repeated");
    clock.set("2030-01-02T14:50:00Z");
    assert_eq!(outcome(&app, "visitors", "actor=ana"), "applied");
    let first_day = "at=2029-12-31T15:00:00Z";
    assert_eq!(outcome(&app, "visitors", &format!("actor=ana&{first_day}")), "repeated");
    assert_eq!(outcome(&app, "visitors", &format!("actor=bo&{first_day}")), "applied");
    let days = app.get("/t/1/r:history?from=2030-01-01&to=2030-01-02").ok();
    assert_eq!([0, 1].map(|day| days["days"][day]["values"]["visitors"].clone()), [2, 1]);

    clock.set("2030-01-02T15:05:00Z");
    app.post(&format!("/t/1/r/visitors:incr?actor=cy&{first_day}"))
        .problem(422, "outside_retention")
        .naming("visitors");
    assert_eq!(outcome(&app, "visitors", &format!("by=-1&{first_day}")), "applied");
    assert_eq!(redis.keys("*:v:*").len(), 1);
}

#[test]
fn a_repeat_leaves_the_other_fields_to_apply_and_a_refused_update_counts_nobody() {
    let (app, redis, _project) = start("");
    let visit = |more: Value| {
        let mut body =
            json!({ "actor": "secret", "incr": { "views": 1, "reads": 1, "visitors": 1 } });
        body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        body
    };
    app.send("PATCH", "/t/1/r", visit(json!({ "expect": { "up": 1 } })))
        .problem(409, "expectation_failed");
    let updates = json!({ "updates": [visit(json!({ "id": 1 })), visit(json!({ "id": 1 })), visit(json!({ "id": 2 }))] });
    let results = app.send("POST", "/t/r:batchUpdate", updates).ok()["results"].take();
    let applied = json!({ "reads": "applied", "views": "applied", "visitors": "applied" });
    let repeated = json!({ "reads": "repeated", "views": "applied", "visitors": "repeated" });
    assert_eq!([0, 1, 2].map(|item| &results[item]["outcomes"]), [&applied, &repeated, &applied]);
    assert_eq!(["views", "reads"].map(|field| &results[1]["values"][field]), [2, 1]);

    for key in redis.keys("*") {
        let stored: Vec<u8> = redis.get(&["DUMP", &key]);
        assert!(!format!("{key}{}", String::from_utf8_lossy(&stored)).contains("secret"), "{key}");
    }
}

#[test]
fn an_increment_needs_an_actor_and_only_such_a_field_takes_one() {
    let (app, _redis, _project) = start("");
    for path in ["reads:incr", "reads:decr?by=-1", "visitors:incr"] {
        app.post(&format!("/t/1/r/{path}"))
            .problem(400, "invalid_request")
            .naming("needs an `actor`");
    }
    app.post("/t/1/r/views:incr?actor=ana").problem(400, "invalid_request").naming("`once`");
    app.send("PUT", "/t/1/r/reads", json!({ "value": 9 })).ok();
    app.post("/t/1/r/reads:decr").status(200).has(json!({ "value": 8 }));

    let keyed = app.with("Idempotency-Key", "k");
    for _ in 0..2 {
        assert_eq!(outcome(&keyed, "reads", "actor=ana"), "applied");
    }
    keyed.post("/t/1/r/reads:incr?actor=bo").problem(422, "idempotency_mismatch");
}

#[test]
fn a_crowd_counts_once_in_small_keys_that_expire_and_that_erase_and_delete_reach() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        let visit_all =
            || in_parallel(4, 600, |n| outcome(&app, "visitors", &format!("actor={}", n % 300)));
        let counted =
            |outcomes: Vec<Value>| outcomes.iter().filter(|&outcome| outcome == "applied").count();
        assert_eq!(counted(visit_all()), 300);
        for key in redis.keys("*:v:*") {
            assert!(
                redis.get::<u32>(&["HLEN", &key]) <= 128 && redis.get::<i64>(&["TTL", &key]) > 0,
                "{key}"
            );
        }
        assert!(
            project
                .run(&["inspect", "t/r", "1"])
                .ok()
                .contains("viewers of visitors that are remembered: 300")
        );
        assert!(project.run(&["usage"]).ok().contains("viewers"));

        for actor in ["0", "299"] {
            assert!(project.run(&["erase", actor]).ok().contains("whose counts stay: 1"));
        }
        assert_eq!(counted(visit_all()), 2);
        app.call("DELETE", "/t/1/r").ok();
        assert_eq!(redis.keys("*:v:*"), [""; 0]);
    }
}
