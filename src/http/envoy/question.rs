//! A `RateLimitRequest` in proto3 JSON. There a member has two spellings, a null is its default, and
//! an integer may be a string.

use serde::Deserialize;
use serde::de::{Deserializer, Error};
use utoipa::ToSchema;

use crate::domain::envoy::{Descriptor, Entry, Limit, Request, Unit};
use crate::http::wire::{Object, Scalar};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schema(examples(json!({ "domain": "shop", "descriptors": [{ "entries": [{ "key": "user", "value": "ann" }] }] })))]
pub struct EnvoyRequest {
    domain: Option<String>,
    #[schema(value_type = Vec<EnvoyDescriptor>)]
    descriptors: Option<Vec<Object<EnvoyDescriptor>>>,
    #[serde(alias = "hits_addend")]
    #[schema(value_type = Option<u64>)]
    hits_addend: Option<Unsigned<u32>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct EnvoyDescriptor {
    #[schema(value_type = Vec<EnvoyEntry>)]
    entries: Option<Vec<Object<EnvoyEntry>>>,
    #[schema(value_type = Option<EnvoyOwnLimit>, nullable = false)]
    limit: Option<Object<EnvoyOwnLimit>>,
    /// It is charged even past the limit. 0 only looks.
    #[serde(alias = "hits_addend")]
    #[schema(value_type = Option<u64>)]
    hits_addend: Option<Unsigned<u64>>,
    #[serde(alias = "is_negative_hits")]
    is_negative_hits: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct EnvoyEntry {
    key: Option<String>,
    value: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct EnvoyOwnLimit {
    #[serde(alias = "requests_per_unit")]
    #[schema(value_type = Option<u64>)]
    requests_per_unit: Option<Unsigned<u32>>,
    /// `SECOND`, `MINUTE`, `HOUR`, `DAY`, `WEEK`, `MONTH` or `YEAR`.
    #[serde(deserialize_with = "unit")]
    #[schema(value_type = String)]
    unit: Unit,
}

#[derive(Default)]
struct Unsigned<T>(T);

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Unsigned<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = match Scalar::read(deserializer, "an unsigned integer")? {
            Scalar::Integer(number) => Some(number),
            Scalar::Text(text) => text.parse().ok(),
        };
        let converted = number.and_then(|number| number.try_into().ok());
        let bits = 8 * size_of::<T>();
        converted
            .map(Self)
            .ok_or_else(|| D::Error::custom(format!("it is not an unsigned {bits}-bit integer")))
    }
}

fn unit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Unit, D::Error> {
    let unit = match Scalar::read(deserializer, "a unit's name or number")? {
        Scalar::Integer(number) => Unit::numbered(number),
        Scalar::Text(name) => Unit::named(&name),
    };
    unit.ok_or_else(|| D::Error::custom(format!("a unit is {}", Unit::NAMES)))
}

impl From<EnvoyRequest> for Request {
    fn from(request: EnvoyRequest) -> Self {
        let descriptors = request.descriptors.into_iter().flatten();
        Self {
            domain: request.domain.unwrap_or_default(),
            descriptors: descriptors.map(|Object(descriptor)| descriptor.into()).collect(),
            hits_addend: request.hits_addend.unwrap_or_default().0,
        }
    }
}

impl From<EnvoyDescriptor> for Descriptor {
    fn from(descriptor: EnvoyDescriptor) -> Self {
        let entries =
            descriptor.entries.into_iter().flatten().map(|Object(EnvoyEntry { key, value })| {
                Entry {
                    key: key.unwrap_or_default().into(),
                    value: value.unwrap_or_default().into(),
                }
            });
        let limit = descriptor.limit.map(|Object(own)| Limit {
            requests: own.requests_per_unit.unwrap_or_default().0,
            unit: own.unit,
        });
        Self {
            entries: entries.collect(),
            limit,
            hits_addend: descriptor.hits_addend.map(|Unsigned(cost)| cost),
            is_negative_hits: descriptor.is_negative_hits.unwrap_or_default(),
        }
    }
}
