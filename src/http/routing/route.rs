//! One line of the table of routes, and the macros that write the table.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use http::Method;

use super::template::Template;
use crate::http::auth::Permission;
use crate::http::problem::Reply;
use crate::http::request::Request;
use crate::http::route_doc::RouteDoc;
use crate::service::layouts::PermittedLayout;
use crate::telemetry::RouteMeters;

pub type FixedRoute = Route<fn(Request) -> BoxFuture<'static, Reply>>;
pub type LayoutRoute = Route<fn(Request, PermittedLayout) -> BoxFuture<'static, Reply>>;

pub type FixedTable = LazyLock<Vec<FixedRoute>>;
pub type LayoutTable = LazyLock<Vec<LayoutRoute>>;

pub struct Route<Handler> {
    /// `None` is any method.
    pub method: Option<Method>,
    pub template: Template,
    pub entry: RouteEntry,
    pub handler: Handler,
    /// `None` leaves the route out of the OpenAPI document.
    pub doc: Option<fn() -> RouteDoc>,
    pub needs: Option<LayoutFeature>,
}

impl<Handler> Route<Handler> {
    pub fn takes(&self, method: &Method) -> bool {
        match &self.method {
            Some(own) => own == method || (own == Method::GET && method == Method::HEAD),
            None => true,
        }
    }
}

/// Who is let in, how their requests are counted, and whether a reply may be cached. A request that no
/// route takes has one too.
pub struct RouteEntry {
    pub permission: Permission,
    /// Names the route in metrics and logs.
    pub label: &'static str,
    pub meters: RouteMeters,
    pub caching: Caching,
}

impl RouteEntry {
    pub const fn new(permission: Permission, label: &'static str, caching: Caching) -> Self {
        Self { permission, label, meters: RouteMeters::new(label), caching }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caching {
    /// Every reply says `Cache-Control: no-store`.
    NoStore,
    /// The reply is part of the binary, so a cache may keep it.
    Static,
}

/// What a layout must have for a route to be of any use.
#[derive(Clone, Copy, PartialEq)]
pub enum LayoutFeature {
    Daily,
    Ranked,
    Total,
}

/// Writes a [`FixedTable`], whose handlers take a request.
macro_rules! fixed_routes {
    ($($lines:tt)*) => { $crate::http::routing::route::table!(@table (request) $($lines)*) };
}

/// Writes a [`LayoutTable`], whose handlers take a request and its layout.
macro_rules! layout_routes {
    ($($lines:tt)*) => { $crate::http::routing::route::table!(@table (request, layout) $($lines)*) };
}

macro_rules! table {
    (@table $arguments:tt $(
        $method:ident $path:literal $permission:ident $label:literal
        $handler:path $(, $doc:path $(, needs $feature:ident)?)? $(=> $caching:ident)?;
    )*) => {
        std::sync::LazyLock::new(|| {
            use $crate::http::auth::Permission;
            use $crate::http::routing::route::{Caching, Route, RouteEntry, table};
            use $crate::http::routing::template::Template;

            vec![$(Route {
                method: table!(@method $method),
                template: Template::new($path),
                entry: RouteEntry::new(Permission::$permission, $label, table!(@caching $($caching)?)),
                handler: table!(@boxed $handler, $arguments),
                doc: table!(@optional $($doc)?),
                needs: table!(@feature $($($feature)?)?),
            }),*]
        })
    };
    (@method ANY) => { None };
    (@method $method:ident) => { Some(::http::Method::$method) };
    (@boxed $handler:path, ($($argument:ident),*)) => {
        |$($argument),*| Box::pin($handler($($argument),*))
    };
    (@caching) => { Caching::NoStore };
    (@caching $name:ident) => { Caching::$name };
    (@optional) => { None };
    (@optional $value:expr) => { Some($value) };
    (@feature) => { None };
    (@feature $name:ident) => { Some($crate::http::routing::route::LayoutFeature::$name) };
}

pub(in crate::http) use {fixed_routes, layout_routes, table};
