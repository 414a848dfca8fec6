//! The keys and bytes of audiences, which every later release has to read.

use serde_json::json;

use super::{ask, in_first_partition, list, mark, nearly_fill_first_chunk, start};
use crate::support::day;

#[test]
fn keys_and_bytes_are_pinned() {
    let (redis, _project, app) = start();
    // The SHA-256 of each starts with the hex digit `c`.
    for (event, actor) in [("view", "jo"), ("buy", "ned"), ("view", "24")] {
        mark(&app, event, 0, [actor]);
    }
    let today = jiff::Timestamp::now().as_second() / 86_400;
    let key = |name: &str| format!("tb:aud:{{c}}:{}", name.replace("DAY", &today.to_string()));
    let names = ["actors", "all:0", "days", "e:buy:DAY:0", "e:view:DAY:0", "events", "offsets"];
    assert_eq!(redis.keys("tb:aud:*"), names.map(key));

    let words = |command: &str, name: &str, rest: &[&str]| -> Vec<String> {
        redis.get(&[&[command, &*key(name)], rest].concat())
    };
    assert_eq!(words("LRANGE", "actors", &["0", "-1"]), ["jo", "ned", "24"]);
    assert_eq!(words("HMGET", "offsets", &["jo", "ned", "24"]), ["0", "1", "2"]);
    assert_eq!(words("SORT", "events", &["ALPHA"]), ["buy", "view"]);
    let [start, end, expiry] = [0, 1, 90].map(|later| (today + later) * 86_400);
    assert_eq!(
        words("ZRANGE", "days", &["0", "-1", "WITHSCORES"]),
        [format!("{} {start} {end} {expiry} UTC", day(0)), today.to_string()]
    );
    for (name, byte, expiry) in [
        ("all:0", 0b1110_0000, -1),
        ("e:view:DAY:0", 0b1010_0000, expiry),
        ("e:buy:DAY:0", 0b0100_0000, expiry),
    ] {
        assert_eq!(redis.get::<Vec<u8>>(&["GET", &key(name)]), [byte]);
        assert_eq!(redis.get::<i64>(&["EXPIRETIME", &key(name)]), expiry);
    }
}

#[test]
fn a_large_id_takes_one_bit_like_a_small_one() {
    let (redis, _project, app) = start();
    mark(&app, "view", 0, ["76561198000000001", "f81d4fae-7dec-11d0-a765-00a0c91e6bf6"]);
    let lengths =
        redis.keys("tb:aud:*:0").into_iter().map(|key| redis.get::<u64>(&["STRLEN", &key]));
    assert_eq!(lengths.max(), Some(1));
}

#[test]
fn a_bitmap_goes_on_in_another_key_after_32_kib() {
    let (redis, project, app) = start();
    nearly_fill_first_chunk(&redis);
    let mut actors: Vec<_> = in_first_partition().take(5).collect();
    for actor in &actors {
        app.call("PUT", &format!("/events/view/actors/{actor}")).ok();
    }
    let chunks = redis.keys("tb:aud:{0}:e:*");
    let lengths: Vec<u64> = chunks.iter().map(|key| redis.get(&["STRLEN", key])).collect();
    assert_eq!(lengths, [32_768, 1]);
    assert!(chunks.iter().all(|key| redis.get::<i64>(&["TTL", key]) > 0));

    app.get(&format!("/events/view/actors/{}", actors[4]))
        .status(200)
        .has(json!({ "marked": true }));
    assert!(project.run(&["erase", &actors.remove(4)]).ok().contains("marks removed: 1"));
    actors.sort();
    assert_eq!(list(&app, json!({ "event": "view" })), actors);
}

#[test]
fn a_damaged_key_gives_an_error_and_no_count() {
    let (redis, _project, app) = start();
    mark(&app, "view", 0, in_first_partition().take(1));
    let bitmap = &redis.keys("tb:aud:{0}:e:*")[0];
    let damages: [&[&[&str]]; 3] = [
        &[&["SETRANGE", bitmap, "32768", "x"]],
        &[&["DEL", bitmap], &["SADD", bitmap, "x"]],
        &[&["DEL", bitmap, "tb:aud:{0}:all:0"]],
    ];
    for damage in damages {
        damage.iter().for_each(|command| redis.run(command));
        let reply = ask(&app, "count", json!({ "of": { "event": "view" } }));
        reply.problem(503, "store_unavailable").naming("cannot be read");
    }
}
