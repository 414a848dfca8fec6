//! What all routes share. It knows no feature: each has its own `routes()`, which `server` merges.
//!
//! | File | Job |
//! |---|---|
//! | `middleware` | Runs around the router: metrics, logs and the headers of every reply |
//! | `caller`, `scope` | The extractor that checks a token, and what each kind of route asks of it |
//! | `extract`, `body`, `values` | The extractors for a path, a query and a body, and what those hold |
//! | `idempotency` | The extractor for an idempotency key |
//! | `problem` | Every error reply |
//! | `reply` | Bounds the memory of large replies, and renders them on other threads |
//! | `origins` | CORS, and the guard against other sites |
//! | `seal` | The text of cursors and reservation tokens |
//! | `audit`, `request_log` | The logs of who changed what, and of requests that fail or are slow |
//! | `openapi` | Completes the OpenAPI document |
//! | `console` | Serves the web console |

pub mod audit;
mod body;
mod caller;
pub mod console;
mod extract;
mod idempotency;
mod middleware;
pub mod openapi;
mod origins;
mod problem;
mod reply;
mod request_log;
pub mod scope;
mod seal;
mod values;

pub use self::body::Upload;
pub use self::caller::{Authorized, Caller, Credential, Guard};
pub use self::extract::{
    JsonBody, NoInput, Object, Path, Query, QueryAndBody, either, from_json, not_null,
};
pub use self::idempotency::{CallerKey, KeyLifetime, marked_if_replayed};
pub use self::middleware::{Cacheable, Labelled, RouteMeters, Waited, around_router, route_label};
pub use self::origins::{EXPOSED_HEADERS, HostName, Origin, Origins};
pub use self::problem::{Code, Failure, PROBLEM_JSON, Problem, ProblemDocument, Result, no_route};
pub use self::reply::{
    Budgeted, REPLY_BYTES_PER_VALUE, ReplyBudget, in_background, json_reply, to_json,
};
pub use self::request_log::RequestLog;
pub use self::seal::{PAGING, Page, Seal};
pub(crate) use self::values::{Batch, Int, Scalar, Time, WireId, days_through, schema, within};
