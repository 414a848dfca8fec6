//! Reserves, settles and renews.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check::{CheckItem, Quotas};
use super::input::refuse_idempotency_key;
use super::quota::{DENY_STATUS, respond};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::route_doc::RouteDoc;
use crate::http::wire::{Int, Object, not_null};
use crate::service::limits::Settlement;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "checks": [{ "id": "alice", "cost": 20 }], "ttl_seconds": 60 })))]
struct NewReservation {
    #[schema(value_type = Vec<CheckItem>, min_items = 1, max_items = 16)]
    checks: Vec<Object<CheckItem>>,
    /// For how long it stays open: 300 by default, and a day at most.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
struct Reservation<'a> {
    /// What to settle and renew. It is safe in a URL.
    reservation: String,
    #[serde(flatten)]
    quotas: Quotas<'a>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "costs": [12] })))]
struct FinalCosts {
    /// One for each check. Without it, the reserved costs stand.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    costs: Option<Vec<Int>>,
}

#[derive(Serialize, ToSchema)]
struct Settled {
    /// True if it was settled before, so that this request changed nothing.
    repeated: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({ "ttl_seconds": 60 })))]
struct Renewal {
    /// From now: 300 by default, and a day at most.
    #[serde(default, deserialize_with = "not_null")]
    #[schema(nullable = false)]
    ttl_seconds: Option<Int>,
}

#[derive(Serialize, ToSchema)]
struct Renewed {
    #[schema(format = DateTime)]
    expires_at: String,
}

pub fn reserve_doc() -> RouteDoc {
    RouteDoc::new("reserve", "Reserve before the work")
        .description(
            "Charges every check and takes a slot of each `concurrent` policy, or does nothing.",
        )
        .body::<NewReservation>()
        .reply::<Reservation>("The reservation is open")
        .denial::<Quotas>("Nothing is charged, and no slot is taken")
}

pub async fn reserve(request: Request) -> Reply {
    refuse_idempotency_key(&request, "a reservation")?;
    let NewReservation { checks, ttl_seconds } = request.body()?;
    let checks = checks.into_iter().map(Into::into).collect();
    let ttl_seconds = ttl_seconds.map(Into::into);

    let reservations = &request.service().limits.reservations;
    let (decisions, reservation) =
        reservations.reserve(&request.caller, checks, ttl_seconds, request.deadline).await?;

    let quotas = Quotas::new(&decisions);
    Ok(match reservation {
        Some(reservation) => {
            respond(decisions.by_limiter(), &Reservation { reservation, quotas }, DENY_STATUS)
        }
        None => respond(decisions.by_limiter(), &quotas, DENY_STATUS),
    })
}

pub fn settle_doc() -> RouteDoc {
    RouteDoc::new("settle", "Settle for the true costs, and free the slots")
        .description("It settles once, so it is safe to send again until its time is over.")
        .body::<FinalCosts>()
        .reply::<Settled>("It is settled")
}

pub async fn settle(request: Request) -> Reply {
    let FinalCosts { costs } = request.body()?;
    let costs = costs.map(|costs| costs.into_iter().map(Into::into).collect());
    let text = request.param("reservation")?;

    let reservations = &request.service().limits.reservations;
    let settlement = reservations.settle(&request.caller, &text, costs, request.deadline).await?;
    Ok(json(&Settled { repeated: settlement == Settlement::Repeat }))
}

pub fn renew_doc() -> RouteDoc {
    RouteDoc::new("renew", "Keep a reservation open")
        .body::<Renewal>()
        .reply::<Renewed>("It is still open")
}

pub async fn renew(request: Request) -> Reply {
    let Renewal { ttl_seconds } = request.body()?;
    let ttl_seconds = ttl_seconds.map(Into::into);
    let text = request.param("reservation")?;

    let reservations = &request.service().limits.reservations;
    let expires = reservations.renew(&request.caller, &text, ttl_seconds, request.deadline).await?;
    Ok(json(&Renewed { expires_at: expires.to_string() }))
}
