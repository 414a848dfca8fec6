//! `:batchHistory`

use serde_json::{Value, json};

use super::{DAILY, adding, start, update};
use crate::support::{Client, PLACEMENTS, Project, Redis, Reply, day, layout};

fn ask(app: &Client, body: Value) -> Reply {
    app.send("POST", "/t/r:batchHistory", body)
}

fn period(from: i64, to: i64, values: Value) -> Value {
    json!({ "from": day(from), "to": day(to), "values": values })
}

#[test]
fn periods_are_the_sums_of_their_days_apart_and_together() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(placement, &["n i32 sat", "m u8 sat"]);
        let amount =
            |id: i64, offset: i64| if (id + offset) % 3 == 0 { 0 } else { id * (offset + 30) };
        let offsets = -69..=0;
        update(
            &app,
            (1..=6).flat_map(|id| {
                offsets.clone().map(move |offset| adding(id, amount(id, offset), offset))
            }),
        );

        let ids = [1, 2, 3, 4, 5, 6, 2];
        for (by, pattern) in [("day", "%F"), ("week", "%G-%V"), ("month", "%Y-%m"), ("range", "")] {
            let name = |offset| {
                day(offset).parse::<jiff::civil::Date>().unwrap().strftime(pattern).to_string()
            };
            let offsets = Vec::from_iter(offsets.clone());
            let periods_of = |ids: &[i64]| {
                let runs = offsets.chunk_by(|&first, &second| name(first) == name(second));
                Value::from_iter(runs.map(|run| {
                    let amounts = ids
                        .iter()
                        .flat_map(|&id| run.iter().map(move |&offset| amount(id, offset)));
                    period(run[0], run[run.len() - 1], json!({ "n": amounts.sum::<i64>() }))
                }))
            };
            let mut body = json!({ "ids": ids, "from": day(-69), "by": by, "fields": ["n"] });
            let records =
                ids.map(|id| json!({ "id": id.to_string(), "periods": periods_of(&[id]) }));
            assert_eq!(ask(&app, body.clone()).ok(), json!({ "zone": "UTC", "records": records }));
            body["sum"] = true.into();
            assert_eq!(
                ask(&app, body).ok(),
                json!({ "zone": "UTC", "periods": periods_of(&ids[..6]) })
            );
        }
    }
}

#[test]
fn by_default_it_has_the_last_seven_days_of_every_field_that_has_days() {
    let (app, _redis, _project) = start("", &["n u8 sat", "w u8 wrap", "h u8 sat len = 2"]);
    app.send("PATCH", "/t/a/r", json!({ "incr": { "n": 1, "w": 2, "h.1": 3 } })).ok();
    let periods = &ask(&app, json!({ "ids": ["a"], "sum": true })).ok()["periods"];
    assert_eq!(periods[0], period(-6, -6, json!({ "n": 0, "h": [0, 0] })));
    assert_eq!(periods[6], period(0, 0, json!({ "n": 1, "h": [0, 3] })));

    let body = json!({ "ids": ["a"], "by": "range", "sum": true, "fields": ["h.1", "n", "n"] });
    assert!(ask(&app, body).text.contains(r#""values":{"h.1":3,"n":1}"#));
    ask(&app, json!({ "ids": [] })).status(200).has(json!({ "records": [] }));
}

#[test]
fn sums_are_exact_beyond_64_bits_in_both_directions() {
    let (app, _redis, _project) = start("", &["n i64 sat", "m i64 sat"]);
    let change = json!({ "incr": { "n": i64::MAX, "m": i64::MIN } });
    for id in 1..=3 {
        app.send("PATCH", &format!("/t/{id}/r"), &change).ok();
    }
    let body = json!({ "ids": [1, 2, 3], "by": "range", "sum": true });
    let as_numbers = ask(&app, body.clone()).text;
    assert!(as_numbers.contains(r#"{"n":27670116110564327421,"m":-27670116110564327424}"#));
    let as_strings = app.send("POST", "/t/r:batchHistory?int64=string", body).ok();
    assert_eq!(as_strings["periods"][0]["values"]["n"], "27670116110564327421");
}

#[test]
fn a_period_with_a_day_that_is_not_kept_has_no_values() {
    let (app, _redis, _project) = start("", &["n u8 sat"]);
    update(&app, [adding(1, 4, -99)]);
    let periods = |from, to, by| {
        let body = json!({ "ids": [1], "from": day(from), "to": day(to), "by": by, "sum": true });
        ask(&app, body).ok()["periods"].take()
    };
    assert_eq!(
        periods(-100, -99, "day"),
        json!([period(-100, -100, Value::Null), period(-99, -99, json!({ "n": 4 }))])
    );
    assert_eq!(periods(-100, 0, "range"), json!([period(-100, 0, Value::Null)]));
    assert_eq!(periods(-99, 5, "range"), json!([period(-99, 5, json!({ "n": 4 }))]));
}

#[test]
fn a_day_from_before_daily_counts_only_for_a_record_that_has_its_slice() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, "", &["n u8 sat"])]);
    project.serve().post("/t/1/r/n:incr").ok();
    project.write("migrations/2.toml", layout("t/r", 2, DAILY, &["n u8 sat"]));
    let app = project.serve();
    project.write("days.csv", format!("id,day,n\n1,{},4\n", day(-1)));
    project.run(&["import", "t/r", "days.csv"]).ok();

    let mut body = json!({ "ids": [1, 2], "from": day(-1), "by": "range" });
    let records = &ask(&app, body.clone()).ok()["records"];
    assert_eq!(records[0]["periods"][0]["values"], json!({ "n": 4 }));
    assert_eq!(records[1]["periods"][0]["values"], Value::Null);
    body["sum"] = true.into();
    assert_eq!(ask(&app, body).ok()["periods"][0]["values"], Value::Null);
}

#[test]
fn a_damaged_key_fails_its_record_or_the_whole_sum() {
    for damage in [["SET", "junk"], ["RPUSH", "junk"]] {
        let (app, redis, _project) = start("", &["n u8 sat"]);
        update(&app, [adding("a", 1, 0), adding("b", 2, 0)]);
        let slice = &redis.keys("tb:t/r:{b}:*")[0];
        redis.run(&["DEL", slice]);
        redis.run(&[damage[0], slice, damage[1]]);

        let records = &ask(&app, json!({ "ids": ["b", "a"], "by": "range" })).ok()["records"];
        assert_eq!((&records[0]["id"], &records[0]["status"]), (&json!("b"), &json!(503)));
        assert_eq!(records[0].get("periods"), None);
        assert_eq!(records[1]["periods"][0]["values"]["n"], 1);
        ask(&app, json!({ "ids": ["a", "b"], "sum": true })).problem(503, "store_unavailable");
    }
}
