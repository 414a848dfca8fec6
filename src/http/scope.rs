//! What each kind of route asks of a token, once any token is configured.
//!
//! A handler names one of these in its signature, as in `Authorized<scope::Write>`.

use crate::tokens::Scope;

pub trait Requirement: Send + Sync {
    /// Any one of them will do. If there are none, any token will.
    const SCOPES: &[Scope];
    /// Whether a page of another site is refused, where nothing else keeps it out.
    const GUARDS_AGAINST_OTHER_SITES: bool = false;
    /// Whether `Authorization` may carry the token.
    const READS_AUTHORIZATION: bool = true;
}

pub struct AnyToken;

impl Requirement for AnyToken {
    const SCOPES: &[Scope] = &[];
}

pub struct Read;

impl Requirement for Read {
    const SCOPES: &[Scope] = &[Scope::Read];
}

pub struct Write;

impl Requirement for Write {
    const SCOPES: &[Scope] = &[Scope::Write];
    const GUARDS_AGAINST_OTHER_SITES: bool = true;
}

pub struct Limit;

impl Requirement for Limit {
    const SCOPES: &[Scope] = &[Scope::Limit];
    const GUARDS_AGAINST_OTHER_SITES: bool = true;
}

/// For a hit. A proxy may send it with its client's headers, which can name another site.
pub struct Hit;

impl Requirement for Hit {
    const SCOPES: &[Scope] = &[Scope::Limit];
}

/// For the gate, where `Authorization` belongs to the proxy's client.
pub struct Proxy;

impl Requirement for Proxy {
    const SCOPES: &[Scope] = &[Scope::Limit];
    const READS_AUTHORIZATION: bool = false;
}

pub struct Admin;

impl Requirement for Admin {
    const SCOPES: &[Scope] = &[Scope::Admin];
    const GUARDS_AGAINST_OTHER_SITES: bool = true;
}

pub struct Reset;

impl Requirement for Reset {
    const SCOPES: &[Scope] = &[Scope::Limit, Scope::Admin];
    const GUARDS_AGAINST_OTHER_SITES: bool = true;
}
