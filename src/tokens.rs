//! Tokens, what each may do, and their `[[tokens]]` sections in the config file.

use serde::Deserialize;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use toml::Spanned;

use crate::id::check_name;
use crate::source::{InvalidSetting, Source};

/// In a list of layouts or policies, this stands for all of them.
const ALL: &str = "*";

/// A kind of request that a token may make.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The part of `Read` that shows only numbers, so that a web page can hold it.
    Counts,
    Read,
    Write,
    Limit,
    Admin,
}

impl Scope {
    pub const ALL: [Self; 5] = [Self::Counts, Self::Read, Self::Write, Self::Limit, Self::Admin];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counts => "counts",
            Self::Read => "read",
            Self::Write => "write",
            Self::Limit => "limit",
            Self::Admin => "admin",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Token {
    pub name: String,
    pub sha256: [u8; 32],
    pub scopes: Vec<Scope>,
    pub reach: Reach,
}

impl Token {
    pub fn has_hash(&self, hash: &[u8]) -> bool {
        self.sha256.ct_eq(hash).into()
    }
}

/// The data that a token's scopes apply to.
#[derive(Clone, Debug, PartialEq)]
pub struct Reach {
    /// Names, or `*` for all.
    pub layouts: Vec<String>,
    /// Names, or `*` for all.
    pub policies: Vec<String>,
    pub audiences: bool,
}

impl Reach {
    pub fn everything() -> Self {
        Self { layouts: vec![ALL.to_owned()], policies: vec![ALL.to_owned()], audiences: true }
    }

    /// A token that names layouts or policies reaches only what it names.
    fn new(
        layouts: Option<Vec<String>>,
        policies: Option<Vec<String>>,
        audiences: Option<bool>,
    ) -> Self {
        if layouts.is_none() && policies.is_none() {
            return Self { audiences: audiences.unwrap_or(true), ..Self::everything() };
        }
        Self {
            layouts: layouts.unwrap_or_default(),
            policies: policies.unwrap_or_default(),
            audiences: audiences.unwrap_or(false),
        }
    }

    pub fn has_layout(&self, layout: &str) -> bool {
        covers(&self.layouts, layout)
    }

    pub fn has_policy(&self, policy: &str) -> bool {
        covers(&self.policies, policy)
    }
}

fn covers(allowed: &[String], name: &str) -> bool {
    allowed.iter().any(|allowed| allowed == name || allowed == ALL)
}

/// Whether this is the hash of the empty secret. An unset shell variable gives it, and anyone could
/// present that secret.
fn is_hash_of_empty_secret(sha256: &[u8; 32]) -> bool {
    Sha256::digest([]).as_slice() == sha256
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenEntry {
    name: Spanned<String>,
    sha256: Spanned<String>,
    scopes: Spanned<Vec<Scope>>,
    layouts: Option<Spanned<Vec<String>>>,
    policies: Option<Spanned<Vec<String>>>,
    audiences: Option<bool>,
}

impl TokenEntry {
    pub fn validate(
        self,
        source: &Source,
        earlier_tokens: &[Token],
        is_policy: &dyn Fn(&str) -> bool,
    ) -> anyhow::Result<Token> {
        let name = self.name.get_ref().clone();
        self.into_token(earlier_tokens, is_policy).map_err(|InvalidSetting { span, cause }| {
            source.error(span, format!("the token `{name}`: {cause}"))
        })
    }

    fn into_token(
        self,
        earlier_tokens: &[Token],
        is_policy: &dyn Fn(&str) -> bool,
    ) -> Result<Token, InvalidSetting> {
        let sha256 = parse_hash(&self.sha256, earlier_tokens)?;
        if self.scopes.get_ref().is_empty() {
            return Err(InvalidSetting::at(&self.scopes, "`scopes` is empty"));
        }
        if let Some(names) = &self.policies {
            check_policies_exist(names, is_policy)?;
        }
        if let Some(names) = &self.layouts {
            check_layout_names(names)?;
        }
        Ok(Token {
            name: self.name.into_inner(),
            sha256,
            scopes: self.scopes.into_inner(),
            reach: Reach::new(
                self.layouts.map(Spanned::into_inner),
                self.policies.map(Spanned::into_inner),
                self.audiences,
            ),
        })
    }
}

fn parse_hash(
    digits: &Spanned<String>,
    earlier_tokens: &[Token],
) -> Result<[u8; 32], InvalidSetting> {
    let mut sha256 = [0; 32];
    hex::decode_to_slice(digits.get_ref().trim(), &mut sha256).map_err(|_| {
        InvalidSetting::at(digits, "`sha256` is the token's hash, as 64 hex digits")
    })?;
    if is_hash_of_empty_secret(&sha256) {
        return Err(InvalidSetting::at(digits, "`sha256` is the hash of an empty token"));
    }
    if let Some(other) = earlier_tokens.iter().find(|other| other.sha256 == sha256) {
        return Err(InvalidSetting::at(
            digits,
            format!("it has the same hash as `{}`", other.name),
        ));
    }
    Ok(sha256)
}

fn check_policies_exist(
    names: &Spanned<Vec<String>>,
    is_policy: &dyn Fn(&str) -> bool,
) -> Result<(), InvalidSetting> {
    for name in names.get_ref() {
        if name != ALL && !is_policy(name) {
            return Err(InvalidSetting::at(names, format!("there is no policy `{name}`")));
        }
    }
    Ok(())
}

/// Only the form of a name is checked, because the layout may be registered later.
fn check_layout_names(names: &Spanned<Vec<String>>) -> Result<(), InvalidSetting> {
    for name in names.get_ref() {
        if name != ALL && !is_layout_name(name) {
            let cause = format!(r#"{name:?} is not a layout's name, such as "posts/stats""#);
            return Err(InvalidSetting::at(names, cause));
        }
    }
    Ok(())
}

fn is_layout_name(name: &str) -> bool {
    let Some((first, second)) = name.split_once('/') else { return false };
    check_name(first).is_ok() && check_name(second).is_ok()
}
