//! Decides who is calling. Nothing else checks a token's scopes or its reach.

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use sha2::{Digest, Sha256};

use super::extract::TOKEN_HEADER;
use super::origins::Origins;
use super::problem::{Code, Problem, Result};
use super::scope::Requirement;
use crate::tokens::{Scope, Token};

const BEARER_PREFIX: &[u8] = b"bearer ";

/// Decides who is let in. The middleware gives it to every request, as an extension.
pub struct Guard {
    tokens: ArcSwap<Vec<Arc<Token>>>,
    pub origins: Origins,
}

impl Guard {
    pub fn new(origins: Origins) -> Self {
        Self { tokens: ArcSwap::default(), origins }
    }

    pub fn replace_tokens(&self, tokens: Vec<Token>) {
        self.tokens.store(Arc::new(tokens.into_iter().map(Arc::new).collect()));
    }

    pub fn has_tokens(&self) -> bool {
        !self.tokens.load().is_empty()
    }

    pub fn authenticate<R: Requirement>(&self, headers: &HeaderMap) -> Result<Caller> {
        let tokens = self.tokens.load();
        if tokens.is_empty() {
            self.origins.refuse_other_sites(headers, R::EXPOSURE)?;
        }
        if tokens.is_empty() || !R::NEEDS_TOKEN {
            return Ok(Caller::ANONYMOUS);
        }
        let credential = Credential::of(headers);
        if !R::READS_AUTHORIZATION && !matches!(credential, Some(Credential::TokenHeader(_))) {
            return Err(Problem::unauthenticated("the gate needs a token in X-Tallybit-Token"));
        }
        let Some(secret) = credential.as_ref().and_then(Credential::secret) else {
            return Err(Problem::unauthenticated(
                "send a token, as `Authorization: Bearer` or in X-Tallybit-Token",
            ));
        };
        let Some(token) = find(&tokens, secret) else {
            return Err(Problem::unauthenticated("the token is not known"));
        };
        if let [first, ..] = R::SCOPES
            && !R::SCOPES.iter().any(|scope| token.scopes.contains(scope))
        {
            return Err(forbidden(token, "scope", first.as_str()));
        }
        if R::IS_ABOUT_AUDIENCES && !token.reach.audiences {
            let cause = format!("the token `{}` does not have `audiences = true`", token.name);
            return Err(Code::Forbidden.because(cause));
        }
        Ok(Caller { token: Some(Arc::clone(token)) })
    }

    /// The name of the token that a request presented, if that is known.
    pub(super) fn name_of(&self, credential: &Credential) -> Option<String> {
        let tokens = self.tokens.load();
        find(&tokens, credential.secret()?).map(|token| token.name.clone())
    }
}

fn find<'a>(tokens: &'a [Arc<Token>], secret: &[u8]) -> Option<&'a Arc<Token>> {
    let hash = Sha256::digest(secret);
    tokens.iter().find(|token| token.has_hash(&hash))
}

/// The header in which a request presents its token.
pub enum Credential {
    TokenHeader(HeaderValue),
    Authorization(HeaderValue),
}

impl Credential {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let own = headers.get(TOKEN_HEADER).cloned().map(Self::TokenHeader);
        own.or_else(|| headers.get(AUTHORIZATION).cloned().map(Self::Authorization))
    }

    fn secret(&self) -> Option<&[u8]> {
        match self {
            Self::TokenHeader(secret) => Some(secret.as_bytes()),
            Self::Authorization(value) => bearer(value),
        }
    }
}

fn bearer(authorization: &HeaderValue) -> Option<&[u8]> {
    let (scheme, secret) = authorization.as_bytes().split_at_checked(BEARER_PREFIX.len())?;
    scheme.eq_ignore_ascii_case(BEARER_PREFIX).then(|| secret.trim_ascii_start())
}

/// The sender of one request.
#[derive(Clone)]
pub struct Caller {
    /// `None` if none is needed.
    token: Option<Arc<Token>>,
}

impl Caller {
    /// A caller who needs no token, and may do everything.
    pub const ANONYMOUS: Self = Self { token: None };

    pub fn token(&self) -> Option<&Token> {
        self.token.as_deref()
    }

    /// For a request that needs more than its route does. `request` says what it asks for.
    pub fn authorize_scope(&self, scope: Scope, request: &str) -> Result<()> {
        match &self.token {
            Some(token) if !token.scopes.contains(&scope) => {
                let (name, scope) = (&token.name, scope.as_str());
                Err(Code::Forbidden.because(format!(
                    "{request} needs the scope `{scope}`, which the token `{name}` does not have"
                )))
            }
            _ => Ok(()),
        }
    }

    pub fn authorize_layout(&self, name: &str) -> Result<()> {
        match &self.token {
            Some(token) if !token.reach.has_layout(name) => Err(forbidden(token, "layout", name)),
            _ => Ok(()),
        }
    }

    pub fn authorize_policy(&self, name: &str) -> Result<()> {
        match &self.token {
            Some(token) if !token.reach.has_policy(name) => Err(forbidden(token, "policy", name)),
            _ => Ok(()),
        }
    }
}

fn forbidden(token: &Token, kind: &str, name: &str) -> Problem {
    Code::Forbidden.because(format!("the token `{}` does not have the {kind} `{name}`", token.name))
}

/// Extracts a caller who meets the requirement `R`. It comes first among a handler's arguments, so
/// that a stranger learns nothing from any other error.
pub struct Authorized<R>(Caller, PhantomData<R>);

impl<R: Requirement, S: Sync> FromRequestParts<S> for Authorized<R> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let guard: &Arc<Guard> = parts.extensions.get().expect("the middleware adds the guard");
        Ok(Self(guard.authenticate::<R>(&parts.headers)?, PhantomData))
    }
}

impl<R> Deref for Authorized<R> {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}
