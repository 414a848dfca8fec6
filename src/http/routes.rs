//! Every route. Dispatch, `Allow` headers, metrics labels and the OpenAPI paths all follow from here.
//!
//! A line gives the method, the path, who may call it, the `route` label of its metrics, the
//! handler, and its description. A `GET` route also answers `HEAD`. `routing/template.rs` explains
//! the paths. The first line that matches wins, so the busiest routes come first. No reply may be
//! cached unless its line ends in `=> Static`.

use super::audiences::{list as audience_list, marks, queries, retention};
use super::limits::{check, gate, hit, overrides, oversight, policies, reservations, windows};
use super::masks::{flags, list as mask_list, mask};
use super::operations::{capped, health, layouts};
use super::records::{
    actors, batch_get, batch_history, batch_update, field, history, list, record, top,
};
use super::routing::route::{FixedTable, LayoutTable, fixed_routes, layout_routes};
use super::{console, docs, envoy};

/// The routes that do not depend on which layouts are registered.
pub static FIXED: [&FixedTable; 6] =
    [&RATE_LIMITS, &RESERVATIONS, &AUDIENCES, &OPERATIONS, &DOCS, &CONSOLE];

#[rustfmt::skip]
pub static RECORDS: LayoutTable = layout_routes! {
    POST   "/{record}/{field}:incr"           Write "field_incr"           field::increment,     field::increment_doc;
    POST   "/{record}/{field}:decr"           Write "field_decr"           field::decrement,     field::decrement_doc;
    GET    "/{record}/{field}"                Read  "field_get"            field::get,           field::get_doc;
    PUT    "/{record}/{field}"                Write "field_set"            field::set,           field::set_doc;
    GET    "/{record}"                        Read  "record_get"           record::get,          record::get_doc;
    PATCH  "/{record}"                        Write "record_update"        record::update,       record::update_doc;
    DELETE "/{record}"                        Admin "record_delete"        record::delete,       record::delete_doc;
    GET    "/{record}:history"                Read  "record_history"       history::get,         history::get_doc, needs Daily;
    POST   "/{layout}:batchGet"               Read  "record_batch_get"     batch_get::get,       batch_get::get_doc;
    POST   "/{layout}:batchUpdate"            Write "record_batch_update"  batch_update::update, batch_update::update_doc;
    PUT    "/{record}/{field}/actors/{actor}" Write "actor_add"            actors::add,          actors::add_doc, needs Total;
    DELETE "/{record}/{field}/actors/{actor}" Write "actor_remove"         actors::remove,       actors::remove_doc, needs Total;
    GET    "/{record}/{field}/actors"         Read  "actor_list"           list::actors,         list::actors_doc, needs Total;
    GET    "/{layout}:top"                    Read  "record_top"           top::get,             top::get_doc, needs Ranked;
    GET    "/{layout}:list"                   Read  "record_list"          list::records,        list::records_doc;
    POST   "/{layout}:batchHistory"           Read  "record_batch_history" batch_history::get,   batch_history::get_doc, needs Daily;
};

#[rustfmt::skip]
pub static MASKS: LayoutTable = layout_routes! {
    GET    "/{record}"          Read  "mask_get"       mask::get,        mask::get_doc;
    PATCH  "/{record}"          Admin "mask_update"    mask::update,     mask::update_doc;
    PUT    "/{record}"          Admin "mask_replace"   mask::replace,    mask::replace_doc;
    DELETE "/{record}"          Admin "mask_delete"    record::delete,   mask::delete_doc;
    PUT    "/{record}/{flag}"   Admin "flag_grant"     flags::grant,     flags::grant_doc;
    DELETE "/{record}/{flag}"   Admin "flag_revoke"    flags::revoke,    flags::revoke_doc;
    GET    "/{record}:check"    Read  "mask_check"     flags::check,     flags::check_doc;
    POST   "/{layout}:batchGet" Read  "mask_batch_get" mask::batch_get,  mask::batch_get_doc;
    GET    "/{layout}:list"     Read  "mask_list"      mask_list::masks, mask_list::masks_doc;
};

#[rustfmt::skip]
pub static RATE_LIMITS: FixedTable = fixed_routes! {
    GET    "/ratelimit/{id}"          Hit   "ratelimit_hit"    hit::hit,         hit::get_doc;
    POST   "/ratelimit/{id}"          Hit   "ratelimit_hit"    hit::hit,         hit::post_doc;
    DELETE "/ratelimit/{id}"          Reset "ratelimit_reset"  windows::reset,   windows::reset_doc;
    POST   "/ratelimit"               Hit   "ratelimit_check"  check::check,     check::check_doc;
    GET    "/ratelimit/{id}/window"   Read  "ratelimit_window" windows::get,     windows::get_doc;
    POST   "/ratelimit/{id}/refund"   Limit "ratelimit_refund" windows::refund,  windows::refund_doc;
    POST   "/ratelimit/{id}/charge"   Limit "ratelimit_charge" windows::charge,  windows::charge_doc;
    GET    "/ratelimit/{id}/override" Read  "override_get"     overrides::get,   overrides::get_doc;
    PUT    "/ratelimit/{id}/override" Admin "override_set"     overrides::set,   overrides::set_doc;
    DELETE "/ratelimit/{id}/override" Admin "override_clear"   overrides::clear, overrides::clear_doc;
    POST   "/json"                    Hit   "envoy_json"       envoy::decide,    envoy::decide_doc;
    ANY    "/gate/{policy}/**"        Proxy "gate"             gate::gate,       gate::gate_doc;
};

#[rustfmt::skip]
pub static RESERVATIONS: FixedTable = fixed_routes! {
    POST "/_/reservations"                      Limit "reserve" reservations::reserve, reservations::reserve_doc;
    POST "/_/reservations/{reservation}/settle" Limit "settle"  reservations::settle,  reservations::settle_doc;
    POST "/_/reservations/{reservation}/renew"  Limit "renew"   reservations::renew,   reservations::renew_doc;
};

#[rustfmt::skip]
pub static AUDIENCES: FixedTable = fixed_routes! {
    GET    "/events/{event}/actors/{actor}" Read  "mark_get"           marks::get,          marks::get_doc;
    PUT    "/events/{event}/actors/{actor}" Write "mark_set"           marks::set,          marks::set_doc;
    DELETE "/events/{event}/actors/{actor}" Write "mark_clear"         marks::clear,        marks::clear_doc;
    POST   "/events:batchMark"              Write "mark_batch"         marks::batch,        marks::batch_doc;
    POST   "/audiences:count"               Read  "audience_count"     queries::count,      queries::count_doc;
    POST   "/audiences:list"                Read  "audience_list"      audience_list::list, audience_list::list_doc;
    POST   "/audiences:funnel"              Read  "audience_funnel"    queries::funnel,     queries::funnel_doc;
    POST   "/audiences:retention"           Read  "audience_retention" retention::get,      retention::get_doc;
};

#[rustfmt::skip]
pub static OPERATIONS: FixedTable = fixed_routes! {
    GET "/healthz"     Public "healthz"   health::liveness,     health::liveness_doc;
    GET "/readyz"      Public "readyz"    health::readiness,    health::readiness_doc;
    GET "/metrics"     Public "metrics"   health::metrics,      health::metrics_doc;
    GET "/layouts"     Read   "layouts"   layouts::list,        layouts::list_doc;
    GET "/capped"      Read   "capped"    capped::list,         capped::list_doc;
    GET "/_/policies"  Read   "policies"  policies::list,       policies::list_doc;
    GET "/_/throttled" Read   "throttled" oversight::throttled, oversight::throttled_doc;
    GET "/_/overrides" Read   "overrides" oversight::overrides, oversight::overrides_doc;
};

#[rustfmt::skip]
static DOCS: FixedTable = fixed_routes! {
    GET "/openapi.json" Public "openapi" docs::document;
    GET "/docs"         Public "docs"    docs::redirect_to_index => Static;
    GET "/docs/"        Public "docs"    docs::index             => Static;
    GET "/docs/{file}"  Public "docs"    docs::file              => Static;
};

#[rustfmt::skip]
static CONSOLE: FixedTable = fixed_routes! {
    GET "/_/console"        Public "console" console::redirect_to_index;
    GET "/_/console/"       Public "console" console::index;
    GET "/_/console/{file}" Public "console" console::file;
};
