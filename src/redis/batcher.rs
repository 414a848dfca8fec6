//! Lets operations that wait for the same server travel in one script call.
//!
//! Each primary has a lane, in which its operations wait. There is no timer. A batch takes what has
//! already arrived, so a lone request leaves at once, and batches grow only as load does. Several
//! batches are in flight together: Redis works on one while the service prepares the next.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};

use redis::Value;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout_at};
use tracing::{Instrument, Span};

use super::batch_script::{Answered, BatchScript, BoundScript, CALL_WEIGHT_MAX, call_length};
use super::call::{Access, Call};
use super::client::Redis;
use super::error::{CallError, Cause, Result};
use crate::budget::{Budget, Permit};

/// Primaries beyond this many share lanes, and so can delay each other.
const LANES: usize = 32;
/// Each batch is encoded and decoded in a task of its own, so more threads can use more of them.
/// What finds no room stays unsent, and a stall then leaves it provably not applied.
const BATCHES_PER_WORKER: usize = 8;
/// The most turns of the event loop for which a batch takes in new arrivals.
const GATHERING_TURNS_MAX: usize = 5;

/// Its callers must hold admission for their operations, which is what bounds the lanes' queues.
pub struct Batcher<S: BatchScript> {
    script: Arc<BoundScript<S>>,
    lanes: [OnceLock<Lane<S>>; LANES],
}

impl<S: BatchScript> Batcher<S> {
    pub fn new(redis: Arc<Redis>, script: S) -> Self {
        Self {
            script: Arc::new(BoundScript { redis, script }),
            lanes: [const { OnceLock::new() }; LANES],
        }
    }

    /// Runs each list of operations as one call, and returns a result for each list.
    ///
    /// A lone operation shares its call with those of other callers. Several are a batch already,
    /// so they leave at once and in the order given.
    pub async fn run(
        &self,
        mut calls: Vec<Vec<S::Operation>>,
        deadline: Instant,
    ) -> Vec<Result<Vec<Answered<S>>>> {
        if let [only_call] = calls.as_mut_slice()
            && only_call.len() == 1
        {
            let answered = self.submit(only_call.remove(0), deadline).await;
            return vec![answered.map(|answered| vec![answered])];
        }
        // Boxed, so that the future of a lone operation stays small.
        Box::pin(self.send(calls, deadline)).await
    }

    /// Runs one operation, in a call that it shares with whatever else is waiting.
    pub async fn submit(&self, operation: S::Operation, deadline: Instant) -> Result<Answered<S>> {
        let primary = self.script.redis.topology.primary_number(S::slot(&operation));
        let lane = self.lanes[primary % LANES].get_or_init(|| Lane::open(&self.script));
        lane.submit(operation, deadline).await
    }

    async fn send(
        &self,
        calls: Vec<Vec<S::Operation>>,
        deadline: Instant,
    ) -> Vec<Result<Vec<Answered<S>>>> {
        let encoded = calls.iter().map(|operations| self.script.encode(operations)).collect();
        let replies = self.script.redis.run(Access::Write, encoded, deadline).await;
        let mut results = Vec::with_capacity(calls.len());
        for (operations, reply) in calls.into_iter().zip(replies) {
            results.push(self.script.decode(operations, reply).map(Iterator::collect));
        }
        results
    }
}

struct Lane<S: BatchScript> {
    queue: mpsc::UnboundedSender<Queued<S>>,
}

struct Queued<S: BatchScript> {
    operation: S::Operation,
    waiter: Waiter<S>,
}

struct Waiter<S: BatchScript> {
    deadline: Instant,
    /// Set by the lane to send the operation, or by the caller to withdraw it, whichever is first.
    claimed: Arc<AtomicBool>,
    reply: oneshot::Sender<Result<Answered<S>>>,
    span: Span,
}

/// The operations of one call, and who waits for each.
struct SharedCall<S: BatchScript> {
    operations: Vec<S::Operation>,
    waiters: Vec<Waiter<S>>,
}

impl<S: BatchScript> Lane<S> {
    fn open(script: &Arc<BoundScript<S>>) -> Self {
        let (queue, waiting) = mpsc::unbounded_channel();
        tokio::spawn(form_batches(Arc::clone(script), waiting));
        Self { queue }
    }

    async fn submit(&self, operation: S::Operation, deadline: Instant) -> Result<Answered<S>> {
        let claimed = Arc::new(AtomicBool::new(false));
        let (reply, answer) = oneshot::channel();
        let waiter =
            Waiter { deadline, claimed: Arc::clone(&claimed), reply, span: Span::current() };
        // A lane ends only with the runtime. The wait below reports that like any other silence.
        let _ = self.queue.send(Queued { operation, waiter });

        if let Ok(Ok(answered)) = timeout_at(deadline, answer).await {
            return answered;
        }
        let was_sent = claimed.swap(true, AcqRel);
        if was_sent {
            Err(CallError::OutcomeUnknown(Cause::Timeout))
        } else {
            Err(CallError::NotApplied(Cause::Timeout))
        }
    }
}

fn batches_in_flight_max(redis: &Redis) -> usize {
    // `WAIT` blocks its connection, so more batches would only queue behind each other's.
    if redis.waits_for_replicas() {
        return 1;
    }
    BATCHES_PER_WORKER * Handle::current().metrics().num_workers()
}

async fn form_batches<S: BatchScript>(
    script: Arc<BoundScript<S>>,
    mut waiting: mpsc::UnboundedReceiver<Queued<S>>,
) {
    let places = Budget::new(batches_in_flight_max(&script.redis));
    while let Some(first) = waiting.recv().await {
        let place = places.take(1).await;
        let batch = gather(first, &mut waiting).await;
        tokio::spawn(send_batch(Arc::clone(&script), batch, place));
    }
}

/// Takes what arrives in one turn of the event loop. A larger batch would leave Redis idle while it
/// forms, and then make its callers wait for each other.
///
/// Equal operations cost Redis no more than one, so a batch of those takes a few more turns.
async fn gather<S: BatchScript>(
    first: Queued<S>,
    waiting: &mut mpsc::UnboundedReceiver<Queued<S>>,
) -> Vec<Queued<S>> {
    let mut weight = S::weight(&first.operation);
    let mut batch = vec![first];
    let mut all_are_equal = true;
    for _ in 0..GATHERING_TURNS_MAX {
        // Yielding lets the requests that have just arrived be read, so they can come along.
        yield_now().await;
        let length_before = batch.len();
        batch.reserve(waiting.len().min(CALL_WEIGHT_MAX));
        while weight < CALL_WEIGHT_MAX
            && let Ok(queued) = waiting.try_recv()
        {
            weight += S::weight(&queued.operation);
            all_are_equal &= S::order(&batch[0].operation, &queued.operation).is_eq();
            batch.push(queued);
        }
        let has_grown = batch.len() > length_before;
        if !(all_are_equal && has_grown && weight < CALL_WEIGHT_MAX) {
            break;
        }
    }
    batch
}

async fn send_batch<S: BatchScript>(
    script: Arc<BoundScript<S>>,
    mut batch: Vec<Queued<S>>,
    place: Permit,
) {
    let deadlines = batch.iter().map(|queued| queued.waiter.deadline);
    let deadline = deadlines.max().expect("a batch is not empty");
    // Connect before claiming, so that a wait for the connection does not count as being sent.
    connect(&script.redis, &mut batch, deadline).await;
    batch.retain(|queued| queued.waiter.claim());
    let span = batch_span(&batch);

    let calls = split_into_calls(batch);
    let encoded = calls.iter().map(|call| call.encode(&script)).collect();
    let mut delivery = script.redis.deliver(Access::Write, encoded, deadline);
    let mut unanswered: Vec<_> = calls.into_iter().map(Some).collect();
    let mut place = Some(place);
    while let Some(finished) = delivery.next_round().instrument(span.clone()).await {
        // A call that has to be sent again waits by itself, and holds up nobody else.
        drop(place.take());
        for (position, reply) in finished {
            let call = unanswered[position].take().expect("a call finishes once");
            match reply {
                Err(error) if error.cause().is_moving_slot() && call.is_divisible() => {
                    send_separately(&script, call);
                }
                reply => call.answer(&script, reply),
            }
        }
    }
}

/// A moving slot refuses a whole call for the keys of any one operation.
fn send_separately<S: BatchScript>(script: &Arc<BoundScript<S>>, call: SharedCall<S>) {
    for (operation, waiter) in call.operations.into_iter().zip(call.waiters) {
        let script = Arc::clone(script);
        let deadline = waiter.deadline;
        let span = waiter.span.clone();
        let alone = SharedCall { operations: vec![operation], waiters: vec![waiter] };
        let sending = async move {
            let reply = script.redis.call(Access::Write, alone.encode(&script), deadline).await;
            alone.answer(&script, reply);
        };
        tokio::spawn(sending.instrument(span));
    }
}

/// Connects to the primary of the first operation. If that fails, so do all its operations.
async fn connect<S: BatchScript>(redis: &Redis, batch: &mut Vec<Queued<S>>, deadline: Instant) {
    let slot = S::slot(&batch[0].operation);
    let Err(error) = redis.connect_for_write(slot, S::CHANNEL, deadline).await else {
        return;
    };
    error.report();
    let topology = &redis.topology;
    let primary = topology.primary_number(slot);
    let is_for_primary =
        |queued: &mut Queued<S>| topology.primary_number(S::slot(&queued.operation)) == primary;
    for queued in batch.extract_if(.., is_for_primary) {
        queued.waiter.finish(Err(error.clone()));
    }
}

fn split_into_calls<S: BatchScript>(mut batch: Vec<Queued<S>>) -> Vec<SharedCall<S>> {
    batch.sort_by(|first, second| S::order(&first.operation, &second.operation));
    let mut calls = Vec::new();
    let mut rest = batch.into_iter();
    while rest.len() > 0 {
        let length = call_length::<S>(rest.as_slice().iter().map(|queued| &queued.operation));
        let members = rest.by_ref().take(length);
        let (operations, waiters) = members.map(|queued| (queued.operation, queued.waiter)).unzip();
        calls.push(SharedCall { operations, waiters });
    }
    calls
}

impl<S: BatchScript> SharedCall<S> {
    fn is_divisible(&self) -> bool {
        self.operations.len() > 1
    }

    fn encode(&self, script: &BoundScript<S>) -> Call {
        let mut call = script.encode(&self.operations);
        call.is_divisible = self.is_divisible();
        call
    }

    fn answer(self, script: &BoundScript<S>, reply: Result<Value>) {
        match script.decode(self.operations, reply) {
            Ok(answers) => {
                for (waiter, answered) in self.waiters.into_iter().zip(answers) {
                    waiter.finish(Ok(answered));
                }
            }
            Err(error) => {
                for waiter in self.waiters {
                    waiter.finish(Err(error.clone()));
                }
            }
        }
    }
}

impl<S: BatchScript> Waiter<S> {
    /// Returns false if the caller has withdrawn the operation.
    fn claim(&self) -> bool {
        !self.claimed.swap(true, AcqRel)
    }

    fn finish(self, result: Result<Answered<S>>) {
        tracing::debug!(parent: &self.span, ok = result.is_ok(), "the batch is back from Redis");
        // The caller may have reached its deadline and gone.
        let _ = self.reply.send(result);
    }
}

/// A batch serves many requests, so it has a span of its own. Each request logs the batch's number.
fn batch_span<S: BatchScript>(batch: &[Queued<S>]) -> Span {
    static BATCHES: AtomicU64 = AtomicU64::new(1);

    let number = BATCHES.fetch_add(1, Relaxed);
    for queued in batch {
        tracing::debug!(parent: &queued.waiter.span, batch = number, "leaving for Redis in a batch");
    }
    tracing::debug_span!("batch", batch = number, operations = batch.len())
}
