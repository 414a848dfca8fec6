//! Puts the OpenAPI document together, and serves it and Swagger UI.
//!
//! The addresses here are relative, so that they also work behind a path prefix.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Extension, Router};
use bytes::Bytes;
use tokio::sync::Mutex;
use utoipa_swagger_ui::Config;

use super::{health, own_token};
use crate::audiences;
use crate::envoy;
use crate::http::openapi::Document;
use crate::http::{Cacheable, Code, Path, Result, in_background, json_reply, route_label};
use crate::layouts;
use crate::layouts::layout::Layout;
use crate::layouts::registry::Registry;
use crate::limits;
use crate::records;
use crate::records::routes::openapi::add_layouts;
use crate::records::routes::{mask_routes, record_routes};

struct Docs {
    registry: Arc<Registry>,
    /// It stays locked during a rendering, so that callers who arrive meanwhile share the result.
    latest: Arc<Mutex<Rendered>>,
}

/// The document's text, which is kept until the layouts change.
#[derive(Default)]
struct Rendered {
    layouts: Vec<Arc<Layout>>,
    text: Option<Bytes>,
}

/// The document as JSON.
pub fn document(layouts: &[Arc<Layout>]) -> String {
    let mut document = Document::new();
    document.add_routes(limits::routes::routes().into_openapi());
    document.add_routes(limits::routes::gate::routes().into_openapi());
    document.add_routes(envoy::json::routes().into_openapi());
    document.add_routes(audiences::routes::routes().into_openapi());
    document.add_routes(health::routes().into_openapi());
    document.add_routes(own_token::routes().into_openapi());
    document.add_routes(layouts::routes::routes().into_openapi());
    document.add_routes(records::routes::routes().into_openapi());
    add_layouts(
        &mut document,
        layouts,
        record_routes().into_openapi(),
        mask_routes().into_openapi(),
    );
    document.finish()
}

pub fn routes(registry: Arc<Registry>) -> Router {
    let label = route_label("docs");
    let redirect = (Extension(Cacheable), Redirect::temporary("docs/"));
    Router::new()
        .route("/openapi.json", get(openapi).route_layer(route_label("openapi")))
        .route("/docs", get(redirect).route_layer(label.clone()))
        .route("/docs/", get(async || swagger_file("index.html")).route_layer(label.clone()))
        .route(
            "/docs/{file}",
            get(async |Path(name): Path<String>| swagger_file(&name)).route_layer(label),
        )
        .with_state(Arc::new(Docs { registry, latest: Arc::default() }))
}

async fn openapi(State(docs): State<Arc<Docs>>) -> Result<Response> {
    let layouts: Vec<_> = docs.registry.catalog()?.layouts().cloned().collect();
    let mut latest = Arc::clone(&docs.latest).lock_owned().await;
    let is_current = latest.layouts.iter().map(Arc::as_ptr).eq(layouts.iter().map(Arc::as_ptr));
    if is_current && let Some(text) = &latest.text {
        return Ok(json_reply(text.clone()));
    }
    let rendering = in_background(move || {
        let text = Bytes::from(document(&layouts));
        *latest = Rendered { layouts, text: Some(text.clone()) };
        text
    });
    Ok(json_reply(rendering.await))
}

fn swagger_file(name: &str) -> Result<Response> {
    // Without "none", the page would send the document's address to an outside validator.
    let config = Config::from("../openapi.json").validator_url("none").use_base_layout();
    let Ok(Some(file)) = utoipa_swagger_ui::serve(name, Arc::new(config)) else {
        return Err(Code::NotFound.because("/docs has no such file"));
    };
    Ok(([(CONTENT_TYPE, file.content_type)], Extension(Cacheable), file.bytes).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layouts::definition::RESERVED;

    /// The paths below any other first segment would be taken for those of a layout.
    #[test]
    fn every_fixed_route_is_out_of_the_way_of_layouts() {
        let document: serde_json::Value = serde_json::from_str(&document(&[])).unwrap();
        let paths = document["paths"].as_object().unwrap().keys();
        let nested: Vec<_> = paths.filter_map(|path| path[1..].split_once('/')).collect();
        assert!(!nested.is_empty());
        for (first, rest) in nested {
            assert!(first == "_" || RESERVED.contains(&first), "/{first}/{rest}");
        }
    }
}
