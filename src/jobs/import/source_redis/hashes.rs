//! Reads another program's Hashes as totals.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{bail, ensure};

use crate::jobs::rows::csv::header::{Column, Headings};
use crate::jobs::rows::intake::Intake;
use crate::jobs::rows::row::RowValues;
use crate::jobs::rows::validator::{RowValidator, label, quote};
use crate::jobs::steps::{LISTED_MAX, Observer, short_list};
use crate::layouts::cells::{Element, Part};

/// The values of one Hash so far, each with the name that it has there.
#[derive(Default)]
pub struct HashValues(BTreeMap<Element, (String, i64)>);

impl From<HashValues> for RowValues {
    fn from(values: HashValues) -> Self {
        values.0.into_iter().map(|(element, (_, value))| (element, value)).collect()
    }
}

pub struct HashReader<'a> {
    validator: &'a RowValidator<'a>,
    headings: Headings<'a>,
    found: BTreeSet<Element>,
    /// The first few names that were skipped. Each Hash may have names of its own.
    skipped: BTreeSet<String>,
}

impl<'a> HashReader<'a> {
    pub fn new(intake: &Intake<'a>) -> anyhow::Result<Self> {
        let validator = intake.validator;
        let headings =
            Headings::new(validator.layout, intake.dialect.mappings).map_err(anyhow::Error::msg)?;
        ensure!(
            headings
                .mapped
                .iter()
                .all(|(_, column, _)| column.is_value() || *column == Column::Skipped),
            "--map takes only fields here: the id is the `*` of --match, and a key names no day"
        );
        Ok(Self { validator, headings, found: BTreeSet::new(), skipped: BTreeSet::new() })
    }

    /// Adds one field of a Hash to its `values`. An error is a cause.
    pub fn read(
        &mut self,
        values: &mut HashValues,
        name: &[u8],
        text: &[u8],
    ) -> Result<(), String> {
        let name = String::from_utf8_lossy(name);
        let Some(element) = self.element(&name)? else {
            if self.skipped.len() <= LISTED_MAX {
                self.skipped.insert(quote(&name));
            }
            return Ok(());
        };
        self.found.insert(element);
        let value = self.validator.value(element, Part::Total, &String::from_utf8_lossy(text));
        let value = value.map_err(|cause| format!("`{name}`: {cause}"))?;
        match values.0.insert(element, (name.to_string(), value)) {
            Some((earlier, _)) if earlier != name => {
                Err(format!("it has `{}` under two names", label(self.validator.layout, element)))
            }
            _ => Ok(()),
        }
    }

    /// With any mapping, a name that is no field, or is one that another is mapped to, is skipped.
    fn element(&self, name: &str) -> Result<Option<Element>, String> {
        let layout = self.validator.layout;
        let own = layout.element(name).map(|own| (!layout.field_of(own).is_sum()).then_some(own));
        if self.headings.mapped.is_empty() {
            let advice = "--map NAME=FIELD reads a field of the Hash, and skips unknown ones";
            return own.map_err(|cause| format!("{cause}; {advice}"));
        }
        Ok(match self.headings.mapped_column(name) {
            Some(Column::Value(element)) => Some(element),
            Some(_) => None,
            None => {
                own.ok().flatten().filter(|&own| !self.headings.is_mapped_to(Column::Value(own)))
            }
        })
    }

    /// Names the fields that were skipped, and refuses a mapping that matched none.
    pub fn finish(self, observer: &dyn Observer) -> anyhow::Result<()> {
        let more = if self.skipped.len() > LISTED_MAX { " and more" } else { "" };
        if let Some(names) = short_list(self.skipped.into_iter().take(LISTED_MAX)) {
            observer.note(format_args!("fields that are skipped: {names}{more}"));
        }
        let unmapped =
            self.found.iter().filter(|&&found| !self.headings.is_mapped_to(Column::Value(found)));
        let names = short_list(unmapped.map(|&found| quote(&label(self.validator.layout, found))));
        if let Some(names) = names.filter(|_| !self.headings.mapped.is_empty()) {
            observer
                .note(format_args!("fields that are read too, unless given --map NAME=-: {names}"));
        }
        for (_, column, source) in self.headings.mapped {
            if matches!(column, Column::Value(element) if !self.found.contains(&element)) {
                bail!("no Hash has {}, which --map names", quote(source));
            }
        }
        Ok(())
    }
}
