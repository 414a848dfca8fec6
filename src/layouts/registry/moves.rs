//! What the registry decides about a move. Each decision is one swap of the layout's entry.
//!
//! `migrate` claims the layout, copies its records, and raises every fence to the next turn, which
//! pauses the writers. Either it then switches to the new version, or a writer that has waited long
//! enough takes that turn for the old one. Only one of those swaps can succeed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::hash::{Entry, RegistryError};
use super::{Registry, registration};
use crate::layouts::definition::Definition;
use crate::layouts::lineage::{Lineage, Moving, Turn};

/// Writers go on noting their changes for this long after the last sign of life from `migrate`.
const ABANDONED_AFTER: Duration = Duration::from_secs(30);

impl Registry {
    /// Applies `change` to a layout atomically, unless that returns false. Returns the layout as it
    /// then is, if it was changed.
    async fn decide(
        &self,
        layout: &str,
        change: impl Fn(&mut Lineage) -> Result<bool, RegistryError>,
        deadline: Instant,
    ) -> Result<Option<Arc<Lineage>>, RegistryError> {
        let change = |entry: &mut Entry| {
            entry.lineage.as_mut().map(Arc::make_mut).map_or(Ok(false), &change)
        };
        Ok(self.hash.edit(layout, change, deadline).await?.and_then(|entry| entry.lineage))
    }

    /// Claims the layout if it is still as `seen`, and so takes it from any earlier claim.
    pub async fn claim(
        &self,
        seen: &Lineage,
        is_copying: bool,
        deadline: Instant,
    ) -> Result<Option<Arc<Lineage>>, RegistryError> {
        let claim = |lineage: &mut Lineage| {
            let is_as_seen = (lineage.turn(), lineage.moving) == (seen.turn(), seen.moving);
            // The earlier claim may have raised fences by one step, and writes with that turn.
            lineage.step += 2;
            lineage.moving = Some(Moving { claim: lineage.turn().0, heartbeat: 0, is_copying });
            Ok(is_as_seen)
        };
        self.decide(seen.latest().name(), claim, deadline).await
    }

    /// Changes a claim, or with `None` ends it. Returns nothing if the claim has been lost.
    pub async fn update_claim(
        &self,
        layout: &str,
        claim: u64,
        change: impl Fn(Moving) -> Option<Moving>,
        deadline: Instant,
    ) -> Result<Option<Arc<Lineage>>, RegistryError> {
        let update = |lineage: &mut Lineage| {
            let held = lineage.moving.filter(|moving| moving.claim == claim);
            lineage.moving = held.and_then(&change);
            Ok(held.is_some())
        };
        self.decide(layout, update, deadline).await
    }

    /// Registers the version that has moved, unless a write can have got past the fences at `paused`.
    pub async fn switch(
        &self,
        claim: u64,
        paused: Turn,
        next: &Definition,
        deadline: Instant,
    ) -> Result<Option<Arc<Lineage>>, RegistryError> {
        let switch = |lineage: &mut Lineage| {
            if lineage.copying_claim() != Some(claim) || lineage.turn() >= paused {
                return Ok(false);
            }
            *lineage = registration::extend(Some(lineage.clone()), next, self.clock.now())?;
            Ok(true)
        };
        self.decide(&next.layout, switch, deadline).await
    }

    /// Lets writers past the fences at `paused`, unless the layout has been switched.
    pub async fn end_pause(
        &self,
        layout: &str,
        paused: Turn,
        deadline: Instant,
    ) -> Result<(), RegistryError> {
        let end = |lineage: &mut Lineage| {
            let is_paused = lineage.turn() < paused && lineage.turn().version() == paused.version();
            lineage.step = paused.step();
            Ok(is_paused)
        };
        self.decide(layout, end, deadline).await.map(drop)
    }
}

/// Spares writers the notes for a `migrate` that has been killed, which would grow without end.
#[derive(Default)]
pub struct MoveWatch {
    /// For each layout that is being copied: its claim, and since when that has not changed.
    seen: HashMap<String, (Moving, Instant)>,
}

impl MoveWatch {
    pub async fn end_abandoned(&mut self, registry: &Registry, deadline: Instant) {
        let Ok(catalog) = registry.catalog() else { return };
        for lineage in catalog.lineages() {
            let layout = lineage.latest().name();
            let Some(moving) = lineage.moving.filter(|moving| moving.is_copying) else { continue };
            match self.seen.get(layout).filter(|(seen, _)| *seen == moving) {
                None => _ = self.seen.insert(layout.to_owned(), (moving, Instant::now())),
                Some((_, since)) if since.elapsed() > ABANDONED_AFTER => {
                    let stop = |now: Moving| {
                        Some(Moving { is_copying: now.is_copying && now != moving, ..now })
                    };
                    if let Ok(Some(_)) =
                        registry.update_claim(layout, moving.claim, stop, deadline).await
                    {
                        tracing::warn!(
                            layout,
                            "a move was not finished: run `tallybit migrate` again"
                        );
                    }
                }
                Some(_) => {}
            }
        }
    }
}
