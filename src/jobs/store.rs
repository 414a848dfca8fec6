//! The stores of all features, as a job sees them.

use std::sync::Arc;

use anyhow::bail;

use super::import::checkpoint_store::Checkpoints;
use super::memory::Memory;
use super::steps::deadline;
use crate::audiences::store::Audiences;
use crate::layouts::registry::Registry;
use crate::records::journal::{Journal, Process};
use crate::records::store::Records;
use crate::redis::Context;

pub struct Store {
    pub context: Context,
    pub registry: Arc<Registry>,
    pub records: Arc<Records>,
    pub journal: Arc<Journal>,
    pub audiences: Audiences,
    pub import_checkpoints: Checkpoints,
    pub memory: Memory,
}

impl Store {
    /// Each ranking keeps `candidates` records.
    pub fn new(context: Context, candidates: usize) -> Self {
        let registry = Arc::new(Registry::new(&context));
        let records = Arc::new(Records::new(&context, &registry));
        Self {
            journal: Journal::start(&records, candidates, Process::Command),
            audiences: Audiences::new(&context),
            import_checkpoints: Checkpoints::new(&context),
            memory: Memory::new(&context),
            registry,
            records,
            context,
        }
    }

    /// Drains what a job has written, and fails if a parent could not hold that.
    pub async fn check_parents(&self) -> anyhow::Result<()> {
        // A failure is reported as the command ends.
        let _ = self.journal.flush_before_exit().await;
        let fields = self.records.saturated_parents.fields();
        if fields.is_empty() {
            return Ok(());
        }
        self.records.capped.flush(deadline()).await;
        bail!(
            "it is done, but parents have saturated in {}, and now differ from their children's sum. \
             /capped lists those at a bound other than 0",
            fields.join(", ")
        )
    }
}
