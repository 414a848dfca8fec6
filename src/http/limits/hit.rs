//! One hit on one limiter.

use std::slice;

use http::Method;

use super::input::{CostQuery, path_limiter};
use super::quota::{DENY_STATUS, QuotaReply, respond};
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::route_doc::RouteDoc;
use crate::service::limits::Cost;

pub fn get_doc() -> RouteDoc {
    RouteDoc::new("hit", "Count a hit")
        .description(
            "`GET` counts a hit too. `cost=0` and `HEAD` only look: they answer as a hit of 1 \
             would, and\ncharge nothing.",
        )
        .query::<CostQuery>()
        .reply::<QuotaReply>("The hit is admitted")
        .denial::<QuotaReply>("The hit is refused, and nothing is charged")
}

pub fn post_doc() -> RouteDoc {
    RouteDoc { id: "post_hit", ..get_doc() }
}

pub async fn hit(request: Request) -> Reply {
    let (query, cost) = request.query::<CostQuery>()?.into_parts();
    let limiter = path_limiter(&request, query)?;
    let mut cost = Cost::new(cost)?;
    if request.method() == Method::HEAD {
        cost = Cost::FREE;
    }
    let decision = request.service().limits.hit(limiter, cost, request.deadline).await?;
    Ok(respond(slice::from_ref(&decision), &QuotaReply::new(&decision), DENY_STATUS))
}
