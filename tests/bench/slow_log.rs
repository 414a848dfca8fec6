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
    slowest_named(redis).0
}

/// As [`slowest`], with the command and the start of its first key.
pub fn slowest_named(redis: &Redis) -> (f64, String) {
    let entries: Vec<Vec<redis::Value>> = redis.get(&["SLOWLOG", "GET", "-1"]);
    // Emptying a long log is slow itself, and must not become its first entry.
    stop(redis);
    redis.run(&["SLOWLOG", "RESET"]);
    start(redis);
    let read = |entry: &Vec<redis::Value>| {
        let words: Vec<Vec<u8>> = redis::from_redis_value_ref(&entry[3]).unwrap();
        let word =
            |position| String::from_utf8_lossy(words.get(position).map_or(&[], Vec::as_slice));
        let key = word(if word(0).starts_with("EVAL") { 3 } else { 1 });
        let time: f64 = redis::from_redis_value_ref(&entry[2]).unwrap();
        (time / 1_000., format!("{} {}", word(0), key.split('{').next().unwrap()))
    };
    // Only the benchmark itself sends `KEYS`.
    let commands = entries.iter().map(read).filter(|(_, command)| !command.starts_with("KEYS"));
    commands.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
}
