//! How decisions appear in a reply: its status, its body, the IETF `RateLimit` headers and the older
//! `X-RateLimit` ones.
//!
//! Draft 12 renames the parameters `r` and `t` to `a` and `w`. Each item has both pairs, since a
//! reader passes over those that it does not know.

use std::time::Duration;

use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;
use utoipa::ToSchema;

use crate::http::{json_reply, to_json};
use crate::limits::service::decision::{
    Decision, Denial, WindowQuota, longest_denial, most_restrictive, window_quotas,
};
use crate::limits::window::Span;

const POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
const QUOTA: HeaderName = HeaderName::from_static("ratelimit");
const LIMIT: HeaderName = HeaderName::from_static("x-ratelimit-limit");
const REMAINING: HeaderName = HeaderName::from_static("x-ratelimit-remaining");
const RESET: HeaderName = HeaderName::from_static("x-ratelimit-reset");
/// Room for the item of one window, so that the commonest list is allocated once.
const LIST_BYTES_EXPECTED: usize = 64;
/// The greatest integer of a structured header (RFC 9651). The body has the exact figures.
const INTEGER_MAX: u64 = 999_999_999_999_999;

#[derive(Serialize, ToSchema)]
#[schema(as = Quota)]
pub struct QuotaReply<'a> {
    /// The gate leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    policy: &'a str,
    allowed: bool,
    /// `limit`, `remaining` and `seconds` are of the window with least left.
    limit: u64,
    /// Null if `degraded`.
    #[schema(required)]
    remaining: Option<u64>,
    /// For a period, the length of the present one. The slots of a `concurrent` policy have none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    seconds: Option<u32>,
    /// The first moment at which the same cost fits.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_ms: Option<u64>,
    /// The windows that the cost does not fit, as the headers name them.
    #[serde(skip_serializing_if = "Option::is_none")]
    exceeded: Option<Vec<String>>,
    /// True if a shadow policy would have refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    would_deny: Option<bool>,
    /// True if Redis could not judge the hit, and the policy let it through.
    #[serde(skip_serializing_if = "Option::is_none")]
    degraded: Option<bool>,
    /// True if no limit applies to the id, and nothing was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    exempt: Option<bool>,
}

impl<'a> QuotaReply<'a> {
    pub fn new(decision: &'a Decision) -> Self {
        let window = decision.tightest_window();
        let denial = decision.denial();
        Self {
            id: Some(decision.id().as_str()),
            policy: &decision.policy().name,
            allowed: denial.is_none(),
            limit: window.limit,
            remaining: window.remaining,
            seconds: window.seconds,
            retry_after_ms: denial.and_then(retry_after_ms),
            exceeded: decision.exceeded_windows(),
            would_deny: decision.would_deny().then_some(true),
            degraded: decision.is_degraded().then_some(true),
            exempt: decision.is_exempt().then_some(true),
        }
    }

    pub fn without_id(self) -> Self {
        Self { id: None, ..self }
    }
}

/// A 200 with `body`, or if any hit is denied, a problem with the members of `body`.
pub fn respond(decisions: &[Decision], body: &impl Serialize, deny_status: u16) -> Response {
    let denial = longest_denial(decisions);
    let mut response = match denial {
        Some(denial) => denial.problem().status(deny_status).respond_with(body),
        None => json_reply(to_json(body).into()),
    };
    add_headers(response.headers_mut(), decisions, denial.and_then(Denial::retry_after));
    response
}

pub fn retry_after_ms(denial: Denial) -> Option<u64> {
    denial.retry_after().map(|wait| wait.as_millis() as u64)
}

fn add_headers(headers: &mut HeaderMap, decisions: &[Decision], retry_after: Option<Duration>) {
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
