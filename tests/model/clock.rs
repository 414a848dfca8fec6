//! A service whose scripts read a clock that the test sets.
//!
//! The binary has no switch for this. A proxy rewrites `lua/lib/clock.lua` on its way to Redis.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use redis::Script;

use crate::support::{Project, Redis, Service};

const REAL: &str = r#"redis.call("TIME")"#;
const REPLACED: &str = r#"redis.call("MGET", "clock:seconds", "clock:microseconds")"#;

/// In the year 2100, so that no key expires by the real clock. A multiple of every window in use.
pub const EPOCH_MS: i64 = 4_102_444_800_000;

pub struct Clocked {
    pub app: Service,
    pub redis: Redis,
    connection: RefCell<redis::Connection>,
    _project: Project,
}

impl Clocked {
    pub fn start(config: &str) -> Self {
        let (redis, listener) = (Redis::start(), TcpListener::bind("127.0.0.1:0").unwrap());
        let project =
            Project::new(&format!("redis://{}", listener.local_addr().unwrap())).config(config);
        let port = redis.port;
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                thread::spawn(move || relay(client, port));
            }
        });
        let connection = RefCell::new(redis.connect().unwrap());
        let clocked = Self { app: project.serve(), redis, connection, _project: project };
        clocked.set(0);
        clocked
    }

    /// In milliseconds from [`EPOCH_MS`].
    pub fn set(&self, time: i64) {
        let time = EPOCH_MS + time;
        let parts = [("clock:seconds", time / 1_000), ("clock:microseconds", time % 1_000 * 1_000)];
        redis::cmd("MSET").arg(&parts).exec(&mut self.connection.borrow_mut()).unwrap();
    }
}

fn relay(client: TcpStream, port: u16) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut server = TcpStream::connect(("127.0.0.1", port))?;
    server.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let (mut from_server, mut to_client) = (server.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from_server, &mut to_client));

    let (mut commands, mut parser) = (BufReader::new(client), redis::Parser::new());
    let mut hashes: HashMap<Vec<u8>, Vec<u8>> = HashMap::new();
    let hash = |source: &str| Script::new(source).get_hash().as_bytes().to_vec();
    loop {
        let mut words: Vec<Vec<u8>> = redis::from_redis_value(parser.parse_value(&mut commands)?)?;
        if words[0] == b"EVAL" {
            let source = String::from_utf8(words[1].clone())?;
            let rewritten = source.replace(REAL, REPLACED);
            hashes.insert(hash(&source), hash(&rewritten));
            words[1] = rewritten.into();
        } else if words[0] == b"EVALSHA" && hashes.contains_key(&words[1]) {
            words[1] = hashes[&words[1]].clone();
        }
        server.write_all(&redis::pack_command(&words))?;
    }
}
