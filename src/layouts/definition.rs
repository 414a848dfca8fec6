//! The meaning of one layout file.
//!
//! The registry stores a definition's JSON, and fingerprints hash it. A member added here must
//! therefore be left out of the JSON while it has its default.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::counting::{self, Once};
use super::field::{FieldType, Overflow};
use super::parents::ParentDefinition;
use crate::bounds::{DAYS_MAX, FEED_RECORDS_MAX, FLAGS_MAX, RANKED_VALUES_MAX, RECORD_BYTES_MAX};
use crate::calendar::Zone;
use crate::id::check_name;

/// First path segments that the service itself answers.
pub const RESERVED: [&str; 10] = [
    "audiences",
    "capped",
    "docs",
    "events",
    "gate",
    "healthz",
    "layouts",
    "metrics",
    "ratelimit",
    "readyz",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Definition {
    pub layout: String,
    pub version: u32,
    /// Whether the file lists `flags` and not `fields`.
    pub mask: bool,
    pub ids: Ids,
    /// Whether a record has a total. Without one, it has only day slices.
    pub total: bool,
    pub daily: Option<Daily>,
    pub ttl_seconds: Option<u32>,
    #[serde(default, skip_serializing_if = "StorageChoice::is_default")]
    pub storage: StorageChoice,
    /// Present with packed storage, and only then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_records: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parents: BTreeMap<String, ParentDefinition>,
    pub fields: Vec<FieldDefinition>,
    /// The fields of the version before whose values this one gives up.
    pub dropped: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    #[default]
    Any,
    Dense,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StorageChoice {
    #[default]
    Keys,
    Packed,
}

impl StorageChoice {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Daily {
    pub zone: Zone,
    pub keep_days: u16,
}

/// The layout's feed of changes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    /// How many records it remembers.
    pub keep: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldDefinition {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: FieldType,
    pub overflow: Overflow,
    pub min: i64,
    pub max: i64,
    /// The length of an array, or `None` for a single value.
    pub len: Option<u16>,
    pub alert: bool,
    pub renamed_from: Option<String>,
    pub retired: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ranked: bool,
    /// An actor holds at most one of the values that share this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub choice: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub once: Option<Once>,
    /// For a field that is worked out and not stored: the weight of each of its terms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sum: Option<BTreeMap<String, i64>>,
}

impl Definition {
    /// Whether its records are in the same keys as those of the version before it.
    pub fn is_placed_as(&self, previous: &Self) -> bool {
        (self.expected_records, self.ids) == (previous.expected_records, previous.ids)
    }
}

/// What is wrong with a definition, and where.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct DefinitionError {
    pub place: Place,
    pub message: String,
}

#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// A top-level member of the file.
    Member(&'static str),
    /// A field or flag, by position.
    Field(usize),
    /// A parent, by position among the sorted names.
    Parent(usize),
}

impl Place {
    /// Makes an error that points to this place.
    pub fn error(self, message: impl Into<String>) -> DefinitionError {
        DefinitionError { place: self, message: message.into() }
    }
}

impl Definition {
    /// Checks all that can be told without the version before.
    pub fn check(&self) -> Result<(), DefinitionError> {
        self.check_name().map_err(|cause| Place::Member("layout").error(cause))?;
        self.check_options()?;
        self.check_fields()?;
        counting::check(self)
    }

    fn check_name(&self) -> Result<(), String> {
        let name = &self.layout;
        let Some((first, second)) = name.split_once('/') else {
            return Err(format!(
                "the layout {name:?} needs two names and a slash, as in \"posts/stats\""
            ));
        };
        if RESERVED.contains(&first) {
            return Err(format!("`{first}` is reserved: the service answers /{first} itself"));
        }
        check_name(first)?;
        check_name(second)
    }

    fn check_options(&self) -> Result<(), DefinitionError> {
        let list = if self.mask { "flags" } else { "fields" };
        if self.version == 0 {
            return Err(Place::Member("version").error("versions count from 1"));
        }
        if self.fields.is_empty() {
            return Err(Place::Member(list).error(format!("`{list}` is empty")));
        }
        if self.mask && self.fields.len() > FLAGS_MAX {
            return Err(Place::Member(list).error(format!("a mask has at most {FLAGS_MAX} flags")));
        }
        self.check_daily().map_err(|cause| Place::Member("daily").error(cause))?;
        if !self.total && self.daily.is_none() {
            let cause = "`total = false` keeps day slices only, so it needs `daily`";
            return Err(Place::Member("total").error(cause));
        }
        if let Some(Changes { keep }) = self.changes
            && !(1..=FEED_RECORDS_MAX).contains(&keep)
        {
            let cause = format!("`keep` is 1 to {FEED_RECORDS_MAX}, not {keep}");
            return Err(Place::Member("changes").error(cause));
        }
        self.check_storage()?;
        self.check_ttl().map_err(|cause| Place::Member("ttl_seconds").error(cause))
    }

    fn check_storage(&self) -> Result<(), DefinitionError> {
        let refuse = |member, cause| Err(Place::Member(member).error(cause));
        match (self.storage, self.expected_records) {
            (StorageChoice::Keys, None) => Ok(()),
            (StorageChoice::Keys, Some(_)) => {
                refuse("expected_records", "`expected_records` needs `storage = \"packed\"`")
            }
            (StorageChoice::Packed, None | Some(0)) => {
                refuse("expected_records", "`expected_records` is at least 1")
            }
            (StorageChoice::Packed, _) if self.ids == Ids::Dense => refuse(
                "ids",
                "`ids = \"dense\"` cannot go with `storage = \"packed\"`, which takes any id: \
                 remove one of them",
            ),
            (StorageChoice::Packed, _) if self.ttl_seconds.is_some() => refuse(
                "ttl_seconds",
                "`ttl_seconds` cannot go with `storage = \"packed\"`, whose records share keys",
            ),
            (StorageChoice::Packed, _) => Ok(()),
        }
    }

    fn check_daily(&self) -> Result<(), String> {
        let Some(Daily { keep_days, .. }) = self.daily else { return Ok(()) };
        if self.mask {
            return Err("a mask has no days: remove `daily`".into());
        }
        if !(1..=DAYS_MAX).contains(&keep_days) {
            return Err(format!("`keep_days` is 1 to {DAYS_MAX}, not {keep_days}"));
        }
        Ok(())
    }

    fn check_ttl(&self) -> Result<(), &'static str> {
        let Some(ttl_seconds) = self.ttl_seconds else { return Ok(()) };
        if ttl_seconds == 0 {
            return Err("`ttl_seconds` is at least 1");
        }
        if self.ids == Ids::Dense {
            return Err("`ttl_seconds` cannot go with dense ids, whose records share keys");
        }
        if !self.total {
            return Err("`ttl_seconds` cannot go with `total = false`: `keep_days` ends slices");
        }
        Ok(())
    }

    fn check_fields(&self) -> Result<(), DefinitionError> {
        let mut names = HashSet::new();
        let mut record_bits = 0;
        let mut ranked_values = 0;
        for (position, field) in self.fields.iter().enumerate() {
            field.check().map_err(|cause| field.error(position, cause))?;
            let is_new_name = names.insert(&field.name);
            if !is_new_name {
                return Err(field.error(position, "the name is used twice"));
            }
            if self.dropped.contains(&field.name) {
                return Err(field.error(position, "it is both present and dropped"));
            }
            record_bits += field.stored_bits();
            if record_bits > RECORD_BYTES_MAX * 8 {
                let cause = format!("it takes the record past {RECORD_BYTES_MAX} bytes");
                return Err(field.error(position, cause));
            }
            if field.ranked {
                ranked_values += field.count();
            }
            if ranked_values > RANKED_VALUES_MAX {
                let cause = format!("it takes the layout past {RANKED_VALUES_MAX} ranked values");
                return Err(field.error(position, cause));
            }
        }
        Ok(())
    }
}

impl FieldDefinition {
    /// A mask is a record of one-bit fields.
    pub fn flag(name: String, retired: bool) -> Self {
        Self {
            name,
            kind: FieldType::FLAG,
            overflow: Overflow::Fail,
            min: 0,
            max: 1,
            len: None,
            alert: false,
            renamed_from: None,
            retired,
            ranked: false,
            choice: None,
            once: None,
            sum: None,
        }
    }

    /// Its layout narrows the range to that of its terms.
    pub fn of_sum(name: String, weights: BTreeMap<String, i64>) -> Self {
        let (min, max) = (i64::MIN, i64::MAX);
        let kind = FieldType::narrowest(min, max);
        Self { kind, min, max, sum: Some(weights), ..Self::flag(name, false) }
    }

    pub fn is_sum(&self) -> bool {
        self.sum.is_some()
    }

    /// What the field takes of a total.
    pub fn stored_bits(&self) -> usize {
        if self.is_sum() { 0 } else { self.kind.bits() * self.count() }
    }

    /// How many values the field holds.
    pub fn count(&self) -> usize {
        self.len.map_or(1, usize::from)
    }

    /// Makes an error that names this field, and points to its `position`.
    pub(super) fn error(&self, position: usize, cause: impl Display) -> DefinitionError {
        Place::Field(position).error(format!("`{}`: {cause}", self.name))
    }

    fn check(&self) -> Result<(), String> {
        let Self { kind, min, max, .. } = *self;
        check_name(&self.name)?;
        if min > 0 || max < 0 {
            Err(format!("the range {min} to {max} must hold 0, the value of a new record"))
        } else if min < kind.min() || max > kind.max() {
            Err(format!("{kind} holds {} to {}, not {min} to {max}", kind.min(), kind.max()))
        } else if self.len == Some(0) {
            Err("`len` is at least 1".into())
        } else {
            Ok(())
        }
    }
}
