//! The IETF `RateLimit` headers, and the older `X-RateLimit` ones.
//!
//! Draft 12 renames the parameters `r` and `t` to `a` and `w`. Each item has both pairs, since a
//! reader passes over those that it does not know.

use std::time::Duration;

use bytes::Bytes;
use http::header::RETRY_AFTER;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::domain::limits::Span;
use crate::service::limits::{Decision, WindowQuota, most_restrictive, window_quotas};

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const QUOTA: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");

/// Room for the item of one window, so that the commonest list is allocated once.
const LIST_BYTES_EXPECTED: usize = 64;

/// The greatest integer of a structured header (RFC 9651). The body has the exact figures.
const INTEGER_MAX: u64 = 999_999_999_999_999;

pub fn add(headers: &mut HeaderMap, decisions: &[Decision], retry_after: Option<Duration>) {
    if let Some(wait) = retry_after {
        headers.insert(RETRY_AFTER, seconds(wait).into());
    }
    let quotas = window_quotas(decisions);
    let Some(quota) = most_restrictive(&quotas) else { return };
    add_lists(headers, &quotas);
    headers.insert(LIMIT, quota.limit.into());
    headers.insert(REMAINING, quota.remaining.into());
    headers.insert(RESET, seconds(quota.reset).into());
}

/// Adds the two IETF headers, which have an item for each window of each policy.
fn add_lists(headers: &mut HeaderMap, quotas: &[WindowQuota]) {
    let mut policy_list = WindowList::new();
    let mut quota_list = WindowList::new();
    for quota in quotas {
        policy_list.push_item(quota.policy, quota.span);
        policy_list.push_parameter("q", quota.limit);
        match quota.seconds {
            Some(seconds) => policy_list.push_parameter("w", seconds.into()),
            None => policy_list.text.push_str(";qu=\"concurrent-requests\""),
        }

        quota_list.push_item(quota.policy, quota.span);
        for (remaining, reset) in [("r", "t"), ("a", "w")] {
            quota_list.push_parameter(remaining, quota.remaining);
            quota_list.push_parameter(reset, seconds(quota.reset));
        }
    }
    headers.insert(POLICY, policy_list.into_value());
    headers.insert(QUOTA, quota_list.into_value());
}

/// A list of items such as `"default-60s";q=100;w=60`. Every hit writes two, so it avoids `format!`.
struct WindowList {
    text: String,
}

impl WindowList {
    fn new() -> Self {
        Self { text: String::with_capacity(LIST_BYTES_EXPECTED) }
    }

    fn push_item(&mut self, policy: &str, span: Span) {
        if !self.text.is_empty() {
            self.text.push_str(", ");
        }
        self.text.extend(["\"", policy, "-"]);
        match span {
            Span::Sliding { seconds } => {
                self.text.extend([itoa::Buffer::new().format(seconds), "s"])
            }
            other => self.text.push_str(&other.to_string()),
        }
        self.text.push('"');
    }

    fn push_parameter(&mut self, name: &str, value: u64) {
        self.text.extend([";", name, "=", itoa::Buffer::new().format(value.min(INTEGER_MAX))]);
    }

    fn into_value(self) -> HeaderValue {
        HeaderValue::from_maybe_shared(Bytes::from(self.text)).expect("names are plain ASCII")
    }
}

/// Rounded up, so that a caller who waits this long has waited enough.
fn seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}
