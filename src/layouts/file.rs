//! One layout file, which is one version of one layout.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;
use toml::Spanned;

use super::counting::Once;
use super::definition::{
    Changes, Daily, Definition, DefinitionError, FieldDefinition, Ids, Place, StorageChoice,
};
use super::field::{FieldType, Overflow};
use super::parents::ParentDefinition;

pub const DEFAULT_EXPECTED_RECORDS: u64 = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LayoutFile {
    layout: Spanned<String>,
    version: Spanned<u32>,
    ids: Option<Spanned<Ids>>,
    total: Option<Spanned<bool>>,
    daily: Option<Spanned<Daily>>,
    ttl_seconds: Option<Spanned<u32>>,
    storage: Option<Spanned<StorageChoice>>,
    expected_records: Option<Spanned<u64>>,
    changes: Option<Spanned<Changes>>,
    #[serde(default)]
    parents: BTreeMap<Spanned<String>, ParentDefinition>,
    fields: Option<Spanned<Vec<Spanned<FieldEntry>>>>,
    dropped: Option<Spanned<Vec<String>>>,
    flags: Option<Spanned<Vec<Spanned<String>>>>,
    retired: Option<Spanned<Vec<String>>>,
}

impl LayoutFile {
    pub fn name(&self) -> &str {
        self.layout.get_ref()
    }

    pub fn version(&self) -> u32 {
        *self.version.get_ref()
    }

    pub fn version_span(&self) -> Range<usize> {
        self.version.span()
    }

    pub fn definition(&self) -> Result<Definition, DefinitionError> {
        let fields = match (&self.fields, &self.flags) {
            (Some(entries), None) => self.field_definitions(entries.get_ref())?,
            (None, Some(names)) => self.flag_definitions(names.get_ref())?,
            _ => {
                return Err(Place::Member("flags").error("a layout has either `fields` or `flags`"));
            }
        };
        let storage = value_of(&self.storage).unwrap_or_default();
        let default_guess = (storage == StorageChoice::Packed).then_some(DEFAULT_EXPECTED_RECORDS);
        let parents = self.parents.iter();
        Ok(Definition {
            layout: self.name().to_owned(),
            version: self.version(),
            mask: self.flags.is_some(),
            ids: value_of(&self.ids).unwrap_or_default(),
            total: value_of(&self.total).unwrap_or(true),
            daily: value_of(&self.daily),
            ttl_seconds: value_of(&self.ttl_seconds),
            storage,
            expected_records: value_of(&self.expected_records).or(default_guess),
            changes: value_of(&self.changes),
            parents: parents
                .map(|(name, parent)| (name.get_ref().clone(), parent.clone()))
                .collect(),
            fields,
            dropped: self.dropped(),
        })
    }

    /// Where `place` is in the file. A member that the file leaves out is placed at `layout`.
    pub fn span(&self, place: Place) -> Range<usize> {
        let span = match place {
            Place::Field(position) if self.fields.is_some() => item_span(&self.fields, position),
            Place::Field(position) => item_span(&self.flags, position),
            Place::Parent(position) => self.parents.keys().nth(position).map(Spanned::span),
            Place::Member("version") => Some(self.version.span()),
            Place::Member("ids") => span_of(&self.ids),
            Place::Member("total") => span_of(&self.total),
            Place::Member("daily") => span_of(&self.daily),
            Place::Member("ttl_seconds") => span_of(&self.ttl_seconds),
            Place::Member("storage") => span_of(&self.storage),
            Place::Member("expected_records") => span_of(&self.expected_records),
            Place::Member("changes") => span_of(&self.changes),
            Place::Member("fields") => span_of(&self.fields),
            Place::Member("dropped") => span_of(&self.dropped),
            Place::Member("flags") => span_of(&self.flags),
            Place::Member("retired") => span_of(&self.retired),
            Place::Member(_) => None,
        };
        span.unwrap_or(self.layout.span())
    }

    fn field_definitions(
        &self,
        entries: &[Spanned<FieldEntry>],
    ) -> Result<Vec<FieldDefinition>, DefinitionError> {
        if !self.retired().is_empty() {
            let cause = "`retired` is for flags; fields are `dropped`";
            return Err(Place::Member("retired").error(cause));
        }
        let mut fields = Vec::new();
        for (position, entry) in entries.iter().enumerate() {
            let entry = entry.get_ref();
            let field = entry.definition().map_err(|cause| {
                Place::Field(position).error(format!("`{}`: {cause}", entry.name))
            })?;
            fields.push(field);
        }
        Ok(fields)
    }

    fn flag_definitions(
        &self,
        names: &[Spanned<String>],
    ) -> Result<Vec<FieldDefinition>, DefinitionError> {
        if let Some(name) = self.dropped().first() {
            return Err(Place::Member("dropped").error(format!(
                "`{name}` cannot be dropped: keep a flag in `flags`, and name it in `retired`"
            )));
        }
        let names: Vec<_> = names.iter().map(Spanned::get_ref).collect();
        let retired = self.retired();
        if let Some(unknown) = retired.iter().find(|name| !names.contains(name)) {
            let cause = format!("`{unknown}` is retired, but not in `flags`");
            return Err(Place::Member("retired").error(cause));
        }
        let flag = |name: &String| FieldDefinition::flag(name.clone(), retired.contains(name));
        Ok(names.into_iter().map(flag).collect())
    }

    /// The list is sorted, so that its order in the file does not change the fingerprint.
    fn dropped(&self) -> Vec<String> {
        let mut dropped = value_of(&self.dropped).unwrap_or_default();
        dropped.sort();
        dropped.dedup();
        dropped
    }

    fn retired(&self) -> Vec<String> {
        value_of(&self.retired).unwrap_or_default()
    }
}

fn value_of<T: Clone>(member: &Option<Spanned<T>>) -> Option<T> {
    member.as_ref().map(|member| member.get_ref().clone())
}

fn span_of<T>(member: &Option<Spanned<T>>) -> Option<Range<usize>> {
    member.as_ref().map(Spanned::span)
}

fn item_span<T>(list: &Option<Spanned<Vec<Spanned<T>>>>, position: usize) -> Option<Range<usize>> {
    let items = list.as_ref()?.get_ref();
    items.get(position).map(Spanned::span)
}

/// `type` and `overflow` are read as text and checked later, so that an error can name the field.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldEntry {
    pub name: String,
    #[serde(rename = "type")]
    kind: Option<String>,
    overflow: Option<String>,
    min: Option<i64>,
    max: Option<i64>,
    len: Option<u16>,
    alert: Option<bool>,
    ranked: Option<bool>,
    renamed_from: Option<String>,
    choice: Option<String>,
    once: Option<toml::Value>,
    sum: Option<BTreeMap<String, i64>>,
}

impl FieldEntry {
    /// An error is a cause, before which the caller puts the field's name.
    pub fn definition(&self) -> Result<FieldDefinition, String> {
        if let Some(weights) = &self.sum {
            return self.sum_definition(weights);
        }
        let overflow = self.overflow()?;
        let kind = self.field_type()?;
        // A field whose type is chosen by its `max` counts from 0 unless it says otherwise.
        let default_min = if self.kind.is_some() { kind.min() } else { 0 };
        Ok(FieldDefinition {
            name: self.name.clone(),
            kind,
            overflow,
            min: self.min.unwrap_or(default_min),
            max: self.max.unwrap_or(kind.max()),
            len: self.len,
            alert: self.alert.unwrap_or(true),
            renamed_from: self.renamed_from.clone(),
            retired: false,
            ranked: self.ranked.unwrap_or(false),
            choice: self.choice.clone(),
            once: self.once.as_ref().map(Once::parse).transpose()?,
            sum: None,
        })
    }

    fn sum_definition(&self, weights: &BTreeMap<String, i64>) -> Result<FieldDefinition, String> {
        let of_stored_fields = [
            ("type", self.kind.is_some()),
            ("overflow", self.overflow.is_some()),
            ("min", self.min.is_some()),
            ("max", self.max.is_some()),
            ("len", self.len.is_some()),
            ("alert", self.alert.is_some()),
            ("choice", self.choice.is_some()),
            ("once", self.once.is_some()),
        ];
        if let Some((member, _)) = of_stored_fields.iter().find(|(_, is_given)| *is_given) {
            return Err(format!("a sum is worked out from its terms, so it takes no `{member}`"));
        }
        Ok(FieldDefinition {
            renamed_from: self.renamed_from.clone(),
            ranked: self.ranked.unwrap_or(false),
            ..FieldDefinition::of_sum(self.name.clone(), weights.clone())
        })
    }

    fn overflow(&self) -> Result<Overflow, String> {
        match self.overflow.as_deref() {
            Some("sat") => Ok(Overflow::Sat),
            Some("fail") => Ok(Overflow::Fail),
            Some("wrap") if self.min.is_none() && self.max.is_none() => Ok(Overflow::Wrap),
            Some("wrap") => {
                Err("`wrap` takes neither `min` nor `max`: it wraps at the ends of its type".into())
            }
            Some(other) => Err(format!(r#"`overflow` is "sat", "fail" or "wrap", not {other:?}"#)),
            None => Err(r#"`overflow` has no default: choose "sat", "fail" or "wrap""#.into()),
        }
    }

    fn field_type(&self) -> Result<FieldType, String> {
        match (&self.kind, self.max) {
            (Some(kind), _) => kind.parse(),
            (None, Some(max)) => Ok(FieldType::narrowest(self.min.unwrap_or(0), max)),
            (None, None) => Err("give it a `type`, or a `max` to choose one by".into()),
        }
    }
}
