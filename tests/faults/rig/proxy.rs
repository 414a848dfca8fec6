//! A TCP proxy that lets Redis run a script, and then hangs up instead of passing on the reply.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::spawn;

use crate::support::{Redis, free_port};

pub struct Proxy {
    port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    lose_every: AtomicU64,
    replies: AtomicU64,
    lost: AtomicU64,
    closed: AtomicBool,
}

impl Proxy {
    pub fn before(redis: &Redis) -> Self {
        let (proxy, upstream) = (Self { port: free_port(), state: Arc::default() }, redis.port);
        let listener = TcpListener::bind(("127.0.0.1", proxy.port)).unwrap();
        let state = Arc::clone(&proxy.state);
        spawn(move || {
            for caller in listener.incoming().flatten().take_while(|_| !state.closed.load(SeqCst)) {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", upstream)) {
                    relay(caller, server, Arc::clone(&state));
                }
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Loses one reply in `period`, or none for 0.
    pub fn lose_every(&self, period: u64) {
        self.state.lose_every.store(period, SeqCst);
    }

    pub fn lost(&self) -> u64 {
        self.state.lost.load(SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.closed.store(true, SeqCst);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(caller: TcpStream, server: TcpStream, state: Arc<State>) {
    let carries_scripts = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&carries_scripts);
    pump(&caller, &server, move |bytes| {
        if !seen.load(SeqCst) && bytes.windows(4).any(|word| word == b"EVAL") {
            seen.store(true, SeqCst);
        }
        true
    });
    pump(&server, &caller, move |_| {
        let period = state.lose_every.load(SeqCst);
        let loses = period > 0
            && carries_scripts.load(SeqCst)
            && state.replies.fetch_add(1, SeqCst).is_multiple_of(period);
        state.lost.fetch_add(loses.into(), SeqCst);
        !loses
    });
}

/// Copies until one side closes or `passes` objects, and then closes both.
fn pump(from: &TcpStream, to: &TcpStream, passes: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let _ = to.set_nodelay(true);
    spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && passes(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
    });
}
