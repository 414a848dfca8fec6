//! Finds out whether Redis takes writes, while checks wait and nothing else shows that it does.
//!
//! A limit may fail open only if Redis has failed. But a flood of requests can hold up every call:
//! in the service's threads, and behind the others on its connection. So the probe has a thread and
//! a connection to itself.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use redis::Value;
use tokio::time::{Instant, sleep};

use super::admission::Workload;
use super::channel::Channel;
use super::client::Redis;
use super::node::Node;

/// It does nothing, but Redis treats it as a write: it waits through a pause of writes, and a
/// replica refuses it.
const EMPTY_WRITE: &str = "#!lua\nreturn 1";

const INTERVAL_MIN: Duration = Duration::from_millis(2);
const INTERVAL_MAX: Duration = Duration::from_millis(50);

/// Runs until the process ends. `timeout` is the time that a request has.
pub fn start_probing(redis: Arc<Redis>, timeout: Duration) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let thread = std::thread::Builder::new().name("probe".to_owned());
    thread.spawn(move || runtime.block_on(probe_while_checks_wait(&redis, timeout)))?;
    Ok(())
}

async fn probe_while_checks_wait(redis: &Redis, timeout: Duration) {
    // Several probes fit in the part of a request's time for which it needs the proof.
    let interval = (timeout / 16).clamp(INTERVAL_MIN, INTERVAL_MAX);
    let probe_timeout = interval * 4;
    loop {
        let last_round = Instant::now();
        let were_waiting = redis.is_waiting(Workload::Checks);
        sleep(interval).await;
        if !were_waiting {
            continue;
        }
        let Some(map) = redis.topology.known_map() else { continue };
        let is_silent = |primary: &&Arc<Node>| !primary.has_answered_write_sent_after(last_round);
        let silent = map.primaries().iter().filter(is_silent);
        join_all(silent.map(|primary| probe(primary, probe_timeout))).await;
    }
}

async fn probe(primary: &Node, timeout: Duration) {
    let mut pipeline = redis::pipe();
    pipeline.cmd("EVAL").arg(EMPTY_WRITE).arg(0);
    let sent_at = Instant::now();
    let replies = primary.send(Channel::Probes, &pipeline, sent_at + timeout).await;
    if replies.is_ok_and(|replies| replies == [Value::Int(1)]) {
        primary.note_answered_write(sent_at);
    }
}
