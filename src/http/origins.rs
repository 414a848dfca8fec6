//! What pages of other origins may do: CORS for those that are allowed, and a guard against the rest.

use std::str::FromStr;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::extract::{IDEMPOTENCY_KEY_HEADER, TOKEN_HEADER};
use super::problem::{Code, Problem};

/// The headers of a reply that a page may read, beside the plain ones.
pub const EXPOSED_HEADERS: [&str; 7] = [
    "Retry-After",
    "RateLimit",
    "RateLimit-Policy",
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "Idempotent-Replayed",
];
const PREFLIGHT_MAX_AGE: Duration = Duration::from_secs(600);
const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");

/// As a browser sends it, such as `https://app.example`.
#[derive(Clone)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "an origin is a scheme, a host and any port, such as https://app.example";
        let uri: Uri = text.to_ascii_lowercase().parse().map_err(|_| FORM)?;
        let (Some(scheme), Some(host)) = (uri.scheme_str(), uri.authority()) else {
            return Err(FORM);
        };
        if uri.path() != "/" || uri.query().is_some() || host.as_str().contains(['*', '@']) {
            return Err(FORM);
        }
        // Browsers leave out a scheme's usual port.
        let host = match (scheme, host.port_u16()) {
            ("http", Some(80)) | ("https", Some(443)) => host.host(),
            _ => host.as_str(),
        };
        format!("{scheme}://{host}").try_into().map(Self).map_err(|_| FORM)
    }
}

pub struct Origins {
    pub allowed: Vec<Origin>,
    /// Whether, without tokens, the service relies on being out of others' reach. A browser on the same
    /// machine would bring any web page within reach.
    pub relies_on_loopback: bool,
}

impl Origins {
    /// `None` if no origin is allowed. A browser sends no token with a preflight, so the layer gives
    /// the same answer for every path.
    pub fn cors(&self) -> Option<CorsLayer> {
        if self.allowed.is_empty() {
            return None;
        }
        let methods =
            [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
        let cors = CorsLayer::new()
            .allow_origin(AllowOrigin::list(
                self.allowed.iter().map(|Origin(origin)| origin.clone()),
            ))
            .allow_methods(methods)
            .allow_headers([AUTHORIZATION, CONTENT_TYPE, IDEMPOTENCY_KEY_HEADER, TOKEN_HEADER])
            .expose_headers(
                EXPOSED_HEADERS.map(|name| name.parse().expect("it is a header's name")),
            )
            .max_age(PREFLIGHT_MAX_AGE)
            .vary([ORIGIN]);
        Some(cors)
    }

    /// For a write to an instance that has no tokens.
    pub fn refuse_other_sites(&self, headers: &HeaderMap) -> Result<(), Problem> {
        let is_cross_site = || headers.get(FETCH_SITE).is_some_and(|site| site == "cross-site");
        let is_allowed = |origin| self.allowed.iter().any(|Origin(allowed)| allowed == origin);
        if self.relies_on_loopback
            && is_cross_site()
            && !headers.get(ORIGIN).is_some_and(is_allowed)
        {
            let cause = "a page of another site may not write here; --allow-origin allows one";
            return Err(Code::Forbidden.because(cause));
        }
        Ok(())
    }
}
