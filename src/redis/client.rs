//! The handle through which a feature speaks to Redis, whatever its topology.

use std::sync::Arc;
use std::time::Duration;

use redis::{FromRedisValue, Value};
use tokio::time::Instant;

use super::admission::{Admission, Workload};
use super::call::{Access, Call};
use super::channel::Channel;
use super::delivery::{Delivery, Terms};
use super::endpoint::{Endpoint, Options};
use super::error::{CallError, Cause, Result, failures, parse};
use super::node::Node;
use super::primaries::Primaries;
use super::script::Script;
use super::sharding::{self, Sharding};
use super::slot::{SLOT_COUNT, ScratchKeys, Slot};
use super::topology::Topology;
use crate::budget::Permit;
use crate::shared_question::SharedQuestion;

/// Hidden shards hold far longer runs of slots than this, so such steps touch each of them.
const SLOT_STEP: usize = 64;

pub struct Redis {
    pub(super) topology: Arc<Topology>,
    pub(super) scratch: ScratchKeys,
    options: Options,
    admission: Admission,
    pub(super) identifying: SharedQuestion<Arc<Primaries>>,
}

impl Redis {
    /// Connects lazily, so it succeeds while Redis is down.
    pub fn new(endpoint: Endpoint, options: Options, scratch: ScratchKeys) -> Arc<Self> {
        // A series that starts at 0 shows its first failure as an increase.
        for cause in Cause::LABELS {
            failures(cause).increment(0);
        }
        if options.wait_replicas > 0 {
            ScratchKeys::prepare();
        }
        Arc::new(Self {
            topology: Topology::watch(endpoint, options.replica_reads),
            scratch,
            options,
            admission: Admission::new(options.pending_max),
            identifying: SharedQuestion::new(),
        })
    }

    /// Asks a single server whether one call may mix slots. Until it has said so, none does.
    pub async fn detect_sharding(&self, deadline: Instant) -> Result<()> {
        if let Some(server) = self.topology.single_server() {
            let sharding = sharding::detect(server, &self.scratch, deadline).await?;
            self.topology.set_sharding(sharding);
        }
        Ok(())
    }

    pub fn slot(&self, key: &str) -> Slot {
        if self.is_sharded() { Slot::of(key) } else { Slot::default() }
    }

    /// Whether the keys of one call have to share a slot.
    pub fn is_sharded(&self) -> bool {
        self.topology.sharding() != Sharding::Unsharded
    }

    /// The hash tag that lets a key share a call with those of `slot`, if it needs one.
    pub fn tag(&self, slot: Slot) -> Option<u32> {
        self.is_sharded().then(|| slot.tag())
    }

    /// All that [`Self::tag`] gives, or gave before the server became sharded.
    pub fn tags(&self) -> impl Iterator<Item = Option<u32>> + use<> {
        let count = if self.is_sharded() { SLOT_COUNT } else { 0 };
        (0..count).map(|slot| Some(Slot(slot).tag())).chain([None])
    }

    pub fn command(&self, name: &'static str, key: &str) -> Call {
        Call::command(self.slot(key), name, key)
    }

    /// A command such as `MEMORY USAGE`, whose key comes after a second word.
    pub fn subcommand(&self, name: &'static str, word: &'static str, key: &str) -> Call {
        Call::keyless(self.slot(key), name).arg(word).arg(key)
    }

    /// `keys` must be of one slot, and not empty.
    pub fn script(&self, script: &'static Script, keys: &[impl AsRef<str>]) -> Call {
        Call::script(self.slot(keys[0].as_ref()), script, keys)
    }

    /// Reserves room for `operations` until the permit is dropped, or refuses at once.
    pub fn admit(&self, workload: Workload, operations: usize) -> Result<Permit> {
        self.admission.of(workload).try_take(operations).ok_or_else(|| counted(Cause::Overloaded))
    }

    /// As [`Self::admit`], but waits for room, and fails with a timeout.
    pub async fn admit_within(
        &self,
        workload: Workload,
        operations: usize,
        wait: Duration,
    ) -> Result<Permit> {
        let permit = self.admission.of(workload).take_within(operations, wait).await;
        permit.ok_or_else(|| counted(Cause::Timeout))
    }

    pub(super) fn is_waiting(&self, workload: Workload) -> bool {
        self.admission.of(workload).used() > 0
    }

    /// Whether the primary of `slot` has run and answered a write that left after `time`.
    pub fn has_answered_write_sent_after(&self, slot: Slot, time: Instant) -> bool {
        let Some(map) = self.topology.known_map() else { return false };
        map.shard(slot).is_ok_and(|shard| shard.primary.has_answered_write_sent_after(time))
    }

    /// Brings the gauges of the operations that wait for Redis up to date.
    pub fn publish_queue(&self) {
        self.admission.publish();
    }

    /// Pipelines `calls` to their servers and returns a result for each, in order, by `deadline`.
    /// One that has to be sent again may run after a later one.
    pub async fn run(
        &self,
        access: Access,
        calls: Vec<Call>,
        deadline: Instant,
    ) -> Vec<Result<Value>> {
        self.deliver(access, calls, deadline).finish().await
    }

    /// As [`Self::run`], for a caller that wants each result as soon as it is known.
    pub(super) fn deliver(
        &self,
        access: Access,
        calls: Vec<Call>,
        deadline: Instant,
    ) -> Delivery<'_> {
        let terms = Terms {
            topology: &self.topology,
            options: &self.options,
            scratch: &self.scratch,
            access,
            deadline,
        };
        Delivery::new(terms, calls)
    }

    pub async fn call(&self, access: Access, call: Call, deadline: Instant) -> Result<Value> {
        self.run(access, vec![call], deadline).await.swap_remove(0)
    }

    /// Runs one read and converts its reply.
    pub async fn query<T: FromRedisValue>(
        &self,
        access: Access,
        call: Call,
        deadline: Instant,
    ) -> Result<T> {
        let reply = self.call(access, call, deadline).await?;
        Ok(parse(reply)?)
    }

    /// Under `--wait-replicas`, waits until the replicas have `key` as it is now. This is for a write
    /// that a read has shown to be needless.
    pub async fn confirm_replicated(&self, key: &str, deadline: Instant) -> Result<()> {
        if self.waits_for_replicas() {
            self.call(Access::Write, self.command("EXISTS", key), deadline).await?;
        }
        Ok(())
    }

    /// As [`Self::confirm_replicated`], for every key.
    pub async fn confirm_all_replicated(&self, deadline: Instant) -> Result<()> {
        if !self.waits_for_replicas() {
            return Ok(());
        }
        let mut calls = Vec::new();
        for shard in self.topology.map(deadline).await?.shards() {
            for slot in shard.slots.clone().step_by(SLOT_STEP) {
                calls.push(self.command("EXISTS", &self.scratch.in_slot(Slot(slot))));
            }
        }
        for reply in self.run(Access::Write, calls, deadline).await {
            reply?;
        }
        Ok(())
    }

    pub(super) fn waits_for_replicas(&self) -> bool {
        self.options.wait_replicas > 0
    }

    pub(super) async fn primaries(&self, deadline: Instant) -> Result<Vec<Arc<Node>>> {
        Ok(self.topology.map(deadline).await?.primaries().to_vec())
    }

    /// Waits until the shared connection for a write to `slot` is open.
    pub(super) async fn connect_for_write(
        &self,
        slot: Slot,
        channel: Channel,
        deadline: Instant,
    ) -> Result<()> {
        let map = self.topology.map(deadline).await?;
        let primary = &map.shard(slot)?.primary;
        let channel = self.options.channel_for(Access::Write, Some(channel));
        if channel != Channel::Pool
            && let Err(cause) = primary.shared_connection(channel, deadline).await
        {
            self.topology.request_refresh();
            return Err(cause.into());
        }
        Ok(())
    }
}

fn counted(cause: Cause) -> CallError {
    failures(cause.label()).increment(1);
    cause.into()
}
