//! Redis's slowest command, by its own log.

use crate::support::Redis;

/// Far below the target, so that there is a figure to show.
const MICROSECONDS_MIN: &str = "100";

pub fn start(redis: &Redis) {
    redis.run(&["CONFIG", "SET", "slowlog-max-len", "1000000"]);
    redis.run(&["CONFIG", "SET", "slowlog-log-slower-than", MICROSECONDS_MIN]);
}

pub fn stop(redis: &Redis) {
    redis.run(&["CONFIG", "SET", "slowlog-log-slower-than", "-1"]);
}

/// The longest entry of the slow log in ms, which is then emptied.
pub fn slowest(redis: &Redis) -> f64 {
    let entries: Vec<Vec<redis::Value>> = redis.get(&["SLOWLOG", "GET", "-1"]);
    // Emptying a long log is slow itself, and must not become its first entry.
    stop(redis);
    redis.run(&["SLOWLOG", "RESET"]);
    start(redis);
    // Only the benchmark itself sends `KEYS`.
    let command = |entry: &[redis::Value]| entry[3].as_sequence().unwrap()[0].clone();
    let entries =
        entries.iter().filter(|entry| command(entry) != redis::Value::BulkString(b"KEYS".into()));
    let times = entries.map(|entry| redis::from_redis_value_ref::<f64>(&entry[2]).unwrap());
    times.fold(0., f64::max) / 1_000.
}
