//! What each kind of route asks of its caller.
//!
//! A handler names one of these in its signature, as in `Authorized<scope::Write>`.

use super::origins::Exposure;
use crate::tokens::Scope;

pub trait Requirement: Send + Sync {
    /// Any one of them will do. If there are none, any token will.
    const SCOPES: &[Scope];
    /// What a web page could do with the route, on an instance that has no tokens.
    const EXPOSURE: Exposure;
    /// Whether a token is needed, once any is configured.
    const NEEDS_TOKEN: bool = true;
    /// Whether the token has to reach audiences.
    const IS_ABOUT_AUDIENCES: bool = false;
    /// Whether `Authorization` may carry the token.
    const READS_AUTHORIZATION: bool = true;
}

/// For the metrics, the API's description and the console's files.
pub struct Anyone;

impl Requirement for Anyone {
    const SCOPES: &[Scope] = &[];
    const EXPOSURE: Exposure = Exposure::Reads;
    const NEEDS_TOKEN: bool = false;
}

pub struct AnyToken;

impl Requirement for AnyToken {
    const SCOPES: &[Scope] = &[];
    const EXPOSURE: Exposure = Exposure::Reads;
}

/// For the values, histories and top lists of records.
pub struct Counts;

impl Requirement for Counts {
    const SCOPES: &[Scope] = &[Scope::Read, Scope::Counts];
    const EXPOSURE: Exposure = Exposure::Reads;
}

pub struct Read;

impl Requirement for Read {
    const SCOPES: &[Scope] = &[Scope::Read];
    const EXPOSURE: Exposure = Exposure::Reads;
}

pub struct Write;

impl Requirement for Write {
    const SCOPES: &[Scope] = &[Scope::Write];
    const EXPOSURE: Exposure = Exposure::Writes;
}

/// The requirement `R`, for a route of audiences.
pub struct Audiences<R>(R);

impl<R: Requirement> Requirement for Audiences<R> {
    const SCOPES: &[Scope] = R::SCOPES;
    const EXPOSURE: Exposure = R::EXPOSURE;
    const IS_ABOUT_AUDIENCES: bool = true;
}

pub struct Limit;

impl Requirement for Limit {
    const SCOPES: &[Scope] = &[Scope::Limit];
    const EXPOSURE: Exposure = Exposure::Writes;
}

pub struct Hit;

impl Requirement for Hit {
    const SCOPES: &[Scope] = &[Scope::Limit];
    const EXPOSURE: Exposure = Exposure::Proxied;
}

/// For the gate, where `Authorization` belongs to the proxy's client.
pub struct Proxy;

impl Requirement for Proxy {
    const SCOPES: &[Scope] = &[Scope::Limit];
    const EXPOSURE: Exposure = Exposure::Proxied;
    const READS_AUTHORIZATION: bool = false;
}

pub struct Admin;

impl Requirement for Admin {
    const SCOPES: &[Scope] = &[Scope::Admin];
    const EXPOSURE: Exposure = Exposure::Writes;
}

pub struct LowerUsage;

impl Requirement for LowerUsage {
    const SCOPES: &[Scope] = &[Scope::Limit, Scope::Admin];
    const EXPOSURE: Exposure = Exposure::Writes;
}
