//! Delays the calls of rate limits on their way to Redis.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use crate::support::Redis;

/// A way to Redis on which requests that name a limiter wait while the gate is locked.
pub struct HeldHits {
    port: u16,
    pub gate: Arc<Mutex<()>>,
}

impl HeldHits {
    pub fn start(redis: &Redis) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), gate: Arc::default() };
        let gate = Arc::clone(&proxy.gate);
        let redis_port = redis.port;
        spawn(move || {
            for mut caller in listener.incoming().flatten() {
                let mut server = TcpStream::connect(("127.0.0.1", redis_port)).unwrap();
                let from_caller = caller.try_clone().unwrap();
                let to_server = server.try_clone().unwrap();
                let gate = Arc::clone(&gate);
                spawn(move || forward(from_caller, to_server, &gate));
                spawn(move || io::copy(&mut server, &mut caller));
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

fn forward(mut caller: TcpStream, mut server: TcpStream, gate: &Mutex<()>) -> io::Result<()> {
    let mut buffer = [0; 4_096];
    while let length @ 1.. = caller.read(&mut buffer)? {
        let bytes = &buffer[..length];
        if String::from_utf8_lossy(bytes).contains(":rl:") {
            drop(gate.lock());
        }
        server.write_all(bytes)?;
    }
    Ok(())
}
