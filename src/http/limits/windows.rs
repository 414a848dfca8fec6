//! Reads, charges, refunds and resets one id's windows.

use serde::Serialize;
use utoipa::ToSchema;

use super::input::{CostQuery, PolicyQuery, path_limiter, refuse_idempotency_key};
use crate::domain::limits::Period;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::{Response, json, no_content};
use crate::http::route_doc::RouteDoc;
use crate::service::limits::{Cost, LimiterState, PermittedLimiter, WindowState};

#[derive(Serialize, ToSchema)]
#[schema(as = Windows)]
struct WindowsReply<'a> {
    id: &'a str,
    policy: &'a str,
    windows: Vec<WindowReply>,
    /// The slots, if the policy is `concurrent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    concurrent: Option<Slots>,
    /// True if no limit applies to the id, and nothing is counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    exempt: Option<bool>,
    /// While the id is blocked, whatever room its windows have: how long that lasts.
    #[serde(skip_serializing_if = "Option::is_none")]
    blocked_ms: Option<u64>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Window)]
struct WindowReply {
    /// For a period, the length of the present one.
    seconds: u32,
    /// `day`, `week` or `month`, unless the window slides.
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<&'static str>,
    /// When the next period begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(format = DateTime)]
    resets_at: Option<String>,
    limit: u64,
    /// A debt takes it past the limit.
    used: u64,
    remaining: u64,
    /// The hits in each of 61 buckets, oldest first. A period has none.
    buckets: Vec<u64>,
}

#[derive(Serialize, ToSchema)]
struct Slots {
    limit: u64,
    /// How many reservations are open.
    used: u64,
    remaining: u64,
}

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("window", "Read an id's windows, counting nothing")
        .query::<PolicyQuery>()
        .reply::<WindowsReply>("Each window of the policy")
}

pub async fn get(request: Request) -> Reply {
    let limiter = path_limiter(&request, request.query()?)?;
    let state = request.service().limits.windows(&limiter, request.deadline).await?;
    Ok(render(&limiter, state))
}

pub fn reset_doc() -> RouteDoc {
    RouteDoc::new("reset", "Forget an id's hits, its slots and any block")
        .description("Without `month_starts`, it forgets the month of every billing date.")
        .query::<PolicyQuery>()
        .empty_reply("They are gone. An override stays")
}

pub async fn reset(request: Request) -> Reply {
    let query: PolicyQuery = request.query()?;
    let every_date = !query.names_billing_date();
    let limiter = path_limiter(&request, query)?;
    request.service().limits.reset(&request.caller, &limiter, every_date, request.deadline).await?;
    Ok(no_content())
}

pub fn refund_doc() -> RouteDoc {
    RouteDoc::new("refund", "Give hits back")
        .description(
            "Takes the newest hits, whoever made them, and never goes below zero. A block stays.",
        )
        .query::<CostQuery>()
        .reply::<WindowsReply>("Each window after the refund")
}

pub async fn refund(request: Request) -> Reply {
    refuse_idempotency_key(&request, "a refund")?;
    let (query, cost) = request.query::<CostQuery>()?.into_parts();
    let limiter = path_limiter(&request, query)?;
    let state =
        request.service().limits.refund(&limiter, Cost::new(cost)?, request.deadline).await?;
    Ok(render(&limiter, state))
}

pub fn charge_doc() -> RouteDoc {
    RouteDoc::new("charge", "Count work that is already done")
        .description(
            "No limit refuses it, so it can leave a debt. It takes no slot, and starts no block.",
        )
        .query::<CostQuery>()
        .reply::<WindowsReply>("Each window after the charge")
}

pub async fn charge(request: Request) -> Reply {
    refuse_idempotency_key(&request, "a charge")?;
    let (query, cost) = request.query::<CostQuery>()?.into_parts();
    let limiter = path_limiter(&request, query)?;
    let cost = Cost::spent("cost", cost)?;
    let state = request.service().limits.charge(&limiter, cost, request.deadline).await?;
    Ok(render(&limiter, state))
}

fn render(limiter: &PermittedLimiter, state: LimiterState) -> Response {
    let mut reply = WindowsReply {
        id: limiter.id().as_str(),
        policy: &limiter.policy().name,
        windows: Vec::with_capacity(state.windows.len()),
        concurrent: None,
        exempt: limiter.is_exempt().then_some(true),
        blocked_ms: (state.blocked_ms > 0).then_some(state.blocked_ms),
    };
    for WindowState { span, seconds, limit, used, buckets, resets_at, .. } in state.windows {
        let remaining = limit.saturating_sub(used);
        let Some(seconds) = seconds else {
            reply.concurrent = Some(Slots { limit, used, remaining });
            continue;
        };
        let period = span.period().map(Period::as_str);
        let resets_at = resets_at.map(|time| time.to_string());
        reply.windows.push(WindowReply {
            seconds,
            period,
            resets_at,
            limit,
            used,
            remaining,
            buckets,
        });
    }
    json(&reply)
}
