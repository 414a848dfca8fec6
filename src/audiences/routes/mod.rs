//! The HTTP routes of audiences.

mod expression;
mod marks;
mod queries;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::service::AudienceService;
use crate::http::Labelled;

pub fn routes() -> OpenApiRouter<Arc<AudienceService>> {
    OpenApiRouter::new()
        .routes(routes!(marks::is_marked).labelled("mark_get"))
        .routes(routes!(marks::mark).labelled("mark_set"))
        .routes(routes!(marks::unmark).labelled("mark_clear"))
        .routes(routes!(marks::batch_mark).labelled("mark_batch"))
        .routes(routes!(queries::count_audience).labelled("audience_count"))
        .routes(routes!(queries::list_audience).labelled("audience_list"))
        .routes(routes!(queries::funnel).labelled("audience_funnel"))
        .routes(routes!(queries::retention).labelled("audience_retention"))
}
