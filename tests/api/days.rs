use serde_json::{Value, json};

use super::{DAILY, with_layout};
use crate::support::{Client, PLACEMENTS, Project, Redis, day, layout};

fn history(app: &Client, from: i64, to: i64) -> Value {
    let reply = app.get(&format!("/t/1/r:history?from={}&to={}", day(from), day(to))).ok();
    reply["days"].as_array().unwrap().iter().map(|day| day["values"].clone()).collect()
}

#[test]
fn an_event_counts_on_its_day_in_the_zone() {
    let (app, redis) = with_layout(
        "daily = { zone = \"asia/kolkata\", keep_days = 10 }",
        &["n u8 sat", "w u8 wrap"],
    );
    app.post(&format!("/t/1/r/n:incr?by=3&at={}T18:29:59Z", day(-3))).ok();
    app.send("POST", "/t/1/r/n:decr", json!({ "at": format!("{}T00:00:00+05:30", day(-2)) })).ok();
    assert_eq!(history(&app, -4, -2), json!([{ "n": 0 }, { "n": 3 }, { "n": -1 }]));
    app.get("/t/1/r:history").status(200).has(json!({ "zone": "Asia/Kolkata" }));

    let expiry: i64 = redis.get(&["EXPIRETIME", &redis.keys("tb:t/r:{1}:*")[0]]);
    // The key outlives the day's last readable moment by a minute.
    assert_eq!(
        jiff::Timestamp::from_second(expiry).unwrap().to_string(),
        format!("{}T18:31:00Z", day(6))
    );
}

#[test]
fn retention_ends_exactly_and_the_future_is_refused() {
    let (app, _redis) = with_layout(DAILY, &["n u8 sat"]);
    let like_at = |time: String| app.send("POST", "/t/1/r/n:incr", json!({ "at": time }));
    let in_minutes =
        |minutes| (jiff::Timestamp::now() + jiff::SignedDuration::from_mins(minutes)).to_string();
    like_at(format!("{}T23:59:59Z", day(-3))).problem(422, "outside_retention");
    like_at(format!("{}T00:00:00Z", day(-2))).ok();
    like_at(in_minutes(8)).problem(422, "outside_retention").naming("ahead");
    assert_eq!(history(&app, -3, -1), json!([null, { "n": 1 }, { "n": 0 }]));
    like_at(in_minutes(4)).status(200).has(json!({ "value": 2 }));
}

#[test]
fn a_slice_holds_what_the_total_took_and_a_correction_leaves_it_alone() {
    let (app, _redis) = with_layout(DAILY, &["n u8 sat"]);
    app.send("PUT", "/t/1/r/n", json!({ "value": 250 })).ok();
    app.post("/t/1/r/n:incr?by=100").status(200).has(json!({ "outcome": "saturated" }));
    assert_eq!(history(&app, 0, 0), json!([{ "n": 5 }]));
}

#[test]
fn a_slice_that_saturates_is_counted() {
    let (app, _redis) = with_layout(DAILY, &["n u2 sat"]);
    for _ in 0..2 {
        app.send("PUT", "/t/1/r/n", json!({ "value": 0 })).ok();
        app.post("/t/1/r/n:incr?by=3").status(200).has(json!({ "outcome": "applied" }));
    }
    assert_eq!(history(&app, 0, 0), json!([{ "n": 3 }]));
    assert_eq!(app.metric("tallybit_slice_saturations_total", &[]), Some(1.));
}

#[test]
fn without_a_total_each_day_has_its_own_limit() {
    let (app, redis) = with_layout(&format!("total = false\n{DAILY}"), &["n u3 fail max = 5"]);
    app.post(&format!("/t/1/r/n:incr?by=5&at={}T12:00:00Z", day(-1))).ok();
    app.get("/t/1/r").status(200).has(json!({ "exists": false, "values": { "n": 0 } }));
    app.post("/t/1/r/n:incr?by=4").ok();
    app.post("/t/1/r/n:incr?by=2").problem(409, "overflow").has(json!({ "value": 4 }));
    assert_eq!(history(&app, -1, 0), json!([{ "n": 5 }, { "n": 4 }]));
    assert!(redis.keys("*{1}*").iter().all(|key| redis.get::<i64>(&["TTL", key]) > 0));
}

#[test]
fn a_range_is_checked() {
    let (app, _redis) = with_layout(DAILY, &["n u8 sat"]);
    assert_eq!(history(&app, -999, 0).as_array().unwrap().len(), 1_000);
    let refused =
        |query: String| app.get(&format!("/t/1/r:history?{query}")).problem(400, "invalid_request");
    refused(format!("from={}", day(-1_000))).naming("1000 days");
    refused(format!("from={}&to={}", day(0), day(-1))).naming("after");
    refused("from=01/02/2030".into()).naming("YYYY-MM-DD");
}

#[test]
fn a_layout_without_days_has_no_history() {
    let (app, _redis) = with_layout("", &["n u8 sat"]);
    app.get("/t/1/r:history").problem(404, "not_found").naming("daily");
}

#[test]
fn a_day_from_before_daily_stays_unknown_until_an_import_writes_it() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let fields = ["n u8 sat ranked = true"];
        let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, placement, &fields)]);
        project.serve().post("/t/1/r/n:incr?by=50").ok();
        project.write(
            "migrations/2.toml",
            layout("t/r", 2, &format!("{placement}\n{DAILY}"), &fields),
        );
        let app = project.serve();
        let yesterday = day(-1);
        let add = |id| {
            app.post(&format!("/t/{id}/r/n:incr?at={yesterday}T12:00:00Z")).ok()["value"].take()
        };
        let values = |id| {
            let history = format!("/t/{id}/r:history?from={yesterday}&to={yesterday}");
            app.get(&history).ok()["days"][0]["values"].take()
        };

        assert_eq!((add(1), values(1)), (json!(51), json!(null)));
        project.write("days.csv", format!("id,day,n\n1,{yesterday},7\n"));
        project.run(&["import", "t/r", "days.csv"]).ok();
        assert_eq!((add(1), values(1)), (json!(52), json!({ "n": 8 })));

        // Some of these share a packed bucket with the imported day.
        for id in (2..200).chain(2..200) {
            add(id);
        }
        assert!((2..200).all(|id| values(id).is_null()), "{placement}");
    }
}
