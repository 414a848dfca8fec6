//! One `[[tokens]]` section.

use serde::Deserialize;
use toml::Spanned;

use crate::config::source::{InvalidSetting, Source};
use crate::domain::access::{self, Scope, Token};
use crate::domain::envoy::POLICY_PREFIX;
use crate::domain::id::check_name;
use crate::domain::limits::Policy;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenEntry {
    name: Spanned<String>,
    sha256: Spanned<String>,
    scopes: Spanned<Vec<Scope>>,
    layouts: Option<Spanned<Vec<String>>>,
    policies: Option<Spanned<Vec<String>>>,
}

impl TokenEntry {
    pub fn validate(
        self,
        source: &Source,
        earlier_tokens: &[Token],
        policies: &[Policy],
    ) -> anyhow::Result<Token> {
        let name = self.name.get_ref().clone();
        self.into_token(earlier_tokens, policies).map_err(|InvalidSetting { span, cause }| {
            source.error(span, format!("the token `{name}`: {cause}"))
        })
    }

    fn into_token(
        self,
        earlier_tokens: &[Token],
        policies: &[Policy],
    ) -> Result<Token, InvalidSetting> {
        let sha256 = parse_hash(&self.sha256, earlier_tokens)?;
        if self.scopes.get_ref().is_empty() {
            return Err(InvalidSetting::at(&self.scopes, "`scopes` is empty"));
        }
        if let Some(names) = &self.policies {
            check_policies_exist(names, policies)?;
        }
        if let Some(names) = &self.layouts {
            check_layout_names(names)?;
        }
        Ok(Token {
            name: self.name.into_inner(),
            sha256,
            scopes: self.scopes.into_inner(),
            layouts: self.layouts.map(Spanned::into_inner),
            policies: self.policies.map(Spanned::into_inner),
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
    if access::is_hash_of_empty_secret(&sha256) {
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
    policies: &[Policy],
) -> Result<(), InvalidSetting> {
    for name in names.get_ref() {
        // Envoy's domains are in other files, which are reloaded by themselves.
        let is_of_envoy = name.starts_with(POLICY_PREFIX);
        if !is_of_envoy && !policies.iter().any(|policy| policy.name == *name) {
            return Err(InvalidSetting::at(names, format!("there is no policy `{name}`")));
        }
    }
    Ok(())
}

/// Only the form of a name is checked, because the layout may be registered later.
fn check_layout_names(names: &Spanned<Vec<String>>) -> Result<(), InvalidSetting> {
    for name in names.get_ref() {
        if !is_layout_name(name) {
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
