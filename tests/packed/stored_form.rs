//! Pins buckets and entries to `docs/reference/storage.md`. Stored data depends on these: they may never change.

use serde_json::{Value, json};

use super::{BUCKET, start, store, stored, todays_bucket, version};
use crate::support::{PACKED, Project, Redis, day, layout};

const FIELDS: [&str; 3] = ["a u16 sat", "b i64 fail len = 2", "c u8 sat"];
const FINGERPRINT: &str = "981b8c6a";

/// Values of [`FIELDS`], and their entry.
fn entries() -> [(Value, &'static str); 7] {
    let values = |a: u16, b: [i64; 2], c: u8| json!({ "a": a, "b": b, "c": c });
    [
        (values(0, [0, 0], 0), "90"),
        (values(300, [0, 0], 0), "91cd012c"),
        (values(1, [0, 0], 200), "94010000ccc8"),
        (values(0, [0, 0], 7), "810407"),
        (values(0, [-2, 0], 0), "9200fe"),
        (values(0, [(1 << 53) - 1, 1 << 53], 0), "9300cf001fffffffffffffa80020000000000000"),
        (values(0, [1 - (1 << 53), i64::MIN], 0), "9300d3ffe0000000000001a88000000000000000"),
    ]
}

#[test]
fn a_record_has_the_documented_keys() {
    let (redis, project) = start(&FIELDS);
    let app = project.serve();
    let slice = todays_bucket();
    app.with("idempotency-key", "k").post("/t/1/r/a:incr?by=5").ok();
    app.call("PUT", "/t/1/r/c/actors/ann").ok();

    let actors = format!("{BUCKET}:l");
    let marker = format!("{BUCKET}:1:k:8254c329a92850f6d539dd376f4816ee");
    assert_eq!(redis.keys("*{*"), [&slice, BUCKET, &marker, &actors]);
    assert_eq!(redis.get::<String>(&["HGET", &actors, "1"]), "\x03ann\x12");
    for key in [BUCKET, &slice] {
        assert_eq!(stored(&redis, key, ""), FINGERPRINT);
        assert_eq!(stored(&redis, key, "1"), "9405000001");
    }
    assert_eq!(redis.get::<i64>(&["TTL", BUCKET]), -1);
    let expiry: jiff::Timestamp = format!("{}T00:01:00Z", day(3)).parse().unwrap();
    assert_eq!(redis.get::<i64>(&["EXPIRETIME", &slice]), expiry.as_second());

    let answer = [&hex::encode("applied 0"), FINGERPRINT, "90", "610000000000000005"].concat();
    assert!(hex::encode(redis.get::<Vec<u8>>(&["GET", &marker])).ends_with(&answer));
    let entry: String = redis.get(&["HGET", "tb:layouts", "t/r"]);
    assert!(entry.contains(r#""ttl_seconds":null,"storage":"packed","expected_records":1,"#));
}

#[test]
fn an_id_leads_to_the_documented_bucket() {
    let long_id = "a".repeat(65);
    let cases = [
        ("expected_records = 1", "x:%7B1%7D%C3%A9", "{#g17}:t5"),
        ("expected_records = 1", &long_id, "{#l49}:t2"),
        ("", "100", "{#g2897}:t4"),
        ("expected_records = 125_000\ntotal = false", "100", "{#g2897}:2"),
    ];
    for (options, id, bucket) in cases {
        let redis = Redis::start();
        let options = format!("storage = \"packed\"\n{options}\n{}", super::DAILY);
        let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, &options, &FIELDS)]);
        project.serve().send("PUT", &format!("/t/{id}/r/a"), json!({ "value": 1 })).ok();
        let keys = redis.keys("*{*");
        assert!(keys.len() == 1 && keys[0].starts_with(&format!("tb:t/r:{bucket}")), "{keys:?}");
    }
}

#[test]
fn a_write_and_an_import_store_the_documented_entry_and_it_opens() {
    let (redis, project) = start(&FIELDS);
    let app = project.serve();
    for (values, entry) in entries() {
        let set = json!({
            "a": values["a"], "b.0": values["b"][0], "b.1": values["b"][1], "c": values["c"],
        });
        app.send("PATCH", "/t/1/r", json!({ "set": set })).ok();
        assert_eq!(stored(&redis, BUCKET, "1"), entry);

        project.write("in", json!({ "id": 147, "values": values }).to_string());
        project.run(&["import", "t/r", "in"]).ok();
        assert_eq!(stored(&redis, BUCKET, "147"), entry);

        store(&redis, BUCKET, "178", entry);
        app.get("/t/178/r").status(200).has(json!({ "exists": true, "values": values }));
    }
}

#[test]
fn a_value_keeps_its_column_and_a_new_one_takes_the_next() {
    let redis = Redis::start();
    let first = version(1, "", &["a u8 sat", "h u8 sat len = 2", "gone u8 sat"]);
    let fields = ["new u8 sat", "h u8 sat len = 3", "b u16 sat renamed_from = \"a\""];
    let second = version(2, "dropped = [\"gone\"]", &fields);
    let app = Project::new(&redis.url()).layouts(&[first, second]).serve();
    let set = json!({ "b": 1, "h.0": 2, "h.1": 3, "new": 5, "h.2": 6 });
    app.send("PATCH", "/t/1/r", json!({ "set": set })).ok();
    assert_eq!(stored(&redis, BUCKET, "1"), "96010203000506");
}

#[test]
fn a_mask_has_32_flags_in_a_column() {
    let redis = Redis::start();
    let flags: Vec<_> = (0..40).map(|bit| format!("f{bit}")).collect();
    let file = format!("layout = \"t/r\"\nversion = 1\n{PACKED}\nflags = {flags:?}");
    let app = Project::new(&redis.url()).layouts(&[file]).serve();
    app.send("PUT", "/t/1/r", json!({ "flags": ["f0", "f31", "f33"] })).ok();
    assert_eq!(stored(&redis, BUCKET, "1"), "92ce8000000102");
    app.call("DELETE", "/t/1/r/f31").status(200).has(json!({ "flags": ["f0", "f33"] }));
    assert_eq!(stored(&redis, BUCKET, "1"), "920102");
}
