//! Pins keys and bytes to `docs/reference/storage.md`. Stored data depends on these: they may never change.

use serde_json::json;

use super::{built_in, with_layout};
use crate::support::{Project, Redis, day};

const ENTRY: &str = concat!(
    r#"{"format":1,"generation":0,"versions":[{"registered_at":"2026-01-01T00:00:00Z","swept_at":null,"#,
    r#""definition":{"layout":"t/r","version":1,"mask":false,"ids":"any","total":true,"#,
    r#""daily":{"zone":"UTC","keep_days":3},"ttl_seconds":null,"fields":["#,
    r#"{"name":"a","type":"u4","overflow":"sat","min":0,"max":15,"len":null,"alert":true,"renamed_from":null,"retired":false},"#,
    r#"{"name":"b","type":"i6","overflow":"fail","min":-32,"max":31,"len":2,"alert":true,"renamed_from":null,"retired":false}"#,
    r#"],"dropped":[]}}]}"#,
);
const FINGERPRINT: &str = "52629055";

fn bytes(redis: &Redis, key: &str) -> String {
    hex::encode(redis.get::<Vec<u8>>(&["GET", key]))
}

fn today() -> i64 {
    day(0);
    jiff::Timestamp::now().as_second() / 86_400
}

#[test]
fn a_record_is_stored_as_documented() {
    let (app, redis) = with_layout(super::DAILY, &["a u4 sat", "b i6 fail len = 2"]);
    let stem = "tb:t/r:{x%3A%7B1%7Dé}";
    app.with("idempotency-key", "k")
        .send("PATCH", "/t/x:%7B1%7D%C3%A9/r", json!({ "incr": { "a": 10, "b.1": -2 } }))
        .ok();
    app.call("PUT", "/t/x:%7B1%7D%C3%A9/r/b.1/actors/ann").ok();

    let (slice, marker) =
        (format!("{stem}:{}", today()), format!("{stem}:k:8254c329a92850f6d539dd376f4816ee"));
    assert_eq!(redis.keys("*"), ["tb:layouts", stem, &slice, &format!("{stem}:a"), &marker]);
    // 1010 000000 111111, and a bit wider: 01010 0000000 1111111.
    assert_eq!(bytes(&redis, stem), format!("{FINGERPRINT}a03f"));
    assert_eq!(bytes(&redis, &slice), format!("{FINGERPRINT}500fe0"));
    assert_eq!(
        redis.get::<String>(&["HGET", &format!("{stem}:a"), "\t0"]),
        "\x03ann\x06\x08\x09\x08\x11"
    );
    let answer = [
        &hex::encode("7256a30dcd2bcbcff8a39e4be3fbbd5fapplied 0"),
        FINGERPRINT,
        "0000",
        "61000000000000000a",
        "61fffffffffffffffe",
    ];
    assert_eq!(bytes(&redis, &marker), answer.concat());

    let mut entry: serde_json::Value =
        redis.get::<String>(&["HGET", "tb:layouts", "t/r"]).parse().unwrap();
    entry["versions"][0]["registered_at"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(entry.to_string(), ENTRY);
}

#[test]
fn data_in_the_documented_form_opens() {
    let redis = Redis::start();
    redis.run(&["HSET", "tb:layouts", "t/r", ENTRY, "revision", "r"]);
    let record = hex::decode(format!("{FINGERPRINT}a03f")).unwrap();
    redis::cmd("SET").arg("tb:t/r:{1}").arg(record).exec(&mut redis.connect().unwrap()).unwrap();
    Project::new(&redis.url())
        .serve()
        .get("/t/1/r")
        .status(200)
        .has(json!({ "values": { "a": 10, "b": [0, -1] } }));
}

#[test]
fn a_page_is_stored_as_documented() {
    let fields: Vec<_> = (0..8).map(|field| format!("f{field} u32 sat")).collect();
    let (app, redis) = with_layout(
        &format!("ids = \"dense\"\n{}", super::DAILY),
        &fields.iter().map(|f| &**f).collect::<Vec<_>>(),
    );
    app.post("/t/255/r/f1:incr?by=258").ok();
    assert_eq!(
        redis.keys("*{*"),
        ["tb:t/r:{#2}".to_owned(), format!("tb:t/r:{{#2}}:255:{}", today())]
    );
    let (presence, record) =
        (format!("40{}", "00".repeat(15)), format!("0000000000000102{}", "00".repeat(24)));
    assert_eq!(
        bytes(&redis, "tb:t/r:{#2}")[8..],
        [presence, "00".repeat(32), record, "00".repeat(32 * 125)].concat()
    );
}

#[test]
fn the_built_in_layouts_keep_their_meaning() {
    let (app, redis) = built_in();
    let layouts = app.get("/layouts").ok();
    assert_eq!(
        [0, 1, 2, 3].map(|position| layouts["layouts"][position]["fingerprint"].clone()),
        ["3e2c7a1b", "ee49e162", "b8fdd596", "57484649"]
    );
    app.send("PUT", "/users/1/permissions", json!({ "flags": ["read", "admin"] })).ok();
    assert_eq!(bytes(&redis, "tb:users/permissions:{1}")[8..], *"84000000");
}

#[test]
fn namespaces_share_nothing() {
    let (first, redis) = built_in();
    let second = Project::new(&redis.url()).flags(&["--namespace", "app:counts"]).serve();
    for app in [&first, &second] {
        app.post("/games/1/heroes/hp.0:incr").status(200).has(json!({ "value": 1 }));
        app.get("/ratelimit/a").status(200).has(json!({ "remaining": 99 }));
    }
    assert_eq!(
        redis.keys("app:*"),
        ["app:counts:games/heroes:{1}", "app:counts:layouts", "app:counts:rl:default:{a}:60"]
    );
}
