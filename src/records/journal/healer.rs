//! Rebuilds a layout's rankings in each new epoch, since the one before may have lost candidates.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::drainer::{Drainer, Progress};
use super::state::{Duty, State};
use crate::deadline::Pace;
use crate::layouts::lineage::Lineage;
use crate::records::rankings::Rankings;
use crate::records::rankings::rebuild::RebuildObserver;
use crate::records::store::report;
use crate::redis::{Result, Unreadable};
use crate::telemetry::Throttle;

const STEP_TIMEOUT: Duration = Duration::from_secs(5);
/// After a rebuild, or a try that failed or found another process at it.
const PAUSE: Duration = Duration::from_millis(250);

/// Rebuilds the rankings from every record, whether or not they need it.
pub async fn rebuild(
    rankings: &Rankings,
    lineage: &Arc<Lineage>,
    observer: &impl RebuildObserver,
    pace: Pace,
) -> Result<()> {
    let context = &rankings.records.context;
    let mut state = State::check_in(context, lineage.latest().name(), pace).await?;
    rankings.rebuild(lineage, observer, pace).await?;
    state.note_rebuild(context, pace).await
}

/// Rebuilds the rankings unless that has been done in this epoch, or another process is at it.
pub async fn heal(rankings: &Rankings, lineage: &Arc<Lineage>, pace: Pace) -> Result<()> {
    let context = &rankings.records.context;
    let layout = lineage.latest();
    if !layout.has_ranked_fields() {
        return Ok(());
    }
    let mut state = State::check_in(context, layout.name(), pace).await?;
    let rebuilding = async {
        // It has to cover every field that was ranked before the epoch began.
        let lineage = rankings.records.registry.renew(lineage, pace.next_deadline()).await?;
        rankings.rebuild(&lineage, &DamageLog(&lineage), pace).await
    };
    if !state.is_rebuilt && state.perform(context, Duty::Rebuild, rebuilding, pace).await? {
        tracing::info!(layout = layout.name(), "the rankings are rebuilt");
    }
    Ok(())
}

pub(super) async fn keep_healing(rankings: Arc<Rankings>, drainer: Arc<Drainer>) {
    static THROTTLE: Throttle = Throttle::new(1);

    let mut progress = drainer.progress.subscribe();
    let is_needed = |progress: &Progress| progress.unrebuilt_since.is_some();
    while progress.wait_for(is_needed).await.is_ok() {
        let lineage = drainer.lineage().filter(|lineage| lineage.latest().has_ranked_fields());
        if let Some(lineage) = lineage {
            match heal(&rankings, &lineage, Pace::endless(STEP_TIMEOUT)).await {
                // The next check-in shows whether it is done.
                Ok(()) => {
                    drainer.note_reader();
                    drainer.request_round();
                }
                Err(error) if THROTTLE.admit().is_some() => {
                    let (layout, cause) = (lineage.latest().name(), error.in_full());
                    tracing::warn!(layout, cause, "the rankings' rebuild failed, and starts again");
                }
                Err(_) => {}
            }
        }
        sleep(PAUSE).await;
    }
}

struct DamageLog<'a>(&'a Lineage);

impl RebuildObserver for DamageLog<'_> {
    fn unreadable(&self, what: &str, cause: &Unreadable) {
        report::unreadable_key(self.0, what, cause);
    }
}
