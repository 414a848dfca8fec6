//! Behaviour over time, as tables.

use serde_json::json;

use super::clock::{Clocked, EPOCH_MS};
use crate::support::policy;

/// Each row is a time in milliseconds, an action, its amount, and what must come of it: `ok` and
/// what is left, or `wait` and the milliseconds advertised.
fn timeline(windows: &[(u64, u32)], options: &str, rows: &str) {
    let clocked = Clocked::start(&policy("default", windows, options));
    let app = &clocked.app;
    for row in rows.trim().lines() {
        let words: Vec<_> = row.split_whitespace().collect();
        let number = |position: usize| words[position].parse::<i64>().unwrap();
        clocked.set(number(0));
        match words[1] {
            "refund" => drop(app.post(&format!("/ratelimit/a/refund?cost={}", words[2])).ok()),
            "limit" => drop(
                app.send("PUT", "/ratelimit/a/override", json!({ "limits": [number(2)] })).ok(),
            ),
            _ => {
                let reply = app.get(&format!("/ratelimit/a?cost={}", words[2]));
                let found = match reply.status {
                    200 => format!("ok {}", reply.json["remaining"]),
                    _ => format!(
                        "wait {} retry-after {}",
                        reply.json["retry_after_ms"],
                        reply.header("retry-after").unwrap()
                    ),
                };
                assert_eq!(found, words[3..].join(" "), "in the row: {row}");
            }
        }
    }
}

#[test]
fn a_refused_cost_charges_nothing() {
    timeline(
        &[(10, 60)],
        "",
        "
            0  hit 8  ok 2
          100  hit 5  wait 60900 retry-after 61
          200  hit 2  ok 0
    ",
    );
}

#[test]
fn a_burst_at_the_end_of_a_bucket_holds_for_a_whole_window() {
    timeline(
        &[(5, 60)],
        "",
        "
          999  hit 5  ok 0
        60000  hit 1  wait 1000 retry-after 1
        60999  hit 1  wait 1 retry-after 1
        61000  hit 5  ok 0
    ",
    );
}

#[test]
fn retry_after_rounds_up_and_is_enough() {
    timeline(
        &[(1, 60)],
        "",
        "
            0  hit 1  ok 0
        59000  hit 1  wait 2000 retry-after 2
        59800  hit 1  wait 1200 retry-after 2
        61000  hit 1  ok 0
    ",
    );
}

#[test]
fn a_refund_to_a_new_id_makes_no_quota() {
    timeline(
        &[(2, 60)],
        "",
        "
            0  refund 1
            0  hit 1  ok 1
            0  hit 1  ok 0
            0  hit 1  wait 61000 retry-after 61
    ",
    );
}

#[test]
fn a_changed_limit_keeps_the_hits_and_the_wait_allows_for_the_excess() {
    timeline(
        &[(5, 60)],
        "",
        "
            0  hit 2  ok 3
         5000  hit 3  ok 0
        10000  limit 10
        10000  hit 3  ok 2
        20000  limit 4
        20000  hit 1  wait 46000 retry-after 46
        61000  hit 1  wait 5000 retry-after 5
        66000  hit 1  ok 0
    ",
    );
}

#[test]
fn a_look_and_a_hit_agree_on_a_block_and_neither_lengthens_it() {
    timeline(
        &[(1, 60)],
        "block_seconds = 300",
        "
             0  hit 1  ok 0
           500  hit 0  wait 60500 retry-after 61
          1000  hit 1  wait 300000 retry-after 300
        101000  hit 0  wait 200000 retry-after 200
        101000  hit 1  wait 200000 retry-after 200
        301000  hit 1  ok 0
    ",
    );
}

#[test]
fn a_clock_that_steps_back_frees_nothing() {
    timeline(
        &[(2, 60)],
        "",
        "
        90000  hit 1  ok 1
         1000  hit 1  ok 0
         2000  hit 1  wait 149000 retry-after 149
       151000  hit 2  ok 0
    ",
    );
}

#[test]
fn every_window_is_enforced_and_the_reply_names_the_one_exceeded() {
    let clocked = Clocked::start(&policy("default", &[(5, 1), (60, 30), (100, 300)], ""));
    let spend_from = |start: i64, bursts: i64| {
        for burst in 0..bursts {
            clocked.set(start + burst * 1_100);
            clocked.app.get("/ratelimit/a?cost=5").ok();
        }
    };
    let exceeded = |time: i64| {
        clocked.set(time);
        let reply = clocked.app.get("/ratelimit/a").problem(429, "rate_limited");
        (reply.json["exceeded"].clone(), reply.json["limit"].clone())
    };
    spend_from(0, 1);
    assert_eq!(exceeded(500), (json!(["default-1s"]), json!(5)));
    spend_from(1_100, 11);
    assert_eq!(exceeded(20_000), (json!(["default-30s"]), json!(60)));
    spend_from(60_000, 8);
    assert_eq!(exceeded(120_000), (json!(["default-300s"]), json!(100)));
}

#[test]
fn a_window_is_stored_as_documented_and_expires_with_its_newest_bucket() {
    let clocked = Clocked::start(&policy("default", &[(1_000, 60)], "block_seconds = 10"));
    let stored = || hex::encode(clocked.redis.get::<Vec<u8>>(&["GET", "tb:rl:default:{a}:60"]));
    clocked.app.get("/ratelimit/a?cost=7").ok();
    clocked.set(2_000);
    clocked.app.get("/ratelimit/a").ok();
    assert_eq!(stored(), ["01", "01", "0000f4865702", "00000008", "07", "00", "01"].concat());
    clocked.app.get("/ratelimit/a?cost=255").ok();
    assert_eq!(stored(), ["01", "02", "0000f4865702", "00000107", "0007", "0000", "0100"].concat());
    assert_eq!(
        clocked.redis.get::<i64>(&["PEXPIRETIME", "tb:rl:default:{a}:60"]),
        EPOCH_MS + 63_000
    );

    clocked.app.send("PUT", "/ratelimit/a/override", json!({ "limits": [3] })).ok();
    clocked.app.get("/ratelimit/a").problem(429, "rate_limited");
    assert_eq!(clocked.redis.get::<String>(&["GET", "tb:rl:default:{a}:o"]), ",60:3");
    assert_eq!(clocked.redis.get::<i64>(&["GET", "tb:rl:default:{a}:b"]), EPOCH_MS + 12_000);
}
