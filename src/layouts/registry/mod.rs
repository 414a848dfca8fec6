//! The registered layouts: one Hash in Redis, and this instance's copy of it.
//!
//! | File | Job |
//! |---|---|
//! | `hash` | The Hash in Redis, and one layout's JSON in it |
//! | `catalog` | This instance's copy |
//! | `registration` | Compares a layout's files with its registered versions |
//! | `moves` | What the registry decides about a move |

pub mod catalog;
pub mod hash;
pub mod moves;
pub mod registration;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::time::Instant;

use self::catalog::{Catalog, publish_changes};
use self::hash::{Contents, Entry, RegistryError, RegistryHash};
use self::registration::{Drops, Registration};
use super::directory::LayoutFiles;
use super::layout::Layout;
use super::lineage::Lineage;
use crate::bounds::REGISTRY_LAG_MAX;
use crate::clock::Clock;
use crate::redis::{Access, Cause, Context, Result, ServerTime, StoreError};
use crate::shared_question::SharedQuestion;

pub const LAYOUT_GONE: StoreError =
    StoreError::Unavailable("the layout was forgotten or replaced during the request");
const NOT_READ_YET: StoreError =
    StoreError::Unavailable("the layouts have not been read from Redis yet");

pub struct Registry {
    hash: RegistryHash,
    clock: Clock,
    catalog: ArcSwapOption<Catalog>,
    refreshing: SharedQuestion<()>,
    /// When Redis was last asked, if it then had what the copy has. It counts from `started_at`.
    confirmed_ms: AtomicU64,
    started_at: Instant,
}

impl Registry {
    pub fn new(context: &Context) -> Self {
        Self {
            hash: RegistryHash {
                redis: Arc::clone(&context.redis),
                key: format!("{}:layouts", context.namespace),
            },
            clock: context.clock.clone(),
            catalog: ArcSwapOption::empty(),
            refreshing: SharedQuestion::new(),
            confirmed_ms: AtomicU64::new(0),
            started_at: Instant::now(),
        }
    }

    /// Sets the clock by the primary that holds the registry, without which nothing is served.
    pub async fn set_clock(&self, deadline: Instant) -> Result<()> {
        let RegistryHash { redis, key } = &self.hash;
        let reading = ServerTime::of(redis, redis.slot(key), Access::Read, deadline).await?;
        self.clock.set(reading.time);
        Ok(())
    }

    /// The copy in hand.
    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        self.catalog.load_full().ok_or(NOT_READ_YET)
    }

    /// The copy in hand, if it has all that was registered more than the lag allowed ago.
    pub fn recent_catalog(&self) -> Option<Arc<Catalog>> {
        let confirmed_at = self.started_at + Duration::from_millis(self.confirmed_ms.load(SeqCst));
        self.catalog.load_full().filter(|_| confirmed_at.elapsed() < REGISTRY_LAG_MAX)
    }

    /// Catches up with Redis, and registers again whatever Redis has lost.
    pub async fn refresh(&self, deadline: Instant) -> Result<Arc<Catalog>> {
        let catching_up = async {
            let asked_ms = self.started_at.elapsed().as_millis() as u64;
            self.catch_up(deadline).await.inspect(|()| self.confirmed_ms.store(asked_ms, SeqCst))
        };
        let refreshed = self.refreshing.ask(catching_up, deadline).await;
        refreshed.ok_or(Cause::Timeout)?.map_err(StoreError::into_not_applied)?;
        self.catalog()
    }

    /// Returns `lineage` with any versions that have been registered since.
    pub async fn renew(&self, lineage: &Lineage, deadline: Instant) -> Result<Arc<Lineage>> {
        let catalog = self.refresh(deadline).await?;
        match catalog.get(lineage.latest().name()) {
            Some(renewed) if renewed.continues(lineage) => Ok(Arc::clone(renewed)),
            _ => Err(LAYOUT_GONE),
        }
    }

    /// As [`Self::renew`], in place. Returns whether there were any.
    pub async fn learn_new_versions(
        &self,
        lineage: &mut Arc<Lineage>,
        deadline: Instant,
    ) -> Result<bool> {
        let renewed = self.renew(lineage, deadline).await?;
        let is_longer = !lineage.continues(&renewed);
        *lineage = renewed;
        Ok(is_longer)
    }

    /// The layouts of `files` that belong in this namespace. This reads the registry, but does not
    /// make the instance ready, as a refresh would.
    pub async fn fitting<'a>(
        &self,
        files: &'a LayoutFiles,
        deadline: Instant,
    ) -> Result<Vec<&'a Lineage>> {
        if !files.are_built_in {
            return Ok(files.lineages.iter().collect());
        }
        let registered = Catalog::parse(&self.hash.contents(deadline).await?);
        let is_registered = |files: &&Lineage| {
            registered.get(files.latest().name()).is_some_and(|stored| stored.continues(files))
        };
        let own: Vec<_> = files.lineages.iter().filter(is_registered).collect();
        let has_others = own.len() < registered.lineages().count();
        Ok(if has_others { own } else { files.lineages.iter().collect() })
    }

    /// Says what registering `files` would do. It fails if any of them contradicts the registry.
    pub async fn plan(
        &self,
        files: &[&Lineage],
        drops: Drops,
        deadline: Instant,
    ) -> Result<Vec<Registration>, RegistryError> {
        let mut registrations = Vec::new();
        for files in files {
            let entry = self.hash.entry(files.latest().name(), deadline).await?.entry;
            registrations.push(Registration::new(
                entry.lineage.as_deref(),
                files,
                drops,
                self.clock.now(),
            )?);
        }
        if registrations.iter().any(Registration::has_new_versions) {
            let registered = Catalog::parse(&self.hash.contents(deadline).await?);
            let changed = registrations.iter().map(|registration| &registration.lineage);
            registration::check_parents(changed.collect(), &registered)?;
        }
        Ok(registrations)
    }

    /// Refuses a version that does not fit the registered parents and children.
    pub async fn check_kin(
        &self,
        planned: &Lineage,
        deadline: Instant,
    ) -> Result<(), RegistryError> {
        registration::check_parents(vec![planned], &*self.refresh(deadline).await?)
    }

    /// Registers the versions in `files` that are new, after checking every layout.
    pub async fn register(
        &self,
        files: &[&Lineage],
        drops: Drops,
        deadline: Instant,
    ) -> Result<Vec<Registration>, RegistryError> {
        let registrations = self.plan(files, drops, deadline).await?;
        // A parent goes first, so that no instance knows of a child without it.
        let mut in_order: Vec<_> = files.iter().zip(&registrations).collect();
        in_order.sort_by_key(|(files, _)| !files.latest().parents.is_empty());
        for (files, registration) in in_order {
            if !registration.has_new_versions() {
                continue;
            }
            // Another instance may have registered since, so the registration is made again for the swap.
            let register = |entry: &mut Entry| {
                let registration =
                    Registration::new(entry.lineage.as_deref(), files, drops, self.clock.now())?;
                entry.lineage = Some(Arc::new(registration.lineage));
                Ok(true)
            };
            self.hash.edit(files.latest().name(), register, deadline).await?;
        }
        self.refresh(deadline).await?;
        Ok(registrations)
    }

    /// Notes that every stored value is now of this version or a later one.
    pub async fn mark_swept(
        &self,
        layout: &Layout,
        deadline: Instant,
    ) -> Result<(), RegistryError> {
        let mark = |entry: &mut Entry| {
            if let Some(lineage) = &mut entry.lineage {
                Arc::make_mut(lineage).mark_swept(layout.fingerprint, self.clock.now());
            }
            Ok(true)
        };
        self.hash.edit(layout.name(), mark, deadline).await.map(drop)
    }

    /// Leaves an empty entry behind, so that running instances do not take the layout for lost.
    pub async fn forget(&self, layout: &str, deadline: Instant) -> Result<(), RegistryError> {
        let forget = |entry: &mut Entry| {
            if entry.lineage.take().is_some() {
                entry.generation += 1;
            }
            Ok(true)
        };
        self.hash.edit(layout, forget, deadline).await.map(drop)
    }

    async fn catch_up(&self, deadline: Instant) -> Result<()> {
        let known = self.catalog.load_full();
        if let Some(known) = &known
            && known.matches_redis
            && known.revision == self.hash.revision(deadline).await?
        {
            return Ok(());
        }
        let contents = self.hash.contents(deadline).await?;
        let mut catalog = Catalog::parse(&contents);
        if let Some(known) = &known {
            self.restore_lost_entries(known, &contents, &mut catalog, deadline).await;
        }
        publish_changes(known.as_deref(), &catalog);
        self.catalog.store(Some(Arc::new(catalog)));
        Ok(())
    }

    /// After a failover or a restart, Redis can lack versions that stored values are written in.
    async fn restore_lost_entries(
        &self,
        known: &Catalog,
        contents: &Contents,
        catalog: &mut Catalog,
        deadline: Instant,
    ) {
        for (layout, known_entry) in &known.entries {
            let stored_entry = catalog.entries.get(layout);
            if !known_entry.is_ahead_of(stored_entry) {
                continue;
            }
            // An entry that is there but does not parse is a later release's. Expecting no text
            // makes the swap fail, which leaves that entry alone.
            let expected = stored_entry.and(contents.entries.get(layout)).map(String::as_str);
            if let Ok(true) = self.hash.swap(layout, expected, known_entry, deadline).await {
                tracing::warn!(layout, "registered again what Redis had lost");
            }
            catalog.entries.insert(layout.clone(), known_entry.clone());
            catalog.matches_redis = false;
        }
    }
}
