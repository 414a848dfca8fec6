//! Serves the OpenAPI document, and Swagger UI from inside the binary.
//!
//! The addresses here are relative, so that they also work behind a path prefix.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use utoipa_swagger_ui::Config;

use super::problem::{Code, Reply};
use super::request::Request;
use super::response::{JSON, content, redirect};

pub async fn document(request: Request) -> Reply {
    let layouts = request.service().layouts.list(&request.caller)?;
    let text = request.app.openapi.text(layouts).await;
    Ok(content(HeaderValue::from_static(JSON), text))
}

pub async fn redirect_to_index(_: Request) -> Reply {
    Ok(redirect("docs/"))
}

pub async fn index(_: Request) -> Reply {
    swagger_file("index.html")
}

pub async fn file(request: Request) -> Reply {
    swagger_file(&request.param("file")?)
}

fn swagger_file(name: &str) -> Reply {
    // Without "none", the page would send the document's address to an outside validator.
    let config = Config::from("../openapi.json").validator_url("none").use_base_layout();
    let Ok(Some(file)) = utoipa_swagger_ui::serve(name, Arc::new(config)) else {
        return Err(Code::NotFound.because("/docs has no such file"));
    };
    let media_type = HeaderValue::try_from(file.content_type).expect("a media type is ASCII");
    // Only the few lines that hold the settings are made anew. The rest is sent from the binary.
    let bytes = match file.bytes {
        Cow::Borrowed(embedded) => Bytes::from_static(embedded),
        Cow::Owned(made) => Bytes::from(made),
    };
    Ok(content(media_type, bytes))
}
