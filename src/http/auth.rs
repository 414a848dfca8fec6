//! What each kind of route asks of a request's token.

use http::HeaderMap;

use super::problem::Problem;
use crate::domain::access::Scope;
use crate::inbound::token;
use crate::service::{Caller, Requirement, Service, ServiceError};

/// Who may call a route once any token is configured.
#[derive(Clone, Copy, PartialEq)]
pub enum Permission {
    Public,
    AnyToken,
    Read,
    Write,
    Limit,
    /// The same, for a hit, which a proxy may send with its client's headers.
    Hit,
    Admin,
    /// The `limit` scope or the `admin` one.
    Reset,
    /// A proxy with the `limit` scope. `Authorization` and the body belong to the proxy's client,
    /// and are not read.
    Proxy,
}

impl Permission {
    /// Whether its routes change anything, hits aside.
    pub fn is_of_a_write(self) -> bool {
        matches!(self, Self::Write | Self::Limit | Self::Admin | Self::Reset)
    }

    fn requirement(self) -> Requirement {
        match self {
            Self::Public => Requirement::Nothing,
            Self::AnyToken => Requirement::AnyToken,
            Self::Read => Requirement::Scope(Scope::Read),
            Self::Write => Requirement::Scope(Scope::Write),
            Self::Limit | Self::Hit | Self::Proxy => Requirement::Scope(Scope::Limit),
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
    let secret = match permission {
        Permission::Proxy => token::in_own_header(headers),
        _ => token::in_either_header(headers),
    };
    match service.authenticate(secret, permission.requirement()) {
        Ok(caller) => Ok(caller),
        Err(ServiceError::MissingToken) if permission == Permission::Proxy => {
            Err(Problem::unauthenticated("the gate needs a token in X-Tallybit-Token"))
        }
        Err(error) => Err(error.into()),
    }
}
