//! Fills a fresh Redis with posts, and measures the growth of its `used_memory`.

use std::fs::File;
use std::io::BufWriter;
use std::time::{Duration, Instant};

use super::community::{self, FIELDS, POSTS, Post};
use crate::support::{Process, Project, Redis, layout, until};
use crate::{info, slow_log};

const POSTS_PER_PIPELINE: usize = 1_000;
const SETTLING_ROUNDS_MAX: usize = 100;
const COMMAND_TIMEOUT: Duration = Duration::from_secs(900);

/// A Redis whose posts tallybit has stored.
pub struct Filled {
    pub redis: Redis,
    pub project: Project,
    pub bytes_a_post: f64,
}

/// A Hash for each post and each of its days, without the fields that are zero, and a Set of any likers.
pub fn plain_hashes(posts: impl Iterator<Item = Post>) -> f64 {
    let redis = Redis::start();
    bytes_a_post(&redis, || {
        let mut connection = redis.connect().unwrap();
        let mut pipeline = redis::pipe();
        for (count, Post { id, total, days, likers }) in (1..).zip(posts) {
            pipeline.cmd("HSET").arg(format!("post:{id}")).arg(community::present(total));
            for (date, values) in days {
                let key = format!("post:{id}:{}", date.replace('-', ""));
                pipeline.cmd("HSET").arg(&key).arg(community::present(values));
                pipeline.cmd("EXPIRE").arg(&key).arg(86_400);
            }
            if !likers.is_empty() {
                pipeline.cmd("SADD").arg(format!("post:{id}:likers")).arg(likers);
            }
            if count % POSTS_PER_PIPELINE == 0 {
                pipeline.exec(&mut connection).unwrap();
                pipeline.clear();
            }
        }
    })
}

pub fn layout_file(version: u32, options: &str, fields: &[&str]) -> String {
    let options = format!("{options}\ndaily = {{ zone = \"UTC\", keep_days = 30 }}");
    let fields: Vec<_> = fields.iter().map(|name| format!("{name} u32 sat")).collect();
    layout("posts/stats", version, &options, &fields)
}

pub fn tallybit(options: &str, posts: impl Iterator<Item = Post>) -> Filled {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[layout_file(1, options, &FIELDS)]);
    let file = File::create(project.path().join("posts")).unwrap();
    community::write_ndjson(BufWriter::new(file), posts).unwrap();
    let bytes_a_post =
        bytes_a_post(&redis, || run_long(&project, &["import", "posts/stats", "posts"]));
    Filled { redis, project, bytes_a_post }
}

/// Runs a command that takes longer than a test would wait.
pub fn run_long(project: &Project, words: &[&str]) {
    let log = File::create(project.path().join("log")).unwrap();
    let mut command = project.command(words);
    let mut process = Process::spawn(command.stdout(log.try_clone().unwrap()).stderr(log));
    let start = Instant::now();
    while process.ended().is_none() {
        assert!(start.elapsed() < COMMAND_TIMEOUT, "{words:?} does not end");
        std::thread::sleep(Duration::from_millis(100));
    }
    assert!(process.wait().success(), "{words:?} failed");
}

/// The growth that `fill` leaves behind, once its connections have closed.
fn bytes_a_post(redis: &Redis, fill: impl FnOnce()) -> f64 {
    slow_log::stop(redis);
    let before = settled_memory(redis);
    fill();
    (settled_memory(redis) - before) / POSTS as f64
}

pub fn settled_memory(redis: &Redis) -> f64 {
    until("the other clients have gone", || info(redis, "connected_clients") == 1.);
    // While a table grows, Redis holds the old one too. Each look-up moves some of it.
    let mut last = f64::MAX;
    for _ in 0..SETTLING_ROUNDS_MAX {
        std::thread::sleep(Duration::from_millis(500));
        redis.run(&["EVAL", "for _ = 1, 2e6 do redis.call('EXISTS', 'none') end", "0"]);
        let used = info(redis, "used_memory");
        if (last - used).abs() < 10_000. {
            return used;
        }
        last = used;
    }
    panic!("Redis's memory does not settle");
}
