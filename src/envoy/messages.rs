//! The messages of `envoy.service.ratelimit.v3`, with only the fields that are used here, and their
//! conversions to and from the service's own values.
//!
//! The protocol calls keys and values strings. Envoy copies headers into them unchecked, so they are
//! read as bytes, which are the same on the wire.

use std::fmt::Debug;

use bytes::Bytes;
use prost::Message;
use prost_types::value::Kind;
use prost_types::{Duration, ListValue, Struct};
use serde_json::Value;

use super::request::{
    Answer, Descriptor, Entry, Limit, Metadata, Request, Status, Unit, check_descriptor_count,
    check_entry_count,
};
use crate::http::Problem;

pub const OK: i32 = 1;
pub const OVER_LIMIT: i32 = 2;

/// A message up to this size is cheap to decode, whatever it holds.
const UNCOUNTED_BYTES_MAX: usize = 4 << 10;

#[derive(Message)]
pub struct RateLimitRequest {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(message, repeated, tag = "2")]
    pub descriptors: Vec<RateLimitDescriptor>,
    #[prost(uint32, tag = "3")]
    pub hits_addend: u32,
}

#[derive(Message)]
pub struct RateLimitDescriptor {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<DescriptorEntry>,
    #[prost(message, optional, tag = "2")]
    pub limit: Option<RateLimitOverride>,
    #[prost(message, optional, tag = "3")]
    pub hits_addend: Option<u64>,
    #[prost(bool, tag = "4")]
    pub is_negative_hits: bool,
}

#[derive(Message)]
pub struct DescriptorEntry {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Message)]
pub struct RateLimitOverride {
    #[prost(uint32, tag = "1")]
    pub requests_per_unit: u32,
    #[prost(int32, tag = "2")]
    pub unit: i32,
    #[prost(message, optional, tag = "3")]
    pub unit_multiplier: Option<u32>,
}

#[derive(Message)]
pub struct RateLimit {
    #[prost(uint32, tag = "1")]
    pub requests_per_unit: u32,
    #[prost(int32, tag = "2")]
    pub unit: i32,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(message, optional, tag = "4")]
    pub unit_multiplier: Option<u32>,
}

#[derive(Message)]
pub struct RateLimitResponse {
    #[prost(int32, tag = "1")]
    pub overall_code: i32,
    #[prost(message, repeated, tag = "2")]
    pub statuses: Vec<DescriptorStatus>,
    #[prost(message, optional, tag = "6")]
    pub dynamic_metadata: Option<prost_types::Struct>,
}

#[derive(Message)]
pub struct DescriptorStatus {
    #[prost(int32, tag = "1")]
    pub code: i32,
    #[prost(message, optional, tag = "2")]
    pub current_limit: Option<RateLimit>,
    #[prost(uint32, tag = "3")]
    pub limit_remaining: u32,
    #[prost(message, optional, tag = "4")]
    pub duration_until_reset: Option<prost_types::Duration>,
}

/// A [`RateLimitRequest`] with only its list, for counting.
#[derive(Message)]
struct DescriptorList<T: Message + Default + Debug> {
    #[prost(message, repeated, tag = "2")]
    descriptors: Vec<T>,
}

/// The same for a [`RateLimitDescriptor`].
#[derive(Message)]
struct EntryList {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<()>,
}

/// Refuses a request with too many descriptors or entries, before it is decoded. An empty one takes
/// two bytes on the wire and over thirty times as many in memory, while a list of `()` takes none.
pub fn check_counts(message: &[u8]) -> Result<(), Problem> {
    if message.len() <= UNCOUNTED_BYTES_MAX {
        return Ok(());
    }
    check_descriptor_count(
        DescriptorList::<()>::decode(message).map_err(Problem::invalid)?.descriptors.len(),
    )?;
    let request = DescriptorList::<EntryList>::decode(message).map_err(Problem::invalid)?;
    request
        .descriptors
        .iter()
        .try_for_each(|descriptor| check_entry_count(descriptor.entries.len()))
}

pub fn request(message: RateLimitRequest) -> Result<Request, Problem> {
    let descriptors = message.descriptors.into_iter().map(descriptor).collect::<Result<_, _>>()?;
    Ok(Request { domain: message.domain, descriptors, hits_addend: message.hits_addend })
}

fn descriptor(message: RateLimitDescriptor) -> Result<Descriptor, Problem> {
    let entries =
        message.entries.into_iter().map(|DescriptorEntry { key, value }| Entry { key, value });
    Ok(Descriptor {
        entries: entries.collect(),
        limit: message.limit.map(limit).transpose()?,
        hits_addend: message.hits_addend,
        is_negative_hits: message.is_negative_hits,
    })
}

fn limit(message: RateLimitOverride) -> Result<Limit, Problem> {
    let Some(unit) = Unit::numbered(message.unit.into()) else {
        return Err(Problem::invalid(format!(
            "the unit of a descriptor's `limit` is {}",
            Unit::NAMES
        )));
    };
    Limit::new(message.requests_per_unit, unit, message.unit_multiplier).map_err(Problem::invalid)
}

pub fn response(answer: Answer) -> RateLimitResponse {
    RateLimitResponse {
        overall_code: code(answer.is_over_limit),
        statuses: answer.statuses.into_iter().map(status).collect(),
        dynamic_metadata: answer.metadata.map(proto_struct),
    }
}

fn status(Status { is_over_limit, remaining, standing }: Status) -> DescriptorStatus {
    DescriptorStatus {
        code: code(is_over_limit),
        limit_remaining: remaining,
        duration_until_reset: standing
            .as_ref()
            .map(|standing| Duration { seconds: standing.reset_seconds.into(), nanos: 0 }),
        current_limit: standing.map(|standing| RateLimit {
            requests_per_unit: standing.limit.requests,
            unit: standing.limit.unit as i32,
            unit_multiplier: standing.limit.multiplier(),
            name: standing.name,
        }),
    }
}

fn code(is_over_limit: bool) -> i32 {
    if is_over_limit { OVER_LIMIT } else { OK }
}

fn proto_struct(members: Metadata) -> Struct {
    Struct { fields: members.into_iter().map(|(name, value)| (name, proto_value(value))).collect() }
}

fn proto_value(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(proto_value).collect() })
        }
        Value::Object(members) => Kind::StructValue(proto_struct(members)),
    };
    kind.into()
}
