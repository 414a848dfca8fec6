//! The config file as a whole.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::Spanned;

use crate::audiences::days::{AudiencesEntry, Calendar};
use crate::envoy::rules::POLICY_PREFIX;
use crate::limits::config::{self, PolicyEntry};
use crate::limits::policy::Policy;
use crate::source::Source;
use crate::tokens::{Token, TokenEntry};

/// The text of the config file that is used when none is given.
pub const BUILT_IN: &str = include_str!("tallybit.toml");

pub struct Config {
    /// One of them is named `default`.
    pub policies: Vec<Policy>,
    pub tokens: Vec<Token>,
    pub audiences: Calendar,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    #[serde(default)]
    policies: BTreeMap<String, Spanned<PolicyEntry>>,
    #[serde(default)]
    tokens: Vec<TokenEntry>,
    #[serde(default)]
    audiences: AudiencesEntry,
}

pub fn built_in() -> Source {
    Source::built_in("tallybit.toml", BUILT_IN)
}

impl Config {
    pub fn parse(source: &Source) -> anyhow::Result<Self> {
        let file: ConfigFile = source.parse()?;

        let mut policies = Vec::new();
        for (name, entry) in &file.policies {
            policies.push(config::validate(source, name, entry)?);
        }
        // A request that names no policy needs `default`, so the built-in one stands in for it.
        if !file.policies.contains_key("default") {
            policies.extend(Self::parse(&built_in())?.policies);
        }

        let audiences = file.audiences.validate(source)?;

        let is_policy = |name: &str| {
            name.starts_with(POLICY_PREFIX)
                || policies.iter().any(|policy: &Policy| policy.name == name)
        };
        let mut tokens = Vec::new();
        for entry in file.tokens {
            let token = entry.validate(source, &tokens, &is_policy)?;
            tokens.push(token);
        }
        Ok(Self { policies, tokens, audiences })
    }
}
