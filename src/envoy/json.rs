//! `POST /json`: the protocol's messages in proto3 JSON.
//!
//! There a member has two spellings, a null is its default, and an integer may be a string.

use std::fmt;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::de::{Deserializer, Error, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::request::{Descriptor, Entry, Limit, Metadata, Request, Status, Unit};
use super::service::EnvoyService;
use crate::bounds::{DESCRIPTOR_ENTRIES_MAX, DESCRIPTORS_MAX};
use crate::http::{Authorized, JsonBody, Labelled, Object, Problem, Result, Scalar, scope};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyResponse {
    /// `OK` or `OVER_LIMIT`.
    overall_code: &'static str,
    statuses: Vec<EnvoyStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>, nullable = false)]
    dynamic_metadata: Option<Metadata>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyStatus {
    code: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    current_limit: Option<EnvoyLimit>,
    limit_remaining: u64,
    /// Such as `61s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    duration_until_reset: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct EnvoyLimit {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    requests_per_unit: u64,
    unit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit_multiplier: Option<u32>,
}

impl From<Status> for EnvoyStatus {
    fn from(Status { is_over_limit, remaining, standing }: Status) -> Self {
        Self {
            code: code(is_over_limit),
            limit_remaining: remaining.into(),
            duration_until_reset: standing
                .as_ref()
                .map(|standing| format!("{}s", standing.reset_seconds)),
            current_limit: standing.map(|standing| EnvoyLimit {
                name: Some(standing.name).filter(|name| !name.is_empty()),
                requests_per_unit: standing.limit.requests.into(),
                unit: standing.limit.unit.name(),
                unit_multiplier: standing.limit.multiplier(),
            }),
        }
    }
}

fn code(is_over_limit: bool) -> &'static str {
    if is_over_limit { "OVER_LIMIT" } else { "OK" }
}

pub fn routes() -> OpenApiRouter<Arc<EnvoyService>> {
    OpenApiRouter::new().routes(routes!(envoy_json).labelled("envoy_json"))
}

/// Ask as Envoy does, in JSON
///
/// It needs `--envoy-rules`, and is a 404 without.
#[utoipa::path(
    post, path = "/json", tag = "rate limits",
    request_body = EnvoyRequest,
    responses(
        (status = 200, body = EnvoyResponse, description = "The request is allowed"),
        (status = 429, body = EnvoyResponse, description = "The request is over a limit"),
    ),
)]
async fn envoy_json(
    caller: Authorized<scope::Hit>,
    State(envoy): State<Arc<EnvoyService>>,
    body: Result<JsonBody<EnvoyRequest>>,
) -> Result<(StatusCode, Json<EnvoyResponse>)> {
    envoy.check_is_on()?;
    let JsonBody(request) = body?;
    let answer = envoy.decide(&caller, request.try_into()?).await?;
    let status = if answer.is_over_limit { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK };
    let response = EnvoyResponse {
        overall_code: code(answer.is_over_limit),
        statuses: answer.statuses.into_iter().map(Into::into).collect(),
        dynamic_metadata: answer.metadata,
    };
    Ok((status, Json(response)))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schema(examples(json!({ "domain": "shop", "descriptors": [{ "entries": [{ "key": "user", "value": "ann" }] }] })))]
struct EnvoyRequest {
    domain: Option<String>,
    #[schema(value_type = Vec<EnvoyDescriptor>)]
    descriptors: Option<AtMost<Object<EnvoyDescriptor>, DESCRIPTORS_MAX>>,
    /// Above 1, it is charged even past the limit.
    #[serde(alias = "hits_addend")]
    #[schema(value_type = Option<u64>)]
    hits_addend: Option<Unsigned<u32>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct EnvoyDescriptor {
    #[schema(value_type = Vec<EnvoyEntry>)]
    entries: Option<AtMost<Object<EnvoyEntry>, DESCRIPTOR_ENTRIES_MAX>>,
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
    /// How many units the limit is for.
    #[serde(alias = "unit_multiplier")]
    #[schema(value_type = Option<u64>)]
    unit_multiplier: Option<Unsigned<u32>>,
}

/// A list that is refused as soon as it has more than `MAX` items. An empty item takes far more memory
/// than text.
struct AtMost<T, const MAX: usize>(Vec<T>);

impl<'de, T: Deserialize<'de>, const MAX: usize> Deserialize<'de> for AtMost<T, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Deserialize<'de>, const MAX: usize> Visitor<'de> for AtMost<T, MAX> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(item) = list.next_element()? {
            if self.0.len() == MAX {
                return Err(A::Error::custom(format!("it has at most {MAX} items")));
            }
            self.0.push(item);
        }
        Ok(self)
    }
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

impl TryFrom<EnvoyRequest> for Request {
    type Error = Problem;

    fn try_from(request: EnvoyRequest) -> Result<Self> {
        let descriptors = request.descriptors.into_iter().flat_map(|AtMost(list)| list);
        let descriptors = descriptors.map(|Object(descriptor)| descriptor.try_into());
        Ok(Self {
            domain: request.domain.unwrap_or_default(),
            descriptors: descriptors.collect::<Result<_>>()?,
            hits_addend: request.hits_addend.unwrap_or_default().0,
        })
    }
}

impl TryFrom<EnvoyDescriptor> for Descriptor {
    type Error = Problem;

    fn try_from(descriptor: EnvoyDescriptor) -> Result<Self> {
        let entries = descriptor.entries.into_iter().flat_map(|AtMost(list)| list);
        let entries = entries.map(|Object(EnvoyEntry { key, value })| Entry {
            key: key.unwrap_or_default().into(),
            value: value.unwrap_or_default().into(),
        });
        let limit = descriptor.limit.map(|Object(own)| {
            let multiplier = own.unit_multiplier.map(|Unsigned(count)| count);
            Limit::new(own.requests_per_unit.unwrap_or_default().0, own.unit, multiplier)
        });
        Ok(Self {
            entries: entries.collect(),
            limit: limit.transpose().map_err(Problem::invalid)?,
            hits_addend: descriptor.hits_addend.map(|Unsigned(cost)| cost),
            is_negative_hits: descriptor.is_negative_hits.unwrap_or_default(),
        })
    }
}
