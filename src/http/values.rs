//! The integers, ids, times and lists that requests hold, and the checks of their bounds.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{Deserializer, Error, Visitor};

use super::problem::{Problem, Result};
use crate::bounds::BATCH_ITEMS_MAX;
use crate::calendar::Day;
use crate::id::Id;

/// Gives a type with its own serialization a JSON Schema in the OpenAPI document.
macro_rules! schema {
    ($type:ty, $name:literal, $json:tt) => {
        impl utoipa::PartialSchema for $type {
            fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
                serde_json::from_value(serde_json::json!($json)).expect("the schema is well formed")
            }
        }

        impl utoipa::ToSchema for $type {
            fn name() -> std::borrow::Cow<'static, str> {
                $name.into()
            }
        }
    };
}
pub(crate) use schema;

/// A JSON string or a JSON integer.
pub enum Scalar<'a> {
    Text(Cow<'a, str>),
    Integer(i128),
}

impl<'de> Scalar<'de> {
    /// `wanted` describes the value, for the error if it is neither.
    pub fn read<D: Deserializer<'de>>(
        deserializer: D,
        wanted: &'static str,
    ) -> Result<Self, D::Error> {
        struct ScalarVisitor {
            wanted: &'static str,
        }

        impl<'de> Visitor<'de> for ScalarVisitor {
            type Value = Scalar<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(self.wanted)
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
                Ok(Scalar::Integer(number.into()))
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
                Ok(Scalar::Integer(number.into()))
            }

            fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Scalar::Text(text.into()))
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Scalar::Text(text.to_owned().into()))
            }
        }

        deserializer.deserialize_any(ScalarVisitor { wanted })
    }
}

/// A signed 64-bit integer, as a number or a decimal string.
#[derive(Clone, Copy)]
pub struct Int(pub i64);

schema!(Int, "Integer", {
    "description": "A signed 64-bit integer, as a number or a decimal string.",
    "oneOf": [{ "type": "integer", "format": "int64" }, { "type": "string", "pattern": "^-?[0-9]{1,19}$" }]
});

impl<'de> Deserialize<'de> for Int {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const WANTED: &str = "a signed 64-bit integer";
        let value = match Scalar::read(deserializer, WANTED)? {
            Scalar::Integer(number) => number.try_into().map_err(|_| number.to_string()),
            Scalar::Text(text) => text.parse().map_err(|_| format!("{text:.40?}")),
        };
        value.map(Self).map_err(|found| D::Error::custom(format!("{found} is not {WANTED}")))
    }
}

impl From<Int> for i64 {
    fn from(Int(value): Int) -> Self {
        value
    }
}

/// An id, as a string or an integer.
pub struct WireId(pub Id);

schema!(WireId, "Id", {
    "description": "1 to 200 bytes of UTF-8 without control characters. 7 and \"7\" are the same id.",
    "oneOf": [{ "type": "string", "minLength": 1, "maxLength": 200 }, { "type": "integer", "format": "int64" }]
});

impl<'de> Deserialize<'de> for WireId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::read(deserializer, "an id: a string, or an integer of at most 64 bits")? {
            Scalar::Integer(number) => Ok(Self(number.into())),
            Scalar::Text(text) => Id::new(text).map(Self).map_err(D::Error::custom),
        }
    }
}

impl From<WireId> for Id {
    fn from(WireId(id): WireId) -> Self {
        id
    }
}

/// An RFC 3339 time.
#[derive(Clone, Copy)]
pub struct Time(pub Timestamp);

schema!(Time, "Time", { "type": "string", "format": "date-time", "description": "RFC 3339, with an offset." });

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Cow::<str>::deserialize(deserializer)?;
        text.parse().map(Self).map_err(|_| {
            D::Error::custom(format!(
                "{text:?} is not an RFC 3339 time such as 2030-01-31T12:00:00Z (in a query, `+` is `%2B`)"
            ))
        })
    }
}

impl From<Time> for Timestamp {
    fn from(Time(timestamp): Time) -> Self {
        timestamp
    }
}

/// No more items than one request may carry.
pub struct Batch<T>(Vec<T>);

impl<T> Batch<T> {
    /// `name` is what the request calls the list.
    pub fn new(name: &str, items: Vec<T>) -> Result<Self> {
        let count = items.len();
        if count > BATCH_ITEMS_MAX {
            let cause = format!("`{name}` has {count} items, and the most is {BATCH_ITEMS_MAX}");
            return Err(Problem::invalid(cause));
        }
        Ok(Self(items))
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> Batch<U> {
        Batch(self.0.into_iter().map(convert).collect())
    }

    pub fn into_items(self) -> Vec<T> {
        self.0
    }
}

/// Checks a count or a length of time. `name` is what the request calls it.
pub fn within<T: TryFrom<i64>>(name: &str, value: i64, range: RangeInclusive<i64>) -> Result<T> {
    match T::try_from(value) {
        Ok(converted) if range.contains(&value) => Ok(converted),
        _ => {
            let cause = format!("`{name}` is {} to {}, not {value}", range.start(), range.end());
            Err(Problem::invalid(cause))
        }
    }
}

/// The days from `from` to `to`, both included.
pub fn days_through(from: Day, to: Day, days_max: u16) -> Result<Vec<Day>> {
    if from > to {
        return Err(Problem::invalid(format!("`from`, {from}, is after `to`, {to}")));
    }
    if from + days_max <= to {
        return Err(Problem::invalid(format!("a range has at most {days_max} days")));
    }
    Ok(from.through(to).collect())
}
