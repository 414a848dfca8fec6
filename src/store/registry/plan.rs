//! Compares a layout's files with its registered versions.

use std::sync::Arc;

use jiff::Timestamp;

use super::RegistryError;
use crate::domain::evolution;
use crate::domain::layout::Layout;
use crate::domain::lineage::Lineage;

/// What to do with a pending version that drops a field.
#[derive(Clone, Copy, PartialEq)]
pub enum Drops {
    Allow,
    /// Register the versions before it, and leave it pending.
    Withhold,
    Refuse,
}

pub struct Plan {
    /// The registered versions, followed by those to be added.
    pub lineage: Lineage,
    /// How many versions are registered already.
    pub registered: usize,
    /// Why later versions stay pending, if any do.
    pub withheld: Option<String>,
}

impl Plan {
    pub(super) fn new(
        registered: Option<&Lineage>,
        files: &Lineage,
        drops: Drops,
    ) -> Result<Self, RegistryError> {
        let count = registered.map_or(0, |registered| registered.versions().len());
        for (stored, file) in registered.into_iter().flat_map(Lineage::layouts).zip(files.layouts())
        {
            if stored.definition != file.definition {
                return Err(conflict(stored, file, count));
            }
        }

        let (mut lineage, mut withheld, now) = (registered.cloned(), None, Timestamp::now());
        for file in files.layouts().skip(count) {
            // A layout that was never registered has no values to lose.
            let before = lineage.as_ref().filter(|_| count > 0 && drops != Drops::Allow);
            withheld = before.and_then(|before| drop_warning(before.latest(), file));
            if withheld.is_some() {
                break;
            }
            let longer = Lineage::extend(lineage, file.definition.clone(), now);
            lineage = Some(longer.map_err(|flaw| RegistryError::Conflict(flaw.message))?);
        }
        match withheld {
            Some(warning) if drops == Drops::Refuse => Err(RegistryError::Conflict(warning)),
            _ => Ok(Self {
                lineage: lineage.expect("files have a version"),
                registered: count,
                withheld,
            }),
        }
    }

    pub fn pending(&self) -> impl Iterator<Item = &Arc<Layout>> {
        self.lineage.layouts().skip(self.registered)
    }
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

fn conflict(stored: &Layout, file: &Layout, registered: usize) -> RegistryError {
    let (name, version, next) = (file.name(), file.definition.version, registered + 1);
    let differences = evolution::differences(&stored.definition, &file.definition).join("\n  ");
    RegistryError::Conflict(format!(
        "the file for version {version} of {name} differs from the registered version:\n  \
         {differences}\n\
         Restore the file, and put the change in a new file with `version = {next}`. \
         Or start the layout afresh with `tallybit forget {name}`."
    ))
}
