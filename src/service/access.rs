//! Decides who is calling. Nothing else looks at a token's scopes, layouts or policies.

use std::sync::Arc;

use super::error::{Result, ServiceError};
use super::rules::Rules;
use crate::domain::access::{self, Scope, Token};

/// What an operation asks of its caller once any token is configured.
#[derive(Clone, Copy, PartialEq)]
pub enum Requirement {
    Nothing,
    AnyToken,
    Scope(Scope),
    /// Either will do. A refusal names the first.
    EitherScope(Scope, Scope),
}

/// The sender of one request.
pub struct Caller {
    /// The rules as they were when the request arrived, so that a reload cannot change them midway.
    rules: Arc<Rules>,
    /// The token's position in `rules`, or `None` if no token was needed.
    token: Option<usize>,
}

impl Caller {
    pub(super) fn authenticate(
        rules: Arc<Rules>,
        secret: Option<&[u8]>,
        requirement: Requirement,
    ) -> Result<Self> {
        if rules.tokens.is_empty() || requirement == Requirement::Nothing {
            return Ok(Self { rules, token: None });
        }
        let secret = secret.ok_or(ServiceError::MissingToken)?;
        let position = access::identify(&rules.tokens, secret).ok_or(ServiceError::UnknownToken)?;
        let token = &rules.tokens[position];
        let lacks = |scope| !token.scopes.contains(&scope);
        match requirement {
            Requirement::Scope(scope) if lacks(scope) => {
                Err(forbidden(token, "scope", scope.as_str()))
            }
            Requirement::EitherScope(first, second) if lacks(first) && lacks(second) => {
                Err(forbidden(token, "scope", first.as_str()))
            }
            _ => Ok(Self { rules, token: Some(position) }),
        }
    }

    pub(super) fn token_name(&self) -> Option<&str> {
        self.token().map(|token| token.name.as_str())
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn may_use_layout(&self, name: &str) -> bool {
        self.token().is_none_or(|token| token.covers_layout(name))
    }

    pub(super) fn authorize_layout(&self, name: &str) -> Result<()> {
        match self.token() {
            Some(token) if !token.covers_layout(name) => Err(forbidden(token, "layout", name)),
            _ => Ok(()),
        }
    }

    pub(super) fn authorize_policy(&self, name: &str) -> Result<()> {
        match self.token() {
            Some(token) if !token.covers_policy(name) => Err(forbidden(token, "policy", name)),
            _ => Ok(()),
        }
    }

    fn token(&self) -> Option<&Token> {
        self.token.map(|position| &self.rules.tokens[position])
    }
}

fn forbidden(token: &Token, kind: &str, name: &str) -> ServiceError {
    ServiceError::Forbidden(format!("the token `{}` does not have the {kind} `{name}`", token.name))
}
