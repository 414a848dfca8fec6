//! Starts a drainer for each layout that needs one, and in a service a healer beside it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::drainer::{Drainer, STEP_TIMEOUT};
use super::healer::keep_healing;
use super::outdated::end_outdated_epochs;
use crate::records::rankings::Rankings;

const CATALOG_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
pub enum Process {
    /// It drains every layout, and rebuilds the rankings after a failover.
    Service,
    /// It drains only the layouts that it writes to.
    Command,
}

pub struct Drainers {
    pub process: Process,
    rankings: Arc<Rankings>,
    by_layout: Mutex<HashMap<String, Arc<Drainer>>>,
}

impl Drainers {
    pub fn start(rankings: &Arc<Rankings>, process: Process) -> Arc<Self> {
        let rankings = Arc::clone(rankings);
        let drainers = Arc::new(Self { process, rankings, by_layout: Mutex::default() });
        tokio::spawn(Arc::clone(&drainers).follow_catalog());
        drainers
    }

    /// The layout's drainer, which starts when it is first asked for.
    pub fn of(&self, layout: &str) -> Arc<Drainer> {
        let mut drainers = self.lock();
        let drainer = drainers.entry(layout.to_owned()).or_insert_with(|| {
            let drainer = Arc::new(Drainer::new(layout, &self.rankings));
            tokio::spawn(Arc::clone(&drainer).keep_draining());
            if self.process == Process::Service {
                tokio::spawn(keep_healing(Arc::clone(&self.rankings), Arc::clone(&drainer)));
            }
            drainer
        });
        Arc::clone(drainer)
    }

    /// The layouts that have a journal, or have had one while this process ran.
    pub fn layouts(&self) -> BTreeSet<String> {
        self.lock().keys().cloned().chain(self.journaled_layouts()).collect()
    }

    async fn follow_catalog(self: Arc<Self>) {
        let records = &self.rankings.records;
        loop {
            sleep(CATALOG_POLL).await;
            let layouts = match self.process {
                Process::Service => self.journaled_layouts(),
                Process::Command => records.agendas.waiting_layouts(),
            };
            for layout in layouts {
                self.of(&layout);
            }
            // The Redis client logs and counts a failure, and the next turn tries again.
            let _ = end_outdated_epochs(records, Instant::now() + STEP_TIMEOUT).await;
        }
    }

    fn journaled_layouts(&self) -> Vec<String> {
        let Ok(catalog) = self.rankings.records.registry.catalog() else { return Vec::new() };
        let journaled = catalog.layouts().filter(|layout| layout.has_journal());
        journaled.map(|layout| layout.name().to_owned()).collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<Drainer>>> {
        self.by_layout.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
