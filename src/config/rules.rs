//! Reads the config file: policies, tokens and the days of audiences.

use std::collections::BTreeMap;
use std::path::Path;

use axum::http::HeaderName;
use serde::Deserialize;
use toml::Spanned;

use super::Source;
use crate::domain::access::{self, Scope, Token};
use crate::domain::audiences::Calendar;
use crate::domain::bounds::{DAYS_MAX, WINDOW_SECONDS_MAX, WINDOWS_MAX};
use crate::domain::calendar::Zone;
use crate::domain::id::check_name;
use crate::domain::policy::{Gate, Policy, Window};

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

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct AudiencesEntry {
    #[serde(default)]
    zone: Zone,
    keep_days: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PolicyEntry {
    windows: Spanned<Vec<Spanned<WindowEntry>>>,
    block_seconds: Option<Spanned<u32>>,
    #[serde(default)]
    shadow: bool,
    #[serde(default)]
    on_store_failure: OnStoreFailure,
    #[serde(default)]
    hash_ids: bool,
    gate: Option<Spanned<GateEntry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WindowEntry {
    limit: u32,
    seconds: u32,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum OnStoreFailure {
    #[default]
    Error,
    Allow,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GateEntry {
    header: String,
    deny_status: Option<u16>,
    trusted_hops: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TokenEntry {
    name: Spanned<String>,
    sha256: Spanned<String>,
    scopes: Spanned<Vec<Scope>>,
    layouts: Option<Spanned<Vec<String>>>,
    policies: Option<Spanned<Vec<String>>>,
}

/// The file at `path`, or the built-in one.
pub fn source(path: Option<&Path>) -> anyhow::Result<Source> {
    path.map_or_else(|| Ok(Source::built_in("tallybit.toml", BUILT_IN)), Source::read)
}

impl Config {
    pub fn parse(source: &Source) -> anyhow::Result<Self> {
        let file: ConfigFile = source.parse()?;
        let policies = file.policies.iter().map(|(name, entry)| policy(source, name, entry));
        let mut policies = policies.collect::<anyhow::Result<Vec<_>>>()?;
        if policies.iter().all(|policy| policy.name != "default") {
            policies.append(&mut Self::parse(&self::source(None)?)?.policies);
        }
        let audiences = calendar(source, file.audiences)?;
        let mut config = Self { policies, tokens: Vec::new(), audiences };
        for entry in file.tokens {
            config.tokens.push(token(source, entry, &config)?);
        }
        Ok(config)
    }
}

fn calendar(source: &Source, entry: AudiencesEntry) -> anyhow::Result<Calendar> {
    let mut calendar = Calendar { zone: entry.zone, ..Calendar::default() };
    if let Some(days) = entry.keep_days {
        let valid =
            u16::try_from(*days.get_ref()).ok().filter(|days| (1..=DAYS_MAX).contains(days));
        calendar.keep_days = valid.ok_or_else(|| {
            let cause = format!("`audiences.keep_days` is 1 to {DAYS_MAX}, not {}", days.get_ref());
            source.error(days.span(), cause)
        })?;
    }
    Ok(calendar)
}

fn policy(source: &Source, name: &str, entry: &Spanned<PolicyEntry>) -> anyhow::Result<Policy> {
    let (heading, entry) = (entry.span(), entry.get_ref());
    let error = |span, cause: &str| source.error(span, format!("the policy `{name}`: {cause}"));
    check_name(name).map_err(|cause| error(heading, &cause))?;
    if !(1..=WINDOWS_MAX).contains(&entry.windows.get_ref().len()) {
        return Err(error(entry.windows.span(), &format!("it needs 1 to {WINDOWS_MAX} windows")));
    }
    let mut windows: Vec<Window> = Vec::new();
    for window in entry.windows.get_ref() {
        let WindowEntry { limit, seconds } = *window.get_ref();
        if !(1..=WINDOW_SECONDS_MAX).contains(&seconds) {
            return Err(error(
                window.span(),
                &format!("`seconds` is 1 to {WINDOW_SECONDS_MAX} (31 days), not {seconds}"),
            ));
        } else if windows.iter().any(|earlier| earlier.seconds == seconds) {
            return Err(error(window.span(), &format!("it has two windows of {seconds} seconds")));
        }
        windows.push(Window { limit, seconds });
    }
    if let Some(block) = entry.block_seconds.as_ref().filter(|block| *block.get_ref() == 0) {
        return Err(error(
            block.span(),
            "`block_seconds` is at least 1; leave it out for no block",
        ));
    }
    let gate = entry
        .gate
        .as_ref()
        .map(|entry| gate(entry.get_ref()).map_err(|cause| error(entry.span(), cause)));
    Ok(Policy {
        name: name.to_owned(),
        windows,
        block_seconds: entry.block_seconds.as_ref().map(|block| *block.get_ref()),
        shadow: entry.shadow,
        fail_open: entry.on_store_failure == OnStoreFailure::Allow,
        hash_ids: entry.hash_ids,
        gate: gate.transpose()?,
    })
}

fn gate(entry: &GateEntry) -> Result<Gate, &'static str> {
    let header = HeaderName::try_from(&entry.header)
        .map_err(|_| "the gate's `header` is not a header name")?;
    let deny_status = entry.deny_status.unwrap_or(429);
    if !(400..600).contains(&deny_status) {
        Err("`deny_status` is 400 to 599: a proxy takes other statuses as leave to pass")
    } else if header == "x-tallybit-token" {
        Err("the gate's `header` cannot be the one that carries the proxy's own token")
    } else if entry.trusted_hops.is_some() && header != "x-forwarded-for" {
        Err("`trusted_hops` goes only with `header = \"x-forwarded-for\"`")
    } else {
        Ok(Gate {
            header: header.to_string(),
            deny_status,
            trusted_hops: entry.trusted_hops.unwrap_or(0),
        })
    }
}

fn token(source: &Source, entry: TokenEntry, config: &Config) -> anyhow::Result<Token> {
    let error = |span, cause: &str| {
        source.error(span, format!("the token `{}`: {cause}", entry.name.get_ref()))
    };
    let mut sha256 = [0; 32];
    hex::decode_to_slice(entry.sha256.get_ref().trim(), &mut sha256).map_err(|_| {
        error(entry.sha256.span(), "`sha256` is the token's hash, as 64 hex digits")
    })?;
    if access::is_of_nothing(&sha256) {
        return Err(error(entry.sha256.span(), "`sha256` is the hash of an empty token"));
    }
    if let Some(other) = config.tokens.iter().find(|other| other.sha256 == sha256) {
        return Err(error(
            entry.sha256.span(),
            &format!("it has the same hash as `{}`", other.name),
        ));
    }
    if entry.scopes.get_ref().is_empty() {
        return Err(error(entry.scopes.span(), "`scopes` is empty"));
    }
    if let Some(list) = &entry.policies
        && let Some(name) = list
            .get_ref()
            .iter()
            .find(|name| config.policies.iter().all(|policy| policy.name != **name))
    {
        return Err(error(list.span(), &format!("there is no policy `{name}`")));
    }
    let is_layout = |name: &str| {
        name.split_once('/').is_some_and(|(a, b)| check_name(a).and(check_name(b)).is_ok())
    };
    if let Some(list) = &entry.layouts
        && let Some(name) = list.get_ref().iter().find(|name| !is_layout(name))
    {
        return Err(error(
            list.span(),
            &format!("{name:?} is not a layout's name, such as \"posts/stats\""),
        ));
    }
    Ok(Token {
        name: entry.name.into_inner(),
        sha256,
        scopes: entry.scopes.into_inner(),
        layouts: entry.layouts.map(Spanned::into_inner),
        policies: entry.policies.map(Spanned::into_inner),
    })
}
