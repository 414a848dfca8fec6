//! The HTTP interface. A handler parses, calls the service once, and renders.
//!
//! To add a route, write a handler and its `RouteDoc`, and give them a line in `routes`.
//!
//! | Module | Job |
//! |---|---|
//! | `routes` | The table of every route |
//! | `router` | What happens to every request: a deadline, a token, a body, a handler, metrics |
//! | `routing` | Finds a request's route in the table |
//! | `records`, `masks`, `limits`, `envoy`, `audiences`, `operations`, `docs`, `console` | The handlers |
//! | `request`, `auth`, `wire` | Read what a caller sends |
//! | `origins` | CORS, and the guard against other sites |
//! | `response`, `reply_body`, `problem` | Write replies and errors |
//! | `render`, `document_cache` | Keep large replies off the threads that serve requests |
//! | `route_doc`, `openapi` | Describe one route, and assemble the OpenAPI document |
//! | `app` | What all requests share |

mod app;
mod audiences;
mod auth;
mod console;
mod docs;
mod document_cache;
mod envoy;
mod limits;
mod masks;
pub mod openapi;
mod operations;
mod origins;
mod problem;
mod records;
mod render;
mod reply_body;
mod request;
mod response;
mod route_doc;
mod router;
mod routes;
mod routing;
mod wire;

pub use self::app::Settings;
pub use self::origins::{Origin, Origins};
pub use self::router::Router;
