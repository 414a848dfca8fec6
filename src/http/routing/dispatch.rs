//! Picks a request's route, or the 404 or 405 that it gets instead.

use http::header::ALLOW;
use http::{HeaderValue, Method};

use super::route::{Caching, FixedRoute, LayoutFeature, LayoutRoute, Route, RouteEntry};
use super::template::Segments;
use crate::domain::definition::RESERVED;
use crate::http::auth::Permission;
use crate::http::problem::{Code, Problem};
use crate::http::routes::{FIXED, MASKS, RECORDS};
use crate::service::Service;
use crate::service::layouts::FoundLayout;

/// The first segment of the service's own newer routes. No layout can have it, because
/// a name begins with a letter.
const INTERNAL: &str = "_";

/// A request that no route takes still needs a token, so that strangers learn no layout's name.
static UNMATCHED: RouteEntry = RouteEntry::new(Permission::AnyToken, "unmatched", Caching::NoStore);

pub enum Destination {
    Fixed(&'static FixedRoute),
    Layout(&'static LayoutRoute, FoundLayout),
    /// A fixed path that takes only these methods. They are no secret, unlike those of a layout's
    /// path, so they are named even to a caller without a token.
    WrongMethod {
        allow: HeaderValue,
    },
    Unmatched(Problem),
}

impl Destination {
    pub fn find(service: &Service, method: &Method, path: &str) -> Self {
        let path = Segments::new(path);
        let found = if may_be_of_layout(&path) {
            find_in_layout(service, method, &path)
        } else {
            find_fixed(method, &path)
        };
        found.unwrap_or_else(Self::Unmatched)
    }

    pub fn entry(&self) -> &'static RouteEntry {
        match *self {
            Self::Fixed(route) => &route.entry,
            Self::Layout(route, _) => &route.entry,
            Self::WrongMethod { .. } | Self::Unmatched(_) => &UNMATCHED,
        }
    }

    /// The `Allow` header that the response has, whatever its status.
    pub fn allow_header(&self) -> Option<HeaderValue> {
        match self {
            Self::WrongMethod { allow } => Some(allow.clone()),
            _ => None,
        }
    }
}

fn may_be_of_layout(path: &Segments) -> bool {
    path.directory().is_some_and(|first| first != INTERNAL && !RESERVED.contains(&first))
}

fn find_fixed(method: &Method, path: &Segments) -> Result<Destination, Problem> {
    let routes = FIXED.iter().flat_map(|table| table.iter());
    match select(routes, method, path) {
        Ok(route) => Ok(Destination::Fixed(route)),
        Err(allowed) if allowed.is_empty() => Err(no_route()),
        Err(allowed) => Ok(Destination::WrongMethod { allow: allow_value(&allowed) }),
    }
}

fn find_in_layout(
    service: &Service,
    method: &Method,
    path: &Segments,
) -> Result<Destination, Problem> {
    // Which table applies depends on the layout, and any template that matches can say which that is.
    let mut routes = RECORDS.iter().chain(MASKS.iter());
    let similar = routes.find(|route| route.template.matches(path)).ok_or_else(no_route)?;
    let Some(layout) = service.layouts.find(&similar.template.layout_name(path))? else {
        let cause = "no route has this path, and no layout; /layouts lists them";
        return Err(Code::NotFound.because(cause));
    };
    if similar.needs == Some(LayoutFeature::Daily) {
        layout.check_has_history()?;
    }

    let table = if layout.is_mask() { &MASKS } else { &RECORDS };
    match select(table.iter(), method, path) {
        Ok(route) => Ok(Destination::Layout(route, layout)),
        Err(allowed) if allowed.is_empty() => Err(no_route()),
        Err(allowed) => {
            let problem = Code::MethodNotAllowed.because(format!("this path takes {allowed}"));
            Err(problem.header(ALLOW, allow_value(&allowed)))
        }
    }
}

/// Returns the route that takes the request, or else the methods that the path does take, separated
/// by commas.
fn select<Handler>(
    routes: impl Iterator<Item = &'static Route<Handler>> + Clone,
    method: &Method,
    path: &Segments,
) -> Result<&'static Route<Handler>, String> {
    let matching = routes.filter(|route| route.template.matches(path));
    if let Some(route) = matching.clone().find(|route| route.takes(method)) {
        return Ok(route);
    }
    let methods = matching.filter_map(|route| route.method.as_ref());
    let names: Vec<_> = methods.map(Method::as_str).collect();
    Err(names.join(","))
}

fn no_route() -> Problem {
    Code::NotFound.because("no route has this path; /docs lists them")
}

fn allow_value(allowed: &str) -> HeaderValue {
    let with_head = allowed.replace("GET", "GET,HEAD");
    HeaderValue::try_from(with_head).expect("methods are plain ASCII")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A route that fails this needs its first segment in `RESERVED`, or a path under `/_/`.
    #[test]
    fn no_fixed_route_can_be_taken_for_a_layouts() {
        for route in FIXED.iter().flat_map(|table| table.iter()) {
            let path = route.template.text();
            assert!(!may_be_of_layout(&Segments::new(path)), "{path}");
        }
    }
}
