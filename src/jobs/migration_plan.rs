//! Registers the pending versions of layouts, and says what each of them changes.

use std::sync::Arc;

use anyhow::ensure;

use super::migrate::{self, Ranked, Sweep, rank};
use super::moving::forecast::{self, Forecast};
use super::moving::{self, Switched};
use super::relink::{Goal, relink_layout};
use super::steps::{
    Mended, Observer, confirm_replicated, deadline, let_instances_learn, registered,
};
use super::store::Store;
use super::{choices, pack_actors};
use crate::layouts::cells::Part;
use crate::layouts::directory::LayoutFiles;
use crate::layouts::evolution::{self, Rename};
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::registration::{Drops, Registration};

#[derive(Clone, Copy)]
pub struct MigrateOptions {
    pub dry_run: bool,
    pub allow_drop: bool,
}

/// One layout's way from its registered versions to those of its files.
pub struct Migration {
    files: Lineage,
    registration: Registration,
    options: MigrateOptions,
}

/// What a migration did to the stored data.
#[derive(Default)]
pub struct Swept {
    /// A layout with one version has no keys to upgrade.
    pub keys: Option<Sweep>,
    /// Those of formats 1 and 2.
    pub actors: Mended,
    /// If a version has added a choice: how many votes were more than one.
    pub votes: Option<Mended>,
    /// If a version has changed what the parents get.
    pub links: Option<Mended>,
    /// For a layout with ranked fields, unless it is a dry run.
    pub ranked: Option<Ranked>,
}

pub struct NewVersion {
    pub number: usize,
    /// A layout's first version has nothing to differ from.
    pub change: Option<VersionChange>,
}

/// How a version differs from the one before it.
pub struct VersionChange {
    pub differences: Vec<String>,
    /// Programs that read replies have to know of these.
    pub renames: Vec<Rename>,
    pub record_bytes: usize,
    pub record_bytes_before: usize,
    /// The version drops stored values, and the options do not allow that.
    pub needs_allow_drop: bool,
}

/// Registers the versions in `files` that Redis lacks. A dry run only finds them.
pub async fn register(
    store: &Store,
    files: &LayoutFiles,
    options: MigrateOptions,
) -> anyhow::Result<Vec<Migration>> {
    let fitting = store.registry.fitting(files, deadline()).await?;
    ensure!(
        !(files.are_built_in && fitting.is_empty()),
        "the namespace has layouts of its own, and none of the built-in ones: give --migrations DIR"
    );
    let registrations = if options.dry_run {
        // A dry run goes on past a drop, so that it can show every version.
        store.registry.plan(&fitting, Drops::Allow, deadline()).await?
    } else {
        let registrations = store.registry.register(&fitting, options.drops(), deadline()).await?;
        confirm_replicated(store).await?;
        registrations
    };
    let migration = |(files, registration): (&Lineage, _)| Migration {
        files: files.clone(),
        registration,
        options,
    };
    Ok(fitting.into_iter().zip(registrations).map(migration).collect())
}

impl MigrateOptions {
    fn drops(self) -> Drops {
        if self.allow_drop { Drops::Allow } else { Drops::Refuse }
    }
}

impl Swept {
    /// Each walk over the keys can meet the same damaged key, so this is the most that one of them met.
    pub fn unreadable(&self) -> u64 {
        let in_keys = self.keys.as_ref().map_or(0, |sweep| sweep.unreadable);
        let in_rankings = self.ranked.as_ref().map_or(0, |ranked| ranked.unreadable);
        let in_others = self
            .votes
            .iter()
            .chain(&self.links)
            .chain([&self.actors])
            .map(|mended| mended.unreadable);
        in_others.fold(in_keys.max(in_rankings), u64::max)
    }
}

impl Migration {
    pub fn layout_name(&self) -> &str {
        self.registration.lineage.latest().name()
    }

    /// The latest version that Redis had beforehand, or 0 if it had none.
    pub fn version_before(&self) -> usize {
        self.registration.registered
    }

    pub fn new_versions(&self) -> Vec<NewVersion> {
        let layouts: Vec<_> = self.registration.lineage.layouts().collect();
        let mut versions = Vec::new();
        for position in self.registration.registered..layouts.len() {
            let previous = layouts[..position].last();
            let change = previous.map(|previous| self.change(previous, layouts[position]));
            versions.push(NewVersion { number: position + 1, change });
        }
        versions
    }

    /// The next version, if it is pending because it moves the records.
    pub fn next_move(&self) -> Option<NewVersion> {
        let next = self.registration.after_move.as_ref()?.latest();
        let change = Some(self.change(self.registration.lineage.latest(), next));
        Some(NewVersion { number: next.definition.version as usize, change })
    }

    /// Only for a migration that has a [`Self::next_move`].
    pub async fn forecast(
        &self,
        store: &Store,
        observer: &dyn Observer,
    ) -> anyhow::Result<Forecast> {
        let (lineage, next) = self.checked_move(store).await?;
        forecast::compare(store, &lineage, &next, observer).await
    }

    /// Makes the [`Self::next_move`], and registers the versions up to the one after it. Returns
    /// nothing if another process has made it.
    pub async fn make_move(
        &mut self,
        store: &Store,
        observer: &dyn Observer,
    ) -> anyhow::Result<Option<Switched>> {
        let (_, next) = self.checked_move(store).await?;
        let switched = moving::run(store, &next, observer).await?;
        let files = [&self.files];
        self.registration =
            store.registry.register(&files, self.options.drops(), deadline()).await?.remove(0);
        Ok(switched)
    }

    async fn checked_move(&self, store: &Store) -> anyhow::Result<(Arc<Lineage>, Arc<Layout>)> {
        let after = self.registration.after_move.as_ref().expect("there is a move to make");
        store.registry.check_kin(after, deadline()).await?;
        Ok((Arc::new(self.registration.lineage.clone()), Arc::clone(after.latest())))
    }

    /// Upgrades the stored keys and actors, brings choices and parents into line, and rebuilds the rankings.
    pub async fn sweep(&self, store: &Store, observer: &dyn Observer) -> anyhow::Result<Swept> {
        let mut lineage = Arc::new(self.registration.lineage.clone());
        let dry_run = self.options.dry_run;
        if lineage.moving.is_some() && !dry_run {
            // A move was cut short, or its file has been taken back.
            moving::run(store, lineage.latest(), observer).await?;
            lineage = registered(store, self.layout_name()).await?;
        }
        let has_older_versions = lineage.versions().len() > 1;
        let mut swept = Swept::default();
        if has_older_versions {
            if !dry_run {
                // Until then, an instance could write by an older version behind the scan.
                let_instances_learn(&store.context.clock, lineage.newest().registered_at).await;
            }
            swept.keys = Some(migrate::sweep(store, &lineage, dry_run, observer).await?);
        }
        if self.version_before() > 0 {
            swept.actors = pack_actors::pack(store, &lineage, dry_run, observer).await?;
        }
        if choices::may_be_broken(&lineage) {
            swept.votes = Some(choices::settle(store, &lineage, dry_run, observer).await?);
        }
        let parents_since = lineage.latest().parents_since as usize;
        if lineage.layouts().take(parents_since - 1).any(|layout| layout.has_links()) {
            let goal = if dry_run { Goal::Count } else { Goal::Update };
            swept.links = Some(relink_layout(store, &lineage, goal, observer).await?);
        }
        if dry_run {
            return Ok(swept);
        }
        swept.ranked = rank(store, &lineage, observer).await?;
        if has_older_versions {
            confirm_replicated(store).await?;
            store.registry.mark_swept(lineage.latest(), deadline()).await?;
        }
        Ok(swept)
    }

    fn change(&self, previous: &Layout, layout: &Layout) -> VersionChange {
        // A layout that was never registered has no values to lose, and no program that reads them.
        let has_values = self.registration.registered > 0;
        let drops_a_field = evolution::dropped(previous, layout).next().is_some();
        VersionChange {
            differences: evolution::differences(&previous.definition, &layout.definition),
            renames: if has_values { evolution::renames(previous, layout) } else { Vec::new() },
            record_bytes: layout.bytes(Part::Total),
            record_bytes_before: previous.bytes(Part::Total),
            needs_allow_drop: has_values && drops_a_field && !self.options.allow_drop,
        }
    }
}
