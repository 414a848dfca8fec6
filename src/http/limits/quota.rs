//! How decisions appear in a reply's status and body.

use serde::Serialize;
use utoipa::ToSchema;

use super::headers;
use crate::http::problem::{Code, Problem};
use crate::http::response::{Response, json};
use crate::service::limits::{Decision, Denial, longest_denial};

/// The status of a denial, unless a policy's `gate` names another.
pub const DENY_STATUS: u16 = 429;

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
        Some(denial) => problem(denial).status(deny_status).respond_with(body),
        None => json(body),
    };
    headers::add(response.headers_mut(), decisions, denial.and_then(Denial::retry_after));
    response
}

pub fn retry_after_ms(denial: Denial) -> Option<u64> {
    denial.retry_after().map(|wait| wait.as_millis() as u64)
}

fn problem(denial: Denial) -> Problem {
    match denial.retry_after() {
        Some(_) => Code::RateLimited.because(denial.reason()),
        None => Code::CostExceedsLimit.because(denial.reason()),
    }
}
