//! Compares a layout's files with its registered versions.

use std::sync::Arc;

use jiff::Timestamp;

use super::catalog::Catalog;
use super::hash::RegistryError;
use crate::layouts::definition::Definition;
use crate::layouts::layout::Layout;
use crate::layouts::lineage::Lineage;
use crate::layouts::{evolution, kinship};

/// What to do with a pending version that drops a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Drops {
    Allow,
    /// Register the versions before it, and leave it pending.
    Withhold,
    Refuse,
}

/// What registering the files of one layout comes to.
pub struct Registration {
    /// The registered versions, followed by those to be added.
    pub lineage: Lineage,
    /// How many versions are registered already.
    pub registered: usize,
    /// Why later versions stay pending, if any do.
    pub withheld: Option<String>,
    /// `lineage` and the next version, if that is pending because it moves the records.
    pub after_move: Option<Lineage>,
}

impl Registration {
    pub(super) fn new(
        registered: Option<&Lineage>,
        files: &Lineage,
        drops: Drops,
        now: Timestamp,
    ) -> Result<Self, RegistryError> {
        let count = registered.map_or(0, |registered| registered.versions().len());
        if let Some(registered) = registered {
            check_unchanged(registered, files)?;
        }
        // A layout that was never registered has no values to lose.
        let may_drop = drops == Drops::Allow || registered.is_none();

        let mut lineage = registered.cloned();
        let (mut withheld, mut after_move) = (None, None);
        for file in files.layouts().skip(count) {
            if !may_drop
                && let Some(before) = &lineage
                && let Some(warning) = drop_warning(before.latest(), file)
            {
                if drops == Drops::Refuse {
                    return Err(RegistryError::Conflict(warning));
                }
                withheld = Some(warning);
                break;
            }
            if registered.is_some() && file.placed_since == file.definition.version {
                let (version, name) = (file.definition.version, file.name());
                withheld = Some(format!(
                    "version {version} of {name} puts the records in other keys; `tallybit migrate` moves them"
                ));
                after_move = Some(extend(lineage.clone(), &file.definition, now)?);
                break;
            }
            lineage = Some(extend(lineage, &file.definition, now)?);
        }
        Ok(Self {
            lineage: lineage.expect("files have a version"),
            registered: count,
            withheld,
            after_move,
        })
    }

    pub(super) fn has_new_versions(&self) -> bool {
        self.lineage.versions().len() > self.registered
    }
}

pub(super) fn extend(
    earlier: Option<Lineage>,
    next: &Definition,
    now: Timestamp,
) -> Result<Lineage, RegistryError> {
    Lineage::extend(earlier, next.clone(), now)
        .map_err(|error| RegistryError::Conflict(error.to_string()))
}

/// The files fit each other, but Redis may have a child or a parent that they lack.
pub(super) fn check_parents(
    changed: Vec<&Lineage>,
    registered: &Catalog,
) -> Result<(), RegistryError> {
    let planned = registered.lineages().map(Arc::as_ref).chain(changed);
    let planned = planned.map(|lineage| (lineage.latest().name(), lineage)).collect();
    kinship::check_links(&planned, registered).map_err(RegistryError::Conflict)
}

/// Stored values are read by their registered version, so its file can never change.
fn check_unchanged(registered: &Lineage, files: &Lineage) -> Result<(), RegistryError> {
    for (stored, file) in registered.layouts().zip(files.layouts()) {
        if stored.definition != file.definition {
            return Err(conflict(stored, file, registered.versions().len() + 1));
        }
    }
    Ok(())
}

fn drop_warning(before: &Layout, file: &Layout) -> Option<String> {
    let dropped = evolution::dropped(before, file).collect::<Vec<_>>().join("`, `");
    (!dropped.is_empty()).then(|| {
        format!(
            "version {} of {} drops `{dropped}` with all stored values; \
             `tallybit migrate --allow-drop` registers it",
            file.definition.version,
            file.name(),
        )
    })
}

fn conflict(stored: &Layout, file: &Layout, next: usize) -> RegistryError {
    let name = file.name();
    let version = file.definition.version;
    let differences = evolution::differences(&stored.definition, &file.definition).join("\n  ");
    RegistryError::Conflict(format!(
        "the file for version {version} of {name} differs from the registered version:\n  \
         {differences}\n\
         Restore the file, and put the change in a new file with `version = {next}`. \
         Or start the layout afresh with `tallybit forget {name}`."
    ))
}
