//! Serves the web console from inside the binary. Its source is in `console/`.

use http::HeaderValue;
use http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

use super::problem::{Code, Reply};
use super::request::Request;
use super::response::{content, redirect};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../console/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "audiences.js",
    "bitmap.js",
    "charts.js",
    "dialogs.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "index.html",
    "layout.js",
    "limiter.js",
    "limits.js",
    "main.js",
    "mask.js",
    "overview.js",
    "parts.js",
    "record.js",
    "routes.js",
    "runbook.js",
    "style.css"
];
const RUNBOOKS: (&str, &str) = ("runbooks.md", include_str!("../../docs/runbooks.md"));

/// Ids are users' text. With Trusted Types and no policy, no script can turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

pub async fn redirect_to_index(_: Request) -> Reply {
    Ok(redirect("console/"))
}

pub async fn index(_: Request) -> Reply {
    serve("index.html")
}

pub async fn file(request: Request) -> Reply {
    serve(&request.param("file")?)
}

fn serve(wanted: &str) -> Reply {
    let Some(&(name, text)) = FILES.iter().chain([&RUNBOOKS]).find(|(name, _)| *name == wanted)
    else {
        return Err(Code::NotFound.because("the console has no such file"));
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let mut response = content(HeaderValue::from_static(media_type), text);
    for (name, value) in [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}
