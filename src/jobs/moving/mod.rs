//! Moves a layout's records to another placement, while callers go on.
//!
//! Writers note what they change. Meanwhile every record is copied, and then what was noted, until little
//! is left. Writers are paused for that rest, and the registry is switched. A reader never looks in two
//! places. A move that is cut short before the switch starts again, and one after it removes the old keys.
//!
//! | File | Job |
//! |---|---|
//! | `claim` | Lets one `migrate` at a time work on a layout |
//! | `copy` | Copies, catches up and switches |
//! | `source`, `pieces`, `target` | Read the records, and write them to their new keys |
//! | `forecast` | Estimates the memory that the records take in a placement |

mod claim;
mod copy;
pub mod forecast;
mod pieces;
mod source;
mod target;

use std::time::Duration;

use anyhow::Context;
use tokio::time::sleep;

use self::claim::{Claim, Halt};
pub use self::copy::Switched;
use super::steps::{Observer, confirm_replicated, deadline};
use super::store::Store;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::{Moving, Turn};
use crate::layouts::registry::hash::RegistryError;
use crate::redis::{CallError, Cause, StoreError};

/// A fault of Redis, such as a failover, has the move start again.
const TRIES_MAX: usize = 10;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Returns once the layout has the version `wanted`, and no other placement has keys. Returns nothing
/// if it was not this process that switched.
pub async fn run(
    store: &Store,
    wanted: &Layout,
    observer: &dyn Observer,
) -> anyhow::Result<Option<Switched>> {
    let mut mover = Mover { store, wanted, observer, own_claim: None, switched: None };
    for tries in 1.. {
        match mover.attempt().await {
            Err(error) if tries < TRIES_MAX && is_passing(&error) => {
                observer.note(format_args!("{}: the move starts again: {error:#}", wanted.name()));
                sleep(RETRY_PAUSE).await;
            }
            Err(error) if is_passing(&error) || mover.switched.is_some() => {
                return Err(error.context(format!(
                    "{} has not finished moving: run this again",
                    wanted.name()
                )));
            }
            result => {
                result.with_context(|| format!("{} has not moved", wanted.name()))?;
                break;
            }
        }
    }
    Ok(mover.switched)
}

struct Mover<'a> {
    store: &'a Store,
    wanted: &'a Layout,
    observer: &'a dyn Observer,
    own_claim: Option<u64>,
    switched: Option<Switched>,
}

impl Mover<'_> {
    async fn attempt(&mut self) -> anyhow::Result<()> {
        let Self { store, wanted, observer, own_claim, .. } = *self;
        let taken =
            Claim::take(store, wanted.name(), wanted.definition.version, own_claim, observer);
        let Some((claim, lineage)) = taken.await? else { return Ok(()) };
        self.own_claim = Some(claim.number);

        let mut outcome = Ok(());
        if lineage.copying_claim().is_some() {
            let copying = copy::copy_and_switch(&claim, &lineage, wanted, observer);
            match while_kept(&claim, copying).await {
                Ok(switched) => self.switched = Some(switched),
                Err(error) if is_passing(&error) => return Err(error),
                Err(error) => outcome = Err(error),
            }
        }
        let ended = async {
            while_kept(&claim, end(&claim, observer)).await?;
            // A heartbeat that ran beside this would take the claim for lost.
            claim.update(|_| None).await.map(drop)
        };
        outcome.and(ended.await)
    }
}

/// Keeps the placement that the registry has, whether that is the old one or the new.
async fn end(claim: &Claim<'_>, observer: &dyn Observer) -> anyhow::Result<()> {
    let registry = &claim.store.registry;
    let lineage = claim.update(|moving| Some(Moving { is_copying: false, ..moving })).await?;
    // Nobody notes changes past these fences, and no pause is left standing.
    let turn = Turn::new(lineage.turn().version(), lineage.step + 1);
    registry.end_pause(claim.layout, turn, deadline()).await?;
    let redis = &claim.store.context.redis;
    confirm_replicated(claim.store).await?;
    let primaries = redis.identify_primaries(deadline()).await?;
    redis.await_replicas(&primaries, deadline()).await?;
    claim.raise_fences(turn, Duration::ZERO).await?;
    claim.remove_others(lineage.latest(), None, observer).await?;
    // Nothing would look again for keys that a failover had brought back.
    Ok(redis.await_replicas(&primaries, deadline()).await?)
}

async fn while_kept<T>(
    claim: &Claim<'_>,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::select! {
        biased;
        result = work => result,
        halt = claim.keep() => Err(halt.into()),
    }
}

/// Whether another try may get past it.
fn is_passing(error: &anyhow::Error) -> bool {
    let is_fault = |cause: &Cause| !matches!(cause, Cause::Full) && !cause.is_denial();
    let is_store_fault = |error: &StoreError| match error {
        StoreError::Redis(error) => is_fault(error.cause()),
        StoreError::Unavailable(_) => true,
        StoreError::Unreadable(_) => false,
    };
    matches!(error.downcast_ref(), Some(Halt::ClaimLost))
        || error.downcast_ref().is_some_and(is_fault)
        || error.downcast_ref().is_some_and(|error: &CallError| is_fault(error.cause()))
        || error.downcast_ref().is_some_and(is_store_fault)
        || matches!(error.downcast_ref(), Some(RegistryError::Store(error)) if is_store_fault(error))
}
