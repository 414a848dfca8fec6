//! Why a call failed, and whether it may have run all the same.

use metrics::{Counter, counter};
use redis::{FromRedisValue, ServerError, Value};

use crate::telemetry::Throttle;

pub type Result<T, E = CallError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    /// Nothing was written, so it is safe to try again.
    #[error(transparent)]
    NotApplied(#[from] Cause),
    /// The write left, and no reply says what became of it.
    #[error(transparent)]
    OutcomeUnknown(Cause),
}

impl CallError {
    pub fn cause(&self) -> &Cause {
        let (Self::NotApplied(cause) | Self::OutcomeUnknown(cause)) = self;
        cause
    }

    /// For a call that changes no value that a caller can see, whether or not it ran.
    pub fn into_not_applied(self) -> Self {
        let (Self::NotApplied(cause) | Self::OutcomeUnknown(cause)) = self;
        Self::NotApplied(cause)
    }

    /// For a call whose time ran out in the service's own queues. It is counted as such.
    pub fn into_overloaded(self) -> Self {
        failures(Cause::Overloaded.label()).increment(1);
        match self {
            Self::NotApplied(_) => Self::NotApplied(Cause::Overloaded),
            Self::OutcomeUnknown(_) => Self::OutcomeUnknown(Cause::Overloaded),
        }
    }

    /// Counts every failure, and logs at most one a second.
    pub(super) fn report(&self) {
        static THROTTLE: Throttle = Throttle::new(1);

        let cause = self.cause();
        // A key of the wrong type is damaged data, which the store reports. Redis itself is well.
        if matches!(cause, Cause::WrongType) {
            return;
        }
        failures(cause.label()).increment(1);
        if THROTTLE.admit().is_some() {
            tracing::warn!(cause = cause.in_full(), "a call to Redis failed");
        }
    }
}

/// A cause's own text is fit for a reply. Its source, which can name hosts and keys, is for logs.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Cause {
    #[error("Redis cannot be reached")]
    Unreachable(#[source] Detail),
    #[error("the connection to Redis broke")]
    Disconnected(#[source] Detail),
    #[error("Redis did not answer in time")]
    Timeout,
    #[error("Redis is out of memory")]
    Full,
    #[error("Redis cannot write to its disk, which may be full, and so refuses writes (MISCONF)")]
    CannotSave(#[source] Detail),
    /// Holds the first word of Redis's error, such as `NOPERM`.
    #[error("Redis answered {}{}", .0, .1.denial())]
    Refused(String, #[source] Detail),
    #[error("Redis refuses WAIT, which --wait-replicas needs")]
    WaitRefused(#[source] Detail),
    #[error("Redis refused a call whose keys are of several slots")]
    MixedSlots,
    #[error("a key is of another type than the command takes")]
    WrongType,
    #[error("Redis is a replica, not the primary")]
    Demoted,
    #[error("Redis has restarted or failed over meanwhile")]
    Replaced,
    #[error("Redis restarted, failed over or moved slots during the scan, so run it again")]
    ScanInterrupted,
    #[error("too few replicas confirmed the write in time")]
    Unreplicated,
    #[error("too many operations are waiting for Redis")]
    Overloaded,
    #[error("Redis sent a reply of an unexpected form")]
    UnexpectedReply,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Detail(pub String);

impl Detail {
    /// Names the command, if the error is that an ACL has refused one, and is otherwise empty.
    fn denial(&self) -> String {
        let command = self.0.split_once("to run the '").and_then(|(_, rest)| rest.split_once('\''));
        command.map(|(name, _)| format!(": its user may not run `{name}`")).unwrap_or_default()
    }
}

impl Cause {
    /// Every value of the `cause` label in the metrics.
    pub(super) const LABELS: [&str; 8] = [
        "unreachable",
        "disconnected",
        "timeout",
        "full",
        "refused",
        "unreplicated",
        "overloaded",
        "other",
    ];

    pub(super) fn label(&self) -> &'static str {
        match self {
            Self::Unreachable(_) => "unreachable",
            Self::Disconnected(_) => "disconnected",
            Self::Timeout => "timeout",
            Self::Full => "full",
            Self::Refused(..)
            | Self::CannotSave(_)
            | Self::WaitRefused(_)
            | Self::MixedSlots
            | Self::Demoted => "refused",
            Self::Unreplicated => "unreplicated",
            Self::Overloaded => "overloaded",
            Self::WrongType | Self::Replaced | Self::ScanInterrupted | Self::UnexpectedReply => {
                "other"
            }
        }
    }

    pub(super) fn unreachable(detail: impl ToString) -> Self {
        Self::Unreachable(Detail(detail.to_string()))
    }

    /// For a Cluster node that a URL names as a single server.
    pub(super) fn cluster_node() -> Self {
        Self::unreachable("this is a Cluster node: use redis+cluster://")
    }

    /// Whether the host has removed the command, or does not allow it to this user.
    pub(super) fn is_forbidden(&self) -> bool {
        matches!(self, Self::Refused(code, _) if code == "NOPERM" || code == "ERR")
    }

    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused(code, _) if code == "NOPERM")
    }

    pub(super) fn is_missing_script(&self) -> bool {
        matches!(self, Self::Refused(code, _) if code == "NOSCRIPT")
    }

    pub(super) fn is_moving_slot(&self) -> bool {
        matches!(self, Self::Refused(code, _) if code == "TRYAGAIN")
    }

    /// The cause with its detail, for a log.
    pub fn in_full(&self) -> String {
        format!("{:#}", anyhow::Error::new(self.clone()))
    }
}

impl From<&ServerError> for Cause {
    fn from(error: &ServerError) -> Self {
        let detail = Detail(error.details().unwrap_or_default().to_owned());
        match error.code() {
            "OOM" => Self::Full,
            "MISCONF" => Self::CannotSave(detail),
            "CROSSSLOT" => Self::MixedSlots,
            // Redis Enterprise can put the word second.
            "ERR" if detail.0.starts_with("CROSSSLOT") => Self::MixedSlots,
            code => Self::Refused(code.to_owned(), detail),
        }
    }
}

/// Converts a reply. After a write, the caller must treat a failure as an unknown outcome.
pub fn parse<T: FromRedisValue>(reply: Value) -> Result<T, Cause> {
    T::from_redis_value(reply).map_err(|_| Cause::UnexpectedReply)
}

pub(super) fn failures(cause: &'static str) -> Counter {
    counter!(description: "Calls to Redis that failed or were never sent", "tallybit_redis_failures_total", "cause" => cause)
}
