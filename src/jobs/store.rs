//! The stores of all features, as a job sees them.

use std::sync::Arc;

use super::import::checkpoint_store::Checkpoints;
use super::memory::Memory;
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
}
