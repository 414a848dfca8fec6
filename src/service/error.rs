//! Why an operation failed. A rate-limit refusal or an overflow is an answer, and is not here.

use std::fmt::Display;

use crate::domain::audiences::{InvalidQuery, OutsideRetention};
use crate::redis::{CallError, Cause};
use crate::store::error::StoreError;

pub type Result<T, E = ServiceError> = std::result::Result<T, E>;

/// Each text is written for the caller. Only after `OutcomeUnknown` may anything have changed.
#[derive(Debug)]
pub enum ServiceError {
    Invalid(String),
    UnknownField(String),
    UnknownFlag(String),
    UnknownPolicy(String),
    UnknownReservation(String),
    NotFound(String),
    /// It has no text, because only the protocol knows where a token should have been.
    MissingToken,
    UnknownToken,
    Forbidden(String),
    OutsideRetention(String),
    Overloaded(String),
    StoreUnavailable(String),
    OutcomeUnknown(String),
}

impl ServiceError {
    pub fn invalid(cause: impl Display) -> Self {
        Self::Invalid(cause.to_string())
    }
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        let cause = error.to_string();
        match error {
            StoreError::Redis(CallError::NotApplied(Cause::Overloaded)) => Self::Overloaded(cause),
            StoreError::Redis(CallError::OutcomeUnknown(_)) => Self::OutcomeUnknown(cause),
            _ => Self::StoreUnavailable(cause),
        }
    }
}

impl From<OutsideRetention> for ServiceError {
    fn from(cause: OutsideRetention) -> Self {
        Self::OutsideRetention(cause.to_string())
    }
}

impl From<InvalidQuery> for ServiceError {
    fn from(error: InvalidQuery) -> Self {
        match error {
            InvalidQuery::Invalid(cause) => Self::Invalid(cause),
            InvalidQuery::OutsideRetention(cause) => cause.into(),
        }
    }
}
