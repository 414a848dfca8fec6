//! Serves the web console from inside the binary. Its source is in `console/src/`.
//!
//! The manual is served with it, so that a runbook and its links can be read wherever an alert is.

use axum::Router;
use axum::body::Body;
use axum::http::header::{
    CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use include_dir::{Dir, include_dir};
use pulldown_cmark::{Event, Options, Parser, Tag, html};

use super::extract::Path;
use super::middleware::route_label;
use super::problem::{Code, Result};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console/src");
static MANUAL: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");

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
        .route("/_/console/", get(async || file(&FILES, "index.html")).route_layer(label.clone()))
        .route(
            "/_/console/{file}",
            get(async |Path(name): Path<String>| file(&FILES, &name)).route_layer(label.clone()),
        )
        .route(
            "/_/console/manual/{*file}",
            get(async |Path(name): Path<String>| file(&MANUAL, &name)).route_layer(label),
        )
}

fn file(folder: &'static Dir, name: &str) -> Result<Response> {
    let file = folder.get_file(name);
    let bytes =
        file.ok_or_else(|| Code::NotFound.because("the console has no such file"))?.contents();
    let extension = name.rsplit('.').next();
    let body: Body = if extension == Some("md") { render(bytes).into() } else { bytes.into() };
    let media_type = match extension {
        Some("html" | "md") => "text/html; charset=utf-8",
        Some("png") => "image/png",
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
    Ok((headers, body).into_response())
}

fn render(markdown: &[u8]) -> String {
    let markdown = String::from_utf8_lossy(markdown);
    let events = Parser::new_ext(&markdown, Options::ENABLE_TABLES).map(|event| match event {
        // An alignment would become a `style` attribute, which the policy forbids.
        Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
        event => event,
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    page
}
