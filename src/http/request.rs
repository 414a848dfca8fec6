//! A request as its handler sees it.

use std::borrow::Cow;

use http::request::Parts;
use http::{HeaderMap, Method};
use serde::Deserialize;
use tokio::time::Instant;

use super::app::App;
use super::problem::Problem;
use super::routing::template::Template;
use super::wire::{self, Nothing};
use crate::domain::id::Id;
use crate::inbound::body::ReceivedBody;
use crate::service::{Caller, Service};

pub const IDEMPOTENCY_KEY_HEADER: &str = "idempotency-key";

/// A request whose caller may use its route.
pub struct Request {
    pub app: &'static App,
    pub caller: Caller,
    pub deadline: Instant,
    template: &'static Template,
    head: Box<Parts>,
    body: ReceivedBody,
}

impl Request {
    pub fn new(
        app: &'static App,
        template: &'static Template,
        caller: Caller,
        deadline: Instant,
        head: Box<Parts>,
        body: ReceivedBody,
    ) -> Self {
        Self { app, caller, deadline, template, head, body }
    }

    pub fn service(&self) -> &'static Service {
        &self.app.service
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The decoded part of the path that the route's template calls `{name}`.
    pub fn param(&self, name: &str) -> Result<Cow<'_, str>, Problem> {
        self.template.parameter(name, self.head.uri.path()).ok_or_else(|| {
            Problem::invalid("the path is not percent-encoded UTF-8: write `%` as `%25`")
        })
    }

    pub fn id_param(&self, name: &str) -> Result<Id, Problem> {
        Id::new(self.param(name)?).map_err(Problem::invalid)
    }

    /// The query and the body. Both are always parsed, so that neither is silently ignored.
    pub fn input<'a, Q: Deserialize<'a>, B: Deserialize<'a>>(&'a self) -> Result<(Q, B), Problem> {
        let query = wire::from_query(self.head.uri.query().unwrap_or_default())?;
        let body = wire::from_json(self.body.as_ref())?;
        Ok((query, body))
    }

    /// For a route that takes a query and no body.
    pub fn query<'a, Q: Deserialize<'a>>(&'a self) -> Result<Q, Problem> {
        let (query, Nothing {}) = self.input()?;
        Ok(query)
    }

    /// For a route that takes a body and no query.
    pub fn body<'a, B: Deserialize<'a>>(&'a self) -> Result<B, Problem> {
        let (Nothing {}, body) = self.input()?;
        Ok(body)
    }

    /// For a route that takes neither.
    pub fn no_input(&self) -> Result<(), Problem> {
        let (Nothing {}, Nothing {}) = self.input()?;
        Ok(())
    }
}
