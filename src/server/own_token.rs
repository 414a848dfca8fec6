//! Tells a caller what their token may do.

use axum::Json;
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::http::{Authorized, Labelled, NoInput, scope};
use crate::tokens::{Reach, Scope};

#[derive(Serialize, ToSchema)]
#[schema(as = Token)]
struct TokenReply {
    /// Null if the service has no tokens, so that any caller may do everything.
    #[schema(required)]
    name: Option<String>,
    scopes: Vec<&'static str>,
    /// Names, or `*` for all.
    layouts: Vec<String>,
    /// Names, or `*` for all.
    policies: Vec<String>,
    audiences: bool,
}

pub fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(token).labelled("token"))
}

/// Describe the caller's own token
#[utoipa::path(
    get, path = "/_/token", tag = "operations",
    responses((status = OK, body = TokenReply, description = "Its scopes, and what they apply to")),
)]
async fn token(caller: Authorized<scope::AnyToken>, _: NoInput) -> Json<TokenReply> {
    let (name, scopes, Reach { layouts, policies, audiences }) = match caller.token() {
        Some(token) => (Some(token.name.clone()), &token.scopes[..], token.reach.clone()),
        None => (None, &Scope::ALL[..], Reach::everything()),
    };
    let scopes = scopes.iter().map(|scope| scope.as_str()).collect();
    Json(TokenReply { name, scopes, layouts, policies, audiences })
}
