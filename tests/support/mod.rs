//! Servers that a test starts, and that end when it does.

mod cluster;
mod files;
mod follower;
pub mod grpc;
mod process;
mod redis;
mod reservations;
mod service;
mod wall_clock;

use std::time::{Duration, Instant};

pub use self::cluster::Cluster;
pub use self::files::{KEYED, PACKED, PAGED, PLACEMENTS, Project, layout, policy, token};
pub use self::follower::Follower;
pub use self::process::{Process, free_port};
pub use self::redis::Redis;
pub use self::reservations::Held;
pub use self::service::{Client, Output, Reply, Service, run, tallybit, without_settings};
pub use self::wall_clock::WallClock;

/// Far beyond what any wait needs, so that a busy machine fails no test.
const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` finds something.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let give_up = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < give_up, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Runs `work` for 0 to `count` on several threads. The results come in no particular order.
pub fn in_parallel<T: Send>(
    threads: usize,
    count: usize,
    work: impl Fn(usize) -> T + Sync,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let share = |first| {
            scope.spawn(move || (first..count).step_by(threads).map(work).collect::<Vec<_>>())
        };
        let shares: Vec<_> = (0..threads).map(share).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    })
}

/// The UTC date `offset` days from today. Near midnight it waits, so that no test straddles it.
pub fn day(offset: i64) -> String {
    let left = 86_400 - jiff::Timestamp::now().as_second() % 86_400;
    if left < 30 {
        std::thread::sleep(Duration::from_secs(left as u64));
    }
    (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(24 * offset))
        .strftime("%F")
        .to_string()
}
