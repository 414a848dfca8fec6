//! One Redis server, and the connections to it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deadpool_redis::Connection;
use futures_util::future::{BoxFuture, FutureExt, Shared};
use metrics::{Histogram, histogram};
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue, InfoDict, Pipeline, Value};
use tokio::time::{Instant, timeout_at};

use super::channel::Channel;
use super::connector::{Connector, POOL_SIZE};
use super::error::{CallError, Cause, Detail, Result, parse};
use super::replicas::RecentOffsets;
use super::sent_scripts::SentScripts;

static ROUND_TRIPS: LazyLock<Histogram> = LazyLock::new(
    || histogram!(description: "Time for one pipeline to Redis and back", "tallybit_redis_round_trip_seconds"),
);

/// How long a replica that failed a read is passed over.
const AVOID_FOR: Duration = Duration::from_secs(2);
/// How long a server's word that it is the primary holds. Asking with every read would double
/// Redis's work for it.
const ROLE_TRUSTED_FOR: Duration = Duration::from_millis(100);
/// How long a pooled connection that has just answered is used again without a check.
const JUST_USED_FOR: Duration = Duration::from_secs(1);

pub struct Node {
    pub address: ConnectionAddr,
    /// Empty unless it is a primary whose replicas answer reads.
    pub offsets: RecentOffsets,
    pub sent_scripts: SentScripts,
    /// It never has an idle connection to give, so each shared one is driven by the runtime that
    /// asked for it.
    shared_connector: Arc<Connector>,
    pool: Connector,
    /// The pool sends a `PING` on each connection before it lends it, which would double the round
    /// trips of work with many steps. So a step leaves its connection here for the next one.
    just_used: Mutex<Vec<JustUsed>>,
    /// Grows whenever the connections so far must be given up, as when the server closes one.
    generation: Arc<AtomicU64>,
    channels: [Mutex<Option<Connecting>>; Channel::SHARED_COUNT],
    /// When the newest of the writes that the server has run and answered was sent.
    answered_write_sent_at: Mutex<Option<Instant>>,
    avoided_until: Mutex<Instant>,
    last_seen_as_primary: Mutex<Option<RoleCheck>>,
}

/// A connection that is being opened, or the result of that. All callers wait for the same one.
type Connecting = Shared<BoxFuture<'static, Result<Arc<SharedConnection>, Cause>>>;

pub struct SharedConnection {
    connection: MultiplexedConnection,
    generation: u64,
    broken: AtomicBool,
}

struct JustUsed {
    connection: Connection,
    generation: u64,
    at: Instant,
}

#[derive(Clone, Copy)]
struct RoleCheck {
    at: Instant,
    generation: u64,
}

impl Node {
    /// [`Connector::new`] describes `url_names`.
    pub fn new(server: ConnectionInfo, url_names: &[String]) -> Self {
        let generation = Arc::new(AtomicU64::new(0));
        let connector = || Connector::new(server.clone(), url_names, Arc::clone(&generation));
        Self {
            address: server.addr().clone(),
            offsets: RecentOffsets::default(),
            sent_scripts: SentScripts::default(),
            shared_connector: Arc::new(connector()),
            pool: connector(),
            just_used: Mutex::default(),
            generation,
            channels: Default::default(),
            answered_write_sent_at: Mutex::default(),
            avoided_until: Mutex::new(Instant::now()),
            last_seen_as_primary: Mutex::default(),
        }
    }

    /// For a server that names a peer by port alone.
    pub fn host(&self) -> &str {
        match &self.address {
            ConnectionAddr::Tcp(host, _) | ConnectionAddr::TcpTls { host, .. } => host,
            _ => "localhost",
        }
    }

    /// Runs one read on this very server.
    pub async fn ask<T: FromRedisValue>(
        &self,
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T, Cause> {
        self.ask_on(Channel::Reads, command, deadline).await
    }

    pub async fn ask_on<T: FromRedisValue>(
        &self,
        channel: Channel,
        command: &Cmd,
        deadline: Instant,
    ) -> Result<T, Cause> {
        let mut pipeline = redis::pipe();
        pipeline.add_command(command.clone());
        let replies = self.send(channel, &pipeline, deadline).await;
        match replies.map_err(|error| error.cause().clone())?.swap_remove(0) {
            Value::ServerError(error) => Err(Cause::from(&error)),
            reply => parse(reply),
        }
    }

    /// `None` on a host that forbids `INFO` or has renamed it.
    pub async fn info(&self, deadline: Instant) -> Result<Option<InfoDict>, Cause> {
        match self.ask(&redis::cmd("INFO"), deadline).await {
            Err(cause) if cause.is_forbidden() => Ok(None),
            info => info.map(Some),
        }
    }

    /// Sends `pipeline` once. The error is `NotApplied` only if none of it left this process.
    pub async fn send(
        &self,
        channel: Channel,
        pipeline: &Pipeline,
        deadline: Instant,
    ) -> Result<Vec<Value>> {
        if channel == Channel::Pool {
            return self.send_on_pooled(pipeline, deadline).await;
        }
        let shared = self.shared_connection(channel, deadline).await?;
        let replies = round_trip(&mut shared.connection.clone(), pipeline, deadline).await;
        if let Err(CallError::OutcomeUnknown(_)) = replies {
            shared.broken.store(true, Relaxed);
        }
        replies
    }

    async fn send_on_pooled(&self, pipeline: &Pipeline, deadline: Instant) -> Result<Vec<Value>> {
        let generation = self.generation.load(Relaxed);
        let mut connection = match self.take_just_used(generation) {
            Some(connection) => connection,
            None => {
                timeout_at(deadline, self.pool.check_out()).await.map_err(|_| Cause::Timeout)??
            }
        };
        let replies = round_trip(&mut connection, pipeline, deadline).await;
        // After an error, replies may still be on their way. After a reconnection, this connection
        // may lead to the wrong machine. Either way it must not go back to the pool.
        if replies.is_err() || generation != self.generation.load(Relaxed) {
            drop(Connection::take(connection));
            return replies;
        }
        let mut just_used = lock(&self.just_used);
        // The other half goes back to the pool, where callers may be waiting.
        if just_used.len() < POOL_SIZE / 2 {
            just_used.push(JustUsed { connection, generation, at: Instant::now() });
        }
        replies
    }

    /// Those that it passes over are closed if they may be broken, and otherwise go back to the pool.
    fn take_just_used(&self, generation: u64) -> Option<Connection> {
        loop {
            let used = lock(&self.just_used).pop()?;
            if used.generation != generation {
                drop(Connection::take(used.connection));
            } else if used.at.elapsed() < JUST_USED_FOR {
                return Some(used.connection);
            }
        }
    }

    pub async fn shared_connection(
        &self,
        channel: Channel,
        deadline: Instant,
    ) -> Result<Arc<SharedConnection>, Cause> {
        let connecting = {
            let mut current = lock(&self.channels[channel as usize]);
            match current.as_ref().and_then(Shared::peek) {
                Some(Ok(shared)) if self.is_usable(shared) => return Ok(Arc::clone(shared)),
                Some(_) => *current = None,
                None => {}
            }
            current.get_or_insert_with(|| self.connect()).clone()
        };
        timeout_at(deadline, connecting).await.map_err(|_| Cause::Timeout)?
    }

    /// Makes the next caller connect afresh, in case the server's name now means another machine.
    pub fn reconnect(&self) {
        self.generation.fetch_add(1, Relaxed);
        lock(&self.just_used).clear();
        self.pool.close_idle();
    }

    pub fn note_primary(&self) {
        let check = RoleCheck { at: Instant::now(), generation: self.generation.load(Relaxed) };
        *lock(&self.last_seen_as_primary) = Some(check);
    }

    /// A lost connection ends the trust, because the server may have restarted as an empty replica.
    pub fn is_known_primary(&self) -> bool {
        lock(&self.last_seen_as_primary).is_some_and(|check| {
            check.generation == self.generation.load(Relaxed)
                && check.at.elapsed() < ROLE_TRUSTED_FOR
        })
    }

    pub fn note_answered_write(&self, sent_at: Instant) {
        let mut newest = lock(&self.answered_write_sent_at);
        *newest = newest.max(Some(sent_at));
    }

    pub fn has_answered_write_sent_after(&self, time: Instant) -> bool {
        lock(&self.answered_write_sent_at).is_some_and(|sent_at| sent_at > time)
    }

    pub fn avoid_for_a_while(&self) {
        *lock(&self.avoided_until) = Instant::now() + AVOID_FOR;
    }

    pub fn is_avoided(&self) -> bool {
        *lock(&self.avoided_until) > Instant::now()
    }

    fn is_usable(&self, shared: &SharedConnection) -> bool {
        !shared.broken.load(Relaxed) && shared.generation == self.generation.load(Relaxed)
    }

    fn connect(&self) -> Connecting {
        let generation = self.generation.load(Relaxed);
        let connector = Arc::clone(&self.shared_connector);
        let connecting = async move {
            let connection = Connection::take(connector.check_out().await?);
            Ok(Arc::new(SharedConnection {
                connection,
                generation,
                broken: AtomicBool::new(false),
            }))
        };
        let connecting = connecting.boxed().shared();
        // A task of its own finishes the work even if every caller reaches its deadline first.
        tokio::spawn(connecting.clone());
        connecting
    }
}

/// No value here is ever left half changed, so a panic elsewhere does not spoil it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn round_trip(
    connection: &mut impl ConnectionLike,
    pipeline: &Pipeline,
    deadline: Instant,
) -> Result<Vec<Value>> {
    let start = Instant::now();
    if start >= deadline {
        return Err(Cause::Timeout.into());
    }
    let sending = connection.req_packed_commands(pipeline, 0, pipeline.len());
    let replies = timeout_at(deadline, sending).await;
    ROUND_TRIPS.record(start.elapsed());
    let cause = match replies {
        Ok(Ok(replies)) if replies.len() == pipeline.len() => return Ok(replies),
        Ok(Ok(_)) => Cause::UnexpectedReply,
        Ok(Err(error)) => Cause::Disconnected(Detail(error.to_string())),
        Err(_) => Cause::Timeout,
    };
    Err(CallError::OutcomeUnknown(cause))
}
