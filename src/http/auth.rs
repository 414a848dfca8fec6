//! Finds a request's token, and says what each kind of route asks of it.

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::problem::Problem;
use crate::domain::access::Scope;
use crate::service::{Caller, Requirement, Service, ServiceError};

pub const TOKEN_HEADER: &str = "x-tallybit-token";
const BEARER_PREFIX: &[u8] = b"bearer ";

/// Who may call a route once any token is configured.
#[derive(Clone, Copy, PartialEq)]
pub enum Permission {
    Public,
    AnyToken,
    Read,
    Write,
    Limit,
    Admin,
    /// The `limit` scope or the `admin` one.
    Reset,
    /// A proxy with the `limit` scope. `Authorization` and the body belong to the proxy's client,
    /// and are not read.
    Proxy,
}

impl Permission {
    fn requirement(self) -> Requirement {
        match self {
            Self::Public => Requirement::Nothing,
            Self::AnyToken => Requirement::AnyToken,
            Self::Read => Requirement::Scope(Scope::Read),
            Self::Write => Requirement::Scope(Scope::Write),
            Self::Limit | Self::Proxy => Requirement::Scope(Scope::Limit),
            Self::Admin => Requirement::Scope(Scope::Admin),
            Self::Reset => Requirement::EitherScope(Scope::Limit, Scope::Admin),
        }
    }
}

pub fn authenticate(
    service: &Service,
    permission: Permission,
    headers: &HeaderMap,
) -> Result<Caller, Problem> {
    match service.authenticate(secret(permission, headers), permission.requirement()) {
        Ok(caller) => Ok(caller),
        Err(ServiceError::MissingToken) if permission == Permission::Proxy => {
            Err(Problem::unauthenticated("the gate needs a token in X-Tallybit-Token"))
        }
        Err(error) => Err(error.into()),
    }
}

fn secret(permission: Permission, headers: &HeaderMap) -> Option<&[u8]> {
    // A name that is built ahead is not checked and lowered again on every request.
    const NAME: HeaderName = HeaderName::from_static(TOKEN_HEADER);

    if let Some(token) = headers.get(NAME) {
        return Some(token.as_bytes());
    }
    if permission == Permission::Proxy {
        return None;
    }
    bearer(headers.get(AUTHORIZATION)?)
}

fn bearer(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, secret) = authorization.as_bytes().split_at_checked(BEARER_PREFIX.len())?;
    scheme.eq_ignore_ascii_case(BEARER_PREFIX).then(|| secret.trim_ascii_start())
}
