//! What pages of other origins may do: CORS for those that are allowed, and a guard against the rest.

use std::str::FromStr;

use http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN,
    VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};

use super::auth::Permission;
use super::problem::{Code, Problem};
use super::response::{Response, no_content};
use crate::service::Service;

/// The headers of a reply that a page may read, beside the plain ones.
pub const EXPOSED: HeaderValue = HeaderValue::from_static(
    "Retry-After, RateLimit, RateLimit-Policy, X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, Idempotent-Replayed",
);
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
    /// `None` if CORS is off for this route. Otherwise it holds the request's origin, if that is allowed.
    pub(super) fn cors(&self, permission: Permission, headers: &HeaderMap) -> Option<Cors> {
        // The gate's headers are those of a proxy's client.
        let is_on = !self.allowed.is_empty() && permission != Permission::Proxy;
        is_on.then(|| Cors { origin: self.allowed_origin(headers).cloned() })
    }

    pub(super) fn guard(
        &self,
        service: &Service,
        permission: Permission,
        headers: &HeaderMap,
    ) -> Result<(), Problem> {
        let is_guarded = self.relies_on_loopback && permission.is_of_a_write();
        if is_guarded
            && headers.get(FETCH_SITE).is_some_and(|site| site == "cross-site")
            && self.allowed_origin(headers).is_none()
            && !service.has_tokens()
        {
            return Err(Code::Forbidden
                .because("a page of another site may not write here; --allow-origin allows one"));
        }
        Ok(())
    }

    fn allowed_origin<'a>(&self, headers: &'a HeaderMap) -> Option<&'a HeaderValue> {
        headers
            .get(ORIGIN)
            .filter(|&origin| self.allowed.iter().any(|Origin(allowed)| allowed == origin))
    }
}

pub(super) struct Cors {
    origin: Option<HeaderValue>,
}

impl Cors {
    /// A browser sends no token with a preflight, so the answer is the same for every path.
    pub fn answer_preflight(&self, head: &Parts) -> Option<Response> {
        let is_preflight = head.method == Method::OPTIONS
            && head.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD);
        if !is_preflight || self.origin.is_none() {
            return None;
        }
        let mut response = no_content();
        for (name, value) in [
            (ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, POST, PUT, PATCH, DELETE"),
            (
                ACCESS_CONTROL_ALLOW_HEADERS,
                "Authorization, Content-Type, Idempotency-Key, X-Tallybit-Token",
            ),
            (ACCESS_CONTROL_MAX_AGE, "600"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        Some(response)
    }

    pub fn add_to(self, headers: &mut HeaderMap) {
        headers.insert(VARY, HeaderValue::from_static("Origin"));
        if let Some(origin) = self.origin {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, EXPOSED);
        }
    }
}
