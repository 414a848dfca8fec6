//! How values and outcomes appear in replies.

use std::borrow::Cow;

use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::domain::cells::{Element, Field};
use crate::domain::codec::Values;
use crate::domain::receipt::{Outcome, Snapshot};
use crate::http::wire::schema;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Int64 {
    #[default]
    Number,
    String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Int64Query {
    /// `string` gives values as decimal strings, since JavaScript rounds numbers above 2^53.
    #[serde(default)]
    #[param(inline)]
    pub int64: Int64,
}

/// One value of a record, and the form in which the caller wants it.
pub struct Number(pub i64, pub Int64);

schema!(Number, "Number", {
    "description": "A number, or with `?int64=string` a decimal string.",
    "oneOf": [{ "type": "integer", "format": "int64" }, { "type": "string" }]
});

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, int64) = self;
        match int64 {
            Int64::Number => serializer.serialize_i64(*value),
            Int64::String => serializer.collect_str(value),
        }
    }
}

/// A sum of values, which can pass 64 bits.
pub struct Sum(pub i128, pub Int64);

schema!(Sum, "Sum", {
    "description": "An exact sum, which can pass 64 bits. With `?int64=string`, a decimal string.",
    "oneOf": [{ "type": "integer" }, { "type": "string" }]
});

impl Serialize for Sum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(value, int64) = self;
        match int64 {
            Int64::Number => serializer.serialize_i128(*value),
            Int64::String => serializer.collect_str(value),
        }
    }
}

/// A single value, or all those of an array field.
pub struct FieldValue<'a> {
    pub numbers: &'a [i64],
    pub is_array: bool,
    pub int64: Int64,
}

schema!(FieldValue<'_>, "FieldValue", {
    "oneOf": [
        { "$ref": "#/components/schemas/Number" },
        { "type": "array", "items": { "$ref": "#/components/schemas/Number" } }
    ]
});

impl Serialize for FieldValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.numbers {
            &[number] if !self.is_array => Number(number, self.int64).serialize(serializer),
            numbers => {
                serializer.collect_seq(numbers.iter().map(|&number| Number(number, self.int64)))
            }
        }
    }
}

/// A record's or a day's values, by field name.
pub struct ValueMap {
    values: Values,
    int64: Int64,
    is_shown: fn(&Field) -> bool,
}

schema!(ValueMap, "Values", {
    "type": "object",
    "description": "Values by field name.",
    "additionalProperties": { "$ref": "#/components/schemas/FieldValue" }
});

/// Stands for a [`ValueMap`] of a day in the OpenAPI document.
pub struct DayValueMap;

schema!(DayValueMap, "DayValues", { "type": "object", "description": "A day's net change, by field name." });

impl ValueMap {
    pub fn of_record(values: Values, int64: Int64) -> Self {
        Self { values, int64, is_shown: |_| true }
    }

    pub fn of_day(values: Values, int64: Int64) -> Self {
        Self { values, int64, is_shown: |field| field.has_history }
    }
}

impl Serialize for ValueMap {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for field in self.values.layout.fields.iter().filter(|field| (self.is_shown)(field)) {
            let value = FieldValue {
                numbers: self.values.of(field),
                is_array: field.len.is_some(),
                int64: self.int64,
            };
            map.serialize_entry(&field.name, &value)?;
        }
        map.end()
    }
}

/// `saturated` means that part of the change was lost. Reaching a bound exactly is `applied`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Outcome)]
pub enum OutcomeName {
    Applied,
    Saturated,
    Wrapped,
}

impl From<Outcome> for OutcomeName {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Applied => Self::Applied,
            Outcome::Saturated(_) => Self::Saturated,
            Outcome::Wrapped(_) => Self::Wrapped,
        }
    }
}

/// The name of an element in the version of the layout that a write met.
pub fn label(found: &Snapshot, element: Element) -> Cow<'_, str> {
    match found.layout.numbered(element.field) {
        Some(field) => field.label(element.index),
        None => Cow::default(),
    }
}
