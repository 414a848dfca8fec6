//! One `migrate`'s hold on a layout. All that it writes shows its turn at the fences, so a process that
//! has been stalled and replaced can do no harm.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use redis::Value;
use tokio::time::{Instant, sleep};

use crate::id::{Id, InvalidId};
use crate::jobs::steps::{Observer, deadline, pace, progress, registered};
use crate::jobs::store::Store;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::{Lineage, Moving, Turn};
use crate::records::journal::agenda::Tags;
use crate::records::store::fence::{Fenced, Pass};
use crate::records::store::keys::LayoutKeys;
use crate::records::store::placement::interface::KeyKind;
use crate::redis::{Access, CALL_WEIGHT_MAX, Call, CallError, Script, Slot, health, parse, script};

static MOVING_RAISE: LazyLock<Script> = script!("moving/raise");
static MOVING_REMOVE: LazyLock<Script> = script!("moving/remove");

const HEARTBEAT: Duration = Duration::from_millis(500);
/// Another `migrate` takes over after this long without a heartbeat.
const SILENCE_MAX: Duration = Duration::from_secs(4);
/// A full Redis would refuse the callers' writes too.
const MEMORY_USED_RATIO_MAX: f64 = 0.97;
/// Redis takes some kilobytes from each connection in turn. So on a busy server, a job's share of its time
/// depends on how many connections the job uses. A move reads on this many and writes on as many more, which
/// leaves some of the pool for its scan and its heartbeat.
pub const CONNECTIONS: usize = 6;
/// The keys of this many steps of a scan are removed together, so that those of one slot share a call.
const SCAN_STEPS_PER_REMOVAL: usize = 64;

/// Why a move ends before its time. The layout stays where it is.
#[derive(Debug, thiserror::Error)]
pub enum Halt {
    #[error("it was held up for so long that another `migrate` may have taken over")]
    ClaimLost,
    #[error("id {:?} cannot move: {}", .0.as_str(), .1)]
    Unfit(Id, InvalidId),
    #[error("repair or delete what cannot be read")]
    Unreadable,
    #[error("its copy needs about {:.1} MB, and Redis has {:.1} MB left under its maxmemory", .needed / 1e6, .left / 1e6)]
    NoRoom { needed: f64, left: f64 },
    #[error("Redis is nearly full")]
    Full,
    #[error("the records change faster than they can be copied")]
    Outpaced,
}

pub struct Claim<'a> {
    pub store: &'a Store,
    pub layout: &'a str,
    pub number: u64,
    /// The highest to which it has raised the fences.
    turn: Cell<Turn>,
    /// When the registry was last asked, if it then had this claim.
    held_at: Cell<Instant>,
}

impl<'a> Claim<'a> {
    /// Waits while another `migrate` is at work, unless its claim is `own`. Returns nothing if the layout
    /// has `version` by then, and no other placement has keys.
    pub async fn take(
        store: &'a Store,
        layout: &'a str,
        version: u32,
        own: Option<u64>,
        observer: &dyn Observer,
    ) -> anyhow::Result<Option<(Self, Arc<Lineage>)>> {
        let mut heard = (None, Instant::now());
        let mut has_told = false;
        loop {
            let asked_at = Instant::now();
            let seen = registered(store, layout).await?;
            let is_pending = seen.latest().definition.version < version;
            if !is_pending && seen.moving.is_none() {
                return Ok(None);
            }
            if heard.0 != seen.moving {
                heard = (seen.moving, Instant::now());
            }
            let is_free = seen.moving.is_none_or(|moving| Some(moving.claim) == own);
            if (is_free || heard.1.elapsed() > SILENCE_MAX)
                && let Some(lineage) = store.registry.claim(&seen, is_pending, deadline()).await?
            {
                let turn = lineage.turn();
                return Ok(Some((
                    Self {
                        store,
                        layout,
                        number: turn.0,
                        turn: turn.into(),
                        held_at: asked_at.into(),
                    },
                    lineage,
                )));
            }
            if !std::mem::replace(&mut has_told, true) {
                observer.note(format_args!(
                    "{layout}: waiting for another `migrate`, or for its silence"
                ));
            }
            sleep(HEARTBEAT / 4).await;
        }
    }

    /// Returns only if the work has to stop.
    pub async fn keep(&self) -> Halt {
        let Store { registry, context, .. } = self.store;
        let beat = |moving: Moving| Some(Moving { heartbeat: moving.heartbeat + 1, ..moving });
        loop {
            sleep(HEARTBEAT).await;
            let asked_at = Instant::now();
            // The work itself meets any fault of Redis.
            let lineage =
                match registry.update_claim(self.layout, self.number, beat, deadline()).await {
                    Ok(Some(lineage)) => lineage,
                    Ok(None) => return Halt::ClaimLost,
                    Err(_) => continue,
                };
            self.held_at.set(asked_at);
            if lineage.copying_claim().is_some()
                && let Ok(health) = health::check(&context.redis, deadline()).await
                && health.memory_used_ratio > Some(MEMORY_USED_RATIO_MAX)
            {
                return Halt::Full;
            }
        }
    }

    /// Changes the claim, or with `None` ends it. Returns the layout as it then is.
    pub async fn update(
        &self,
        change: impl Fn(Moving) -> Option<Moving>,
    ) -> anyhow::Result<Arc<Lineage>> {
        let updated =
            self.store.registry.update_claim(self.layout, self.number, change, deadline());
        Ok(updated.await?.ok_or(Halt::ClaimLost)?)
    }

    /// Once this returns, every write is by a process that knows of `turn`. One that does not waits for
    /// `patience`, and then takes the turn itself. Returns the slots that have changes to copy.
    pub async fn raise_fences(&self, turn: Turn, patience: Duration) -> anyhow::Result<Tags> {
        self.check_held()?;
        self.turn.set(turn);
        let redis = &self.store.context.redis;
        let raise = |&tag| {
            let keys = [self.keys().fence(tag), self.changes_key(tag)];
            redis.script(&MOVING_RAISE, &keys).arg(turn.0).arg(patience.as_millis())
        };
        let tags = Vec::from_iter(redis.tags().filter(|tag| tag.is_some() == redis.is_sharded()));
        let mut changed = Tags::new();
        for (&tag, reply) in tags.iter().zip(self.send(tags.iter().map(raise).collect()).await?) {
            if parse(reply)? {
                changed.insert(tag);
            }
        }
        Ok(changed)
    }

    /// Removes the keys of every placement but that of `layout`, and the changes that were noted for any
    /// claim but `spared`.
    pub async fn remove_others(
        &self,
        layout: &Layout,
        spared: Option<u64>,
        observer: &dyn Observer,
    ) -> anyhow::Result<()> {
        let (maintenance, redis) = (&self.store.records.maintenance, &self.store.context.redis);
        let is_spared = |key: &str| {
            spared.is_some_and(|claim| {
                key == self.keys().changes_to_copy(claim, redis.tag(redis.slot(key)))
            })
        };
        let progress = progress(observer, self.layout, "keys removed");
        let remove = async |pages: Vec<Vec<Vec<u8>>>| {
            let mut by_slot = BTreeMap::<_, Vec<_>>::new();
            for key in pages.iter().flatten().map(|key| maintenance.identify(layout, key)) {
                if key.kind == Some(KeyKind::Moving) && !is_spared(&key.name) {
                    by_slot.entry(redis.slot(&key.name)).or_default().push(Cow::from(key.name));
                    progress.advance(1);
                }
            }
            let calls = by_slot.iter().flat_map(|(&slot, keys)| {
                keys.chunks(CALL_WEIGHT_MAX)
                    .map(move |keys| self.call(&MOVING_REMOVE, slot, keys.to_vec()))
            });
            self.run(calls.collect()).await
        };
        let pages = maintenance.scan_by_name(self.layout, deadline()).await?.into_pages(pace());
        let steps = pages.try_chunks(SCAN_STEPS_PER_REMOVAL).map_err(|error| error.1.into());
        steps.try_for_each_concurrent(2, remove).await
    }

    pub fn changes_key(&self, tag: Option<u32>) -> String {
        self.keys().changes_to_copy(self.number, tag)
    }

    pub fn pass(&self) -> Pass<'_> {
        Pass { layout: self.layout, turn: self.turn.get(), noting_for: None }
    }

    pub fn call(&self, script: &'static Script, slot: Slot, keys: Vec<Cow<str>>) -> Call {
        self.pass().call(&self.store.context, script, slot, keys, Vec::new)
    }

    /// The calls come from [`Self::call`], and are safe to repeat. They run in any order.
    pub async fn run(&self, calls: Vec<Call>) -> anyhow::Result<()> {
        self.check_held()?;
        if self.send(calls).await?.iter().any(|reply| Fenced::read(reply).is_some()) {
            return Err(Halt::ClaimLost.into());
        }
        Ok(())
    }

    /// Deals the calls out to several connections, and returns their replies in order.
    async fn send(&self, calls: Vec<Call>) -> Result<Vec<Value>, CallError> {
        let count = calls.len();
        let mut lanes = [const { Vec::new() }; CONNECTIONS];
        for (position, call) in calls.into_iter().enumerate() {
            lanes[position % CONNECTIONS].push(call);
        }
        let redis = &self.store.context.redis;
        let sent = lanes.map(|calls| redis.run(Access::RepeatableWrite, calls, deadline()));
        let mut replies = Vec::from_iter(join_all(sent).await.into_iter().map(Vec::into_iter));
        let reply =
            |position: usize| replies[position % CONNECTIONS].next().expect("a call has a reply");
        (0..count).map(reply).collect()
    }

    /// After a long stall, the layout may even have been forgotten, and its fences with it.
    pub fn check_held(&self) -> Result<(), Halt> {
        if self.held_at.get().elapsed() < SILENCE_MAX { Ok(()) } else { Err(Halt::ClaimLost) }
    }

    pub fn keys(&self) -> LayoutKeys<'_> {
        LayoutKeys::new(&self.store.context.namespace, self.layout)
    }
}
