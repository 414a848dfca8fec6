//! Takes the rows of an import's source, and leaves out those that the operator asks it to.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::ensure;
use encoding_rs::Encoding;

use super::row::Row;
use super::spool::Spool;
use super::validator::{RowValidator, quote};
use crate::jobs::steps::{Observer, ShortList};

/// How a source differs from an export. Each member is a flag of `import`.
#[derive(Clone, Copy)]
pub struct Dialect<'a> {
    pub mappings: &'a [Mapping],
    pub date_format: Option<&'a str>,
    pub thousands: Option<char>,
    pub encoding: Option<&'static Encoding>,
    /// The id of every row, for a file that has no column of ids.
    pub id: Option<&'a str>,
    pub skipped_ids: &'a [String],
    /// Ids that are taken even if they look like an accident.
    pub kept_ids: &'a [String],
    pub skips_bad_rows: bool,
}

/// `SOURCE=FIELD`.
#[derive(Clone)]
pub struct Mapping {
    /// A column's heading, or the name of a field in a Hash.
    pub source: String,
    /// A field, `id`, `day`, or `-` to skip it.
    pub target: String,
}

impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A heading may hold `=`, and a field's name cannot.
        match text.rsplit_once('=') {
            Some((source, target)) if !source.trim().is_empty() && !target.trim().is_empty() => {
                Ok(Self { source: source.to_owned(), target: target.to_owned() })
            }
            _ => Err("write a column's heading, `=`, and a field, `id`, `day` or `-`".to_owned()),
        }
    }
}

pub struct Intake<'a> {
    pub validator: &'a RowValidator<'a>,
    pub dialect: Dialect<'a>,
    pub observer: &'a dyn Observer,
    spool: Spool,
    has_rows: bool,
    bad_rows: ShortList<'a>,
    /// For each id that is to be skipped, whether the source has had it.
    skipped_ids: BTreeMap<&'a str, bool>,
}

impl<'a> Intake<'a> {
    pub fn new(
        validator: &'a RowValidator<'a>,
        dialect: Dialect<'a>,
        spool: Spool,
        observer: &'a dyn Observer,
    ) -> Self {
        let bad_rows = ShortList::new(observer, "bad rows are skipped");
        let skipped_ids = dialect.skipped_ids.iter().map(|id| (id.as_str(), false)).collect();
        Self { validator, dialect, observer, spool, has_rows: false, bad_rows, skipped_ids }
    }

    /// Whether the rows of `id` are left out, whatever else they hold.
    pub fn skips(&mut self, id: &str) -> bool {
        self.skipped_ids.get_mut(id).map(|is_found| *is_found = true).is_some()
    }

    pub fn push(&mut self, row: &Row) -> anyhow::Result<()> {
        self.has_rows = true;
        self.spool.push(row)
    }

    /// Notes a bad row, and fails unless those are skipped. `fault` is its place and its cause.
    pub fn reject(&mut self, fault: impl Display) -> anyhow::Result<()> {
        ensure!(
            self.dialect.skips_bad_rows,
            "{fault}. --skip-bad-rows imports the rest, and --skip-id ID leaves out one id"
        );
        self.bad_rows.add(format_args!("skipped {fault}"));
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<Spool> {
        let bad_count = self.bad_rows.finish();
        ensure!(self.has_rows || bad_count == 0, "every row is bad");
        for (id, _) in self.skipped_ids.iter().filter(|(_, is_found)| !**is_found) {
            self.observer.note(format_args!("--skip-id {} matches nothing", quote(id)));
        }
        Ok(self.spool)
    }
}
