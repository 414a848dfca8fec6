//! The HTTP routes of rate limits.

pub mod gate;
mod hits;
mod lists;
mod quota;
mod reservations;
mod terms;
mod windows;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::service::LimitService;
use crate::http::Labelled;

pub fn routes() -> OpenApiRouter<Arc<LimitService>> {
    OpenApiRouter::new()
        .routes(routes!(hits::hit, hits::post_hit).labelled("ratelimit_hit"))
        .routes(routes!(windows::reset).labelled("ratelimit_reset"))
        .routes(routes!(hits::check).labelled("ratelimit_check"))
        .routes(routes!(windows::window).labelled("ratelimit_window"))
        .routes(routes!(windows::refund).labelled("ratelimit_refund"))
        .routes(routes!(windows::charge).labelled("ratelimit_charge"))
        .routes(routes!(terms::get_plan).labelled("plan_get"))
        .routes(routes!(terms::set_plan).labelled("plan_set"))
        .routes(routes!(terms::clear_plan).labelled("plan_clear"))
        .routes(routes!(terms::get_override).labelled("override_get"))
        .routes(routes!(terms::set_override).labelled("override_set"))
        .routes(routes!(terms::clear_override).labelled("override_clear"))
        .routes(routes!(reservations::reserve).labelled("reserve"))
        .routes(routes!(reservations::settle).labelled("settle"))
        .routes(routes!(reservations::renew).labelled("renew"))
        .routes(routes!(lists::policies).labelled("policies"))
        .routes(routes!(lists::throttled).labelled("throttled"))
        .routes(routes!(lists::overrides).labelled("overrides"))
        .routes(routes!(lists::usage).labelled("usage"))
}
