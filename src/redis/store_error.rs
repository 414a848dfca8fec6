//! Why a feature's store failed. Each error says whether the write happened.

use super::error::{CallError, Cause};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Only a [`CallError::OutcomeUnknown`] leaves it open whether something was written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    Redis(CallError),
    #[error("the stored value cannot be read: {0}")]
    Unreadable(Unreadable),
    /// Something that the work depends on is missing for now. The text says what.
    #[error("{0}")]
    Unavailable(&'static str),
}

impl StoreError {
    /// For a write that was sent, and whose reply cannot be understood.
    pub fn outcome_unknown(cause: Cause) -> Self {
        Self::Redis(CallError::OutcomeUnknown(cause))
    }

    pub fn is_outcome_unknown(&self) -> bool {
        matches!(self, Self::Redis(CallError::OutcomeUnknown(_)))
    }

    /// Whether the service's own load is the cause, and not Redis.
    pub fn is_overload(&self) -> bool {
        matches!(self, Self::Redis(error) if matches!(error.cause(), Cause::Overloaded))
    }

    /// For a step that changes no value that a caller can see, whether or not it ran.
    pub fn into_not_applied(self) -> Self {
        match self {
            Self::Redis(error) => Self::Redis(error.into_not_applied()),
            other => other,
        }
    }

    /// For a failure that came after part of the work may have been written.
    pub fn into_outcome_unknown(self) -> Self {
        match self {
            Self::Redis(error) => Self::outcome_unknown(error.cause().clone()),
            _ => Self::outcome_unknown(Cause::UnexpectedReply),
        }
    }

    /// The error with its details, which can name hosts and keys, for a log.
    pub fn in_full(&self) -> String {
        match self {
            Self::Redis(error) => error.cause().in_full(),
            other => other.to_string(),
        }
    }
}

impl From<CallError> for StoreError {
    fn from(error: CallError) -> Self {
        match error {
            CallError::NotApplied(Cause::WrongType) => Self::Unreadable(Unreadable::Malformed),
            other => Self::Redis(other),
        }
    }
}

impl From<Cause> for StoreError {
    fn from(cause: Cause) -> Self {
        CallError::NotApplied(cause).into()
    }
}

impl From<Unreadable> for StoreError {
    fn from(cause: Unreadable) -> Self {
        Self::Unreadable(cause)
    }
}

/// Separates damage to one key, which the caller can skip, from the faults that end the work.
pub fn isolate_damage<T>(
    result: Result<T, impl Into<StoreError>>,
) -> Result<Result<T, Unreadable>> {
    match result.map_err(Into::into) {
        Ok(value) => Ok(Ok(value)),
        Err(StoreError::Unreadable(cause)) => Ok(Err(cause)),
        Err(fault) => Err(fault),
    }
}

/// Why stored bytes give no number.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unreadable {
    #[error("it starts with {0:08x}, the fingerprint of no registered version")]
    UnknownFingerprint(u32),
    #[error("it is not of the type and size that its layout has")]
    Malformed,
    #[error("its field `{0}` holds a value outside its range")]
    OutOfRange(String),
}
