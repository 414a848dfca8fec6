//! Applies writes, one or many, and upgrades the keys of older versions that they meet.
//!
//! It works in rounds. Each round sends one call for each slot, so writes to one record keep their
//! order. A write that finds a stale key goes back to the front of its queue, and is sent again once
//! the key has been upgraded or its version learned. A call that Redis turns away for being of
//! another day is prepared again at Redis's time, and one that a fence turns away, with the layout as it
//! then is.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::time::Instant;

use super::capped::Capped;
use super::fence::{Fenced, MOVED};
use super::prepared::PreparedWrite;
use super::protocol::UpdateScript;
use super::protocol::answer::WriteAnswer;
use super::report;
use super::upgrader::{Upgrade, Upgrader, ValuesKey};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::records::journal::agenda::Agendas;
use crate::records::update::{Receipt, Write, WriteResult};
use crate::redis::{
    Batcher, CallError, Cause, Context, Result, Slot, StoreError, Unreadable, Workload, call_length,
};

/// A write can be stale for an old version, and again for one registered meanwhile. After that,
/// what stops it is damage that an upgrade does not see, such as a marker of no known version.
const STALE_TRIES_MAX: u8 = 3;
pub(super) const LATE: StoreError =
    StoreError::Unavailable("a write to a parent was delayed, or its server's clock is far ahead");

pub struct Writer {
    context: Context,
    registry: Arc<Registry>,
    agendas: Arc<Agendas>,
    upgrader: Upgrader,
    batcher: Batcher<UpdateScript>,
}

/// One caller's writes, on their way.
struct Progress<'a> {
    writer: &'a Writer,
    lineage: Arc<Lineage>,
    /// That of the caller's lineage.
    placed_since: u32,
    /// The last refusal of this round.
    fenced: Option<Fenced>,
    deadline: Instant,
    /// Each slot's writes, in the order in which they have to apply.
    queues: BTreeMap<Slot, VecDeque<(PreparedWrite, Attempt)>>,
    results: Vec<Result<Receipt>>,
}

#[derive(Clone, Copy)]
struct Attempt {
    /// The write's place among the caller's.
    position: usize,
    stale_tries: u8,
}

impl Writer {
    pub(super) fn new(
        context: &Context,
        registry: &Arc<Registry>,
        capped: &Arc<Capped>,
        agendas: &Arc<Agendas>,
    ) -> Self {
        let script = UpdateScript {
            context: context.clone(),
            capped: Arc::clone(capped),
            agendas: Arc::clone(agendas),
        };
        Self {
            context: context.clone(),
            registry: Arc::clone(registry),
            agendas: Arc::clone(agendas),
            upgrader: Upgrader::new(context),
            batcher: Batcher::new(Arc::clone(&context.redis), script),
        }
    }

    /// Nearly every write is done at its first try, and so is spared the queues of a batch. Any other
    /// answer means that nothing was written.
    pub async fn apply(
        &self,
        lineage: &Arc<Lineage>,
        write: Write,
        deadline: Instant,
    ) -> Result<Receipt> {
        let _admission = self.context.redis.admit(Workload::Writes, write.update.weight())?;
        self.agendas.let_drain_catch_up(lineage.latest(), deadline).await;
        let now = self.context.clock.now();
        let Some(prepared) = PreparedWrite::new(&self.context, lineage, write, now) else {
            return Ok(WriteResult::FieldDropped.into());
        };
        let (prepared, answer) = self.batcher.submit(prepared, deadline).await?;
        if let WriteAnswer::Done(receipt) = answer {
            return Ok(receipt);
        }

        // Boxed, so that this rare step does not enlarge the future of every write.
        self.apply_admitted(lineage, vec![prepared.write], deadline).boxed().await.swap_remove(0)
    }

    /// Applies independent writes, those to one record in order, and returns a result for each.
    pub async fn apply_all(
        &self,
        lineage: &Arc<Lineage>,
        writes: Vec<Write>,
        deadline: Instant,
    ) -> Result<Vec<Result<Receipt>>> {
        let weight = writes.iter().map(|write| write.update.weight()).sum();
        let _admission = self.context.redis.admit(Workload::Writes, weight)?;
        self.agendas.let_drain_catch_up(lineage.latest(), deadline).await;
        Ok(self.apply_admitted(lineage, writes, deadline).await)
    }

    /// As [`Self::apply_all`], for writes that have been admitted, or whose children's were.
    pub async fn apply_admitted(
        &self,
        lineage: &Arc<Lineage>,
        writes: Vec<Write>,
        deadline: Instant,
    ) -> Vec<Result<Receipt>> {
        let mut progress = Progress {
            writer: self,
            lineage: Arc::clone(lineage),
            placed_since: lineage.latest().placed_since,
            fenced: None,
            deadline,
            queues: BTreeMap::new(),
            results: writes.iter().map(|_| Err(Cause::Timeout.into())).collect(),
        };
        let attempts = (0..).map(|position| Attempt { position, stale_tries: 0 });
        progress.enqueue(writes.into_iter().zip(attempts), self.context.clock.now());
        while progress.queues.values().any(|queue| !queue.is_empty()) {
            let stale_keys = progress.send_round().await;
            if !stale_keys.is_empty() {
                progress.repair(stale_keys).boxed().await;
            }
            if let Some(fenced) = progress.fenced.take() {
                progress.wait_at(fenced).boxed().await;
            }
        }
        progress.results
    }
}

impl Progress<'_> {
    fn enqueue(&mut self, writes: impl IntoIterator<Item = (Write, Attempt)>, now: Timestamp) {
        let context = &self.writer.context;
        let layout = self.lineage.latest();
        for (write, attempt) in writes {
            // Receipts stay in the slot where they were left, and dense ids are fewer.
            if layout.placed_since != self.placed_since
                && (write.update.delivery.is_some()
                    || layout.record_id(write.record.id.clone()).is_err())
            {
                self.results[attempt.position] = Err(MOVED);
                continue;
            }
            match PreparedWrite::new(context, &self.lineage, write, now) {
                Some(prepared) => {
                    self.queues.entry(prepared.slot).or_default().push_back((prepared, attempt));
                }
                None => self.results[attempt.position] = Ok(WriteResult::FieldDropped.into()),
            }
        }
    }

    /// Sends one call for each slot, and returns the keys of the writes that were stale.
    async fn send_round(&mut self) -> Vec<ValuesKey> {
        let mut calls = Vec::with_capacity(self.queues.len());
        let mut sent = Vec::with_capacity(self.queues.len());
        for (&slot, queue) in self.queues.iter_mut().filter(|(_, queue)| !queue.is_empty()) {
            let length = call_length::<UpdateScript>(queue.iter().map(|(prepared, _)| prepared));
            let (writes, attempts): (Vec<_>, Vec<_>) = queue.drain(..length).unzip();
            calls.push(writes);
            sent.push((slot, attempts));
        }
        let results = self.writer.batcher.run(calls, self.deadline).await;

        let mut stale_keys = Vec::new();
        for ((slot, attempts), result) in sent.into_iter().zip(results) {
            match result {
                Ok(answers) => {
                    let redis_time = answers.iter().find_map(|(_, answer)| answer.wrong_day_at());
                    // Last first, so that those who go back to the front keep their order.
                    for ((prepared, answer), attempt) in answers.into_iter().zip(attempts).rev() {
                        self.settle(prepared, attempt, answer, &mut stale_keys);
                    }
                    if let Some(now) = redis_time {
                        self.prepare_again(slot, now);
                    }
                }
                Err(error) => self.fail_slot(slot, &attempts, &error),
            }
        }
        stale_keys
    }

    fn settle(
        &mut self,
        prepared: PreparedWrite,
        mut attempt: Attempt,
        answer: WriteAnswer,
        stale_keys: &mut Vec<ValuesKey>,
    ) {
        match answer {
            WriteAnswer::Done(receipt) => self.results[attempt.position] = Ok(receipt),
            WriteAnswer::Damaged => self.fail(&prepared, attempt, Unreadable::Malformed.into()),
            WriteAnswer::Late => self.fail(&prepared, attempt, LATE),
            WriteAnswer::Stale if attempt.stale_tries == STALE_TRIES_MAX => {
                self.fail(&prepared, attempt, Unreadable::Malformed.into());
            }
            WriteAnswer::Stale => {
                attempt.stale_tries += 1;
                stale_keys.extend(prepared.values_keys());
                self.send_again(prepared, attempt);
            }
            WriteAnswer::Skipped => {
                // Its slice is likely to be as old as its total, and would cost a round of its own.
                stale_keys.extend(prepared.values_keys());
                self.send_again(prepared, attempt);
            }
            WriteAnswer::Fenced(fenced) => {
                self.fenced = Some(fenced);
                self.send_again(prepared, attempt);
            }
            WriteAnswer::WrongDay { .. } => self.send_again(prepared, attempt),
        }
    }

    fn send_again(&mut self, prepared: PreparedWrite, attempt: Attempt) {
        self.queues.entry(prepared.slot).or_default().push_front((prepared, attempt));
    }

    fn prepare_again(&mut self, slot: Slot, now: Timestamp) {
        let queue = self.queues.remove(&slot).unwrap_or_default();
        self.enqueue(queue.into_iter().map(|(prepared, attempt)| (prepared.write, attempt)), now);
    }

    fn fail(&mut self, prepared: &PreparedWrite, attempt: Attempt, error: StoreError) {
        if let StoreError::Unreadable(cause) = &error {
            report::unreadable(&self.lineage, &prepared.write.record, cause);
        }
        self.results[attempt.position] = Err(error);
    }

    /// A write must not overtake an earlier one that may yet apply, so the rest stay unsent.
    fn fail_slot(&mut self, slot: Slot, sent: &[Attempt], error: &CallError) {
        for attempt in sent {
            self.results[attempt.position] = Err(error.clone().into());
        }
        for (_, attempt) in self.queues.remove(&slot).unwrap_or_default() {
            self.results[attempt.position] = Err(error.clone().into_not_applied().into());
        }
    }

    /// Prepares the waiting writes afresh, once they can get past the fence.
    async fn wait_at(&mut self, fenced: Fenced) {
        let waited = fenced.wait(&self.writer.registry, &mut self.lineage, self.deadline).await;
        let waiting = std::mem::take(&mut self.queues).into_values().flatten();
        let waiting = waiting.map(|(prepared, attempt)| (prepared.write, attempt));
        match waited {
            Ok(()) => self.enqueue(waiting, self.writer.context.clock.now()),
            Err(error) => {
                waiting.for_each(|(_, attempt)| self.results[attempt.position] = Err(error.clone()))
            }
        }
    }

    /// Deals with the stale keys, and prepares the waiting writes afresh.
    async fn repair(&mut self, stale_keys: Vec<ValuesKey>) {
        let unusable = self.upgrade(stale_keys).await;
        let mut usable = Vec::new();
        for (prepared, attempt) in std::mem::take(&mut self.queues).into_values().flatten() {
            match prepared.values_keys().iter().find_map(|key| unusable.get(&key.name)) {
                Some(error) => self.fail(&prepared, attempt, error.clone()),
                None => usable.push((prepared.write, attempt)),
            }
        }
        self.enqueue(usable, self.writer.context.clock.now());
    }

    /// Upgrades keys of older versions, and learns of newer ones. Returns the keys that stay
    /// unusable, each with the reason.
    async fn upgrade(&mut self, mut keys: Vec<ValuesKey>) -> HashMap<String, StoreError> {
        keys.sort_unstable();
        keys.dedup();
        let upgrades = self.writer.upgrader.upgrade(&self.lineage, &keys, self.deadline).await;
        let all_were_old = upgrades.iter().all(|upgrade| matches!(upgrade, Ok(Upgrade::Upgraded)));
        let learned = if all_were_old {
            Ok(false)
        } else {
            self.writer.registry.learn_new_versions(&mut self.lineage, self.deadline).await
        };

        let mut unusable = HashMap::new();
        for (key, upgrade) in keys.into_iter().zip(upgrades) {
            let error = match (upgrade, &learned) {
                (Ok(Upgrade::Upgraded | Upgrade::Current), _) => continue,
                // The key may be of the version that has just been learned.
                (Ok(Upgrade::Unreadable(_)), Ok(true)) => continue,
                (Ok(Upgrade::Unreadable(cause)), Ok(false)) => cause.into(),
                (Ok(Upgrade::Unreadable(_)), Err(error)) => error.clone(),
                (Err(error), _) => error.into_not_applied(),
            };
            unusable.insert(key.name, error);
        }
        unusable
    }
}
