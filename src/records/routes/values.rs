//! How values, outcomes and refusals appear in requests and replies.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::{fmt, iter};

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::ser::{SerializeMap, Serializer};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::http::{Code, Int, Problem, schema};
use crate::layouts::cells::{Element, Field};
use crate::layouts::codec::Values;
use crate::layouts::field::Bound;
use crate::records::service::updates::Amount;
use crate::records::update::{Applied, Outcome, Snapshot, WriteResult};

/// Stands for a field's name in an OpenAPI example. Each layout's copy gets one of its own fields.
pub const EXAMPLE_FIELD: &str = "FIELD";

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
/// `repeated` means that a field with `once` had counted the actor already.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = Outcome)]
pub enum OutcomeName {
    Applied,
    Saturated,
    Wrapped,
    Repeated,
}

impl From<Outcome> for OutcomeName {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Applied => Self::Applied,
            Outcome::Saturated(_) => Self::Saturated,
            Outcome::Wrapped(_) => Self::Wrapped,
            Outcome::Repeated => Self::Repeated,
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

/// A write that was not refused. One that had nothing to do has no effects.
pub struct Written {
    pub applied: Applied,
    pub exists: bool,
}

impl Written {
    pub fn new(result: WriteResult, int64: Int64) -> Result<Self, Problem> {
        match result {
            WriteResult::Applied(applied) => Ok(Self { applied, exists: true }),
            WriteResult::Unchanged(found) => {
                Ok(Self { exists: found.exists, applied: Applied { found, effects: Vec::new() } })
            }
            WriteResult::Overflow { found, element, bound } => {
                Err(overflow(&found, element, bound, int64))
            }
            WriteResult::Unexpected { found, element, expected } => {
                Err(expectation_failed(&found, element, expected, int64))
            }
            WriteResult::OutsideRetention(cause) => Err(Code::OutsideRetention.because(cause)),
            WriteResult::Mismatch | WriteResult::Delivered => Err(idempotency_mismatch()),
            WriteResult::FieldDropped => {
                Err(Code::UnknownField.because("a field of this write has just been dropped"))
            }
        }
    }
}

/// What a 409 adds: `min` and `max` for `overflow`, and `expected` for `expectation_failed`.
#[derive(Serialize, ToSchema)]
#[schema(as = Conflict)]
pub struct ConflictMembers {
    field: String,
    /// The field's value, which has not changed.
    value: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    min: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expected: Option<Number>,
}

impl ConflictMembers {
    fn new(found: &Snapshot, element: Element, int64: Int64) -> Self {
        Self {
            field: label(found, element).into_owned(),
            value: Number(found.get(element).unwrap_or_default(), int64),
            min: None,
            max: None,
            expected: None,
        }
    }
}

fn overflow(found: &Snapshot, element: Element, bound: Bound, int64: Int64) -> Problem {
    let mut members = ConflictMembers::new(found, element, int64);
    if let Some(field) = found.layout.numbered(element.field) {
        members.min = Some(Number(field.min, int64));
        members.max = Some(Number(field.max, int64));
    }
    let cause = format!("the change would take `{}` past its {}", members.field, bound.as_str());
    Code::Overflow.because(cause).with(members)
}

fn expectation_failed(found: &Snapshot, element: Element, expected: i64, int64: Int64) -> Problem {
    let mut members = ConflictMembers::new(found, element, int64);
    members.expected = Some(Number(expected, int64));
    let cause = format!("`{}` is not {expected}", members.field);
    Code::ExpectationFailed.because(cause).with(members)
}

pub fn idempotency_mismatch() -> Problem {
    let cause = "this idempotency key was used for another change to this record";
    Code::IdempotencyMismatch.because(cause)
}

/// Amounts by field, repeats included, so that the caller can be told of them.
#[derive(Default)]
pub struct Amounts(pub Vec<Amount>);

schema!(Amounts, "Amounts", {
    "type": "object",
    "description": "Integers by field name. An array's values are named `hours.0`, `hours.1` and so on.",
    "additionalProperties": { "$ref": "#/components/schemas/Integer" }
});

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amounts = members(deserializer, "an object of integers by field")?.into_iter();
        Ok(Self(amounts.map(|(field, Int(value))| Amount { field, value }).collect()))
    }
}

/// Reads an object's members in order, repeats included.
pub fn members<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    expecting: &'static str,
) -> Result<Vec<(String, T)>, D::Error> {
    struct MembersVisitor<T>(&'static str, PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for MembersVisitor<T> {
        type Value = Vec<(String, T)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }

    deserializer.deserialize_map(MembersVisitor(expecting, PhantomData))
}
