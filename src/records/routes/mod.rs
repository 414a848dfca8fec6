//! The HTTP routes of records and masks.
//!
//! Their paths here are internal ones, in which the last segment is the verb, or is empty. `paths`
//! translates between those and the paths that callers use.
//!
//! | File | Job |
//! |---|---|
//! | `field`, `actors`, `record`, `parents`, `batch`, `batch_history`, `lists`, `changes`, `masks` | The handlers |
//! | `extract`, `values` | What their requests and replies share |
//! | `paths` | Finds a request's layout, and turns its path into an internal one |
//! | `openapi` | Gives each layout its own copy of the routes in the OpenAPI document |

mod actors;
mod batch;
mod batch_history;
mod changes;
mod extract;
mod field;
mod lists;
mod masks;
pub mod openapi;
mod parents;
pub mod paths;
mod record;
mod values;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::service::RecordService;
use crate::http::Labelled;

/// The routes that belong to no one layout.
pub fn routes() -> OpenApiRouter<Arc<RecordService>> {
    OpenApiRouter::new().routes(routes!(lists::capped).labelled("capped"))
}

/// A request reaches these only through [`paths::resolve_layout`].
pub fn record_routes() -> OpenApiRouter<Arc<RecordService>> {
    OpenApiRouter::new()
        .routes(routes!(field::increment).labelled("field_incr"))
        .routes(routes!(field::decrement).labelled("field_decr"))
        .routes(routes!(field::get_field).labelled("field_get"))
        .routes(routes!(field::set_field).labelled("field_set"))
        .routes(routes!(record::get).labelled("record_get"))
        .routes(routes!(record::update).labelled("record_update"))
        .routes(routes!(record::delete).labelled("record_delete"))
        .routes(routes!(record::history).labelled("record_history"))
        .routes(routes!(batch::batch_get).labelled("record_batch_get"))
        .routes(routes!(batch::batch_update).labelled("record_batch_update"))
        .routes(routes!(actors::get_actor).labelled("actor_get"))
        .routes(routes!(actors::add_actor).labelled("actor_add"))
        .routes(routes!(actors::remove_actor).labelled("actor_remove"))
        .routes(routes!(lists::list_actors).labelled("actor_list"))
        .routes(routes!(parents::get_parents).labelled("parents_get"))
        .routes(routes!(parents::set_parents).labelled("parents_set"))
        .routes(routes!(lists::top).labelled("record_top"))
        .routes(routes!(lists::list).labelled("record_list"))
        .routes(routes!(changes::changes).labelled("record_changes"))
        .routes(routes!(batch_history::batch_history).labelled("record_batch_history"))
}

/// As [`record_routes`], for masks.
pub fn mask_routes() -> OpenApiRouter<Arc<RecordService>> {
    OpenApiRouter::new()
        .routes(routes!(masks::get).labelled("mask_get"))
        .routes(routes!(masks::update).labelled("mask_update"))
        .routes(routes!(masks::replace).labelled("mask_replace"))
        .routes(routes!(masks::delete).labelled("mask_delete"))
        .routes(routes!(masks::grant).labelled("flag_grant"))
        .routes(routes!(masks::revoke).labelled("flag_revoke"))
        .routes(routes!(masks::check).labelled("mask_check"))
        .routes(routes!(masks::batch_get).labelled("mask_batch_get"))
        .routes(routes!(masks::list).labelled("mask_list"))
        .routes(routes!(changes::mask_changes).labelled("mask_changes"))
}
