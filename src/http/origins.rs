//! What web pages may do: CORS for the origins that are allowed, and a guard against the rest.

use std::net::{Ipv4Addr, SocketAddr};
use std::str::FromStr;
use std::time::Duration;

use axum::http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use tower_http::cors::{AllowOrigin, CorsLayer};

use super::extract::TOKEN_HEADER;
use super::idempotency;
use super::problem::{Code, Problem};
use super::request_log::{REQUEST_ID_HEADER, TRACEPARENT_HEADER};

/// The headers of a reply that a page may read, beside the plain ones.
pub const EXPOSED_HEADERS: [&str; 8] = [
    "Retry-After",
    "RateLimit",
    "RateLimit-Policy",
    "X-RateLimit-Limit",
    "X-RateLimit-Remaining",
    "X-RateLimit-Reset",
    "Idempotent-Replayed",
    "X-Request-Id",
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

/// A name by which the service may be called, such as `tallybit.test`. It is in lower case.
#[derive(Clone, PartialEq)]
pub struct HostName(String);

impl FromStr for HostName {
    type Err = &'static str;

    /// Any port is passed over.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let authority = text.parse::<Authority>().ok().filter(|_| !text.contains(['*', '@']));
        let authority = authority.ok_or("a host is one name, such as tallybit.test")?;
        Ok(Self(authority.host().to_ascii_lowercase()))
    }
}

impl HostName {
    /// Whether somebody else's DNS server could point the name at this machine.
    fn may_be_foreign(&self) -> bool {
        let Self(name) = self;
        let is_address = name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok();
        let is_local = name.trim_end_matches('.').rsplit('.').next() == Some("localhost");
        name.contains('.') && !is_address && !is_local
    }
}

/// What a web page could do with a route, if nothing kept it out.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    Reads,
    Writes,
    /// A proxy sends such a request with its client's headers, so they say nothing of its sender.
    Proxied,
}

pub struct Origins {
    pub allowed: Vec<Origin>,
    pub allowed_hosts: Vec<HostName>,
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
            .allow_headers([
                AUTHORIZATION,
                CONTENT_TYPE,
                idempotency::KEY_HEADER,
                idempotency::SECONDS_HEADER,
                TOKEN_HEADER,
                REQUEST_ID_HEADER,
                TRACEPARENT_HEADER,
            ])
            .expose_headers(
                EXPOSED_HEADERS.map(|name| name.parse().expect("it is a header's name")),
            )
            .max_age(PREFLIGHT_MAX_AGE)
            .vary([ORIGIN]);
        Some(cors)
    }

    /// For an instance that has no tokens.
    pub fn refuse_other_sites(
        &self,
        headers: &HeaderMap,
        exposure: Exposure,
    ) -> Result<(), Problem> {
        if !self.relies_on_loopback || exposure == Exposure::Proxied {
            return Ok(());
        }
        let host = headers.get(HOST).map(|host| host.to_str().unwrap_or_default());
        if let Some(host) = host {
            self.check_host(host)?;
        }
        if exposure == Exposure::Writes && !self.may_write(headers, host) {
            let cause = "a page of another origin may not write here; --allow-origin allows one";
            return Err(Code::Forbidden.because(cause));
        }
        Ok(())
    }

    /// A page whose own name has been pointed at this machine is of the same origin to its browser.
    /// Only `Host` gives it away.
    fn check_host(&self, host: &str) -> Result<(), Problem> {
        // Nearly every request has an address here, and is spared the parsing of a name.
        if host.parse::<SocketAddr>().is_ok() {
            return Ok(());
        }
        let name = match host.parse::<HostName>() {
            Ok(name) if !name.may_be_foreign() || self.allowed_hosts.contains(&name) => {
                return Ok(());
            }
            Ok(HostName(name)) => name,
            Err(_) => "NAME".to_owned(),
        };
        Err(Code::Forbidden.because(format!(
            "this instance has no token, so it answers only to an address or to localhost; \
             --allow-host {name} allows this `Host`"
        )))
    }

    fn may_write(&self, headers: &HeaderMap, host: Option<&str>) -> bool {
        let Some(origin) = headers.get(ORIGIN) else {
            return headers.get(FETCH_SITE).is_none_or(|site| site != "cross-site");
        };
        let page_host = origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1));
        let is_own = page_host.zip(host).is_some_and(|(page, own)| page.eq_ignore_ascii_case(own));
        is_own || self.allowed.iter().any(|Origin(allowed)| allowed == origin)
    }
}
