//! The means to break things, and to check what is left.

mod fault;
mod ledger;
mod proxy;
mod replication;
mod tls;
mod tour;

pub use self::fault::{Fault, durable_redis};
pub use self::ledger::{Habit, Ledger};
pub use self::proxy::Proxy;
pub use self::replication::{Sentinel, replica_of, wait_until_copied};
pub use self::tls::Certificates;
pub use self::tour::tour;
use crate::support::{Client, Project, Redis, Reply, Service, eventually};

pub const INCREMENT: &str = "/posts/1/stats/views:incr";
pub const VIEWS: &str = "/posts/1/stats/views";

/// For a test that has to sit out a deadline.
pub fn serve_hastily(project: &Project, flags: &[&str]) -> Service {
    project.serve_with(&[&["--timeout-ms", "1500"], flags].concat())
}

/// Sends a request again for as long as the reply says that nothing was written.
#[track_caller]
pub fn persist(client: &Client, method: &str, path: &str) -> Reply {
    eventually("the store is back", || {
        Some(client.call(method, path)).filter(|reply| reply.status != 503)
    })
}

/// A number from `INFO`, named by all that stands before it on its line. 0 if there is none.
pub fn statistic(redis: &Redis, prefix: &str) -> u64 {
    let info: String = redis.get(&["INFO", "everything"]);
    let rest = info.lines().find_map(|line| line.strip_prefix(prefix));
    rest.map_or(0, |rest| rest.split(',').next().unwrap().parse().unwrap())
}
