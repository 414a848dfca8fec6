//! A TCP proxy that lets Redis run a command, and then loses the reply or holds it back.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread::spawn;

use crate::support::{Redis, free_port, until};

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
    held_command: OnceLock<&'static str>,
    has_seen_held_command: AtomicBool,
    has_released: AtomicBool,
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

    /// Passes on no reply from the first `command` until [`Self::release`].
    pub fn hold_replies_from(&self, command: &'static str) {
        self.state.held_command.set(command).unwrap();
    }

    pub fn release(&self) {
        self.state.has_released.store(true, SeqCst);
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
    let shared = Arc::clone(&state);
    pump(&caller, &server, move |bytes| {
        let has = |command: &str| memchr::memmem::find(bytes, command.as_bytes()).is_some();
        seen.fetch_or(has("EVAL"), SeqCst);
        let is_held = shared.held_command.get().is_some_and(|command| has(command));
        shared.has_seen_held_command.fetch_or(is_held, SeqCst);
        true
    });
    pump(&server, &caller, move |_| {
        if state.has_seen_held_command.load(SeqCst) {
            until("the test releases the replies", || state.has_released.load(SeqCst));
        }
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
