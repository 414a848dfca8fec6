//! A Redis on the shipped `redis.conf`.

use super::in_checkout;
use crate::support::{Project, Redis, eventually, until};

fn start() -> Redis {
    Redis::with(&["--include", in_checkout("deploy/redis/redis.conf").to_str().unwrap()])
}

#[test]
fn a_count_outlives_a_killed_redis() {
    let mut redis = start();
    let service = Project::new(&redis.url()).serve();
    service.post("/posts/1/stats/likes:incr?by=7").ok();
    // Redis holds a write back while the disk is busy with the last one.
    until("the write is in the log", || {
        redis.get::<String>(&["INFO", "persistence"]).contains("aof_buffer_length:0")
    });

    redis.restart();
    let reply = eventually("the service reads again", || {
        Some(service.get("/posts/1/stats/likes")).filter(|reply| reply.status == 200)
    });
    assert_eq!(reply.json["value"], 7);
}

#[test]
fn the_memory_alert_has_a_limit_to_measure_against() {
    let redis = start();
    let service = Project::new(&redis.url()).serve();
    assert!(service.metric("tallybit_redis_memory_used_ratio", &[]).unwrap() > 0.);
}
