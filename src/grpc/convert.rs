//! From the protocol's messages to the service's own values, and back.

use prost_types::value::Kind;
use prost_types::{Duration, ListValue, Struct};
use serde_json::Value;
use tonic::Code;

use super::messages::{
    DescriptorEntry, DescriptorStatus, OK, OVER_LIMIT, RateLimit, RateLimitDescriptor,
    RateLimitRequest, RateLimitResponse,
};
use crate::domain::envoy::{Answer, Descriptor, Entry, Limit, Metadata, Request, Status, Unit};
use crate::inbound::body::BodyError;
use crate::service::ServiceError;

pub fn request(message: RateLimitRequest) -> Result<Request, ServiceError> {
    let descriptors = message.descriptors.into_iter().map(descriptor).collect::<Result<_, _>>()?;
    Ok(Request { domain: message.domain, descriptors, hits_addend: message.hits_addend })
}

fn descriptor(message: RateLimitDescriptor) -> Result<Descriptor, ServiceError> {
    let entries =
        message.entries.into_iter().map(|DescriptorEntry { key, value }| Entry { key, value });
    Ok(Descriptor {
        entries: entries.collect(),
        limit: message.limit.map(limit).transpose()?,
        hits_addend: message.hits_addend,
        is_negative_hits: message.is_negative_hits,
    })
}

fn limit(message: RateLimit) -> Result<Limit, ServiceError> {
    let Some(unit) = Unit::numbered(message.unit.into()) else {
        return Err(ServiceError::Invalid(format!(
            "the unit of a descriptor's `limit` is {}",
            Unit::NAMES
        )));
    };
    Ok(Limit { requests: message.requests_per_unit, unit })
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

pub fn failure(error: ServiceError) -> tonic::Status {
    use ServiceError::*;

    let (code, cause) = match error {
        Invalid(cause)
        | UnknownField(cause)
        | UnknownFlag(cause)
        | UnknownPolicy(cause)
        | OutsideRetention(cause) => (Code::InvalidArgument, cause),
        NotFound(cause) | UnknownReservation(cause) => (Code::NotFound, cause),
        MissingToken => {
            (Code::Unauthenticated, "send a token, as the metadata x-tallybit-token".into())
        }
        UnknownToken => (Code::Unauthenticated, "the token is not known".into()),
        Forbidden(cause) => (Code::PermissionDenied, cause),
        Overloaded(cause) | StoreUnavailable(cause) => (Code::Unavailable, cause),
        // Clients take `Unavailable` as safe to repeat, and this is not.
        OutcomeUnknown(cause) => (Code::Unknown, cause),
    };
    tonic::Status::new(code, cause)
}

pub fn body_failure(error: BodyError) -> tonic::Status {
    let code = match error {
        BodyError::TooLarge => Code::ResourceExhausted,
        BodyError::NoRoom => Code::Unavailable,
        BodyError::Late => Code::DeadlineExceeded,
        BodyError::Broken(_) => Code::Cancelled,
    };
    tonic::Status::new(code, error.to_string())
}

/// The status that the same outcome has over HTTP, so that one set of metrics and alerts covers both.
pub fn http_status(code: Code) -> u16 {
    match code {
        Code::Unauthenticated => 401,
        Code::PermissionDenied => 403,
        Code::DeadlineExceeded => 408,
        Code::ResourceExhausted => 413,
        Code::Unavailable => 503,
        Code::Unknown => 504,
        _ => 400,
    }
}
