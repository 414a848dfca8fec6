//! Serves the web console from inside the binary. Its source is in `console/src/`.

use axum::Router;
use axum::http::header::{
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};

use super::extract::Path;
use super::middleware::route_label;
use super::problem::{Code, Result};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console/src");
const RUNBOOKS: &str = include_str!("../../docs/runbooks.md");

/// Ids are users' text. With Trusted Types and no policy, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

pub fn routes() -> Router {
    let label = route_label("console");
    Router::new()
        // The addresses are relative, so that they also work behind a path prefix.
        .route("/", get(Redirect::temporary("_/console/")).route_layer(label.clone()))
        .route("/_/console", get(Redirect::temporary("console/")).route_layer(label.clone()))
        .route("/_/console/", get(async || file("index.html")).route_layer(label.clone()))
        .route(
            "/_/console/{file}",
            get(async |Path(name): Path<String>| file(&name)).route_layer(label),
        )
}

fn file(name: &str) -> Result<Response> {
    let bytes = match FILES.get_file(name) {
        Some(file) => file.contents(),
        None if name == "runbooks.md" => RUNBOOKS.as_bytes(),
        None => return Err(Code::NotFound.because("the console has no such file")),
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    Ok((headers, bytes).into_response())
}
